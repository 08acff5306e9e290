"""Makes the source of a bipartite graph from hyperedges and their members."""

from collections.abc import Hashable, Iterable

import numpy as np
import pyarrow as pa

from vertexflow.errors import InputError
from vertexflow.io.conversion import is_dataframe
from vertexflow.io.memory.datasets import DatasetBlocks
from vertexflow.io.memory.objects import object_ids
from vertexflow.io.memory.rows import TableRows
from vertexflow.io.source import EdgeOptions, RowSource, Source
from vertexflow.io.tables import table_source


def hyperedge_source(data: object) -> Source:
    """Reads a mapping from hyperedges to members, a sequence of lists of members, or a table of such pairs."""
    if is_dataframe(data) or isinstance(data, DatasetBlocks) or hasattr(data, "tocoo"):
        return table_source(data, EdgeOptions(directed=False, bipartite=True))
    groups = _groups(data)
    names, members = list(groups), [member for group in groups.values() for member in group]
    if any(member is None for member in members):
        raise InputError("A member of a hyperedge is None")
    sources, labels = object_ids(names)
    targets, member_labels = object_ids(members)
    # Only a list of vertices keeps an empty hyperedge, and such a list has one type of id.
    has_empty = not all(groups.values())
    if labels or member_labels or (has_empty and sources.type != targets.type):
        both, labels = object_ids(names + members)
        sources, targets = both[: len(names)], both[len(names) :]
    hyperedge_of_member = np.repeat(np.arange(len(names)), [len(group) for group in groups.values()])
    vertices = None
    if has_empty:
        ids = pa.concat_arrays([sources, targets.unique()])
        vertices = TableRows(pa.table({"id": ids, "side": (np.arange(len(ids)) >= len(names)).astype(np.int64)}))
    return RowSource(
        name="the hyperedges",
        directed=False,
        bipartite=True,
        labels=labels,
        edge_rows=TableRows(pa.table({"source": sources.take(hyperedge_of_member), "target": targets})),
        vertex_rows=vertices,
    )


def _groups(data: object) -> dict[Hashable, list[Hashable]]:
    """Returns the distinct members of each hyperedge, by its name or else by its position."""
    if isinstance(data, str) or not isinstance(data, Iterable):
        raise InputError(f"Expected a mapping or a sequence of hyperedges, not {data!r:.80}")
    groups: dict[Hashable, list[Hashable]] = {}
    for name, group in data.items() if hasattr(data, "items") else enumerate(data):
        try:
            if isinstance(group, str | bytes):
                raise TypeError
            groups[name] = list(dict.fromkeys(group))
        except TypeError:
            raise InputError(f"The hyperedge {name!r} must be a collection of ids, not {group!r:.80}") from None
    return groups
