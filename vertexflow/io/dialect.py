"""Working out from the head of a delimited file how its rows are written."""

import codecs
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import accumulate

from vertexflow.errors import InputError
from vertexflow.io.cells import Row, is_number, split_rows
from vertexflow.io.columns import default_names, edge_names
from vertexflow.io.headers import edge_header, first_row, has_usual_names, underlines, vertex_header
from vertexflow.io.names import usual_ends
from vertexflow.io.paths import HEAD_BYTES, File
from vertexflow.io.separators import find_separator
from vertexflow.io.source import EdgeOptions
from vertexflow.io.text import decode, head_lines

GLANCE_BYTES = 4096
_ANY_ID = r".[^\s#%]"
_FAILED_FORMULA = r"#(N/A|NAME\?|(REF|VALUE|DIV/0|NUM|NULL|SPILL|CALC)!)"


@dataclass(frozen=True)
class Dialect:
    names: Sequence[str]
    separator: str  # " " stands for any run of spaces and tabs
    skip: int  # bytes before the first row of data
    comment: str = "#%"
    rowlike: str | None = None  # matches the start of a comment that may be a row, if it has as many fields
    header: Sequence[str] | None = None
    repeated: str | None = None  # the header's line in lower case, if the same further down is no edge
    preamble: str = ""  # the comments above the rows
    sample: Sequence[Sequence[str]] = field(default=(), repr=False)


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
    separator = options.separator or find_separator(lines, comment, vertices, file)
    rows = split_rows(lines, separator, comment)
    if not rows:
        raise InputError(
            f'{file.path} is empty, or starts with only comments. If ids start with # or %, pass comment=""'
        )
    if len(rows) > 1 and _heads_r_table(rows[0], rows[1], lines):
        rows[0].cells.insert(0, "")
    first = first_row(rows, file, options, vertices)
    top, width, header = rows[first], len(rows[first].cells), options.header
    if header is not False and rows[first + 1 :] and underlines(rows[first + 1].cells, top.cells):
        top, header = top._replace(end=rows.pop(first + 1).end), True
    again = [cell.lower() for cell in top.cells]
    body = [row.cells for row in rows[first + 1 :] if len(row.cells) == width]
    body = [cells for cells in body if cells[0].lower() != again[0] or [cell.lower() for cell in cells] != again]
    if header is None:
        header = vertex_header(top.cells, body) if vertices else edge_header(top.cells, body, options)
    if header is None and not (header_hint and width == 1):  # a bare list of ids often has none
        header = header_hint
    if header is None:
        fix = "Put a header with the name id above the ids" if vertices else "Pass header=True or header=False"
        raise InputError(f"{file.path}, line {top.line + 1}: can't tell whether {top.cells} is a header. {fix}")
    numeric = all(is_number(cells[0]) for cells in (body if header else [top.cells, *body]))
    for row in rows[:first]:
        is_title = header or (numeric and not has_usual_names(row.cells, vertices))
        if is_number(next(filter(None, row.cells))) or not is_title:
            raise InputError(
                f"{file.path}, line {row.line + 1}, column {[*row.cells[:width], ''].index('') + 1}: "
                f"expected {width} fields but found {row.cells}. If the line is a title, start it with #"
            )

    above = [line for line in lines[: top.line] if line.strip()]
    commented = split_rows([line.lstrip(comment + " ") for line in above[-1:]], separator, "")
    names = top.cells if header else None
    if not header and commented and len(commented[0].cells) == width:
        cells = commented[0].cells  # the first is empty where `#` names the row numbers
        names = cells if has_usual_names(cells, vertices) or (not cells[0] and all(cells[1:])) else None
    sources, targets = usual_ends(names or ())
    id_first = vertices or not (sources and targets) or 0 in (*sources, *targets)
    sure = options.comment is not None or (numeric and bool(body) and id_first)
    start = top.end if header else top.line
    if not sure and names is None:
        # Comments above the rows are read with them, which tells whether they could be rows too.
        start = min(start, rows[first - 1].end if first else 0)
    if names is None or options.columns is not None:
        names = default_names(width, None, file.path, ["id"]) if vertices else edge_names(width, options, file.path)
        if options.columns is None and not any(cells[-1] for cells in [top.cells, *body]) and width > 2:
            names[-1] = ""
        if not vertices and options.columns is None and width > 2 and _has_arrows([top.cells, *body]):
            names = edge_names(width - 1, replace(options, source=None, target=None, weight=None), file.path)
            names.insert(1, "")
    # Joined files repeat their header. Among text ids under the names `a,b`, though, the row `a,b` is an edge.
    repeats = width > 1 and (max(map(len, top.cells)) > 1 or (numeric and bool(body)))
    offsets = [3 * raw[0].startswith(codecs.BOM_UTF8), *accumulate(map(len, raw))]
    return Dialect(
        names=[re.sub(r"^'('*[-=+@])", r"\1", name) for name in names],
        separator=separator,
        skip=offsets[start],
        comment=comment,
        rowlike=None if options.comment is not None else _FAILED_FORMULA if sure else _ANY_ID,
        repeated=lines[top.line].strip().lower() if header and repeats else None,
        header=top.cells if header else None,
        preamble="".join(above),
        sample=body if header else [top.cells, *body],
    )


def _heads_r_table(top: Row, below: Row, lines: Sequence[str]) -> bool:
    """R's `write.table` gives its quoted row numbers no name."""
    quoted = lines[top.line].startswith('"') and re.match(r'"\d+"', lines[below.line])
    return bool(quoted) and len(top.cells) + 1 == len(below.cells)


def _has_arrows(rows: Sequence[Sequence[str]]) -> bool:
    return all(re.fullmatch(r"[-=]*>|--|\u2192", cells[1]) for cells in rows)
