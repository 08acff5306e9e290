"""Supplies the rules that read and set the attributes of frames, views, named tuples and modules."""

import inspect
import types as pytypes

from numba.core import types

from vertexflow.compiler import library
from vertexflow.compiler.dialects import Dialect
from vertexflow.compiler.failures import Uncompilable
from vertexflow.compiler.frames import NativeColumn, SequenceView, View
from vertexflow.compiler.numba.compilation import Compilation
from vertexflow.compiler.numba.frame_access import load_member, member_address
from vertexflow.compiler.numba.native_types import INT, Constant, FrameType, Routine, ViewType, pack
from vertexflow.compiler.numba.rules import Builder, Context, Rule, Type, Value, keep, member_rule

_ABSENT = object()


def get_attribute(unit: Compilation, owner: Type, name: str) -> Rule | None:
    """Returns the rule for `owner.name`, or None if this module has none for such an owner."""
    in_program = unit.dialect is Dialect.PROGRAM
    if isinstance(owner, types.Optional) and isinstance(owner.type, ViewType | types.BaseNamedTuple):
        return unit.call(unit.written("x", f"present(x).{name}"), (owner,))
    if isinstance(owner, Routine) and isinstance(owner.function, type) and hasattr(owner.function, name):
        return unit.constant(getattr(owner.function, name))
    if isinstance(owner, types.List) and name == "sort" and not in_program and owner.is_precise():
        return bound_rule(library.sort_in_place, owner)
    if isinstance(owner, types.Module):
        return unit.constant(getattr(owner.pymod, name)) if in_program else None
    if isinstance(owner, types.BaseNamedTuple):
        if name in owner.fields:
            position = owner.fields.index(name)
            return member_rule(owner[position], position)
        return class_attribute(unit, owner, owner.instance_class, name)
    if isinstance(owner, FrameType | ViewType):
        if name in owner.members:
            return _member(unit, owner, name)
        return class_attribute(unit, owner, owner.cls, name)
    return None


def set_attribute(unit: Compilation, owner: Type, name: str, given: Type) -> Rule | None:
    """Returns the rule for `owner.name = value`, which sets a frame's counter or calls the setter of a view."""
    if isinstance(owner, FrameType):
        assert owner.is_counter(name), name

        def code(context: Context, builder: Builder, values: list[Value]) -> None:
            address = member_address(builder, owner, values[0], name)
            builder.store(context.cast(builder, values[1], given, INT), address)

        return Rule(types.none, code)
    if isinstance(owner, ViewType):
        found = inspect.getattr_static(owner.cls, name, None)
        if not (isinstance(found, property) and found.fset):
            raise Uncompilable(owner.cls.unknown(name), mistake=True)
        return unit.call(found.fset, (owner, given))
    return None


def bound_rule(function: object, owner: Type) -> Rule:
    """Makes a rule that binds a function to its operand, as reading a method does."""
    typ = Routine(function, owner)
    return Rule(typ, lambda c, builder, values: keep(c, builder, typ, pack(c, builder, typ, [values[0]])))


def _member(unit: Compilation, owner: FrameType | ViewType, name: str) -> Rule:
    member = owner.members[name]
    if isinstance(member, Constant):
        return unit.constant(member.value)
    if isinstance(owner, FrameType):
        return Rule(member, lambda context, builder, values: load_member(builder, owner, values[0], name))
    return member_rule(member, list(owner.members).index(name))


def class_attribute(unit: Compilation, owner: Type, cls: type, name: str) -> Rule | None:
    """Returns the rule that reads a property, a method or a constant of the owner's class, if it has that itself."""
    found = inspect.getattr_static(cls, name, _ABSENT)
    if issubclass(cls, NativeColumn) and name == "check":  # which has a rule, whatever a subclass does in Python
        return bound_rule(NativeColumn.check, owner)
    if isinstance(found, property):
        return unit.call(found.fget, (owner,))
    if isinstance(found, pytypes.FunctionType) and not name.startswith("_replace"):
        return bound_rule(found, owner)
    if found is _ABSENT and issubclass(cls, View) and not (cls.stands_in or issubclass(cls, SequenceView)):
        raise Uncompilable(cls.unknown(name), mistake=True)
    if found is _ABSENT or isinstance(found, pytypes.FunctionType | pytypes.MethodDescriptorType):
        return None
    return unit.constant(getattr(cls, name))
