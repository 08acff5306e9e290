"""A graph that lives on its workers."""

import numbers
from collections.abc import Callable, Iterable
from typing import Any, Literal, Self

import pandas as pd

from vertexflow.display.progress import Progress
from vertexflow.engine import derive
from vertexflow.engine.protocol import Launch
from vertexflow.errors import ConvergenceWarning, InputError, ProgramError
from vertexflow.io import vertex_table
from vertexflow.model.facts import Facts
from vertexflow.model.program import Program
from vertexflow.model.schema import read_schema
from vertexflow.model.stats import SuperstepStats
from vertexflow.result import Result
from vertexflow.runtime.cluster import Cluster, Resident
from vertexflow.runtime.driver import Driver, warn
from vertexflow.tables import merged, to_frame


class Graph:
    """Made by `read`, `from_edges` and their like. It never changes, and serves any number of runs."""

    def __init__(self, cluster: Cluster, resident: Resident[Facts], owns_cluster: bool) -> None:
        self._cluster, self._resident, self._owns_cluster = cluster, resident, owns_cluster
        facts = resident.value
        self.num_vertices, self.num_edges, self.directed = facts.num_vertices, facts.num_edges, facts.directed
        self.bipartite = facts.bipartite
        self.vertex_columns, self.edge_columns = facts.vertex_columns, facts.edge_columns
        self._index = ("side", "id") if facts.bipartite else ("id",)

    def __repr__(self) -> str:
        kind = "directed" if self.directed else "undirected"
        return f"<Graph: {self.num_vertices:,} vertices, {self.num_edges:,} {kind} edges>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        """Frees the graph. If it was loaded, and not derived, its workers go too, with all that they hold."""
        self._resident.close()
        if self._owns_cluster:
            self._cluster.close()

    def _gather(self, job: Callable[..., Any], *arguments: Any) -> list[Any]:
        return self._resident.use(lambda: self._cluster.run(job, self._resident.key, *arguments))

    def _derive(
        self, job: Callable[..., Any], *arguments: Any, parent: Resident[Any] | None = None
    ) -> "Graph":
        cluster, source = self._cluster, parent or self._resident
        return Graph(
            cluster,
            Resident(cluster, lambda key: cluster.run(job, key, source.key, *arguments)[0], source),
            False,
        )

    @property
    def layout(self) -> pd.DataFrame:
        """A row per worker. `mirrors` counts the other workers' vertices that runs so far have buffered there."""
        frame = pd.DataFrame(self._gather(derive.layout_row)).rename_axis("worker")
        frame.insert(0, "node", self._cluster.nodes)
        return frame

    def vertices(self) -> pd.DataFrame:
        """The vertex columns, indexed by id."""
        return to_frame(merged(self._gather(derive.vertex_table)), self._index)

    def edges(self) -> pd.DataFrame:
        """`source`, `target` and the edge columns. An undirected edge appears once, from its smaller id."""
        return to_frame(merged(self._gather(derive.edge_table)))

    def with_vertices(self, table: Any) -> "Graph":
        """The graph with the columns of a table or file, joined by id. Vertices that it lacks get nulls."""
        return self._derive(derive.with_vertices, vertex_table(table))

    def with_weight(self, column: str) -> "Graph":
        """The graph with that edge column as its `weight`."""
        if column == "weight":
            return self
        if column not in self.edge_columns:
            raise InputError(
                f"the graph has no edge column {column!r}; it has: {', '.join(self.edge_columns) or 'none'}"
            )
        return self._derive(derive.with_weight, column)

    def parse_id(self, text: str) -> Any:
        """The id that this text spells, as a command line gives it."""
        return self._resident.use(lambda: self._cluster.call(0, derive.parse_id, self._resident.key, text))

    def run(
        self,
        program: Program,
        max_supersteps: int | None = None,
        compile: bool | None = None,
        seed: int = 0,
        mode: Literal["sync", "async"] = "sync",
        on_superstep: Callable[[SuperstepStats], object] | None = None,
        progress: bool | None = None,
        watch: Iterable[Any] = (),
        fold: Literal["push", "pull"] | None = None,
    ) -> Result:
        """Runs a program to its end, or for `max_supersteps`.

        compile: True makes it an error if the program cannot be compiled, and False interprets it.
        seed: for `vertex.random()`.
        mode: "async" lets a GAS program's updates be seen at once within a partition.
        on_superstep: called with each superstep's stats.
        progress: whether to show it; by default, where someone is watching.
        watch: ids whose fields and messages go in `result.watched`.
        fold: makes every broadcast a push or a pull, where the engine would choose per superstep.
        """
        schema = read_schema(program)
        if max_supersteps is not None and not (
            isinstance(max_supersteps, numbers.Integral) and max_supersteps >= 1
        ):
            raise InputError(f"max_supersteps must be a whole number, 1 or more, not {max_supersteps!r}")
        if not isinstance(seed, numbers.Integral) or not -(2**63) <= int(seed) < 2**63:
            raise InputError(f"seed must be a 64-bit integer, not {seed!r}")
        if mode not in ("sync", "async") or fold not in (None, "push", "pull"):
            raise InputError(
                f'mode is "sync" or "async", and fold is None, "push" or "pull", not {mode!r} and {fold!r}'
            )
        if mode == "async" and (schema.model != "gas" or schema.edge_fields):
            raise ProgramError('mode="async" is for GAS programs without edge fields')
        watched = [watch] if isinstance(watch, str | numbers.Integral) else list(watch)
        if watched and schema.model == "bsp":
            raise ProgramError("watch is for Pregel and GAS programs")
        parameters = {parameter.name: vars(program)[parameter.name] for parameter in schema.parameters}
        launch = Launch(schema, parameters, compile, int(seed), mode, fold, watched)
        cluster, graph = self._cluster, self._resident

        with Progress(schema.cls.__name__, progress) as display:

            def tell(stats: SuperstepStats) -> None:
                display.update(stats)
                if on_superstep:
                    on_superstep(stats)

            driver = Driver(program, launch, max_supersteps, tell)
            result = Result(
                self, Resident(cluster, lambda key: driver.drive(cluster, key, graph.key), graph), schema
            )
        if not result.converged:
            warn(
                f"{schema.cls.__name__} stopped after {result.supersteps} supersteps, before it converged",
                ConvergenceWarning,
            )
        return result
