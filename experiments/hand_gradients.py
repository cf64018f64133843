"""Jin's derivatives, as printed and as corrected, in dense NumPy. Nothing here calls autodiff or jaxdeblur.

Pictures are vectors on a circular grid. `mistakes` names the misprints and omissions to put back in.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np


def shift_matrices(grid: tuple[int, int], size: int) -> np.ndarray:
    """E_t, (size², M, M): (E_t x)[p] = x[p + t − size // 2]."""
    identity = np.eye(grid[0] * grid[1]).reshape(*grid, -1)
    shifts = [(size // 2 - a, size // 2 - b) for a, b in np.ndindex(size, size)]
    return np.stack([np.roll(identity, shift, (0, 1)).reshape(len(identity.T), -1) for shift in shifts])


@dataclass(frozen=True)
class Problem:
    grid: tuple[int, int]
    kernel: np.ndarray
    seen: np.ndarray
    """True on the frame. K is those rows of H, and C those rows of the identity."""
    y: np.ndarray

    @property
    def circular(self) -> np.ndarray:
        return np.tensordot(self.kernel[::-1, ::-1].ravel(), shift_matrices(self.grid, len(self.kernel)), 1)

    @property
    def valid(self) -> np.ndarray:
        return self.circular[self.seen]

    def precision(self, x: np.ndarray, sigma: float) -> float:
        """λ of Eq. 51, with M := N."""
        return len(self.y) / (np.sum((self.valid @ x - self.y) ** 2) + len(self.y) * sigma**2 * np.sum(self.kernel**2))

    def data_gradient(self, x: np.ndarray, sigma: float) -> np.ndarray:
        return self.precision(x, sigma) * self.valid.T @ (self.valid @ x - self.y)


class Basis(NamedTuple):
    atoms: np.ndarray
    centres: np.ndarray
    width: float
    sigma_0: float


class Stage(NamedTuple):
    coefficients: np.ndarray
    weights: np.ndarray
    gamma: float


class StageGradient(NamedTuple):
    precision: float
    sigma: float
    gamma: float
    weights: np.ndarray
    coefficients: np.ndarray
    x: np.ndarray


def gumbel_gradient(
    problem: Problem,
    x: np.ndarray,
    sigma: float,
    filters: np.ndarray,
    weights: np.ndarray,
    basis: Basis,
    *,
    printed: bool,
) -> np.ndarray:
    """The bracket of Eq. 47 for the prior of Eq. 40. As printed, it lacks x/σ₀²."""
    matrices = np.tensordot(filters.reshape(len(filters), -1), shift_matrices(problem.grid, filters.shape[-1]), 1)
    gaps = (matrices @ x)[..., None] - basis.centres
    slopes = weights[:, None] * np.exp(-(gaps**2) / (2 * basis.width**2))
    prior = np.einsum("ikm,ik->m", matrices, np.sum(slopes * gaps, -1) / basis.width**2)
    return problem.data_gradient(x, sigma) + prior + (0 if printed else x / basis.sigma_0**2)


def tv_gradient(
    problem: Problem, x: np.ndarray, sigma: float, strength: float, epsilon: float, *, printed: bool
) -> np.ndarray:
    """The bracket of Eq. 48, with strength = 1/(2σ_x²). As printed, it has one global norm and half the strength."""
    shifts = shift_matrices(problem.grid, 3)
    differences = shifts[[7, 5]] - shifts[4]
    slopes = differences @ x
    norms = np.sqrt(np.sum(slopes**2, 0) + epsilon)
    flux = strength * slopes / (2 * norms.sum() if printed else norms)
    return problem.data_gradient(x, sigma) + np.einsum("dkm,dk->m", differences, flux)


def precision_slope(problem: Problem, x: np.ndarray, sigma: float, mistakes: Collection[str] = ()) -> float:
    """∂λ/∂σ, Eq. 58."""
    slope = -2 * sigma * np.sum(problem.kernel**2) * problem.precision(x, sigma) ** 2
    return -slope if "sign 58" in mistakes else slope


class Step:
    """One GradNet stage at x (Eqs. 50–53), with the quantities that its derivatives share."""

    def __init__(
        self, problem: Problem, basis: Basis, stage: Stage, sigma: float, x: np.ndarray, mistakes: Collection[str] = ()
    ) -> None:
        self.problem, self.basis, self.stage = problem, basis, stage
        self.sigma, self.x, self.mistakes = sigma, x, mistakes
        taps = stage.coefficients @ basis.atoms.T
        self.lengths = np.linalg.norm(taps, axis=1, keepdims=True)
        self.filters = taps / self.lengths
        self.shifts = shift_matrices(problem.grid, round(taps.shape[1] ** 0.5))
        self.matrices = np.tensordot(self.filters, self.shifts, 1)
        self.gaps, self.spread = (self.matrices @ x)[..., None] - basis.centres, sigma**2 + basis.width**2
        self.bumps = np.exp(-(self.gaps**2) / (2 * self.spread))
        self.weighted = stage.weights[:, None] * self.bumps
        self.precision, circular = problem.precision(x, sigma), problem.circular
        self.blur_power = circular.T @ circular
        self.filter_power = np.einsum("ikm,ikn->mn", self.matrices, self.matrices)
        self.preconditioner = (
            self.precision * self.blur_power + np.eye(len(x)) / basis.sigma_0**2 + stage.gamma * self.filter_power
        )
        force = self._gathered(self.weighted.sum(-1), transposed="transpose 53" not in mistakes)
        self.change = -np.linalg.solve(
            self.preconditioner, problem.data_gradient(x, sigma) + x / basis.sigma_0**2 - force
        )
        self.result = x + self.change

    def _gathered(self, responses: np.ndarray, *, transposed: bool = True) -> np.ndarray:
        return np.einsum("ikm,ik->m" if transposed else "imk,ik->m", self.matrices, responses)

    def along(self, gamma: float, weights: np.ndarray) -> np.ndarray:
        """Eq. 54: how the result moves when γ and ŵ move by these amounts."""
        moved_eta = -self._gathered(np.sum(weights[:, None] * self.bumps, -1))
        return -np.linalg.solve(self.preconditioner, gamma * self.filter_power @ self.change + moved_eta)

    def backward(self, cotangent: np.ndarray) -> StageGradient:
        """Eqs. 56–61, the filter gradient and the backward recursion, given ∂L/∂x⁺."""
        mistakes, valid, gamma = self.mistakes, self.problem.valid, self.stage.gamma
        p = np.linalg.solve(self.preconditioner, cotangent)
        filtered_p, filtered_d = self.matrices @ p, self.matrices @ self.change
        pull = valid.T @ (valid @ self.x - self.problem.y)
        by_precision = -p @ (pull + self.blur_power @ self.change)

        widening = np.sum(self.weighted * self.gaps**2, -1) * self.sigma / self.spread**2
        direct = p @ self._gathered(widening, transposed="transpose 59" not in mistakes)
        by_sigma = by_precision * precision_slope(self.problem, self.x, self.sigma, mistakes)
        by_sigma += -direct if "sign 59" in mistakes else direct

        bent = -np.sum(self.weighted * self.gaps, -1) / self.spread * filtered_p
        by_taps = self.weighted.sum(-1) @ (self.shifts @ p).T + bent @ (self.shifts @ self.x).T
        if "no B terms" not in mistakes:
            by_taps -= gamma * (filtered_d @ (self.shifts @ p).T + filtered_p @ (self.shifts @ self.change).T)
        if "no projection" not in mistakes:
            by_taps -= self.filters * np.sum(self.filters * by_taps, 1, keepdims=True)

        by_x = cotangent - self.precision * valid.T @ valid @ p - p / self.basis.sigma_0**2 + self._gathered(bent)
        if "frozen λ" not in mistakes:
            by_x -= 2 * self.precision**2 / len(self.problem.y) * by_precision * pull
        by_weights = np.einsum("ik,ikj->ij", filtered_p, self.bumps)
        by_coefficients = by_taps @ self.basis.atoms / self.lengths
        return StageGradient(
            by_precision, by_sigma, -np.sum(filtered_p * filtered_d), by_weights, by_coefficients, by_x
        )


def backpropagate(
    problem: Problem,
    basis: Basis,
    stages: Sequence[Stage],
    sigma: float,
    x: np.ndarray,
    truth: np.ndarray,
    mistakes: Collection[str] = (),
) -> list[StageGradient]:
    """Each stage's gradients of Eq. 55 at the last stage. The gradient for σ is the sum over the stages."""
    steps = []
    for stage in stages:
        steps.append(Step(problem, basis, stage, sigma, x, mistakes))
        x = steps[-1].result
    cotangent, gradients = problem.seen * (x - truth), []
    for step in reversed(steps):
        gradients.insert(0, step.backward(cotangent))
        cotangent = gradients[0].x
    return gradients
