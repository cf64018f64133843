"""Bars, frames, margins and no-data values: one exact value, with a border too abrupt to have passed the lens."""

from typing import Any

import numpy as np

from ..optics import AbstractPSF, each, namespace, shifts, when


def find_padding(blocks: Any, corners: Any, step: Any, psf: AbstractPSF | None) -> Any:
    """(3, C): the values that are padding, and NaN. The darkest, the brightest and a corner's flat value are tried."""
    xp = namespace(blocks)
    lines = xp.concatenate([blocks[:, 0], blocks[:, -1], blocks[:, :, 0], blocks[:, :, -1]])
    flat, values = (lines[:, 1::2] == lines[:, :1]).reshape(len(lines), -1).all(1), lines[:, 0]

    def search() -> Any:
        at_corner, brightness = flat & (values[:, None] == corners[None]).all(2).any(1), values.sum(1)
        brightest = xp.where(xp.isfinite(brightness), brightness, -np.inf).max()
        ranks = xp.stack([xp.where(flat, -brightness, -np.inf), xp.where(flat, brightness, -np.inf), at_corner])

        def judge(line: Any) -> Any:
            def abrupt() -> Any:
                across, beyond, skirt, varied = _border_steps(blocks, is_padding(blocks, values[line][None]), psf)
                # A real flat area fades into its surroundings. Clipping steepens that, but a frame is also at a corner.
                sharp = across > xp.where(at_corner[line], 4, 6) * beyond + 3 * step
                # The flat top of a saturated lamp can end within two pixels, but not all round within one.
                return (
                    sharp
                    & (varied > 0.5)
                    & (at_corner[line] | (brightness[line] < brightest) | (skirt < 0.04 * across))
                )

            return xp.where(when(flat[line], abrupt, lambda: False), values[line], np.nan)

        return each(judge, ranks.argmax(1))

    return when(flat.any(), search, lambda: np.full((3, blocks.shape[3]), np.nan, blocks.dtype))


def is_padding(pixels: Any, values: Any) -> Any:
    """Of pixels (..., H, W, C). Those that match by chance, and so are in no run of three, are not."""
    xp = namespace(pixels, values)
    matches = (pixels[None] == values.reshape(len(values), *[1] * (pixels.ndim - 1), -1)).all(-1).any(0)
    runs = xp.zeros_like(matches)
    for axis in (-2, -1):
        a, b, _, d, e = shifts(matches, 5, axis)
        runs |= matches & (a & b | b & d | d & e)
    return runs


def _border_steps(blocks: Any, inside: Any, psf: AbstractPSF | None) -> tuple[Any, Any, Any, Any]:
    """The mean change over the two pixels outside the padding, over the next two, and from the first to the second.

    The last is the share of the border along which the outside varies. Beside a line drawn on paper it does not.
    """
    xp = namespace(blocks)
    softened = np.ones(2, bool)
    if psf is not None:
        kernel = psf.normalised().mean((0, 1))
        profiles = xp.stack([kernel.sum(1), kernel.sum(0)])
        softened = (profiles[:, 1:] + profiles[:, :-1]).max(1) < 0.85

    def four_ways(planes: Any) -> Any:
        both = xp.stack([planes, planes.swapaxes(1, 2)])[..., ::2]
        return xp.concatenate([both, both[:, :, ::-1]], 1)

    level, inside = four_ways(blocks.mean(3)), four_ways(inside)
    border = softened[:, None, None, None] & inside[:, :, :-4]
    border &= ~(inside[:, :, 1:-3] | inside[:, :, 2:-2] | inside[:, :, 3:-1] | inside[:, :, 4:])
    steps = xp.abs(level[:, :, 2:] - level[:, :, :-2])
    across, beyond = steps[:, :, :-2], steps[:, :, 2:]
    border &= xp.isfinite(beyond)
    first, second = level[:, :, 1:-3], level[:, :, 2:-2]
    parts = xp.stack([xp.ones_like(across), across, beyond, xp.abs(second - first), second != xp.roll(second, 1, 3)])
    totals = xp.where(border[None], parts, 0).reshape(len(parts), -1).sum(1)
    _, across, beyond, skirt, varied = totals / (totals[0] + 1)
    return xp.where(totals[0] >= 12, across, 0), beyond, skirt, varied
