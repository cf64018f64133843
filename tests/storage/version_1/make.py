"""How the files in this folder were made. It must run on release 0.1.0, or it would pin nothing."""

from pathlib import Path

import jax
import numpy as np

import jaxdeblur as jd
from jaxdeblur import priors
from tests.scenes import SHAKE, observe, scene

FOLDER, NOISE = Path(__file__).parent, 0.015
rng = np.random.default_rng(1)


def normal(deviation, *shape):
    return np.float32(rng.normal(0, deviation, shape))


def shaken(model, deviation):
    """No weight keeps its initial value, so that a loader which drops or swaps one changes the picture."""
    return jax.tree.map(lambda leaf: np.asarray(leaf + normal(deviation, *leaf.shape)), model)


def mixture(size, *batch):
    spreads = np.float32([0.01, 0.04, 0.12])[:, None, None]
    factors = spreads * (np.eye(size, dtype=np.float32) + np.tril(normal(0.1, *batch, 3, size, size)))
    return jd.GMM(normal(0.5, *batch, 3), normal(0.003, *batch, 3, size), factors)


network = shaken(jd.UnrolledNetwork(key=jax.random.key(0), stages=2, widths=(4, 6), depths=(1, 1, 0)), 0.01)
parameters = shaken(jd.GradNetParameters(stages=2, size=3, sigma_0=800.0), 0.05)
patch_prior = jd.PatchPrior(mixture(12), np.linalg.qr(normal(1, 32, 12))[0], jd.PatchShape(4, 2))
rule = jd.AdaptiveNoise(0.06)
epll = jd.EPLL(patch_prior, stride=2, rank=8, schedule=jd.Schedule.tuned(3), noise_rule=rule, taper=0.5)
gumbel = jd.Gumbel(normal(0.3, 2, 3, 3), 1 + normal(0.2, 2, 3), normal(0.05, 3), 0.1 + normal(0.01, 3), 3.0)
variation, gaussian = jd.TotalVariation(5.0, 0.01), jd.Gaussian(18.0)
stage = jax.tree.map(lambda leaf: leaf[0], network.stages)
gradnet_stage = jax.tree.map(lambda leaf: leaf[0], parameters.stages)
models = [
    jd.Unrolled(network, passes=2),
    network,
    stage,
    stage.network,
    stage.network.middle[0],
    stage.network.down,
    jd.Guide(normal(1, 4, 5), np.float32(rng.random((4, 5)) > 0.5)),
    jd.GradNet(parameters, table=False),
    parameters,
    gradnet_stage,
    gradnet_stage.prior,
    priors.RadialBasis(31, 200.0, 7.0),
    jd.LocalEPLL(epll, neighbours=3, components=(2, 3), spacing=8, em_iterations=1, shrinkage=4.0, additions=False),
    epll,
    epll.schedule,
    patch_prior,
    patch_prior.shape,
    mixture(9),
    priors.LocalPriors(mixture(4, 1, 2), np.array(1.5, np.float32), np.array(40, np.float32)),
    jd.Majorisation(variation, noise_rule=rule, iterations=3, inner=2, tempering=0.1),
    variation,
    jd.HyperLaplacian(4.0, 0.03, 0.6),
    jd.Sparsity(0.5, 0.03, 0.8),
    gumbel,
    jd.Wiener(gaussian, tempering=0.1, iterations=5),
    gaussian,
    rule,
    jd.PSFGrid(np.float32(rng.random((2, 3, 3, 3))), window=[0.1, 0.2, 0.5, 0.6]),
]
for model in models:
    jd.save(FOLDER / f"{type(model).__name__}.safetensors", model)

from tests.storage.test_version_1 import CASES, restore  # noqa: E402

colour, sharp = observe(scene(32, 40, colour=True), noise=NOISE)
inputs = {"colour": colour, "guide": sharp.mean(-1), "psf": np.float32(SHAKE), "noise": np.float32(NOISE)}
np.savez_compressed(FOLDER / "pictures.npz", **inputs, **{case: restore(case, inputs) for case in CASES})
