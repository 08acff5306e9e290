"""Measures what the loss of one worker of 8 costs, on R-MAT 20: the bytes that are read again, and the time."""

import os
import signal
import time
import warnings

import numpy as np
import psutil

import vertexflow as vf
from benchmarks.measure import report, rmat_file, scratch, speedup
from benchmarks.pregel import answer
from benchmarks.textbook import PageRank

WORKERS = {"workers": 8, "threads": 1}
VICTIM = 3
ITERATIONS, LOST_IN, CHECKPOINT_EVERY = 6, 4, 3
ABOUT_AN_EIGHTH = 0.15


def evict(folder):
    """Drops a folder's files from the page cache, so that whatever is read of them counts as read from the disk."""
    os.sync()
    for path in filter(os.path.isfile, folder.rglob("*")):
        with open(path, "rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def size_of(folder):
    return sum(path.stat().st_size for path in folder.rglob("*.arrow"))


def bytes_read(pids):
    return {pid: psutil.Process(pid).io_counters().read_bytes for pid in pids}


def lose_a_worker(graph, expected, watched=None, **options):
    """Kills a worker in a run. Returns the seconds to the next superstep, and the share of `watched` that was read."""
    pids, times, before, size = graph.layout["pid"].tolist(), [], {}, [1]

    def strike(stats):
        if stats.superstep == LOST_IN:
            if watched:
                evict(watched)
                size[0] = size_of(watched)
            before.update(bytes_read(pids))
            os.kill(pids[VICTIM], signal.SIGKILL)
        times.append(time.perf_counter())

    with warnings.catch_warnings(action="ignore", category=vf.RecoveryWarning):
        result = graph.run(PageRank(iterations=ITERATIONS), on_superstep=strike, **options)
    read = sum(count - before.get(pid, 0) for pid, count in bytes_read(graph.layout["pid"].tolist()).items())
    np.testing.assert_allclose(answer(result), expected, rtol=1e-9)
    return times[LOST_IN + 1] - times[LOST_IN], read / size[0]


def recovery():
    """Measures a loss where the graph was read from text, where it was loaded as saved, and with checkpoints."""
    text, saved, folder = rmat_file(20, ".txt"), scratch() / "saved-by-8", scratch() / "checkpoints-of-8"
    with vf.read(text, directed=False, **WORKERS) as graph:
        expected = answer(graph.run(PageRank(iterations=ITERATIONS)))
        from_text, _ = lose_a_worker(graph, expected)
        options = {"checkpoint": folder, "checkpoint_every": CHECKPOINT_EVERY}
        seconds, share = lose_a_worker(graph, expected, folder / "graph-parts", **options)
        report("share of the graph's bytes read again, with checkpoints", share, most=ABOUT_AN_EIGHTH)
        speedup("that recovery, against one from the text file", seconds, from_text)
        graph.save(saved)
    with vf.load(saved, **WORKERS) as graph:
        seconds, share = lose_a_worker(graph, expected, saved)
    report("share of the graph's bytes read again, after vf.load", share, most=ABOUT_AN_EIGHTH)
    speedup("that recovery, against one from the text file", seconds, from_text)


SUITES = {"recovery": recovery}
