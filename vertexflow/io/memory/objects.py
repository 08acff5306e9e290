"""Reads NetworkX graphs, whose ids and attributes may be any Python objects."""

import datetime as dt
import math
from collections import defaultdict
from collections.abc import Callable, Container, Hashable, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from itertools import chain
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa

from vertexflow.errors import InputError
from vertexflow.io.columns import plain
from vertexflow.io.conversion import is_a, to_array
from vertexflow.io.memory.rows import TableRows
from vertexflow.io.roles.choice import edge_roles
from vertexflow.io.source import BINARY_IDS, EdgeOptions, RowSource
from vertexflow.io.values import JSON, TEXT, encode, simplified, stand_in

# Makes a column of the values of an attribute that no Arrow type holds.
ObjectColumn = Callable[[Sequence[object]], pa.Array]

# The classes that may share an Arrow column. Their subclasses may not: an `IntEnum` would come back as a number.
_NUMBERS: set[type] = {int, float, *(np.dtype(code).type for code in np.typecodes["AllInteger"] + "efd")}
_SEQUENCES = {list, tuple, set, frozenset, np.ndarray}
_FAMILIES: Sequence[set[type]] = (
    _NUMBERS,
    {bool, np.bool},
    {str, np.str_},
    {bytes},
    {UUID},
    {Decimal},
    {dt.date},
    {dt.time},
    {dt.datetime, pd.Timestamp, np.datetime64},
    {dt.timedelta, pd.Timedelta, np.timedelta64},
)


def json_column(values: Sequence[object]) -> pa.Array:
    """Holds values of mixed types as JSON, from which numbers, text, lists and dicts come back as they were."""
    return encode([simplified(value, stand_in) for value in values], JSON)


def networkx_source(
    graph: object, options: EdgeOptions | None = None, objects: ObjectColumn = json_column
) -> RowSource:
    """Reads the nodes, the edges and their attributes. Of the options, `weight` and `directed` count."""
    if not is_a(graph, "networkx", "Graph"):
        raise InputError(f"Expected a NetworkX graph, not a {type(graph).__name__}")
    options = options or EdgeOptions()
    directed = graph.is_directed() if options.directed is None else options.directed
    nodes = list(graph)
    ids, labels = object_ids(nodes)
    position = {node: i for i, node in enumerate(nodes)}
    edges = [(position[a], position[b], data) for a, b, data in graph.edges(data=True)]
    if directed and not graph.is_directed():
        edges += [(b, a, data) for a, b, data in edges if a != b]
    ends = np.array([edge[:2] for edge in edges], np.int64).reshape(-1, 2)
    if not graph.is_directed() and not directed:
        ends.sort(axis=1)  # parallel edges that pointed opposite ways would pass for one edge listed twice
    first = {"source": ids.take(ends[:, 0]), "target": ids.take(ends[:, 1])}
    table = _with_attributes(first, [edge[2] for edge in edges], objects, {options.weight, "weight"})
    roles = edge_roles(table.column_names, EdgeOptions(source=0, target=1, weight=options.weight), "The graph")
    return RowSource(
        name="the NetworkX graph",
        directed=directed,
        labels=labels,
        edge_rows=TableRows(roles.apply(table, lambda row: f"The edge {tuple(nodes[i] for i in ends[row])}")),
        vertex_rows=TableRows(_with_attributes({"id": ids}, [graph.nodes[node] for node in nodes], objects, ())),
    )


def object_ids(values: Sequence[Any]) -> tuple[pa.Array, list[Hashable] | None]:
    """Returns the ids and None if Arrow can hold them, and else their positions among the labels and those labels."""
    if all(isinstance(value, int | np.integer) and not isinstance(value, bool) for value in values):
        for typ in pa.int64(), pa.uint64():
            with suppress(OverflowError, pa.ArrowException):
                return pa.array([int(value) for value in values], typ), None
    elif all(isinstance(value, str) for value in values):
        return pa.array(values, TEXT), None
    elif typ := next((typ for typ, cls in BINARY_IDS.items() if set(map(type, values)) == {cls}), None):
        return encode(values, typ), None
    labels = list(dict.fromkeys(values))
    with suppress(TypeError):
        labels = sorted(labels)
    position = {label: i for i, label in enumerate(labels)}
    return pa.array([position[value] for value in values], pa.int64()), labels


def _with_attributes(
    columns: dict[str, pa.Array],
    attributes: Sequence[Mapping[Hashable, object]],
    objects: ObjectColumn,
    weights: Container[object],
) -> pa.Table:
    """Adds a column for each attribute. Those named in `weights` hold plain numbers, whatever their classes were."""
    for key in dict.fromkeys(key for row in attributes for key in row):
        name = str(key)
        while name in columns:
            name += "_"
        values = [row.get(key) for row in attributes]
        if name in weights or name.lower().removesuffix("s") in weights:
            values = [float(v) if isinstance(v, Decimal) else simplified(v, stand_in) for v in values]
        columns[name] = _attribute_column(values, name, objects)
    return pa.table(columns)


def _attribute_column(values: Sequence[object], name: str, objects: ObjectColumn) -> pa.Array | pa.ChunkedArray:
    """Holds an attribute in an Arrow type if one keeps its values, and else as JSON or as objects."""
    with suppress(InputError, RecursionError):
        if _fits_arrow(values):
            return plain(pa.chunked_array([to_array(values, name)]), name)
    if all(type(v) in (bool, int, str, type(None)) or (type(v) is float and math.isfinite(v)) for v in values):
        return json_column(values)  # which, unlike objects, can be saved
    try:
        return objects(values)
    except Exception as error:  # an object's own `__reduce__` may raise anything
        raise InputError(f"The attribute {name!r} holds an object that can't be copied: {error}") from None


def _fits_arrow(values: Sequence[Any]) -> bool:
    """Tells whether the values are scalars of one family, or containers of such."""
    present = [v for v in values if not (v is None or v is pd.NA or v is pd.NaT or (type(v) is float and v != v))]
    classes = set(map(type, present))
    if classes == {dict}:
        by_key = defaultdict(list)
        for row in present:
            for key, item in row.items():
                by_key[key].append(item)
        return _fits_arrow(list(by_key)) and all(map(_fits_arrow, by_key.values()))
    if classes and classes <= _SEQUENCES:
        return all(getattr(row, "ndim", 1) == 1 for row in present) and _fits_arrow([*chain(*present)])
    return any(classes <= family for family in _FAMILIES)
