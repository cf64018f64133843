"""What became of each file of a batch, as lines for a person, JSON and a page. It can be closed at any moment."""

import collections
import json
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from .. import files
from ..pipeline import Result
from ._errors import explain
from ._findings import describe, outcome_of
from ._plan import Job, Plan
from ._terminal import say

_ALWAYS_COUNTED = ("restored", "unchanged", "doubtful", "skipped", "failed")


class BatchReport:
    def __init__(self, plan: Plan, page: Path | None = None) -> None:
        self._page, self._previews = page, {}
        self._plan, self._lock, self._closed = plan, threading.Lock(), False
        self._records: dict[Job, dict[str, Any]] = {
            job: {"input": str(job.source), "output": str(job.target), "status": "not reached"} for job in plan.jobs
        }

    @property
    def succeeded(self) -> bool:
        return all(record["status"] in ("done", "skipped") for record in self._records.values())

    def start(self, job: Job) -> None:
        """From here on a report must call the job interrupted, until it is told otherwise."""
        self._update(job, {"status": "interrupted"}, [])

    def skip(self, job: Job) -> None:
        self._update(job, {"status": "skipped"}, [])

    def finish(self, job: Job, findings: dict[str, Any]) -> None:
        record = self._records[job] | findings | {"status": "done"}
        self._update(job, record, list(describe(record)))

    def show(
        self, job: Job, picture: files.Picture, page: files.Page, values: np.ndarray, result: Result, volume: bool
    ) -> None:
        """The first page or volume of a file stands for it."""
        if self._page is not None and job not in self._previews:
            from ._previews import preview

            try:
                self._previews[job] = preview(picture, page, values, result, volume, len(self._records))
            # The restoration is worth more than its preview.
            except Exception as error:
                self._previews[job] = None
                say(f"{job.source}: it has no preview in the report: {explain(error)}")

    def fail(self, job: Job, error: BaseException) -> None:
        message = explain(error)
        if not message.startswith((f"{job.source}:", f"{job.target}:")):
            message = f"{job.source}: {message}"
        self._update(job, {"status": "failed", "error": message}, [f"jaxdeblur: {message}"])

    def close(self, *, as_json: bool) -> None:
        """Print the summary and the JSON. Threads that are still at work add nothing after this."""
        with self._lock:
            self._closed = True
        for line in self._summary():
            say(line)
        if as_json:
            print(json.dumps(list(self._records.values()), indent=1), flush=True)
        # A run that stopped at its options, or had nothing left to do, must not replace an earlier run's page.
        if self._page is not None and any(
            r["status"] not in ("not reached", "skipped") for r in self._records.values()
        ):
            from ._page import write_page

            write_page(
                self._page, [record | {"preview": self._previews.get(job)} for job, record in self._records.items()]
            )
            say(f"The report is {self._page}")

    def _update(self, job: Job, changes: dict[str, Any], lines: list[str]) -> None:
        with self._lock:
            if not self._closed:
                self._records[job] |= changes
                for line in lines:
                    say(line)

    def _summary(self) -> Iterator[str]:
        outcomes: dict[str, list[str]] = {name: [] for name in _ALWAYS_COUNTED}
        for record in self._records.values():
            outcome = outcome_of(record)
            outcomes.setdefault(outcome, []).append(record["input"])
        # A lone file has had its line already, and a command that fails says one line only.
        lone = len(self._records) == 1 and not self._plan.left_out and len(outcomes) == len(_ALWAYS_COUNTED)
        if lone and (self._plan.folder is None or outcomes["failed"]):
            return
        reasons = collections.defaultdict(list)
        for path, reason in self._plan.left_out:
            reasons[reason].append(str(path))
            outcomes["skipped"].append(str(path))
        for reason, names in reasons.items():
            yield f"Skipped ({reason}): {', '.join(names)}"
        # In a long run, these files' own lines have scrolled away.
        for outcome in "doubtful", "failed", "interrupted":
            if outcomes.get(outcome):
                yield f"{outcome.capitalize()}: {', '.join(outcomes[outcome])}"
        yield ", ".join(f"{len(names)} {outcome}" for outcome, names in outcomes.items())
