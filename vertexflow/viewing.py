"""How graphs and results look. The drawing libraries are imported only when they are asked for."""

from typing import TYPE_CHECKING, Any

import pandas as pd

from vertexflow.display.optional import require
from vertexflow.display.summaries import listing, shortened, summary
from vertexflow.engine.queries import lookups
from vertexflow.errors import InputError
from vertexflow.model.kinds import Ident, Nullable
from vertexflow.model.program import Program
from vertexflow.model.schema import Schema, read_schema
from vertexflow.model.state import Direction
from vertexflow.options import check_count, check_direction
from vertexflow.querying import Querying

if TYPE_CHECKING:
    from vertexflow.display.figures import Figure
    from vertexflow.display.pictures import Drawing, Replay
    from vertexflow.display.scene import Scene
    from vertexflow.graph import Graph
    from vertexflow.result import Result


class GraphViewing(Querying):
    def _repr_html_(self) -> str:
        cluster = self._cluster
        workers = "this process" if cluster.in_process else _counted(cluster.size, "Ray actor")
        kind = ("Directed" if self.directed else "Undirected") + (" bipartite" if self.bipartite else "")
        facts = {
            "vertices": f"{self.num_vertices:,}",
            "edges": f"{self.num_edges:,}",
            "vertex columns": listing(self.vertex_columns),
            "edge columns": listing(self.edge_columns),
            "workers": "closed" if self._resident.closed else f"{workers}, {_counted(cluster.threads, 'thread')}",
        }
        return summary(f"{kind} graph", facts)

    def draw(
        self,
        color: str | None = None,
        size: str | None = None,
        label: str | None = None,
        around: Any = None,
        hops: int = 2,
        limit: int = 300,
        categorical: bool | None = None,
    ) -> "Drawing":
        """An interactive view for a notebook, whose `figure()` is the static form.

        color, size, label: vertex columns. By default the size is the degree in the picture, and the label the id.
        around: an id or a batch; only vertices within `hops` of it are drawn, whichever way the edges point.
        limit: the most vertices to draw: those nearest to `around`, or else those of highest degree.
        categorical: whether `color`'s values are categories; by default, unless they are numbers.
        """
        _check_columns(self.vertex_columns, color)
        scene = self._scene(size, label, around, hops, limit)
        from vertexflow.display.pictures import Drawing

        return Drawing(scene, color, categorical)

    def replay(  # type: ignore[misc]
        self: "Graph",
        program: Program,
        color: str | None = None,
        label: str | None = None,
        around: Any = None,
        hops: int = 2,
        limit: int = 300,
        categorical: bool | None = None,
        **options: Any,
    ) -> "Replay":
        """Runs a program, and shows the field `color`, by default its first, with a slider over the supersteps.

        The other arguments are those of `draw`, and the options those of `run`.
        """
        schema = read_schema(program)
        if schema.model == "bsp":
            raise InputError("a replay is for Pregel and GAS programs")
        fields = [field.name for field in schema.fields]
        color = color or next(iter(fields), "")
        _check_columns(fields, color)
        scene = self._scene(None, label, around, hops, limit)
        from vertexflow.display.pictures import Replay

        records = self.run(program, watch=scene.ids, **options)._ending.watched
        return Replay(scene, color, records, _holds_ids(schema, color) if categorical is None else categorical)

    def plot_degrees(self, along: Direction = "all") -> "Figure":
        """How many vertices have each degree, on logarithmic axes."""
        check_direction(along)
        counts = self._resident.use(lambda: self._cluster.call(0, lookups.degree_counts, self._resident.key, along))
        name = f"{along}-degree" if self.directed and along != "all" else "degree"
        return _charts().degree_chart(name, *counts)  # type: ignore[no-any-return]

    def _scene(self, size: str | None, label: str | None, around: Any, hops: int, limit: int) -> "Scene":
        _check_columns(self.vertex_columns, size, label)
        limit = check_count("limit", limit, least=1)
        require("matplotlib")
        from vertexflow.display.scene import Scene

        if around is None:
            part, which = self._assemble(self._gather(lookups.hubs_piece, limit)), "those of highest degree"
        else:
            part = self.ego(around, check_count("hops", hops), "all", limit)
            which = f"{'the nearest' if len(part) == limit else 'those'} within {_counted(hops, 'hop')}"
            which += f" of {shortened(around, 40)}"
        cut = len(part) < self.num_vertices
        return Scene(part, f"Showing {len(part):,} of {self.num_vertices:,} vertices: {which}." * cut, size, label)


class ResultViewing:
    def _repr_html_(self: "Result") -> str:  # type: ignore[misc]
        totals = self.stats.sum()
        facts = {
            "rows": f"{self._source.num_vertices:,}",
            "columns": listing(self.columns),
            "run": f"{_counted(self.supersteps, 'superstep')} in {totals['seconds']:.3g} s, "
            f"{'compiled' if self.compiled else 'interpreted'}, {'converged' if self.converged else 'not converged'}",
            "messages": f"{totals['messages']:,.0f}",
            "between workers": f"{totals['bytes_sent']:,.0f} bytes" if totals["bytes_sent"] else "",
            "aggregates": listing(f"{name} = {shortened(value, 40)}" for name, value in self.aggregates.items()),
            "tables": listing(self._schema.tables),
        }
        return summary(f"Result of {self._schema.cls.__name__}", facts)

    def plot(self: "Result") -> "Figure":  # type: ignore[misc]
        """Activity, traffic and time per superstep, and each worker's computing and waiting time."""
        return _charts().run_chart(self._schema.cls.__name__, self.stats, self._ending.busy)  # type: ignore[no-any-return]

    def draw(self: "Result", color: str | None = None, **options: Any) -> "Drawing":  # type: ignore[misc]
        """`Graph.draw` with the result's columns, coloured by the first unless told. Ids are categories."""
        color = color or next(iter(self.columns), None)
        return self.graph.draw(color, **{"categorical": _holds_ids(self._schema, color), **options})


def plot_partitioners(comparison: pd.DataFrame) -> "Figure":
    """The table from `compare_partitioners` as bars."""
    return _charts().comparison_chart(comparison)  # type: ignore[no-any-return]


def _charts() -> Any:
    require("matplotlib")
    from vertexflow.display import charts

    return charts


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _check_columns(known: Any, *names: str | None) -> None:
    for name in names:
        if name is not None and not (isinstance(name, str) and name in known):
            raise InputError(
                f"there is no column {shortened(repr(name), 60)} to draw; there are: {listing(known) or 'none'}"
            )


def _holds_ids(schema: Schema, name: str | None) -> bool | None:
    """None where the values themselves must decide."""
    kind = next((field.kind for field in schema.fields if field.name == name), None)
    return isinstance(kind.inner if isinstance(kind, Nullable) else kind, Ident) or None
