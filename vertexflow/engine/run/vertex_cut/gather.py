"""Gathers on a vertex cut, where that reads only the neighbour and many vertices are active."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from vertexflow.compiler.dialects import engine_code
from vertexflow.engine.arrays import Offsets, Slots
from vertexflow.engine.columns.by_kind import column_of
from vertexflow.engine.columns.column import Column
from vertexflow.engine.messages.links import SlotValues
from vertexflow.engine.partition.adjacency import Adjacency
from vertexflow.engine.partition.memory import NO_SLOTS
from vertexflow.engine.partition.partition import Partition
from vertexflow.engine.run.bytecode import NEIGHBOR, ignores
from vertexflow.engine.run.context import RunContext
from vertexflow.engine.run.gas import Gathering
from vertexflow.engine.run.gas_lanes import GATHERED, GasLane
from vertexflow.engine.run.gather import OFFERS_ABOVE, Gather, Offers, fold_offers
from vertexflow.engine.run.passes import PassRunner
from vertexflow.engine.run.vertex_cut.plan import cut_of
from vertexflow.engine.worker import Job, exchange

_OFFERS, _TOTALS = "offers", "totals"  # the topics of the links


def gather_on_cut(context: RunContext, partition: Partition, runner: PassRunner[GasLane]) -> Gathering:
    """Returns the gather for a program. One that can make no offers is always done at each vertex's owner."""
    at_owner = Gather(context, partition, runner)
    return CutGather(context, partition, runner, at_owner, at_owner.offers) if at_owner.offers else at_owner


@engine_code
def _fold_all(lane: GasLane, arcs: Adjacency, cuts: Offsets, part: int, parts: int) -> None:
    for piece in range(part, len(cuts) - 1, parts):
        for slot in range(cuts[piece], cuts[piece + 1]):
            lane.slot = slot
            fold_offers(lane, arcs, slot)


@engine_code
def _add_totals(lane: GasLane, totals: Column, slots: Slots) -> None:
    for index in range(len(slots)):
        lane.slot = slot = slots[index]
        lane.totals[slot] = lane.totals.check(lane.combine(lane.totals[slot], totals[index]))


class CutGather:
    """Offers go to the workers that have their edges, and partial totals come back.

    Other supersteps fall back on `at_owner`. If only that reads the mirrored fields, they are sent only then.
    """

    def __init__(
        self, context: RunContext, partition: Partition, runner: PassRunner[GasLane], at_owner: Gather, offers: Offers
    ) -> None:
        schema, lane = context.schema, runner.lanes[0]
        self._context, self._partition, self._runner = context, partition, runner
        self._at_owner, self._offers = at_owner, offers
        self._defers_mirrors = not schema.scatter_edges or ignores(schema.method("scatter"), NEIGHBOR)
        self._is_stale = np.zeros(partition.rows, bool)  # by slot: whether its mirrors lack its latest fields
        plan = cut_of(partition).plan(partition, offers.direction)
        assert plan.early is not None
        self._mirrored, self._arcs = plan.mirrored, plan.early.pull
        self._cuts = self._arcs.cuts(partition.worker.threads)
        has_arcs = self._arcs.degrees() > 0
        self._receivers = {  # by their owner
            peer: run.start + np.flatnonzero(has_arcs[run.start : run.stop])
            for peer, run in partition.layout.runs.items()
        }
        self._fold_all = context.loops.make(_fold_all, lane, self._arcs, self._cuts, 0, 0)
        self._add_totals = context.loops.make(_add_totals, lane, self._column(lane.totals.take(slice(0))), NO_SLOTS)

    def _column(self, totals: pa.Array) -> Column:
        return column_of(self._context.schema.message, totals, self._context.codec, GATHERED)

    def fields_changed(self, changed: Callable[[], Slots]) -> Job[None]:
        if self._defers_mirrors:
            self._is_stale[changed()] = True
        else:
            yield from self._at_owner.fields_changed(changed)

    def run(self) -> Job[None]:
        if (yield from self._send_offers()):
            yield from self._fold_and_return_totals()
            return
        if self._defers_mirrors:
            yield from self._at_owner.fields_changed(lambda: np.flatnonzero(self._is_stale))
            self._is_stale[:] = False
        self._at_owner.run_by_edges()

    def _send_offers(self) -> Job[bool]:
        """Sends the offers to their mirrors. Returns false, on every worker, if any of them would rather not."""
        partition, links, values = self._partition, self._context.links, self._runner.lanes[0].offers.values
        payloads: list[SlotValues | None] = [None] * partition.worker.count
        offers_pay = self._runner.frontier.count() >= OFFERS_ABOVE * partition.rows
        if offers_pay and self._offers.make(self._offers.own_slots, lanes=1):
            for peer in range(partition.worker.count):
                slots = self._mirrored.by_peer.get(peer, NO_SLOTS)
                payloads[peer] = links.pack(peer, _OFFERS, slots, values.take(slots))
        received = yield from exchange(payloads)
        for peer, packed in enumerate(received):
            if packed:
                values.put(links.unpack(peer, _OFFERS, packed), packed.values[0])
        return all(received)

    def _fold_and_return_totals(self) -> Job[None]:
        worker, links, lanes = self._partition.worker, self._context.links, self._runner.lanes
        worker.parallel(lambda part: self._fold_all(lanes[part], self._arcs, self._cuts, part, worker.threads))
        payloads: list[SlotValues | None] = [None] * worker.count
        for peer, slots in self._receivers.items():
            payloads[peer] = links.pack(peer, _TOTALS, slots, lanes[0].totals.take(slots))
        for peer, packed in enumerate((yield from exchange(payloads))):
            if packed:
                self._add_totals(lanes[0], self._column(packed.values[0]), links.unpack(peer, _TOTALS, packed))
