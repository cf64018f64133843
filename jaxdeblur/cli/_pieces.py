"""A file as the planes or volumes that are restored one at a time, each with the way to its PSF."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .. import files
from . import _mosaics
from ._sources import AbstractSource, Recipe, Target


class Piece(NamedTuple):
    pages: list[int]
    volume: bool = False
    recipes: tuple[Recipe, ...] = ()
    """One for all of a pixel's samples, or one for each, or none if the PSF is to be estimated."""

    def sample(self, number: int) -> "Piece":
        return self._replace(recipes=(self.recipes[number % len(self.recipes)],))

    def reason_to_leave(self, blank: bool) -> str | None:
        if self.recipes and not any(recipe.make for recipe in self.recipes):
            return "its wavelength was given as 0"
        return "it is blank" if blank else None

    def psf(self, light: Callable[[], np.ndarray], *, mosaic: bool = False) -> Any:
        """`light` gives the values that are to be restored: for a mosaic, its four sites."""
        try:
            return self._psf(light, mosaic) if self.recipes else None
        except ValueError as error:
            if not self.pages[0]:
                raise
            raise ValueError(f"at plane {self.pages[0] + 1}, {error}") from error

    def _psf(self, light: Callable[[], np.ndarray], mosaic: bool) -> Any:
        recipes, light = self.recipes * (4 if mosaic and self.recipes[0].measured_here else 1), functools.cache(light)
        if len(recipes) == 1 and (make := recipes[0].make):
            return _mosaics.halved(make(light)) if mosaic else make(light)
        makers = [recipe.make or (lambda _: np.ones((1, 1))) for recipe in recipes]
        kernels = [np.asarray(make(lambda n=n: light()[..., n])) for n, make in enumerate(makers)]
        if any(kernel.ndim != 2 for kernel in kernels):
            raise ValueError("a PSF that is given for one channel must be grey, and not a grid")
        return np.dstack(files.same_size(kernels))


def pieces_of(picture: files.Picture, source: AbstractSource | None) -> tuple[list[Piece], list[str]]:
    """In the order of the file, and notes on their PSFs. Whatever any of them lacks is raised now."""
    if source is None:
        return [Piece([number]) for number in range(len(picture.pages))], []
    pieces = [piece for series in picture.stacks for piece in _pieces(picture, series, source)]
    notes = dict.fromkeys(note for piece in pieces for recipe in piece.recipes for note in recipe.notes)
    return sorted(pieces, key=lambda piece: piece.pages[0]), list(notes)


def _pieces(picture: files.Picture, series: files.Series, source: AbstractSource) -> list[Piece]:
    volume, count = source.in_3d(series), series.length("C")
    if volume and series.length("Z") == 1:
        remedy = "if its planes are along Z, give --axes ZYX" if series.axes else "give a 2-D PSF"
        raise ValueError(f"the PSF is 3-D, but the picture's axes are {series.letters}YX; {remedy}")

    @functools.cache
    def recipes(channel: int, shape: tuple[int, ...], samples: int) -> tuple[Recipe, ...]:
        optics, apart = series.optics, samples if source.per_channel else 1
        if apart > 1 and len(optics.channels) == count:
            optics = optics._replace(channels=tuple(each for each in optics.channels for _ in range(apart)))
        return tuple(
            source.recipe(Target(optics, shape, volume, channel * apart + n, count * apart)) for n in range(apart)
        )

    pieces = []
    for place in series.grid("CZ" if volume else "C"):
        for channel, numbers in enumerate(place):
            pages = np.ravel(numbers).tolist()
            page = files.like(picture.pages, pages[0])
            shape = (len(pages),) * volume + page.pixels.shape[:2]
            pieces.append(Piece(pages, volume, recipes(channel, shape, page.channels)))
    return pieces
