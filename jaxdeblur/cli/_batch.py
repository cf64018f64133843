"""Many files in, many out: names are settled first, and reading and writing overlap with computing."""

import json as json_format
import time
import unicodedata
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from .. import files
from ._restoring import Settings, check_replaceable, describe
from ._terminal import progress_bar, say


class Job(NamedTuple):
    source: Path
    target: Path
    done: bool = False


def plan(
    inputs: Sequence[Path],
    output: Path,
    *,
    suffix: str | None,
    force: bool,
    skip_existing: bool,
    share: tuple[int, int],
) -> list[Job]:
    """This process's `share` of the jobs. Whatever can be refused before any work is refused here."""
    sources = files.list_pictures(inputs)
    named_file = output.suffix.lower() in files.READABLE and not output.is_dir()
    if len(inputs) > 1 or inputs[0].is_dir() or output.is_dir() or not output.suffix:
        if named_file and len(sources) > 1:
            raise ValueError(f"{output}: {len(sources)} pictures need a folder to go to, not one file")
        targets = [output if named_file else output / _name_for(source, suffix) for source in sources]
    else:
        targets = [output]
    claimed: dict[str, Path] = {}
    for source, target in zip(sources, targets, strict=True):
        # Names that differ only in case or in Unicode form are one file on macOS and Windows.
        key = unicodedata.normalize("NFC", target.name).casefold()
        if key in claimed:
            raise ValueError(f"{claimed[key]} and {source} would both be written to {target}; rename one")
        claimed[key] = source
    if targets[0] != output:
        output.mkdir(parents=True, exist_ok=True)
    jobs = []
    for source, target in list(zip(sources, targets, strict=True))[share[0] :: share[1]]:
        done = skip_existing and target.exists() and not (source.exists() and target.samefile(source))
        if not done:
            check_replaceable(target, force)
            files.check_writable(target)
        jobs.append(Job(source, target, done))
    return jobs


def _name_for(source: Path, suffix: str | None) -> str:
    if suffix is not None:
        return f"{source.stem}.{suffix.lstrip('.')}"
    return source.name if source.suffix.lower() in files.WRITABLE else f"{source.stem}.tif"


def run(jobs: Sequence[Job], settings: Settings, *, json: bool) -> bool:
    """Do every job, whatever becomes of the others. Returns whether all succeeded."""
    records: dict[Job, dict[str, Any]] = {
        job: {"input": str(job.source), "output": str(job.target), "status": "skipped"} for job in jobs
    }
    waiting = [job for job in jobs if not job.done]
    if len(waiting) < len(jobs):
        say(f"Skipping {len(jobs) - len(waiting)} of {len(jobs)} pictures, whose outputs exist")

    def fail(job: Job, error: Exception) -> None:
        message = str(error) if str(error).startswith((str(job.source), str(job.target))) else f"{job.source}: {error}"
        records[job] |= {"status": "failed", "error": message}
        say(f"jaxdeblur: {message}")

    def write(job: Job, picture: files.Picture, began: float) -> None:
        try:
            clipped = files.write_picture(job.target, picture, settings.depth)
        except ValueError as error:
            return fail(job, error)
        records[job] |= {"status": "done", "clipped_pixels": clipped, "seconds": round(time.perf_counter() - began, 3)}
        for line in describe(records[job]):
            say(line)

    with ThreadPoolExecutor(1) as reader, ThreadPoolExecutor(1) as writer, progress_bar() as report:
        reads = (reader.submit(files.read_picture, job.source) for job in waiting)
        upcoming = next(reads, None)
        writing: Future[None] | None = None
        for number, job in enumerate(waiting):
            reading, upcoming = upcoming, next(reads, None)
            assert reading is not None

            def advance(share: float, number: int = number, job: Job = job) -> None:
                report(number + share, len(waiting), job.source.name)

            advance(0)
            began = time.perf_counter()
            try:
                picture = reading.result()
                files.check_writable(job.target, picture, settings.depth)
                picture, findings = settings.restore(picture, advance)
            except (ValueError, OSError, MemoryError) as error:
                fail(job, error)
                continue
            records[job] |= findings
            # One picture at most waits to be written, which bounds the memory.
            if writing is not None:
                writing.result()
            writing = writer.submit(write, job, picture, began)
        if writing is not None:
            writing.result()
    if json:
        print(json_format.dumps(list(records.values()), indent=1))
    return all(record["status"] != "failed" for record in records.values())
