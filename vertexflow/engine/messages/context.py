"""Defines all that this package needs to know of the run that it serves."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from vertexflow.engine.arrays import Ranks, Slots
from vertexflow.engine.columns.by_kind import column_of, message_column
from vertexflow.engine.columns.column import Codec, Column
from vertexflow.engine.columns.held import HeldMessages, ObjectList
from vertexflow.engine.messages.links import Links
from vertexflow.model.combiners import BUILT_IN, Combiner
from vertexflow.model.kinds import Ident, Kind, Record, Scalar, is_native, nested_kinds

LABEL = "a message"  # what errors call one

Relay = Callable[[Any, object, int, int], object]
"""`relay(lane, message, receiver, arc)` calls the program's `relay`, with a lane that this package never looks into."""


class LoopMaker(Protocol):
    """This compiles the loops of one run, and reports their failures as the program's."""

    @property
    def compiled(self) -> bool: ...

    def make(self, function: Callable[..., object], *examples: object, compiled: bool = False) -> Callable[..., int]:
        """Returns the function as a loop for arguments like these. It is compiled if the run is, or if `compiled`."""

    def require_vertices(self, ids: NDArray[np.int64], callers: Slots, method: str) -> Ranks:
        """Returns the ranks of ids that `callers` gave to a method, or raises for a caller whose id is unknown."""


@dataclass(frozen=True, kw_only=True)
class MessageContext:
    """This says what a run's messages are like, and what its program may do with them."""

    kind: Kind
    combiner: Combiner | None
    relay: Relay | None = None
    relay_adds: bool = False  # whether that may add to an aggregator or a table

    sends: bool  # whether it may address messages to single vertices
    sends_by_id: bool = False  # whether those may be any vertices, and not only neighbours
    broadcasts: bool  # whether it may broadcast
    sends_may_become_broadcasts: bool = False  # the compiler makes one of a loop that sends along every out-edge
    reads_fixed_weights: bool = False  # whether it reads `edge.weight`, and can't change any weight
    on_one_thread: bool = False  # whether it runs on one, even if it is compiled
    retires: bool  # whether a vertex may retire
    fold: str | None  # "push" or "pull", if the user has chosen

    codec: Codec
    links: Links
    loops: LoopMaker

    @property
    def needs_no_user_code(self) -> bool:
        """Whether the folds only combine numbers in a built-in way. They are compiled even if the program is not."""
        are_numbers = all(isinstance(part, Scalar | Ident | Record) for part in nested_kinds(self.kind))
        return are_numbers and self.combiner in BUILT_IN and not self.relay

    def column(self, size: int) -> Column:
        """Returns a new column for so many messages."""
        if not (self.codec.compiled or is_native(self.kind)):
            return HeldMessages(self.kind, size, self.codec, LABEL)
        return message_column(self.kind, size, self.codec, LABEL, self.combiner)

    def column_of(self, messages: pa.Array) -> Column:
        """Returns a column of the messages that `take` has given from another."""
        if not isinstance(messages, ObjectList):
            return column_of(self.kind, messages, self.codec, LABEL)
        column = self.column(len(messages))
        column.put(slice(0, len(messages)), messages)
        return column
