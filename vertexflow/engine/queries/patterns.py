"""Parses the text of a pattern, and plans the order in which its variables are bound."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from vertexflow.engine.partition.adjacency import OPPOSITE
from vertexflow.engine.queries.conditions import Where
from vertexflow.engine.rowwise import RowFunction
from vertexflow.errors import InputError

_NAME = r"[^\W\d]\w*"
_TYPE = r"\w+|`[^`]+`"
_VERTEX = re.compile(rf"\s*\(\s*(?P<name>{_NAME})?\s*(?::\s*(?P<type>{_TYPE})\s*)?\)\s*")
_LENGTHS = r"\*\s*(?P<least>\d+)?\s*(?P<dots>\.\.)?\s*(?P<most>\d+)?"
_DETAILS = rf"\[\s*(?P<name>{_NAME})?\s*(?::\s*(?P<type>{_TYPE})\s*)?(?P<lengths>{_LENGTHS})?\s*\]"
_ARROW = re.compile(rf"(?P<back><)?-(?:\s*{_DETAILS}\s*-|-)?(?P<forth>>)?")
_CHAIN = re.compile(r"(?:`[^`]*`|[^;,])*")
_UNNAMED = " "  # begins the name that a vertex without one is given


class PatternEdge(NamedTuple):
    """A step's vertex has the vertex of the step numbered `other` among its neighbours, unless the edge is absent."""

    other: int
    along: str
    name: str | None = None  # A named edge gives a match for each such edge, with its columns.
    type: str | None = None
    lengths: range | None = None  # of a simple path that stands in place of one edge
    is_absent: bool = False

    @property
    def is_direct(self) -> bool:
        """Whether the two vertices must be neighbours."""
        return self.lengths is None and not self.is_absent


class Pattern(NamedTuple):
    """Holds a parsed pattern. Each edge leads from its variable to the one that has the index `other`."""

    types: dict[str, str | None]  # by variable, in order of appearance
    edges: list[tuple[str, PatternEdge]]

    @property
    def shown(self) -> list[str]:
        """The variables that have names."""
        return [name for name in self.types if not name.startswith(_UNNAMED)]

    @property
    def edge_names(self) -> list[str]:
        return [edge.name for _, edge in self.edges if edge.name]


class Reference(NamedTuple):
    """A condition reads this column of a vertex or of a named edge. Without a column, it reads a vertex's id."""

    name: str
    column: str | None

    def __str__(self) -> str:
        return self.name if self.column is None else f"{self.name}.{self.column}"


class Clause(NamedTuple):
    """This part of a condition gets a column for each of its references, and tells which rows meet it."""

    references: Sequence[Reference]
    test: RowFunction


class Step(NamedTuple):
    """Binds one variable to a vertex that has these edges and meets these conditions."""

    variable: str
    edges: list[PatternEdge]  # to earlier steps, in order, and last to itself
    ids: list[object] | None  # the only vertices that it may be, if `where` names any
    where: Where
    clauses: list[Clause]  # those for which it binds the last name


def parse(text: str) -> Pattern:
    """Returns the variables and the edges of a pattern."""
    if not isinstance(text, str):
        raise InputError(f'a pattern is text like "(a)->(b); (b)->(c)", not {text!r}')
    pattern, text, position = Pattern({}, []), text.strip().removesuffix(";"), 0
    while position <= len(text) and (chain := _CHAIN.match(text, position)):
        _parse_chain(chain[0].strip(), pattern)
        position = chain.end() + 1
    names = [*pattern.types, *pattern.edge_names]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(f"the pattern gives the name {repeated[0]!r} to an edge and to something else")
    if not pattern.shown and not pattern.edge_names:
        raise InputError("the pattern must name a vertex or an edge, as (a) and -[e]-> do")
    return pattern


def _parse_chain(chain: str, pattern: Pattern) -> None:
    """Adds the vertices and the edges of one chain, such as `(a)->(b)->(c)`, to the pattern."""
    unreadable = InputError(
        f"cannot read {chain!r} in the pattern: write (a)->(b), (a)<-(b) or (a)-(b), and for more "
        "(a:user)-[e:placed]->(b), (a)-[*1..3]->(b) or !(a)->(b)"
    )
    is_absent = chain.startswith("!")
    if not (vertex := _VERTEX.match(chain, int(is_absent))):
        raise unreadable
    left, count = _declare(vertex, pattern), 0
    while vertex.end() < len(chain):
        arrow = _ARROW.match(chain, vertex.end())
        if not arrow or (arrow["back"] and arrow["forth"]) or not (vertex := _VERTEX.match(chain, arrow.end())):
            raise unreadable
        right, count = _declare(vertex, pattern), count + 1
        along = "in" if arrow["back"] else "out" if arrow["forth"] else "all"
        if left == right and not arrow["lengths"]:  # A loop is one edge, whichever way it is followed.
            along = "out"
        other, typ = list(pattern.types).index(right), arrow["type"] and arrow["type"].strip("`")
        edge = PatternEdge(other, along, arrow["name"], typ, _lengths(arrow), is_absent)
        if edge.name and not edge.is_direct:
            raise InputError(f"in {chain!r}, only a single edge that is there can have a name")
        pattern.edges.append((left, edge))
        left = right
    if is_absent and count != 1:
        raise InputError(f"in {chain!r}, ! must stand before a single edge, as in !(a)->(b)")


def _declare(vertex: re.Match[str], pattern: Pattern) -> str:
    """Notes a vertex of the pattern, and returns its name."""
    name, typ = vertex["name"] or f"{_UNNAMED}{len(pattern.types)}", vertex["type"] and vertex["type"].strip("`")
    if typ and pattern.types.get(name) not in (None, typ):
        raise InputError(f"the pattern gives ({name}) two types, {pattern.types[name]} and {typ}")
    pattern.types[name] = typ or pattern.types.get(name)
    return name


def _lengths(arrow: re.Match[str]) -> range | None:
    """Returns the lengths of path that an arrow allows, or None if it stands for a single edge."""
    if not arrow["lengths"]:
        return None
    least, most = int(arrow["least"] or 1), arrow["most"] if arrow["dots"] else arrow["least"]
    if most is None or (arrow["most"] and not arrow["dots"]) or not 1 <= least <= int(most):
        raise InputError(f"a length needs bounds of 1 or more, as in *1..3 or *2, not {arrow['lengths'].strip()}")
    return range(least, int(most) + 1)


def plan(pattern: Pattern, where: Mapping[str, Where], clauses: Sequence[Clause]) -> list[Step]:
    """Returns a step for each variable: first the most selective, and then always the one most tied to those before."""
    if unknown := where.keys() - pattern.types.keys():
        raise InputError(f"where names {unknown.pop()!r}, but the pattern's variables are: {', '.join(pattern.shown)}")
    variables = list(pattern.types)
    edges: dict[str, list[PatternEdge]] = {name: [] for name in variables}  # as each variable sees them
    for left, edge in dict.fromkeys(pattern.edges):
        edges[left].append(edge)
        if variables[edge.other] != left:
            edges[variables[edge.other]].append(edge._replace(other=variables.index(left), along=OPPOSITE[edge.along]))
    order: list[str] = []

    def ties(name: str) -> list[PatternEdge]:
        return [edge for edge in edges[name] if variables[edge.other] in order and not edge.is_absent]

    def merit(name: str) -> tuple[int, int, bool, bool, int]:
        is_narrowed = bool(where.get(name)) or any(_names_in(clause) == {name} for clause in clauses)
        direct = sum(edge.is_direct for edge in ties(name))
        return direct, len(ties(name)), "id" in where.get(name, {}), is_narrowed, len(edges[name])

    steps: list[Step] = []
    waiting, bound = list(clauses), set[str]()
    while len(order) < len(variables):
        name = max((name for name in variables if name not in order), key=merit)
        if order and not ties(name):
            apart, first = ("" if each.startswith(_UNNAMED) else each for each in (name, order[0]))
            hint = "; an absent edge joins nothing" if any(edge.is_absent for edge in edges[name]) else ""
            raise InputError(f"the pattern must be in one piece, but nothing joins ({apart}) to ({first}){hint}")
        order.append(name)
        earlier = [edge for edge in edges[name] if variables[edge.other] in order]
        own = [edge._replace(other=order.index(variables[edge.other])) for edge in earlier]
        bound |= {name, *(edge.name for edge in own if edge.name)}
        due = [clause for clause in waiting if _names_in(clause) <= bound]
        waiting = [clause for clause in waiting if not _names_in(clause) <= bound]
        columns = dict(where.get(name, {}))
        steps.append(Step(name, sorted(own, key=lambda edge: edge[:2]), columns.pop("id", None), columns, due))
    return steps


def _names_in(clause: Clause) -> set[str]:
    return {reference.name for reference in clause.references}
