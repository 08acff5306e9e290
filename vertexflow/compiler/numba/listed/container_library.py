"""The methods of lists, dicts and sets, and `heapq`, written in the Python that compiles."""

from typing import Any

from vertexflow.compiler.library import holds_nan, in_order, to_list

NAN_BY_IDENTITY = "a NaN is compared with a NaN in a container, where Python goes by identity: use math.isnan()"
MOST_ITEMS = 2**60  # more than any memory holds, and few enough that their bytes can be counted


def members(items: Any) -> Any:
    """Lists a set's members in any order. The compiler supplies it."""
    raise NotImplementedError


def nearest_key(container: Any, key: Any) -> Any:
    """Converts a key to the container's type, which may change its value. The compiler supplies it."""
    raise NotImplementedError


def matches(a: Any, b: Any) -> bool:
    """Compares two items as a container does."""
    if a == b:
        return True
    if holds_nan(a) and holds_nan(b):
        raise ValueError(NAN_BY_IDENTITY)
    return False


def storable(key: Any) -> Any:
    if holds_nan(key):
        raise ValueError("a NaN is used as a key, which Python could find only by identity: use math.isnan()")
    return key


def contains(items: Any, wanted: Any) -> bool:
    for item in items:  # noqa: SIM110
        if matches(item, wanted):
            return True
    return False


def position_of(items: Any, wanted: Any) -> int:
    for position, item in enumerate(items):
        if matches(item, wanted):
            return position
    raise ValueError("the value is not in the sequence")


def count_of(items: Any, wanted: Any) -> int:
    count = 0
    for item in items:
        count += matches(item, wanted)
    return count


def in_range(numbers: Any, wanted: int) -> bool:
    start, stop, step = numbers.start, numbers.stop, numbers.step
    return bool((start <= wanted < stop if step > 0 else stop < wanted <= start) and wanted % step == start % step)


def lists_equal(a: Any, b: Any) -> bool:
    return len(a) == len(b) and all(matches(x, y) for x, y in zip(a, b))  # noqa: B905 (`strict` does not compile)


def compare_lists(order: Any, a: Any, b: Any) -> Any:
    for position in range(min(len(a), len(b))):
        if not matches(a[position], b[position]):
            return order(a[position], b[position])
    return order(len(a), len(b))


def unpacked(items: Any, count: int) -> Any:
    if len(items) != count:
        raise ValueError("the number of values to unpack is not the number of names")
    return items


def slice_of(items: Any, window: slice) -> Any:
    return [items[position] for position in range(*window.indices(len(items)))]


def assign_slice(items: Any, window: slice, values: Any) -> None:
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


def delete_slice(items: Any, window: slice) -> None:
    doomed, kept = range(*window.indices(len(items))), 0
    for position in range(len(items)):
        if position not in doomed:
            items[kept] = items[position]
            kept += 1
    truncate(items, kept)


def truncate(items: Any, length: int) -> None:
    while len(items) > length:
        items.pop()


def extend(items: Any, more: Any) -> Any:
    for item in more:
        items.append(item)
    return items


def extend_with_list(items: Any, more: Any) -> Any:
    for position in range(len(more)):  # which is counted first, as it may be the list itself
        items.append(more[position])
    return items


def joined(a: Any, b: Any) -> Any:
    both = [item for item in a]
    both.extend(b)
    return both


def repeat_count(items: Any, times: int) -> int:
    if times > MOST_ITEMS // max(len(items), 1) and items:
        raise MemoryError
    return max(times, 0) if items else 0


def repeat_in_place(items: Any, times: int) -> Any:
    items[:] = items * times
    return items


def insert(items: Any, position: int, item: Any) -> None:
    count = len(items)
    position = max(position + count, 0) if position < 0 else min(position, count)
    items.append(item)
    inserted = items[count]
    for later in range(count, position, -1):
        items[later] = items[later - 1]
    items[position] = inserted


def pop_at(items: Any, position: int) -> Any:
    item = items[position]
    for later in range(position + len(items) if position < 0 else position, len(items) - 1):
        items[later] = items[later + 1]
    items.pop()
    return item


def delete_at(items: Any, position: int) -> None:
    pop_at(items, position)


def remove(items: Any, wanted: Any) -> None:
    pop_at(items, position_of(items, wanted))


def reverse(items: Any) -> None:
    for position in range(len(items) // 2):
        items[position], items[~position] = items[~position], items[position]


def heappush(heap: Any, item: Any) -> None:
    heap.append(item)
    _rise(heap, 0, len(heap) - 1)


def heappop(heap: Any) -> Any:
    last = heap.pop()
    return heapreplace(heap, last) if heap else last


def heapreplace(heap: Any, item: Any) -> Any:
    least = heap[0]
    heap[0] = item
    _sink(heap, 0)
    return least


def heappushpop(heap: Any, item: Any) -> Any:
    return heapreplace(heap, item) if heap and heap[0] < item else item


def heapify(heap: Any) -> None:
    for position in range(len(heap) // 2 - 1, -1, -1):
        _sink(heap, position)


def _rise(heap: Any, top: int, position: int) -> None:
    while position > top and heap[position] < heap[(position - 1) >> 1]:
        parent = (position - 1) >> 1
        heap[position], heap[parent], position = heap[parent], heap[position], parent


def _sink(heap: Any, top: int) -> None:
    """Moves an item down to a leaf and then up again, which leaves the heap in the same order as Python's."""
    position = top
    while 2 * position + 1 < len(heap):
        child = 2 * position + 1
        if child + 1 < len(heap) and not heap[child] < heap[child + 1]:
            child += 1
        heap[position], heap[child], position = heap[child], heap[position], child
    _rise(heap, top, position)


def smallest(count: int, items: Any) -> Any:
    return in_order(items)[: max(count, 0)]


def largest(count: int, items: Any) -> Any:
    return in_order(items, reverse=True)[: max(count, 0)]


def value_or(mapping: Any, key: Any, default: Any = None) -> Any:
    return mapping[key] if key in mapping else default  # noqa: SIM401


def pop_or(mapping: Any, key: Any, default: Any) -> Any:
    return mapping.pop(key) if key in mapping else default


def set_default(mapping: Any, key: Any, default: Any) -> Any:
    if key not in mapping:
        mapping[key] = default
    return mapping[key]


def update(mapping: Any, other: Any) -> None:
    for key, value in other.items():
        mapping[key] = value


def dict_of(pairs: Any) -> Any:
    mapping = {}
    for key, value in pairs:
        mapping[key] = value
    return mapping


def dicts_equal(a: Any, b: Any) -> bool:
    return len(a) == len(b) and all(key in b and matches(value, b[key]) for key, value in a.items())


def missing(mapping: Any) -> Any:
    """Raises for a key that is absent. The last line gives the compiler the type that a value would have had."""
    if len(mapping) >= 0:
        raise KeyError("the dict has no such key")
    return next(iter(mapping.values()))


def set_of(items: Any) -> Any:
    found = set()
    for item in items:
        found.add(item)
    return found


def remove_member(items: Any, item: Any) -> None:
    if item not in items:
        raise KeyError("the set has no such member")
    items.discard(item)


def add_all(items: Any, more: Any) -> Any:
    for item in more:
        items.add(item)
    return items


def discard_all(items: Any, unwanted: Any) -> Any:
    for item in unwanted:
        items.discard(item)
    return items


def union(a: Any, b: Any) -> Any:
    both = set_of(members(a))
    both.update(b)
    return both


def intersection(a: Any, b: Any) -> Any:
    """Takes the members from the smaller set, as Python does, which matters where a 1 meets a 1.0."""
    if len(a) < len(b):
        return set_of([item for item in members(a) if item in b])
    return set_of([item for item in members(b) if item in a])


def difference(a: Any, b: Any) -> Any:
    return set_of([item for item in members(a) if item not in b])


def is_subset(a: Any, b: Any) -> bool:
    return all(item in b for item in members(a))
