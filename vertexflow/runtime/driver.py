"""The driver's side of a run: the barrier after each superstep."""

import functools
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from vertexflow.compiler.failures import with_source
from vertexflow.engine import classes
from vertexflow.engine.pickled import python_values
from vertexflow.engine.run import faults
from vertexflow.engine.run.job import run_program
from vertexflow.engine.run.protocol import Command, InitReport, MoveReport, ReadyReport, RunSpec, SuperstepReport
from vertexflow.engine.run.snapshots import Resumption
from vertexflow.errors import CompileWarning, InputError, ProgramError, warn
from vertexflow.model.hashing import stable_hashing
from vertexflow.model.kinds import Record, Scalar, from_python
from vertexflow.model.schema import Aggregate
from vertexflow.model.stats import SuperstepStats
from vertexflow.runtime import forecast
from vertexflow.runtime.balancer import Balancer
from vertexflow.runtime.checkpoints import Checkpoints, driver_state
from vertexflow.runtime.cluster import Cluster
from vertexflow.runtime.master import Master, copied
from vertexflow.runtime.shipping import Shipped, by_value
from vertexflow.storage.archive import Archive, Damaged


class RunRecord(NamedTuple):
    """How a run went."""

    stats: list[SuperstepStats]
    busy: list[list[float]]  # seconds, by superstep and worker
    aggregates: dict[str, Any]
    converged: bool
    compiled: bool
    watched: list[dict[str, Any]]
    resumed_from: int | None
    seconds: float
    node_seconds: float  # with the attempts that were lost
    moves: dict[int, list[float]]  # the workers' new shares, by the first superstep that had them


class Driver:
    """One run. `drive` is called again after a lost worker, and replays it."""

    def __init__(
        self,
        program: Any,
        spec: RunSpec,
        max_supersteps: int | None,
        on_superstep: Callable[[SuperstepStats], object] | None,
        *,
        checkpoints: Checkpoints | None = None,
    ) -> None:
        self._spec, self.limit, self._on_superstep = spec, max_supersteps, on_superstep
        self._schema = spec.schema
        self._program = program
        self._shipped: RunSpec | None = None  # as it was at the call, once it has gone to actors
        self._master: Master | None = None
        self._reached = 0  # supersteps that the caller has been told of
        self.warned = False
        self._node_seconds = 0.0
        self._foreseen: tuple[float, float | None] = (0.0, None)  # when, and the seconds that were left
        self.checkpoints = checkpoints

    def drive(self, cluster: Cluster, key: int, graph: int) -> RunRecord:
        """From the latest checkpoint that is whole, or else from the beginning."""
        self._cluster = cluster
        if self.checkpoints:
            for archive in self.checkpoints.candidates(cluster, graph, self.limit):
                try:
                    return self._drive_from(archive, key, graph)
                except Damaged as damage:
                    self.checkpoints.skip(damage)
        return self._drive_from(None, key, graph)

    def detach(self) -> None:
        """Lets go of the caller's callback and checkpoint folder, which a later replay must not touch."""
        self.checkpoints = self._on_superstep = self._master = None

    def _program_for_master(self) -> Any:
        """Returns the user's own program at first. A replay gets it with the globals and parameters of the call."""
        if not isinstance(self._shipped, Shipped):
            return copied(self._program)
        spec: RunSpec = self._shipped.open()
        program: Any = object.__new__(spec.schema.cls)
        vars(program).update(vars(self._program) | spec.parameters)
        return program

    def _state_in(self, archive: Archive) -> dict[str, Any]:
        """Returns what a checkpoint holds for the driver, with values of this process's classes."""
        with suppress(ProgramError):  # in this process a program need not be fit to send
            by_value(self._spec)  # which makes the classes that it uses known by name
        state: dict[str, Any] = classes.with_known_classes(driver_state(archive))
        return state

    def _drive_from(self, archive: Archive | None, key: int, graph: int) -> RunRecord:
        cluster, state, resumption = self._cluster, self._state_in(archive) if archive else {}, None
        self._stats = [SuperstepStats(*row) for row in state.get("stats", ())]
        self._busy: list[list[float]] = state.get("busy", [])
        self._totals: dict[str, list[Any]] = {a.name: [] for a in self._schema.aggregates if a.key is None}
        self._totals |= state.get("totals", {})
        program = self._program_for_master() if self._schema.method("master") else None
        self._master = None if program is None else Master(program, self._spec)
        self._halted, self._last, began = False, 0.0, time.perf_counter()
        self._balancer: Balancer | None = None
        self._moves: dict[int, list[float]] = {}
        if archive:
            parameters = self._master.take_up(state["master"]) if self._master else {}
            resumption = cluster.ship(Resumption(len(self._stats), self._totals, parameters, archive))
        self._shipped = cluster.ship(self._shipped or self._spec)
        try:
            with stable_hashing(program):
                summaries = cluster.run(run_program, key, graph, self._shipped, resumption, barrier=self._barrier)
        except (ProgramError, InputError) as error:
            error.args = (with_source(str(error)),)
            raise
        finally:
            seconds = time.perf_counter() - began
            self._node_seconds += seconds * len(set(cluster.nodes))
        if self._balancer and self._balancer.speeds:
            cluster.note_speeds(self._balancer.speeds)
        converged = self._halted or not any(summary.unfinished for summary in summaries)
        watched = [row for summary in summaries for row in summary.watched]
        aggregates, resumed_from = self._aggregates(summaries[0].keyed), archive.about["superstep"] if archive else None
        spent = seconds, self._node_seconds, self._moves
        return RunRecord(self._stats, self._busy, aggregates, converged, self._compiled, watched, resumed_from, *spent)

    def seconds_left(self) -> float | None:
        if self._last - self._foreseen[0] > 0.05:  # a forecast costs as much as a small superstep
            self._foreseen = self._last, forecast.seconds_left(self._spec, self.limit, self._stats)
        return self._foreseen[1]

    def _barrier(self, reports: Sequence[Any]) -> Command | None:
        if type(reports[0]) is not SuperstepReport:
            return self._between_supersteps(reports)
        total: SuperstepReport = functools.reduce(SuperstepReport.beside, reports)
        superstep, now = len(self._stats), time.perf_counter()
        if superstep and not total.active:  # the last messages were all to retired vertices
            return Command(stop=True, totals=None)
        traffic = total.records_sent, total.bytes_sent, total.bytes_read
        stats = SuperstepStats(superstep, total.active, total.messages, now - self._last, *traffic)
        self._stats.append(stats)
        self._busy.append(seconds := [report.seconds for report in reports])
        self._last = now
        if self._totals:
            self._combine([report.parts for report in reports])
        changed, wake_all = None, False
        if self._master:
            changed, wake_all, self._halted = self._master.run(superstep, total.sizes, self._aggregates(total.keyed))
            changed = changed and self._cluster.ship(changed)
        if superstep >= self._reached:
            self._reached = superstep + 1
            self._cluster.note_progress()
            if self._on_superstep:
                self._on_superstep(stats)
        stop = self._halted or not (wake_all or stats.messages or total.staying) or superstep + 1 == self.limit
        draft = self.checkpoints.begin_if_due(superstep + 1, *total.sizes) if self.checkpoints and not stop else None
        if total.mutated:
            self._balancer = None  # a move copies the graph as it was loaded
        balancer = self._balancer
        move = balancer.judge(stats.active, stats.seconds, seconds, self._supersteps_left()) if balancer else None
        return Command(stop, self._totals, changed, wake_all, total.mutated, draft, move)

    def _supersteps_left(self) -> int:
        """Where nothing tells, a run is taken to be half done."""
        end, done = forecast.horizon(self._spec, self.limit, self._stats), len(self._stats)
        return (end.supersteps if end else min(2 * done, self.limit or 2 * done)) - done

    def _between_supersteps(self, reports: Sequence[Any]) -> Command | None:
        if type(reports[0]) is InitReport:
            self._combine([report.parts for report in reports])
            return Command(stop=False, totals=self._totals)
        if type(reports[0]) is ReadyReport:
            self._begin(reports[0])
            if reports[0].movable:
                self._balancer = Balancer([report.movable[0] for report in reports], reports[0].movable[1])
        elif type(reports[0]) is MoveReport and self._balancer:
            shares = self._moves[len(self._stats)] = [report.share for report in reports]
            self._balancer.begin(shares)
        elif self.checkpoints:
            state = {"stats": list(map(tuple, self._stats)), "busy": self._busy, "totals": self._totals}
            by_token = {name: classes.ByToken(value) for name, value in state.items()}
            by_token["master"] = classes.ByToken(self._master and self._master.kept())
            self.checkpoints.commit([report.tables for report in reports], by_token)
        return None

    def _begin(self, ready: ReadyReport) -> None:
        self._compiled = self._spec.compile is not False and not ready.refusal
        if ready.refusal and not self.warned:
            self.warned = True
            warn(
                f"{self._schema.cls.__name__} runs interpreted, which is far slower: {with_source(ready.refusal)}",
                CompileWarning,
            )
        self._last = time.perf_counter()

    def _combine(self, parts: Sequence[dict[str, list[Any]]]) -> None:
        for declared in self._schema.aggregates:
            if declared.key is None:
                values = self._totals[declared.name] * declared.persistent + [
                    v for part in parts for v in part[declared.name]
                ]
                try:
                    self._totals[declared.name] = values and [functools.reduce(declared.combiner.function, values)]
                    if (
                        values
                        and type(total := self._totals[declared.name][0]) is int
                        and isinstance(declared.kind, Scalar)
                    ):
                        np.array(total, declared.kind.dtype)
                except Exception as error:
                    where = f"the aggregator {declared.name} failed in superstep {len(self._stats) - 1}"
                    raise ProgramError(faults.describe(error, where)) from error

    def _aggregates(self, keyed: dict[str, Any]) -> dict[str, Any]:
        return {declared.name: self._value(declared, keyed) for declared in self._schema.aggregates}

    def _value(self, declared: Aggregate, keyed: dict[str, Any]) -> Any:
        if declared.key is not None:
            pairs = [
                from_python(Record((declared.key, declared.kind)), pair) for pair in python_values(keyed[declared.name])
            ]
            return dict(pairs)
        values = self._totals[declared.name] or [declared.combiner.identity_for(declared.kind)]
        return from_python(declared.kind, values[0])
