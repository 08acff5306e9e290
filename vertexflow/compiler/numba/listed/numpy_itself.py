"""Has NumPy itself do an operation for compiled code, which takes the GIL for a few microseconds.

That suits functions whose result only NumPy can give, such as the order that `np.argpartition` leaves, and rare ones,
which would otherwise have the whole program interpreted. The function must return new arrays, and not views.
"""

import functools
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numba.core import cgutils, types

from vertexflow.compiler.failures import Interpolated
from vertexflow.compiler.numba.rules import Builder, Context, Rule, Type, Value, converting, fail_if, keep, returning
from vertexflow.compiler.numba.scalars import dtype_of, each_number, is_number, is_python_number, machine

_raised = threading.local()


class _Relayed(Interpolated):
    """Stands for the error that NumPy raised on this thread. Compiled code raises it, so that its line is known."""

    def __init__(self, *message: object) -> None:
        self._error = _raised.error
        super().__init__(str(self._error))

    def rebuild(self) -> Any:
        return self._error


class _Form(NamedTuple):
    """What compiled code expects of an array."""

    dtype: np.dtype[Any]
    ndim: int


def delegated(
    function: Callable[..., Any], given: Sequence[Type], keywords: Sequence[str | None], result: Type
) -> Rule:
    """Makes a rule that calls a function with operands of which those with a keyword are passed by it."""
    scalars = [dtype_of(typ).type if is_number(typ) and not is_python_number(typ) else None for typ in given]
    call = functools.partial(_call, function, scalars, list(keywords), _form_of(result))
    plain, unboxed = [each_number(machine, types.unliteral(typ)) for typ in given], each_number(machine, result)

    def code(context: Context, builder: Builder, values: list[Value]) -> Value:
        python, outcome = context.get_python_api(builder), cgutils.alloca_once(builder, context.get_value_type(unboxed))
        gil, environment = python.gil_ensure(), context.get_env_manager(builder)
        operands = zip(plain, values, strict=True)
        boxed = [
            python.from_native_value(typ, keep(context, builder, typ, value), environment) for typ, value in operands
        ]
        callee = python.unserialize(python.serialize_object(call))
        returned = python.call_function_objargs(callee, boxed)
        interrupted = cgutils.is_null(builder, returned)
        failed = builder.icmp_unsigned("==", returned, python.borrow_none())
        with builder.if_then(builder.not_(builder.or_(interrupted, failed)), likely=True):
            builder.store(python.to_native_value(unboxed, returned).value, outcome)
        for reference in (returned, callee, *boxed):
            python.decref(reference)
        python.gil_release(gil)
        with cgutils.if_unlikely(builder, interrupted):
            context.call_conv.return_exc(builder)
        fail_if(context, builder, failed, _Relayed, "")
        return builder.load(outcome)

    return converting(given, plain, returning(result, Rule(unboxed, code)))


def _form_of(typ: Type) -> Any:
    if isinstance(typ, types.BaseTuple):
        return [_form_of(member) for member in typ]
    return _Form(dtype_of(typ), getattr(typ, "ndim", 0))


def _call(
    function: Callable[..., Any], scalars: list[Any], keywords: list[str | None], form: Any, *operands: Any
) -> Any:
    """Returns None if the function raises."""
    typed = [scalar(operand) if scalar else operand for scalar, operand in zip(scalars, operands, strict=True)]
    pairs = list(zip(keywords, typed, strict=True))
    try:
        return _conformed(
            function(*(value for name, value in pairs if not name), **{n: v for n, v in pairs if n}), form
        )
    except Exception as error:
        _raised.error = error.with_traceback(None)
        return None


def _conformed(value: Any, form: Any) -> Any:
    if isinstance(form, list):
        return tuple(_conformed(*pair) for pair in zip(value, form, strict=True))
    array = np.array(value, order="C")
    if (array.dtype, array.ndim) != form:
        raise TypeError(
            f"for these values NumPy gives {array.ndim} dimensions of {array.dtype}, which needs compile=False"
        )
    return array if array.ndim else array.item()
