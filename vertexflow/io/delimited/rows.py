"""Splits the first lines of a delimited file into rows of cells."""

import csv
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple


class Row(NamedTuple):
    """One row of a file. It spans several lines if its quotes hold line breaks."""

    line: int  # counted from 0
    end: int  # the line after its last
    cells: list[str]


def split_rows(lines: Sequence[str], separator: str, comment: str) -> list[Row]:
    """Returns the rows that are not blank, and that start with none of the characters in `comment`."""
    marks = tuple(comment)
    kept = ("" if line.lstrip().startswith(marks) else line for line in lines)
    if separator == " ":
        kept = (line.replace("\t", " ").strip() for line in kept)
    reader = csv.reader(kept, delimiter=separator, skipinitialspace=True)
    rows, line = [], 0
    try:
        for cells in reader:
            cells = list(map(str.strip, cells))
            if any(cells):
                rows.append(Row(line, reader.line_num, cells))
            line = reader.line_num
    except csv.Error:
        pass  # a field past the csv module's limit ends the sample, and pyarrow judges it
    return rows


def usual_width(rows: Sequence[Row]) -> tuple[int, float]:
    """Returns the commonest number of cells, and the share of rows that have it."""
    widths = Counter(len(row.cells) for row in rows)
    width = max(widths, key=lambda width: (widths[width], width), default=0)
    return width, widths[width] / max(len(rows), 1)
