"""The superstep of a program that thinks like a partition."""

import itertools
import types
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from vertexflow.engine.columns import Numbers
from vertexflow.engine.edges import EdgeList, widened
from vertexflow.engine.run import Run
from vertexflow.engine.shard import column_fault
from vertexflow.engine.worker import Job
from vertexflow.errors import InputError, ProgramError
from vertexflow.model.peer import Arcs, Message, Peer

T = TypeVar("T")
_WORTH_THREADS = 20_000  # arcs


def _read_only(array: NDArray[Any]) -> NDArray[Any]:
    view = array.view()
    view.flags.writeable = False
    return view


class _Peer(Peer):
    def __init__(self, run: "BspRun") -> None:
        self._topology = topology = run.topology
        self._links, self._columns, self._seed = run.links, run.shard.columns, run.launch.seed
        self.index, self.count, self.threads = run.worker.index, run.worker.count, run.worker.threads
        self.start, self.stop, self.directed = topology.rows.start, topology.rows.stop, topology.directed
        self.ids, self.ranks = _read_only(topology.program_ids), _read_only(topology.layout.ranks)
        self.numbers = _read_only(topology.layout.slots)
        self.out_degrees, self.in_degrees = _read_only(topology.out_degrees), _read_only(topology.in_degrees)
        arrays = {}
        for name, column in run.fields.items():
            if not isinstance(column, Numbers):
                raise ProgramError(f"a BSP program's fields are numbers or ids, and {name} is {column.kind}")
            arrays[name] = column.data[run.own]
        self.fields = _Fields(**arrays)
        self.state = {}
        self.outgoing: list[list[tuple[NDArray[Any], ...]]] = [[] for _ in range(self.count)]
        self.halted = False

    def arcs(self, along: str = "out") -> Arcs:
        if along not in ("out", "in", "all"):
            raise ValueError('along is "out", "in" or "all"')
        arcs = self._topology.adjacency(along)
        return Arcs(_read_only(arcs.offsets[self.start : self.stop + 1]), _read_only(arcs.neighbors))

    def edge_column(self, name: str = "weight", along: str = "out", narrow: bool = False) -> NDArray[Any]:
        topology, out = self._topology, self._topology.out
        arcs = topology.adjacency(along)
        if name == "weight" and topology.weight_fault:
            raise InputError(topology.weight_fault)
        if name == "weight" and not topology.out_columns:
            return np.ones(len(arcs.neighbors), np.int64)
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
            return _read_only(both.to_numpy(zero_copy_only=False))
        return _read_only(sides[arcs.flip].to_numpy(zero_copy_only=False))

    def random(self) -> NDArray[Any]:
        draws = np.random.default_rng([self._seed % 2**64, self.superstep]).random(len(self.ranks))
        return draws.take(self.ranks)

    def number(self, id: Any) -> int:
        rank = id.rank if hasattr(id, "rank") else self._topology.ids.require(id, "the id")
        return int(self.numbers[rank])

    def owners(self, numbers: NDArray[Any]) -> NDArray[Any]:
        return np.searchsorted(self._topology.layout.starts, numbers, side="right") - 1

    def send(self, peer: int, *arrays: Any) -> None:
        if not 0 <= peer < self.count:
            raise IndexError(f"there is no peer {peer}")
        self._post(peer, tuple(np.array(array) for array in arrays))

    def send_to_all(self, *arrays: Any) -> None:
        copies = tuple(np.array(array) for array in arrays)
        for peer in range(self.count):
            self._post(peer, copies)

    def send_to_owners(self, numbers: NDArray[Any], *arrays: NDArray[Any]) -> None:
        if len(numbers) and not 0 <= numbers.min() <= numbers.max() < len(self.ids):
            raise IndexError("a number is no vertex's")
        for peer, rows in enumerate(self._topology.layout.split(numbers)):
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
        if self.threads == 1 or len(self._topology.out.neighbors) < _WORTH_THREADS:
            return [task(0, self.start, self.stop)]
        turns = iter(list(itertools.pairwise(self._topology.cuts.tolist())))
        done = self.parallel(lambda thread: [(run, task(thread, *run)) for run in turns])
        return [result for _, result in sorted(itertools.chain(*done), key=lambda pair: pair[0])]


class _Fields(types.SimpleNamespace):
    def __setattr__(self, name: str, value: Any) -> None:
        """Writes into the field's array, and refuses what would lose a fraction."""
        np.copyto(getattr(self, name), value, casting="same_kind")


class BspRun(Run):
    def prepare(self) -> Job[None]:
        yield from self.topology.build_in_arcs()
        self._program = self.views[0](self.make_lane(0).twin())
        self.peer = _Peer(self)
        self.messages: list[Message] = []

    def start(self) -> Job[None]:
        yield from ()

    def step(self) -> Job[tuple[tuple[int, int, int], Sequence[Any] | None]]:
        yield from ()
        peer = self.peer
        peer.superstep, peer.outgoing = self.superstep, [[] for _ in range(peer.count)]
        active = self.unfinished()
        if active:
            peer.halted = False
            try:
                self._program.superstep(peer, self.messages)
                for key, value in peer.state.items():
                    if not isinstance(key, str) or np.asarray(value).dtype.kind not in "biuf":
                        raise TypeError(f"peer.state[{key!r}] must be a number or an array of numbers, under a name")
            except Exception as error:
                raise self.blame(error, -1) from error
        sent = sum(map(len, peer.outgoing))
        return (max(1, peer.stop - peer.start) * active, not peer.halted, sent), peer.outgoing

    def deliver(self, payloads: Sequence[Any]) -> None:
        self.messages = [
            Message(sender, tuple(map(_read_only, arrays))) for sender, sent in enumerate(payloads) for arrays in sent
        ]

    def wake_all(self) -> None:
        self.peer.halted = False

    def unfinished(self) -> bool:
        return bool(self.messages) or not self.peer.halted
