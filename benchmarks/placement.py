"""Measures how well the partitioners cut, and how well the runtime fits a run to its workers."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager

import numpy as np

import vertexflow as vf
from benchmarks.measure import race, report, rmat, slowdown, speedup
from benchmarks.pregel import answer
from benchmarks.textbook import PageRank


def partitioners(scale=20, side=1000):
    """Compares the partitioners for 16 parts, on R-MAT and on the grid."""
    graph = vf.from_edges(rmat(scale), directed=False, workers=0)
    names = ["hash", "range", "chunk", "fennel", "random_cut", "grid", "greedy", "hdrf"]  # METIS takes minutes here
    table = vf.compare_partitioners(graph, 16, names)
    print(table.to_string(float_format="{:.3g}".format))
    for better, worse in (("hdrf", "grid"), ("grid", "random_cut")):
        report(f"replication of {better} over {worse}", table.replication[better] / table.replication[worse], most=0.99)
    for name in ("hdrf", "grid", "random_cut"):
        report(f"balance of {name}", table.balance[name], most=1.1)
    table = vf.compare_partitioners(vf.datasets.grid(side, workers=0), 16)
    print(table.to_string(float_format="{:.3g}".format))
    report("percent of the grid's edges that metis cuts", 100 * table.edge_cut["metis"], most=1)


@contextmanager
def slowed(pids):
    """Pins each worker to a core, and makes the first share its core with two busy processes."""
    cores = sorted(os.sched_getaffinity(0))
    rivals = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(2)]
    try:
        for pid, core in (*zip(pids, cores, strict=False), *((rival.pid, cores[0]) for rival in rivals)):
            for thread in os.listdir(f"/proc/{pid}/task"):
                os.sched_setaffinity(int(thread), {core})
        yield
    finally:
        for rival in rivals:
            rival.kill()
            rival.wait()


def adaptive(scale=20, iterations=300, rounds=3):
    """Times adaptive placement against fixed shares, on equal workers and with one of them slowed.

    Every adaptive run starts from equal shares, and its time includes its moves.
    """
    with vf.from_edges(rmat(scale), directed=False, workers=2, threads=1) as graph:
        program = PageRank(iterations=iterations)
        graph.run(PageRank(iterations=2))

        def compare(rounds):
            (ours, result), (equal, expected) = race(
                lambda: graph.run(program), lambda: graph.run(program, adaptive=False), rounds=rounds
            )
            np.testing.assert_allclose(answer(result), answer(expected), rtol=1e-9)
            print("moves:", {step: np.round(shares, 2).tolist() for step, shares in result.moves.items()})
            return ours, equal

        slowdown("adaptive placement on equal workers, over none", *compare(3 * rounds), most=1.03)
        with slowed(graph.layout.pid):
            speedup("adaptive placement with one worker at a third of its speed", *compare(rounds), least=1.4)


def estimates(scale=20, iterations=300):
    """Compares estimates with real runs on 1 and 2 workers, and checks how many workers a deadline takes."""
    with vf.from_edges(rmat(scale), directed=False, workers=2, threads=1) as graph:
        program, taken, predicted, answers = PageRank(iterations=iterations), {}, {}, []
        for workers in (1, 2):
            graph.resize(workers)
            tables, seconds = [], []
            for _ in range(3):
                tables.append(graph.estimate(program, workers=[1, 2]).table.seconds)
                [(took, result)] = race(lambda: graph.run(program), rounds=1)
                seconds.append(took)
            taken[workers], predicted[workers] = np.median(seconds), np.median(tables, axis=0)
            answers.append(answer(result))
        for sampled, table in predicted.items():
            for workers, seconds in enumerate(table, 1):
                what, detail = (
                    f"estimate on {sampled} for {workers} workers",
                    f"{seconds:.3g} s for {taken[workers]:.3g} s",
                )
                report(f"percent error of the {what}", 100 * abs(seconds / taken[workers] - 1), detail, most=25)

        # The tight deadline is too short for one worker, even if getting there cost nothing.
        for name, deadline, wanted in (("tight", 0.98 * taken[1], 2), ("loose", 30 + 3 * taken[1], 1)):
            began = time.perf_counter()
            result = graph.run(program, deadline=deadline)
            slowdown(f"a run over its {name} deadline", time.perf_counter() - began, deadline, most=1)
            report("workers that it took", len(graph.layout), least=wanted, most=wanted)
            answers.append(answer(result))
    np.testing.assert_allclose(answers[1:], [answers[0]] * 3, rtol=1e-9)


SUITES = {"partitioners": partitioners, "adaptive": adaptive, "estimates": estimates}
