"""The loops that carry messages across edges and into mailboxes."""

from typing import Any

from numpy.typing import NDArray

from vertexflow.compiler.frames import Counter, Frame
from vertexflow.compiler.kernels import Kernel
from vertexflow.engine.mailbox import MAIL, RETIRED


class Courier(Frame):
    """One thread's view of the broadcasts: `values[slot]`, sent along the channel `channels[slot]`."""

    slot = Counter()  # the vertex at work, should its combiner or relay fail

    def carry(self, sender: int, receiver: int, arcs: Any, position: int) -> Any:
        if self.relays:
            return self.relayed(self.values[sender], receiver, arcs.arc(position))
        return self.values[sender]

    def relayed(self, message: Any, receiver: int, arc: int) -> Any:
        lane = self.lane
        return self.values.check(lane.Program(lane).relay(message, lane.Crossed(lane, receiver, arc)))


def fold_row(values: Any, neighbors: Any, position: int, stop: int, combine: Any) -> Any:
    """Combines the neighbours' values, of which there is at least one."""
    total = values[neighbors[position]]
    position += 1
    while position + 4 <= stop:  # in a tree, so that each step need not wait for the last
        left = combine(values[neighbors[position]], values[neighbors[position + 1]])
        right = combine(values[neighbors[position + 2]], values[neighbors[position + 3]])
        total = combine(total, combine(left, right))
        position += 4
    while position < stop:
        total = combine(total, values[neighbors[position]])
        position += 1
    return total


def pull(
    courier: Any, inbox: Any, arcs: Any, cuts: Any, channel: int, blank: bool, part: int, parts: int
) -> None:
    """Each receiver looks for senders among its neighbours. With `blank`, the others hold the identity."""
    offsets, neighbors, channels, values = arcs.offsets, arcs.neighbors, courier.channels, courier.values
    for piece in range(part, len(cuts) - 1, parts):
        for receiver in range(cuts[piece], cuts[piece + 1]):
            if inbox.status[receiver] == RETIRED:
                continue
            position, stop = offsets[receiver], offsets[receiver + 1]
            while position < stop and channels[neighbors[position]] != channel:
                position += 1
            if position == stop:
                continue
            courier.slot = receiver
            if courier.plain:  # noqa: SIM102 (decided at compile time)
                if blank:
                    inbox.merge(receiver, fold_row(values, neighbors, position, stop, inbox.combine))
                    continue
            total = courier.carry(neighbors[position], receiver, arcs, position)
            if not courier.any_one:
                for later in range(position + 1, stop):
                    if channels[neighbors[later]] == channel:
                        message = courier.carry(neighbors[later], receiver, arcs, later)
                        total = values.check(inbox.combine(total, message))
            inbox.merge(receiver, total)


def push(courier: Any, box: Any, arcs: Any, senders: Any, part: int, parts: int) -> None:
    for index in range(part, len(senders), parts):
        sender = senders[index]
        for position in range(arcs.offsets[sender], arcs.offsets[sender + 1]):
            receiver = arcs.neighbors[position]
            courier.slot = receiver
            box.put(receiver, courier.carry(sender, receiver, arcs, position))


def drain(courier: Any, inbox: Any, box: Any, first: int, stop: int) -> None:
    """Empties these slots of a thread's mailbox into the inbox; with `first` at -1, those that it lists."""
    if first < 0:
        for index in range(box.count):
            courier.slot = slot = box.woken[index]
            box.status[slot] = 0
            inbox.put(slot, box.values[slot])
    else:
        for slot in range(first, stop):
            if box.status[slot]:
                courier.slot = slot
                box.status[slot] = 0
                inbox.merge(slot, box.values[slot])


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
    for slot in range(len(channels)):
        if not channels[slot]:
            values[slot] = identity[0]
