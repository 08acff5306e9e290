"""Reads annotations and signatures in the same way on every version of Python.

From 3.14 an annotation is evaluated only when it is read. So it may name a class that is defined further down, or one
that is imported only for a type checker, and reading it then raises a `NameError`.
"""

import inspect
import sys
import types
from collections.abc import Callable
from typing import Any

if sys.version_info >= (3, 14):
    from annotationlib import Format

    _AS_TEXT = {"format": Format.STRING}
    _WITH_UNDEFINED_NAMES = {"annotation_format": Format.FORWARDREF}
else:
    _AS_TEXT: dict[str, Any] = {}
    _WITH_UNDEFINED_NAMES: dict[str, Any] = {}


def annotations_of(owner: type | types.FunctionType) -> dict[str, Any]:
    """Returns a class's or a function's own annotations. They come as text if any names something undefined."""
    try:
        return inspect.get_annotations(owner)
    except NameError:
        return inspect.get_annotations(owner, **_AS_TEXT)


def signature_of(function: Callable[..., object], follow_wrapped: bool = True) -> inspect.Signature:
    """Returns a function's signature, whether or not the names in its annotations are defined."""
    return inspect.signature(function, follow_wrapped=follow_wrapped, **_WITH_UNDEFINED_NAMES)
