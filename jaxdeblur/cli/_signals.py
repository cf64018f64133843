"""Ending promptly and tidily on Ctrl-C, a polite kill or a closed terminal."""

import contextlib
import os
import signal
import sys
import time
from collections.abc import Iterator
from types import FrameType

_PATIENCE = 5.0
"""Seconds after which a second signal ends the process at once. `timeout` and its like send two together."""

_number = 0
_time = 0.0
_deferring = False


def install() -> None:
    """Make each of these signals unwind as Ctrl-C does, unless it is ignored, as under `nohup`."""
    for name in "SIGINT", "SIGTERM", "SIGHUP":
        number = getattr(signal, name, None)
        if number is not None and signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _handle)


def received() -> bool:
    return bool(_number)


@contextlib.contextmanager
def deferred() -> Iterator[None]:
    """Within this block a signal raises nothing, so the block must watch `received`."""
    global _deferring
    _deferring = True
    try:
        yield
    finally:
        _deferring = False


def exit_if_received() -> None:
    """End with the shell's status for the signal. A normal exit would wait for threads that are inside XLA."""
    if _number:
        for stream in sys.stdout, sys.stderr:
            with contextlib.suppress(OSError, AttributeError):
                stream.flush()
        os._exit(128 + _number)


def _handle(number: int, _: FrameType | None) -> None:
    global _number, _time
    if not _number:
        _number, _time = number, time.monotonic()
        if not _deferring:
            raise KeyboardInterrupt
    elif time.monotonic() - _time > _PATIENCE:
        os._exit(128 + number)
