"""Keeps a kernel from silently changing a value, where Numba's arrays and containers would."""

import operator
from collections.abc import Mapping

from numba.core import ir, types, typing

from vertexflow.compiler.failures import Uncompilable
from vertexflow.compiler.library import EXACT_INTS
from vertexflow.compiler.numba.body import Body
from vertexflow.compiler.numba.compilation import Compilation
from vertexflow.compiler.numba.either import is_always_number
from vertexflow.compiler.numba.native_types import FLOAT, INT, describe
from vertexflow.compiler.numba.numba_rules import callee_of
from vertexflow.compiler.numba.rules import Builder, Context, Rule, Type, Value
from vertexflow.compiler.numba.scalars import convert_int, is_number, is_whole

_BLIND_TO_ORDER = (None, len, bool, sorted, min, max)  # None stands for a method, or for what is no call at all


def narrow_store(unit: Compilation, array: Type, index: Type, given: Type) -> Rule | None:
    """Returns a rule for `array[index] = value` that raises where Numba would wrap an int, or None if it would not."""
    if not (isinstance(array, types.Array) and isinstance(array.dtype, types.Integer) and array.dtype != INT):
        return None
    if types.unliteral(given) != INT or not array.mutable or array.ndim != 1 or not is_whole(index):
        return None
    check = convert_int(INT, array.dtype, f"the int does not fit an array of {array.dtype}")
    store = unit.numbas(operator.setitem, (array, types.unliteral(index), check.result))

    def code(context: Context, builder: Builder, values: list[Value]) -> Value:
        return store.code(context, builder, [*values[:2], check.code(context, builder, values[2:])])

    return Rule(types.none, code)


def check_containers(body: Body, typemap: Mapping[str, Type], calltypes: Mapping[ir.Inst, typing.Signature]) -> None:
    """Refuses a kernel whose list or dict would convert what it is given, or that depends on the order of a set."""
    for statement in body.statements():
        if isinstance(statement, ir.SetItem | ir.StaticSetItem):
            stored = _stored_by_index(statement, typemap)
        elif isinstance(getattr(statement, "value", None), ir.Expr):
            if _reads_order_of_set(statement.value, typemap):
                raise Uncompilable("the order of a set does not compile: use sorted()", site=body.site(statement.loc))
            stored = _stored_by_expression(statement, typemap, calltypes)
        else:
            continue
        for given, held in stored:
            if _is_changed(given, held):
                reason = f"a container of {describe(held)} is given {describe(given)}: keep it to one type"
                raise Uncompilable(reason, site=body.site(statement.loc))


def _stored_by_index(statement: ir.SetItem | ir.StaticSetItem, typemap: Mapping[str, Type]) -> list[tuple[Type, Type]]:
    """Pairs each type that `owner[index] = value` gives a container with the type that the container holds."""
    owner, value = typemap[statement.target.name], typemap[statement.value.name]
    if isinstance(owner, types.List):
        return [(getattr(value, "dtype", value), owner.dtype)]  # a slice is given several items
    if isinstance(owner, types.DictType):
        index = getattr(statement, "index_var", None) or statement.index
        return [(typemap[index.name], owner.key_type), (value, owner.value_type)]
    return []


def _stored_by_expression(
    statement: ir.Assign, typemap: Mapping[str, Type], calltypes: Mapping[ir.Inst, typing.Signature]
) -> list[tuple[Type, Type]]:
    """Does what `_stored_by_index` does for a call of a container's method, a dict display or a dict's look-up."""
    value = statement.value
    if value.op == "call":
        owner = getattr(typemap[value.func.name], "this", None)
        if isinstance(owner, types.List | types.Set | types.DictType) and value in calltypes:
            return list(zip([typemap[each.name] for each in value.args], calltypes[value].args, strict=False))
    elif value.op == "build_map" and isinstance(made := typemap[statement.target.name], types.DictType):
        held = made.key_type, made.value_type
        return [(typemap[each.name], typ) for pair in value.items for each, typ in zip(pair, held, strict=True)]
    elif value.op == "getitem" and isinstance(owner := typemap[value.value.name], types.DictType):
        return [(typemap[value.index.name], owner.key_type)]
    return []


def _reads_order_of_set(expression: ir.Expr, typemap: Mapping[str, Type]) -> bool:
    """Tells whether an expression loops over a set, or passes one to a function that may."""
    function = typemap[expression.func.name] if expression.op == "call" else None
    takes_set = any(isinstance(typemap[variable.name], types.Set) for variable in expression.list_vars())
    return takes_set and (expression.op in ("getiter", "exhaust_iter") or callee_of(function) not in _BLIND_TO_ORDER)


def _is_changed(given: Type, held: Type) -> bool:
    """Tells whether a container of `held` would hand back another value than it was given."""
    if isinstance(given, types.BaseTuple) and isinstance(held, types.BaseTuple):
        return any(map(_is_changed, given, held))
    if isinstance(given, types.IntegerLiteral) and held == FLOAT:
        return bool(abs(given.literal_value) > EXACT_INTS)
    plain = types.unliteral(given)
    if not (is_always_number(plain) and is_number(held)) or held == plain:
        return False
    return not (held == INT and is_whole(plain) and plain != types.uint64)
