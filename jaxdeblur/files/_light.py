"""Tone curves: between stored values and linear light, both with white at 1."""

from typing import Literal

import numpy as np

Curve = Literal["linear", "srgb", "pq", "hlg"] | float
"""A number is a gamma, such as 2.2."""

# The constants of ITU-R BT.2100.
_M1, _M2, _C1, _C2, _C3 = 2610 / 16384, 2523 / 32, 3424 / 4096, 2413 / 128, 2392 / 128
_A, _B, _C = 0.17883277, 0.28466892, 0.55991073


def to_linear(values: np.ndarray, curve: Curve = "srgb") -> np.ndarray:
    if curve == "linear":
        return values
    if curve == "srgb":
        return np.where(values <= 0.04045, values / 12.92, ((np.maximum(values, 0) + 0.055) / 1.055) ** 2.4)
    # Mirrored about zero, so that noise below black keeps its sign.
    size = np.abs(values)
    if curve == "pq":
        # The curve has a pole at about twice white.
        root = np.minimum(size, 1.5) ** (1 / _M2)
        light = (np.maximum(root - _C1, 0) / (_C2 - _C3 * root)) ** (1 / _M1)
    elif curve == "hlg":
        light = np.where(size <= 0.5, size**2 / 3, (np.exp((size - _C) / _A) + _B) / 12)
    else:
        light = size**curve
    return np.copysign(light, values)


def from_linear(light: np.ndarray, curve: Curve = "srgb") -> np.ndarray:
    if curve == "linear":
        return light
    if curve == "srgb":
        return np.where(light <= 0.0031308, light * 12.92, 1.055 * np.maximum(light, 0) ** (1 / 2.4) - 0.055)
    size = np.abs(light)
    if curve == "pq":
        power = size**_M1
        values = ((_C1 + _C2 * power) / (1 + _C3 * power)) ** _M2
    elif curve == "hlg":
        values = np.where(size <= 1 / 12, np.sqrt(3 * size), _A * np.log(np.maximum(12 * size, 1) - _B) + _C)
    else:
        values = size ** (1 / curve)
    return np.copysign(values, light)
