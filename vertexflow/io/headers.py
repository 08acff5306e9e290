"""Where a delimited file's table starts, and whether its first row is a header."""

import re
from collections.abc import Sequence

import pyarrow as pa

from vertexflow.errors import InputError
from vertexflow.io.cells import MISSING, Row, column_type, is_number, usual_width
from vertexflow.io.names import spelling, usual_ends
from vertexflow.io.paths import File
from vertexflow.io.source import EdgeOptions

ID_NAMES = ("id", "name", "node", "nodeid", "vertex", "vertexid", "label")


def has_usual_names(cells: Sequence[str], vertices: bool) -> bool:
    if any(cell.endswith(":") for cell in cells):  # a title, such as `From:,May,To:,June`
        return False
    return any(spelling(cell) == "id" for cell in cells) if vertices else all(usual_ends(cells))


def _has_given_names(cells: Sequence[str], options: EdgeOptions) -> bool:
    given = {name.lower() for name in (options.source, options.target, options.weight) if isinstance(name, str)}
    return bool(given) and given <= {cell.lower() for cell in cells}


def underlines(cells: Sequence[str], top: Sequence[str]) -> bool:
    """Whether these are the dashes that Markdown and database shells put under a header."""
    dashes = all(re.fullmatch(r"|:?-+:?", cell) for cell in cells) and any("---" in cell for cell in cells)
    return dashes and not any(map(is_number, top))


def first_row(rows: Sequence[Row], file: File, options: EdgeOptions, vertices: bool) -> int:
    """Where the table starts, below any titles."""
    width, _ = usual_width(rows if vertices else [row for row in rows if len(row.cells) > 1])
    if not width:
        raise InputError(
            f"{file.path}, line {rows[0].line + 1}, column 2: an edge needs two fields, but the line is "
            f"{rows[0].cells[0]!r:.80}. Pass separator= or format= if the file is laid out otherwise"
        )
    # A spreadsheet pads its titles with separators to the width of the table.
    least = 1 if vertices else 2
    fitting = [i for i, row in enumerate(rows) if len(row.cells) == width and sum(map(bool, row.cells)) >= least]
    for i, row in enumerate(rows[:10]):
        known = has_usual_names(row.cells, vertices) or _has_given_names(row.cells, options)
        if known and (len(row.cells) == width or (i == 0 and len(row.cells) > 1)):
            later = {cell for row in rows[i:] for cell in row.cells}
            if not any(rows[j].cells[0] in later for j in fitting if j < i):
                return i
    if options.header is not False and (below := _below_titles([rows[i].cells for i in fitting])):
        row = rows[fitting[below]]
        if not all(any(re.match(r"$|\d|.*:$", cell) for cell in rows[i].cells) for i in fitting[:below]):
            fix = "name the ids `id`" if vertices else "name its ends with source= and target=, or pass header=False"
            raise InputError(
                f"{file.path}, line {row.line + 1}: can't tell whether {row.cells} is a header below a title. "
                f"If so, start the title with #; if not, {fix}"
            )
        return fitting[below]
    return fitting[0] if fitting else 0


def _below_titles(rows: Sequence[Sequence[str]]) -> int:
    """Which of the first rows has words above numbers, where no row above it has those numbers. 0 if none."""
    for at in range(min(4, len(rows) - 2), 0, -1):
        top, body = rows[at], [row for row in rows[at + 1 : at + 200] if row != rows[0]]
        if underlines(top, rows[at - 1]) or any(map(is_number, top)) or not _heads_numbers(top, body):
            continue
        numeric = [i for i in range(len(top)) if column_type([row[i] for row in body]) == pa.int64()]
        later = {cell.lower() for row in rows[at:] for cell in row}
        if not any(all(is_number(row[i]) for i in numeric) or row[0].lower() in later for row in rows[:at]):
            return at
    return 0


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


def edge_header(top: Sequence[str], body: Sequence[Sequence[str]], options: EdgeOptions) -> bool | None:
    """Whether the first row is a header. None if that can't be told."""
    ids = [cell for row in body for cell in row[:2]]
    recurs = not set(top[:2]).isdisjoint(ids)
    if _has_given_names(top, options):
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


def vertex_header(top: Sequence[str], body: Sequence[Sequence[str]]) -> bool | None:
    if has_usual_names(top, vertices=True) or spelling(top[0]) in ID_NAMES:
        return True
    if top[0].isdigit() or is_number(top[0]):
        return False
    if _heads_numbers(top, body):
        return True
    return False if any(map(is_number, top)) or _resembles(top[0], [row[0] for row in body]) else None
