"""The model of programs that think like a partition. Their `superstep` is plain Python over a peer's arrays."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from vertexflow.engine import classes
from vertexflow.engine.arrays import Array
from vertexflow.engine.directory.layout import Layout
from vertexflow.engine.loading.load import send_columns_to_owners
from vertexflow.engine.partition.census import build_partition
from vertexflow.engine.partition.edges import Columns, EdgeList
from vertexflow.engine.partition.partition import Partition
from vertexflow.engine.results import ResultPart
from vertexflow.engine.run.context import RunContext
from vertexflow.engine.run.lanes import Lane
from vertexflow.engine.run.model import Activity
from vertexflow.engine.run.peer import WorkerPeer, read_only
from vertexflow.engine.run.snapshots import Snapshot
from vertexflow.engine.worker import Job, all_gather, exchange
from vertexflow.model.peer import Message


class _PeerMessages(NamedTuple):
    """One peer has sent another these in a superstep. A payload is a list of them."""

    sender: int
    receiver: int
    messages: list[tuple[Array, ...]]


class BspModel:
    """This implements `Model`, which says what each method is for.

    A worker starts with one peer. A run that resumes keeps the peers that it had, so a worker may then have any number.
    """

    def __init__(self, context: RunContext, partition: Partition) -> None:
        self.partition, self._context = partition, context
        lane = Lane(**context.lane_members(0)).twin()
        self._program = lane.Program(lane)

    def prepare(self) -> Job[None]:
        yield from ()

    def start(self) -> Job[None]:
        yield from self._make_peers(self.partition.layout, range(self.partition.worker.count + 1))

    def _make_peers(self, layout: Layout, firsts: Sequence[int]) -> Job[None]:
        """Makes the worker's peers from a layout of all. `firsts` has each worker's first peer, and then the end."""
        yield from self.partition.build_in_arcs()
        self._layout = layout
        self._peers_by_worker = [range(first, stop) for first, stop in itertools.pairwise(firsts)]
        own = self._peers_by_worker[self.partition.worker.index]
        self._peers = [WorkerPeer(self._context, self.partition, layout, index) for index in own]

    def vertex_pass(self) -> Job[Activity]:
        yield from ()
        active = 0
        for peer in self._peers:
            peer.superstep, peer.outgoing = self._context.clock.superstep, [[] for _ in range(peer.count)]
            if peer.incoming or not peer.halted:
                active += max(1, peer.stop - peer.start)
                self._run_peer(peer)
        self.partition.memory.tidy()
        sent = sum(len(messages) for peer in self._peers for messages in peer.outgoing)
        return Activity(active, staying=sum(not peer.halted for peer in self._peers), messages=sent)

    def _run_peer(self, peer: WorkerPeer) -> None:
        peer.halted = False
        try:
            self._program.superstep(peer, peer.incoming)
            for key, value in peer.state.items():
                if not isinstance(key, str) or np.asarray(value).dtype.kind not in "biuf":
                    raise TypeError(f"peer.state[{key!r}] must be a number or an array of numbers, under a name")
        except Exception as error:
            raise self._context.loops.blame(error) from error

    def begin_exchange(self) -> Job[list[list[_PeerMessages]]]:
        yield from ()
        return [
            [
                _PeerMessages(peer.index, receiver, peer.outgoing[receiver])
                for peer in self._peers
                for receiver in receivers
            ]
            for receivers in self._peers_by_worker
        ]

    def fold(self, payloads: Sequence[list[_PeerMessages]]) -> None:
        for peer in self._peers:
            peer.incoming = [
                Message(sent.sender, tuple(map(read_only, arrays)))
                for sent in itertools.chain(*payloads)
                if sent.receiver == peer.index
                for arrays in sent.messages
            ]

    def mutate(self) -> Job[None]:
        raise AssertionError("a BSP program never reports a mutation")

    def wake_all(self) -> None:
        for peer in self._peers:
            peer.halted = False

    def unfinished(self) -> bool:
        return any(peer.incoming or not peer.halted for peer in self._peers)

    def result_part(self) -> ResultPart:
        return self._context.result_part(self.partition)

    def snapshot(self) -> Snapshot:
        ranks = [self._layout.ranks[peer.start : peer.stop] for peer in self._peers]
        states = [(peer.state, peer.halted, list(map(tuple, peer.incoming))) for peer in self._peers]
        peers = {
            "index": pa.array([peer.index for peer in self._peers], pa.int64()),
            "ranks": pa.array(ranks, pa.large_list(pa.int32())),
            "pickle": pa.array(map(classes.dumps, states), pa.large_binary()),
        }
        return {**self._context.snapshot(self.partition), "peers": peers}

    def restore(self, snapshot: Snapshot) -> Job[None]:
        """Lays the graph out again as it was then, since the peers' state holds the vertices' numbers."""
        workers = self.partition.worker.count
        layout = yield from self._layout_of(snapshot["peers"])
        firsts = [(len(layout.starts) - 1) * index // workers for index in range(workers + 1)]
        self.partition = yield from _laid_out(self.partition, replace(layout, starts=layout.starts[firsts]))
        yield from self._context.restore(snapshot, self.partition.layout)
        yield from self._make_peers(layout, firsts)
        yield from self._restore_states(snapshot["peers"])

    def _layout_of(self, peers: Columns) -> Job[Layout]:
        """Returns the layout of the peers in all workers' snapshots."""
        own = dict(zip(peers["index"].to_pylist(), (ranks.values.to_numpy() for ranks in peers["ranks"]), strict=True))
        by_peer = {
            index: ranks
            for part in (yield from all_gather(self.partition.worker, own))
            for index, ranks in part.items()
        }
        in_order = [by_peer[index] for index in sorted(by_peer)]
        ranks = np.concatenate(in_order)
        return Layout(np.cumsum([0, *map(len, in_order)]), ranks, np.argsort(ranks).astype(np.int32))

    def _restore_states(self, peers: Columns) -> Job[None]:
        read = dict(zip(peers["index"].to_pylist(), peers["pickle"].to_pylist(), strict=True))
        payloads = [{index: read[index] for index in indices if index in read} for indices in self._peers_by_worker]
        pickles = {index: state for part in (yield from exchange(payloads)) for index, state in part.items()}
        for peer in self._peers:
            peer.state, peer.halted, incoming = classes.loads(pickles[peer.index])
            peer.incoming = [Message(*message) for message in incoming]


def _laid_out(old: Partition, layout: Layout) -> Job[Partition]:
    """Returns the same graph in another layout, or `old` itself if it has that one."""
    if np.array_equal(old.layout.starts, layout.starts) and np.array_equal(old.layout.ranks, layout.ranks):
        return old
    edges, _ = old.own_edges()
    new_slots = layout.slots[old.layout.ranks]
    edges = EdgeList(new_slots[edges.tails], new_slots[edges.heads], dict(edges.columns))
    new = yield from build_partition(old.worker, old.ids, layout, edges, old.topology.directed, old.placement)
    return replace(
        new, columns=(yield from send_columns_to_owners(old.worker, layout, old.layout.ranks[old.own], old.columns))
    )
