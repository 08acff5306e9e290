"""Defines Numba types for frames, views, functions and ids, and how their values lie in memory."""

import itertools
import operator
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, TypeAlias

from llvmlite import ir as ll
from numba.core import cgutils, pythonapi, types, typing
from numba.core.datamodel import models
from numba.core.imputils import lower_builtin
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, overload_method, register_model

from vertexflow.compiler.failures import Rank
from vertexflow.compiler.frames import FIRST_MEMBER_WORD, Counter, Frame, SequenceView, View
from vertexflow.compiler.numba.rules import Builder, Context, Type, Value

BoxContext: TypeAlias = pythonapi._BoxContext  # what Numba gives code that makes a Python object of a value
UnboxContext: TypeAlias = pythonapi._UnboxContext

I64 = ll.IntType(64)
INT, FLOAT, BOOL, TEXT = types.int64, types.float64, types.boolean, types.unicode_type
UNKNOWN_NAME = re.compile(r"unknown_\d+")  # in the name of any type that holds a `value_types.Unknown`
_serial_numbers = itertools.count()
_numbered: dict[object, tuple[int, "NumberedType"]] = {}  # the types of the unit that is being compiled


class Constant(NamedTuple):
    """Stands where a type is expected for a value that is known while the code is compiled."""

    value: Any


class NumberedType(types.Type):  # type: ignore[misc]
    """Types with equal `parts` get one number, which tells them from others and keeps the names of symbols short."""

    def __init__(self, label: str, parts: object, inner: Iterable[Type | None] = ()) -> None:
        self._number, _ = _numbered.setdefault((type(self), parts), (next(_serial_numbers), self))
        super().__init__(" ".join([f"{label}_{self._number}", *UNKNOWN_NAME.findall(" ".join(map(str, inner)))]))

    @property
    def key(self) -> int:
        return self._number


def forget_types() -> None:
    """Empties the types of a finished unit. Numba keeps types for ever, and these would keep users' classes alive."""
    for _, typ in _numbered.values():
        for name in ("cls", "members", "function", "factory"):
            typ.__dict__.pop(name, None)
    _numbered.clear()
    SequenceType.find_item_type = None


class Pointer(NumberedType):
    """An array in a frame has this type. Its value is the address of the first item."""

    def __init__(self, item: Type) -> None:
        self.item = item
        super().__init__("pointer", item)


class FrameType(NumberedType):
    """A `Frame` has this type. Its value is the address of the frame's table of words."""

    def __init__(self, cls: type[Frame], members: tuple[tuple[str, Type | Constant], ...], grows: bool) -> None:
        self.cls = cls
        self.members: dict[str, Type] = dict(members)  # a type, or a Constant
        self.words = {name: word for word, name in enumerate(self.members, FIRST_MEMBER_WORD)}
        self.address_word = FIRST_MEMBER_WORD + len(self.members)  # the last, which holds the table's own address
        self.grows = grows
        super().__init__(cls.__name__, (cls, members, grows))

    def is_counter(self, name: str) -> bool:
        return isinstance(getattr(self.cls, name, None), Counter)


class ViewType(NumberedType):
    """A `View` has this type. Its value is a struct of the view's members."""

    def __init__(self, cls: type[View], members: tuple[Type, ...]) -> None:
        self.cls = cls
        self.members = dict(zip(cls.__match_args__, members, strict=True))
        super().__init__(cls.__name__, (cls, members))


class SequenceType(ViewType, types.IterableType):  # type: ignore[misc]
    """A `SequenceView` has this type, so that Numba lets a loop go over it."""

    cls: type[SequenceView]
    # Numba asks the type alone for its items, but only a unit can compile `_at` to find out. So the unit sets this.
    find_item_type: ClassVar[Callable[["SequenceType"], Type] | None] = None

    @property
    def iterator_type(self) -> "CursorType":
        assert SequenceType.find_item_type is not None
        return CursorType(self, SequenceType.find_item_type(self))


class CursorType(types.SimpleIteratorType):  # type: ignore[misc]
    """An iterator over a `SequenceView` has this type. It holds the view, its length and the next position."""

    def __init__(self, sequence: SequenceType, item: Type) -> None:
        self.sequence = sequence
        super().__init__(f"cursor_{sequence}", item)


def view_type(cls: type[View], members: tuple[Type, ...]) -> ViewType:
    """Returns the type of a view of this class whose members have these types."""
    return SequenceType(cls, members) if issubclass(cls, SequenceView) else ViewType(cls, members)


class Routine(NumberedType):
    """A Python callable that we compile ourselves has this type. If it is `bound`, its value is its first argument."""

    def __init__(self, function: object, bound: Type | None = None) -> None:
        self.function = function
        self.bound = bound
        super().__init__("routine", (function, bound), [bound])


class MethodType(types.BoundFunction):  # type: ignore[misc]
    """A method of a program's array or container has this type. Its value is its owner, which a call may refine."""

    def __init__(self, name: str, this: Type) -> None:
        self.typing_key = self.template = name
        self.this = this
        types.Type.__init__(self, f"method {name} of {this}")


class OpaqueType(types.Hashable):  # type: ignore[misc]
    """An id that is not a 64-bit integer is held as its rank."""


OPAQUE = OpaqueType("id")


def describe(typ: Type) -> str:
    """Returns the name that a Python programmer would give a type."""
    typ = types.unliteral(typ)
    if isinstance(typ, types.List):
        return f"list[{describe(typ.dtype)}]"
    if spelling := getattr(typ, "spelling", None):
        return str(spelling)
    if isinstance(typ, FrameType | ViewType):
        return typ.cls.__name__
    if isinstance(typ, types.Optional):
        return f"{describe(typ.type)} | None"
    if hasattr(typ, "members"):  # an `EitherType`
        return " | ".join(map(describe, typ.members))
    if isinstance(typ, types.BaseTuple):
        return str(getattr(typ, "instance_class", tuple).__name__)
    classes = {types.Array: "array", types.DictType: "dict", types.Set: "set", Routine: "function"}
    for cls, name in classes.items():
        if isinstance(typ, cls):
            return name
    plain = {INT: "int", FLOAT: "float", BOOL: "bool", types.none: "None", TEXT: "str"}
    return plain.get(typ, str(typ))


# How values lie in memory


def struct_model(cls: type, members: Callable[[Type], list[tuple[str, Type]]]) -> None:
    """Tells Numba that each type of this class is a struct, whose named members `members(typ)` lists."""
    register_model(cls)(lambda manager, typ: models.StructModel(manager, typ, members(typ)))


def primitive_model(cls: type, machine: Callable[[Type], ll.Type]) -> None:
    """Tells Numba that each type of this class is the single LLVM type `machine(typ)`."""
    register_model(cls)(lambda manager, typ: models.PrimitiveModel(manager, typ, machine(typ)))


def _members_of_view(typ: ViewType) -> list[tuple[str, Type]]:
    return [(f"m{position}", member) for position, member in enumerate(typ.members.values())]


register_model(MethodType)(lambda manager, typ: manager[typ.this])
primitive_model(Pointer, lambda typ: I64.as_pointer())
primitive_model(FrameType, lambda typ: I64.as_pointer())
primitive_model(OpaqueType, lambda typ: I64)
struct_model(ViewType, _members_of_view)
struct_model(SequenceType, _members_of_view)
struct_model(CursorType, lambda typ: [("items", typ.sequence), ("count", INT), ("next", types.EphemeralPointer(INT))])
struct_model(Routine, lambda typ: [("bound", BOOL if typ.bound is None else typ.bound)])


def pack(context: Context, builder: Builder, typ: Type, values: Sequence[Value]) -> Value:
    """Emits a struct of this type with these members. It takes no new references to them."""
    packed = context.get_constant_null(typ)
    for position, value in enumerate(values):
        packed = builder.insert_value(packed, value, position)
    return packed


# How values pass between Python and compiled code, and from one type to another


def box_as(cls: Callable[..., object], plain: Value, boxer: BoxContext) -> Value:
    """Emits the Python call `cls(plain)`, and drops the reference to `plain`."""
    python = boxer.pyapi
    maker = python.unserialize(python.serialize_object(cls))
    boxed = python.call_function_objargs(maker, [plain])
    python.decref(maker)
    python.decref(plain)
    return boxed


def _unbox_frame(typ: FrameType, address: Value, unboxer: UnboxContext) -> pythonapi.NativeValue:
    return pythonapi.NativeValue(unboxer.builder.inttoptr(unboxer.pyapi.long_as_longlong(address), I64.as_pointer()))


def _box_opaque(typ: OpaqueType, value: Value, boxer: BoxContext) -> Value:
    return box_as(Rank, boxer.box(INT, value), boxer)


def cast_members(context: Context, builder: Builder, source: Type, target: Type, value: Value) -> Value:
    """Emits a tuple of the type `target`, by casting each member of one of the type `source`."""
    casts = zip(cgutils.unpack_tuple(builder, value), source, target, strict=True)
    return context.make_tuple(builder, target, [context.cast(builder, *cast) for cast in casts])


pythonapi.unbox(FrameType)(_unbox_frame)
pythonapi.box(OpaqueType)(_box_opaque)


# Equality and hashes of ids, which the dicts and sets of a kernel look up in Numba's registry


@infer_global(operator.eq)
class _Equality(AbstractTemplate):  # type: ignore[misc]
    def generic(self, arguments: Sequence[Type], keywords: Mapping[str, Type]) -> typing.Signature | None:
        return typing.signature(BOOL, *arguments) if arguments[0] == arguments[1] == OPAQUE else None


@intrinsic  # type: ignore[untyped-decorator]
def _rank(typing_context: typing.BaseContext, typ: Type) -> tuple[typing.Signature, Callable[..., Value]]:
    return INT(typ), lambda context, builder, signature, values: values[0]


overload_method(OpaqueType, "__hash__")(lambda value: lambda value: _rank(value))
lower_builtin(operator.eq, OpaqueType, OpaqueType)(lambda c, builder, _, values: builder.icmp_signed("==", *values))
