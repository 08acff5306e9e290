"""Reads the instructions that Numba lacks, or reads wrongly, as calls of functions that the list has rules for."""

import contextlib
import dis
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from numba.core import bytecode, byteflow, ir

_CONVERSIONS = (None, str, repr, ascii)  # by the argument of an instruction that formats
_CONVERSION_BITS, _HAS_SPECIFICATION = 3, 4


def is_sequence(subject: object) -> bool:
    """Stands for the test that starts a pattern such as `[a, b]`."""
    raise NotImplementedError


def is_mapping(subject: object) -> bool:
    """Stands for the test that starts a pattern such as `{"a": b}`."""
    raise NotImplementedError


def matched_keys(subject: object, keys: tuple[object, ...]) -> tuple[object, ...] | None:
    """Stands for the values of a mapping pattern's keys, which are None if any is missing."""


def matched_class(subject: object, cls: type, names: tuple[str, ...], positional: int) -> tuple[object, ...] | None:
    """Stands for the members that a class pattern names, which are None for a subject of another class."""


def starred(items: object, before: int, after: int) -> tuple[object, ...]:
    """Stands for the right side of `a, *rest, z = items`, as a tuple with a value for each name."""
    raise NotImplementedError


class _AsCall(NamedTuple):
    function: Callable[..., object]
    operands: int  # from the top of the stack
    keeps_them: bool = False


_AS_CALLS = {
    "GET_LEN": _AsCall(len, 1, keeps_them=True),
    "MATCH_SEQUENCE": _AsCall(is_sequence, 1, keeps_them=True),
    "MATCH_MAPPING": _AsCall(is_mapping, 1, keeps_them=True),
    "MATCH_KEYS": _AsCall(matched_keys, 2, keeps_them=True),
    "MATCH_CLASS": _AsCall(matched_class, 3),
    "FORMAT_WITH_SPEC": _AsCall(format, 2),
    "CONVERT_VALUE": _AsCall(str, 1),
    "FORMAT_VALUE": _AsCall(str, 1),
    "UNPACK_EX": _AsCall(starred, 1),
}


def _star_counts(step: bytecode.ByteCodeInst) -> tuple[int, int]:
    """Returns how many names stand before and after the starred one."""
    return step.arg & 0xFF, step.arg >> 8


class _Tracer(byteflow.TraceRunner):  # type: ignore[misc]
    """Follows what these instructions do to the stack."""

    def op_SET_ADD(self, state: byteflow.State, step: bytecode.ByteCodeInst) -> None:
        value = state.pop()
        state.append(step, value=value, target=state.peek(step.arg), addvar=state.make_temp(), res=state.make_temp())

    def _trace_call(self, state: byteflow.State, step: bytecode.ByteCodeInst) -> None:
        call = _AS_CALLS[step.opname]
        count = call.operands
        if step.opname == "FORMAT_VALUE" and step.arg & _HAS_SPECIFICATION:
            count += 1
        operands = [state.pop() for _ in range(count)][::-1]
        results = [state.make_temp() for _ in range(sum(_star_counts(step)) + 1 if call.function is starred else 1)]
        state.append(step, operands=operands, results=results)
        for name in [*(operands if call.keeps_them else ()), *reversed(results)]:
            state.push(name)


for _name in _AS_CALLS:
    setattr(_Tracer, f"op_{_name}", _Tracer._trace_call)


@contextlib.contextmanager
def tracing_more() -> Iterator[None]:
    """Has Numba trace with our class meanwhile, as it can't be given one. The caller holds its compiler's lock."""
    numbas, byteflow.TraceRunner = byteflow.TraceRunner, _Tracer
    try:
        yield
    finally:
        byteflow.TraceRunner = numbas


def is_read_as_call(step: bytecode.ByteCodeInst | dis.Instruction) -> bool:
    return step.opname in _AS_CALLS


def read_as_call(interpreter: Any, step: bytecode.ByteCodeInst, operands: list[str], results: list[str]) -> None:
    """Has Numba's interpreter emit the IR of such an instruction."""
    loc = interpreter.loc

    def emit(value: ir.AbstractRHS) -> ir.Var:
        return interpreter.store(value, f"$step{step.offset}", redefine=True)

    def call(function: object, *arguments: ir.Var) -> ir.Expr:
        return ir.Expr.call(emit(ir.Global("object", function, loc)), arguments, (), loc)

    function, given = _AS_CALLS[step.opname].function, [interpreter.get(name) for name in operands]
    if function is starred:
        values = emit(call(starred, *given, *(emit(ir.Const(count, loc)) for count in _star_counts(step))))
        for position, name in enumerate(results):
            interpreter.store(ir.Expr.static_getitem(values, position, None, loc), name)
        return
    if function is matched_class:
        given.append(emit(ir.Const(step.arg, loc)))
    elif function is str:
        conversion = _CONVERSIONS[step.arg & _CONVERSION_BITS]
        if conversion and len(given) > 1:
            given[0] = emit(call(conversion, given[0]))
        function = format if len(given) > 1 else conversion or str
    interpreter.store(call(function, *given), results[0])
