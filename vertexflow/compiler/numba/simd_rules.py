"""Supplies the rules for `intrinsics.Simd`, which is one LLVM vector. Its integers wrap."""

import operator

from llvmlite import ir as ll
from numba.core import types

from vertexflow.compiler import intrinsics
from vertexflow.compiler.intrinsics import SIMD_WIDTH
from vertexflow.compiler.numba.frame_access import Item
from vertexflow.compiler.numba.native_types import BOOL, FLOAT, I64, INT, Pointer, primitive_model
from vertexflow.compiler.numba.rules import Builder, Context, Rule, Type, Value, converting
from vertexflow.compiler.numba.scalars import widened
from vertexflow.model import combiners

_I32 = ll.IntType(32)
_ELEMENTS = {FLOAT: ll.DoubleType(), BOOL: ll.IntType(1)}  # any other item is a 64-bit integer
_INSTRUCTIONS: dict[object, str] = {
    combiners.add: "add",
    combiners.bitwise_or: "or_",
    operator.add: "add",
    operator.mul: "mul",
}


class SimdType(types.Type):  # type: ignore[misc]
    """A vector of `SIMD_WIDTH` items has this type."""

    def __init__(self, item: Type) -> None:
        self.item = item
        super().__init__(f"simd_{item}")


primitive_model(SimdType, lambda typ: ll.VectorType(_ELEMENTS.get(typ.item, I64), SIMD_WIDTH))


def rule_for(function: object, given: tuple[Type, ...]) -> Rule | None:
    """Returns the rule for an operation that makes or takes a vector, or None for any other."""
    if function is intrinsics.simd_gather:
        return converting(given, (given[0], INT, given[2], INT), _gather(given[0], given[2]))
    if function is intrinsics.simd_load:
        return converting(given, (given[0], INT), _load_as_floats(given[0]))
    if not given or not isinstance(typ := given[0], SimdType):
        return None
    if function is operator.getitem:
        extract = Rule(typ.item, lambda context, builder, values: builder.extract_element(*values))
        return converting(given, (typ, INT), extract)
    if function in (intrinsics.lesser, intrinsics.greater):
        return _choose(typ, "<" if function is intrinsics.lesser else ">")
    instruction = f"f{_INSTRUCTIONS[function]}" if typ.item == FLOAT else _INSTRUCTIONS[function]
    return Rule(typ, lambda context, builder, values: getattr(builder, instruction)(*values))


def _gather(array: Pointer, offsets: Pointer) -> Rule:
    """Loads item by item, which is quicker than the processors' own gathers. The 16-bit offsets are read in pairs."""
    typ = SimdType(widened(array.item))

    def code(context: Context, builder: Builder, values: list[Value]) -> Value:
        items, base, offset_items, position = values
        pairs = builder.bitcast(Item(context, builder, offsets, offset_items, position).address(), _I32.as_pointer())
        vector = context.get_constant_undef(typ)
        for turn in range(SIMD_WIDTH // 2):
            pair = builder.zext(builder.load(builder.gep(pairs, [I64(turn)]), align=2), I64)
            for half, offset in enumerate((builder.and_(pair, I64(0xFFFF)), builder.lshr(pair, I64(16)))):
                item = Item(context, builder, array, items, builder.add(base, offset)).load()
                vector = builder.insert_element(vector, item, _I32(2 * turn + half))
        return vector

    return Rule(typ, code)


def _load_as_floats(array: Pointer) -> Rule:
    def code(context: Context, builder: Builder, values: list[Value]) -> Value:
        address = Item(context, builder, array, *values).address()
        stored = ll.VectorType(context.get_data_type(array.item), SIMD_WIDTH)
        floats = ll.VectorType(ll.DoubleType(), SIMD_WIDTH)
        vector = builder.load(builder.bitcast(address, stored.as_pointer()), align=1)
        if isinstance(array.item, types.Float):
            return builder.fpext(vector, floats)
        convert = builder.sitofp if getattr(array.item, "signed", False) else builder.uitofp
        return convert(vector, floats)

    return Rule(SimdType(FLOAT), code)


def _choose(typ: SimdType, order: str) -> Rule:
    """Takes each item of the second vector where that is `<` or `>` the first's, as `order` says."""

    def code(context: Context, builder: Builder, values: list[Value]) -> Value:
        first, second = values
        compare = {FLOAT: builder.fcmp_ordered, INT: builder.icmp_signed}.get(typ.item, builder.icmp_unsigned)
        return builder.select(compare(order, second, first), second, first)

    return Rule(typ, code)
