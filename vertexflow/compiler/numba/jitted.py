"""Tells a fingerprint what Numba makes of the user's functions and arrays. Nothing here imports Numba."""

import functools
import sys
import types
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vertexflow.compiler.origins import is_core, is_platform, namespace_of

LARGEST_EMBEDDED_ARRAY = 10**6  # bytes: Numba copies a contiguous global array up to this size into the code


class Jitted(NamedTuple):
    """These are the parts of a function under `numba.njit` or `numba.vectorize`."""

    function: Any  # the plain function, which mypy would take for a method if its class were named
    options: str  # with the signatures that the user declared
    loops: tuple[str, ...]  # those that a vectorized function has so far, which it prefers to compiling another
    dispatcher: object  # which holds its machine code


class Overload(NamedTuple):
    """Someone other than Numba has registered this implementation of a function, a method or an attribute."""

    target: object  # the function, or the name of the method or attribute
    implementation: types.FunctionType | None  # there is none to read if it was registered at a lower level
    number: int  # tells it from every other in this process


def as_jitted(value: Any) -> Jitted | None:
    """Returns the parts of one of Numba's objects, if it is a function that `njit` or `vectorize` has decorated."""
    kind = type(value).__name__
    if kind == "CPUDispatcher":
        dispatcher, loops = value, ()
        declared: object = None if value._can_compile else value.nopython_signatures
    elif kind == "DUFunc":
        dispatcher, loops = value._dispatcher, tuple(value.types)
        declared = loops if value._frozen else None, value.identity
    else:
        return None
    options = [
        (name, sorted(option) if isinstance(option, set) else option)
        for name, option in sorted(dispatcher.targetoptions.items())
    ]
    return Jitted(dispatcher.py_func, repr((kind, options, dispatcher.locals, declared)), loops, dispatcher)


def is_number_or_array_type(value: object) -> bool:
    """Tells whether a value is one of Numba's simple types, such as `numba.int64`, which its `repr` identifies."""
    return type(value).__module__ in ("numba.core.types.scalars", "numba.core.types.npytypes")


def is_embedded(array: NDArray[np.generic]) -> bool:
    """Tells whether Numba copies a global array into the code that reads it. Otherwise the code holds its address."""
    return array.nbytes <= LARGEST_EMBEDDED_ARRAY and array.flags.c_contiguous


def foreign_overloads() -> tuple[Overload, ...]:
    """Returns what `numba.extending` has been told by the user or by other libraries."""
    if "numba.extending" not in sys.modules:
        return ()
    registry = namespace_of("numba.core.typing.templates")["builtin_registry"]
    return _overloads_in(registry, len(registry.globals), len(registry.attributes))


@functools.lru_cache(1)
def _overloads_in(registry: Any, functions: int, attributes: int) -> tuple[Overload, ...]:
    """Returns the foreign overloads in Numba's registry. That only grows, so its lengths say when to read it again."""
    entries = [
        (target, template) for target, typ in registry.globals[:functions] for template in getattr(typ, "templates", ())
    ]
    entries += [
        (template._attr, template) for template in registry.attributes[:attributes] if hasattr(template, "_attr")
    ]
    found = []
    for target, template in entries:
        implementation = getattr(template, "_overload_func", None)
        # `register_jitable` and `type_callable` wrap the user's function in one of Numba's.
        is_users_function = isinstance(target, types.FunctionType) and not _is_built_in(target)
        if is_users_function or (implementation and not _is_built_in(implementation)):
            found.append(Overload(target, implementation, id(template)))
    return tuple(found)


def _is_built_in(function: object) -> bool:
    """Returns whether a function is the platform's or the engine's, which the key covers by their versions."""
    namespace = getattr(function, "__globals__", {})
    return is_platform(namespace) or is_core(namespace.get("__name__"))
