"""What the widget was asked for, as one call of `deblur`. It is plain data, so another thread may use it."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from ..optics import psf as shapes
from ..pipeline import Result, deblur

LAYER, WIDEFIELD, CONFOCAL, POINTS, NONE = SOURCES = ("a layer", "widefield", "confocal", "its beads or stars", "none")


@dataclasses.dataclass(frozen=True)
class Request:
    data: Any
    """The layer's, which may be lazy."""
    axes: str
    voxel: dict[str, float]
    """Micrometres along each of Z, Y and X that the data has."""
    source: str
    kernel: Any
    kernel_voxel: tuple[float, ...] | None
    """None if either layer has no scale, and so both are taken to be sampled alike."""
    optics: dict[str, float]
    region: tuple[slice, slice] | None

    def run(self, progress: Callable[[int, int], None]) -> Result:
        image = np.asarray(self.data)
        image, alpha = np.split(image, [3], -1) if self.axes[-1] == "S" else (image, image[..., :0])
        mask = np.broadcast_to(alpha > 0, image.shape) if alpha.size and not alpha.all() else None
        result = deblur(image, self._psf(image), mask=mask, axes=self.axes, region=self.region, progress=progress)
        return dataclasses.replace(result, image=np.concatenate([result.image, alpha], -1)) if alpha.size else result

    def _psf(self, image: np.ndarray) -> Any:
        if self.source == NONE:
            return None
        voxel = tuple(self.voxel.values())
        if self.source == LAYER:
            kernel = np.asarray(self.kernel)
            own = voxel[-kernel.ndim :]
            if self.kernel_voxel is None or np.allclose(self.kernel_voxel, own, 0.01, 0):
                return kernel
            return shapes.resampled(kernel, self.kernel_voxel, own)
        spatial = [self.axes.index(letter) for letter in self.voxel]
        if self.source == POINTS:
            first = np.moveaxis(image, spatial, range(len(spatial)))
            return shapes.from_points(first[..., *(0,) * (image.ndim - len(spatial))])
        optics: dict[str, Any] = self.optics | ({} if self.source == CONFOCAL else {"pinhole": None})
        return shapes.microscope(voxel, shape=tuple(image.shape[axis] for axis in spatial), **optics)
