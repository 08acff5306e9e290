"""A program's outputs are its aggregators and tables. Each thread adds to its own part, and the barrier joins them."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from vertexflow.compiler.calls import Call
from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.frames import Counter, Frame, Namespace
from vertexflow.engine.arrays import Ranks
from vertexflow.engine.columns.by_kind import changeable, column_of, make_column, single_value
from vertexflow.engine.columns.column import Codec, Column
from vertexflow.engine.columns.copies import function_of
from vertexflow.engine.columns.hash_table import HashTable, InterpretedTable, insert, insert_by_dict
from vertexflow.engine.columns.log import Log, log_of
from vertexflow.engine.directory.layout import Layout
from vertexflow.engine.hidden_columns import ORDER
from vertexflow.engine.messages.links import Links
from vertexflow.engine.messages.mailbox import Combine
from vertexflow.engine.partition.partition import Partition
from vertexflow.engine.pickled import whole
from vertexflow.engine.run.fields import member
from vertexflow.engine.run.loops import Loops
from vertexflow.engine.run.protocol import Totals
from vertexflow.engine.run.snapshots import Snapshot
from vertexflow.engine.run.usage import Usage
from vertexflow.engine.worker import Job, Worker, exchange
from vertexflow.errors import ProgramError
from vertexflow.model.kinds import INT, Record
from vertexflow.model.schema import Aggregate, Schema

_PADDED_ROWS = 64  # of a thread's partial value, so that it has a cache line to itself


@engine_code
class Aggregator(Frame):
    """A program sees one thread's part of an aggregator as this."""

    has_private_counters = True
    private_cells = ("partial",)

    used = Counter()  # 0 or 1: whether `partial` has a value
    partial: Column
    current: Column
    combine: Combine

    @property
    def value(self) -> object:
        return self.current[0]

    def add(self, value: object) -> None:
        partial = self.partial
        partial[0] = (
            partial.check(self.combine(partial[0], partial.check(value))) if self.used else partial.check(value)
        )
        self.used = 1


class Settling(Frame):
    """In a span, the first thread's part of an aggregator becomes its total without the driver."""

    has_total = Counter()  # 0 or 1: whether anything has been added
    part: Aggregator
    total: Column
    identity: Column
    persistent: bool


@engine_code
def _settle(settling: Settling, part: int, parts: int) -> int:
    added, total = settling.part, settling.total
    if added.used and settling.persistent and settling.has_total:
        total[0] = total.check(added.combine(total[0], added.partial[0]))
    elif added.used:
        total[0], settling.has_total = added.partial[0], 1
    elif not settling.persistent:
        total[0], settling.has_total = settling.identity[0], 0
    added.used = 0
    return 0


class Total:
    """This is an aggregator on one worker. The driver combines all threads' parts, and sends back the total."""

    def __init__(self, declared: Aggregate, threads: int, codec: Codec) -> None:
        label = f"the aggregator {declared.name}"
        self._current = single_value(declared.kind, codec, label)
        self._current[0] = self._identity = _identity(declared, self._current)
        self.lanes = [
            Aggregator(
                partial=make_column(declared.kind, _PADDED_ROWS, codec, label),
                current=self._current,
                combine=function_of(declared.combiner, declared.kind, codec.compiled),
            )
            for _ in range(threads)
        ]
        identity = make_column(declared.kind, 1, codec, label)
        identity[0] = self._identity
        self.settling = Settling(
            part=self.lanes[0], total=changeable(self._current), identity=identity, persistent=declared.persistent
        )

    def take_parts(self) -> list[object]:
        """Returns the values of the threads that have added anything, and resets them."""
        parts = [lane.partial.outside(0) for lane in self.lanes if lane.used]
        for lane in self.lanes:
            lane.used = 0
        return parts

    def adopt(self, total: Sequence[object]) -> None:
        """Shows the program a total: a list of one value, or of none if nothing was added."""
        self._current[0] = self._current.check(total[0]) if total else self._identity
        self.settling.has_total = len(total)

    def settled(self) -> list[object]:
        """Returns the total that the program sees, as `adopt` takes it."""
        return [self._current.outside(0)] if self.settling.has_total else []


@engine_code
class KeyedAggregator(Frame):
    """A program sees one thread's part of a keyed aggregator as this."""

    pairs: Log
    current: HashTable

    def add(self, key: object, value: object) -> None:
        self.pairs.append((self.current.keys.check(key), self.current.values.check(value)))

    def get(self, key: object) -> object:
        return self.current.values[self.current.row(key)]  # a missing key has row 0, which holds the identity


class KeyedTotals:
    """This is a keyed aggregator on one worker. Each worker reduces its own pairs, and then those of all.

    Unless vertices may read it, only the first worker gets all the pairs, for the driver.
    """

    def __init__(self, declared: Aggregate, worker: Worker, codec: Codec, loops: Loops, is_read: bool) -> None:
        assert declared.key is not None
        self._declared, self._worker, self._codec = declared, worker, codec
        self._readers = range(worker.count if is_read else 1)
        self._pair, self._label = Record((declared.key, declared.kind)), f"the aggregator {declared.name}"
        self.current = self._empty_table(0)  # which the program reads
        self.coming = self.current  # which it will read in the next superstep
        logs = [log_of(self._pair, codec, self._label) for _ in range(worker.threads)]
        self.lanes = [KeyedAggregator(pairs=log, current=self.current) for log in logs]
        self._insert = loops.make(
            insert if codec.compiled else insert_by_dict, self.current, self.current.keys, self.current.values, 0
        )

    def _empty_table(self, room: int) -> HashTable:
        keys = make_column(self._pair.members[0], room + 1, self._codec, f"a key of {self._label}")
        values = make_column(self._declared.kind, room + 1, self._codec, self._label)
        values[0] = _identity(self._declared, values)
        combine = self._declared.combiner.function
        return (
            HashTable(keys, values, room, combine) if self._codec.compiled else InterpretedTable(keys, values, combine)
        )

    def reduced(self, parts: Sequence[pa.Array]) -> HashTable:
        """Returns a table of these arrays of pairs, with the values of each key combined."""
        keys, values = whole(pa.chunked_array(parts)).flatten()
        table = self._empty_table(len(keys))
        key_column = column_of(table.keys.kind, keys, self._codec, table.keys.label)
        value_column = column_of(table.values.kind, values, self._codec, table.values.label)
        self._insert(table, key_column, value_column, len(keys))
        return table

    def pairs(self, table: HashTable, outside: bool = False) -> pa.Array:
        """Returns a table's entries as an array of pairs. With `outside`, ids are the user's own."""
        rows = slice(1, table.count + 1)
        halves = [table.keys.take(rows, outside), table.values.take(rows, outside)]
        return pa.StructArray.from_arrays(halves, self._pair.names)

    def reduce(self, links: Links) -> Job[None]:
        """Combines what all workers have added into the table `coming`."""
        parts = [lane.pairs.drain() for lane in self.lanes]
        if self._worker.peers:
            own = self.pairs(self.reduced(parts))
            for _ in set(self._readers) - {self._worker.index}:
                links.count(len(own), own)
            parts = yield from self.from_all(own)
        self.coming = self.reduced([self.pairs(self.current), *parts] if self._declared.persistent else parts)

    def from_all(self, pairs: pa.Array) -> Job[list[pa.Array]]:
        """Returns every worker's pairs on the workers that need them, and no pairs on the others."""
        payloads = [pairs if peer in self._readers else None for peer in range(self._worker.count)]
        return [part for part in (yield from exchange(payloads)) if part is not None] or [pairs[:0]]

    def adopt(self) -> None:
        """Makes `coming` the table that the program reads."""
        self.current = self.coming
        for lane in self.lanes:
            lane.current = self.current


class TableRows:
    """This is a table on one worker. Each row keeps its superstep and its vertex's rank, which put it in order."""

    def __init__(self, name: str, kind: Record, partition: Partition, codec: Codec) -> None:
        self._kind, self._codec, self._label = kind, codec, f"the table {name}"
        entry = Record((INT, kind))  # the vertex's slot, and the row
        self.lanes = [log_of(entry, codec, self._label) for _ in range(partition.worker.threads)]
        self._batches = [self._drain(self.lanes[0], 0, partition.layout)]  # which has no rows, but the types

    def _drain(self, log: Log, superstep: int, layout: Layout) -> pa.Table:
        slots, rows = log.drain(outside=True).flatten()
        slots = slots.to_numpy()
        order, of_vertices = np.zeros(len(slots), np.int64), slots >= 0  # a BSP program's rows are no vertex's
        order[of_vertices] = layout.ranks[slots[of_vertices]]
        return self._in_order(rows, superstep, order)

    def _in_order(self, rows: pa.Array, superstep: int, ranks: Ranks) -> pa.Table:
        order = ranks.astype(np.int64) | (superstep + 1) << 32  # as `init` is superstep -1
        return pa.table([*rows.flatten(), order], [*self._kind.names, ORDER])

    def add_all(self, superstep: int, ranks: Ranks, columns: Sequence[pa.Array]) -> None:
        """Takes whole columns, whose ids are as a program holds them, and a rank for each row."""
        if len(columns) != len(self._kind.names) or any(len(column) != len(ranks) for column in columns):
            raise ValueError(f"{self._label} takes {len(self._kind.names)} columns, each with an item for each rank")
        rows = column_of(self._kind, pa.StructArray.from_arrays(columns, self._kind.names), self._codec, self._label)
        self._batches.append(self._in_order(rows.take(slice(0, len(ranks)), outside=True), superstep, ranks))

    def collect(self, superstep: int, layout: Layout) -> None:
        """Takes over the rows that the threads have added in a superstep."""
        self._batches += [self._drain(log, superstep, layout) for log in self.lanes if log.size]

    def put_back(self, table: pa.Table) -> None:
        self._batches.append(table.cast(self._batches[0].schema))

    def table(self) -> pa.Table:
        return pa.concat_tables(self._batches)


class Outputs:
    """These are all the outputs of a program on one worker, by name."""

    def __init__(
        self, schema: Schema, usage: Usage, partition: Partition, codec: Codec, loops: Loops, links: Links
    ) -> None:
        self._worker, self._links, self._loops = partition.worker, links, loops
        threads = partition.worker.threads
        self.totals = {each.name: Total(each, threads, codec) for each in schema.aggregates if each.key is None}
        self.keyed = {
            each.name: KeyedTotals(each, self._worker, codec, loops, usage.reads_keyed)
            for each in schema.aggregates
            if each.key
        }
        self.tables = {name: TableRows(name, kind, partition, codec) for name, kind in schema.tables.items()}

    def frame(self, lane: int) -> Namespace[Frame]:
        """Returns a thread's parts as its lane holds them."""
        outputs: Mapping[str, Total | KeyedTotals | TableRows] = {**self.totals, **self.keyed, **self.tables}
        return Namespace(**{member(name): output.lanes[lane] for name, output in outputs.items()})

    def take_parts(self) -> Totals:
        """Returns the threads' values of each plain aggregator, for the driver to combine."""
        return {name: total.take_parts() for name, total in self.totals.items()}

    def settlings(self) -> list[Call]:
        """Returns, for each plain aggregator, the loop that settles it in a span."""
        frames = [total.settling for total in self.totals.values()]
        return [Call(self._loops.make_for(frame.total.label, _settle, frame, 0, 0), frame) for frame in frames]

    def settled(self) -> Totals:
        """Returns the total of each plain aggregator as the program now sees it, also if a span has settled it."""
        return {name: total.settled() for name, total in self.totals.items()}

    def reduce_keyed(self) -> Job[None]:
        for keyed in self.keyed.values():
            yield from keyed.reduce(self._links)

    def collect_rows(self, superstep: int, layout: Layout) -> None:
        for rows in self.tables.values():
            rows.collect(superstep, layout)

    def adopt(self, totals: Totals) -> None:
        """Shows the program the aggregates of the superstep that has just ended."""
        for name, total in self.totals.items():
            total.adopt(totals[name])
        for keyed in self.keyed.values():
            keyed.adopt()

    def keyed_pairs(self, coming: bool) -> dict[str, pa.Array]:
        """Returns the keyed aggregators for the driver. The first worker has them whole, so only it sends them."""
        if self._worker.index > 0:
            return {}
        return {
            name: keyed.pairs(keyed.coming if coming else keyed.current, outside=True)
            for name, keyed in self.keyed.items()
        }

    def finished_tables(self) -> dict[str, pa.Table]:
        return {name: rows.table() for name, rows in self.tables.items()}

    def snapshot(self) -> Snapshot:
        snapshot = {}
        for number, table in enumerate(self.finished_tables().values()):
            snapshot[f"table{number}"] = {name: whole(table[name]) for name in table.column_names}
        for number, keyed in enumerate(self.keyed.values()):
            pairs = keyed.pairs(keyed.current)
            snapshot[f"keyed{number}"] = {"pair": pairs if self._worker.index == 0 else pairs[:0]}
        return snapshot

    def restore(self, snapshot: Snapshot) -> Job[None]:
        for number, rows in enumerate(self.tables.values()):
            rows.put_back(pa.table(snapshot[f"table{number}"]))
        for number, keyed in enumerate(self.keyed.values()):
            keyed.coming = keyed.reduced((yield from keyed.from_all(snapshot[f"keyed{number}"]["pair"])))


def _identity(declared: Aggregate, column: Column) -> object:
    try:
        return column.check(declared.combiner.identity_for(declared.kind))
    except (TypeError, OverflowError) as error:
        raise ProgramError(f"the identity of the combiner is wrong: {error}") from None
