"""GradNet (Jin §D, Eqs. 50–53): preconditioned gradient steps with a learned prior each, and the noise adapted."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from .. import storage
from ..inverse import AdaptiveNoise, Observation
from ..optics import apply_filter, from_opponent, to_opponent
from ..priors import FilterPrior, RadialBasis
from ._base import AbstractSolver, Restoration, Trajectory, iterate, smooth_start

LEVELS = 255.0
"""GradNet's parameters are for intensities of 0–255, like the paper's."""


class GradNetStage(eqx.Module):
    prior: FilterPrior
    log_gamma: Float[Array, " *stages"]

    def __call__(
        self,
        observation: Observation,
        planes: Float[Array, "C H W"],
        sigma: Array,
        sigma_0: float,
        *,
        table: bool = True,
        noise_rule: AdaptiveNoise | None = None,
    ) -> tuple[Float[Array, "C H W"], Float[Array, ""]]:
        """x − Λ⁻¹η, and the noise variance 1/λ, all in the observation's units."""
        blur, residual = observation.blur, observation.residual(planes)
        if observation.noise_known:
            variance = observation.noise**2 + sigma**2 * blur.energy
        else:
            rule = AdaptiveNoise(sigma if noise_rule is None else LEVELS * jnp.asarray(noise_rule.width))
            variance = rule.variance(residual, observation.weight, blur.energy)
        # Brightness and colour differences each get the grey prior; together they are observed three times.
        force = from_opponent(self.prior.force(to_opponent(planes), sigma, table=table)) / len(planes)
        gradient = blur.adjoint(observation.weight * residual) / variance + planes / sigma_0**2 - force
        stiffness = jnp.exp(self.log_gamma) * self.prior.power(observation.grid)[None] / len(planes)
        return planes - apply_filter(gradient, 1 / (blur.power / variance + 1 / sigma_0**2 + stiffness)), variance


class GradNetParameters(eqx.Module):
    """What GradNet learns. Every array in `stages` has a leading axis, one entry a stage; σ serves them all.

    The constructor gives the untrained start: DCT filters, and influence functions −a·u/(1 + (u/b)²) that grow
    stronger and narrower from stage to stage. `taper` starts from the paper's edge-tapered picture; the default, a
    Wiener estimate, is better at the frame's edge.
    """

    stages: GradNetStage
    log_sigma: Float[Array, ""]
    sigma_0: float = eqx.field(static=True)
    taper: bool = eqx.field(static=True)

    def __init__(self, *, stages: int = 7, size: int = 5, sigma_0: float = 1000.0, taper: bool = False) -> None:
        if stages < 1 or size < 2:
            raise ValueError(f"GradNet needs a stage or more and filters of 2 pixels or more, not {stages} and {size}")
        basis, sigma, count = RadialBasis(), 12.0, size**2 - 1
        points = np.arange(-basis.reach, basis.reach + 1, dtype=np.float32)
        bumps = np.asarray(basis.bumps(jnp.asarray(points), jnp.float32(sigma)), np.float64)
        fit = np.linalg.solve(bumps.T @ bumps + 1e-3 * np.eye(basis.count), bumps.T)
        slopes, knees = (
            np.geomspace(0.0015 if taper else 0.005, 0.014, stages) / size**2,
            np.geomspace(34 if taper else 18, 7, stages),
        )
        ratios = points[None] / knees[:, None]
        shapes = np.repeat((-ratios / (1 + ratios**2) @ fit.T)[:, None], count, 1)
        arrays = (
            np.tile(np.eye(count), (stages, 1, 1)),
            shapes,
            np.log(slopes * knees),
            np.log(slopes / 2),
            np.log(sigma),
        )
        coefficients, shapes, log_scales, log_gammas, self.log_sigma = (jnp.asarray(a, jnp.float32) for a in arrays)
        self.stages = GradNetStage(FilterPrior(coefficients, shapes, log_scales, basis), log_gammas)
        self.sigma_0, self.taper = sigma_0, taper

    def first(self, count: int) -> "GradNetParameters":
        """The network cut short after `count` stages."""
        return eqx.tree_at(lambda p: p.stages, self, jax.tree.map(lambda leaf: leaf[:count], self.stages))


_PARTS = (GradNetStage, FilterPrior, RadialBasis)


class GradNet(AbstractSolver):
    """Jin's network, with the shipped seven stages unless `parameters` are given.

    `table=False` sums the radial basis functions directly, which is slow but smooth. A `noise_rule` gives Eq. 51
    its own σ, in place of the one that was learned.
    """

    parameters: GradNetParameters
    noise_rule: AdaptiveNoise | None
    table: bool = eqx.field(static=True)

    def __init__(
        self,
        parameters: GradNetParameters | None = None,
        *,
        table: bool = True,
        noise_rule: AdaptiveNoise | None = None,
    ) -> None:
        self.parameters = parameters or storage.shipped("gradnet", GradNetParameters, *_PARTS)
        self.table, self.noise_rule = table, noise_rule

    @staticmethod
    def noise_adaptive() -> "GradNet":
        """As in Jin's Table 6, it bears correlated noise, of which the residual shows little. That takes a wide σ."""
        return GradNet(noise_rule=AdaptiveNoise(0.085))

    @eqx.filter_jit
    def __call__(self, observation: Observation) -> Restoration:
        return self.trajectory(observation).restoration(observation)

    def trajectory(self, observation: Observation, start: Array | None = None) -> Trajectory:
        """The estimate on the grid, and the noise variance, after every iteration."""
        if start is None:
            start = edge_taper(observation) if self.parameters.taper else smooth_start(observation).planes
        parameters = jax.tree.map(lambda leaf: jnp.asarray(leaf, start.dtype), self.parameters)
        scaled = eqx.tree_at(lambda o: (o.pixels, o.noise), observation, replace_fn=lambda leaf: LEVELS * leaf)

        def advance(planes: Array, stage: GradNetStage) -> tuple[Array, tuple[Array, Array]]:
            weighted = eqx.tree_at(lambda o: o.weight, scaled, observation.following(planes / LEVELS).weight)
            planes, variance = stage(
                weighted,
                planes,
                jnp.exp(parameters.log_sigma),
                parameters.sigma_0,
                table=self.table,
                noise_rule=self.noise_rule,
            )
            return planes, (planes / LEVELS, variance / LEVELS**2)

        last, (planes, variances) = iterate(advance, LEVELS * start, parameters.stages, observation)
        return Trajectory(planes, variances, last / LEVELS)


def edge_taper(observation: Observation) -> Float[Array, "C H W"]:
    """The paper's x⁰: the frame's edge repeated outwards, then blended three times with its own blur."""
    blur = observation.blur
    margins = [(span.start, side - span.stop) for span, side in zip(observation.frame, observation.grid, strict=True)]
    planes = jnp.pad(observation.pixels[:, observation.frame[0], observation.frame[1]], [(0, 0), *margins], "edge")

    def ramp(axis: int) -> Array:
        side, profile = observation.grid[axis], blur.kernel.mean(0).sum(1 - axis)
        if side <= 2 * len(profile):
            return jnp.ones(side, planes.dtype)
        spectrum = jnp.fft.rfft(profile, side - 1)
        correlation = jnp.fft.irfft(spectrum * spectrum.conj(), side - 1)
        return 1 - jnp.append(correlation, correlation[0]) / correlation[0]

    keep = jnp.outer(ramp(0), ramp(1))[None]
    for _ in range(3):
        planes = keep * planes + (1 - keep) * blur(planes)
    return planes
