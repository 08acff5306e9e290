"""The driver's side of a run: the barrier after each superstep, and the program's `master`."""

import copy
import functools
import sys
import time
import traceback
import types
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from vertexflow.compiler.failures import with_source
from vertexflow.engine import faults
from vertexflow.engine.launch import run_program
from vertexflow.engine.pickled import python_values
from vertexflow.engine.protocol import Begun, Command, Launch, Ready
from vertexflow.engine.reading import names_in
from vertexflow.errors import CompileWarning, Error, InputError, ProgramError
from vertexflow.model.identity import Id
from vertexflow.model.kinds import Kind, Nullable, Record, Scalar, Vector
from vertexflow.model.schema import Aggregate
from vertexflow.model.stats import SuperstepStats
from vertexflow.runtime.cluster import Cluster


class Ending(NamedTuple):
    """How a run went."""

    stats: list[SuperstepStats]
    busy: list[list[float]]  # seconds, by superstep and worker
    aggregates: dict[str, Any]
    converged: bool
    compiled: bool
    watched: list[dict[str, Any]]


class Driver:
    """One run. `drive` starts it from the beginning each time, which is how a lost worker is replayed."""

    def __init__(
        self,
        program: Any,
        launch: Launch,
        max_supersteps: int | None,
        on_superstep: Callable[[SuperstepStats], None] | None,
    ) -> None:
        self._launch, self._limit, self._on_superstep = launch, max_supersteps, on_superstep
        self._schema = launch.schema
        self._pristine = _copied(program)
        self._shipped: Launch | None = None
        self._reached = 0  # supersteps that the caller has been told of
        self._warned = False

    def drive(self, cluster: Cluster, key: int, graph: int) -> Ending:
        self._cluster = cluster
        self._stats: list[SuperstepStats] = []
        self._busy: list[list[float]] = []
        self._totals: dict[str, list[Any]] = {a.name: [] for a in self._schema.aggregates if a.key is None}
        self._master = _Master(_copied(self._pristine), self._launch) if self._schema.method("master") else None
        self._halted, self._last = False, 0.0
        launch = self._launch if cluster.in_process else (self._shipped or cluster.ship(self._launch))
        self._shipped = None if cluster.in_process else launch  # so that a replay sees the same globals
        try:
            summaries = cluster.run(run_program, key, graph, launch, barrier=self._barrier)
        except (ProgramError, InputError) as error:
            error.args = (with_source(str(error)),)
            raise
        converged = self._halted or not any(summary.unfinished for summary in summaries)
        watched = [row for summary in summaries for row in summary.watched]
        return Ending(self._stats, self._busy, self._aggregates(summaries[0].keyed), converged, self._compiled, watched)

    def _barrier(self, reports: Sequence[Any]) -> Command | None:
        if type(reports[0]) is Ready:
            self._begin(reports[0])
            return None
        if type(reports[0]) is Begun:
            self._combine([report.parts for report in reports])
            return Command(stop=False, totals=self._totals)
        active, staying, messages, records, size, seconds, parts, keyed, mutated, sizes = zip(*reports, strict=True)
        superstep, now = len(self._stats), time.perf_counter()
        if superstep and not any(active):  # the last messages were all to retired vertices
            return Command(stop=True, totals=None)
        stats = SuperstepStats(superstep, sum(active), sum(messages), now - self._last, sum(records), sum(size))
        self._stats.append(stats)
        self._busy.append(list(seconds))
        self._last = now
        if self._totals:
            self._combine(parts)
        changed, wake_all = None, False
        if self._master:
            changed, wake_all, self._halted = self._master.run(superstep, sizes[0], self._aggregates(keyed[0]))
            changed = changed and self._cluster.ship(changed)
        if superstep >= self._reached:
            self._reached = superstep + 1
            self._cluster.note_progress()
            if self._on_superstep:
                self._on_superstep(stats)
        stop = self._halted or not (wake_all or stats.messages or any(staying)) or superstep + 1 == self._limit
        return Command(stop, self._totals, changed, wake_all, any(mutated))

    def _begin(self, ready: Ready) -> None:
        self._compiled = self._launch.compile is not False and not ready.refusal
        if ready.refusal and not self._warned:
            self._warned = True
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


def from_python(kind: Kind, value: Any) -> Any:
    """A value from a worker, with the named tuples and arrays that the program declared."""
    if value is None or isinstance(value, Id):  # an identity, which is no vertex
        return None
    if isinstance(kind, Nullable):
        return from_python(kind.inner, value)
    if isinstance(kind, Record):
        return kind.make(map(from_python, kind.members, value))
    if isinstance(kind, Vector) and isinstance(kind.item, Scalar):
        return np.array(value, kind.item.dtype)
    return value


def warn(message: str, category: type[Warning]) -> None:
    """At the user's own call, however deep we are."""
    depth = 1
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if not frame.f_globals.get("__name__", "").startswith("vertexflow"):
            break
        depth += 1
    warnings.warn(message, category, stacklevel=depth)


def _copied(program: Any) -> Any:
    """A copy whose lists, dicts, sets and arrays `master` can change without touching the original's."""
    twin = copy.copy(program)
    vars(twin).update({name: copy.copy(value) for name, value in vars(program).items() if _is_mutable(value)})
    return twin


def _is_mutable(value: Any) -> bool:
    return isinstance(value, list | dict | set | np.ndarray)


class _Master:
    def __init__(self, program: Any, launch: Launch) -> None:
        self._program, self._names = program, [parameter.name for parameter in launch.schema.parameters]
        named = names_in(launch.schema, launch.schema.method("master"))
        self._edited = {
            name for name in self._names if name in named and _is_mutable(vars(program)[name])
        }  # maybe in place
        self._calls: set[str] = set()
        vars(program).update(
            wake_all=functools.partial(self._calls.add, "wake_all"),
            halt=functools.partial(self._calls.add, "halt"),
        )
        self._keyed = {
            a.name: from_python(a.kind, a.combiner.identity_for(a.kind)) for a in launch.schema.aggregates if a.key
        }

    def run(
        self, superstep: int, sizes: tuple[int, int], aggregates: dict[str, Any]
    ) -> tuple[dict[str, Any], bool, bool]:
        """Returns the parameters that may have changed, and whether `wake_all` and `halt` were called."""
        members = vars(self._program)
        members.update({name: types.SimpleNamespace(value=value) for name, value in aggregates.items()})
        members.update(superstep=superstep, num_vertices=sizes[0], num_edges=sizes[1])
        for name, identity in self._keyed.items():
            members[name].get = lambda key, name=name, identity=identity: aggregates[name].get(key, identity)
        before = {name: members[name] for name in self._names}
        self._calls.clear()
        try:
            self._program.master()
        except Error:
            raise
        except Exception as error:
            where = f"{type(self._program).__name__}.master failed after superstep {superstep}"
            raise ProgramError(faults.describe(error, where)) from error
        changed = {
            name: members[name] for name, old in before.items() if members[name] is not old or name in self._edited
        }
        return changed, "wake_all" in self._calls, "halt" in self._calls
