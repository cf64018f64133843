"""Aligning examples to a first restoration, pixel by pixel, and blending them into one guide."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from ..priors import Guide
from ._geometry import Placement, local_maps
from ._pictures import contrast_bytes, convolved, smoothed

_CELL = 16
_TONE_WINDOW = 8.0
"""Brightness and contrast over this many pixels come from the photo, and only finer detail from an example."""


class Alignment(NamedTuple):
    image: np.ndarray
    """The example in the photo's geometry and tones."""
    error: np.ndarray
    """The local mean square of the photo less the blurred example; infinite where the example does not reach."""


def align(
    example: np.ndarray,
    placement: Placement,
    origin: tuple[int, int],
    first: np.ndarray,
    photo: np.ndarray,
    psf: np.ndarray,
) -> Iterator[Alignment]:
    """One alignment for each way of placing `example`. All pictures are normalised brightness.

    `photo` is a tile whose corner is at `origin`, with NaN where it is unseen, and `first` is its restoration.
    """
    height, width = first.shape
    rows, columns = np.ogrid[origin[0] : origin[0] + height, origin[1] : origin[1] + width]
    places = (columns + 1j * rows).astype(np.complex64)
    warps = [_projected(homography, places) for homography in placement.homographies]
    if not warps and len(placement.pairs):
        warps = [_interpolated(placement.pairs, places)]
    target = contrast_bytes(first)
    for warp in warps:
        source = _source_for(example, warp)
        if source is None:
            continue
        picture, warp = source
        moved = _resample(picture, warp, cv2.INTER_LANCZOS4)
        flow = _optical_flow().calc(target, contrast_bytes(moved), None)  # pyright: ignore[reportCallIssue, reportArgumentType]
        shifted = places - places[0, 0] + flow.view(np.complex64)[..., 0]
        # Compose the two moves, so that the example is resampled only once.
        warp = _follow(warp, shifted)
        inside = _within(warp, picture.shape)
        image = _in_tones_of(first, np.where(inside, _resample(picture, warp, cv2.INTER_LANCZOS4), moved), inside)
        image = np.where(inside, image, first)
        yield Alignment(image, np.where(inside, _local_error(image, photo, psf), np.inf))


def blend(
    alignments: Sequence[Alignment], first: np.ndarray, photo: np.ndarray, psf: np.ndarray, noise: float
) -> tuple[Guide, np.ndarray]:
    """The guide, and each alignment's share in each of its pixels, where the photo bears it out."""
    errors = np.stack([alignment.error for alignment in alignments]) + np.float32(noise**2)
    weights = np.stack([smoothed(weight, 1.5) for weight in (np.float32(noise**2) / errors) ** 6]) * np.isfinite(errors)
    total = weights.sum(0)
    shares = weights / np.maximum(total, 1e-30)
    image = np.where(
        total > 0, sum(share * alignment.image for share, alignment in zip(shares, alignments, strict=True)), first
    )
    # A guide that only has the tones right explains the smoothed first restoration's share of the photo, and no more.
    baseline = _local_error(smoothed(first, _TONE_WINDOW / 2), photo, psf)
    error = _local_error(image, photo, psf)
    explained = smoothed(np.clip((baseline - error) / (baseline + error + noise**2), -1, 1) * (total > 0), 6.0)
    mask = (explained > 0.05) & (total > 0) & np.isfinite(photo)
    return Guide(np.where(mask, image, first), mask.astype(np.float32)), shares * (mask & (explained > 0.25))


def _projected(homography: np.ndarray, places: np.ndarray) -> np.ndarray:
    x, y, depth = (a * np.real(places) + b * np.imag(places) + c for a, b, c in homography.astype(np.float32))
    return np.where(depth > 1e-6, (x + 1j * y) / np.maximum(depth, 1e-6), -1e4).astype(np.complex64)


def _interpolated(pairs: np.ndarray, places: np.ndarray) -> np.ndarray:
    """A smooth warp through the matches (moving least squares), for when they lie on no plane."""
    nodes = (
        cv2.resize(places[..., None].view(np.float32), None, fx=1 / _CELL, fy=1 / _CELL)
        .view(np.complex64)
        .astype(complex)
    )
    here, there = (pairs[:, n, 0] + 1j * pairs[:, n, 1] for n in (0, 1))
    weights = (np.abs(nodes - here) ** 2 + 15.0**2) ** -3
    weights /= weights.sum(-1, keepdims=True)
    mean_here, mean_there = weights @ here, weights @ there
    # The matches' own turn and zoom settle the fit where they are too few or too close to.
    covariance = weights @ (there * here.conj() + 100 * local_maps(pairs)) - mean_there * mean_here.conj()
    factor = covariance / (weights @ np.abs(here) ** 2 + 100 - np.abs(mean_here) ** 2)
    typical = np.median(np.real(factor)) + 1j * np.median(np.imag(factor))
    bend = (mean_there + factor * (nodes[..., 0] - mean_here) - typical * nodes[..., 0]).astype(np.complex64)
    return (
        np.complex64(typical) * places
        + cv2.resize(bend[..., None].view(np.float32), places.shape[::-1]).view(np.complex64)[..., 0]
    )


def _source_for(example: np.ndarray, warp: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """The part of the example that `warp` reads, filtered against aliasing, and the warp into that part."""
    coarse = warp[::4, ::4]
    inside = _within(coarse, example.shape)
    if inside[:-1, :-1].sum() < 64:
        return None
    down, across = (coarse[1:, :-1] - coarse[:-1, :-1]), (coarse[:-1, 1:] - coarse[:-1, :-1])
    zoom = float(np.median(np.abs(np.imag(down * across.conj())[inside[:-1, :-1]])) ** 0.5 / 4)
    if not 0.3 < zoom < 30:
        return None
    margin = 48 * max(zoom, 1)
    reached = coarse[inside]
    left, top = (int(max(values.min() - margin, 0)) for values in (np.real(reached), np.imag(reached)))
    part = example[top : int(np.imag(reached).max() + margin), left : int(np.real(reached).max() + margin)]
    return smoothed(part, 0.35 * (zoom**2 - 1) ** 0.5) if zoom > 1.1 else part, warp - np.complex64(left + 1j * top)


def _within(warp: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return (
        (np.real(warp) >= 0) & (np.imag(warp) >= 0) & (np.real(warp) <= shape[1] - 1) & (np.imag(warp) <= shape[0] - 1)
    )


def _resample(picture: np.ndarray, warp: np.ndarray, interpolation: int) -> np.ndarray:
    return cv2.remap(picture, warp[..., None].view(np.float32), None, interpolation, borderMode=cv2.BORDER_REPLICATE)


def _follow(warp: np.ndarray, places: np.ndarray) -> np.ndarray:
    return _resample(warp[..., None].view(np.float32), places, cv2.INTER_LINEAR).view(np.complex64)[..., 0]


def _optical_flow() -> cv2.DISOpticalFlow:
    flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    flow.setFinestScale(0)
    flow.setPatchSize(8)
    flow.setPatchStride(4)
    # A stiff flow, since a loose one bends the example's texture to fit the restoration's errors.
    flow.setVariationalRefinementAlpha(70)
    flow.setVariationalRefinementIterations(12)
    return flow


def _in_tones_of(first: np.ndarray, image: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """Fit a smooth gain and offset, at scales that the first restoration gets right."""
    ours, theirs = (inside * (smoothed(picture, 1.5) - smoothed(picture, 5.0)) for picture in (first, image))
    overall = (np.sum(ours**2) / (np.sum(theirs**2) + 1e-12)) ** 0.5
    ridge = np.float32(2e-5)
    gain = (smoothed(ours * theirs, _TONE_WINDOW) + ridge * overall) / (smoothed(theirs**2, _TONE_WINDOW) + ridge)
    gain = np.clip(gain, 0.2 * overall, 4 * overall)
    scaled = gain * (image - smoothed(image, _TONE_WINDOW))
    return (
        scaled + smoothed(first, _TONE_WINDOW) + smoothed(first - smoothed(first, _TONE_WINDOW) - scaled, _TONE_WINDOW)
    )


def _local_error(image: np.ndarray, photo: np.ndarray, psf: np.ndarray) -> np.ndarray:
    """The mean square misfit among the photo's pixels that each pixel of `image` sheds light on."""
    seen = np.isfinite(photo)
    misfit = np.where(seen, photo - convolved(image, psf), 0)
    return np.maximum(smoothed(cv2.filter2D(misfit**2, -1, psf), 6.0), 0)
