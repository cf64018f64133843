"""`psf --psf`: writing the PSF that `deblur` would use, with its voxel size."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from .. import files
from ._arranging import arranged
from ._microscope import Microscope
from ._options import check_replaceable
from ._pieces import pieces_of
from ._psfs import parse_psfs
from ._sources import AbstractSource, Fixed, Points, Recipe, Target
from ._terminal import progress_bar, say
from ._views import curve_to_undo, in_light
from ._volumes import Volume


def write_named(
    source: Path | None,
    output: Path,
    name: str,
    microscope: Microscope,
    axes: str | None,
    size: int | None,
    light: str | None,
    force: bool,
) -> None:
    check_replaceable(output, force)
    (files.check_folder if output.suffix.lower() in files.TEXT else files.check_writable)(output)
    psf = parse_psfs([name], microscope, size=size)
    assert psf is not None
    if size is not None and not isinstance(psf, Points):
        raise ValueError("--size is for stars, beads, and a PSF that is estimated")
    with progress_bar() as report:
        report(0, 1, "Making the PSF")
        if source is None:
            made, notes = _from_options(psf, microscope)
        else:
            made, notes = _from_picture(arranged(files.read_picture(source), psf, axes, microscope), psf, light)
    notes += files.write_psf(output, made)
    say(f"{source or name} -> {output}: PSF {'×'.join(map(str, np.shape(made.kernels[0])))}")
    for note in dict.fromkeys(notes):
        say(f"  {note}")


def _from_options(psf: AbstractSource, microscope: Microscope) -> tuple[files.PSFFile, list[str]]:
    if isinstance(psf, Points):
        raise ValueError("give the picture that shows the stars or beads")
    count = len(psf.psf.kernels) if isinstance(psf, Fixed) else max(len(microscope.wavelength), 1)
    optics = microscope.over(files.Optics(psf.psf.optics.voxel if isinstance(psf, Fixed) else files.Voxel()), count)
    volume = psf.unnamed_axis(optics) == "Z"
    recipes = [psf.recipe(Target(optics, None, volume, channel, count)) for channel in range(count)]
    kernels = [_made(recipe, lambda: np.empty(0), volume) for recipe in recipes]
    return files.PSFFile(kernels, volume, optics), [note for recipe in recipes for note in recipe.notes]


def _from_picture(picture: files.Picture, psf: AbstractSource, light: str | None) -> tuple[files.PSFFile, list[str]]:
    """For each channel of the first time point and position."""
    series, (pieces, notes) = picture.stacks[0], pieces_of(picture, psf)
    starts = {piece.pages[0]: piece for piece in pieces}
    chosen = [starts[number] for number in series.grid("CZ")[0, :, 0]]

    def light_of(pages: list[int], sample: int) -> np.ndarray:
        volume = Volume.of(picture.pages, pages)
        values, weights = volume.samples(None)[sample]
        values = in_light(values, volume.views[0].page.white, curve_to_undo(picture, light))
        values = values if weights is None else np.where(weights > 0, values, np.float32(np.nan))
        return values if len(pages) > 1 else values[0]

    kernels = [
        _made(recipe, functools.partial(light_of, piece.pages, sample), piece.volume)
        for piece in chosen
        for sample, recipe in enumerate(piece.recipes)
    ]
    if len(chosen) == 1 and len(kernels) > 1 and not chosen[0].volume:
        kernels = [np.dstack(files.same_size(kernels))]
    notes += ["It is that of the first time point or position."] * (len(pieces) > len(chosen))
    return files.PSFFile(kernels, chosen[0].volume, series.optics), notes


def _made(recipe: Recipe, light: Callable[[], np.ndarray], volume: bool) -> Any:
    return np.ones((1,) * (2 + volume), np.float32) if recipe.make is None else recipe.make(light)
