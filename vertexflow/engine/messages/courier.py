"""What arrives when a broadcast crosses an arc."""

from typing import Any

import numpy as np
import pyarrow as pa

from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.frames import Counter, Frame, Namespace
from vertexflow.compiler.intrinsics import greater, lesser, prefetch
from vertexflow.engine.columns.by_kind import single_value
from vertexflow.engine.columns.column import Column
from vertexflow.engine.messages.mailbox import STRETCH
from vertexflow.model.combiners import AnyOne, Combiner, Max, Min, Sum
from vertexflow.model.kinds import FLOAT, INT, Ident, Kind, Scalar

_FLOATS = np.arange(256.0)


def is_plain(kind: Kind, combiner: Combiner | None) -> bool:
    """Whether values are bare numbers, for which the identity can stand in where there is none."""
    if combiner is Sum:
        return kind in (INT, FLOAT)
    return isinstance(kind, Scalar | Ident) and combiner in (Min, Max)


def blank_of(values: Column, combiner: Any) -> Column:
    """A column with the identity. Only -0.0 leaves every float as it is when added."""
    column = single_value(values.kind, values.codec, values.label)
    identity = column.check(combiner.identity_for(column.kind))
    column[0] = -0.0 if column.kind == FLOAT and combiner is Sum else identity
    return column


class Courier(Namespace[Any]):
    """One thread's view of the broadcasts: `values[slot]`, sent along the channel `channels[slot]`.

    With a `lane`, the program's `relay` changes each. With a type of `weights`, the arc's weight multiplies what is
    summed and is added to anything else; either way the identity stays the identity.
    """

    slot = Counter()  # the vertex at work, should its combiner or relay fail

    def __init__(
        self,
        values: Column,
        channels: Any,
        combiner: Combiner | None,
        lane: Frame | None = None,
        weights: pa.DataType | None = None,
        alone: bool = False,
    ) -> None:
        weighs = weights is not None
        super().__init__(
            slot=-1,
            values=values,
            channels=channels,
            marks_mail=channels is not None,  # which a gather does not
            combine=combiner and combiner.function,
            quickly=lesser if combiner is Min else greater if combiner is Max else combiner and combiner.function,
            lane=lane,
            identity=blank_of(values, combiner) if is_plain(values.kind, combiner) else None,
            found=np.empty(STRETCH, np.int32),  # room for the folds' lists
            positions=np.empty(STRETCH, np.int64),
            relays=lane is not None,
            weighs=weighs,
            weighs_bytes=weights == pa.uint8(),
            floats=_FLOATS,
            alone=int(alone),
            adds=weighs and combiner is not Sum,
            multiplies=weighs and combiner is Sum,
            plain=lane is None and is_plain(values.kind, combiner),
            any_one=combiner is AnyOne,
            guesses=combiner is AnyOne and lane is None,
        )

    @engine_code
    def carry(self, arcs: Any, position: int, sender: int, receiver: int) -> Any:
        if self.relays:
            return self.relayed(self.values[sender], receiver, arcs.arc(position))
        if self.adds:
            return self.values[sender] + self._weight(arcs, position)
        if self.multiplies:
            return self.values[sender] * self._weight(arcs, position)
        return self.values[sender]

    @engine_code
    def _weight(self, arcs: Any, position: int) -> Any:
        if self.weighs_bytes:
            return self.floats[arcs.weights[position]]  # which is quicker than converting it
        return arcs.weights[position]

    @engine_code
    def relayed(self, message: Any, receiver: int, arc: int) -> Any:
        lane = self.lane
        return self.values.check(lane.Program(lane).relay(message, lane.Crossed(lane, receiver, arc)))

    @engine_code
    def _from(self, arcs: Any, position: int) -> Any:
        return self.carry(arcs, position, arcs.neighbors[position], 0)

    @engine_code
    def fold(self, arcs: Any, position: int, stop: int) -> Any:
        """Combines the neighbours' plain values. There is at least one, and no NaN to compare."""
        combine, total = self.quickly, self._from(arcs, position)
        position += 1
        while position + 4 <= stop:  # in a tree, so that each step need not wait for the last
            prefetch(arcs.neighbors, position + 512)
            left = combine(self._from(arcs, position), self._from(arcs, position + 1))
            right = combine(self._from(arcs, position + 2), self._from(arcs, position + 3))
            total = combine(total, combine(left, right))
            position += 4
        if position + 2 <= stop:
            total = combine(total, combine(self._from(arcs, position), self._from(arcs, position + 1)))
            position += 2
        return combine(total, self._from(arcs, position)) if position < stop else total

    def can_tile(self, totals: Any, most_arcs: int) -> bool:
        """Tiles do not check sums, and add up for vertices that may not be listening, where no overflow is a fault."""
        if self.quickly is not self.combine or totals.kind != INT:
            return True
        sent, held = (max(int(c.data.max(initial=0)), -int(c.data.min(initial=0))) for c in (self.values, totals))
        return sent * most_arcs + held < 2**63

    def can_fold(self) -> bool:
        values: Any = self.values
        return self.quickly is self.combine or values.data.dtype.kind != "f" or not np.isnan(values.data.max(initial=0))
