"""The outcome of a run."""

from functools import cached_property
from typing import TYPE_CHECKING

import pandas as pd
import pyarrow as pa

from vertexflow.engine import results
from vertexflow.engine.tables import derive
from vertexflow.errors import InputError
from vertexflow.exporting import Rows
from vertexflow.model.kinds import Ident, Nullable, Scalar, Text
from vertexflow.model.schema import Schema
from vertexflow.model.stats import SuperstepStats
from vertexflow.runtime.cluster import Resident
from vertexflow.runtime.driver import RunRecord
from vertexflow.tables import to_frame
from vertexflow.viewing import ResultViewing

if TYPE_CHECKING:
    from vertexflow.graph import Graph


class Result(Rows, ResultViewing):
    """A row per vertex and a column per field. It stays on the workers until it is asked for."""

    def __init__(self, source: "Graph", resident: Resident[RunRecord], schema: Schema) -> None:
        kinds = {field.name: field.kind for field in schema.fields if not field.name.startswith("_")}
        super().__init__(resident, results.result_rows, index=source._index, kinds=kinds)
        self._source, self._schema = source, schema
        ending = self._ending = resident.value
        self.supersteps = len(ending.stats)
        self.converged = ending.converged
        self.compiled = ending.compiled
        self.resumed_from = ending.resumed_from
        self.aggregates = ending.aggregates
        self.node_seconds, self.moves = ending.node_seconds, ending.moves

    def energy(self, watts: float) -> float:
        """Joules, for nodes that each draw so many watts."""
        if not isinstance(watts, int | float) or not watts > 0:
            raise InputError(f"watts must be a positive number, not {watts!r}")
        return self.node_seconds * watts

    def __repr__(self) -> str:
        state = "converged" if self.converged else "not converged"
        fields = ", ".join(self._kinds) or "no fields"
        return f"<Result of {self._schema.cls.__name__}: {fields}; {self.supersteps} supersteps, {state}>"

    @property
    def columns(self) -> list[str]:
        return list(self._kinds)

    @cached_property
    def stats(self) -> pd.DataFrame:
        """A row per superstep."""
        return pd.DataFrame(self._ending.stats, columns=SuperstepStats._fields).set_index("superstep", drop=True)

    @cached_property
    def watched(self) -> pd.DataFrame:
        """For `run(watch=ids)`: those vertices' fields after each superstep that they ran in, and their messages."""
        rows = sorted(self._ending.watched, key=lambda row: row["superstep"])
        frame = pd.DataFrame(rows, columns=None if rows else ["superstep", "id"], dtype=object)
        return frame.infer_objects().set_index(["superstep", "id"]).sort_index()

    @cached_property
    def tables(self) -> dict[str, pd.DataFrame]:
        """The program's tables. Rows are in order of superstep, then of the vertex that added them."""
        return {name: self.table(name).to_pandas() for name in self._schema.tables}

    def table(self, name: str) -> Rows:
        """One of `tables`, still on the workers."""
        if name not in self._schema.tables:
            raise InputError(f"the program has no table {name!r}; it has: {', '.join(self._schema.tables) or 'none'}")
        row = self._schema.tables[name]
        return Rows(self._resident, results.table_rows, name, kinds=dict(zip(row.names, row.members, strict=True)))

    @cached_property
    def graph(self) -> "Graph":
        """The graph as the program left it, with the fields as columns."""
        return self._source._derive(derive.result_graph, parent=self._resident)

    def top(self, k: int = 10, by: str | None = None, ascending: bool = False) -> pd.DataFrame:
        """The k rows with the greatest `by`, which is the first field unless given. Ties go by id."""
        by = next(iter(self._kinds), None) if by is None else by
        if by is None or by not in self._kinds:
            raise InputError(f"the result has no column {by!r}; it has: {', '.join(self._kinds) or 'none'}")
        kind = self._kinds[by]
        if not isinstance(kind.inner if isinstance(kind, Nullable) else kind, Scalar | Ident | Text):
            raise InputError(f"the column {by!r} holds {kind}, which has no order")
        if k < 0:
            raise InputError(f"k must be 0 or more, not {k}")
        table = pa.concat_tables(map(pa.table, self._gather(results.top_rows, k, by, ascending)))
        table = table.take(results.best_first(table, ascending)[:k]).drop_columns([results.ORDER, results.KEY])
        return to_frame(table, self._source._index, self._kinds)
