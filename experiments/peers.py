"""Races against other libraries on the methods that we share. Install them with: pip install ".[peers]"
scico pins an older JAX, so install it and its needs by hand: pip install --no-deps scico

Peers are told the noise and get a mirrored margin, since they take the picture to be periodic. Quality is whole-frame
PSNR on the levin cases, or on four of them for deepinv; times are warm, on the first case.

skimage   Wiener and Richardson–Lucy
scico     isotropic TV by ADMM
deepinv   EPLL, with our mixture in place of the one that it would download
em        fit_gmm against scikit-learn and gmmx. gmmx deadlocks on two cores unless NPROC=4 is in the environment.
"""

import argparse
import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
import suites
from speed import race, scene

import jaxdeblur as jd

PAD = 32


def compare(
    args: argparse.Namespace,
    ours: str,
    name: str,
    solve: Callable[[np.ndarray, np.ndarray], np.ndarray],
    every: int = 1,
) -> None:
    def theirs(case: suites.Case) -> np.ndarray:
        return np.asarray(solve(np.pad(case.blurry, PAD, "symmetric"), case.psf))[PAD:-PAD, PAD:-PAD]

    cases, rivals = list(suites.suite(args.data, "levin"))[::every], (theirs, suites.method(ours))
    scores = [suites.scores(function, cases)[:, 0].mean() for function in rivals]
    seconds = race(*(functools.partial(function, cases[0]) for function in rivals), rounds=5 if every == 1 else 1)[1]
    columns = "method", "cases", "PSNR", "ms", "ns a pixel"
    table = suites.Table(args.output / f"peer-{name.replace(' ', '-')}.md", *columns)
    for label, score, taken in zip((name, ours), scores, seconds, strict=True):
        table.add(label, len(cases), score, 1e3 * taken, round(1e9 * taken / cases[0].blurry.size))


def skimage(args: argparse.Namespace) -> None:
    from skimage import restoration

    compare(args, "wiener", "scikit-image Wiener", lambda image, psf: restoration.wiener(image, psf, 0.006, clip=False))
    compare(
        args,
        "tv",
        "scikit-image Richardson–Lucy",
        lambda image, psf: restoration.richardson_lucy(image.clip(1e-4), psf, 30),
    )


def scico(args: argparse.Namespace) -> None:
    from scico import functional, linop, loss
    from scico.optimize import admm

    def build(image: np.ndarray, psf: np.ndarray) -> admm.ADMM:
        blur = linop.CircularConvolve(jnp.asarray(psf), image.shape, h_center=[n // 2 for n in psf.shape])
        return admm.ADMM(
            f=loss.SquaredL2Loss(y=jnp.asarray(image), A=blur),
            g_list=[1e-3 * functional.L21Norm()],
            C_list=[linop.FiniteDifference(image.shape, circular=True)],
            rho_list=[0.03],
            x0=jnp.asarray(image),
            maxiter=30,
            subproblem_solver=admm.CircularConvolveSolver(),
        )

    solvers = {}

    def solve(image: np.ndarray, psf: np.ndarray) -> np.ndarray:
        # Each new solver compiles afresh, so the timed calls run an old one again.
        key = image.tobytes()
        solvers[key] = solvers.get(key) or build(image, psf)
        return solvers[key].solve()

    compare(args, "tv", "scico TV", solve)


def deepinv(args: argparse.Namespace) -> None:
    import deepinv
    import torch

    prior = jd.EPLL().prior
    model = deepinv.optim.EPLL(n_components=100, pretrained=None, patch_size=8)
    covariances = prior.basis @ np.asarray(prior.gmm.covariances) @ prior.basis.T + 1 / 64
    model.GMM.mu.data = torch.tensor(prior.gmm.means @ prior.basis.T + 0.5)
    model.GMM.set_cov(torch.tensor(covariances))
    model.GMM.set_weights(torch.tensor(np.asarray(prior.gmm.weights)))

    def solve(image: np.ndarray, psf: np.ndarray) -> np.ndarray:
        physics = deepinv.physics.BlurFFT((1, *image.shape), torch.tensor(psf)[None, None])
        photo = torch.tensor(image)[None, None]
        with torch.no_grad():
            return model(
                photo, physics, sigma=0.01, x_init=photo, betas=[50.0 * 2**n for n in range(7)], batch_size=5000
            )[0, 0].numpy()

    compare(args, "epll", "deepinv EPLL", solve, every=9)


def em(_: argparse.Namespace) -> None:
    import gmmx
    from sklearn.mixture import GaussianMixture

    patches = np.lib.stride_tricks.sliding_window_view(scene(500, 741, colour=False), (7, 7))[::3, ::3].reshape(-1, 49)[
        :40_000
    ]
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

    seconds = race(*(functools.partial(fit, name) for name in fits), rounds=1)[1]
    for (name, model), taken in zip(models.items(), seconds, strict=True):
        likelihood = model.log_prob(points).mean() if name == "jaxdeblur" else model.score(points)
        print(f"{name}: {taken:.2f} s, {taken / seconds[0]:.1f}× ours, mean log likelihood {float(likelihood):.2f}")


if __name__ == "__main__":
    suites.run_parts(suites.parser(__doc__), skimage, scico, deepinv, em)
