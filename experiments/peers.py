"""Races against other libraries on the methods that we share. Install them with: pip install ".[peers]"
scico pins an older JAX, so install it and its needs by hand: pip install --no-deps scico

Peers are told the noise, and each runs at the best of a few settings, chosen on the very cases that are scored. They
take the picture to be periodic, so they get an edge-tapered margin, which is not timed. Quality is whole-frame PSNR on
the levin cases, or on four of them for deepinv; times are warm, on the first case.

skimage   Wiener and Richardson–Lucy
scico     isotropic TV by ADMM; also with its set-up timed, and against ours told the noise, tuned and set up alike
deepinv   EPLL, with our mixture in place of the one that it would download
em        fit_gmm against scikit-learn and gmmx. gmmx deadlocks on two cores unless NPROC=4 is in the environment.
"""

import argparse
import functools
import itertools
from collections.abc import Callable, Iterable
from typing import Any

import harness
import jax
import jax.numpy as jnp
import numpy as np
import scipy.ndimage
import suites
import synthetic

import jaxdeblur as jd

SIDE = 288
"""Of the padded picture: a fast FFT size that leaves room for the PSF."""

Prepare = Callable[[np.ndarray, np.ndarray, Any], Callable[[], Any]]
"""From a padded picture, its PSF and a setting, to a call that restores the picture."""


def tapered(case: suites.Case) -> tuple[np.ndarray, tuple[slice, ...]]:
    """The photo in a margin that wraps round smoothly, and where in it the photo lies."""
    margins = [((SIDE - side) // 2, (SIDE - side + 1) // 2) for side in case.blurry.shape]
    padded, keep = np.pad(case.blurry, margins, "edge"), np.pad(np.ones_like(case.blurry), margins, "linear_ramp")
    for _ in range(3):
        padded = keep * padded + (1 - keep) * scipy.ndimage.convolve(padded, case.psf, mode="wrap")
    return padded, tuple(slice(before, -after) for before, after in margins)


def compare(
    args: argparse.Namespace,
    ours: str,
    name: str,
    prepare: Prepare,
    settings: Iterable,
    *,
    every: int = 1,
    alike: dict[str, jd.AbstractSolver] | None = None,
) -> None:
    """The peer at its best against `deblur`'s default, and against the first of `alike` that is at least as sharp."""

    def theirs(setting: Any, case: suites.Case) -> np.ndarray:
        padded, frame = tapered(case)
        return np.asarray(prepare(padded, case.psf, setting)())[frame]

    def told(case: suites.Case) -> jd.Observation:
        return jd.Observation(case.blurry, case.psf, noise=0.01)

    def quality(method: Callable[[suites.Case], np.ndarray], cases: list[suites.Case]) -> float:
        return suites.scores(method, cases)[:, 0].mean()

    cases, default = list(suites.suite(args.data, "levin"))[::every], suites.method(ours)
    best = max(settings, key=lambda setting: quality(functools.partial(theirs, setting), cases[::3]))
    target = quality(functools.partial(theirs, best), cases)
    rows = [
        (name, target, str(best), prepare(tapered(cases[0])[0], cases[0].psf, best)),
        (ours, quality(default, cases), "default", functools.partial(default, cases[0])),
    ]
    if alike:
        padded, _ = tapered(cases[0])
        rows.append((f"{name}, set up anew", target, str(best), lambda: prepare(padded, cases[0].psf, best)()))
    for setting, solver in (alike or {}).items():
        if (score := quality(lambda case, solver=solver: solver(told(case)).image, cases)) >= target:
            rows.append((f"{ours}, treated as the peer", score, setting, functools.partial(solver, told(cases[0]))))
            break
    _, seconds = harness.race(*(job for *_, job in rows), rounds=9 if every == 1 else 1)
    columns = "method", "cases", "PSNR", "ms", "ns a pixel", "setting"
    table = harness.Table(args.output / f"peer-{name.replace(' ', '-')}.md", *columns)
    for (label, score, setting, _), taken in zip(rows, seconds, strict=True):
        table.add(label, len(cases), score, 1e3 * taken, round(1e9 * taken / cases[0].blurry.size), setting)


def skimage(args: argparse.Namespace) -> None:
    from skimage import restoration

    def wiener(image: np.ndarray, psf: np.ndarray, balance: float) -> Callable[[], Any]:
        return lambda: restoration.wiener(image, psf, balance, clip=False)

    def lucy(image: np.ndarray, psf: np.ndarray, iterations: int) -> Callable[[], Any]:
        return lambda: restoration.richardson_lucy(image.clip(1e-4), psf, iterations)

    compare(args, "wiener", "scikit-image Wiener", wiener, [0.006, 0.009, 0.013, 0.02, 0.03])
    compare(args, "tv", "scikit-image Richardson–Lucy", lucy, [10, 15, 20, 30, 40])


def scico(args: argparse.Namespace) -> None:
    from scico import functional, linop, loss
    from scico.optimize import admm

    def prepare(image: np.ndarray, psf: np.ndarray, setting: tuple[float, float, int]) -> Callable[[], Any]:
        """Each new solver compiles afresh, so the timed calls run one solver again."""
        strength, coupling, iterations = setting
        blur = linop.CircularConvolve(jnp.asarray(psf), image.shape, h_center=[n // 2 for n in psf.shape])
        return admm.ADMM(
            f=loss.SquaredL2Loss(y=jnp.asarray(image), A=blur),
            g_list=[strength * functional.L21Norm()],
            C_list=[linop.FiniteDifference(image.shape, circular=True)],
            rho_list=[coupling],
            x0=jnp.asarray(image),
            maxiter=iterations,
            subproblem_solver=admm.CircularConvolveSolver(),
        ).solve

    alike = {
        f"strength {strength}, iterations {count}": jd.Majorisation(jd.TotalVariation(strength), iterations=count)
        for count, strength in itertools.product([1, 2, 3, 5], [9.0, 13.0, 18.0])
    }
    settings = itertools.product([1e-3, 1.5e-3], [0.03, 0.06], [3, 5, 10])
    compare(args, "tv", "scico TV", prepare, settings, alike=alike)


def deepinv(args: argparse.Namespace) -> None:
    import deepinv
    import torch

    prior = jd.EPLL().prior
    model = deepinv.optim.EPLL(n_components=100, pretrained=None, patch_size=8)
    covariances = prior.basis @ np.asarray(prior.gmm.covariances) @ prior.basis.T + 1 / 64
    model.GMM.mu.data = torch.tensor(prior.gmm.means @ prior.basis.T + 0.5)
    model.GMM.set_cov(torch.tensor(covariances))
    model.GMM.set_weights(torch.tensor(np.asarray(prior.gmm.weights)))

    def prepare(image: np.ndarray, psf: np.ndarray, iterations: int) -> Callable[[], Any]:
        physics = deepinv.physics.BlurFFT((1, *image.shape), torch.tensor(psf)[None, None])
        photo, betas = torch.tensor(image)[None, None], np.geomspace(50, 3200, iterations).tolist()
        return torch.no_grad()(
            lambda: model(photo, physics, sigma=0.01, x_init=photo, betas=betas, batch_size=5000)[0, 0].numpy()
        )

    compare(args, "epll", "deepinv EPLL", prepare, [4, 7], every=9)


def em(_: argparse.Namespace) -> None:
    import gmmx
    from sklearn.mixture import GaussianMixture

    windows = np.lib.stride_tricks.sliding_window_view(synthetic.motorcycle(500, 741, colour=False), (7, 7))
    patches = windows[::3, ::3].reshape(-1, 49)[:40_000]
    points = patches - patches.mean(1, keepdims=True)
    fits = {
        # Our start is cheaper than their full k-means, so it takes more iterations to reach their likelihood.
        "jaxdeblur": lambda: jd.fit_gmm(points, 30, key=jax.random.key(0), iterations=15),
        "scikit-learn": lambda: GaussianMixture(30, max_iter=10, tol=0, random_state=0).fit(np.float64(points)),
        "gmmx": lambda: gmmx.GaussianMixtureSKLearn(30, max_iter=10, tol=0, random_state=0).fit(points),
    }
    models = {}

    def fit(name: str) -> list[jax.Array]:
        models[name] = fits[name]()
        # gmmx returns before its work is done, inside an object that JAX cannot wait on.
        return jax.live_arrays()

    seconds = harness.race(*(functools.partial(fit, name) for name in fits), rounds=1)[1]
    for (name, model), taken in zip(models.items(), seconds, strict=True):
        likelihood = model.log_prob(points).mean() if name == "jaxdeblur" else model.score(points)
        print(f"{name}: {taken:.2f} s, {taken / seconds[0]:.1f}× ours, mean log likelihood {float(likelihood):.2f}")


if __name__ == "__main__":
    harness.run_parts(harness.parser(__doc__), skimage, scico, deepinv, em)
