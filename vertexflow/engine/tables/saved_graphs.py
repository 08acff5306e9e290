"""Writes a graph to an archive, and reads it back on any number of workers.

Each worker writes the tables "vertices-N" and "arcs-N". The first also writes what all of them hold: "slots",
"ids-SIDE" and perhaps "labels".
"""

import ast
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from vertexflow.engine.arrays import Degrees, Offsets, Ranks, Slots
from vertexflow.engine.directory.directory import Directory
from vertexflow.engine.directory.ids import Ids
from vertexflow.engine.directory.numbering import number_vertices
from vertexflow.engine.directory.sharded import piece_of
from vertexflow.engine.directory.sorted_ids import IdShard, share_ids
from vertexflow.engine.loading.load import InputSpec
from vertexflow.engine.partition.adjacency import Adjacency
from vertexflow.engine.partition.census import adopt_rows
from vertexflow.engine.partition.edges import Columns
from vertexflow.engine.partition.partition import Partition, Placement
from vertexflow.engine.partition.topology import Topology
from vertexflow.engine.pickled import holds_pickles, whole
from vertexflow.engine.tables.derive import hold, loader_for
from vertexflow.engine.worker import Job, Worker, gather
from vertexflow.errors import StorageError
from vertexflow.model.facts import Facts
from vertexflow.storage.archive import Archive, Damaged, Draft, Entries

_BATCH = 2**18  # arcs that are written at once, which bounds the memory that saving takes

# These columns are not the user's. Their names are part of the format.
_RANK = "vertexflow:rank"
_NEIGHBOR = "vertexflow:neighbor"


def save_part(worker: Worker, key: int, draft: Draft) -> Job[tuple[dict[str, object], Entries]]:
    """Writes the worker's tables. Returns what the manifest says about the graph, and its entries for those tables."""
    draft.check_shared()
    partition: Partition = worker.held[key]
    ids = partition.ids
    for name, column in (*partition.columns.items(), *partition.topology.out_columns.items()):
        if holds_pickles(column.type):
            raise StorageError(f"the column {name!r} holds Python objects, which a saved graph cannot")
    own = partition.own
    vertices = {_RANK: pa.array(partition.layout.ranks[own]), **partition.columns}
    tables = draft.write(f"vertices-{worker.index}", [vertices]) | draft.write(f"arcs-{worker.index}", _arcs(partition))
    degrees = yield from gather(worker, (partition.topology.out_degrees[own], partition.topology.in_degrees[own]))
    if worker.index == 0:
        out_degrees, in_degrees = map(np.concatenate, zip(*degrees, strict=True))
        slots = {"rank": partition.numbering.ranks.whole(), "out_degree": out_degrees, "in_degree": in_degrees}
        tables |= draft.write("slots", [slots])
        for side, values in enumerate(ids.sides):
            tables |= draft.write(f"ids-{side}", [{"id": values.array.whole()}])
        if ids.labels is not None:
            tables |= draft.write("labels", [{"label": pa.array(map(_literal, ids.labels), pa.large_string())}])
    about = {
        "vertices": ids.count,
        "edges": partition.topology.num_edges,
        "directed": partition.topology.directed,
        "bipartite": ids.bipartite,
        "starts": partition.layout.starts.tolist(),
        "vertex_columns": list(partition.columns),
        "edge_columns": list(partition.topology.out_columns),
        "weight_fault": partition.topology.weight_fault,
        "finite_weights": partition.topology.finite_weights,
    }
    return about, tables


def _arcs(partition: Partition) -> Iterator[Columns]:
    """Yields the worker's out-arcs in batches. There is always one, so that the columns' types are saved."""
    neighbors = partition.topology.out.neighbors
    for start in range(0, max(1, len(neighbors)), _BATCH):
        columns = {
            name: whole(column[start : start + _BATCH]) for name, column in partition.topology.out_columns.items()
        }
        partition.memory.release()
        yield {_NEIGHBOR: pa.array(partition.layout.numbers(neighbors[start : start + _BATCH])), **columns}


def _literal(label: object) -> str:
    """Returns an id as text that `ast.literal_eval` reads back, since an archive holds no pickles."""
    try:
        if ast.literal_eval(repr(label)) == label:
            return repr(label)
    except (ValueError, SyntaxError):
        pass
    raise StorageError(f"the id {label!r} cannot be saved: numbers, strings and tuples of them can")


def _read_ids(worker: Worker, archive: Archive, starts: Offsets) -> Job[Ids]:
    """Returns the ids, of which each worker keeps those of the ranks from its item of `starts` on."""
    sides = [archive.read(f"ids-{side}")["id"] for side in range(2 if archive.about["bipartite"] else 1)]
    labels = archive.read("labels")["label"].to_pylist() if "labels" in archive.tables else None
    numbers = [side.to_numpy() for side in sides if side.type == pa.int64()]
    _expect(archive, sum(map(len, sides)) == archive.about["vertices"] and all((n[1:] > n[:-1]).all() for n in numbers))
    shared = []
    for side, first in zip(sides, (0, len(sides[0])), strict=False):
        bounds = np.clip(starts[worker.index : worker.index + 2] - first, 0, len(side)).tolist()
        shared.append((yield from share_ids(worker, IdShard(piece_of(side, *bounds) if worker.peers else side))))
    return Ids(shared, None if labels is None else list(map(ast.literal_eval, labels)))


def _expect(archive: Archive, holds: bool | np.bool) -> None:
    """Raises `Damaged` unless a condition holds.

    Compiled code trusts the arrays that are read, so a file with right checksums and wrong contents must stop here.
    """
    if not holds:
        raise Damaged(f"{archive.folder.path} is damaged: its files contradict each other")


def _read_slots(archive: Archive) -> tuple[Offsets, Ranks, Degrees, Degrees]:
    """Returns each saved part's first number, and by number the ranks, the out-degrees and the in-degrees."""
    size, starts, table = archive.about["vertices"], np.array(archive.about["starts"]), archive.read("slots")
    ranks, outs, ins = (table[name].cast(pa.int32()).to_numpy() for name in ("rank", "out_degree", "in_degree"))
    _expect(archive, starts[0] == 0 and starts[-1] == size == len(ranks) and (np.diff(starts) >= 0).all())
    _expect(archive, min(ranks.min(initial=0), outs.min(initial=0)) >= 0 and ranks.max(initial=-1) < size)
    slots = np.full(size, -1, np.int32)
    slots[ranks] = np.arange(size, dtype=np.int32)
    _expect(archive, slots.min(initial=0) >= 0)
    return starts, ranks, outs, ins if archive.about["directed"] else outs


def _neighbors(archive: Archive, values: pa.Array) -> Slots:
    """Returns a saved column of neighbours as numbers, which it checks to be in range."""
    neighbors: Slots = values.cast(pa.int32()).to_numpy()
    _expect(archive, neighbors.view(np.uint32).max(initial=0) < max(1, archive.about["vertices"]))
    return neighbors


def open_as_saved(worker: Worker, key: int, archive: Archive, placement: Placement) -> Job[Facts]:
    """Opens a graph on as many workers as saved it. Each takes its own part as it is, in the saved layout."""
    about = archive.about
    starts, *by_number = _read_slots(archive)
    ranks, out_degrees, in_degrees = (
        array[starts[worker.index] : starts[worker.index + 1]].copy() for array in by_number
    )
    rows, offsets = range(len(ranks)), np.append(0, np.cumsum(out_degrees, dtype=np.int64))
    arcs, columns = archive.read(f"arcs-{worker.index}"), archive.read(f"vertices-{worker.index}")
    out = Adjacency(offsets, _neighbors(archive, arcs.pop(_NEIGHBOR)), rows)
    _expect(archive, len(out.neighbors) == offsets[rows.stop] and len(columns.pop(_RANK)) == len(rows))
    topology = Topology(
        directed=about["directed"],
        num_edges=about["edges"],
        out=out,
        out_columns=arcs,
        out_degrees=out_degrees,
        in_degrees=in_degrees,
        weight_fault=about["weight_fault"],
        finite_weights=about["finite_weights"],
        order_by=list(arcs),
    )
    ids, numbering = (yield from _read_ids(worker, archive, starts)), (yield from number_vertices(worker, ranks))
    partition = yield from adopt_rows(ids, numbering, placement, topology)
    return hold(worker, key, replace(partition, columns=columns))


@dataclass(frozen=True)
class _SavedShare:
    """Presents some of an archive's parts as a share of an input, whose ids are the saved ranks."""

    archive: Archive
    parts: range

    def edges(self) -> Iterator[pa.Table]:
        """Yields the edges of the parts, in batches. An undirected edge was saved at both ends, and comes once."""
        archive = self.archive
        starts, ranks, degrees, _ = _read_slots(archive)
        for part in self.parts or [0]:
            rows, position = range(starts[part], starts[part + 1]), 0
            stops: Offsets = np.cumsum(degrees[rows.start : rows.stop], dtype=np.int64)
            for batch in archive.batches(f"arcs-{part}"):
                batch = batch if self.parts else batch[:0]  # a worker without a part still needs the types
                end = position + len(batch)
                first, last = np.searchsorted(stops, [position, end - 1], side="right")
                row_ends: Offsets = np.clip(stops[first : last + 1], position, end)
                counts = np.diff(row_ends, prepend=position)  # of each row's arcs in this batch
                tails = np.repeat(ranks[rows.start + first :][: len(counts)], counts)
                heads = ranks[_neighbors(archive, batch[0])]
                position = end
                _expect(archive, len(tails) == len(heads))
                table = pa.table([tails, heads, *batch.columns[1:]], ["source", "target", *batch.schema.names[1:]])
                yield table if archive.about["directed"] else table.filter(tails <= heads)
                if not self.parts:
                    break

    def vertices(self) -> pa.Table:
        """Returns the ranks and the columns of the parts' vertices."""
        table = pa.concat_tables(pa.table(self.archive.read(f"vertices-{part}")) for part in self.parts or [0])
        return table[: None if self.parts else 0].rename_columns(["id", *table.column_names[1:]])


def open_anew(worker: Worker, key: int, archive: Archive, placement: Placement) -> Job[Facts]:
    """Opens a graph in a new layout, by loading the saved parts like any other input."""
    share = _SavedShare(archive, range(worker.index, len(archive.about["starts"]) - 1, worker.count))
    spec = InputSpec(archive.folder.path, archive.about["directed"], bipartite=False, labels=None, duplicates="keep")
    partition = yield from loader_for(placement)(worker, share, spec, placement)
    _expect(archive, archive.about["vertices"] == partition.ids.count)
    ids = yield from _read_ids(worker, archive, partition.numbering.starts)
    partition.topology.weight_fault = archive.about["weight_fault"]
    return hold(
        worker,
        key,
        replace(partition, directory=Directory(ids, partition.numbering, partition.layout, partition.memory.keep)),
    )
