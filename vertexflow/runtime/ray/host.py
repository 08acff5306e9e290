"""The Ray actor: it holds one worker, and takes its jobs forward a round at a time."""

import os
import pickle
import traceback
from collections.abc import Callable
from inspect import GEN_CREATED, getgeneratorstate
from types import GeneratorType
from typing import Any, NamedTuple

import pyarrow as pa

from vertexflow.engine import classes
from vertexflow.engine.worker import Job, Reply, Worker
from vertexflow.errors import ClusterError
from vertexflow.runtime import lines
from vertexflow.runtime.crew import Turns, usable_cores


class Opened(NamedTuple):
    pid: int
    threads: int
    address: str | None  # for lines, if all the workers are on one node


class Paused(NamedTuple):
    report: Any
    routes: list[int] | None  # per worker: which of the call's return values is for it, or 0 for none


class Finished(NamedTuple):
    result: Any


class Failed(NamedTuple):
    error: BaseException
    traceback: str


Answer = Paused | Finished | Failed


class Host:
    """`begin` and `resume` return an outcome, then a value per peer, which Ray stores apart.

    Ray's thread and those of the lines take turns at the worker.
    """

    def open(self, index: int, count: int, threads: int | None, cpus: int, sharing: int, memory: float) -> Opened:
        """Makes the worker, one of `sharing` on a node of `cpus` and `memory`."""
        classes.become_worker()
        threads = threads or max(1, min(cpus, usable_cores()) // sharing)
        pa.set_cpu_count(threads)  # Ray leaves it at one, as the actor reserves no CPU
        self._worker = Worker(index, count, threads, min(memory, 2.0**62) / sharing)
        self._jobs: dict[int, Job[Any]] = {}
        self._own_payloads: dict[int, Any] = {}
        self._turns = Turns()
        address = lines.listen(self._resume_on_line, index) if sharing == count else None
        return Opened(os.getpid(), threads, address)

    def call(self, job: Callable[..., Any], args: tuple[Any, ...]) -> Finished | Failed:
        try:
            with self._turns.mine():
                return Finished(job(self._worker, *args))
        except (Exception, SystemExit) as error:
            return _failed(error)

    def prepare(self, ticket: int, job: Callable[..., Any], args: tuple[Any, ...]) -> Answer:
        """Runs a job that has no rounds. Any other is only made ready for its first."""
        outcome = self.call(job, args)
        if isinstance(outcome, Failed) or not isinstance(outcome.result, GeneratorType):
            return outcome
        self._jobs[ticket] = outcome.result
        return Paused(None, None)

    def begin(self, ticket: int, job: Callable[..., Any], args: tuple[Any, ...]) -> Any:
        outcome = self.prepare(ticket, job, args)
        return self.resume(ticket, None) if isinstance(outcome, Paused) else self._for_ray(outcome)

    def resume(self, ticket: int, command: Any, *payloads: Any) -> Any:
        return self._for_ray(*self._advance(ticket, command, *payloads))

    def _resume_on_line(self, receive: Callable[[], list[Any]], seal: Callable[..., bytes]) -> bytes:
        try:
            return seal(*self._advance(*receive()))
        except Exception as error:
            return seal(_failed(ClusterError(f"the workers could not exchange their data: {error!r}")))

    def abandon(self, ticket: int) -> None:
        with self._turns.mine():
            self._own_payloads.pop(ticket, None)
            if rounds := self._jobs.pop(ticket, None):
                rounds.close()

    def free(self, keys: list[int]) -> None:
        with self._turns.mine():
            for key in keys:
                self._worker.held.pop(key, None)

    def _advance(self, ticket: int, command: Any, *received: Any) -> tuple[Any, ...]:
        """The outcome of the next round, and its distinct payloads."""
        index = self._worker.index
        with self._turns.mine():
            try:
                rounds = self._jobs[ticket]
                if received:
                    received = (*received[:index], self._own_payloads.pop(ticket), *received[index + 1 :])
                started = getgeneratorstate(rounds) != GEN_CREATED
                payloads, report = rounds.send(Reply(received, command)) if started else next(rounds)
            except StopIteration as end:
                del self._jobs[ticket]
                return (Finished(end.value),)
            except (Exception, SystemExit) as error:
                return (_failed(error),)
            if payloads is None:
                return (Paused(report, None),)
            self._own_payloads[ticket] = payloads[index]
        outgoing = [None if peer == index else payload for peer, payload in enumerate(payloads)]
        distinct = {id(payload): payload for payload in outgoing if payload is not None}
        position = {identity: at for at, identity in enumerate(distinct, start=1)}
        return Paused(report, [position.get(id(payload), 0) for payload in outgoing]), *distinct.values()

    def _for_ray(self, outcome: Answer, *payloads: Any) -> Any:
        peers = self._worker.count - 1
        return (outcome, *payloads, *[None] * (peers - len(payloads))) if peers else outcome


def _failed(error: BaseException) -> Failed:
    trace = "".join(traceback.format_exception(error))
    try:
        return Failed(pickle.loads(pickle.dumps(error)), trace)
    except Exception:
        return Failed(RuntimeError(f"{type(error).__name__}: {error}"), trace)
