"""Measures how the memory and the work of a worker fall as more workers share a graph.

The workers are actors of one thread on two Ray nodes. `BENCH_SCALE=0.25` in the environment makes the graphs a quarter
as large, at which a worker's fixed costs weigh more than the targets allow for.
"""

import contextlib
import functools
import gc
import logging
import os
import shutil
import statistics
import time
from typing import NamedTuple
from unittest.mock import patch

import numpy as np

import vertexflow as vf
from benchmarks.measure import memory, report, reset_peak, scratch, slowdown, speedup
from benchmarks.rounds import small_superstep
from benchmarks.sparse_graphs import SparseGraph
from benchmarks.textbook import PageRank
from vertexflow import programs
from vertexflow.api import load
from vertexflow.compiler.kernels import working_clock
from vertexflow.engine.allocators import release_free_memory
from vertexflow.runtime.cluster import start_cluster
from vertexflow.runtime.ray.head import keep_ray_private
from vertexflow.runtime.simulated import SimulatedCluster

SCALE = float(os.environ.get("BENCH_SCALE", 1))
BAND, SCATTER, LARGE_BAND = (int(SCALE * millions * 10**6) for millions in (16, 8, 64))  # vertices
WARM_UP = min(SCATTER, 2**20)  # vertices, which are enough to compile the loops that only large graphs use
MANY = 8  # workers
ITERATIONS = 20
ROUNDS = 3  # of the measures whose times have a target, of which the medians count

VERTICES_PER_SIMULATED_WORKER = 50_000
FEWEST_SIMULATED, MOST_SIMULATED = 4, 64
_NOTABLE_COMPILING = 0.1  # seconds


class Usage(NamedTuple):
    """This is what one worker's process has used so far."""

    resident: int
    peak: int  # since it was last settled
    cpu: float
    compiling: float


def usage(worker):
    return Usage(memory("VmRSS"), memory("VmHWM"), time.process_time(), time.perf_counter() - working_clock())


def settle(worker):
    """Has a worker give back all the memory that it can, and forget its peak."""
    worker.held.clear()  # now, as the driver frees what was closed only when it gets round to it
    gc.collect()
    release_free_memory()
    reset_peak()


class Figures(NamedTuple):
    """These are the measures of one graph's way through load, PageRank and components."""

    load: float  # seconds
    pagerank: float
    pagerank_cpu: float  # of all workers and the driver
    peaks: tuple[int, int, int]  # the greatest of any worker above its idle process, after each of the three


class Actors:
    """These actors serve one graph after another, so that they keep the code that they have compiled."""

    def __init__(self, workers):
        self.cluster = start_cluster(workers, threads=1)
        assert len(set(self.cluster.nodes)) == min(workers, 2)
        self._idle = [0] * workers

    @contextlib.contextmanager
    def graph(self, folder):
        """Loads a graph on them, and frees it afterwards."""
        on_these = patch.object(load, "start_cluster", lambda *request: self.cluster)
        with on_these, patch.object(self.cluster, "close"), vf.read(folder) as graph:
            yield graph

    def warm_up(self, folders):
        """Runs all that is measured on some small graphs. What the processes hold afterwards counts as idle."""
        for folder in folders:
            with self.graph(folder) as graph:
                graph.run(PageRank(iterations=2))
                programs.connected_components(graph).write(scratch() / "result")
        self._idle = [own.resident for own in self.settled()]

    def settled(self):
        """Returns each worker's usage, once it holds no graph and has forgotten its peak."""
        self.cluster.run(settle)
        return self.cluster.run(usage)

    def peak(self):
        """Returns the greatest peak of a worker above its idle process."""
        return max(own.peak - idle for own, idle in zip(self.cluster.run(usage), self._idle, strict=True))

    def cpu_seconds(self):
        return time.process_time() + sum(own.cpu for own in self.cluster.run(usage))

    def note_compiling(self, before):
        """Says so if the warm-up has left something to compile since the workers had this usage."""
        seconds = max(now.compiling - then.compiling for now, then in zip(self.cluster.run(usage), before, strict=True))
        if seconds > _NOTABLE_COMPILING:
            print(f"note: one of {self.cluster.size} workers compiled for {seconds:.2g} s while it was measured")

    def measure(self, folder, expected=None):
        """Loads a graph and runs PageRank and components. The answers are checked if the graph is `expected`."""
        before, began = self.settled(), time.perf_counter()
        with self.graph(folder) as graph:
            loading, peaks = time.perf_counter() - began, [self.peak()]
            graph.run(PageRank(iterations=1))  # which builds the plans that every later run finds
            cpu, began = self.cpu_seconds(), time.perf_counter()
            scores = graph.run(PageRank(iterations=ITERATIONS))
            seconds, cpu = time.perf_counter() - began, self.cpu_seconds() - cpu
            peaks.append(self.peak())
            components = programs.connected_components(graph)
            peaks.append(self.peak())
            self.note_compiling(before)
            if expected:
                scores.write(out := scratch() / "result")
                expected.check_scores(out, ITERATIONS)
                components.write(out)
                expected.check_components(out)
        return Figures(loading, seconds, cpu, tuple(peaks))


@contextlib.contextmanager
def two_nodes():
    """Starts a Ray of two nodes on loopback. The actors that were started on it end with it."""
    keep_ray_private()
    import ray
    from ray.cluster_utils import Cluster

    cluster = Cluster()
    try:
        for _ in range(2):
            cluster.add_node(num_cpus=MANY, object_store_memory=2**31, no_monitor=True)
        ray.init(cluster.address, logging_level=logging.ERROR)
        yield
    finally:
        ray.shutdown()
        cluster.shutdown()


@functools.cache
def warm_up_folder(make, text):
    return make(WARM_UP).write(scratch() / f"small-{make.__name__}-{text}", text)


def compare(crews, graph, text=False, rounds=1):
    """Measures a graph on each of some `Actors` in turn. Returns the median times and the greatest peaks of each."""
    folder = graph.write(scratch() / "edges", text)
    turns = [[crew.measure(folder, None if turn else graph) for crew in crews] for turn in range(rounds)]
    shutil.rmtree(folder)
    figures = []
    for of_crew in zip(*turns, strict=True):
        *times, peaks = zip(*of_crew, strict=True)
        figures.append(Figures(*map(statistics.median, times), tuple(np.max(peaks, axis=0))))
    return figures


def report_memory(name, one, many, most):
    steps = zip(("load", "PageRank", "components"), many.peaks, one.peaks, strict=True)
    detail = "MB through " + ", ".join(f"{step} {ours / 1e6:.0f} of {whole / 1e6:.0f}" for step, ours, whole in steps)
    report(f"{name}: memory of each of {MANY} workers over one's", many.peaks[-1] / one.peaks[-1], detail, most=most)


def report_cpu(name, one, many, most):
    slowdown(f"{name}: CPU time of {MANY} workers over one's, in PageRank", many.pagerank_cpu, one.pagerank_cpu, most)


def on_actors():
    """Compares one worker with two and with many, on the band and the scatter."""
    kinds = (SparseGraph.band, False), (SparseGraph.band, True), (SparseGraph.scatter, False)
    with two_nodes(), contextlib.ExitStack() as stack:
        crews = [Actors(workers) for workers in (1, 2, MANY)]
        for crew in crews:
            stack.callback(crew.cluster.close)
            crew.warm_up([warm_up_folder(*kind) for kind in kinds])

        one, two, many = compare(crews, band := SparseGraph.band(BAND), rounds=ROUNDS)
        report_memory("band", one, many, most=0.2)
        report_cpu("band", one, many, most=1.3)
        speedup("band: 2 workers against 1, in PageRank", two.pagerank, one.pagerank, least=1.7)
        speedup("band: 2 workers against 1, in the load", two.load, one.load, least=1.7)

        one, two, many = compare(crews, band, text=True)
        report_memory("band with text ids", one, many, most=0.2)
        speedup("band with text ids: 2 workers against 1, in the load", two.load, one.load)

        one, many = compare([crews[0], crews[-1]], SparseGraph.scatter(SCATTER), rounds=ROUNDS)
        report_memory("scatter", one, many, most=0.4)
        report_cpu("scatter", one, many, most=2.5)


def bytes_of_each(workers):
    """Returns the most bytes that any simulated worker holds, sends while loading, and sends during PageRank."""
    band, cluster = SparseGraph.band(workers * VERTICES_PER_SIMULATED_WORKER), SimulatedCluster(workers)
    with patch.object(load, "start_cluster", lambda *request: cluster), vf.from_edges(band.edges()) as graph:
        loading = np.array(cluster.bytes_sent)
        scores = graph.run(PageRank(iterations=3))
        running, held = np.array(cluster.bytes_sent) - loading, graph.layout.bytes
        scores.write(out := scratch() / "result")
    band.check_scores(out, iterations=3)
    return {"held": held.max(), "sent in the load": loading.max(), "sent in PageRank": running.max()}


def in_one_process():
    """Compares the bytes of each of many workers with those of each of a few, on a band that grows in step."""
    few, many = bytes_of_each(FEWEST_SIMULATED), bytes_of_each(MOST_SIMULATED)
    for what in few:
        detail = f"{many[what] / 1e6:.3g} MB against {few[what] / 1e6:.3g} MB"
        name = f"bytes {what}, each of {MOST_SIMULATED} workers over {FEWEST_SIMULATED}"
        report(name, many[what] / few[what], detail, most=1.2)


@functools.cache  # as two suites have it
def large_band():
    """Takes a large band with text ids from files to written components. It needs about 16 GB of memory."""
    folder, out = SparseGraph.band(LARGE_BAND).write(scratch() / "edges", text=True), scratch() / "result"
    with two_nodes():
        crew = Actors(MANY)
        with contextlib.closing(crew.cluster):
            crew.warm_up([warm_up_folder(SparseGraph.band, True)])
            before, steps = crew.settled(), {}

            def finish(step):
                steps[step] = time.perf_counter(), max(own.peak for own in crew.cluster.run(usage))

            began = time.perf_counter()
            with crew.graph(folder) as graph:
                finish("load")
                components = programs.connected_components(graph)
                finish("components")
                components.write(out)
                finish("write")
            crew.note_compiling(before)
    shutil.rmtree(folder)
    SparseGraph.band(LARGE_BAND).check_components(out)
    detail = ", ".join(f"{step} {peak / 1e9:.2f} GB by {end - began:.0f} s" for step, (end, peak) in steps.items())
    detail += f", of which {max(own.resident for own in before) / 1e9:.2f} GB are the idle process"
    what = f"band of {LARGE_BAND / 1e6:g} million text ids: peak GB of each of {MANY} workers"
    report(what, steps["write"][1] / 1e9, detail, most=2)


def scaling():
    """Reports every measure of scaling out."""
    in_one_process()
    on_actors()
    small_superstep()
    large_band()


SUITES = {"scaling": scaling, "scaling-large": large_band}
