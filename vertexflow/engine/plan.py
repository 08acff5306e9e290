"""Which worker carries a broadcast across each edge.

An arc between two workers is folded either by the sender's, before the barrier, or by the receiver's,
after it. The first sends one combined message per target. The second sends the value once to a mirror.
Placing the arc with its end of lower degree does both for hubs, which is where the traffic is.
"""

import copy
import itertools
from collections.abc import Iterator
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from vertexflow.compiler.kernels import Kernel
from vertexflow.engine.adjacency import Adjacency
from vertexflow.engine.layout import holding_keys
from vertexflow.engine.shard import PIECES_PER_THREAD, Topology
from vertexflow.engine.tiles import Tiles
from vertexflow.engine.windows import Windows, pieces

Rule = Literal["sender", "receiver", "lower"]
DIRECTIONS = ("", "out", "in", "all", "out")  # by channel, which is what a broadcast's direction is stored as
WEIGHED = 4  # the channel on which each edge's weight is added to the message, or multiplies it
OPPOSITE = {"out": "in", "in": "out", "all": "all"}


class Block:
    """Arcs that one worker folds. `push` has a row per sender and `pull` a row per receiver."""

    def __init__(self, topology: Topology, with_arcs: bool, **given: Adjacency) -> None:
        self._topology, self._with_arcs = copy.copy(topology), with_arcs
        self._topology.plans = {}  # as the plans hold this block, and a cycle would delay the freeing of a graph
        self._worker, self._degrees = topology.worker, topology.degrees
        vars(self).update(given)  # the other is made when it is first needed

    @cached_property
    def push(self) -> Adjacency:
        self._topology.require(
            16 * len(self.pull.neighbors), "sending both broadcasts and other messages without a combiner"
        )
        return self.pull.transposed(self._with_arcs)

    @cached_property
    def pull(self) -> Adjacency:
        return self.push.transposed(self._with_arcs)

    @cached_property
    def cuts(self) -> NDArray[Any]:
        return self.pull.cuts(PIECES_PER_THREAD * self._worker.threads)

    @cached_property
    def tiles(self) -> Tiles | None:
        return Tiles(self._worker, self.pull, self._topology.budget) if Tiles.pay_for(self.pull) else None

    @cached_property
    def likely(self) -> NDArray[Any]:
        """For each receiver, its neighbour of the highest degree, which a search tends to reach first."""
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
        return [form for name, form in vars(self).items() if name[0] != "_" and form is not None]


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
        bias = {"sender": 1, "receiver": -1, "lower": 0}[rule]
        keys = holding_keys(topology.degrees[: 0 if bias else None])
        owners, buffered, bounds = topology.layout.owners(), np.zeros(topology.size, bool), (rows.start, rows.stop)
        at_sender, at_receiver = (np.empty(len(arcs.neighbors) * (bias >= 0), bool) for arcs in (forward, backward))
        for span in topology.spans(forward, backward):
            _place_forward(
                forward.offsets, forward.neighbors, bounds, span, keys, bias, owners, at_sender, self.mirrored
            )
            _place_backward(backward.offsets, backward.neighbors, bounds, span, keys, bias, at_receiver, buffered)
        self.mirrors = np.flatnonzero(buffered)
        if rule != "receiver":
            self.early = Block(topology, with_arcs, push=forward.keeping(at_sender, with_arcs))
            backward = backward.keeping(at_receiver, with_arcs)
        self.late = Block(topology, with_arcs, pull=backward)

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
def _find_likely(
    offsets: NDArray[Any], neighbors: NDArray[Any], rows: tuple[int, int], degrees: NDArray[Any], likely: NDArray[Any]
) -> None:
    for row in range(rows[0], rows[1]):
        best = 0
        for position in range(offsets[row], offsets[row + 1]):
            best = max(best, degrees[neighbors[position]] << 32 | neighbors[position])
        likely[row] = best & 0xFFFFFFFF


@Kernel
def _place_forward(
    offsets: NDArray[Any],
    neighbors: NDArray[Any],
    rows: tuple[int, int],
    span: tuple[int, int],
    keys: NDArray[Any],
    bias: int,
    owners: NDArray[Any],
    at_sender: NDArray[Any],
    mirrored: NDArray[Any],
) -> None:
    for sender in range(span[0], span[1]):
        for position in range(offsets[sender], offsets[sender + 1]):
            receiver = neighbors[position]
            remote = (receiver < rows[0]) | (receiver >= rows[1])
            here = bias > 0 if bias else keys[sender] < keys[receiver]
            if len(at_sender):
                at_sender[position] = remote & here
            mirrored[owners[receiver], sender - rows[0]] |= remote & (not here)


@Kernel
def _place_backward(
    offsets: NDArray[Any],
    neighbors: NDArray[Any],
    rows: tuple[int, int],
    span: tuple[int, int],
    keys: NDArray[Any],
    bias: int,
    at_receiver: NDArray[Any],
    buffered: NDArray[Any],
) -> None:
    for receiver in range(span[0], span[1]):
        for position in range(offsets[receiver], offsets[receiver + 1]):
            sender = neighbors[position]
            remote = (sender < rows[0]) | (sender >= rows[1])
            there = bias > 0 if bias else keys[sender] < keys[receiver]
            if len(at_receiver):
                at_receiver[position] = not (remote & there)
            buffered[sender] |= remote & (not there)
