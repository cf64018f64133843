"""Majorisation-minimisation for Jin's family of priors (Eqs. 41–48)."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from ..inverse import AdaptiveNoise, Observation, data_step
from ..optics import safe_divide, to_spectrum
from ..priors import AbstractConcavePrior, AbstractGradientPrior, TotalVariation
from ._base import AbstractSolver, Restoration, Trajectory, iterate, smooth_start, tempered

_State = tuple[Array, Array, Array]


class Majorisation(AbstractSolver):
    """Minimise ‖Hx − y‖²/(2σ²) + φ(ξ(x)) by minimising, again and again, the quadratic bound that touches it at x.

    The bound weighs every filter response differently, so it reaches the data step by splitting off the responses
    (ADMM), and the multipliers carry over from one bound to the next.

    Args:
        prior: any `AbstractConcavePrior`.
        iterations: how many bounds.
        inner: splitting steps for each bound. With enough of them the objective never rises; one is fastest.
        noise_rule: `AdaptiveNoise()` for +NA (Eq. 46). Without it, a noise level that is not given is estimated once.
        tempering: σ² is multiplied by (0.01/σ)^(2·tempering), since the mode smooths noisy pictures too much. The
            paper's is 0.
    """

    prior: AbstractConcavePrior = eqx.field(default_factory=TotalVariation)
    noise_rule: AdaptiveNoise | None = eqx.field(default=None, kw_only=True)
    iterations: int = eqx.field(default=12, static=True, kw_only=True)
    inner: int = eqx.field(default=1, static=True, kw_only=True)
    tempering: float = eqx.field(default=0.25, static=True, kw_only=True)

    def __check_init__(self) -> None:
        if self.iterations < 1 or self.inner < 1:
            raise ValueError(f"iterations and inner must be at least 1, not {self.iterations} and {self.inner}")

    @staticmethod
    def noise_adaptive_tv() -> "Majorisation":
        """Jin's TV+NA (Eq. 48). The paper gives no strength or σ; these were tuned on white and correlated noise."""
        return Majorisation(TotalVariation(2.8, 0.006), noise_rule=AdaptiveNoise(0.13))

    def for_volumes(self) -> "Majorisation | None":
        return self if isinstance(self.prior, AbstractGradientPrior) else None

    def objective(self, observation: Observation, planes: Float[Array, "C *grid"]) -> Float[Array, ""]:
        """What is minimised: Eq. 44 at a fixed noise level, or Eq. 46 under +NA."""
        if observation.noise_known or self.noise_rule is None:
            misfit = jnp.sum(observation.weight * observation.residual(planes) ** 2)
            return misfit / (2 * tempered(observation.noise**2, self.tempering)) + self.prior.energy(planes)
        variance = observation.noise_variance(planes, self.noise_rule)
        return jnp.sum(observation.weight > 0) / 2 * jnp.log(variance) + self.prior.energy(planes)

    @eqx.filter_jit
    def __call__(self, observation: Observation) -> Restoration:
        return self.trajectory(observation).restoration(observation)

    def trajectory(self, observation: Observation) -> Trajectory:
        """The estimate on the grid, and the noise variance, after every iteration."""
        start, warm_start = smooth_start(observation)
        responses, transpose = jax.vjp(self.prior.responses, start)
        dimensions = len(observation.grid)
        impulse = jnp.zeros_like(start).at[:, *(0,) * dimensions].set(1)
        power = to_spectrum(transpose(self.prior.responses(impulse))[0][:1], dimensions).real
        inverse_power = safe_divide(jnp.ones_like(power), power, 1e-6)
        # ADMM converges fastest when its coupling is like the curvature that it stands in for.
        curvature, _ = self._quadratic(responses)
        coupling = jnp.exp(jnp.log(jnp.maximum(curvature, 0) + 1e-3 * curvature.mean() + 1e-12).mean())

        def minimise_bound(state: _State, _: Array) -> tuple[_State, tuple[Array, Array]]:
            variance = observation.noise_variance(state[0], self.noise_rule)
            adaptive = not observation.noise_known and self.noise_rule is not None
            penalty = tempered(variance, 0 if adaptive else self.tempering) * coupling * jnp.maximum(power, 0)
            curvature, slope = self._quadratic(self.prior.responses(state[0]))
            weighted = observation.following(state[0])

            def split(state: _State, _: None) -> tuple[_State, None]:
                planes, warm_start, multipliers = state
                responses = self.prior.responses(planes)
                shrunk = (coupling * (responses + multipliers) - slope) / (coupling + curvature)
                multipliers = multipliers + responses - shrunk
                target = to_spectrum(transpose(shrunk - multipliers)[0], dimensions) * inverse_power
                step = data_step(weighted, target, penalty, warm_start=warm_start, iterations=1)
                return (step.planes, step.warm_start, multipliers), None

            state = jax.lax.scan(split, state, length=self.inner)[0]
            return state, (state[0], variance)

        state = (start, warm_start, jnp.zeros_like(responses))
        (last, _, _), (planes, variances) = iterate(minimise_bound, state, jnp.arange(self.iterations), observation)
        return Trajectory(planes, variances, last)

    def _quadratic(self, anchor: Array) -> tuple[Array, Array]:
        """The bound at `anchor` is Σ curvature · u²/2 + slope · u in the responses u, plus a constant."""
        gradient = jax.grad(self.prior.bound(anchor))
        slope, curvature = jax.jvp(gradient, (jnp.zeros_like(anchor),), (jnp.ones_like(anchor),))
        return curvature, slope
