"""Turns a program's value into one of a wider type, as when a variable is given both."""

from numba.core import cgutils, cpu, types

from vertexflow.compiler.failures import Uncompilable
from vertexflow.compiler.numba.blocks import EntryBlock, ListBlock, new_record, record_members
from vertexflow.compiler.numba.compilation import compilation_of
from vertexflow.compiler.numba.either import EitherType, for_each_alternative
from vertexflow.compiler.numba.native_types import INT, OPAQUE, TEXT, SequenceType, cast_members, describe
from vertexflow.compiler.numba.rules import Builder, Type, Value, keep, owned_as
from vertexflow.compiler.numba.value_types import (
    FrozenList,
    NamedId,
    RecordType,
    TableType,
    has_identity,
    is_container,
    parts_of,
)

_NUMBAS_TABLES = types.Set | types.DictType  # which only kernels use


def _present(typ: Type) -> Type:
    return typ.type if isinstance(typ, types.Optional) else typ


def _is_struct(typ: Type) -> bool:
    return isinstance(typ, types.BaseTuple | RecordType) and not has_identity(typ)


def needs_copy(source: Type, target: Type, is_fresh: bool = False) -> bool:
    """Tells whether a conversion makes a new value. A container that can be changed is copied only if it `is_fresh`."""
    source, target = _present(source), _present(target)
    if source == target:
        return False
    if _is_struct(source) and _is_struct(target):
        return any(map(needs_copy, parts_of(source), parts_of(target)))
    if is_container(source) and is_container(target):
        return parts_of(source) != parts_of(target) and (is_fresh or not has_identity(source))
    if isinstance(source, NamedId):
        return bool(target == TEXT)
    return isinstance(source, types.BaseTuple | SequenceType) and is_container(target)


def keeps_identity(source: Type, target: Type) -> bool:
    """Tells whether a conversion leaves all that can be changed as it is."""
    source, target = _present(source), _present(target)
    if has_identity(source):
        return parts_of(source) == parts_of(target) or isinstance(target, EitherType)
    if isinstance(source, types.BaseTuple) and isinstance(target, FrozenList):
        return all(keeps_identity(member, target.item) for member in source)
    return all(map(keeps_identity, parts_of(source), parts_of(target)))


class ExactContext(cpu.CPUContext):  # type: ignore[misc]
    """Adds the conversions of a program's values, and refuses to take a container for one of other items."""

    copies = staticmethod(needs_copy)

    def cast(self, builder: Builder, value: Value, source: Type, target: Type) -> Value:
        """Converts a value without a change in what it refers to."""
        if source == target:
            return value
        if isinstance(source, NamedId) and target == OPAQUE:
            return builder.extract_value(value, 0)
        if isinstance(source, RecordType) and isinstance(target, RecordType) and not source.is_boxed:
            casts = zip(record_members(self, builder, source, value), source.parts, target.parts, strict=True)
            return new_record(self, builder, target, [self.cast(builder, *cast) for cast in casts])
        if isinstance(source, types.BaseNamedTuple) and isinstance(target, types.BaseTuple):
            return cast_members(self, builder, source, target, value)
        if is_container(source) and is_container(target) and parts_of(source) == parts_of(target):
            return value
        are_numbas_tables = isinstance(source, _NUMBAS_TABLES) and type(source) is type(target)
        to_container = is_container(target) and not isinstance(source, types.Optional) and source != types._undef_var
        if to_container or (are_numbas_tables and _items(source) != _items(target)):
            compilation_of(self).items.note(source, target)
            raise Uncompilable(f"a {describe(source)} is given items of another type: keep it to one")
        return super().cast(builder, value, source, target)

    def copy_as(self, builder: Builder, value: Value, source: Type, target: Type) -> Value:
        """Returns a new reference to a borrowed value as another type. A container is copied if its items change."""
        if not needs_copy(source, target, is_fresh=True):
            return keep(self, builder, target, self.cast(builder, value, source, target))
        if isinstance(source, types.Optional) or isinstance(target, types.Optional):
            return self._copy_if_present(builder, value, source, target)
        if isinstance(source, NamedId):
            look_up = compilation_of(self).call(source.texts.cls.at, (source.texts, INT))
            return look_up.code(self, builder, [builder.extract_value(value, member) for member in (1, 2)])
        if isinstance(source, SequenceType):
            listed = compilation_of(self).call(source.cls._as_container, (source,))
            return owned_as(self, builder, listed.code(self, builder, [value]), listed.result, target, is_fresh=True)
        if _is_struct(target):
            members = zip(record_members(self, builder, source, value), parts_of(source), parts_of(target), strict=True)
            return new_record(self, builder, target, [self._part_as(builder, *member) for member in members])
        if isinstance(target, TableType):
            return self._copy_table(builder, value, source, target)
        return self._copy_list(builder, value, source, target)

    def _part_as(self, builder: Builder, value: Value, source: Type, target: Type) -> Value:
        return owned_as(self, builder, keep(self, builder, source, value), source, target)

    def _copy_if_present(self, builder: Builder, value: Value, source: Type, target: Type) -> Value:
        result, present = cgutils.alloca_once_value(builder, self.get_constant_null(target)), _present(target)

        def copy(typ: Type, item: Value) -> None:
            if typ != types.none:
                builder.store(self.cast(builder, self.copy_as(builder, item, typ, present), present, target), result)

        for_each_alternative(self, builder, source, value, copy)
        return builder.load(result)

    def _copy_list(self, builder: Builder, value: Value, source: Type, target: Type) -> Value:
        (item,), copy = parts_of(target), getattr(target, "thawed", target)
        if isinstance(source, types.BaseTuple):
            block = ListBlock.empty(self, builder, copy, len(source))
            for member, typ in zip(record_members(self, builder, source, value), source, strict=True):
                block.adopt(self._part_as(builder, member, typ, item))
            return block.value
        original = ListBlock(self, builder, getattr(source, "thawed", source), value)
        block = ListBlock.empty(self, builder, copy, original.capacity)
        with original.each() as found:
            block.adopt(self._part_as(builder, found, original.dtype, item))
        return block.value

    def _copy_table(self, builder: Builder, value: Value, source: TableType, target: TableType) -> Value:
        original = EntryBlock(self, builder, source, value)
        block = EntryBlock.empty(self, builder, target, original.capacity)
        with original.each_entry() as (key, item):
            key = self._part_as(builder, key, source.keys, target.keys)
            block.adopt_entry(key, self._part_as(builder, item, source.values, target.values))
        return block.value


def _items(container: Type) -> Type:
    return container.keyvalue_type if isinstance(container, types.DictType) else container.dtype
