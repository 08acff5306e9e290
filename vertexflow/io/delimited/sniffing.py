"""Works out the dialect of a delimited file from its head."""

import codecs
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import accumulate

from vertexflow.errors import InputError
from vertexflow.io.cells import is_amount, is_number
from vertexflow.io.delimited.dialect import Dialect, comment_marks
from vertexflow.io.delimited.headers import (
    check_no_units,
    edge_header,
    first_row,
    has_given_names,
    has_usual_names,
    is_numbering,
    underlines,
    vertex_header,
)
from vertexflow.io.delimited.rows import Row, split_rows
from vertexflow.io.delimited.separators import find_separator
from vertexflow.io.inputs.text import decode_text, head_lines
from vertexflow.io.paths import HEAD_BYTES, File
from vertexflow.io.roles.advice import Choice, Doubt
from vertexflow.io.roles.choice import default_names, edge_names
from vertexflow.io.roles.names import placeholder, usual_ends
from vertexflow.io.source import EdgeOptions

_GLANCE_BYTES = 4096  # what is read of each further part, so that a folder of many is not read twice over
# The values of `Dialect.rowlike`.
_ANY_ID = r".[^\s#%]"  # such as a hashtag
_FAILED_FORMULA = r"#(N/A|NAME\?|(REF|VALUE|DIV/0|NUM|NULL|SPILL|CALC)!)"  # as a spreadsheet leaves it


def apply_header_file(files: Sequence[File], options: EdgeOptions) -> tuple[Sequence[File], EdgeOptions]:
    """Takes out Neo4j's header file, and returns the other files with options that name their columns."""
    if len(files) < 2 or options.columns is not None:
        return files, options
    for file in files:
        if file.size < _GLANCE_BYTES and (file is files[0] or "header" in file.path.lower().rpartition("/")[2]):
            lines = decode_text(b"".join(head_lines(file)), file, 0).strip().splitlines()
            if len(lines) == 1 and re.search(r":(START_)?ID\b", lines[0]):
                separator = options.separator or find_separator(lines, "", False, file)
                names = split_rows(lines, separator, "")[0].cells
                others = [other for other in files if other is not file]
                return others, replace(options, columns=names, separator=separator)
    return files, options


def sniff_all(files: Sequence[File], options: EdgeOptions, vertices: bool, header_hint: bool | None) -> list[Dialect]:
    """Returns the dialect of each file. `header_hint` decides where a file leaves its header in doubt.

    Once as much has been seen as of a single file, a glance suffices for a part whose first rows agree with the last.
    """
    dialects: list[Dialect] = []
    seen = 0
    for file in files:
        found = None
        if seen >= HEAD_BYTES:
            with suppress(InputError, Doubt):
                found = _sniff(file, options, vertices, header_hint, _GLANCE_BYTES)
        if found is None or not _agrees(found, dialects[-1]):
            found = _sniff(file, options, vertices, header_hint, HEAD_BYTES)
            seen += file.size
        dialects.append(found)
    return dialects


def _agrees(glance: Dialect, last: Dialect) -> bool:
    """Tells whether a glance at a part has shown a value in each column, and the dialect of the part before."""
    shows_each_column = bool(glance.sample) and all(map(any, zip(*glance.sample, strict=True)))
    return shows_each_column and replace(glance, skip=last.skip, sample=last.sample) == last


@dataclass(frozen=True, kw_only=True)
class _Head:
    """The start of a file, taken apart. Whether `top` is a header is still open."""

    path: str
    lines: list[str]
    offsets: list[int]  # of each line in the file, and of the end of the last
    separator: str
    above: list[str]  # the lines above `top` that are not blank
    commented_names: list[str]  # the names of the columns if the last comment gives them, and else nothing
    has_commented_header: bool  # whether those are surely names
    titles: list[Row]  # the rows above the table
    top: Row  # the first row of the table
    declared_header: bool | None  # what `header=` or a line of dashes says about `top`
    body: list[list[str]]  # the rows below `top` that are as wide, and don't repeat it


def _sniff(file: File, options: EdgeOptions, vertices: bool, header_hint: bool | None, size: int) -> Dialect:
    """Works out the dialect from the first `size` bytes of a file."""
    head = _read_head(file, options, vertices, size)
    top = head.top
    has_header = _has_header(head, options, vertices, header_hint)
    sample = head.body if has_header else [top.cells, *head.body]
    starts_with_numbers = all(map(is_number, {cells[0] for cells in sample}))
    _check_titles(head, has_header, starts_with_numbers, vertices)
    own_names = _own_names(head, has_header, options, vertices)
    names, shown_names = _final_names(head, own_names, has_header, options, vertices)
    has_number_rows = starts_with_numbers and bool(head.body)

    # Where rows start with an id that is a number, a line such as `#tag,7` is surely a comment.
    rowlike = None
    if options.comment is None:
        rowlike = _FAILED_FORMULA if has_number_rows and (vertices or _starts_with_end(own_names)) else _ANY_ID
    start = top.end if has_header else top.line
    if rowlike == _ANY_ID and own_names is None and not has_header:
        # Comments above the rows are read with them, which tells whether they could be rows too.
        start = min(start, head.titles[-1].end if head.titles else 0)

    # Joined files repeat their header. Among text ids under the names `a,b`, though, the row `a,b` is an edge.
    is_unlike_an_edge = (max(map(len, top.cells)) > 1 or has_number_rows) and not is_numbering(top.cells)
    may_repeat = has_header and len(top.cells) > 1 and is_unlike_an_edge
    return Dialect(
        names=[re.sub(r"^'('*[-=+@])", r"\1", name) for name in names],  # undoes the writer's `defuse`
        separator=head.separator,
        skip=head.offsets[start],
        comment=comment_marks(options),
        rowlike=rowlike,
        repeated=head.lines[top.line].strip().lower() if may_repeat else None,
        header=top.cells if has_header else None,
        preamble="".join(head.above),
        shown_names=shown_names,
        sample=sample,
    )


def _read_head(file: File, options: EdgeOptions, vertices: bool, size: int) -> _Head:
    """Finds the separator, and parts the first rows into titles, the top of the table and its body."""
    raw = head_lines(file, size)
    decode_text(b"".join(raw), file, 0)  # for its error, which names the line
    lines = [line.decode("utf-8-sig") for line in raw]
    comment = comment_marks(options)
    _check_separator(options.separator)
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
    top, below = rows[first], rows[first + 1 :]
    declared_header = options.header
    if declared_header is not False and below and underlines(below[0].cells, top.cells):
        top = top._replace(end=below.pop(0).end)
        declared_header = True
    above = [line for line in lines[: top.line] if line.strip()]
    commented = _commented_names(above, separator, comment, len(top.cells))
    has_commented_header = (
        bool(commented)
        and (
            has_usual_names(commented, vertices)
            or has_given_names(commented, options)
            or not commented[0]  # where `#` names the row numbers
            or (bool(declared_header) and any(map(is_number, top.cells[:2])) and not is_numbering(top.cells))
        )
    )
    first_offset = len(codecs.BOM_UTF8) if raw[0].startswith(codecs.BOM_UTF8) else 0
    return _Head(
        path=file.path,
        lines=lines,
        offsets=[first_offset, *accumulate(map(len, raw))],
        separator=separator,
        above=above,
        commented_names=commented,
        has_commented_header=has_commented_header,
        titles=rows[:first],
        top=top,
        declared_header=declared_header,
        body=_body(top, below),
    )


def _check_separator(given: str | None) -> None:
    if given is not None and (len(given.encode()) != 1 or given in '"\r\n'):
        raise InputError(f"separator= must be one character, not {given!r}")


def _body(top: Row, below: Sequence[Row]) -> list[list[str]]:
    """Returns the rows that are as wide as `top`, without those that repeat it in any case."""
    again = [cell.lower() for cell in top.cells]
    body = [row.cells for row in below if len(row.cells) == len(again)]
    return [cells for cells in body if cells[0].lower() != again[0] or [cell.lower() for cell in cells] != again]


def _has_header(head: _Head, options: EdgeOptions, vertices: bool, header_hint: bool | None) -> bool:
    """Tells whether the top row is a header, and raises if that can't be told."""
    top = head.top.cells
    if head.declared_header is not None:
        # Above a row with numbers, `header=True` means the names in the comment.
        return head.declared_header and not (head.has_commented_header and any(map(is_number, top)))
    if vertices and options.columns is not None:  # which only a header file gives
        return top == options.columns
    found = vertex_header(top, head.body) if vertices else edge_header(top, head.body, options, head.separator == " ")
    if found is not None:
        return found
    if head.has_commented_header and has_given_names(head.commented_names, options):
        return False
    if header_hint is not None and not (header_hint and len(top) == 1):  # a bare list of ids often has none
        return header_hint
    problem = f"{head.path}, line {head.top.line + 1}: can't tell whether {top} is a header."
    if vertices:
        raise InputError(f"{problem} Put a header with the name id above the ids")
    choices = {"If it is a header": Choice(header=True), "If it is an edge": Choice(header=False)}
    raise Doubt(f"{problem} Pass header=True or header=False.", choices)


def _check_titles(head: _Head, has_header: bool, starts_with_numbers: bool, vertices: bool) -> None:
    """Refuses to skip a row above the table that could be a damaged row of it, or a damaged header."""
    width = len(head.top.cells)
    for row in head.titles:
        is_title = has_header or (starts_with_numbers and not has_usual_names(row.cells, vertices))
        if is_number(next(filter(None, row.cells))) or not is_title:
            raise InputError(
                f"{head.path}, line {row.line + 1}, column {[*row.cells[:width], ''].index('') + 1}: "
                f"expected {width} fields but found {row.cells}. If the line is a title, start it with #"
            )


def _own_names(head: _Head, has_header: bool, options: EdgeOptions, vertices: bool) -> list[str] | None:
    """Returns the names that the file gives its columns, in a header or a comment. `0,1,2` counts as none."""
    if not has_header:
        return head.commented_names if head.has_commented_header else None
    top = head.top.cells
    return None if not vertices and is_numbering(top) and not has_given_names(top, options) else top


def _starts_with_end(names: Sequence[str] | None) -> bool:
    """Tells whether the first column is an end of the edges, as it is unless the names put both elsewhere."""
    ends = usual_ends(names or ())
    return not (ends.sources and ends.targets) or 0 in (*ends.sources, *ends.targets)


def _final_names(
    head: _Head, own_names: list[str] | None, has_header: bool, options: EdgeOptions, vertices: bool
) -> tuple[list[str], list[str] | None]:
    """Returns the dialect's `names` and `shown_names`. `columns=` beats the file's own names, which beat positions."""
    top = head.top.cells
    if vertices and (own_names is None or options.columns is not None):
        return default_names(len(top), options.columns, head.path, ["id"]), None
    if options.columns is not None:
        return edge_names(len(top), options, head.path), None
    if own_names is not None:
        return own_names, None
    rows = head.body if has_header and head.body else [top, *head.body]
    names = _positional_names(rows, has_header and not top[0], options, head.path)
    if head.commented_names and head.separator != " ":  # words with spaces between them are more often a remark
        return names, head.commented_names
    return names, list(map(placeholder, range(len(top))))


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
    """Tells whether `top` is a header from R's `write.table`, which gives its quoted row numbers no name."""
    quoted = lines[top.line].startswith('"') and re.match(r'"\d+"', lines[below.line])
    return bool(quoted) and len(top.cells) + 1 == len(below.cells)


def _has_arrows(rows: Sequence[Sequence[str]]) -> bool:
    """Tells whether each row is written like `a -> b`."""
    return all(re.fullmatch(r"[-=]*>|--|\u2192", cells[1]) for cells in rows)
