"""Drives a run: starts the workers' job, and decides at each barrier what they do next."""

import functools
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from vertexflow.compiler.failures import with_source
from vertexflow.engine.run.clock import NEVER
from vertexflow.engine.run.job import run_program
from vertexflow.engine.run.protocol import (
    MOST_SPANNED,
    CheckpointReport,
    Command,
    FinalReport,
    InitReport,
    MoveReport,
    ReadyReport,
    RunSpec,
    SpanReport,
    SuperstepReport,
)
from vertexflow.engine.run.snapshots import Resumption
from vertexflow.engine.shelf import Shelf
from vertexflow.errors import CompileWarning, Error, InputError, ProgramError, warn
from vertexflow.model.hashing import stable_hashing
from vertexflow.model.program import Program
from vertexflow.model.stats import SuperstepStats
from vertexflow.runtime import forecast
from vertexflow.runtime.aggregates import Aggregators
from vertexflow.runtime.balancer import Balancer
from vertexflow.runtime.checkpoints import Checkpoints, DriverState
from vertexflow.runtime.cluster import Cluster, NodeLeaving
from vertexflow.runtime.crew import StoredLost, WorkerLost
from vertexflow.runtime.history import History
from vertexflow.runtime.master import Decision, Master, copy_program, used_parameters
from vertexflow.runtime.restart_points import RestartPoint, from_checkpoint, put_aside
from vertexflow.runtime.shipping import Shipped, by_value
from vertexflow.storage.archive import Archive, Damaged, Draft

FORECAST_SECONDS = 0.05  # how long a forecast is reused, as making one costs as much as a small superstep

_NO_DECISION = Decision()


class RunRecord(NamedTuple):
    """Holds the driver's account of a run."""

    stats: History
    aggregates: dict[str, Any]  # each aggregator's last value
    converged: bool
    compiled: bool
    watched: list[dict[str, Any]]  # the rows that were recorded of the watched vertices
    resumed_from: int | None  # the superstep of the checkpoint that the run went on from
    seconds: float
    node_seconds: float  # this includes the attempts that were lost
    moves: dict[int, list[float]]  # the workers' new shares, by the first superstep that had them
    losses: list[int]  # the supersteps in which workers were lost


@dataclass
class _Attempt:
    """Holds the state of one try at a run, from its start or a checkpoint. It is dropped if a worker is lost."""

    cluster: Cluster
    graph_key: int
    aggregators: Aggregators
    master: Master | None
    stats: History
    resumed_from: int | None  # as in `RunRecord`
    balancer: Balancer | None = None  # there is one while work may move between the workers
    moves: dict[int, list[float]] = field(default_factory=dict)
    is_ready: bool = False  # whether the workers have compiled the program
    compiled: bool = False
    halted: bool = False  # by `master`
    suspended: bool = False  # whether the workers were told to end with a snapshot, as a node is draining
    superstep_began: float = 0.0  # by `time.perf_counter`

    def record_span(self, span: SpanReport) -> None:
        """Adds the supersteps that a lone worker has run by itself."""
        self.stats.add_span(span)
        self.superstep_began += span.seconds
        self.aggregators.totals = span.totals

    def record_superstep(self, total: SuperstepReport, reports: Sequence[SuperstepReport]) -> SuperstepStats:
        """Adds a superstep's counts, times and aggregates, and returns its statistics."""
        now = time.perf_counter()
        stats = SuperstepStats(
            superstep=len(self.stats),
            active=total.active,
            messages=total.messages,
            seconds=now - self.superstep_began,
            records_sent=total.records_sent,
            bytes_sent=total.bytes_sent,
            bytes_read=total.bytes_read,
        )
        self.stats.add(stats, [report.seconds - (report.span.seconds if report.span else 0) for report in reports])
        self.superstep_began = now
        if self.aggregators.totals:
            self.aggregators.combine([report.parts for report in reports], stats.superstep)
        return stats

    def run_master(self, superstep: int, total: SuperstepReport) -> Decision:
        """Runs the program's `master`, if it has one, and returns its decision ready to be sent to the workers."""
        if not self.master:
            return _NO_DECISION
        vertices, edges = total.sizes
        value_of = functools.partial(self.aggregators.value_of, keyed=total.keyed)
        decision = self.master.run(
            value_of, superstep=superstep, virtual_time=total.virtual_time, num_vertices=vertices, num_edges=edges
        )
        self.halted = decision.halt
        if decision.parameters:
            return decision._replace(parameters=self.cluster.ship(decision.parameters))
        return decision

    def state(self) -> DriverState:
        """Returns what a checkpoint must hold for another attempt to go on from here."""
        master = self.master.state() if self.master else None
        return DriverState(
            stats=list(self.stats), busy=list(self.stats.busy()), totals=self.aggregators.totals, master=master
        )


class Driver:
    """Drives one run of a program. After a worker is lost, `drive` is called again and makes another attempt."""

    def __init__(
        self,
        program: Program,
        spec: RunSpec,
        max_supersteps: int | None,
        on_superstep: Callable[[SuperstepStats], object] | None,
        *,
        checkpoints: Checkpoints | None = None,
        on_progress: Callable[[SuperstepStats], object] | None = None,
        shelf: Shelf | None = None,
        warns: bool = True,
    ) -> None:
        self._limit = max_supersteps
        self._checkpoints, self._shelf = checkpoints, shelf
        self._on_progress = on_progress  # which, unlike `on_superstep`, need not hear of every superstep
        self._warns = warns  # whether the user is yet to be told if the program runs interpreted
        self._program, self._spec, self._on_superstep = program, spec, on_superstep
        self._shipped: RunSpec | Shipped[RunSpec] = spec  # once it has gone to actors, it stays as it was then
        self._attempt: _Attempt | None = None
        self._suspension: RestartPoint | None = None  # until the next attempt
        self._announced = 0  # how many supersteps `on_superstep` has been told of, in any attempt
        self._node_seconds = 0.0
        self._losses: list[int] = []
        self._forecast_made = 0.0  # by `time.perf_counter`
        self._seconds_left: float | None = None

    @property
    def superstep(self) -> int | None:
        """The superstep after the last that the workers have reported, or None while they get ready."""
        attempt = self._attempt
        return len(attempt.stats) if attempt and attempt.is_ready else None

    def stop_after(self, supersteps: int) -> None:
        """Lowers the limit, so that `on_superstep` can end the run early."""
        self._limit = supersteps

    def drive(self, cluster: Cluster, key: int, graph_key: int) -> RunRecord:
        """Runs the program on a graph, and leaves each worker's part of the result under `key`.

        It goes on from where it was suspended, or from the latest checkpoint that is whole, or else from the beginning.
        """
        suspension, self._suspension = self._suspension, None
        if suspension:
            with suppress(StoredLost):  # the node has gone too soon
                return self._drive_from(suspension, cluster, key, graph_key)
        if self._checkpoints:
            for archive in self._checkpoints.candidates(cluster, graph_key, self._limit):
                try:
                    return self._drive_from(self._read(archive), cluster, key, graph_key)
                except Damaged as damage:
                    self._checkpoints.warn_of(damage)
        return self._drive_from(None, cluster, key, graph_key)

    def seconds_left(self) -> float | None:
        """Returns a forecast of the time that the run will still take, or None if nothing tells."""
        attempt = self._attempt
        if attempt and attempt.superstep_began - self._forecast_made > FORECAST_SECONDS:
            self._forecast_made = attempt.superstep_began
            self._seconds_left = forecast.seconds_left(self._spec, self._limit, attempt.stats)
        return self._seconds_left

    def detach(self) -> None:
        """Lets go of the caller's callback and checkpoint folder, which a later replay must not touch."""
        self._checkpoints = self._on_superstep = self._on_progress = self._attempt = self._shelf = None

    # One attempt

    def _drive_from(self, point: RestartPoint | None, cluster: Cluster, key: int, graph_key: int) -> RunRecord:
        """Makes one attempt at the run, from a barrier or the beginning. Raises `NodeLeaving` if it is suspended."""
        schema = self._spec.schema
        state = point.state if point else DriverState(stats=[], busy=[], totals={}, master=None)
        used = used_parameters(schema)
        program = self._program_for_master(used) if schema.method("master") else None
        attempt = self._attempt = _Attempt(
            cluster=cluster,
            graph_key=graph_key,
            aggregators=Aggregators(schema.aggregates, restored=state.totals),
            master=None if program is None else Master(program, schema, used),
            stats=History(state.stats, state.busy),
            resumed_from=point.checkpoint if point else None,
        )
        began, resumption = time.perf_counter(), None
        if point:
            parameters = attempt.master.restore(state.master or {}) if attempt.master else {}
            totals = attempt.aggregators.totals
            resumption = Resumption(len(attempt.stats), cluster.ship(totals), cluster.ship(parameters), point.readers)
        self._shipped = cluster.ship(self._shipped)
        barrier = functools.partial(self._barrier, attempt)
        try:
            with stable_hashing(program):
                reports = cluster.run(
                    run_program, key, graph_key, self._shipped, resumption, self._shelf, barrier=barrier
                )
            if attempt.suspended:
                self._suspension = RestartPoint(attempt.state(), put_aside(cluster, key), attempt.resumed_from)
        except Error as error:
            if isinstance(error, ProgramError | InputError):
                error.args = (with_source(str(error)),)
            if isinstance(error, WorkerLost):
                self._losses.append(len(attempt.stats))
            # A state that cannot be put aside, such as a field that cannot be pickled, is made again as after a loss.
            if isinstance(error, WorkerLost) or not attempt.suspended:
                raise
        finally:
            seconds = time.perf_counter() - began
            self._node_seconds += seconds * len(set(cluster.nodes))
        if attempt.suspended:
            raise NodeLeaving
        if attempt.balancer and attempt.balancer.speeds:
            cluster.note_speeds(attempt.balancer.speeds)
        return self._record(attempt, [report for report in reports if report], seconds)

    def _read(self, checkpoint: Archive) -> RestartPoint:
        """Returns the point at which a checkpoint was written, with values of this process's classes."""
        # Pickling the spec makes the user's classes known by name. In this process it need not be fit to send.
        with suppress(ProgramError):
            by_value(self._spec)
        return from_checkpoint(checkpoint)

    def _program_for_master(self, used: set[str]) -> Program:
        """Returns a copy of the user's program. For a replay, it has the globals and parameters of the first call."""
        if not isinstance(self._shipped, Shipped):
            return copy_program(self._program, self._spec.schema, used)
        spec = self._shipped.open()
        program: Program = object.__new__(spec.schema.cls)
        vars(program).update(vars(self._program) | spec.parameters)
        return program

    def _record(self, attempt: _Attempt, reports: Sequence[FinalReport], seconds: float) -> RunRecord:
        return RunRecord(
            stats=attempt.stats,
            aggregates=attempt.aggregators.values(reports[0].keyed),
            converged=attempt.halted or not any(report.unfinished for report in reports),
            compiled=attempt.compiled,
            watched=[row for report in reports for row in report.watched],
            resumed_from=attempt.resumed_from,
            seconds=seconds,
            node_seconds=self._node_seconds,
            moves=attempt.moves,
            losses=list(self._losses),
        )

    # Barriers

    def _barrier(self, attempt: _Attempt, reports: Sequence[Any]) -> Command | None:
        """Takes the workers' reports of a round, which are all of one type, and returns the command if one is due."""
        first = reports[0]
        if isinstance(first, SuperstepReport):
            return self._after_superstep(attempt, reports)
        if isinstance(first, InitReport):
            attempt.aggregators.combine([report.parts for report in reports], len(attempt.stats) - 1)
            return Command(stop=False, totals=attempt.aggregators.totals)
        if isinstance(first, ReadyReport):
            self._when_ready(attempt, reports)
        elif isinstance(first, MoveReport) and attempt.balancer:
            shares = attempt.moves[len(attempt.stats)] = [report.share for report in reports]
            attempt.balancer.begin(shares)
        elif isinstance(first, CheckpointReport) and self._checkpoints:
            self._checkpoints.commit([report.tables for report in reports], attempt.state())
        return None

    def _after_superstep(self, attempt: _Attempt, reports: Sequence[SuperstepReport]) -> Command:
        """Records a superstep, and decides whether the workers stop, write a checkpoint, move work or leave."""
        total = functools.reduce(SuperstepReport.plus, reports)
        if total.span:
            attempt.record_span(total.span)
        has_alarm = total.next_alarm != NEVER
        until_alarm = total.next_alarm - total.virtual_time if has_alarm else 0
        if attempt.stats and not total.active:  # the last messages or alarms were all for retired vertices
            return Command(stop=not has_alarm, totals=None, span=self._span_to_grant(attempt), skip=until_alarm)
        stats = attempt.record_superstep(total, reports)
        decision = attempt.run_master(stats.superstep, total)
        self._announce(attempt, stats)
        has_work = decision.wake_all or total.messages or total.staying
        stop = decision.halt or not (has_work or has_alarm) or len(attempt.stats) == self._limit
        attempt.suspended = not stop and attempt.cluster.is_leaving()
        return Command(
            stop=stop,
            totals=attempt.aggregators.totals,
            parameters=decision.parameters,
            wake_all=decision.wake_all,
            mutate=total.mutated,
            checkpoint=None if stop else self._begin_checkpoint_if_due(attempt, total),
            seconds_to_even_out=self._move_if_worthwhile(attempt, total, reports),
            span=self._span_to_grant(attempt),
            suspend=attempt.suspended,
            skip=0 if has_work else max(until_alarm - 1, 0),
        )

    def _when_ready(self, attempt: _Attempt, reports: Sequence[ReadyReport]) -> None:
        """Notes how the workers will run the program, and starts the clock of the first superstep."""
        refusal = reports[0].refusal
        attempt.is_ready = True
        attempt.compiled = self._spec.compile is not False and not refusal
        if refusal and self._warns:
            self._warns = False
            name = self._spec.schema.cls.__name__
            warn(f"{name} runs interpreted, which is far slower: {with_source(refusal)}", CompileWarning)
        attempt.superstep_began = time.perf_counter()
        # Either all workers give their sizes, or none does.
        if sizes := [report.sizes_for_moves for report in reports if report.sizes_for_moves]:
            _, vertices = sizes[0]
            attempt.balancer = Balancer([arcs for arcs, _ in sizes], vertices)

    def _announce(self, attempt: _Attempt, stats: SuperstepStats) -> None:
        """Tells the cluster and the caller of a superstep, unless an earlier attempt has got that far."""
        if stats.superstep >= self._announced:
            self._announced = stats.superstep + 1
            attempt.cluster.note_progress()
            if self._on_progress:
                self._on_progress(stats)
            if self._on_superstep:
                self._on_superstep(stats)

    def _span_to_grant(self, attempt: _Attempt) -> int:
        """Returns how many supersteps need nothing of the driver, before the next that it must hear of."""
        if attempt.master or self._on_superstep or self._checkpoints:
            return 0
        return MOST_SPANNED if self._limit is None else min(MOST_SPANNED, self._limit - len(attempt.stats) - 1)

    def _begin_checkpoint_if_due(self, attempt: _Attempt, total: SuperstepReport) -> Draft | None:
        """Returns the draft that the workers are to write their tables to, if it is time for a checkpoint."""
        if not self._checkpoints:
            return None
        superstep = len(attempt.stats)
        vertices, edges = total.sizes
        if not self._checkpoints.is_due(superstep, vertices=vertices, edges=edges, workers=attempt.cluster.size):
            return None
        return self._checkpoints.begin(superstep, attempt.cluster, attempt.graph_key)

    def _move_if_worthwhile(
        self, attempt: _Attempt, total: SuperstepReport, reports: Sequence[SuperstepReport]
    ) -> list[float] | None:
        """Returns each worker's seconds for a superstep, if the workers are to even those out by moving work."""
        if total.mutated:
            attempt.balancer = None  # a move would copy the graph as it was loaded
        if not attempt.balancer:
            return None
        left = forecast.supersteps_left(self._spec, self._limit, attempt.stats)
        return attempt.balancer.judge(
            total.active, attempt.stats[-1].seconds, [report.seconds for report in reports], left
        )
