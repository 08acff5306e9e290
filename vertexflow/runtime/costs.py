"""Predicts the time of a whole run on any number of workers, from a few supersteps on the present ones."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from vertexflow.engine.partition.adjacency import VERTEX_WORK
from vertexflow.model.stats import SuperstepStats

# These two come from profiles of PageRank on R-MAT 20 and 22.
RECORD_WORK = 16  # how many arcs could be folded in the time that it takes to pack and unpack one record
PLAN_SECONDS_PER_ARC = 2e-8

# These stand in for what a sample could not show.
RECORD_BYTES = 8
BYTES_PER_SECOND = 1e9  # into one worker
BARRIER_SECONDS_ON_ONE_NODE = 0.0002  # for each actor
NETWORK_SECONDS = 0.0005  # how much longer a barrier takes between nodes: a round trip in a data centre
SKEW = 1.05  # the slowest worker's time over the mean

TINY_SECONDS = 1e-9  # is the least for a time that serves as a divisor


class Size(NamedTuple):
    """Describes a number of workers by the nodes, the cores and the traffic that they would have."""

    workers: int  # 0 is this process
    nodes: int
    cores: int
    records: float = 0.0  # how many would go between the workers if every vertex broadcast


class Sample(NamedTuple):
    """Holds what was measured in the first supersteps of a run."""

    size: Size
    stats: Sequence[SuperstepStats]
    busy: Sequence[Sequence[float]]  # the seconds at work, by superstep and worker
    setup: float  # the seconds outside the supersteps
    arcs: int


def run_seconds(sample: Sample, size: Size, supersteps: int) -> float:
    """Returns the time of a run of so many supersteps. Those after the sample are taken to be like its second half."""
    sampled = [
        _superstep_seconds(sample, size, stats, busy) for stats, busy in zip(sample.stats, sample.busy, strict=True)
    ]
    later = float(np.median(sampled[len(sampled) // 2 :]))
    return sample.setup + sum(sampled[:supersteps]) + later * max(0, supersteps - len(sampled))


def _superstep_seconds(sample: Sample, size: Size, stats: SuperstepStats, busy: Sequence[float]) -> float:
    """Returns the time that a sampled superstep would take at another size: for computing, traffic and the barrier."""
    seen = sample.size
    records = _records_sent(sample, size, stats)
    waiting = max(0.0, stats.seconds - max(busy))
    sending = min(waiting, stats.bytes_sent / max(1, seen.workers) / BYTES_PER_SECOND)
    if stats.bytes_sent:
        traffic = sending * records / max(1, stats.records_sent) * seen.workers / max(1, size.workers)
    else:
        traffic = records * RECORD_BYTES / max(1, size.workers) / BYTES_PER_SECOND
    compute = _compute_seconds(seen, size, stats, busy, records)
    return compute + traffic + _barrier_seconds(seen, size, waiting - sending)


def _records_sent(sample: Sample, size: Size, stats: SuperstepStats) -> float:
    """Returns how many records a sampled superstep would send between the workers at another size."""
    if sample.size.records:
        return stats.records_sent * size.records / sample.size.records
    return size.records * min(1, stats.messages / max(1, sample.arcs))


def _compute_seconds(seen: Size, size: Size, stats: SuperstepStats, busy: Sequence[float], records: float) -> float:
    """Returns the slowest worker's time at work. The cores share the work, and each record adds to it."""
    mean = sum(busy) / len(busy)
    if size.workers < 2:
        skew = 1.0
    elif seen.workers > 1:
        skew = max(busy) / max(mean, TINY_SECONDS)
    else:
        skew = SKEW
    work = 1 + stats.messages + VERTEX_WORK * stats.active
    growth = (work + RECORD_WORK * records) / (work + RECORD_WORK * stats.records_sent)
    return mean * skew * growth * seen.cores / size.cores


def _barrier_seconds(seen: Size, size: Size, seen_seconds: float) -> float:
    """Returns the time of a barrier, which grows with the workers, given what it took in the sample."""
    if seen.workers:
        seconds = seen_seconds * size.workers / seen.workers
    else:
        seconds = seen_seconds + BARRIER_SECONDS_ON_ONE_NODE * size.workers
    if seen.nodes == 1 and size.nodes > 1:
        seconds += NETWORK_SECONDS
    return seconds
