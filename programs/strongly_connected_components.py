"""Strongly connected components: each vertex gets the smallest id of its `component`.

Forward and backward searches from many pivots at once, after Blelloch, Gu, Shun and Sun, "Parallelism in Randomized
Incremental Algorithms" (2016). Vertices get random tickets. Each learns the lowest ticket that reaches it and the
lowest that it reaches. Where the two agree it is in that pivot's component. The rest fall into groups by their pair
of tickets, which no component can straddle, and go round again.
"""

from typing import Any

import numpy as np

import vertexflow as vf

from .connected_components import Member, connected_components

SETTLED, UNSEEN = -1, 2**31 - 1
WAYS: tuple[vf.Direction, ...] = ("out", "in")


@vf.kernel
def _flood(arcs: vf.Arcs, start: int, groups: Any, lowest: Any, vertices: Any, tickets: Any, foreign: Any) -> int:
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
    spreading = vf.Aggregator[bool](vf.Max)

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

    def flood(self, peer: vf.Peer, way: int, vertices: Any, tickets: Any) -> Any:
        arcs, lowest, foreign = peer.arcs(WAYS[way]), peer.state["lowest"][way], np.empty(len(peer.ids), np.int32)
        return foreign[: _flood(arcs, peer.start, peer.state["groups"], lowest, vertices, tickets, foreign)]

    def pass_on(self, peer: vf.Peer, way: int, foreign: Any) -> None:
        peer.send_to_owners(foreign, np.full(len(foreign), way, np.int8), peer.state["lowest"][way][foreign])
        self.spreading.add(len(foreign) > 0)

    def regroup(self, peer: vf.Peer, messages: list[vf.Message]) -> None:
        pivots, groups, lowest = (peer.state[name] for name in ("open", "groups", "lowest"))
        for vertices, tickets in (message.arrays for message in messages):
            lowest[:, vertices] = tickets
        vertices = np.flatnonzero(groups >= 0)
        forward, backward = lowest.take(vertices, axis=1)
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


def strongly_connected_components(graph: vf.Graph, **options: Any) -> vf.Result:
    """The `component` of each vertex: the smallest id that it both reaches and is reached from.

    Weights, loops and repeats play no part. On an undirected graph these are the connected components.

    >>> graph = vf.from_edges([(1, 2), (2, 1), (2, 3)], workers=0)
    >>> strongly_connected_components(graph).to_pandas()["component"].tolist()
    [1, 1, 3]
    """
    return graph.run(Pivots(), **options) if graph.directed else connected_components(graph, **options)
