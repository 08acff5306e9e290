"""A table whose blocks lie elsewhere, and are fetched by the worker that reads them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from vertexflow.errors import InputError
from vertexflow.io.columns import TABLE_ROWS, Roles

ORIGIN = "The Ray Dataset"


@dataclass(frozen=True)
class Blocks:
    names: Sequence[str]
    fetchers: Sequence[Callable[[], pa.Table]]


@dataclass(frozen=True)
class BlockRows:
    blocks: Blocks
    roles: Roles
    share: slice | None = None

    def deal(self, count: int) -> Sequence[Iterable[pa.Table]]:
        return [replace(self, share=slice(first, None, count)) for first in range(count)]

    def __iter__(self) -> Iterator[pa.Table]:
        names = list(self.blocks.names)
        yield pa.table({name: pa.array([], pa.int64()) for name in self.roles.positions})
        for number, fetch in list(enumerate(self.blocks.fetchers))[self.share or slice(None)]:
            block = fetch()
            if not len(block):
                continue
            if sorted(block.column_names) != sorted(names):
                raise InputError(f"{ORIGIN} has the columns {names}, but its block {number} has {block.column_names}")
            table = self.roles.apply(block.select(names), f"{ORIGIN}, block {number}, row {{}}".format)
            yield from (table.slice(start, TABLE_ROWS) for start in range(0, len(table), TABLE_ROWS))
