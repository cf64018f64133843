"""Many files in, many out. Reading and writing overlap with computing, and no file's fault reaches another.

The work is done in other threads, because Python acts on a signal only in the main one, and only between calls into
XLA or a codec, which can take minutes.
"""

import contextlib
import dataclasses
import functools
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

from .. import files
from . import _signals
from ._plan import Job, Plan
from ._report import BatchReport
from ._restoring import Settings
from ._terminal import Report, progress_bar, say

_POLL = 0.1
_GRACE = 2.0
"""Seconds that an interrupted run gives a finished picture to reach the disk."""


def run(plan: Plan, set_up: Callable[[], Settings], *, json: bool, page: Path | None = None) -> bool:
    """Do every job, whatever becomes of the others. Returns whether all succeeded. Signals must be deferred."""
    report, worker = BatchReport(plan, page), ThreadPoolExecutor(1)
    try:
        with progress_bar() as progress:
            batch = _Batch(plan, report, progress)
            working = worker.submit(batch.work, set_up)
            try:
                while not wait([working], _POLL).done:
                    if _signals.received():
                        raise KeyboardInterrupt
                working.result()
            except KeyboardInterrupt:
                batch.stop()
                raise
    except KeyboardInterrupt:
        report.close(as_json=json)
        raise
    finally:
        worker.shutdown(wait=False)
    report.close(as_json=json)
    return report.succeeded


class _Batch:
    def __init__(self, plan: Plan, report: BatchReport, progress: Report) -> None:
        self.plan, self.report, self.progress = plan, report, progress
        self.stopping = threading.Event()
        self.writing: list[Future[None]] = []

    def work(self, set_up: Callable[[], Settings]) -> None:
        self.progress(0, 1, "Starting")
        settings, jobs = set_up(), self._wanted_jobs()
        with ThreadPoolExecutor(1) as reader, ThreadPoolExecutor(1) as writer:
            reads = (reader.submit(files.read_picture, job.source) for job in jobs)
            upcoming = next(reads, None)
            for number, job in enumerate(jobs):
                self._check_running()
                reading, upcoming = upcoming, next(reads, None)
                assert reading is not None
                self.report.start(job)
                with self._contained(job):
                    self._restore(job, reading, settings, writer, self._progress_of(job, number, len(jobs)))

    def stop(self) -> None:
        self.stopping.set()
        if wait(self.writing, _GRACE).not_done:
            files.discard_unfinished()
            # The file may have been moved into place just before, and then the report must say so.
            wait(self.writing, _POLL)

    def _wanted_jobs(self) -> list[Job]:
        jobs = []
        for job in self.plan.jobs:
            if self.plan.wanted(job):
                jobs.append(job)
            else:
                self.report.skip(job)
        self._check_running()
        self.plan.prepare(jobs)
        if skipped := len(self.plan.jobs) - len(jobs):
            say(f"Skipping {skipped} of {len(self.plan.jobs)} pictures, whose outputs exist")
        return jobs

    def _progress_of(self, job: Job, number: int, count: int) -> Callable[[float, str], None]:
        name = job.source.name + (f" ({number + 1} of {count})" if count > 1 else "")

        def advance(share: float, stage: str) -> None:
            self._check_running()
            self.progress(number + share, count, f"{name}, {stage}")

        return advance

    def _restore(
        self,
        job: Job,
        reading: Future[files.Picture],
        settings: Settings,
        writer: ThreadPoolExecutor,
        advance: Callable[[float, str], None],
    ) -> None:
        began = time.perf_counter()
        advance(0, "reading")
        picture = settings.arranged(reading.result())
        settings = dataclasses.replace(settings, show=functools.partial(self.report.show, job, picture))
        depth = settings.depth_for(job.target, picture)
        files.check_writable(job.target, picture, depth)
        advance(0, "estimating the PSF" if settings.psf is None else "restoring")
        if job.burst:
            from ._burst import restore_burst

            picture, findings = restore_burst(settings, picture, job.burst, lambda share: advance(share, "restoring"))
        else:
            picture, findings = settings.restore(picture, lambda share: advance(share, "restoring"), job.target.parent)
        if depth != settings.depth and picture.unchanged:
            depth = settings.depth
        elif depth != settings.depth:
            findings["notes"].append("Written as float32 in the input's units, so that no peak is clipped.")
        # One picture at most waits to be written, which bounds the memory.
        for previous in self.writing:
            previous.result()
        advance(1, "writing")
        self.writing = [writer.submit(self._write, job, picture, depth, findings, began)]

    def _write(
        self, job: Job, picture: files.Picture, depth: files.Depth | None, findings: dict[str, Any], began: float
    ) -> None:
        with self._contained(job):
            # Hours may have passed since the plan was checked, and someone else may have written the file.
            if not self.plan.wanted(job):
                return self.report.skip(job)
            written = files.write_picture(job.target, picture, depth)
            seconds = round(time.perf_counter() - began, 3)
            notes = [*findings["notes"], *written.notes]
            self.report.finish(job, findings | {"notes": notes, "clipped_pixels": written.clipped, "seconds": seconds})

    def _check_running(self) -> None:
        if self.stopping.is_set() or _signals.received():
            raise KeyboardInterrupt

    @contextlib.contextmanager
    def _contained(self, job: Job) -> Iterator[None]:
        try:
            yield
        except KeyboardInterrupt:
            raise
        # Not only Exception: a panic in a Rust library, or a library's sys.exit, is one file's fault too.
        except BaseException as error:
            if not self.stopping.is_set():
                self.report.fail(job, error)
