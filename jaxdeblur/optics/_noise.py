"""The noise level: estimated from the picture, and adapted from the residual."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from ._arrays import as_parameter, float_dtype, safe_divide, safe_sqrt
from ._kernels import PSF, all_kernels

BLOCK = 16
BLOCK_COUNT = 1024

_WINDOW = np.sin(np.pi * (np.arange(BLOCK) + 0.5) / BLOCK) ** 1.5
_WINDOW /= np.linalg.norm(_WINDOW)
_DOWN, _ACROSS = 2 * np.pi * np.fft.fftfreq(BLOCK), 2 * np.pi * np.fft.rfftfreq(BLOCK)
_RADII = np.hypot(_DOWN[:, None], _ACROSS[None, :]).ravel()
_COARSE, _MIDDLE, _FINE = (_RADII > 0.3) & (_RADII < 0.9), (_RADII > 0.9) & (_RADII < 1.7), _RADII > 1.7
_NEIGHBOURS = np.exp(-np.abs(np.subtract.outer(np.arange(BLOCK), np.arange(BLOCK))) * 2.0)
_CALM_SHARE = 0.15


def sample_blocks(image: Array | np.ndarray) -> Array | np.ndarray:
    """BLOCK_COUNT blocks spread evenly over (H, W[, C]), as (BLOCK_COUNT, BLOCK, BLOCK, C) in the picture's dtype.

    Statistics taken from these cost the same, and compile once, whatever the picture's size.
    """
    height, width = image.shape[:2]
    index = np.arange(BLOCK_COUNT)
    # A golden-ratio lattice covers any aspect ratio evenly, and is in step with no grid that compression has left.
    tops = ((index + 0.5) / BLOCK_COUNT * max(height - BLOCK + 1, 1)).astype(int)
    lefts = (index * (5**0.5 - 1) / 2 % 1 * max(width - BLOCK + 1, 1)).astype(int)
    image = image.reshape(height, width, -1)
    if isinstance(image, np.ndarray) and min(height, width) >= BLOCK:
        return np.moveaxis(np.lib.stride_tricks.sliding_window_view(image, (BLOCK, BLOCK), (0, 1))[tops, lefts], 1, -1)
    offsets = np.arange(BLOCK)
    return image[(tops[:, None, None] + offsets[:, None]) % height, (lefts[:, None, None] + offsets) % width]


def estimate_noise(image: ArrayLike, *, psf: PSF | None = None) -> Float[Array, ""]:
    """The standard deviation of the noise in `image`, (H, W) or (H, W, C), in its units.

    It is read from the emptiest frequencies of the flattest 16×16 blocks. Compression and demosaicing remove noise
    there and leave it at coarser scales, which a `psf` makes it possible to tell from detail. Pixels that are not
    finite, and perfectly flat areas, are left out.
    """
    image = image if isinstance(image, jax.Array) else np.asarray(image)
    if image.ndim not in (2, 3):
        raise ValueError(f"the image must be (H, W) or (H, W, C), not {image.shape}; use jax.vmap for a batch")
    return noise_of_blocks(sample_blocks(image).astype(float_dtype(image)), psf)[0]


@jax.jit
def noise_of_blocks(blocks: Float[ArrayLike, "N 16 16 C"], psf: PSF | None) -> tuple[Array, Array]:
    """`estimate_noise` from the result of `sample_blocks`, and the part of that noise which is white."""
    blocks = jnp.moveaxis(jnp.asarray(blocks), -1, 0)
    seen = jnp.isfinite(blocks).all(0)
    share = seen.mean((1, 2), dtype=blocks.dtype)
    blocks = jnp.where(seen[None], blocks, 0)
    # Perfectly flat areas beside a noisy picture are padding or clipping. Where they run through it, it has no noise.
    flatness, known = (blocks[..., 1:] == blocks[..., :-1]).mean((0, 2, 3)), share > 0.6
    drawing = jnp.sum(known & (flatness < 0.15)) < 0.5 * jnp.sum(known & (flatness < 0.95))
    usable = known & (drawing | (flatness < 0.5))
    # Squares of values near 1e-20 or 1e20 would leave the range of float32.
    unit = jax.lax.stop_gradient(jnp.maximum(jnp.abs(blocks).max(), 1e-30))
    spectra = _spectra(blocks / unit, seen) / jnp.sqrt(jnp.maximum(share, 0.5))[None, :, None]

    def calm_power(power: Array, by: np.ndarray) -> Array:
        # Noise is independent between frequencies, so choosing blocks by coarse ones does not bias the finer ones.
        busy = jax.lax.stop_gradient(power[:, by].sum(1))
        calm = usable & (busy <= quantile(busy, usable, _CALM_SHARE))
        return jnp.where(calm[:, None], power, 0).sum(0) / jnp.maximum(calm.sum(), 1).astype(power.dtype)

    finest = _noise_floor(
        calm_power(jnp.mean(spectra.real**2 + spectra.imag**2, 0), _COARSE | _MIDDLE & (_RADII < 1.4))[_FINE]
    )
    if psf is None:
        return unit * safe_sqrt(finest), unit * safe_sqrt(finest)

    # Cameras' noise is shared between channels, so this is read from the brightness and stated for one channel.
    brightness = spectra.mean(0)
    power = len(blocks) * calm_power(brightness.real**2 + brightness.imag**2, _COARSE)
    # Detail fades from the coarse frequencies outwards at least as fast as the blur makes it. What is left is noise.
    fading = _blurred_detail(psf, blocks.dtype)
    detail = 2.5 * fading * safe_divide(power[_COARSE].sum(), fading[_COARSE].sum())
    weights = safe_divide(fading[_MIDDLE].min(), fading[_MIDDLE]) ** 2
    coarser = jnp.sum(weights * (power - detail)[_MIDDLE]) / weights.sum()
    return unit * safe_sqrt(jnp.maximum(finest, 0.9 * (coarser - finest))), unit * safe_sqrt(finest)


def _spectra(blocks: Float[Array, "C N 16 16"], seen: Array) -> Array:
    """Windowed spectra in which white noise has its own variance. Missing pixels take their neighbours' mean."""
    neighbours, window = jnp.asarray(_NEIGHBOURS, blocks.dtype), jnp.asarray(np.outer(_WINDOW, _WINDOW), blocks.dtype)
    sums = jnp.concatenate([blocks, seen[None].astype(blocks.dtype)])
    sums = jnp.einsum("ai,cnij,jb->cnab", neighbours, sums, neighbours, precision="highest")
    blocks = jnp.where(seen[None], blocks, safe_divide(sums[:-1], sums[-1:]))
    blocks = blocks - blocks.mean((2, 3), keepdims=True)
    return jnp.fft.rfft2(blocks * window[None, None]).reshape(*blocks.shape[:2], -1)


def _noise_floor(power: Float[Array, " frequencies"]) -> Array:
    """The mean over those frequencies that do not stand out above it."""

    def reweighted(level: Array, _: None) -> tuple[Array, None]:
        weights = 1 / (1 + (3 * jnp.maximum(safe_divide(power, level) - 1, 0)) ** 2)
        return jnp.sum(weights * power) / weights.sum(), None

    return jax.lax.scan(reweighted, power.mean(), length=6)[0]


def quantile(values: Float[Array, " N"], usable: Array, share: float | Array) -> Array:
    """The nearest-rank quantile of the usable values; infinity if there are none."""
    ordered = jnp.sort(jnp.where(usable, values, jnp.inf))
    return ordered[jnp.round(share * jnp.maximum(usable.sum() - 1, 0)).astype(int)]


def _blurred_detail(psf: PSF, dtype: np.dtype) -> Array:
    """The power that `_spectra` finds in a blurred scene of fine texture, up to a factor."""
    kernels = all_kernels(psf).astype(dtype)
    angles = np.pi * (np.arange(-24, 24) + 0.5) / 24
    down, across = (jnp.exp(-1j * jnp.asarray(np.outer(angles, np.arange(n)), dtype)) for n in kernels.shape[2:])
    spectra = jnp.einsum("fh,nchw,gw->ncfg", down, kernels.astype(down.dtype), across, precision="highest")
    power = (spectra.real**2 + spectra.imag**2).mean((0, 1))
    phases = (np.multiply.outer(np.subtract.outer(bins, angles), np.arange(BLOCK)) for bins in (_DOWN, _ACROSS))
    left, right = (jnp.asarray(np.abs(np.exp(1j * phase) @ _WINDOW) ** 2, dtype) for phase in phases)
    scene = jnp.asarray((np.add.outer(angles**2, angles**2) + 0.05) ** -0.5, dtype)
    return jnp.einsum("uf,fg,vg->uv", left, power * scene, right, precision="highest").ravel()


class AdaptiveNoise(eqx.Module):
    """Jin's noise rule, +NA: σ_n² = (‖y − Kx‖² + Nσ²‖k‖²) / N at every iteration (Eq. 45).

    `width` is σ, the deviation of the Gaussian G over which the posterior is averaged, for intensities that span 1.
    The paper does not state it. Too small a width lets the estimate, and the picture, run away from a good start.
    """

    width: Float[Array, ""] | np.ndarray = eqx.field(default=0.045, converter=as_parameter)

    def variance(self, residual: Array, weight: Array, energy: Array) -> Float[Array, ""]:
        mean_square = safe_divide(jnp.sum(weight * residual**2), jnp.sum(weight > 0).astype(residual.dtype))
        return mean_square + jnp.asarray(self.width, residual.dtype) ** 2 * energy
