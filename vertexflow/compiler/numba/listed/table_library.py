"""The methods of dicts, counters and sets, written in the Python that compiles, over those of hash_tables.py."""

from collections import Counter
from collections.abc import Iterable
from typing import Any, TypeVar

from vertexflow.compiler.library import holds_nan
from vertexflow.compiler.numba.hash_tables import Table, append, entry_count, erase, find, key_at, store, value_at
from vertexflow.compiler.numba.listed.container_library import matches

Key = TypeVar("Key")
Item = TypeVar("Item")


# The compiler supplies these.


def as_key(table: Table, key: object) -> Any:
    """Returns a key in a form that can be looked for in the table."""


def as_held(table: Table, key: object) -> Any:
    """Returns a key as the table holds it."""


def as_value(table: Table, value: object) -> Any:
    """Returns a value as the table holds it."""


def default_of(table: Table) -> Any:
    """Returns what a `defaultdict` gives a missing key."""


def empty_like(table: Table) -> Table:
    """Returns an empty table of the same class and items, which can be changed. For a frozenset it is a set."""


def position_of(table: Table, key: object) -> int:
    """Returns the position of a key's entry, or 0 if there is none."""
    return find(table, as_key(table, key))


def required(table: Table, key: object) -> int:
    """Returns the position of a key's entry, and raises if there is none."""
    position = position_of(table, key)
    if not position:
        raise KeyError("the dict or the set has no such key")
    return position


def storable(table: Table, key: object) -> Any:
    """Returns a key that is about to be stored, and raises if it holds a NaN."""
    if holds_nan(key):
        raise ValueError("a NaN is used as a key, which Python could find only by identity: use math.isnan()")
    return as_held(table, key)


def put(table: Table, key: object, value: object) -> None:
    store(table, storable(table, key), as_value(table, value))


def discard(table: Table, key: object) -> None:
    if position := position_of(table, key):
        erase(table, position)


def _last(table: Table) -> int:
    """Returns the position of the last entry, and raises if the table is empty."""
    if not table:
        raise KeyError("pop from an empty dict or set")
    return entry_count(table) - 1


# Dicts


def value_or(mapping: dict[Key, Item], key: Key, default: Item | None = None) -> Item | None:
    position = position_of(mapping, key)
    return value_at(mapping, position) if position else default


def value_or_default(mapping: dict[Key, Item], key: Key) -> Item:
    """Returns `mapping[key]` of a `defaultdict`."""
    if not (position := position_of(mapping, key)):
        append(mapping, storable(mapping, key), default_of(mapping))
        position = entry_count(mapping) - 1
    value: Item = value_at(mapping, position)
    return value


def set_default(mapping: dict[Key, Item], key: Key, default: Item) -> Item:
    if not (position := position_of(mapping, key)):
        append(mapping, storable(mapping, key), as_value(mapping, default))
        position = entry_count(mapping) - 1
    value: Item = value_at(mapping, position)
    return value


def taken(mapping: dict[Key, Item], position: int) -> tuple[Key, Item]:
    """Removes the entry at a position, and returns its key and its value."""
    entry = key_at(mapping, position), value_at(mapping, position)
    erase(mapping, position)
    return entry


def pop_or(mapping: dict[Key, Item], key: Key, default: Item) -> Item:
    position = position_of(mapping, key)
    return taken(mapping, position)[1] if position else default


def update(mapping: dict[Key, Item], pairs: Iterable[tuple[Key, Item]]) -> dict[Key, Item]:
    for key, value in pairs:
        mapping[key] = value
    return mapping


def copy_of(mapping: dict[Key, Item]) -> dict[Key, Item]:
    copy: dict[Key, Item] = empty_like(mapping)
    for key, value in mapping.items():
        append(copy, key, value)
    return copy


def merged(a: dict[Key, Item], b: dict[Key, Item]) -> dict[Key, Item]:
    both = a.copy()
    both.update(b)
    return both


def dicts_equal(a: dict[Key, Item], b: dict[Key, Item]) -> bool:
    return len(a) == len(b) and all(key in b and matches(value, b.get(key)) for key, value in a.items())


# Counters


def count(counts: Counter[Key], items: Iterable[Key], step: int = 1) -> Counter[Key]:
    for item in items:
        counts[item] += step
    return counts


def counter_of(items: Iterable[Key]) -> Counter[Key]:
    counts: Counter[Key] = Counter()
    for item in items:
        counts[item] = counts.get(item, 0) + 1
    return counts


def add_counts(counts: Counter[Key], more: dict[Key, int], sign: int) -> Counter[Key]:
    for key, number in more.items():
        counts[key] += sign * number
    return counts


def keep_positive(counts: Counter[Key]) -> Counter[Key]:
    for key in [key for key, number in counts.items() if not number > 0]:
        del counts[key]
    return counts


def greater_counts(a: Counter[Key], b: Counter[Key]) -> Counter[Key]:
    result = a.copy()
    for key, number in b.items():
        if key not in a or number > a[key]:
            result[key] = number
    return keep_positive(result)


def most_common(counts: Counter[Key]) -> list[tuple[Key, int]]:
    return sorted(counts.items(), key=lambda entry: entry[1], reverse=True)


# Sets


def add_all(members: set[Key], more: Iterable[Key]) -> set[Key]:
    for item in more:
        members.add(item)
    return members


def discard_all(members: set[Key], unwanted: Iterable[Key]) -> set[Key]:
    for item in list(unwanted):  # which may be the set itself
        members.discard(item)
    return members


def members_where(members: set[Key], other: set[Key], is_in_other: bool) -> set[Key]:
    """Returns a new set of those members that are in another set, or of those that are not."""
    chosen: set[Key] = empty_like(members)
    for member in members:
        if (member in other) == is_in_other:
            append(chosen, member, ())
    return chosen


def copy_of_set(members: set[Key]) -> set[Key]:
    copy: set[Key] = empty_like(members)
    for member in members:
        append(copy, member, ())
    return copy


def union(a: set[Key], b: Iterable[Key]) -> set[Key]:
    both = set(a)
    both.update(b)
    return both


def intersection(a: set[Key], b: set[Key]) -> set[Key]:
    """Returns `a & b`. As in Python its members are the smaller set's, which matters where a 1 meets a 1.0."""
    return members_where(a, b, True) if len(a) < len(b) else members_where(b, a, True)


def become(members: set[Key], result: set[Key]) -> set[Key]:
    """Gives a set just the members of another."""
    members.clear()
    return add_all(members, result)
