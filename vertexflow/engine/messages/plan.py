"""Which worker carries a broadcast across each edge.

An arc between two workers is folded either by the sender's, before the barrier, or by the receiver's,
after it. The first sends one combined message per target. The second sends the value once to a mirror.
Placing the arc with its end of lower degree does both for hubs, which is where the traffic is.
"""

import copy
import itertools
from collections.abc import Iterator
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.kernels import Kernel
from vertexflow.engine.directory.layout import holding_keys
from vertexflow.engine.messages.tiles import Tiles
from vertexflow.engine.partition.adjacency import OPPOSITE, Adjacency, Subset
from vertexflow.engine.partition.partition import Topology
from vertexflow.engine.partition.windows import Windows, pieces

Rule = Literal["sender", "receiver", "lower"]
DIRECTIONS = ("", "out", "in", "all", "out")  # by channel, which is what a broadcast's direction is stored as
WEIGHED = 4  # the channel on which each edge's weight is added to the message, or multiplies it
_INSIDE, _HERE, _THERE = 1, 2, 4


class Block:
    """Arcs that one worker folds. `push` has a row per sender and `pull` a row per receiver."""

    def __init__(self, topology: Topology, with_arcs: bool, subset: Subset | None = None, **given: Adjacency) -> None:
        self._subset = subset  # stands for `pull`, which a run of dense folds over tiles never needs
        self._topology, self._with_arcs = copy.copy(topology), with_arcs
        self._topology.plans = {}  # as the plans hold this block, and a cycle would delay the freeing of a graph
        self._worker, self._degrees = topology.worker, topology.degrees
        vars(self).update(given)  # what is not given is made when it is first needed

    @cached_property
    def push(self) -> Adjacency:
        self._topology.require(
            16 * len(self.pull.neighbors), "sending both broadcasts and other messages without a combiner"
        )
        return self.pull.transposed(self._with_arcs)

    @cached_property
    def pull(self) -> Adjacency:
        arcs = self._subset.copied(self._with_arcs) if self._subset else self.push.transposed(self._with_arcs)
        vars(self).update(pull=arcs, _subset=None)  # in one step, which Ctrl-C cannot part
        return arcs

    @cached_property
    def cuts(self) -> NDArray[Any]:
        return self.pull.cuts(self._worker.threads)

    @cached_property
    def tiles(self) -> Tiles | None:
        arcs = self._subset or self.pull
        if not Tiles.pay_for(len(self._degrees), arcs.count, int(np.count_nonzero(arcs.degrees()))):
            return None
        return Tiles(self._worker, arcs, self._degrees, self._topology.budget)

    @cached_property
    def likely(self) -> NDArray[Any]:
        """For each receiver, its neighbour of the highest degree, which a search tends to reach first, or nobody.

        The sign bit is set where there is no other.
        """
        arcs, likely = self.pull, np.zeros(len(self._degrees), np.int32)
        for cuts in self.cuts_in_turn():
            spans = list(itertools.pairwise(cuts.tolist()))
            self._worker.map(
                lambda span: _find_likely(arcs.offsets, arcs.neighbors, span, self._degrees, likely), spans
            )
        return likely

    def cuts_in_turn(self, windows: Windows | None = None) -> Iterator[NDArray[Any]]:
        """For a pull: all the cuts at once, or under a budget those of each window."""
        if not self._topology.budget:
            return iter([self.cuts])
        spans = windows.over(self.pull) if windows else self._topology.spans(self.pull)
        return (pieces(*span, self._worker.threads) for span in spans)

    def forms(self) -> list[Any]:
        """All that has been built."""
        forms = [form for name, form in vars(self).items() if name[0] != "_" and form is not None]
        return [*forms, self._subset.marks, self._subset.offsets] if self._subset else forms


class Plan:
    """For broadcasts along one direction. It needs no word with other workers, as they all apply one rule."""

    def __init__(self, topology: Topology, direction: str, rule: Rule, with_arcs: bool, weighed: bool) -> None:
        worker, rows = topology.worker, topology.rows
        forward, backward = topology.adjacency(direction), topology.adjacency(OPPOSITE[direction])
        if weighed:
            forward = forward.with_weights(topology.out_columns["weight"].to_numpy())
            backward = backward.with_weights(topology.in_columns["weight"].to_numpy()) if topology.directed else forward
        self.forward = forward  # all the arcs of own senders
        self.early: Block | None = None  # own senders to other workers' receivers
        self.mirrored = np.zeros((worker.count, len(rows) if worker.count > 1 else 0), bool)  # by peer and own row
        self.mirrors = np.zeros(0, np.int64)  # the slots of other workers' senders that are buffered here
        if worker.count == 1:
            self.late = Block(topology, with_arcs, push=forward, pull=backward)
            return
        outward = _hold(topology, forward, {"sender": _HERE, "receiver": _THERE}.get(rule))
        same = backward is forward and rule == "lower"
        inward = outward if same else _hold(topology, backward, {"sender": _THERE, "receiver": _HERE}.get(rule))
        self.mirrored, self.mirrors = outward.away, np.flatnonzero(inward.met)
        if rule == "receiver":
            self.late = Block(topology, with_arcs, pull=backward)
        else:
            self.early = Block(topology, with_arcs, push=Subset(forward, outward.places, _HERE).copied(with_arcs))
            self.late = Block(topology, with_arcs, Subset(backward, inward.places, _INSIDE | _HERE))

    def forms(self) -> list[Any]:
        return [self.mirrored, self.mirrors, *self.late.forms(), *(self.early.forms() if self.early else ())]


def plan_for(topology: Topology, direction: str, rule: Rule, with_arcs: bool = False, weighed: bool = False) -> Plan:
    key = (
        direction if topology.directed else "out",
        weighed,
        *((rule, with_arcs) if topology.worker.count > 1 else ()),
    )
    if key not in topology.plans:
        topology.plans[key] = Plan(topology, direction, rule, with_arcs, weighed)
    return topology.plans[key]  # type: ignore[no-any-return]


@Kernel
@engine_code
def _find_likely(
    offsets: NDArray[Any], neighbors: NDArray[Any], rows: tuple[int, int], degrees: NDArray[Any], likely: NDArray[Any]
) -> None:
    for row in range(rows[0], rows[1]):
        best = len(degrees)
        for position in range(offsets[row], offsets[row + 1]):
            best = max(best, degrees[neighbors[position]] + 1 << 32 | neighbors[position])
        likely[row] = best & 0xFFFFFFFF | (offsets[row + 1] - offsets[row] < 2) << 31


class _Holding(NamedTuple):
    """Where a worker's arcs are folded."""

    places: NDArray[Any]  # by position: _INSIDE if both ends are its own, else _HERE or _THERE; none under a budget
    away: NDArray[Any]  # by peer and own row: whether that peer folds an arc of the row
    met: NDArray[Any]  # by slot: whether another worker's vertex has an arc that is folded here


def _hold(topology: Topology, arcs: Adjacency, place: int | None) -> _Holding:
    """All arcs between workers go to that place, or with None each to its end of lower degree."""
    worker, rows = topology.worker, topology.rows
    keys, owners = holding_keys(topology.degrees[: 0 if place else None]), topology.layout.owners()
    places = np.empty(0 if topology.budget else len(arcs.neighbors), np.uint8)
    holding = _Holding(places, np.zeros((worker.count, len(rows)), bool), np.zeros(topology.size, bool))

    def find(span: tuple[int, int]) -> None:
        _find_places(arcs.offsets, arcs.neighbors, (*span, rows.start, worker.index), keys, place or 0, owners, holding)

    if topology.budget:
        for span in topology.spans(arcs):
            find(span)
    else:
        worker.map(find, list(itertools.pairwise(topology.cuts.tolist())))
    holding.away[worker.index] = holding.met[rows.start : rows.stop] = False
    return holding


@Kernel
@engine_code
def _find_places(
    offsets: NDArray[Any],
    neighbors: NDArray[Any],
    bounds: tuple[int, int, int, int],
    keys: NDArray[Any],
    place: int,
    owners: NDArray[Any],
    holding: _Holding,
) -> None:
    """Without branches: a mark that does not apply goes to the worker's own part, which is cleared afterwards."""
    first, stop, start, own = bounds
    for row in range(first, stop):
        key, away = 0 if place else keys[row], holding.away[:, row - start]
        for position in range(offsets[row], offsets[row + 1]):
            other = np.uint32(neighbors[np.uint64(position)])
            owner, here = owners[other], place == _HERE if place else key < keys[other]
            if len(holding.places):
                holding.places[np.uint64(position)] = 1 << (owner != own) * (2 - here)
            away[np.uint64(owner + here * (own - owner))] = True
            holding.met[np.uint64(row + here * (other - row))] = True
