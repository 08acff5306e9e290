"""Takes the portions of graphs and results to a crew's workers, from another crew or from a copy on the driver.

It goes in steps, in each of which a worker cuts at most one portion and gets at most one. So little is on its way at
any time. Between actors the driver sees only references, as the portions go through Ray's object store.
"""

import bisect
import itertools
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, cast

from vertexflow.engine import classes
from vertexflow.engine.partition.partition import Placement
from vertexflow.engine.tables.arrivals import Arrivals
from vertexflow.engine.tables.copies import CopiedPart, Extent, cut_portion, hold_originals
from vertexflow.engine.worker import Job, Worker
from vertexflow.runtime.crew import AtHand, Crew, Stored, new_key


class Delivery(NamedTuple):
    """Has all that some workers need to restore one graph or result."""

    header: bytes
    has_budget: bool
    steps: Iterator[list[Stored | None]]  # each worker's next portion


class _Portion(NamedTuple):
    """Names a range of one worker's `Original`."""

    sender: int
    start: int
    stop: int


class Transfer:
    """Hands over the graphs and results that a crew holds under some keys."""

    def __init__(self, old: Crew, keys: Sequence[int]) -> None:
        self._old = old
        self._originals = new_key()  # under which the old workers hold what they hand over
        self._put_aside: dict[int, list[Stored]] | None = None
        try:
            extents = old.run(hold_originals, [(self._originals, keys)] * len(old.nodes), None)
        except BaseException:
            self.close()
            raise
        self._extents = cast("list[dict[int, Extent]]", extents)  # by worker and key

    @property
    def keys(self) -> list[int]:
        """The keys of what it carries, in the order in which that must be restored."""
        return list(self._extents[0])

    @property
    def is_cut_off(self) -> bool:
        """Whether it still needs the old workers, and they are lost."""
        return self._put_aside is None and not self._old.usable()

    def put_aside(self, receivers: int) -> None:
        """Has all portions stored now, so that the old workers may end. They then suit any number of workers."""
        stored = {}
        for key in self.keys:
            by_receiver = zip(*self._steps(key, receivers), strict=True)
            stored[key] = [portion for own in by_receiver for portion in own if portion]
        self._put_aside = stored

    def delivery(self, key: int, receivers: int) -> Delivery:
        """Returns the delivery of one key. Unless that was put aside, its portions are cut as they are asked for."""
        if self._put_aside is None:
            steps = self._steps(key, receivers)
        else:
            steps = _deal_portions(len(self._put_aside[key]), self._put_aside[key].__getitem__, receivers)
        return Delivery(self._extents[0][key].header, self._extents[0][key].has_budget, steps)

    def close(self) -> None:
        """Frees what was held for it."""
        self._put_aside = None
        self._old.free(self._originals)

    def _steps(self, key: int, receivers: int) -> Iterator[list[Stored | None]]:
        """Yields each receiver's next portion, step by step. A receiver gets None while its sender serves another."""
        queues = _even_portions([extents[key] for extents in self._extents], receivers)
        while any(queues):
            served = {queue[0].sender: queue for queue in queues if queue}  # one receiver for each sender
            portions = [queue.popleft() if queue and served[queue[0].sender] is queue else None for queue in queues]
            arguments = {sender: (self._originals, key, start, stop) for sender, start, stop in filter(None, portions)}
            stored = self._old.store(cut_portion, arguments)
            yield [stored[portion.sender] if portion else None for portion in portions]


def _even_portions(extents: Sequence[Extent], receivers: int) -> list[deque[_Portion]]:
    """Lays the senders' parts end to end, and returns the portions of an equal range of that for each receiver."""
    sender_starts = list(itertools.accumulate((extent.size for extent in extents), initial=0))
    queues = []
    for first, last in itertools.pairwise(sender_starts[-1] * index // receivers for index in range(receivers + 1)):
        between_senders = [cut for cut in sender_starts if first < cut < last]
        cuts = {*range(first, last, extents[0].portion_size), *between_senders, last}
        queue = deque[_Portion]()
        for start, stop in itertools.pairwise(sorted(cuts)):
            sender = bisect.bisect_right(sender_starts, start) - 1
            queue.append(_Portion(sender, start - sender_starts[sender], stop - sender_starts[sender]))
        queues.append(queue)
    return queues


def delivery_of(parts: Sequence[CopiedPart], receivers: int) -> Delivery:
    """Returns the delivery of a copy that the driver keeps."""
    locations = [(part.portions, index) for part in parts for index in range(len(part.portions))]

    def portion(number: int) -> Stored:
        portions, index = locations[number]
        return AtHand(portions[index])

    extent = parts[0].extent
    return Delivery(extent.header, extent.has_budget, _deal_portions(len(locations), portion, receivers))


def _deal_portions(count: int, portion: Callable[[int], Stored], receivers: int) -> Iterator[list[Stored | None]]:
    """Divides `count` portions into a range for each receiver, and yields each receiver's next one, step by step."""
    bounds = itertools.pairwise(count * index // receivers for index in range(receivers + 1))
    for numbers in itertools.zip_longest(*itertools.starmap(range, bounds)):
        yield [None if number is None else portion(number) for number in numbers]


def receive(worker: Worker, portion: Stored | None, key: int, has_budget: bool) -> set[bytes]:
    """Adds a portion to the arrivals under `key`. Returns the tokens of the user's classes that it needs."""
    if key not in worker.held:
        worker.held[key] = Arrivals(on_disk=has_budget)
    arrivals: Arrivals = worker.held[key]
    return arrivals.add(portion.fetch()) if portion else set()


def restore(worker: Worker, key: int, header: bytes, placement: Placement, needed_classes: object) -> Job[None]:
    """Replaces the arrivals under `key` by what they make. Unpickling its arguments gave the worker the classes."""
    arrivals: Arrivals = worker.held.pop(key)
    worker.held[key] = yield from arrivals.restore(worker, classes.loads(header), placement)
