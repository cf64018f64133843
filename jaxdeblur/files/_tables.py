"""A table of numbers from text, as people type it and spreadsheets export it."""

import csv
import re
from typing import NamedTuple

import numpy as np

from ._table_layouts import is_axis, lists_pixels, names_axes, pivoted, without_indices

_COMMENT = re.compile(r"#(?![A-Z]+[/!?]).*")
"""Not a spreadsheet's #N/A or #DIV/0!, which must be refused."""
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_MISSING = re.compile(r"[-+]?(nan|inf|n/?a|null|#[A-Z]+[/!?]\S*)", re.IGNORECASE)
"""A row of these is a row of the table, and must not be skipped as a title."""
_INDEX_HEADINGS = ("", "index", "id", "row", "y", "unnamed: 0")


class _Row(NamedTuple):
    line: int
    cells: list[str]


def parse_table(text: str) -> np.ndarray:
    """Numbers between spaces, tabs, commas or semicolons: a matrix, or one pixel a line under headings x and y.

    Titles and labels are skipped. Numbers that may be labels or values are refused.
    """
    heading, rows = _rows(text)
    width = len(rows[-1].cells)
    has_axis = len(rows) > 2 and _is_heading(rows[0].cells, width)
    if has_axis:
        heading, rows = ["", *rows[0].cells[1 - width :]], rows[1:]
    labelled = _has_labels(heading, [row.cells[0] for row in rows], width)
    if has_axis and not labelled:
        raise ValueError(f"line {rows[0].line - 1} starts with no number; fill that cell, or delete a line of labels")
    if labelled:
        heading, rows = heading[1 - width :], [_Row(line, cells[1:]) for line, cells in rows]
    table = _numbers(rows, continental=";" in text.splitlines()[rows[0].line - 1])
    # A long title may name x and y too, above a matrix that is as wide as it has words.
    if len(heading) == table.shape[1] < max(len(table), 5) and names_axes(heading):
        return pivoted(table, heading)
    if lists_pixels(table):
        raise ValueError(
            "it seems to list one pixel a line; head its columns x,y,value or row,column,value, or save a matrix"
        )
    return without_indices(table, rows[0].line, row=not has_axis, column=not labelled)


def _rows(text: str) -> tuple[list[str], list[_Row]]:
    """The cells of the line above the numbers, and the rows from the first that is mostly numbers to the last."""
    raw = text.replace("−", "-").splitlines()
    lines = [(number, _COMMENT.sub("", line).strip(" []")) for number, line in enumerate(raw, 1)]
    lines = [(number, line) for number, line in lines if line.strip(' \t,;"')]
    words = [re.findall(r'[^\s,;"]+', line) for _, line in lines]
    numeric = [2 * sum(map(_is_value, line)) > len(line) for line in words]
    if not any(numeric):
        raise ValueError("it holds no rows of numbers")
    lines = lines[numeric.index(True) : len(lines) - numeric[::-1].index(True)]
    # NumPy writes a heading as a comment.
    above = [_cells(line.strip(" #")) for line in raw[: lines[0][0] - 1] if line.strip(' \t,;"#')]
    # A line of units may come between.
    heading = next(filter(names_axes, reversed(above[-2:])), above[-1] if above else [])
    return heading, [_Row(number, _cells(line)) for number, line in lines]


def _cells(line: str) -> list[str]:
    line = line.rstrip(" \t,;]")
    # Beside any other separator, a comma is a decimal mark.
    spaced = re.search(r"[^,\s]\s+[^,\s]", line) and not re.search(r",\s|\s,", line)
    delimiter = next((mark for mark in ";\t" if mark in line), " " if spaced else ",")
    return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]


def _is_value(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell) or _MISSING.fullmatch(cell))


def _is_heading(cells: list[str], width: int) -> bool:
    """Whether these are the columns' positions, beside a corner that is a word, is empty or is left out."""
    if len(cells) == width and not _is_value(cells[0]):
        cells = cells[1:]
    return len(cells) == width - 1 and _is_axis(cells)


def _has_labels(heading: list[str], first_column: list[str], width: int) -> bool:
    """Whether the first column is words, or positions that the heading marks as such."""
    if not any(map(_is_value, first_column)):
        return True
    if len(heading) == width and heading[0].lower() in _INDEX_HEADINGS:
        return _is_axis(first_column) and not (width == 3 and names_axes(heading))
    # R leaves the corner out. A title may have that many words by chance, but they do not end in numbers as V1 does.
    return 0 < len(heading) == width - 1 and all(name[-1:].isdigit() for name in heading) and _is_axis(first_column)


def _is_axis(cells: list[str]) -> bool:
    # Any two numbers are evenly spaced.
    if len(cells) < 3 or not all(map(_NUMBER.fullmatch, cells)):
        return cells == ["0", "1"]
    return is_axis(np.array([float(cell.replace(",", ".")) for cell in cells]))


def _numbers(rows: list[_Row], *, continental: bool) -> np.ndarray:
    """Spreadsheets that are `continental`, and so separate by semicolons, may group thousands with points."""
    for line, cells in rows:
        if bad := [cell for cell in cells if not _NUMBER.fullmatch(cell)]:
            raise ValueError(f"line {line} has {bad[0]!r}, which is not a number")
        if len(cells) != len(rows[0].cells):
            raise ValueError(f"line {line} has {len(cells)} numbers, but line {rows[0].line} has {len(rows[0].cells)}")
    cells = [cell for row in rows for cell in row.cells]
    commas = [cell for cell in cells if "," in cell]
    if commas and (
        any("." in cell for cell in cells) or all(re.fullmatch(r"[1-9]\d{0,2},\d{3}", cell) for cell in commas)
    ):
        raise ValueError(f"the comma in {commas[0]!r} may mark thousands or decimals; write plain numbers with a point")
    points = [cell for cell in cells if "." in cell]
    if continental and points and all(re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", cell) for cell in points):
        raise ValueError(f"the point in {points[0]!r} may mark thousands or decimals; drop it, or write {points[0]}0")
    if len(rows[0].cells) == 2 and set(cells[::2]) == {"0"} and all(map(str.isdigit, cells)):
        raise ValueError(f"line {rows[0].line} may be two numbers or one with a decimal comma; write it with a point")
    return np.array([float(cell.replace(",", ".")) for cell in cells]).reshape(len(rows), -1)
