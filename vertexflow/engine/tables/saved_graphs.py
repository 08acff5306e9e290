"""Writes a graph to an archive, and reads it back on any number of workers. Each handles only its share."""

import ast
import itertools
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vertexflow.engine.arrays import Degrees, Integers, Offsets, Ranks
from vertexflow.engine.directory.ids import Ids
from vertexflow.engine.directory.numbering import Numbering, number_vertices
from vertexflow.engine.directory.sharded import Sharded, even_starts, resharded
from vertexflow.engine.directory.sorted_ids import IdShard, comparable, share_ids
from vertexflow.engine.partition.adjacency import Adjacency
from vertexflow.engine.partition.census import adopt_rows
from vertexflow.engine.partition.edges import Columns, EdgeList
from vertexflow.engine.partition.partition import Partition, Placement
from vertexflow.engine.partition.topology import Topology
from vertexflow.engine.pickled import whole
from vertexflow.engine.tables.derive import hold
from vertexflow.engine.tables.ranked_graphs import (
    EdgeTraits,
    RankedShare,
    as_edges,
    load_ranked,
    tails_of_arcs,
    with_ids,
)
from vertexflow.engine.tables.saved_rows import rows_agree
from vertexflow.engine.tables.saved_tables import NEIGHBOR, RANK, Files, SavedTables, holds_objects, refusing_nonsense
from vertexflow.engine.worker import Job, Worker, all_gather
from vertexflow.errors import StorageError
from vertexflow.io.source import BINARY_IDS, MOST_VERTICES
from vertexflow.model.facts import SIDES, Facts, VertexTypes
from vertexflow.storage.archive import Archive, Draft, Entries

# A reader takes whole batches, so a table has about this many in all its parts, for as many readers to share.
_BATCHES = 64
_LEAST_BATCH_ROWS = 2**10  # as each batch adds to the manifest
_MOST_BATCH_ROWS = 2**18  # which bounds the memory that writing and reading take
_ID_TYPES = (pa.int64(), pa.uint64(), pa.large_string(), *BINARY_IDS)


def save_part(worker: Worker, key: int, draft: Draft) -> tuple[dict[str, object], Entries]:
    """Writes the worker's tables. Returns what the manifest says about the graph, and its entries for those tables."""
    draft.check_shared()
    partition: Partition = worker.held[key]
    ids, topology = partition.ids, partition.topology
    for name, column in (*partition.columns.items(), *topology.out_columns.items()):
        if holds_objects(column.type):
            raise StorageError(f"the column {name!r} holds Python objects, which a saved graph cannot")
    entries: Entries = {}
    for name, columns in _tables_of(partition).items():
        batches = (_with_numbers(partition, batch) for batch in _in_batches(partition, columns))
        entries |= draft.write(f"{name}-{worker.index}", batches, marked=True)
    if worker.index == 0 and ids.labels is not None:
        entries |= draft.write("labels", [{"label": pa.array(map(_literal, ids.labels), pa.large_string())}])
    about = {
        "vertices": ids.count,
        "edges": topology.num_edges,
        "directed": topology.directed,
        "bipartite": ids.types == SIDES,
        "types": list(ids.types.names) if ids.types and ids.have_named_types else [],
        "starts": partition.layout.starts.tolist(),
        "vertex_columns": list(partition.columns),
        "edge_columns": list(topology.out_columns),
        "weight_fault": topology.weight_fault,
        "finite_weights": topology.finite_weights,
    }
    return about, entries


def _tables_of(partition: Partition) -> dict[str, Columns]:
    """Returns the worker's rows of each table. The neighbours are still slots."""
    topology, own = partition.topology, partition.own
    ranks = partition.layout.ranks[own]
    return {
        "slots": {"rank": ranks, "out_degree": topology.out_degrees[own], "in_degree": topology.in_degrees[own]},
        "vertices": {RANK: ranks, **partition.columns},
        "arcs": {NEIGHBOR: topology.out.neighbors, **topology.out_columns},
        **{f"ids-{number}": {"id": side.array.own} for number, side in enumerate(partition.ids.sides)},
    }


def _with_numbers(partition: Partition, rows: Columns) -> Columns:
    """Returns some rows as they are saved, which for arcs is with the numbers of their neighbours."""
    return rows | {NEIGHBOR: partition.layout.numbers(rows[NEIGHBOR])} if NEIGHBOR in rows else rows


def _in_batches(partition: Partition, columns: Columns) -> Iterator[Columns]:
    """Yields the worker's rows of a table in batches. There is always one, so that the columns' types are saved."""
    length = len(next(iter(columns.values())))
    rows = min(max(length * partition.worker.count // _BATCHES, _LEAST_BATCH_ROWS), _MOST_BATCH_ROWS)
    for start in range(0, max(1, length), rows):
        partition.memory.release()
        yield {name: whole(column[start : start + rows]) for name, column in columns.items()}


def _literal(label: object) -> str:
    """Returns an id as text that `ast.literal_eval` reads back, since an archive holds no pickles."""
    try:
        if ast.literal_eval(repr(label)) == label:
            return repr(label)
    except (ValueError, SyntaxError):
        pass
    raise StorageError(f"the id {label!r} cannot be saved: numbers, strings and tuples of them can")


def count_parts(archive: Archive) -> int:
    """Returns how many workers saved a graph."""
    return len(archive.about["starts"]) - 1


def open_graph(
    worker: Worker, key: int, archive: Archive, placement: Placement, may_keep_layout: bool, kept: Files | None = None
) -> Job[Facts]:
    """Opens a saved graph. It has the saved layout if that is allowed, and there are as many workers as saved it.

    The worker need not read the files of which it has `kept` the contents.
    """
    with refusing_nonsense(archive):
        saved = SavedTables(archive, kept or {})
        keeps_layout = may_keep_layout and count_parts(archive) == worker.count
        partition = yield from (_open_as_saved if keeps_layout else _open_anew)(worker, saved, placement)
    return hold(worker, key, partition)


def layout_checksum(worker: Worker, key: int) -> int:
    """Returns a checksum of which vertices the worker owns, and in what order."""
    partition: Partition = worker.held[key]
    return zlib.crc32(np.ascontiguousarray(partition.layout.ranks[partition.own], np.int32).data)


def keep_only_parts(worker: Worker, keys: Mapping[int, int]) -> None:
    """Drops all that a survivor holds but its parts of some saved graphs, and moves each to its graph's new key."""
    held = {key: worker.held[key] for key in (*keys, *keys.values()) if key in worker.held}
    worker.held.clear()
    for graph_key, key in keys.items():
        if graph_key in held:
            worker.held[key] = _as_files(held.pop(graph_key))
        elif key in held:  # from an earlier loss
            worker.held[key] = held.pop(key)


def _as_files(partition: Partition) -> Files:
    """Returns the contents of the files that `save_part` writes for a partition."""
    files = {}
    for name, rows in _tables_of(partition).items():
        columns = _with_numbers(partition, rows).items()
        arrays = {key: pa.array(column) if isinstance(column, np.ndarray) else whole(column) for key, column in columns}
        files[f"{name}-{partition.worker.index}"] = arrays
    return files


def reopen_graph(worker: Worker, key: int, part_key: int, archive: Archive, placement: Placement) -> Job[Facts]:
    """Opens a saved graph after a loss. A survivor uses up the part that it holds under `part_key`, and reads none."""
    kept = worker.held.pop(part_key, None)
    return open_graph(worker, key, archive, replace(placement, derived=True), may_keep_layout=True, kept=kept)


def _open_as_saved(worker: Worker, saved: SavedTables, placement: Placement) -> Job[Partition]:
    """Has each worker take its own part as it is."""
    traits, (first, stop) = _edge_traits(saved), saved.starts[worker.index : worker.index + 2].tolist()
    numbering, out_degrees, in_degrees = yield from _read_slots(worker, saved, first, stop)
    offsets = _offsets(out_degrees)
    neighbors, arc_columns = _split_arcs(saved, saved.read_file("arcs", f"arcs-{worker.index}", offsets[-1]))
    topology = Topology(
        directed=traits.directed,
        num_edges=saved.about["edges"],
        out=Adjacency(offsets, neighbors, range(stop - first)),
        out_columns=arc_columns,
        out_degrees=out_degrees,
        in_degrees=in_degrees if traits.directed else out_degrees,
        weight_fault=traits.weight_fault,
        finite_weights=traits.finite_weights,
        order_by=list(arc_columns),
    )
    ids = yield from _read_ids(worker, saved, saved.starts)
    partition = yield from adopt_rows(ids, numbering, replace(placement, derived=True), topology)
    if worker.peers:
        saved.expect((yield from rows_agree(partition)))
    return replace(partition, columns=_read_vertex_columns(saved, first, stop))


def _open_anew(worker: Worker, saved: SavedTables, placement: Placement) -> Job[Partition]:
    """Has each worker read an even share of the vertices and of the arcs, which are loaded like any other input."""
    first, stop = even_starts(saved.about["vertices"], worker.count)[worker.index : worker.index + 2].tolist()
    numbering, degrees, in_degrees = yield from _read_slots(worker, saved, first, stop)
    ranks = numbering.ranks  # by saved number. Peers ask about it until the loader's first round.
    del numbering, in_degrees
    batches = yield from _share_of_edges(worker, saved, ranks, degrees)
    del degrees
    share = RankedShare(batches, lambda: (ranks.own, _read_vertex_columns(saved, first, stop)))
    partition = yield from load_ranked(worker, share, saved.archive.folder.path, _edge_traits(saved), placement)
    saved.expect(partition.topology.num_edges == saved.about["edges"])
    return (yield from with_ids(partition, (yield from _read_ids(worker, saved, partition.numbering.starts))))


def _share_of_edges(
    worker: Worker, saved: SavedTables, ranks: Sharded[Ranks], degrees: Degrees
) -> Job[Iterator[EdgeList]]:
    """Deals the saved rows out by their lengths, since hubs lie together. Returns an iterator over this worker's."""
    work = np.cumsum(degrees + np.int64(1))
    sums = yield from all_gather(worker, int(work[-1]) if len(work) else 0)
    bounds = even_starts(sum(sums), worker.count) - sum(sums[: worker.index])
    cuts = np.searchsorted(work, bounds, side="right")
    tails, offsets = (yield from resharded(ranks.own, 0, cuts)), _offsets((yield from resharded(degrees, 0, cuts)))
    counts = yield from all_gather(worker, int(offsets[-1]))
    saved.expect(sum(counts) == saved.length("arcs"))
    return _read_edges(saved, ranks, tails, offsets, first=sum(counts[: worker.index]))


def _read_edges(
    saved: SavedTables, ranks: Sharded[Ranks], tails: Ranks, offsets: Offsets, first: int
) -> Iterator[EdgeList]:
    """Yields the edges, between ranks, of some rows in turn. Their arcs begin at the row `first` of the table."""
    position = 0
    for batch in saved.batches("arcs", first, first + int(offsets[-1])):
        neighbors, columns = _split_arcs(saved, batch)
        start, position = position, position + len(neighbors)
        arcs = EdgeList(tails_of_arcs(offsets, tails, start, position), ranks.take(neighbors), columns)
        yield as_edges(arcs, saved.about["directed"])


def _offsets(degrees: Degrees) -> Offsets:
    offsets = np.zeros(len(degrees) + 1, np.int64)
    offsets[1:] = degrees  # as a sum that also widens is several times slower
    return np.cumsum(offsets, out=offsets)


def _edge_traits(saved: SavedTables) -> EdgeTraits:
    about = saved.about
    saved.expect(type(about["directed"]) is bool)
    has_weights = "weight" in about["edge_columns"] and not about["weight_fault"]
    finite_weights = bool(about["finite_weights"]) and has_weights
    return EdgeTraits(about["directed"], about["weight_fault"], finite_weights, about["edge_columns"])


def _checked_below(saved: SavedTables, column: pa.Array, limit: int = 2**31) -> Integers:
    """Returns a column as 32-bit integers, which it checks to be from 0 up to the limit."""
    values: Integers = column.cast(pa.int32()).to_numpy()
    saved.expect(not len(values) or values.view(np.uint32).max() < limit)
    return values


def _read_slots(worker: Worker, saved: SavedTables, first: int, stop: int) -> Job[tuple[Numbering, Degrees, Degrees]]:
    """Returns the saved numbering, of which the worker holds this range, and that range's out- and in-degrees."""
    count = saved.about["vertices"]
    saved.expect(saved.length("slots") == count <= MOST_VERTICES)
    ranks, outs, ins = saved.read("slots", first, stop).values()
    numbering = yield from number_vertices(worker, _checked_below(saved, ranks, count))
    saved.expect(numbering.numbers.own.min(initial=0) >= 0)
    return numbering, _checked_below(saved, outs), _checked_below(saved, ins)


def _read_vertex_columns(saved: SavedTables, first: int, stop: int) -> Columns:
    if not saved.about["vertex_columns"]:
        return {}  # the table then has only the ranks, which "slots" has too
    columns = saved.read("vertices", first, stop)
    del columns[RANK]
    return columns


def _split_arcs(saved: SavedTables, columns: Columns) -> tuple[Integers, Columns]:
    """Returns the saved numbers of the neighbours in some rows of arcs, and the other columns."""
    neighbors = _checked_below(saved, columns.pop(NEIGHBOR), saved.about["vertices"])
    if len(neighbors) and "weight" in columns and not saved.about["weight_fault"]:
        typ = columns["weight"].type
        saved.expect((pa.types.is_integer(typ) or pa.types.is_floating(typ)) and not columns["weight"].null_count)
    return neighbors, columns


def _read_ids(worker: Worker, saved: SavedTables, starts: Offsets) -> Job[Ids]:
    """Returns the ids, of which each worker reads those of the ranks from its item of `starts` on."""
    names = saved.about.get("types", [])
    saved.expect(all(isinstance(name, str) for name in names) and names == sorted(set(names)))
    types = SIDES if saved.about["bipartite"] else VertexTypes(tuple(names)) if names else None
    tables = [f"ids-{side}" for side in range(len(types.names) if types else 1)]
    lengths, literals = list(map(saved.length, tables)), saved.labels()
    saved.expect(sum(lengths) == saved.about["vertices"])
    sides = []
    for table, length, before in zip(tables, lengths, itertools.accumulate(lengths, initial=0), strict=False):
        shard = saved.read(table, *np.clip(starts[worker.index : worker.index + 2] - before, 0, length).tolist())["id"]
        saved.expect((yield from _ids_ascend(worker, shard)))
        if literals is not None:
            _checked_below(saved, shard, len(literals))
        sides.append((yield from share_ids(worker, IdShard(shard))))
    return Ids(sides, None if literals is None else list(map(ast.literal_eval, literals)), types)


def _ids_ascend(worker: Worker, shard: pa.Array) -> Job[bool]:
    """Tells whether the worker's ids are of the same usable type as the others', and in order within and between."""
    if shard.type not in _ID_TYPES or shard.null_count:
        return False
    keys = comparable(shard)
    ends = [keys[0].as_py(), keys[-1].as_py()][: len(keys)] if len(keys) else []
    types, all_ends = zip(*(yield from all_gather(worker, (shard.type, ends))), strict=True)
    if len(set(types)) > 1 or any(a >= b for a, b in itertools.pairwise(itertools.chain(*all_ends))):
        return False
    return not pc.greater_equal(keys[:-1], keys[1:]).true_count
