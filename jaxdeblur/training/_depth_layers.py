"""One depth layer of a photographed scene: how it moves during the exposure, and how far it is out of focus."""

import dataclasses

import cv2
import numpy as np
from numpy.random import Generator

from ..optics import psf as shapes
from ..optics import resized
from ._scenes import log_uniform, smooth_field


@dataclasses.dataclass(frozen=True)
class Motion:
    """At each instant, the point (x, y) has moved by path + turn · (−y, x) + approach · (x, y), times its nearness."""

    path: np.ndarray
    """(instants, 2), about its mean, so that the blur does not shift the picture."""
    turn: np.ndarray
    approach: np.ndarray
    nearness: np.ndarray | float

    @staticmethod
    def draw(rng: Generator, side: int, length: float, varying: bool) -> "Motion":
        # Averaged video frames, and lights that flicker, leave separate copies.
        instants = int(rng.integers(7, 14)) if varying and length < 28 and rng.random() < 0.25 else int(2 * length) + 6
        path = _path(rng, instants, length, steady=rng.random() < (0.65 if varying else 0.25))
        if not varying:
            return Motion(path, np.zeros(instants), np.zeros(instants), 1.0)
        spread = log_uniform(rng, 0.2, 1.6) / 500
        turn, approach = (
            spread * rng.normal(0, share) * (path @ rng.normal(0, 0.7, 2) + 0.3 * _path(rng, instants, length)[:, 0])
            for share in (1, 0.5)
        )
        depth = rng.choice([0, 0.08, 0.3]) * smooth_field(rng, side, 2 + side // 300)
        return Motion(path, turn, approach, np.exp(depth).astype(np.float32))

    @property
    def uniform(self) -> bool:
        return not self.turn.any()

    def kernel(self) -> np.ndarray:
        """At the middle of the picture."""
        nearness = np.atleast_2d(self.nearness)
        path = self.path[:, ::-1] * nearness[len(nearness) // 2, len(nearness) // 2]
        return shapes.trace(path, 2 * int(np.abs(path).max() + 1) + 1)

    def blur(self, picture: np.ndarray) -> np.ndarray:
        if self.uniform:
            return convolved(picture, self.kernel())
        grid, total = np.indices(picture.shape[:2], np.float32)[::-1], np.zeros_like(picture)
        for instant in range(len(self.path)):
            across, down = grid - self._displacement(instant, len(picture))
            total += cv2.remap(picture, across, down, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT).reshape(total.shape)
        return total / len(self.path)

    def lengths(self, side: int) -> np.ndarray:
        """At each pixel, that of a straight streak which spreads light as far."""
        instants = np.linspace(0, len(self.path) - 1, 13).round().astype(int)[1::2].tolist()
        return np.sqrt(12 * np.mean([np.sum(self._displacement(n, side) ** 2, 0) for n in instants], 0))

    def _displacement(self, instant: int, side: int) -> np.ndarray:
        places = np.arange(side, dtype=np.float32) - side // 2
        (across, down), turn, approach = (
            self.path[instant].tolist(),
            *map(float, (self.turn[instant], self.approach[instant])),
        )
        moved = [
            across + np.add.outer(-turn * places, approach * places),
            down + np.add.outer(approach * places, turn * places),
        ]
        return np.stack([part * self.nearness for part in moved])


def _path(rng: Generator, instants: int, length: float, steady: bool = False) -> np.ndarray:
    """A tangled shake, or a nearly straight streak. Either may start or end slowly."""
    time = np.linspace(0, 1, instants)
    time = time ** log_uniform(rng, 0.7, 1.4) if steady else time ** log_uniform(rng, 0.6, 2.5)
    harmonics = np.arange(1, 13)
    amplitudes = rng.standard_normal((12, 2)) / harmonics[:, None] ** rng.uniform(1.8 if steady else 1.2, 2.6)
    span = rng.uniform(0.02, 0.9) if steady else rng.uniform(1, 5)
    path = np.sin(span * time[:, None] * harmonics + rng.uniform(0, 2 * np.pi, 12)) @ amplitudes
    path *= length / np.linalg.norm(np.ptp(path, 0))
    return path - path.mean(0)


@dataclasses.dataclass(frozen=True)
class Defocus:
    radii: np.ndarray
    """At each pixel."""
    softness: float
    """Of the disc's rim, as a share of its radius. With much of it the disc is nearly a Gaussian."""
    rim: float
    """How much brighter the rim is than the middle, from spherical aberration."""
    squeeze: np.ndarray
    """Off the axis, the barrel cuts the disc to an oval."""

    @staticmethod
    def draw(rng: Generator, side: int, radius: float, varying: bool) -> "Defocus":
        depth = 1 + varying * log_uniform(rng, 0.04, 0.6) * smooth_field(rng, side, 2 + side // 300)
        softness = rng.choice([rng.uniform(0, 0.12), rng.uniform(0.1, 0.5)], p=[0.78, 0.22])
        return Defocus(
            radius * np.abs(depth), softness, rng.uniform(-0.3, 1.2), np.eye(2) + rng.normal(0, 0.06, (2, 2))
        )

    def kernel(self, radius: float | None = None) -> np.ndarray:
        radius = float(self.radii[len(self.radii) // 2, len(self.radii) // 2] if radius is None else radius) + 0.05
        rim_width = 0.22 + 0.7 * self.softness * radius
        offsets = np.arange(-(reach := int(1.15 * radius + 3 * rim_width)), reach + 1)
        distances = np.linalg.norm(np.dstack(np.meshgrid(offsets, offsets)) @ self.squeeze, axis=2)
        outside = (distances - radius * (1 - self.softness)) / rim_width
        kernel = (1 + self.rim * np.minimum(distances / radius, 1) ** 2) / (1 + np.exp(np.minimum(outside, 50)))
        return (kernel / kernel.sum()).astype(np.float32)

    def blur(self, picture: np.ndarray) -> np.ndarray:
        least, most = float(self.radii.min()), float(self.radii.max())
        count = int(np.ceil(np.log((most + 1.5) / (least + 1.5)) / np.log(1.3))) + 1
        levels = np.geomspace(least + 1.5, most + 1.5, count) - 1.5
        return np.sum(
            [
                np.interp(self.radii, levels, one).astype(np.float32)[..., None]
                * convolved(picture, self.kernel(radius))
                for radius, one in zip(levels, np.eye(count), strict=True)
            ],
            0,
        )


@dataclasses.dataclass(frozen=True)
class Layer:
    motion: Motion | None = None
    defocus: Defocus | None = None

    def still(self, picture: np.ndarray) -> np.ndarray:
        """As a tripod and a fast shutter would have shown it."""
        return picture if self.defocus is None else self.defocus.blur(picture)

    def moved(self, picture: np.ndarray) -> np.ndarray:
        return picture if self.motion is None else self.motion.blur(picture)

    def kernel(self, with_defocus: bool) -> np.ndarray:
        kernel = np.ones((1, 1), np.float32) if self.motion is None else self.motion.kernel()
        if self.defocus is None or not with_defocus:
            return kernel
        disc = self.defocus.kernel()
        return convolved(resized(kernel, (len(kernel) + len(disc) + 1,) * 2), disc)

    def sizes(self, side: int) -> np.ndarray:
        """(side, side, 2): the motion's length and the defocus's diameter."""
        none = np.zeros((side, side), np.float32)
        lengths = none if self.motion is None else self.motion.lengths(side)
        return np.dstack([lengths, none if self.defocus is None else 2 * self.defocus.radii])


def convolved(picture: np.ndarray, kernel: np.ndarray) -> np.ndarray:
    flipped = np.ascontiguousarray(kernel[::-1, ::-1], np.float32)
    return cv2.filter2D(picture, -1, flipped, borderType=cv2.BORDER_REFLECT).reshape(picture.shape)
