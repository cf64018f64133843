"""The options' text, checked and turned into values."""

import re
from pathlib import Path
from typing import Any

from ..sensor import Noise, Response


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


def checked_report(path: Path, outputs: Path | None, replace: bool, process: int, processes: int) -> Path:
    """Where this process writes its page. The folder of the `outputs` is yet to be made."""
    if path.suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"--report {path}: name an .html file")
    if not (path.parent.is_dir() or (outputs is not None and outputs.resolve() == path.parent.resolve())):
        raise ValueError(f"--report {path}: there is no folder {path.parent}")
    path = path.with_stem(f"{path.stem}-{process}") if processes > 1 else path
    check_replaceable(path, replace)
    return path
