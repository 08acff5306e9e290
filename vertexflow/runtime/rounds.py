"""Defines what a worker answers after each round of a job, and the driver's loop over those rounds.

Between actors, payloads go straight from worker to worker (transport/). Where they cannot, each is put into Ray's
object store, and the driver passes a reference to it on to its receivers (`route`). The driver never opens a payload.
"""

import pickle
import traceback
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from vertexflow.engine.worker import Unanswered
from vertexflow.runtime.crew import Barrier


class Paused(NamedTuple):
    """The job waits for its next round."""

    report: object = None  # for the barrier


class Finished(NamedTuple):
    """The job has returned."""

    result: Any


class Failed(NamedTuple):
    """The job has raised an error, which the driver raises in turn."""

    error: BaseException
    traceback: str

    @staticmethod
    def from_error(error: BaseException) -> "Failed":
        """Records an error with its traceback. One that does not survive pickling becomes a `RuntimeError`."""
        trace = "".join(traceback.format_exception(error))
        try:
            return Failed(pickle.loads(pickle.dumps(error)), trace)
        except Exception:
            return Failed(RuntimeError(f"{type(error).__name__}: {error}"), trace)


JobState: TypeAlias = Paused | Finished | Failed


class Answer(NamedTuple):
    """Says where a worker's job stands after a round, and what it sends to the other workers."""

    state: JobState
    payloads: Sequence[object] = ()  # each once, however many workers get it
    routes: Mapping[int, int] = {}  # for each worker that gets a payload: its index in `payloads`


class WorkerTraceback(Exception):
    """Shows where on its worker an error was raised."""


def paused_with(report: object, payloads: Sequence[object], sender: int) -> Answer:
    """Returns the answer of a worker that has a payload, or None, for each worker. The sender's own is left out."""
    outgoing = {
        receiver: payload for receiver, payload in enumerate(payloads) if payload is not None and receiver != sender
    }
    distinct = {id(payload): payload for payload in outgoing.values()}
    indices = {identity: index for index, identity in enumerate(distinct)}
    routes = {receiver: indices[id(payload)] for receiver, payload in outgoing.items()}
    return Answer(Paused(report), list(distinct.values()), routes)


def route(answers: Sequence[Answer]) -> list[dict[int, Any]]:
    """Returns for each worker the payloads that were sent to it, or the handles that stand for them, by sender."""
    incoming: list[dict[int, Any]] = [{} for _ in answers]
    for sender, answer in enumerate(answers):
        for receiver, index in answer.routes.items():
            incoming[receiver][sender] = answer.payloads[index]
    return incoming


def run_to_end(
    states: Sequence[JobState], run_round: Callable[[object], Sequence[JobState]], barrier: Barrier | None
) -> list[object]:
    """Calls `run_round(command)`, which returns the workers' next states, until they have results. Returns those."""
    while len(reports := [state.report for state in states if isinstance(state, Paused)]) == len(states):
        has_reports = any(report is not None for report in reports)
        states = run_round(barrier(reports) if barrier and has_reports else None)
    return results_of(states)


def results_of(states: Sequence[JobState]) -> list[Any]:
    """Returns each worker's result, or raises the error of one that has failed."""
    results = [state.result for state in states if isinstance(state, Finished)]
    if len(results) < len(states):
        raise_first_failure(states)
        raise RuntimeError("some workers ended a job while others began another round of it")
    return results


def raise_first_failure(states: Sequence[JobState]) -> None:
    """Raises the error of the first worker that has failed, if any has. One that only lacked an answer comes last."""
    failures = [state for state in states if isinstance(state, Failed)]
    if failures:
        first = min(failures, key=lambda failure: isinstance(failure.error, Unanswered))
        raise first.error from WorkerTraceback("\n" + first.traceback)
