"""Defines `Result`, whose methods say what users can do with the result of a run, and leave the work to api/."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

from vertexflow.api import results
from vertexflow.api.draw import plot_run
from vertexflow.api.handle import ResultHandle
from vertexflow.api.summaries import Summary, result_summary
from vertexflow.api.tracebacks import short_tracebacks_of_members
from vertexflow.errors import InputError
from vertexflow.model.kinds import holds_ids
from vertexflow.rows import Rows

if TYPE_CHECKING:
    from vertexflow.display.figures import Figure
    from vertexflow.display.pictures import Drawing

    # `Graph.run` returns a `Result`, and `Result.graph` a `Graph`, so one of them must name the other for its type.
    from vertexflow.graph import Graph


@short_tracebacks_of_members
class Result(Rows):
    """The result of a run has a row per vertex and a column per field. It stays on the workers until asked for."""

    def __init__(self, handle: ResultHandle, graph_class: "type[Graph]") -> None:
        super().__init__(results.field_table(handle))
        self._handle = handle
        self._graph_class = graph_class
        self.program = handle.schema.cls  # the class of the program that ran
        self.summary = Summary(self.program.__name__)
        self.supersteps = len(handle.record.stats)
        self.converged = handle.record.converged
        self.compiled = handle.record.compiled
        self.resumed_from = handle.record.resumed_from
        self.aggregates = handle.record.aggregates
        self.node_seconds = handle.record.node_seconds
        self.moves = handle.record.moves
        self.losses = handle.record.losses

    def __repr__(self) -> str:
        state = "converged" if self.converged else "not converged"
        fields = ", ".join(self.columns) or "no fields"
        return f"<Result of {self.summary.title}: {fields}; {self.supersteps} supersteps, {state}>"

    def _repr_html_(self) -> str:
        return result_summary(self._handle, self.stats, self.summary)

    @property
    def columns(self) -> list[str]:
        """Returns the names of the program's fields, without those whose names start with an underscore."""
        return list(self._handle.kinds)

    def top(self, k: int = 10, by: str | None = None, ascending: bool = False) -> pd.DataFrame:
        """Returns the k rows with the greatest `by`, which is the first field unless given. Ties go by id."""
        return results.top(self._handle, k, by, ascending)

    @cached_property
    def graph(self) -> "Graph":
        """Returns the graph as the program left it, with the fields as columns."""
        return self._graph_class(results.final_graph(self._handle))

    @cached_property
    def tables(self) -> dict[str, pd.DataFrame]:
        """Returns the program's tables. Rows are in order of superstep, then of the vertex that added them."""
        return {name: self.table(name).to_pandas() for name in self._handle.schema.tables}

    def table(self, name: str) -> Rows:
        """Returns one of `tables` as rows that stay on the workers."""
        return Rows(results.program_table(self._handle, name))

    @cached_property
    def stats(self) -> pd.DataFrame:
        """Returns a row per superstep."""
        return results.superstep_stats(self._handle)

    @cached_property
    def watched(self) -> pd.DataFrame:
        """Returns the fields and messages of the vertices in `run(watch=ids)`, after each superstep they ran in."""
        return results.watched_rows(self._handle)

    def energy(self, watts: float) -> float:
        """Returns the joules that the run took, on nodes that each draw so many watts."""
        if not isinstance(watts, int | float) or not watts > 0:
            raise InputError(f"watts must be a positive number, not {watts!r}")
        return self.node_seconds * watts

    def plot(self) -> "Figure":
        """Plots activity and time per superstep, any lost worker, and the traffic and times of several workers."""
        return plot_run(self.summary.title, self._handle, self.stats)

    def draw(self, color: str | None = None, **options: Any) -> "Drawing":
        """Calls `Graph.draw` with the result's columns, coloured by the first unless told. Ids are categories."""
        color = color or next(iter(self.columns), None)
        is_categorical = color in self.summary.groups or holds_ids(self._handle.kinds.get(color or ""))
        options.setdefault("categorical", is_categorical or None)
        return self.graph.draw(color, **options)


def result_handle(result: Result) -> ResultHandle:
    """Returns the record behind a result, for Vertexflow's own use. It is no method, so that users don't see it."""
    return result._handle
