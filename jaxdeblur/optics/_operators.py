"""Blur as a linear operator on a circular grid. Each kind has its own way to solve for the scene."""

import abc
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Complex, Float

from ._conjugate_gradients import conjugate_gradients
from ._fourier import Shape, apply_filter, from_spectrum, to_spectrum, transfer


class Measurements(NamedTuple):
    """The y and w of ‖w^½(Hx − y)‖², as planes on the grid."""

    pixels: Array
    weight: Array
    bound: Array | None = None
    """1 where a pixel of weight 0 is at least its value, −1 where it is at most that, and 0 elsewhere."""


class DataStep(NamedTuple):
    planes: Float[Array, "C *grid"]
    """The minimiser x, on the observation's grid."""
    warm_start: Float[Array, "C *grid"]
    """Pass this to the next step of the same solve, which then needs few iterations."""


class AbstractBlur(eqx.Module):
    """A linear blur H of planes (C, *grid)."""

    power: eqx.AbstractVar[Array]
    """The spectrum of HᵀH, or of its mean over the frame."""

    kernel: eqx.AbstractVar[Array]
    """(#C, *sides): the PSF, or its mean over the frame."""

    energy: eqx.AbstractVar[Array]
    """‖k‖², averaged over channels and places."""

    @abc.abstractmethod
    def __call__(self, planes: Array) -> Array: ...

    @abc.abstractmethod
    def adjoint(self, planes: Array) -> Array: ...

    @abc.abstractmethod
    def solve(self, data: Measurements, mean: Array, penalty: Array, start: Array, iterations: int) -> DataStep:
        """Minimise ‖w^½(Hx − y)‖² + (x − z)ᵀR(x − z). `mean` and `penalty` are the spectra of z and R."""


class UniformBlur(AbstractBlur):
    """One kernel for the whole of a picture or a volume."""

    kernel: Float[Array, "#C *sides"]
    spectrum: Complex[Array, "#C *frequencies"]
    power: Array
    energy: Array

    def __init__(self, kernel: Array, grid: Shape) -> None:
        self.kernel = kernel
        self.spectrum = transfer(self.kernel, grid)
        self.power = self.spectrum.real**2 + self.spectrum.imag**2
        self.energy = jnp.sum(self.kernel**2) / len(kernel)

    def __call__(self, planes: Array) -> Array:
        return apply_filter(planes, self.spectrum, planes.ndim - 1)

    def adjoint(self, planes: Array) -> Array:
        return apply_filter(planes, self.spectrum.conj(), planes.ndim - 1)

    def solve(self, data: Measurements, mean: Array, penalty: Array, start: Array, iterations: int) -> DataStep:
        """With every pixel seen the solve is one FFT pair, so iterate on the unseen values u and not on x.

        u minimises ‖y + u − Hz‖²_W + Σ w/(1 − w)·u², with W = R/(|H|² + R). Unlike the equations in x, these are
        well conditioned, and each iteration leaves x exact for the picture y + u, which is the warm start.
        """
        pixels, weight, bound = data
        grid, dimensions = pixels.shape[1:], pixels.ndim - 1
        free = weight < 0.999
        stiffness = jnp.where(free, weight / jnp.where(free, 1 - weight, 1), 0)
        inverse = 1 / (self.power + penalty)
        misfit_weight = penalty * inverse
        unseen, typical = weight == 0, misfit_weight.mean(range(1, pixels.ndim), keepdims=True)
        scaling = jnp.where(free & ~unseen, 1 / (typical + stiffness), 0)

        def precondition(residual: Array) -> Array:
            # W⁻¹ is the exact inverse inside a wide hole. Its peak is capped, since no hole is as wide as the picture.
            spread = apply_filter(jnp.where(unseen, residual, 0), 1 / (misfit_weight + 0.01 * typical), dimensions)
            return jnp.where(unseen, spread, scaling * residual)

        def misfit(picture: Array) -> Array:
            return to_spectrum(picture, dimensions) - self.spectrum * mean

        completed = conjugate_gradients(
            lambda step: apply_filter(step, misfit_weight, dimensions) + stiffness * step,
            precondition,
            start,
            stiffness * (pixels - start) - from_spectrum(misfit_weight * misfit(start), grid),
            iterations,
        )
        if bound is not None:
            completed = jnp.where(bound * (completed - pixels) < 0, pixels, completed)
        return DataStep(from_spectrum(mean + self.spectrum.conj() * inverse * misfit(completed), grid), completed)


class VaryingBlur(AbstractBlur):
    """Hx = Σ_r k_r ∗ (w_r ⊙ x), with separable windows w_r that sum to one (Hirsch et al. 2010)."""

    spectra: Complex[Array, "nodes #C H F"]
    row_windows: Float[Array, "nodes 1 H 1"]
    column_windows: Float[Array, "nodes 1 1 W"]
    kernel: Array
    power: Array
    energy: Array

    def __init__(self, kernels: Array, row_windows: Array, column_windows: Array) -> None:
        self.spectra = transfer(kernels, (row_windows.shape[1], column_windows.shape[1]))
        self.row_windows, self.column_windows = row_windows[:, None, :, None], column_windows[:, None, None, :]
        shares = (row_windows.mean(1) * column_windows.mean(1))[:, None, None, None]
        self.kernel = jnp.sum(shares * kernels, 0)
        self.power = jnp.sum(shares * (self.spectra.real**2 + self.spectra.imag**2), 0)
        self.energy = jnp.sum(shares * kernels**2) / kernels.shape[1]

    def __call__(self, planes: Array) -> Array:
        def add(total: Array, node: tuple[Array, Array, Array]) -> tuple[Array, None]:
            spectrum, down, across = node
            return total + spectrum * to_spectrum(planes * down * across), None

        zero = jnp.zeros((max(len(planes), len(self.power)), *self.spectra.shape[-2:]), self.spectra.dtype)
        total, _ = jax.lax.scan(add, zero, (self.spectra, self.row_windows, self.column_windows))
        return from_spectrum(total, planes.shape[1:])

    def adjoint(self, planes: Array) -> Array:
        transformed = to_spectrum(planes)

        def add(total: Array, node: tuple[Array, Array, Array]) -> tuple[Array, None]:
            spectrum, down, across = node
            return total + down * across * from_spectrum(transformed * spectrum.conj(), planes.shape[1:]), None

        zero = jnp.zeros((max(len(planes), len(self.power)), *planes.shape[1:]), planes.dtype)
        return jax.lax.scan(add, zero, (self.spectra, self.row_windows, self.column_windows))[0]

    def solve(self, data: Measurements, mean: Array, penalty: Array, start: Array, iterations: int) -> DataStep:
        return solve_for_scene(self, data, mean, penalty, start, 4 * iterations)


def solve_for_scene(
    blur: AbstractBlur, data: Measurements, mean: Array, penalty: Array, start: Array, iterations: int
) -> DataStep:
    """Preconditioned conjugate gradients on x. A bound counts as a measurement where `start` breaks it."""
    residual, weight = blur(start) - data.pixels, data.weight
    if data.bound is not None:
        weight = jnp.where(data.bound * residual < 0, 1, weight)
    # The mean spectrum is wrong where a local kernel has a zero, and at the frame's edge; trust it only so far.
    inverse = 1 / (blur.power + penalty + 1e-3)
    planes = conjugate_gradients(
        lambda step: blur.adjoint(weight * blur(step)) + apply_filter(step, penalty),
        lambda residual: apply_filter(residual, inverse),
        start,
        from_spectrum(penalty * (mean - to_spectrum(start)), start.shape[1:]) - blur.adjoint(weight * residual),
        iterations,
    )
    return DataStep(planes, planes)
