"""Defines the driver's records of what lies on the workers: a graph, a finished run, or a table."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar, overload

from vertexflow.api import hints
from vertexflow.engine.partition.edges import Columns
from vertexflow.engine.partition.weights import weigh_one
from vertexflow.engine.shelf import Shelf
from vertexflow.engine.worker import Job
from vertexflow.errors import InputError
from vertexflow.io.metadata import Metadata
from vertexflow.model.facts import Facts
from vertexflow.model.kinds import Kind
from vertexflow.model.schema import Schema
from vertexflow.runtime.driver import RunRecord
from vertexflow.runtime.resident import Resident
from vertexflow.runtime.sharing.publications import Origin

T = TypeVar("T")


@dataclass(frozen=True, eq=False, repr=False)
class Stage:
    """Stands for a graph in a line of graphs that have only grown. It keeps none of them alive."""

    earlier: "Stage | None"

    def follows(self, other: "Stage") -> bool:
        """Tells whether the other is this stage or an earlier one."""
        stage: Stage | None = self
        while stage and stage is not other:
            stage = stage.earlier
        return stage is other


class Reading(NamedTuple):
    """Says how a graph's input was read, so that a batch of the same form is not read in another way."""

    renamed: Mapping[str, str] = {}  # as `Source.renamed`
    is_by_position: bool = False  # whether the user has said which columns without names are the ends


class Handle:
    """Stands for a graph on its workers, and runs jobs on it. A job is tried again if a worker is lost."""

    def __init__(self, resident: Resident[Facts], parent: "Handle | None" = None, has_grown: bool = False) -> None:
        self.resident = resident
        self.cluster = resident.cluster
        self.facts = resident.value
        self.stage: Stage = Stage(parent.stage if parent and has_grown else None)
        self.reading: Reading = parent.reading if parent else Reading()
        self.origin: Origin | None = None  # if the graph was read from files
        self.shelf = Shelf(resident.key)
        # The columns that identify a vertex, and so index a DataFrame of vertices.
        self.index = (self.facts.types.column, "id") if self.facts.types else ("id",)

    @overload
    def gather(self, job: Callable[..., Job[T]], *arguments: object) -> list[T]: ...

    @overload
    def gather(self, job: Callable[..., T], *arguments: object) -> list[T]: ...

    def gather(self, job: Callable[..., object], *arguments: object) -> list[Any]:
        """Returns each worker's result of `job(worker, key, *arguments)`, where `key` names this graph."""
        return self.resident.gather(job, *arguments)

    def ask_first(self, job: Callable[..., T], *arguments: object) -> T:
        """Returns the first worker's result of `job(worker, key, *arguments)`, without troubling the others."""
        return self.resident.use(lambda: self.cluster.call(0, job, self.resident.key, *arguments))

    def derive(
        self,
        job: Callable[..., Job[Facts]],
        *arguments: object,
        parent: Resident[RunRecord] | None = None,
        grows: bool = False,
    ) -> "Handle":
        """Returns the graph that `job(worker, new_key, parent_key, *arguments)` makes on the same workers.

        Its parent is this graph, unless a result is given as `parent`. `grows` says that the job removes nothing.
        """
        cluster, source = self.cluster, parent or self.resident
        parent_key = source.key  # the recipe must not keep the parent's arrays alive
        resident = Resident(cluster, lambda key: cluster.run(job, key, parent_key, *arguments)[0], source)
        return Handle(resident, self, has_grown=grows)

    def is_unit_weight(self, column: object) -> bool:
        """Tells whether that names the weight of 1 which the edges have if they have no columns of their own."""
        return column == "weight" and weigh_one(self.facts.edge_columns, bool(self.facts.type_names))

    def check_vertex_column(self, name: str) -> None:
        """Raises an `InputError` unless the graph has a vertex column of that name."""
        _check_column(name, "vertex", self.facts.vertex_columns, hints.about_column(self.cluster, name))

    def check_edge_column(self, name: str) -> None:
        """Raises an `InputError` unless the graph has an edge column of that name."""
        _check_column(name, "edge", self.facts.edge_columns)


def _check_column(name: str, noun: str, known: Sequence[str], hint: str = "") -> None:
    if not isinstance(name, str) or name not in known:
        raise InputError(f"the graph has no {noun} column {name!r}; it has: {', '.join(known) or 'none'}{hint}")


@dataclass(frozen=True)
class ResultHandle:
    """Stands for the result of a run on its workers."""

    graph: Handle  # that the program ran on
    resident: Resident[RunRecord]
    schema: Schema
    record: RunRecord  # of the user's own run, whereas `resident.value` changes with each replay

    @property
    def kinds(self) -> dict[str, Kind]:
        """The kind of each column of the result. A field whose name starts with an underscore is no column."""
        return {field.name: field.kind for field in self.schema.fields if not field.name.startswith("_")}


@dataclass(frozen=True)
class TableHandle:
    """Stands for a table of which `job(worker, resident.key, *arguments)` gives each worker's rows."""

    resident: Resident[Facts] | Resident[RunRecord]
    job: Callable[..., Columns] | Callable[..., Job[Columns]]
    arguments: Sequence[object] = ()
    index: Sequence[str] = ()  # the columns that index its DataFrame
    kinds: Mapping[str, Kind] = field(default_factory=dict)  # of the columns that a program declared
    find_metadata: Callable[[], Metadata | None] = lambda: None  # for an Arrow schema; it may run a job

    def gather(self) -> list[Columns]:
        """Returns each worker's rows."""
        return self.resident.gather(self.job, *self.arguments)
