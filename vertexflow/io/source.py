"""Defines what the loader needs from any input: a `Source` that splits into a `Share` for each worker."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol, TypeAlias
from uuid import UUID

import pyarrow as pa
import pyarrow.compute as pc

from vertexflow.errors import InputError
from vertexflow.io.categories import stacked
from vertexflow.model.facts import SIDES, VertexTypes

MOST_VERTICES = 2**31 - 2  # since ranks and slots are stored in 32 bits

# The types of ids that are neither integers nor text, with the class of their values.
BINARY_IDS: dict[pa.DataType, type] = {pa.large_binary(): bytes, pa.uuid(): UUID}

Listing: TypeAlias = pa.Table | Mapping[int, pa.Table] | None
"""The vertices that an input lists, if any: one table, or one for each of some types, by their index."""


class UnfitOption(InputError):
    """The options name a column that the input lacks, or leave in doubt which columns it has."""


class Share(Protocol):
    """One worker's part of an input. It is pickled to that worker and read there.

    An id column has no nulls, and holds integers, `large_string`, `large_binary` or UUIDs. Text becomes integers only
    where each value prints back as it was written, so tables may disagree: the loader then makes all text.
    """

    def edges(self) -> Iterator[pa.Table]:
        """Yields at least one table, each of a bounded size, with `source`, `target` and then the edge columns."""

    def vertices(self) -> Listing:
        """Returns `id` and then the vertex columns (with `side` if bipartite), or None if the input lists none."""


@dataclass(frozen=True)
class Source:
    """An input, as the driver knows it. It can be read again after a worker is lost."""

    name: str  # for messages
    directed: bool
    bipartite: bool = False
    # Where the ids are objects that Arrow cannot hold: all of them, in order. Tables then hold positions.
    labels: Sequence[Hashable] | None = field(default=None, repr=False)
    untyped: bool = False  # its ids are text, which counts as integers only where one 64-bit type holds them all
    source_side: int = 0  # the side of a bipartite graph that the edges start on
    # The input's own names for its source, target and weight, unless they are those words.
    renamed: Mapping[str, str] = field(default_factory=dict, repr=False, compare=False)

    @property
    def types(self) -> VertexTypes | None:
        return SIDES if self.bipartite else None

    def split(self, count: int) -> Sequence[Share]:
        """Returns `count` shares that together hold every row once. Raises `ClusterError` if the input has changed."""
        raise NotImplementedError


@dataclass(frozen=True)
class EdgeOptions:
    """The options of `read` and `from_edges` that say what the input means."""

    directed: bool | None = None
    source: str | int | None = None
    target: str | int | None = None
    weight: str | int | None = None
    header: bool | None = None
    columns: Sequence[str] | None = None
    vertices: object = None  # anything that `vertex_rows` takes
    bipartite: bool | None = None
    format: str | None = None
    # For text files that leave these in doubt.
    separator: str | None = None  # " " stands for any run of spaces and tabs
    comment: str | None = None  # the characters that start a comment line; "" for none
    decimal: str | None = None
    encoding: str | None = None

    def doubt(self, message: str) -> InputError:
        """Returns the error for an input whose columns can't be told. A column named as `source` would settle that."""
        return UnfitOption(message) if isinstance(self.source, str) else InputError(message)


class RowSet(Protocol):
    """The edges or the vertices of an input."""

    def deal(self, count: int) -> Sequence[Iterable[pa.Table]]:
        """Splits the rows into `count` parts. Each can be pickled and read many times, and gives at least one table."""


@dataclass(frozen=True)
class RowShare:
    """The `Share` of a `RowSource`."""

    edge_tables: Iterable[pa.Table]
    vertex_tables: Iterable[pa.Table] | None

    def edges(self) -> Iterator[pa.Table]:
        return iter(self.edge_tables)

    def vertices(self) -> pa.Table | None:
        return None if self.vertex_tables is None else join_vertices(self.vertex_tables)


@dataclass(frozen=True, kw_only=True, eq=False)
class RowSource(Source):
    """A source whose edges and listed vertices are each a `RowSet`."""

    edge_rows: RowSet = field(repr=False)
    vertex_rows: RowSet | None = field(default=None, repr=False)

    def split(self, count: int) -> Sequence[Share]:
        vertices = [None] * count if self.vertex_rows is None else self.vertex_rows.deal(count)
        return [RowShare(*parts) for parts in zip(self.edge_rows.deal(count), vertices, strict=True)]


def join_vertices(tables: Iterable[pa.Table]) -> pa.Table:
    """Stacks tables of vertices, whose ids may be integers in some and text in others."""
    tables = list(tables)
    tables = [table for table in tables if len(table)] or tables[:1]
    if len(types := {table["id"].type for table in tables}) > 1:
        if types & BINARY_IDS.keys():
            raise InputError(f"The vertices mix ids of the types {' and '.join(sorted(map(str, types)))}")
        typ = pa.large_string()
        if all(pa.types.is_integer(table["id"].type) for table in tables):
            if max(pc.max(table["id"]).as_py() for table in tables) < 2**63:
                typ = pa.int64()
            elif min(pc.min(table["id"]).as_py() for table in tables) >= 0:
                typ = pa.uint64()
        tables = [table.set_column(0, "id", table["id"].cast(typ)) for table in tables]
    return stacked(tables)
