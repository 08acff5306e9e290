"""Defines what the driver and the workers say to each other during a run."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pyarrow as pa

from vertexflow.engine import classes
from vertexflow.engine.arrays import Integers
from vertexflow.model.schema import Schema
from vertexflow.storage.archive import Draft, Entries

Totals = dict[str, list[Any]]
"""These are values of each plain aggregator: the threads' parts in a report, and one total or none in a command."""


MOST_SPANNED = 4096  # supersteps in one span


@dataclass(frozen=True)
class RunSpec:
    """Says which program to run, and how. `Graph.run` documents the options."""

    schema: Schema
    parameters: dict[str, Any]
    compile: bool | None = None
    seed: int = 0
    mode: str = "sync"
    fold: str | None = None
    watch: Sequence[object] = ()
    adaptive: bool = True


class ReadyReport(NamedTuple):
    """A worker reports this before the first superstep."""

    refusal: str | None  # why the program was not compiled
    sizes_for_moves: tuple[int, int] | None = None  # its arcs and the graph's vertices, if work may move


class MoveReport(NamedTuple):
    """A worker reports this after a move."""

    share: float  # of the work


class InitReport(NamedTuple):
    """A worker reports this after `init`, whose aggregates superstep 0 reads."""

    parts: Totals


class SpanReport(NamedTuple):
    """A lone worker has run these supersteps without the driver, before the one that it reports."""

    active: Integers  # by superstep, as is `messages`
    messages: Integers
    seconds: float  # of all together
    totals: Totals  # as the last of them has left them


# This and `Command` are made in every superstep, and a named tuple would take twice as long to make.
@dataclass(slots=True)
class SuperstepReport:
    """A worker reports this after each superstep."""

    active: int  # vertices that ran
    staying: int  # of those, the ones that run again even without mail
    messages: int
    virtual_time: int
    next_alarm: int  # its virtual time, or `NEVER`
    records_sent: int
    bytes_sent: int
    seconds: float  # at work since the last report, without the waits for other workers
    parts: Totals  # of the aggregators
    keyed: dict[str, pa.Array]  # the keyed aggregators, from one worker, if `master` may read them
    mutated: bool
    sizes: tuple[int, int]  # vertices and edges
    bytes_read: int
    span: SpanReport | None = None

    def plus(self, other: "SuperstepReport") -> "SuperstepReport":
        """Returns this report with the counts of both."""
        return SuperstepReport(
            active=self.active + other.active,
            staying=self.staying + other.staying,
            messages=self.messages + other.messages,
            virtual_time=self.virtual_time,
            next_alarm=min(self.next_alarm, other.next_alarm),
            records_sent=self.records_sent + other.records_sent,
            bytes_sent=self.bytes_sent + other.bytes_sent,
            bytes_read=self.bytes_read + other.bytes_read,
            mutated=self.mutated or other.mutated,
            seconds=self.seconds,
            parts=self.parts,
            keyed=self.keyed,
            sizes=self.sizes,
        )


@dataclass(slots=True)
class Command:
    """The driver answers all workers' reports with this."""

    stop: bool
    totals: Totals | None  # None if the superstep was empty, and does not count
    parameters: dict[str, object] | None = None  # those that `master` set
    wake_all: bool = False
    mutate: bool = False
    checkpoint: Draft | None = None  # to write a snapshot to
    seconds_to_even_out: list[float] | None = None  # each worker's for a superstep, if work is to move
    span: int = 0  # how many supersteps a lone worker may run before the next that it reports
    suspend: bool = False  # whether to end with a snapshot, as a node is draining
    skip: int = 0  # how much virtual time passes before the next superstep, as all sleep until an alarm

    def __reduce__(self) -> tuple[object, ...]:
        # The totals may be of the user's classes, which the workers already have.
        totals = classes.ByToken(self.totals) if self.totals else self.totals
        return Command, (
            self.stop,
            totals,
            self.parameters,
            self.wake_all,
            self.mutate,
            self.checkpoint,
            self.seconds_to_even_out,
            self.span,
            self.suspend,
            self.skip,
        )


class CheckpointReport(NamedTuple):
    """A worker reports this after its part of a checkpoint."""

    tables: Entries


class FinalReport(NamedTuple):
    """A worker returns this from a run."""

    unfinished: bool  # whether a vertex would have run in another superstep
    keyed: dict[str, pa.Array]
    watched: list[dict[str, object]]
