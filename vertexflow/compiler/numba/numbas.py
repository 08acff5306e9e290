"""Numba's own code for an operation, as a rule, and calls from a program to functions that Numba compiles."""

from typing import Any

from numba.core import errors, types
from numba.core.dispatcher import Dispatcher
from numba.np.ufunc.dufunc import DUFunc

from vertexflow.compiler import library
from vertexflow.compiler.failures import Uncompilable
from vertexflow.compiler.kernels import Kernel
from vertexflow.compiler.numba.compilation import Compilation
from vertexflow.compiler.numba.listed.table import Attribute, Method
from vertexflow.compiler.numba.native_types import INT, describe
from vertexflow.compiler.numba.rules import Builder, Context, Rule, Type, Value, converting, keep, returning, then
from vertexflow.compiler.numba.scalars import as_numpy, as_python, convert_int, each_number, machine

FOREIGN = Kernel | Dispatcher | DUFunc  # the functions that are machine code to the interpreter too


def numbas_rule(context: Context, function: Any, given: tuple[Type, ...], constants: dict[str, Type]) -> Rule:
    """Returns Numba's code for a function, a `Method` or an `Attribute`. `constants` are literals, by keyword."""
    typer = context.typing_context
    if isinstance(function, Attribute):
        (owner,), name = given, function.name
        return Rule(
            typer.resolve_getattr(owner, name), lambda c, b, v: c.get_getattr(owner, name)(c, b, owner, v[0], name)
        )
    bound = int(isinstance(function, Method))
    try:
        if isinstance(function, Method | str):
            callee = typer.resolve_getattr(given[0], function.name) if isinstance(function, Method) else function
        else:
            callee = typer.resolve_value_type(function)
        signature = None if callee is None else typer.resolve_function_type(callee, given[bound:], constants)
    except (errors.TypingError, ValueError):
        signature = None
    if signature is None:
        name = getattr(function, "__name__", None) or getattr(function, "name", function)
        raise Uncompilable(f"`{name}` does not compile for ({', '.join(map(describe, given))})")
    wanted = (*given[:bound], *signature.args)
    omitted = list(signature.pysig.parameters.values())[len(given) - bound :] if signature.pysig else []

    def code(context: Context, builder: Builder, values: list[Value]) -> Value:
        defaults = [
            context.get_constant_generic(builder, typ, getattr(constants.get(each.name), "literal_value", each.default))
            for typ, each in zip(wanted[len(given) :], omitted, strict=False)
        ]
        return context.get_function(callee, signature)(builder, [*values, *defaults])

    return converting(given, wanted[: len(given)], Rule(signature.return_type, code))


def lending(given: tuple[Type, ...], rule: Rule) -> Rule:
    """Hides from Numba's code that its arrays and dicts have reference counts, which it would leak if it raised.

    The code must keep none of them, but may return a view of the first.
    """

    def code(context: Context, builder: Builder, values: list[Value]) -> Value:
        lent = [without_count(context, builder, *operand) for operand in zip(given, values, strict=True)]
        result = rule.code(context, builder, lent)
        if not (isinstance(rule.result, types.Array) and isinstance(given[0], types.Array)):
            return result
        array, owner = (
            context.make_array(t)(context, builder, v) for t, v in ((rule.result, result), (given[0], values[0]))
        )
        with builder.if_then(builder.icmp_unsigned("==", array.meminfo, array.meminfo.type(None))):
            array.meminfo = owner.meminfo
            keep(context, builder, given[0], values[0])
        return array._getvalue()

    return rule._replace(code=code)


def without_count(context: Context, builder: Builder, typ: Type, value: Value) -> Value:
    """Returns an array, a dict or a tuple of them without the pointer to its reference count."""
    if isinstance(typ, types.Array | types.DictType):
        position = context.data_model_manager[typ].get_field_position("meminfo")
        return builder.insert_value(value, value.type.elements[position](None), position)
    for position, member in enumerate(typ if isinstance(typ, types.BaseTuple) else ()):
        item = without_count(context, builder, member, builder.extract_value(value, position))
        value = builder.insert_value(value, item, position)
    return value


def foreign_call(unit: Compilation, function: Any, given: tuple[Type, ...], keywords: dict[str, Type]) -> Rule:
    """Calls a kernel, or a function of `numba.njit` or `numba.vectorize`, with numbers converted as Python would."""
    if keywords and not isinstance(function, Kernel):
        raise Uncompilable("a function of Numba's compiles only with positional arguments")
    passed = (*given, *keywords.values())
    return unit.by_type(passed, lambda decided: _decided_call(unit, function, decided, list(keywords)))


def _decided_call(unit: Compilation, function: Any, passed: tuple[Type, ...], names: list[str]) -> Rule:
    plain = tuple(each_number(machine, typ) for typ in passed)
    if isinstance(function, Kernel):
        count = len(plain) - len(names)
        rule = unit.call(function, plain[:count], dict(zip(names, plain[count:], strict=True)))
    else:
        rule = unit.numbas(function, plain)
    rule = converting(passed, plain, rule)
    if isinstance(function, DUFunc):
        if len(passed) != function.nin:
            raise Uncompilable("a vectorized function compiles only without `out`")
        return returning(as_numpy(rule.result), rule)
    if rule.result == types.uint64:
        return then(rule, convert_int(types.uint64, INT, library.OVERFLOW))
    return returning(each_number(as_python, rule.result), rule)
