"""Decides when a run may reuse the last one's loops and mailboxes. Making them can take a quarter of its time."""

from collections.abc import Hashable

from vertexflow.engine.partition.partition import Partition
from vertexflow.engine.run.protocol import RunSpec
from vertexflow.engine.run.usage import Usage


def reuse_key(partition: Partition, spec: RunSpec, usage: Usage) -> Hashable:
    """Returns all that preparing a compiled run on a partition depends on, or None if the run is not to be reused.

    A run is reused only if `VertexModel.renew` resets all of its state.
    """
    schema = spec.schema
    has_logs = schema.tables or schema.edge_fields or usage.mutates or any(each.key for each in schema.aggregates)
    if has_logs or usage.sets_alarms or spec.watch or spec.mode == "async" or schema.model == "bsp":
        return None
    if usage.code_key is None or partition.worker.peers or partition.memory.has_budget:
        return None
    fields = tuple((field.name, field.kind) for field in schema.fields)
    declared = fields, schema.message, schema.combiner, schema.parameters, schema.gather_edges, schema.scatter_edges
    totals = tuple((each, repr(each.combiner.identity)) for each in schema.aggregates)
    identity = repr(schema.combiner.identity) if schema.combiner else None
    tuples = tuple(isinstance(value, tuple) for value in spec.parameters.values())  # which compile unlike lists
    return schema.cls, usage.code_key, declared, tuples, totals, identity, schema.order_width, spec.fold
