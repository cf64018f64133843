"""Where a channel's PSF comes from: a file or a shape, or the picture's own stars or beads."""

import abc
import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .. import files
from ..optics import between_voxels
from ..optics import psf as shapes

_SAME_VOXEL = 0.01
"""Sizes that differ by less than this share are one size, rounded in two ways."""


class Target(NamedTuple):
    """One channel that needs a PSF."""

    optics: files.Optics
    shape: tuple[int, ...] | None
    """(Z, Y, X) or (Y, X), if there is a picture."""
    volume: bool
    channel: int = 0
    channels: int = 1


class Recipe(NamedTuple):
    make: Callable[[Callable[[], np.ndarray]], Any] | None
    """Gives the PSF, from a function that gives the channel's light. None if the channel is to be left as it is."""
    notes: tuple[str, ...] = ()
    measured_here: bool = False
    """Whether the PSF comes from that light, and so already has its sampling."""


class AbstractSource(abc.ABC):
    @abc.abstractmethod
    def unnamed_axis(self, optics: files.Optics) -> str | None:
        """The letter for the one axis of a stack whose file does not name it, if this PSF implies one."""

    @abc.abstractmethod
    def in_3d(self, series: files.Series) -> bool: ...

    @abc.abstractmethod
    def recipe(self, target: Target) -> Recipe:
        """Raises if anything is missing, and puts off the work."""

    @property
    def per_channel(self) -> bool:
        """False if one PSF serves all of a pixel's colours."""
        return True

    def brightens(self, series: files.Series) -> bool:
        """Whether restored peaks are likely to be several times as high as the input's."""
        return self.in_3d(series)


@dataclasses.dataclass(frozen=True)
class Fixed(AbstractSource):
    psf: files.PSFFile

    def unnamed_axis(self, optics: files.Optics) -> str | None:
        return "Z" if self.psf.volume else "C" if self.per_channel else None

    def in_3d(self, series: files.Series) -> bool:
        return self.psf.volume

    @property
    def per_channel(self) -> bool:
        return len(self.psf.kernels) > 1

    def recipe(self, target: Target) -> Recipe:
        kernels, axes = self.psf.kernels, slice(0 if self.psf.volume else 1, None)
        if len(kernels) not in (1, target.channels):
            counts = f"the PSF has {len(kernels)} channels, but the picture has {target.channels}"
            raise ValueError(f"{counts}; if those are its planes, save it with Z as its axis")
        kernel, notes = kernels[target.channel % len(kernels)], ()
        if self.psf.volume and between_voxels(kernel):
            kernel, notes = (
                shapes.centred(kernel),
                ("The PSF lay between two voxels, and was centred on one.",),
            )
        # An axis that either file is silent on is taken to be sampled alike.
        pairs = zip(_calibrated(self.psf.optics.voxel)[axes], _calibrated(target.optics.voxel)[axes], strict=True)
        old, new = zip(*((own or other or 1.0, other or own or 1.0) for own, other in pairs), strict=True)
        if np.allclose(old, new, _SAME_VOXEL, 0) or getattr(kernel, "ndim", 0) != len(old):
            return Recipe(lambda _: kernel, notes)
        resampled = functools.cache(lambda: shapes.resampled(kernel, old, new))
        return Recipe(lambda _: resampled(), (*notes, f"The PSF was resampled from {sizes(old)} to {sizes(new)}."))


@dataclasses.dataclass(frozen=True)
class Points(AbstractSource):
    """Each plane or volume has its own PSF, since seeing and focus drift."""

    beads: bool
    saturation: float | None = None
    size: int | None = None

    def unnamed_axis(self, optics: files.Optics) -> str | None:
        return "Z" if self.beads else None

    def in_3d(self, series: files.Series) -> bool:
        return series.length("Z") > 1

    def recipe(self, target: Target) -> Recipe:
        def make(light: Callable[[], np.ndarray]) -> np.ndarray:
            return shapes.from_points(light(), size=self.size, saturation=self.saturation)

        note = f"The PSF was measured from the picture's own {'beads' if self.beads else 'stars'}."
        return Recipe(make, (note,), measured_here=True)


@dataclasses.dataclass(frozen=True)
class ByChannel(AbstractSource):
    sources: Sequence[AbstractSource]

    def unnamed_axis(self, optics: files.Optics) -> str | None:
        return self.sources[0].unnamed_axis(optics) or "C"

    def in_3d(self, series: files.Series) -> bool:
        if len({source.in_3d(series) for source in self.sources}) > 1:
            raise ValueError("the channels' PSFs must be all 2-D or all 3-D")
        return self.sources[0].in_3d(series)

    def brightens(self, series: files.Series) -> bool:
        return any(source.brightens(series) for source in self.sources)

    def recipe(self, target: Target) -> Recipe:
        if len(self.sources) != target.channels:
            count = f"{target.channels} channel{'s' * (target.channels > 1)}"
            raise ValueError(f"--psf is given {len(self.sources)} times, but the picture has {count}")
        return self.sources[target.channel].recipe(target)


def sizes(voxel: Sequence[float]) -> str:
    return f"{'voxels' if len(voxel) == 3 else 'pixels'} of {'×'.join(f'{size:.4g}' for size in voxel)} µm"


def _calibrated(voxel: files.Voxel) -> files.Voxel:
    """Many programs write a size of 1 µm when they know none."""
    return files.Voxel() if voxel.y == voxel.x == 1 else voxel
