"""Parses the text of a pattern, and plans the order in which its variables are bound."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from vertexflow.engine.partition.adjacency import OPPOSITE
from vertexflow.engine.queries.conditions import Where
from vertexflow.errors import InputError

_VARIABLE = re.compile(r"\(\s*([^\W\d]\w*)\s*\)")
_ARROWS = {"->": "out", "-->": "out", "<-": "in", "<--": "in", "-": "all", "--": "all"}


class PatternEdge(NamedTuple):
    """A step's vertex has the vertex of the step numbered `other` among its neighbours."""

    other: int
    along: str


class Step(NamedTuple):
    """Binds one variable to a vertex that has these edges and meets these conditions."""

    variable: str
    edges: list[PatternEdge]  # to earlier steps, in order, and last to itself
    ids: list[object] | None  # the only vertices that it may be, if `where` names any
    where: Where


def parse(pattern: str) -> dict[str, set[tuple[str, str]]]:
    """Returns each variable, in order of appearance, with its neighbours and the direction of each."""
    if not isinstance(pattern, str):
        raise InputError(f'a pattern is text like "(a)->(b); (b)->(c)", not {pattern!r}')
    edges: dict[str, set[tuple[str, str]]] = {}
    for chain in re.split("[;,]", pattern.strip().removesuffix(";")):
        parts = [part.strip() for part in _VARIABLE.split(chain)]
        names, arrows = parts[1::2], parts[2:-1:2]
        if not names or parts[0] or parts[-1] or not set(arrows) <= _ARROWS.keys():
            raise InputError(f"cannot read {chain.strip()!r} in the pattern: write (a)->(b), (a)<-(b) or (a)-(b)")
        for name in names:
            edges.setdefault(name, set())
        for left, arrow, right in zip(names, arrows, names[1:], strict=False):
            edges[left].add((right, _ARROWS[arrow]))
            edges[right].add((left, _ARROWS[arrow] if left == right else OPPOSITE[_ARROWS[arrow]]))
    return edges


def plan(edges: Mapping[str, set[tuple[str, str]]], where: Mapping[str, Where]) -> list[Step]:
    """Returns a step for each variable: first the most selective, and then always the one most tied to those before."""
    if unknown := where.keys() - edges.keys():
        raise InputError(f"where names {next(iter(unknown))!r}, but the pattern's variables are: {', '.join(edges)}")
    order: list[str] = []

    def merit(name: str) -> tuple[int, bool, bool, int]:
        tied = sum(other in order for other, _ in edges[name])
        return tied, "id" in where.get(name, {}), bool(where.get(name)), len(edges[name])

    steps: list[Step] = []
    while len(order) < len(edges):
        name = max((name for name in edges if name not in order), key=merit)
        if order and not merit(name)[0]:
            raise InputError(f"the pattern must be in one piece, but nothing joins ({name}) to ({order[0]})")
        order.append(name)
        own = sorted(PatternEdge(order.index(other), along) for other, along in edges[name] if other in order)
        columns = dict(where.get(name, {}))
        steps.append(Step(name, own, columns.pop("id", None), columns))
    return steps
