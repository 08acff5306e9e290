"""Has the superstep loop, which is the same for every model."""

from collections.abc import Callable

from vertexflow.engine.budget.limited import within_budget
from vertexflow.engine.partition.partition import Partition
from vertexflow.engine.partition.patching import draft_of
from vertexflow.engine.run.context import RunContext
from vertexflow.engine.run.model import Activity, Model
from vertexflow.engine.run.new_vertices import ADDED, grown_by, stored_ids
from vertexflow.engine.run.protocol import CheckpointReport, Command, FinalReport, InitReport, SuperstepReport
from vertexflow.engine.run.snapshots import Handover, Resumption, Suspended, joined
from vertexflow.engine.run.stopwatch import Stopwatch
from vertexflow.engine.worker import Job, Round
from vertexflow.storage.archive import Draft, Entries

Prepare = Callable[[Partition, bool], Job[tuple[RunContext, Model]]]
"""Prepares the same program for a graph with more vertices, and is told whether its edges carry their fields."""


class Run:
    """A run takes a prepared model through its supersteps, as the driver commands."""

    def __init__(self, context: RunContext, model: Model, prepare: Prepare) -> None:
        self.context, self.model, self._prepare = context, model, prepare
        self.stopwatch = Stopwatch(has_peers=model.partition.worker.count > 1)
        self._has_master = context.schema.method("master") is not None

    def supersteps(self, start: Resumption | Handover | None) -> Job[FinalReport | Handover | Suspended]:
        """Runs to the end, or to a barrier at which the driver calls for a move or suspends the run."""
        yield from self._resume(start) if start else self._start()
        self.model.partition.memory.tidy()
        span = 0
        while True:
            activity = yield from self.model.vertex_pass(span)
            payloads = yield from self.model.begin_exchange()
            report = yield from self._report(activity)
            received, command = yield Round(payloads, report)  # the barrier
            self.model.fold(received)
            del payloads, received  # so that the next superstep's can have their memory
            if command.mutate:
                yield from self._mutate()
            self._obey(command)
            if command.stop:
                return self._final_report()
            self.context.clock.advance(counts=command.totals is not None, skip=command.skip)
            span = command.span
            if command.checkpoint:
                yield from self._write_checkpoint(command.checkpoint)
            if command.suspend:
                return Suspended(self.model.snapshot())
            if command.seconds_to_even_out:
                return self._hand_over(command)

    def _start(self) -> Job[None]:
        yield from self.model.start()
        schema, outputs = self.context.schema, self.context.outputs
        if schema.aggregates and schema.method("init"):  # superstep 0 reads what `init` has added
            yield from outputs.reduce_keyed()
            reply = yield Round(None, InitReport(outputs.take_parts()))
            self._obey(reply.command)

    def _resume(self, start: Resumption | Handover) -> Job[None]:
        snapshot = joined(start.snapshots(self.model.partition.worker))
        if ADDED in snapshot:
            draft = yield from draft_of(self.model.partition, will_drop=False)
            grown = yield from grown_by(draft, stored_ids(snapshot[ADDED]))
            self.context, self.model = yield from self._prepare(within_budget(grown.draft), False)
        self.context.clock.superstep = start.superstep
        yield from self.model.restore(snapshot)
        self._obey(Command(stop=False, totals=start.totals, parameters=start.parameters))

    def _mutate(self) -> Job[None]:
        """Applies the superstep's mutations. If those add vertices, a new model takes up the state of the old."""
        old = self.context
        for keyed in old.outputs.keyed.values():  # so that a snapshot has this superstep's
            keyed.adopt()
        if growth := (yield from self.model.mutate()):
            totals = old.outputs.settled()
            self.context, self.model = yield from self._prepare(growth.partition, True)
            self.context.clock.superstep = old.clock.superstep
            yield from self.model.restore(growth.snapshot)
            self._obey(Command(stop=False, totals=totals, parameters=old.parameters.values))

    def _report(self, activity: Activity) -> Job[SuperstepReport]:
        """Settles the superstep's aggregators and tables, and sums it up for the driver."""
        context, partition = self.context, self.model.partition
        outputs, clock = context.outputs, context.clock
        if outputs.keyed:
            yield from outputs.reduce_keyed()
        if outputs.tables:
            outputs.collect_rows(clock.superstep, partition.layout)
        records_sent, bytes_sent = context.links.take_traffic()
        return SuperstepReport(
            active=activity.active,
            staying=activity.staying,
            messages=activity.messages,
            virtual_time=clock.superstep + clock.skipped,
            next_alarm=activity.next_alarm,
            records_sent=records_sent,
            bytes_sent=bytes_sent,
            parts=outputs.take_parts() if outputs.totals else {},
            keyed=outputs.keyed_pairs(coming=True) if self._has_master and outputs.keyed else {},
            mutated=activity.mutated,
            sizes=(clock.num_vertices, clock.num_edges),
            bytes_read=partition.memory.take_bytes_read(),
            seconds=self.stopwatch.lap(),
            span=activity.span,
        )

    def _obey(self, command: Command) -> None:
        """Shows the program the driver's totals and what `master` did."""
        if command.totals is not None and self.context.schema.aggregates:
            self.context.outputs.adopt(command.totals)
        if command.parameters:
            self.context.parameters.update(command.parameters)
        if command.wake_all:
            self.model.wake_all()

    def _write_checkpoint(self, draft: Draft) -> Job[None]:
        entries: Entries = {}
        for name, table in self.model.snapshot().items():
            entries |= draft.write(f"{name}-{self.model.partition.worker.index}", [table])
        yield Round(None, CheckpointReport(entries))

    def _hand_over(self, command: Command) -> Handover:
        assert command.totals is not None and command.seconds_to_even_out
        return Handover(
            superstep=self.context.clock.superstep,
            totals=command.totals,
            parameters=self.context.parameters.values,
            snapshot=self.model.snapshot(),
            busy=command.seconds_to_even_out,
        )

    def _final_report(self) -> FinalReport:
        keyed = self.context.outputs.keyed_pairs(coming=False)
        return FinalReport(unfinished=self.model.unfinished(), keyed=keyed, watched=self.context.watch.rows)
