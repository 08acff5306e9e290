"""Numba types for frames, views, functions, ids and text."""

import itertools
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir as ll
from numba.core import cgutils, types
from numba.core.datamodel import models
from numba.core.imputils import lower_builtin, lower_cast
from numba.core.pythonapi import NativeValue, box, unbox
from numba.core.typing.templates import AbstractTemplate, infer_global, signature
from numba.core.typing.typeof import typeof
from numba.extending import intrinsic, overload_method, register_model
from numba.np.numpy_support import from_dtype

from vertexflow.compiler.failures import Rank, TextHash
from vertexflow.compiler.fingerprint import hash_text
from vertexflow.compiler.frames import Counter, Frame, SequenceView

I64 = ll.IntType(64)
INT, FLOAT, BOOL = types.int64, types.float64, types.boolean
_serial = itertools.count()
_keyed: dict[Any, tuple[int, Any]] = {}  # the types of the unit that is being compiled, with their numbers


class Constant(NamedTuple):
    value: Any


class _Keyed(types.Type):  # type: ignore[misc]
    """A type that is told from others by its key, and keeps a short name for the symbols' sake."""

    def __init__(self, label: str, key: Any) -> None:
        self._key, _ = _keyed.setdefault((type(self), key), (next(_serial), self))
        super().__init__(f"{label}_{self._key}")

    @property
    def key(self) -> Any:
        return self._key


def forget_types() -> None:
    """After a unit. Numba keeps types for ever, and these would keep users' classes, with all that they refer to."""
    for _, typ in _keyed.values():
        for name in ("cls", "members", "function"):
            vars(typ).pop(name, None)
    _keyed.clear()
    SequenceType.item_type = None  # type: ignore[assignment]


class Pointer(_Keyed):
    def __init__(self, dtype: Any) -> None:
        self.item = dtype
        super().__init__("pointer", dtype)


class FrameType(_Keyed):
    def __init__(self, cls: type, members: tuple[tuple[str, Any], ...], moves: bool) -> None:
        self.cls = cls
        self.members = dict(members)  # a type, or a Constant
        self.words = {name: word for word, name in enumerate(self.members, 1)}
        self.moves = moves
        super().__init__(cls.__name__, (cls, members, moves))

    def is_counter(self, name: str) -> bool:
        return isinstance(getattr(self.cls, name, None), Counter)


class ViewType(_Keyed):
    def __init__(self, cls: Any, members: tuple[Any, ...]) -> None:
        self.cls = cls
        self.members = dict(zip(cls.__match_args__, members, strict=True))
        super().__init__(cls.__name__, (cls, members))


class SequenceType(ViewType, types.IterableType):  # type: ignore[misc]
    item_type: Callable[["SequenceType"], Any]  # set by the unit, which can compile `_at`

    @property
    def iterator_type(self) -> Any:
        return CursorType(self, type(self).item_type(self))


class CursorType(types.SimpleIteratorType):  # type: ignore[misc]
    def __init__(self, sequence: SequenceType, item: Any) -> None:
        self.sequence = sequence
        super().__init__(f"cursor_{sequence}", item)


def view_type(cls: type, members: tuple[Any, ...]) -> ViewType:
    return (SequenceType if issubclass(cls, SequenceView) else ViewType)(cls, members)


class Routine(_Keyed):
    """A Python callable that we compile ourselves. If it is `bound`, its value is its first argument."""

    def __init__(self, function: Any, bound: Any = None) -> None:
        self.function = function
        self.bound = bound
        super().__init__("routine", (function, bound))


class MethodType(types.BoundFunction):  # type: ignore[misc]
    """A method of an array or a container in a program. Its value is its owner, whose type a call may refine."""

    def __init__(self, name: str, this: Any) -> None:
        self.typing_key = self.template = name
        self.this = this
        types.Type.__init__(self, f"method {name} of {this}")


class _Single(types.Hashable):  # type: ignore[misc]
    pass


class OpaqueType(_Single):
    """An id that is not a 64-bit integer, held as its rank."""


class TextType(_Single):
    """A string, held as its hash."""

    def unify(self, context: Any, other: Any) -> Any:
        return self if isinstance(other, types.StringLiteral) else None


OPAQUE, TEXT = OpaqueType("id"), TextType("str")


def struct_model(cls: type, members: Callable[[Any], list[tuple[str, Any]]]) -> None:
    @register_model(cls)
    class Model(models.StructModel):  # type: ignore[misc]
        def __init__(self, manager: Any, typ: Any) -> None:
            super().__init__(manager, typ, members(typ))


def primitive_model(cls: type, machine: Callable[[Any], Any]) -> None:
    @register_model(cls)
    class Model(models.PrimitiveModel):  # type: ignore[misc]
        def __init__(self, manager: Any, typ: Any) -> None:
            super().__init__(manager, typ, machine(typ))


register_model(MethodType)(lambda manager, typ: manager[typ.this])
primitive_model(Pointer, lambda typ: I64.as_pointer())
primitive_model(FrameType, lambda typ: I64.as_pointer())
primitive_model(OpaqueType, lambda typ: I64)
struct_model(TextType, lambda typ: [("low", INT), ("high", INT)])
struct_model(ViewType, lambda typ: [(f"m{i}", member) for i, member in enumerate(typ.members.values())])
struct_model(SequenceType, lambda typ: [(f"m{i}", member) for i, member in enumerate(typ.members.values())])
struct_model(CursorType, lambda typ: [("items", typ.sequence), ("count", INT), ("next", types.EphemeralPointer(INT))])
struct_model(Routine, lambda typ: [("bound", BOOL if typ.bound is None else typ.bound)])


def pack(context: Any, builder: Any, typ: Any, values: list[Any]) -> Any:
    packed = context.get_constant_null(typ)
    for position, value in enumerate(values):
        packed = builder.insert_value(packed, value, position)
    return packed


@unbox(FrameType)  # type: ignore[untyped-decorator]
def _unbox_frame(typ: Any, address: Any, c: Any) -> Any:
    return NativeValue(c.builder.inttoptr(c.pyapi.long_as_longlong(address), I64.as_pointer()))


def box_as(cls: type, plain: Any, c: Any) -> Any:
    maker = c.pyapi.unserialize(c.pyapi.serialize_object(cls))
    boxed = c.pyapi.call_function_objargs(maker, [plain])
    c.pyapi.decref(maker)
    c.pyapi.decref(plain)
    return boxed


@box(OpaqueType)  # type: ignore[untyped-decorator]
def _box_opaque(typ: Any, value: Any, c: Any) -> Any:
    return box_as(Rank, c.box(INT, value), c)


@box(TextType)  # type: ignore[untyped-decorator]
def _box_text(typ: Any, value: Any, c: Any) -> Any:
    words = cgutils.pack_array(c.builder, cgutils.unpack_tuple(c.builder, value, 2))
    return box_as(TextHash, c.box(types.UniTuple(INT, 2), words), c)


@lower_cast(types.StringLiteral, TextType)  # type: ignore[untyped-decorator]
def _literal_text(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    return pack(context, builder, TEXT, [I64(word) for word in hash_text(source.literal_value)])


def same_text(builder: Any, a: Any, b: Any) -> Any:
    low, high = (builder.icmp_signed("==", *(builder.extract_value(x, i) for x in (a, b))) for i in range(2))
    return builder.and_(low, high)


# Numba's own dicts and sets look these two up in its registry.
@infer_global(operator.eq)
class _Equality(AbstractTemplate):  # type: ignore[misc]
    def generic(self, arguments: Any, keywords: Any) -> Any:
        alike = isinstance(arguments[0], _Single) and arguments[0] == arguments[1]
        return signature(BOOL, *arguments) if alike else None


@intrinsic  # type: ignore[untyped-decorator]
def _first_word(context: Any, typ: Any) -> Any:
    return INT(typ), lambda c, b, s, values: values[0] if typ == OPAQUE else b.extract_value(values[0], 0)


overload_method(_Single, "__hash__")(lambda value: lambda value: _first_word(value))
lower_builtin(operator.eq, OpaqueType, OpaqueType)(lambda c, b, s, values: b.icmp_signed("==", *values))
lower_builtin(operator.eq, TextType, TextType)(lambda c, b, s, values: same_text(b, *values))


@lower_cast(types.BaseNamedTuple, types.BaseNamedTuple)  # type: ignore[untyped-decorator]
def _widen_members(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    casts = zip(cgutils.unpack_tuple(builder, value), source, target, strict=True)
    return context.make_tuple(builder, target, [context.cast(builder, *cast) for cast in casts])


def type_of_argument(value: Any) -> Any:
    if isinstance(value, Frame):
        members = tuple((name, _type_of_member(member)) for name, member in value.members())
        return FrameType(type(value), members, value.moves)
    if isinstance(value, np.ndarray):  # one version serves read-only arrays too
        return types.Array(from_dtype(value.dtype), value.ndim, "C" if value.flags.c_contiguous else "A")
    if isinstance(value, tuple):
        return types.BaseTuple.from_types(list(map(type_of_argument, value)), type(value))
    return typeof(value)


def _type_of_member(member: Any) -> Any:
    if isinstance(member, np.ndarray):
        return Pointer(from_dtype(member.dtype))
    if isinstance(member, Frame):
        return type_of_argument(member)
    return INT if type(member) is int else Constant(member)


def describe(typ: Any) -> str:
    """A type as a Python programmer would name it."""
    typ = types.unliteral(typ)
    if isinstance(typ, FrameType | ViewType):
        return str(typ.cls.__name__)
    if isinstance(typ, types.Optional):
        return f"{describe(typ.type)} | None"
    if hasattr(typ, "members"):
        return " | ".join(map(describe, typ.members))
    if isinstance(typ, types.BaseTuple):
        return str(getattr(typ, "instance_class", tuple).__name__)
    names = {types.Array: "array", types.List: "list", types.DictType: "dict", types.Set: "set"}
    plain = {INT: "int", FLOAT: "float", BOOL: "bool", types.none: "None", types.unicode_type: "str"}
    found = [name for cls, name in {**names, Routine: "function"}.items() if isinstance(typ, cls)]
    return found[0] if found else plain.get(typ, str(typ))
