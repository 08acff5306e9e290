"""Runs on a vertex cut. Values go out to their mirrors in one round, and combined totals come home in the next."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vertexflow.compiler.dialects import engine_code
from vertexflow.engine.columns.by_kind import column_of
from vertexflow.engine.messages.combining import CombiningPost
from vertexflow.engine.messages.cut_plan import KEY, CutPlan, build_cut
from vertexflow.engine.messages.plan import DIRECTIONS, WEIGHED
from vertexflow.engine.messages.post import Parcel, Post
from vertexflow.engine.partition.adjacency import OPPOSITE
from vertexflow.engine.run.bytecode import ignores
from vertexflow.engine.run.gas import GasRun
from vertexflow.engine.run.pregel import PregelRun
from vertexflow.engine.run.vertex_run import VertexRun
from vertexflow.engine.worker import Job, exchange
from vertexflow.errors import ProgramError


class CuttingPost(CombiningPost):
    """`cross` takes the place of `send_off`, and leaves no broadcast for `deliver` to fold."""

    def _plan(self, channel: int) -> Any:
        return self.topology.plans[KEY].plan(self.topology, DIRECTIONS[channel], channel == WEIGHED)

    def send_off(self) -> None:
        return None

    def cross(self, broadcasts: bool) -> Job[list[Parcel | None] | None]:
        if broadcasts:
            parcels = [Parcel(self._pack_mirrors(peer), None) for peer in range(self.worker.count)]
            self._unpack_mirrors((yield from exchange(parcels)), self.values)
        if self._sent:
            self.merge_boxes()  # the folds use the same boxes
        for channel, senders in self._senders.items():
            self._fold(self._plan(channel).block, channel, senders)
        while self._senders:
            self.channels.put(self._senders.popitem()[1].slots(), 0)
        return super().send_off()


class _OnCut(VertexRun):
    def make_post(self) -> Post:
        post = super().make_post()
        # A relay reads its edge's columns, and uncombined messages must all reach the receiver anyway.
        if not isinstance(post, CombiningPost) or post.relays:
            return post
        return CuttingPost(self, post.kind, post.combiner)

    def _bind(self, carried: bool) -> Job[None]:
        if isinstance(self.post, CuttingPost):
            yield from build_cut(self.topology)
        yield from super()._bind(carried)

    def broadcasts(self) -> bool:
        """Whether any may be made. The compiler makes them of loops that send along every edge, too."""
        return self.may_use("broadcast", "send")

    def step(self) -> Job[tuple[tuple[int, int, int], Sequence[Any] | None]]:
        counts, payloads = yield from super().step()
        if isinstance(self.post, CuttingPost):
            payloads = yield from self.post.cross(self.broadcasts())
        return counts, payloads


class CutPregelRun(_OnCut, PregelRun):
    pass


@engine_code
def _fold_offers(lane: Any, arcs: Any, cuts: Any, part: int, parts: int) -> None:
    for piece in range(part, len(cuts) - 1, parts):
        for slot in range(cuts[piece], cuts[piece + 1]):
            lane.slot, first, stop = slot, arcs.offsets[slot], arcs.offsets[slot + 1]
            if first < stop:
                lane.sums[slot] = lane.courier.fold(arcs, first, stop)
            else:
                lane.sums[slot] = lane.identity[0]


@engine_code
def _add_totals(lane: Any, totals: Any, slots: Any) -> None:
    for index in range(len(slots)):
        lane.slot = slot = slots[index]
        lane.sums[slot] = lane.sums.check(lane.combine(lane.sums[slot], totals[index]))


class CutGasRun(_OnCut, GasRun):
    """A gather that reads only the neighbour is folded on the cut, while most vertices are active.

    Any other is done at the vertex's home, from mirrored fields, which are brought up to date only then.
    """

    def broadcasts(self) -> bool:
        return self.lanes[0].scatters_once  # type: ignore[no-any-return]

    def make_loops(self) -> None:
        super().make_loops()
        schema, lane = self.schema, self.lanes[0]
        self._stale, self._gathered = np.zeros(self.topology.size, bool), False
        self._defers = bool(self._offer) and (not schema.scatter_edges or ignores(schema.method("scatter"), 3))
        if self._offer and schema.gather_edges:
            self._cut: CutPlan = self.topology.plans[KEY].plan(self.topology, OPPOSITE[schema.gather_edges])
            self._offering = self._offering[(self._offering >= self.own.start) & (self._offering < self.own.stop)]
            self._served = np.flatnonzero(self._cut.block.pull.degrees())
            self._fold_offers = self.loop(_fold_offers, lane, self._cut.block.pull, self._cut.block.cuts, 0, 0)
            self._add_totals = self.loop(_add_totals, lane, self._totals_of(self._sums.take(slice(0))), self._served)

    def _totals_of(self, values: Any) -> Any:
        return column_of(self.schema.message, values, self.codec, "a gathered value")

    def update_mirrors(self, changed: Callable[[], NDArray[Any]]) -> Job[None]:
        if self._defers:
            self._stale[changed()] = True
        else:
            yield from super().update_mirrors(changed)

    def compute(self) -> Job[int]:
        self._gathered = bool(self._offer) and (yield from self._gather_on_cut())
        if self._defers and not self._gathered:
            yield from super().update_mirrors(lambda: np.flatnonzero(self._stale))
            self._stale[self.own] = False
        return (yield from super().compute())

    def _gather_all(self) -> None:
        if not self._gathered:
            self.each_vertex(self._gather, 1)

    def _offer_own(self) -> bool:
        if 8 * self.post.frontier.count_active() < len(self.topology.rows):
            return False
        try:
            self._offer(self.lanes[0], self._offering, 0, 1)  # type: ignore[misc]
        except ProgramError:  # perhaps of a neighbour that nobody gathers from: going edge by edge will tell
            return False
        return self.lanes[0].courier.can_fold()  # type: ignore[no-any-return]

    def _gather_on_cut(self) -> Job[bool]:
        """Returns false, on every worker, if any of them would rather not."""
        worker, links, block, willing = self.worker, self.links, self._cut.block, self._offer_own()
        wanted = [np.flatnonzero(mirrored) + self.own.start for mirrored in self._cut.mirrored] if willing else []
        batches = [links.pack(peer, "offers", slots, self._offers.take(slots)) for peer, slots in enumerate(wanted)]
        received = yield from exchange(batches or [False] * worker.count)  # type: ignore[list-item]
        for peer, batch in enumerate(received):
            if batch:
                self._offers.put(links.unpack(peer, "offers", batch), batch.values[0])
        if not all(received):
            return False
        worker.parallel(lambda i: self._fold_offers(self.lanes[i], block.pull, block.cuts, i, worker.threads))
        served = np.split(self._served, np.searchsorted(self._served, self.topology.layout.starts[1:-1]))
        served[worker.index] = self._served[:0]
        batches = [links.pack(peer, "totals", slots, self._sums.take(slots)) for peer, slots in enumerate(served)]
        for peer, batch in enumerate((yield from exchange(batches))):
            slots = links.unpack(peer, "totals", batch).astype(np.int64)
            self._add_totals(self.lanes[0], self._totals_of(batch.values[0]), slots)
        return True
