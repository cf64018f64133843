"""The forward model: blur operators on a circular grid, and valid convolution on top of them."""

import abc

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Complex, Float

from ._arrays import from_planes, to_planes
from ._fourier import Shape, apply_filter, fast_size, transfer
from ._kernels import PSF, PSFGrid, all_kernels, kernel_shape


class AbstractBlur(eqx.Module):
    """A linear blur H of planes on a circular grid."""

    power: eqx.AbstractVar[Float[Array, "#C H W//2+1"]]
    """The spectrum of HᵀH, or of its mean over the frame."""

    energy: eqx.AbstractVar[Float[Array, ""]]
    """‖k‖², averaged over channels and places."""

    @abc.abstractmethod
    def __call__(self, planes: Float[Array, "C H W"]) -> Float[Array, "C H W"]: ...

    @abc.abstractmethod
    def adjoint(self, planes: Float[Array, "C H W"]) -> Float[Array, "C H W"]: ...


class UniformBlur(AbstractBlur):
    kernel: Float[Array, "#C h w"]
    spectrum: Complex[Array, "#C H W//2+1"]
    power: Array
    energy: Array

    def __init__(self, kernel: Array, grid: Shape) -> None:
        self.kernel = kernel
        self.spectrum = transfer(self.kernel, grid)
        self.power = self.spectrum.real**2 + self.spectrum.imag**2
        self.energy = jnp.sum(self.kernel**2) / len(kernel)

    def __call__(self, planes: Array) -> Array:
        return apply_filter(planes, self.spectrum)

    def adjoint(self, planes: Array) -> Array:
        return apply_filter(planes, self.spectrum.conj())


class VaryingBlur(AbstractBlur):
    """Hx = Σ_r k_r ∗ (w_r ⊙ x), with triangular windows w_r that sum to one (Hirsch et al. 2010)."""

    spectra: Complex[Array, "nodes #C H W//2+1"]
    row_windows: Float[Array, "nodes 1 H 1"]
    column_windows: Float[Array, "nodes 1 1 W"]
    power: Array
    energy: Array

    def __init__(self, psf: PSFGrid, grid: Shape, frame: tuple[slice, slice], dtype: np.dtype) -> None:
        rows, columns = psf.kernels.shape[:2]
        kernels = all_kernels(psf).astype(dtype)

        def windows(axis: int, count: int) -> Array:
            span = frame[axis]
            across = (jnp.arange(grid[axis], dtype=dtype) + 0.5 - span.start) / (span.stop - span.start)
            place = jnp.clip((psf.window[axis] + across * psf.window[axis + 2]) * count - 0.5, 0, count - 1)
            return jnp.maximum(0, 1 - jnp.abs(place[None] - jnp.arange(count, dtype=dtype)[:, None])).astype(dtype)

        self.spectra = transfer(kernels, grid)
        self.row_windows = jnp.repeat(windows(0, rows), columns, 0)[:, None, :, None]
        self.column_windows = jnp.tile(windows(1, columns), (rows, 1))[:, None, None, :]
        shares = self.row_windows.mean((1, 2, 3)) * self.column_windows.mean((1, 2, 3))
        self.power = jnp.sum(shares[:, None, None, None] * (self.spectra.real**2 + self.spectra.imag**2), 0)
        self.energy = jnp.sum(shares * jnp.sum(kernels**2, (2, 3)).mean(1))

    def __call__(self, planes: Array) -> Array:
        def add(total: Array, node: tuple[Array, Array, Array]) -> tuple[Array, None]:
            spectrum, down, across = node
            return total + spectrum * jnp.fft.rfft2(planes * down * across), None

        zero = jnp.zeros((max(len(planes), len(self.power)), *self.spectra.shape[-2:]), self.spectra.dtype)
        total, _ = jax.lax.scan(add, zero, (self.spectra, self.row_windows, self.column_windows))
        return jnp.fft.irfft2(total, planes.shape[-2:])

    def adjoint(self, planes: Array) -> Array:
        transformed = jnp.fft.rfft2(planes)

        def add(total: Array, node: tuple[Array, Array, Array]) -> tuple[Array, None]:
            spectrum, down, across = node
            return total + down * across * jnp.fft.irfft2(transformed * spectrum.conj(), planes.shape[-2:]), None

        zero = jnp.zeros((max(len(planes), len(self.power)), *planes.shape[-2:]), planes.dtype)
        return jax.lax.scan(add, zero, (self.spectra, self.row_windows, self.column_windows))[0]


def on_grid(psf: PSF, grid: Shape, frame: tuple[slice, slice], dtype: np.dtype) -> AbstractBlur:
    """The operator for `psf` on a circular grid in which the picture occupies `frame`."""
    if isinstance(psf, PSFGrid):
        return VaryingBlur(psf, grid, frame, dtype)
    return UniformBlur(all_kernels(psf)[0].astype(dtype), grid)


def _valid_frame(shape: tuple[int, ...], psf: PSF) -> tuple[slice, slice]:
    (height, width), (tall, wide) = shape[:2], kernel_shape(psf)
    if tall > height or wide > width:
        raise ValueError(f"the PSF ({tall}×{wide}) is wider than the scene ({height}×{width}); crop the PSF")
    return slice((tall - 1) // 2, height - tall // 2), slice((wide - 1) // 2, width - wide // 2)


@jax.jit
def blur(scene: ArrayLike, psf: PSF) -> Array:
    """Valid convolution of `scene`, (H, W) or (H, W, C), with the normalised `psf`: (H − h + 1, W − w + 1[, C])."""
    planes = to_planes(scene)
    _, height, width = planes.shape
    frame, grid = _valid_frame((height, width), psf), (fast_size(height), fast_size(width))
    padded = jnp.pad(planes, ((0, 0), (0, grid[0] - height), (0, grid[1] - width)))
    blurred = on_grid(psf, grid, frame, planes.dtype)(padded)[:, frame[0], frame[1]]
    return from_planes(blurred, jnp.ndim(scene) if len(blurred) == 1 else 3)


@jax.jit
def blur_adjoint(image: ArrayLike, psf: PSF) -> Array:
    """The transpose of `blur`: full correlation, from a picture's shape to the scene's."""
    image = from_planes(to_planes(image), np.ndim(image))
    margins = kernel_shape(psf)
    shape = (image.shape[0] + margins[0] - 1, image.shape[1] + margins[1] - 1, *image.shape[2:])
    return jax.vjp(lambda scene: blur(scene, psf), jnp.zeros(shape, image.dtype))[1](image)[0]


def crop_like(scene: Array | np.ndarray, psf: PSF) -> Array | np.ndarray:
    """The part of `scene` that `deblur(blur(scene, psf), psf)` restores."""
    return scene[_valid_frame(scene.shape, psf)]
