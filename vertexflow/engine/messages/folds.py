"""The loops that carry messages across edges and into mailboxes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.intrinsics import compare_and_swap, prefetch
from vertexflow.compiler.kernels import Kernel
from vertexflow.engine.messages.mailbox import MAIL, RETIRED, STRETCH

_AHEAD = 16  # rows
_BATCH = 128  # arcs
_BLOCK = 16 * STRETCH  # slots


@engine_code
def pull(
    courier: Any,
    inbox: Any,
    arcs: Any,
    cuts: Any,
    taken: Any,
    likely: Any,
    channel: int,
    blank: bool,
    part: int,
    parts: int,
) -> None:
    """Each receiver looks for senders among its neighbours. With `blank`, the others hold the identity.

    A lane that has done its own pieces takes what the others have left, unless a `relay` might add to its aggregators.
    """
    found, last = courier.found, len(cuts) - 2
    for helping in range(1 if courier.relays else 2):
        for piece in range(last, -1, -1) if helping else range(part, last + 1, parts):
            if not compare_and_swap(taken, piece, 0, 1):
                continue
            for first in range(cuts[piece], cuts[piece + 1], STRETCH):
                count = inbox.sift(first, min(first + STRETCH, cuts[piece + 1]), RETIRED, RETIRED, found)
                if courier.guesses:
                    count = _guess(courier, inbox, likely, channel, count)
                for index in range(min(count, _AHEAD)):
                    prefetch(arcs.neighbors, arcs.offsets[found[index]])
                for index in range(count):
                    prefetch(arcs.neighbors, arcs.offsets[found[min(index + _AHEAD, count - 1)]])
                    _pull_row(courier, inbox, arcs, found[index], channel, blank)


@engine_code
def _guess(courier: Any, inbox: Any, likely: Any, channel: int, count: int) -> int:
    """Where any one message will do, receivers ask their likely neighbours. Those with more to ask stay listed."""
    left, status = 0, inbox.status
    for index in range(count):
        receiver = courier.found[index]
        sender = likely[receiver] & 0x7FFFFFFF
        sent = courier.channels[sender] == channel
        if inbox.has_numbers:  # without a branch, and keeping any message that is there
            state, held, message = status[receiver], inbox.values[receiver], courier.values[sender * sent]
            inbox.values[receiver] = held if state & MAIL else message
            status[receiver] = state | MAIL * sent
        elif sent:
            inbox.merge(receiver, courier.values[sender])
        courier.found[left] = receiver
        left += (not sent) & (likely[receiver] >= 0)
    return left


@engine_code
def _pull_row(courier: Any, inbox: Any, arcs: Any, receiver: int, channel: int, blank: bool) -> None:
    neighbors, channels = arcs.neighbors, courier.channels
    position, stop = arcs.offsets[receiver], arcs.offsets[receiver + 1]
    while position < stop and channels[neighbors[position]] != channel:
        position += 1
    if position == stop:
        return
    courier.slot = receiver
    if courier.plain:  # noqa: SIM102 (decided at compile time)
        if blank:
            inbox.merge(receiver, courier.fold(arcs, position, stop))
            return
    total = courier.carry(arcs, position, neighbors[position], receiver)
    if not courier.any_one:
        for later in range(position + 1, stop):
            if channels[neighbors[later]] == channel:
                message = courier.carry(arcs, later, neighbors[later], receiver)
                total = courier.values.check(inbox.combine(total, message))
    inbox.merge(receiver, total)


@engine_code
def push(courier: Any, box: Any, arcs: Any, senders: Any, part: int, parts: int) -> None:
    """Lists a stretch of arcs and asks for their receivers' places before it delivers, so that the misses overlap.

    Where the worker is `alone`, nothing else will read the senders' channels, and it clears them on its way.
    """
    count, last = 0, len(senders) - 1
    for first in range(part * _AHEAD, len(senders), parts * _AHEAD):
        for index in range(first, min(first + _AHEAD, len(senders))):
            sender, coming = senders[index], arcs.offsets[senders[min(index + parts * _AHEAD, last)]]
            prefetch(arcs.offsets, senders[min(index + 2 * parts * _AHEAD, last)])
            prefetch(arcs.neighbors, coming)
            if courier.alone:
                courier.channels[sender] = 0
            if courier.weighs:
                prefetch(arcs.weights, coming)
            for position in range(arcs.offsets[sender], arcs.offsets[sender + 1]):
                box.expect(arcs.neighbors[position])
                courier.found[count], courier.positions[count] = sender, position
                count += 1
                if count == _BATCH:
                    _deliver(courier, box, arcs, count)
                    count = 0
    _deliver(courier, box, arcs, count)


@engine_code
def _deliver(courier: Any, box: Any, arcs: Any, count: int) -> None:
    for index in range(count):
        position = courier.positions[index]
        courier.slot = receiver = arcs.neighbors[position]
        box.put(receiver, courier.carry(arcs, position, courier.found[index], receiver))


@engine_code
def drain(courier: Any, inbox: Any, box: Any, size: int, part: int, parts: int) -> None:
    """Empties a thread's mailbox into the inbox: a lane's part of `size` slots, or with no `parts` those listed."""
    if not parts:
        for index in range(box.count):
            courier.slot = slot = box.woken[index]
            inbox.put(slot, box.values[slot])
            box.clear(slot)
        return
    for block in range(part * _BLOCK, size, parts * _BLOCK):
        for first in range(block, min(block + _BLOCK, size), STRETCH):
            for index in range(box.sift(first, min(first + STRETCH, size), 0, MAIL, courier.found)):
                courier.slot = slot = courier.found[index]
                inbox.merge(slot, box.values[slot])
                box.clear(slot)


@engine_code
def receive(courier: Any, inbox: Any, messages: Any, slots: Any) -> None:
    for index in range(len(slots)):
        courier.slot = slots[index]
        inbox.put(slots[index], messages[index])


@engine_code
def relay_all(courier: Any, messages: Any, receivers: Any, arcs: Any) -> None:
    for index in range(len(receivers)):
        courier.slot = receivers[index]
        messages[index] = courier.relayed(messages[index], receivers[index], arcs[index])


@Kernel
@engine_code
def mark(channels: NDArray[Any], slots: NDArray[Any], channel: int) -> None:
    for index in range(len(slots)):
        channels[np.uint64(slots[index])] = channel


@Kernel
@engine_code
def list_senders(
    offsets: NDArray[Any],
    neighbors: NDArray[Any],
    cuts: NDArray[Any],
    lane: tuple[int, int],
    channels: NDArray[Any],
    status: NDArray[Any],
    bounds: NDArray[Any],
    sources: NDArray[Any],
) -> None:
    """Uncombined broadcasts, pulled: each receiver's senders go at the start of its row's place in `sources`."""
    for piece in range(lane[0], len(cuts) - 1, lane[1]):
        for receiver in range(cuts[piece], cuts[piece + 1]):
            if status[receiver] != RETIRED:
                stop = offsets[receiver]
                for position in range(offsets[receiver], offsets[receiver + 1]):
                    sources[stop] = neighbors[position]
                    stop += channels[neighbors[position]] != 0
                bounds[2 * receiver], bounds[2 * receiver + 1] = offsets[receiver], stop
                if stop > offsets[receiver]:
                    status[receiver] |= MAIL


@Kernel
@engine_code
def sort_by_receiver(
    order: NDArray[Any],
    receivers: NDArray[Any],
    unsorted: NDArray[Any],
    status: NDArray[Any],
    woken: NDArray[Any],
    bounds: NDArray[Any],
    sources: NDArray[Any],
) -> int:
    """A counting sort that keeps `order` within each receiver. Returns how many it woke."""
    count = filled = 0
    for receiver in receivers:
        if status[receiver] != RETIRED and not status[receiver] & MAIL:
            if status[receiver] == 0:
                woken[count] = receiver
                count += 1
            status[receiver] |= MAIL
            bounds[2 * receiver], bounds[2 * receiver + 1] = -1, 0
        bounds[2 * receiver + 1] += 1
    for key in order:
        receiver = receivers[key & 0xFFFFFFFF]
        if status[receiver] != RETIRED:
            if bounds[2 * receiver] < 0:
                size = bounds[2 * receiver + 1]
                bounds[2 * receiver] = bounds[2 * receiver + 1] = filled
                filled += size
            sources[bounds[2 * receiver + 1]] = unsorted[key & 0xFFFFFFFF]
            bounds[2 * receiver + 1] += 1
    return count


@Kernel
@engine_code
def blank_out(values: NDArray[Any], channels: NDArray[Any], identity: NDArray[Any]) -> bool:
    """Gives the identity to those who did not send. Returns whether one who did has it too."""
    blank, found = identity[0], 0
    for slot in range(len(values)):
        found += (values[slot] == blank) & (channels[slot] != 0)
        values[slot] = values[slot] if channels[slot] else blank
    return found > 0
