"""Parsing delimited text whose dialect is known."""

import codecs
import functools
import operator
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from vertexflow.errors import InputError
from vertexflow.io.cells import MISSING, PHONE, THOUSANDS, split_rows
from vertexflow.io.columns import TEXT, BadValue, Roles, first_true, ids_from_text, whole_numbers
from vertexflow.io.dialect import Dialect
from vertexflow.io.paths import File
from vertexflow.io.text import QUOTED, ROW_BYTES, blocks, decode, line_at


@dataclass(frozen=True)
class Delimited:
    file: File
    dialect: Dialect
    roles: Roles
    types: dict[str, pa.DataType]  # of the columns after the ids; int64 stands for any number
    decimal: str = "."
    numeric_ids: bool = False  # the first ids of all the files are whole numbers, however they are written

    def empty(self) -> pa.Table:
        return pa.table({name: pa.array([], self.types.get(name, pa.int64())) for name in self.roles.positions})

    def read(self, start: int, stop: int) -> Iterator[pa.Table]:
        for offset, block in blocks(self.file, start, stop, self.dialect.skip, self.dialect.separator.encode()):
            table = self._fields(block, offset)
            try:
                yield self._convert(table, block)
            except BadValue as bad:
                raise self._located(bad, block, offset) from None

    def _fields(self, block: bytes, offset: int) -> pa.Table:
        """Every field as text. Most blocks go to pyarrow as they are, and only untidy ones are rewritten."""
        separator = self.dialect.separator
        if not block.isascii():
            decode(block, self.file, offset)
            block = _without_marks(block)
        if b"\0" in block:
            line = line_at(self.file, offset + block.index(b"\0"))
            raise InputError(f"{self.file.path}, line {line} is not text: it holds a zero byte")
        if not self._untidy(block):
            try:
                table = self._parse(block, "\t" if separator == " " and b"\t" in block else separator)
                if separator != " " or not any(column.null_count for column in table.columns):
                    return table
            except pa.ArrowInvalid:
                pass
        try:
            return self._parse(self._tidy(block, offset), separator)
        except pa.ArrowInvalid as error:
            width = self.dialect.width
            for line, cells in self._rows(block, offset):
                if len(cells) != width:
                    joined = (f"{left},{right}" for left, right in pairwise(cells[1:]))
                    split = [text for text in joined if re.fullmatch(r"-?[1-9]\d{0,2},\d{3}(\.\d+)?", text)]
                    cause = ""
                    if split and separator == "," and len(cells) > width:
                        cause = f". If {split[-1]} is one number, remove its thousands separator"
                    raise InputError(
                        f"{self.file.path}, line {line}, column {min(len(cells), width) + 1}: "
                        f"expected {width} fields but found {len(cells)}: {cells!r:.200}{cause}"
                    ) from None
            raise InputError(f"{self.file.path}, after line {line_at(self.file, offset)}: {error}") from None

    def _parse(self, block: bytes, separator: str) -> pa.Table:
        names = [str(i) for i in range(self.dialect.width)]
        return csv.read_csv(
            pa.BufferReader(block or b"\n"),
            csv.ReadOptions(column_names=names, block_size=2 * ROW_BYTES),
            csv.ParseOptions(delimiter=separator, newlines_in_values=b'"' in block),
            csv.ConvertOptions(
                column_types=dict.fromkeys(names, TEXT), null_values=[""], strings_can_be_null=True, check_utf8=False
            ),
        )

    def _untidy(self, block: bytes) -> bool:
        def has(first: bytes, second: bytes) -> bool:
            return first in block and second in block and first + second in block  # one byte is found faster

        separator = self.dialect.separator.encode()
        marks = [mark.encode() for mark in self.dialect.comment]
        if block.startswith((b" ", *marks)) or has(b'"', b"'"):
            return True
        if any(has(before, mark) for mark in marks for before in (b"\n", b"\r", b" ")):
            return True
        if separator == b" ":
            return b" " in block and b"\t" in block
        edges = (separator, b"\n", b"\r")
        return any(has(edge, pad) or has(pad, edge) for pad in {b" ", b"\t"} - {separator} for edge in edges)

    def _tidy(self, block: bytes, offset: int) -> bytes:
        """Drops comments, blank rows and padding, but leaves alone what is in quotes."""
        dialect, separator = self.dialect, self.dialect.separator.encode()
        marks = re.escape(dialect.comment.encode())
        comment = rb"|[\r\n][ \t]*[%b][^\r\n]*" % marks if marks else b""
        parts = re.split(rb'("(?<![^\r\n \t%b]")%b%b)' % (re.escape(separator), QUOTED[1:], comment), b"\n" + block)
        for i in range(1, len(parts), 2):
            if parts[i].startswith(b"\"'"):
                parts[i] = re.sub(rb"^\"'('*[-=+@\t\r])", rb'"\1', parts[i])  # undoes `output.defuse`
            elif not parts[i].startswith(b'"'):
                self._check_comment(parts[i], block, offset)
                parts[i] = b""
        bare = b"\0".join(parts[::2]).replace(b"\r", b"\n")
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

    def _check_comment(self, comment: bytes, block: bytes, offset: int) -> None:
        text = comment.decode().strip()
        if not (self.dialect.rowlike and re.match(self.dialect.rowlike, text)):
            return
        if [len(row.cells) for row in split_rows([text], self.dialect.separator, "")] == [self.dialect.width]:
            line = line_at(self.file, offset + max(block.find(comment) + 1, 0))
            raise InputError(
                f"{self.file.path}, line {line}: can't tell whether {text!r:.80} is a comment or a row. "
                f'Pass comment="{text[0]}" if it is a comment, or comment="" if ids may start with {text[0]}'
            )

    def _convert(self, table: pa.Table, block: bytes) -> pa.Table:
        table = self._completed(table, block)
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
        for offset, block in blocks(self.file, 0, self.file.size, self.dialect.skip, self.dialect.separator.encode()):
            table = self._fields(block, offset)
            table = self._completed(table, block)
            if any(whole_numbers(ids_from_text(table.column(end).drop_null())) is None for end in self.roles.ids):
                return False
        return True

    def _completed(self, table: pa.Table, block: bytes) -> pa.Table:
        """Keeps the real rows, and adds the columns that the names of folders give."""
        table = table.filter(keep) if (keep := self._real_rows(table, block)) is not None else table
        for cell in self.dialect.folder_cells:
            table = table.append_column(str(table.num_columns), pa.repeat(pa.scalar(cell, TEXT), len(table)))
        return table

    def _real_rows(self, table: pa.Table, block: bytes) -> pa.ChunkedArray | None:
        """Which rows are neither blank nor the header again. None if all are."""
        keep = None
        for cells in [""] * table.num_columns, self.dialect.header if self.dialect.repeated else None:
            if cells is None or (not cells[0] and not table.column(0).null_count):
                continue
            same = pa.scalar(True)
            for column, cell in zip(table.columns, cells, strict=True):
                spellings = (pc.equal(column, spelt) for spelt in _cases(cell))
                same = pc.and_(same, functools.reduce(pc.or_, spellings).fill_null(False) if cell else column.is_null())
                if not pc.any(same).as_py():
                    break
            else:
                if not any(cells) or self._repeats_header(block):
                    keep = pc.invert(same) if keep is None else pc.and_not(keep, same)
        return keep

    def _repeats_header(self, block: bytes) -> bool:
        """As it was written: under a bare header, `"source","target"` is an edge."""
        return self.dialect.repeated is not None and self.dialect.repeated in block.decode().lower()

    def _values(self, column: pa.ChunkedArray, name: str, position: int) -> pa.ChunkedArray:
        kind = self.types[name]
        if kind == TEXT:
            return column
        if kind == pa.int64() and not column.null_count and (whole := ids_from_text(column)).type == kind:
            return whole
        text = pc.if_else(pc.is_in(column, pa.array(MISSING, TEXT)), pa.scalar(None, TEXT), column)
        if self.decimal == ",":  # a point would group thousands, and must not parse
            text = pc.replace_substring(pc.replace_substring(text, ".", "_"), ",", ".")
        fractions = kind == pa.int64() and ids_from_text(text.drop_null()).type != kind
        codes = rf"^[-+]?0\d|^{PHONE}$" + r"|^-?\d{19,}$" * fractions
        if name != "weight" and (row := first_true(pc.match_substring_regex(column, codes))) >= 0:
            code = f"{column[row].as_py()!r:.80} would not be kept as written, as the values at the top are numbers"
            raise BadValue(row, position, f"{code}. Move a row like this one to the top")
        target = pa.float64() if fractions else kind
        try:
            return text.cast(target)
        except pa.ArrowInvalid:
            row = _first_failure(text, target)
        value = column[row].as_py()
        problem = f"{value!r:.80} is not {'a number' if kind == pa.int64() else 'true or false'}"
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
        raise BadValue(row, position, problem)

    def _rows(self, block: bytes, offset: int) -> Iterator[tuple[int, list[str]]]:
        """Line numbers and cells. It is slow, and only for finding a fault again."""
        first = line_at(self.file, offset)
        lines = [line.decode("utf-8-sig") for line in block.splitlines(keepends=True)]
        header = list(map(_cases, self.dialect.header or ())) if self._repeats_header(block) else []
        for row in split_rows(lines, self.dialect.separator, self.dialect.comment):
            if len(row.cells) != len(header) or not all(map(operator.contains, header, row.cells)):
                yield first + row.line, row.cells

    def _located(self, bad: BadValue, block: bytes, offset: int) -> InputError:
        lines = [line for line, _ in self._rows(block, offset)]
        place = f"line {lines[bad.row]}" if bad.row < len(lines) else f"after line {line_at(self.file, offset)}"
        name = self.dialect.names[bad.position]
        return InputError(f"{self.file.path}, {place}, column {bad.position + 1} ({name}): {bad.problem}")


def _without_marks(block: bytes) -> bytes:
    """Joined files each bring their byte-order mark."""
    mark = codecs.BOM_UTF8
    return block.removeprefix(mark).replace(b"\n" + mark, b"\n").replace(b"\r" + mark, b"\r")


def _cases(name: str) -> set[str]:
    return {name, name.lower(), name.upper(), name.title()}


def _first_failure(column: pa.ChunkedArray, kind: pa.DataType) -> int:
    low, high = 0, len(column)
    while high - low > 1:
        middle = (low + high) // 2
        try:
            column[low:middle].cast(kind)
            low = middle
        except pa.ArrowInvalid:
            high = middle
    return low
