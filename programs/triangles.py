"""The `triangles` at each vertex, and its `clustering` coefficient.

A triangle is found once, from its middle vertex, among the neighbours of higher degree: Ortmann and Brandes, "Triangle
Listing Algorithms: Back from the Diversion" (2014). Each vertex's list of those goes only to the peers that own one of
them. The lists go in rounds, so that no peer sends or receives more than a batch at a time.
"""

from typing import Unpack

import numpy as np

import vertexflow as vf

from .arrays import Integers
from .batches import end_to_end, offsets_of, reserve_at_least, rounds_for, sweep_rows, usual_batch
from .run_options import RunOptions
from .triangle_lists import Lists, Packing, close, count_ties, list_higher, pack, slots_by_place, sort_lists

FIRST_ROUND = 2  # The supersteps before it make the lists, and agree on the number of rounds.

# These are the bytes that a peer holds, with its temporary arrays.
SLOT_BYTES = 72  # a place, a number, an owner, a count and the sizes of its list
THREAD_BYTES = 12  # for each slot and thread: a cell and a count
BATCH_BYTES = 72  # for each arc of a batch, which is packed, sent, received, translated and sorted
ARC_BYTES = 16  # for each arc of a block: a neighbour along each direction, a place and its ties


class Corner(vf.Vertex):
    triangles: int = 0


class Circle(vf.Vertex):
    clustering: float = 0.0


class Counting:
    """Counts triangles for both programs. In each round a peer closes those whose bottoms' lists have just come.

    In the last superstep the mirrors' counts come home, and `finish` writes the fields.
    """

    rounds = vf.Aggregator[int](vf.Max)

    def by_direction(self, peer: vf.Peer) -> bool:
        """Tells whether two vertices that are joined both ways count twice."""
        return False

    def finish(self, peer: vf.Peer, counts: Integers, degrees: Integers) -> None:
        """Writes the fields of the peer's own vertices, from their counts and their numbers of distinct neighbours."""
        peer.fields.triangles = counts

    def superstep(self, peer: vf.Peer, messages: list[vf.Message]) -> None:
        state, received = peer.state, [message.arrays for message in messages]
        _reserve(peer, 0 if peer.superstep else usual_batch(peer))
        if peer.superstep == 0:
            self.make_lists(peer)
            if peer.count == 1 and rounds_for(peer, int(state["sizes"].sum())) == 1:  # Nothing needs to travel.
                _close(peer, _own_lists(peer))
                self.add_up(peer, [])
            else:
                _announce(peer)
            return
        if peer.superstep == 1:
            self.rounds.add(rounds_for(peer, max(state["sending"], sum(int(arcs) for (arcs,) in received))))
            return
        round, rounds = peer.superstep - FIRST_ROUND, state.setdefault("rounds", self.rounds.value)
        if round > rounds:
            self.add_up(peer, received)
            return
        if received:
            _close(peer, _unpacked(peer, received))
        if round < rounds:
            _send_lists(peer, round)
        else:
            counts = state["counts"][state["places"][peer.local.own :]]
            peer.send_to_owners(peer.local.mirrors[counts > 0], counts[counts > 0])

    def make_lists(self, peer: vf.Peer) -> None:
        """Gives the slots their places, and lists the higher neighbours of the peer's own vertices."""
        local, arcs = peer.local, peer.local.arcs("all")
        places, degrees = np.empty(local.size, np.uint32), np.empty(local.own, np.uint32)
        places[slots_by_place(peer)] = np.arange(local.size, dtype=np.uint32)
        peer.state.update(
            places=places,
            degrees=degrees,
            sizes=np.empty(local.own, np.uint32),
            higher=peer.zeros(len(arcs.neighbors), np.uint32),
            ties=peer.zeros(len(arcs.neighbors) if self.by_direction(peer) else 0, np.uint8),
            counts=np.zeros(local.size + 1, np.int64),
        )
        lists = _own_lists(peer)
        directions = [local.arcs("out"), local.arcs("in")] if self.by_direction(peer) else []

        def fill(thread: int, first: int, stop: int) -> None:
            list_higher(arcs, first, stop, places, lists, degrees)
            for direction in directions:
                count_ties(direction, first, stop, places, lists)

        sweep_rows(peer, arcs.offsets, ARC_BYTES, fill)

    def add_up(self, peer: vf.Peer, received: list[tuple[Integers, ...]]) -> None:
        """Adds what other peers have counted for this one's vertices, and ends the run."""
        counts = peer.state["counts"][peer.state["places"][: peer.local.own]]
        for numbers, found in received:
            counts[numbers - peer.start] += found
        self.finish(peer, counts, peer.state["degrees"])
        peer.vote_to_halt()


def _reserve(peer: vf.Peer, arcs: int) -> None:
    """Declares the peer's memory, with room for a batch of so many arcs."""
    reserve_at_least(peer, (SLOT_BYTES + THREAD_BYTES * peer.threads) * peer.local.size + BATCH_BYTES * arcs)


def _own_lists(peer: vf.Peer) -> Lists:
    """Returns the lists of the peer's own vertices. Each lies at the front of the room that its arcs would take."""
    state, local = peer.state, peer.local
    return Lists(
        state["places"][: local.own], local.arcs("all").offsets, state["sizes"], state["higher"], state["ties"]
    )


def _announce(peer: vf.Peer) -> None:
    """Tells each peer how many arcs it will get from this one, in all the rounds."""
    state, local = peer.state, peer.local
    state["numbers"] = np.empty(local.size, np.int32)
    state["numbers"][state["places"]] = local.numbers(np.arange(local.size, dtype=np.int32))
    state["owners"] = peer.owners(state["numbers"]).astype(np.uint16)
    _, arcs = _measure(peer, 0, 1)
    for receiver in np.flatnonzero(arcs).tolist():
        peer.send(receiver, arcs[receiver])
    state["sending"] = int(arcs.sum())


def _pack(peer: vf.Peer, round: int, rounds: int, cursors: Integers, packed: Lists) -> None:
    """Puts a round's lists into `packed`, at the `cursors` that it keeps for each peer's rows and arcs."""
    lists, packing = _own_lists(peer), Packing(round, rounds, peer.state["owners"], peer.state["numbers"], *cursors)
    for first, stop in peer.blocks(lists.starts, ARC_BYTES):
        pack(lists, first, stop, packing, packed)


def _room_for(rows: int, arcs: int, ties: int) -> Lists:
    """Returns lists to be packed, which need no `starts`."""
    vertices, sizes = np.empty(rows, np.int32), np.empty(rows, np.uint32)
    return Lists(vertices, np.empty(0, np.int64), sizes, np.empty(arcs, np.int32), np.empty(ties, np.uint8))


def _measure(peer: vf.Peer, round: int, rounds: int) -> Integers:
    """Returns how many lists each peer gets from this one in a round, and how many arcs they have."""
    counts = np.zeros((2, peer.count), np.int64)
    _pack(peer, round, rounds, counts, _room_for(0, 0, 0))
    return counts


def _send_lists(peer: vf.Peer, round: int) -> None:
    """Sends a round's lists to the peers that own their middles, this one included."""
    rounds = peer.state["rounds"]
    counts = _measure(peer, round, rounds)
    rows, arcs = counts.sum(axis=1).tolist()
    _reserve(peer, arcs)
    starts = counts.cumsum(axis=1) - counts
    stops, packed = starts.copy(), _room_for(rows, arcs, arcs if len(peer.state["ties"]) else 0)
    _pack(peer, round, rounds, stops, packed)
    for receiver in np.flatnonzero(counts[0]).tolist():
        its_rows, its_arcs = map(slice, starts[:, receiver], stops[:, receiver])
        peer.send(
            receiver, packed.vertices[its_rows], packed.sizes[its_rows], packed.higher[its_arcs], packed.ties[its_arcs]
        )


def _unpacked(peer: vf.Peer, received: list[tuple[Integers, ...]]) -> Lists:
    """Returns the lists that have come. A vertex without a slot here closes no triangle, and is placed below all."""
    _reserve(peer, sum(len(higher) for _, _, higher, _ in received))
    vertices, sizes, higher, ties = end_to_end(received)
    local = peer.local
    places = np.append(peer.state["places"], np.uint32(local.size))  # The slot -1 reads the last.
    return Lists(places[local.slots(vertices)], offsets_of(sizes), sizes, places[local.slots(higher)], ties)


def _close(peer: vf.Peer, lists: Lists) -> None:
    """Counts the triangles whose bottoms have these lists, and whose middles are the peer's own."""
    own, total = _own_lists(peer), peer.state["counts"]
    bottoms, visits = sort_lists(lists, len(total))
    cells = np.zeros((peer.threads, len(total)), np.uint32)
    counts = [total, *np.zeros((peer.threads - 1, len(total)), np.int64)]

    def close_rows(thread: int, first: int, stop: int) -> None:
        close(own, first, stop, bottoms, visits, cells[thread], counts[thread])

    sweep_rows(peer, own.starts, ARC_BYTES, close_rows)
    for found in counts[1:]:
        total += found


class Triangles(Counting, vf.BSP[Corner]):
    """Counts the triangles at each vertex."""


class Clustering(Counting, vf.BSP[Circle]):
    """Divides the edges among each vertex's neighbours by the number that there could be."""

    def by_direction(self, peer: vf.Peer) -> bool:
        return peer.directed

    def finish(self, peer: vf.Peer, counts: Integers, degrees: Integers) -> None:
        pairs = degrees * (degrees.astype(np.int64) - 1)
        peer.fields.clustering = (1 if peer.directed else 2) * counts / np.maximum(pairs, 1)


def triangles(graph: vf.Graph, **options: Unpack[RunOptions]) -> vf.Result:
    """How many `triangles` each vertex is a corner of. The graph has a third of their sum.

    Direction and weights play no part, loops are left out, and repeats count once.

    >>> triangles(vf.from_edges([(1, 2), (2, 3), (3, 1), (3, 4)], workers=0)).to_pandas()["triangles"].tolist()
    [1, 1, 1, 0]
    """
    return graph.run(Triangles(), **options)


def clustering(graph: vf.Graph, **options: Unpack[RunOptions]) -> vf.Result:
    """The `clustering` of each vertex: the share of the possible edges among its neighbours that are there.

    On a directed graph, in- and out-neighbours both count and each pair of them could have two edges, as in LDBC
    Graphalytics; `graph.simple()` gives the undirected figure. Weights play no part, loops are left out, and repeats
    count once. It is 0 with fewer than two neighbours.

    >>> graph = vf.from_edges([(1, 2), (2, 3), (3, 1), (3, 4)], directed=False, workers=0)
    >>> clustering(graph).to_pandas()["clustering"].round(2).tolist()
    [1.0, 1.0, 0.33, 0.0]
    """
    return graph.run(Clustering(), **options)
