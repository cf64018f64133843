"""The files of `--example`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .. import files
from ._views import curve_to_undo, in_light


class ExampleFiles(Sequence[np.ndarray]):
    """Example pictures that are read only when they are asked for, so that a large folder is never all in memory."""

    def __init__(self, paths: Sequence[Path], *, linear: bool = False, inks: bool = False) -> None:
        self.paths, self.linear, self.inks = paths, linear, inks

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: Any) -> Any:
        picture = files.read_picture(self.paths[index])
        # Beside a picture's stored values, a RAW example must keep its curve too.
        curve = curve_to_undo(picture, "linear") if self.linear else None
        page = picture.pages[0] if self.inks else files.without_inks(picture.pages[0], picture.metadata.icc)
        return in_light(page.pixels, page.white, curve)
