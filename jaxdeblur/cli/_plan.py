"""Which file goes where, settled before any work."""

import os
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from .. import files
from ..pipeline import MAX_FRAMES
from ..storage import PARTIAL
from ._options import check_replaceable
from ._runtime import Share


class Job(NamedTuple):
    source: Path
    target: Path
    burst: tuple[Path, ...] = ()
    """All the frames, if the source is the first of several."""


class Plan(NamedTuple):
    jobs: list[Job]
    folder: Path | None
    """Where the outputs go, unless one file was named."""
    left_out: list[tuple[Path, str]]
    """What else the input folders hold, and why it is no job."""
    force: bool
    skip_existing: bool

    def wanted(self, job: Job) -> bool:
        """False if the job is to be skipped. Raises if its output is in the way."""
        if not os.path.exists(job.target):
            return True
        if self.skip_existing and not (os.path.exists(job.source) and job.target.samefile(job.source)):
            return False
        check_replaceable(job.target, self.force)
        return True

    def prepare(self, jobs: Sequence[Job]) -> None:
        """Make the folder, and raise if no output can be written. If only some cannot, they fail in their turn."""
        if self.folder is not None:
            try:
                self.folder.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                raise ValueError(f"{self.folder}: cannot make this folder: {error.strerror}") from error
        first = None
        for job in jobs:
            try:
                return files.check_writable(job.target)
            except (ValueError, OSError) as error:
                first = first or error
        if first is not None:
            raise first


def make_plan(
    inputs: Sequence[Path],
    output: str,
    *,
    suffix: str | None,
    force: bool,
    skip_existing: bool,
    share: Share,
    burst: bool = False,
) -> Plan:
    """This process's share of the jobs. `output` is text, because a Path forgets the slash that marks a folder."""
    sources, place = files.list_pictures(inputs), Path(output)
    if burst and not 2 <= len(sources) <= MAX_FRAMES:
        raise ValueError(f"a burst has 2 to {MAX_FRAMES} frames, not {len(sources)}")
    frames, sources = (tuple(sources), sources[:1]) if burst else ((), sources)
    if files.suffix_of(place) == ".zarr":
        folder = None
    elif output.endswith(("/", os.sep)) or place.is_dir() or not place.suffix:
        folder = place
    elif files.suffix_of(place) in files.READABLE or (len(inputs) == 1 and not files.is_folder(inputs[0])):
        folder = None
    else:
        folder = place
    if folder is None and len(sources) > 1:
        raise ValueError(f"{place}: {len(sources)} pictures need a folder to go to, not one file")
    jobs = [
        Job(path, place if folder is None else folder / files.output_name(path, suffix), frames) for path in sources
    ]
    _check_distinct(jobs)
    left_out = list(_left_out(inputs, {*sources, *frames, place})) if share.process == 0 else []
    return Plan(jobs[share.process :: share.processes], folder, left_out, force, skip_existing)


def _check_distinct(jobs: Sequence[Job]) -> None:
    claimed: dict[str, Path] = {}
    for source, target, _ in jobs:
        # Names that differ only in case or in Unicode form are one file on macOS and Windows.
        key = unicodedata.normalize("NFC", target.name).casefold()
        if key in claimed:
            raise ValueError(f"{claimed[key]} and {source} would both be written to {target}; rename one")
        claimed[key] = source


def _left_out(inputs: Sequence[Path], used: set[Path]) -> Iterator[tuple[Path, str]]:
    used = used | set(inputs)
    for folder in filter(files.is_folder, inputs):
        for path in sorted(folder.iterdir()):
            if path in used or path.name.startswith(PARTIAL):
                continue
            if path.name.startswith("."):
                yield path, "hidden"
            elif os.path.isdir(path):
                yield path, "subfolder"
            elif not os.path.isfile(path):
                yield path, "broken link or special file"
            else:
                yield path, "not a known picture format"
