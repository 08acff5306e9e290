"""Jobs that write a graph to an archive, and read it back on any number of workers."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from vertexflow.engine.directory.ids import Ids
from vertexflow.engine.directory.layout import Layout
from vertexflow.engine.loading.load import Reading
from vertexflow.engine.partition.adjacency import Adjacency
from vertexflow.engine.partition.edges import Columns
from vertexflow.engine.partition.partition import Partition, Placement, Topology
from vertexflow.engine.pickled import holds_pickles, whole
from vertexflow.engine.tables.derive import hold, loader_for
from vertexflow.engine.worker import Job, Worker
from vertexflow.errors import StorageError
from vertexflow.model.facts import Facts
from vertexflow.storage.archive import Archive, Damaged, Draft, Entries

_BATCH = 2**18
_OURS = "vertexflow:"  # begins the names of columns that are not the user's


def save_part(worker: Worker, key: int, draft: Draft) -> tuple[dict[str, Any], Entries]:
    draft.check_shared()
    partition: Partition = worker.held[key]
    topology, ids = partition.topology, partition.topology.ids
    for name, column in (*partition.columns.items(), *topology.out_columns.items()):
        if holds_pickles(column.type):
            raise StorageError(f"the column {name!r} holds Python objects, which a saved graph cannot")
    own = slice(topology.rows.start, topology.rows.stop)
    vertices = {f"{_OURS}rank": pa.array(topology.layout.ranks[own]), **partition.columns}
    tables = draft.write(f"vertices-{worker.index}", [vertices]) | draft.write(f"arcs-{worker.index}", _arcs(topology))
    if worker.index == 0:
        slots = {"rank": topology.layout.ranks, "out_degree": topology.out_degrees, "in_degree": topology.in_degrees}
        tables |= draft.write("slots", [slots])
        for side, values in enumerate(ids.sides):
            tables |= draft.write(f"ids-{side}", [{"id": values}])
        if ids.labels is not None:
            tables |= draft.write("labels", [{"label": pa.array(map(_literal, ids.labels), pa.large_string())}])
    about = {
        "vertices": topology.size,
        "edges": topology.num_edges,
        "directed": topology.directed,
        "bipartite": ids.bipartite,
        "starts": topology.layout.starts.tolist(),
        "vertex_columns": list(partition.columns),
        "edge_columns": list(topology.out_columns),
        "weight_fault": topology.weight_fault,
        "finite_weights": topology.finite_weights,
    }
    return about, tables


def _arcs(topology: Topology) -> Iterator[Columns]:
    neighbors = topology.out.neighbors
    for start in range(0, max(1, len(neighbors)), _BATCH):
        columns = {name: whole(column[start : start + _BATCH]) for name, column in topology.out_columns.items()}
        if topology.budget:
            topology.budget.release()
        yield {f"{_OURS}neighbor": pa.array(neighbors[start : start + _BATCH]), **columns}


def _literal(label: Any) -> str:
    try:
        if ast.literal_eval(repr(label)) == label:
            return repr(label)
    except (ValueError, SyntaxError):
        pass
    raise StorageError(f"the id {label!r} cannot be saved: numbers, strings and tuples of them can")


def _read_ids(archive: Archive) -> Ids:
    sides = [archive.read(f"ids-{side}")["id"] for side in range(1 + archive.about["bipartite"])]
    labels = archive.read("labels")["label"].to_pylist() if "labels" in archive.tables else None
    ids = Ids(sides, labels and list(map(ast.literal_eval, labels)))
    numbers = [side.to_numpy() for side in sides if side.type == pa.int64()]
    _expect(archive, ids.count == archive.about["vertices"] and all((n[1:] > n[:-1]).all() for n in numbers))
    return ids


def _expect(archive: Archive, holds: Any) -> None:
    """Native code trusts these arrays, so a file with right checksums and wrong contents must stop here."""
    if not holds:
        raise Damaged(f"{archive.folder.path} is damaged: its files contradict each other")


def _read_slots(archive: Archive) -> tuple[Layout, Any, Any]:
    """The layout that the graph was saved in, and the out-degrees and in-degrees by slot."""
    size, starts, table = archive.about["vertices"], np.array(archive.about["starts"]), archive.read("slots")
    ranks, outs, ins = (table[name].cast(pa.int32()).to_numpy() for name in ("rank", "out_degree", "in_degree"))
    _expect(archive, starts[0] == 0 and starts[-1] == size == len(ranks) and (np.diff(starts) >= 0).all())
    _expect(archive, min(ranks.min(initial=0), outs.min(initial=0)) >= 0 and ranks.max(initial=-1) < size)
    slots = np.full(size, -1, np.int32)
    slots[ranks] = np.arange(size, dtype=np.int32)
    _expect(archive, slots.min(initial=0) >= 0)
    return Layout(starts, ranks, slots), outs, ins if archive.about["directed"] else outs


def _neighbors(archive: Archive, values: pa.Array) -> Any:
    neighbors = values.cast(pa.int32()).to_numpy()
    _expect(archive, neighbors.view(np.uint32).max(initial=0) < max(1, archive.about["vertices"]))
    return neighbors


def open_as_saved(worker: Worker, key: int, archive: Archive, placement: Placement) -> Facts:
    """For as many workers as saved it: each takes its part as it lies."""
    about, (layout, out_degrees, in_degrees) = archive.about, _read_slots(archive)
    rows, offsets = layout.rows(worker.index), np.zeros(about["vertices"] + 1, np.int64)
    np.cumsum(out_degrees[rows.start : rows.stop], out=offsets[rows.start + 1 : rows.stop + 1])
    arcs, columns = archive.read(f"arcs-{worker.index}"), archive.read(f"vertices-{worker.index}")
    out = Adjacency(offsets, _neighbors(archive, arcs.pop(f"{_OURS}neighbor")), rows)
    _expect(archive, len(out.neighbors) == offsets[rows.stop] and len(columns.pop(f"{_OURS}rank")) == len(rows))
    graph = _read_ids(archive), layout, about["directed"], placement, about["edges"]
    weights = about["weight_fault"], about["finite_weights"]
    topology = Topology(worker, *graph, out, arcs, out_degrees, in_degrees, *weights, list(arcs))
    return hold(worker, key, Partition(topology, columns))


@dataclass(frozen=True)
class _SavedShare:
    """Some of the parts, as an input whose ids are the ranks."""

    archive: Archive
    parts: range

    def edges(self) -> Iterator[pa.Table]:
        archive, (layout, degrees, _) = self.archive, _read_slots(self.archive)
        for part in self.parts or [0]:
            rows, position = layout.rows(part), 0
            stops: Any = np.cumsum(degrees[rows.start : rows.stop], dtype=np.int64)
            for batch in archive.batches(f"arcs-{part}"):
                batch = batch if self.parts else batch[:0]  # a worker without a part still needs the types
                first, last = np.searchsorted(stops, [position, position + len(batch) - 1], side="right")
                counts: Any = np.diff(
                    np.clip(stops[first : last + 1], position, position + len(batch)), prepend=position
                )
                tails = np.repeat(layout.ranks[rows.start + first :][: len(counts)], counts)
                heads, position = layout.ranks[_neighbors(archive, batch[0])], position + len(batch)
                _expect(archive, len(tails) == len(heads))
                table = pa.table([tails, heads, *batch.columns[1:]], ["source", "target", *batch.schema.names[1:]])
                yield table if archive.about["directed"] else table.filter(tails <= heads)
                if not self.parts:
                    break

    def vertices(self) -> pa.Table:
        table = pa.concat_tables(pa.table(self.archive.read(f"vertices-{part}")) for part in self.parts or [0])
        return table[: None if self.parts else 0].rename_columns(["id", *table.column_names[1:]])


def open_anew(worker: Worker, key: int, archive: Archive, placement: Placement) -> Job[Facts]:
    share = _SavedShare(archive, range(worker.index, len(archive.about["starts"]) - 1, worker.count))
    reading = Reading(archive.folder.path, archive.about["directed"], False, None, "keep")
    partition = yield from loader_for(placement)(worker, share, reading, placement)
    topology = replace(partition.topology, ids=_read_ids(archive), weight_fault=archive.about["weight_fault"])
    _expect(archive, topology.size == partition.topology.size)
    return hold(worker, key, replace(partition, topology=topology))
