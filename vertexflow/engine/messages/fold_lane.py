"""A fold lane is all that one thread needs to carry broadcasts across arcs."""

from typing import Any

import numpy as np
import pyarrow as pa

from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.frames import Counter, Frame
from vertexflow.compiler.intrinsics import array_in, greater, lesser, prefetch
from vertexflow.engine.arrays import Array, Flags, Floats, Indices, Slots
from vertexflow.engine.columns.by_kind import message_column, reuses_arrays
from vertexflow.engine.columns.column import Column
from vertexflow.engine.messages.context import Relay
from vertexflow.engine.messages.mailbox import SCAN_SLOTS, Combine, identity_column, is_plain
from vertexflow.engine.partition.adjacency import Adjacency
from vertexflow.model.combiners import AnyOne, Combiner, Max, Min, Sum
from vertexflow.model.kinds import INT, Vector

_BYTES_AS_FLOATS = np.arange(256.0)
_NEIGHBORS_AHEAD = 512  # so that the stream of neighbours is in the cache before the loop reaches it
_FETCHED_BYTES, _LINE_BYTES = 1024, 64  # of an array. The processor fetches the rest of a longer one by itself.


class FoldLane(Frame):
    """Each sender offers `values[slot]`, which its arcs may change on the way.

    With a `relay`, the program changes it. With a type of `weights`, the arc's weight multiplies what is summed, and is
    added to anything else. Either way the identity stays the identity.
    """

    slot = Counter(-1)  # the receiver at work, to name if its combiner or relay fails
    values: Column
    channels: Flags  # by slot. A gather has none, as every neighbour offers a value.
    has_channels: bool
    clears_channels: bool  # whether a push resets its senders' channels. Without peers nothing reads them later.
    skips_retired: bool  # whether a push looks at its receivers' `statuses`
    statuses: Flags

    fast_combine: Combine  # the combiner's function, or a quicker one that is right if no value is NaN
    picks_extreme: bool  # whether it is that quicker one, which `Min` and `Max` have
    plain: bool  # whether `identity` can stand in for a missing value
    identity: Column
    any_one: bool  # whether the first message is as good as all
    guesses: bool  # whether a receiver may therefore begin with its likeliest sender
    in_place: bool  # whether the values have arrays, which are combined in the receiver's own
    are_arrays: bool  # whether each is one array

    relays: bool
    relay: Relay
    program_lane: Any  # the frame for `relay`

    weighs: bool
    multiplies: bool
    has_byte_weights: bool
    bytes_as_floats: Floats
    weighed_array: Column  # of one row, if it weighs arrays

    found: Slots  # room for the loops' short lists
    positions: Indices

    def __init__(
        self,
        values: Column,
        combiner: Combiner | None,
        *,
        channels: Flags | None = None,
        clears_channels: bool = False,
        statuses: Flags | None = None,
        relay: Relay | None = None,
        program_lane: Frame | None = None,
        weights: pa.DataType | None = None,
    ) -> None:
        kind, has_identity = values.kind, is_plain(values.kind, combiner)
        weighs_arrays = weights is not None and isinstance(kind, Vector)
        super().__init__(
            values=values,
            channels=channels,
            has_channels=channels is not None,
            clears_channels=clears_channels,
            skips_retired=statuses is not None,
            statuses=statuses,
            fast_combine=_fast_function(combiner) if combiner else None,
            picks_extreme=combiner is Min or combiner is Max,
            plain=has_identity and not relay,
            identity=identity_column(values, combiner) if combiner and has_identity else None,
            any_one=combiner is AnyOne,
            guesses=combiner is AnyOne and not relay,
            in_place=reuses_arrays(kind, combiner) and combiner is not AnyOne,
            are_arrays=isinstance(kind, Vector),
            relays=relay is not None,
            relay=relay,
            program_lane=program_lane if relay else None,
            weighs=weights is not None,
            multiplies=weights is not None and combiner is Sum,
            has_byte_weights=weights == pa.uint8(),
            bytes_as_floats=_BYTES_AS_FLOATS,
            weighed_array=message_column(kind, 1, values.codec, values.label, combiner) if weighs_arrays else None,
            found=np.empty(SCAN_SLOTS, np.int32),
            positions=np.empty(SCAN_SLOTS, np.int64),
        )
        self._can_overflow = combiner is Sum and kind == INT

    @engine_code
    def carry(self, arcs: Adjacency, position: int, sender: int, receiver: int) -> object:
        """Returns the message that arrives when the sender's value crosses the arc at a position."""
        if self.relays:
            return self.relayed(self.values[sender], receiver, arcs.arc(position))
        if self.weighs:
            return self.weighed(arcs.weights, position, sender)
        return self.values[sender]

    @engine_code
    def relayed(self, message: object, receiver: int, arc: int) -> object:
        """Returns what the program's `relay` makes of a message."""
        return self.values.check(self.relay(self.program_lane, message, receiver, arc))

    @engine_code
    def weighed(self, weights: Array, position: int, sender: int) -> object:
        """Returns the sender's value with the weight at a position."""
        # Looking a byte up is quicker than converting it.
        weight = self.bytes_as_floats[weights[position]] if self.has_byte_weights else weights[position]
        if self.are_arrays:
            return self._weighed_items(self.values[sender], weight)
        return self._weigh(self.values[sender], weight)

    @engine_code
    def _weigh(self, number: float, weight: float) -> float:
        return number * weight if self.multiplies else number + weight

    @engine_code
    def _weighed_items(self, items: Floats, weight: float) -> object:
        """Returns an array with the weight applied to each item. It lasts until the next call."""
        if len(self.weighed_array[0]) != len(items):
            self.weighed_array[0] = items
        weighed = array_in(self.weighed_array, 0)
        for index in range(len(items)):
            weighed[index] = self._weigh(items[index], weight)
        return self.weighed_array[0]

    @engine_code
    def expect_items(self, sender: int) -> None:
        """Fetches a sender's array into the cache."""
        items = self.values[sender]
        for index in range(0, min(len(items), _FETCHED_BYTES // items.itemsize), _LINE_BYTES // items.itemsize):
            prefetch(items, index)

    @engine_code
    def fold(self, arcs: Adjacency, position: int, stop: int) -> object:
        """Combines the plain values of the neighbours at one or more positions, if `can_fold`."""
        combine, total = self.fast_combine, self._from(arcs, position)
        position += 1
        while position + 4 <= stop:  # as a tree of four, so that each step need not wait for the last
            prefetch(arcs.neighbors, position + _NEIGHBORS_AHEAD)
            left = combine(self._from(arcs, position), self._from(arcs, position + 1))
            right = combine(self._from(arcs, position + 2), self._from(arcs, position + 3))
            total = combine(total, combine(left, right))
            position += 4
        if position + 2 <= stop:
            total = combine(total, combine(self._from(arcs, position), self._from(arcs, position + 1)))
            position += 2
        return combine(total, self._from(arcs, position)) if position < stop else total

    @engine_code
    def _from(self, arcs: Adjacency, position: int) -> object:
        return self.carry(arcs, position, arcs.neighbors[position], 0)

    def can_fold(self) -> bool:
        """Tells whether `fast_combine` is right for the plain values as they are now."""
        data = self.values.data
        return not (self.picks_extreme and data.dtype.kind == "f" and np.isnan(data.max(initial=0)))

    def cannot_overflow(self, totals: Column | None, highest_degree: int) -> bool:
        """Tells whether no sum of the plain values can overflow, even with what any `totals` hold already.

        Tiles don't check their sums. They also add up for retired vertices, where an overflow must not be an error.
        """
        if not self._can_overflow:
            return True
        return _largest_size(self.values) * highest_degree + (_largest_size(totals) if totals else 0) < 2**63


def _fast_function(combiner: Combiner) -> object:
    if combiner is Min:
        return lesser
    return greater if combiner is Max else combiner.function


def _largest_size(integers: Column) -> int:
    return max(int(integers.data.max(initial=0)), -int(integers.data.min(initial=0)))
