"""The option `watch` records the fields of some vertices, and what they were given, in each superstep that they run."""

from collections.abc import Mapping, Sequence

from vertexflow.engine import classes
from vertexflow.engine.columns.column import Column
from vertexflow.engine.directory.directory import Directory
from vertexflow.engine.partition.edges import Columns
from vertexflow.engine.partition.partition import Partition
from vertexflow.engine.pickled import pickled

Row = dict[str, object]


class Watch:
    """Collects the rows of the watched vertices that this worker owns, which are its `slots`."""

    def __init__(self, ids: Sequence[object], partition: Partition, fields: Mapping[str, Column]) -> None:
        self.slots: list[int] = []
        if ids:
            numbers = partition.numbering.numbers.take(partition.ids.require_all(list(ids), "an id to watch"))
            self.slots = [slot for slot in (numbers - partition.layout.first).tolist() if 0 <= slot < partition.rows]
        self.rows: list[Row] = []
        self._directory: Directory = partition.directory
        self._fields = fields

    def record(self, superstep: int, slot: int, given: Row) -> None:
        """Adds a row for a vertex that has just run."""
        fields = {name: column.outside(slot) for name, column in self._fields.items()}
        self.rows.append({"superstep": superstep, "id": self._directory.id_at(slot), **fields, **given})

    def snapshot(self) -> Columns:
        return {"row": pickled(self.rows).storage}

    def restore(self, table: Columns) -> None:
        self.rows = list(map(classes.loads, table["row"].to_pylist()))
