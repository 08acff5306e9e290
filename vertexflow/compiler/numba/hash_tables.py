"""Implements the hash table behind a program's dicts and sets. It keeps its keys in the order in which they came.

A table is one list of entries: a key, its value, and the two links `FIRST` and `NEXT`. Bucket b is a chain that starts
at the `FIRST` of entry b + 1. Entry 0 is a header, whose `FIRST` is the number of buckets, and whose `NEXT` counts the
entries that are dead. The chains are made only when a key is looked for in a table that is too large to search through.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

from numba.core import cgutils, types

from vertexflow.compiler.dialects import engine_code, out_of_line, program_code
from vertexflow.compiler.intrinsics import digest
from vertexflow.compiler.numba.blocks import DEAD, FIRST, KEY, NEXT, VALUE, EntryBlock
from vertexflow.compiler.numba.native_types import I64, INT
from vertexflow.compiler.numba.rules import Builder, Context, Rule, Type, Value, converting, keep
from vertexflow.compiler.numba.value_types import TableType

Table: TypeAlias = Any  # a dict or a set, as compiled code holds it

_MOST_SEARCHED = 8  # keys. Up to so many, comparing them all is quicker than hashing.
_MOST_ENTRIES = 2**30  # as links have 32 bits


# The compiler supplies these. None checks its position.


def entry_count(table: Table) -> int:
    """Returns the number of entries, with the header and the dead."""
    raise NotImplementedError


def set_entry_count(table: Table, count: int) -> None:
    """Cuts off entries that are dead."""


def capacity(table: Table) -> int:
    raise NotImplementedError


def grow(table: Table) -> None:
    """Doubles the capacity."""


def key_at(table: Table, position: int) -> Any:
    raise NotImplementedError


def value_at(table: Table, position: int) -> Any:
    raise NotImplementedError


def set_value(table: Table, position: int, value: object) -> None:
    """Replaces the value of an entry."""


def link(table: Table, position: int, member: int) -> int:
    """Returns the `FIRST` or the `NEXT` of an entry."""
    raise NotImplementedError


def set_link(table: Table, position: int, member: int, target: int) -> None:
    """Sets the `FIRST` or the `NEXT` of an entry."""


def push(table: Table, key: object, value: object) -> None:
    """Adds an entry for which there is room, without linking it."""


def drop(table: Table, position: int) -> None:
    """Lets go of an entry's key and value."""


@program_code
def _is_same(a: object, b: object) -> bool:
    return bool(a == b)


@engine_code
def key_count(table: Table) -> int:
    return entry_count(table) - 1 - link(table, 0, NEXT)


@engine_code
def find(table: Table, key: object) -> int:
    """Returns the position of a key's entry, or 0 if there is none."""
    if entry_count(table) <= _MOST_SEARCHED + 1:
        for position in range(1, entry_count(table)):
            if link(table, position, NEXT) != DEAD and _is_same(key_at(table, position), key):
                return position
        return 0
    if not link(table, 0, FIRST):
        make_chains(table)
    position = link(table, _bucket(table, key), FIRST)
    while position and not _is_same(key_at(table, position), key):
        position = link(table, position, NEXT)
    return position


@engine_code
def _bucket(table: Table, key: object) -> int:
    """Returns the position of the entry whose `FIRST` starts the chain for a key."""
    return 1 + (digest(key) & link(table, 0, FIRST) - 1)


@engine_code
def _chain(table: Table, position: int) -> None:
    """Puts an entry at the front of its bucket's chain."""
    bucket = _bucket(table, key_at(table, position))
    set_link(table, position, NEXT, link(table, bucket, FIRST))
    set_link(table, bucket, FIRST, position)


@out_of_line
@engine_code
def make_chains(table: Table) -> None:
    """Links every key into its bucket, if the table has room for any."""
    buckets = 1
    while 2 * buckets < capacity(table):
        buckets *= 2
    if buckets < capacity(table):
        set_link(table, 0, FIRST, buckets)
        for bucket in range(1, buckets + 1):
            set_link(table, bucket, FIRST, 0)
        for position in range(1, entry_count(table)):
            if link(table, position, NEXT) != DEAD:
                _chain(table, position)


@engine_code
def store(table: Table, key: object, value: object) -> None:
    """Does `table[key] = value`."""
    position = find(table, key)
    if position:
        set_value(table, position, value)
    else:
        append(table, key, value)


@engine_code
def append(table: Table, key: object, value: object) -> None:
    """Adds a key that the table lacks."""
    if entry_count(table) == capacity(table):
        _make_room(table)
    push(table, key, value)
    if link(table, 0, FIRST):
        _chain(table, entry_count(table) - 1)


@out_of_line
@engine_code
def _make_room(table: Table) -> None:
    """Closes the gaps that dead entries have left, or grows if those are few."""
    count = entry_count(table)
    set_link(table, 0, FIRST, 0)
    if 2 * link(table, 0, NEXT) < count:
        if count > _MOST_ENTRIES:
            raise MemoryError("a dict or a set has too many keys")
        grow(table)
        return
    set_entry_count(table, 1)
    set_link(table, 0, NEXT, 0)
    for position in range(1, count):
        if link(table, position, NEXT) != DEAD:
            key, value = key_at(table, position), value_at(table, position)
            drop(table, position)
            push(table, key, value)


@engine_code
def erase(table: Table, position: int) -> None:
    """Removes the key of an entry. The last entry is never left dead."""
    if link(table, 0, FIRST):
        before, member = _bucket(table, key_at(table, position)), FIRST
        while link(table, before, member) != position:
            before, member = link(table, before, member), NEXT
        set_link(table, before, member, link(table, position, NEXT))
    drop(table, position)
    set_link(table, position, NEXT, DEAD)
    count, dead = entry_count(table), link(table, 0, NEXT) + 1
    while count > 1 and link(table, count - 1, NEXT) == DEAD:
        count, dead = count - 1, dead - 1
    set_entry_count(table, count)
    set_link(table, 0, NEXT, dead)


@engine_code
def clear(table: Table) -> None:
    for position in range(1, entry_count(table)):
        drop(table, position)
    set_entry_count(table, 1)
    set_link(table, 0, FIRST, 0)
    set_link(table, 0, NEXT, 0)


def rule_for(function: object, given: tuple[Type, ...]) -> Rule | None:
    """Returns the rule for one of the functions that the compiler supplies, or None for any other."""
    if getattr(function, "__module__", None) != __name__ or not isinstance(given[0], TableType):
        return None
    table = given[0]

    def rule(result: Type, operands: tuple[Type, ...], emit: Callable[..., Value]) -> Rule:
        def code(context: Context, builder: Builder, values: list[Value]) -> Value:
            return emit(context, builder, EntryBlock(context, builder, table, values[0]), *values[1:])

        return converting(given, (table, *operands), Rule(result, code))

    def get(member: int, typ: Type) -> Rule:
        return rule(typ, (INT,), lambda c, builder, block, at: keep(c, builder, typ, block.get(at, member)))

    none, keys, values = types.none, table.keys, table.values
    rules: dict[object, Rule] = {
        entry_count: rule(INT, (), lambda c, builder, block: block.size),
        set_entry_count: rule(none, (INT,), lambda c, builder, block, count: setattr(block, "size", count)),
        capacity: rule(INT, (), lambda c, builder, block: block.capacity),
        grow: rule(none, (), lambda c, builder, block: block.grow()),
        key_at: get(KEY, keys),
        value_at: get(VALUE, values),
        set_value: rule(none, (INT, values), _set_value),
        link: rule(INT, (INT, INT), lambda c, b, block, *at: b.sext(b.load(_link_address(b, block, *at)), I64)),
        set_link: rule(none, (INT, INT, INT), _set_link),
        push: rule(none, (keys, values), _push),
        drop: rule(none, (INT,), _drop),
    }
    return rules.get(function)


def _link_address(builder: Builder, block: EntryBlock, position: Value, member: Value) -> Value:
    return builder.gep(block._address(position, FIRST), [builder.sub(member, I64(FIRST))])


def _set_link(context: Context, builder: Builder, block: EntryBlock, at: Value, member: Value, target: Value) -> None:
    builder.store(builder.trunc(target, cgutils.int32_t), _link_address(builder, block, at, member))


def _set_value(context: Context, builder: Builder, block: EntryBlock, position: Value, value: Value) -> None:
    old = block.get(position, VALUE)
    block.set(position, VALUE, keep(context, builder, block.dtype[VALUE], value))
    context.nrt.decref(builder, block.dtype[VALUE], old)


def _push(context: Context, builder: Builder, block: EntryBlock, key: Value, value: Value) -> None:
    block.adopt_entry(keep(context, builder, block.dtype[KEY], key), keep(context, builder, block.dtype[VALUE], value))


def _drop(context: Context, builder: Builder, block: EntryBlock, position: Value) -> None:
    for member in (KEY, VALUE):
        context.nrt.decref(builder, block.dtype[member], block.get(position, member))
        block.set(position, member, context.get_constant_null(block.dtype[member]))
