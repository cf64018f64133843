"""A PSF as the average of the stars or beads in a picture or stack."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy
from jaxtyping import ArrayLike, Float

from ._kernels import resized
from ._point_search import Point, find_points, offsets, window
from ._psf_arrays import normalised, trimmed
from ._psf_checks import MAX_SIZE
from ._resampling import shifted

# How far about each point is looked at, in FWHM. A widefield cone spreads by up to six lateral FWHM for each axial
# one, and must stay clear of the rim, where the background is read.
_REACH = {2: (6, 6), 3: (4, 24, 24)}
_MAX_VOXELS = 2**23  # In all the cut-outs together, which bounds the time and the memory.
_VARIATION = 0.03  # True points differ by about this share, so the brightest does not outweigh the rest in the core.
_SIGNIFICANT = 4  # Deviations. Noise passes in 3 voxels of 100,000.
_ROUNDS = 3  # Each costs as much as the first average, and only overlapping points gain from it.
_RIM_PIXELS = 3000  # Enough for a plane's background.
_LOSS = 0.002


def from_points(
    image: ArrayLike, *, size: int | Sequence[int] | None = None, saturation: float | None = None
) -> Float[np.ndarray, "*sides"]:
    """A PSF from all the stars or beads in an (H, W) picture or a (Z, Y, X) stack, in linear light.

    Sources that are saturated, crowded, cut by an edge, or unlike the narrowest family of sources are left out. The
    rest lose their local background, are aligned on their cores, and are averaged without their neighbours and hot
    pixels. The wings are smoothed until they stand out from the noise, and are zero where they never do.

    The PSF must be at least 1.2 pixels wide at half its height, and have one main peak. A bead's own size stays in it.

    Args:
        image: NaN is missing. A last axis of at most four is taken for colours, which are averaged.
        size: The PSF's odd side, or one for each axis. By default it holds the light that can be told from the noise,
            out to 6 FWHM in a picture; in a stack, to 4 FWHM along the axis and 24 across it.
        saturation: The level from which pixels are clipped or not linear. By default a flat top at the greatest value.
    """
    pixels, saturation = _checked(np.asarray(image), saturation)
    sides = _checked_size(size, pixels.ndim)
    filled = _filled(pixels)
    points = find_points(pixels, filled, saturation)
    fwhm = np.median([point.fwhm for point in points], 0)
    reach = np.ceil(fwhm * _REACH[pixels.ndim]).astype(int)
    if sides is not None:
        reach = np.maximum(reach, np.array(sides) // 2 + 1)
    # Past half the frame there would be no rim left to take the background from.
    reach = np.minimum(reach, np.array(pixels.shape) // 2)
    chosen = points[: max(_MAX_VOXELS // int(np.prod(2 * reach + 1)), 5)]
    known = [window(pixels, point.place, reach) < saturation for point in chosen]
    core, quantum = np.linalg.norm(offsets(reach) / fwhm, axis=-1) < 1.5, _quantum(filled)
    box = tuple(2 * max(round(width / 2), 1) + 1 for width in fwhm.tolist())

    cutouts = [
        _cut_out(window(filled, p.place, reach), mask, p, quantum) for p, mask in zip(chosen, known, strict=True)
    ]
    kernel = _average(cutouts, _first_guess(cutouts, box), core, box)
    # Wings and cones overlap, so each point is looked at again with the others taken away.
    for _ in range(_ROUNDS):
        rest = _without_points(filled, points, kernel)
        cutouts = [
            _cut_out(window(rest, p.place, reach) + _picture_of(p, kernel), mask, p, quantum)
            for p, mask in zip(chosen, known, strict=True)
        ]
        kernel = _average(cutouts, kernel, core, box)
    return normalised(trimmed(kernel, _LOSS) if sides is None else resized(kernel, sides))


class _Cutout(NamedTuple):
    """A point less its background, in units of its height. `quantum` is one count."""

    values: np.ndarray
    known: np.ndarray
    offset: np.ndarray
    noise: float
    quantum: float
    height: float

    def limit(self, variance: np.ndarray | float) -> np.ndarray:
        """The error that noise of this variance does not reach."""
        return np.asarray((_SIGNIFICANT + 1) * variance**0.5 + 2 * self.quantum, np.float32)


def _picture_of(point: Point, kernel: np.ndarray) -> np.ndarray:
    return point.height * shifted(kernel, point.centre - point.place)


def _without_points(image: np.ndarray, points: list[Point], kernel: np.ndarray) -> np.ndarray:
    rest, reach = image.copy(), np.array(kernel.shape) // 2
    for point in points:
        corner = point.place - reach
        low, high = np.maximum(corner, 0), np.minimum(corner + kernel.shape, image.shape)
        rest[tuple(map(slice, low, high, strict=True))] -= _picture_of(point, kernel)[
            tuple(map(slice, low - corner, high - corner, strict=True))
        ]
    return rest


def _cut_out(values: np.ndarray, known: np.ndarray, point: Point, quantum: float) -> _Cutout:
    reach = np.array(values.shape) // 2
    y, x = np.moveaxis(offsets(reach[-2:]) / reach[-2:], -1, 0)
    terms, distance, noises = np.dstack([np.ones_like(y), y, x, y * y, y * x, x * x]), np.hypot(y, x), []
    # Each plane has its own background, as the haze of the other beads grows away from their focus.
    for plane, usable in zip(values.reshape(-1, *distance.shape), known.reshape(-1, *distance.shape), strict=True):
        if not usable.any():
            plane[:] = 0
            continue
        # The outer part of what is known, wherever the frame cuts it.
        rim = usable & (distance >= min(0.85, np.quantile(distance[usable], 0.6)))
        every = int(rim.sum()) // _RIM_PIXELS + 1
        samples, design = plane[rim][::every].astype(np.float64), terms[rim][::every]
        ground, noise = _ground(samples, design[:, :3], quantum)
        # A galaxy bends the ground. A bend is noisy to fit, so it must be plain; in a stack it would be the cone.
        if values.ndim == 2 and (bent := _ground(samples, design, quantum))[1] < 0.9 * noise:
            ground, noise = bent
        plane -= terms[..., : len(ground)] @ ground
        noises.append(noise)
    noise = max(max(float(np.median(noises)), 0.05 * quantum) / point.height, 1e-5)
    values = np.nan_to_num(values / point.height)
    return _Cutout(values, known, point.centre - point.place, noise, quantum / point.height, point.height)


def _quantum(image: np.ndarray) -> float:
    """The least step between values. Where most pixels count no photon, a count or two is still no source."""
    steps = np.diff(np.unique(image.ravel()[:: image.size // 2**14 | 1]))
    return float(steps.min()) if len(steps) else 0.0


def _ground(values: np.ndarray, design: np.ndarray, quantum: float) -> tuple[np.ndarray, float]:
    """The amounts of `design`'s columns that fit `values`, ignoring other sources, and the scatter that is left."""
    residuals = values - np.median(values)
    amounts, noise = np.zeros(design.shape[1]), 1.48 * np.median(np.abs(residuals))
    for _ in range(4):
        calm = np.abs(residuals) <= max(3 * noise + 2 * quantum, 2 * np.abs(residuals).min())
        amounts = np.linalg.lstsq(design[calm], values[calm])[0]
        residuals = values - design @ amounts
        noise = residuals[calm].std()
    return amounts, float(noise)


def _first_guess(cutouts: list[_Cutout], box: tuple[int, ...]) -> np.ndarray:
    """The median of the brightest, which holds no neighbour."""
    cutouts = cutouts[:15]
    aligned = np.array([shifted(each.values, -each.offset) for each in cutouts])
    if len(cutouts) < 3:
        # So few cannot outvote a neighbour, but their mirror images can. The factor lets coma through.
        for each, values in zip(cutouts, aligned, strict=True):
            mirrored = values[..., ::-1, ::-1].copy()
            allowed = 2 * np.maximum(mirrored, 0)
            foreign = _foreign(values - allowed, allowed, each.limit(each.noise**2), box)
            np.copyto(values, mirrored, where=foreign & (values > mirrored))
    known = np.array([each.known for each in cutouts])
    ordered, count = np.sort(np.where(known, aligned, np.inf), 0), known.sum(0, keepdims=True)
    middle = np.take_along_axis(ordered, np.concatenate([np.maximum(count - 1, 0) // 2, count // 2]), 0).mean(0)
    return np.where(count[0], middle, aligned[0])


def _average(cutouts: list[_Cutout], kernel: np.ndarray, core: np.ndarray, box: tuple[int, ...]) -> np.ndarray:
    """The weighted mean of the voxels that agree with `kernel`."""
    models, scales, misfits, gains = [], [], [], []
    for each in cutouts:
        model, used = shifted(kernel, each.offset), core & each.known
        scale = float(each.values[used] @ model[used] / (model[used] @ model[used]))
        errors = each.values[used] - scale * model[used]
        models.append(scale * model)
        scales.append(scale)
        misfits.append(np.sqrt(max(np.mean(errors**2) - 2 * each.noise**2, 0) / np.mean(model[used] ** 2)))
        gains.append(each.height * max(np.mean(errors**2) - each.noise**2, 0) / np.abs(model[used]).mean())
    # Photon noise shows only in the cores, as scatter that grows with the light.
    gain, tolerance = float(np.median(gains)), max(2.5 * np.median(misfits), 2 * _VARIATION)

    light = np.maximum(kernel, 0)
    total, weights, spread = (np.zeros(kernel.shape, np.float32) for _ in range(3))
    for each, model, scale, misfit in zip(cutouts, models, scales, misfits, strict=True):
        if misfit > tolerance:
            continue
        variance = each.noise**2 + gain / each.height * light
        used = each.known & ~_foreign(np.where(each.known, each.values - model, 0), model, each.limit(variance), box)
        weight = used / (variance + (_VARIATION * light) ** 2)
        # What is left out takes the model's value first, or it would ring into the voxels about it.
        total += weight * shifted(np.where(used, each.values, model), -each.offset) / scale
        weights += weight
        spread += weight**2 * variance
    seen, weights = weights > 0, np.where(weights > 0, weights, 1)
    variance = np.where(seen, spread / weights**2, max(each.noise for each in cutouts) ** 2)
    return _without_noise(np.where(seen, total / weights, kernel), variance, core).astype(np.float32)


def _foreign(errors: np.ndarray, model: np.ndarray, limit: np.ndarray, box: tuple[int, ...]) -> np.ndarray:
    """Voxels that hold something else: a hot or dead pixel, or a neighbour and its surroundings."""
    nearby = np.maximum(scipy.ndimage.uniform_filter(model, box), 0)
    specks = np.abs(errors) > limit + 0.5 * np.maximum(model, nearby)
    # The mean is of clipped errors, so that one hot pixel does not pass for a neighbour.
    excess = scipy.ndimage.uniform_filter(np.clip(errors, -limit - nearby, limit + nearby), box)
    neighbours = excess > limit / float(np.sqrt(np.prod(box))) + 0.5 * nearby
    return specks | (scipy.ndimage.maximum_filter(neighbours, box) & (model < 0.1))


def _without_noise(kernel: np.ndarray, variance: np.ndarray, core: np.ndarray) -> np.ndarray:
    """Each voxel takes the mean of the smallest box about it whose light is significant, or else zero.

    Clipping at zero would turn half of the noise into a floor, which in a stack can hold more light than the point.
    """
    result, left = np.zeros(kernel.shape), np.ones(kernel.shape, bool)
    # No box averages away the error in the background, whose three terms came from the outer two fifths of a plane.
    ground_error = 3 / min(0.4 * np.prod(kernel.shape[-2:]), _RIM_PIXELS)
    for side in (1, 3, 5, 9, 15, 27):
        # A widefield cone changes less within a plane than between planes.
        box = (min(side, 3),) * (kernel.ndim - 2) + (side, side)
        light, noise, share = (
            scipy.ndimage.uniform_filter(np.where(left, each, 0.0), box, mode="constant", output=np.float64)
            for each in (kernel, variance, 1.0)
        )
        # There are far fewer independent boxes than voxels, so fewer chances for noise to pass.
        deviation = np.sqrt(np.abs(noise) * (1 / side**2 + ground_error * share.clip(0)) / np.prod(box[:-2]))
        found = left & (light > (_SIGNIFICANT - (side > 3)) * deviation)
        result[found] = light[found] / share[found]
        left &= ~found
    joined = scipy.ndimage.binary_propagation(core, mask=core | ~left)
    result = np.where(joined, result, 0)
    if not result.any():
        raise ValueError("no usable star or bead was found (too faint); give a picture with a longer exposure")
    return result


def _filled(pixels: np.ndarray) -> np.ndarray:
    """With a guess for each missing voxel: the mean of its neighbours, or of ever wider surroundings."""
    filled = pixels
    for side in (3, 9, 33):
        if (known := np.isfinite(filled)).all():
            return filled
        light, share = (scipy.ndimage.uniform_filter(each, side) for each in (np.nan_to_num(filled), np.float32(known)))
        filled = np.where(known, filled, light / np.where(share > 0.01, share, np.nan))
    return np.nan_to_num(filled, nan=float(np.nanmedian(filled)))


def _checked(image: np.ndarray, saturation: float | None) -> tuple[np.ndarray, float]:
    """The pixels in float32, NaN where they are missing, and the level at which they saturate."""
    colour = image.ndim == 3 and image.shape[2] <= 4
    if (
        image.ndim - colour not in (2, 3)
        or image.dtype.kind not in "iuf"
        or min(image.shape[: image.ndim - colour]) < 5
    ):
        raise ValueError(
            f"the image has shape {image.shape} and dtype {image.dtype}; give one channel's real values, "
            "as (H, W) or (Z, Y, X), with at least 5 along each axis"
        )
    if saturation is not None and np.isnan(saturation):
        raise ValueError("saturation is NaN; give the level at which pixels clip, or infinity if they never do")
    pixels = (image[..., :3] if colour else image).astype(np.float32)
    pixels[np.isinf(pixels)] = np.nan
    if np.isnan(pixels).all():
        raise ValueError("every pixel is NaN or infinite; give a picture of stars or beads")
    brightest = pixels.max(-1) if colour else pixels
    level = _flat_top(brightest) if saturation is None else float(saturation)
    return (np.where(brightest >= level, brightest, pixels.mean(-1)) if colour else pixels), level


def _flat_top(pixels: np.ndarray) -> float:
    """The greatest value if three pixels have it and two of those adjoin, and otherwise infinity."""
    top = np.fmax.reduce(pixels, None)
    at_top = pixels == top
    adjoin = (at_top[..., 1:] & at_top[..., :-1]).any() or (at_top[..., 1:, :] & at_top[..., :-1, :]).any()
    return float(top) if adjoin and at_top.sum() >= 3 else np.inf


def _checked_size(size: int | Sequence[int] | None, ndim: int) -> tuple[int, ...] | None:
    if size is None:
        return None
    sides = np.full(ndim, size) if np.ndim(size) == 0 else np.asarray(size)
    if sides.shape != (ndim,) or not ((sides % 2 == 1) & (sides >= 1) & (sides <= MAX_SIZE)).all():
        raise ValueError(f"size must be an odd number up to {MAX_SIZE}, or one for each of {ndim} axes, not {size}")
    return tuple(int(side) for side in sides)
