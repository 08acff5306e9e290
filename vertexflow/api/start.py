"""Takes the options `start` and `active` of a run to the workers, as a graph that has them in hidden columns."""

from vertexflow.api.handle import Handle, ResultHandle, TableHandle
from vertexflow.api.ids import is_batch, packed_ids
from vertexflow.engine import classes
from vertexflow.engine.directory.sharded import piece_of
from vertexflow.engine.partition.edges import Columns, concatenate
from vertexflow.engine.pickled import holds_pickles
from vertexflow.engine.tables import starts
from vertexflow.errors import InputError, ProgramError
from vertexflow.model.facts import Facts
from vertexflow.model.kinds import holds_ids
from vertexflow.model.schema import Schema
from vertexflow.runtime.resident import Resident


def starting_graph(graph: Handle, schema: Schema, start: ResultHandle | None, active: object) -> Handle:
    """Returns the graph to run the program on, which is the given one if neither option is used."""
    if start is not None:
        kinds = {field.name: field.kind for field in schema.fields if field.name in start.kinds}
        if not kinds:
            columns = ", ".join(start.kinds) or "none"
            raise InputError(f"start has none of the fields of {schema.cls.__name__}; its columns are: {columns}")
        # This says of each field whether it holds ids, in both programs.
        fields = {name: holds_ids(kind) and holds_ids(start.kinds[name]) for name, kind in kinds.items()}
        if start.graph.cluster is graph.cluster:
            graph = _from_same_workers(graph, start, fields)
        else:
            graph = _from_other_workers(graph, start, fields)
    if active is None:
        return graph
    if schema.model == "bsp":
        raise ProgramError("active is for Pregel and GAS programs")
    ids = active if is_batch(active) else [active]
    cluster, graph_key, shipped = graph.cluster, graph.resident.key, graph.cluster.ship(packed_ids(ids, graph.index))

    def build(key: int) -> Facts:
        return cluster.run(starts.with_active, key, graph_key, shipped)[0]

    return Handle(Resident(cluster, build, graph.resident, is_exact=True))


def _from_same_workers(graph: Handle, start: ResultHandle, fields: dict[str, bool]) -> Handle:
    """Returns the graph with the fields of a result that its own workers hold."""
    cluster, keys = graph.cluster, (graph.resident.key, start.resident.key)  # the recipe must keep neither alive

    def build(key: int) -> Facts:
        return cluster.run(starts.with_start, key, *keys, fields)[0]

    return Handle(Resident(cluster, build, graph.resident, start.resident, is_exact=True))


def _from_other_workers(graph: Handle, start: ResultHandle, fields: dict[str, bool]) -> Handle:
    """Brings the rows of a result on other workers through the driver, which keeps them in case of a loss."""
    rows = concatenate(TableHandle(start.resident, starts.start_rows, [list(fields)]).gather())
    cluster, graph_key = graph.cluster, graph.resident.key
    pickles = classes.dumps({name: column for name, column in rows.items() if holds_pickles(column.type)})
    needed_classes = cluster.ship(classes.named_in(pickles))

    def build(key: int) -> Facts:
        shares = [_share(rows, index, cluster.size) for index in range(cluster.size)]
        return cluster.run(starts.with_start_rows, key, graph_key, needed_classes, each=shares)[0]

    return Handle(Resident(cluster, build, graph.resident, is_exact=True))


def _share(rows: Columns, index: int, count: int) -> Columns:
    return {
        name: piece_of(column, len(column) * index // count, len(column) * (index + 1) // count)
        for name, column in rows.items()
    }
