"""Defines `Graph`, whose methods say what users can do with a graph, and leave the work to api/."""

import importlib
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, Self, Unpack

import pandas as pd

from vertexflow.api import convert, place, query, reshape, share, update
from vertexflow.api.draw import PictureOptions, draw_graph, draw_groups, plot_degrees, replay_run
from vertexflow.api.estimate import Estimate, estimate_run
from vertexflow.api.formulas import Expression
from vertexflow.api.handle import Handle, ResultHandle
from vertexflow.api.run import RunOptions, run_to_end
from vertexflow.api.save import save_graph
from vertexflow.api.summaries import graph_summary
from vertexflow.api.tracebacks import short_tracebacks_of_members
from vertexflow.errors import InputError
from vertexflow.model.program import Program
from vertexflow.model.state import Direction
from vertexflow.model.stats import SuperstepStats
from vertexflow.result import Result, result_handle
from vertexflow.rows import Rows

if TYPE_CHECKING:
    import networkx as nx
    from scipy import sparse

    from vertexflow.display.figures import Figure
    from vertexflow.display.pictures import Drawing, Replay


@short_tracebacks_of_members
class Graph:
    """A graph that lives on its workers. It never changes, and serves any number of runs.

    `read`, `from_edges` and their like make one. Where a method takes a batch of ids, that is a list, an array,
    a Series or the like. A tuple is one id.
    """

    def __init__(self, handle: Handle, owns_cluster: bool = False) -> None:
        self._handle = handle
        self._owns_cluster = owns_cluster  # a loaded graph does, and a derived one shares its parent's
        self._finder = query.VertexFinder(handle)
        self.num_vertices = handle.facts.num_vertices
        self.num_edges = handle.facts.num_edges
        self.directed = handle.facts.directed
        self.bipartite = handle.facts.bipartite
        self.vertex_types = handle.facts.type_names
        self.vertex_columns = handle.facts.vertex_columns
        self.edge_columns = handle.facts.edge_columns

    def __repr__(self) -> str:
        kind = "directed" if self.directed else "undirected"
        return f"<Graph: {self.num_vertices:,} vertices, {self.num_edges:,} {kind} edges>"

    def _repr_html_(self) -> str:
        return graph_summary(self._handle)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        """Frees the graph. If it was loaded, and not derived, its workers go too, with all that they hold."""
        self._handle.resident.close()
        if self._owns_cluster:
            self._handle.cluster.close()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a folder that `vf.load` opens on any number of workers.

        A graph saved there before is replaced, and stays whole until then. Any other content is refused.
        """
        save_graph(self._handle, path)

    def publish(self, name: str, storage: str | os.PathLike[str] | None = None) -> None:
        """Keeps the graph on its Ray cluster, even after this process has ended, where `vf.attach(name)` finds it.

        It replaces any graph of that name in one step. A graph that was read from files recovers from those. Any other
        needs a folder as `storage`, in which it is saved.
        """
        share.publish(self._handle, name, storage)

    # Runs and workers

    def run(
        self,
        program: Program,
        max_supersteps: int | None = None,
        compile: bool | None = None,
        seed: int = 0,
        checkpoint: str | os.PathLike[str] | None = None,
        checkpoint_every: int | None = None,
        mode: Literal["sync", "async"] = "sync",
        on_superstep: Callable[[SuperstepStats], object] | None = None,
        progress: bool | None = None,
        watch: Iterable[object] = (),
        fold: Literal["push", "pull"] | None = None,
        adaptive: bool = True,
        deadline: float | None = None,
        start: Result | None = None,
        active: object = None,
    ) -> Result:
        """Runs a program to its end, or for `max_supersteps`.

        compile: True makes it an error if the program cannot be compiled, and False interprets it.
        seed: for `vertex.random()`.
        checkpoint: a folder to write the run's state to, and to go on from if the same call was cut short.
        checkpoint_every: supersteps between checkpoints; by default, so many that they cost about 3%.
        mode: "async" lets a GAS program's updates be seen at once within a partition.
        on_superstep: called with each superstep's stats.
        progress: whether to show it; by default, where someone is watching.
        watch: ids whose fields and messages go in `result.watched`.
        fold: makes every broadcast a push or a pull, where the engine would choose per superstep.
        adaptive: whether work may move from slower workers to faster ones.
        deadline: seconds from now. The graph is first resized to the fewest workers that are predicted to meet it.
        start: an earlier result, from whose columns the fields start, by id. New vertices get defaults and `init`.
        active: an id or a batch. Only these and the new vertices run in superstep 0, where by default all do.
        """
        if not isinstance(start, Result | None):
            raise InputError(f"start is the result of an earlier run, not a {type(start).__name__}")
        options = RunOptions(
            max_supersteps=max_supersteps,
            compile=compile,
            seed=seed,
            checkpoint=checkpoint,
            checkpoint_every=checkpoint_every,
            mode=mode,
            on_superstep=on_superstep,
            progress=progress,
            watch=watch,
            fold=fold,
            adaptive=adaptive,
            deadline=deadline,
            start=None if start is None else result_handle(start),
            active=active,
        )
        return Result(run_to_end(self._handle, program, options), graph_class=type(self))

    def estimate(
        self, program: Program, workers: Iterable[int] | int | None = None, supersteps: int | None = None
    ) -> Estimate:
        """Runs a few supersteps, and predicts the whole run for each number of `workers`.

        The columns are `seconds` and `node_seconds` of the run, `bytes` on each worker, and the `resize_seconds`
        that it takes to get there. Give `supersteps` if you know how many there will be.
        """
        return estimate_run(self._handle, program, workers, supersteps)

    def resize(self, workers: int) -> Self:
        """Moves the graph to that many new actors, or with 0 to this process, and ends the old ones.

        The graphs and results that share its workers move too, unchanged. If one cannot, all stay where they are.
        """
        place.resize(self._handle, workers)
        return self

    @property
    def layout(self) -> pd.DataFrame:
        """Returns a row per worker. `mirrors` counts the other workers' vertices that it keeps a slot for."""
        return place.describe_workers(self._handle)

    # Tables

    def vertices(self) -> pd.DataFrame:
        """Returns the vertex columns, indexed by id."""
        return self.vertex_rows.to_pandas()

    def edges(self) -> pd.DataFrame:
        """Returns `source`, `target` and the edge columns. An undirected edge appears once, from its smaller id."""
        return self.edge_rows.to_pandas()

    def triplets(self) -> pd.DataFrame:
        """Returns the rows of `edges()`, with each vertex column `x` of the two ends as `source_x` and `target_x`."""
        return Rows(convert.triplet_table(self._handle)).to_pandas()

    def degrees(self) -> pd.DataFrame:
        """Returns `degree`, `in_degree` and `out_degree`, as programs see them, indexed by id."""
        return Rows(convert.degree_table(self._handle)).to_pandas()

    @property
    def vertex_rows(self) -> Rows:
        """Returns the rows of `vertices()`, which stay on the workers."""
        return Rows(convert.vertex_table(self._handle))

    @property
    def edge_rows(self) -> Rows:
        """Returns the rows of `edges()`, which stay on the workers."""
        return Rows(convert.edge_table(self._handle))

    def write(self, path: str | os.PathLike[str]) -> None:
        """Writes the edges, as `Result.write` does its rows."""
        self.edge_rows.write(path)

    def to_networkx(self) -> "nx.Graph":
        """Returns a NetworkX graph with the columns as attributes. It is a multigraph only if edges are parallel."""
        return convert.to_networkx(self._handle)

    def to_scipy(self, weight: str | None = "weight") -> "sparse.csr_array":
        """Returns the adjacency matrix as a `csr_array`, in the order of `vertices()`. Parallel edges add up.

        An edge counts 1 where `weight` is None, or the graph has no edge columns.
        """
        return convert.to_scipy(self._handle, weight)

    # Derived graphs

    def with_vertices(self, table: object, unknown: Literal["error", "ignore", "add"] = "error") -> Self:
        """Returns the graph with the columns of a table or file, joined by id. Vertices that it lacks get nulls.

        `unknown` is what to do about a row whose id the graph does not have. With "add" it becomes a vertex, and the
        vertices that the table lacks keep their values.
        """
        return type(self)(reshape.with_vertices(self._handle, table, unknown))

    def with_edges(self, add: object = None, remove: object = None, **options: Unpack[update.BatchOptions]) -> Self:
        """Returns the graph with edges added and removed, far sooner than a new load. New ids become vertices.

        Each takes what `from_edges` or `read` takes, with their `options`, or for a graph with types what `from_tables`
        takes as `edges`. Removals come first, and take all edges between their two ends. An absent one is an error.
        """
        return type(self)(update.with_edges(self._handle, add, remove, options))

    def grew_from(self, earlier: "Graph | Result") -> bool:
        """Tells whether this came from an earlier graph, or that of a result, by updates that removed nothing."""
        if not isinstance(earlier, Graph | Result):
            raise InputError(f"grew_from takes a graph or a result, not a {type(earlier).__name__}")
        other = result_handle(earlier).graph if isinstance(earlier, Result) else earlier._handle
        return self._handle.stage.follows(other.stage)

    def with_weight(self, column: str) -> Self:
        """Returns the graph with that edge column as its `weight`. For the column "weight", that is this very graph."""
        if column == "weight":
            return self
        return type(self)(reshape.with_weight(self._handle, column))

    def subgraph(self, vertices: Expression | Iterable[object] | None = None, edges: Expression | None = None) -> Self:
        """Returns the vertices that meet a condition or are listed, and the edges among them that meet theirs.

        A condition is a function from some rows of `vertices()` or `triplets()` to a boolean for each, or an
        expression such as `"weight > 2"`.
        """
        return type(self)(reshape.subgraph(self._handle, vertices, edges))

    def reverse(self) -> Self:
        """Returns the graph with every edge turned round."""
        return type(self)(reshape.reverse(self._handle))

    def simple(self, duplicates: Literal["sum", "min", "max"] | None = None) -> Self:
        """Returns the undirected graph without loops or repeats.

        It has edge columns only if `duplicates` merges them.
        """
        return type(self)(reshape.simple(self._handle, duplicates))

    def contract(self, by: str, duplicates: Literal["keep", "sum", "min", "max"] = "sum") -> Self:
        """Returns a graph with a vertex for each value of the vertex column `by`.

        Its column `size` is the number of vertices that each stands for. Edges within a group become loops.
        Summing edges that have no columns counts them, as `weight`.
        """
        return type(self)(reshape.contract(self._handle, by, duplicates))

    def aggregate_messages(
        self,
        to_source: Expression | None = None,
        to_target: Expression | None = None,
        combine: Literal["sum", "min", "max", "mean"] = "sum",
        name: str = "message",
    ) -> Self:
        """Returns the graph with a vertex column `name`: the messages that each vertex got from its edges, combined.

        Messages come from a function of some rows of `triplets()`, or an expression such as `"source_age * weight"`.
        A missing value is no message, and a vertex that gets none has a missing value.
        """
        return type(self)(reshape.aggregate_messages(self._handle, to_source, to_target, combine, name))

    # Queries. What comes back holds the user's own ids, and may depend on whether a batch went in: hence `Any`.

    def vertex(self, id: object) -> Any:
        """Returns a dict of the vertex's columns, or for a batch of ids a DataFrame with their rows, in their order."""
        return self._finder.find(id)

    def neighbors(self, id: object, along: Direction = "out") -> Any:
        """Returns a list of the vertex's neighbours, in order and once each, or for a batch of ids a dict of lists."""
        return query.neighbors(self._handle, id, along)

    def neighborhood(
        self,
        id: object,
        hops: int | None = 3,
        where: Mapping[str, object] | None = None,
        along: Direction = "out",
        limit: int | None = None,
    ) -> pd.DataFrame:
        """Returns the `depth` and the columns of the vertices within `hops` of an id or a batch, by depth and then id.

        where: for each column, the value or the list of values to keep. The search passes through all vertices.
        limit: keeps the first rows, and goes no deeper than it must to find them.
        """
        return query.neighborhood(self._handle, id, hops, where, along, limit)

    def path(
        self, source: object, target: object, along: Direction = "out", weight: str | None = None
    ) -> list[Any] | None:
        """Returns the ids on a path of the fewest edges, both ends included, or None if there is no path.

        With `weight`, the path has the least sum of that edge column, which must not be negative.
        """
        return query.path(self._handle, source, target, along, weight)

    def ego(self, id: object, hops: int | None = 1, along: Direction = "out", limit: int | None = None) -> "nx.Graph":
        """Returns the neighbourhood and all edges within it, with their columns, as a NetworkX graph.

        It is a multigraph if it has parallel edges.
        """
        return query.ego(self._handle, id, hops, along, limit)

    def match(
        self, pattern: str, where: query.PatternCondition | None = None, limit: int | None = None
    ) -> pd.DataFrame:
        """Returns a row for each way to give a pattern's variables distinct vertices, as in "(a)->(b); (b)-(c)<-(a)".

        A pattern may have types, `(a:user)-[:placed]->(b)`, paths, `-[*1..3]->`, absent edges, `!(c)->(a)`, and named
        edges, `-[e]->`, whose columns come back as `e.<column>`.

        where: a condition such as "e.at < f.at". Or for each variable, values as `neighborhood` takes them, or by "id".
        limit: ends the search at this many rows. Without one, more than a million are an error.
        """
        return query.match(self._handle, pattern, where, limit)

    def parse_id(self, text: str) -> Any:
        """Returns the id that this text spells, as a command line gives it."""
        return query.parse_id(self._handle, text)

    # Pictures

    def draw(
        self,
        color: str | None = None,
        size: str | None = None,
        label: str | None = None,
        around: object = None,
        hops: int = 2,
        limit: int = 300,
        categorical: bool | None = None,
    ) -> "Drawing":
        """Returns an interactive view for a notebook, whose `figure()` is the static form.

        color, size, label: vertex columns. By default the size is the degree, and the label the id.
        around: an id or a batch; only vertices within `hops` of it are drawn, whichever way the edges point.
        limit: the most vertices to draw: those nearest to `around`, or else those of highest degree.
        categorical: whether `color`'s values are categories; by default, unless they are numbers.
        """
        picture = PictureOptions(
            color=color, size=size, label=label, around=around, hops=hops, limit=limit, categorical=categorical
        )
        return draw_graph(self._handle, picture)

    def draw_groups(self, by: str | None = None, limit: int = 50) -> "Drawing":
        """Draws the whole graph with a disc for each value of a vertex column, or by default for each community.

        The communities are those of `programs.louvain`. Only the `limit` largest groups are drawn.
        """
        if by is None:  # The library is built on this class, so it cannot be imported sooner.
            communities: Result = importlib.import_module("vertexflow.programs").louvain(self)
            return communities.graph.draw_groups("label", limit)
        return draw_groups(self._handle, by, limit)

    def replay(
        self,
        program: Program,
        color: str | None = None,
        label: str | None = None,
        around: object = None,
        hops: int = 2,
        limit: int = 300,
        categorical: bool | None = None,
        **options: Any,
    ) -> "Replay":
        """Runs a program, and shows the field `color`, by default its first, with a slider over the supersteps.

        The other arguments are those of `draw`, and the options those of `run`.
        """

        def run_watching(ids: Sequence[object]) -> ResultHandle:
            return result_handle(self.run(program, watch=ids, **options))

        picture = PictureOptions(
            color=color, label=label, around=around, hops=hops, limit=limit, categorical=categorical
        )
        return replay_run(self._handle, program, picture, run_watching)

    def plot_degrees(self, along: Direction = "all") -> "Figure":
        """Plots how many vertices have each degree, on logarithmic axes."""
        return plot_degrees(self._handle, along)


def graph_handle(graph: Graph) -> Handle:
    """Returns the record behind a graph, for Vertexflow's own use. It is no method, so that users don't see it."""
    return graph._handle
