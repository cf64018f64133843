import functools
import gc
import weakref
from pathlib import Path

import jax
import numpy as np
import pytest

import jaxdeblur
from jaxdeblur.devices import compiled_for_few_shapes
from jaxdeblur.pipeline import _restore
from jaxdeblur.pipeline._tiling import join_tiles, plan_tiles
from tests.scenes import SHAKE, motorcycle, psnr, python, scene, slow_but


@pytest.mark.parametrize("seed", range(20))
def test_tiles_cover_each_pixel_once_and_overlap(seed):
    rng = np.random.default_rng(seed)
    shape, size = tuple(rng.integers(300, 4000 if seed % 2 else 750, 2)), int(rng.choice([9, 29, 97, 257, 1023]))
    tiles, count = plan_tiles(shape, size), np.zeros(shape, np.uint8)
    for tile in tiles:
        count[tuple(slice(span.first, span.last) for span in tile)] += 1
        for span, side in zip(tile, shape, strict=True):
            assert span.first == 0 or span.first - span.start >= 0.75 * size
            assert span.start + span.length - span.last >= (0 if span.last == side else 0.75 * size)
    assert (count == 1).all()
    assert len({(tile.rows.length, tile.columns.length) for tile in tiles}) == 1


@pytest.mark.parametrize("seed", range(8))
def test_tiles_that_agree_join_exactly_and_others_fade_into_each_other(seed):
    rng = np.random.default_rng(seed)
    picture = rng.random((*rng.integers(400, 2200, 2), 1), np.float32)
    tiles = plan_tiles(picture.shape, int(rng.choice([9, 29, 97])))
    parts = [tile.cut(picture, np.float32) for tile in tiles]
    np.testing.assert_array_equal(np.vstack(list(join_tiles(tiles, iter(parts)))), picture)
    levels = np.vstack(list(join_tiles(tiles, (0 * part + rng.integers(2) for part in parts))))
    assert max(np.abs(np.diff(levels, axis=axis)).max() for axis in (0, 1)) < 0.07


def test_mixed_sizes_share_a_few_shapes():
    plans = [plan_tiles((height, 1_000_000 // height), 29) for height in range(800, 1250, 20)]
    assert len({(plan[0].rows.length, plan[0].columns.length) for plan in plans}) <= 5


@pytest.mark.parametrize("case", slow_but(["plain", "grid"], ["plain", "example", "grid", "traced"]))
def test_tiled_equals_untiled(case, monkeypatch):
    sharp, psf, options = scene(260, 260, top=120, left=240), SHAKE, {}
    if case == "grid":
        psf, options = jaxdeblur.PSFGrid([[np.rot90(SHAKE, n) for n in range(7)]]), {"method": "wiener"}
    elif case == "example":
        options = {"examples": [motorcycle()[1]]}
    elif case == "traced":
        options = {"method": "wiener"}
    blurry = np.float32(jaxdeblur.blur(sharp, psf) + np.random.default_rng(0).normal(0, 0.01, (252, 252)))
    restore = functools.partial(jaxdeblur.deblur, psf=psf, **options)
    whole = restore(blurry).image
    monkeypatch.setattr(_restore, "plan_tiles", functools.partial(plan_tiles, largest=192))
    tiled = (jax.jit(restore) if case == "traced" else restore)(blurry).image
    sharp = jaxdeblur.crop_like(sharp, psf)
    assert not np.array_equal(tiled, whole)
    # Examples are aligned tile by tile, so their guide is not the same one.
    assert psnr(tiled, sharp) > psnr(whole, sharp) - (0.15 if case == "example" else 0.05)


SPREAD = """
import sys, jax, numpy as np, optax, jaxdeblur, tests.scenes
from jaxdeblur.training import fit
rng = np.random.default_rng(0)
kernel = jaxdeblur.psf.disc(2)
picture = np.kron(rng.random((8, 320)), np.ones((8, 8))) + rng.normal(0, 0.01, (64, 2560))
tiled = jaxdeblur.deblur(picture, kernel, method="wiener").image
solver = jaxdeblur.LocalEPLL(jaxdeblur.EPLL(schedule=jaxdeblur.Schedule.tuned(2)), neighbours=2, components=(2, 3))
local = jaxdeblur.deblur(picture[:, :96], kernel, method=solver, examples=[picture[:, 96:300]]).image
view = tests.scenes.motorcycle()[0].mean(-1)
strip = tests.scenes.observe(np.hstack([view[200:300], view[100:200] * 0 + 0.5]))[0]
guided = jaxdeblur.deblur(strip, tests.scenes.SHAKE, examples=[view[180:320, :400]])
assert guided.examples[0].coverage > 0.1
unguided = jaxdeblur.deblur(strip, tests.scenes.SHAKE).image
loss = lambda prior, batch: ((prior.strength - batch) ** 2).mean()
trained = fit(jaxdeblur.Gaussian(), loss, lambda step: np.arange(4.0) + step, optax.sgd(0.1), steps=3)
results = dict(tiled=tiled, local=local, guided=guided.image, unguided=unguided, trained=trained.strength)
np.savez(sys.argv[1], devices=jax.local_device_count(), **results)
"""


def test_tiles_keep_the_callers_precision(x64):
    picture = np.random.default_rng(0).random((16, 1300)) + 1e9
    restored = jaxdeblur.deblur(picture, jaxdeblur.psf.disc(1), method="wiener").image
    assert restored.dtype == np.float64
    assert np.corrcoef(restored.ravel(), picture.ravel())[0, 1] > 0.3


@pytest.mark.slow
def test_several_devices_give_the_results_of_one(tmp_path):
    for count in "12":
        python("-c", SPREAD, tmp_path / count, cwd=Path(__file__).parents[1], JAX_NUM_CPU_DEVICES=count)
    one, two = (np.load(tmp_path / f"{count}.npz") for count in "12")
    assert two["devices"] == 2
    for name in "tiled", "unguided", "local", "trained":
        np.testing.assert_allclose(two[name], one[name], atol=1e-4)
    # Optical flow works on bytes, so a rounding error can move the guide a little.
    assert psnr(two["guided"], one["guided"]) > 60


def test_compilations_are_freed_as_new_shapes_come():
    alive = []

    @compiled_for_few_shapes
    def doubled(values):
        # A compilation keeps its constants alive for as long as it lives itself.
        alive.append(weakref.ref(factor := np.full(values.shape, 2, np.float32)))
        return factor * values

    for length in range(1, 41):
        np.testing.assert_array_equal(doubled(np.ones(length, np.float32)), 2)
    doubled(np.ones(40, np.float32))
    gc.collect()
    assert len(alive) == 40
    assert 0 < sum(reference() is not None for reference in alive) < 20
