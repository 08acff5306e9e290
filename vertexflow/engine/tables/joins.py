"""Joins a table to a graph's vertices. Each worker reads a share of it, and sends the rows to their owners."""

from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import replace
from decimal import Decimal
from functools import partial
from itertools import chain, compress
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from vertexflow.engine.arrays import Ranks
from vertexflow.engine.budget.limited import within_budget
from vertexflow.engine.directory.ids import Ids, id_class
from vertexflow.engine.directory.new_ids import with_types
from vertexflow.engine.loading.load import agree_on_columns, first_miscounted, send_columns_to_owners
from vertexflow.engine.partition.edges import Columns, rows_to_owners, take
from vertexflow.engine.partition.partition import Partition
from vertexflow.engine.partition.patching import draft_of
from vertexflow.engine.pickled import python_values, whole
from vertexflow.engine.tables.derive import hold
from vertexflow.engine.tables.updates import with_ids
from vertexflow.engine.worker import Job, Worker, all_gather
from vertexflow.errors import InputError
from vertexflow.io.categories import decoded
from vertexflow.io.source import BINARY_IDS, join_vertices
from vertexflow.io.values import TEXT
from vertexflow.model.facts import Facts

Unknown = Literal["error", "ignore", "add"]
"""This says what becomes of a row whose id the graph lacks."""

_ROLE = "an id in the table"  # what error messages call it
_PLAIN_INTEGER = r"^(0|-?[1-9][0-9]{0,19})$"
_WIDE_INTEGER = pa.decimal128(20)  # holds every integer that `_PLAIN_INTEGER` matches
_LOOSE_INTEGER = r"^[\s+0]|^-0|\s$|\.0*$|\d[eE]\+?\d"  # such as 007, +7, 7.0 and 1e+05


def find_objects(worker: Worker, key: int, objects: Sequence[object], strict: bool) -> Ranks:
    """Returns the ranks of ids that no Arrow column can carry. An unknown one is an error if `strict`, and else -1."""
    ids: Ids = worker.held[key].ids
    ranks = _ranks_in_any_spelling(ids, objects)
    if strict and len(unknown := np.flatnonzero(ranks < 0)):
        ids.require(objects[int(unknown[0])], _ROLE)  # raises
    bare = [value[1] if ids.types and isinstance(value, tuple) and len(value) == 2 else value for value in objects]
    if bare and (ranks < 0).all() and not _id_classes(ids) & set(map(type, bare)):
        _refuse_unlike(ids, bare[0])
    return ranks


def with_vertices(
    worker: Worker, share: Iterable[pa.Table], key: int, parent: int, ranked: bool, unknown: Unknown
) -> Job[Facts]:
    """Makes a graph that has the table's columns as vertex columns. If `ranked`, the table has ranks for ids."""
    partition: Partition = worker.held[parent]
    types, table = partition.ids.types, join_vertices(share)
    keys = [types.column, "id"] if types and types.column in table.column_names else ["id"]
    if unknown == "add" and not ranked:
        partition = yield from _with_vertices_for(partition, table, keys)
    ids = partition.ids
    ranks = table["id"].to_numpy().astype(np.int32) if ranked else _find(ids, table, keys)
    if unknown != "ignore" and len(lacking := np.flatnonzero(ranks < 0)):
        original = tuple(python_values(table[name].slice(lacking[0], 1))[0] for name in keys)
        ids.require(original if len(keys) == 2 else original[0], _ROLE)  # raises
    rows = np.flatnonzero(ranks >= 0)
    if not (ranked or any((yield from all_gather(worker, len(rows))))):
        # A file's ids are text if any worker's share of them is.
        examples = chain(*(yield from all_gather(worker, table["id"][:1].to_pylist())))
        example = max(examples, key=lambda value: isinstance(value, str), default=None)
        if example is not None and type(example) not in _id_classes(ids):
            _refuse_unlike(ids, example)
    if repeated := (yield from first_miscounted(worker, ids, ranks[rows])):
        raise InputError(f"the vertex {repeated[0]!r} is listed more than once")
    pieces = {name: [whole(table[name]).take(rows)] for name in table.column_names if name not in keys}
    columns = yield from agree_on_columns(worker, pieces, "the table")
    if not columns and unknown != "add":
        raise InputError("the table has only ids, and no column to add. For a Series, name its index id")
    if unknown == "add":
        columns = yield from _over_old_values(partition, ranks[rows], columns)
    else:
        columns = yield from send_columns_to_owners(partition.numbering, ranks[rows], columns)
    return hold(worker, key, replace(partition, columns=partition.columns | columns))


def _with_vertices_for(partition: Partition, table: pa.Table, keys: list[str]) -> Job[Partition]:
    """Returns the partition with a vertex for each row of the table that has none."""
    ids, worker = partition.ids, partition.worker
    new = table.filter(_find(ids, table, keys) < 0)
    if ids.types and len(keys) == 1 and len(new):
        raise InputError(
            f"the table needs a column {ids.types.column!r} to add a vertex such as {new['id'][0].as_py()!r}"
        )
    if ids.have_named_types and len(keys) == 2:
        names = chain(*(yield from all_gather(worker, decoded(new[keys[0]]).drop_null().unique().to_pylist())))
        ids = yield from with_types(worker, ids, [name for name in names if isinstance(name, str)])
    by_side = ids.rows_by_side(new[keys[0]]) if len(keys) == 2 else [np.arange(len(new))]
    draft = yield from draft_of(partition, will_drop=False)
    grown = yield from with_ids(draft, ids, {side: whole(new["id"]).take(rows) for side, rows in enumerate(by_side)})
    return partition if grown is draft else within_budget(grown)


def _over_old_values(partition: Partition, ranks: Ranks, columns: Columns) -> Job[Columns]:
    """Returns the columns of the worker's own vertices, in which those that get no row keep their values."""
    slots, columns = yield from rows_to_owners(partition.numbering, partition.numbering.numbers.take(ranks), columns)
    rows = np.arange(partition.rows)
    rows[slots] = partition.rows + np.arange(len(slots))
    pieces = {name: [partition.columns.get(name, pa.nulls(partition.rows)), new] for name, new in columns.items()}
    return take((yield from agree_on_columns(partition.worker, pieces, "the graph and the table")), rows)


def _find(ids: Ids, table: pa.Table, keys: list[str]) -> NDArray[np.int32]:
    """Returns the rank of each row's id, or -1. An integer and its text, such as 7 and "7", find each other."""
    values = whole(table["id"])
    if len(keys) == 1 and (ids.labels is not None or len({side.type for side in ids.sides}) > 1):
        return _ranks_in_any_spelling(ids, values.to_pylist())
    if len(keys) == 1 or not ids.types:
        return _ranks_of(ids.encode, values, ids.sides[0].type)
    ranks = np.full(len(table), -1, np.int32)
    for side, rows in enumerate(ids.rows_by_side(table[keys[0]])):
        own = values.take(rows)
        if ids.labels is None:
            ranks[rows] = _ranks_of(partial(ids.encode_on, side), own, ids.sides[side].type)
        else:
            ranks[rows] = _ranks_in_any_spelling(ids, [(ids.types.names[side], value) for value in own.to_pylist()])
    return ranks


def _ranks_of(encode: Callable[[pa.Array], NDArray[np.int32]], values: pa.Array, typ: pa.DataType) -> NDArray[np.int32]:
    """Looks ids up with `encode`, as text or as integers, whichever the graph's ids of the type `typ` are."""
    if typ in BINARY_IDS or values.type in BINARY_IDS:
        return encode(values)
    if typ == TEXT or values.type != TEXT:
        return encode(values.cast(TEXT) if typ == TEXT else values)
    ranks = _ranks_of_integer_texts(encode, values, typ)
    unknown = values.filter(ranks < 0)
    loose = unknown.filter(pc.match_substring_regex(unknown, _LOOSE_INTEGER)).to_pylist()
    numbers = {number: text for text in loose if (number := _whole_number(text)) is not None}
    found = _ranks_of_integer_texts(encode, pa.array(map(str, numbers), TEXT), typ)
    if ambiguous := list(compress(numbers, found >= 0)):
        number = min(ambiguous)
        raise InputError(
            f"{_ROLE} is {numbers[number]!r}, which may or may not be the graph's {number}: "
            "convert the table's ids to integers, or drop such rows"
        )
    return ranks


def _ranks_of_integer_texts(
    encode: Callable[[pa.Array], NDArray[np.int32]], texts: pa.Array, typ: pa.DataType
) -> NDArray[np.int32]:
    """Looks up those texts that spell an integer of the type `typ` just as Python would. The others get -1."""
    rows = np.flatnonzero(pc.match_substring_regex(texts, _PLAIN_INTEGER).fill_null(False))
    numbers, limits = texts.take(rows).cast(_WIDE_INTEGER), np.iinfo(typ.to_pandas_dtype())
    least, greatest = (pa.scalar(Decimal(int(limit)), _WIDE_INTEGER) for limit in (limits.min, limits.max))
    fits = np.asarray(pc.and_(pc.greater_equal(numbers, least), pc.less_equal(numbers, greatest)))
    ranks = np.full(len(texts), -1, np.int32)
    ranks[rows[fits]] = encode(numbers.filter(fits).cast(typ))
    return ranks


def _ranks_in_any_spelling(ids: Ids, values: Iterable[object]) -> NDArray[np.int32]:
    ids, labels = ids.caching(), set(ids.labels or ())
    return np.array([_rank_in_any_spelling(ids, labels, value) for value in values], np.int32)


def _rank_in_any_spelling(ids: Ids, labels: Container[object], value: object) -> int:
    """Finds an id as it is, or else as the integer or the text that it spells. Returns -1 if neither is there."""
    if (rank := ids.rank_of(value)) >= 0:
        return rank
    side, bare = None, value
    has_side = False
    if ids.types and isinstance(value, tuple) and len(value) == 2:
        side, bare = value
        has_side = True
    number = _whole_number(bare)
    if number is None or (isinstance(bare, str) and str(number) != bare):
        return -1
    if bare in labels:  # the graph told 1 from "1" before it lost this vertex
        return -1
    return max(ids.rank_of((side, spelling) if has_side else spelling) for spelling in (number, str(number)))


def _whole_number(value: object) -> int | None:
    """Returns the integer that a number equals or a text spells, if there is one that could be an id."""
    if isinstance(value, bool) or not isinstance(value, str | int | float | Decimal | np.integer):
        return None
    try:
        number = Decimal(str(value))
        return int(number) if abs(number) < 2**64 and number == int(number) else None
    except ArithmeticError:
        return None


def _id_classes(ids: Ids) -> set[type]:
    if ids.labels is not None:
        return set(map(type, ids.labels))
    return {id_class(side.type) for side in ids.sides}


def _refuse_unlike(ids: Ids, example: object) -> None:
    """Refuses a table that matches no vertex and has ids of another type, which `unknown="ignore"` would hide."""
    if ids.count:
        raise InputError(
            f"no id in the table is one of the graph's: the table's are like {example!r}, "
            f"and the graph's like {ids.original(0)!r}"
        )
