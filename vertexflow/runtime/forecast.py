"""Forecasts how much of a run is still to come. Estimates, the progress display and the balancer all ask here."""

import math
import numbers
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from vertexflow.engine.run.protocol import RunSpec
from vertexflow.model.stats import SuperstepStats

RECENT_SUPERSTEPS = 8  # the median time of these stands for each that is to come
LEAST_SUPERSTEPS = 3  # fewer show neither a steady rate nor a typical time
SHRINKING_BELOW = 0.9  # a frontier counts as shrinking if it is less than this fraction of the one before


class Horizon(NamedTuple):
    """Says where a run is expected to end, and why."""

    supersteps: int  # in all, with those that are done
    reason: str  # the words that follow "assuming that"


def horizon(spec: RunSpec, limit: int | None, stats: Sequence[SuperstepStats]) -> Horizon | None:
    """Returns where a run will end, going by its `iterations` or by a shrinking frontier, or None if neither tells.

    A limit alone tells nothing, as most are far above what a run takes.
    """
    end = _by_iterations(spec) or _by_frontier(stats)
    if end and limit and limit < end.supersteps:
        end = Horizon(limit, "the run stops at max_supersteps")
    return end if end and end.supersteps >= len(stats) else None


def supersteps_left(spec: RunSpec, limit: int | None, stats: Sequence[SuperstepStats]) -> int:
    """Returns how many supersteps are still to come. Where nothing tells, the run is taken to be half done."""
    done = len(stats)
    if end := horizon(spec, limit, stats):
        return end.supersteps - done
    return min(done, limit - done) if limit else done


def seconds_left(spec: RunSpec, limit: int | None, stats: Sequence[SuperstepStats]) -> float | None:
    """Returns how long the rest of a run will take, or None if nothing tells."""
    end = horizon(spec, limit, stats) if len(stats) >= LEAST_SUPERSTEPS else None
    if end is None:
        return None
    return (end.supersteps - len(stats)) * statistics.median(step.seconds for step in stats[-RECENT_SUPERSTEPS:])


def _by_iterations(spec: RunSpec) -> Horizon | None:
    iterations = spec.parameters.get("iterations")
    if not isinstance(iterations, numbers.Integral):
        return None
    supersteps = int(iterations)
    if spec.schema.model == "pregel":
        supersteps += 1  # superstep 0 only sends
    return Horizon(supersteps, f"the program runs for its {iterations} iterations")


def _by_frontier(stats: Sequence[SuperstepStats]) -> Horizon | None:
    """Returns when the frontier would be down to one vertex, if it has shrunk in each of the last two supersteps."""
    if len(stats) < LEAST_SUPERSTEPS:
        return None
    earliest, previous, latest = stats[-3].active, stats[-2].active, stats[-1].active
    has_shrunk_twice = previous < SHRINKING_BELOW * earliest and latest / SHRINKING_BELOW < previous
    if not (has_shrunk_twice and latest > 0):
        return None
    left = math.log(latest) / math.log(previous / latest)
    return Horizon(len(stats) + math.ceil(left), "the frontier keeps shrinking at the same rate")
