"""A widefield or confocal PSF from a file's optics, with an account of each number that went into it."""

import dataclasses
import functools
from typing import Any

import numpy as np

from .. import files
from ..optics import psf as shapes
from ._sources import AbstractSource, Recipe, Target, sizes

_GREATEST_NA = {"air": 0.95, "water": 1.27, "oil": 2.0}
"""Of the objectives that are sold for each medium."""
_WIDEST_PROJECTED = 5.0
"""A pinhole of more micrometres than this was measured in its own plane, and not in the sample's."""


@dataclasses.dataclass(frozen=True)
class Optical(AbstractSource):
    confocal: bool
    sample_depth: float | None = None

    def unnamed_axis(self, optics: files.Optics) -> str | None:
        return "Z" if optics.voxel.z or not optics.voxel.x else None

    def in_3d(self, series: files.Series) -> bool:
        return series.length("Z") > 1

    def brightens(self, series: files.Series) -> bool:
        return True

    def recipe(self, target: Target) -> Recipe:
        optics, channel = target.optics, target.optics.channel(target.channel)
        if channel.emission == 0:
            return Recipe(None)
        voxel: Any = optics.voxel[0 if target.volume else 1 :]
        _check_known(target, voxel)
        assert optics.na and channel.emission
        name, presumed = "confocal" if self.confocal else "widefield", []
        index = optics.immersion_index or _presumed_index(optics.na, presumed)
        options = {"na": optics.na, "wavelength": channel.emission, "immersion_index": index, "shape": target.shape}
        facts = [name, f"NA {optics.na:g}", f"immersion {index:g}", f"emission {1000 * channel.emission:.0f} nm"]
        if optics.sample_index:
            options |= {"sample_index": optics.sample_index, "depth": self.sample_depth or 0.0}
            facts.append(f"sample {optics.sample_index:g} at a depth of {options['depth']:g} µm")
        if self.confocal:
            pinhole = channel.pinhole or _presumed_pinhole(optics, channel, presumed)
            options |= {"pinhole": pinhole, "excitation": channel.excitation}
            facts += [f"excitation {1000 * channel.excitation:.0f} nm"] if channel.excitation else []
            facts.append(f"pinhole {pinhole:.2g} AU")
        label = f"PSF of {_label(target)}" if target.channels > 1 else "PSF"
        account = f"{label}: {', '.join(facts)}, {sizes(voxel)}."
        return Recipe(lambda _: _microscope(voxel, **options), (account, *presumed))


@functools.lru_cache(8)
def _microscope(voxel: tuple[float, ...], **options: Any) -> np.ndarray:
    """Time points and stage positions share their channels' PSFs."""
    return shapes.microscope(voxel, **options)


def _label(target: Target) -> str:
    name = target.optics.channel(target.channel).name
    return f"channel {target.channel + 1}" + (f" ({name})" if name else "")


def _check_known(target: Target, voxel: tuple[float | None, ...]) -> None:
    missing = {}
    if not all(voxel):
        what = "the step between planes" if all(voxel[-2:]) else "the voxel size" if target.volume else "the pixel size"
        known = (f"{size:.4g}" if size else letter for size, letter in zip(voxel, "ZYX"[-len(voxel) :], strict=True))
        missing[what] = f"--voxel {','.join(known)} (µm)"
    if not target.optics.na:
        missing["the numerical aperture"] = "--na"
    if not target.optics.channel(target.channel).emission and target.channels == 1:
        missing["the emission wavelength"] = "--wavelength (nm)"
    elif not target.optics.channel(target.channel).emission:
        remedy = f"--wavelength (nm for each of {target.channels} channels, or 0 to leave one as it is)"
        missing[f"the emission wavelength of {_label(target)}"] = remedy
    if missing:
        start = "the PSF needs" if target.shape is None else "the file does not state"
        raise ValueError(f"{start} {', '.join(missing)}; give {', '.join(missing.values())}")


def _presumed_index(na: float, notes: list[str]) -> float:
    medium = next(medium for medium, greatest in _GREATEST_NA.items() if na <= greatest or medium == "oil")
    notes.append(f"The immersion is not stated, and {medium} was presumed from the NA; --immersion-index sets it.")
    return files.MEDIA[medium]


def _presumed_pinhole(optics: files.Optics, channel: files.Channel, notes: list[str]) -> float:
    diameter = channel.pinhole_diameter or 0
    zoom = 1 if diameter <= _WIDEST_PROJECTED else optics.magnification
    if not (diameter and zoom and optics.na and channel.emission):
        notes.append("The pinhole is not stated in Airy units, and 1 was presumed; --pinhole sets it.")
        return 1.0
    if zoom != 1:
        notes.append(
            "The pinhole was worked out from its diameter and the objective's magnification. A scan head that "
            "magnifies too makes it smaller; --pinhole sets it."
        )
    return diameter / zoom / (1.22 * channel.emission / optics.na)
