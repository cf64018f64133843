"""A TIFF directory's planes, decoded when they are asked for."""

import contextlib
import threading
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import tifffile

from ._pages import Lazy


class Decoder:
    """The file is open only while a plane is read, so that it can be replaced, and is never left open."""

    def __init__(self, file: tifffile.TiffFile) -> None:
        self._file, self._lock = file, threading.Lock()
        self._last: tuple[int, np.ndarray] | None = None

    def planes(self, page: Any) -> Sequence[np.ndarray]:
        """Each (H, W, samples). Only the directory's place is remembered, since there may be very many."""
        return _Planes(self, page.offset, page.imagedepth)

    def run_of_planes(self, page: Any, start: int, count: int) -> Sequence[np.ndarray]:
        """Planes like `page`'s that lie end to end from `start`, with no directories of their own."""
        if start + count * page.nbytes > self._file.filehandle.size:
            raise ValueError("it is truncated: planes are missing")

        def load(number: int) -> np.ndarray:
            with self._opened_at(start + number * page.nbytes) as handle:
                return _as_planes(handle.read_array(self._file.byteorder + page.dtype.char, page.size), page)[0]

        return Lazy(load, [None] * count)

    def decoded(self, offset: int) -> np.ndarray:
        with self._opened_at(offset):
            if self._last is None or self._last[0] != offset:
                page = tifffile.TiffPage(self._file, index=1)
                self._last = offset, _as_planes(page.asarray(), page)
            return self._last[1]

    @contextlib.contextmanager
    def _opened_at(self, offset: int) -> Iterator[tifffile.FileHandle]:
        with self._lock, contextlib.ExitStack() as stack:
            if (handle := self._file.filehandle).closed:
                handle.open()
                stack.callback(handle.close)
            handle.seek(offset)
            yield handle


class _Planes(Sequence[np.ndarray]):
    def __init__(self, decoder: Decoder, offset: int, count: int) -> None:
        self._decoder, self._offset, self._count = decoder, offset, count

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: Any) -> Any:
        return self._decoder.decoded(self._offset)[index]


def _as_planes(array: np.ndarray, page: Any) -> np.ndarray:
    """(planes, H, W, samples)."""
    separate, depth, height, width, together = page.shaped
    array = array.reshape(-1, separate, depth, height, width, together)
    return np.moveaxis(array, 1, -1).reshape(-1, height, width, separate * together)
