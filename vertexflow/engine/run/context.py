"""Holds those parts of a run on one worker that every model has."""

from dataclasses import replace

from vertexflow.engine.columns.column import Codec
from vertexflow.engine.hidden_columns import without_hidden
from vertexflow.engine.messages.links import Links
from vertexflow.engine.partition.partition import Partition
from vertexflow.engine.results import ResultPart
from vertexflow.engine.run.clock import Clock
from vertexflow.engine.run.fields import VertexFields
from vertexflow.engine.run.footprint import field_rows, reserve_memory
from vertexflow.engine.run.loops import Loops
from vertexflow.engine.run.outputs import Outputs
from vertexflow.engine.run.parameters import Parameters
from vertexflow.engine.run.protocol import RunSpec
from vertexflow.engine.run.snapshots import Snapshot
from vertexflow.engine.run.usage import Usage
from vertexflow.engine.run.view_classes import ViewClasses
from vertexflow.engine.run.watch import Watch
from vertexflow.engine.worker import Job


class RunContext:
    """The context holds a program's parameters, fields and outputs, and makes its views and loops.

    No part of it refers back to it or to the model, so a run's arrays are freed as soon as it ends.
    """

    def __init__(self, partition: Partition, spec: RunSpec, usage: Usage) -> None:
        self.spec = spec
        self.compiled = compiled = usage.compiled
        self.schema = schema = spec.schema
        self.usage = usage
        self.links = Links(partition)
        # An interpreted program sees opaque ids in the user's own form, so those that have a slot are cached.
        sees_originals = partition.ids.opaque and not compiled and schema.model != "bsp"
        self.codec = Codec(
            partition.ids.caching(partition.layout.ranks[: None if sees_originals else 0]), partition.pool, compiled
        )
        self.clock = Clock(
            superstep=0,
            skipped=0,
            phase=0,
            num_vertices=partition.ids.count,
            num_edges=partition.topology.num_edges,
            seed=spec.seed,
        )
        self.views = ViewClasses(schema, self.codec, usage)
        self.loops = Loops(schema, compiled, partition, self.clock, self.codec, self.views.made)

        fields_on_disk = reserve_memory(partition, schema, self.usage)
        self.parameters = Parameters(schema, spec.parameters, self.codec, compiled)
        self.fields = VertexFields(
            schema.fields, partition, self.codec, field_rows(partition, schema), fields_on_disk, usage.assigned
        )
        self.outputs = Outputs(schema, self.usage, partition, self.codec, self.loops, self.links)
        self.watch = Watch(spec.watch, partition, self.fields.columns)

    def renew(self, partition: Partition, spec: RunSpec) -> None:
        """Begins another run of the same code, with its own parameters and with new fields."""
        self.spec, self.schema = spec, spec.schema
        self.clock.superstep, self.clock.phase, self.clock.seed = 0, 0, spec.seed
        self.parameters.update(spec.parameters)
        self.outputs.adopt({name: [] for name in self.outputs.totals})
        self.fields.start(spec.schema.fields, partition)

    def follow(self, partition: Partition) -> None:
        """Goes on with a partition that has the same vertices of its own, and perhaps other mirrors."""
        self.links.reset(partition)
        self.loops.follow(partition)
        self.fields.grow(field_rows(partition, self.schema))

    def renew_fields(self, partition: Partition) -> None:
        """Goes on with a partition that has other vertices of its own, whose fields are about to be restored."""
        self.loops.follow(partition)
        length = field_rows(partition, self.schema)
        self.fields = VertexFields(self.schema.fields, partition, self.codec, length, False, self.usage.assigned)

    def lane_members(self, lane: int) -> dict[str, object]:
        """Returns the members of a `Lane`."""
        return {
            "clock": self.clock,
            "parameters": self.parameters.frame,
            "outputs": self.outputs.frame(lane),
            "Program": self.views.program,
        }

    def snapshot(self, partition: Partition) -> Snapshot:
        """Returns the tables of a snapshot that hold these parts. The driver keeps the totals and the parameters."""
        return {
            "vertices": self.fields.snapshot(partition),
            "watched": self.watch.snapshot(),
            **self.outputs.snapshot(),
        }

    def restore(self, snapshot: Snapshot, partition: Partition) -> Job[None]:
        """Takes up what `snapshot` returned."""
        yield from self.fields.restore(snapshot["vertices"], partition)
        self.watch.restore(snapshot["watched"])
        yield from self.outputs.restore(snapshot)

    def result_part(self, partition: Partition) -> ResultPart:
        """Returns a result of the tables, and of the fields whose names don't begin with an underscore."""
        fields = {name: column for name, column in self.fields.columns.items() if not name.startswith("_")}
        partition = replace(partition, columns=without_hidden(partition.columns))
        return ResultPart(partition, fields, self.outputs.finished_tables())
