"""One worker's side of a run: what all models share."""

import bdb
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import pyarrow as pa

from vertexflow.compiler.fingerprint import Fingerprint
from vertexflow.compiler.frames import Counter, Namespace
from vertexflow.compiler.kernels import Loop
from vertexflow.engine import classes
from vertexflow.engine.columns.by_kind import Numbers, make_column
from vertexflow.engine.columns.column import Codec
from vertexflow.engine.messages.links import Links
from vertexflow.engine.partition.partition import Partition
from vertexflow.engine.partition.windows import Windows, width
from vertexflow.engine.pickled import pickled, whole
from vertexflow.engine.results import ResultPart
from vertexflow.engine.run import faults, views
from vertexflow.engine.run.aggregates import KeyedTotals, TableLog, Total
from vertexflow.engine.run.parameters import Holder
from vertexflow.engine.run.protocol import CheckpointReport, Command, FinalReport, InitReport, RunSpec, SuperstepReport
from vertexflow.engine.run.snapshots import Handover, Resumption, Snapshot, joined, ranked, to_owners
from vertexflow.engine.run.state import start_field
from vertexflow.engine.run.stopwatch import Stopwatch
from vertexflow.engine.worker import Job, Round, Worker, all_gather
from vertexflow.errors import Error, InputError, ProgramError


class Lane(Namespace[Any]):
    """All that one thread's calls into a program can reach."""

    slot = Counter()  # the vertex at work
    drawer = Counter()  # the vertex that last drew a random number, and how many it drew
    draws = Counter()
    stays = Counter()


class Run:
    """A model fills in `prepare`, `start`, `step`, `deliver`, `wake_all` and `unfinished`."""

    def __init__(self, worker: Worker, partition: Partition, spec: RunSpec, compiled: bool) -> None:
        self.worker, self.partition, self.topology = worker, partition, partition.topology
        self.spec, self.schema, self.compiled = spec, spec.schema, compiled
        schema, topology = self.schema, self.topology
        self.codec, self.links = Codec(topology.ids, topology.pool), Links(topology.lists)
        combiners = [schema.combiner, *(aggregate.combiner for aggregate in schema.aggregates)]
        code = Fingerprint(schema.cls, schema.vertex, schema.edge, *(c.function for c in combiners if c))
        self._names = code.names
        for text in code.texts:
            self.codec.intern(text)
        # The phase tells apart the random numbers of the passes in one superstep.
        self.clock: Any = Namespace(
            superstep=0, phase=0, num_vertices=topology.size, num_edges=topology.num_edges, seed=spec.seed
        )
        self.views: list[Any] = [views.program_view(schema, compiled)]
        self.superstep, self.stopwatch = 0, Stopwatch(worker.count > 1)
        self.settings: dict[str, Any] = {}  # the parameters, as `master` has left them
        self.watched: list[dict[str, Any]] = []

        self.windows: Windows | None = None
        mapped = self._plan_memory() if topology.budget else False
        self._holders = {p.name: Holder(p, self.codec, compiled) for p in schema.parameters}
        self.parameters: Any = Namespace(**{views.member(name): holder.frame for name, holder in self._holders.items()})
        self._set_parameters(spec.parameters)
        self.own = slice(topology.rows.start, topology.rows.stop)
        self.fields = {
            f.name: make_column(f.kind, topology.size, self.codec, f"the field {f.name}", True) for f in schema.fields
        }
        self.mapped_bytes = sum(width(field.kind) for field in schema.fields) * mapped  # of a vertex's fields
        for field in schema.fields:
            column = self.fields[field.name]
            if mapped:
                column.replace_arrays(topology.budget.in_place_of)  # type: ignore[union-attr]
            for first, stop in self.windows or [(self.own.start, self.own.stop)]:
                given = {
                    name: c[first - self.own.start : stop - self.own.start] for name, c in partition.columns.items()
                }
                start_field(field, column, slice(first, stop), given, topology.program_ids[first:stop], "vertex")
                if self.windows:
                    self.windows.budget.release()
        self.totals = {a.name: Total(self, a) for a in schema.aggregates if a.key is None}
        self.keyed = {a.name: KeyedTotals(self, a) for a in schema.aggregates if a.key is not None}
        self.tables = {name: TableLog(self, name, kind) for name, kind in schema.tables.items()}

    def _plan_memory(self) -> bool:
        """Shares the budget out. Returns whether the fields must lie on disk too."""
        schema, topology, budget = self.schema, self.topology, self.topology.budget
        assert budget
        message, fields = width(schema.message), sum(width(field.kind) for field in schema.fields)
        # What is read at random stays in memory: degrees, statuses, lists of slots, messages and ids.
        each = (
            28
            + 8 * topology.directed
            + 2 * message
            + 16 * (schema.combiner is None)
            + 16 * self.may_use("neighbor", "send")
        )
        each += self.worker.threads * (message + 5) * (self.may_use("send") or schema.model == "gas")
        each += fields * (schema.model != "pregel")  # which neighbours or peers read
        held = each * topology.size + sum(column.nbytes for column in self.partition.columns.values())
        held += 2 * len(topology.out.neighbors) * sum(width(field.kind) + 24 for field in schema.edge_fields)
        spare = budget.require(held, f"running {schema.cls.__name__}")
        mapped = schema.model == "pregel" and 2 * fields * topology.size > spare
        # The allocator's slack, and pages that the system maps beside those asked for, take the other half.
        budget.room = (spare - fields * topology.size * (schema.model == "pregel" and not mapped)) // 2
        self.windows = Windows(budget, topology.rows, topology.degrees)
        budget.take_bytes_read()
        return mapped

    def may_use(self, *names: str) -> bool:
        """Compiled code can reach only what it names. Interpreted code may reach anything."""
        return not self.compiled or not self._names.isdisjoint(names)

    def make_lane(self, index: int, **members: Any) -> Lane:
        outputs = {**self.totals, **self.keyed, **self.tables}
        return Lane(
            **{"slot": -1, "drawer": -1, "draws": 0, "stays": 0},
            clock=self.clock,
            parameters=self.parameters,
            outputs=Namespace(**{views.member(name): output.lanes[index] for name, output in outputs.items()}),  # type: ignore[attr-defined]
            Program=self.views[0],
            **members,
        )

    def _set_parameters(self, values: dict[str, Any]) -> None:
        self.settings |= values
        try:
            for name, value in values.items():
                self._holders[name].set(value)
        except (TypeError, OverflowError) as error:
            raise ProgramError(f"{self.schema.cls.__name__}: {error}") from None

    def loop(self, function: Callable[..., Any], *examples: Any, compiled: bool | None = None) -> Callable[..., Any]:
        """A `Loop` whose failures are the program's. The first frame's `slot` is the vertex at work."""
        return _Blamed(Loop(function, *examples, compiled=self.compiled if compiled is None else compiled), self)

    def blame(self, error: Exception, slot: int) -> Exception:
        if isinstance(error, Error | bdb.BdbQuit):
            return error
        if isinstance(error, views.NoWeight):
            return InputError(faults.with_site(str(self.topology.weight_fault), faults.site_of(error)))
        if hasattr(error, "site"):
            error.args = tuple(map(self.codec.readable, error.args))
        vertex = f" at vertex {self.topology.name_of(slot)!r}" if slot >= 0 else ""
        when = "init" if self.clock.phase < 0 else f"superstep {self.superstep}"
        return ProgramError(faults.describe(error, f"{self.schema.cls.__name__} failed{vertex} in {when}", self.views))

    def supersteps(self, resumption: Resumption | Handover | None) -> Job[FinalReport | Handover]:
        """To the end of the run, or to a barrier at which the driver calls for a move."""
        links, master = self.links, self.schema.method("master") is not None
        if resumption:
            self.superstep = resumption.superstep
            yield from self.restore(joined(resumption.snapshots(self.worker)))
            self._obey(Command(False, resumption.totals, resumption.parameters))
        else:
            yield from self.start()
        if self.schema.aggregates and self.schema.method("init") and not resumption:
            self._obey((yield Round(None, InitReport((yield from self._settle())))).command)
        if self.windows:
            self.windows.budget.tidy()
        while True:
            self.clock.superstep = self.superstep
            if self.schema.model != "bsp" and not self.compiled:
                self._pin_numbers()
            (active, staying, messages), payloads = yield from self.step()
            parts = (yield from self._settle()) if self.schema.aggregates else {}
            for table in self.tables.values():
                table.settle(self.superstep)
            shown = self._keyed_pairs(coming=True) if master and self.keyed else {}
            sizes = self.clock.num_vertices, self.clock.num_edges
            seconds = self.stopwatch.lap()
            report = SuperstepReport(
                active,
                staying,
                messages,
                links.records,
                links.bytes,
                seconds,
                parts,
                shown,
                self.mutated(),
                sizes,
                self.windows.budget.take_bytes_read() if self.windows else 0,
            )
            links.records = links.bytes = 0

            received, command = yield Round(payloads, report)
            self.deliver(received)
            if command.mutate:
                yield from self.mutate()
            self._obey(command)
            if command.stop:
                return FinalReport(self.unfinished(), self._keyed_pairs(coming=False), self.watched)
            self.superstep += 1
            if draft := command.checkpoint:
                written = [
                    draft.write(f"{name}-{self.worker.index}", [table]) for name, table in self.snapshot().items()
                ]
                yield Round(
                    None, CheckpointReport({name: entry for entries in written for name, entry in entries.items()})
                )
            if command.move:
                return Handover(self.superstep, command.totals, self.settings, self.snapshot(), command.move)

    def _pin_numbers(self) -> None:
        """Makes plain attributes of what holds for a whole superstep, as the interpreter reads those far faster."""
        pinned = {name: getattr(self.clock, name) for name in ("superstep", "num_vertices", "num_edges")}
        pinned |= {name: holder.frame[0] for name, holder in self._holders.items() if isinstance(holder.frame, Numbers)}
        pinned |= {name: total.lanes[0] for name, total in self.totals.items()}
        for name, value in pinned.items():
            setattr(self.views[0], name, value)

    def snapshot(self) -> Snapshot:
        """A model adds its own tables, and takes them back in `restore`."""
        fields = {views.member(name): column.take(self.own) for name, column in self.fields.items()}
        snapshot = {
            "vertices": ranked(self.topology.layout, self.own, **fields),
            "watched": {"row": pickled(self.watched).storage},
        }
        for number, rows in enumerate(self.tables.values()):
            table = pa.concat_tables(rows.batches)
            snapshot[f"table{number}"] = {name: whole(table[name]) for name in table.column_names}
        for number, keyed in enumerate(self.keyed.values()):
            snapshot[f"keyed{number}"] = {"pair": keyed.pairs(keyed.current)[: None if self.worker.index == 0 else 0]}
        return snapshot

    def restore(self, snapshot: Snapshot) -> Job[None]:
        """In the place of `start`. The workers' snapshots may hold any of the vertices."""
        slots, fields = yield from to_owners(self.topology.layout, snapshot["vertices"])
        for name, column in self.fields.items():
            column.put(slots, fields[views.member(name)])
        self.watched = list(map(classes.loads, snapshot["watched"]["row"].to_pylist()))
        for number, rows in enumerate(self.tables.values()):
            rows.batches.append(pa.table(snapshot[f"table{number}"]).cast(rows.batches[0].schema))
        for number, keyed in enumerate(self.keyed.values()):
            keyed.coming = keyed.reduced((yield from all_gather(self.worker, snapshot[f"keyed{number}"]["pair"])))

    def _settle(self) -> Job[dict[str, list[Any]]]:
        for keyed in self.keyed.values():
            yield from keyed.settle()
        return {name: total.take_parts() for name, total in self.totals.items()}

    def _obey(self, command: Command) -> None:
        if command.totals is not None:
            for name, total in self.totals.items():
                total.adopt(command.totals[name])
            for keyed in self.keyed.values():
                keyed.adopt()
        if command.parameters:
            self._set_parameters(command.parameters)
        if command.wake_all:
            self.wake_all()

    def _keyed_pairs(self, coming: bool) -> dict[str, pa.Array]:
        shown = self.keyed.items() if self.worker.index == 0 else ()
        return {name: keyed.pairs(keyed.coming if coming else keyed.current, outside=True) for name, keyed in shown}

    def outcome(self) -> ResultPart:
        fields = {name: column for name, column in self.fields.items() if not name.startswith("_")}
        return ResultPart(
            self.partition, fields, {name: pa.concat_tables(rows.batches) for name, rows in self.tables.items()}
        )

    def prepare(self) -> Job[None]:
        """Raises `Uncompilable`, on every worker or on none."""
        raise NotImplementedError

    def start(self) -> Job[None]:
        raise NotImplementedError

    def step(self) -> Job[tuple[tuple[int, int, int], Sequence[Any] | None]]:
        """Returns how many vertices ran, stay awake and sent messages, and the payloads for the barrier."""
        raise NotImplementedError

    def deliver(self, payloads: Sequence[Any]) -> None:
        raise NotImplementedError

    def wake_all(self) -> None:
        raise NotImplementedError

    def unfinished(self) -> bool:
        raise NotImplementedError

    def mutated(self) -> bool:
        return False

    def mutate(self) -> Job[None]:
        raise NotImplementedError


class _Blamed:
    def __init__(self, loop: Loop, run: Run) -> None:
        self._loop, self._run = loop, weakref.proxy(run)

    def __call__(self, *arguments: Any) -> Any:
        try:
            return self._loop(*arguments)
        except Exception as error:
            raise self._run.blame(error, arguments[0].slot) from (None if hasattr(error, "site") else error)
