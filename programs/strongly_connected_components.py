"""Strongly connected components: each vertex gets the smallest id of its `component`.

Forward and backward searches from many pivots at once, after Blelloch, Gu, Shun and Sun, "Parallelism in Randomized
Incremental Algorithms" (2016). Vertices get random tickets. Each learns the lowest ticket that reaches it and the
lowest that it reaches. Where the two agree it is in that pivot's component. The rest fall into groups by their pair
of tickets, which no component can straddle, and go round again.
"""

from typing import Any, Unpack

import numpy as np

import vertexflow as vf

from .arrays import Integers
from .component_names import Member
from .connected_components import connected_components
from .run_options import RunOptions

# These stand in for a vertex's lowest ticket. No ticket can lower the first, and any can lower the second.
SETTLED, UNSEEN = -1, 2**31 - 1
WAYS: tuple[vf.Direction, ...] = ("out", "in")  # Way 0 is the forward search, and way 1 the backward.


# Spreads each of `tickets`, which must ascend, from its vertex to all in that group that have no lower one. Lists in
# `foreign` the other peers' vertices whose ticket this lowers, and returns how many they are.
@vf.kernel
def _flood(
    arcs: vf.Arcs,
    start: int,
    groups: Integers,
    lowest: Integers,
    vertices: Integers,
    tickets: Integers,
    foreign: Integers,
) -> int:
    """Spreads rising tickets within groups, so that no vertex changes twice. Counts and lists other peers' that do."""
    stop = start + len(arcs.offsets) - 1
    queue, count = np.empty(stop - start, np.int32), 0
    for i in range(len(vertices)):
        ticket, group = int(tickets[i]), groups[vertices[i]]
        if lowest[vertices[i]] <= ticket:
            continue
        lowest[vertices[i]], queue[0] = ticket, vertices[i]
        head, tail = 0, 1
        while head < tail:
            row = int(queue[head]) - start
            head += 1
            for neighbor in arcs.neighbors[arcs.offsets[row] : arcs.offsets[row + 1]]:
                if int(lowest[neighbor]) > ticket and groups[neighbor] == group:
                    lowest[neighbor] = ticket
                    if start <= int(neighbor) < stop:
                        queue[tail] = neighbor
                        tail += 1
                    else:
                        foreign[count] = neighbor
                        count += 1
    return count


class Pivots(vf.BSP[Member]):
    """Spreads tickets until none falls, shares them between the peers, and regroups. That is one round.

    In a peer's state, `open` lists the vertices without a component, and a vertex's ticket is its position there.
    `groups` is by vertex, and `lowest` has each vertex's lowest ticket for each way.
    """

    spreading = vf.Aggregator[bool](vf.Max)  # whether tickets are on their way between peers

    def superstep(self, peer: vf.Peer, messages: list[vf.Message]) -> None:
        state, size = peer.state, len(peer.ids)
        if peer.superstep == 0:
            order = np.random.default_rng(0).permutation(size).astype(np.int32)
            if size:  # the likeliest member of a giant component goes first
                hub = np.minimum(peer.in_degrees, peer.out_degrees).argmax()
                order[order == hub], order[0] = order[0], hub
            state.update(open=order, groups=np.zeros(size, np.int64), lowest=np.empty((2, size), np.int32))
            self.begin_round(peer)
        elif state["sharing"]:
            self.regroup(peer, messages)
        elif self.spreading.value:
            offers = [message.arrays for message in messages]
            for way in range(2):
                mine = [(vertices, tickets) for vertices, ways, tickets in offers if ways[0] == way]
                if mine:
                    vertices, tickets = map(np.concatenate, zip(*mine, strict=True))
                    rising = tickets.argsort()
                    self.pass_on(peer, way, self.flood(peer, way, vertices[rising], tickets[rising]))
        else:
            own = state["open"][(state["open"] >= peer.start) & (state["open"] < peer.stop)]
            if peer.count > 1:
                peer.send_to_others(own, state["lowest"][:, own])
            state["sharing"] = True

    # Spreads the tickets of the peer's own open vertices, both ways at once if it has two threads.
    def begin_round(self, peer: vf.Peer) -> None:
        pivots = peer.state["open"]  # in order of ticket
        tickets = np.flatnonzero((pivots >= peer.start) & (pivots < peer.stop)).astype(np.int32)
        peer.state["sharing"] = False

        def search(thread: int) -> list[tuple[int, Any]]:
            ways = range(thread, 2, peer.threads)
            for way in ways:
                peer.state["lowest"][way][pivots] = UNSEEN
            return [(way, self.flood(peer, way, pivots[tickets], tickets)) for way in ways]

        for found in peer.parallel(search):
            for way, foreign in found:
                self.pass_on(peer, way, foreign)

    # Spreads tickets one way, and returns the other peers' vertices that got a lower one.
    def flood(self, peer: vf.Peer, way: int, vertices: Integers, tickets: Integers) -> Integers:
        arcs, lowest, foreign = peer.arcs(WAYS[way]), peer.state["lowest"][way], np.empty(len(peer.ids), np.int32)
        return foreign[: _flood(arcs, peer.start, peer.state["groups"], lowest, vertices, tickets, foreign)]

    # Sends the lowest tickets of the `foreign` vertices to their owners.
    def pass_on(self, peer: vf.Peer, way: int, foreign: Integers) -> None:
        peer.send_to_owners(foreign, np.full(len(foreign), way, np.int8), peer.state["lowest"][way][foreign])
        self.spreading.add(len(foreign) > 0)

    # Settles the vertices whose two tickets agree, and groups the rest. Then begins a round, or names the components.
    def regroup(self, peer: vf.Peer, messages: list[vf.Message]) -> None:
        pivots, groups, lowest = (peer.state[name] for name in ("open", "groups", "lowest"))
        for vertices, tickets in (message.arrays for message in messages):
            lowest[:, vertices] = tickets
        vertices = np.flatnonzero(groups >= 0)
        forward, backward = lowest.take(vertices, axis=1)
        # An open vertex's group is its two tickets in one integer. A settled one's is negative: its pivot's complement.
        groups[vertices] = np.where(forward == backward, ~pivots[forward], forward.astype(np.int64) << 32 | backward)
        lowest[:, vertices] = SETTLED
        peer.state["open"] = pivots[groups[pivots] >= 0]
        if len(peer.state["open"]):
            self.begin_round(peer)
        else:
            smallest = peer.ids.copy()
            np.minimum.at(smallest, ~groups, peer.ids)  # a settled vertex's group is the complement of its pivot
            peer.fields.component = smallest[~groups[peer.start : peer.stop]]
            peer.vote_to_halt()


def strongly_connected_components(graph: vf.Graph, **options: Unpack[RunOptions]) -> vf.Result:
    """Returns the `component` of each vertex: the smallest id that it both reaches and is reached from.

    Weights, loops and repeats play no part. On an undirected graph these are the connected components.

    >>> graph = vf.from_edges([(1, 2), (2, 1), (2, 3)], workers=0)
    >>> strongly_connected_components(graph).to_pandas()["component"].tolist()
    [1, 1, 3]
    """
    return graph.run(Pivots(), **options) if graph.directed else connected_components(graph, **options)
