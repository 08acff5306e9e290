"""Connected components: each vertex gets the smallest id of its `component`.

Each peer grows trees on its own slots by union-find, and the peers then join their trees (see `shared_forest.py`), in
a number of supersteps that grows with the logarithm of the trees, whatever the diameter. That is done twice, as in
Sutton, Ben-Nun and Barak, "Optimizing Parallel Graph Connectivity Computation via Subgraph Sampling" (2018). A few
edges of each vertex are linked first. That finds most of the largest component, whose other edges are then skipped.
"""

from typing import Unpack

import numpy as np

import vertexflow as vf

from . import shared_forest
from .arrays import Integers
from .component_merging import Merging
from .component_names import NAMING_BYTES, Member, adopt_names, choose_names, propose_names
from .run_options import RunOptions
from .union_find import flatten, unite

# These trade the work of the first stage against how much of the largest component it finds.
SAMPLED = 3  # the arcs that each vertex looks at first
SAMPLED_OF_ROOTS = 32  # the arcs that a vertex links if it is still a root after that
SAMPLED_MIRRORS = 2  # the most of those that may lead to other peers, as each costs messages
VOTERS = 1024  # about so many of a peer's vertices tell which component is the largest

# These are the stages of a run.
JOINING_SAMPLE, JOINING_REST, PROPOSED, CHOSEN = range(4)


@vf.kernel
def _hook(parents: Integers, arcs: vf.Arcs, first: int, stop: int) -> Integers:
    """Gives each slot from `first` up to `stop` a parent: the lowest of itself and its first `SAMPLED` neighbours.

    Returns those that stay roots. Each writes only its own parent, so threads need no locks.
    """
    roots, count = np.empty(stop - first, np.int64), 0
    for slot in range(first, stop):
        position, least = arcs.offsets[slot], slot
        last = arcs.offsets[slot + 1] - 1
        for step in range(SAMPLED if position <= last else 0):
            least = min(least, int(arcs.neighbors[min(position + step, last)]))
        parents[slot] = least
        if least == slot:
            roots[count] = slot
            count += 1
    return roots[:count].copy()


@vf.kernel
def _link_sample(parents: Integers, arcs: vf.Arcs, slots: Integers) -> None:
    """Unites each of `slots` with its first neighbours."""
    own = len(arcs.offsets) - 1
    for slot in slots:
        first, mirrors = arcs.offsets[slot], 0
        for position in range(first, min(first + SAMPLED_OF_ROOTS, arcs.offsets[slot + 1])):
            neighbor = int(arcs.neighbors[position])
            unite(parents, int(slot), neighbor)
            mirrors += neighbor >= own
            if mirrors == SAMPLED_MIRRORS:
                break


@vf.kernel
def _link_all(parents: Integers, arcs: vf.Arcs, slots: Integers) -> None:
    """Unites each of `slots` with all its neighbours."""
    for slot in slots:
        for position in range(arcs.offsets[slot], arcs.offsets[slot + 1]):
            unite(parents, int(slot), int(arcs.neighbors[position]))


def _between(ascending: Integers, first: int, stop: int) -> Integers:
    """Returns the items from `first` up to `stop`."""
    return ascending[ascending.searchsorted(first) : ascending.searchsorted(stop)]


def _grow_from_sample(peer: vf.Peer) -> None:
    """Plants the forest, and links the first arcs of each vertex."""
    shared_forest.plant(peer)
    parents, arcs, start = peer.state["parents"], peer.local.arcs(), peer.start
    roots = np.concatenate(peer.sweep(lambda _, first, stop: _hook(parents, arcs, first - start, stop - start)))
    for block in peer.blocks(arcs.offsets):
        _link_sample(parents, arcs, _between(roots, *block))


def _grow_from_rest(peer: vf.Peer, outsiders: Integers) -> None:
    """Links all arcs of the slots that lie outside the largest component so far."""
    # The in-arcs of an undirected graph are its out-arcs, so only a directed graph needs both.
    for arcs in (peer.local.arcs("out"), peer.local.arcs("in"))[: 1 + peer.directed]:
        for block in peer.blocks(arcs.offsets):
            _link_all(peer.state["parents"], arcs, _between(outsiders, *block))


def _largest_tree(roots: Integers) -> tuple[int, int]:
    """Returns the commonest of about `VOTERS` of these roots, and how many of those it is."""
    candidates, votes = np.unique(roots[:: len(roots) // VOTERS + 1], return_counts=True)
    return (int(candidates[votes.argmax()]), int(votes.max())) if len(roots) else (0, 0)


def _find_alone(peer: vf.Peer) -> None:
    """Names the components of a lone peer, which has no trees to join."""
    _grow_from_sample(peer)
    flatten(roots := peer.state["parents"])
    _grow_from_rest(peer, np.flatnonzero(roots != _largest_tree(roots)[0]))
    flatten(roots)
    propose_names(peer, roots, leaders=roots)
    adopt_names(peer, roots, [])


class UnionFind(vf.BSP[Member]):
    """Links and joins a sample of the arcs, then the rest, and names the trees.

    While trees are joined, offers are sent in even supersteps and answered in odd ones.
    """

    moving = vf.Aggregator[bool](vf.Max)  # whether the joining must go on
    giant = vf.Aggregator[int](vf.Max)  # the most votes that a label has on one peer, above that label in 64 bits

    def superstep(self, peer: vf.Peer, messages: list[vf.Message]) -> None:
        state = peer.state
        if peer.budget:
            peer.reserve(shared_forest.forest_bytes(peer) + NAMING_BYTES * peer.local.own)
        if peer.count == 1:
            _find_alone(peer)
            peer.vote_to_halt()
        elif peer.superstep == 0:
            _grow_from_sample(peer)
            shared_forest.begin_joining(peer)
            state["stage"] = JOINING_SAMPLE
        elif state["stage"] == PROPOSED:
            choose_names(peer, state["parents"], messages)
            state["stage"] = CHOSEN
        elif state["stage"] == CHOSEN:
            adopt_names(peer, state["parents"], messages)
            peer.vote_to_halt()
        elif peer.superstep % 2:
            self.moving.add(shared_forest.answer_offers(peer, messages))
            if state["stage"] == JOINING_SAMPLE and peer.local.own:
                root, votes = _largest_tree(shared_forest.own_roots(peer))
                self.giant.add(votes << 32 | int(state["labels"][root]))
        elif self.moving.value:
            shared_forest.follow_answers(peer, messages)
        elif state["stage"] == JOINING_SAMPLE:
            _grow_from_rest(peer, shared_forest.slots_outside(peer, self.giant.value & 0xFFFFFFFF))
            shared_forest.begin_joining(peer)
            state["stage"] = JOINING_REST
        else:
            state["parents"] = shared_forest.own_roots(peer)
            propose_names(peer, state["parents"], state["labels"])
            state["stage"] = PROPOSED


def connected_components(graph: vf.Graph, start: vf.Result | None = None, **options: Unpack[RunOptions]) -> vf.Result:
    """Returns the `component` of each vertex, named by its smallest id.

    Direction, weights, loops and repeats play no part. `start` is the result for an earlier version of the graph. If
    that has only grown since, its components are merged, and otherwise they are found anew.

    >>> graph = vf.from_edges([("elm", "ash"), ("oak", "yew")], workers=0)
    >>> connected_components(graph).to_pandas()["component"].tolist()
    ['ash', 'ash', 'oak', 'oak']
    """
    if start is not None and start.program not in (UnionFind, Merging):
        raise vf.InputError(f"start must be a result of connected_components, not of {start.summary.title}")
    if start is not None and start.converged and graph.grew_from(start):
        return graph.run(Merging(), start=start, **options)
    return graph.run(UnionFind(), **options)
