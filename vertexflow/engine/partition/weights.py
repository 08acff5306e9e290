"""The edge column "weight" is stored in a narrow type, and checked once when a graph is built."""

from collections.abc import Callable, Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vertexflow.engine.hidden_columns import is_hidden
from vertexflow.engine.partition.edges import Columns, EdgeList
from vertexflow.model.facts import TYPE

_LARGEST_SAFE = 1e290  # adding a weight up to this size to a finite float cannot make it infinite


def narrowed(weights: pa.Array) -> pa.Array:
    """Returns weights in the smallest type that holds them exactly. Integers of 2**63 or more make them floats."""
    if weights.null_count or not _is_number(weights.type):
        return weights
    values = weights.to_numpy()
    if values.dtype.kind == "f":
        with np.errstate(over="ignore"):
            single = values.astype(np.float32)
        return pa.array(single if np.array_equal(single, values) else values)
    low, high = int(values.min(initial=0)), int(values.max(initial=0))
    for dtype in (np.uint8, np.int32, np.int64):
        if np.iinfo(dtype).min <= low <= high <= np.iinfo(dtype).max:
            return pa.array(values.astype(dtype, copy=False))
    return pa.array(values.astype(np.float64))


def widened(columns: Columns) -> Columns:
    """Returns edge columns as users see them, with weights of 64 bits."""
    weights = columns.get("weight")
    if weights is None or weights.type not in (pa.uint8(), pa.int32(), pa.float32()):
        return columns
    return {**columns, "weight": weights.cast(pa.float64() if weights.type == pa.float32() else pa.int64())}


def has_finite_weights(columns: Columns) -> bool:
    """Tells whether there are weights, and none so large that adding it could make a float infinite."""
    if "weight" not in columns:
        return False
    if not pa.types.is_floating(columns["weight"].type):
        return True
    extremes = pc.min_max(columns["weight"]).as_py().values()
    return not any(extreme and abs(extreme) > _LARGEST_SAFE for extreme in extremes)


def weigh_one(names: Iterable[str], have_types: bool) -> bool:
    """Tells whether edges with these columns all weigh 1, as those do that have none besides their type."""
    return all(is_hidden(name) or (have_types and name == TYPE) for name in names)


def weight_fault(edges: EdgeList, id_of: Callable[[int], object], names: list[str], have_types: bool) -> str | None:
    """Returns why a program cannot read `edge.weight`, if it cannot."""
    if "weight" in edges.columns:
        return column_fault("weight", edges.columns["weight"], edges, id_of)
    if weigh_one(names, have_types):
        return None
    listed = ", ".join(repr(name) for name in names if not is_hidden(name))
    return f"the graph has no column 'weight'; name one of its edge columns with weight=: {listed}"


def column_fault(name: str, values: pa.Array, edges: EdgeList, id_of: Callable[[int], object]) -> str | None:
    """Returns why a column of edges cannot serve as their weights, if it cannot. `id_of` names one of their ends."""
    if not (_is_number(values.type) or values.type == pa.null()):
        return f"the edge column {name!r} holds {values.type}, not numbers"
    missing = values.is_null(nan_is_null=True)
    if not missing.true_count:
        return None
    row = missing.index(True).as_py()
    tail, head = (id_of(int(ends[row])) for ends in (edges.tails, edges.heads))
    return f"the edge from {tail!r} to {head!r} has a missing or NaN {name}"


def _is_number(typ: pa.DataType) -> bool:
    return bool(pa.types.is_integer(typ) or pa.types.is_floating(typ))
