"""The `train` commands: read the pictures, keep checkpoints beside the output, and save the model."""

import contextlib
import dataclasses
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from .. import files, training
from ..pipeline import load
from ..priors import DirectNetwork, PatchShape
from ..solvers import GradNet, GradNetParameters, Unrolled, UnrolledVolume
from ..storage import save
from . import _runtime
from ._options import check_replaceable
from ._terminal import Report, progress_bar, say


@dataclasses.dataclass
class Run:
    pictures: list[np.ndarray]
    output: Path
    checkpoints: Path
    report: Report
    losses: list[float] = dataclasses.field(default_factory=list)

    def gmm(self, width: int, layers: int, components: int, patches: int, steps: int, seed: int) -> None:
        settings = {"components": components, "patches": patches, "steps": steps, "seed": seed}
        save(self.output, training.train_gmm(self.pictures, PatchShape(width, layers), announce=say, **settings))

    def gradnet(self, greedy_steps: int, steps: int, stages: int, start: str | None, seed: int) -> None:
        first = _starting_model(start, GradNet().parameters) or GradNetParameters(stages=stages)
        settings = {"greedy_steps": greedy_steps, "joint_steps": steps, "start": first, "seed": seed}
        save(
            self.output,
            training.train_gradnet(self.pictures, checkpoints=self.checkpoints, progress=self._step, **settings),
        )

    def unrolled(self, steps: int, start: str | None, add_blocks: int, rate: float | None, seed: int) -> None:
        first = _starting_model(start, Unrolled().network)
        settings = {"steps": steps, "start": first, "add_blocks": add_blocks, "rate": rate, "seed": seed}
        checkpoint = self.checkpoints / "unrolled.npz"
        save(
            self.output, training.train_unrolled(self.pictures, checkpoint=checkpoint, progress=self._step, **settings)
        )

    def direct(self, steps: int, start: str | None, rate: float | None, seed: int) -> None:
        settings = {
            "steps": steps,
            "start": _starting_model(start, DirectNetwork.shipped()),
            "rate": rate,
            "seed": seed,
        }
        save(
            self.output,
            training.train_direct(self.pictures, checkpoints=self.checkpoints, progress=self._step, **settings),
        )

    def volume(self, steps: int, start: str | None, rate: float | None, seed: int) -> None:
        settings = {
            "steps": steps,
            "start": _starting_model(start, UnrolledVolume().network),
            "rate": rate,
            "seed": seed,
        }
        checkpoint = self.checkpoints / "volume.npz"
        save(self.output, training.train_volume(checkpoint=checkpoint, progress=self._step, **settings))

    def _step(self, done: int, total: int, loss: float) -> None:
        self.losses = [*self.losses[-249:], loss]
        label = f"step {done:,} of {total:,}, {-np.mean(self.losses):.2f} dB"
        self.report(done, total, label)
        if not sys.stderr.isatty() and (done % 250 == 0 or done == total):
            say(label)


@contextlib.contextmanager
def session(paths: list[Path], output: Path, force: bool) -> Iterator[Run]:
    check_replaceable(output, force)
    files.check_folder(output)
    _runtime.start()
    pictures = [_as_rgb(page, path) for path in files.list_pictures(paths) for page in files.read_picture(path).pages]
    checkpoints = output.with_name(output.name + ".checkpoint")
    checkpoints.mkdir(exist_ok=True)
    with progress_bar() as report:
        yield Run(pictures, output, checkpoints, report)
    shutil.rmtree(checkpoints)
    say(f"Wrote {output}")


def _starting_model(start: str | None, shipped: Any) -> Any:
    if start in (None, "shipped"):
        return start and shipped
    model = load(start)
    if type(model) is not type(shipped):
        raise ValueError(f"{start} holds a {type(model).__name__}, but this command trains a {type(shipped).__name__}")
    return model


def _as_rgb(page: files.Page, path: Path) -> np.ndarray:
    """8-bit pictures stay as they are, which saves memory. Deeper ones seldom fill their range, so they are scaled."""
    pixels = np.atleast_3d(files.without_inks(page).pixels)
    if pixels.ndim != 3 or min(pixels.shape[:2]) < 32:
        raise ValueError(f"{path}: pixels of shape {page.pixels.shape} are not a picture of 32×32 or more")
    pixels = pixels[..., : 3 if pixels.shape[2] == 3 else 1]
    if pixels.dtype != np.uint8:
        pixels = np.nan_to_num(pixels.astype(np.float32), posinf=0, neginf=0)
        low, high = np.quantile(pixels, [0.001, 0.999]).astype(np.float32)
        pixels = (pixels - low) / (high - low or 1)
    return np.broadcast_to(pixels, (*pixels.shape[:2], 3))
