"""Several frames of one scene as one operator."""

import jax.numpy as jnp
from jaxtyping import Array, Complex, Float

from ._fourier import Shape, from_spectrum, to_spectrum, transfer
from ._kernels import resized
from ._operators import AbstractBlur, DataStep, Measurements, solve_for_scene


class StackedBlur(AbstractBlur):
    """From planes (C, H, W) to frames (N, C, H, W). Frames count by their `shares`, which sum to one."""

    spectra: Complex[Array, "N #C H F"]
    shares: Float[Array, "N 1 1 1"]
    kernel: Array
    """The symmetric one that passes as much of each frequency as all the frames together."""
    power: Array
    energy: Array

    def __init__(self, kernels: Float[Array, "N #C h w"], shares: Float[Array, " N"], grid: Shape) -> None:
        self.spectra, self.shares = transfer(kernels, grid), shares[:, None, None, None]
        self.power = jnp.sum(self.shares * (self.spectra.real**2 + self.spectra.imag**2), 0)
        whole = jnp.fft.fftshift(from_spectrum(jnp.sqrt(self.power + 1e-12), grid), (1, 2))
        kernel = resized(whole, kernels.shape[2:], axis=1)
        # What was cut off the tails is spread evenly, which changes only the lowest frequencies.
        self.kernel = kernel + (1 - kernel.sum((1, 2), keepdims=True)) / kernel[0].size
        self.energy = jnp.sum(self.shares * kernels**2) / kernels.shape[1]

    def __call__(self, planes: Array) -> Array:
        return from_spectrum(self.spectra * to_spectrum(planes)[None], planes.shape[1:])

    def adjoint(self, planes: Array) -> Array:
        """Under the inner product that weighs the frames by their shares."""
        return from_spectrum(self._gathered(planes), planes.shape[2:])

    def solve(self, data: Measurements, mean: Array, penalty: Array, start: Array, iterations: int) -> DataStep:
        return solve_for_scene(self, data, mean, penalty, start, iterations)

    def merged(self, frames: Float[Array, "N C H W"]) -> Float[Array, "C H W"]:
        """The scene through `kernel`. Under white noise it says all that the frames do, and its noise is white."""
        target = transfer(self.kernel, frames.shape[2:]).real
        return from_spectrum(
            self._gathered(frames) * target / jnp.maximum(self.power, target**2 + 1e-12), frames.shape[2:]
        )

    def _gathered(self, frames: Array) -> Array:
        return jnp.sum(self.shares * self.spectra.conj() * to_spectrum(frames), 0)
