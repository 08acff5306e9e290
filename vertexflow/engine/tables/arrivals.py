"""Collects the portions of a copy as they reach a worker, and restores the graph or the result from them.

Each portion must go to just one worker, and all workers' portions in turn must be in the copy's order.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import pyarrow as pa

from vertexflow.engine import classes
from vertexflow.engine.arrays import Ranks
from vertexflow.engine.budget.scratch import Spool
from vertexflow.engine.directory.ids import Ids
from vertexflow.engine.directory.sorted_ids import IdShard, share_ids
from vertexflow.engine.hidden_columns import FIELD_PREFIX, GONE, HEAD, RANK, SORT_KEY_PREFIX, TAIL
from vertexflow.engine.loading.load import send_columns_to_owners
from vertexflow.engine.partition.edges import Columns, EdgeList, concatenate
from vertexflow.engine.partition.partition import Partition, Placement
from vertexflow.engine.pickled import holds_pickles, whole
from vertexflow.engine.results import ResultPart, StoredField, partition_of
from vertexflow.engine.tables.copies import EDGES, FIELDS, IDS, TABLE, VERTICES, Header, Tables
from vertexflow.engine.tables.ranked_graphs import RankedShare, load_ranked, with_ids
from vertexflow.engine.worker import Job, Worker


class Arrivals:
    """Holds the portions that have come, by column, so that under a budget the columns are read back one at a time."""

    def __init__(self, on_disk: bool) -> None:
        self._no_rows: Tables = {}  # which the header brings
        self._columns: dict[tuple[str, str], Spool[pa.Array]] = defaultdict(lambda: Spool(on_disk))

    def add(self, portion: bytes) -> set[bytes]:
        """Takes a portion, and returns the tokens of the user's classes that its values need."""
        tables: Tables = classes.loads(portion)
        for table, columns in tables.items():
            for name, values in columns.items():
                self._columns[table, name].append(values)
        has_objects = any(holds_pickles(values.type) for columns in tables.values() for values in columns.values())
        return classes.tokens_in(portion) if has_objects else set()

    def restore(self, worker: Worker, header: Header, placement: Placement) -> Job[Partition | ResultPart]:
        """Returns the worker's part of what was copied, and uses up the portions."""
        self._no_rows = header.no_rows
        ranks = self._take(VERTICES, [RANK])[RANK].to_numpy()
        names = [name for name, holder in header.vertex_columns.items() if holder is None]
        if header.base is None:
            share = RankedShare(self._edges(), lambda: (ranks, self._take(VERTICES, names)))
            placement = replace(placement, derived=True)
            partition = yield from load_ranked(worker, share, "the graph", header.traits, placement)
            partition = yield from with_ids(partition, (yield from self._ids(worker, header)))
        else:
            partition = partition_of(worker.held[header.base])
            own = yield from self._at_owners(partition, ranks, VERTICES, names)
            columns = {
                name: own[name] if holder is None else partition_of(worker.held[holder]).columns[name]
                for name, holder in header.vertex_columns.items()
            }
            partition = replace(partition, columns=columns)
        return (yield from self._result_on(partition, ranks)) if header.is_result else partition

    def _batches(self, table: str, names: Sequence[str]) -> Iterator[Columns]:
        """Yields some columns of each portion, or one batch without rows if no portion has come."""
        if (table, names[0]) not in self._columns:
            yield {name: self._no_rows[table][name] for name in names}
        for values in zip(*(self._columns[table, name].drain() for name in names), strict=True):
            yield dict(zip(names, values, strict=True))

    def _take(self, table: str, names: Sequence[str]) -> Columns:
        """Returns some columns of a table with the rows of all portions, and uses those up."""
        return {name: concatenate(list(self._batches(table, [name])))[name] for name in names}

    def _edges(self) -> Iterator[EdgeList]:
        for columns in self._batches(EDGES, list(self._no_rows[EDGES])):
            yield EdgeList(columns.pop(TAIL).to_numpy(), columns.pop(HEAD).to_numpy(), columns)

    def _ids(self, worker: Worker, header: Header) -> Job[Ids]:
        sides = []
        for table in self._no_rows:
            if table.startswith(IDS):
                sides.append((yield from share_ids(worker, IdShard(self._take(table, ["id"])["id"]))))
        return Ids(sides, header.labels, header.types)

    def _at_owners(self, partition: Partition, ranks: Ranks, table: str, names: Sequence[str]) -> Job[Columns]:
        """Sends some columns of a table to the vertices' owners, and returns those of the worker's own.

        If the arcs are on disk, the columns travel one at a time, and those of plain numbers are kept on disk too.
        """
        memory = partition.memory
        columns: Columns = {}
        for group in [[name] for name in names] if memory.on_disk else [names]:
            columns |= yield from send_columns_to_owners(partition.numbering, ranks, self._take(table, group))
            columns |= {
                name: pa.array(memory.keep(columns[name].to_numpy())) for name in group if _is_plain(columns[name])
            }
            memory.tidy()
        return columns

    def _result_on(self, partition: Partition, ranks: Ranks) -> Job[ResultPart]:
        fields = yield from self._at_owners(partition, ranks, FIELDS, list(self._no_rows[FIELDS]))
        tables = {
            name.removeprefix(TABLE): pa.table(self._take(name, list(columns)))
            for name, columns in self._no_rows.items()
            if name.startswith(TABLE)
        }
        gone = fields[GONE].to_numpy(zero_copy_only=False) if GONE in fields else None
        edge_fields = _stored_fields(partition.topology.out_columns)
        return ResultPart(partition, _stored_fields(fields), tables, edge_fields, gone)


def _is_plain(values: pa.Array) -> bool:
    return (pa.types.is_integer(values.type) or pa.types.is_floating(values.type)) and not values.null_count


def _stored_fields(columns: Columns) -> dict[str, StoredField]:
    """Returns the fields that are among these columns of a copy."""
    fields = {
        name.removeprefix(FIELD_PREFIX): whole(values)
        for name, values in columns.items()
        if name.startswith(FIELD_PREFIX)
    }
    return {name: StoredField(values, columns.get(SORT_KEY_PREFIX + name, values)) for name, values in fields.items()}
