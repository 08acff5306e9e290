"""Tells and changes how a graph is spread over workers: by which partitioner, and over how many."""

import importlib
import numbers
import time
from collections.abc import Callable, Mapping

import pandas as pd

from vertexflow.api.estimate import SAMPLED_SECONDS, predict
from vertexflow.api.handle import Handle
from vertexflow.engine.partition import workload
from vertexflow.engine.run.protocol import RunSpec
from vertexflow.engine.tables import listings
from vertexflow.errors import DeadlineWarning, InputError, warn
from vertexflow.model.partitioner import Partitioner
from vertexflow.model.program import Program
from vertexflow.options import check_count

DEADLINE_MARGIN = 0.15  # the fraction by which a prediction may be short, and the deadline still be met
DEADLINE_PER_SAMPLE = 30  # a deadline is at least this many times the seconds that are set aside for sampling

# The built-in partitioners are written on the public API, which lies above this package. So they are found by name.
_PARTITIONERS = "vertexflow.partitioners"


def named_partitioners() -> Mapping[str, type[Partitioner]]:
    """Returns the built-in partitioners that a name alone chooses."""
    by_name: Mapping[str, type[Partitioner]] = importlib.import_module(_PARTITIONERS).BY_NAME
    return by_name


def find_partitioner(choice: str | Partitioner) -> Partitioner:
    """Returns the partitioner that a name or "column:NAME" stands for, or a `Partitioner` as it is."""
    by_name = named_partitioners()
    if isinstance(choice, Partitioner):
        return choice
    if isinstance(choice, str) and choice.startswith("column:"):
        by_column: Callable[[str], Partitioner] = importlib.import_module(_PARTITIONERS).Column
        return by_column(choice.removeprefix("column:"))
    if not isinstance(choice, str) or choice not in by_name:
        raise InputError(f"partitioner is a vf.Partitioner or one of {', '.join(by_name)}, column:NAME, not {choice!r}")
    return by_name[choice]()


def describe_workers(graph: Handle) -> pd.DataFrame:
    """Returns a row per worker, which says where it is and what it holds."""
    frame = pd.DataFrame(graph.gather(listings.layout_row)).rename_axis("worker")
    frame.insert(0, "node", graph.cluster.nodes)
    return frame


def resize(graph: Handle, workers: int) -> None:
    """Moves all that the graph's workers hold to that many new ones, unless there are so many already."""
    cluster = graph.cluster
    # Inside `use`, lost workers have been replaced, perhaps by fewer.
    if check_count("workers", workers) == graph.resident.use(lambda: cluster.workers):
        return
    held_bytes = sum(profile.bytes for profile in graph.gather(workload.profile, ()))
    cluster.needed_bytes = max(cluster.needed_bytes, held_bytes)
    cluster.resize(workers)
    graph.resident.use(lambda: None)  # which makes sure that the new workers hold the graph


def resize_for_deadline(graph: Handle, program: Program, spec: RunSpec, limit: int | None, deadline: float) -> None:
    """Resizes to the fewest workers that will be done in time, or else to those that will be done first."""
    if isinstance(deadline, bool) or not isinstance(deadline, numbers.Real) or not deadline > 0:
        raise InputError(f"deadline must be a positive number of seconds, not {deadline!r}")
    began = time.perf_counter()
    sampled_seconds = min(SAMPLED_SECONDS, deadline / DEADLINE_PER_SAMPLE)
    estimate = predict(graph, program, spec, limit=limit, sampled_seconds=sampled_seconds)
    remaining = estimate.table.seconds + estimate.table.resize_seconds  # by number of workers
    finish = time.perf_counter() - began + remaining
    in_time = finish.index[finish + DEADLINE_MARGIN * remaining <= deadline]
    if finish.min() > deadline:
        basis = f", assuming that {estimate.assumed}" if estimate.assumed else ""
        warn(
            f"{spec.schema.cls.__name__} is likely to miss its deadline of {deadline:g} s: it should take "
            f"{finish.min():.3g} s at best, with workers={finish.idxmin()}, for {estimate.supersteps:,} supersteps"
            f"{basis}",
            DeadlineWarning,
        )
    resize(graph, int(in_time[0] if len(in_time) else finish.idxmin()))
