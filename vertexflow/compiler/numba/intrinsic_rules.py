"""Supplies the rules for the functions that have no body to compile.

They are those of `intrinsics.py`, the first few of `library.py`, and the stand-ins that rewrites put in the IR. Those
for columns, combiners and vectors are in `column_rules.py`, `combiner_rules.py` and `simd_rules.py`.
"""

import contextlib
import inspect

from llvmlite import ir as ll
from numba.core import cgutils, types

from vertexflow.compiler import intrinsics, library
from vertexflow.compiler.failures import EXCEPTION_STATUS, Uncompilable
from vertexflow.compiler.numba import broadcasts, closures, polling, rewrites, turns
from vertexflow.compiler.numba.attributes import bound_rule
from vertexflow.compiler.numba.body import Obstacle
from vertexflow.compiler.numba.column_access import words_in_row
from vertexflow.compiler.numba.compilation import Compilation
from vertexflow.compiler.numba.digests import digest_rule
from vertexflow.compiler.numba.either import members_of
from vertexflow.compiler.numba.frame_access import load_member
from vertexflow.compiler.numba.native_types import BOOL, FLOAT, I64, INT, FrameType, Pointer, pack
from vertexflow.compiler.numba.operations import may_hold_nan
from vertexflow.compiler.numba.rules import (
    Builder,
    Context,
    Rule,
    Type,
    Value,
    cast_rule,
    constant_rule,
    converting,
    fail_if,
    identity,
    keep,
    taking,
)
from vertexflow.compiler.numba.scalars import is_float, is_whole, machine
from vertexflow.compiler.numba.value_types import NamedId, RecordType, can_change, is_container, is_programs_own
from vertexflow.compiler.origins import is_core

_DOUBLE = ll.DoubleType()
# These are LLVM's codes for a prefetch of data, not of instructions, that is to stay in every level of the cache.
_IN_ALL_CACHES = 3
_DATA_CACHE = 1


def rule_for(unit: Compilation, function: object, given: tuple[Type, ...]) -> Rule | None:
    """Returns the rule for one of these functions, or None for any other."""
    return (
        _library_rule(unit, function, given)
        or _intrinsic_rule(function, given)
        or _stand_in_rule(unit, function, given)
    )


def _library_rule(unit: Compilation, function: object, given: tuple[Type, ...]) -> Rule | None:
    if function is library.is_int:
        return unit.by_type(given, lambda decided: constant_rule(is_whole(decided[0])))
    if function is library.as_int:
        return cast_rule(given[0], INT)
    if function is library.holds_nan:
        return unit.by_type(given, lambda decided: _holds_nan(unit, decided[0]))
    if function is library.fused:
        return Rule(FLOAT, _fused)
    if function is intrinsics.as_objects:
        with contextlib.suppress(Uncompilable):  # which is raised again at each line that reads a message
            if can_change(given[0].iterator_type.yield_type):
                return unit.call(given[0].cls._as_container, given)
        return identity(given[0])
    if function is library.present:
        return _present(given[0])
    return None


def _holds_nan(unit: Compilation, typ: Type) -> Rule:
    if is_float(typ):
        test = Rule(BOOL, lambda context, builder, values: builder.fcmp_unordered("uno", values[0], values[0]))
        return converting((typ,), (FLOAT,), test)
    if not may_hold_nan(typ):
        return constant_rule(False)
    if is_container(typ):
        return unit.call(unit.written("x", "any(map(holds_nan, x))", is_program=True), (typ,))
    if isinstance(typ, RecordType):
        members = [f"x.{name}" for name in typ.names]
    else:
        members = [f"x[{i}]" for i in range(len(typ))]
    tests = [f"holds_nan({member})" for member in members]
    return unit.call(unit.written("x", " or ".join(tests)), (typ,))


def _fused(context: Context, builder: Builder, values: list[Value]) -> Value:
    signature = ll.FunctionType(_DOUBLE, [_DOUBLE, _DOUBLE, _DOUBLE])
    return builder.call(builder.module.declare_intrinsic("llvm.fma", [_DOUBLE], signature), values)


def _present(typ: Type) -> Rule:
    if typ == types.none:
        raise Uncompilable("a value that is always None is used")
    inner = typ.type if isinstance(typ, types.Optional) else typ

    def code(context: Context, builder: Builder, values: list[Value]) -> Value:
        value = values[0]
        if inner != typ:
            optional = context.make_helper(builder, typ, value=value)
            absent = builder.not_(cgutils.as_bool_bit(builder, optional.valid))
            fail_if(context, builder, absent, TypeError, "None is used where a value is needed")
            value = optional.data
        return keep(context, builder, inner, value)

    return Rule(inner, code)


def _intrinsic_rule(function: object, given: tuple[Type, ...]) -> Rule | None:
    if function is intrinsics.prefetch or function is intrinsics.prefetch_to_write:
        return converting(given, (given[0], INT), _prefetch(given[0], to_write=function is not intrinsics.prefetch))
    if function is intrinsics.prefetch_row:
        return converting(given, (given[0], INT), _prefetch_row(given[0]))
    if function is intrinsics.compare_and_swap:
        return converting(given, (given[0], INT, INT, INT), _compare_and_swap(given[0]))
    if function is intrinsics.check_interrupts:
        return Rule(types.none, lambda context, builder, values: polling.check_interrupts(context, builder))
    if function is intrinsics.assume:
        return Rule(types.none, _assume)
    if function is intrinsics.rank_of:
        return Rule(INT, lambda context, builder, values: values[0])
    if function is intrinsics.digest:
        return digest_rule(given[0])
    if function is intrinsics.named_id:
        typ = NamedId(given[1])
        return converting(given, (*given[:2], INT), Rule(typ, lambda c, builder, values: pack(c, builder, typ, values)))
    if function is intrinsics.call_back:
        pointer = ll.FunctionType(I64, []).as_pointer()
        return Rule(INT, lambda context, builder, values: builder.call(builder.inttoptr(values[0], pointer), []))
    if function is intrinsics.call_compiled:
        return converting(given, (INT,) * len(given), Rule(INT, _call_compiled))
    if function is intrinsics.load_word:
        return Rule(INT, lambda context, builder, values: builder.load(_word_at(builder, values[0])))
    if function is intrinsics.store_word:
        return converting(given, (INT, INT), Rule(types.none, _store_word))
    return None


def _assume(context: Context, builder: Builder, values: list[Value]) -> None:
    builder.assume(values[0])


def _word_at(builder: Builder, address: Value) -> Value:
    return builder.inttoptr(address, I64.as_pointer())


def _store_word(context: Context, builder: Builder, values: list[Value]) -> None:
    builder.store(values[1], _word_at(builder, values[0]))


def _call_compiled(context: Context, builder: Builder, values: list[Value]) -> Value:
    """Emits a call by Numba's convention. The callee has noted the line of a failure, which means nothing here."""
    code, *arguments = values
    convention, given = context.call_conv, (INT,) * len(arguments)
    callee = builder.inttoptr(code, convention.get_function_type(INT, given).as_pointer())
    status, result = convention.call_function(builder, callee, INT, given, arguments)
    with cgutils.if_unlikely(builder, status.is_error):
        plain = status.code.type(EXCEPTION_STATUS)
        code = builder.select(builder.icmp_signed(">", status.code, plain), plain, status.code)
        convention.return_status_propagate(builder, status._replace(code=code))
    return result


def _prefetch(array: Pointer | types.Array, to_write: bool) -> Rule:
    def code(context: Context, builder: Builder, values: list[Value]) -> None:
        data, index = values
        if isinstance(array, Pointer):
            item = array.item
        else:
            item, data = array.dtype, context.make_array(array)(context, builder, data).data
        bytes_pointer, i32 = ll.IntType(8).as_pointer(), ll.IntType(32)
        signature = ll.FunctionType(ll.VoidType(), [bytes_pointer, i32, i32, i32])
        hint = builder.module.declare_intrinsic("llvm.prefetch", [bytes_pointer], signature)
        items = builder.bitcast(data, context.get_data_type(item).as_pointer())
        address = builder.bitcast(builder.gep(items, [index]), bytes_pointer)
        builder.call(hint, [address, i32(int(to_write)), i32(_IN_ALL_CACHES), i32(_DATA_CACHE)])

    return Rule(types.none, code)


def _prefetch_row(frame: FrameType) -> Rule:
    def code(context: Context, builder: Builder, values: list[Value]) -> None:
        for name, member in frame.members.items():
            if isinstance(member, FrameType):
                _prefetch_row(member).code(context, builder, [load_member(builder, frame, values[0], name), values[1]])
            elif name == "data":
                data = load_member(builder, frame, values[0], name)
                first = builder.mul(values[1], I64(words_in_row(frame)))
                _prefetch(member, to_write=False).code(context, builder, [data, first])

    return Rule(types.none, code)


def _compare_and_swap(typ: types.Array) -> Rule:
    def code(context: Context, builder: Builder, values: list[Value]) -> Value:
        array, index, old, new = values
        address = builder.gep(context.make_array(typ)(context, builder, array).data, [index])
        return builder.extract_value(builder.cmpxchg(address, old, new, "acq_rel", "acquire"), 1)

    return Rule(BOOL, code)


def _for_message(unit: Compilation, typ: Type) -> Rule:
    return unit.call(unit.written("x", "str(x)", is_program=True), (typ,))


def _stand_in_rule(unit: Compilation, function: object, given: tuple[Type, ...]) -> Rule | None:
    if function is broadcasts.holds_doubles:
        items = [member.dtype if isinstance(member, types.Array) else member for member in members_of(given[0])]
        return constant_rule(all(machine(item) == FLOAT for item in items))
    if function is turns.require_inert:
        owner = given[0].type if isinstance(given[0], types.Optional) else given[0]
        cls = getattr(owner, "cls", None) or getattr(owner, "instance_class", object)
        found = inspect.getattr_static(cls, given[1].literal_value, None)
        is_users_property = isinstance(found, property) and not is_core(found.fget.__module__)
        if is_users_property or isinstance(owner, types.IteratorType):
            raise Uncompilable("this may have an effect")
        return constant_rule(True)
    if isinstance(function, Obstacle):
        raise Uncompilable(function.reason)
    if function is rewrites.for_message:
        if is_programs_own(given[0]):
            return unit.by_type(given, lambda decided: _for_message(unit, decided[0]))
        return identity(given[0])
    if function is closures.bind:
        nested, captured = given
        return taking([1], bound_rule(nested.function, captured))
    if function is rewrites.check_assigned:
        message = given[1].literal_value
        return Rule(types.none, lambda c, b, values: fail_if(c, b, b.not_(values[0]), UnboundLocalError, message))
    return None
