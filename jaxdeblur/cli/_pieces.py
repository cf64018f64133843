"""A file as the planes or volumes that are restored one at a time, each with the way to its PSF."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .. import files
from . import _mosaics
from ._microscope import Microscope, overlaid
from ._sources import AbstractSource, Recipe, Target
from ._views import View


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


def arranged(
    picture: files.Picture, source: AbstractSource | None, axes: str | None, microscope: Microscope
) -> files.Picture:
    """The picture with the axes and optics that the options give, and that its PSF implies."""
    first = picture.pages[0].pixels
    if axes is not None:
        picture = files.with_axes(picture, axes)
    elif source is not None and source.unnamed_axis(files.Optics(microscope.voxel)) == "Z":
        # An array is one page, whose last axis holds colours only if it is short.
        is_array = picture.source is not None and picture.source.format == "NumPy"
        if is_array and first.ndim > 3:
            raise ValueError(f"nothing names the axes of this array of shape {first.shape}; give --axes, such as CZYX")
        picture = files.with_axes(picture, "ZYX") if is_array and first.shape[2:] > (4,) else picture
    stacks = [_arranged(picture, series, source, microscope) for series in picture.stacks]
    return picture if stacks == list(picture.stacks) else dataclasses.replace(picture, series=tuple(stacks))


def _arranged(
    picture: files.Picture, series: files.Series, source: AbstractSource | None, microscope: Microscope
) -> files.Series:
    samples = files.like(picture.pages, series.pages[0]).channels
    optics = series.optics._replace(voxel=overlaid(microscope.voxel, series.optics.voxel))
    letter = None if source is None else source.unnamed_axis(optics)
    unnamed = [each for each in series.letters if each in files.UNNAMED]
    if letter and unnamed and letter not in series.letters and not (letter == "C" and samples > 1):
        if len(unnamed) > 1:
            raise ValueError(f"the file does not name its axes, {series.letters}YX; give --axes, such as CZYX")
        axes = tuple((letter if each in unnamed else each, length) for each, length in series.axes)
        series = dataclasses.replace(series, axes=axes)
    count = series.length("C")
    # A channel of the file may have several samples, as an RGB camera's has.
    if samples > 1 and optics.channels and microscope.given("wavelength", "excitation", "pinhole"):
        optics = optics._replace(channels=tuple(optics.channel(n // samples) for n in range(count * samples)))
    return dataclasses.replace(series, optics=microscope.over(optics, count * samples))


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


@dataclasses.dataclass(frozen=True)
class Volume:
    """Pages along Z as one array, which their views share."""

    values: np.ndarray
    views: list[View]

    @staticmethod
    def of(pages: Sequence[files.Page], numbers: Sequence[int]) -> "Volume":
        values, views = np.empty(()), []
        for plane, number in enumerate(numbers):
            view = View.of(pages[number])
            if not plane:
                values = np.empty((len(numbers), *view.values.shape), view.values.dtype)
            if view.values.shape != values.shape[1:] or view.page.mosaic:
                raise ValueError("a volume's planes must be of one size, and not under a mosaic of colour filters")
            if not np.can_cast(view.values.dtype, values.dtype):
                values = values.astype(np.result_type(values, view.values))
            values[plane] = view.values
            shared = view.weights is None and view.page.pixels.dtype == values.dtype
            page = dataclasses.replace(view.page, pixels=values[plane]) if shared else view.page
            views.append(View(page, values[plane], view.weights))
        return Volume(values, views)

    def samples(self, mask: np.ndarray | None) -> list[tuple[np.ndarray, np.ndarray | None]]:
        """A (Z, Y, X) array and its weights for each of a pixel's samples. A mask of one plane serves them all."""
        values, weights = self.values.reshape(*self.values.shape[:3], -1), None
        if mask is not None:
            if mask.shape not in (values.shape[:3], (1, *values.shape[1:3])):
                raise ValueError(f"the mask has shape {mask.shape}, but the volume needs {values.shape[:3]}")
            weights = np.broadcast_to(mask[..., None], values.shape)
        if any(view.weights is not None for view in self.views):
            whole = np.ones(self.values.shape[1:], np.float32)
            own = np.reshape([whole if view.weights is None else view.weights for view in self.views], values.shape)
            weights = own if weights is None else own * weights
        return [(values[..., n], None if weights is None else weights[..., n]) for n in range(values.shape[3])]

    def pages_with(self, samples: Sequence[np.ndarray]) -> list[files.Page]:
        restored = samples[0] if self.values.ndim == 3 else np.stack(samples, -1)
        return [view.page_with(plane) for view, plane in zip(self.views, restored, strict=True)]
