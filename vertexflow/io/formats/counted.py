"""Reads a list of edges whose number its file announces, as Matrix Market and DIMACS files do."""

from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from vertexflow.errors import InputError
from vertexflow.io.delimited.dialect import Dialect
from vertexflow.io.delimited.reader import DelimitedReader
from vertexflow.io.paths import File
from vertexflow.io.roles.mapping import Roles


def number_lines(file: File, names: list[str], skip: int, comment: str) -> DelimitedReader:
    """Returns a reader for lines of numbers after the first `skip` bytes. A column without a name is dropped."""
    roles = Roles({name: i for i, name in enumerate(names) if name}, 2)
    return DelimitedReader(
        file, Dialect(names, " ", skip, comment), roles, dict.fromkeys(names[names.index("target") + 1 :], pa.int64())
    )


@dataclass(frozen=True)
class CountedReader:
    """A `Reader` that gives the whole file to one worker, to tell whether it was cut short."""

    lines: DelimitedReader
    expected: int
    mirror_sign: int = 0  # unless it is 0, each edge also goes back, with its weight times this

    @property
    def file(self) -> File:
        return self.lines.file

    def empty(self) -> pa.Table:
        return self.lines.empty()

    def read(self, start: int, stop: int) -> Iterator[pa.Table]:
        if not self.file.has_middle_in(start, stop):
            return
        found = 0
        for table in self.lines.read(0, self.file.size):
            if not table["source"].type == table["target"].type == pa.int64():
                raise InputError(f"{self.file.path}: vertices must be numbered 1, 2, 3 and so on")
            found += len(table)
            yield table
            if self.mirror_sign:
                yield mirrored(table, self.mirror_sign)
        if found != self.expected:
            raise InputError(f"{self.file.path} announces {self.expected:,} edges, but holds {found:,}")


def mirrored(edges: pa.Table, sign: int) -> pa.Table:
    """Returns the edges that are no loops, turned round, and with their weights negated if `sign` is negative."""
    others = edges.filter(pc.not_equal(edges["source"], edges["target"]))
    if sign < 0 and "weight" in edges.column_names:
        others = others.set_column(2, "weight", pc.negate_checked(others["weight"]))
    return others.rename_columns({"source": "target", "target": "source"}).select(edges.column_names)
