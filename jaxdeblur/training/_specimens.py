"""Generated fluorescent specimens on a dark ground, and the PSFs of microscopes and telescopes."""

from collections.abc import Sequence

import cv2
import numpy as np
import scipy.special
from numpy.random import Generator

from ._scenes import lights, log_uniform, photo, smooth_field

_FINE = 2
"""Shapes are drawn this many times finer than the pixels."""


def specimen(rng: Generator, pictures: Sequence[np.ndarray], side: int) -> np.ndarray:
    """Cells, filaments, puncta or tissue, alone or together: (side, side), with the brightest parts near 1."""
    makers = (_cells, _filaments, _puncta, lambda rng, side: _tissue(rng, pictures, side))
    chosen = rng.choice(4, int(rng.choice([1, 2, 3], p=[0.5, 0.35, 0.15])), p=[0.48, 0.17, 0.2, 0.15])
    scene = np.sum([makers[n](rng, side) * (log_uniform(rng, 0.2, 2) if k else 1) for k, n in enumerate(chosen)], 0)
    # Most specimens are soft themselves, and light from other planes lies round them as a haze.
    if rng.random() < 0.8:
        scene = cv2.GaussianBlur(scene, (0, 0), log_uniform(rng, 0.4, 1.8))
    if rng.random() < 0.65:
        scene += log_uniform(rng, 0.03, 0.8) * cv2.GaussianBlur(scene, (0, 0), log_uniform(rng, 2, 10))
    if rng.random() < 0.6:
        scene += log_uniform(rng, 0.002, 0.15) * np.exp(0.4 * smooth_field(rng, side, int(rng.integers(2, 5))))
    if rng.random() < 0.4:
        scene *= np.exp(log_uniform(rng, 0.02, 0.1) * rng.standard_normal(scene.shape, np.float32))
    return scene.astype(np.float32)


def _cells(rng: Generator, side: int) -> np.ndarray:
    """Round or long bodies that are plain, grainy, speckled or hollow."""
    radius = log_uniform(rng, 3, 36)
    rows, columns = np.mgrid[:side, :side] + radius * 0.08 * np.array([smooth_field(rng, side, 5) for _ in range(2)])
    grain = smooth_field(rng, side, int(side / log_uniform(rng, 1.5, 10)))
    texture = np.exp(rng.choice([0, log_uniform(rng, 0.04, 0.6)], p=[0.22, 0.78]) * grain)
    if rng.random() < 0.25:
        texture = texture + _puncta(rng, side) * log_uniform(rng, 1, 8)
    hollow, scene = rng.random() < 0.2, np.zeros((side, side))
    for _ in range(1 + rng.poisson(min(log_uniform(rng, 0.04, 0.7) * (side / radius) ** 2 / 3, 30))):
        (row, column), angle = rng.uniform(0.05 * side, 0.95 * side, 2), rng.uniform(0, np.pi)
        along = (rows - row) * np.cos(angle) + (columns - column) * np.sin(angle)
        across = (columns - column) * np.cos(angle) - (rows - row) * np.sin(angle)
        stretch = rng.uniform(1, 1.6) if rng.random() < 0.85 else log_uniform(rng, 2, 20)
        depth = radius * rng.uniform(0.7, 1.2) - np.hypot(along / stretch, across)
        body = np.clip(depth + 0.5, 0, 1)
        if hollow:
            body *= rng.uniform(0, 0.5) + np.exp(-np.abs(depth) / rng.uniform(0.8, 4))
        elif rng.random() < 0.4:
            body *= np.clip(depth / radius, 0, 1) ** rng.uniform(0.1, 0.5)
        scene = np.maximum(scene, body * log_uniform(rng, 0.35, 1))
    return (scene * texture).astype(np.float32)


def _filaments(rng: Generator, side: int) -> np.ndarray:
    scene, bend = np.zeros((_FINE * side,) * 2, np.float32), log_uniform(rng, 0.02, 0.3)
    heading, disorder, width = rng.uniform(0, np.pi), log_uniform(rng, 0.1, 3), log_uniform(rng, 1, 6)
    for _ in range(int(log_uniform(rng, 2, 30))):
        angles = heading + rng.normal(0, disorder) + np.cumsum(rng.normal(0, bend, int(rng.integers(8, 40))))
        path = np.cumsum(3 * np.column_stack([np.cos(angles), np.sin(angles)]), 0)
        path = _FINE * (path - path.mean(0) + rng.uniform(0, side, 2))
        strand = np.zeros(scene.shape, np.uint8)
        cv2.polylines(strand, [np.round(16 * path).astype(np.int32)], False, 255, round(width), cv2.LINE_AA, 4)
        scene += strand * np.float32(log_uniform(rng, 0.25, 1) / 255)
    beads = np.exp(rng.uniform(0, 0.5) * smooth_field(rng, side, int(rng.integers(4, 24))))
    return cv2.resize(scene, (side, side), interpolation=cv2.INTER_AREA) * beads


def _puncta(rng: Generator, side: int) -> np.ndarray:
    width, count = log_uniform(rng, 0.5, 2.2), int(log_uniform(rng, 3, 120) * (side / 64) ** 2)
    return lights(rng, side, 3 * width**2 * np.exp(rng.normal(0, 0.6, count)), width)[..., 1]


def _tissue(rng: Generator, pictures: Sequence[np.ndarray], side: int) -> np.ndarray:
    """A photo's texture with its darker parts taken away, which is more varied than anything drawn."""
    texture = photo(rng, pictures, side)[..., 1]
    texture = texture * rng.choice([-1, 1])
    texture = np.maximum(texture - np.quantile(texture, rng.uniform(0.05, 0.7)), 0) ** rng.uniform(1, 2)
    return (texture / (texture.max() + 0.05)).astype(np.float32)


def optical_psf(rng: Generator, largest: int) -> np.ndarray:
    """An Airy pattern, or seeing with its broad wings, sometimes a little oval."""
    offsets, angle = np.arange(min(largest, 31) | 1) - min(largest, 31) // 2, rng.uniform(0, np.pi)
    along = np.add.outer(offsets * np.cos(angle), offsets * np.sin(angle))
    across = np.add.outer(-offsets * np.sin(angle), offsets * np.cos(angle))
    radii = np.hypot(along, across * rng.choice([1, rng.uniform(1, 1.5)])) / log_uniform(rng, 0.8, 3)
    if rng.random() < 0.45:
        kernel = (scipy.special.j1(1.45 * radii + 1e-6) / (1.45 * radii + 1e-6)) ** 2
    else:
        power = log_uniform(rng, 1.8, 30)
        kernel = (1 + radii**2 / (2 * power)) ** -power
    kernel *= np.hypot(along, across) <= offsets[-1]
    return (kernel / kernel.sum()).astype(np.float32)
