"""Finds the type that compiled code gives a value with a shape, and checks that a value of some type has that shape."""

import enum
from datetime import date, timedelta
from types import NoneType
from typing import NoReturn

import numpy as np
from numba.core import types
from numba.np.numpy_support import from_dtype

from vertexflow.compiler.failures import Uncompilable
from vertexflow.compiler.numba.compilation import Compilation
from vertexflow.compiler.numba.either import EitherType, alternatives_of, either_of
from vertexflow.compiler.numba.native_types import BOOL, FLOAT, INT, OPAQUE, TEXT, SequenceType, describe
from vertexflow.compiler.numba.rules import Type
from vertexflow.compiler.numba.scalars import as_python, is_number, is_whole, machine
from vertexflow.compiler.numba.value_types import (
    TIME_TYPES,
    EnumType,
    FrozenList,
    NamedId,
    RecordType,
    TableType,
    Unknown,
    parts_of,
)
from vertexflow.model import shapes
from vertexflow.model.identity import Id
from vertexflow.model.shapes import NONE, Atom, Choice, Entries, Items, Members, Shape, Tensor, options_of

_PLAIN = {bool: BOOL, int: INT, float: FLOAT, str: TEXT, NoneType: types.none}


def type_of_shape(unit: Compilation, shape: Shape, is_constant: bool = False, widens: bool = True) -> Type:
    """Returns the type of such values. If it `widens`, their numbers are held as the program's containers hold them."""

    def inner(part: Shape) -> Type:
        return type_of_shape(unit, part, is_constant, widens)

    match shape:
        case Atom(cls) if cls is Id:
            return unit.id_type
        case Atom(cls) if issubclass(cls, enum.Enum):
            return EnumType(cls)
        case Atom(cls) if issubclass(cls, date | timedelta):
            return TIME_TYPES[cls]
        case Atom(cls):
            return unit.items.held(_PLAIN[cls]) if widens else _PLAIN[cls]
        case Members(cls, members) if issubclass(cls, tuple):
            return types.BaseTuple.from_types(list(map(inner, members)), cls)
        case Members(cls, members):
            if is_constant and unit.items.is_boxed(cls):
                raise Uncompilable(f"a {cls.__name__} is changed, and is also a constant: use dataclasses.replace()")
            return RecordType(cls, tuple(map(inner, members)), unit.items.is_boxed(cls))
        case Items(cls, item) if cls in (list, tuple):
            return FrozenList(cls, inner(item)) if is_constant or cls is tuple else types.List(inner(item))
        case Items(cls, item):
            return TableType(cls, inner(item), is_constant=is_constant)
        case Entries(cls, key, value):
            return TableType(cls, inner(key), inner(value), shape.factory, is_constant)
        case Tensor(dtype, ndim):
            return types.Array(from_dtype(np.dtype(dtype)), ndim, "C", readonly=is_constant)
    present = [inner(option) for option in shape.options if option != NONE]
    either = present[0] if len(present) == 1 else either_of(present)
    return types.Optional(either) if NONE in shape.options else either


def class_of(typ: Type) -> type | None:
    """Returns the class that a value has in the interpreter, with Python's for NumPy's numbers. An id has none."""
    typ = types.unliteral(typ)
    if is_number(typ):
        typ = as_python(typ)
    for cls, plain in _PLAIN.items():
        if typ == plain:
            return cls
    if isinstance(typ, types.BaseTuple):
        return getattr(typ, "instance_class", tuple)
    if isinstance(typ, types.List):
        return list
    if isinstance(typ, types.Array):
        return np.ndarray
    return getattr(typ, "cls", None)


def option_for(typ: Type, shape: Shape) -> Shape | None:
    """Returns the option of a shape that a value of this type is packed as, or None if it is None and may not be."""
    options, cls = options_of(shape), class_of(typ)
    exact = [option for option in options if getattr(option, "cls", None) is cls]
    if cls is NoneType:
        return next(iter(exact), None)
    return next(iter(exact or [option for option in options if option != NONE]), NONE)


def check_fit(unit: Compilation, typ: Type, shape: Shape, label: str) -> None:
    """Raises unless each value of a type has the shape. An empty container learns from that what it holds.

    The value or a part of it may be None at times, which is then an error when it is packed.
    """

    def check(part: Type, declared: Shape) -> None:
        if isinstance(part, Unknown):
            unit.items.resolve(part, type_of_shape(unit, declared))
            return
        for decided in alternatives_of(part):
            option = option_for(decided, declared)
            if option is None and decided != part:
                continue
            if option == Atom(int) and decided == FLOAT and isinstance(part, EitherType) and unit.items.widens:
                continue  # as every container of ints then has room for floats
            if option is None or not _has_class(unit, decided, option):
                _refuse(unit, decided, declared, label)
            inner = parts_of(decided) if not isinstance(option, Atom | Tensor) else ()
            wanted = shapes.parts_of(option) * (len(inner) if isinstance(option, Items) else 1)
            for pair in zip(inner, wanted, strict=True):
                check(*pair)

    check(typ, shape)


def _has_class(unit: Compilation, typ: Type, shape: Shape) -> bool:
    """Tells whether a value can be packed in a shape that is no choice, if its parts can."""
    typ = types.unliteral(typ)
    match shape:
        case Atom(cls) if cls is Id and unit.id_type == OPAQUE:
            return typ == OPAQUE or isinstance(typ, NamedId)
        case Atom(cls) if cls in (int, Id):
            return is_whole(typ) and machine(typ) != types.uint64
        case Atom(cls) if cls is float:
            return is_number(typ)
        case Tensor(dtype, ndim):
            return isinstance(typ, types.Array) and (typ.dtype, typ.ndim) == (from_dtype(np.dtype(dtype)), ndim)
        case Members(cls, members):
            return not isinstance(typ, FrozenList) and class_of(typ) is cls and len(parts_of(typ)) == len(members)
        case Entries(cls):
            return class_of(typ) is cls and typ.factory is shape.factory
    assert not isinstance(shape, Choice)
    return class_of(typ) is shape.cls


def _refuse(unit: Compilation, typ: Type, shape: Shape, label: str) -> NoReturn:
    advice = "declare the type that it has, or convert it"
    if shape == Atom(str) and typ == OPAQUE:
        unit.items.hold_ids_as_text()
        advice = "declare it as vf.Id"
    elif shape == Atom(int) and is_number(typ):
        unit.items.give_up()  # as wider containers would only put the error off
    elif isinstance(shape, Tensor):
        advice = "name its dtype, as in NDArray[np.float32] or vf.Array[int], or convert it with astype()"
    given = f"an array of {typ.dtype}" if isinstance(typ, types.Array) else describe(typ)
    given = "edges or messages" if isinstance(typ, SequenceType) else given
    raise Uncompilable(f"{label} is given {given} where it declares {shape}: {advice}")
