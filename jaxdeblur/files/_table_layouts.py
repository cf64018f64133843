"""Telling a PSF's values from the positions that a table may hold beside them."""

import re

import numpy as np

_DOWN, _ACROSS = ("y", "dy", "row", "r", "i"), ("x", "dx", "column", "col", "c", "j")
_LONG = 5
"""This many evenly spaced numbers along a PSF's edge are no accident."""


def is_axis(values: np.ndarray) -> bool:
    """Whether `values` are evenly spaced, but for the rounding of their digits."""
    steps = np.diff(values)
    return len(steps) > 0 and steps[0] != 0 and np.allclose(steps, steps[0], rtol=0.02, atol=0)


def names_axes(heading: list[str]) -> bool:
    return all(_place(heading, names) is not None for names in (_DOWN, _ACROSS))


def pivoted(table: np.ndarray, heading: list[str]) -> np.ndarray:
    """The matrix of a table that lists one pixel a line. As in a picture, y counts downwards."""
    places = [_place(heading, names) or 0 for names in (_DOWN, _ACROSS)]
    values = np.delete(table, places, 1)
    if values.shape[1] != 1:
        raise ValueError(f"it lists pixels under {', '.join(heading)}; keep x, y and one column of values")
    (ys, rows), (xs, columns) = (np.unique(table[:, place], return_inverse=True) for place in places)
    if not _is_whole_grid(table[:, places]):
        raise ValueError(
            f"its {len(table)} lines do not give each pixel of an even {len(ys)}×{len(xs)} grid once; "
            "list the zeros too, or save a matrix"
        )
    matrix = np.empty((len(ys), len(xs)))
    matrix[rows, columns] = values[:, 0]
    return matrix


def lists_pixels(table: np.ndarray) -> bool:
    """Whether the first columns look like coordinates. With no heading, nothing says which of them runs across."""
    if not 2 <= table.shape[1] < len(table) or table.shape[1] > 5:
        return False
    pairs = table[:, :2]
    if _is_whole_grid(pairs) and np.ptp(pairs, axis=0).all():
        return True
    # A list that leaves out the zeros, or that has a third coordinate, is still in order.
    whole = table[:, :-1] if table.shape[1] > 3 and (table[:, :-1] % 1 == 0).all() else pairs
    ordered = any((np.diff(column) >= 0).all() and np.ptp(column) > 0 for column in whole.T)
    distinct = len(np.unique(whole, axis=0)) == len(table)
    return len(table) >= _LONG and ordered and distinct and bool((whole % 1 == 0).all())


def without_indices(table: np.ndarray, line: int, *, row: bool, column: bool) -> np.ndarray:
    """Drop a first `row` or `column` that can only be positions, and refuse one that may be. `line` is the row's."""
    top = int(row and len(table) > 1 and _may_be_positions(table[0]))
    left = int(column and table.shape[1] > 1 and _may_be_positions(table[:, 0]))
    # Where both are positions, the corner belongs to neither.
    if row and column and _may_be_positions(table[0, 1:]) and _may_be_positions(table[1:, 0]):
        top = left = 1
    rest = table[top:, left:]
    edges = {f"line {line}": table[0, left:]} if top else {}
    edges |= {"the first column": table[top:, 0]} if left else {}
    if min(rest.shape) > 1 and all(_cannot_be_values(edge, rest) for edge in edges.values()):
        return rest
    # Any three small numbers may count by chance, and a PSF is seldom smaller than this.
    if not edges or (table.shape == (3, 3) and rest.max() >= max(edge.max() for edge in edges.values())):
        return table
    name, edge = next(iter(edges.items()))
    raise ValueError(
        f"{name} runs evenly from {edge[0]:g} to {edge[-1]:g}, so it may be labels or values; "
        "delete it if it is labels, or else save the PSF as .npy or as a picture"
    )


def _place(heading: list[str], names: tuple[str, ...]) -> int | None:
    """The one column with such a name. A unit may follow, as in "x (µm)" or "x_px", but not a number, as in "x_1"."""
    words = [re.split(r"[\s_(\[]+(?![\d_\s])", name.lower())[0] for name in heading]
    return next((words.index(name) for name in names if words.count(name) == 1), None)


def _is_whole_grid(pairs: np.ndarray) -> bool:
    axes = [np.unique(column) for column in pairs.T]
    once = len(np.unique(pairs, axis=0)) == len(pairs) == len(axes[0]) * len(axes[1])
    return once and all(len(axis) == 1 or is_axis(axis) for axis in axes)


def _may_be_positions(edge: np.ndarray) -> bool:
    if len(edge) < 3 or not is_axis(edge):
        return False
    return len(edge) >= _LONG or _is_centred(edge) or (edge[0] in (0, 1) and edge[1] - edge[0] == 1)


def _is_centred(edge: np.ndarray) -> bool:
    return bool(edge.min() < 0 and abs(edge[0] + edge[-1]) <= abs(edge[1] - edge[0]))


def _cannot_be_values(edge: np.ndarray, rest: np.ndarray) -> bool:
    """Light is not negative, and a PSF that is normalised to its sum or its peak has no count along its edge."""
    if _is_centred(edge):
        return bool(rest.min() > edge.min() / 2)
    normalised = abs(rest.sum() - 1) < 0.01 or (len(edge) >= _LONG - 1 and rest.max() <= 1)
    return bool(edge.max() >= 2 and normalised and (rest % 1).any())
