"""Reads the result of a run: its rows, its tables, the graph that it left and the driver's record of it."""

from operator import itemgetter

import pandas as pd
import pyarrow as pa

from vertexflow.api import hints
from vertexflow.api.handle import Handle, ResultHandle, TableHandle
from vertexflow.api.tables import to_frame
from vertexflow.engine import results
from vertexflow.engine.hidden_columns import KEY, ORDER
from vertexflow.engine.tables import derive
from vertexflow.errors import InputError
from vertexflow.model.kinds import Ident, Nullable, Scalar, Text


def field_table(result: ResultHandle) -> TableHandle:
    """Returns the table that has a row per vertex and a column per field."""
    return TableHandle(result.resident, results.result_rows, index=result.graph.index, kinds=result.kinds)


def program_table(result: ResultHandle, name: str) -> TableHandle:
    """Returns one of the tables that the program declared and filled."""
    tables = result.schema.tables
    if name not in tables:
        raise InputError(f"the program has no table {name!r}; it has: {', '.join(tables) or 'none'}")
    kinds = dict(zip(tables[name].names, tables[name].members, strict=True))
    return TableHandle(result.resident, results.table_rows, arguments=[name], kinds=kinds)


def final_graph(result: ResultHandle) -> Handle:
    """Returns the graph as the program left it, with the fields as columns."""
    return result.graph.derive(derive.result_graph, parent=result.resident)


def top(result: ResultHandle, k: int, by: str | None, ascending: bool) -> pd.DataFrame:
    """Returns the k best rows, which it picks from each worker's k best."""
    kinds = result.kinds
    by = next(iter(kinds), None) if by is None else by
    if by is None or by not in kinds:
        is_on_graph = by in result.graph.facts.vertex_columns
        hint = (
            ". Its graph has it, in `.graph.vertices()`"
            if is_on_graph
            else hints.about_column(result.graph.cluster, by)
        )
        raise InputError(f"the result has no column {by!r}; it has: {', '.join(kinds) or 'none'}{hint}")
    kind = kinds[by]
    if not isinstance(kind.inner if isinstance(kind, Nullable) else kind, Scalar | Ident | Text):
        raise InputError(f"the column {by!r} holds {kind}, which has no order")
    if k < 0:
        raise InputError(f"k must be 0 or more, not {k}")
    parts = TableHandle(result.resident, results.top_rows, arguments=[k, by, ascending]).gather()
    table = pa.concat_tables(map(pa.table, parts))
    table = table.take(results.best_first(table, ascending)[:k]).drop_columns([ORDER, KEY])
    return to_frame(table, result.graph.index, kinds)


def superstep_stats(result: ResultHandle) -> pd.DataFrame:
    """Returns a row per superstep."""
    return result.record.stats.frame()


def watched_rows(result: ResultHandle) -> pd.DataFrame:
    """Returns a row for each superstep that each watched vertex ran in."""
    rows = sorted(result.record.watched, key=itemgetter("superstep"))
    frame = pd.DataFrame(rows, columns=None if rows else ["superstep", "id"], dtype=object)
    return frame.infer_objects().set_index(["superstep", "id"]).sort_index()
