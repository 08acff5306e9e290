"""Runs programs that think like a partition. Their `superstep` is plain Python over a peer's arrays."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from vertexflow.engine import classes
from vertexflow.engine.arrays import Array, Offsets, Ranks
from vertexflow.engine.directory.numbering import number_vertices
from vertexflow.engine.directory.sharded import Shard, share
from vertexflow.engine.loading.load import send_columns_to_owners
from vertexflow.engine.partition.census import build_partition
from vertexflow.engine.partition.partition import Partition
from vertexflow.engine.results import ResultPart
from vertexflow.engine.run.context import RunContext
from vertexflow.engine.run.lanes import Lane
from vertexflow.engine.run.local import read_only
from vertexflow.engine.run.model import Activity
from vertexflow.engine.run.peer import SharedDegrees, WorkerPeer
from vertexflow.engine.run.peer_memory import PeerMemory
from vertexflow.engine.run.snapshots import Growth, Snapshot
from vertexflow.engine.run.warm_start import WarmStart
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
        self._memory = PeerMemory(context, partition)
        lane = Lane(**context.lane_members(0)).twin()
        self._program = lane.Program(lane)

    def prepare(self) -> Job[None]:
        yield from ()

    def start(self) -> Job[None]:
        WarmStart(self.partition, self._context.fields.columns).fill_fields()
        yield from self._make_peers(self.partition.layout.starts, range(self.partition.worker.count + 1))

    def _make_peers(self, starts: Offsets, firsts: Sequence[int]) -> Job[None]:
        """Makes the worker's peers. `starts` has each peer's first number, and `firsts` each worker's first peer."""
        partition, worker, topology = self.partition, self.partition.worker, self.partition.topology
        yield from partition.build_in_arcs()
        out = yield from share(worker, Shard(topology.out_degrees[partition.own]))
        into = (yield from share(worker, Shard(topology.in_degrees[partition.own]))) if topology.directed else out
        self._degrees = SharedDegrees(out, into)
        self._peers_by_worker = [range(first, stop) for first, stop in itertools.pairwise(firsts)]
        own = self._peers_by_worker[self.partition.worker.index]
        self._peers = [
            WorkerPeer(self._context, partition, self._memory, self._degrees, starts, index) for index in own
        ]

    def vertex_pass(self, span: int) -> Job[Activity]:
        yield from ()
        active = 0
        for peer in self._peers:
            peer.superstep, peer.outgoing = self._context.clock.superstep, [[] for _ in range(peer.count)]
            if peer.incoming or not peer.halted:
                active += max(1, peer.stop - peer.start)
                self._run_peer(peer)
        self._memory.memory.tidy()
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

    def begin_exchange(self) -> Job[list[list[_PeerMessages] | None]]:
        yield from ()
        return [
            [
                _PeerMessages(peer.index, receiver, peer.outgoing[receiver])
                for peer in self._peers
                for receiver in receivers
                if peer.outgoing[receiver]
            ]
            or None
            for receivers in self._peers_by_worker
        ]

    def fold(self, payloads: Sequence[list[_PeerMessages] | None]) -> None:
        for peer in self._peers:
            peer.incoming = [
                Message(sent.sender, tuple(map(read_only, arrays)))
                for sent in itertools.chain(*filter(None, payloads))
                if sent.receiver == peer.index
                for arrays in sent.messages
            ]

    def mutate(self) -> Job[Growth | None]:
        raise AssertionError("a BSP program never reports a mutation")

    def wake_all(self) -> None:
        for peer in self._peers:
            peer.halted = False

    def unfinished(self) -> bool:
        return any(peer.incoming or not peer.halted for peer in self._peers)

    def result_part(self) -> ResultPart:
        return self._context.result_part(self.partition)

    def snapshot(self) -> Snapshot:
        ranks = [self.partition.layout.ranks[peer.rows] for peer in self._peers]
        states = [(peer.state, peer.halted, list(map(tuple, peer.incoming))) for peer in self._peers]
        kept = [value for peer in self._peers for value in peer.state.values()]
        kept += [array for peer in self._peers for message in peer.incoming for array in message.arrays]
        self._memory.count_checkpoint(sum(np.asarray(value).nbytes for value in kept))
        peers = {
            "index": pa.array([peer.index for peer in self._peers], pa.int64()),
            "ranks": pa.array(ranks, pa.large_list(pa.int32())),
            "pickle": pa.array(map(classes.dumps, states), pa.large_binary()),
        }
        return {**self._context.snapshot(self.partition), "peers": peers}

    def restore(self, snapshot: Snapshot) -> Job[None]:
        """Lays the graph out again as it was then, since the peers' state holds the vertices' numbers."""
        worker, table = self.partition.worker, snapshot["peers"]
        indices, ranks = table["index"].to_pylist(), [ranks.values.to_numpy().copy() for ranks in table["ranks"]]
        peer_sizes = yield from all_gather(worker, list(zip(indices, map(len, ranks), strict=True)))
        starts = np.cumsum([0, *(size for _, size in sorted(itertools.chain(*peer_sizes)))])
        firsts = [(len(starts) - 1) * index // worker.count for index in range(worker.count + 1)]
        read = dict(zip(indices, zip(ranks, table["pickle"].to_pylist(), strict=True), strict=True))
        payloads = [
            {index: read[index] for index in range(*own) if index in read} for own in itertools.pairwise(firsts)
        ]
        saved = {index: peer for part in (yield from exchange(payloads)) for index, peer in part.items()}
        own_ranks = np.concatenate([np.zeros(0, np.int32), *(saved[index][0] for index in sorted(saved))])
        original, self.partition = self.partition, (yield from _laid_out(self.partition, own_ranks))
        self._context.renew_fields(self.partition)
        yield from self._context.restore(snapshot, self.partition)
        yield from self._make_peers(starts, firsts)
        if self.partition is not original:
            self._memory.reserve("the graph as it was laid out", self.partition.nbytes)
        self._memory.count_checkpoint(sum(len(pickled) for _, pickled in saved.values()))
        for peer in self._peers:
            peer.state, peer.halted, incoming = classes.loads(saved[peer.index][1])
            peer.incoming = [Message(*message) for message in incoming]


def _laid_out(old: Partition, ranks: Ranks) -> Job[Partition]:
    """Returns the same graph with this worker owning these ranks in their order, or `old` itself if all do so."""
    worker, old_ranks = old.worker, old.numbering.ranks.own
    if all((yield from all_gather(worker, np.array_equal(old_ranks, ranks)))):
        return old
    numbering = yield from number_vertices(worker, ranks)
    edges, _ = old.own_edges()
    edges.recode(numbering.numbers.take(old.layout.ranks).take)
    new = yield from build_partition(worker, old.ids, numbering, edges, old.topology.directed, old.placement)
    return replace(new, columns=(yield from send_columns_to_owners(numbering, old_ranks, old.columns)))
