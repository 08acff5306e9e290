"""The Ray actor: it holds one worker, and takes its jobs forward a round at a time."""

import os
import pickle
import traceback
from collections.abc import Callable, Sequence
from types import GeneratorType
from typing import Any, NamedTuple

import pyarrow as pa

from vertexflow.engine.worker import Job, Reply, Worker
from vertexflow.runtime.crew import usable_cores


class Paused(NamedTuple):
    report: Any
    routes: list[int] | None  # per worker: which of the call's return values is for it, or 0 for none


class Finished(NamedTuple):
    result: Any


class Failed(NamedTuple):
    error: BaseException
    traceback: str


Outcome = Paused | Finished | Failed


class Host:
    """`begin` and `resume` return an outcome, then a value per peer, which Ray stores apart."""

    def open(
        self, index: int, count: int, threads: int | None, cpus: int, sharing: int, memory: float
    ) -> tuple[int, int]:
        """Makes the worker, one of `sharing` on a node of `cpus` and `memory`. Returns its pid and threads."""
        threads = threads or max(1, min(cpus, usable_cores()) // sharing)
        pa.set_cpu_count(threads)  # Ray leaves it at one, as the actor reserves no CPU
        self._worker = Worker(index, count, threads, min(memory, 2.0**62) / sharing)
        self._jobs: dict[int, Job[Any]] = {}
        self._own_payloads: dict[int, Any] = {}
        return os.getpid(), threads

    def call(self, job: Callable[..., Any], args: tuple[Any, ...]) -> Finished | Failed:
        try:
            return Finished(job(self._worker, *args))
        except (Exception, SystemExit) as error:
            return _failed(error)

    def begin(self, ticket: int, job: Callable[..., Any], args: tuple[Any, ...]) -> Any:
        outcome = self.call(job, args)
        if isinstance(outcome, Failed) or not isinstance(outcome.result, GeneratorType):
            return self._returns(outcome)
        self._jobs[ticket] = outcome.result
        return self._advance(ticket, None)

    def resume(self, ticket: int, command: Any, *payloads: Any) -> Any:
        received = list(payloads)
        if received:
            received[self._worker.index] = self._own_payloads.pop(ticket)
        return self._advance(ticket, Reply(received, command))

    def abandon(self, ticket: int) -> None:
        self._own_payloads.pop(ticket, None)
        if rounds := self._jobs.pop(ticket, None):
            rounds.close()

    def free(self, keys: list[int]) -> None:
        for key in keys:
            self._worker.held.pop(key, None)

    def _advance(self, ticket: int, reply: Any) -> Any:
        try:
            payloads, report = self._jobs[ticket].send(reply)
        except StopIteration as end:
            del self._jobs[ticket]
            return self._returns(Finished(end.value))
        except (Exception, SystemExit) as error:
            return self._returns(_failed(error))
        if payloads is None:
            return self._returns(Paused(report, None))
        index = self._worker.index
        self._own_payloads[ticket] = payloads[index]
        outgoing = [None if peer == index else payload for peer, payload in enumerate(payloads)]
        distinct = {id(payload): payload for payload in outgoing if payload is not None}
        position = {identity: at for at, identity in enumerate(distinct, start=1)}
        routes = [position.get(id(payload), 0) for payload in outgoing]
        return self._returns(Paused(report, routes), list(distinct.values()))

    def _returns(self, outcome: Outcome, payloads: Sequence[Any] = ()) -> Any:
        peers = self._worker.count - 1
        return (outcome, *payloads, *[None] * (peers - len(payloads))) if peers else outcome


def _failed(error: BaseException) -> Failed:
    trace = "".join(traceback.format_exception(error))
    try:
        return Failed(pickle.loads(pickle.dumps(error)), trace)
    except Exception:
        return Failed(RuntimeError(f"{type(error).__name__}: {error}"), trace)
