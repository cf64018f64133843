"""`deblur --burst`: several files as the frames of one picture."""

import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .. import files
from ..pipeline._burst import deblur_burst
from ..priors import DirectNetwork
from ..sensor import Noise
from ._findings import findings_of
from ._pieces import pieces_of
from ._restoring import Settings, history_line, in_units
from ._sources import ByChannel
from ._views import View, response_of, unit_for


def restore_burst(
    settings: Settings, first: files.Picture, paths: Sequence[Path], advance: Callable[[float], None]
) -> tuple[files.Picture, dict[str, Any]]:
    """The `first` picture with the burst's pixels, and what was found."""
    if isinstance(settings.solver, DirectNetwork) or isinstance(settings.noise, Noise):
        raise ValueError("a direct network and --gain do not go with --burst")
    sources = settings.psf.sources if isinstance(settings.psf, ByChannel) else [settings.psf] * len(paths)
    if len(sources) != len(paths):
        raise ValueError(f"--psf is given {len(sources)} times, but the burst has {len(paths)} frames")
    response = settings.response or response_of(first, settings.light, blind=settings.psf is None)
    front = View.of(first.pages[0])
    unit, frames, psfs = unit_for(front.page, front.values, response), [], []
    for number, (path, source) in enumerate(zip(paths, sources, strict=True)):
        picture = files.read_picture(path) if number else first
        view = View.of(picture.pages[0])
        if len(picture.pages) > 1 or view.page.mosaic:
            raise ValueError(f"{path}: a burst's frame must be one picture, and not a stack or a colour mosaic")
        if (view.values.shape, view.page.white) != (front.values.shape, front.page.white):
            raise ValueError(f"{path}: its size, channels or depth differ from those of {paths[0]}")
        frames.append(view.values if unit == 1 else view.values / unit)
        psfs.append(pieces_of(picture, source)[0][0].psf(lambda view=view: view.values))
    result = deblur_burst(
        frames,
        None if settings.psf is None else psfs,
        method=settings.solver,
        noise=None if settings.noise is None else settings.noise / unit,
        response=response,
        progress=lambda done, total: advance(done / total),
    )
    result = in_units(result, unit)
    used = next(use.index for use in result.examples if use.coverage)
    settings.show(front.page, frames[used] * unit, dataclasses.replace(result, psf=result.psf[used]), False)
    findings = findings_of(result, paths, estimated=settings.psf is None, volume=False)
    # The frames' records name their files, which says more than the notes' numbers.
    notes = [note for note in findings["notes"] if not note.startswith("Frame ")]
    findings |= {"frames": findings["examples"], "examples": [], "notes": notes, "planes": []}
    history = history_line("Deblurred", f"from a burst of {len(paths)} frames")
    return dataclasses.replace(first, pages=[front.page_with(np.asarray(result.image))], history=history), findings
