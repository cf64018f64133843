"""The options' text, checked and turned into values."""

import itertools
import re
from pathlib import Path
from typing import Any

from .. import files
from ..sensor import Noise, Response
from ._runtime import Share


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


def checked_report(path: Path, outputs: Path | None, share: Share, *, force: bool, resume: bool) -> Path:
    """Where this process writes its page. The folder of the `outputs` is yet to be made."""
    if path.suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"--report {path}: name an .html file")
    if path.parent.is_dir():
        files.check_folder(path)
    elif outputs is None or not outputs.resolve().is_relative_to(path.parent.resolve()):
        raise ValueError(f"--report {path}: there is no folder {path.parent}")
    path = path.with_stem(f"{path.stem}-{share.process}") if share.processes > 1 else path
    if resume and path.exists():
        # The earlier page has the only previews of the pictures that are now skipped.
        names = (path.with_stem(f"{path.stem}-part{n}") for n in itertools.count(2))
        return next(name for name in names if not name.exists())
    check_replaceable(path, force)
    return path
