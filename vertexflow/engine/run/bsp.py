"""The superstep of a program that thinks like a partition."""

import itertools
import types
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from vertexflow.engine import classes
from vertexflow.engine.columns.by_kind import Numbers
from vertexflow.engine.directory.layout import Layout
from vertexflow.engine.loading.load import place_columns
from vertexflow.engine.partition.adjacency import Adjacency
from vertexflow.engine.partition.census import build_topology, column_fault
from vertexflow.engine.partition.edges import EdgeList, widened
from vertexflow.engine.partition.partition import Partition
from vertexflow.engine.run.run import Run
from vertexflow.engine.run.snapshots import Snapshot
from vertexflow.engine.worker import Job, all_gather, exchange
from vertexflow.errors import InputError, ProgramError
from vertexflow.model.peer import Arcs, Message, Peer

T = TypeVar("T")
_WORTH_THREADS = 20_000  # arcs


def _read_only(array: NDArray[Any]) -> NDArray[Any]:
    view = array.view()
    view.flags.writeable = False
    return view


class _Peer(Peer):
    def __init__(self, run: "BspRun", layout: Layout, index: int) -> None:
        self._topology = topology = run.topology
        self._links, self._layout, self._seed = run.links, layout, run.spec.seed
        self.index, self.count, self.threads = index, len(layout.starts) - 1, run.worker.threads
        self.start, self.stop, self.directed = layout.rows(index).start, layout.rows(index).stop, topology.directed
        self.ids, self.ranks = _read_only(topology.program_ids), _read_only(topology.layout.ranks)
        self.numbers = _read_only(topology.layout.slots)
        self.out_degrees, self.in_degrees = _read_only(topology.out_degrees), _read_only(topology.in_degrees)
        arrays = {}
        for name, column in run.fields.items():
            if not isinstance(column, Numbers):
                raise ProgramError(f"a BSP program's fields are numbers or ids, and {name} is {column.kind}")
            arrays[name] = column.data[self.start : self.stop]
        self.fields = _Fields(**arrays)
        self.state = {}
        self.outgoing: list[list[tuple[NDArray[Any], ...]]] = [[] for _ in range(self.count)]
        self.incoming: list[Message] = []
        self.halted = False

    def arcs(self, along: str = "out") -> Arcs:
        if along not in ("out", "in", "all"):
            raise ValueError('along is "out", "in" or "all"')
        arcs = self._topology.adjacency(along)
        offsets = arcs.offsets[self.start : self.stop + 1]
        return Arcs(_read_only(offsets - offsets[0] if offsets[0] else offsets), self._own(arcs, arcs.neighbors))

    def _own(self, arcs: Adjacency, items: NDArray[Any]) -> NDArray[Any]:
        return _read_only(items[arcs.offsets[self.start] : arcs.offsets[self.stop]])

    def edge_column(self, name: str = "weight", along: str = "out", narrow: bool = False) -> NDArray[Any]:
        topology, out = self._topology, self._topology.out
        arcs = topology.adjacency(along)
        if name == "weight" and topology.weight_fault:
            raise InputError(topology.weight_fault)
        if name == "weight" and not topology.out_columns:
            return self._own(arcs, np.ones(len(arcs.neighbors), np.int64))
        if name not in topology.out_columns:
            raise InputError(
                f"the graph has no edge column {name!r}; it has: {', '.join(topology.out_columns) or 'none'}"
            )
        sides = [columns[name] for columns in (topology.out_columns, topology.in_columns) if columns]
        sides = sides if narrow else [widened({name: side})[name] for side in sides]
        if fault := sides[0].null_count and column_fault(
            name, sides[0], EdgeList(out.tails(), out.neighbors, {}), topology.ids, topology.layout
        ):
            raise InputError(fault)
        if arcs.listed:
            both = pa.concat_arrays(sides).take(np.where(arcs.arcs < 0, ~arcs.arcs + len(sides[0]), arcs.arcs))
            return self._own(arcs, both.to_numpy(zero_copy_only=False))
        return self._own(arcs, sides[arcs.flip].to_numpy(zero_copy_only=False))

    def random(self) -> NDArray[Any]:
        draws = np.random.default_rng([self._seed % 2**64, self.superstep]).random(len(self.ranks))
        return draws.take(self.ranks)

    def number(self, id: Any) -> int:
        rank = id.rank if hasattr(id, "rank") else self._topology.ids.require(id, "the id")
        return int(self.numbers[rank])

    def owners(self, numbers: NDArray[Any]) -> NDArray[Any]:
        return np.searchsorted(self._layout.starts, numbers, side="right") - 1

    def send(self, peer: int, *arrays: Any) -> None:
        if not 0 <= peer < self.count:
            raise IndexError(f"there is no peer {peer}")
        self._post(peer, tuple(np.array(array) for array in arrays))

    def send_to_all(self, *arrays: Any) -> None:
        copies = tuple(np.array(array) for array in arrays)
        for peer in range(self.count):
            self._post(peer, copies)

    def send_to_others(self, *arrays: Any) -> None:
        copies = tuple(np.array(array) for array in arrays) if self.count > 1 else ()
        for peer in range(self.count):
            if peer != self.index:
                self._post(peer, copies)

    def send_to_owners(self, numbers: NDArray[Any], *arrays: NDArray[Any]) -> None:
        if len(numbers) and not 0 <= numbers.min() <= numbers.max() < len(self.ids):
            raise IndexError("a number is no vertex's")
        for peer, rows in enumerate(self._layout.split(numbers)):
            if len(rows):
                self._post(peer, tuple(array[rows] for array in (numbers, *arrays)))

    def _post(self, peer: int, arrays: tuple[NDArray[Any], ...]) -> None:
        self.outgoing[peer].append(arrays)
        if peer != self.index:
            self._links.count(max((array.size for array in arrays), default=0), *arrays)

    def vote_to_halt(self) -> None:
        self.halted = True

    def parallel(self, task: Callable[[int], T]) -> list[T]:
        return self._topology.worker.parallel(task)

    def sweep(self, task: Callable[[int, int, int], T]) -> list[T]:
        if self._topology.budget:
            spans = self._topology.spans(self._topology.out)
            return [
                task(0, a, b) for span in spans for a, b in [np.clip(span, self.start, self.stop).tolist()] if a < b
            ] or [task(0, self.start, self.stop)]
        if self.threads == 1 or len(self._topology.out.neighbors) < _WORTH_THREADS:
            return [task(0, self.start, self.stop)]
        turns = iter(list(itertools.pairwise(np.unique(self._topology.cuts.clip(self.start, self.stop)).tolist())))
        done = self.parallel(lambda thread: [(run, task(thread, *run)) for run in turns])
        return [result for _, result in sorted(itertools.chain(*done), key=lambda pair: pair[0])]


class _Fields(types.SimpleNamespace):
    def __setattr__(self, name: str, value: Any) -> None:
        """Writes into the field's array, and refuses what would lose a fraction."""
        np.copyto(getattr(self, name), value, casting="same_kind")


class BspRun(Run):
    """A worker has one peer. A run that resumes keeps the peers that it had, so a worker may have any number."""

    def prepare(self) -> Job[None]:
        self._program = self.views[0](self.make_lane(0).twin())
        yield from ()

    def start(self) -> Job[None]:
        yield from self._seat(self.topology.layout, list(range(self.worker.count + 1)))

    def _seat(self, layout: Layout, firsts: list[int]) -> Job[None]:
        """`firsts` has each worker's first peer, and the number of peers."""
        yield from self.topology.build_in_arcs()
        self._layout, self._seats = layout, [range(*pair) for pair in itertools.pairwise(firsts)]
        self.peers = [_Peer(self, layout, index) for index in self._seats[self.worker.index]]

    def step(self) -> Job[tuple[tuple[int, int, int], Sequence[Any] | None]]:
        yield from ()
        active = 0
        for peer in self.peers:
            peer.superstep, peer.outgoing = self.superstep, [[] for _ in range(peer.count)]
            if peer.incoming or not peer.halted:
                active += max(1, peer.stop - peer.start)
                self._run_peer(peer)
        if self.topology.budget:
            self.topology.budget.tidy()
        sent = sum(len(messages) for peer in self.peers for messages in peer.outgoing)
        payloads = [[(p.index, to, p.outgoing[to]) for p in self.peers for to in seats] for seats in self._seats]
        return (active, sum(not peer.halted for peer in self.peers), sent), payloads

    def _run_peer(self, peer: _Peer) -> None:
        peer.halted = False
        try:
            self._program.superstep(peer, peer.incoming)
            for key, value in peer.state.items():
                if not isinstance(key, str) or np.asarray(value).dtype.kind not in "biuf":
                    raise TypeError(f"peer.state[{key!r}] must be a number or an array of numbers, under a name")
        except Exception as error:
            raise self.blame(error, -1) from error

    def deliver(self, payloads: Sequence[Any]) -> None:
        for peer in self.peers:
            sent = ((sender, messages) for payload in payloads for sender, to, messages in payload if to == peer.index)
            peer.incoming = [
                Message(sender, tuple(map(_read_only, arrays))) for sender, messages in sent for arrays in messages
            ]

    def wake_all(self) -> None:
        for peer in self.peers:
            peer.halted = False

    def unfinished(self) -> bool:
        return any(peer.incoming or not peer.halted for peer in self.peers)

    def snapshot(self) -> Snapshot:
        ranks = [self._layout.ranks[peer.start : peer.stop] for peer in self.peers]
        states = [(peer.state, peer.halted, list(map(tuple, peer.incoming))) for peer in self.peers]
        peers = {
            "index": pa.array([peer.index for peer in self.peers], pa.int64()),
            "ranks": pa.array(ranks, pa.large_list(pa.int32())),
            "pickle": pa.array(map(classes.dumps, states), pa.large_binary()),
        }
        return {**super().snapshot(), "peers": peers}

    def restore(self, snapshot: Snapshot) -> Job[None]:
        """The peers' state holds the vertices' numbers, so the graph is laid out again as it was then."""
        worker, peers = self.worker, snapshot["peers"]
        own = dict(zip(peers["index"].to_pylist(), (ranks.values.to_numpy() for ranks in peers["ranks"]), strict=True))
        members = {index: ranks for part in (yield from all_gather(worker, own)) for index, ranks in part.items()}
        ranks = np.concatenate([members[index] for index in sorted(members)])
        starts = np.cumsum([0, *(len(members[index]) for index in sorted(members))])
        layout = Layout(starts, ranks, np.argsort(ranks).astype(np.int32))
        firsts = [len(members) * index // worker.count for index in range(worker.count + 1)]
        yield from self._lay_out(replace(layout, starts=starts[firsts]))
        yield from super().restore(snapshot)
        yield from self._seat(layout, firsts)
        states = dict(zip(own, peers["pickle"].to_pylist(), strict=True))
        received = yield from exchange(
            [{index: states[index] for index in seats if index in states} for seats in self._seats]
        )
        states = {index: state for part in received for index, state in part.items()}
        for peer in self.peers:
            peer.state, peer.halted, incoming = classes.loads(states[peer.index])
            peer.incoming = [Message(*message) for message in incoming]

    def _lay_out(self, layout: Layout) -> Job[None]:
        old = self.topology
        if np.array_equal(old.layout.starts, layout.starts) and np.array_equal(old.layout.ranks, layout.ranks):
            return
        (edges, _), slots = old.own_edges(), layout.slots[old.layout.ranks]
        edges = EdgeList(slots[edges.tails], slots[edges.heads], dict(edges.columns))
        self.topology = yield from build_topology(self.worker, old.ids, layout, edges, old.directed, old.placement)
        self.partition = Partition(
            self.topology,
            (yield from place_columns(self.worker, layout, old.layout.ranks[self.own], self.partition.columns)),
        )
        self.own = slice(self.topology.rows.start, self.topology.rows.stop)
