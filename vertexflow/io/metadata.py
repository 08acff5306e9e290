"""Records in the schema of a table that its graph is undirected, bipartite or typed, and reads that back."""

import json
from collections.abc import Iterable, Set
from typing import Any, NamedTuple

import pyarrow as pa

from vertexflow.errors import InputError
from vertexflow.io.source import EdgeOptions

Metadata = dict[bytes, bytes]

_KEY = b"vertexflow.graph"


class GraphKind(NamedTuple):
    """What a table's rows alone don't say about their graph."""

    directed: bool = True
    bipartite: bool = False
    source_side: int = 0  # the side of a bipartite graph that the edges start on


def kind_metadata(directed: bool, end_sides: Set[tuple[int, int]] | None) -> Metadata | None:
    """Returns the metadata for a graph's edges, or None for a directed graph without sides, which needs none.

    `end_sides` has the sides that the edges go from and to, or is None if the graph has no sides.
    """
    record: dict[str, object] = {"directed": directed, "bipartite": end_sides is not None}
    if end_sides is not None:
        record["source_side"] = _source_side(end_sides)
    return None if directed and end_sides is None else {_KEY: json.dumps(record).encode()}


def typed_metadata(directed: bool, text_types: Iterable[str]) -> Metadata:
    """Returns the metadata for the vertices or the edges of a graph whose types have names.

    One column has the ids of all types, so it cannot say which are the `text_types`, whose ids are text in the graph.
    """
    return {_KEY: json.dumps({"directed": directed, "typed": True, "text_types": list(text_types)}).encode()}


def recorded_text_types(schema: pa.Schema, origin: str) -> list[str]:
    """Returns the types whose ids the schema records as text."""
    return list(_record(schema, origin).get("text_types", ()))


def _record(schema: pa.Schema, origin: str) -> dict[str, Any]:
    try:
        return dict(json.loads((schema.metadata or {}).get(_KEY, "{}")))
    except (ValueError, TypeError):
        raise InputError(f"{origin}: the metadata {_KEY.decode()} is damaged") from None


def _source_side(end_sides: Set[tuple[int, int]]) -> int | None:
    """Returns the side that all edges start on, or None unless all go from one side to the other."""
    if end_sides <= {(0, 1)}:
        return 0
    return 1 if end_sides == {(1, 0)} else None


def has_types(origin: str) -> InputError:
    """Builds the error for the edges of a graph with types that are read as those of a plain one."""
    return InputError(
        f"{origin} has the edges of a graph with types, each of which has ids of its own. Read it with "
        "vf.from_tables(edges=...), or pass bipartite=False if no two types share an id"
    )


def recorded_kind(schemas: Iterable[pa.Schema], options: EdgeOptions, origin: str) -> GraphKind:
    """Returns the kind of graph that the options ask for, and where they are silent, that the schemas record."""
    records = [_record(schema, origin) for schema in schemas] or [{}]
    if options.bipartite is None and any(record.get("typed") for record in records):
        raise has_types(origin)

    def settled(name: str, given: bool | None, default: bool) -> bool:
        """Returns the option if it is given, and else what all the records agree on."""
        values = {bool(record.get(name, default)) for record in records} if given is None else {given}
        if len(values) > 1:
            raise InputError(f"{origin}: only some of the files hold a {name} graph. Pass {name}=")
        return values.pop()

    directed, bipartite = settled("directed", options.directed, True), settled("bipartite", options.bipartite, False)
    sides = {record.get("source_side", 0) for record in records} if bipartite else {0}
    if sides not in ({0}, {1}):
        raise InputError(
            f"{origin} has the edges of a bipartite graph, which don't all go from one side to the other. "
            "Pass bipartite=False if no id is on both sides, and else store the graph with graph.save()"
        )
    ends_are_as_written = options.source in (None, 0, "source") and options.target in (None, 1, "target")
    return GraphKind(directed, bipartite, sides.pop() if ends_are_as_written else 0)
