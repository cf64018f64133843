"""Generated fluorescent specimens in three dimensions. They wrap round, as circular blur does."""

import numpy as np
import scipy.fft
from numpy.random import Generator

from ..optics import Shape
from ._scenes import log_uniform


class _Stage:
    """A grid whose planes lie `spacing` lateral pixels apart. Lengths are in those pixels."""

    def __init__(self, rng: Generator, shape: Shape, spacing: float) -> None:
        self.rng, self.shape, self.steps = rng, shape, np.array([spacing, 1, 1], np.float32)
        cycles = np.meshgrid(*map(np.fft.fftfreq, shape[:2]), np.fft.rfftfreq(shape[2]), indexing="ij", sparse=True)
        self.squared = (
            np.sum(
                [
                    np.broadcast_to(part**2, np.broadcast(*cycles).shape) / step**2
                    for part, step in zip(cycles, self.steps, strict=True)
                ],
                0,
                np.float32,
            )
            * (2 * np.pi) ** 2
        )

    def filtered(self, volume: np.ndarray, spectrum: np.ndarray) -> np.ndarray:
        return np.asarray(scipy.fft.irfftn(np.asarray(scipy.fft.rfftn(volume)) * spectrum, self.shape))

    def softened(self, volume: np.ndarray, sigma: float) -> np.ndarray:
        return np.maximum(self.filtered(volume, np.exp(-0.5 * float(sigma) ** 2 * self.squared)), 0)

    def field(self, scale: float, slope: float = 2.5) -> np.ndarray:
        """Random values of deviation 1, with less and less detail below `scale`."""
        white = self.rng.standard_normal(self.shape, np.float32)
        values = self.filtered(white, np.power(1 + float(scale) ** 2 * self.squared, -float(slope)))
        return (values - values.mean()) / values.std()

    def splat(self, places: np.ndarray, amounts: np.ndarray) -> np.ndarray:
        voxels = places / self.steps
        corners = np.floor(voxels).astype(int)[:, None] + np.array(list(np.ndindex(2, 2, 2)))
        shares = np.prod(1 - np.abs(corners - voxels[:, None]), -1) * amounts[:, None]
        index = np.ravel_multi_index(tuple(corners.reshape(-1, 3).T), self.shape, "wrap")
        return np.bincount(index, shares.ravel(), np.prod(self.shape)).reshape(self.shape).astype(np.float32)

    def anywhere(self, count: int) -> np.ndarray:
        return self.rng.random((count, 3)) * self.shape * self.steps


def volume_specimen(rng: Generator, shape: Shape, spacing: float) -> np.ndarray:
    """Bodies, filaments, puncta, tissue or vessels, alone or together, with the brightest parts near 1."""
    stage, makers = _Stage(rng, shape, spacing), (_bodies, _filaments, _puncta, _tissue, _vessels)
    chosen = rng.choice(5, int(rng.choice([1, 2, 3], p=[0.5, 0.3, 0.2])), p=[0.33, 0.18, 0.15, 0.2, 0.14])
    parts = [makers[n](stage) for n in chosen]
    scene = np.sum([part / (part.max() + 1e-6) * log_uniform(rng, 0.15, 1) for part in parts], 0, np.float32)
    scene = np.asarray(scene)
    if rng.random() < 0.55:
        # An empty margin round a specimen is what tells the depth of its haze.
        outline = stage.field(10)
        scene *= np.clip(4 * (outline - np.quantile(outline[::2, ::2, ::2], rng.uniform(0.3, 0.85))), 1e-4, 1)
    scene = np.asarray(scene)
    if rng.random() < 0.55:
        # A thick specimen scatters light, and is softer along the axis than across it.
        stretched = _Stage(rng, shape, spacing / rng.choice([1, rng.uniform(1, 3)]))
        scene = stretched.softened(scene, log_uniform(rng, 0.4, 1.6))
    if rng.random() < 0.3:
        scene += log_uniform(rng, 0.05, 1) * stage.softened(scene, log_uniform(rng, 2, 8))
    if rng.random() < 0.35:
        scene += log_uniform(rng, 0.001, 0.08) * np.exp(rng.uniform(0, 0.5) * stage.field(log_uniform(rng, 1, 8)))
    return (scene / (scene.max() + 1e-6)).astype(np.float32)


def _bodies(stage: _Stage) -> np.ndarray:
    """Nuclei, grains and vesicles: plain, textured or hollow."""
    rng, extent = stage.rng, np.array(stage.shape) * stage.steps
    radius, wobble = log_uniform(rng, 3, 22), rng.uniform(0, 0.12) * stage.field(log_uniform(rng, 2, 6))
    wall = log_uniform(rng, 0.5, 3) if rng.random() < 0.35 else None
    scene, filling = np.zeros(stage.shape, np.float32), rng.uniform(0, 0.7) ** 2
    for centre in stage.anywhere(1 + rng.poisson(min(log_uniform(rng, 0.02, 0.4) * extent.prod() / 4 / radius**3, 8))):
        down, along, across = (
            (((np.arange(side) * step - at + whole / 2) % whole - whole / 2) * rng.uniform(0.75, 1.3)).astype(
                np.float32
            )
            ** 2
            for side, step, at, whole in zip(stage.shape, stage.steps, centre, extent, strict=True)
        )
        depth = radius * (1 + wobble) - np.sqrt(np.add.outer(np.add.outer(down, along), across))
        body = np.clip(depth / 1.5 + 0.5, 0, 1)
        body = body if wall is None else filling * body + np.exp(-((depth / wall) ** 2))
        scene = np.maximum(scene, body * log_uniform(rng, 0.35, 1))
    grain = log_uniform(rng, 0.05, 0.7) * (rng.random() < 0.75)
    return scene * np.exp(grain * stage.field(log_uniform(rng, 0.6, 3), rng.uniform(1.2, 3)))


def _filaments(stage: _Stage) -> np.ndarray:
    return stage.softened(_curves(stage, int(log_uniform(stage.rng, 1, 30))), log_uniform(stage.rng, 0.3, 1.8))


def _vessels(stage: _Stage) -> np.ndarray:
    """Capillaries, neurites and rods, filled or with only their walls stained."""
    radius = log_uniform(stage.rng, 1, 4)
    nearness = stage.softened(_curves(stage, int(log_uniform(stage.rng, 1, 10))), radius)
    inside = np.clip(0.5 + log_uniform(stage.rng, 1.5, 4) * radius * (nearness / nearness.max() - 0.4), 0, 1)
    return inside if stage.rng.random() < 0.5 else inside * (1.05 - inside)


def _curves(stage: _Stage, count: int) -> np.ndarray:
    rng, length = stage.rng, 120
    headings = rng.standard_normal((count, 1, 3)) * log_uniform(rng, 0.2, 3) + rng.standard_normal(3)
    headings /= np.linalg.norm(headings, axis=2, keepdims=True)
    headings = headings + np.cumsum(rng.normal(0, log_uniform(rng, 0.002, 0.15), (count, length, 3)), 1)
    if rng.random() < 0.15:
        # Stress fibres and axons run side by side, and people line the camera up with them.
        headings[..., rng.integers(1, 3)] += log_uniform(rng, 2, 100)
    # Cells lie flat on their coverslip.
    headings[..., 0] *= log_uniform(rng, 0.15, 1)
    places = stage.anywhere(count)[:, None] + np.cumsum(0.5 * headings / np.linalg.norm(headings, axis=2)[..., None], 1)
    amounts = np.exp(rng.normal(0, 0.4, (count, 1))) * (np.arange(length) < rng.uniform(30, 200, (count, 1)))
    return stage.splat(places.reshape(-1, 3), amounts.ravel())


def _puncta(stage: _Stage) -> np.ndarray:
    count = int(log_uniform(stage.rng, 2, 300))
    points = stage.splat(stage.anywhere(count), np.exp(stage.rng.normal(0, 0.6, count)))
    return stage.softened(points, log_uniform(stage.rng, 0.3, 2))


def _tissue(stage: _Stage) -> np.ndarray:
    """Clouds, or the folded sheets of membranes."""
    rng = stage.rng
    field = stage.field(log_uniform(rng, 2, 12), rng.uniform(1, 2.2))
    if rng.random() < 0.35:
        return np.exp(-((field / log_uniform(rng, 0.15, 0.5)) ** 2)) * np.maximum(stage.field(8) + 0.5, 0)
    return np.maximum(field - rng.uniform(-1, 1.3), 0) ** rng.uniform(0.4, 1.6)
