"""The three meanings that a function's code can be compiled with."""

import enum

from vertexflow.compiler.fingerprint import is_core


class Dialect(enum.Enum):
    ENGINE = enum.auto()
    """The engine's own loops have Numba's meaning: integers wrap, and indices are not checked."""

    KERNEL = enum.auto()
    """A `vf.kernel` has Numba's meaning too, with checked indices and with Python's arithmetic on single numbers."""

    PROGRAM = enum.auto()
    """A vertex program does what the interpreter would, so it may use only the operations in `listed/`."""


def dialect_of(module: str, caller: Dialect) -> Dialect:
    """Returns the dialect of a function of that module, when code of the dialect `caller` calls it."""
    if module.startswith("vertexflow.engine"):
        return Dialect.ENGINE
    if caller is Dialect.ENGINE:
        return Dialect.KERNEL if is_core(module) else Dialect.PROGRAM
    return caller
