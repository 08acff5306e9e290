"""What arrives when a broadcast crosses an arc."""

from typing import Any

import numpy as np

from vertexflow.compiler.frames import Counter, Frame, prefetch
from vertexflow.engine.column import Column
from vertexflow.model.combiners import AnyOne, Combiner, Max, Min, Sum
from vertexflow.model.kinds import FLOAT, INT, Ident, Kind, Scalar


def is_plain(kind: Kind, combiner: Combiner | None) -> bool:
    """Whether values are bare numbers, for which the identity can stand in where there is none."""
    if combiner is Sum:
        return kind in (INT, FLOAT)
    return isinstance(kind, Scalar | Ident) and combiner in (Min, Max)


def _lesser(a: Any, b: Any) -> Any:
    return b if b < a else a


def _greater(a: Any, b: Any) -> Any:
    return b if b > a else a


class Courier(Frame):
    """One thread's view of the broadcasts: `values[slot]`, sent along the channel `channels[slot]`.

    With a `lane`, the program's `relay` changes each. If it `weighs`, the arc's weight multiplies what is
    summed and is added to anything else; either way the identity stays the identity.
    """

    slot = Counter()  # the vertex at work, should its combiner or relay fail

    def __init__(
        self, values: Column, channels: Any, combiner: Combiner | None, lane: Frame | None = None, weighs: bool = False
    ) -> None:
        super().__init__(
            slot=-1,
            values=values,
            channels=channels,
            combine=combiner and combiner.function,
            quickly=_lesser if combiner is Min else _greater if combiner is Max else combiner and combiner.function,
            lane=lane,
            relays=lane is not None,
            weighs=weighs,
            adds=weighs and combiner is not Sum,
            multiplies=weighs and combiner is Sum,
            plain=lane is None and is_plain(values.kind, combiner),
            any_one=combiner is AnyOne,
            guesses=combiner is AnyOne and lane is None,
        )

    def carry(self, arcs: Any, position: int, sender: int, receiver: int) -> Any:
        if self.relays:
            return self.relayed(self.values[sender], receiver, arcs.arc(position))
        if self.adds:
            return self.values[sender] + arcs.weights[position]
        if self.multiplies:
            return self.values[sender] * arcs.weights[position]
        return self.values[sender]

    def relayed(self, message: Any, receiver: int, arc: int) -> Any:
        lane = self.lane
        return self.values.check(lane.Program(lane).relay(message, lane.Crossed(lane, receiver, arc)))

    def _from(self, arcs: Any, base: int, position: int) -> Any:
        return self.carry(arcs, position, base + arcs.neighbors[position], 0)

    def fold(self, arcs: Any, base: int, position: int, stop: int) -> Any:
        """Combines plain values from `base` plus each neighbour. There is at least one, and no NaN to compare."""
        combine, total = self.quickly, self._from(arcs, base, position)
        position += 1
        while position + 4 <= stop:  # in a tree, so that each step need not wait for the last
            prefetch(arcs.neighbors, position + 512)
            left = combine(self._from(arcs, base, position), self._from(arcs, base, position + 1))
            right = combine(self._from(arcs, base, position + 2), self._from(arcs, base, position + 3))
            total = combine(total, combine(left, right))
            position += 4
        if position + 2 <= stop:
            total = combine(total, combine(self._from(arcs, base, position), self._from(arcs, base, position + 1)))
            position += 2
        return combine(total, self._from(arcs, base, position)) if position < stop else total

    def can_fold(self) -> bool:
        values: Any = self.values
        return self.quickly is self.combine or values.data.dtype.kind != "f" or not np.isnan(values.data.max(initial=0))
