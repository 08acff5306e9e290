"""Defines the interface between the superstep loop and a model of computation: Pregel, GAS or BSP."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from vertexflow.engine.partition.partition import Partition
from vertexflow.engine.results import ResultPart
from vertexflow.engine.run.clock import NEVER
from vertexflow.engine.run.protocol import SpanReport
from vertexflow.engine.run.snapshots import Growth, Snapshot
from vertexflow.engine.worker import Job


@dataclass(slots=True)
class Activity:
    """Counts what a vertex pass has done."""

    active: int  # vertices that ran
    staying: int  # of those, the ones that run again even without mail
    messages: int
    mutated: bool = False  # whether it asked to add or remove anything
    next_alarm: int = NEVER  # its virtual time
    span: SpanReport | None = None  # the supersteps that it has run first


class Operations(Protocol):
    """Every superstep is these three operations, with the barrier's round between the last two."""

    def vertex_pass(self, span: int) -> Job[Activity]:
        """Runs the program on the frontier. It may first take up to `span` whole supersteps by itself."""

    def begin_exchange(self) -> Job[Sequence[object] | None]:
        """Folds what is folded on the senders' side, and returns a payload for each worker, if any are needed."""

    def fold(self, payloads: Sequence[Any]) -> None:
        """Folds the payloads from `begin_exchange`, and the worker's own messages, into the next inbox."""


class Model(Operations, Protocol):
    """A model also begins, saves and ends a run. All workers call each method at the same point."""

    partition: Partition  # as mutations have left it

    def prepare(self) -> Job[None]:
        """Compiles the program. Raises `Uncompilable`, on every worker or on none."""

    def start(self) -> Job[None]:
        """Brings a new run to where superstep 0 can begin."""

    def snapshot(self) -> Snapshot:
        """Returns all the state of the run between two supersteps."""

    def restore(self, snapshot: Snapshot) -> Job[None]:
        """Takes up a snapshot, in place of `start`. Each worker's may hold any of the vertices."""

    def mutate(self) -> Job[Growth | None]:
        """Applies what the last vertex pass of any worker has asked to add or remove.

        A model can't take in more vertices. If there are any, it returns what another needs to go on in its place.
        """

    def wake_all(self) -> None:
        """Makes every vertex run in the next superstep."""

    def unfinished(self) -> bool:
        """Tells whether any vertex would run in another superstep."""

    def result_part(self) -> ResultPart:
        """Returns the worker's share of the result."""
