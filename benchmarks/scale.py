"""Times a whole job on a large graph, and measures how much of the memory's bandwidth PageRank uses."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

import vertexflow as vf
from benchmarks.measure import CORES, in_new_process, memory, race, report, rmat_file, scratch
from benchmarks.textbook import PageRank

# The fewest bytes that an iteration of PageRank must move to or from memory, for each arc and each vertex.
TRAFFIC_PER_ARC = 2  # the sender's position in a tile
TRAFFIC_PER_VERTEX = 46  # a value, a total and a status, each written and read; a score written; a degree read


def write_text(scale, path):
    """Writes R-MAT as text, and returns its number of edges."""
    table = pa.Table.from_pandas(vf.datasets.rmat_edges(scale))
    csv.write_csv(table, path, csv.WriteOptions(include_header=False, delimiter=" "))
    return len(table)


def text_to_result(path, out):
    """Reads, runs and writes. Returns the seconds of those three, an iteration's seconds, and the peak bytes."""
    times = [time.perf_counter()]
    graph = vf.read(path, directed=False, workers=0, threads=CORES)
    times.append(time.perf_counter())
    result = graph.run(PageRank())
    times.append(time.perf_counter())
    result.write(out)
    times.append(time.perf_counter())
    return np.diff(times).tolist(), float(result.stats.seconds.median()), memory("VmHWM")


def greatest_error(path, out):
    """Returns the greatest relative error of the scores in `out`, against 20 iterations in SciPy on the same file."""
    from scipy.sparse import coo_array

    types = csv.ConvertOptions(column_types=dict.fromkeys("ab", pa.int32()), include_columns=["a", "b"])
    table = csv.read_csv(path, csv.ReadOptions(column_names=["a", "b", "w"]), csv.ParseOptions(delimiter=" "), types)
    found = pd.read_parquet(out)["score"].to_numpy()
    size = len(found)
    links = coo_array((np.ones(len(table)), (table["a"].to_numpy(), table["b"].to_numpy())), (size, size))
    del table
    links = links.tocsr()

    def spread(values):
        with ThreadPoolExecutor(2) as pool:
            return sum(pool.map(lambda matrix: matrix @ values, (links, links.T)))

    degrees, scores = spread(np.ones(size)), np.full(size, 1 / size)
    for _ in range(20):
        scores = 0.15 / size + 0.85 * spread(scores / degrees)
    return float(np.abs(found / scores - 1).max())


def whole_job(scale=24):
    """Times the way from a text file to a file of scores. It needs about 6 GB of disk and 12 GB of memory."""
    path, out = scratch() / "large.txt", str(scratch() / "large.parquet")
    edges = in_new_process(write_text, scale, str(path))
    in_new_process(text_to_result, str(rmat_file(18, ".txt")), out)  # compiles, before the timed run
    (reading, running, writing), iteration, peak = in_new_process(text_to_result, str(path), out)
    assert in_new_process(greatest_error, str(path), out) < 1e-9
    detail = f"read {reading:.3g} s, run {running:.3g} s at {iteration:.3g} s an iteration, write {writing:.3g} s"
    what = f"R-MAT {scale}, {edges / 1e6:.0f} million edges in {path.stat().st_size / 1e9:.1f} GB of text"
    report(f"seconds for {what}", reading + running + writing, detail)
    report("its peak memory, GB", peak / 1e9)
    path.unlink()


def bandwidth(scale=22):
    """Reports the bytes that PageRank must move each second, as a share of what threads can read in that time."""
    graph = vf.read(rmat_file(scale, ".parquet"), directed=False, workers=0, threads=CORES)
    parts = np.array_split(np.ones(2**28, np.int64), CORES)
    graph.run(PageRank(iterations=1))
    with ThreadPoolExecutor(CORES) as pool:
        (_, result), (seconds, _) = race(lambda: graph.run(PageRank()), lambda: list(pool.map(np.max, parts)))
    limit = sum(part.nbytes for part in parts) / seconds
    traffic = 2 * TRAFFIC_PER_ARC * graph.num_edges + TRAFFIC_PER_VERTEX * graph.num_vertices
    used = traffic / result.stats.seconds.median()
    detail = f"{used / 1e9:.3g} GB/s of {limit / 1e9:.3g} GB/s"
    report(f"PageRank's least traffic on R-MAT {scale}, over the bandwidth of reading", used / limit, detail)


SUITES = {"bandwidth": bandwidth, "large": whole_job}
