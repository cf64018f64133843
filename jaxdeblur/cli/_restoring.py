"""From the `deblur` command's options to calls of `deblur`, one for each plane or volume of a file."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from .. import files, solvers
from .._version import __version__
from ..devices import overlapped
from ..optics import as_psf
from ..pipeline import Result, choose, deblur, load, solver_for
from ..priors import DirectNetwork
from ..sensor import Noise
from ..solvers import AbstractSolver, Unrolled
from . import _mosaics
from ._arranging import arranged
from ._examples import ExampleFiles
from ._findings import findings_of, left_unchanged, summary
from ._microscope import Microscope
from ._pieces import Piece, pieces_of
from ._psfs import parse_psfs
from ._runtime import return_freed_arrays
from ._sources import AbstractSource
from ._views import View, curve_to_undo, in_light, response_of, unit_for
from ._volumes import Volume

_LEVELS = ("image", "noise", "noise_model")
_THUMBNAIL = 256
"""A page larger than this is a picture, and a PSF that does not fit in it is an error."""

Progress = Callable[[int, int], None]


@dataclasses.dataclass(frozen=True)
class Settings:
    psf: AbstractSource | None
    examples: list[Path]
    solver: AbstractSolver | DirectNetwork
    mask: np.ndarray | None
    """(planes, H, W). Only a volume uses more than the first."""
    kind: Any
    region: tuple[int, ...] | None
    strength: float
    noise: float | Noise | None
    psf_error: float | None
    response: files.Curve | None
    find_foreign: bool
    saturation: float | None
    channels: Any
    light: str | None
    depth: files.Depth | None
    axes: str | None = None
    microscope: Microscope = dataclasses.field(default_factory=Microscope)
    volume_solver: AbstractSolver | None = None
    """If volumes get another than the `solver`'s own."""
    show: Callable[[files.Page, np.ndarray, Result, bool], None] = lambda *_: None
    """Is told of each page or volume: its values, their restoration, and whether they are a volume."""

    @staticmethod
    def read(
        psfs: Sequence[str],
        examples: list[Path],
        method: str | None,
        model: Path | None,
        passes: int,
        iterations: int | None,
        stages: int | None,
        mask: Path | None,
        **rest: Any,
    ) -> "Settings":
        if method and model:
            raise ValueError("give --method or --model, not both; a model file decides its own method")
        solver = solver_for(load(model)) if model else choose(method)
        if passes > 1:
            if not isinstance(solver, Unrolled):
                raise ValueError("--passes is for the default method, unrolled")
            solver = Unrolled(solver.network, passes=passes)
        if iterations is not None:
            if not isinstance(solver, solvers.RichardsonLucy):
                raise ValueError("--iterations is for --method richardson-lucy")
            solver = solvers.RichardsonLucy(iterations=iterations)
        if stages is not None:
            whole = solver.for_volumes() if isinstance(solver, AbstractSolver) else None
            if not isinstance(whole, solvers.UnrolledVolume):
                raise ValueError("--stages is for the default method on stacks")
            rest["volume_solver"] = solvers.UnrolledVolume(whole.network, stages=stages)
        if rest["axes"] is not None:
            files.parse_axes(rest["axes"])
        if psfs and (rest["kind"] or isinstance(solver, DirectNetwork)):
            raise ValueError("--kind and a direct network are for photos whose PSF is unknown, so not with --psf")
        examples = files.list_pictures(examples)
        if missing := [path for path in examples if not path.exists()]:
            raise ValueError(f"{missing[0]}: no such example")
        pages = () if mask is None else files.read_picture(mask).pages
        planes = [np.atleast_3d(files.without_inks(page).pixels).max(-1) > 0 for page in pages]
        kept = np.stack([plane for plane in planes if plane.shape == planes[0].shape]) if planes else None
        return Settings(parse_psfs(psfs, rest["microscope"], rest["saturation"]), examples, solver, kept, **rest)

    def arranged(self, picture: files.Picture) -> files.Picture:
        """The picture with the axes and optics that the options give it."""
        return arranged(picture, self.psf, self.axes, self.microscope)

    def depth_for(self, target: Path, picture: files.Picture) -> files.Depth | None:
        """A microscope's haze, put back where it came from, makes peaks that the camera's integers cannot hold."""
        brightens = self.psf is not None and any(self.psf.brightens(series) for series in picture.stacks)
        return self.depth or (files.unclipped_depth(target, picture) if brightens else None)

    def restore(
        self, picture: files.Picture, advance: Callable[[float], None], folder: Path | None = None
    ) -> tuple[files.Picture, dict[str, Any]]:
        """The arranged picture restored, and what was found, for the report. A stack's pages wait in `folder`."""
        pieces, notes = pieces_of(picture, self.psf)
        spool, count = files.Spool(picture.pages, folder), len(pieces)
        if sum(piece.volume for piece in pieces) > 1:
            return_freed_arrays()

        left = []

        def restore_piece(number: int) -> dict[str, Any]:
            piece, restore = pieces[number], self._restore_volume if pieces[number].volume else self._restore_plane
            pages, found = restore(picture, piece, lambda done, total: advance((number + done / total) / count))
            left.extend([number] * found.pop("untouched", False))
            for place, page in zip(piece.pages, pages, strict=True):
                spool.put(place, page)
            advance((number + 1) / count)
            return found

        # Large pages overlap their own tiles, and two volumes would need twice the memory.
        small = count > 1 and picture.pages[0].pixels.size < 1e6 and not any(piece.volume for piece in pieces)
        findings = summary(list((overlapped if small else map)(restore_piece, range(count))))
        findings["notes"] = [*notes, *findings["notes"]]
        unchanged = findings["verdict"] == "unchanged" or len(left) == count
        history = None if unchanged else history_line("Deblurred", f"method {type(self.solver).__name__}")
        return dataclasses.replace(picture, pages=spool.pages(), unchanged=unchanged, history=history), findings

    def _restore_plane(
        self, picture: files.Picture, piece: Piece, progress: Progress
    ) -> tuple[list[files.Page], dict[str, Any]]:
        view, alone = View.of(picture.pages[piece.pages[0]]), len(picture.pages) == 1
        page, flags = view.page, {"estimated": self.psf is None, "volume": False}
        # A page that cannot be restored must not stop the others. If it is the only one, `deblur` says why.
        if reason := piece.reason_to_leave((not alone or view.weights is not None) and view.is_blank):
            return [page], left_unchanged(reason, **flags)
        values, mask = view.values, view.weights_with(None if self.mask is None else self.mask[0])
        if page.mosaic:
            values, mask = _mosaics.split(values), None if mask is None else _mosaics.split(np.squeeze(mask))
        psf = piece.psf(lambda: self._light(picture, page, values, mask), mosaic=page.mosaic)
        thumbnail = psf is not None and not alone and min(page.pixels.shape[:2]) <= _THUMBNAIL
        if thumbnail and np.any(np.greater(as_psf(psf).sides, values.shape[:2])):
            return [page], left_unchanged("it is smaller than the PSF", **flags)
        channels = "independent" if page.mosaic else self.channels or ("independent" if picture.independent else None)
        result = self._deblur(picture, page, values, psf, mask=mask, channels=channels, progress=progress)
        image, found = np.asarray(result.image), findings_of(result, self.examples, **flags)
        # A doubtful photo may have been left alone too, and writing it again would only compress it once more.
        doubtful = found["verdict"] == "doubtful"
        if found["verdict"] == "unchanged" or (doubtful and np.allclose(image, values, 1e-6, 0, equal_nan=True)):
            return [page], found | {"untouched": True}
        return [view.page_with(_mosaics.joined(image, page.pixels.shape) if page.mosaic else image)], found

    def _restore_volume(
        self, picture: files.Picture, piece: Piece, progress: Progress
    ) -> tuple[list[files.Page], dict[str, Any]]:
        volume, flags = Volume.of(picture.pages, piece.pages), {"estimated": False, "volume": True}
        page, pages = volume.views[0].page, [view.page for view in volume.views]
        samples, restored, found = volume.samples(self.mask), [], []
        for number, (values, mask) in enumerate(samples):
            part = piece.sample(number)
            if reason := part.reason_to_leave(not np.fmin.reduce(values, None) < np.fmax.reduce(values, None)):
                restored.append(values)
                found.append(left_unchanged(reason, **flags))
                continue
            psf = part.psf(functools.partial(self._light, picture, page, values, mask))
            share = functools.partial(_share, progress, number, len(samples))
            result = self._deblur(picture, page, values, psf, mask=mask, progress=share, axes="ZYX")
            restored.append(np.asarray(result.image))
            found.append(findings_of(result, self.examples, **flags))
        findings = found[0] if len(found) == 1 else summary(found)
        return pages if findings["verdict"] == "unchanged" else volume.pages_with(restored), findings

    def _light(self, picture: files.Picture, page: files.Page, values: np.ndarray, mask: Any) -> np.ndarray:
        """For finding stars or beads: linear light, with NaN for what is to be ignored."""
        curve = self.response if self.response not in (None, "auto", "linear") else curve_to_undo(picture, self.light)
        light = in_light(values, page.white, curve)
        if mask is None:
            return light
        return np.where((mask if mask.ndim == light.ndim else mask[..., None]) > 0, light, np.float32(np.nan))

    def _deblur(self, picture: files.Picture, page: files.Page, values: np.ndarray, psf: Any, **rest: Any) -> Result:
        response = self.response or response_of(picture, self.light, blind=psf is None)
        unit = unit_for(page, values, response)
        noise, saturation = jax.tree.map(lambda level: level / unit, (self.noise, self.saturation))
        result = deblur(
            values if unit == 1 else values / unit,
            psf,
            examples=ExampleFiles(self.examples, inks=page.cmyk),
            method=self.volume_solver if "axes" in rest and self.volume_solver else self.solver,
            noise=noise,
            saturation=saturation,
            psf_error=self.psf_error,
            response=response,
            kind=self.kind,
            region=None if self.region is None else _slices(self.region, 2 if page.mosaic else 1),
            strength=self.strength,
            find_foreign=self.find_foreign,
            **rest,
        )
        result = in_units(result, unit)
        self.show(page, values, result, "axes" in rest)
        return result


def in_units(result: Result, unit: Any) -> Result:
    """For values that were divided by `unit`."""
    if unit == 1:
        return result
    levels = {name: jax.tree.map(lambda level: level * unit, getattr(result, name)) for name in _LEVELS}
    return dataclasses.replace(result, **levels)


def _share(progress: Progress, number: int, count: int, done: int, total: int) -> None:
    progress(number * total + done, count * total)


def _slices(region: tuple[int, ...], step: int) -> tuple[slice, slice]:
    """In planes that hold every `step`th pixel."""
    left, top, width, height = region
    return slice(top // step, -(-(top + height) // step)), slice(left // step, -(-(left + width) // step))


def history_line(action: str, how: str) -> str:
    return f"{action} by jaxdeblur {__version__}, {how}"
