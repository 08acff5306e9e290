"""In GAS a vertex reads its neighbours' fields. Those of other workers' vertices are mirrored in its own columns."""

from collections.abc import Callable

from vertexflow.engine.arrays import Slots
from vertexflow.engine.messages.links import SlotValues
from vertexflow.engine.messages.mirrored import Mirrored
from vertexflow.engine.messages.plan import FoldAt, plan_for
from vertexflow.engine.partition.adjacency import OPPOSITE
from vertexflow.engine.partition.partition import Partition
from vertexflow.engine.run.bytecode import NEIGHBOR, ignores, names_in
from vertexflow.engine.run.context import RunContext
from vertexflow.engine.worker import Job, exchange

_FIELDS = "fields"  # the topic of their links


class FieldMirrors:
    """This works out which fields neighbours read and which vertices each peer mirrors, and keeps those up to date."""

    def __init__(self, context: RunContext, partition: Partition) -> None:
        schema = context.schema
        self._links, self._worker = context.links, partition.worker
        methods = {"gather": schema.gather_edges, "scatter": schema.scatter_edges}
        readers = {
            name: along for name, along in methods.items() if along and not ignores(schema.method(name), NEIGHBOR)
        }
        read = set().union(*(names_in(schema, schema.method(name)) for name in readers))
        self._columns = [
            column
            for name, column in context.fields.columns.items()
            if readers and (name in read or not context.compiled)
        ]
        # A neighbour along some direction offers its fields along the opposite one.
        plans = [plan_for(partition, OPPOSITE[along], FoldAt.RECEIVER) for along in readers.values()]
        self._mirrored = Mirrored.union(partition.rows, [plan.mirrored for plan in plans])

    def update(self, changed: Callable[[], Slots]) -> Job[None]:
        """Sends the fields of some own vertices to their mirrors. It calls `changed` only if any field is mirrored."""
        if not self._worker.peers or not self._columns:
            return
        payloads: list[SlotValues | None] = [None] * self._worker.count
        for peer, slots in self._mirrored.among(changed()).items():
            payloads[peer] = self._links.pack(peer, _FIELDS, slots, *(column.take(slots) for column in self._columns))
        for peer, packed in enumerate((yield from exchange(payloads))):
            if packed:
                mirrors = self._links.unpack(peer, _FIELDS, packed)
                for column, values in zip(self._columns, packed.values, strict=True):
                    column.put(mirrors, values)
