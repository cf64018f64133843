"""Keeping NumPy's BLAS off the cores that XLA needs."""

import contextlib
import functools
import threading
from collections.abc import Iterator

import threadpoolctl

_lock, _limit, _callers = threading.Lock(), contextlib.ExitStack(), 0
_controller = functools.cache(threadpoolctl.ThreadpoolController)


@contextlib.contextmanager
def without_blas_threads() -> Iterator[None]:
    """After even a small product, OpenBLAS's threads spin for a tenth of a second, and slow the solve that follows.

    The setting belongs to the whole process, so the last of any callers that overlap is the one to put it back.
    """
    global _callers
    with _lock:
        if not _callers:
            _limit.enter_context(_controller().limit(limits=1, user_api="blas"))
        _callers += 1
    try:
        yield
    finally:
        with _lock:
            _callers -= 1
            if not _callers:
                _limit.close()
