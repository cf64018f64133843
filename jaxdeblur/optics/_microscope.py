"""A fluorescence microscope's PSF from its optics: the diffracted light, through the pinhole, on the voxels."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy
from jaxtyping import Float

from ._diffraction import Objective, gauss_nodes
from ._psf_arrays import Lengths, checked_voxel, normalised, trimmed

_STOKES_RATIO = 0.94  # Laser line over emission peak: 0.88 for DAPI, 0.96 for GFP, 0.93 for Alexa 568.
_MAX_SIDE = 255  # A wider PSF makes a solver's margins cost more than its tiles, for haze that is nearly flat.
_DEPTHS_OF_FIELD = 8  # By then the light on the axis is under a hundredth of the peak.
_CONFOCAL_LOSS = 0.005

# In units of wavelength / NA.
_AIRY_RADIUS = 0.61
_RINGS = 5  # Holds 98% of an Airy pattern.
_MAX_RADIUS = 100  # The work grows as its square.
_MAX_PIXEL = 10  # Forty times Nyquist's pixel, so surely a mistake.
_RADIAL_STEP = 1 / 24  # Cubic interpolation is then good to 10⁻⁴ of the peak.


def microscope(
    voxel: Lengths,
    *,
    na: float,
    wavelength: float,
    immersion_index: float = 1.515,
    sample_index: float | None = None,
    depth: float = 0.0,
    excitation: float | None = None,
    pinhole: float | None = None,
    shape: Sequence[int] | None = None,
) -> Float[np.ndarray, "*sides"]:
    """The PSF of a widefield or confocal fluorescence microscope. All lengths are in micrometres.

    The model is vectorial, so it holds at high NA, and the light is integrated over each pixel's area. The brightest
    plane is the middle one. Later planes are focused deeper into the sample; for a stack that was taken towards the
    coverslip, use `psf[::-1]`, which differs only under index mismatch.

    Args:
        voxel: (z, y, x) for a (Z, Y, X) PSF, where z is the focus drive's step; (y, x) for the plane of best focus.
        na: The objective's numerical aperture.
        wavelength: Of the emitted light, in vacuum.
        immersion_index: 1.515 for oil, 1.33 for water and 1 for air. The objective is taken to be corrected for it.
        sample_index: The mounting medium's index; by default the immersion's.
        depth: How far the specimen lies beyond the coverslip. It matters only if the indices differ.
        excitation: A confocal's laser wavelength; by default 0.94 of `wavelength`. It has no effect in widefield.
        pinhole: A confocal's pinhole diameter, in Airy units of 1.22 `wavelength` / `na`. Widefield if not given.
        shape: Of the stack or picture to be restored. No side of the PSF is longer than that, nor than 255. A widefield
            PSF has as much light in every plane, so it gets as many planes as the stack, or one fewer to be odd; with
            no shape it reaches eight depths of field each way. It is as wide as the inner four fifths of the cone at
            its last plane, and five times `wavelength` / `na` more. A confocal PSF keeps about 99% of its light.

    >>> microscope((0.3, 0.13, 0.13), na=1.4, wavelength=0.52, shape=(20, 64, 64)).shape
    (19, 63, 63)
    """
    sizes = checked_voxel(voxel, "voxel")
    sample_index = immersion_index if sample_index is None else sample_index
    objective = _checked_objective(na, immersion_index, sample_index, depth)
    _check_wavelength("wavelength", wavelength)
    _check_sampling(sizes, shape, objective, wavelength)
    excitation = _STOKES_RATIO * wavelength if excitation is None else excitation
    if pinhole is not None:
        _check_confocal(pinhole, excitation, wavelength)
    instrument = _Instrument(objective, float(wavelength), float(excitation), pinhole, sizes[-2:])

    limits = (np.minimum(_MAX_SIDE, np.full(len(sizes), _MAX_SIDE) if shape is None else shape).astype(int) - 1) // 2
    foci = np.array([instrument.best_focus()])
    if len(sizes) == 3:
        planes = limits[0]
        if shape is None or pinhole is not None:
            planes = min(planes, int(np.ceil(instrument.axial_reach() / sizes[0])))
        foci = foci + sizes[0] * np.arange(-planes, planes + 1)
    reach = np.minimum(np.ceil(instrument.lateral_reach(foci) / sizes[-2:]), limits[-2:]).astype(int)
    quadrant = instrument.quadrant(foci, reach).astype(np.float32)
    kernel = np.pad(quadrant, [(0, 0), (reach[0], 0), (reach[1], 0)], mode="reflect")
    kernel = kernel if len(sizes) == 3 else kernel[0]
    return normalised(kernel if pinhole is None else trimmed(kernel, _CONFOCAL_LOSS))


class _Instrument(NamedTuple):
    objective: Objective
    wavelength: float
    excitation: float
    pinhole: float | None
    pixel: np.ndarray

    @property
    def unit(self) -> float:
        return self.wavelength / self.objective.na

    def axial_reach(self) -> float:
        depth_of_field = self.objective.depth_of_field(self.wavelength)
        return float(_DEPTHS_OF_FIELD * depth_of_field * max(self.pinhole or 1, 1) + np.ptp(self.objective.rays()[1]))

    def lateral_reach(self, foci: np.ndarray) -> float:
        slopes, crossings = self.objective.rays()
        cone = np.abs(slopes * (foci[:, None] - crossings)).max()
        return float(min(cone + _RINGS * self.unit, _MAX_RADIUS * self.unit))

    def best_focus(self) -> float:
        """Where the middle pixel is brightest."""
        if self.objective.immersion_index == self.objective.sample_index:
            return self.objective.depth
        crossings, margin = self.objective.rays()[1], self.objective.depth_of_field(self.wavelength)
        low, high = crossings.min() - margin, crossings.max() + margin
        # The peak widens as the rays' crossings spread, so a fixed number of samples does not step over it.
        for count in (257, 65):
            foci, step = np.linspace(low, high, count, retstep=True)
            best = foci[self.quadrant(foci, np.zeros(2, int)).argmax()]
            low, high = best - step, best + step
        return float(low + high) / 2

    def quadrant(self, foci: np.ndarray, reach: np.ndarray) -> Float[np.ndarray, "z y x"]:
        """The mean light on each pixel from the axis out to `reach`."""
        # The finest fringes have a period of half a unit in widefield, and a quarter in a confocal.
        period = self.unit / (2 if self.pinhole is None else 4)
        (down, down_weights), (across, across_weights) = (_nodes_for(size / period) for size in self.pixel)
        y = (np.arange(reach[0] + 1)[:, None] + down - 0.5) * self.pixel[0]
        x = (np.arange(reach[1] + 1)[:, None] + across - 0.5) * self.pixel[1]
        radii = np.hypot(y[:, None, :, None], x[None, :, None, :]).reshape(len(y) * len(x), -1)
        means = _radial_means(radii / (_RADIAL_STEP * self.unit), np.outer(down_weights, across_weights).ravel())
        return np.maximum(means @ self._profiles(means.shape[1], foci), 0).T.reshape(len(foci), len(y), len(x))

    def _profiles(self, count: int, foci: np.ndarray) -> Float[np.ndarray, "r z"]:
        """The detected light at the first `count` radial steps."""
        step = _RADIAL_STEP * self.unit
        radii = step * np.arange(count)
        if self.pinhole is None:
            return self.objective.intensity(self.wavelength, radii, foci)
        radius = self.pinhole * _AIRY_RADIUS * self.unit
        outwards, weights = _nodes_for(2 * radius / self.unit)
        turns = np.pi * (np.arange(2 * len(outwards)) + 0.5) / (2 * len(outwards))
        points = (radius * outwards[:, None] * np.exp(1j * turns)).ravel()
        means = _radial_means(np.abs(radii[:, None] + points) / step, np.repeat(weights * outwards, len(turns)))
        emitted = self.objective.intensity(self.wavelength, step * np.arange(means.shape[1]), foci)
        return self.objective.intensity(self.excitation, radii, foci) * (means @ emitted)


def _nodes_for(periods: float) -> tuple[np.ndarray, np.ndarray]:
    return gauss_nodes(int(2 * periods) + 3)


def _radial_means(radii: Float[np.ndarray, "n points"], weights: Float[np.ndarray, " points"]) -> Any:
    """The sparse matrix that takes a profile at radii 0, 1, 2… to its weighted sum over each row of `radii`."""
    below = radii.astype(np.int32)
    t, shape = radii - below, (len(radii), int(below.max()) + 3)
    rows = np.repeat(np.arange(len(radii), dtype=np.int32), len(weights))
    matrix = scipy.sparse.csr_array(shape)
    taps = (-1, 0, 1, 2)
    for tap in taps:
        lagrange = np.prod([(t - other) / (tap - other) for other in taps if other != tap], 0)
        matrix += scipy.sparse.csr_array(((lagrange * weights).ravel(), (rows, np.abs(below + tap).ravel())), shape)
    return matrix


def _checked_objective(na: float, index: float, sample_index: float, depth: float) -> Objective:
    for name, value in (("immersion_index", index), ("sample_index", sample_index)):
        if not 1 <= value <= 2:
            raise ValueError(f"{name} must be from 1 to 2, not {value}; air is 1, water 1.33 and oil 1.515")
    if not na >= 0.01:
        raise ValueError(f"na must be at least 0.01, not {na}; it follows the magnification on the objective's barrel")
    if na >= index:
        raise ValueError(
            f"an NA of {na} is impossible in a medium of index {index}; "
            "give an na below immersion_index, which is 1 for air, 1.33 for water and 1.515 for oil"
        )
    if not 0 <= depth < np.inf:
        raise ValueError(f"depth must be 0 or more, not {depth}; give the distance from the coverslip in micrometres")
    return Objective(float(na), float(index), float(sample_index), float(depth))


def _check_wavelength(name: str, value: float) -> None:
    if not 0.15 <= value <= 3:
        remedy = f"for {value:g} nm give {value / 1000:g}" if 150 <= value <= 3000 else "green light is 0.52"
        raise ValueError(f"{name} must be in micrometres, from 0.15 to 3, not {value}; {remedy}")


def _check_confocal(pinhole: float, excitation: float, wavelength: float) -> None:
    _check_wavelength("excitation", excitation)
    if excitation > wavelength:
        raise ValueError(
            f"the excitation ({excitation}) is longer than the emitted wavelength ({wavelength}); "
            "swap them if they are mixed up. Two-photon excitation is not modelled"
        )
    if not 0 < pinhole <= 15:
        raise ValueError(
            f"pinhole must be in Airy units, above 0 and at most 15, not {pinhole}; "
            "1 is usual, and widefield needs none"
        )


def _check_sampling(sizes: np.ndarray, shape: Sequence[int] | None, objective: Objective, wavelength: float) -> None:
    unit = wavelength / objective.na
    # A pixel so fine that the longest side cannot span the Airy disc is as surely in the wrong unit as a huge one.
    if not (sizes[-2:].min() * _MAX_SIDE >= 2 * _AIRY_RADIUS * unit and sizes[-2:].max() <= _MAX_PIXEL * unit):
        raise ValueError(
            f"pixels of {sizes[-2]:g} × {sizes[-1]:g} µm do not suit optics that resolve {_AIRY_RADIUS * unit:.2g} µm; "
            "give the voxel as (z, y, x) in micrometres at the specimen: the camera's pixel over the magnification"
        )
    depth_of_field = objective.depth_of_field(wavelength)
    if len(sizes) == 3 and not 1e-4 < sizes[0] / depth_of_field < 50:
        raise ValueError(
            f"planes {sizes[0]:g} µm apart do not suit a depth of field of {depth_of_field:.2g} µm; "
            "give the voxel in micrometres, or give (y, x) alone and restore plane by plane"
        )
    if shape is not None and (len(shape) != len(sizes) or min(shape) < 1):
        raise ValueError(f"shape must have a positive side for each of the voxel's {len(sizes)} lengths, not {shape}")
