"""Predicts what a run would cost on each number of workers, from a sample of its first supersteps."""

import math
import sys
import time
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace

import pandas as pd

from vertexflow.api.handle import Handle
from vertexflow.engine.messages.lane_mailboxes import mailbox_bytes
from vertexflow.engine.partition import workload
from vertexflow.engine.run.protocol import RunSpec
from vertexflow.model.program import Program
from vertexflow.model.schema import Schema, parameters_of, read_schema
from vertexflow.model.stats import SuperstepStats
from vertexflow.options import check_count
from vertexflow.runtime import costs
from vertexflow.runtime.driver import Driver, RunRecord
from vertexflow.runtime.forecast import Horizon, horizon
from vertexflow.runtime.resident import Resident

WARM_UP_SUPERSTEPS = 2  # run before the sample, so that compiling and building the plans are not measured
# A sample lasts SAMPLED_SECONDS, as speeds drift over less, but stays within these numbers of supersteps.
SAMPLED_SECONDS = 0.6
FEWEST_SAMPLED_SUPERSTEPS = 12
MOST_SAMPLED_SUPERSTEPS = 64
GUESSED_SUPERSTEPS = 30  # the least that a run is taken to last, where nothing tells

# These come from a resize of R-MAT 19, for one worker. The smaller crew sets the pace of carrying.
CARRY_SECONDS_PER_ARC = 4e-8
BUILD_SECONDS_PER_ARC = 1.8e-7

# Each worker keeps these bytes for each of its own vertices and of its mirrors. They are round allowances for a
# run in memory. engine/run/footprint.py counts the fewer bytes that a run under a budget needs.
GRAPH_BYTES_PER_SLOT = 48
FIELD_BYTES_PER_SLOT = 8  # for each field of the program
MESSAGE_BYTES_PER_SLOT = 26  # for its broadcast, its place in the inbox and the lists of slots
MESSAGE_BYTES = 8  # that one message is taken to have


@dataclass(frozen=True)
class Estimate:
    """Predicts a run: `table` has a row per number of workers.

    `assumed` says where `supersteps` comes from, and is None if that number is known.
    """

    table: pd.DataFrame
    supersteps: int
    assumed: str | None

    def __repr__(self) -> str:
        basis = f", assuming that {self.assumed}" if self.assumed else ""
        return f"{self.supersteps:,} supersteps{basis}\n{self.table.to_string(float_format='{:.3g}'.format)}"


def estimate_run(
    graph: Handle, program: Program, workers: Iterable[int] | int | None, supersteps: int | None
) -> Estimate:
    """Checks the arguments of `Graph.estimate`, and returns the prediction."""
    schema = read_schema(program)
    spec = RunSpec(schema, parameters_of(program, schema))
    counts = None
    if workers is not None:
        counts = [check_count("workers", count) for count in (workers if isinstance(workers, Iterable) else [workers])]
    known = None if supersteps is None else check_count("supersteps", supersteps, least=1)
    return predict(graph, program, spec, workers=counts, limit=known, reaches_limit=known is not None)


def predict(
    graph: Handle,
    program: Program,
    spec: RunSpec,
    *,
    workers: Sequence[int] | None = None,
    limit: int | None = None,
    reaches_limit: bool = False,
    sampled_seconds: float = SAMPLED_SECONDS,
) -> Estimate:
    """Samples a run, and predicts all of it for each number of `workers`, by default for a range of those that fit.

    The run takes at most `limit` supersteps. With `reaches_limit` it takes just so many, unless the sample converges.
    """

    def attempt() -> Estimate:
        most = limit or sys.maxsize
        _run_sample(graph, program, spec, min(WARM_UP_SUPERSTEPS, most), seconds=0)
        record = _run_sample(graph, program, spec, min(MOST_SAMPLED_SUPERSTEPS, most), sampled_seconds)
        end = _predict_end(spec, record, limit, reaches_limit)
        table = _predict_costs(graph, spec.schema, record, workers, end.supersteps)
        return Estimate(table, end.supersteps, end.reason or None)

    return graph.resident.use(attempt)  # after a lost worker, all is measured again


def _run_sample(graph: Handle, program: Program, spec: RunSpec, supersteps: int, seconds: float) -> RunRecord:
    """Runs at most so many supersteps, and stops sooner once the time is up and the sample is long enough."""
    cluster, graph_key = graph.cluster, graph.resident.key
    end = time.perf_counter() + seconds

    def stop_in_time(stats: SuperstepStats) -> None:
        done = stats.superstep + 1
        if done >= FEWEST_SAMPLED_SUPERSTEPS and time.perf_counter() > end:
            driver.stop_after(done)

    # The run itself will warn if it is interpreted.
    driver = Driver(program, replace(spec, watch=(), adaptive=False), supersteps, stop_in_time, warns=False)
    with closing(Resident(cluster, lambda key: driver.drive(cluster, key, graph_key), graph.resident)) as run:
        return run.value


def _predict_end(spec: RunSpec, sample: RunRecord, limit: int | None, reaches_limit: bool) -> Horizon:
    """Returns the number of supersteps of the whole run, with the reason for it unless it is known."""
    sampled = len(sample.stats)
    if sample.converged or sampled == limit:
        return Horizon(sampled, "")
    if limit and reaches_limit:
        return Horizon(limit, "")
    guess = min(max(GUESSED_SUPERSTEPS, 2 * sampled), limit or sys.maxsize)
    return horizon(spec, limit, sample.stats) or Horizon(guess, "it takes so many: the sample gave no sign")


def _predict_costs(
    graph: Handle, schema: Schema, record: RunRecord, workers: Sequence[int] | None, supersteps: int
) -> pd.DataFrame:
    """Returns the table of an `Estimate`, from the record of a sample on the present workers."""
    sizes = graph.cluster.sizes(workers)
    profiles = graph.gather(workload.profile, [size.workers for size in sizes])
    present, *candidates = (
        size._replace(records=sum(profile.records[index] for profile in profiles)) for index, size in enumerate(sizes)
    )
    vertices = graph.facts.num_vertices
    arcs = sum(profile.arcs for profile in profiles)
    setup = record.seconds - sum(step.seconds for step in record.stats)
    sample = costs.Sample(size=present, stats=record.stats, busy=list(record.stats.busy()), setup=setup, arcs=arcs)
    held_bytes = sum(profile.bytes for profile in profiles)
    divisible_bytes = max(0, held_bytes - GRAPH_BYTES_PER_SLOT * sum(profile.slots for profile in profiles))
    rows = {}
    for index, size in enumerate(candidates, 1):
        slots = vertices + round(sum(profile.mirrors[index] for profile in profiles))  # on all workers
        seconds = costs.run_seconds(sample, size, supersteps)
        rows[size.workers] = {
            "seconds": seconds,
            "node_seconds": seconds * size.nodes,
            "bytes": _bytes_for_slots(schema, size, slots) + divisible_bytes // max(1, size.workers),
            "resize_seconds": _resize_seconds(graph, arcs, present, size),
        }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("workers")


def _bytes_for_slots(schema: Schema, size: costs.Size, all_slots: int) -> int:
    """Returns what each worker keeps during a run for its own vertices and mirrors, if all together have so many."""
    workers = max(1, size.workers)
    slots, threads = all_slots // workers, math.ceil(size.cores / workers)
    each = GRAPH_BYTES_PER_SLOT + FIELD_BYTES_PER_SLOT * len(schema.fields) + MESSAGE_BYTES_PER_SLOT
    return slots * each + mailbox_bytes(slots, threads, MESSAGE_BYTES)


def _resize_seconds(graph: Handle, arcs: int, present: costs.Size, size: costs.Size) -> float:
    """Returns the time to start the new workers, carry the graph to them, and build its plans."""
    if size.workers == present.workers:
        return 0.0
    work = arcs + graph.facts.num_vertices
    carrying = CARRY_SECONDS_PER_ARC * work / max(1, min(present.workers, size.workers))
    building = BUILD_SECONDS_PER_ARC * work + costs.PLAN_SECONDS_PER_ARC * arcs
    return graph.cluster.start_seconds + carrying + building / max(1, min(size.workers, size.cores))
