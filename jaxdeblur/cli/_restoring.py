"""From the `deblur` command's options to calls of `deblur`, and from its results to a report."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .. import files
from ..devices import overlapped
from ..optics import PSFGrid, prepare_psf
from ..optics import psf as shapes
from ..pipeline import Result, choose, deblur, load, solver_for
from ..solvers import AbstractSolver, Unrolled

_SHAPES = {"gaussian": shapes.gaussian, "disc": shapes.disc, "disk": shapes.disc, "motion": shapes.motion}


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
    kernel = psf.kernels[0, 0] if isinstance(psf, PSFGrid) else psf
    try:
        prepare_psf(psf, kernel.shape)
    except ValueError as error:
        raise ValueError(f"{text}: {error}") from error
    return psf


def check_replaceable(path: Path, force: bool) -> None:
    if path.exists() and not force:
        raise ValueError(f"{path}: it exists; pass --force to replace it")


def working_values(page: files.Page, linear: bool) -> np.ndarray:
    white = np.float32(files.full_scale(page.dtype))
    return files.to_linear(page.pixels / white) * white if linear else page.pixels


class ExampleFiles(Sequence[np.ndarray]):
    """Example pictures that are read only when they are asked for, so that a large folder is never all in memory."""

    def __init__(self, paths: Sequence[Path], *, linear: bool = False) -> None:
        self.paths, self.linear = paths, linear

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: Any) -> Any:
        picture = files.read_picture(self.paths[index])
        return working_values(picture.pages[0], self.linear and picture.encoded)


@dataclasses.dataclass(frozen=True)
class Settings:
    psf: np.ndarray | PSFGrid | None
    examples: list[Path]
    solver: AbstractSolver
    mask: np.ndarray | None
    noise: float | None
    saturation: float | None
    channels: Any
    light: str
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
        examples = files.list_pictures(examples)
        if missing := [path for path in examples if not path.exists()]:
            raise ValueError(f"{missing[0]}: no such example")
        kept = None if mask is None else np.atleast_3d(files.read_picture(mask).pages[0].pixels).max(-1) > 0
        return Settings(None if psf is None else parse_psf(psf), examples, solver, kept, **rest)

    def restore(self, picture: files.Picture, advance: Callable[[float], None]) -> tuple[files.Picture, dict[str, Any]]:
        """The restored picture, and what was found, for the report."""
        linear, count = self.light == "linear" and picture.encoded, len(picture.pages)

        def restore_page(number: int) -> tuple[files.Page, dict[str, Any]]:
            page = picture.pages[number]
            white, level = np.float32(files.full_scale(page.dtype)), self.saturation
            if linear and level is not None:
                level = files.to_linear(np.asarray(level / white)) * white
            result = deblur(
                working_values(page, linear),
                self.psf,
                examples=ExampleFiles(self.examples, linear=linear),
                method=self.solver,
                noise=self.noise,
                saturation=level,
                mask=self.mask,
                channels=self.channels or ("independent" if picture.independent else None),
                progress=lambda done, total: advance((number + done / total) / count),
            )
            advance((number + 1) / count)
            pixels = files.from_linear(np.asarray(result.image) / white) * white if linear else np.asarray(result.image)
            return dataclasses.replace(page, pixels=pixels), self._findings(result)

        # Large pages overlap their own tiles.
        each = overlapped if count > 1 and picture.pages[0].pixels.size < 1e6 else map
        pages, planes = zip(*each(restore_page, range(count)), strict=True)
        return dataclasses.replace(picture, pages=list(pages)), planes[0] | {"planes": planes if count > 1 else []}

    def _findings(self, result: Result) -> dict[str, Any]:
        kernel = np.asarray(result.psf.kernels if isinstance(result.psf, PSFGrid) else result.psf)
        psf = {"estimated": self.psf is None, "shape": kernel.shape}
        return {
            "noise": np.asarray(result.noise).tolist(),
            "psf": psf | ({"values": kernel.astype(float).round(7).tolist()} if self.psf is None else {}),
            "examples": [
                {"file": str(self.examples[use.index]), "coverage": use.coverage, "note": use.note}
                for use in result.examples
            ],
            "notes": list(result.notes),
        }


def describe(record: dict[str, Any]) -> Iterator[str]:
    """A finished job's record as lines for a person."""
    noise = ", ".join(f"{level:.3g}" for level in np.ravel(record["noise"]))
    psf = "×".join(map(str, record["psf"]["shape"])) + (" estimated" if record["psf"]["estimated"] else " given")
    yield f"{record['input']} -> {record['output']}: noise {noise}, PSF {psf}, {record['seconds']:.1f} s"
    for note in record["notes"]:
        yield f"  {note}"
    if record["planes"]:
        yield f"  {len(record['planes'])} planes were restored, each on its own; these figures are the first one's"
    for use in record["examples"]:
        if use["coverage"]:
            yield f"  example {use['file']} helped over {use['coverage']:.0%} of the frame"
        elif use["note"] != "others match better":
            yield f"  example {use['file']} was skipped: {use['note']}"
    if record["clipped_pixels"]:
        yield f"  {record['clipped_pixels']:,} pixels were clipped; --depth float with a .tif keeps them"
