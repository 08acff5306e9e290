"""Working out from the head of a delimited file how its rows are written."""

import codecs
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import accumulate

from vertexflow.errors import InputError
from vertexflow.io.advice import Doubt
from vertexflow.io.cells import Row, is_amount, is_number, split_rows
from vertexflow.io.columns import default_names, edge_names
from vertexflow.io.headers import (
    check_no_units,
    edge_header,
    first_row,
    has_given_names,
    has_usual_names,
    is_numbering,
    underlines,
    vertex_header,
)
from vertexflow.io.names import placeholder, usual_ends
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
    titles: Sequence[str] | None = None  # for columns that go by position: what a comment calls them, or placeholders
    sample: Sequence[Sequence[str]] = field(default=(), repr=False)
    folder_cells: Sequence[str | None] = ()  # the values of the last columns, which the names of folders give

    @property
    def width(self) -> int:
        """Returns the number of fields that a row of the file itself has."""
        return len(self.names) - len(self.folder_cells)


def apply_header_file(files: Sequence[File], options: EdgeOptions) -> tuple[Sequence[File], EdgeOptions]:
    """Takes out Neo4j's header file, and returns the other files with options that name their columns."""
    for file in files if len(files) > 1 and options.columns is None else ():
        if file.size < GLANCE_BYTES and (file is files[0] or "header" in file.path.lower().rpartition("/")[2]):
            lines = decode(b"".join(head_lines(file)), file, 0).strip().splitlines()
            if len(lines) == 1 and re.search(r":(START_)?ID\b", lines[0]):
                separator = options.separator or find_separator(lines, "", False, file)
                names = split_rows(lines, separator, "")[0].cells
                others = [other for other in files if other is not file]
                return others, replace(options, columns=names, separator=separator)
    return files, options


def sniff_all(files: Sequence[File], options: EdgeOptions, vertices: bool, header_hint: bool | None) -> list[Dialect]:
    """Once as much has been seen as of a single file, a part whose first rows agree with the last needs no more."""
    dialects: list[Dialect] = []
    seen = 0
    for file in files:
        found = None
        if seen >= HEAD_BYTES:
            with suppress(InputError, Doubt):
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
    check_no_units(rows, file)
    first = first_row(rows, file, options, vertices)
    top, width, header = rows[first], len(rows[first].cells), options.header
    if header is not False and rows[first + 1 :] and underlines(rows[first + 1].cells, top.cells):
        top, header = top._replace(end=rows.pop(first + 1).end), True
    again = [cell.lower() for cell in top.cells]
    body = [row.cells for row in rows[first + 1 :] if len(row.cells) == width]
    body = [cells for cells in body if cells[0].lower() != again[0] or [cell.lower() for cell in cells] != again]
    above = [line for line in lines[: top.line] if line.strip()]
    commented = _commented_names(above, separator, comment, width)
    is_headed_by_comment = (
        bool(commented)
        and (
            has_usual_names(commented, vertices)
            or has_given_names(commented, options)
            or not commented[0]  # where `#` names the row numbers
            or (bool(header) and any(map(is_number, top.cells[:2])) and not is_numbering(top.cells))
        )
    )
    if header and is_headed_by_comment and any(map(is_number, top.cells)):
        header = False
    if header is None and vertices and options.columns is not None:  # which only a header file gives
        header = top.cells == options.columns
    if header is None:
        header = vertex_header(top.cells, body) if vertices else edge_header(top.cells, body, options, separator == " ")
    if header is None and is_headed_by_comment and has_given_names(commented, options):
        header = False
    if header is None and not (header_hint and width == 1):  # a bare list of ids often has none
        header = header_hint
    if header is None:
        problem = f"{file.path}, line {top.line + 1}: can't tell whether {top.cells} is a header."
        if vertices:
            raise InputError(f"{problem} Put a header with the name id above the ids")
        choices = {"If it is a header": {"header": True}, "If it is an edge": {"header": False}}
        raise Doubt(f"{problem} Pass header=True or header=False.", choices)
    numeric = all(map(is_number, {cells[0] for cells in (body if header else [top.cells, *body])}))
    for row in rows[:first]:
        is_title = header or (numeric and not has_usual_names(row.cells, vertices))
        if is_number(next(filter(None, row.cells))) or not is_title:
            raise InputError(
                f"{file.path}, line {row.line + 1}, column {[*row.cells[:width], ''].index('') + 1}: "
                f"expected {width} fields but found {row.cells}. If the line is a title, start it with #"
            )

    names = top.cells if header else commented if is_headed_by_comment else None
    if header and not vertices and is_numbering(top.cells) and not has_given_names(top.cells, options):
        names = None
    sources, targets = usual_ends(names or ())
    id_first = vertices or not (sources and targets) or 0 in (*sources, *targets)
    sure = options.comment is not None or (numeric and bool(body) and id_first)
    start = top.end if header else top.line
    if not sure and names is None and not header:
        # Comments above the rows are read with them, which tells whether they could be rows too.
        start = min(start, rows[first - 1].end if first else 0)
    sample, titles = body if header else [top.cells, *body], None
    if vertices and (names is None or options.columns is not None):
        names = default_names(width, options.columns, file.path, ["id"])
    elif options.columns is not None:
        names = edge_names(width, options, file.path)
    elif names is None:
        names = _positional_names(sample or [top.cells], bool(header) and not top.cells[0], options, file.path)
        # Words with spaces between them are more often a remark than names.
        titles = commented if commented and separator != " " else list(map(placeholder, range(width)))
    # Joined files repeat their header. Among text ids under the names `a,b`, though, the row `a,b` is an edge.
    repeats = width > 1 and (max(map(len, top.cells)) > 1 or (numeric and bool(body))) and not is_numbering(top.cells)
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
        titles=titles,
        sample=sample,
    )


def _commented_names(above: Sequence[str], separator: str, comment: str, width: int) -> list[str]:
    """Returns the cells of the last comment above the rows, if it has a word for each column."""
    for row in split_rows([line.lstrip(comment + " ") for line in above[-1:]], separator, ""):
        if len(row.cells) == width and all(row.cells[1:]) and not any(map(is_number, row.cells)):
            return row.cells
    return []


def _positional_names(rows: Sequence[Sequence[str]], has_index: bool, options: EdgeOptions, origin: str) -> list[str]:
    """Names the columns of a file that gives no names. An index, arrows and a trailing separator get none."""
    width = len(rows[0])
    if has_index or (width > 2 and _has_arrows(rows)):
        names = edge_names(width, options, origin)
        if options.source is None or options.target is None:
            names = edge_names(width - 1, replace(options, source=None, target=None, weight=None), origin)
            names.insert(0 if has_index else 1, "")
        names[0 if has_index else 1] = ""
        return names
    names = edge_names(width, options, origin)
    if width > 2 and not any(cells[-1] for cells in rows):
        names[-1] = ""
    has_ends = options.source is not None and options.target is not None
    if has_ends and options.weight is None and names[2:3] == ["weight"]:
        names[2] = "weight" if any(is_amount(cells[2]) for cells in rows) else placeholder(2)
    return names


def _heads_r_table(top: Row, below: Row, lines: Sequence[str]) -> bool:
    """R's `write.table` gives its quoted row numbers no name."""
    quoted = lines[top.line].startswith('"') and re.match(r'"\d+"', lines[below.line])
    return bool(quoted) and len(top.cells) + 1 == len(below.cells)


def _has_arrows(rows: Sequence[Sequence[str]]) -> bool:
    return all(re.fullmatch(r"[-=]*>|--|\u2192", cells[1]) for cells in rows)
