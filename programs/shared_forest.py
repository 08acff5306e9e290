"""Joins the trees that the peers have grown on their own slots, until those of one component all have one label.

A label is the number of a vertex, and a tree starts with its root's. A link says that a tree is connected to a vertex
of another peer, its target. In each round of two supersteps, a tree offers its label along each of its links. The
target's tree takes the offer if that comes before its own label, and answers with the label that it then has, which
becomes the link's target. A tree keeps a link to its label, so this both hooks and jumps pointers, as in Shiloach and
Vishkin, "An O(log n) Parallel Connectivity Algorithm" (1982).

Trees of one peer that have the same target are united, so even a giant component's label is asked about only once by
each peer. Labels are compared in a scrambled order, so that those which last lie evenly on all the peers.

In `peer.state`, `parents` is the forest, whose own slots point straight at their roots once the joining has begun.
`labels` is by own root, `linked` and `targets` are the two ends of each link, and `hooked` lists the roots that have
just taken an offer.
"""

import numpy as np

import vertexflow as vf

from .arrays import Integers
from .union_find import find_root, flatten, unite

SCRAMBLER = 2654435761  # an odd number near 2**32 over the golden ratio, whose multiples are spread evenly

# A tree or a mirror may have a link. That is stored, sorted, split by owner, and sent with an offer.
_LINK_BYTES = 56
_OFFER_BYTES = 24  # for one that arrives, with its answer, and a copy of each on its way
_TREE_BYTES = 12  # its label, a copy of that, and its parent


@vf.kernel
def _earlier(a: int, b: int) -> int:
    """Returns the label that comes first in the scrambled order."""
    return a if a * SCRAMBLER & 0xFFFFFFFF < b * SCRAMBLER & 0xFFFFFFFF else b


@vf.kernel
def _unite_labelled(parents: Integers, labels: Integers, a: int, b: int) -> None:
    """Joins the trees of two own slots, under the earlier of their labels."""
    label = _earlier(int(labels[find_root(parents, a)]), int(labels[find_root(parents, b)]))
    unite(parents, a, b)
    labels[find_root(parents, a)] = label


@vf.kernel
def _prune(parents: Integers, labels: Integers, start: int, links: Integers) -> int:
    """Unites trees in place of links that repeat a target or lead to an own vertex, and returns how many links remain.

    Each link is a target above a slot in 64 bits, and they ascend. Those that remain are moved to the front.
    """
    count = 0
    for link in links:
        target, slot = link >> 32, link & 0xFFFFFFFF
        if start <= target < start + len(labels):
            _unite_labelled(parents, labels, slot, target - start)
        elif count and target == links[count - 1] >> 32:
            _unite_labelled(parents, labels, slot, links[count - 1] & 0xFFFFFFFF)
        else:
            links[count] = link
            count += 1
    return count


@vf.kernel
def _relabel(labels: Integers, roots: Integers, offers: Integers) -> None:
    """Gives each root the matching offer, if that is earlier than its label."""
    for i in range(len(roots)):
        labels[roots[i]] = _earlier(int(labels[roots[i]]), int(offers[i]))


def most_askers(peer: vf.Peer) -> int:
    """Returns a bound on how often the peer's own vertices are mirrored by the others."""
    if peer.count == 1:
        return 0
    local = peer.local
    degrees = local.out_degrees[: local.own]
    if peer.directed:
        degrees = degrees + local.in_degrees[: local.own]
    return int(np.minimum(degrees, peer.count - 1).sum())


def forest_bytes(peer: vf.Peer) -> int:
    """Returns the most bytes that the forest and its messages take, which is when every mirror has a link."""
    mirrors, askers = len(peer.local.mirrors), most_askers(peer)
    links = mirrors + min(peer.local.own, mirrors + askers)
    return _TREE_BYTES * peer.local.size + _LINK_BYTES * links + _OFFER_BYTES * askers


def plant(peer: vf.Peer) -> None:
    """Makes each slot a tree of its own, without links."""
    nothing = np.zeros(0, np.int32)
    peer.state.update(parents=np.arange(peer.local.size, dtype=np.int32), linked=nothing, targets=nothing)


def begin_joining(peer: vf.Peer) -> None:
    """Takes the mirrors out of the trees and links those to them instead. Then it labels the trees and sends offers."""
    state, own = peer.state, peer.local.own
    parents = state["parents"]
    mirrors = np.flatnonzero(parents[own:] < own)
    linked = np.concatenate([state["linked"], parents[own + mirrors]])
    targets = np.concatenate([state["targets"], peer.local.mirrors[mirrors]])
    parents[own + mirrors] = own + mirrors
    flatten(parents[:own])
    state["labels"] = np.arange(peer.start, peer.stop, dtype=np.int32)
    _send_offers(peer, linked, targets)


def _send_offers(peer: vf.Peer, linked: Integers, targets: Integers) -> None:
    """Keeps one of these links for each target that another peer owns, and offers a label along it."""
    parents, labels = peer.state["parents"], peer.state["labels"]
    links = targets.astype(np.int64)
    links <<= 32
    links |= linked
    links.sort()
    if (count := _prune(parents, labels, peer.start, links)) < len(links):
        flatten(parents[: len(labels)])
    linked, targets = parents[links[:count] & 0xFFFFFFFF], (links[:count] >> 32).astype(np.int32)
    del links
    peer.state.update(linked=linked, targets=targets)
    peer.send_to_owners(targets, labels[linked])


def answer_offers(peer: vf.Peer, messages: list[vf.Message]) -> bool:
    """Takes the best offers and answers all. Returns whether any link's target is not yet the label of both its trees.

    If none is on any peer, the joining has ended.
    """
    parents, labels = peer.state["parents"], peer.state["labels"]
    asked = [parents[message.arrays[0] - peer.start] for message in messages]
    before = labels.copy() if messages else labels[:0]
    for roots, message in zip(asked, messages, strict=True):
        _relabel(labels, roots, message.arrays[1])
    peer.state["hooked"] = np.flatnonzero(before != labels[: len(before)]).astype(np.int32)
    is_moving = False
    for roots, (sender, (targets, offers)) in zip(asked, messages, strict=True):
        peer.send(sender, answers := labels[roots])
        is_moving |= not (np.array_equal(targets, offers) and np.array_equal(targets, answers))
    return is_moving


def follow_answers(peer: vf.Peer, messages: list[vf.Message]) -> None:
    """Moves each link on to its answer, links each tree that took an offer to that, and sends the next offers."""
    labels, linked, hooked = (peer.state[name] for name in ("labels", "linked", "hooked"))
    # The targets ascend, so their owners' answers are in the order of the links.
    answers = [message.arrays[0] for message in sorted(messages, key=lambda message: message.sender)]
    targets = np.concatenate([*answers, labels[hooked]])
    _relabel(labels, linked, targets)
    _send_offers(peer, np.concatenate([linked, hooked]), targets)


def own_roots(peer: vf.Peer) -> Integers:
    """Returns the root of each own slot."""
    roots: Integers = peer.state["parents"][: peer.local.own]
    return roots


def slots_outside(peer: vf.Peer, label: int) -> Integers:
    """Returns the own slots that are not in the tree with this label, of which a peer has at most one once joined."""
    roots, holders = own_roots(peer), np.flatnonzero(peer.state["labels"] == label)
    return np.flatnonzero(roots != roots[holders[0]]) if len(holders) else np.arange(len(roots))


def clear(peer: vf.Peer) -> None:
    """Drops the forest from the peer's state."""
    for name in ("parents", "labels", "linked", "targets", "hooked"):
        del peer.state[name]
