"""What the scripts share besides their cases: arguments, tables and timing."""

import argparse
import time
from collections.abc import Callable
from pathlib import Path

import jax
import numpy as np


def parser(description: str | None, *, data: bool = True) -> argparse.ArgumentParser:
    result = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    if data:
        result.add_argument("--data", type=Path, required=True, help="the data sets; see docs/benchmarks.md")
    result.add_argument("--output", type=Path, default=Path("results"), help="the folder for tables and pictures")
    return result


def run_parts(arguments: argparse.ArgumentParser, *parts: Callable[[argparse.Namespace], None]) -> None:
    """Run those of a script's `parts` that --parts names."""
    by_name = {part.__name__: part for part in parts}
    arguments.add_argument("--parts", nargs="+", choices=by_name, default=list(by_name))
    args = arguments.parse_args()
    args.output.mkdir(parents=True, exist_ok=True)
    for name in args.parts:
        by_name[name](args)


class Table:
    """Prints Markdown rows as they come, and keeps the file up to date."""

    def __init__(self, path: Path, *columns: str) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("", encoding="utf-8")
        self.path = path
        self.add(*columns)
        self.add(*["---"] * len(columns))

    def add(self, *cells: object) -> None:
        texts = (f"{cell:.2f}" if isinstance(cell, float | np.floating) else str(cell) for cell in cells)
        line = f"| {' | '.join(texts)} |"
        print(line, flush=True)
        with self.path.open("a", encoding="utf-8") as file:
            print(line, file=file)


def read_table(path: Path) -> list[list[str]]:
    """The rows of a file that `Table` wrote."""
    lines = path.read_text(encoding="utf-8").splitlines()[2:]
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]


def timed(*jobs: Callable[[], object], rounds: int = 1) -> np.ndarray:
    """Each job's best time in seconds. The jobs take turns, so that a busy spell slows them all."""
    seconds = np.empty((rounds, len(jobs)))
    for index in np.ndindex(seconds.shape):
        began = time.perf_counter()
        jax.block_until_ready(jobs[index[1]]())
        seconds[index] = time.perf_counter() - began
    return seconds.min(0)


def race(*jobs: Callable[[], object], rounds: int = 3) -> tuple[np.ndarray, np.ndarray]:
    """Each job's first time, which includes compiling, and its best after that."""
    return timed(*jobs), timed(*jobs, rounds=rounds)
