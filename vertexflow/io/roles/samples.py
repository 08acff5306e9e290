"""Samples the rows of a table, and tells what their values say about each column."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from vertexflow.io.cells import MISSING, is_number

SAMPLE_ROWS = 1000  # enough for ids to come again, and few enough to judge in milliseconds
_HANDFUL = 12  # the most labels that count as a handful
_MOST_DIGITS = 40  # A longer number is taken for a code.
_REPEATS = 3  # A label comes at least so often, on average.
_UNIX_SECONDS = (0.9e9, 2.2e9)  # from 1998 to 2039
_SHOWN_ROWS = 3  # of a sample, in a message
_SHOWN_COLUMNS = 12
_CLOCK = r"\d\d?:\d\d(:\d\d(\.\d+)?)?( ?[AP]M)?"
_DATE = r"\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d|\d\d?[ -][A-Z][a-z]{2}[ -]\d{4}"
_TIME = re.compile(rf"({_DATE})([ T]\d.*)?|{_CLOCK}")


@dataclass(frozen=True)
class Column:
    """The sampled cells of one column, as text."""

    cells: Sequence[str]

    @cached_property
    def values(self) -> set[str]:
        """Returns the distinct cells, without those that stand for a missing value."""
        return set(self.cells).difference(MISSING, ("nan", "NaN"))

    @cached_property
    def is_numeric(self) -> bool:
        return bool(self.values) and all(len(value) <= _MOST_DIGITS and is_number(value) for value in self.values)

    @cached_property
    def integers(self) -> list[int]:
        """Returns the values in the order of their rows if all are whole numbers, and otherwise nothing."""
        if not self.is_numeric or any("," in value or not float(value).is_integer() for value in self.values):
            return []
        return [int(cell) if cell.isdigit() else int(float(cell)) for cell in self.cells if cell in self.values]

    @cached_property
    def non_ids(self) -> str | None:
        """Says what the column holds if no id is written like that."""
        if self.is_numeric:
            return None if self.integers else "fractions"
        if self.values and all(map(_TIME.fullmatch, self.values)):
            return "times"
        return "truth values" if self.values and {value.lower() for value in self.values} <= {"true", "false"} else None

    @property
    def is_unix_time(self) -> bool:
        """Tells whether all values could be recent times since 1970, in any unit from seconds to nanoseconds."""
        low, high = min(self.integers, default=0), max(self.integers, default=0)
        return any(_UNIX_SECONDS[0] * unit <= low and high <= _UNIX_SECONDS[1] * unit for unit in (1, 1e3, 1e6, 1e9))

    @property
    def is_handful(self) -> bool:
        """Tells whether a few values come again and again, as labels do."""
        return len(self.values) <= min(_HANDFUL, len(self.cells) / _REPEATS)

    @property
    def ticks(self) -> bool:
        """Tells whether the numbers rise in multiples of a step, as the readings of a clock do."""
        steps = [later - earlier for earlier, later in pairwise(self.integers)]
        return len(self.values) > 2 and min(steps, default=-1) >= 0 and math.gcd(*steps) > 1

    @property
    def counts_rows(self) -> bool:
        """Tells whether the numbers rise with each row, as those of the rows themselves do."""
        return len(self.integers) > 2 and all(earlier < later for earlier, later in pairwise(self.integers))

    def likeness(self, other: "Column") -> float:
        """Measures from 0 to 1 how much two columns look like one id space: by their ranges, or by shared text."""
        if self.integers and other.integers:
            lows, highs = (min(self.integers), min(other.integers)), (max(self.integers), max(other.integers))
            return max(min(highs) - max(lows) + 1, 0) / (max(highs) - min(lows) + 1)
        return len(self.values & other.values) / max(min(len(self.values), len(other.values)), 1)


class SampledRows(NamedTuple):
    """Some rows of an input, as text."""

    cells: Sequence[Sequence[str]]
    span_the_input: bool  # whether they come from all over it, and not only from its start


@dataclass(frozen=True)
class Sample:
    """The names that an input gives its columns, and some rows, which are fetched only if the names don't suffice."""

    names: Sequence[str]
    fetch: Callable[[], SampledRows]

    @cached_property
    def rows(self) -> SampledRows:
        return self.fetch()

    @cached_property
    def columns(self) -> list[Column]:
        return [Column([row[position] for row in self.rows.cells]) for position in range(len(self.names))]

    def shown(self) -> str:
        """Lays out the names and the first rows for a message."""
        lines = [
            [f"{cell:.24}" for cell in row[:_SHOWN_COLUMNS]] for row in [self.names, *self.rows.cells[:_SHOWN_ROWS]]
        ]
        widths = [max(map(len, cells)) for cells in zip(*lines, strict=True)]
        return "\n".join("    " + "  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def _positions(count: int) -> list[int]:
    """Picks the first rows, which show an order, and as many from all over, which show a range."""
    if count <= SAMPLE_ROWS:
        return list(range(count))
    half = SAMPLE_ROWS // 2
    return [*range(half), *np.linspace(half, count - 1, half).astype(int).tolist()]


def sample_text(rows: Sequence[Sequence[str]], are_all: bool) -> SampledRows:
    """Samples the rows of a text file's head. `are_all` says that the input has no others."""
    return SampledRows([rows[position] for position in _positions(len(rows))], are_all)


def sample_tables(tables: Iterable[pa.Table], are_all: bool = True) -> SampledRows:
    """Samples the first of the tables that has rows. `are_all` says that the input has no other tables."""
    found = list(islice(filter(len, tables), 2))
    if not found:
        return SampledRows([], are_all)
    columns = map(_cells, _take(found[0], _positions(len(found[0]))))
    return SampledRows(list(zip(*columns, strict=True)), are_all and len(found) == 1)


def _cells(column: pa.ChunkedArray) -> list[str]:
    """Spells a column's values. Lists and records, which can't be ids, count as missing."""
    if pa.types.is_nested(column.type):
        return [""] * len(column)
    is_time = pa.types.is_temporal(column.type) and not pa.types.is_interval(column.type)
    return list(map(str, (column.cast(pa.string()) if is_time else column).to_pylist()))


def _take(table: pa.Table, positions: list[int]) -> list[pa.ChunkedArray]:
    """Takes rows by slices, since Arrow's `take` joins a column's chunks first and lacks some types."""
    half = SAMPLE_ROWS // 2 if len(table) > SAMPLE_ROWS else len(table)
    return list(pa.concat_tables([table[:half], *(table.slice(row, 1) for row in positions[half:])]).columns)
