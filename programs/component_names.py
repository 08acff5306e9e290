"""Names each component by its smallest id, in three supersteps.

A component's vertices on one peer are a part, and the lowest of their slots is its root. `roots` has that for each own
slot. All the parts of a component know one vertex of it, its leader, whose owner finds the smallest of their ids.
"""

import numpy as np

import vertexflow as vf

from .arrays import Integers

NAMING_BYTES = 48  # for each own vertex, which may be a part: its slot, rank, id and leader, and those in a message


class Member(vf.Vertex):
    component: vf.Id


@vf.kernel
def _lowest_ranks(roots: Integers, ranks: Integers) -> tuple[Integers, Integers]:
    """Returns the root and the lowest rank of each part."""
    lowest, parts, count = np.empty(len(roots), np.int32), np.empty(len(roots), np.int32), 0
    for slot in range(len(roots)):
        root = int(roots[slot])
        if root == slot:
            parts[count], lowest[slot] = slot, ranks[slot]
            count += 1
        elif ranks[slot] < lowest[root]:
            lowest[root] = ranks[slot]
    return parts[:count], lowest[parts[:count]]


@vf.kernel
def _copy_from_roots(roots: Integers, names: Integers) -> None:
    """Gives each slot the name of its root."""
    for slot in range(len(roots)):
        names[slot] = names[roots[slot]]


def propose_names(peer: vf.Peer, roots: Integers, leaders: Integers) -> None:
    """Names each part by its smallest id, and sends that to its leader. `leaders` has the leader's number by root."""
    parts, ranks = _lowest_ranks(roots, peer.local.ranks)
    peer.fields.component[parts] = peer.local.ids_of(ranks)
    leaders = leaders[parts]
    abroad = (leaders < peer.start) | (leaders >= peer.stop)
    peer.send_to_owners(leaders[abroad], parts[abroad], peer.fields.component[parts[abroad]])


def choose_names(peer: vf.Peer, roots: Integers, messages: list[vf.Message]) -> None:
    """Gives each leader's part the smallest name that was proposed, and tells the other parts."""
    names = peer.fields.component
    for leaders, _, proposed in (message.arrays for message in messages):
        np.minimum.at(names, roots[leaders - peer.start], proposed)
    for sender, (leaders, parts, _) in messages:
        peer.send(sender, parts, names[roots[leaders - peer.start]])


def adopt_names(peer: vf.Peer, roots: Integers, messages: list[vf.Message]) -> None:
    """Gives each vertex the name that was chosen for its part."""
    for parts, names in (message.arrays for message in messages):
        peer.fields.component[parts] = names
    _copy_from_roots(roots, peer.fields.component)
