"""Has the interpreter itself do an operation for compiled code, which takes the GIL for a few microseconds.

That suits functions whose result only Python or NumPy can give, such as the order that `np.argpartition` leaves or the
digits of a float, and rare ones, which would otherwise have the whole program interpreted. The function must return new
arrays, and not views.
"""

import functools
import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from typing import NamedTuple, TypeAlias, TypeVar, cast

import numpy as np
from numba.core import cgutils, types
from numba.core.pythonapi import box

from vertexflow.compiler.failures import Interpolated
from vertexflow.compiler.numba.listed.table import Call, Maker
from vertexflow.compiler.numba.native_types import INT, TEXT, BoxContext, box_as
from vertexflow.compiler.numba.rules import (
    Builder,
    Context,
    Method,
    Rule,
    Type,
    Value,
    converting,
    fail_if,
    keep,
    returning,
)
from vertexflow.compiler.numba.scalars import dtype_of, each_number, is_number, is_python_number, machine
from vertexflow.compiler.numba.value_types import FrozenList, TimeType
from vertexflow.compiler.packing import time_of, word_of_time

T = TypeVar("T")
_raised = threading.local()  # its `error` is the last that a delegate raised on this thread


class _Relayed(Interpolated):
    """Stands for a delegate's error on this thread. Compiled code raises it, so that its line is known."""

    def __init__(self, *message: object) -> None:
        self._error: Exception = _raised.error
        super().__init__(str(self._error))

    def rebuild(self) -> Exception:
        return self._error


class _Form(NamedTuple):
    """What compiled code expects of an array, or of a scalar if it has no dimensions."""

    dtype: np.dtype[np.generic]
    ndim: int


_Forms: TypeAlias = "_Form | list[_Forms] | type"  # a list stands for a tuple of results


@dataclass(frozen=True, eq=False)  # Numba hashes what it pickles
class _Delegate:
    """The Python object that compiled code calls. It is pickled into that code."""

    function: Callable[..., object]
    scalars: list[Callable[..., object] | None]  # the class of each operand that is one of NumPy's scalars
    keywords: list[str | None]
    form: _Forms

    def __call__(self, *operands: object) -> object:
        """Returns the function's result. If that raises, it keeps the error for `_Relayed` and returns None."""
        typed = [scalar(value) if scalar else value for scalar, value in zip(self.scalars, operands, strict=True)]
        try:
            return _conformed(call_with(self.function, self.keywords, typed), self.form)
        except Exception as error:
            _raised.error = error.with_traceback(None)
            return None


def call_with(function: Callable[..., T], keywords: Sequence[str | None], values: Sequence[object]) -> T:
    """Calls a function with each value under its keyword, or by position if that is None."""
    pairs = list(zip(keywords, values, strict=True))
    return function(*(value for name, value in pairs if not name), **{name: value for name, value in pairs if name})


def delegated(
    function: Callable[..., object], given: Sequence[Type], keywords: Sequence[str | None], result: Type
) -> Rule:
    """Makes a rule that has the interpreter call a function. An operand with a keyword is passed by that."""
    scalars: list[Callable[..., object] | None] = [
        dtype_of(typ).type if is_number(typ) and not is_python_number(typ) else None for typ in given
    ]
    delegate = _Delegate(function, scalars, list(keywords), _form_of(result))
    plain = [each_number(machine, types.unliteral(typ)) for typ in given]
    unboxed = INT if isinstance(result, TimeType) else each_number(machine, result)

    def code(context: Context, builder: Builder, values: list[Value]) -> Value:
        python = context.get_python_api(builder)
        outcome = cgutils.alloca_once(builder, context.get_value_type(unboxed))
        gil, environment = python.gil_ensure(), context.get_env_manager(builder)
        operands = zip(plain, values, strict=True)
        boxed = [
            python.from_native_value(typ, keep(context, builder, typ, value), environment) for typ, value in operands
        ]
        callee = python.unserialize(python.serialize_object(delegate))
        returned = python.call_function_objargs(callee, boxed)
        interrupted = cgutils.is_null(builder, returned)  # by what the delegate lets through, such as Ctrl-C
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

    rule = Rule(result, code) if isinstance(result, TimeType) else returning(result, Rule(unboxed, code))
    return converting(given, plain, rule)


def by_python(result: Type) -> Maker:
    """Returns a maker that has the interpreter do an operation, whose result has this type."""

    def make(call: Call) -> Rule:
        function = _Method(call.function.name) if isinstance(call.function, Method) else call.function
        return delegated(
            cast("Callable[..., object]", function), call.given, [operand.keyword for operand in call.operands], result
        )

    return make


class _Method(NamedTuple):
    """Calls the method of this name on its first argument."""

    name: str

    def __call__(self, owner: object, *arguments: object, **keywords: object) -> object:
        return getattr(owner, self.name)(*arguments, **keywords)


@box(TimeType)  # type: ignore[untyped-decorator]
def _box_time(typ: TimeType, word: Value, boxer: BoxContext) -> Value:
    return box_as(functools.partial(time_of, typ.cls), boxer.box(INT, word), boxer)


def _form_of(typ: Type) -> _Forms:
    """Returns what `_conformed` must make of a result, for compiled code to read it as this type."""
    if isinstance(typ, types.BaseTuple):
        return [_form_of(member) for member in typ]
    if typ == TEXT or isinstance(typ, TimeType):
        return getattr(typ, "cls", str)
    return _Form(dtype_of(typ), getattr(typ, "ndim", 0))


def _conformed(value: object, form: _Forms) -> object:
    """Returns a result as compiled code can read it: a contiguous array, a Python number or a tuple of such."""
    if isinstance(form, list):
        assert isinstance(value, Iterable)
        return tuple(_conformed(*pair) for pair in zip(value, form, strict=True))
    if isinstance(form, type):
        return word_of_time(value) if isinstance(value, date | timedelta) else value
    array = np.array(value, order="C")
    if (array.dtype, array.ndim) != form:
        raise TypeError(
            f"for these values NumPy gives {array.ndim} dimensions of {array.dtype}, which needs compile=False"
        )
    return array if array.ndim else array.item()


@box(FrozenList)  # type: ignore[untyped-decorator]
def _box_frozen(typ: FrozenList, items: Value, boxer: BoxContext) -> Value:
    return box_as(typ.cls, boxer.box(typ.thawed, items), boxer)
