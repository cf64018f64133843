"""Messages and progress, on standard error. File names are shown as text, never as markup or control codes."""

import contextlib
import datetime
import sys
import threading
import time
from collections.abc import Callable, Iterator

Report = Callable[[float, float, str], None]
"""Takes the work done, the work in all, and a label."""

SHORTEST_SILENCE, LONGEST_SILENCE = 5.0, 60.0
"""Seconds between lines of progress in a log. They grow apart, so that a night's run does not flood it."""

_last_said = 0.0


def printable(text: str) -> str:
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def say(line: str) -> None:
    global _last_said
    _last_said = time.monotonic()
    # A closed pipe or a full log is no reason to stop the work.
    with contextlib.suppress(OSError):
        # In one write, or lines from two threads could mix.
        print(printable(line) + "\n", end="", file=sys.stderr, flush=True)


def progress_bar() -> contextlib.AbstractContextManager[Report]:
    """A bar on a terminal. Elsewhere, a line whenever nothing has been said for a while."""
    return _bar() if sys.stderr.isatty() else _lines()


@contextlib.contextmanager
def _bar() -> Iterator[Report]:
    from rich import console, progress

    columns = (
        progress.SpinnerColumn(),
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        progress.TimeRemainingColumn(),
    )
    terminal = console.Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)
    bar = progress.Progress(*columns, console=terminal, transient=True, speed_estimate_period=600)
    task = bar.add_task("", total=None)
    bar.start()
    try:
        yield lambda done, total, label: bar.update(task, completed=done, total=total, description=printable(label))
    finally:
        # The terminal may have been closed.
        with contextlib.suppress(OSError):
            bar.stop()


@contextlib.contextmanager
def _lines() -> Iterator[Report]:
    began, ended = time.monotonic(), threading.Event()
    share, label = 0.0, ""
    # The pace is measured from the first sign of progress, which leaves out compiling and estimating.
    first_share, first_time = 0.0, began

    def report(done: float, total: float, text: str) -> None:
        nonlocal share, label, first_share, first_time
        share, label = done / total, text
        if not first_share:
            first_share, first_time = share, time.monotonic()

    def watch() -> None:
        while not ended.wait(SHORTEST_SILENCE / 10):
            now = time.monotonic()
            silence = min(max((now - began) / 10, SHORTEST_SILENCE), LONGEST_SILENCE)
            if label and now - max(_last_said, began) >= silence:
                line = f"{label}: {share:.0%} after {_clock(now - began)}"
                if 1 > share > first_share > 0:
                    line += f", about {_clock((now - first_time) * (1 - share) / (share - first_share))} left"
                say(line)

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield report
    finally:
        ended.set()
        watcher.join()


def _clock(seconds: float) -> str:
    return str(datetime.timedelta(seconds=round(seconds)))
