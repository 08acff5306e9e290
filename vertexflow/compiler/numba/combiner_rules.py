"""Supplies the rules that combine two values with a built-in combiner, or one into a row of a column."""

from types import FunctionType

import numpy as np
from numba.core import types
from numpy.typing import NDArray

from vertexflow.compiler.dialects import engine_code, program_code
from vertexflow.compiler.failures import Uncompilable
from vertexflow.compiler.frames import NativeColumn
from vertexflow.compiler.intrinsics import array_in
from vertexflow.compiler.numba.column_access import children_of, holds_arrays_in_place
from vertexflow.compiler.numba.compilation import Compilation
from vertexflow.compiler.numba.native_types import OPAQUE, describe
from vertexflow.compiler.numba.numba_rules import callee_of
from vertexflow.compiler.numba.rules import Rule, Type, converting, taking
from vertexflow.compiler.numba.scalars import is_number, machine, widened
from vertexflow.compiler.numba.value_types import FrozenList
from vertexflow.model import combiners
from vertexflow.model.combiners import ELEMENTWISE, ItemFunction, combine_items

_FULL_WIDTH = 8  # bytes of an item that can hold any checked sum


def rule_for(unit: Compilation, function: object, given: tuple[Type, ...]) -> Rule | None:
    """Returns the rule for one of these functions, or None for any other."""
    if function is NativeColumn.combine_into:
        return _combine_into(unit, given)
    if function is combiners.plain:
        wide = widened(machine(given[0]))
        return converting(given, (wide,), Rule(wide, lambda context, builder, values: values[0]))
    if isinstance(function, FunctionType) and function in ELEMENTWISE:
        if any(isinstance(typ, types.Optional) for typ in given):
            return unit.call(unit.written("combine, a, b", "combine(present(a), present(b))"), given, first=function)
        rule = _combine(unit, function, given)
        return rule._replace(result=given[0]) if isinstance(given[0], types.BaseTuple | types.Array) else rule
    return None


def _combine(unit: Compilation, function: FunctionType, given: tuple[Type, ...]) -> Rule:
    """Combines two numbers, two arrays, or two tuples, into a new value."""
    parts = ELEMENTWISE[function]
    if isinstance(given[0], types.BaseTuple) and parts.splits_tuples:
        members = ", ".join(f"combine(a[{i}], b[{i}])" for i in range(len(given[0])))
        return unit.call(unit.written("combine, a, b", f"({members},)"), given, first=function)
    if isinstance(given[0], types.Array) and given[0].ndim == 1:
        return unit.call(combiners.combined_arrays, given, first=parts.of_items)
    if isinstance(given[0], types.Array) or (isinstance(given[0], FrozenList) and parts.splits_tuples):
        raise Uncompilable(f"a built-in combiner does not compile for {describe(given[0])}: write a vf.Combiner")
    if is_number(given[0]) or given[0] == OPAQUE:
        return unit.call(parts.of_values, given)
    return unit.call(_as_in_program, given, first=parts.of_values)


@program_code
def _as_in_program(function: ItemFunction, a: object, b: object) -> object:
    return function(a, b)


def _combine_into(unit: Compilation, given: tuple[Type, ...]) -> Rule:
    """Compiles `column.combine_into(row, value, combine)`. Arrays that the column only lends are changed in place."""
    column, _, value, combine = given
    parts = ELEMENTWISE.get(callee_of(combine))
    if parts and holds_arrays_in_place(column):
        return taking(range(3), unit.call(_combine_in_place, given[:3], first=parts.of_items))
    if parts and parts.splits_tuples and isinstance(value, types.BaseTuple):
        calls = [f"column.{child}.combine_into(row, x[{i}], combine)" for i, child in enumerate(children_of(column))]
        return unit.call(unit.written("column, row, x, combine", f"({', '.join(calls)}, None)[-1]"), given)
    return unit.call(NativeColumn.combine_into, given)


@engine_code
def _combine_unchecked(function: ItemFunction, total: NDArray[np.generic], items: NDArray[np.generic]) -> None:
    """Does what `combine_items` does in whole vectors, as no index needs a check, and no result a conversion."""
    for index in range(len(total)):
        total[index] = function(total[index], items[index])


def _combine_in_place(function: ItemFunction, column: NativeColumn, row: int, items: NDArray[np.generic]) -> None:
    total = array_in(column, row)
    if len(total) == 0:
        column[row] = items
    elif len(total) == len(items) and total.itemsize == _FULL_WIDTH:
        _combine_unchecked(function, total, items)
    else:
        combine_items(function, total, items)
