"""The methods of lists, and `heapq` and `bisect`, written in the Python that compiles.

Each is compiled anew for the types of its operands, as a program's own function is, so the annotations are only for
the reader. It may use any listed operation but the one that it implements.
"""

from collections.abc import Callable, Iterable, Sequence, Sized
from typing import TypeVar

from vertexflow.compiler.library import KeyFunction, Ordered, holds_nan, same, to_list

NAN_BY_IDENTITY = "a NaN is compared with a NaN in a container, where Python goes by identity: use math.isnan()"
MOST_ITEMS = 2**60  # more than any memory holds, and few enough that their bytes can be counted

Item = TypeVar("Item")
Sortable = TypeVar("Sortable", bound=Ordered)
Items = TypeVar("Items", bound=Sized)


def matches(a: object, b: object) -> bool:
    """Tells whether a container takes two items for equal. It raises for two NaNs, where Python goes by identity."""
    if a == b:
        return True
    if holds_nan(a) and holds_nan(b):
        raise ValueError(NAN_BY_IDENTITY)
    return False


# Sequences


def contains(items: Iterable[object], wanted: object) -> bool:
    for item in items:  # noqa: SIM110
        if matches(item, wanted):
            return True
    return False


def position_of(items: Iterable[object], wanted: object) -> int:
    for position, item in enumerate(items):
        if matches(item, wanted):
            return position
    raise ValueError("the value is not in the sequence")


def count_of(items: Iterable[object], wanted: object) -> int:
    count = 0
    for item in items:
        count += matches(item, wanted)
    return count


def in_range(numbers: range, wanted: int) -> bool:
    start, stop, step = numbers.start, numbers.stop, numbers.step
    return bool((start <= wanted < stop if step > 0 else stop < wanted <= start) and wanted % step == start % step)


# Lists


def lists_equal(a: list[Item], b: list[Item]) -> bool:
    return len(a) == len(b) and all(matches(x, y) for x, y in zip(a, b))  # noqa: B905 (`strict` does not compile)


def compare_lists(order: Callable[[Item | int, Item | int], bool], a: list[Item], b: list[Item]) -> bool:
    """Applies an operator such as `<` to the first items that differ, or else to the lengths."""
    for position in range(min(len(a), len(b))):
        if not matches(a[position], b[position]):
            return order(a[position], b[position])
    return order(len(a), len(b))


def unpacked(items: Items, count: int) -> Items:
    """Returns the right side of `a, b = items`, and raises unless it has `count` items."""
    if len(items) != count:
        raise ValueError("the number of values to unpack is not the number of names")
    return items


def at_least(items: Items, count: int) -> Items:
    """Returns the right side of `a, *rest = items`, and raises unless it has an item for each of so many names."""
    if len(items) < count:
        raise ValueError("not enough values to unpack")
    return items


def slice_of(items: list[Item], window: slice) -> list[Item]:
    return [items[position] for position in range(*window.indices(len(items)))]


def assign_slice(items: list[Item], window: slice, values: Iterable[Item]) -> None:
    new = to_list(values)  # first, as the values may come from the list itself
    start, stop, step = window.indices(len(items))
    if step == 1:
        rest = items[max(start, stop) :]
        truncate(items, start)
        items.extend(new)
        items.extend(rest)
        return
    if len(range(start, stop, step)) != len(new):
        raise ValueError("the sequence is not as long as the extended slice that it is assigned to")
    for offset, position in enumerate(range(start, stop, step)):
        items[position] = new[offset]


def delete_slice(items: list[Item], window: slice) -> None:
    doomed, kept = range(*window.indices(len(items))), 0
    for position in range(len(items)):
        if position not in doomed:
            items[kept] = items[position]
            kept += 1
    truncate(items, kept)


def truncate(items: list[Item], length: int) -> None:
    while len(items) > length:
        items.pop()


def extend(items: list[Item], more: Iterable[Item]) -> list[Item]:
    for item in more:
        items.append(item)
    return items


def extend_with_list(items: list[Item], more: list[Item]) -> list[Item]:
    for position in range(len(more)):  # The length is read once, as `more` may be the list itself.
        items.append(more[position])
    return items


def joined(a: list[Item], b: list[Item]) -> list[Item]:
    both = [item for item in a]
    both.extend(b)
    return both


def repeat_count(items: list[Item], times: int) -> int:
    """Returns the number of copies in `items * times`, and raises if no memory could hold them."""
    if times > MOST_ITEMS // max(len(items), 1) and items:
        raise MemoryError
    return max(times, 0) if items else 0


def repeat_in_place(items: list[Item], times: int) -> list[Item]:
    items[:] = items * times
    return items


def insert(items: list[Item], position: int, item: Item) -> None:
    count = len(items)
    position = max(position + count, 0) if position < 0 else min(position, count)
    items.append(item)
    inserted = items[count]
    for later in range(count, position, -1):
        items[later] = items[later - 1]
    items[position] = inserted


def pop_at(items: list[Item], position: int) -> Item:
    item = items[position]
    for later in range(position + len(items) if position < 0 else position, len(items) - 1):
        items[later] = items[later + 1]
    items.pop()
    return item


def delete_at(items: list[Item], position: int) -> None:
    pop_at(items, position)


def remove(items: list[Item], wanted: object) -> None:
    pop_at(items, position_of(items, wanted))


def reverse(items: list[Item]) -> None:
    for position in range(len(items) // 2):
        items[position], items[~position] = items[~position], items[position]  # `~` counts from the end


# Heaps


def heappush(heap: list[Sortable], item: Sortable) -> None:
    heap.append(item)
    _rise(heap, 0, len(heap) - 1)


def heappop(heap: list[Sortable]) -> Sortable:
    last = heap.pop()
    return heapreplace(heap, last) if heap else last


def heapreplace(heap: list[Sortable], item: Sortable) -> Sortable:
    least = heap[0]
    heap[0] = item
    _sink(heap, 0)
    return least


def heappushpop(heap: list[Sortable], item: Sortable) -> Sortable:
    return heapreplace(heap, item) if heap and heap[0] < item else item


def heapify(heap: list[Sortable]) -> None:
    for position in range(len(heap) // 2 - 1, -1, -1):
        _sink(heap, position)


def _rise(heap: list[Sortable], top: int, position: int) -> None:
    """Moves an item up while it is less than its parent, but no higher than the position `top`."""
    while position > top and heap[position] < heap[(position - 1) >> 1]:
        parent = (position - 1) >> 1
        heap[position], heap[parent] = heap[parent], heap[position]
        position = parent


def _sink(heap: list[Sortable], top: int) -> None:
    """Moves an item down to a leaf and then up again, which leaves the heap in the same order as Python's."""
    position = top
    while 2 * position + 1 < len(heap):
        child = 2 * position + 1
        if child + 1 < len(heap) and not heap[child] < heap[child + 1]:
            child += 1
        heap[position], heap[child] = heap[child], heap[position]
        position = child
    _rise(heap, top, position)


def smallest(count: int, items: Iterable[Item], key: KeyFunction[Item] = same) -> list[Item]:
    return sorted(items, key=key)[: max(count, 0)]


def largest(count: int, items: Iterable[Item], key: KeyFunction[Item] = same) -> list[Item]:
    return sorted(items, key=key, reverse=True)[: max(count, 0)]


# Sorted lists


def bisect_left(items: list[Item], wanted: Sortable, lo: int = 0, hi: int = -1, key: KeyFunction[Item] = same) -> int:
    low, high = _bounds(items, lo, hi)
    while low < high:
        middle = low + (high - low) // 2
        low, high = (middle + 1, high) if key(items[middle]) < wanted else (low, middle)
    return low


def bisect_right(items: list[Item], wanted: Sortable, lo: int = 0, hi: int = -1, key: KeyFunction[Item] = same) -> int:
    low, high = _bounds(items, lo, hi)
    while low < high:
        middle = low + (high - low) // 2
        low, high = (low, middle) if wanted < key(items[middle]) else (middle + 1, high)
    return low


def _bounds(items: Sized, low: int, high: int) -> tuple[int, int]:
    """Returns the range that a bisection searches, in which a `high` of -1 stands for the end."""
    if low < 0:
        raise ValueError("lo must be non-negative")
    return low, len(items) if high == -1 else high


# Calls with `*`


def folded_union(first: set[Item], others: Iterable[Iterable[Item]]) -> set[Item]:
    """Returns `first.union(*others)`."""
    members = {member for other in others for member in other}
    return first | members


def folded_intersection(first: set[Item], others: Iterable[Iterable[Item]]) -> set[Item]:
    shared = first.copy()
    for other in others:
        shared = shared.intersection(other)
    return shared


def transposed(rows: list[Sequence[Item]]) -> list[tuple[Item, ...]]:
    """Returns the items of `zip(*rows)`."""
    width = min([len(row) for row in rows], default=0)
    return [tuple([row[position] for row in rows]) for position in range(width)]
