"""The kinds of operand that the list's spellings name: which types each accepts, and what it turns them into."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from types import UnionType
from typing import NamedTuple

import numpy as np
from numba.core import cgutils, types
from numba.np.numpy_support import from_dtype

from vertexflow.compiler import library
from vertexflow.compiler.numba.digests import is_key
from vertexflow.compiler.numba.either import members_of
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
    NUMPY_FLOAT,
    convert_int,
    is_float,
    is_number,
    is_python_number,
    is_whole,
    machine,
)
from vertexflow.compiler.numba.value_types import (
    DATE,
    DATETIME,
    TIMEDELTA,
    WIDE,
    FrozenList,
    TablePart,
    TableType,
    TimeType,
    is_dict,
    is_table,
    parts_of,
)
from vertexflow.compiler.numba.wide_ints import narrowed

# These are all the dtypes that compile.
DTYPES = [np.dtype(code) for code in ("?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4", "f8")]
_MOST_DIGITS = 15  # to round to; a float holds any decimal of so many digits


class OperandKind(NamedTuple):
    """What a name such as `vector` stands for in a spelling."""

    accepts: Callable[[Type], bool]
    convert: Callable[[Type], Rule] | None = None  # makes the rule that an operand passes before the entry's code
    keywords: tuple[str, ...] = ()  # by which such an operand can be given too

    def conversion(self, typ: Type) -> Rule | None:
        """Returns the rule that converts an operand of this type, or None if it is taken as it is."""
        return self.convert(typ) if self.convert else None


def _of(cls: type | UnionType) -> Callable[[Type], bool]:
    """Makes a test for the instances of one of Numba's classes of type, or of a union of them."""
    return lambda typ: isinstance(typ, cls)


def is_array(typ: Type) -> bool:
    """Tells whether a type is that of an array of numbers with at least one dimension."""
    return isinstance(typ, types.Array) and typ.ndim > 0 and is_number(typ.dtype)


def _is_vector(typ: Type) -> bool:
    return is_array(typ) and typ.ndim == 1


def _is_matrix(typ: Type) -> bool:
    return is_array(typ) and typ.ndim == 2


def _is_integer(typ: Type) -> bool:
    """Tells whether a value can count or index: NumPy's bool cannot, nor what is only sometimes a uint64."""
    members = members_of(typ)
    return members == (types.uint64,) or all(is_whole(m) and m not in (NUMPY_BOOL, types.uint64) for m in members)


def _is_index(typ: Type) -> bool:
    """Tells whether a value is an integer and no bool, which NumPy would take for a mask and not for 0 or 1."""
    return _is_integer(typ) and BOOL not in members_of(typ)


def _to_int(typ: Type) -> Rule:
    if isinstance(typ, types.IntegerLiteral):
        return identity(typ)
    return convert_int(typ, INT, library.OVERFLOW)


def _with_ints(typ: Type) -> Rule:
    """Makes a rule that turns a whole number, or each one in a tuple, into Python's int."""
    if isinstance(typ, types.BaseTuple):
        rules = [_with_ints(member) for member in typ]
        return memberwise(rules, types.Tuple([rule.result for rule in rules]))
    return _to_int(types.unliteral(typ)) if _is_integer(typ) else identity(types.unliteral(typ))


def memberwise(rules: Sequence[Rule], result: Type) -> Rule:
    """Makes a rule that passes each member of a tuple through its own rule, and returns a tuple of type `result`."""

    def code(context: Context, builder: Builder, values: list[Value]) -> Value:
        members = zip(rules, cgutils.unpack_tuple(builder, values[0], len(rules)), strict=True)
        return context.make_tuple(builder, result, [rule.code(context, builder, [value]) for rule, value in members])

    return Rule(result, code)


def _one_or_tuple(accepts: Callable[[Type], bool]) -> Callable[[Type], bool]:
    """Makes a test for one such value, or a tuple of one or more."""
    return lambda typ: len(typ) > 0 and all(map(accepts, typ)) if isinstance(typ, types.BaseTuple) else accepts(typ)


def _pair_of(accepts: Callable[[Type], bool]) -> Callable[[Type], bool]:
    return lambda typ: isinstance(typ, types.BaseTuple) and len(typ) == 2 and all(map(accepts, typ))


def _is_basic(typ: Type) -> bool:
    """Tells whether indexing by such a value gives a view or an item, as NumPy's basic indexing does."""
    return _is_index(typ) or isinstance(typ, types.SliceType | types.NoneType | types.EllipsisType)


def _is_selector(typ: Type) -> bool:
    """Tells whether a value is a vector of indices or a mask of one dimension."""
    return _is_vector(typ) and is_whole(typ.dtype)


def _is_selection(typ: Type) -> bool:
    """Tells whether an index is a pair in which one or both are selectors, and any other is an int or a slice."""
    parts = list(typ) if isinstance(typ, types.BaseTuple) and len(typ) == 2 else []
    plain = [part for part in parts if not _is_selector(part)]
    return len(plain) < len(parts) and all(_is_index(part) or isinstance(part, types.SliceType) for part in plain)


def named_dtype(typ: Type) -> np.dtype[np.generic] | None:
    """Returns the dtype that a value such as `float`, `np.int8`, `"int8"` or `array.dtype` names."""
    if isinstance(typ, types.DType):
        return np.dtype(str(typ.dtype)) if is_number(typ.dtype) else None
    name = typ.function if isinstance(typ, Routine) else getattr(typ, "literal_value", None)
    spellings: dict[object, np.dtype[np.generic]] = {
        spelling: dtype for dtype in DTYPES for spelling in (dtype.type, dtype.name, dtype.str[1:])
    }
    plain = {cls: np.dtype(cls) for cls in (bool, int, float, "int", "float")}
    return (spellings | plain).get(name)


def _to_dtype(typ: Type) -> Rule:
    """Makes a rule that turns any way of naming a dtype into Numba's `DType`, which has no value at run time."""
    return Rule(types.DType(from_dtype(named_dtype(typ))), lambda context, builder, values: context.get_dummy_value())


def is_item(typ: Type) -> bool:
    """Tells whether a container can hold such a value. An iterator cannot leave the function that made it."""
    if isinstance(typ, types.BaseTuple):
        return not isinstance(typ, types.Literal) and all(map(is_item, typ))
    if isinstance(typ, types.Optional):
        return is_item(typ.type)
    return not isinstance(typ, types.IteratorType | Routine | MethodType)


def _is_numbers(typ: Type) -> bool:
    """Tells whether `np.array` takes such a value: a range, or a list or tuple of numbers or of rows of them."""
    is_row = _several(lambda item: is_array(item) or _is_numbers(item))
    return isinstance(typ, types.RangeType) or _several(is_number)(typ) or is_row(typ)


def _is_iterable(typ: Type) -> bool:
    containers = types.List | FrozenList | TableType | TablePart | types.BaseTuple | types.RangeType | SequenceType
    return is_array(typ) or _is_text(typ) or isinstance(typ, containers | types.IteratorType)


def item_types_of(typ: Type) -> list[Type]:
    """Returns the types of a tuple's members, or the one type of a list's items. Any other type has none."""
    if isinstance(typ, types.List):
        return [typ.dtype]
    return list(typ) if isinstance(typ, types.BaseTuple) else []


def _several(accepts: Callable[[Type], bool]) -> Callable[[Type], bool]:
    """Makes a test for a list or a tuple of such items."""

    def test(typ: Type) -> bool:
        items = item_types_of(typ)
        return bool(items) and all(accepts(member) for item in items for member in members_of(item))

    return test


def _to_real(typ: Type) -> Rule:
    """Makes a rule that turns NumPy's scalars into Python's float, as the functions of `math` do."""
    return identity(typ) if is_python_number(typ) else cast_rule(typ, FLOAT)


def _is_text(typ: Type) -> bool:
    return isinstance(typ, types.StringLiteral | types.UnicodeType)


def _as(wanted: Type) -> Callable[[Type], Rule]:
    return lambda typ: cast_rule(typ, wanted)


def _is_long_tuple(typ: Type) -> bool:
    return isinstance(typ, FrozenList) and typ.cls is tuple


def _is_exact(typ: Type) -> bool:
    return types.unliteral(typ) in (INT, BOOL, WIDE)


def _is_shown(typ: Type) -> bool:
    """Tells whether the interpreter can be given such a value as it would hold it, to turn it into text."""
    if isinstance(typ, types.BaseAnonymousTuple | types.List | FrozenList):
        return all(is_python_number(part) or _is_text(part) for part in parts_of(typ))
    return is_number(typ) or _is_text(typ) or isinstance(typ, TimeType | types.NoneType) or typ == WIDE


def _is_decided(typ: Type) -> bool:
    """Tells whether a value has one type, which is known before the program runs."""
    return len(members_of(typ)) == 1 and not isinstance(typ, types.Optional)


KINDS = {
    # Single values
    "number": OperandKind(is_python_number),  # Python's bool, int or float
    "scalar": OperandKind(is_number),  # Python's or NumPy's
    "real": OperandKind(is_number, _to_real),
    "whole": OperandKind(is_whole),  # any integer or bool
    "numpy_scalar": OperandKind(lambda typ: is_number(typ) and not is_python_number(typ)),
    "numpy_float": OperandKind(lambda typ: is_float(typ) and not is_python_number(typ)),
    "integer": OperandKind(_is_integer, _to_int),
    # This must be Python's own int: in `count * list`, one of NumPy's would multiply the items.
    "counter": OperandKind(lambda typ: types.unliteral(typ) in (INT, BOOL), _to_int),
    "index": OperandKind(_is_index, _to_int),
    "bound": OperandKind(lambda typ: typ == types.none or _is_integer(typ), _with_ints),  # of a slice
    "digits": OperandKind(
        lambda typ: isinstance(typ, types.IntegerLiteral) and 0 <= typ.literal_value <= _MOST_DIGITS,
        keywords=("decimals", "ndigits"),
    ),
    "wide": OperandKind(lambda typ: typ == WIDE),  # an int that may have left 64 bits
    "exact": OperandKind(_is_exact, _as(WIDE)),  # any of Python's ints, as a wide one
    "large": OperandKind(lambda typ: typ == WIDE, lambda typ: narrowed(types.uint64)),  # beside a uint64
    "fraction": OperandKind(lambda typ: typ == FLOAT),
    "unsigned": OperandKind(
        lambda typ: getattr(typ, "dtype", typ) == types.uint64 and (is_number(typ) or is_array(typ))
    ),
    "unsigned_scalar": OperandKind(lambda typ: typ == types.uint64),
    "unsigned_dtype": OperandKind(lambda typ: str(named_dtype(typ)) == "uint64", _to_dtype, keywords=("dtype",)),
    "flag": OperandKind(lambda typ: types.unliteral(typ) == BOOL),
    "none": OperandKind(_of(types.NoneType)),
    "id": OperandKind(lambda typ: typ == OPAQUE),  # one that is no integer
    "text": OperandKind(_is_text, _as(TEXT), keywords=("sep",)),
    "texts": OperandKind(lambda typ: isinstance(typ, types.BaseTuple) and all(map(_is_text, typ))),  # a tuple of them
    "words": OperandKind(_is_iterable),  # an iterable, which the tests fill with text
    "digits_text": OperandKind(_is_text, _as(TEXT)),  # which the tests fill with numbers
    "specification": OperandKind(_is_text, _as(TEXT)),  # of a format
    "template": OperandKind(_is_text, _as(TEXT)),  # with a place for a value
    "shown": OperandKind(_is_shown),  # a value that can be turned into text
    "moment": OperandKind(lambda typ: typ == DATETIME),
    "day": OperandKind(lambda typ: typ == DATE),
    "duration": OperandKind(lambda typ: typ == TIMEDELTA),
    "amount": OperandKind(lambda typ: is_python_number(typ) or typ == NUMPY_FLOAT, _to_real),  # of days or the like
    "calendar": OperandKind(_is_integer, _to_int),  # a year, a month or the like
    "iso_text": OperandKind(_is_text, _as(TEXT)),  # which the tests fill with dates
    "time_format": OperandKind(_is_text, _as(TEXT)),
    "printable": OperandKind(
        lambda typ: _is_text(typ) or all(machine(m) in (INT, FLOAT, BOOL) for m in members_of(typ))
    ),
    "value": OperandKind(_is_decided),
    "single": OperandKind(lambda typ: _is_decided(typ) and not isinstance(typ, types.Array)),  # any value but an array
    "function": OperandKind(_of(Routine | MethodType)),
    "binary": OperandKind(_of(Routine | MethodType)),  # a function of two values
    "factory": OperandKind(lambda typ: isinstance(typ, Routine) and not typ.bound),  # a function without arguments
    "position": OperandKind(_of(types.IntegerLiteral)),  # an int that is known before the program runs
    "attribute": OperandKind(_of(types.StringLiteral)),  # the name of an attribute
    "classes": OperandKind(_one_or_tuple(lambda typ: isinstance(typ, Routine) and isinstance(typ.function, type))),
    # Containers
    "item": OperandKind(is_item),
    "key": OperandKind(is_key),
    "tuple": OperandKind(_of(types.BaseTuple)),
    "list": OperandKind(_of(types.List)),
    "sorted_list": OperandKind(_of(types.List)),  # which the tests sort
    "sample": OperandKind(_is_iterable),  # which the tests fill with Python's numbers
    "collection": OperandKind(lambda typ: _is_iterable(typ) and not is_array(typ)),  # any iterable but an array
    "pairs": OperandKind(_is_iterable),  # of keys and values
    "nested": OperandKind(_is_iterable),  # whose items have items
    "any_tuple": OperandKind(lambda typ: isinstance(typ, types.BaseTuple) or _is_long_tuple(typ)),
    "long_tuple": OperandKind(_is_long_tuple),  # of any length
    "set": OperandKind(lambda typ: is_table(typ, set, frozenset)),
    "frozenset": OperandKind(lambda typ: is_table(typ, frozenset)),
    "dict": OperandKind(is_dict),
    "plain_dict": OperandKind(lambda typ: is_table(typ, dict, defaultdict)),  # which is no `Counter`
    "defaultdict": OperandKind(lambda typ: is_table(typ, defaultdict)),
    "tally": OperandKind(lambda typ: is_table(typ, Counter)),
    "dict_view": OperandKind(_of(TablePart)),
    "dict_keys": OperandKind(lambda typ: isinstance(typ, TablePart) and typ.part == "keys"),
    "range": OperandKind(_of(types.RangeType)),
    "slice": OperandKind(_of(types.SliceType)),
    "view": OperandKind(_of(ViewType)),  # a vertex, an edge, the messages and the like
    "iterable": OperandKind(_is_iterable),
    "iterator": OperandKind(_of(types.IteratorType)),
    # Arrays
    "array": OperandKind(is_array),
    "vector": OperandKind(_is_vector),
    "matrix": OperandKind(_is_matrix),
    "linear": OperandKind(lambda typ: _is_vector(typ) or _is_matrix(typ)),  # a vector or a matrix
    "square": OperandKind(_is_matrix),  # which the tests make well conditioned
    "ascending": OperandKind(_is_vector),  # which the tests sort, as NumPy requires
    "numeric": OperandKind(lambda typ: is_number(typ) or is_array(typ)),  # a scalar or an array
    "out": OperandKind(lambda typ: is_array(typ) and typ.mutable, keywords=("out",)),
    "out_vector": OperandKind(lambda typ: _is_vector(typ) and typ.mutable),
    "out_matrix": OperandKind(lambda typ: _is_matrix(typ) and typ.mutable),
    "mask": OperandKind(lambda typ: is_array(typ) and typ.dtype == BOOL),
    "indices": OperandKind(lambda typ: _is_vector(typ) and isinstance(typ.dtype, types.Integer)),
    "subscript": OperandKind(_one_or_tuple(_is_basic), _with_ints),
    "selection": OperandKind(_is_selection, _with_ints),
    "numbers": OperandKind(_is_numbers),  # what `np.array` takes
    "arrays": OperandKind(_several(is_array)),  # a list or a tuple of them
    "vectors": OperandKind(_several(_is_vector)),
    "matrices": OperandKind(_several(_is_matrix)),
    "pair": OperandKind(_pair_of(is_python_number)),
    "two_arrays": OperandKind(_pair_of(is_array)),
    "shape": OperandKind(_one_or_tuple(_is_index), _with_ints, keywords=("shape",)),
    "axis": OperandKind(_is_index, _with_ints, keywords=("axis",)),
    "dtype": OperandKind(lambda typ: named_dtype(typ) is not None, _to_dtype, keywords=("dtype",)),
    "side": OperandKind(lambda typ: getattr(typ, "literal_value", None) in ("left", "right"), keywords=("side",)),
    "stable": OperandKind(lambda typ: getattr(typ, "literal_value", None) in ("stable", "mergesort")),
    "records": OperandKind(
        lambda typ: isinstance(typ, types.Array) and typ.ndim == 1 and isinstance(typ.dtype, types.Record)
    ),
    "record": OperandKind(_of(types.Record)),
    "field": OperandKind(_of(types.StringLiteral)),  # the name of a record's field
}
