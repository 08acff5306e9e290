"""Questions that a graph answers at once."""

import bisect
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa

from vertexflow.converting import Converting
from vertexflow.engine.partition.edges import concatenate, take
from vertexflow.engine.pickled import python_values
from vertexflow.engine.queries import lookups, matches, patterns, searches
from vertexflow.engine.queries.conditions import Where
from vertexflow.engine.tables import derive
from vertexflow.errors import InputError
from vertexflow.model.state import Direction
from vertexflow.options import check_count, check_direction
from vertexflow.tables import merged, to_frame

if TYPE_CHECKING:
    import networkx as nx

MOST_MATCHES = 1_000_000  # where no limit is given


class Querying(Converting):
    """A batch of ids is a list, an array, a Series or the like. A tuple is one id."""

    _splitters: Sequence[Any] = ()  # a guess at which worker has which ids, learnt from the last miss

    def parse_id(self, text: str) -> Any:
        """The id that this text spells, as a command line gives it."""
        return self._resident.use(lambda: self._cluster.call(0, derive.parse_id, self._resident.key, text))

    def vertex(self, id: Any) -> Any:
        """A dict of the vertex's columns. For a batch of ids, a DataFrame with a row for each, in their order."""
        if _is_batch(id):
            return to_frame(merged(self._ask(lookups.many_vertices, _listed(id))), self._index)
        return self._resident.use(lambda: self._look_up(id.item() if isinstance(id, np.integer | np.str_) else id))

    def neighbors(self, id: Any, along: Direction = "out") -> Any:
        """A list of the vertex's neighbours, in order and once each. For a batch of ids, a dict of such lists."""
        ids, found = _listed(id), {}
        for part in self._ask(lookups.neighbors, ids, check_direction(along)):
            found.update(part)
        return {id: found[position] for position, id in enumerate(ids)} if _is_batch(id) else found[0]

    def neighborhood(
        self,
        id: Any,
        hops: int | None = 3,
        where: Mapping[str, Any] | None = None,
        along: Direction = "out",
        limit: int | None = None,
    ) -> pd.DataFrame:
        """The `depth` and the columns of the vertices within `hops` of an id or a batch, by depth and then by id.

        where: for each column, the value or the list of values to keep. The search passes through all vertices.
        limit: keeps the first rows, and goes no deeper than it must to find them.
        """
        reach = _reach(id, hops, along, where, limit)
        table = merged(self._ask(searches.neighborhood, reach))[:limit]
        names = {searches.DEPTH: "depth", "depth": "vertex_depth"}
        return to_frame(table.rename_columns([names.get(name, name) for name in table.column_names]), self._index)

    def path(self, source: Any, target: Any, along: Direction = "out") -> list[Any] | None:
        """The ids on a path of the fewest edges, both ends included, or None if there is no path."""
        found: list[Any] | None = self._ask(searches.path, [source, target], check_direction(along))[0]
        return found

    def ego(self, id: Any, hops: int | None = 1, along: Direction = "out", limit: int | None = None) -> "nx.Graph":
        """The neighbourhood and all edges within it, with their columns. A multigraph if it has parallel edges."""
        return self._assemble(self._ask(searches.ego, _reach(id, hops, along, None, limit)))

    def match(
        self, pattern: str, where: Mapping[str, Mapping[str, Any]] | None = None, limit: int | None = None
    ) -> pd.DataFrame:
        """A row for each way to give a pattern's variables distinct vertices, as in "(a)->(b); (b)-(c)<-(a)".

        where: for each variable, conditions as `neighborhood` takes them. "id" stands for the vertex's id.
        limit: ends the search at this many rows. Without one, more than a million are an error.
        """
        links = patterns.parse(pattern)
        where = {} if where is None else where
        if not isinstance(where, Mapping) or not all(isinstance(value, Mapping) for value in where.values()):
            raise InputError(f'where gives conditions by variable, as in {{"a": {{"name": "David"}}}}, not {where!r}')
        steps = patterns.plan(links, {name: _conditions(value) for name, value in where.items()})
        most = MOST_MATCHES + 1 if limit is None else check_count("limit", limit)
        table = pa.table(self._ask(matches.match, steps, list(links), most)[0])
        if limit is None and len(table) > MOST_MATCHES:
            raise InputError(f"the pattern has more than {MOST_MATCHES:,} matches: give a limit, or a narrower where")
        return to_frame(table)

    def _ask(self, job: Callable[..., Any], about: Any, *arguments: Any) -> list[Any]:
        """`about` may hold ids of the user's own classes, whose code must then go along."""
        return self._gather(job, self._cluster.ship(about), *arguments)

    def _look_up(self, id: Any) -> dict[str, Any]:
        """One call to one worker where shares are ranges of ids, and otherwise at most two."""
        cluster = self._cluster
        owner = min(
            bisect.bisect([first for first in self._splitters if type(first) is type(id)], id), cluster.size - 1
        )
        id = id if type(id) in (int, str) else cluster.ship(id)
        while isinstance(answer := cluster.call(owner, lookups.one_vertex, self._resident.key, id), lookups.Elsewhere):
            owner, self._splitters = answer
        return answer

    def _assemble(self, pieces: Sequence[lookups.Piece]) -> "nx.Graph":
        ends = np.concatenate([piece.ends for piece in pieces])
        order = np.lexsort(ends.T[::-1])
        edges = take(concatenate([piece.edges for piece in pieces]), order)
        return self._networkx(merged([piece.vertices for piece in pieces]), ends[order, 0], ends[order, 1], edges)


def _is_batch(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | tuple | frozenset)


def _listed(value: Any) -> list[Any]:
    if isinstance(value, pa.Array | pa.ChunkedArray):
        return python_values(value)
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuU":
        return list(np.atleast_1d(value).tolist())
    return list(value) if _is_batch(value) else [value]


def _conditions(where: Any) -> Where:
    if not isinstance(where, Mapping):
        raise InputError(f'where gives values by column, as in {{"name": "David"}}, not {where!r}')
    return {name: _listed(value) for name, value in where.items()}


def _reach(id: Any, hops: Any, along: Any, where: Any, limit: Any) -> searches.Reach:
    return searches.Reach(
        _listed(id),
        None if hops is None else check_count("hops", hops),
        check_direction(along),
        {} if where is None else _conditions(where),
        None if limit is None else check_count("limit", limit),
    )
