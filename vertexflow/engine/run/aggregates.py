"""Aggregators and tables, as a program sees them and as a worker settles them at the barrier."""

import weakref
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.frames import Counter, Namespace, View
from vertexflow.engine.columns.by_kind import column_of, make_column, single_value
from vertexflow.engine.columns.column import Column
from vertexflow.engine.columns.hash_table import HashTable, insert
from vertexflow.engine.columns.log import Log
from vertexflow.engine.pickled import whole
from vertexflow.engine.worker import Job, all_gather
from vertexflow.errors import ProgramError
from vertexflow.model.kinds import INT, Record
from vertexflow.model.schema import Aggregate

if TYPE_CHECKING:
    from vertexflow.engine.run.run import Run


@engine_code
class Aggregator(Namespace[Any]):
    """One thread's part of an aggregator."""

    used = Counter()
    partial: Column
    current: Column

    @property
    def value(self) -> Any:
        return self.current[0]

    def add(self, value: Any) -> None:
        partial = self.partial
        partial[0] = (
            partial.check(self.combine(partial[0], partial.check(value))) if self.used else partial.check(value)
        )
        self.used = 1


def _identity(declared: Aggregate, column: Column) -> Any:
    try:
        return column.check(declared.combiner.identity_for(declared.kind))
    except (TypeError, OverflowError) as error:
        raise ProgramError(f"the identity of the combiner is wrong: {error}") from None


class Total:
    """An aggregator on one worker. The driver combines the parts, and sends back the value."""

    def __init__(self, run: "Run", declared: Aggregate) -> None:
        label = f"the aggregator {declared.name}"
        self.current = single_value(declared.kind, run.codec, label)
        self.current[0] = self._identity = _identity(declared, self.current)
        self.lanes = [
            Aggregator(
                used=0,
                partial=make_column(declared.kind, 64, run.codec, label),  # a cache line to itself
                current=self.current,
                combine=declared.combiner.function,
            )
            for _ in range(run.worker.threads)
        ]

    def take_parts(self) -> list[Any]:
        parts = [lane.partial.outside(0) for lane in self.lanes if lane.used]
        for lane in self.lanes:
            lane.used = 0
        return parts

    def adopt(self, value: Sequence[Any]) -> None:
        """One value, or none if nothing was added."""
        self.current[0] = self.current.check(value[0]) if value else self._identity


@engine_code
class KeyedAggregator(Namespace[Any]):
    """One thread's part of a keyed aggregator."""

    def add(self, key: Any, value: Any) -> None:
        self.pairs.append((self.current.keys.check(key), self.current.values.check(value)))

    def get(self, key: Any) -> Any:
        return self.current.values[self.current.row(key)]  # row 0 holds the identity


class KeyedTotals:
    """A keyed aggregator on one worker: it reduces its own pairs, and then those of all workers."""

    def __init__(self, run: "Run", declared: Aggregate) -> None:
        assert declared.key is not None
        self._run, self._declared, self._kind = (weakref.proxy(run), declared, Record((declared.key, declared.kind)))
        self._label = f"the aggregator {declared.name}"
        self.current = self.coming = self._lookup(0)
        logs = [Log(make_column(self._kind, 0, run.codec, self._label)) for _ in range(run.worker.threads)]
        self.lanes = [KeyedAggregator(pairs=log, current=self.current) for log in logs]
        self._reduce = run.loop(insert, self.current, self.current.keys, self.current.values, 0)

    def _lookup(self, room: int) -> HashTable:
        run, declared = self._run, self._declared
        keys = make_column(self._kind.members[0], room + 1, run.codec, f"a key of {self._label}")
        values = make_column(declared.kind, room + 1, run.codec, self._label)
        values[0] = _identity(declared, values)
        return HashTable(keys, values, room, declared.combiner.function)

    def reduced(self, parts: Sequence[pa.Array]) -> HashTable:
        pairs = whole(pa.chunked_array(parts))
        lookup = self._lookup(len(pairs))
        halves = zip((lookup.keys, lookup.values), pairs.flatten(), strict=True)
        self._reduce(lookup, *(column_of(c.kind, half, c.codec, c.label) for c, half in halves), len(pairs))
        return lookup

    def pairs(self, lookup: HashTable, outside: bool = False) -> pa.Array:
        rows = slice(1, lookup.count + 1)
        return pa.StructArray.from_arrays(
            [lookup.keys.take(rows, outside), lookup.values.take(rows, outside)], self._kind.names
        )

    def settle(self) -> Job[None]:
        worker, parts = self._run.worker, [lane.pairs.drain() for lane in self.lanes]
        if worker.count > 1:
            own = self.pairs(self.reduced(parts))
            self._run.links.count(len(own) * (worker.count - 1), *[own] * (worker.count - 1))
            parts = list((yield from all_gather(worker, own)))
        self.coming = self.reduced([self.pairs(self.current), *parts] if self._declared.persistent else parts)

    def adopt(self) -> None:
        self.current = self.coming
        for lane in self.lanes:
            lane.current = self.current


@engine_code
class Table(View):
    __slots__ = __match_args__ = ("_lane", "_log")

    def __init__(self, lane: Any, log: Log) -> None:
        self._lane, self._log = lane, log

    def add(self, row: Any) -> None:
        self._log.append(self._log.rows.check((self._lane.slot, row)))


class TableLog:
    """A table on one worker. Each row keeps its superstep and its vertex's rank, which put it in order."""

    def __init__(self, run: "Run", name: str, kind: Record) -> None:
        self._run, self._kind = weakref.proxy(run), kind
        self.lanes = [
            Log(make_column(Record((INT, kind)), 0, run.codec, f"the table {name}")) for _ in range(run.worker.threads)
        ]
        self.batches = [self._drain(self.lanes[0], 0)]

    def _drain(self, log: Log, superstep: int) -> pa.Table:
        slots, rows = log.drain(outside=True).flatten()
        order = self._run.topology.layout.ranks[slots.to_numpy()].astype(np.int64) | superstep + 1 << 32
        return pa.table([*rows.flatten(), order], [*self._kind.names, "\0order"])

    def settle(self, superstep: int) -> None:
        self.batches += [self._drain(log, superstep) for log in self.lanes if log.size]
