"""Parses delimited text whose dialect is known."""

import codecs
import functools
import operator
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from vertexflow.errors import InputError
from vertexflow.io.cells import MISSING, PHONE, THOUSANDS
from vertexflow.io.columns import first_true, ids_from_text, whole_numbers
from vertexflow.io.delimited.dialect import Dialect
from vertexflow.io.delimited.rows import split_rows
from vertexflow.io.inputs.text import QUOTED, ROW_BYTES, decode_text, line_at, segments
from vertexflow.io.paths import File
from vertexflow.io.roles.mapping import BadValue, Roles
from vertexflow.io.values import TEXT


@dataclass(frozen=True)
class DelimitedReader:
    """A `Reader` that splits each segment of a file into cells of text, and then converts the columns."""

    file: File
    dialect: Dialect
    roles: Roles
    types: dict[str, pa.DataType]  # of the columns after the ids; int64 stands for any number
    decimal: str = "."
    numeric_ids: bool = False  # the first ids of all the files are whole numbers, however they are written

    def empty(self) -> pa.Table:
        return pa.table({name: pa.array([], self.types.get(name, pa.int64())) for name in self.roles.positions})

    def read(self, start: int, stop: int) -> Iterator[pa.Table]:
        for offset, segment in segments(self.file, start, stop, self.dialect.skip, self.dialect.separator.encode()):
            table = self._split(segment, offset)
            try:
                yield self._convert(table, segment)
            except BadValue as bad:
                raise self._located(bad, segment, offset) from None

    def _split(self, segment: bytes, offset: int) -> pa.Table:
        """Splits a segment into columns of text. Most go to pyarrow as they are, and only untidy ones are rewritten."""
        separator = self.dialect.separator
        if not segment.isascii():
            decode_text(segment, self.file, offset)
            segment = _without_byte_order_marks(segment)
        if b"\0" in segment:
            line = line_at(self.file, offset + segment.index(b"\0"))
            raise InputError(f"{self.file.path}, line {line} is not text: it holds a zero byte")
        if not self._is_untidy(segment):
            try:
                table = self._parse(segment, "\t" if separator == " " and b"\t" in segment else separator)
                if separator != " " or not any(column.null_count for column in table.columns):
                    return table
            except pa.ArrowInvalid:
                pass
        try:
            return self._parse(self._tidy(segment, offset), separator)
        except pa.ArrowInvalid as error:
            raise self._explained(error, segment, offset) from None

    def _explained(self, error: Exception, segment: bytes, offset: int) -> InputError:
        """Builds the error for a segment that pyarrow refuses. It names the first row of another width, if any."""
        width = self.dialect.width
        for line, cells in self._rows(segment, offset):
            if len(cells) != width:
                joined = (f"{left},{right}" for left, right in pairwise(cells[1:]))
                split = [text for text in joined if re.fullmatch(r"-?[1-9]\d{0,2},\d{3}(\.\d+)?", text)]
                cause = ""
                if split and self.dialect.separator == "," and len(cells) > width:
                    cause = f". If {split[-1]} is one number, remove its thousands separator"
                return InputError(
                    f"{self.file.path}, line {line}, column {min(len(cells), width) + 1}: "
                    f"expected {width} fields but found {len(cells)}: {cells!r:.200}{cause}"
                )
        return InputError(f"{self.file.path}, after line {line_at(self.file, offset)}: {error}")

    def _parse(self, segment: bytes, separator: str) -> pa.Table:
        """Has pyarrow split a segment, with empty cells as nulls."""
        names = [str(i) for i in range(self.dialect.width)]
        return csv.read_csv(
            pa.BufferReader(segment or b"\n"),
            csv.ReadOptions(column_names=names, block_size=2 * ROW_BYTES),
            csv.ParseOptions(delimiter=separator, newlines_in_values=b'"' in segment),
            csv.ConvertOptions(
                column_types=dict.fromkeys(names, TEXT), null_values=[""], strings_can_be_null=True, check_utf8=False
            ),
        )

    def _is_untidy(self, segment: bytes) -> bool:
        """Tells whether a segment may hold comments, padding or defused cells, which pyarrow would take for data."""

        def has(first: bytes, second: bytes) -> bool:
            return first in segment and second in segment and first + second in segment  # one byte is found faster

        separator = self.dialect.separator.encode()
        marks = [mark.encode() for mark in self.dialect.comment]
        if segment.startswith((b" ", *marks)) or has(b'"', b"'"):
            return True
        if any(has(before, mark) for mark in marks for before in (b"\n", b"\r", b" ")):
            return True
        if separator == b" ":
            return b" " in segment and b"\t" in segment
        edges = (separator, b"\n", b"\r")
        return any(has(edge, pad) or has(pad, edge) for pad in {b" ", b"\t"} - {separator} for edge in edges)

    def _tidy(self, segment: bytes, offset: int) -> bytes:
        """Drops comments, blank rows and padding, but leaves alone what is in quotes."""
        dialect, separator = self.dialect, self.dialect.separator.encode()
        marks = re.escape(dialect.comment.encode())
        comment = rb"|[\r\n][ \t]*[%b][^\r\n]*" % marks if marks else b""
        # The odd parts are the quoted cells and the comments, and the even ones are the text between them.
        parts = re.split(rb'("(?<![^\r\n \t%b]")%b%b)' % (re.escape(separator), QUOTED[1:], comment), b"\n" + segment)
        for i in range(1, len(parts), 2):
            if parts[i].startswith(b"\"'"):
                parts[i] = re.sub(rb"^\"'('*[-=+@\t\r])", rb'"\1', parts[i])  # undoes the writer's `defuse`
            elif not parts[i].startswith(b'"'):
                self._check_comment(parts[i], segment, offset)
                parts[i] = b""
        bare = b"\0".join(parts[::2]).replace(b"\r", b"\n")  # a zero byte stands for each odd part
        if separator == b" ":
            bare = bare.replace(b"\t", b" ")
        pads = {b" ", b"\t"} - ({separator} - {b" "})
        length = None
        while length != len(bare):
            length = len(bare)
            for pad in filter(bare.__contains__, pads):
                for edge in separator, b"\n":
                    bare = bare.replace(edge + pad, edge).replace(pad + edge, edge)
        parts[::2] = re.sub(rb"\n%b+(?=\n)" % re.escape(separator), b"", bare).split(b"\0")
        return b"".join(parts)

    def _check_comment(self, comment: bytes, segment: bytes, offset: int) -> None:
        """Refuses to drop a comment that could as well be a row."""
        text = comment.decode().strip()
        if not (self.dialect.rowlike and re.match(self.dialect.rowlike, text)):
            return
        if [len(row.cells) for row in split_rows([text], self.dialect.separator, "")] == [self.dialect.width]:
            line = line_at(self.file, offset + max(segment.find(comment) + 1, 0))
            raise InputError(
                f"{self.file.path}, line {line}: can't tell whether {text!r:.80} is a comment or a row. "
                f'Pass comment="{text[0]}" if it is a comment, or comment="" if ids may start with {text[0]}'
            )

    def _convert(self, table: pa.Table, segment: bytes) -> pa.Table:
        """Builds the loader's table from a segment's columns of text, or raises `BadValue`."""
        table = self._completed(table, segment)
        columns = {}
        for name, position in self.roles.positions.items():
            column = table.column(position)
            if position not in self.roles.ids:
                columns[name] = self._values(column, name, position)
            elif column.null_count:
                raise BadValue(first_true(column.is_null()), position, "the id is missing")
            else:
                columns[name] = ids_from_text(column)
                if columns[name].type == TEXT and self.numeric_ids and self._has_only_whole_ids:
                    columns[name] = whole_numbers(column)
        return pa.table(columns)

    @functools.cached_property
    def _has_only_whole_ids(self) -> bool:
        """Reads the whole file to tell, since `2.0` is 2 among numbers but an id of its own among words."""
        separator = self.dialect.separator.encode()
        for offset, segment in segments(self.file, 0, self.file.size, self.dialect.skip, separator):
            table = self._split(segment, offset)
            table = self._completed(table, segment)
            if any(whole_numbers(ids_from_text(table.column(end).drop_null())) is None for end in self.roles.ids):
                return False
        return True

    def _completed(self, table: pa.Table, segment: bytes) -> pa.Table:
        """Keeps the real rows, and adds the columns that the names of folders give."""
        if (keep := self._real_rows(table, segment)) is not None:
            table = table.filter(keep)
        for cell in self.dialect.folder_cells:
            table = table.append_column(str(table.num_columns), pa.repeat(pa.scalar(cell, TEXT), len(table)))
        return table

    def _real_rows(self, table: pa.Table, segment: bytes) -> pa.ChunkedArray | None:
        """Returns a mask of the rows that are neither blank nor the header again, or None if no row is dropped."""
        blanks = _rows_like(table, [""] * table.num_columns)
        keep = None if blanks is None else pc.invert(blanks)
        if self.dialect.repeated and self.dialect.header is not None:
            headers = _rows_like(table, self.dialect.header)
            if headers is not None and self._repeats_header(segment):
                keep = pc.invert(headers) if keep is None else pc.and_not(keep, headers)
        return keep

    def _repeats_header(self, segment: bytes) -> bool:
        """Tells whether a segment has the header as written. Under a bare one, `"source","target"` is an edge."""
        return self.dialect.repeated is not None and self.dialect.repeated in segment.decode().lower()

    def _values(self, column: pa.ChunkedArray, name: str, position: int) -> pa.ChunkedArray:
        """Converts a column other than the ids to the type that the heads of the files gave it."""
        typ = self.types[name]
        if typ == TEXT:
            return column
        if typ == pa.int64() and not column.null_count and (whole := ids_from_text(column)).type == typ:
            return whole
        text = pc.if_else(pc.is_in(column, pa.array(MISSING, TEXT)), pa.scalar(None, TEXT), column)
        if self.decimal == ",":  # a point would group thousands, and must not parse
            text = pc.replace_substring(pc.replace_substring(text, ".", "_"), ",", ".")
        fractions = typ == pa.int64() and ids_from_text(text.drop_null()).type != typ
        codes = rf"^[-+]?0\d|^{PHONE}$"
        if fractions:
            codes += r"|^-?\d{19,}$"  # which a float would round
        if name != "weight" and (row := first_true(pc.match_substring_regex(column, codes))) >= 0:
            code = f"{column[row].as_py()!r:.80} would not be kept as written, as the values at the top are numbers"
            raise BadValue(row, position, f"{code}. Move a row like this one to the top")
        target = pa.float64() if fractions else typ
        try:
            return text.cast(target)
        except pa.ArrowInvalid:
            row = _first_failure(text, target)
        raise BadValue(row, position, self._problem(column[row].as_py(), name))

    def _problem(self, value: str, name: str) -> str:
        """Says why a value does not fit the type of the column `name`, and what to do about it."""
        problem = f"{value!r:.80} is not {'a number' if self.types[name] == pa.int64() else 'true or false'}"
        if THOUSANDS.fullmatch(value):
            problem += ", as it has thousands separators. Remove them"
        elif self.decimal == "." and re.fullmatch(r"[-+]?\d+,\d+", value):
            problem += '. Pass decimal="," if the comma is a decimal mark, or remove it if it is a thousands separator'
        elif self.decimal == "," and re.fullmatch(r"[-+]?\d*\.\d+", value):
            problem += ", as the decimal mark is a comma. Use one decimal mark, and no thousands separators"
        elif name != "weight":
            problem += ", as the values at the top of the file are. Move a row like this one to the top"
        elif self.dialect.header is None:
            problem += ". If this column is not the weight, name the columns with columns="
        return problem

    def _rows(self, segment: bytes, offset: int) -> Iterator[tuple[int, list[str]]]:
        """Yields each row's line number and cells. It is slow, and only for finding a fault again."""
        first = line_at(self.file, offset)
        lines = [line.decode("utf-8-sig") for line in segment.splitlines(keepends=True)]
        header = list(map(_cases, self.dialect.header or ())) if self._repeats_header(segment) else []
        for row in split_rows(lines, self.dialect.separator, self.dialect.comment):
            if len(row.cells) != len(header) or not all(map(operator.contains, header, row.cells)):
                yield first + row.line, row.cells

    def _located(self, bad: BadValue, segment: bytes, offset: int) -> InputError:
        """Builds the error for a bad value, with its line and its column."""
        lines = [line for line, _ in self._rows(segment, offset)]
        where = f"line {lines[bad.row]}" if bad.row < len(lines) else f"after line {line_at(self.file, offset)}"
        name = self.dialect.names[bad.position]
        return InputError(f"{self.file.path}, {where}, column {bad.position + 1} ({name}): {bad.problem}")


def _without_byte_order_marks(segment: bytes) -> bytes:
    """Drops the byte-order marks at the start of lines, which joined files each bring along."""
    mark = codecs.BOM_UTF8
    return segment.removeprefix(mark).replace(b"\n" + mark, b"\n").replace(b"\r" + mark, b"\r")


def _rows_like(table: pa.Table, cells: Sequence[str]) -> pa.ChunkedArray | None:
    """Returns a mask of the rows that hold these cells, in any usual case, or None if no row does."""
    if not cells[0] and not table.column(0).null_count:
        return None
    same = pa.scalar(True)
    for column, cell in zip(table.columns, cells, strict=True):
        spellings = (pc.equal(column, spelt) for spelt in _cases(cell))
        same = pc.and_(same, functools.reduce(pc.or_, spellings).fill_null(False) if cell else column.is_null())
        if not pc.any(same).as_py():
            return None
    return same


def _cases(name: str) -> set[str]:
    """Returns a name as it is, and in lower, upper and title case."""
    return {name, name.lower(), name.upper(), name.title()}


def _first_failure(column: pa.ChunkedArray, typ: pa.DataType) -> int:
    """Finds by bisection the first row that can't be cast to a type."""
    low, high = 0, len(column)
    while high - low > 1:
        middle = (low + high) // 2
        try:
            column[low:middle].cast(typ)
            low = middle
        except pa.ArrowInvalid:
            high = middle
    return low
