"""Runs out of memory under a real limit, in the way that its argument names, and prints the error."""

import os
import resource
import sys

import numpy as np
import psutil
import pyarrow as pa

import vertexflow as vf

ROOM = 150 * 10**6  # bytes of address space that are left once the limit is set
MORE_THAN_ROOM = 2**30


def limit(pid):
    process = psutil.Process(pid)
    process.rlimit(resource.RLIMIT_AS, (process.memory_info().vms + ROOM, resource.RLIM_INFINITY))


class Heard(vf.Vertex):
    count: int = 0


class Flood(vf.Pregel[Heard, int]):
    """One `send` beside the broadcasts has the engine list and sort a message for each arc."""

    def compute(self, vertex, messages):
        vertex.count += len(messages)
        if self.superstep == 1:
            vertex.broadcast(1)
            vertex.send(vertex.id, 1)
        if self.superstep:
            vertex.vote_to_halt()


class Chatter(vf.Pregel[Heard, int]):
    def compute(self, vertex, messages):
        if self.superstep == 1:
            for count in range(MORE_THAN_ROOM):
                vertex.send(0, count)


class Hoard(vf.BSP[Heard]):
    def superstep(self, peer, messages):
        if peer.index == 1:
            limit(os.getpid())
            np.ones(MORE_THAN_ROOM)


class HoardInMaster(vf.Pregel[Heard, int]):
    def compute(self, vertex, messages):
        vertex.count += 1

    def master(self):
        if self.superstep:  # Before that there is no limit, and the machine's memory would be filled.
            np.ones(MORE_THAN_ROOM)


class Count(vf.Pregel[Heard, int]):
    def compute(self, vertex, messages):
        vertex.count = vertex.out_degree
        vertex.vote_to_halt()


def dense(workers):
    """Returns a graph of 16 million arcs for each worker, of which listing a message each takes far more than ROOM."""
    ends = np.random.default_rng(0).integers([0, 2500], [2500, 5000], (8_000_000 * max(1, workers), 2), np.int32)
    return vf.from_edges(ends, directed=False, duplicates="keep", workers=workers, threads=1)


def run_limited(graph, program, pids):
    """Sets the limit after superstep 0, as the compiler needs memory too."""
    try:
        graph.run(program, compile=True, on_superstep=lambda stats: stats.superstep or [limit(pid) for pid in pids])
    finally:
        for pid in pids:
            psutil.Process(pid).rlimit(resource.RLIMIT_AS, (resource.RLIM_INFINITY,) * 2)
        assert graph.run(Count()).to_pandas()["count"].sum() == 2 * graph.num_edges  # the graph is still good


def broadcast():
    run_limited(dense(0), Flood(), [os.getpid()])


def broadcast_on_actors():
    graph = dense(2)
    actors = [child.pid for child in psutil.Process().children(recursive=True) if "ray::Host" in child.cmdline()[0]]
    assert len(actors) == 2
    run_limited(graph, Flood(), actors)


def send():
    run_limited(vf.from_edges([(0, 1)], directed=False, workers=0, threads=1), Chatter(), [os.getpid()])


def superstep_on_an_actor():
    vf.from_edges([(0, 1)], workers=2, threads=1).run(Hoard())


def master():
    run_limited(vf.from_edges([(0, 1)], directed=False, workers=0, threads=1), HoardInMaster(), [os.getpid()])


def load():
    ends = np.random.default_rng(0).integers(0, 10**9, (8_000_000, 2))
    vf.from_edges(ends[:100_000], workers=0, threads=1)  # which loads the compiled code
    limit(os.getpid())
    vf.from_edges(ends, workers=0, threads=1)


def conversion():
    """Arrow's error is one of those that mean, at any other time, that the values have no common type."""
    pa.set_memory_pool(pa.system_memory_pool())  # as its own has reserved address space already
    edges = {"source": [0] * 1000, "target": [1] * 1000, "note": ["x" * 10**6] * 1000}
    limit(os.getpid())
    vf.from_edges(edges, workers=0, threads=1)


if __name__ == "__main__":
    try:
        globals()[sys.argv[1]]()
    except vf.Error as error:
        print(f"{type(error).__name__}: {error}")
