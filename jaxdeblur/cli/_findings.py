"""What was found in restoring a file, as a record for the report and as lines for a person."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..optics import as_psf
from ..pipeline import Result
from ..sensor import Noise


def findings_of(result: Result, examples: Sequence[Path], *, estimated: bool, volume: bool) -> dict[str, Any]:
    kernel, model = np.asarray(result.psf if volume else as_psf(result.psf).table), result.noise_model
    psf = {"estimated": estimated, "shape": kernel.shape, "error": np.asarray(result.psf_error).tolist()}
    return {
        "noise": np.asarray(result.noise).tolist(),
        "noise_model": {name: np.asarray(getattr(model, name)).tolist() for name in ("gain", "offset", "read")},
        "response": result.response,
        "psf": psf | ({"values": kernel.astype(float).round(7).tolist()} if estimated else {}),
        "volume": volume,
        "examples": [
            {"file": str(examples[use.index]), "coverage": use.coverage, "note": use.note} for use in result.examples
        ],
        "notes": list(result.notes),
        "verdict": "unchanged" if result.verdict == "sharp" else result.verdict,
    }


def left_unchanged(reason: str, *, estimated: bool, volume: bool) -> dict[str, Any]:
    none, notes = np.zeros(()), (f"Left unchanged: {reason}.",)
    result = Result(none, np.ones((1, 1)), none, Noise(), none, notes=notes, verdict="sharp")
    return findings_of(result, (), estimated=estimated, volume=volume)


def summary(planes: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """A file's findings: its first restored piece's, the worst verdict, and a note on each piece that was left."""
    if len(planes) == 1:
        return planes[0] | {"planes": []}
    first = next((plane for plane in planes if plane["verdict"] != "unchanged"), planes[0])
    verdict = next(v for v in ("doubtful", "restored", "unchanged") if any(plane["verdict"] == v for plane in planes))
    odd: dict[str, list[str]] = {}
    for number, plane in enumerate(planes, 1):
        for note in plane["notes"] if plane["verdict"] != first["verdict"] else ():
            odd.setdefault(note, []).append(str(number))
    word = "Volume" if first["volume"] else "Plane"
    notes = [f"{word}{'s' * (len(numbers) > 1)} {', '.join(numbers)}: {note}" for note, numbers in odd.items()]
    return first | {"verdict": verdict, "notes": [*first["notes"], *notes], "planes": list(planes)}


def outcome_of(record: dict[str, Any]) -> str:
    return record.get("verdict", "restored") if record["status"] == "done" else record["status"]


def describe(record: dict[str, Any]) -> Iterator[str]:
    """A finished job's record as lines for a person."""
    first, *rest = facts(record)
    yield f"{record['input']} -> {record['output']}: {first}"
    yield from (f"  {line}" for line in rest)


def facts(record: dict[str, Any]) -> Iterator[str]:
    noise = ", ".join(f"{level:.3g}" for level in np.ravel(record["noise"]))
    psf = "×".join(map(str, record["psf"]["shape"])) + (" estimated" if record["psf"]["estimated"] else " given")
    yield f"noise {noise}, PSF {psf}, {record['seconds']:.1f} s"
    yield from record["notes"]
    if restored := sum(plane["verdict"] != "unchanged" for plane in record["planes"]):
        pieces = "volumes" if record["volume"] else "planes"
        yield f"{restored} {pieces} were restored, each on its own; these figures are the first one's"
    for use in record.get("frames", ()):
        if not use["coverage"]:
            yield f"frame {use['file']} was left out: {use['note']}"
    for use in record["examples"]:
        if use["coverage"]:
            yield f"example {use['file']} helped over {use['coverage']:.0%} of the frame"
        elif use["note"] != "others match better":
            yield f"example {use['file']} was skipped: {use['note']}"
