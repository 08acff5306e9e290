"""Runs the gather of a synchronous GAS superstep, which gives each vertex of the frontier its total.

In general the program's `gather` is called for every edge. One that reads only the neighbour and gives a plain number
need not be. While many vertices are active, it is called once for each neighbour, and these offers are then folded as a
broadcast would be.
"""

from collections.abc import Callable

import numpy as np

from vertexflow.compiler.dialects import engine_code
from vertexflow.engine.arrays import Slots
from vertexflow.engine.messages.mailbox import Mailbox, is_plain
from vertexflow.engine.messages.plan import FoldAt, plan_for
from vertexflow.engine.messages.tile_folds import TileFold
from vertexflow.engine.partition.adjacency import OPPOSITE, Adjacency
from vertexflow.engine.partition.memory import NO_SLOTS
from vertexflow.engine.partition.partition import Partition
from vertexflow.engine.run import gas_lanes
from vertexflow.engine.run.bytecode import EDGE, VERTEX, is_pure
from vertexflow.engine.run.clock import GATHER_PHASE
from vertexflow.engine.run.context import RunContext
from vertexflow.engine.run.field_mirrors import FieldMirrors
from vertexflow.engine.run.gas_lanes import GasLane
from vertexflow.engine.run.passes import PassRunner
from vertexflow.engine.worker import Job
from vertexflow.errors import ProgramError

# Offers are made for all vertices, and tiles fold for all, so they pay only above these shares of active ones.
OFFERS_ABOVE = 1 / 8
_TILES_ABOVE = 1 / 2


@engine_code
def _make_offers(lane: GasLane, slots: Slots, part: int, parts: int) -> None:
    for index in range(len(slots) * part // parts, len(slots) * (part + 1) // parts):
        lane.slot = slot = slots[index]
        value = lane.Program(lane).gather(None, None, lane.GatherNeighbor(lane, slot))
        lane.offers.values[slot] = lane.totals.check(value)


@engine_code
def fold_offers(lane: GasLane, arcs: Adjacency, slot: int) -> None:
    """Sets a slot's total to the combined offers of its neighbours in `arcs`."""
    if arcs.offsets[slot] < arcs.offsets[slot + 1]:
        lane.totals[slot] = lane.offers.fold(arcs, arcs.offsets[slot], arcs.offsets[slot + 1])
    else:
        lane.totals[slot] = lane.identity[0]


@engine_code
def _gather_offers(lane: GasLane, slot: int) -> None:
    fold_offers(lane, lane.gather_arcs, slot)


class Offers:
    """This makes the offers of a program whose `gather` allows them. They travel along `direction`."""

    def __init__(self, context: RunContext, partition: Partition, lanes: list[GasLane], direction: str) -> None:
        self.direction, self._worker, self._lanes = direction, partition.worker, lanes
        self._loop = context.loops.make(_make_offers, lanes[0], NO_SLOTS, 0, 0)
        degrees = partition.topology.degrees_along(direction)[partition.own]
        self.own_slots = np.flatnonzero(degrees).astype(np.int32)  # that anyone gathers from

    @staticmethod
    def of(context: RunContext, partition: Partition, lanes: list[GasLane]) -> "Offers | None":
        """Returns the offers of a program, or None if its `gather` must be called for every edge."""
        schema = context.schema
        if not (schema.gather_edges and context.compiled and is_plain(schema.message, schema.combiner)):
            return None
        if not is_pure(schema, "gather", VERTEX, EDGE):
            return None
        return Offers(context, partition, lanes, OPPOSITE[schema.gather_edges])

    def make(self, slots: Slots, lanes: int) -> bool:
        """Makes the offers of these slots, on so many lanes. Returns whether they can be folded."""
        try:
            self._worker.parallel(lambda part: self._loop(self._lanes[part], slots, part, lanes), lanes)
        except ProgramError:  # perhaps of a neighbour that no active vertex gathers from: going edge by edge will tell
            return False
        return self._lanes[0].offers.can_fold()


class Gather:
    """This gathers at each vertex's owner, from its own neighbours and from mirrors of the others."""

    def __init__(self, context: RunContext, partition: Partition, runner: PassRunner[GasLane]) -> None:
        self._runner, self._partition, lanes = runner, partition, list(runner.lanes)
        self.mirrors = FieldMirrors(context, partition)
        self.by_edges = runner.make(gas_lanes.gather, writes=[lanes[0].totals]) if context.schema.gather_edges else None
        self.offers = Offers.of(context, partition, lanes)
        if self.offers:
            self._by_offers = runner.make(_gather_offers)
            plan = plan_for(partition, self.offers.direction, FoldAt.RECEIVER)
            self._arcs = plan.late
            self._offering = np.concatenate([self.offers.own_slots, plan.mirrors]).astype(np.int32)
            totals = Mailbox(lanes[0].totals, 0, None)
            self._tile_fold = TileFold(context.loops, partition, [lane.offers for lane in lanes], totals)

    def fields_changed(self, changed: Callable[[], Slots]) -> Job[None]:
        """Updates the mirrors of the own vertices that `changed` returns, which may have new fields."""
        return self.mirrors.update(changed)

    def run(self) -> Job[None]:
        """Sets the totals of the frontier."""
        yield from ()
        frontier, rows = self._runner.frontier, self._partition.rows
        active = frontier.count() if self.offers and frontier.dense else 0
        offers_pay = frontier.dense and active >= OFFERS_ABOVE * rows
        if not (self.offers and offers_pay and self.offers.make(self._offering, frontier.lanes)):
            self.run_by_edges()
        elif not (active > _TILES_ABOVE * rows and self._fold_tiles()):
            self._runner.run(self._by_offers, GATHER_PHASE)

    def run_by_edges(self) -> None:
        """Sets the totals of the frontier by calling `gather` for every edge."""
        if self.by_edges:
            self._runner.run(self.by_edges, GATHER_PHASE)

    def _fold_tiles(self) -> bool:
        """Folds the offers over tiles, and returns whether that could be done."""
        if not self._arcs.tiles:
            return False
        lane = self._runner.lanes[0]
        lane.totals.fill(self._partition.own, lane.identity[0])
        if not lane.offers.cannot_overflow(lane.totals, self._partition.topology.highest_degree):
            return False
        self._tile_fold.run(self._arcs)
        return True
