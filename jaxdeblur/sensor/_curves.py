"""Tone curves: between stored values and linear light, both with white at 1."""

from typing import Any, Literal

from ..optics import namespace

Curve = Literal["linear", "srgb", "pq", "hlg"] | float
"""A number is a gamma, such as 2.2."""

# The constants of ITU-R BT.2100.
_M1, _M2, _C1, _C2, _C3 = 2610 / 16384, 2523 / 32, 3424 / 4096, 2413 / 128, 2392 / 128
_A, _B, _C = 0.17883277, 0.28466892, 0.55991073
_TINY = 1e-20
"""Keeps the gradient of a root finite at black."""


def to_linear(values: Any, curve: Any = "srgb") -> Any:
    xp, name = namespace(values, curve), str(curve) if isinstance(curve, str) else None
    if name == "linear":
        return values
    if name == "srgb":
        return xp.where(values <= 0.04045, values / 12.92, ((xp.maximum(values, 0) + 0.055) / 1.055) ** 2.4)
    # Mirrored about zero, so that noise below black keeps its sign.
    size = xp.maximum(xp.abs(values), _TINY)
    if name == "pq":
        # The curve has a pole at about twice white.
        root = xp.minimum(size, 1.5) ** (1 / _M2)
        light = (xp.maximum(root - _C1, _TINY) / (_C2 - _C3 * root)) ** (1 / _M1)
    elif name == "hlg":
        light = xp.where(size <= 0.5, size**2 / 3, (xp.exp((size - _C) / _A) + _B) / 12)
    else:
        light = size**curve
    return xp.where(values < 0, -light, light)


def from_linear(light: Any, curve: Any = "srgb") -> Any:
    xp, name = namespace(light, curve), curve if isinstance(curve, str) else None
    if name == "linear":
        return light
    if name == "srgb":
        return xp.where(light <= 0.0031308, light * 12.92, 1.055 * xp.maximum(light, _TINY) ** (1 / 2.4) - 0.055)
    size = xp.maximum(xp.abs(light), _TINY)
    if name == "pq":
        power = size**_M1
        values = ((_C1 + _C2 * power) / (1 + _C3 * power)) ** _M2
    elif name == "hlg":
        values = xp.where(size <= 1 / 12, xp.sqrt(3 * size), _A * xp.log(xp.maximum(12 * size, 1) - _B) + _C)
    else:
        values = size ** xp.power(curve, -1.0)
    return xp.where(light < 0, -values, values)
