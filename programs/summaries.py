"""Has a result describe itself by the function that was called, and not by the program behind that."""

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

import vertexflow as vf

P = ParamSpec("P")
R = TypeVar("R")

_GROUPS = {"label": "communities", "component": "components", "color": "colours", "layer": "layers", "tree": "trees"}
_FIGURES = ("modularity",)  # The other aggregators only steer the runs.


def with_summary(function: Callable[P, R]) -> Callable[P, R]:
    """Wraps a function so that its result's summary has its name, and counts the groups that it has found."""

    @functools.wraps(function)
    def described(*arguments: P.args, **keywords: P.kwargs) -> R:
        result = function(*arguments, **keywords)
        if isinstance(result, vf.Result):
            result.summary = vf.Summary(function.__name__, _GROUPS, _FIGURES)
        return result

    return described
