"""Gives a clear error for an argument of the wrong type, before an algorithm trips over it."""

import functools
import inspect
import numbers
import typing
from collections.abc import Callable, Mapping
from types import NoneType, UnionType
from typing import NamedTuple, ParamSpec, TypeVar

import pandas as pd

import vertexflow as vf

P = ParamSpec("P")
R = TypeVar("R")


class _Expected(NamedTuple):
    """What an argument must be an instance of, and how an error says so."""

    classes: type | UnionType
    description: str


_BY_ANNOTATION: dict[object, _Expected] = {
    vf.Graph: _Expected(vf.Graph, "a vf.Graph, as vf.read, vf.from_edges and vf.from_networkx make"),
    vf.Result: _Expected(vf.Result, "the result of an earlier call"),
    float: _Expected(numbers.Real, "a number"),
    int: _Expected(numbers.Integral, "a whole number"),
    Mapping: _Expected(Mapping | pd.Series, "a dict"),
    NoneType: _Expected(NoneType, "None"),
}


def _choices(annotation: object) -> list[_Expected]:
    """Returns what an argument with this annotation may be, or nothing if the table above lacks any part of that."""
    members = typing.get_args(annotation) if isinstance(annotation, UnionType) else [annotation]
    keys = [typing.get_origin(member) or member for member in members]
    return [_BY_ANNOTATION[key] for key in keys] if all(key in _BY_ANNOTATION for key in keys) else []


def with_checked_arguments(function: Callable[P, R]) -> Callable[P, R]:
    """Wraps a function so that it raises `vf.InputError` for an argument that does not fit its annotation."""
    parameters = inspect.signature(function).parameters
    choices_by_name = {name: _choices(parameter.annotation) for name, parameter in parameters.items()}

    @functools.wraps(function)
    def checked(*arguments: P.args, **keywords: P.kwargs) -> R:
        if unfit := {name for name in ("start", "active") if keywords.get(name) is not None} - parameters.keys():
            raise vf.InputError(f"{function.__name__} takes no {unfit.pop()}=, as it would not get the right answer")
        for name, value in (*zip(parameters, arguments, strict=False), *keywords.items()):
            choices = choices_by_name.get(name)
            if choices and not any(isinstance(value, choice.classes) for choice in choices):
                expected = " or ".join(choice.description for choice in choices)
                raise vf.InputError(f"{name} must be {expected}, not a {type(value).__name__}")
        return function(*arguments, **keywords)

    return checked
