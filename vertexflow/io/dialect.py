"""Working out from the head of a delimited file how its rows are written."""

import codecs
import csv
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import NamedTuple

import pyarrow as pa

from vertexflow.errors import InputError
from vertexflow.io.columns import TEXT, default_names, edge_names, spelling, usual_ends
from vertexflow.io.paths import HEAD_BYTES, File
from vertexflow.io.source import EdgeOptions
from vertexflow.io.text import decode, head_lines

GLANCE_BYTES = 4096
MISSING = ("", "NA", "N/A", "n/a", "#N/A", "NULL", "null", "None", "\\N")
_NUMBER = re.compile(r"[-+]?((0|[1-9]\d*)([.,]\d*)?|\.\d+)(e[-+]?\d+)?|[-+]?(inf|infinity|nan)", re.I | re.A)
_ID_NAMES = ("id", "name", "node", "nodeid", "vertex", "vertexid", "label")


@dataclass(frozen=True)
class Dialect:
    names: Sequence[str]
    separator: str  # " " stands for any run of spaces and tabs
    skip: int  # bytes before the first row of data
    comment: str = "#%"
    comment_is_sure: bool = True  # if not, `#a,b` may be a row whose id starts with `#`
    header: Sequence[str] | None = None
    preamble: str = ""  # the comments above the rows
    sample: Sequence[Sequence[str]] = field(default=(), repr=False)


class _Row(NamedTuple):
    line: int  # counted from 0
    end: int  # the line after its last
    cells: list[str]


def is_number(text: str) -> bool:
    return _NUMBER.fullmatch(text) is not None


def column_type(values: Sequence[str]) -> pa.DataType:
    """Number, boolean or text; null if the values don't say."""
    present = set(values).difference(MISSING)
    if not present:
        return TEXT if any(values) else pa.null()
    if all(map(is_number, present)):
        return pa.int64()
    return pa.bool_() if {value.lower() for value in present} <= {"true", "false"} else TEXT


def split_rows(lines: Sequence[str], separator: str, comment: str) -> list[_Row]:
    """The rows that are neither blank nor comments."""
    marks = tuple(comment)
    kept = ("" if line.lstrip().startswith(marks) else line for line in lines)
    if separator == " ":
        kept = (line.replace("\t", " ").strip() for line in kept)
    reader = csv.reader(kept, delimiter=separator, skipinitialspace=True)
    rows, line = [], 0
    try:
        for cells in reader:
            cells = [cell.strip() for cell in cells]
            if any(cells):
                rows.append(_Row(line, reader.line_num, cells))
            line = reader.line_num
    except csv.Error:
        pass  # a field past the csv module's limit ends the sample, and pyarrow judges it
    return rows


def sniff_all(files: Sequence[File], options: EdgeOptions, vertices: bool, header_hint: bool | None) -> list[Dialect]:
    """Once as much has been seen as of a single file, a part whose first rows agree with the last needs no more."""
    dialects: list[Dialect] = []
    seen = 0
    for file in files:
        found = None
        if seen >= HEAD_BYTES:
            with suppress(InputError):
                found = _sniff(file, options, vertices, header_hint, GLANCE_BYTES)
        typed = found and found.sample and all(map(any, zip(*found.sample, strict=True)))
        if not (found and typed and replace(found, skip=dialects[-1].skip, sample=dialects[-1].sample) == dialects[-1]):
            found, seen = _sniff(file, options, vertices, header_hint), seen + file.size
        dialects.append(found)
    return dialects


def _sniff(
    file: File, options: EdgeOptions, vertices: bool, header_hint: bool | None, size: int = HEAD_BYTES
) -> Dialect:
    raw = head_lines(file, size)
    decode(b"".join(raw), file, 0)
    lines = [line.decode("utf-8-sig") for line in raw]
    comment = "#%" if options.comment is None else options.comment
    if options.separator is not None and (len(options.separator.encode()) != 1 or options.separator in '"\r\n'):
        raise InputError(f"separator= must be one character, not {options.separator!r}")
    separator = options.separator or _separator(lines, comment, vertices, file.suffix)
    rows = split_rows(lines, separator, comment)
    if not rows:
        raise InputError(
            f'{file.path} is empty, or starts with only comments. If ids start with # or %, pass comment=""'
        )
    first = _first_row(rows, file, vertices)
    top, width = rows[first], len(rows[first].cells)
    body = [row.cells for row in rows[first + 1 :] if len(row.cells) == width and row.cells != top.cells]
    header = options.header
    if header is None:
        header = _vertex_header(top.cells, body) if vertices else _edge_header(top.cells, body, options)
    if header is None and (header := header_hint) is None:
        fix = "Put a header with the name id above the ids" if vertices else "Pass header=True or header=False"
        raise InputError(f"{file.path}, line {top.line + 1}: can't tell whether {top.cells} is a header. {fix}")
    numeric = all(is_number(cells[0]) for cells in (body if header else [top.cells, *body]))
    for row in rows[:first]:
        is_title = header or (numeric and not _has_usual_names(row.cells, vertices))
        if is_number(next(filter(None, row.cells))) or not is_title:
            raise InputError(
                f"{file.path}, line {row.line + 1}, column {[*row.cells[:width], ''].index('') + 1}: "
                f"expected {width} fields but found {row.cells}. If the line is a title, start it with #"
            )

    above = [line for line in lines[: top.line] if line.strip()]
    commented = split_rows([line.lstrip(comment + " ") for line in above[-1:]], separator, "")
    names = top.cells if header else None
    if not header and commented and len(commented[0].cells) == width:
        names = commented[0].cells if _has_usual_names(commented[0].cells, vertices) else None
    sure = options.comment is not None or (numeric and bool(body))
    start = top.end if header else top.line
    if not sure and names is None:
        # Comments above the rows are read with them, which tells whether they could be rows too.
        start = min(start, rows[first - 1].end if first else 0)
    if names is None or options.columns is not None:
        names = default_names(width, None, file.path, ["id"]) if vertices else edge_names(width, options, file.path)
        if options.columns is None and not any(cells[-1] for cells in [top.cells, *body]) and width > 2:
            names[-1] = ""
    offsets = [3 * raw[0].startswith(codecs.BOM_UTF8), *accumulate(map(len, raw))]
    return Dialect(
        names=[re.sub(r"^'('*[-=+@])", r"\1", name) for name in names],
        separator=separator,
        skip=offsets[start],
        comment=comment,
        comment_is_sure=sure,
        header=top.cells if header else None,
        preamble="".join(above),
        sample=body if header else [top.cells, *body],
    )


def _has_usual_names(cells: Sequence[str], vertices: bool) -> bool:
    return any(spelling(cell) == "id" for cell in cells) if vertices else all(usual_ends(cells))


def _usual_width(rows: Sequence[_Row]) -> tuple[int, float]:
    """The commonest number of fields, and the share of rows that have it."""
    widths = Counter(len(row.cells) for row in rows)
    width = max(widths, key=lambda width: (widths[width], width), default=0)
    return width, widths[width] / max(len(rows), 1)


def _separator(lines: Sequence[str], comment: str, vertices: bool, suffix: str) -> str:
    lines = [line for line in lines if line.strip() and not line.lstrip().startswith(tuple(comment))][:200]
    rows = {separator: split_rows(lines, separator, "") for separator in "\t;|, "}
    shapes = {separator: _usual_width(found) for separator, found in rows.items()}
    split = [separator for separator in rows if any(len(row.cells) > 1 for row in rows[separator])]
    for separator in split:
        for row in rows[separator][:10]:
            if len(row.cells) == shapes[separator][0] > 1 and _has_usual_names(row.cells, vertices):
                return separator
    if vertices and lines and (spelling(lines[0]) in _ID_NAMES or (split == [" "] and suffix == ".csv")):
        return "\t" if suffix == ".tsv" else ","

    def share(separator: str) -> float:
        return sum(len(row.cells) > 1 for row in rows[separator]) / len(rows[separator])

    marks = [separator for separator in split if separator != " " and share(separator) >= 0.5]
    if not marks:
        return " "
    best = max(marks, key=lambda mark: (share(mark), shapes[mark][1], mark == "\t", shapes[mark][0]))
    width, even = shapes[" "]
    words = [row.cells for row in rows[" "][1:] or rows[" "]]
    if best == "\t":  # fields that are set off now by spaces and now by tabs
        numbers = shapes[best] != shapes[" "] and all(is_number(w) for row in words for w in row)
        spaced = even == 1 and (numbers or share(best) < 1)
    else:  # commas that are all decimal marks
        spaced = width > 2 and even == 1 and all(is_number(w) for row in words for w in row if best in w)
    return " " if spaced and even >= shapes[best][1] else best


def _first_row(rows: Sequence[_Row], file: File, vertices: bool) -> int:
    """Where the table starts, below any titles."""
    width, _ = _usual_width(rows if vertices else [row for row in rows if len(row.cells) > 1])
    if not width:
        raise InputError(
            f"{file.path}, line {rows[0].line + 1}, column 2: an edge needs two fields, but the line is "
            f"{rows[0].cells[0]!r:.80}. Pass separator= or format= if the file is laid out otherwise"
        )
    # A spreadsheet pads its titles with separators to the width of the table.
    least = 1 if vertices else 2
    fitting = [i for i, row in enumerate(rows) if len(row.cells) == width and sum(map(bool, row.cells)) >= least]
    for i, row in enumerate(rows[:10]):
        if _has_usual_names(row.cells, vertices) and (len(row.cells) == width or (i == 0 and len(row.cells) > 1)):
            later = {cell for row in rows[i:] for cell in row.cells}
            if not any(rows[j].cells[0] in later for j in fitting if j < i):
                return i
    return fitting[0] if fitting else 0


def _shape(cell: str) -> str:
    return re.sub(r"\d+", "0", cell)


def _resembles(cell: str, others: Sequence[str]) -> bool:
    """Whether a cell is evidently an id like those below it, and no name."""
    if re.search(r"\w@\w|://", cell) or (len(cell) >= 16 and len(re.findall(r"\d+", cell)) > 2):
        return True
    if len(cell) == 1:
        return all(len(other) == 1 and not other.isdigit() for other in others)
    return bool(re.search(r"\d", cell)) and _shape(cell) in map(_shape, others)


def _heads_numbers(top: Sequence[str], body: Sequence[Sequence[str]]) -> bool:
    return any(
        cell not in MISSING and not is_number(cell) and column_type([row[i] for row in body]) == pa.int64()
        for i, cell in enumerate(top)
    )


def _edge_header(top: Sequence[str], body: Sequence[Sequence[str]], options: EdgeOptions) -> bool | None:
    """Whether the first row is a header. None if that can't be told."""
    ids = [cell for row in body for cell in row[:2]]
    recurs = not set(top[:2]).isdisjoint(ids)
    named = {name.lower() for name in (options.source, options.target, options.weight) if isinstance(name, str)}
    if named and named <= {cell.lower() for cell in top}:
        return True
    if all(ends := usual_ends(top)):
        source = top[ends[0][0]]
        return (False if recurs else None) if _resembles(source, ids) else True
    if list(top) == [str(i) for i in range(len(top))] and ids and not any(map(is_number, ids)):
        return None  # what pandas writes above unnamed columns
    if any(is_number(cell) or cell.isdigit() for cell in top[:2]):
        return False
    if _heads_numbers(top, body):
        return None if any(map(is_number, top)) or (recurs and "weight" not in map(spelling, top)) else True
    if recurs or any(map(is_number, top)) or any(_resembles(cell, ids) for cell in top[:2]):
        return False
    if options.columns is not None:
        return [name.lower() for name in options.columns] == [cell.lower() for cell in top]
    return True if not top[0] else None


def _vertex_header(top: Sequence[str], body: Sequence[Sequence[str]]) -> bool | None:
    if _has_usual_names(top, vertices=True) or spelling(top[0]) in _ID_NAMES:
        return True
    if top[0].isdigit() or is_number(top[0]):
        return False
    if _heads_numbers(top, body):
        return True
    return False if any(map(is_number, top)) or _resembles(top[0], [row[0] for row in body]) else None
