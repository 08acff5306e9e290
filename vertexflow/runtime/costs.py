"""The cost model: from a few supersteps on the present workers to a whole run on any number."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from vertexflow.engine.partition.workload import VERTEX_WORK
from vertexflow.model.stats import SuperstepStats

RECORD_WORK = 16  # arcs that could be folded in the time that packing and unpacking one record takes
RECORD_BYTES = 8  # where none were seen
BYTES_PER_SECOND = 1e9  # into one worker
LINE_SECONDS, RAY_SECONDS = 0.0002, 0.002  # of a barrier, for each actor on one node or on several
SKEW = 1.05  # the slowest worker's time over the mean, where there was only one
PLAN_SECONDS_PER_ARC = 2e-8  # as RECORD_WORK, from profiles of PageRank on R-MAT 20 and 22


class Size(NamedTuple):
    """A number of workers, and what it would have."""

    workers: int  # 0 is this process
    nodes: int
    cores: int
    records: float = 0.0  # of a dense broadcast


class Sample(NamedTuple):
    size: Size
    stats: Sequence[SuperstepStats]
    busy: Sequence[Sequence[float]]  # by superstep and worker
    setup: float  # seconds outside the supersteps
    vertices: int
    arcs: int


def run_seconds(sample: Sample, size: Size, supersteps: int) -> float:
    """Those after the sample are taken to be like its second half."""
    steps = [_superstep(sample, size, *seen) for seen in zip(sample.stats, sample.busy, strict=True)]
    later = float(np.median(steps[len(steps) // 2 :]))
    return sample.setup + sum(steps[:supersteps]) + later * max(0, supersteps - len(steps))


def _superstep(sample: Sample, size: Size, stats: SuperstepStats, busy: Sequence[float]) -> float:
    """Compute, which the cores share; traffic, which grows with the workers; and the barrier."""
    seen, mean = sample.size, sum(busy) / len(busy)
    if seen.records:
        records = stats.records_sent * size.records / seen.records
    else:
        records = size.records * min(1, stats.messages / max(1, sample.arcs))
    work = 1 + stats.messages + VERTEX_WORK * stats.active
    skew = 1 if size.workers < 2 else max(busy) / max(mean, 1e-9) if seen.workers > 1 else SKEW
    growth = (work + RECORD_WORK * records) / (work + RECORD_WORK * stats.records_sent)
    compute = mean * skew * growth * seen.cores / size.cores

    waiting = max(0.0, stats.seconds - max(busy))
    sending = min(waiting, stats.bytes_sent / max(1, seen.workers) / BYTES_PER_SECOND)
    if stats.bytes_sent:
        traffic = sending * records / max(1, stats.records_sent) * seen.workers / max(1, size.workers)
    else:
        traffic = records * RECORD_BYTES / max(1, size.workers) / BYTES_PER_SECOND
    if seen.workers:
        barrier = (waiting - sending) * size.workers / seen.workers
    else:
        barrier = waiting + LINE_SECONDS * size.workers
    if size.nodes > seen.nodes == 1:
        barrier = max(barrier, RAY_SECONDS * size.workers)
    return compute + traffic + barrier
