"""How much of a run is still to come. Estimates, the progress display and the balancer all ask here."""

import math
import numbers
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from vertexflow.engine.run.protocol import RunSpec
from vertexflow.model.stats import SuperstepStats

RECENT = 8  # supersteps that stand for those to come


class Horizon(NamedTuple):
    supersteps: int  # in all
    reason: str


def horizon(spec: RunSpec, limit: int | None, stats: Sequence[SuperstepStats]) -> Horizon | None:
    """None where nothing tells. A limit alone does not: most are far above what a run takes."""
    iterations, found = spec.parameters.get("iterations"), None
    if isinstance(iterations, numbers.Integral):
        count = int(iterations) + (spec.schema.model == "pregel")  # which spends superstep 0 on sending
        found = Horizon(count, f"the program runs for its {iterations} iterations")
    elif len(stats) >= 3 and 0.9 * stats[-3].active > stats[-2].active > stats[-1].active / 0.9 > 0:
        left = math.log(stats[-1].active) / math.log(stats[-2].active / stats[-1].active)
        found = Horizon(len(stats) + math.ceil(left), "the frontier keeps shrinking at the same rate")
    if found and limit and limit < found.supersteps:
        found = Horizon(limit, "the run stops at max_supersteps")
    return found if found and found.supersteps >= len(stats) else None


def seconds_left(spec: RunSpec, limit: int | None, stats: Sequence[SuperstepStats]) -> float | None:
    end = horizon(spec, limit, stats) if len(stats) >= 3 else None
    return end and (end.supersteps - len(stats)) * statistics.median(step.seconds for step in stats[-RECENT:])
