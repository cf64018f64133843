"""Expected patch log likelihood with patch-pyramids (Sun §3), under Jin's noise rule (Eq. 49)."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from .. import storage
from ..inverse import AdaptiveNoise, Observation, data_step
from ..optics import DataStep, apply_filter, from_opponent, to_opponent
from ..priors import GMM, LocalPriors, PatchPrior, PatchShape
from ._base import TYPICAL_NOISE, AbstractSolver, Restoration, Trajectory, iterate, smooth_start


class Schedule(eqx.Module):
    """The course of the splitting, one entry an iteration, for intensities that span 1.

    The z-step uses β = betas · (0.01 / noise)^exponents. The x-step weighs the patches by couplings · β, and is aimed
    past them by `relaxations` times the z-step's own change.
    """

    betas: Float[np.ndarray, " T"]
    exponents: Float[np.ndarray, " T"]
    couplings: Float[np.ndarray, " T"]
    relaxations: Float[np.ndarray, " T"]

    @staticmethod
    def paper() -> "Schedule":
        """Sun's: β = 60 · [1, 2, 4, …], eight times, at any noise level."""
        return Schedule(60 * 2.0 ** np.arange(8), np.zeros(8), np.ones(8), np.zeros(8))

    @staticmethod
    def tuned(iterations: int) -> "Schedule":
        """Tuned on synthetic shake for 5 and for 9 iterations; the more there are, the smaller each step is."""
        progress = np.linspace(0, 1, iterations)
        log_betas = 2.6 + 5.55 * progress - 1.8 * progress * (1 - progress)
        pace = np.clip((iterations - 5) / 4, 0, 1)
        couplings = np.geomspace(0.55 - 0.29 * pace, 0.46 - 0.07 * pace, iterations)
        relaxations = np.linspace(0.75 + 0.25 * pace, 0.39, iterations)
        return Schedule(np.exp(log_betas), 0.57 + 0.3 * progress, couplings, relaxations)


class EPLL(AbstractSolver):
    """Minimise λ/2 ‖Hx − y‖² − Σ_i log p([x]^i) over x, for a mixture p of patch-pyramids, by half-quadratic splitting.

    Args:
        prior: a `PatchPrior`, or a `GMM` of mean-free square grey patches. The default is the shipped one.
            It serves colour pictures too; `PatchPrior.z_step` says how.
        stride: the spacing of the patches. 1 takes them all, as the paper does; time goes as 1 / stride².
        rank: choose each patch's component from this many of the prior's coordinates; None uses all.
        schedule: the default is `Schedule.tuned(9)`.
        noise_rule: `AdaptiveNoise()` for +NA. Without it, a noise level that is not given is estimated once (+NE).
        taper: how much less a patch's rim counts than its middle, in [0, 1). The paper's is 0.
    """

    prior: PatchPrior
    schedule: Schedule
    noise_rule: AdaptiveNoise | None
    stride: int = eqx.field(static=True)
    rank: int | None = eqx.field(static=True)
    taper: float = eqx.field(static=True)

    def __init__(
        self,
        prior: PatchPrior | GMM | None = None,
        *,
        stride: int = 4,
        rank: int | None = 44,
        schedule: Schedule | None = None,
        noise_rule: AdaptiveNoise | None = None,
        taper: float = 0.7,
    ) -> None:
        if isinstance(prior, GMM):
            prior = PatchPrior.from_gmm(prior)
        self.prior = storage.shipped("gmm", PatchPrior, GMM, PatchShape) if prior is None else prior
        self.schedule = Schedule.tuned(9) if schedule is None else schedule
        self.noise_rule, self.stride, self.rank, self.taper = noise_rule, stride, rank, taper

    def __check_init__(self) -> None:
        width = self.prior.shape.width
        if not 1 <= self.stride <= width:
            raise ValueError(f"the stride must be from 1 to the patch width, {width}, not {self.stride}")
        if not 0 <= self.taper < 1 or (self.rank is not None and self.rank < 1):
            raise ValueError(f"taper must be in [0, 1) and rank positive, not {self.taper} and {self.rank}")

    @staticmethod
    def fast() -> "EPLL":
        """The preset `epll-fast`."""
        return EPLL(stride=7, rank=20, schedule=Schedule.tuned(5))

    @staticmethod
    def noise_adaptive() -> "EPLL":
        """Jin's EPLL+NA (Eq. 49), with Zoran and Weiss's β. The paper gives no σ; this one bears correlated noise."""
        schedule = Schedule(50 * 2.0 ** np.arange(7), np.zeros(7), np.ones(7), np.zeros(7))
        return EPLL(schedule=schedule, taper=0.0, noise_rule=AdaptiveNoise(0.06))

    @eqx.filter_jit
    def __call__(self, observation: Observation, local: LocalPriors | None = None) -> Restoration:
        return self.trajectory(observation, local).restoration(observation)

    def trajectory(self, observation: Observation, local: LocalPriors | None = None) -> Trajectory:
        """The estimate on the grid, and the noise variance, after every iteration."""
        dtype = observation.pixels.dtype
        smoothing = self.prior.shape.smoothing(observation.grid, dtype)
        stiffness = sum(2**layer * spectrum**2 for layer, spectrum in enumerate(smoothing))

        def advance(state: DataStep, settings: tuple[Schedule, Array]) -> tuple[DataStep, tuple[Array, Array]]:
            (planes, warm_start), (now, shift) = state, settings
            variance = observation.noise_variance(planes, self.noise_rule)
            beta = jnp.asarray(now.betas * (TYPICAL_NOISE**2 / variance) ** (now.exponents / 2))
            finest, *coarser = self._corrections(observation, planes, beta, shift, local)
            if coarser:
                layers = enumerate(zip(coarser, smoothing[1:], strict=True), 1)
                pulls = sum(apply_filter(change, 2**layer * spectrum) for layer, (change, spectrum) in layers)
                finest = apply_filter(finest + pulls, 1 / jnp.asarray(stiffness))
            penalty = variance * now.couplings * beta * stiffness / self.prior.shape.layers
            target = planes + (1 + now.relaxations) * finest
            step = data_step(
                observation.following(planes), target, penalty, warm_start=warm_start, iterations=2 if count > 5 else 1
            )
            return step, (step.planes, variance)

        # Move the lattice every iteration, along a low-discrepancy sequence, or it would print itself on the picture.
        count = len(self.schedule.betas)
        shifts = (np.arange(count)[:, None] * np.array([[0.618, 0.582]]) % 1 * self.stride).astype(np.int32)
        schedule = jax.tree.map(lambda values: jnp.asarray(values, dtype), self.schedule)
        (last, _), (planes, variances) = iterate(advance, smooth_start(observation), (schedule, shifts), observation)
        return Trajectory(planes, variances, last)

    def _corrections(
        self, observation: Observation, planes: Array, beta: Array, shift: Array, local: LocalPriors | None
    ) -> list[Array]:
        """The mean of z − [x] over the patches, as one picture a layer."""
        rows, columns = (
            start + shift[axis] + jnp.arange(0, side, self.stride, dtype=jnp.int32)
            for axis, (start, side) in enumerate(zip(observation.origin, observation.grid, strict=True))
        )
        shape = self.prior.shape
        patches = shape.cut(shape.pyramid(to_opponent(planes)), rows, columns)
        guided = None
        if local is not None and local.guide is not None:
            image, mask = (observation.embed(part) for part in (local.guide.image, local.guide.mask))
            image = jnp.where(observation.embed(jnp.ones_like(local.guide.mask)) > 0, image, planes.mean(0)[None])
            guided = shape.cut(shape.pyramid(jnp.concatenate([image, mask])), rows, columns)
        # Brightness and colour differences each have a third of one colour's noise variance.
        cleaned = self.prior.z_step(
            patches, len(planes) * beta, rank=self.rank, local=local, stride=self.stride, guided=guided
        )
        return [from_opponent(layer) for layer in shape.paste(cleaned - patches, rows, columns, planes, self.taper)]
