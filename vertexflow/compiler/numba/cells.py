"""Native access to frames' members and to columns, and the checks on what is stored in them."""

import operator
from typing import Any

import numpy as np
from llvmlite import ir as ll
from numba.core import types
from numba.np.arrayobj import _empty_nd_impl, populate_array
from numba.np.numpy_support import from_dtype

from vertexflow.compiler import intrinsics, library
from vertexflow.compiler.failures import Uncompilable
from vertexflow.compiler.numba.compilation import Compilation
from vertexflow.compiler.numba.either import EitherType, is_undecided
from vertexflow.compiler.numba.native_types import (
    BOOL,
    FLOAT,
    I64,
    INT,
    OPAQUE,
    TEXT,
    Constant,
    FrameType,
    Pointer,
    SequenceType,
    describe,
    pack,
)
from vertexflow.compiler.numba.rules import Rule, cast_rule, constant_rule, converting, failing, returning, taking
from vertexflow.compiler.numba.scalars import as_python, convert_int, is_number, is_whole, machine, widened
from vertexflow.model.kinds import Ident, Nullable, Record, Scalar, Text, Vector


def member_address(builder: Any, typ: FrameType, frame: Any, name: str) -> Any:
    """What may change during a call is always in the frame's own table, and never in a copy."""
    if typ.is_counter(name) or typ.moves:
        frame = _load_pointer(builder, builder.gep(frame, [I64(len(typ.words) + 1)], inbounds=True))
    return builder.gep(frame, [I64(typ.words[name])], inbounds=True)


def _load_pointer(builder: Any, address: Any) -> Any:
    return builder.load(builder.bitcast(address, I64.as_pointer().as_pointer()))


def _store_pointer(builder: Any, pointer: Any, address: Any) -> None:
    builder.store(pointer, builder.bitcast(address, pointer.type.as_pointer()))


def load_member(builder: Any, typ: FrameType, frame: Any, name: str) -> Any:
    address = member_address(builder, typ, frame, name)
    return builder.load(address) if typ.members[name] == INT else _load_pointer(builder, address)


def local_copy(context: Any, builder: Any, typ: FrameType, frame: Any) -> Any:
    """The frame and those in it, on the stack. LLVM keeps of that what is used, and knows that no store changes it."""
    table = builder.bitcast(builder.alloca(ll.ArrayType(I64, len(typ.words) + 2)), I64.as_pointer())
    _store_pointer(builder, frame, builder.gep(table, [I64(len(typ.words) + 1)]))
    for name, member in typ.members.items():
        if typ.moves or typ.is_counter(name) or isinstance(member, Constant):
            continue
        word, address = load_member(builder, typ, frame, name), builder.gep(table, [I64(typ.words[name])])
        if isinstance(member, FrameType):
            word = local_copy(context, builder, member, word)
        elif isinstance(member, Pointer) and typ.members.get("single") == Constant(True):
            item = builder.load(item_address(context, builder, member, word, I64(0)))
            builder.store(item, word := builder.alloca(item.type))
        builder.store(word, address) if member == INT else _store_pointer(builder, word, address)
    return table


def item_address(context: Any, builder: Any, typ: Pointer, pointer: Any, index: Any) -> Any:
    items = builder.bitcast(pointer, context.get_data_type(typ.item).as_pointer())
    return builder.gep(items, [index], inbounds=True)


def load_item(context: Any, builder: Any, typ: Pointer, pointer: Any, index: Any) -> Any:
    value = context.unpack_value(builder, typ.item, item_address(context, builder, typ, pointer, index))
    return context.cast(builder, value, typ.item, widened(typ.item))


def store_item(context: Any, builder: Any, typ: Pointer, pointer: Any, index: Any, value: Any, given: Any) -> None:
    value = context.cast(builder, value, given, typ.item)
    context.pack_value(builder, typ.item, value, item_address(context, builder, typ, pointer, index))


def prefetch(context: Any, builder: Any, typ: Any, writes: bool, pointer: Any, index: Any) -> None:
    if isinstance(typ, types.Array):
        typ, pointer = Pointer(typ.dtype), context.make_array(typ)(context, builder, pointer).data
    byte, word = ll.IntType(8).as_pointer(), ll.IntType(32)
    hint = builder.module.declare_intrinsic(
        "llvm.prefetch", [byte], ll.FunctionType(ll.VoidType(), [byte, word, word, word])
    )
    items = builder.bitcast(pointer, context.get_data_type(typ.item).as_pointer())
    builder.call(hint, [builder.bitcast(builder.gep(items, [index]), byte), word(int(writes)), word(3), word(1)])


def replace(context: Any, builder: Any, typ: Any, array: Any, index: Any, old: Any, new: Any) -> Any:
    address = builder.gep(context.make_array(typ)(context, builder, array).data, [index])
    return builder.extract_value(builder.cmpxchg(address, old, new, "acq_rel", "acquire"), 1)


def _setting(column: FrameType, name: str) -> Any:
    return column.members[name].value


def _children(column: FrameType) -> list[str]:
    return [name for name, member in column.members.items() if isinstance(member, FrameType)]


def value_type(column: FrameType) -> Any:
    kind, ident = _setting(column, "kind"), OPAQUE if _setting(column, "opaque") else INT
    match kind:
        case Scalar(dtype):
            return widened(from_dtype(np.dtype(dtype)))
        case Ident():
            return ident
        case Text():
            return TEXT
        case Nullable():
            return types.Optional(value_type(column.members["inner"]))
        case Record():
            return types.BaseTuple.from_types([value_type(column.members[c]) for c in _children(column)], kind.cls)
        case Vector(item):
            dtype = ident if isinstance(item, Ident) else from_dtype(np.dtype(item.dtype))
            return types.Array(dtype, 1, "C", readonly=not _setting(column, "writable"))
    raise Uncompilable(
        f"{_setting(column, 'label')} holds a Python {kind}, which does not compile: "
        "numbers, ids, str, vf.Array and named tuples of them do"
    )


class Place:
    """A row of a column, while code for it is emitted."""

    def __init__(self, context: Any, builder: Any, column: FrameType, frame: Any, row: Any) -> None:
        self.context, self.builder, self.column, self.frame, self.row = context, builder, column, frame, row
        self.kind, self.type = _setting(column, "kind"), value_type(column)

    def _child(self, name: str) -> "Place":
        frame = load_member(self.builder, self.column, self.frame, name)
        return Place(self.context, self.builder, self.column.members[name], frame, self.row)

    def _array(self, name: str) -> tuple[Any, Any, Any, Any, Any]:
        pointer = load_member(self.builder, self.column, self.frame, name)
        return self.context, self.builder, self.column.members[name], pointer, self.row

    def _words(self, count: int) -> list[Any]:
        data, first = self._array("data")[3], self.builder.mul(self.row, I64(count))
        return [self.builder.gep(data, [self.builder.add(first, I64(i))]) for i in range(count)]

    def load(self) -> Any:
        """A borrowed reference."""
        context, builder = self.context, self.builder
        match self.kind:
            case Text():
                return pack(context, builder, TEXT, [builder.load(word) for word in self._words(2)])
            case Nullable():
                optional = context.make_helper(builder, self.type)
                optional.valid, optional.data = load_item(*self._array("valid")), self._child("inner").load()
                return optional._getvalue()
            case Record():
                return context.make_tuple(builder, self.type, [self._child(c).load() for c in _children(self.column)])
            case Vector():
                owner, address, length = (builder.load(word) for word in self._words(3))
                array = context.make_array(self.type)(context, builder)
                size = I64(context.get_abi_sizeof(context.get_data_type(self.type.dtype)))
                data = builder.inttoptr(address, array.data.type)
                populate_array(array, data, [length], [size], size, builder.inttoptr(owner, array.meminfo.type))
                return array._getvalue()
        return load_item(*self._array("data"))

    def store(self, value: Any) -> None:
        context, builder = self.context, self.builder
        match self.kind:
            case Text():
                for position, word in enumerate(self._words(2)):
                    builder.store(builder.extract_value(value, position), word)
            case Nullable():
                optional = context.make_helper(builder, self.type, value=value)
                store_item(*self._array("valid"), optional.valid, BOOL)
                with builder.if_then(optional.valid):
                    self._child("inner").store(optional.data)
            case Record():
                for position, child in enumerate(_children(self.column)):
                    self._child(child).store(builder.extract_value(value, position))
            case Vector():
                context.nrt.incref(builder, self.type, value)
                context.nrt.decref(builder, self.type, self.load())
                array = context.make_array(self.type)(context, builder, value)
                words = builder.ptrtoint(array.meminfo, I64), builder.ptrtoint(array.data, I64), array.nitems
                for word, address in zip(words, self._words(3), strict=True):
                    builder.store(word, address)
            case _:
                store_item(*self._array("data"), value, INT if self.type == OPAQUE else self.type)


def narrow_store(unit: Compilation, array: Any, index: Any, given: Any) -> Rule | None:
    """Makes a kernel refuse an int that an array's items cannot hold, where Numba would wrap it."""
    if not (isinstance(array, types.Array) and isinstance(array.dtype, types.Integer) and array.dtype != INT):
        return None
    if types.unliteral(given) != INT or not array.mutable or array.ndim != 1 or not is_whole(index):
        return None
    check = convert_int(INT, array.dtype, f"the int does not fit an array of {array.dtype}")
    store = unit.numbas(operator.setitem, (array, types.unliteral(index), check.result))
    return Rule(types.none, lambda c, b, values: store.code(c, b, [*values[:2], check.code(c, b, values[2:])]))


def copy_to_array(column: Any, items: Any) -> Any:
    array = new_array(column, len(items))
    position = 0
    for item in items:
        set_array_item(column, array, position, item)
        position += 1  # noqa: SIM113
    return array


def new_array(column: Any, length: int) -> Any:
    """An array to go in a column of vectors. This and the next are the compiler's to supply."""


def set_array_item(column: Any, array: Any, position: int, item: Any) -> None:
    """Checked as a field of the item's type is."""


def array_rule(unit: Compilation, function: Any, given: tuple[Any, ...]) -> Rule:
    typ, kind = value_type(given[0]), _setting(given[0], "kind")
    if function is new_array:
        return Rule(typ, lambda c, b, values: _empty_nd_impl(c, b, typ, [values[1]])._getvalue())
    label = f"an item of {_setting(given[0], 'label')}"
    check = unit.by_type((given[3],), lambda item: _check_scalar(kind.item, typ.dtype, item[0], label))

    def code(context: Any, builder: Any, values: list[Any]) -> Any:
        data = context.make_array(typ)(context, builder, values[1]).data
        value = context.cast(builder, check.code(context, builder, values[3:]), check.result, typ.dtype)
        context.pack_value(builder, typ.dtype, value, builder.gep(data, [values[2]]))
        return context.get_dummy_value()

    return Rule(types.none, code)


def _wrong(kind: Any, wanted: Any, given: Any, label: str) -> Rule:
    return failing(wanted, TypeError, f"{label} takes {kind}, not {describe(given)}")


def _check_scalar(kind: Any, stored: Any, given: Any, label: str) -> Rule:
    wanted = stored if stored == OPAQUE else widened(stored)
    if stored in (OPAQUE, BOOL) and machine(given) == stored:
        return cast_rule(given, stored)
    if isinstance(stored, types.Float) and is_number(given):
        narrow = Rule(FLOAT, lambda context, builder, values: context.cast(builder, values[0], stored, FLOAT))
        return converting((given,), (FLOAT,), converting((FLOAT,), (stored,), narrow))
    if isinstance(stored, types.Integer) and is_whole(given):
        return returning(wanted, convert_int(given, stored, f"too large for {label}"))
    if (stored == OPAQUE and (isinstance(given, types.StringLiteral | types.UnicodeType) or is_number(given))) or (
        stored == OPAQUE and (given == TEXT or isinstance(given, types.BaseTuple))
    ):
        raise Uncompilable(f"{label} is given a value that is not typed vf.Id: make it a vf.Id parameter")
    return _wrong(kind, wanted, given, label)


def check_rule(unit: Compilation, column: FrameType, given: Any) -> Rule:
    """`column.check(value)`."""
    kind, wanted, label = _setting(column, "kind"), value_type(column), _setting(column, "label")
    if isinstance(given, EitherType):
        return unit.by_type((column, given), lambda decided: check_rule(unit, *decided))
    if isinstance(kind, Nullable) and given != types.none:
        rule = unit.call(
            unit.written("column, x", "None if x is None else column.inner.check(present(x))"), (column, given)
        )
        return returning(wanted, rule)
    if isinstance(given, types.Optional):
        return unit.call(unit.written("column, x", "column.check(present(x))"), (column, given))
    if isinstance(kind, Record) and isinstance(given, types.BaseTuple) and len(given) == len(wanted):
        members = ", ".join(f"column.{child}.check(x[{i}])" for i, child in enumerate(_children(column)))
        return unit.call(unit.written("column, x", f"({members},)"), (column, given))._replace(result=wanted)
    if isinstance(kind, Vector) and isinstance(given, types.BaseTuple) and (uniform := unit.uniform(given)) is not None:
        return converting((column, given), (column, uniform), unit.call(copy_to_array, (column, uniform)))
    if isinstance(kind, Vector) and (
        isinstance(given, types.List | SequenceType | types.RangeType)
        or (isinstance(given, types.Array) and given.ndim == 1)
    ):
        return unit.call(copy_to_array, (column, given))
    if isinstance(kind, Scalar | Ident):
        rule = _check_scalar(kind, OPAQUE if wanted == OPAQUE else column.members["data"].item, given, label)
    elif isinstance(kind, Nullable) or (wanted == TEXT and (given == TEXT or isinstance(given, types.StringLiteral))):
        rule = cast_rule(given, wanted)
    elif given == types.unicode_type or (
        isinstance(given, types.BaseTuple | types.LiteralList) and isinstance(kind, Vector)
    ):
        raise Uncompilable(f"{label} is given a value that compiled code cannot convert")
    else:
        rule = _wrong(kind, wanted, given, label)
    return taking([1], rule)._replace(result=wanted)


def key_rule(unit: Compilation, column: FrameType, given: Any) -> Rule:
    """Compiles `can_hold(column, key)`. Keys of unrelated types are left to the interpreter."""
    kind, wanted = _setting(column, "kind"), value_type(column)
    if is_undecided(given):
        return unit.by_type((column, given), lambda decided: key_rule(unit, *decided))
    if given == types.none:
        return constant_rule(isinstance(kind, Nullable))
    if isinstance(kind, Nullable):
        return unit.call(unit.written("column, x", "can_hold(column.inner, x)", namespace=intrinsics), (column, given))
    if isinstance(kind, Record) and isinstance(given, types.BaseTuple) and len(given) == len(wanted):
        tests = " and ".join(f"can_hold(column.{child}, x[{i}])" for i, child in enumerate(_children(column)))
        return unit.call(unit.written("column, x", tests, namespace=intrinsics), (column, given))
    narrow = isinstance(kind, Scalar) and kind.dtype != str(wanted)
    whole = wanted == INT and is_whole(given) and given != types.uint64
    if not narrow and (whole or unit.stored(machine(given) if is_number(given) else given) == wanted):
        return constant_rule(True)
    if not narrow and wanted == FLOAT and is_number(given):
        return taking(
            [1], converting((given,), (as_python(given),), unit.call(library.is_a_float, (as_python(given),)))
        )
    advice = "declare its keys as vf.Id" if given == OPAQUE else "keep them to one type"
    raise Uncompilable(f"{describe(given)} is looked for as {_setting(column, 'label')}, which is {kind}: {advice}")


def digest_rule(typ: Any) -> Rule:
    def mix(context: Any, builder: Any, typ: Any, value: Any, state: Any) -> Any:
        if isinstance(typ, types.BaseTuple):
            for position, member in enumerate(typ):
                state = mix(context, builder, member, builder.extract_value(value, position), state)
            return state
        if typ == FLOAT:
            value = builder.bitcast(builder.fadd(value, ll.DoubleType()(0)), I64)  # -0.0 is the key 0.0
        elif typ == TEXT:
            value = builder.extract_value(value, 0)
        elif typ == BOOL:
            value = builder.zext(value, I64)
        state = builder.mul(builder.xor(state, value), I64(-0x61C8864680B583EB))
        return builder.xor(state, builder.lshr(state, I64(32)))

    def is_key(typ: Any) -> bool:
        return all(map(is_key, typ)) if isinstance(typ, types.BaseTuple) else typ in (OPAQUE, TEXT) or is_number(typ)

    if not is_key(typ):
        raise Uncompilable(f"a key of type {describe(typ)} does not compile")
    return Rule(INT, lambda c, b, values: b.and_(mix(c, b, typ, values[0], I64(0)), I64(2**63 - 1)))
