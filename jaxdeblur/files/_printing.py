"""OpenEXR and LibRaw print their complaints from C, and have no switch for it."""

import contextlib
import io
import os
import re
import sys
import tempfile
import threading
from collections.abc import Iterator

_ERRORS = 2
_ONE_AT_A_TIME = threading.Lock()


class _OtherThreadsOutput(io.StringIO):
    """Standard output, less what this thread prints, which would spoil a report in JSON."""

    def __init__(self) -> None:
        super().__init__()
        self.output, self.thread = sys.stdout, threading.get_ident()

    def write(self, text: str) -> int:
        return len(text) if threading.get_ident() == self.thread else self.output.write(text)

    def flush(self) -> None:
        self.output.flush()


@contextlib.contextmanager
def complaints(prefix: bytes) -> Iterator[list[bytes]]:
    """Take the lines that start with `prefix` out of standard error. The list has them once the block ends.

    All threads share the descriptor, so whatever else is printed meanwhile is passed on afterwards.
    """
    found, line = [], re.compile(re.escape(prefix) + rb"([^\n]*)\n")
    with _ONE_AT_A_TIME, contextlib.redirect_stdout(_OtherThreadsOutput()), contextlib.ExitStack() as stack:
        caught = None
        # A full disk or a closed stream must not stop a file from being read.
        with contextlib.suppress(OSError):
            if sys.__stderr__ is not None:
                caught = stack.enter_context(tempfile.TemporaryFile()), stack.enter_context(open(os.dup(_ERRORS), "wb"))
        if caught is None:
            yield found
            return
        held, real = caught
        os.dup2(held.fileno(), _ERRORS)
        try:
            yield found
        finally:
            os.dup2(real.fileno(), _ERRORS)
            held.seek(0)
            found += line.findall(text := held.read())
            real.write(line.sub(b"", text))
