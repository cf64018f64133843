"""Banks of small circular filters, and GradNet's learned prior: DCT-basis filters with RBF influence functions."""

import functools
from collections.abc import Callable

import equinox as eqx
import jax.numpy as jnp
import numpy as np
import scipy
from jaxtyping import Array, Float

from ..optics import Shape, frequencies

_TABLE_STEP = 0.5


def filter_responses(filters: Float[Array, "I n n"], planes: Float[Array, "C H W"]) -> Float[Array, "I C H W"]:
    """F_i x[p] = Σ_t f_i[t] · x[p + t − n // 2], circularly."""
    size, (_, height, width) = filters.shape[-1], planes.shape
    margin = (size // 2, (size - 1) // 2)
    padded = jnp.pad(planes, ((0, 0), margin, margin), "wrap")
    # One product with the n² shifted copies: XLA's convolution is slow on a single channel.
    copies = jnp.stack([padded[:, a : a + height, b : b + width] for a, b in np.ndindex(size, size)])
    taps = filters.reshape(-1, size**2).astype(planes.dtype)
    return jnp.matmul(taps, copies.reshape(size**2, -1), precision="highest").reshape(-1, *planes.shape)


def dct_atoms(size: int) -> Float[np.ndarray, "pixels atoms"]:
    """U: the orthonormal size × size DCT atoms but the constant one, as columns."""
    basis = np.asarray(scipy.fft.dct(np.eye(size), norm="ortho", axis=0))
    return np.kron(basis, basis)[1:].T


class RadialBasis(eqx.Module):
    """The fixed centres μ_j, evenly spaced over ±reach, and their common width σ_j, for intensities of 0–255."""

    count: int = eqx.field(static=True, default=63)
    reach: float = eqx.field(static=True, default=310.0)
    width: float = eqx.field(static=True, default=5.0)

    def __check_init__(self) -> None:
        if not (self.count >= 2 and 0 < self.reach <= 1e4 and self.width > 0):
            raise ValueError(f"a radial basis needs 2 or more centres, within ±10,000, of positive width, not {self}")

    @property
    def centres(self) -> np.ndarray:
        return np.linspace(-self.reach, self.reach, self.count)

    def bumps(self, values: Float[Array, "*n"], sigma: Array) -> Float[Array, "*n J"]:
        """e_j = exp(−(u − μ_j)² / (2(σ² + σ_j²)))."""
        centres = jnp.asarray(self.centres, values.dtype).reshape((1,) * values.ndim + (-1,))
        exponents = (values[..., None] - centres) ** 2 / (2 * (sigma**2 + self.width**2))
        # Far tails would be denormal numbers, which are slow.
        return jnp.exp(-jnp.minimum(exponents, 60))


class FilterPrior(eqx.Module):
    """One GradNet stage's prior: filters f_i = Uc_i / ‖Uc_i‖, and influence functions φ_i = Σ_j ŵ_ij e_j.

    ŵ = exp(log_scale) · shapes, because ŵ itself is far too small for Adam's steps.
    """

    coefficients: Float[Array, "*stages I atoms"]
    shapes: Float[Array, "*stages I J"]
    log_scale: Float[Array, " *stages"]
    basis: RadialBasis

    @property
    def filters(self) -> Float[Array, "I n n"]:
        size = round((self.coefficients.shape[-1] + 1) ** 0.5)
        atoms = jnp.asarray(dct_atoms(size), self.coefficients.dtype)
        taps = jnp.matmul(self.coefficients, atoms.T, precision="highest")
        return (taps / jnp.linalg.norm(taps, axis=1, keepdims=True)).reshape(-1, size, size)

    @property
    def weights(self) -> Float[Array, "I J"]:
        return jnp.exp(self.log_scale) * self.shapes

    def power(self, grid: Shape) -> Float[Array, "H F"]:
        """Σ_i |f̂_i|², from the filters' summed autocorrelation and not from an FFT each."""
        filters = self.filters
        size = filters.shape[-1]
        spectra = jnp.fft.rfft2(filters, (2 * size, 2 * size))
        correlation = jnp.fft.irfft2(jnp.sum(spectra * spectra.conj(), 0))
        lags = jnp.fft.fftfreq(2 * size, 1 / (2 * size), dtype=filters.dtype)
        vertical, horizontal = frequencies(grid, filters.dtype)
        down, across = vertical * lags[None], lags[:, None] * horizontal
        left, right = jnp.stack([jnp.cos(down), -jnp.sin(down)]), jnp.stack([jnp.cos(across), jnp.sin(across)])
        return jnp.einsum("pha,ab,pbw->hw", left, correlation, right, precision="highest")

    def influence(self, sigma: Array, *, table: bool) -> Callable[[Float[Array, "I N"]], Float[Array, "I N"]]:
        """φ_i, by the direct sum or by linear interpolation in a table, which is twenty times faster."""
        weights = self.weights
        if not table:
            return lambda responses: jnp.sum(self.basis.bumps(responses, sigma) * weights[:, None], -1)
        half = int(1.3 * self.basis.reach / _TABLE_STEP)
        knots = jnp.arange(-half, half + 2, dtype=weights.dtype) * _TABLE_STEP
        values = jnp.matmul(weights, self.basis.bumps(knots, sigma).T, precision="highest")
        starts, values = jnp.arange(len(weights), dtype=jnp.int32)[:, None] * len(knots), values.ravel()

        def look_up(responses: Array) -> Array:
            place = jnp.clip(responses / _TABLE_STEP + half, 0, 2 * half)
            below = jnp.floor(place)
            index = below.astype(jnp.int32) + starts
            low, high = (
                values.at[at].get(mode="promise_in_bounds", wrap_negative_indices=False) for at in (index, index + 1)
            )
            return low + (place - below) * (high - low)

        return look_up

    def force(self, planes: Float[Array, "C H W"], sigma: Array, *, table: bool) -> Float[Array, "C H W"]:
        """Σ_i F_iᵀ φ_i(F_i x)."""
        filters, influence = self.filters, self.influence(sigma, table=table)
        size = filters.shape[-1]
        responses = filter_responses(filters, planes)
        pushes = influence(responses.reshape(len(filters), -1))
        taps = jnp.matmul(filters.reshape(len(filters), -1).T, pushes, precision="highest").reshape(-1, *planes.shape)
        shifts = [(a - size // 2, b - size // 2) for a, b in np.ndindex(size, size)]
        return functools.reduce(jnp.add, (jnp.roll(taps[n], shift, (1, 2)) for n, shift in enumerate(shifts)))
