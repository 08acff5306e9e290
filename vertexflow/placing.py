"""How many workers a graph should have, and giving it that many."""

import math
import numbers
import sys
import time
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Self

import pandas as pd

from vertexflow.engine.partition import workload
from vertexflow.engine.run.protocol import RunSpec
from vertexflow.errors import DeadlineWarning, InputError, warn
from vertexflow.handle import Handle
from vertexflow.model.program import Program
from vertexflow.model.schema import read_schema
from vertexflow.model.stats import SuperstepStats
from vertexflow.options import check_count
from vertexflow.runtime import costs
from vertexflow.runtime.cluster import Resident
from vertexflow.runtime.driver import Driver, RunRecord
from vertexflow.runtime.forecast import Horizon, horizon

SAMPLED_SUPERSTEPS = range(12, 65)  # the fewest of these that take SAMPLED_SECONDS, as speeds drift
SAMPLED_SECONDS = 0.6
GUESSED_SUPERSTEPS = 30
SAFETY = 1.15  # what a prediction may be short by, and still meet its deadline
GRAPH_BYTES_PER_VERTEX = 48  # on every worker, for every vertex


@dataclass(frozen=True)
class Estimate:
    """`table` has a row per number of workers. `assumed` says where `supersteps` comes from, unless it is known."""

    table: pd.DataFrame
    supersteps: int
    assumed: str | None

    def __repr__(self) -> str:
        basis = f", assuming that {self.assumed}" if self.assumed else ""
        return f"{self.supersteps:,} supersteps{basis}\n{self.table.to_string(float_format='{:.3g}'.format)}"


class Placing(Handle):
    def resize(self, workers: int) -> Self:
        """Moves the graph to that many new actors, or with 0 to this process, and ends the old ones.

        The graphs and results that share its workers move too, unchanged. If one cannot, all stay where they are.
        """
        if check_count("workers", workers, least=0) != self._resident.use(lambda: self._cluster.workers):
            self._cluster.needed_bytes = max(self._cluster.needed_bytes, self._bytes())
            self._cluster.resize(workers)
            self._resident.use(lambda: None)
        return self

    def _bytes(self) -> int:
        return sum(part.bytes for part in self._gather(workload.profile, ()))

    def estimate(
        self, program: Program, workers: Iterable[int] | int | None = None, supersteps: int | None = None
    ) -> Estimate:
        """Runs a few supersteps, and predicts the whole run for each number of `workers`.

        The columns are `seconds` and `node_seconds` of the run, `bytes` on each worker, and the `resize_seconds`
        that it takes to get there. Give `supersteps` if you know how many there will be.
        """
        schema = read_schema(program)
        spec = RunSpec(schema, {parameter.name: vars(program)[parameter.name] for parameter in schema.parameters})
        if workers is not None:
            workers = [check_count("workers", n, 0) for n in (workers if isinstance(workers, Iterable) else [workers])]
        known = None if supersteps is None else check_count("supersteps", supersteps, least=1)
        return self._resident.use(lambda: self._estimate(program, spec, workers, known, known, SAMPLED_SECONDS))

    def _estimate(
        self,
        program: Program,
        spec: RunSpec,
        workers: list[int] | None,
        limit: int | None,
        known: int | None,
        patience: float,
    ) -> Estimate:
        cluster, vertices = self._cluster, self.num_vertices
        self._sample(program, spec, min(2, limit or 2), 0)  # which compiles, and builds the plans
        ending = self._sample(program, spec, min(SAMPLED_SUPERSTEPS[-1], limit or SAMPLED_SUPERSTEPS[-1]), patience)
        sizes = cluster.sizes(workers)
        parts = self._gather(workload.profile, [size.workers for size in sizes])
        present, *sizes = (size._replace(records=sum(p.records[i] for p in parts)) for i, size in enumerate(sizes))
        arcs, setup = sum(part.arcs for part in parts), ending.seconds - sum(step.seconds for step in ending.stats)
        sample = costs.Sample(present, ending.stats, ending.busy, setup, vertices, arcs)

        if ending.converged or known or len(ending.stats) == limit:
            end = Horizon(len(ending.stats) if ending.converged else known or len(ending.stats), "")
        else:
            guess = min(max(GUESSED_SUPERSTEPS, 2 * len(ending.stats)), limit or sys.maxsize)
            end = horizon(spec, limit, ending.stats) or Horizon(guess, "it takes so many: the sample gave no sign")
        spread = max(0, sum(part.bytes for part in parts) - len(parts) * GRAPH_BYTES_PER_VERTEX * vertices)
        rows = {}
        for size in sizes:
            count, seconds = max(1, size.workers), costs.run_seconds(sample, size, end.supersteps)
            mailboxes = 2 + math.ceil(size.cores / count)
            shared = vertices * (GRAPH_BYTES_PER_VERTEX + 8 * len(spec.schema.fields) + 13 * mailboxes)
            reload = self._resident.seconds * max(1, present.cores / size.cores)
            moving = cluster.start_seconds + reload + costs.PLAN_SECONDS_PER_ARC * arcs / count
            rows[size.workers] = {
                "seconds": seconds,
                "node_seconds": seconds * size.nodes,
                "bytes": shared + spread // count,
                "resize_seconds": 0.0 if size.workers == present.workers else moving,
            }
        table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("workers")
        return Estimate(table, end.supersteps, end.reason or None)

    def _sample(self, program: Program, spec: RunSpec, supersteps: int, seconds: float) -> RunRecord:
        cluster, graph, end = self._cluster, self._resident, time.perf_counter() + seconds

        def stop_in_time(stats: SuperstepStats) -> None:
            if stats.superstep + 1 in SAMPLED_SUPERSTEPS and time.perf_counter() > end:
                driver.limit = stats.superstep + 1

        driver = Driver(program, replace(spec, watch=(), adaptive=False), supersteps, stop_in_time)
        driver.warned = True  # the run itself will say if it is interpreted
        with closing(Resident(cluster, lambda key: driver.drive(cluster, key, graph.key), graph)) as run:
            return run.value

    def _fit_deadline(self, program: Program, spec: RunSpec, limit: int | None, deadline: float) -> None:
        """Resizes to the fewest workers that will be done in time, or else to those that will be done first."""
        if isinstance(deadline, bool) or not isinstance(deadline, numbers.Real) or not deadline > 0:
            raise InputError(f"deadline must be a positive number of seconds, not {deadline!r}")
        began = time.perf_counter()
        patience = min(SAMPLED_SECONDS, deadline / 30)
        estimate = self._resident.use(lambda: self._estimate(program, spec, None, limit, None, patience))
        table = estimate.table
        finish = time.perf_counter() - began + table.seconds + table.resize_seconds
        in_time = finish.index[finish + (SAFETY - 1) * (table.seconds + table.resize_seconds) <= deadline]
        if finish.min() > deadline:
            warn(
                f"{spec.schema.cls.__name__} is likely to miss its deadline of {deadline:g} s: it should take "
                f"{finish.min():.3g} s at best, with workers={finish.idxmin()}, for {estimate.supersteps:,} supersteps"
                + (f", assuming that {estimate.assumed}" if estimate.assumed else ""),
                DeadlineWarning,
            )
        self.resize(int(in_time[0] if len(in_time) else finish.idxmin()))
