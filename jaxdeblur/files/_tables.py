"""A table of numbers from text, as people type it and spreadsheets export it."""

import csv
import re

import numpy as np

_COMMENT = re.compile(r"#(?![A-Z]+[/!?]).*")
"""Not a spreadsheet's #N/A or #DIV/0!, which must be refused."""
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")


def parse_table(text: str) -> np.ndarray:
    """Numbers between spaces, tabs, commas or semicolons. Titles and row or column labels are skipped."""
    lines = [
        (number, _COMMENT.sub("", line).strip(" []"))
        for number, line in enumerate(text.replace("−", "-").splitlines(), 1)
    ]
    lines = [(number, line) for number, line in lines if line.strip(' \t,;"')]
    rows = [(number, _cells(line)) for number, line in lines]
    words = [re.findall(r'[^\s,;"]+', line) for _, line in lines]
    numeric = [2 * sum(bool(_NUMBER.fullmatch(word)) for word in line) > len(line) for line in words]
    if not any(numeric):
        raise ValueError("it holds no rows of numbers")
    rows = rows[numeric.index(True) : len(rows) - numeric[::-1].index(True)]
    if len(rows) > 2 and _counts(rows[0][1][not rows[0][1][0] :]):
        rows = rows[1:]
    first_column = [cells[0] for _, cells in rows]
    if _counts(first_column) or not any(map(_NUMBER.fullmatch, first_column)):
        rows = [(number, cells[1:]) for number, cells in rows]
    for number, cells in rows:
        if bad := [cell for cell in cells if not _NUMBER.fullmatch(cell)]:
            raise ValueError(f"line {number} has {bad[0]!r}, which is not a number")
        if len(cells) != len(rows[0][1]):
            raise ValueError(f"line {number} has {len(cells)} numbers, but line {rows[0][0]} has {len(rows[0][1])}")
    cells = [cell for _, row in rows for cell in row]
    commas = [cell for cell in cells if "," in cell]
    if commas and (
        any("." in cell for cell in cells) or all(re.fullmatch(r"[1-9]\d{0,2},\d{3}", cell) for cell in commas)
    ):
        raise ValueError(f"the comma in {commas[0]!r} may mark thousands or decimals; write plain numbers with a point")
    return np.array([float(cell.replace(",", ".")) for cell in cells]).reshape(len(rows), -1)


def _cells(line: str) -> list[str]:
    line = line.rstrip(" \t,;]")
    # Beside any other separator, a comma is a decimal mark.
    spaced = re.search(r"[^,\s]\s+[^,\s]", line) and not re.search(r",\s|\s,", line)
    delimiter = next((mark for mark in ";\t" if mark in line), " " if spaced else ",")
    return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]


def _counts(cells: list[str]) -> bool:
    """Whether these are a table's indices: 0, 1, 2, … or 1, 2, 3, …"""
    return len(cells) > 2 and any(cells == [str(start + n) for n in range(len(cells))] for start in (0, 1))
