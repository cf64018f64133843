"""Restored pages wait on the disk, because they are made a volume at a time and written in the file's own order."""

import dataclasses
import tempfile
import threading
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ._pages import Lazy
from ._picture import Page

_NOTHING = np.empty((0, 0))


class _Place(NamedTuple):
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype


class Spool:
    """Takes a new page for each of `originals`, in any order and from any thread.

    If those are read as they are needed, these go to a file in `folder` that has no name and ends with the process.
    """

    def __init__(self, originals: Sequence[Page], folder: Path | None = None) -> None:
        self._kinds = originals.kinds if isinstance(originals, Lazy) else None
        self._folder, self._lock = folder, threading.Lock()
        self._pages: dict[int, Page] = {}
        self._places: dict[int, dict[str, _Place]] = {}
        if self._kinds is not None:
            self._file = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115
            weakref.finalize(self, self._file.close)

    def put(self, number: int, page: Page) -> None:
        if self._kinds is not None:
            arrays = {"pixels": page.pixels, "alpha": page.alpha}
            self._places[number] = {name: self._append(array) for name, array in arrays.items() if array is not None}
            page = dataclasses.replace(page, pixels=_NOTHING, alpha=None)
        self._pages[number] = page

    def pages(self) -> Sequence[Page]:
        if self._kinds is None:
            return [self._pages[number] for number in range(len(self._pages))]
        return Lazy(self._page, self._kinds)

    def _append(self, array: np.ndarray) -> _Place:
        rest = np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
        with self._lock:
            place = _Place(self._file.seek(0, 2), array.shape, array.dtype)
            try:
                while rest:
                    rest = rest[self._file.write(rest) :]
            except OSError as error:
                folder = self._folder or tempfile.gettempdir()
                raise ValueError(f"cannot keep the restored planes in {folder}: {error.strerror}") from error
        return place

    def _page(self, number: int) -> Page:
        arrays = {name: self._read(place) for name, place in self._places[number].items()}
        return dataclasses.replace(self._pages[number], **arrays)

    def _read(self, place: _Place) -> np.ndarray:
        with self._lock:
            self._file.seek(place.offset)
            return np.fromfile(self._file, place.dtype, int(np.prod(place.shape))).reshape(place.shape)
