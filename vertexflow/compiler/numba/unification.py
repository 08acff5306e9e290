"""Finds the type of a variable or a container that is given values of several types, so that none is changed."""

from numba.core import cpu, types, typing

from vertexflow.compiler.dialects import Dialect
from vertexflow.compiler.failures import Uncompilable
from vertexflow.compiler.numba.compilation import Compilation
from vertexflow.compiler.numba.either import either_of, members_of
from vertexflow.compiler.numba.listed import keys
from vertexflow.compiler.numba.native_types import BOOL, INT, TEXT, Routine, describe
from vertexflow.compiler.numba.rules import Builder, Type, Value
from vertexflow.compiler.numba.scalars import NumpyScalar, is_number, is_python_number, is_whole

_CONTAINERS = types.List | types.Set | types.DictType


class ExactContext(cpu.CPUContext):  # type: ignore[misc]
    """Refuses to take a container for one of other items, which Numba does for a dict without a word."""

    def cast(self, builder: Builder, value: Value, source: Type, target: Type) -> Value:
        if isinstance(source, _CONTAINERS) and type(source) is type(target) and _items(source) != _items(target):
            raise Uncompilable(f"a {describe(source)} is given items of another type: keep it to one")
        return super().cast(builder, value, source, target)


def _items(container: Type) -> Type:
    return container.keyvalue_type if isinstance(container, types.DictType) else container.dtype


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
        members = {*members_of(first), *members_of(second)}
        if all(map(is_number, members)):
            return self._unify_numbers(first, second, members)
        if isinstance(first, Routine) and isinstance(second, Routine) and first.function == second.function:
            # A closure may capture a list or a dict before the type of its items is known.
            bound = None if first.bound is None or second.bound is None else self.unify_pairs(first.bound, second.bound)
            return None if bound is None else Routine(first.function, bound)
        if isinstance(first, types.StringLiteral) and isinstance(second, types.StringLiteral):
            return TEXT
        if isinstance(first, types.BaseTuple) and isinstance(second, types.BaseTuple):
            return self._unify_tuples(first, second)
        containers = type(first) is type(second) and isinstance(first, _CONTAINERS)
        if containers and self._unit.dialect is Dialect.PROGRAM:
            return self._unify_containers(first, second)
        unified = typing.BaseContext.unify_pairs(self, first, second)
        return either_of(members) if unified is None and self._unit.dialect is Dialect.PROGRAM else unified

    def _unify_numbers(self, first: Type, second: Type, members: set[Type]) -> Type | None:
        dialect = self._unit.dialect
        if dialect is Dialect.PROGRAM or any(isinstance(member, NumpyScalar) for member in members):
            return either_of(members)
        if dialect is Dialect.KERNEL and len(members) > 1:
            if all(map(is_python_number, members)):
                return INT if members == {INT, BOOL} else either_of(members)
            if not all(map(is_whole, members)) or types.uint64 in members:
                return None
        return typing.BaseContext.unify_pairs(self, first, second)

    def _unify_tuples(self, first: Type, second: Type) -> Type | None:
        classes = {getattr(typ, "instance_class", None) for typ in (first, second)}
        if len(first) != len(second) or len(classes) > 1:
            return None
        members = [self.unify_pairs(*both) for both in zip(first, second, strict=True)]
        return None if None in members else types.BaseTuple.from_types(members, classes.pop())

    def _unify_containers(self, first: Type, second: Type) -> Type | None:
        if not (first.is_precise() and second.is_precise()):
            return first if first.is_precise() else second
        if isinstance(first, types.List):
            item = self._unify_items(first.dtype, second.dtype)
            return None if item is None else types.List(item)
        if isinstance(first, types.Set):
            key = self._unify_keys(first.dtype, second.dtype)
            return None if key is None else types.Set(key)
        key = self._unify_keys(first.key_type, second.key_type)
        value = self._unify_items(first.value_type, second.value_type)
        return None if key is None or value is None else types.DictType(key, value)

    def _unify_items(self, first: Type, second: Type) -> Type | None:
        if first != second:
            self._unit.items.note(first, second)
        return self.unify_pairs(first, second)

    def _unify_keys(self, first: Type, second: Type) -> Type | None:
        key = self._unify_items(keys.unwrapped(first), keys.unwrapped(second))
        return None if key is None else keys.wrapped(key)
