"""A file's axes and optics, as the options and the kind of PSF amend them."""

import dataclasses

from .. import files
from ._microscope import Microscope, overlaid
from ._sources import AbstractSource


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
