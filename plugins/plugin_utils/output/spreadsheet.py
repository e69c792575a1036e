"""Formats rows as CSV in which a spreadsheet takes no text for a formula."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterable, Sequence


def _cell(value: object) -> object:
    is_formula = isinstance(value, str) and (value.lstrip().startswith(tuple("=+-@")) or value.startswith(("\t", "\r")))
    return f"'{value}" if is_formula else value


def as_csv(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    written = io.StringIO()
    csv.writer(written, lineterminator="\n").writerows(map(_cell, row) for row in [headers, *rows])
    return written.getvalue().removesuffix("\n")
