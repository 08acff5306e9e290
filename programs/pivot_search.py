"""Finds strong components by forward and backward searches from many pivots at once.

The method is that of Blelloch, Gu, Shun and Sun, "Parallelism in Randomized Incremental Algorithms" (2016). Vertices
get scrambled tickets. Each learns the lowest ticket that reaches it and the lowest that it reaches. Where the two agree
it is in that pivot's component, and is settled. The rest fall into groups by their pair of tickets, which no component
can straddle, and go round again. The first round has only one pivot, the favorite, so that no higher tickets are spread
through a giant component in vain. A ticket crosses a whole peer in one superstep.

In a round that goes on for long, tickets also jump: what reaches a pivot reaches all that the pivot does. So each
vertex asks the pivot whose ticket it has for the lowest that this has, and a long graph is crossed in few supersteps.

In `peer.state`, `open` lists the own slots that are not settled, `tickets` has each own slot's, and `highest` is the
highest that is spread in this round. For each way, `lowest` has each slot's lowest ticket, and `shortcuts` one more
neighbour for each own slot. `groups` is by slot. A shortcut to another peer leads to an extra slot after the mirrors,
whose number is in `distant`. `age` counts the round's supersteps, and `jumped` is that of its last worthwhile jump.
"""

import numpy as np

import vertexflow as vf

from .arrays import Integers, Mask
from .batches import end_to_end
from .chains import FROM, NOBODY, TO, Shortcuts

# These stand in for a vertex's lowest ticket. No ticket can lower the first, and any other can lower the second.
SETTLED, UNSEEN = -1, 2**31 - 1
WAYS: tuple[vf.Direction, ...] = ("out", "in")  # Way 0 is the forward search, and way 1 the backward.
_SCRAMBLER = 1327217885  # an odd number near 2**31 over the golden ratio, whose multiples are spread evenly
_UNSCRAMBLER = pow(_SCRAMBLER, -1, 2**31)
_PATIENCE = 16  # supersteps of a round, beside one for each peer, before tickets jump. A jump visits all open vertices.
_WORTHWHILE_SHARE = 1000  # one open vertex in so many, whose tickets must fall for a jump to be worth its time
_WAITS = {0, *(2**power for power in range(1, 31))}  # since such a jump, after which a peer asks again
_NOT_YET = 2**31
_QUESTION_ARRAYS, _ANSWER_ARRAYS = 1, 3  # in a message about pivots: their numbers, and then their tickets each way


@vf.kernel
def _flood(
    arcs: vf.Arcs,
    shortcuts: Integers,
    block: tuple[int, int],
    groups: Integers,
    lowest: Integers,
    fallen: Mask,
    seeds: Integers,
) -> None:
    """Spreads the lowest ticket of each seed to all in its group that have a higher one, by the arcs of one block.

    A seed is a ticket above a slot in 64 bits. They ascend, so no vertex of the block changes twice. `fallen` marks the
    slots whose ticket has yet to be spread.
    """
    first, stop = block
    queue = np.empty(stop - first, np.int32)
    for seed in seeds:
        ticket, source = seed >> 32, seed & 0xFFFFFFFF
        if not fallen[source]:
            continue
        queue[0], group, head, tail = source, groups[source], 0, 1
        while head < tail:
            slot = int(queue[head])
            fallen[slot] = False
            head += 1
            end = arcs.offsets[slot + 1]
            for position in range(arcs.offsets[slot], end + (shortcuts[slot] != NOBODY)):
                neighbor = int(arcs.neighbors[position]) if position < end else int(shortcuts[slot])
                if int(lowest[neighbor]) > ticket and groups[neighbor] == group:
                    lowest[neighbor] = ticket
                    if first <= neighbor < stop:
                        queue[tail] = neighbor
                        tail += 1
                    else:
                        fallen[neighbor] = True


@vf.kernel
def _lower(lowest: Integers, fallen: Mask, slots: Integers, tickets: Integers) -> None:
    for i in range(len(slots)):
        if tickets[i] < lowest[slots[i]]:
            lowest[slots[i]], fallen[slots[i]] = tickets[i], True


@vf.kernel
def _regroup(slots: Integers, tickets: Integers, highest: int, groups: Integers, lowest: Integers) -> int:
    """Settles the slots whose two tickets agree, and moves the others to the front. Returns how many those are.

    An open slot's group is its two tickets in one integer. A settled one's is negative: the complement of its ticket.
    """
    count = 0
    for slot in slots:
        forward, backward = int(lowest[0, slot]), int(lowest[1, slot])
        if forward == backward and forward <= highest:
            groups[slot], lowest[0, slot], lowest[1, slot] = ~forward, SETTLED, SETTLED
        else:
            groups[slot], lowest[0, slot], lowest[1, slot] = forward << 32 | backward, tickets[slot], tickets[slot]
            slots[count] = slot
            count += 1
    return count


def prepare(peer: vf.Peer, pivots: Integers, remains: Mask, shortcuts: Shortcuts) -> None:
    """Gives each own slot that `remains` the ticket of its item of `pivots`, which is a vertex of its component.

    The vertex numbered `peer.state["favorite"]` has the lowest ticket.
    """
    state, local = peer.state, peer.local
    abroad = (shortcuts.partners < peer.start) | (shortcuts.partners >= peer.stop)
    state["distant"] = shortcuts.partners[abroad]
    size = local.size + len(state["distant"])
    partners = np.where(abroad, local.size + np.cumsum(abroad) - 1, shortcuts.partners - peer.start)
    state["shortcuts"] = np.full((2, local.own), NOBODY, np.int32)
    for way, flag in enumerate((TO, FROM)):
        state["shortcuts"][way, shortcuts.slots] = np.where(shortcuts.ways & flag, partners, NOBODY)

    state["tickets"] = (pivots - np.int32(state["favorite"])) * np.int32(_SCRAMBLER) & np.int32(UNSEEN)  # which wraps
    state["open"] = np.flatnonzero(remains).astype(np.int32)
    state["groups"], state["lowest"] = np.zeros(size, np.int64), np.full((2, size), UNSEEN, np.int32)
    state["lowest"][:, np.flatnonzero(state["tickets"] == 0)] = state["highest"] = 0
    spliced = np.flatnonzero(~remains)
    state["lowest"][:, spliced] = state["groups"][spliced] = SETTLED


def _numbers(peer: vf.Peer, slots: Integers) -> Integers:
    """Returns the numbers of some ascending slots of other peers' vertices."""
    local, cut = peer.local, slots.searchsorted(peer.local.size)
    return np.concatenate([local.mirrors[slots[:cut] - local.own], peer.state["distant"][slots[cut:] - local.size]])


def _search(peer: vf.Peer, way: int, fallen: Mask) -> None:
    """Spreads the tickets that have fallen one way, until only those of other peers' vertices are left."""
    arcs, state, own = peer.local.arcs(WAYS[way]), peer.state, peer.local.own
    lowest = state["lowest"][way]
    while fallen[:own].any():
        for first, stop in peer.blocks(arcs.offsets):
            seeds = np.flatnonzero(fallen[first:stop])
            seeds |= lowest[first:stop][seeds].astype(np.int64) << 32
            seeds += first
            seeds.sort()
            _flood(arcs, state["shortcuts"][way], (first, stop), state["groups"], lowest, fallen, seeds)


def _spread(peer: vf.Peer, fallen: Mask) -> bool:
    """Searches both ways, and sends on the tickets that reach other peers. Returns whether any do."""
    own, lowest = peer.local.own, peer.state["lowest"]
    if peer.threads > 1 and not peer.budget:  # A budget has room for one search's blocks.
        peer.parallel(lambda thread: _search(peer, thread, fallen[thread]) if thread < len(WAYS) else None)
    else:
        for way in range(len(WAYS)):
            _search(peer, way, fallen[way])
    for way in range(len(WAYS)):
        slots = own + np.flatnonzero(fallen[way, own:])
        tickets = lowest[way, slots]
        peer.send_to_owners(_numbers(peer, slots), ~tickets if way else tickets)  # whose sign tells the way
    return bool(fallen[:, own:].any())


def begin_round(peer: vf.Peer, messages: list[vf.Message]) -> bool:
    """Learns the groups of other peers' vertices, and spreads the pivots' tickets. Returns whether it sent any."""
    state = peer.state
    for slots, groups in (message.arrays for message in messages):
        state["groups"][slots] = groups
        state["lowest"][:, slots] = UNSEEN
    state.update(age=0, jumped=_NOT_YET)
    fallen = np.zeros(state["lowest"].shape, np.bool)
    tickets = state["lowest"][0, : peer.local.own]
    fallen[:, : len(tickets)] = (tickets != SETTLED) & (tickets <= state["highest"])
    return _spread(peer, fallen)


def continue_round(peer: vf.Peer, messages: list[vf.Message]) -> bool:
    """Spreads the tickets that have come, and in a long round also jumps. Returns whether it sent any tickets."""
    state, lowest = peer.state, peer.state["lowest"]
    fallen, answers = np.zeros(lowest.shape, np.bool), []
    for sender, arrays in messages:
        if len(arrays) == _QUESTION_ARRAYS:
            peer.send(sender, arrays[0], *lowest[:, arrays[0] - peer.start])
        elif len(arrays) == _ANSWER_ARRAYS:
            answers.append(arrays)
        else:
            numbers, tickets = arrays
            way = int(tickets[0] < 0)
            _lower(lowest[way], fallen[way], numbers - peer.start, ~tickets if way else tickets)
    state["age"] += 1
    if answers and _jump(peer, answers, fallen):
        state["jumped"] = state["age"]
    is_overdue = state["age"] == _PATIENCE + peer.count
    if is_overdue:
        _let_all_tickets_spread(peer, fallen)
        state["jumped"] = state["age"]
    has_sent = (bool(messages) or is_overdue) and _spread(peer, fallen)
    if (state["age"] - state["jumped"]) in _WAITS:
        peer.send_to_owners(np.unique(_pivots_of(peer, lowest[:, state["open"]])))
    return has_sent


def _let_all_tickets_spread(peer: vf.Peer, fallen: Mask) -> None:
    """Makes the first round like any other, since the favorite's ticket alone has no way to jump."""
    state, slots = peer.state, peer.state["open"]
    state["highest"] = UNSEEN
    for way in range(len(WAYS)):
        _lower(state["lowest"][way], fallen[way], slots, state["tickets"][slots])


def _jump(peer: vf.Peer, answers: list[tuple[Integers, ...]], fallen: Mask) -> bool:
    """Gives each open slot the lowest tickets of the pivots whose tickets it has. Returns whether many have fallen."""
    slots, (numbers, *theirs) = peer.state["open"], end_to_end(sorted(answers, key=lambda arrays: arrays[0][0]))
    for way, lowest in enumerate(peer.state["lowest"]):
        pivots = _pivots_of(peer, lowest[slots])
        rows = numbers.searchsorted(pivots).clip(max=len(numbers) - 1)
        is_told = (numbers[rows] == pivots) & (theirs[way][rows] != SETTLED)
        _lower(lowest, fallen[way], slots[is_told], theirs[way][rows[is_told]])
    return bool(np.count_nonzero(fallen) > len(slots) // _WORTHWHILE_SHARE)


def _pivots_of(peer: vf.Peer, tickets: Integers) -> Integers:
    """Returns the numbers of the vertices whose own tickets these are."""
    pivots: Integers = (tickets * np.int32(_UNSCRAMBLER) + np.int32(peer.state["favorite"])) & np.int32(UNSEEN)
    return pivots


def end_round(peer: vf.Peer) -> bool:
    """Settles and regroups the own vertices, and asks for the others' groups. Returns whether any own one is open."""
    state, own = peer.state, peer.local.own
    count = _regroup(state["open"], state["tickets"], state["highest"], state["groups"], state["lowest"])
    state.update(open=state["open"][:count], highest=UNSEEN)
    if len(state["open"]):
        slots = (own + np.flatnonzero(state["groups"][own:] >= 0)).astype(np.int32)
        peer.send_to_owners(_numbers(peer, slots), slots)
    return len(state["open"]) > 0


def tell_groups(peer: vf.Peer, messages: list[vf.Message]) -> None:
    """Answers the questions that `end_round` has sent."""
    for sender, (numbers, slots) in messages:
        peer.send(sender, slots, peer.state["groups"][numbers - peer.start])


def finish(peer: vf.Peer) -> Integers:
    """Drops the search's state, and returns the number of the pivot of each own slot that was searched."""
    tickets = (~peer.state["groups"][: peer.local.own]).astype(np.int32)
    for name in ("open", "tickets", "lowest", "shortcuts", "groups", "distant"):
        del peer.state[name]
    return _pivots_of(peer, tickets)
