"""The `psf` and `blur` commands."""

import dataclasses
import re
from pathlib import Path
from typing import Any

import numpy as np

from .. import files
from ..optics import as_psf, blur, crop_like
from ..optics import psf as shapes
from ._examples import ExampleFiles
from ._microscope import Microscope
from ._options import check_replaceable
from ._psfs import parse_psfs
from ._restoring import history_line
from ._sources import Fixed
from ._terminal import progress_bar, say
from ._views import View, curve_to_undo, in_light, response_of


def write_psf(
    source: Path,
    output: Path,
    size: int | None,
    examples: list[Path],
    grid: str | None,
    measured: bool,
    oversample: int,
    light: str | None,
    kind: Any,
    force: bool,
) -> None:
    from ..pipeline._blind import estimate_psf

    check_replaceable(output, force)
    (files.check_folder if output.suffix.lower() in files.TEXT else files.check_writable)(output)
    cells = re.fullmatch(r"(\d+)[x×,](\d+)", grid or "")
    if grid is not None and not (cells and output.suffix.lower() == ".npy"):
        raise ValueError("--grid takes ROWSxCOLUMNS, such as 3x4, and needs an output that ends in .npy")
    picture = files.read_picture(source)
    view, curve = View.of(picture.pages[0]), curve_to_undo(picture, light)
    pixels, linear = in_light(view.values, view.page.white, curve), curve is not None
    if measured:
        if len(picture.pages) > 1:
            raise ValueError(
                f"{source}: it has {len(picture.pages)} planes, so pass --psf beads in place of --measured"
            )
        psf = shapes.from_measurement(pixels, oversample)
    else:
        with progress_bar() as report:
            report(0, 1, "Estimating the PSF")
            sharp = ExampleFiles(files.list_pictures(examples), linear=linear)
            psf = estimate_psf(
                pixels if view.weights is None else np.where(view.weights > 0, pixels, np.nan),
                size=size,
                examples=sharp,
                grid=(int(cells[1]), int(cells[2])) if cells else None,
                response="auto" if response_of(picture, light, blind=True) == "auto" else "linear",
                kind=kind,
            )
    # A bead that was sampled more finely has been binned to the pixels of the pictures.
    sizes = files.Voxel(None, *(size and size * oversample for size in picture.stacks[0].optics.voxel[1:]))
    files.write_psf(output, files.PSFFile([psf], optics=files.Optics(sizes) if measured else files.Optics()))
    unblurred = np.count_nonzero(as_psf(psf).stack) == 1
    say(f"{source} -> {output}" + (": no blur was found, so the PSF is one point" if unblurred else ""))


def write_blurred(
    source: Path, output: Path, psf: str, noise: float, seed: int, depth: files.Depth | None, force: bool
) -> None:
    check_replaceable(output, force)
    given = parse_psfs([psf], Microscope())
    if not isinstance(given, Fixed) or given.psf.volume or len(given.psf.kernels) > 1:
        raise ValueError(f"--psf {psf}: blur takes one 2-D PSF, from a file or a shape such as gaussian:1.5")
    kernel, picture, rng = given.psf.kernels[0], files.read_picture(source), np.random.default_rng(seed)
    files.check_writable(output, picture, depth)

    def blurred(page: files.Page) -> files.Page:
        pixels = np.asarray(blur(page.pixels, kernel))
        pixels = pixels + noise * page.white * rng.standard_normal(pixels.shape, np.float32)
        return dataclasses.replace(
            page, pixels=pixels, alpha=None if page.alpha is None else crop_like(page.alpha, kernel)
        )

    pages, history = [blurred(page) for page in picture.pages], history_line("Blurred", f"noise {noise:g}")
    written = files.write_picture(output, dataclasses.replace(picture, pages=pages, history=history), depth)
    say(f"{source} -> {output}")
    for note in written.notes:
        say(f"  {note}")
