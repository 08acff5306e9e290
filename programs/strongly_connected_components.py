"""Strongly connected components: each vertex gets the smallest id of its `component`.

They are found by searches from many pivots at once (`pivot_search.py`), after Blelloch, Gu, Shun and Sun, "Parallelism
in Randomized Incremental Algorithms" (2016). A search takes a superstep each time that it crosses to another peer, so
two steps come first that shorten the way through long graphs. Vertices that arcs join both ways are gathered as
connected components are (`shared_forest.py`), and then act as one pivot. And chains are spliced out (`chains.py`).
"""

from typing import Unpack

import numpy as np

import vertexflow as vf

from . import chains, pivot_search, shared_forest
from .arrays import Integers, Mask
from .component_names import Member, adopt_names, choose_names, propose_names
from .connected_components import connected_components
from .run_options import RunOptions
from .union_find import unite

# These are the stages of a run, each named after what the superstep before it did.
STARTED, OFFERED, ANSWERED, GREETED, SPLICED, SEARCHED, ASKED, TOLD, UNSPLICED, PROPOSED, CHOSEN = range(11)

# These bound what a peer holds in any stage, beside what the forest of connected components would take.
_VERTEX_BYTES = 128  # for each own vertex: its tickets, group, shortcuts and neighbours in a chain, seeds and a jump
_MIRROR_BYTES = 32  # its tickets and group, and a message about each way
_CROSSING_BYTES = 128  # for each light vertex that may have a neighbour on another peer: draws and news of splices


@vf.kernel
def _link_two_way_arcs(parents: Integers, out: vf.Arcs, into: vf.Arcs, is_light: Mask, first: int, stop: int) -> None:
    """Unites each light slot from `first` up to `stop` with the neighbours that it has arcs both to and from."""
    for slot in range(first, stop):
        if is_light[slot]:
            for ahead in range(out.offsets[slot], out.offsets[slot + 1]):
                for behind in range(into.offsets[slot], into.offsets[slot + 1]):
                    if out.neighbors[ahead] == into.neighbors[behind]:
                        unite(parents, slot, int(out.neighbors[ahead]))


def _first_with_leader(peer: vf.Peer, leaders: Integers) -> Integers:
    """Returns, for each own slot, the lowest that has the same leader."""
    own, keys = len(leaders), leaders - np.int32(peer.start)
    abroad = np.flatnonzero((keys < 0) | (keys >= own))
    keys[abroad] = own + np.unique(leaders[abroad]).searchsorted(leaders[abroad])
    firsts = np.full(own + len(abroad), own, np.int32)
    np.minimum.at(firsts, keys, np.arange(own, dtype=np.int32))
    return firsts.take(keys)


def _most_bytes(peer: vf.Peer) -> int:
    """Returns a bound on the memory of a run."""
    own, mirrors = peer.local.own, len(peer.local.mirrors)
    crossings = min(int(np.count_nonzero(chains.light_slots(peer)[:own])), shared_forest.most_askers(peer))
    return (
        shared_forest.forest_bytes(peer) + _VERTEX_BYTES * own + _MIRROR_BYTES * mirrors + _CROSSING_BYTES * crossings
    )


class Pivots(vf.BSP[Member]):
    """Joins two-way arcs, splices chains out, searches in rounds, puts the chains back, and names the components.

    In a peer's state, `leaders` has a vertex of each own slot's component. After the search, a component has only one.
    """

    busy = vf.Aggregator[bool](vf.Max)  # whether the stage must go on
    favorite = vf.Aggregator[int](vf.Max)  # the greatest weight of a pivot, above its number in 64 bits

    def superstep(self, peer: vf.Peer, messages: list[vf.Message]) -> None:
        state, stage, busy = peer.state, peer.state.get("stage", STARTED), self.busy.value
        if peer.budget:
            state["bytes"] = state.get("bytes") or _most_bytes(peer)
            peer.reserve(state["bytes"])
        if stage <= ANSWERED:
            state["stage"] = self.join(peer, messages, stage, busy)
        elif stage <= SPLICED:
            state["stage"] = self.splice(peer, messages, stage, busy)
        elif stage <= TOLD:
            state["stage"] = self.search(peer, messages, stage, busy)
        elif stage == UNSPLICED:
            chains.undo_round(peer, state["leaders"], messages)
            state["stage"] = self.unsplice(peer)
        elif stage == PROPOSED:
            choose_names(peer, state["roots"], messages)
            state["stage"] = CHOSEN
        else:
            adopt_names(peer, state["roots"], messages)
            peer.vote_to_halt()

    def join(self, peer: vf.Peer, messages: list[vf.Message], stage: int, busy: bool) -> int:
        """Takes a step in joining the vertices along two-way arcs, and returns the next stage."""
        if stage == STARTED:
            out, into, is_light = peer.local.arcs("out"), peer.local.arcs("in"), chains.light_slots(peer)
            shared_forest.plant(peer)
            for first, stop in peer.blocks(out.offsets + into.offsets):
                _link_two_way_arcs(peer.state["parents"], out, into, is_light, first, stop)
            shared_forest.begin_joining(peer)
            return OFFERED
        if stage == OFFERED:
            self.busy.add(shared_forest.answer_offers(peer, messages))
            return ANSWERED
        if busy:
            shared_forest.follow_answers(peer, messages)
            return OFFERED
        self.choose_pivots(peer)
        chains.greet(peer)
        return GREETED

    def choose_pivots(self, peer: vf.Peer) -> None:
        """Makes each tree's label its leader, and votes for the likeliest to lie in a giant component to go first."""
        local, roots, labels = peer.local, shared_forest.own_roots(peer), peer.state["labels"]
        if local.own:
            weights = np.bincount(roots, np.minimum(local.in_degrees[: local.own], local.out_degrees[: local.own]))
            self.favorite.add(min(int(weights.max()), 2**31 - 1) << 32 | int(labels[weights.argmax()]))
        shared_forest.clear(peer)
        peer.state["leaders"] = labels[roots]

    def splice(self, peer: vf.Peer, messages: list[vf.Message], stage: int, busy: bool) -> int:
        """Takes a step in splicing the chains out, and returns the next stage."""
        if stage == GREETED:
            peer.state["favorite"] = self.favorite.value & 0xFFFFFFFF
            chains.find_inner(peer, messages)
            self.busy.add(chains.splice(peer, []))
        elif busy:
            self.busy.add(chains.splice(peer, messages))
        else:
            pivot_search.prepare(peer, peer.state.pop("leaders"), *chains.remainder(peer))
            return self.search(peer, [], TOLD, busy)
        return SPLICED

    def search(self, peer: vf.Peer, messages: list[vf.Message], stage: int, busy: bool) -> int:
        """Takes a step in a round of the search, and returns the next stage."""
        if stage == TOLD:
            self.busy.add(pivot_search.begin_round(peer, messages))
            return SEARCHED
        if stage == SEARCHED:
            self.busy.add(pivot_search.continue_round(peer, messages) if busy else pivot_search.end_round(peer))
            return SEARCHED if busy else ASKED
        if busy:
            pivot_search.tell_groups(peer, messages)
            return TOLD
        peer.state["leaders"] = pivot_search.finish(peer)
        return self.unsplice(peer)

    def unsplice(self, peer: vf.Peer) -> int:
        """Begins to undo a round of splicing, or to name the components if none is left. Returns the next stage."""
        leaders = peer.state["leaders"]
        if chains.tell_waiting(peer, leaders):
            return UNSPLICED
        peer.state["roots"] = _first_with_leader(peer, leaders)
        propose_names(peer, peer.state["roots"], leaders)
        return PROPOSED


def strongly_connected_components(graph: vf.Graph, **options: Unpack[RunOptions]) -> vf.Result:
    """Returns the `component` of each vertex: the smallest id that it both reaches and is reached from.

    Weights, loops and repeats play no part. On an undirected graph these are the connected components.

    >>> graph = vf.from_edges([(1, 2), (2, 1), (2, 3)], workers=0)
    >>> strongly_connected_components(graph).to_pandas()["component"].tolist()
    [1, 1, 3]
    """
    return graph.run(Pivots(), **options) if graph.directed else connected_components(graph, **options)
