"""Messages without a combiner: each vertex gets them all, by sender."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.frames import Namespace, SequenceView
from vertexflow.engine.columns.column import Column
from vertexflow.engine.messages import folds
from vertexflow.engine.messages.plan import DIRECTIONS, Block, Plan, plan_for
from vertexflow.engine.messages.post import NOBODY, Letters, Parcel, Post, join_letters
from vertexflow.engine.partition.adjacency import spread_out
from vertexflow.errors import ProgramError
from vertexflow.model.kinds import Kind

if TYPE_CHECKING:
    from vertexflow.engine.run.vertex_run import VertexRun


class Stack(Namespace[Any]):
    """Uncombined messages. A vertex's are `pool[sources[i]]`, for i between its two `bounds`.

    A broadcast lies in the pool once, at its sender's slot. Letters follow the slots.
    """

    pool: Column
    sources: NDArray[Any]
    bounds: NDArray[Any]


@engine_code
class StackedMessages(SequenceView):
    """All messages of a vertex, by sender."""

    __slots__ = __match_args__ = ("_stack", "_start", "_count")

    def __init__(self, stack: Stack, start: int, count: int) -> None:
        self._stack, self._start, self._count = stack, start, count

    def __len__(self) -> int:
        return self._count

    def _at(self, position: int) -> Any:
        return self._stack.pool[self._stack.sources[self._start + position]]


class SortingPost(Post):
    """For programs without a combiner."""

    def __init__(self, run: "VertexRun", kind: Kind, relays: bool) -> None:
        super().__init__(run, kind, None, relays)
        self._room = size = self.topology.size
        self.stack = Stack(pool=self._column(size), sources=NOBODY, bounds=np.zeros(2 * size, np.int64))
        self._kept: list[Letters] = []

    def _plan(self, channel: int) -> Plan:
        return plan_for(self.topology, DIRECTIONS[channel], "receiver")

    def send_off(self) -> list[Parcel | None] | None:
        letters = self._drain_letters() if self._sent else None
        self._kept = [letters] if letters else []
        if not self._peers:
            return None
        shares = [letters.take(rows) for rows in self.topology.layout.split(letters.receivers)] if letters else []
        self._kept = shares[self.worker.index : self.worker.index + 1]
        parcels: list[Parcel | None] = [None] * self.worker.count
        for peer in self._peers:
            parcels[peer] = Parcel(self._pack_mirrors(peer), shares[peer] if shares else None)
            if shares:
                self.run.links.count(len(shares[peer].senders), *shares[peer])
        return parcels

    def deliver(self, parcels: Sequence[Parcel | None]) -> None:
        letters = [*self._kept, *(parcels[p].addressed for p in self._peers if parcels[p].addressed)]  # type: ignore[union-attr]
        self._make_room(sum(len(part.senders) for part in letters))
        for senders in self._senders.values():
            self.stack.pool.put(senders.slots(), self.values.take(senders.slots()))
        self._unpack_mirrors(parcels, self.stack.pool)
        if not letters and len(self._senders) == 1 and (self._pulls(1 / 16) or self._must_stream()):
            self._pull(self._plan(next(iter(self._senders))).late)
        elif letters or self._senders:
            self._sort(join_letters(letters) if letters else None)
        self._finish()

    def waiting(self) -> tuple[NDArray[Any], pa.Array]:
        slots = self._with_mail()
        starts, stops = self.stack.bounds.reshape(-1, 2)[slots].T
        which, positions = spread_out(starts, stops - starts)
        return slots[which], self.stack.pool.take(self.stack.sources[positions])

    def put_back(self, receivers: NDArray[Any], messages: pa.Array) -> None:
        self._make_room(len(receivers))
        self._sort(Letters(np.zeros(len(receivers), np.int32), receivers, messages))  # one sender keeps the order

    def _must_stream(self) -> bool:
        windows = self.run.windows
        return bool(windows and (self._peers or 4 * self._reach > windows.arcs))

    def _make_room(self, letters: int) -> None:
        needed = self.topology.size + letters
        if needed >= 2**31:
            raise ProgramError(f"one worker got {letters:,} messages in a superstep: use a combiner, or more workers")
        if needed > self._room:
            self._room = needed
            self.stack.pool = self._column(needed)

    def _pull(self, block: Block) -> None:
        stack, arcs, lanes, budget = self.stack, block.pull, self.worker.threads, self.topology.budget
        if len(stack.sources) < len(arcs.neighbors):
            stack.sources = (budget.zeros if budget else np.empty)(len(arcs.neighbors), np.int32)
        rest = self.channels, self.inbox.status, stack.bounds, stack.sources
        for cuts in block.cuts_in_turn(self.run.windows):
            self.worker.parallel(lambda i: folds.list_senders(arcs.offsets, arcs.neighbors, cuts, (i, lanes), *rest))  # noqa: B023
        self._listed = False

    def _sort(self, letters: Letters | None) -> None:
        self.topology.require(64 * self._reach, "sending both broadcasts and other messages without a combiner")
        parts = []  # of senders, receivers and places in the pool
        for channel, listed in self._senders.items():
            arcs, senders = self._plan(channel).late.push, listed.slots()
            which, positions = arcs.expand(senders)
            parts.append((senders[which], arcs.neighbors[positions], senders[which]))
        if letters:
            places = slice(self.topology.size, self.topology.size + len(letters.senders))
            self.stack.pool.put(places, letters.messages)
            parts.append((letters.senders, letters.receivers, np.arange(places.start, places.stop, dtype=np.int32)))
        senders, receivers, sources = map(np.concatenate, zip(*parts, strict=True))
        order = self.topology.layout.ranks[senders].astype(np.int64) << 32 | np.arange(len(senders))
        order.sort()
        stack, inbox = self.stack, self.inbox
        stack.sources = np.empty_like(sources)
        woken = inbox.woken[inbox.count :]
        inbox.count += folds.sort_by_receiver(
            order, receivers, sources, inbox.status, woken, stack.bounds, stack.sources
        )
