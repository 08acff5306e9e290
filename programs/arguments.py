"""A clear error for an argument of the wrong type, before an algorithm trips over it."""

import functools
import inspect
import numbers
import typing
from collections.abc import Callable, Mapping
from types import NoneType, UnionType
from typing import Any

import pandas as pd

import vertexflow as vf

_KINDS: dict[Any, tuple[Any, str]] = {
    vf.Graph: (vf.Graph, "a vf.Graph, as vf.read, vf.from_edges and vf.from_networkx make"),
    float: (numbers.Real, "a number"),
    int: (numbers.Integral, "a whole number"),
    Mapping: (Mapping | pd.Series, "a dict"),
    NoneType: (NoneType, "None"),
}


def checking(function: Callable[..., Any]) -> Callable[..., Any]:
    """Checks the arguments whose annotations are made of the kinds above."""
    parameters, wanted = inspect.signature(function).parameters, {}
    for name, parameter in parameters.items():
        hint = parameter.annotation
        members = typing.get_args(hint) if typing.get_origin(hint) in (UnionType, typing.Union) else [hint]
        if all(kinds := [_KINDS.get(typing.get_origin(member) or member) for member in members]):
            wanted[name] = tuple(zip(*filter(None, kinds), strict=True))

    @functools.wraps(function)
    def checked(*arguments: Any, **keywords: Any) -> Any:
        for name, value in (*zip(parameters, arguments, strict=False), *keywords.items()):
            if name in wanted and not isinstance(value, wanted[name][0]):
                raise vf.InputError(f"{name} must be {' or '.join(wanted[name][1])}, not a {type(value).__name__}")
        return function(*arguments, **keywords)

    return checked
