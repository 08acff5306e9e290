"""The first lines of a delimited file as rows of cells, and what those hold."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa

from vertexflow.io.encoding import TEXT

MISSING = ("", "NA", "N/A", "n/a", "#N/A", "NULL", "null", "None", "\\N")
_NUMBER = re.compile(r"[-+]?((0|[1-9]\d*)([.,]\d*)?|\.\d+)(e[-+]?\d+)?|[-+]?(inf|infinity|nan)", re.I | re.A)
PHONE = r"\+\d{8,}"
# Digits in groups of three, where a decimal mark or a second group shows that they are thousands.
THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}((,\d{3})+\.\d+|(\.\d{3})+,\d+|([,.]\d{3}){2,}|([\s']\d{3})+([.,]\d+)?)")


class Row(NamedTuple):
    line: int  # counted from 0
    end: int  # the line after its last
    cells: list[str]


def is_number(text: str) -> bool:
    return _NUMBER.fullmatch(text) is not None


def is_amount(text: str) -> bool:
    """Tells whether text is meant as a number, even one with thousands separators, which can't be read."""
    return is_number(text) or THOUSANDS.fullmatch(text) is not None


def _is_code(text: str) -> bool:
    """Digits that a number would not keep."""
    whole = re.fullmatch(r"-?\d{19,}", text)
    return bool(re.fullmatch(PHONE, text) or (whole and (len(text) > 20 or not -(2**63) <= int(text) < 2**63)))


def column_type(values: Sequence[str]) -> pa.DataType:
    """Number, boolean or text; null if the values don't say."""
    present = set(values).difference(MISSING)
    if not present:
        return TEXT if any(values) else pa.null()
    if all(map(is_number, present)):
        return TEXT if any(map(_is_code, present)) else pa.int64()
    return pa.bool_() if {value.lower() for value in present} <= {"true", "false"} else TEXT


def split_rows(lines: Sequence[str], separator: str, comment: str) -> list[Row]:
    """The rows that are neither blank nor comments."""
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
    """The commonest number of fields, and the share of rows that have it."""
    widths = Counter(len(row.cells) for row in rows)
    width = max(widths, key=lambda width: (widths[width], width), default=0)
    return width, widths[width] / max(len(rows), 1)
