"""Makes the source of a graph whose vertices and edges have types, from a table for each. This is `vf.from_tables`."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from vertexflow.errors import InputError
from vertexflow.io.categories import decoded, from_codes, stacked
from vertexflow.io.columns import ids_from_text
from vertexflow.io.formats.typed import TypedReader
from vertexflow.io.memory.rows import TableRows
from vertexflow.io.metadata import recorded_text_types
from vertexflow.io.paths import FileRows, are_paths, is_path
from vertexflow.io.source import EdgeOptions, RowSet, RowSource, Share, Source, UnfitOption, join_vertices
from vertexflow.io.values import TEXT
from vertexflow.io.vertices import vertex_rows
from vertexflow.model.facts import TYPE, VertexTypes

SOURCE_TYPE, TARGET_TYPE = "source_type", "target_type"  # the columns of a table that has edges of all types
_SIDES = b"vertexflow.sides"  # in the metadata of each table that a share yields

ReadEdges = Callable[[object, EdgeOptions], Source]
"""Makes a source of a path or a table."""


class Relation(NamedTuple):
    """Edges of one type go from the vertices of one type to those of another. Edges to remove need no type."""

    source: str
    edge: str | None
    target: str


def marked_sides(edges: pa.Table) -> tuple[int, int]:
    """Returns the indices of the types of a table's sources and targets, given a table from a `TypedSource`."""
    source, target = json.loads(edges.schema.metadata[_SIDES])
    return source, target


@dataclass(frozen=True, kw_only=True, eq=False)
class TypedSource(Source):
    """Gives every table all the columns that any has, with nulls for those that it lacks."""

    relations: Mapping[Relation, Source]
    vertex_rows: Mapping[str, RowSet]

    @property
    def types(self) -> VertexTypes:
        ends = (end for relation in self.relations for end in (relation.source, relation.target))
        return VertexTypes(tuple(sorted({*self.vertex_rows, *ends})))

    def split(self, count: int) -> Sequence[Share]:
        edges = {relation: source.split(count) for relation, source in self.relations.items()}
        vertices = {name: rows.deal(count) for name, rows in self.vertex_rows.items()}
        edge_columns = _column_names({relation: shares[0].edges() for relation, shares in edges.items()})
        vertex_columns = _column_names({name: parts[0] for name, parts in vertices.items()})
        return [
            _TypedShare(
                types=self.types,
                relations={relation: shares[index] for relation, shares in edges.items()},
                listed={name: parts[index] for name, parts in vertices.items()},
                edge_columns=edge_columns[2:],
                vertex_columns=vertex_columns,
            )
            for index in range(count)
        ]


def _column_names(tables: Mapping[str, Iterable[pa.Table]] | Mapping[Relation, Iterable[pa.Table]]) -> list[str]:
    """Returns the names of the columns that any of the tables has."""
    names: list[str] = []
    for key, batches in tables.items():
        own = next(iter(batches)).column_names
        if taken := {TYPE, SOURCE_TYPE, TARGET_TYPE} & set(own):
            shown = tuple(key) if isinstance(key, Relation) else key
            raise InputError(f"the table of {shown!r} has a column {min(taken)!r}, which the types need: rename it")
        names += [name for name in own if name not in names]
    return names


@dataclass(frozen=True, kw_only=True)
class _TypedShare:
    """This is the `Share` of a `TypedSource`. It marks each table of edges with the types of its ends."""

    types: VertexTypes
    relations: Mapping[Relation, Share]
    listed: Mapping[str, Iterable[pa.Table]]
    edge_columns: Sequence[str]
    vertex_columns: Sequence[str]

    def edges(self) -> Iterator[pa.Table]:
        edge_types = sorted({relation.edge for relation in self.relations if relation.edge is not None})
        categories = pa.array(edge_types, TEXT)
        for (source, edge, target), share in self.relations.items():
            metadata = {_SIDES: json.dumps([self.types.names.index(source), self.types.names.index(target)])}
            code = pa.scalar(None if edge is None else edge_types.index(edge), pa.int32())
            for table in share.edges():
                table = _padded(table, ["source", "target", *self.edge_columns])
                table = table.add_column(2, TYPE, from_codes(pa.repeat(code, len(table)), categories))
                yield table.replace_schema_metadata(metadata)

    def vertices(self) -> dict[int, pa.Table]:
        return {
            self.types.names.index(name): _padded(join_vertices(tables), self.vertex_columns)
            for name, tables in self.listed.items()
        }


def _padded(table: pa.Table, names: Sequence[str]) -> pa.Table:
    """Returns the columns `names` in that order, with nulls for those that the table lacks."""
    return pa.table([table[name] if name in table.column_names else pa.nulls(len(table)) for name in names], names)


def typed_source(vertices: object, edges: object, options: EdgeOptions, read_edges: ReadEdges) -> TypedSource:
    """Reads a dict of tables by type, or one table that has the types as columns, for the vertices and the edges."""
    vertex_file = vertex_rows(vertices, bipartite=False) if is_path(vertices) else None
    edge_file = read_edges(edges, replace(options, bipartite=False)) if are_paths(edges) else None
    text_types = _text_types(vertex_file, edge_file.edge_rows if isinstance(edge_file, RowSource) else None)
    listed = _split_by_type(vertex_file, text_types) if vertex_file else _vertices_by_type(vertices)
    relations = (
        _split_by_relation(edge_file, text_types) if edge_file else _edges_by_relation(edges, options, read_edges)
    )
    if not relations:
        if not listed:
            raise InputError("a graph with types needs at least one table of vertices or of edges")
        relations = {Relation(min(listed), None, min(listed)): read_edges([], EdgeOptions())}  # which has no rows
    is_recorded = options.directed is None and not isinstance(edges, Mapping)  # by a file that `write` has made
    directed = next(iter(relations.values())).directed if is_recorded else options.directed is not False
    return TypedSource(name="the tables", directed=directed, relations=relations, vertex_rows=listed)


def _text_types(*files: RowSet | None) -> set[str]:
    """Returns the types whose ids were text when any of these files was written."""
    readers = [reader for rows in files if isinstance(rows, FileRows) for reader in rows.readers]
    return {
        name
        for reader in readers
        if isinstance(reader, TypedReader)
        for name in recorded_text_types(reader.schema, reader.file.path)
    }


def _vertices_by_type(vertices: object) -> dict[str, RowSet]:
    """Returns the rows of each type, from a dict of tables or from one table that has the type as a column."""
    if vertices is None:
        return {}
    if isinstance(vertices, pd.DataFrame) and TYPE in [*vertices.index.names, *vertices.columns]:
        frame = vertices.reset_index(drop=not any(vertices.index.names))
        if "id" in frame and frame["id"].dtype == object and frame[TYPE].notna().all():  # The types' ids may differ.
            parts = frame.groupby(TYPE, observed=True)
            vertices = {name: _with_own_types(part.drop(columns=TYPE), ["id"]) for name, part in parts}
    if not isinstance(vertices, Mapping):
        return _split_by_type(vertex_rows(vertices, bipartite=False), text_types=None)
    for name in vertices:
        if not isinstance(name, str):
            raise InputError(f"a type of vertex is named by text, not by {name!r}")
    return {name: vertex_rows(_with_id(table, name), bipartite=False) for name, table in vertices.items()}


def _split_by_type(rows: RowSet, text_types: Set[str] | None) -> dict[str, RowSet]:
    """Reads a table that has vertices of all types on the driver, and returns the rows of each type."""
    groups = _groups(join_vertices(rows.deal(1)[0]), [TYPE], "vertices is a dict of tables by type")
    return {name: TableRows(_with_id_types(table, [name], text_types)) for (name,), table in groups.items()}


def _with_own_types(frame: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """Gives these columns of objects the type that their values have in common, if they have one."""
    return frame.assign(**{name: frame[name].infer_objects() for name in names}).reset_index(drop=True)


def _with_id_types(table: pa.Table, types: Sequence[str], text_types: Set[str] | None) -> pa.Table:
    """Restores the first columns of a file's rows, which have ids of these types, and are text if any type's ids are.

    The ids of the `text_types` are text, and the others become integers where their text allows. None stands for
    rows that are not from a file, whose ids are right as they are.
    """
    if text_types is None:
        return table
    for position, (name, column) in enumerate(zip(types, table.columns, strict=False)):
        if name in text_types:
            column = column.cast(TEXT)
        elif column.type == TEXT:
            column = ids_from_text(column)
        table = table.set_column(position, table.column_names[position], column)
    return table


def _with_id(table: object, name: str) -> object:
    """Renames a DataFrame's column such as `user_id` to `id`, for the type "user", unless it has its ids elsewhere."""
    if isinstance(table, pd.DataFrame) and "id" not in table.columns and table.index.name is None:
        return table.rename(columns={f"{name}_id": "id"})
    return table


def _edges_by_relation(edges: object, options: EdgeOptions, read_edges: ReadEdges) -> dict[Relation, Source]:
    """Returns a source for each relation, from a dict of tables or from one table that has the types as columns."""
    if edges is None:
        return {}
    if not isinstance(edges, Mapping) or SOURCE_TYPE in edges:
        parts = [edges]
        if isinstance(edges, pd.DataFrame) and {"source", "target", SOURCE_TYPE, TARGET_TYPE} <= set(edges.columns):
            groups = edges.groupby([SOURCE_TYPE, TARGET_TYPE], observed=True, dropna=False)  # Their ids may differ.
            parts = [_with_own_types(part, ["source", "target"]) for _, part in groups] or parts
        sources = [read_edges(part, replace(options, bipartite=False)) for part in parts]
        return {key: part for source in sources for key, part in _split_by_relation(source, text_types=None).items()}
    for key in edges:
        if not (isinstance(key, tuple) and len(key) == 3 and all(isinstance(name, str) for name in key)):
            raise InputError(f'a table of edges is named like ("user", "placed", "order"), not {key!r}')
    return {Relation(*key): _read_relation(Relation(*key), table, options, read_edges) for key, table in edges.items()}


def _read_relation(relation: Relation, table: object, options: EdgeOptions, read_edges: ReadEdges) -> Source:
    """Reads one table of edges. Columns that are named after the types of the ends are those ends, in any order."""
    source, _, target = relation
    options = replace(options, bipartite=source != target)
    if source != target and (options.source, options.target) == (None, None) and not isinstance(table, Iterator):
        by_id = f"{source}_id", f"{target}_id"
        for ends in [("source", "target"), by_id, (source, target), (by_id[0], "id"), ("id", by_id[1])]:
            with suppress(UnfitOption):
                return read_edges(table, replace(options, source=ends[0], target=ends[1]))
    return read_edges(table, options)


def _split_by_relation(source: Source, text_types: Set[str] | None) -> dict[Relation, Source]:
    """Reads a table that has edges of all types on the driver, and returns a source for each relation."""
    found: dict[Relation, list[pa.Table]] = {}
    for table in source.split(1)[0].edges():
        if TYPE not in table.column_names:
            table = table.append_column(TYPE, pa.nulls(len(table), TEXT))
        expected = "edges is a dict of tables by (source type, edge type, target type)"
        for names, rows in _groups(table, [SOURCE_TYPE, TYPE, TARGET_TYPE], expected).items():
            relation = Relation(*names)
            ends = [relation.source, relation.target]
            found.setdefault(relation, []).append(_with_id_types(rows, ends, text_types))
    return {
        relation: RowSource(name=source.name, directed=source.directed, edge_rows=_Tables(tables))
        for relation, tables in found.items()
    }


@dataclass(frozen=True)
class _Tables:
    """This is a `RowSet` of tables whose ids may differ in type."""

    tables: Sequence[pa.Table]

    def deal(self, count: int) -> Sequence[Iterable[pa.Table]]:
        by_types: dict[tuple[pa.DataType, ...], list[pa.Table]] = {}
        for table in self.tables:
            by_types.setdefault(tuple(table.schema.types[:2]), []).append(table)
        parts = [TableRows(stacked(tables)).deal(count) for tables in by_types.values()]
        return [[table for part in parts for table in part[index]] for index in range(count)]


def _groups(table: pa.Table, keys: Sequence[str], expected: str) -> dict[tuple[str, ...], pa.Table]:
    """Splits a table by the types in its columns `keys`, and leaves those columns out of the parts."""
    if not set(keys) <= set(table.column_names):
        raise InputError(f"{expected}, or one table with the columns {', '.join(keys)}")
    for key in keys:
        if table[key].null_count and (key != TYPE or len(keys) == 1):
            raise InputError(f"the column {key!r} has missing values")
    names = pa.table([*(decoded(table[key]).cast(TEXT) for key in keys), np.arange(len(table))], [*keys, "row"])
    groups = names.group_by(keys, use_threads=False).aggregate([("row", "list")])
    others = table.drop_columns(keys)
    return {
        tuple(groups[key][index].as_py() for key in keys): others.take(groups["row_list"][index].values)
        for index in range(len(groups))
    }
