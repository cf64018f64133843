"""`region` and `strength`: where a restoration is used, and how much of it."""

from typing import Any

import numpy as np

from ..optics import feather, is_concrete, namespace, shifts
from ._checks import Region

_RAMP = 16
"""The pixels over which a region's restoration fades in."""


def with_context(region: Region, reach: int, shape: tuple[int, ...]) -> Region:
    """Light from a region falls as far as `reach` beyond it, so that much more is read."""
    rows, columns = (
        slice(max(span.start - reach, 0), min(span.stop + reach, side))
        for span, side in zip(region, shape, strict=False)
    )
    return rows, columns


def adjusted(picture: Any, restored: Any, strength: Any, region: Region | None, window: Region | None) -> Any:
    """`picture` (H, W, C) with `restored`, which is of that `window` of it, blended in over the `region`."""
    if region is None and is_concrete(strength) and strength == 1:
        return restored
    xp, window = namespace(picture, restored, strength), window or np.s_[:, :]
    picture = xp.asarray(picture, restored.dtype)
    before = xp.where(xp.isfinite(picture[window]), picture[window], restored)
    change = restored - before
    # More of the whole change would draw the blur again, in negative. More of its fine part only looks crisper.
    part = before + xp.minimum(strength, 1) * change + 1.5 * xp.maximum(strength - 1, 0) * _fine(change)
    if region is None:
        return part
    share = np.zeros((*picture.shape[:2], 1), np.float32)
    share[region] = feather(region, picture.shape, min(_RAMP, min(share[region].shape[:2]) / 6))[..., None]
    share = share[window]
    part = xp.where(share > 0, before + share * (part - before), picture[window])
    if xp is not np:
        return picture.at[window].set(part)
    picture = picture.copy()
    picture[window] = part
    return picture


def _fine(picture: Any) -> Any:
    smooth: Any = namespace(picture).pad(picture, ((2, 2), (2, 2), (0, 0)), "edge")
    for axis in (0, 1):
        smooth = sum(tap * shifted for tap, shifted in zip((1, 4, 6, 4, 1), shifts(smooth, 5, axis), strict=True)) / 16
    return picture - smooth[2:-2, 2:-2]
