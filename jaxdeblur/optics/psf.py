"""Point-spread functions. Each is a NumPy array that sums to one, with its centre at `shape // 2`."""

from typing import Any

import jax
import numpy as np
import scipy  # Its parts load when first used, which keeps them out of the start of most commands.
from jaxtyping import ArrayLike, Float, PRNGKeyArray

from ._kernels import PSF, as_psf
from ._microscope import microscope as microscope
from ._point_average import from_points as from_points
from ._psf_arrays import normalised
from ._psf_checks import MAX_SIZE, prepare_psf, ring
from ._resampling import centred as centred
from ._resampling import resampled as resampled
from ._volume_psf import VolumePSF, prepare_volume_psf

Kernel = Float[np.ndarray, "h w"]


def gaussian(sigma: float) -> Kernel:
    """A Gaussian of standard deviation `sigma` pixels, sampled at pixel centres out to four deviations."""
    profile = np.exp(-0.5 * (_offsets("sigma", sigma, 4 * sigma) / sigma) ** 2)
    return normalised(np.outer(profile, profile))


def moffat(fwhm: float, beta: float = 2.5) -> Kernel:
    """A star through the atmosphere: (1 + r²/α²)^−β, `fwhm` pixels wide at half its height, sampled at pixel centres.

    A smaller `beta` gives heavier wings, and a large one a Gaussian. It holds 99.5% of the light, or ends at 8 `fwhm`.
    """
    if not 1 < beta < np.inf:
        raise ValueError(f"beta must be above 1, or the wings hold endless light, not {beta}; 2.5 to 4.5 is usual")
    alpha = fwhm / 2 / np.sqrt(np.expm1(np.log(2) / beta))
    with np.errstate(over="ignore"):
        reach = min(alpha * np.sqrt(np.expm1(np.log(0.005) / (1 - beta))), 8 * fwhm)
    squares = (_offsets("fwhm", fwhm, reach) / alpha) ** 2
    return normalised(np.exp(-beta * np.log1p(squares[:, None] + squares)))


def disc(radius: float) -> Kernel:
    """Defocus: a uniform disc of `radius` pixels. A pixel on the rim gets the share of it that the disc covers."""
    offsets = _offsets("radius", radius, radius - 0.5)
    fine = (np.arange(16) - 7.5) / 16
    half_chords = np.sqrt(np.maximum(radius**2 - (offsets[:, None] + fine) ** 2, 1e-12))[..., None]
    covered = np.minimum(half_chords, offsets + 0.5) - np.maximum(-half_chords, offsets - 0.5)
    area = np.maximum(covered, 0).sum(1)
    return normalised(area + area.T)


def motion(length: float, angle: float = 0.0) -> Kernel:
    """A straight streak of `length` pixels, `angle` degrees anticlockwise from the horizontal."""
    size = len(_offsets("length", length, (length - 1) / 2))
    if not np.isfinite(angle):
        raise ValueError(f"the angle must be finite, not {angle}")
    along = np.linspace(-0.5, 0.5, 16 * size) * max(length - 1, 0)
    return trace(along[:, None] * [-np.sin(np.radians(angle)), np.cos(np.radians(angle))], size)


def shake(key: PRNGKeyArray | np.random.Generator, size: int) -> Kernel:
    """Random camera shake that fills a `size` × `size` array: a smooth path, travelled at a varying speed."""
    _offsets("size", size, (size - 1) / 2)
    rng = key if isinstance(key, np.random.Generator) else np.random.default_rng(np.asarray(jax.random.key_data(key)))
    harmonics = np.arange(1, 13)
    amplitudes = rng.standard_normal((12, 2)) / harmonics[:, None] ** rng.uniform(1.2, 2.4)
    time = np.linspace(0, rng.uniform(1.5, 5), 12 * size + 40)
    path = np.sin(time[:, None] * harmonics + rng.uniform(0, 2 * np.pi, 12)) @ amplitudes
    path -= (path.max(0) + path.min(0)) / 2
    path *= max(size - 3, (size - 1) / 2) / 2 / np.abs(path).max()
    return normalised(scipy.ndimage.gaussian_filter(trace(path, size), rng.uniform(0.2, 0.75), mode="constant"))


def from_measurement(array: ArrayLike, oversample: int = 1) -> Kernel:
    """A PSF from the picture of one bead or star, which was sampled `oversample` times finer than the photos are.

    It removes the background, keeps the light that is joined to the peak, centres its centroid, bins and crops.
    """
    picture = np.asarray(array, np.float64)
    if picture.ndim == 3 and picture.shape[2] <= 4:
        picture = picture[..., :3].mean(-1)
    if picture.ndim != 2:
        raise ValueError(f"restoration is 2-D, so give one plane of the measurement, not shape {picture.shape}")
    if oversample < 1 or oversample != int(oversample):
        raise ValueError(f"oversample must be a whole number of at least 1, not {oversample}")
    rim = ring(picture, 0)
    picture = np.nan_to_num(picture - np.nanmedian(rim), nan=0, posinf=0, neginf=0)
    noise = 1.48 * np.nanmedian(np.abs(rim - np.nanmedian(rim)))
    smooth = scipy.ndimage.gaussian_filter(picture, oversample, mode="constant")
    if not smooth.max() > 2 * noise / oversample:
        raise ValueError("no bead or star stands out from the background; crop the picture about one")
    labels = np.empty(picture.shape, int)
    scipy.ndimage.label(smooth > max(0.7 * noise / oversample, 1e-4 * smooth.max()), output=labels)
    source = picture * scipy.ndimage.binary_dilation(labels == labels.flat[smooth.argmax()], iterations=oversample)
    centre = np.array(scipy.ndimage.center_of_mass(source))
    size = 2 * int(np.ceil(np.abs(np.argwhere(source) - centre).max() / oversample)) + 1
    offsets = np.arange(size * oversample) - (size * oversample - 1) / 2
    fine = scipy.ndimage.map_coordinates(
        source, np.meshgrid(*(centre[:, None] + offsets), indexing="ij"), mode="grid-constant"
    )
    return normalised(np.asarray(fine).reshape(size, oversample, size, oversample).sum((1, 3)))


def cleaned(psf: PSF) -> Any:
    """A PSF of (h, w) or (h, w, C), a `PSFGrid` or a `VolumePSF`, less its floor and normalised.

    `deblur` does this itself. The low-level `Observation` and `blur` only normalise theirs.
    It works under `jit` and `grad`.
    """
    given = as_psf(psf)
    if isinstance(given, VolumePSF):
        return prepare_volume_psf(given.kernel, given.sides)
    if given.stack.ndim == 4 and given.stack.shape[3] > 4:
        raise ValueError(f"the PSF has shape {given.stack.shape[1:]}; pass a volume's as VolumePSF(psf)")
    return prepare_psf(given, given.stack.shape[1:]).resized(given.sides).public()


def _offsets(name: str, value: float, reach: float) -> np.ndarray:
    if not (value > 0 and reach <= MAX_SIZE // 2):
        raise ValueError(f"the {name} must be positive and give a PSF of at most {MAX_SIZE} pixels, not {value}")
    radius = max(int(np.ceil(reach)), 0)
    return np.arange(-radius, radius + 1.0)


def trace(path: Float[np.ndarray, "n 2"], size: int) -> Kernel:
    """Expose a path of (row, column) offsets from the middle, sharing each point among its four pixels."""
    shares = np.maximum(0, 1 - np.abs(path[:, :, None] + (size - 1) / 2 - np.arange(size)))
    return normalised(shares[:, 0].T @ shares[:, 1])
