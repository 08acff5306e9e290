"""Splices the inner vertices of chains out before a search for strong components, and puts them back after it.

A chain is a path of vertices that have at most two neighbours each, whichever way their arcs point. A search would
take a superstep for each of its arcs that joins two peers. To splice a vertex out, its two neighbours become each
other's, with an arc for each way that led through it. A vertex goes if it draws a lower number than its neighbours on
other peers, so a third or more go in each superstep, as in Miller and Reif, "Parallel Tree Contraction and Its
Application" (1985). A chain ends up as its two ends, each the other's partner.

In `peer.state`, `neighbors` has the numbers of each own slot's two neighbours, or `NOBODY`, and `ways` says which arcs
join it to each. `inner` lists the slots that are yet to go. For each of the `rounds` so far, `spliced` lists the slots
that went, and `waiting` pairs each own slot that lost a neighbour on another peer with that neighbour's number.
"""

from typing import NamedTuple

import numpy as np

import vertexflow as vf

from .arrays import Integers, Mask

NOBODY = -1
TO, FROM, BOTH = 1, 2, 3  # whether there is an arc to a neighbour, one from it, or both
LIGHT_DEGREE = 16  # Only the arcs of vertices with so few are looked at. Long graphs, such as roads, have no more.


class Shortcuts(NamedTuple):
    """Each of the own `slots` has a partner, whose number is in `partners`, and is joined to it by these `ways`."""

    slots: Integers
    partners: Integers
    ways: Integers


@vf.kernel
def _note_arcs(arcs: vf.Arcs, slot: int, way: int, neighbors: Integers, ways: Integers) -> bool:
    """Enters the neighbours along one way in a slot's rows. Returns False as soon as it meets a third."""
    for position in range(arcs.offsets[slot], arcs.offsets[slot + 1]):
        neighbor = int(arcs.neighbors[position])
        if neighbor != slot:
            side = 0 if neighbors[slot, 0] == NOBODY or neighbors[slot, 0] == neighbor else 1
            if neighbors[slot, side] != NOBODY and neighbors[slot, side] != neighbor:
                return False
            neighbors[slot, side] = neighbor
            ways[slot, side] = int(ways[slot, side]) | way
    return True


@vf.kernel
def _find_neighbors(
    out: vf.Arcs, into: vf.Arcs, is_light: Mask, first: int, stop: int, neighbors: Integers, ways: Integers
) -> None:
    """Fills the rows of the light slots that have at most two neighbours, with those of them that are light too."""
    for slot in range(first, stop):
        if is_light[slot]:
            fits = _note_arcs(out, slot, TO, neighbors, ways) and _note_arcs(into, slot, FROM, neighbors, ways)
            for side in range(2):
                if not fits or (neighbors[slot, side] != NOBODY and not is_light[neighbors[slot, side]]):
                    neighbors[slot, side] = NOBODY


@vf.kernel
def _replace(table: tuple[Integers, Integers, Integers], slot: int, old: int, new: int, way: int) -> None:
    """Gives a slot a new neighbour in place of one that was spliced out."""
    neighbors, ways, partners = table
    side = 0 if neighbors[slot, 0] == old else 1
    neighbors[slot, side], ways[slot, side], partners[slot] = new, way, new


@vf.kernel
def _replace_all(table: tuple[Integers, Integers, Integers], slots: Integers, changes: Integers) -> None:
    for i in range(len(slots)):
        _replace(table, int(slots[i]), int(changes[i, 0]), int(changes[i, 1]), int(changes[i, 2]))


@vf.kernel
def _splice(table: tuple[Integers, Integers, Integers], start: int, slots: Integers, news: Integers) -> tuple[int, int]:
    """Splices `slots` out in order, and moves those that went to the front. Returns how many they are, and the `news`.

    A row of news has another peer's vertex, its old neighbour, its new one, and the ways to that.
    """
    neighbors, ways, _ = table
    count = told = 0
    for slot in slots:
        if neighbors[slot, 0] == neighbors[slot, 1]:  # All but two vertices of a ring have gone.
            continue
        slots[count] = slot
        count += 1
        for side in range(2):
            near, far = int(neighbors[slot, side]), int(neighbors[slot, 1 - side])
            near_way, far_way = int(ways[slot, side]), int(ways[slot, 1 - side])
            way = (far_way & TO if near_way & FROM else 0) | (far_way & FROM if near_way & TO else 0)
            if start <= near < start + len(neighbors):
                _replace(table, near - start, start + int(slot), far, way)
            else:
                news[told, 0], news[told, 1], news[told, 2], news[told, 3] = near, start + int(slot), far, way
                told += 1
    return count, told


@vf.kernel
def _put_back(neighbors: Integers, ways: Integers, start: int, spliced: Integers, leaders: Integers) -> None:
    """Gives each spliced slot the leader of a component that it has arcs both to and from, or else itself.

    The place of a neighbour on another peer must hold the complement of its leader.
    """
    for slot in spliced[::-1]:
        a, b = int(neighbors[slot, 0]), int(neighbors[slot, 1])
        a, b = ~a if a < 0 else int(leaders[a - start]), ~b if b < 0 else int(leaders[b - start])
        if ways[slot, 0] == BOTH or (a == b and int(ways[slot, 0]) | int(ways[slot, 1]) == BOTH):
            leaders[slot] = a
        else:
            leaders[slot] = b if ways[slot, 1] == BOTH else start + int(slot)


def light_slots(peer: vf.Peer) -> Mask:
    """Returns whether each slot has at most `LIGHT_DEGREE` arcs."""
    return peer.local.out_degrees <= LIGHT_DEGREE - peer.local.in_degrees


def greet(peer: vf.Peer) -> None:
    """Finds the own vertices that are in chains, and tells their neighbours so."""
    local, is_light = peer.local, light_slots(peer)
    out, into = local.arcs("out"), local.arcs("in")
    neighbors, ways = np.full((local.own, 2), NOBODY, np.int32), np.zeros((local.own, 2), np.int8)
    for first, stop in peer.blocks(out.offsets + into.offsets):
        _find_neighbors(out, into, is_light, first, stop, neighbors, ways)
    is_somebody = neighbors != NOBODY
    neighbors[is_somebody] = greeted = local.numbers(neighbors[is_somebody])
    peer.state.update(neighbors=neighbors, ways=ways, partners=np.full(local.own, NOBODY, np.int32), rounds=0)
    peer.send_to_owners(greeted)


def find_inner(peer: vf.Peer, messages: list[vf.Message]) -> None:
    """Lists the vertices of chains that both their neighbours have greeted."""
    greetings = np.zeros(peer.local.own, np.int8)
    for (greeted,) in (message.arrays for message in messages):
        np.add.at(greetings, greeted - peer.start, np.int8(1))
    slots = np.flatnonzero(greetings == 2).astype(np.int32)
    peer.state["inner"] = slots[peer.state["neighbors"][slots, 0] != NOBODY]


def splice(peer: vf.Peer, messages: list[vf.Message]) -> bool:
    """Hears which neighbours went in the last round, and splices more vertices out. Returns whether any were left."""
    state, draw = peer.state, peer.local.random
    table, waiting = (state["neighbors"], state["ways"], state["partners"]), [np.zeros((0, 2), np.int32)]
    for numbers, changes in (message.arrays for message in messages):
        _replace_all(table, numbers - peer.start, changes)
        waiting.append(np.column_stack([numbers - peer.start, changes[:, 0]]))
    state[f"waiting {state['rounds'] - 1}"] = np.concatenate(waiting)

    inner = state["inner"]
    neighbors = state["neighbors"][inner]
    abroad = (neighbors < peer.start) | (neighbors >= peer.stop)
    at_border = abroad[:, 0] | abroad[:, 1]
    border, neighbors, abroad = inner[at_border], neighbors[at_border], abroad[at_border]
    draws = draw(peer.start + border)  # Any key will do on which the peers agree, so numbers stand in for ranks.
    wins = (~abroad[:, 0] | (draws < draw(neighbors[:, 0]))) & (~abroad[:, 1] | (draws < draw(neighbors[:, 1])))
    # Those at the border go last, so that another peer hears once about a whole stretch of a chain.
    going, news = np.concatenate([inner[~at_border], border[wins]]), np.empty((2 * int(wins.sum()), 4), np.int32)
    count, told = _splice(table, peer.start, going, news)
    peer.send_to_owners(news[:told, 0], news[:told, 1:])
    state[f"spliced {state['rounds']}"], state["inner"] = going[:count], border[~wins]
    state["rounds"] += 1
    return len(inner) > 0


def remainder(peer: vf.Peer) -> tuple[Mask, Shortcuts]:
    """Returns whether each own slot is still there once the splicing has ended, and the arcs that it has made."""
    state, remains = peer.state, np.ones(peer.local.own, np.bool)
    state["rounds"] -= 1  # The last found nothing to do.
    for round in range(state["rounds"]):
        remains[state[f"spliced {round}"]] = False
    partners = state.pop("partners")
    slots = np.flatnonzero(remains & (partners != NOBODY))
    ways = state["ways"][slots] * (state["neighbors"][slots] == partners[slots, None])
    return remains, Shortcuts(slots, partners[slots], ways[:, 0] | ways[:, 1])


def tell_waiting(peer: vf.Peer, leaders: Integers) -> bool:
    """Sends leaders to the vertices of the latest round that is yet to be undone. Returns False if none is."""
    if peer.state["rounds"]:
        slots, numbers = peer.state.pop(f"waiting {peer.state['rounds'] - 1}").T
        peer.send_to_owners(numbers, peer.start + slots, leaders[slots])
    return bool(peer.state["rounds"])


def undo_round(peer: vf.Peer, leaders: Integers, messages: list[vf.Message]) -> None:
    """Finds the `leaders` of the own slots that went in that round."""
    state, neighbors = peer.state, peer.state["neighbors"]
    for numbers, tellers, told in (message.arrays for message in messages):
        slots = numbers - peer.start
        neighbors[slots, (neighbors[slots, 1] == tellers).astype(np.int8)] = ~told
    state["rounds"] -= 1
    _put_back(neighbors, state["ways"], peer.start, state.pop(f"spliced {state['rounds']}"), leaders)
