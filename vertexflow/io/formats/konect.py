"""Reads KONECT's edge lists, whose first comments say what the rows mean and how many there are."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, fields

import pyarrow as pa
import pyarrow.compute as pc

from vertexflow.errors import InputError
from vertexflow.io.delimited.reader import DelimitedReader
from vertexflow.io.source import EdgeOptions

KONECT_HEADING = re.compile(
    r"%\s*(?P<format>sym|asym|bip)\b[ \t]*(?P<weights>\w*)[^\r\n]*(\s+%[ \t]*(?P<rows>\d+)[ \t]+\d)?"
)
_MULTIGRAPHS = ("positive", "multisigned", "multiweighted", "multiposweighted", "dynamic")


@dataclass(frozen=True, kw_only=True)
class KonectReader(DelimitedReader):
    """Reads a delimited file as its KONECT heading says."""

    announced: int | None  # the number of rows
    is_dynamic: bool  # the third column is 1 where an edge is added, and -1 where one is removed
    sorts_ends: bool  # `1 2` and `2 1` are two undirected edges, which the loader would take for one listed twice

    def empty(self) -> pa.Table:
        return super().empty().drop_columns(["weight"] if self.is_dynamic else [])

    def read(self, start: int, stop: int) -> Iterator[pa.Table]:
        """Yields a range's edges. The range in the middle also counts the file's rows, and replays a dynamic one."""
        size = self.file.size
        is_middle = self.file.has_middle_in(start, stop)
        if not self.is_dynamic:
            yield from self._edges(start, stop, is_middle)
        elif is_middle and (events := list(self._edges(0, size, is_middle))):
            yield self._remaining(pa.concat_tables(events, promote_options="permissive"))

    def _edges(self, start: int, stop: int, checks_count: bool) -> Iterator[pa.Table]:
        """Yields a range's rows. With `checks_count`, it then reads the rest too, and checks the announced number."""
        rows = 0
        for table in filter(len, super().read(start, stop)):
            rows += len(table)
            yield _with_sorted_ends(table) if self.sorts_ends else table
        if checks_count and self.announced is not None:
            for low, high in (0, start), (stop, self.file.size):
                rows += sum(map(len, super().read(low, high))) if low < high else 0
            if rows != self.announced:
                raise InputError(f"{self.file.path} announces {self.announced:,} edges, but holds {rows:,}")

    def _remaining(self, events: pa.Table) -> pa.Table:
        """Returns the edges that are there in the end. A removal takes the latest edge between its ends."""
        if events.num_columns > 3:
            events = events.sort_by(events.column_names[3])
        changes = events.select(["source", "target", "weight"]).to_pandas()
        if not changes["weight"].isin([1, -1]).all():
            raise InputError(f"{self.file.path} is a dynamic network, so its third column must be 1 or -1")
        # An added edge stays if the number of edges between its ends never again falls below what it made it.
        changes["level"] = changes.groupby(["source", "target"])["weight"].cumsum()
        lowest_later = changes[::-1].groupby(["source", "target"])["level"].cummin()[::-1]
        stays = (changes["weight"] > 0) & (lowest_later >= changes["level"])
        return events.filter(stays.to_numpy()).drop_columns(["weight"])


def as_konect(reader: DelimitedReader, options: EdgeOptions) -> DelimitedReader:
    """Returns a reader that heeds the file's KONECT heading, if it has one."""
    if not (heading := KONECT_HEADING.match(reader.dialect.preamble)):
        return reader
    is_undirected = heading["format"] == "sym" and not options.directed and not options.bipartite
    return KonectReader(
        **{field.name: getattr(reader, field.name) for field in fields(reader)},
        announced=int(heading["rows"]) if heading["rows"] else None,
        is_dynamic=heading["weights"] == "dynamic" and reader.roles.positions.get("weight") == 2,
        sorts_ends=is_undirected and heading["weights"] in _MULTIGRAPHS,
    )


def _with_sorted_ends(table: pa.Table) -> pa.Table:
    """Makes the lower end of each edge its source."""
    ends = [table["source"], table["target"]]
    if ends[0].type != ends[1].type:
        ends = [end.cast(pa.large_string()) for end in ends]
    lower, upper = pc.min_element_wise(*ends), pc.max_element_wise(*ends)
    return table.set_column(0, "source", lower).set_column(1, "target", upper)
