"""Orders the arcs that join the same two vertices, and merges those that the option `duplicates` says to."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vertexflow.engine.arrays import Indices, Integers
from vertexflow.engine.partition.edges import Columns, Duplicates, take
from vertexflow.engine.partition.reductions import Merge, is_merge, merge_groups
from vertexflow.engine.pickled import python_values
from vertexflow.errors import InputError
from vertexflow.io.categories import is_ordered


class ParallelEdges(NamedTuple):
    """This says how to treat the parallel edges of one list."""

    columns: Columns  # by edge
    duplicates: Duplicates
    order_by: Sequence[str]

    def resolve(self, pairs: Integers, origins: Integers) -> tuple[Indices, Columns]:
        """Returns the positions of the arcs that stay, and their columns.

        `pairs` is sorted, and equal for parallel arcs. An origin is twice the index of the arc's edge, plus 1 if the
        arc runs against it.
        """
        parallel = alike = _group_numbers(pairs)  # arcs are alike if they are parallel and have equal columns
        for name in self.order_by:
            alike = alike * (len(alike) + 1) + _value_ranks(self.columns[name].take(origins >> 1))
            order = np.argsort(alike, kind="stable")
            alike, origins = _group_numbers(alike[order]), origins[order]
        if is_merge(self.duplicates):
            firsts = np.flatnonzero(np.diff(parallel, prepend=-1))
            return firsts, {name: self._merge(name, origins >> 1, parallel, self.duplicates) for name in self.columns}
        kept = np.arange(len(pairs))
        if self.duplicates == "mirror":  # of each group of alike arcs, as many stay as go the more common way
            sizes, backward = np.bincount(alike), np.bincount(alike, origins & 1)
            index_in_group = kept - (np.cumsum(sizes) - sizes)[alike]
            kept = kept[index_in_group < np.maximum(backward, sizes - backward)[alike]]
        return kept, take(self.columns, origins[kept] >> 1)

    def _merge(self, name: str, edges: Indices, groups: Integers, how: Merge) -> pa.Array:
        try:
            return merge_groups(self.columns[name].take(edges), groups, how)
        except (OverflowError, TypeError) as error:
            raise InputError(f'duplicates="{how}" cannot merge the column {name!r}: {error}') from None


def _group_numbers(ordered: Integers) -> Integers:
    """Numbers the runs of equal items from 0."""
    return np.cumsum(np.append(0, ordered[1:] != ordered[:-1]))


def _value_ranks(values: pa.Array) -> Integers:
    """Returns numbers in the values' order, which are equal for equal values."""
    if is_ordered(values.type):
        values = values.indices
    elif values.type == pa.float16():
        values = values.cast(pa.float32())
    elif pa.types.is_nested(values.type) or isinstance(values.type, pa.BaseExtensionType) or values.type == pa.null():
        values = pa.array(map(repr, python_values(values)), pa.large_string())
    return np.asarray(pc.rank(values, tiebreaker="dense").to_numpy(), np.int64)
