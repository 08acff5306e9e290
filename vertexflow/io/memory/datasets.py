"""Deals out the blocks of a Ray Dataset, each of which is fetched by the worker that reads it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from vertexflow.errors import InputError
from vertexflow.io.columns import TABLE_ROWS, empty_table
from vertexflow.io.roles.mapping import Roles

DATASET_ORIGIN = "The Ray Dataset"


@dataclass(frozen=True)
class DatasetBlocks:
    """A Ray Dataset, as the names of its columns and a function that fetches each of what Ray calls its blocks."""

    names: Sequence[str]
    fetchers: Sequence[Callable[[], pa.Table]]


@dataclass(frozen=True)
class DatasetRows:
    """A `RowSet` over a Ray Dataset, which is also the type of its own parts."""

    blocks: DatasetBlocks
    roles: Roles
    share: slice | None = None  # the blocks that this part reads, or None for all

    def deal(self, count: int) -> Sequence[Iterable[pa.Table]]:
        return [replace(self, share=slice(first, None, count)) for first in range(count)]

    def __iter__(self) -> Iterator[pa.Table]:
        names = list(self.blocks.names)
        yield empty_table(self.roles.positions)
        for number, fetch in list(enumerate(self.blocks.fetchers))[self.share or slice(None)]:
            block = fetch()
            if not len(block):
                continue
            if sorted(block.column_names) != sorted(names):
                raise InputError(
                    f"{DATASET_ORIGIN} has the columns {names}, but its block {number} has {block.column_names}"
                )
            table = self.roles.apply(block.select(names), f"{DATASET_ORIGIN}, block {number}, row {{}}".format)
            yield from (table.slice(start, TABLE_ROWS) for start in range(0, len(table), TABLE_ROWS))
