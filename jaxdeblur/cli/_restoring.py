"""From the `deblur` command's options to calls of `deblur`, and from its results to a report."""

import dataclasses
import importlib.metadata
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from .. import files
from ..devices import overlapped
from ..optics import PSFGrid, as_psf, prepare_psf
from ..optics import psf as shapes
from ..pipeline import Result, choose, deblur, load, solver_for
from ..priors import DirectNetwork
from ..sensor import Noise, Response
from ..solvers import AbstractSolver, Unrolled
from . import _mosaics
from ._views import View, curve_to_undo, in_light, response_of

_SHAPES = {"gaussian": shapes.gaussian, "disc": shapes.disc, "disk": shapes.disc, "motion": shapes.motion}
_UNCHANGED = "Left unchanged"
_LEVELS = ("image", "noise", "noise_model")
_THUMBNAIL = 256
"""A page larger than this is a picture, and a PSF that does not fit in it is an error."""


def parse_psf(text: str) -> np.ndarray | PSFGrid:
    """A shape such as disc:4, or a file. A bad one is refused here, before any picture is read."""
    name, colon, numbers = text.partition(":")
    if colon and name.lower() in _SHAPES:
        try:
            return _SHAPES[name.lower()](*map(float, numbers.split(",")))
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"--psf {text}: write gaussian:SIGMA, disc:RADIUS or motion:LENGTH,DEGREES ({error})"
            ) from error
    psf = files.read_psf(Path(text))
    try:
        prepare_psf(psf, as_psf(psf).stack.shape[1:])
    except ValueError as error:
        raise ValueError(f"{text}: {error}") from error
    return psf


def parse_noise(
    deviation: float | None, gain: float | None, offset: float | None, read: float | None
) -> float | Noise | None:
    if (gain, offset, read) == (None, None, None):
        return deviation
    if deviation is not None or gain is None:
        raise ValueError("give either --noise, or --gain with any of --offset and --read-noise")
    model = Noise(gain=gain, offset=offset or 0, read=read or 0)
    model.check()
    return model


def parse_response(text: str | None) -> Any:
    if text is None:
        return None
    response = float(text) if text.replace(".", "", 1).isdecimal() else text.lower()
    Response.named(None if response == "auto" else response)
    return response


def parse_region(text: str | None) -> tuple[int, ...] | None:
    if text is None:
        return None
    numbers = re.fullmatch(r"(\d+),(\d+),(\d+),(\d+)", text.replace(" ", ""))
    if numbers is None or 0 in (int(numbers[3]), int(numbers[4])):
        raise ValueError(f"--region {text}: write LEFT,TOP,WIDTH,HEIGHT in pixels, such as 400,250,300,120")
    return tuple(map(int, numbers.groups()))


def check_replaceable(path: Path, force: bool) -> None:
    if path.exists() and not force:
        raise ValueError(f"{path}: it exists; pass --force to replace it")


class ExampleFiles(Sequence[np.ndarray]):
    """Example pictures that are read only when they are asked for, so that a large folder is never all in memory."""

    def __init__(self, paths: Sequence[Path], *, linear: bool = False, inks: bool = False) -> None:
        self.paths, self.linear, self.inks = paths, linear, inks

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: Any) -> Any:
        picture = files.read_picture(self.paths[index])
        # Beside a picture's stored values, a RAW example must keep its curve too.
        curve = curve_to_undo(picture, "linear") if self.linear else None
        page = picture.pages[0] if self.inks else files.without_inks(picture.pages[0], picture.metadata.icc)
        return in_light(page.pixels, page.white, curve)


@dataclasses.dataclass(frozen=True)
class Settings:
    psf: np.ndarray | PSFGrid | None
    examples: list[Path]
    solver: AbstractSolver | DirectNetwork
    mask: np.ndarray | None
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

    @staticmethod
    def read(
        psf: str | None,
        examples: list[Path],
        method: str | None,
        model: Path | None,
        passes: int,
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
        if psf is not None and (rest["kind"] or isinstance(solver, DirectNetwork)):
            raise ValueError("--kind and a direct network are for photos whose PSF is unknown, so not with --psf")
        examples = files.list_pictures(examples)
        if missing := [path for path in examples if not path.exists()]:
            raise ValueError(f"{missing[0]}: no such example")
        kept = (
            None
            if mask is None
            else np.atleast_3d(files.without_inks(files.read_picture(mask).pages[0]).pixels).max(-1) > 0
        )
        return Settings(None if psf is None else parse_psf(psf), examples, solver, kept, **rest)

    def restore(self, picture: files.Picture, advance: Callable[[float], None]) -> tuple[files.Picture, dict[str, Any]]:
        """The restored picture, and what was found, for the report."""
        count = len(picture.pages)

        def restore_page(number: int) -> tuple[files.Page, dict[str, Any]]:
            view = View.of(picture.pages[number])
            if reason := self._reason_to_leave(view, alone=count == 1):
                none = np.zeros(())
                left = Result(view.values, np.ones((1, 1)), none, Noise(), none, notes=(reason,), verdict="sharp")
                return view.page, self._findings(left)
            result = self._deblur(view, picture, lambda done, total: advance((number + done / total) / count))
            advance((number + 1) / count)
            findings = self._findings(result)
            return view.page if findings["verdict"] == "unchanged" else view.page_with(
                np.asarray(result.image)
            ), findings

        # Large pages overlap their own tiles.
        each = overlapped if count > 1 and picture.pages[0].pixels.size < 1e6 else map
        pages, planes = zip(*each(restore_page, range(count)), strict=True)
        findings = _summary(planes)
        unchanged = findings["verdict"] == "unchanged"
        history = None if unchanged else history_line("Deblurred", f"method {type(self.solver).__name__}")
        return dataclasses.replace(picture, pages=list(pages), unchanged=unchanged, history=history), findings

    def _reason_to_leave(self, view: View, *, alone: bool) -> str | None:
        """A page that cannot be restored must not stop the others. If it is the only one, `deblur` says why."""
        if (not alone or view.weights is not None) and view.is_blank:
            return f"{_UNCHANGED}: it is blank."
        if not alone and self.psf is not None:
            size = as_psf(self.psf).sides
            if min(view.values.shape[:2]) <= _THUMBNAIL and np.any(np.greater(size, view.values.shape[:2])):
                return f"{_UNCHANGED}: it is smaller than the PSF."
        return None

    def _deblur(self, view: View, picture: files.Picture, progress: Callable[[int, int], None]) -> Result:
        values, psf, mask, page = view.values, self.psf, view.weights_with(self.mask), view.page
        if page.mosaic:
            values, mask = _mosaics.split(values), None if mask is None else _mosaics.split(np.squeeze(mask))
            psf = None if psf is None else _mosaics.halved(psf)
        response = self.response or response_of(picture, self.light, blind=psf is None)
        # `deblur` takes white from the type, which is wrong for 10 or 12 bits in 16, and for levels held as floats.
        curve = None if response == "auto" else Response.named(response, values.dtype)
        unit = 1 if curve is None or curve.white == page.white else np.float32(page.white)
        noise, saturation = jax.tree.map(lambda level: level / unit, (self.noise, self.saturation))
        result = deblur(
            values if unit == 1 else values / unit,
            psf,
            examples=ExampleFiles(self.examples, inks=page.cmyk),
            method=self.solver,
            noise=noise,
            saturation=saturation,
            mask=mask,
            channels="independent"
            if page.mosaic
            else self.channels or ("independent" if picture.independent else None),
            progress=progress,
            psf_error=self.psf_error,
            response=response,
            kind=self.kind,
            region=None if self.region is None else _slices(self.region, 2 if page.mosaic else 1),
            strength=self.strength,
            find_foreign=self.find_foreign,
        )
        if unit != 1:
            levels = {name: jax.tree.map(lambda level: level * unit, getattr(result, name)) for name in _LEVELS}
            result = dataclasses.replace(result, **levels)
        if page.mosaic:
            return dataclasses.replace(result, image=_mosaics.joined(np.asarray(result.image), page.pixels.shape))
        return result

    def _findings(self, result: Result) -> dict[str, Any]:
        kernel, model = np.asarray(as_psf(result.psf).table), result.noise_model
        psf = {"estimated": self.psf is None, "shape": kernel.shape, "error": np.asarray(result.psf_error).tolist()}
        return {
            "noise": np.asarray(result.noise).tolist(),
            "noise_model": {name: np.asarray(getattr(model, name)).tolist() for name in ("gain", "offset", "read")},
            "response": result.response,
            "psf": psf | ({"values": kernel.astype(float).round(7).tolist()} if self.psf is None else {}),
            "examples": [
                {"file": str(self.examples[use.index]), "coverage": use.coverage, "note": use.note}
                for use in result.examples
            ],
            "notes": list(result.notes),
            "verdict": "unchanged" if result.verdict == "sharp" else result.verdict,
        }


def _slices(region: tuple[int, ...], step: int) -> tuple[slice, slice]:
    """In planes that hold every `step`th pixel."""
    left, top, width, height = region
    return slice(top // step, -(-(top + height) // step)), slice(left // step, -(-(left + width) // step))


def _summary(planes: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """A file's findings: its first restored plane's, the worst verdict, and a note on each plane that was left."""
    if len(planes) == 1:
        return planes[0] | {"planes": []}
    first = next((plane for plane in planes if plane["verdict"] != "unchanged"), planes[0])
    verdict = next(v for v in ("doubtful", "restored", "unchanged") if any(plane["verdict"] == v for plane in planes))
    odd: dict[str, list[str]] = {}
    for number, plane in enumerate(planes, 1):
        for note in plane["notes"] if plane["verdict"] != first["verdict"] else ():
            odd.setdefault(note, []).append(str(number))
    notes = [f"Plane{'s' * (len(numbers) > 1)} {', '.join(numbers)}: {note}" for note, numbers in odd.items()]
    return first | {"verdict": verdict, "notes": [*first["notes"], *notes], "planes": list(planes)}


def history_line(action: str, how: str) -> str:
    return f"{action} by jaxdeblur {importlib.metadata.version('jaxdeblur')}, {how}"


def describe(record: dict[str, Any]) -> Iterator[str]:
    """A finished job's record as lines for a person."""
    noise = ", ".join(f"{level:.3g}" for level in np.ravel(record["noise"]))
    psf = "×".join(map(str, record["psf"]["shape"])) + (" estimated" if record["psf"]["estimated"] else " given")
    yield f"{record['input']} -> {record['output']}: noise {noise}, PSF {psf}, {record['seconds']:.1f} s"
    for note in record["notes"]:
        yield f"  {note}"
    if restored := sum(plane["verdict"] != "unchanged" for plane in record["planes"]):
        yield f"  {restored} planes were restored, each on its own; these figures are the first one's"
    for use in record["examples"]:
        if use["coverage"]:
            yield f"  example {use['file']} helped over {use['coverage']:.0%} of the frame"
        elif use["note"] != "others match better":
            yield f"  example {use['file']} was skipped: {use['note']}"
