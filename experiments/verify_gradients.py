"""Check Jin's formulas, as printed and as corrected, against jax.grad of jaxdeblur's own code. Needs no data.

    python experiments/verify_gradients.py

Errors are ‖formula − autodiff‖ / ‖autodiff‖ in float64. The status is non-zero if a corrected formula disagrees, or if
a negative control agrees.
"""

import sys
from collections.abc import Callable
from typing import NamedTuple

import equinox as eqx
import hand_gradients as hand
import jax
import jax.numpy as jnp
import numpy as np

import jaxdeblur
from jaxdeblur.priors import FilterPrior, RadialBasis, dct_atoms
from jaxdeblur.solvers import GradNetStage

TOLERANCE = 1e-10
SIGMA, SIGMA_0 = 4.0, 200.0
RBF = RadialBasis(count=9, reach=40.0, width=10.0)


class Row(NamedTuple):
    name: str
    printed: float | None
    """None where the paper gives no formula."""
    corrected: float
    differences: float


class Case:
    """An 11×10 scene, a random 5×5 kernel and three stages of three random 3×3 filters, in both forms."""

    def __init__(self, seed: int) -> None:
        self.rng = rng = np.random.default_rng(seed)
        kernel = rng.random((5, 5))
        kernel /= kernel.sum()
        blurred = jaxdeblur.blur(rng.uniform(90, 150, (11, 10)), kernel) + rng.normal(0, 2, (7, 6))
        self.observation = jaxdeblur.Observation(blurred, kernel, noise=2.0, noise_known=False)
        seen = np.asarray(self.observation.weight).ravel() > 0
        self.problem = hand.Problem(self.observation.grid, kernel, seen, np.asarray(blurred).ravel())
        self.x, self.truth = rng.uniform(90, 150, (2, len(seen)))
        self.basis = hand.Basis(dct_atoms(3), RBF.centres, RBF.width, SIGMA_0)
        self.stages = [
            hand.Stage(rng.normal(size=(3, 8)), rng.normal(0, 0.05, (3, 9)), rng.uniform(0.01, 0.02)) for _ in range(3)
        ]

    def planes(self, x: jax.Array) -> jax.Array:
        return x.reshape(1, *self.observation.grid)

    def run(self, stages: list[hand.Stage], sigma: float, x: jax.Array, observation: object = None) -> jax.Array:
        for stage in stages:
            prior = FilterPrior(stage.coefficients, stage.weights, jnp.zeros(()), RBF)
            step = GradNetStage(prior, jnp.log(stage.gamma))
            planes, _ = step(observation or self.observation, self.planes(x), jnp.asarray(sigma), SIGMA_0, table=False)
            x = planes.ravel()
        return x

    def loss(self, *arguments: object) -> jax.Array:
        return 0.5 * jnp.sum(self.problem.seen * (self.run(*arguments) - self.truth) ** 2)

    def by_hand(self, count: int, *mistakes: str) -> list[hand.StageGradient]:
        return hand.backpropagate(self.problem, self.basis, self.stages[:count], SIGMA, self.x, self.truth, mistakes)


def _error(value: object, reference: object) -> float:
    return float(np.linalg.norm(np.ravel(value) - np.ravel(reference)) / np.linalg.norm(reference))


def _row(name: str, function: Callable, point: object, printed: object, corrected: object) -> Row:
    point = np.asarray(point, float)
    reference = jax.jit(jax.grad(function))(point)
    function, step = jax.jit(function), 1e-5 * np.abs(point).max()
    nudges = step * np.eye(point.size).reshape(-1, *point.shape)
    differences = [(function(point + nudge) - function(point - nudge)) / (2 * step) for nudge in nudges]
    as_printed = None if printed is None else _error(printed, reference)
    return Row(name, as_printed, _error(corrected, reference), _error(differences, reference))


def _family_rows(case: Case) -> list[Row]:
    def objective(prior: jaxdeblur.AbstractConcavePrior) -> Callable:
        solver = jaxdeblur.Majorisation(prior, noise_rule=jaxdeblur.AdaptiveNoise(SIGMA))
        return lambda x: solver.objective(case.observation, case.planes(x))

    filters = (case.stages[0].coefficients @ case.basis.atoms.T).reshape(3, 3, 3) / 3
    weights = np.abs(case.stages[0].weights)
    gumbel = jaxdeblur.Gumbel(filters, weights, RBF.centres, np.full(9, RBF.width), SIGMA_0)
    formulas_47 = [
        hand.gumbel_gradient(case.problem, case.x, SIGMA, filters, weights, case.basis, printed=p)
        for p in (True, False)
    ]
    formulas_48 = [hand.tv_gradient(case.problem, case.x, SIGMA, 1 / 32, 4.0, printed=p) for p in (True, False)]
    return [
        _row("Eq. 47, Gumbel prior", objective(gumbel), case.x, *formulas_47),
        _row("Eq. 48, TV", objective(jaxdeblur.TotalVariation(1 / 32, 2.0)), case.x, *formulas_48),
    ]


def _gradnet_rows(case: Case) -> list[Row]:
    stage, x, problem = case.stages[0], case.x, case.problem
    step, (right,) = hand.Step(problem, case.basis, stage, SIGMA, x), case.by_hand(1)
    move, probe = (0.01, case.rng.normal(0, 0.05, stage.weights.shape)), case.rng.normal(size=len(x))

    def moved(t: float) -> list[hand.Stage]:
        return [stage._replace(gamma=stage.gamma + (t - 1) * move[0], weights=stage.weights + (t - 1) * move[1])]

    def at_precision(precision: float) -> jax.Array:
        noise = jnp.sqrt(1 / precision - SIGMA**2 * case.observation.blur.energy)
        told = jaxdeblur.Observation(problem.y.reshape(7, 6), problem.kernel, noise=noise)
        return case.loss([stage], SIGMA, x, eqx.tree_at(lambda o: o.pixels, told, case.observation.pixels))

    def precision(sigma: float) -> jax.Array:
        return 1 / case.observation.noise_variance(case.planes(x), jaxdeblur.AdaptiveNoise(sigma))

    def varying(field: str, count: int = 1) -> Callable:
        return lambda value: case.loss([stage._replace(**{field: value}), *case.stages[1:count]], SIGMA, x)

    along, cotangent = step.along(*move), problem.seen * (step.result - case.truth)
    slopes = [hand.precision_slope(problem, x, SIGMA, mistakes) for mistakes in (["sign 58"], [])]
    printed_59 = case.by_hand(1, "sign 58", "sign 59", "transpose 59")[0].sigma
    deep = case.by_hand(3)
    return [
        _row("Eq. 54, ∂x/∂Θ", lambda t: probe @ case.run(moved(t), SIGMA, x), 1.0, *[probe @ along] * 2),
        _row(
            "Eq. 55, ∂L/∂x⁺", lambda result: case.loss([], SIGMA, result), case.run([stage], SIGMA, x), *[cotangent] * 2
        ),
        _row("Eq. 56, ∂L/∂Θ", lambda t: case.loss(moved(t), SIGMA, x), 1.0, *[cotangent @ along] * 2),
        _row("Eq. 57, ∂L/∂λ", at_precision, step.precision, *[right.precision] * 2),
        _row("Eq. 58, ∂λ/∂σ", precision, SIGMA, *slopes),
        _row("Eq. 59, ∂L/∂σ", lambda sigma: case.loss([stage], sigma, x), SIGMA, printed_59, right.sigma),
        _row("Eq. 60, ∂L/∂γ", varying("gamma"), stage.gamma, *[right.gamma] * 2),
        _row("Eq. 61, ∂L/∂ŵ", varying("weights"), stage.weights, *[right.weights] * 2),
        _row("filter gradient", varying("coefficients"), stage.coefficients, None, right.coefficients),
        _row("backward recursion, 3 stages", lambda x: case.loss(case.stages, SIGMA, x), x, None, deep[0].x),
        _row(
            "∂L/∂σ summed over 3 stages",
            lambda sigma: case.loss(case.stages, sigma, x),
            SIGMA,
            None,
            sum(g.sigma for g in deep),
        ),
    ]


def rows(seed: int = 0) -> list[Row]:
    with jax.enable_x64():
        case = Case(seed)
        return _family_rows(case) + _gradnet_rows(case)


def controls(seed: int = 0) -> dict[str, float]:
    """The error of formulas with one deliberate mistake each. None of them may pass."""
    with jax.enable_x64():
        case = Case(seed)
        (stage,), sigma, x = jax.jit(jax.grad(case.loss, (0, 1, 2)))(case.stages[:1], SIGMA, case.x)
        checks = {
            "no B terms": ("coefficients", stage.coefficients),
            "no projection": ("coefficients", stage.coefficients),
            "frozen λ": ("x", x),
            "transpose 53": ("weights", stage.weights),
            "sign 58": ("sigma", sigma),
            "sign 59": ("sigma", sigma),
            "transpose 59": ("sigma", sigma),
        }
        return {
            name: _error(getattr(case.by_hand(1, name)[0], field), truth) for name, (field, truth) in checks.items()
        }


def main() -> int:
    table, negatives = rows(), controls()
    print(f"{'':30} {'as printed':>10} {'corrected':>10} {'differences':>12}")
    for row in table:
        printed = "omitted" if row.printed is None else f"{row.printed:.1e}"
        print(f"{row.name:30} {printed:>10} {row.corrected:10.1e} {row.differences:12.1e}")
    print("\nNegative controls, which must disagree:")
    for name, error in negatives.items():
        print(f"{name:30} {error:10.1e}")
    passed = all(row.corrected < TOLERANCE for row in table) and all(error > 1e-4 for error in negatives.values())
    print("\nEvery corrected formula agrees with autodiff." if passed else "\nFAILED")
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
