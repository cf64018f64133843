"""Finds the stars or beads of a picture or stack that show its PSF alone."""

from collections import Counter
from typing import NamedTuple

import numpy as np
import scipy

FWHM_PER_SIGMA = 2.3548

_MAX_FITS = 200  # More points than the brightest of these add time, and little light.
_MIN_FWHM = 1.2  # Pixels. Anything thinner is a hot pixel or a cosmic ray, or too coarsely sampled to be aligned.
_MAX_FWHM = 48
_MIN_CONTRAST = 7  # A point's height over what a Gaussian leaves unexplained about it, be that noise or texture.
_GOOD_CONTRAST = 30  # From here on, its width is known to a few per cent.
_WIDTH_TOLERANCE = 0.12  # The widths of true points differ by noise, and by their place in the pixel and the field.
_CLEARANCE, _RIVAL = 3, 0.2  # A point is crowded by a peak within so many FWHM that has this share of its height.


class Point(NamedTuple):
    """A Gaussian that was fitted to a source. Its width is the inverse root of the quadratic form `shape`."""

    centre: np.ndarray
    height: float
    shape: np.ndarray
    contrast: float

    @property
    def place(self) -> np.ndarray:
        """The nearest voxel."""
        return np.round(self.centre).astype(int)

    @property
    def fwhm(self) -> np.ndarray:
        """Along each axis."""
        return FWHM_PER_SIGMA * np.sqrt(np.diag(np.linalg.inv(self.shape)))

    @property
    def lateral_fwhm(self) -> np.ndarray:
        """The least and the greatest, in any direction within a plane."""
        return FWHM_PER_SIGMA / np.sqrt(np.linalg.eigvalsh(self.shape[-2:, -2:])[::-1])


def find_points(image: np.ndarray, filled: np.ndarray, saturation: float) -> list[Point]:
    """The usable points, brightest first. `image` is NaN where it is missing, and `filled` has a guess there."""
    smooth = scipy.ndimage.gaussian_filter(filled, 1.0, truncate=3)
    places, heights, specks = _peaks(filled, smooth)
    points: list[Point] = []
    refused = Counter({"hot pixels or cosmic rays": specks})
    seen, fits = np.zeros(len(places), bool), 0
    for n, place in enumerate(places):
        if seen[n]:
            continue
        fwhm = _rough_fwhm(smooth, place)
        # Lesser peaks on this one's axis are its own: noise on its top, or its lobes above and below the focus.
        own = np.linalg.norm(((places - place) / fwhm)[:, -2:], axis=1) < 0.7
        seen |= own
        if (window(image, place, np.ceil(fwhm / 2).astype(int)) >= saturation).any():
            refused["saturated"] += 1
            continue
        point = _fitted(image, place, fwhm)
        if point is None or point.contrast < _MIN_CONTRAST:
            refused["too faint or not points"] += 1
        elif point.lateral_fwhm[0] < _MIN_FWHM:
            refused["hot pixels or cosmic rays"] += 1
        elif _is_cut(point, image):
            refused["cut by an edge or by missing pixels"] += 1
        elif _is_crowded(point, places[~own & (heights > _RIVAL * heights[n])]):
            refused["crowded"] += 1
        else:
            points.append(point)
        if (fits := fits + 1) == _MAX_FITS:
            break
    if not points:
        causes = ", ".join(f"{cause}: {count}" for cause, count in refused.most_common() if count)
        raise ValueError(
            f"no usable star or bead was found ({causes or 'nothing stands out from the noise'}); give a picture with "
            "bright, unsaturated points that lie apart and away from its edges, or make the PSF from a model"
        )
    return _narrowest_family(points)


def window(image: np.ndarray, place: np.ndarray, reach: np.ndarray) -> np.ndarray:
    """The voxels within `reach` of `place`, and NaN beyond the frame."""
    low, high = place - reach, place + reach + 1
    inside = image[tuple(slice(max(start, 0), stop) for start, stop in zip(low, high, strict=True))]
    margins = np.maximum(np.stack([-low, high - image.shape], 1), 0)
    return np.pad(inside, margins, constant_values=np.nan)


def offsets(reach: np.ndarray) -> np.ndarray:
    """Each voxel's place from the middle of a window, along the last axis."""
    return np.moveaxis(np.indices(tuple(2 * reach + 1), np.float32), 0, -1) - reach.astype(np.float32)


def _peaks(image: np.ndarray, smooth: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
    """Places and heights of the local maxima, highest first, and the number that were left out as one pixel thin."""
    # Heights are taken over the mean of a few cores' width, so a star outranks the ripples on a bright galaxy.
    ground = scipy.ndimage.uniform_filter(smooth, 15, axes=(-2, -1))
    relief = smooth - ground
    sample = relief.ravel()[:: relief.size // 2**18 | 1]
    threshold = max(4 * 1.48 * np.median(np.abs(sample - np.median(sample))), 1e-5 * relief.max())
    places = np.argwhere((relief > threshold) & (relief == scipy.ndimage.maximum_filter(relief, 3)))
    at = tuple(places.T)
    thin = np.zeros(len(places), bool)
    for step in np.eye(image.ndim, dtype=int)[-2:]:
        sides = [image[tuple(np.clip(places + way, 0, np.array(image.shape) - 1).T)] for way in (step, -step)]
        thin |= (sides[0] + sides[1]) / 2 - ground[at] < 0.1 * (image[at] - ground[at])
    order = np.argsort(-relief[at][~thin], kind="stable")
    return places[~thin][order], relief[at][~thin][order], int(thin.sum())


def _rough_fwhm(smooth: np.ndarray, place: np.ndarray) -> np.ndarray:
    """From the steeper side along each axis, since the other may run into a neighbour or up a slope."""
    widths = []
    for axis, middle in enumerate(place):
        line = smooth[(*place[:axis], slice(None), *place[axis + 1 :])]
        sides = line[middle:][:_MAX_FWHM], line[middle::-1][:_MAX_FWHM]
        falls = [np.argmax(side < (side[0] + side.min()) / 2) for side in sides]
        widths.append(2 * min((fall for fall in falls if fall), default=1) - 1)
    return np.maximum(widths, 2.0)


def _fitted(image: np.ndarray, place: np.ndarray, fwhm: np.ndarray) -> Point | None:
    """The Gaussian on a tilted ground that best fits the core, or None if there is no such peak at `place`."""
    ndim, reach = image.ndim, np.ceil(1.3 * fwhm).astype(int)
    # A wide core has far more voxels than a fit needs.
    sparse = tuple(slice(None, None, max(side // (4 if ndim == 3 else 12), 1)) for side in reach)
    values, where = window(image, place, reach)[sparse].astype(np.float64), offsets(reach)[sparse] / fwhm
    values, where = values[np.isfinite(values)], where[np.isfinite(values)]
    if len(values) < 4**ndim or not (scale := np.ptp(values)) > 0:
        return None
    values = (values - values.min()) / scale
    ground = np.linalg.qr(np.column_stack([np.ones(len(values)), where]))[0]
    values -= ground @ (ground.T @ values)
    lower = np.tril_indices(ndim)

    def root(parameters: np.ndarray) -> np.ndarray:
        matrix = np.zeros((ndim, ndim))
        matrix[lower] = parameters[ndim + 1 :]
        return matrix

    def residuals(parameters: np.ndarray) -> np.ndarray:
        spot = parameters[0] * np.exp(-0.5 * (((where - parameters[1 : ndim + 1]) @ root(parameters)) ** 2).sum(1))
        return spot - ground @ (ground.T @ spot) - values

    start = np.concatenate([[1], np.zeros(ndim), FWHM_PER_SIGMA * np.eye(ndim)[lower]])
    best = scipy.optimize.leastsq(residuals, start, ftol=1e-4, maxfev=20 * len(start), full_output=True)[0]
    shift, form = best[1 : ndim + 1], root(best) @ root(best).T
    # A Gaussian much wider than its window is only a bend in the ground.
    if not (best[0] > 0 and np.abs(shift).max() < 0.7 and np.linalg.eigvalsh(form)[0] > 1):
        return None
    contrast = best[0] / max(residuals(best).std(), 1e-6)
    return Point(place + shift * fwhm, float(best[0] * scale), form / np.outer(fwhm, fwhm), float(contrast))


def _is_cut(point: Point, image: np.ndarray) -> bool:
    room = np.minimum(point.centre, np.array(image.shape) - 1 - point.centre)
    if (room < 1.5 * point.fwhm).any():
        return True
    core = window(image, point.place, np.ceil(point.fwhm / 2).astype(int))
    return bool(np.isnan(core).mean() > 0.2)


def _is_crowded(point: Point, rivals: np.ndarray) -> bool:
    return bool((np.linalg.norm((rivals - point.centre) / point.fwhm, axis=1) < _CLEARANCE).any())


def _narrowest_family(points: list[Point]) -> list[Point]:
    """Points all have one width. Galaxies and clumps are wider, each in its own way, and may be brighter and more."""
    widths = np.log([[*point.fwhm[:-2], *point.lateral_fwhm] for point in points])
    contrasts = np.array([point.contrast for point in points])
    votes = np.minimum(contrasts / _GOOD_CONTRAST, 1) ** 2
    alike = np.abs(widths[:, None] - widths).max(-1) < _WIDTH_TOLERANCE
    support = alike @ votes
    family = alike[np.argmin(np.where(support >= 0.3 * support.max(), widths.sum(1), np.inf))]
    # That member may be the narrowest only by chance, so the family is gathered again about its best supported one.
    # A faint point's width is uncertain by about the inverse of its contrast.
    family = np.abs(widths - widths[np.argmax(support * family)]).max(-1) < np.hypot(_WIDTH_TOLERANCE, 2 / contrasts)
    return [point for point, member in zip(points, family, strict=True) if member]
