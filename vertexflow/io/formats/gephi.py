"""Reads Gephi's edge lists, whose column `Type` says of each edge whether it is directed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from vertexflow.errors import InputError
from vertexflow.io.paths import File, Reader
from vertexflow.io.roles.names import spelling
from vertexflow.io.values import TEXT

_TYPES = {"directed", "undirected", "mixed"}


def with_gephi_types(readers: Sequence[Reader], directed: bool | None) -> tuple[Sequence[Reader], bool | None]:
    """Returns readers that obey the column and drop it, and the graph's direction. Other files pass unchanged."""
    columns = [
        field.name for field in readers[0].empty().schema if spelling(field.name) == "type" and field.type == TEXT
    ]
    if not columns:
        return readers, directed
    types: set[str | None] = set()
    for table in (table for reader in readers for table in reader.read(0, reader.file.size)):
        types.update(pc.utf8_lower(table[columns[0]].unique()).to_pylist())
        if types - _TYPES - {None}:
            return readers, directed
    if not types & _TYPES:
        return readers, directed
    if directed is None and types not in ({"directed"}, {"undirected"}):
        raise InputError(
            f"{readers[0].file.path}: the column {columns[0]!r} does not give all edges one direction. "
            "Pass directed=True, by which each Undirected edge goes both ways, or directed=False"
        )
    directed = types == {"directed"} if directed is None else directed
    return [_GephiReader(reader, columns[0], mirror=directed and len(types) > 1) for reader in readers], directed


@dataclass(frozen=True)
class _GephiReader:
    """A `Reader` that obeys the column of types, and drops it."""

    rows: Reader
    column: str
    mirror: bool  # whether the undirected edges are also given from their target to their source

    @property
    def file(self) -> File:
        return self.rows.file

    def empty(self) -> pa.Table:
        return self.rows.empty().drop_columns(self.column)

    def read(self, start: int, stop: int) -> Iterator[pa.Table]:
        for table in self.rows.read(start, stop):
            edges = table.drop_columns(self.column)
            yield edges
            if self.mirror:
                undirected = pc.equal(pc.utf8_lower(table[self.column]), "undirected")
                no_loop = pc.not_equal(table["source"].cast(TEXT), table["target"].cast(TEXT))
                two_way = edges.filter(pc.and_(undirected, no_loop))
                yield two_way.rename_columns({"source": "target", "target": "source"})
