"""Makes a graph that has some edges or vertices more or fewer than another, without loading that again."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vertexflow.engine.arrays import Indices, Ranks
from vertexflow.engine.budget.limited import within_budget
from vertexflow.engine.directory.ids import Ids
from vertexflow.engine.directory.insertion import NOWHERE
from vertexflow.engine.directory.new_ids import in_type_of, with_new_ids, with_types
from vertexflow.engine.directory.searching import distinct, union
from vertexflow.engine.loading.load import agree_on_columns, joined_like
from vertexflow.engine.partition.adjacency import Adjacency, expand_ranges
from vertexflow.engine.partition.edges import NO_ROWS, Columns, EdgeList, send_to_owners, take
from vertexflow.engine.partition.partition import Partition
from vertexflow.engine.partition.patching import Drops, draft_of, with_changed_edges, with_new_vertices
from vertexflow.engine.partition.weights import narrowed, weigh_one
from vertexflow.engine.pickled import pickled, whole
from vertexflow.engine.tables.derive import hold
from vertexflow.engine.worker import Job, Worker, all_gather
from vertexflow.errors import InputError
from vertexflow.io.categories import decoded, from_codes, is_ordered, recoded
from vertexflow.io.source import join_vertices
from vertexflow.io.values import TEXT
from vertexflow.model.facts import TYPE, Facts

_ADDED = "the graph and the edges to add"  # what an error calls them


class Edges(NamedTuple):
    """These are some of a batch's edges, whose sources are all of one type, as are their targets."""

    types: tuple[int | str, int | str]  # both are 0 in a graph without types
    tables: Iterable[pa.Table]


class Batch(NamedTuple):
    """This is one worker's share of an update. All workers have the same types in the same order."""

    added: Sequence[Edges]
    removed: Sequence[Edges]


_Tables = list[tuple[tuple[int, int], pa.Table]]  # each with the sides of its sources and of its targets


def with_edges(worker: Worker, batch: Batch, key: int, parent: int) -> Job[Facts]:
    """Makes the graph that is left after the batch's removals and then its additions."""
    draft = yield from draft_of(worker.held[parent], will_drop=bool(batch.removed))
    names = [name for edges in (*batch.added, *batch.removed) for name in edges.types if isinstance(name, str)]
    ids = yield from with_types(worker, draft.ids, names if batch.added else [])
    added, removed = _by_sides(ids, batch.added), _by_sides(ids, batch.removed)
    draft, ranks = yield from _with_ends(draft, ids, _ends_of(added))
    dropped = (yield from _arcs_to_drop(draft, removed)) if removed else Drops()
    columns = yield from _agree_on_columns(draft, [table for _, table in added])
    tails, heads = map(draft.numbering.numbers.take, _tails_and_heads(ranks))
    edges = EdgeList(tails, heads, columns)
    return hold(worker, key, within_budget((yield from with_changed_edges(draft, dropped, edges, "mirror"))))


def with_ids(draft: Partition, ids: Ids, originals: Mapping[int, pa.Array]) -> Job[Partition]:
    """Returns a draft with a vertex for each of the ids that any worker gives, by side. `ids` may have more types."""
    ids, shift = yield from with_new_ids(draft.worker, ids, originals)
    is_same = not len(shift.before) and ids.types == draft.ids.types
    return draft if is_same else (yield from with_new_vertices(draft, ids, shift))


def with_objects(worker: Worker, key: int, parent: int, originals: Sequence[object]) -> Job[Facts]:
    """Makes a graph that has a vertex for each of some ids that no Arrow column can carry."""
    draft = yield from draft_of(worker.held[parent], will_drop=False)
    known, own = draft.ids.caching(), originals[worker.index :: worker.count]
    by_side = draft.ids.split_by_side(id for id in own if known.rank_of(id) < 0)
    grown = yield from with_ids(draft, draft.ids, {side: pickled(ids) for side, ids in by_side.items()})
    return hold(worker, key, within_budget(grown))


def _by_sides(ids: Ids, batch: Sequence[Edges]) -> _Tables:
    """Returns each table of a batch with the sides of its ends, in place of the names of their types."""
    names = ids.types.names if ids.types else (0,)
    for edges in batch:
        if unknown := set(edges.types) - set(names):
            raise InputError(f"the graph has no vertices of the type {unknown.pop()!r}, and so no such edges to remove")
    return [((names.index(source), names.index(target)), table) for (source, target), own in batch for table in own]


def _ends_of(tables: _Tables) -> list[tuple[int, pa.Array]]:
    """Returns the sources and then the targets of each table, with their sides."""
    return [
        (side, whole(column)) for sides, table in tables for side, column in zip(sides, table.columns, strict=False)
    ]


def _ranks(ids: Ids, side: int, originals: pa.Array) -> Ranks:
    """Returns the ranks of some ids on one side, with -1 for those that the graph lacks."""
    return ids.encode_on(side, in_type_of(ids, side, originals))


def _tails_and_heads(ranks: Sequence[Ranks]) -> tuple[Ranks, Ranks]:
    """Joins the ranks of what `_ends_of` has returned."""
    none = np.zeros(0, np.int32)
    return np.concatenate([none, *ranks[::2]]), np.concatenate([none, *ranks[1::2]])


def _with_ends(draft: Partition, ids: Ids, ends: Sequence[tuple[int, pa.Array]]) -> Job[tuple[Partition, list[Ranks]]]:
    """Returns a draft with a vertex for each end, and their ranks in it. Only the new ids are looked up twice."""
    old_ranks = [_ranks(ids, *end) for end in ends]
    unknown = [(side, originals.filter(ranks < 0)) for (side, originals), ranks in zip(ends, old_ranks, strict=True)]
    new: dict[int, list[pa.Table]] = {}
    for side, originals in unknown:
        new.setdefault(side, []).append(pa.table({"id": originals}))
    grown = yield from with_ids(draft, ids, {side: whole(join_vertices(own)["id"]) for side, own in new.items()})
    shift = grown.ids.lineage.shift_since(ids.lineage, ids.count)
    assert shift
    new_ranks: list[Ranks] = [np.array(shift(ranks), np.int32) for ranks in old_ranks]
    for ranks, end in zip(new_ranks, unknown, strict=True):
        ranks[ranks < 0] = _ranks(grown.ids, *end)
    return grown, new_ranks


# Removals


def _arcs_to_drop(draft: Partition, tables: _Tables) -> Job[Drops]:
    """Returns the arcs of all edges between the ends of each row, or of those that have the row's type."""
    topology, layout = draft.topology, draft.layout
    tails, heads = _tails_and_heads([_ranks(draft.ids, *end) for end in _ends_of(tables)])
    if len(unknown := np.flatnonzero((tails < 0) | (heads < 0))):
        rows = [(row["source"], row["target"]) for _, table in tables for row in table.to_pylist()]
        raise _absent(*rows[unknown[0]])
    columns = {"tail": pa.array(tails), "head": pa.array(heads)}
    if draft.ids.have_named_types and TYPE in topology.out_columns:
        columns[TYPE] = pa.concat_arrays([decoded(whole(table[TYPE])) for _, table in tables])
    edges = EdgeList(draft.numbering.numbers.take(tails), draft.numbering.numbers.take(heads), columns)
    edges = yield from send_to_owners(draft.worker, layout.starts, edges, both_ends=True)
    tails, heads = edges.columns["tail"].to_numpy(), edges.columns["head"].to_numpy()

    def positions(arcs: Adjacency, columns: Columns, rows: Ranks, wanted: Ranks) -> Indices:
        own = np.flatnonzero((rows >= layout.first) & (rows < layout.first + layout.own))
        which, found = expand_ranges(*arcs.runs_to(layout.ranks, rows[own] - layout.first, wanted[own]))
        if TYPE in edges.columns:
            types = edges.columns[TYPE].take(own[which])
            suits = pc.or_kleene(types.is_null(), pc.equal(types, decoded(columns[TYPE].take(found)))).fill_null(False)
            which, found = which[np.asarray(suits)], found[np.asarray(suits)]
        if len(absent := np.delete(own, which)):
            source, target = (draft.ids.original(int(ends[absent[0]])) for ends in (tails, heads))
            raise _absent(source, target, edges.columns[TYPE][absent[0]].as_py() if TYPE in edges.columns else None)
        return distinct(found)

    out = positions(topology.out, topology.out_columns, edges.tails, heads)
    if not topology.directed:
        return Drops(union(out, positions(topology.out, topology.out_columns, edges.heads, tails)))
    return Drops(out, positions(topology.into, topology.in_columns, edges.heads, tails) if topology.into else NOWHERE)


def _absent(source: object, target: object, typ: str | None = None) -> InputError:
    which = "such edge" if typ is None else f"such edge of the type {typ!r}"
    return InputError(f"the graph has no {which} from {source!r} to {target!r} to remove")


# Columns


def _agree_on_columns(draft: Partition, tables: Sequence[pa.Table]) -> Job[Columns]:
    """Gives the draft the columns of the added edges too, in types that hold both. Returns the added edges' own."""
    topology, have_types = draft.topology, draft.ids.have_named_types
    old, given = topology.out_columns, tables[0].column_names[2:] if tables else []
    extra = [name for name in given if name not in old]
    if extra and "weight" in old and "weight" not in given and not have_types:
        raise InputError(f"the edges to add have {extra[0]!r} but no weight: name their weights with weight=")
    filler = {"weight": pa.scalar(1, pa.uint8())} if weigh_one(old, have_types) else {}
    sides = [(topology.out, old), *([(topology.into, topology.in_columns)] if topology.into else [])]
    added = take(old, NO_ROWS)
    if not tables:
        return added
    for name in [*old, *extra]:
        if name in extra:
            for arcs, columns in sides:
                columns[name] = pa.repeat(filler.get(name), arcs.count)
        pieces = [whole(table[name]) if name in given else pa.nulls(len(table)) for table in tables]
        sample = old[name][:1]
        if name == "weight":
            pieces = list(map(narrowed, pieces))
        elif is_ordered(sample.type):
            categories = yield from _categories(draft, sample, pieces, may_grow=have_types and name == TYPE)
            sample, pieces = recoded(sample, categories), [_among(piece, categories, name) for piece in pieces]
        elif name not in extra:
            pieces = list(map(decoded, pieces))
        joined = (yield from agree_on_columns(draft.worker, {name: [sample, *pieces]}, _ADDED))[name]
        added[name] = joined[len(sample) :]
        for _, columns in sides:
            columns[name] = _like(columns[name], joined, name)
    return added


def _like(column: pa.Array, model: pa.Array, name: str) -> pa.Array:
    try:
        return joined_like([column], model)
    except pa.ArrowException:
        raise InputError(f"the column {name!r} of {_ADDED} mixes {column.type} and {model.type}") from None


def _categories(draft: Partition, old: pa.Array, pieces: Sequence[pa.Array], may_grow: bool) -> Job[pa.Array]:
    """Returns the ordered categories of a column. Only the edges' types may gain new ones, as they go by name."""
    if not may_grow:
        return old.dictionary
    own = {name for piece in (old, *pieces) for name in piece.dictionary.to_pylist()}
    return pa.array(sorted(set().union(*(yield from all_gather(draft.worker, own)))), TEXT)


def _among(values: pa.Array, categories: pa.Array, name: str) -> pa.Array:
    """Returns values as ordered categories, or raises if one is none of them."""
    values = decoded(values)
    try:
        codes = pc.index_in(values.cast(categories.type), value_set=categories)
    except pa.ArrowException:
        codes = pa.nulls(len(values), pa.int32())
    if codes.null_count > values.null_count:
        unknown = values.filter(pc.and_(codes.is_null(), values.is_valid()))[0].as_py()
        raise InputError(f"{unknown!r} is none of the ordered categories of the column {name!r}")
    return from_codes(codes, categories)
