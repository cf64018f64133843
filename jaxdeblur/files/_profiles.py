"""Colour spaces, as ICC profiles and as the code points of ITU-T H.273 (CICP), through Little CMS."""

import re

import imagecodecs
import numpy as np

from ..sensor import Curve, to_linear

Cicp = tuple[int, int]
"""The codes of the primaries and of the tone curve."""

_D65 = (0.3127, 0.3290, 1.0)
_PRIMARIES = {
    1: (0.64, 0.33, 0.30, 0.60, 0.15, 0.06),
    9: (0.708, 0.292, 0.170, 0.797, 0.131, 0.046),
    12: (0.680, 0.320, 0.265, 0.690, 0.150, 0.060),
}
# The curve of BT.709, which has four codes, is within 0.02 of white of a gamma of 1.96.
_CURVES: dict[int, Curve] = {4: 2.2, 5: 2.8, 8: "linear", 13: "srgb", 16: "pq", 18: "hlg"}
_CURVES |= dict.fromkeys((1, 6, 14, 15), 1.96)


def stated_curve(icc: bytes | None, cicp: Cicp | None = None) -> Curve | None:
    """The curve that the code points name, or else the one that the profile applies to greys."""
    if cicp is not None and cicp[1] in _CURVES:
        return _CURVES[cicp[1]]
    if not icc or (space := profile_space(icc)) not in ("rgb", "gray"):
        return None
    if named := re.search(rb"cicp\0{4}.(.)", icc, re.DOTALL):
        return _CURVES.get(named[1][0])
    ramp = np.linspace(0, 1, 33, dtype=np.float32)
    greys = np.dstack([ramp] * 3) if space == "rgb" else ramp[None]
    try:
        light = imagecodecs.cms_transform(
            greys, icc, profile_for("linear"), colorspace=space, outcolorspace="rgb", outdtype=np.float32, intent=1
        )[0, :, 1]
    except imagecodecs.CmsError:
        return None
    if not 0 < light[16] < light[-1]:
        return None
    light = light / light[-1]
    candidates: list[Curve] = ["linear", "srgb", round(float(-np.log2(light[16])), 2), "pq", "hlg"]
    # sRGB and a gamma of 2.2 differ by up to 0.008.
    return next((curve for curve in candidates if np.abs(to_linear(ramp, curve) - light).max() < 0.003), None)


def profile_space(icc: bytes) -> str:
    """ "rgb", "gray", "cmyk" or another of the names in a profile's header."""
    return icc[16:20].decode("latin-1").strip().lower()


def profile_for(curve: Curve, primaries: int = 1, *, grey: bool = False) -> bytes:
    if curve == "srgb" and primaries == 1 and not grey:
        return imagecodecs.cms_profile("srgb")
    chromaticities = np.reshape(_PRIMARIES.get(primaries, _PRIMARIES[1]), (3, 2))
    named = curve in ("srgb", "pq", "hlg")
    return imagecodecs.cms_profile(
        "gray" if grey else "rgb",
        whitepoint=_D65,
        primaries=None if grey else np.insert(chromaticities, 2, 1, axis=1).ravel().tolist(),
        transferfunction=np.uint16(np.rint(65535 * to_linear(np.linspace(0, 1, 1024), curve).clip(0, 1)))
        if named
        else None,
        gamma=None if named else 1.0 if curve == "linear" else float(curve),
    )


def inks_to_rgb(inks: np.ndarray, icc: bytes | None) -> np.ndarray:
    """CMYK as sRGB, both from 0 to 1: through the profile, or without one as ideal inks."""
    inks = inks.clip(0, 1)
    if not icc or profile_space(icc) != "cmyk":
        return (1 - inks[..., :3]) * (1 - inks[..., 3:])
    deep = np.rint(65535 * inks).astype(np.uint16)
    rgb = imagecodecs.cms_transform(deep, icc, profile_for("srgb"), colorspace="cmyk", outcolorspace="rgb")
    return rgb / np.float32(65535)
