"""Test pictures, blurred by SciPy so that the product's conventions are checked too."""

import functools
import os
import subprocess
import sys

import numpy as np
import pytest
import scipy.signal
from skimage import data

import jaxdeblur

METHODS = ["wiener", "tv", "hyper-laplacian", "epll-fast", "epll", "local-epll", "gradnet", "unrolled"]
SHAKE = jaxdeblur.psf.shake(np.random.default_rng(3), 9)


@functools.cache
def motorcycle():
    """Two views of one scene, RGB in [0, 1]."""
    return tuple(view.astype(np.float32) / 255 for view in data.stereo_motorcycle()[:2])


def scene(height=72, width=80, *, colour=False, top=180, left=330):
    crop = motorcycle()[0][top : top + height, left : left + width]
    return crop.copy() if colour else crop.mean(-1)


def observe(sharp, psf=SHAKE, noise=0.01, seed=0):
    """The blurred picture, and the part of `sharp` that it shows."""
    kernel = (psf / psf.sum((0, 1))).reshape(psf.shape + (1,) * (sharp.ndim - psf.ndim))
    blurry = scipy.signal.fftconvolve(sharp, kernel, "valid", axes=(0, 1))
    blurry = blurry + noise * np.random.default_rng(seed).standard_normal(blurry.shape)
    top, left = ((n - 1) // 2 for n in psf.shape[:2])
    return blurry.astype(np.float32), sharp[top : top + blurry.shape[0], left : left + blurry.shape[1]]


def psnr(picture, sharp, where=...):
    return -10 * np.log10(np.mean((np.asarray(picture, float) - sharp)[where] ** 2) + 1e-20)


def python(*arguments, check=True, cwd=None, **environment):
    result = subprocess.run(
        [sys.executable, *map(str, arguments)], env=os.environ | environment, cwd=cwd, capture_output=True, text=True
    )
    assert not check or result.returncode == 0, result.stderr
    return result


def slow_but(quick, cases):
    """For `parametrize`: only the `quick` cases run by default."""
    return [case if case in quick else pytest.param(case, marks=pytest.mark.slow) for case in cases]
