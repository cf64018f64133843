import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import ndimage

import jaxdeblur
from jaxdeblur import Majorisation, Observation
from jaxdeblur.pipeline import METHODS
from tests.scenes import SHAKE, observe, psnr, scene


class Logarithmic(jaxdeblur.AbstractGradientPrior):
    def phi(self, squares):
        return 0.7 * jnp.log1p(squares / 0.05**2).sum()


rng = np.random.default_rng(0)
PRIORS = [
    jaxdeblur.Gaussian(),
    jaxdeblur.TotalVariation(),
    jaxdeblur.HyperLaplacian(),
    jaxdeblur.Sparsity(0.5),
    jaxdeblur.Gumbel(rng.normal(0, 0.3, (3, 3, 3)), rng.random((3, 3)), np.array([-0.2, 0, 0.2]), np.full(3, 0.15)),
    Logarithmic(),
]
each_prior = pytest.mark.parametrize("prior", PRIORS, ids=lambda prior: type(prior).__name__)


@each_prior
def test_the_bound_lies_above_the_energy_and_touches_it(prior, x64):
    anchor, *others = np.random.default_rng(1).normal(0, 0.2, (6, 1, 8, 8))

    @jax.jit
    def gap(planes):
        return prior.bound(prior.responses(anchor))(prior.responses(planes)) - prior.energy(planes)

    assert abs(gap(anchor)) < 1e-9
    assert np.abs(jax.jit(jax.grad(gap))(anchor)).max() < 1e-9
    assert all(gap(anchor + scale * other) > -1e-9 for other in others for scale in (0.01, 1, 10))


@each_prior
def test_the_objective_never_rises(prior, x64):
    observation = Observation(np.float64(observe(scene(24, 24))[0]), SHAKE, noise=0.02)
    solver = Majorisation(prior, iterations=5, inner=250)
    history = jax.jit(
        lambda: jax.vmap(solver.objective, (None, 0))(observation, solver.trajectory(observation).planes)
    )()
    assert (np.diff(history) < 1e-6 * np.abs(history[0])).all()
    assert isinstance(prior, jaxdeblur.Gaussian) or history[-1] < history[0] - 1e-3


def test_bayes_utility_lies_between_its_bounds():
    """Jin's BU in one dimension, by quadrature, for the joint density that the TV objective defines."""
    values = np.linspace(-3, 3, 1201)
    energies = jax.vmap(lambda v: jaxdeblur.TotalVariation(2.0).phi(v**2))(values)
    log_joint = -((values - 0.7) ** 2) / 0.5 - np.asarray(energies)
    gaps = []
    for width in 0.3, 0.01:
        window = np.exp(-0.5 * ((values[:, None] - values) / width) ** 2)
        window /= window.sum(1, keepdims=True)
        lower, utility = (window @ log_joint).max(), np.log(window @ np.exp(log_joint)).max()
        assert lower <= utility <= log_joint.max()
        gaps.append(log_joint.max() - lower)
    assert gaps[1] < 0.01 < gaps[0]


def test_wiener_is_the_gaussian_case():
    observation = Observation(observe(scene(24, 24))[0], SHAKE, noise=0.02)
    solvers = jaxdeblur.Wiener(iterations=60), Majorisation(jaxdeblur.Gaussian(), iterations=150)
    direct, iterated = (eqx.filter_jit(solver)(observation).image for solver in solvers)
    np.testing.assert_allclose(iterated, direct, atol=1e-4)


@pytest.mark.parametrize(
    "solver",
    [
        Majorisation(Logarithmic()),
        Majorisation.noise_adaptive_tv(),
        jaxdeblur.EPLL(schedule=jaxdeblur.Schedule.paper(), noise_rule=jaxdeblur.AdaptiveNoise(), taper=0.0),
        jaxdeblur.GradNet(jaxdeblur.GradNetParameters(size=3, taper=True)),
        jaxdeblur.Unrolled(passes=2),
    ],
    ids=["own prior", "TV+NA", "EPLL+NA", "tapered GradNet", "two passes"],
)
def test_other_settings_restore(solver):
    blurry, sharp = observe(scene())
    assert psnr(jaxdeblur.deblur(blurry, SHAKE, method=solver).image, sharp) > psnr(blurry, sharp) + 2.5


def test_the_adaptive_rule_finds_the_noise():
    solver = Majorisation(noise_rule=jaxdeblur.AdaptiveNoise())
    observation = Observation(observe(scene(), noise=0.04)[0], SHAKE, noise=0.1, noise_known=False)
    assert eqx.filter_jit(solver)(observation).noise == pytest.approx(0.04, rel=0.2)


@pytest.mark.parametrize(
    ("preset", "narrow"),
    [
        (
            "epll-na",
            lambda: eqx.tree_at(lambda s: s.noise_rule.width, jaxdeblur.EPLL.noise_adaptive(), np.float32(0.02)),
        ),
        ("gradnet-na", jaxdeblur.GradNet),
    ],
)
def test_jins_presets_bear_correlated_noise(preset, narrow):
    clean, sharp = observe(scene(), noise=0)
    grain = ndimage.uniform_filter(np.random.default_rng(0).normal(0, 0.04, clean.shape), 3)
    observation = Observation(np.float32(clean + grain - 0.5), SHAKE)
    wide, other = (psnr(solver(observation).image + 0.5, sharp) for solver in (METHODS[preset](), narrow()))
    assert wide > other + 1
