"""Finds where a delimited file's table starts, and tells whether its first row is a header."""

import re
from collections.abc import Sequence

import pyarrow as pa

from vertexflow.errors import InputError
from vertexflow.io.cells import MISSING, column_type, is_number
from vertexflow.io.delimited.rows import Row, usual_width
from vertexflow.io.inputs.parts import folder_values
from vertexflow.io.paths import File
from vertexflow.io.roles.names import names_both_ends, spelling, usual_ends
from vertexflow.io.source import EdgeOptions

ID_NAMES = ("id", "name", "node", "nodeid", "vertex", "vertexid", "label")
TOP_ROWS = 10  # A header with usual names is looked for among so many rows.
_MOST_TITLES = 4  # So many rows of titles may stand above a header that only the numbers below it reveal.
_BODY_ROWS = 200  # bounds the rows that are searched for those numbers
_HASH_LENGTH = 16  # From this length on, a cell with several runs of digits is a hash or a UUID, and no name.
_YEAR = re.compile(r"(19|20)\d\d")


def has_usual_names(cells: Sequence[str], vertices: bool) -> bool:
    """Tells whether a row, which might also be a title, names the ids as headers usually do."""
    if any(cell.endswith(":") for cell in cells):  # a title, such as `From:,May,To:,June`
        return False
    return any(spelling(cell) == "id" for cell in cells) if vertices else names_both_ends(cells)


def has_given_names(cells: Sequence[str], options: EdgeOptions) -> bool:
    """Tells whether a row holds all the names that `source=`, `target=` and `weight=` give."""
    given = {name.lower() for name in (options.source, options.target, options.weight) if isinstance(name, str)}
    return bool(given) and given <= {cell.lower() for cell in cells}


def underlines(cells: Sequence[str], top: Sequence[str]) -> bool:
    """Tells whether `cells` are the dashes that Markdown and database shells put under a header, here `top`."""
    dashes = all(re.fullmatch(r"|:?-+:?", cell) for cell in cells) and any("---" in cell for cell in cells)
    return dashes and not any(map(is_number, top))


def first_row(rows: Sequence[Row], file: File, options: EdgeOptions, vertices: bool) -> int:
    """Returns the index of the row at which the table starts, below any titles."""
    has_one_end = bool(folder_values(file)) and all(len(row.cells) == 1 for row in rows)  # and the other in a folder
    least_cells = 1 if vertices or has_one_end else 2
    width, _ = usual_width([row for row in rows if len(row.cells) >= least_cells])
    if not width:
        raise InputError(
            f"{file.path}, line {rows[0].line + 1}, column 2: an edge needs two fields, but the line is "
            f"{rows[0].cells[0]!r:.80}. Pass separator= or format= if the file is laid out otherwise"
        )
    # A spreadsheet pads its titles with separators to the width of the table.
    fitting = [
        i for i, row in enumerate(rows) if len(row.cells) == width and width - row.cells.count("") >= least_cells
    ]
    for i, row in enumerate(rows[:TOP_ROWS]):
        known = has_usual_names(row.cells, vertices) or has_given_names(row.cells, options)
        if known and (len(row.cells) == width or (i == 0 and len(row.cells) > 1)):
            later = {cell for row in rows[i:] for cell in row.cells}
            if not any(rows[j].cells[0] in later for j in fitting if j < i):
                return i
    if options.header is not False and (below := _below_titles([rows[i].cells for i in fitting])):
        row = rows[fitting[below]]
        if not all(any(re.match(r"$|\d|.*:$", cell) for cell in rows[i].cells) for i in fitting[:below]):
            fix = "name the ids `id`" if vertices else "name its ends with source= and target=, or pass header=False"
            raise options.doubt(
                f"{file.path}, line {row.line + 1}: can't tell whether {row.cells} is a header below a title. "
                f"If so, start the title with #; if not, {fix}"
            )
        return fitting[below]
    return fitting[0] if fitting else 0


def _below_titles(rows: Sequence[Sequence[str]]) -> int:
    """Returns the index of a row with words above numbers, where no row above it has such numbers, or else 0."""
    for at in range(min(_MOST_TITLES, len(rows) - 2), 0, -1):
        top, body = rows[at], [row for row in rows[at + 1 : at + _BODY_ROWS] if row != rows[0]]
        if underlines(top, rows[at - 1]) or any(map(is_number, top)) or not _heads_numbers(top, body):
            continue
        numeric = [i for i in range(len(top)) if column_type([row[i] for row in body]) == pa.int64()]
        later = {cell.lower() for row in rows[at:] for cell in row}
        if not any(all(is_number(row[i]) for i in numeric) or row[0].lower() in later for row in rows[:at]):
            return at
    return 0


def _shape(cell: str) -> str:
    """Returns a cell with each run of digits as one zero, so that `user12` and `user7` are alike."""
    return re.sub(r"\d+", "0", cell)


def _resembles(cell: str, others: Sequence[str]) -> bool:
    """Tells whether a cell is evidently an id like the `others` below it, and no name."""
    if re.search(r"\w@\w|://", cell) or (len(cell) >= _HASH_LENGTH and len(re.findall(r"\d+", cell)) > 2):
        return True
    if len(cell) == 1:
        return all(len(other) == 1 and not other.isdigit() for other in others)
    return bool(re.search(r"\d", cell)) and _shape(cell) in map(_shape, others)


def _heads_numbers(top: Sequence[str], body: Sequence[Sequence[str]]) -> bool:
    """Tells whether a word in `top` stands above a column of numbers."""
    return any(
        cell not in MISSING and not is_number(cell) and column_type([row[i] for row in body]) == pa.int64()
        for i, cell in enumerate(top)
    )


def is_numbering(cells: Sequence[str]) -> bool:
    """Tells whether a row is what pandas writes above columns without names: `0,1,2`, or `,0,1,2` with an index."""
    cells = cells if cells[0] else cells[1:]
    return len(cells) > 1 and list(cells) == [str(position) for position in range(len(cells))]


def _goes_on_from_zero(body: Sequence[Sequence[str]]) -> bool:
    """Tells whether rows fit below the edge `0,1`: 0 comes again, or the next row holds 1 or 2."""
    if not any(is_number(cell) for row in body for cell in row[:2]):
        return False
    if len(body[0]) > 2 and any(row[2].endswith(".0") for row in body):
        return False  # the weight 2 would have been written as 2.0 too
    return any("0" in row[:2] for row in body) or not {"1", "2"}.isdisjoint(body[0][:2])


def check_no_units(rows: Sequence[Row], file: File) -> None:
    """Refuses a row of units, such as `-,-,kg`, below the first row."""
    blank = [
        row
        for row in rows[:TOP_ROWS]
        if len(row.cells) > 2 and all(re.fullmatch(r"-|\[-?\]", c) for c in row.cells[:2])
    ]
    if blank and blank == rows[1:2] and not any(is_number(cell) or "---" in cell for cell in blank[0].cells):
        raise InputError(f"{file.path}, line {blank[0].line + 1}: {blank[0].cells} is no edge. Delete a row of units")


def edge_header(
    top: Sequence[str], body: Sequence[Sequence[str]], options: EdgeOptions, is_spaced: bool
) -> bool | None:
    """Tells whether `top`, the first row of a table of edges, is a header. Returns None if that can't be told.

    `is_spaced` says that blanks part the cells.
    """
    ids = [cell for row in body for cell in row[:2]]
    recurs = not set(top[:2]).isdisjoint(ids)
    if has_given_names(top, options):
        return True
    ends = usual_ends(top)  # `first_row` has passed the titles, so here `From:,To:` names the ends too
    if ends.sources and ends.targets:
        if not _resembles(top[ends.sources[0]], ids):
            return True
        return False if recurs else None  # `node1,node2` above `node2,node3`
    if is_numbering(top) and ids and not (is_spaced and any(map(is_number, ids))):  # pandas seldom writes spaces
        if not top[0]:
            return True
        if not _goes_on_from_zero(body):
            return None
    if any(is_number(cell) or cell.isdigit() for cell in top[:2]):
        return False
    if _heads_numbers(top, body):
        return None if any(map(is_number, top)) or (recurs and "weight" not in map(spelling, top)) else True
    if recurs or any(_resembles(cell, ids) for cell in top[:2]):
        return False
    if numbers := [i for i, cell in enumerate(top) if is_number(cell)]:
        heads_years = all(_YEAR.fullmatch(top[i]) and not all(_YEAR.fullmatch(row[i]) for row in body) for i in numbers)
        return None if heads_years else False
    if options.columns is not None:
        return [name.lower() for name in options.columns] == [cell.lower() for cell in top]
    return True if not top[0] else None


def vertex_header(top: Sequence[str], body: Sequence[Sequence[str]]) -> bool | None:
    """Tells whether `top`, the first row of a table of vertices, is a header. Returns None if that can't be told."""
    if has_usual_names(top, vertices=True) or spelling(top[0]) in ID_NAMES:
        return True
    if top[0].isdigit() or is_number(top[0]):
        return False
    if _heads_numbers(top, body):
        return True
    return False if any(map(is_number, top)) or _resembles(top[0], [row[0] for row in body]) else None
