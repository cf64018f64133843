"""How a file's pages make stacks, and what it says of the microscope. Every length is in micrometres."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

Axes = tuple[tuple[str, int], ...]
"""The letter and length of each axis that pages run along, slowest first."""

UNNAMED = "IQ"
"""tifffile's letters for a plain sequence, and for an axis of unknown meaning."""

MEDIA = {"air": 1.0, "dry": 1.0, "water": 1.333, "silicone": 1.406, "glycerol": 1.47, "oil": 1.515}
"""The refractive indices of immersion media."""

_MICROMETRES = {
    name: size
    for names, size in {
        "pm picometer": 1e-6,
        "å angstrom": 1e-4,
        "nm nanometer nanometre": 1e-3,
        r"um μm \u00b5m micron microns micrometer micrometre": 1.0,
        "mm millimeter millimetre": 1e3,
        "cm centimeter centimetre": 1e4,
        "m meter metre": 1e6,
    }.items()
    for name in names.split()
}


class Voxel(NamedTuple):
    z: float | None = None
    y: float | None = None
    x: float | None = None


class Channel(NamedTuple):
    name: str | None = None
    emission: float | None = None
    excitation: float | None = None
    pinhole: float | None = None
    """In Airy units."""
    pinhole_diameter: float | None = None
    """In the plane of the pinhole itself, or projected back to the sample: files do not say which."""


class Optics(NamedTuple):
    """None stands for what the file does not say."""

    voxel: Voxel = Voxel()
    na: float | None = None
    magnification: float | None = None
    immersion_index: float | None = None
    sample_index: float | None = None
    channels: tuple[Channel, ...] = ()

    def channel(self, number: int) -> Channel:
        return self.channels[number] if number < len(self.channels) else Channel()


@dataclasses.dataclass(frozen=True)
class Series:
    """Pages of one size that belong together, such as the time points, channels and planes at one stage position."""

    axes: Axes
    pages: Sequence[int]
    """Their numbers in the picture, with the last axis running fastest."""
    optics: Optics = dataclasses.field(default_factory=Optics)
    name: str | None = None
    interval: float | None = None
    """The seconds between time points."""

    @property
    def letters(self) -> str:
        return "".join(letter for letter, _ in self.axes)

    def length(self, letter: str) -> int:
        return dict(self.axes).get(letter, 1)

    def grid(self, letters: str) -> np.ndarray:
        """The pages' numbers, with all the other axes as one and then an axis for each of `letters`."""
        numbers = np.reshape(self.pages, [length for _, length in self.axes])
        present = [self.letters.index(letter) for letter in letters if letter in self.letters]
        return np.moveaxis(numbers, present, range(-len(present), 0)).reshape(-1, *map(self.length, letters))


def positive(value: Any) -> float | None:
    """A measurement as a number. Files mark an unknown one with 0, -1, NaN, a word, or nothing."""
    try:
        number = float(value)
    except TypeError, ValueError:
        return None
    return number if 0 < number < math.inf else None


def micrometres(value: Any, unit: Any) -> float | None:
    number, size = positive(value), _MICROMETRES.get(str(unit).strip().casefold())
    return None if number is None or size is None else float(f"{number * size:.9g}")


def index_of(medium: str | None) -> float | None:
    """For a medium as files name it: Oil, WaterDipping, GLYC."""
    start = (medium or "").strip().lower()[:4]
    return next((index for name, index in MEDIA.items() if name[:4] == start), None)
