"""Measures what checkpoints, saved graphs and a memory budget cost, on R-MAT 22."""

import shutil
import time

import numpy as np
import pandas as pd

import vertexflow as vf
from benchmarks.measure import (
    CORES,
    in_new_process,
    memory,
    race,
    report,
    reset_peak,
    rmat_file,
    scratch,
    slowdown,
    speedup,
)
from benchmarks.pregel import answer
from benchmarks.textbook import PageRank, Search

IN_PROCESS = {"workers": 0, "threads": CORES}


def text_to_result(path, out, small):
    """Returns the peak bytes of a job under a budget, above those held after the same job on the tiny file `small`."""

    def job(path):
        vf.read(path, directed=False, memory="256MB", **IN_PROCESS).run(PageRank()).write(out)

    job(small)
    idle = memory("VmRSS")
    reset_peak()
    job(path)
    return memory("VmHWM") - idle


def storage():
    """Measures opening a saved graph, default checkpoints, and PageRank and BFS under a budget."""
    text, saved, folder = rmat_file(22, ".txt"), scratch() / "saved", scratch() / "checkpoints"

    def first_superstep(graph):
        return graph, graph.run(PageRank(iterations=1))

    began = time.perf_counter()
    graph, expected = first_superstep(vf.read(text, directed=False, **IN_PROCESS))
    from_text = time.perf_counter() - began
    graph.save(saved)
    ((opened, (_, result)),) = race(lambda: first_superstep(vf.load(saved, **IN_PROCESS)), rounds=3)
    np.testing.assert_allclose(answer(result), answer(expected), rtol=1e-9)
    speedup("vf.load and a first superstep, against the text file", opened, from_text, 3)

    # Drift between two long runs would swamp 5%. So within one run, the supersteps that wrote a checkpoint are
    # compared with those that did not.
    writing = []
    watch = lambda stats: writing.append(max((path.name for path in folder.glob("superstep-*")), default=""))  # noqa: E731
    seconds = graph.run(PageRank(iterations=1800), checkpoint=folder, on_superstep=watch).stats["seconds"].to_numpy()
    wrote = np.append(False, np.array(writing[1:]) != np.array(writing[:-1]))
    plain = seconds[~wrote].mean() * len(seconds)
    report(
        "1,800 PageRank iterations with default checkpoints over without",
        seconds.sum() / plain,
        f"{wrote.sum()} written",
        most=1.05,
    )
    assert wrote.any()
    shutil.rmtree(folder)

    out = scratch() / "scores.parquet"
    peak = in_new_process(text_to_result, str(text), str(out), str(rmat_file(10, ".txt")))
    report('peak MB above idle with memory="256MB", text file to result', peak / 1e6, most=256)
    tight = vf.load(saved, memory="256MB", **IN_PROCESS)
    tight.run(PageRank(iterations=1))
    (streamed, result), (held, expected) = race(lambda: tight.run(PageRank()), lambda: graph.run(PageRank()), rounds=3)
    for scores in (answer(result), pd.read_parquet(out)["score"]):
        np.testing.assert_allclose(scores, answer(expected), rtol=1e-9)
    slowdown("PageRank within that budget over in memory", streamed, held, 2)

    grid = vf.datasets.grid(1000, memory="256MB", **IN_PROCESS)
    result = grid.run(Search(source=0))
    np.testing.assert_array_equal(answer(result), np.add.outer(np.arange(1000), np.arange(1000)).ravel())
    read, scan = result.stats["bytes_read"].sum(), 4 * 2 * grid.num_edges
    report(
        "bytes that BFS reads on the grid, over full scans",
        read / (scan * result.supersteps),
        f"{read / 1e6:.0f} MB",
        most=0.1,
    )


SUITES = {"storage": storage}
