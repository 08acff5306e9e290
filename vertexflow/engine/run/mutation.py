"""What a superstep did to the edges and the shape of the graph, applied at the barrier."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.kernels import Loop
from vertexflow.engine.messages.links import Links
from vertexflow.engine.partition.adjacency import Adjacency
from vertexflow.engine.partition.census import build_topology
from vertexflow.engine.partition.edges import EdgeList, join, widened
from vertexflow.engine.partition.partition import Topology
from vertexflow.engine.run.state import EdgeField
from vertexflow.engine.worker import Job, all_gather, exchange

_ORDER = "\0 order"  # tells parallel edges apart in the same way at both of their ends


def share_writes(topology: Topology, fields: Sequence[Sequence[EdgeField]], links: Links) -> Job[None]:
    """Copies each written edge field to the edge's other end. If both ends wrote, the greater id wins."""
    worker, ranks = topology.worker, topology.layout.ranks
    written = [np.unique(np.concatenate([lane.written.drain().to_numpy() for lane in lanes])) for lanes in fields]
    if topology.directed and topology.into is None:
        return
    parcels: list[list[Any]] = [[] for _ in range(worker.count)]
    for number, arcs in enumerate(written):
        for outward in (True, False):
            positions = arcs[arcs >= 0] if outward else ~arcs[arcs < 0]
            if len(positions):
                own = topology.adjacency("out" if outward else "in")
                column = fields[number][0].out if outward else fields[number][0].into
                slots, others = _rows_of(own, positions), own.neighbors[positions]
                turns = positions - _first_arcs(own, ranks, slots, others)
                for peer, rows in enumerate(topology.layout.split(others)):
                    batch = others[rows], slots[rows], turns[rows], column.take(positions[rows])
                    parcels[peer].append((number, outward, *batch))
                    if peer != worker.index:
                        links.count(len(rows), *batch)
    for parcel in (yield from exchange(parcels)):
        for number, outward, slots, writers, turns, values in parcel:
            inward = outward and topology.directed
            positions = _first_arcs(topology.adjacency("in" if inward else "out"), ranks, slots, writers) + turns
            clash = np.isin(~positions if inward else positions, written[number])
            loop_wins = (writers == slots) & (not outward)
            taken = np.flatnonzero(~clash | (ranks[writers] > ranks[slots]) | loop_wins)
            (fields[number][0].into if inward else fields[number][0].out).put(positions[taken], values.take(taken))


def _rows_of(arcs: Any, positions: NDArray[Any]) -> NDArray[Any]:
    offsets = arcs.offsets[arcs.rows.start : arcs.rows.stop + 1]
    return (np.searchsorted(offsets, positions, side="right") - 1 + arcs.rows.start).astype(np.int32)  # type: ignore[no-any-return]


def _first_arcs(arcs: Adjacency, ranks: NDArray[Any], slots: NDArray[Any], others: NDArray[Any]) -> NDArray[Any]:
    positions = np.empty(len(slots), np.int64)
    _finder()(arcs, *(np.ascontiguousarray(array, np.int32) for array in (ranks, slots, others)), positions)
    return positions


@functools.cache
def _finder() -> Loop:
    slots, positions = np.zeros(0, np.int32), np.zeros(0, np.int64)
    return Loop(_find_all, Adjacency(positions, slots, range(0)), slots, slots, slots, positions, compiled=True)


@engine_code
def _find_all(arcs: Any, ranks: Any, slots: Any, others: Any, positions: Any) -> None:
    for index in range(len(slots)):
        positions[index] = arcs.find(ranks, slots[index], ranks[others[index]])


def mutate(
    topology: Topology, fields: dict[str, EdgeField], removed: NDArray[Any], gone: NDArray[Any], added: pa.Array
) -> Job[Topology]:
    """The graph after removals and then additions, on the same slots, with the edge fields as columns.

    `fields` ends with the mark of removed edges. `gone` is true for each removed slot, and is updated.
    """
    worker, ranks = topology.worker, topology.layout.ranks
    *names, mark = fields
    tails, heads, weights, values = added.flatten()
    numbers = weights.drop_null().to_numpy()
    news = yield from all_gather(
        worker, (removed, len(numbers) > 0, bool((numbers % 1 == 0).all() and (abs(numbers) < 2**53).all()))
    )
    gone[np.concatenate([slots for slots, _, _ in news])] = True

    old, positions = edges_with_fields(topology, {name: fields[name] for name in names})
    ours = {name: old.columns.pop(name) for name in list(old.columns) if name.startswith("\0")}
    if any(weighed for _, weighed, _ in news):
        absent = pa.nulls(len(positions), pa.int64()) if old.columns else pa.array(np.ones(len(positions), np.int64))
        column = old.columns.get("weight", absent)
        if not old.columns:
            weights = weights.fill_null(1)
        old.columns["weight"] = column if all(whole for _, _, whole in news) else column.cast(pa.float64(), safe=False)
    new = EdgeList(tails.to_numpy().astype(np.int32), heads.to_numpy().astype(np.int32), {})
    for name, column in old.columns.items():
        given = name == "weight" and weights.null_count < len(weights)
        new.columns[name] = weights.cast(column.type) if given else pa.nulls(len(added), column.type)
    old.columns |= ours
    # One vertex's additions are next to each other in the log, whichever thread it ran on.
    new.columns[_ORDER] = pa.array(
        (1 + (ranks[new.tails] > ranks[new.heads]).astype(np.int64) << 48) + np.arange(len(added))
    )
    for name, column in zip(names, values.flatten(), strict=False):
        new.columns[f"\0{name}"] = column

    edges = join([old, new])
    marked = np.append(fields[mark].out.take(positions).to_numpy(zero_copy_only=False), np.zeros(len(added), bool))
    edges = edges.take(np.flatnonzero(~(marked | gone[edges.tails] | gone[edges.heads])))
    return (yield from topology_of(topology, edges))


def edges_with_fields(topology: Topology, fields: dict[str, EdgeField]) -> tuple[EdgeList, NDArray[Any]]:
    """As `own_edges`, with a column for each field."""
    edges, positions = topology.own_edges()
    turns = positions - _first_arcs(topology.out, topology.layout.ranks, edges.tails, edges.heads)
    edges.columns = {name: c for name, c in widened(edges.columns).items() if not name.startswith("\0")}
    edges.columns |= {_ORDER: pa.array(turns), **{f"\0{name}": f.out.take(positions) for name, f in fields.items()}}
    return edges, positions


def topology_of(old: Topology, edges: EdgeList) -> Job[Topology]:
    """Such edges, on the old slots."""
    order_by = [*(name for name in edges.columns if not name.startswith("\0")), _ORDER]
    return (
        yield from build_topology(old.worker, old.ids, old.layout, edges, old.directed, old.placement, "keep", order_by)
    )
