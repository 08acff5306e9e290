"""Answers questions about a few vertices, without running a program."""

import bisect
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa

from vertexflow.api.clauses import clauses_of
from vertexflow.api.convert import build_networkx
from vertexflow.api.formulas import Expression
from vertexflow.api.handle import Handle
from vertexflow.api.ids import is_batch, to_list
from vertexflow.api.tables import merge_parts, to_frame
from vertexflow.engine.hidden_columns import DEPTH
from vertexflow.engine.partition.edges import concatenate, take
from vertexflow.engine.queries import lookups, pattern_matches, patterns, searches
from vertexflow.engine.queries.conditions import Where
from vertexflow.engine.queries.lightest_path import lightest_path
from vertexflow.engine.tables import listings
from vertexflow.errors import InputError
from vertexflow.model.facts import TYPE
from vertexflow.model.state import Direction
from vertexflow.options import check_count, check_direction

if TYPE_CHECKING:
    import networkx as nx

PatternCondition = Expression | Mapping[str, Mapping[str, object]]

MOST_MATCHES = 1_000_000  # bounds the time and the memory of a `match` that is given no limit

# Ids and conditions go through `cluster.ship`, as they may be of the user's own classes, whose code must go along.


class VertexFinder:
    """Fetches the columns of vertices, and learns from its misses which worker to ask for an id."""

    def __init__(self, graph: Handle) -> None:
        self._graph = graph
        self._splitters: Sequence[object] = ()  # the first id of each worker after the first, as of the last miss

    def find(self, id: object) -> "dict[str, object] | pd.DataFrame":
        """Returns a dict of the columns for one id, and a DataFrame for a batch."""
        graph = self._graph
        if is_batch(id):
            parts = graph.gather(lookups.many_vertices, graph.cluster.ship(to_list(id)))
            return to_frame(merge_parts(parts), graph.index)
        return graph.resident.use(lambda: self._find_one(id.item() if isinstance(id, np.integer | np.str_) else id))

    def _find_one(self, id: Any) -> dict[str, object]:
        """Asks the likely owner, which knows the real one. So it takes at most two calls.

        Where the workers' shares are ranges of ids, the splitters make the first guess right.
        """
        cluster, key = self._graph.cluster, self._graph.resident.key
        comparable: list[Any] = [first for first in self._splitters if type(first) is type(id)]
        owner = min(bisect.bisect(comparable, id), cluster.size - 1)
        shipped = id if type(id) in (int, str) else cluster.ship(id)
        while True:
            answer = cluster.call(owner, lookups.one_vertex, key, shipped)
            if not isinstance(answer, lookups.Elsewhere):
                return answer
            owner, self._splitters = answer.owner, answer.splitters


def parse_id(graph: Handle, text: str) -> object:
    """Returns the id that this text spells."""
    return graph.ask_first(listings.parse_id, text)


def neighbors(graph: Handle, id: object, along: Direction) -> list[object] | dict[object, list[object]]:
    """Returns the neighbours of one id as a list, and those of a batch as a dict of lists."""
    ids, direction = to_list(id), check_direction(along)
    found: dict[int, list[object]] = {}  # by index into `ids`
    for part in graph.gather(lookups.neighbors, graph.cluster.ship(ids), direction):
        found.update(part)
    if is_batch(id):
        return {one: found[index] for index, one in enumerate(ids)}
    return found[0]


def neighborhood(
    graph: Handle, id: object, hops: int | None, where: Mapping[str, object] | None, along: Direction, limit: int | None
) -> pd.DataFrame:
    """Returns the depth and the columns of the vertices near an id or a batch."""
    search = _check_search(id, hops, along, where, limit)
    table = merge_parts(graph.gather(searches.neighborhood, graph.cluster.ship(search)))[:limit]
    renamed = {DEPTH: "depth", "depth": "vertex_depth"}  # a vertex column of that name gives way
    return to_frame(table.rename_columns([renamed.get(name, name) for name in table.column_names]), graph.index)


def path(graph: Handle, source: object, target: object, along: Direction, weight: str | None) -> list[object] | None:
    """Returns the ids on a path of the fewest edges or the least weight, or None if there is no path."""
    direction, ends = check_direction(along), graph.cluster.ship([source, target])
    if weight is None or graph.is_unit_weight(weight):
        return graph.gather(searches.path, ends, direction)[0]
    graph.check_edge_column(weight)
    return graph.gather(lightest_path, ends, direction, weight)[0]


def ego(graph: Handle, id: object, hops: int | None, along: Direction, limit: int | None) -> "nx.Graph":
    """Returns the subgraph on the vertices near an id or a batch."""
    search = _check_search(id, hops, along, None, limit)
    return _join_excerpts(graph, graph.gather(searches.ego, graph.cluster.ship(search)))


def hub_subgraph(graph: Handle, count: int) -> "nx.Graph":
    """Returns the subgraph on the `count` vertices of highest degree."""
    return _join_excerpts(graph, graph.gather(lookups.hubs_excerpt, count))


def match(graph: Handle, text: str, where: PatternCondition | None, limit: int | None) -> pd.DataFrame:
    """Returns a row for each way to give the pattern's variables distinct vertices."""
    pattern = patterns.parse(text)
    clauses = []
    given = {} if where is None else where
    if isinstance(given, str) or callable(given):
        clauses, given = clauses_of(given, pattern, graph), {}
    if not isinstance(given, Mapping) or not all(isinstance(value, Mapping) for value in given.values()):
        raise InputError(
            f'where is an expression, or gives values by variable, as in {{"a": {{"name": "David"}}}}, not {where!r}'
        )
    conditions = {name: dict(_conditions(value)) for name, value in given.items()}
    column = graph.facts.types.column if graph.facts.types else TYPE
    for name, typ in pattern.types.items():
        if typ is not None:
            value = int(typ) if graph.facts.bipartite and typ.isdecimal() else typ
            own = conditions.setdefault(name, {})
            # If `where` asks for another type than the pattern does, no vertex will do.
            own[column] = [value] if value in own.get(column, [value]) else []
    steps = graph.cluster.ship(patterns.plan(pattern, conditions, clauses))
    most = MOST_MATCHES + 1 if limit is None else check_count("limit", limit)
    table = pa.table(graph.gather(pattern_matches.match, pattern, steps, most)[0])
    if limit is None and len(table) > MOST_MATCHES:
        raise InputError(f"the pattern has more than {MOST_MATCHES:,} matches: give a limit, or a narrower where")
    return to_frame(table)


def _join_excerpts(graph: Handle, excerpts: Sequence[lookups.Excerpt]) -> "nx.Graph":
    """Builds one NetworkX graph from the workers' shares of a subgraph."""
    ends = np.concatenate([excerpt.ends for excerpt in excerpts])
    tails, heads = ends[:, 0], ends[:, 1]
    order = np.lexsort((heads, tails))
    edge_columns = take(concatenate([excerpt.edges for excerpt in excerpts]), order)
    vertices = merge_parts([excerpt.vertices for excerpt in excerpts])
    return build_networkx(graph.facts, vertices, tails[order], heads[order], edge_columns)


def _conditions(where: Mapping[str, object]) -> Where:
    """Returns, for each column, the list of the values that will do."""
    if not isinstance(where, Mapping):
        raise InputError(f'where gives values by column, as in {{"name": "David"}}, not {where!r}')
    return {name: to_list(value) for name, value in where.items()}


def _check_search(
    id: object, hops: int | None, along: Direction, where: Mapping[str, object] | None, limit: int | None
) -> searches.Neighborhood:
    """Checks the arguments of a search, and returns them as the workers take them."""
    return searches.Neighborhood(
        sources=to_list(id),
        hops=None if hops is None else check_count("hops", hops),
        along=check_direction(along),
        where={} if where is None else _conditions(where),
        limit=None if limit is None else check_count("limit", limit),
    )
