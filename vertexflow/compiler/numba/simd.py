"""Eight numbers as one LLVM vector, which it splits to suit the processor. Integers wrap."""

import operator
from typing import Any

from llvmlite import ir as ll
from numba.core import types

from vertexflow.compiler import intrinsics
from vertexflow.compiler.numba import cells
from vertexflow.compiler.numba.native_types import BOOL, FLOAT, I64, INT, Pointer, primitive_model
from vertexflow.compiler.numba.rules import Rule, converting
from vertexflow.compiler.numba.scalars import widened
from vertexflow.model import combiners

_I32 = ll.IntType(32)


class EightType(types.Type):  # type: ignore[misc]
    def __init__(self, item: Any) -> None:
        self.item = item
        super().__init__(f"eight_{item}")


primitive_model(
    EightType, lambda typ: ll.VectorType({FLOAT: ll.DoubleType(), BOOL: ll.IntType(1)}.get(typ.item, I64), 8)
)


def rule_for(function: Any, given: tuple[Any, ...]) -> Rule | None:
    if function is intrinsics.simd_gather:
        return converting(given, (given[0], INT, given[2], INT), _gathered(given[0], given[2]))
    if function is intrinsics.simd_load:
        return converting(given, (given[0], INT), _floats(given[0]))
    if not given or not isinstance(typ := given[0], EightType):
        return None
    if function is operator.getitem:
        return converting(
            given, (typ, INT), Rule(typ.item, lambda c, builder, values: builder.extract_element(*values))
        )
    if function in (intrinsics.lesser, intrinsics.greater):
        return _chosen(typ, "<" if function is intrinsics.lesser else ">")
    name = "f" * (typ.item == FLOAT) + {combiners.add: "add", operator.add: "add", operator.mul: "mul"}[function]
    return Rule(typ, lambda context, builder, values: getattr(builder, name)(*values))


def _gathered(array: Pointer, offsets: Pointer) -> Rule:
    """Item by item, which is quicker than the processors' own gathers. The offsets are read two at a time."""
    typ = EightType(widened(array.item))

    def code(context: Any, builder: Any, values: list[Any]) -> Any:
        items, base, places, position = values
        pairs = builder.bitcast(cells.item_address(context, builder, offsets, places, position), _I32.as_pointer())
        eight = context.get_constant_undef(typ)
        for turn in range(4):
            pair = builder.zext(builder.load(builder.gep(pairs, [I64(turn)]), align=2), I64)
            for half, offset in enumerate((builder.and_(pair, I64(0xFFFF)), builder.lshr(pair, I64(16)))):
                item = cells.load_item(context, builder, array, items, builder.add(base, offset))
                eight = builder.insert_element(eight, item, _I32(2 * turn + half))
        return eight

    return Rule(typ, code)


def _floats(array: Pointer) -> Rule:
    def code(context: Any, builder: Any, values: list[Any]) -> Any:
        address = cells.item_address(context, builder, array, *values)
        stored = ll.VectorType(context.get_data_type(array.item), 8)
        eight = builder.load(builder.bitcast(address, stored.as_pointer()), align=1)
        if isinstance(array.item, types.Float):
            return builder.fpext(eight, ll.VectorType(ll.DoubleType(), 8))
        convert = builder.sitofp if getattr(array.item, "signed", False) else builder.uitofp
        return convert(eight, ll.VectorType(ll.DoubleType(), 8))

    return Rule(EightType(FLOAT), code)


def _chosen(typ: EightType, order: str) -> Rule:
    def code(context: Any, builder: Any, values: list[Any]) -> Any:
        compare = {FLOAT: builder.fcmp_ordered, INT: builder.icmp_signed}.get(typ.item, builder.icmp_unsigned)
        return builder.select(compare(order, values[1], values[0]), values[1], values[0])

    return Rule(typ, code)
