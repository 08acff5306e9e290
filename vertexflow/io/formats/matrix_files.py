"""Reads delimited files that hold a matrix instead of a list of edges."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from vertexflow.errors import InputError
from vertexflow.io.cells import is_number
from vertexflow.io.columns import ids_from_text
from vertexflow.io.delimited.dialect import comment_marks
from vertexflow.io.delimited.rows import split_rows
from vertexflow.io.delimited.separators import find_separator
from vertexflow.io.inputs.text import decode_text, head_lines, whole_file
from vertexflow.io.memory.matrices import FIRST_ROWS, Matrix, entries_source, is_matrix, is_zero_or_one, names_columns
from vertexflow.io.paths import HEAD_BYTES, File
from vertexflow.io.roles.advice import spell_path, with_advice
from vertexflow.io.source import EdgeOptions, RowSource
from vertexflow.io.values import TEXT


def matrix_source(files: Sequence[File], options: EdgeOptions) -> RowSource | None:
    """Reads a delimited file as a matrix on the driver, or returns None if it is none."""
    if len(files) > 1 or names_columns(options):
        return None
    (file,) = files
    comment = comment_marks(options)
    lines = decode_text(b"".join(head_lines(file)[:FIRST_ROWS]), file, 0).splitlines(keepends=True)
    try:
        separator = options.separator or find_separator(lines, comment, False, file)
        first = _parsed([row.cells for row in split_rows(lines, separator, comment)], options)
    except (InputError, ValueError, TypeError):  # the reader of edge lists says what is wrong
        return None
    is_whole = len(lines) < FIRST_ROWS and len(file.head()) < HEAD_BYTES
    if not with_advice(lambda tried: is_matrix(first, is_whole, tried, file.path), options, "read", spell_path(files)):
        return None
    lines = decode_text(whole_file(file, "a matrix"), file, 0).splitlines(keepends=True)
    try:
        matrix = _parsed([row.cells for row in split_rows(lines, separator, comment)], options)
    except ValueError as error:
        raise InputError(f"{file.path} starts as a matrix, but {error}. For edges, pass source= and target=") from None
    labels = ids_from_text(pa.chunked_array([matrix.rows + matrix.columns], TEXT))
    return entries_source(matrix, labels, options, file.path)


def _parsed(rows: Sequence[Sequence[str]], options: EdgeOptions) -> Matrix:
    """Parts the labels from the entries. Raises `ValueError` unless the cells are laid out as a matrix."""
    if len(rows) < 2 or len({len(row) for row in rows}) > 1:
        raise ValueError("its rows differ in length")
    top, labels = list(rows[0]), [row[0] for row in rows[1:]]
    has_header = not all(map(is_number, top))
    if has_header and options.header is False:
        raise ValueError("it has no header")
    if has_header and (not top[0] or set(labels) <= set(top[1:])):
        return Matrix(labels, top[1:], _entries([row[1:] for row in rows[1:]], options))
    # Without labels for the rows, only a diagonal of zeros in a symmetric or 0/1 square shows a matrix.
    entries = _entries(rows[1:] if has_header else rows, options)
    square = entries[:, : len(entries)]
    if (
        not 2 < len(entries) <= len(top)
        or square.diagonal().any()
        or not (is_zero_or_one(entries) or (square == square.T).all())
    ):
        raise ValueError("it is not square with zeros on its diagonal")
    columns = top if has_header else [str(position) for position in range(len(top))]
    return Matrix(columns[: len(entries)], columns, entries)


def _entries(rows: Sequence[Sequence[str]], options: EdgeOptions) -> NDArray[np.float64]:
    """Converts cells to numbers, with empty ones as zero. Raises `ValueError` for `1,250`, which may be thousands."""

    def number(cell: str) -> float:
        has_decimal_comma = options.decimal == "," or len(cell.partition(",")[2]) != 3 or cell.startswith("0,")
        if cell and not (is_number(cell) and has_decimal_comma):
            raise ValueError(f"{cell!r:.80} is not a number")
        return float(cell.replace(",", ".") or 0)

    return np.array([[number(cell) for cell in row] for row in rows])
