"""Compiles the calls from a program to functions that are machine code even to the interpreter."""

from numba.core import types
from numba.core.dispatcher import Dispatcher
from numba.np.ufunc.dufunc import DUFunc

from vertexflow.compiler import library
from vertexflow.compiler.failures import Uncompilable
from vertexflow.compiler.kernel_function import KernelFunction
from vertexflow.compiler.numba.compilation import Compilation
from vertexflow.compiler.numba.native_types import INT
from vertexflow.compiler.numba.rules import Rule, Type, converting, returning, then
from vertexflow.compiler.numba.scalars import as_numpy, as_python, convert_int, each_number, machine

FOREIGN = KernelFunction | Dispatcher | DUFunc  # what `vf.kernel`, `numba.njit` and `numba.vectorize` return


def foreign_call(unit: Compilation, function: object, given: tuple[Type, ...], keywords: dict[str, Type]) -> Rule:
    """Calls a kernel, or a function of `numba.njit` or `numba.vectorize`, with numbers converted as Python would."""
    if keywords and not isinstance(function, KernelFunction):
        raise Uncompilable("a function of Numba's compiles only with positional arguments")
    passed = (*given, *keywords.values())
    return unit.by_type(passed, lambda decided: _decided_call(unit, function, decided, list(keywords)))


def _decided_call(unit: Compilation, function: object, passed: tuple[Type, ...], names: list[str]) -> Rule:
    """Makes the call for operands of known types, of which the last are given by these `names`."""
    plain = tuple(each_number(machine, typ) for typ in passed)
    if isinstance(function, KernelFunction):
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
