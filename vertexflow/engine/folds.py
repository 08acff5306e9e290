"""The loops that carry messages across edges and into mailboxes."""

from typing import Any

from numpy.typing import NDArray

from vertexflow.compiler.frames import prefetch
from vertexflow.compiler.kernels import Kernel
from vertexflow.engine.mailbox import MAIL, RETIRED


def pull(
    courier: Any, inbox: Any, arcs: Any, cuts: Any, likely: Any, channel: int, blank: bool, part: int, parts: int
) -> None:
    """Each receiver looks for senders among its neighbours. With `blank`, the others hold the identity.

    Where any one message will do, it first asks its `likely` neighbour, and mostly need not read its row.
    """
    offsets, neighbors, channels, values = arcs.offsets, arcs.neighbors, courier.channels, courier.values
    for piece in range(part, len(cuts) - 1, parts):
        for receiver in range(cuts[piece], cuts[piece + 1]):
            if inbox.status[receiver] == RETIRED:
                continue
            position, stop = offsets[receiver], offsets[receiver + 1]
            if courier.guesses:  # noqa: SIM102 (decided at compile time)
                if position < stop and channels[likely[receiver]] == channel:
                    inbox.merge(receiver, values[likely[receiver]])
                    continue
            prefetch(neighbors, offsets[min(receiver + 16, cuts[piece + 1])])
            while position < stop and channels[neighbors[position]] != channel:
                position += 1
            if position == stop:
                continue
            courier.slot = receiver
            if courier.plain:  # noqa: SIM102 (decided at compile time)
                if blank:
                    inbox.merge(receiver, courier.fold(arcs, 0, position, stop))
                    continue
            total = courier.carry(arcs, position, neighbors[position], receiver)
            if not courier.any_one:
                for later in range(position + 1, stop):
                    if channels[neighbors[later]] == channel:
                        message = courier.carry(arcs, later, neighbors[later], receiver)
                        total = values.check(inbox.combine(total, message))
            inbox.merge(receiver, total)


def push(courier: Any, box: Any, arcs: Any, senders: Any, part: int, parts: int) -> None:
    for index in range(part, len(senders), parts):
        sender = senders[index]
        prefetch(arcs.neighbors, arcs.offsets[senders[min(index + 8 * parts, len(senders) - 1)]])
        for position in range(arcs.offsets[sender], arcs.offsets[sender + 1]):
            receiver = arcs.neighbors[position]
            courier.slot = receiver
            box.put(receiver, courier.carry(arcs, position, sender, receiver))


def drain(courier: Any, inbox: Any, box: Any, first: int, stop: int) -> None:
    """Empties these slots of a thread's mailbox into the inbox; with `first` at -1, those that it lists."""
    if first < 0:
        for index in range(box.count):
            courier.slot = slot = box.woken[index]
            inbox.put(slot, box.values[slot])
            box.clear(slot)
    else:
        for slot in range(first, stop):
            if box.status[slot]:
                courier.slot = slot
                inbox.merge(slot, box.values[slot])
                box.clear(slot)


def receive(courier: Any, inbox: Any, messages: Any, slots: Any) -> None:
    for index in range(len(slots)):
        courier.slot = slots[index]
        inbox.put(slots[index], messages[index])


def relay_all(courier: Any, messages: Any, receivers: Any, arcs: Any) -> None:
    for index in range(len(receivers)):
        courier.slot = receivers[index]
        messages[index] = courier.relayed(messages[index], receivers[index], arcs[index])


@Kernel
def mark(channels: NDArray[Any], slots: NDArray[Any], channel: int) -> None:
    for slot in slots:
        channels[slot] = channel


@Kernel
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
def blank_out(values: NDArray[Any], channels: NDArray[Any], identity: NDArray[Any]) -> None:
    blank = identity[0]
    for slot in range(len(channels)):
        values[slot] = values[slot] if channels[slot] else blank


@Kernel
def open_totals(
    totals: NDArray[Any], status: NDArray[Any], bands: NDArray[Any], lane: tuple[int, int], identity: NDArray[Any]
) -> None:
    blank = identity[0]
    for band in range(lane[0], len(bands) - 1, lane[1]):
        values, states = totals[bands[band] : bands[band + 1]], status[bands[band] : bands[band + 1]]
        for row in range(len(values)):
            values[row] = values[row] if states[row] & MAIL else blank


@Kernel
def close_totals(
    totals: NDArray[Any],
    status: NDArray[Any],
    bands: NDArray[Any],
    lane: tuple[int, int],
    identity: NDArray[Any],
    doubtful: bool,
    offsets: NDArray[Any],
    neighbors: NDArray[Any],
    channels: NDArray[Any],
) -> None:
    """Marks who has mail. A total that is still the identity may or may not be a message."""
    blank = identity[0]
    for band in range(lane[0], len(bands) - 1, lane[1]):
        values, states = totals[bands[band] : bands[band + 1]], status[bands[band] : bands[band + 1]]
        doubts = 0
        for row in range(len(values)):
            states[row] |= MAIL * ((values[row] != blank) & (states[row] != RETIRED))
            doubts += states[row] < MAIL
        for row in range(bands[band], bands[band + 1] if doubts and doubtful else 0):
            if status[row] < MAIL:
                for position in range(offsets[row], offsets[row + 1]):
                    if channels[neighbors[position]]:
                        status[row] |= MAIL
                        break
