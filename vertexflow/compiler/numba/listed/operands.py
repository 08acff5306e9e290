"""The kinds of operand that the list's spellings name: which types each accepts, and what it turns them into."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba.core import cgutils, types
from numba.np.numpy_support import from_dtype

from vertexflow.compiler import library
from vertexflow.compiler.numba.either import members_of
from vertexflow.compiler.numba.listed.large_ints import LARGE, as_uint64
from vertexflow.compiler.numba.native_types import (
    BOOL,
    FLOAT,
    INT,
    OPAQUE,
    TEXT,
    MethodType,
    Routine,
    SequenceType,
    ViewType,
)
from vertexflow.compiler.numba.rules import Builder, Context, Rule, Type, Value, cast_rule, identity
from vertexflow.compiler.numba.scalars import (
    NUMPY_BOOL,
    convert_int,
    is_float,
    is_number,
    is_python_number,
    is_whole,
    machine,
)

_DICT_VIEWS = types.DictKeysIterableType | types.DictValuesIterableType | types.DictItemsIterableType
DTYPES = [np.dtype(code) for code in ("?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4", "f8")]


class Kind(NamedTuple):
    accepts: Callable[[Type], bool]
    convert: Callable[[Type], Rule] | None = None
    keywords: tuple[str, ...] = ()  # by which such an operand can be given too


def _of(cls: Any) -> Callable[[Type], bool]:
    return lambda typ: isinstance(typ, cls)


def is_array(typ: Type) -> bool:
    return isinstance(typ, types.Array) and typ.ndim > 0 and is_number(typ.dtype)


def _is_vector(typ: Type) -> bool:
    return is_array(typ) and typ.ndim == 1


def _is_matrix(typ: Type) -> bool:
    return is_array(typ) and typ.ndim == 2


def _is_integer(typ: Type) -> bool:
    members = members_of(typ)
    return members == (types.uint64,) or all(is_whole(m) and m not in (NUMPY_BOOL, types.uint64) for m in members)


def _is_index(typ: Type) -> bool:
    """NumPy takes a bool for a mask, and not for 0 or 1."""
    return _is_integer(typ) and BOOL not in members_of(typ)


def _to_int(typ: Type) -> Rule:
    if isinstance(typ, types.IntegerLiteral):
        return identity(typ)
    return convert_int(typ, INT, library.OVERFLOW)


def _with_ints(typ: Type) -> Rule:
    """Makes a rule that turns a whole number, or each one in a tuple, into Python's int."""
    if not isinstance(typ, types.BaseTuple):
        return _to_int(types.unliteral(typ)) if _is_integer(typ) else identity(types.unliteral(typ))
    rules = [_with_ints(member) for member in typ]
    result = types.Tuple([rule.result for rule in rules])

    def code(context: Context, builder: Builder, values: list[Value]) -> Value:
        members = zip(rules, cgutils.unpack_tuple(builder, values[0], len(rules)), strict=True)
        return context.make_tuple(builder, result, [rule.code(context, builder, [value]) for rule, value in members])

    return Rule(result, code)


def _one_or_tuple(accepts: Callable[[Type], bool]) -> Callable[[Type], bool]:
    return lambda typ: len(typ) > 0 and all(map(accepts, typ)) if isinstance(typ, types.BaseTuple) else accepts(typ)


def _is_basic(typ: Type) -> bool:
    return _is_index(typ) or isinstance(typ, types.SliceType | types.NoneType | types.EllipsisType)


def _is_selector(typ: Type) -> bool:
    return _is_vector(typ) and is_whole(typ.dtype)


def _is_selection(typ: Type) -> bool:
    """Tells whether it is a pair of which one or both are vectors that select, and any other is an int or a slice."""
    parts = list(typ) if isinstance(typ, types.BaseTuple) and len(typ) == 2 else []
    plain = [part for part in parts if not _is_selector(part)]
    return len(plain) < len(parts) and all(_is_index(part) or isinstance(part, types.SliceType) for part in plain)


def named_dtype(typ: Type) -> np.dtype[Any] | None:
    """Returns the dtype that a value such as `float`, `np.int8`, `"int8"` or `array.dtype` names."""
    if isinstance(typ, types.DType):
        return np.dtype(str(typ.dtype)) if is_number(typ.dtype) else None
    name = typ.function if isinstance(typ, Routine) else getattr(typ, "literal_value", None)
    spellings: dict[object, np.dtype[Any]] = {
        spelling: dtype for dtype in DTYPES for spelling in (dtype.type, dtype.name, dtype.str[1:])
    }
    plain = {cls: np.dtype(cls) for cls in (bool, int, float, "int", "float")}
    return (spellings | plain).get(name)


def _to_dtype(typ: Type) -> Rule:
    return Rule(types.DType(from_dtype(named_dtype(typ))), lambda context, builder, values: context.get_dummy_value())


def is_item(typ: Type) -> bool:
    """Tells whether a container can hold it. An iterator cannot leave the stack of the function that made it."""
    if isinstance(typ, types.BaseTuple):
        return not isinstance(typ, types.Literal) and all(map(is_item, typ))
    if isinstance(typ, types.Optional):
        return is_item(typ.type)
    return not isinstance(typ, types.IteratorType | Routine | MethodType)


def is_key(typ: Type) -> bool:
    if isinstance(typ, types.BaseTuple):
        return all(map(is_key, typ))
    members = members_of(typ)
    return all(map(is_number, members)) or members[0] in (OPAQUE, TEXT, types.unicode_type)


def _is_numbers(typ: Type) -> bool:
    """Tells whether `np.array` takes it: a range, or a list or tuple of numbers or of rows of them."""
    is_row = _several(lambda item: is_array(item) or _is_numbers(item))
    return isinstance(typ, types.RangeType) or _several(is_number)(typ) or is_row(typ)


def _is_iterable(typ: Type) -> bool:
    ordered = types.List | types.BaseTuple | types.RangeType | types.DictType | types.IteratorType | SequenceType
    return is_array(typ) or isinstance(typ, ordered | _DICT_VIEWS)


def _several(accepts: Callable[[Type], bool]) -> Callable[[Type], bool]:
    """Makes a test for a list or a tuple of such items."""

    def test(typ: Type) -> bool:
        items = [typ.dtype] if isinstance(typ, types.List) else list(typ) if isinstance(typ, types.BaseTuple) else []
        return bool(items) and all(accepts(member) for item in items for member in members_of(item))

    return test


def _is_string(typ: Type) -> bool:
    return isinstance(typ, types.StringLiteral | types.UnicodeType)


def _is_decided(typ: Type) -> bool:
    return len(members_of(typ)) == 1 and not isinstance(typ, types.Optional)


KINDS = {
    # Single values
    "number": Kind(is_python_number),
    "scalar": Kind(is_number),  # Python's or NumPy's
    "real": Kind(is_number, lambda typ: identity(typ) if is_python_number(typ) else cast_rule(typ, FLOAT)),
    "whole": Kind(is_whole),
    "numpy_scalar": Kind(lambda typ: is_number(typ) and not is_python_number(typ)),
    "numpy_float": Kind(lambda typ: is_float(typ) and not is_python_number(typ)),
    "integer": Kind(_is_integer, _to_int),
    "counter": Kind(lambda typ: types.unliteral(typ) in (INT, BOOL), _to_int),  # as NumPy would multiply the items
    "index": Kind(_is_index, _to_int),
    "bound": Kind(lambda typ: typ == types.none or _is_integer(typ), _with_ints),
    "digits": Kind(
        lambda typ: isinstance(typ, types.IntegerLiteral) and 0 <= typ.literal_value <= 15,
        None,
        ("decimals", "ndigits"),
    ),
    "large": Kind(lambda typ: typ == LARGE, as_uint64),
    "unsigned": Kind(lambda typ: getattr(typ, "dtype", typ) == types.uint64 and (is_number(typ) or is_array(typ))),
    "unsigned_dtype": Kind(lambda typ: str(named_dtype(typ)) == "uint64", _to_dtype, ("dtype",)),
    "flag": Kind(lambda typ: types.unliteral(typ) == BOOL),
    "none": Kind(_of(types.NoneType)),
    "id": Kind(lambda typ: typ == OPAQUE),
    "text": Kind(lambda typ: typ == TEXT or isinstance(typ, types.StringLiteral)),  # of which only a hash is held
    "string": Kind(_is_string),
    "printable": Kind(lambda typ: _is_string(typ) or all(machine(m) in (INT, FLOAT, BOOL) for m in members_of(typ))),
    "value": Kind(_is_decided),
    "single": Kind(lambda typ: _is_decided(typ) and not isinstance(typ, types.Array)),
    "function": Kind(_of(Routine | MethodType)),
    "classes": Kind(_one_or_tuple(lambda typ: isinstance(typ, Routine) and isinstance(typ.function, type))),
    # Containers
    "item": Kind(is_item),
    "key": Kind(is_key),
    "tuple": Kind(_of(types.BaseTuple)),
    "list": Kind(_of(types.List)),
    "set": Kind(_of(types.Set)),
    "dict": Kind(_of(types.DictType)),
    "dict_view": Kind(_of(_DICT_VIEWS)),
    "range": Kind(_of(types.RangeType)),
    "slice": Kind(_of(types.SliceType)),
    "view": Kind(_of(ViewType)),  # a vertex, an edge, the messages and the like
    "iterable": Kind(_is_iterable),  # in a known order, which a set has not
    "iterator": Kind(_of(types.IteratorType)),
    # Arrays
    "array": Kind(is_array),
    "vector": Kind(_is_vector),
    "matrix": Kind(_is_matrix),
    "linear": Kind(lambda typ: _is_vector(typ) or _is_matrix(typ)),
    "square": Kind(_is_matrix),  # which the tests make well conditioned
    "ascending": Kind(_is_vector),  # which the tests sort, as NumPy requires
    "numeric": Kind(lambda typ: is_number(typ) or is_array(typ)),
    "out": Kind(lambda typ: is_array(typ) and typ.mutable, None, ("out",)),
    "out_vector": Kind(lambda typ: _is_vector(typ) and typ.mutable),
    "out_matrix": Kind(lambda typ: _is_matrix(typ) and typ.mutable),
    "mask": Kind(lambda typ: is_array(typ) and typ.dtype == BOOL),
    "indices": Kind(lambda typ: _is_vector(typ) and isinstance(typ.dtype, types.Integer)),
    "subscript": Kind(_one_or_tuple(_is_basic), _with_ints),
    "selection": Kind(_is_selection, _with_ints),
    "numbers": Kind(_is_numbers),
    "arrays": Kind(_several(is_array)),
    "vectors": Kind(_several(_is_vector)),
    "matrices": Kind(_several(_is_matrix)),
    "pair": Kind(lambda typ: isinstance(typ, types.BaseTuple) and len(typ) == 2 and all(map(is_python_number, typ))),
    "two_arrays": Kind(lambda typ: isinstance(typ, types.BaseTuple) and len(typ) == 2 and all(map(is_array, typ))),
    "shape": Kind(_one_or_tuple(_is_index), _with_ints, ("shape",)),
    "axis": Kind(_is_index, _with_ints, ("axis",)),
    "dtype": Kind(lambda typ: named_dtype(typ) is not None, _to_dtype, ("dtype",)),
    "side": Kind(lambda typ: getattr(typ, "literal_value", None) in ("left", "right"), None, ("side",)),
    "stable": Kind(lambda typ: getattr(typ, "literal_value", None) in ("stable", "mergesort")),
    "records": Kind(lambda typ: isinstance(typ, types.Array) and typ.ndim == 1 and isinstance(typ.dtype, types.Record)),
    "record": Kind(_of(types.Record)),
    "field": Kind(_of(types.StringLiteral)),
}
