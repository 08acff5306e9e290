"""Defines the three meanings that a function's code can be compiled with, and the marks that choose among them."""

import enum
import types
from typing import TypeVar

from vertexflow.compiler.origins import is_core

T = TypeVar("T")
_MARK = "_dialect"
_OUT_OF_LINE = "_is_out_of_line"


class Dialect(enum.Enum):
    ENGINE = enum.auto()
    """The engine's own loops have Numba's meaning: integers wrap, and indices are not checked."""

    KERNEL = enum.auto()
    """A `vf.kernel` has Numba's meaning too, with checked indices and with Python's arithmetic on single numbers."""

    PROGRAM = enum.auto()
    """A vertex program does what the interpreter would, so it may use only the operations in `numba/listed/`."""


def engine_code(code: T) -> T:
    """Marks a function, or every method and property of a class, to be compiled without checks.

    The mark holds wherever the function lives and whoever calls it, and does not pass to the functions that it calls.
    """
    return _marked(code, Dialect.ENGINE)


def program_code(code: T) -> T:
    """Marks a function of ours to be compiled as a program is, even where the engine calls it."""
    return _marked(code, Dialect.PROGRAM)


def _marked(code: T, dialect: Dialect) -> T:
    members = vars(code).values() if isinstance(code, type) else [code]
    for member in members:
        for function in (member.fget, member.fset) if isinstance(member, property) else (member,):
            if isinstance(function, types.FunctionType) and not hasattr(function, _MARK):
                setattr(function, _MARK, dialect)
    return code


def out_of_line(function: T) -> T:
    """Marks a long function of ours to be called, where all others are inlined. That saves time in compiling."""
    setattr(function, _OUT_OF_LINE, True)
    return function


def is_out_of_line(function: object) -> bool:
    """Tells whether a function bears the mark `@out_of_line`."""
    return hasattr(function, _OUT_OF_LINE)


def is_engine_code(function: object) -> bool:
    """Tells whether a function bears the mark `@engine_code`."""
    return getattr(function, _MARK, None) is Dialect.ENGINE


def dialect_of(function: object, caller: Dialect) -> Dialect:
    """Returns the dialect of a function when code of the dialect `caller` calls it."""
    if marked := getattr(function, _MARK, None):
        return Dialect(marked)
    module = getattr(function, "__module__", None) or ""
    assert not module.startswith("vertexflow.engine"), f"{function} is compiled, so it needs the mark @engine_code"
    if caller is Dialect.ENGINE:
        return Dialect.KERNEL if is_core(module) else Dialect.PROGRAM
    return caller
