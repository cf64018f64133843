"""Point-spread functions. Each is a NumPy array that sums to one, with its centre at `shape // 2`."""

import jax
import numpy as np
from jaxtyping import Float, PRNGKeyArray
from scipy import ndimage

Kernel = Float[np.ndarray, "h w"]

MAX_SIZE = 1023
"""The longest side of a PSF, after its empty margins are cropped."""


def gaussian(sigma: float) -> Kernel:
    """A Gaussian of standard deviation `sigma` pixels, sampled at pixel centres out to four deviations."""
    profile = np.exp(-0.5 * (_offsets("sigma", sigma, 4 * sigma) / sigma) ** 2)
    return _normalised(np.outer(profile, profile))


def disc(radius: float) -> Kernel:
    """Defocus: a uniform disc of `radius` pixels. A pixel on the rim gets the share of it that the disc covers."""
    offsets = _offsets("radius", radius, radius - 0.5)
    fine = (np.arange(16) - 7.5) / 16
    half_chords = np.sqrt(np.maximum(radius**2 - (offsets[:, None] + fine) ** 2, 1e-12))[..., None]
    covered = np.minimum(half_chords, offsets + 0.5) - np.maximum(-half_chords, offsets - 0.5)
    area = np.maximum(covered, 0).sum(1)
    return _normalised(area + area.T)


def motion(length: float, angle: float = 0.0) -> Kernel:
    """A straight streak of `length` pixels, `angle` degrees anticlockwise from the horizontal."""
    size = len(_offsets("length", length, (length - 1) / 2))
    if not np.isfinite(angle):
        raise ValueError(f"the angle must be finite, not {angle}")
    along = np.linspace(-0.5, 0.5, 16 * size) * max(length - 1, 0)
    return _trace(along[:, None] * [-np.sin(np.radians(angle)), np.cos(np.radians(angle))], size)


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
    return _normalised(ndimage.gaussian_filter(_trace(path, size), rng.uniform(0.2, 0.75), mode="constant"))


def _offsets(name: str, value: float, reach: float) -> np.ndarray:
    if not (value > 0 and reach <= MAX_SIZE // 2):
        raise ValueError(f"the {name} must be positive and give a PSF of at most {MAX_SIZE} pixels, not {value}")
    radius = max(int(np.ceil(reach)), 0)
    return np.arange(-radius, radius + 1.0)


def _trace(path: Float[np.ndarray, "n 2"], size: int) -> Kernel:
    """Expose a path of (row, column) offsets from the middle, sharing each point among its four pixels."""
    shares = np.maximum(0, 1 - np.abs(path[:, :, None] + (size - 1) / 2 - np.arange(size)))
    return _normalised(shares[:, 0].T @ shares[:, 1])


def _normalised(kernel: np.ndarray) -> Kernel:
    return (kernel / kernel.sum()).astype(np.float32)
