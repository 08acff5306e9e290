"""Finds the type of a variable or a container that is given values of several types, so that none is changed."""

import functools

from numba.core import types, typing

from vertexflow.compiler.dialects import Dialect
from vertexflow.compiler.numba.compilation import Compilation
from vertexflow.compiler.numba.either import either_of, members_of
from vertexflow.compiler.numba.native_types import BOOL, INT, OPAQUE, TEXT, Routine, SequenceType
from vertexflow.compiler.numba.rules import Type
from vertexflow.compiler.numba.scalars import NumpyScalar, is_number, is_python_number, is_whole
from vertexflow.compiler.numba.value_types import (
    WIDE,
    FrozenList,
    NamedId,
    RecordType,
    TableType,
    Unknown,
    is_container,
    parts_of,
    with_parts,
)


class Unifier:
    """Stands in for Numba's typing context, which would make a float of an int beside a float."""

    def __init__(self, unit: Compilation) -> None:
        self._unit = unit
        self._numba = unit.context.typing_context

    def __getattr__(self, name: str) -> object:
        """Leaves every other question to Numba's own context."""
        return getattr(self._numba, name)

    def unify_types(self, *given: Type) -> Type | None:
        """Returns a type that holds values of all these types unchanged, or None if there is none."""
        return typing.BaseContext.unify_types(self, *given)

    def unify_pairs(self, first: Type, second: Type) -> Type | None:
        """Returns a type that holds values of both types unchanged, or None if there is none."""
        if first == second:
            return first
        if self._unit.items.is_outdated(first) or self._unit.items.is_outdated(second):  # which will be typed again
            return second if self._unit.items.is_outdated(first) else first
        members = {*members_of(first), *members_of(second)}
        if all(is_number(member) or member == WIDE for member in members):
            return self._unify_numbers(first, second, members)
        if isinstance(first, Routine) and isinstance(second, Routine) and first.function == second.function:
            # A closure may capture a list or a dict before the type of its items is known.
            bound = None if first.bound is None or second.bound is None else self.unify_pairs(first.bound, second.bound)
            return None if bound is None else Routine(first.function, bound)
        if all(member in (TEXT, OPAQUE) or isinstance(member, NamedId) for member in members):
            if members >= {TEXT, OPAQUE}:
                return None
            return TEXT if TEXT in members else OPAQUE
        if all(isinstance(member, RecordType) for member in members):
            return self._unify_records(members)
        if isinstance(first, types.BaseTuple) and isinstance(second, types.BaseTuple) and len(first) == len(second):
            classes = {getattr(typ, "instance_class", None) for typ in (first, second)}
            return self._unify_parts(first, first, second) if len(classes) == 1 else None
        if self._unit.dialect is not Dialect.PROGRAM:
            return typing.BaseContext.unify_pairs(self, first, second)
        if all(is_container(typ) or isinstance(typ, types.BaseTuple | SequenceType) for typ in (first, second)):
            return self._unify_containers(self._as_container(first, second), self._as_container(second, first))
        unified = typing.BaseContext.unify_pairs(self, first, second)
        return either_of(members) if unified is None else unified

    def _unify_numbers(self, first: Type, second: Type, members: set[Type]) -> Type | None:
        dialect = self._unit.dialect
        if WIDE in members:
            return WIDE if members == {WIDE, INT} else either_of(members)
        if dialect is Dialect.PROGRAM or any(isinstance(member, NumpyScalar) for member in members):
            return either_of(members)
        if dialect is Dialect.KERNEL and len(members) > 1:
            if all(map(is_python_number, members)):
                return INT if members == {INT, BOOL} else either_of(members)
            if not all(map(is_whole, members)) or types.uint64 in members:
                return None
        return typing.BaseContext.unify_pairs(self, first, second)

    def _unify_parts(self, like: Type, first: Type, second: Type) -> Type | None:
        """Returns a type like the first, whose parts hold those of both others."""
        parts = list(map(self._unify_items, parts_of(first), parts_of(second)))
        return None if None in parts else with_parts(like, parts)

    def _unify_items(self, first: Type, second: Type) -> Type | None:
        for unknown, other in ((second, first), (first, second)):
            if isinstance(unknown, Unknown) and unknown != other:
                self._unit.items.resolve(unknown, other)
                return other
        return self.unify_pairs(first, second)

    def _unify_records(self, members: set[Type]) -> Type | None:
        by_class: dict[type, Type | None] = {}
        for record in sorted(members, key=str):
            known = by_class.setdefault(record.cls, record)
            by_class[record.cls] = known and self._unify_parts(record, known, record)
        return None if None in by_class.values() else either_of(by_class.values())

    def _as_container(self, typ: Type, other: Type) -> Type | None:
        """Returns the list that holds the messages or the edges, or the tuple of any length that holds a plain one."""
        if isinstance(typ, SequenceType):
            return types.List(typ.iterator_type.yield_type) if typ.cls.can_be_listed else None
        if not isinstance(typ, types.BaseTuple):
            return typ
        members = list(typ) or list(parts_of(other))
        if isinstance(typ, types.BaseNamedTuple) or not members:
            return None
        item = functools.reduce(lambda a, b: a and self.unify_pairs(a, b), members)
        return None if item is None else FrozenList(tuple, self._unit.items.held(item))

    def _unify_containers(self, first: Type | None, second: Type | None) -> Type | None:
        """Returns the container that holds the items of both. It can't be changed if either can't."""
        classes = {(getattr(typ, "cls", list), getattr(typ, "factory", None)) for typ in (first, second)}
        if first is None or second is None or len(classes) > 1:
            return None
        self._unit.items.note(first, second)
        is_frozen = isinstance(second, FrozenList) or (isinstance(second, TableType) and second.is_constant)
        return self._unify_parts(second if is_frozen else first, first, second)
