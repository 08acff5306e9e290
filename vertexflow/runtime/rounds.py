"""What a worker in another process answers after each round of a job, and how the driver routes its payloads.

A payload gets from worker A to worker B in four steps:

1. A's job yields a payload for each worker. `JobRunner.advance` (job_runner.py) makes an `Answer` of them.
2. The payloads are stored, in Ray's object store or in a file in memory (sockets.py). The driver gets the answer
   with a handle in place of each payload: a Ray reference, or a location in that file.
3. Once all workers have answered, `route` collects the handles that are meant for B, and `Actors.run`
   (ray/actors.py) sends them to B with the barrier's command.
4. B fetches the payloads, and `JobRunner.advance` resumes its job with them.

So the driver never opens a payload.
"""

import pickle
import traceback
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from vertexflow.engine.worker import Unanswered


class Paused(NamedTuple):
    """The job waits for its next round."""

    report: object = None  # for the barrier
    # By receiver: the index of its payload in `Answer.payloads`, or None if it gets none. There are no routes at all
    # in a round without payloads.
    routes: list[int | None] | None = None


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
    """Where a worker's job stands after a round, and what it sends to the other workers."""

    state: JobState
    payloads: Sequence[object] = ()  # each once, however many workers get it; the driver sees only their handles


Incoming: TypeAlias = Sequence[Sequence[object]]
"""By receiver and then by sender: the handle of a payload, or None. The rows are empty in a round without payloads."""


class WorkerTraceback(Exception):
    """Shows where on its worker an error was raised."""


def paused_with(report: object, payloads: Sequence[object], sender: int) -> Answer:
    """Returns the answer of a worker that has a payload, or None, for each worker. The sender's own is left out."""
    outgoing = [None if receiver == sender else payload for receiver, payload in enumerate(payloads)]
    distinct = {id(payload): payload for payload in outgoing if payload is not None}
    indices = {identity: index for index, identity in enumerate(distinct)}
    routes = [indices.get(id(payload)) for payload in outgoing]
    return Answer(Paused(report, routes), list(distinct.values()))


def route(answers: Sequence[Answer]) -> tuple[list[object], Incoming]:
    """Returns the workers' reports of a round, and for each worker the handles of the payloads that were sent to it."""
    paused = [answer.state for answer in answers if isinstance(answer.state, Paused)]
    if len(paused) < len(answers):
        raise RuntimeError("some workers ended a job while others began another round of it")
    reports = [state.report for state in paused]
    if all(state.routes is None for state in paused):
        return reports, [() for _ in answers]
    by_sender = [
        [None if index is None else answer.payloads[index] for index in state.routes or ()]
        for state, answer in zip(paused, answers, strict=True)
    ]
    return reports, list(zip(*by_sender, strict=True))


def results_if_finished(answers: Sequence[Answer]) -> list[object] | None:
    """Returns each worker's result, or None unless all have finished the job."""
    results = [answer.state.result for answer in answers if isinstance(answer.state, Finished)]
    return results if len(results) == len(answers) else None


def raise_first_failure(states: Sequence[JobState]) -> None:
    """Raises the error of the first worker that has failed, if any has. One that only lacked an answer comes last."""
    failures = [state for state in states if isinstance(state, Failed)]
    if failures:
        first = min(failures, key=lambda failure: isinstance(failure.error, Unanswered))
        raise first.error from WorkerTraceback("\n" + first.traceback)
