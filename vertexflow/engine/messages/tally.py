"""Tallies a vertex's messages or gathered values, for `vf.Commonest`."""

import numpy as np

from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.frames import SequenceView
from vertexflow.compiler.intrinsics import digest
from vertexflow.engine.columns.column import Column

_FEW = 8  # values, of which comparing all pairs is quicker than making a table
_BUCKETS_PER_VALUE = 4  # at least, so that few probes are mispredicted
_ONE_VOTE = 1 << 32  # A bucket has its votes in the upper half, and its value's first position in the lower.


@engine_code
class FirstRows(SequenceView):
    """These are the first rows of a column."""

    __slots__ = __match_args__ = ("_column", "_count")

    def __init__(self, column: Column, count: int) -> None:
        self._column, self._count = column, count

    def __len__(self) -> int:
        return self._count

    def _at(self, position: int) -> object:
        return self._column[position]


@engine_code
def commonest(values: SequenceView) -> object:
    """Returns the value that comes most often among one or more, and of several such the least."""
    return _by_pairs(values) if len(values) <= _FEW else _by_table(values)


@engine_code
def _by_pairs(values: SequenceView) -> object:
    best, most = values._at(0), 0
    for position in range(len(values)):
        value, votes = values._at(position), 1
        for later in range(position + 1, len(values)):
            votes += values._at(later) == value
        if votes > most or (votes == most and value < best):  # type: ignore[operator]
            best, most = value, votes
    return best


@engine_code
def _by_table(values: SequenceView) -> object:
    size = _FEW
    while size < _BUCKETS_PER_VALUE * len(values):
        size *= 2
    table, best, most = np.zeros(size, np.int64), values._at(0), 0
    for position in range(len(values)):
        value = values._at(position)
        bucket = digest(value) & size - 1
        while table[bucket] and values._at(table[bucket] & _ONE_VOTE - 1) != value:
            bucket = bucket + 1 & size - 1
        table[bucket] = (table[bucket] or position) + _ONE_VOTE
        votes = table[bucket] // _ONE_VOTE
        if votes > most or (votes == most and value < best):  # type: ignore[operator]
            best, most = value, votes
    return best
