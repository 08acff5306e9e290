"""Makes rules of Numba's own code for an operation."""

import operator
from types import BuiltinFunctionType

from numba.core import errors, types

from vertexflow.compiler.failures import Uncompilable
from vertexflow.compiler.numba.native_types import MethodType, Routine, describe
from vertexflow.compiler.numba.rules import Attribute, Builder, Context, Method, Rule, Type, Value, converting, keep


def callee_of(typ: Type) -> object:
    """Returns the Python object that a call through this type runs, or None if that is not known."""
    if isinstance(typ, Routine):
        return typ.function
    if isinstance(typ, MethodType):
        return operator.setitem if typ.typing_key == "__setitem__" else Method(typ.typing_key)
    if isinstance(typ, types.NamedTupleClass):
        return typ.instance_class
    if isinstance(typ, types.Function):
        return typ.typing_key
    return typ if isinstance(typ, BuiltinFunctionType) else None  # Numba gives an operator as it is, without a type


def numbas_rule(context: Context, function: object, given: tuple[Type, ...], constants: dict[str, Type]) -> Rule:
    """Returns Numba's code for a function, a `Method` or an `Attribute`. `constants` are literals, by keyword."""
    typer = context.typing_context
    if isinstance(function, Attribute):
        (owner,), name = given, function.name
        result = typer.resolve_getattr(owner, name)
        return Rule(result, lambda c, builder, values: c.get_getattr(owner, name)(c, builder, owner, values[0], name))
    bound = 1 if isinstance(function, Method) else 0  # how many of the operands Numba's signature leaves out
    try:
        if isinstance(function, Method):
            callee = typer.resolve_getattr(given[0], function.name)
        elif isinstance(function, str):  # an operation of Numba's IR, such as "getiter"
            callee = function
        else:
            callee = typer.resolve_value_type(function)
        signature = None if callee is None else typer.resolve_function_type(callee, given[bound:], constants)
    except (errors.TypingError, ValueError):
        signature = None
    if signature is None:
        label = getattr(function, "__name__", None) or getattr(function, "name", function)
        raise Uncompilable(f"`{label}` does not compile for ({', '.join(map(describe, given))}): convert them first")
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
        array = context.make_array(rule.result)(context, builder, result)
        owner = context.make_array(given[0])(context, builder, values[0])
        # A result without a count is a view of the lent array, and must keep that alive.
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
