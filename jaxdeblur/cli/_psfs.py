"""What `--psf` names. A bad one is refused here, before any picture is read."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from .. import files
from ..optics import as_psf, prepare_psf
from ..optics import psf as shapes
from ._microscope import Microscope, overlaid
from ._optical import Optical
from ._sources import AbstractSource, ByChannel, Fixed, Points

_SHAPES = {"gaussian": "gaussian", "moffat": "moffat", "disc": "disc", "disk": "disc", "motion": "motion"}
_OPTICS = "na", "wavelength", "immersion_index", "sample_index", "sample_depth"


def parse_psfs(
    texts: Sequence[str], microscope: Microscope, saturation: float | None = None, size: int | None = None
) -> AbstractSource | None:
    sources = [_parse(text, microscope, saturation, size) for text in texts]
    optical = [source for source in sources if isinstance(source, Optical)]
    if (flag := microscope.given("excitation", "pinhole")) and not any(source.confocal for source in optical):
        raise ValueError(f"{flag} is for --psf confocal")
    if (flag := microscope.given(*_OPTICS)) and not optical:
        raise ValueError(f"{flag} is for --psf widefield or confocal")
    if microscope.given("sample_depth") and not microscope.given("sample_index"):
        raise ValueError("--sample-depth matters only with --sample-index")
    if microscope.given("psf_voxel") and not any(isinstance(source, Fixed) for source in sources):
        raise ValueError("--psf-voxel is for a PSF from a file")
    return ByChannel(sources) if len(sources) > 1 else next(iter(sources), None)


def _parse(text: str, microscope: Microscope, saturation: float | None, size: int | None) -> AbstractSource:
    name, colon, numbers = text.lower().partition(":")
    if colon and name in _SHAPES:
        try:
            return Fixed(files.PSFFile([getattr(shapes, _SHAPES[name])(*map(float, numbers.split(",")))]))
        except (TypeError, ValueError) as error:
            forms = "gaussian:SIGMA, moffat:FWHM[,BETA], disc:RADIUS or motion:LENGTH,DEGREES"
            raise ValueError(f"--psf {text}: write {forms} ({error})") from error
    if not colon and name in ("widefield", "confocal"):
        return Optical(name == "confocal", microscope.sample_depth)
    if not colon and name in ("stars", "beads"):
        return Points(name == "beads", saturation, size)
    psf = files.read_psf(Path(text))
    try:
        for kernel in psf.kernels:
            _check_volume(kernel) if psf.volume else prepare_psf(kernel, as_psf(kernel).stack.shape[1:])
    except ValueError as error:
        raise ValueError(f"{text}: {error}") from error
    return Fixed(psf._replace(optics=psf.optics._replace(voxel=overlaid(microscope.psf_voxel, psf.optics.voxel))))


def _check_volume(kernel: np.ndarray) -> None:
    if not (np.isfinite(kernel).all() and kernel.max() > kernel.min()):
        raise ValueError("the PSF must be finite, and a bright point on a dark ground")
