"""The report as one HTML file that needs no server and no network."""

import collections
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2

from .._version import __version__
from ..storage import replacing
from ._findings import facts, outcome_of


def write_page(path: Path, records: Sequence[dict[str, Any]]) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("jaxdeblur.cli", "."), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    entries = [record | {"outcome": outcome_of(record)} for record in records]
    counts = collections.Counter(entry["outcome"] for entry in entries)
    page = environment.get_template("report.html").render(
        entries=entries, counts=counts, facts=facts, version=__version__
    )
    with replacing(path) as temporary:
        # A file's name need not be Unicode.
        temporary.write_text(page, "utf-8", "backslashreplace")
