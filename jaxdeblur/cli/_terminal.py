"""Messages and progress, on standard error. File names are shown as text, never as markup or control codes."""

import contextlib
import sys
from collections.abc import Callable, Iterator

Report = Callable[[float, float, str], None]
"""Takes the work done, the work in all, and a label."""


def printable(text: str) -> str:
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def say(line: str) -> None:
    print(printable(line), file=sys.stderr, flush=True)


@contextlib.contextmanager
def progress_bar() -> Iterator[Report]:
    """A bar with the time left on a terminal, and nothing elsewhere."""
    if not sys.stderr.isatty():
        yield lambda done, total, label: None
        return
    from rich import console, progress

    columns = (
        progress.SpinnerColumn(),
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
    )
    terminal = console.Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)
    with progress.Progress(*columns, console=terminal, transient=True, speed_estimate_period=600) as bar:
        task = bar.add_task("", total=None)
        yield lambda done, total, label: bar.update(task, completed=done, total=total, description=printable(label))
