"""Provides a worker's end of the transport: one thread runs its jobs' rounds, and another answers its peers."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from zmq import MessageTracker

from vertexflow.engine.budget.shortage import as_shortage
from vertexflow.engine.worker import Question, Unanswered
from vertexflow.errors import ClusterError
from vertexflow.runtime.job_runner import JobRunner
from vertexflow.runtime.rounds import Failed, Paused, results_of
from vertexflow.runtime.transport.heap import Heap
from vertexflow.runtime.transport.packing import Packed, pack, unpack
from vertexflow.runtime.transport.sockets import Address, Caller, Callers, Disconnected, Header, Listener
from vertexflow.runtime.transport.tally import tally_of

DRIVER = -1  # stands for the sender of a command, where a payload has its worker's index
_SPIN_SECONDS = 0.001  # between rounds that follow each other this fast, sleeping would add a tenth to their time


class WorkerAddresses(NamedTuple):
    """Says where a worker listens."""

    rounds: Address
    questions: Address


@dataclass(slots=True)
class _Arrivals:
    """Collects the command and the payloads that resume a job for one round."""

    payloads: dict[int, Packed] = field(default_factory=dict)  # by sender
    expected: int | None = None  # the number of payloads, which comes with the command
    command: Packed = ()
    driver: bytes = b""  # the caller that sent the command


class WorkerEnd:
    """Listens for a worker at the address `host`, or on Unix sockets. It can send once it has connected."""

    _to_peers: Caller  # for payloads; `connect` makes this and the next
    _askers: Callers

    def __init__(self, runner: JobRunner, secret: bytes, host: str | None) -> None:
        self._runner, self._secret = runner, secret
        self._arrivals: dict[int, defaultdict[int, _Arrivals]] = {}  # by job, and then by round
        self._heap = Heap()
        self._rounds, self._questions = Listener(secret, host), Listener(secret, host)
        self.addresses = WorkerAddresses(rounds=self._rounds.address, questions=self._questions.address)
        self._rounds.serve(self._take, _SPIN_SECONDS, then=self._tidy)
        self._questions.serve(self._answer)

    def connect(self, crew: Sequence[WorkerAddresses], seconds: float) -> bool:
        """Connects to all peers, and tells whether that has worked. It gives up after a silence of that long."""
        try:
            to_peers = Caller(self._secret, [worker.rounds for worker in crew])
            askers = Callers(self._secret, [worker.questions for worker in crew])
            with askers.borrowed() as asker:
                for caller in (to_peers, asker):
                    caller.dial(self._runner.worker.peers)
                is_ready = to_peers.is_ready(seconds) and asker.is_ready(seconds)
        except Disconnected:
            return False
        self._to_peers, self._askers = to_peers, askers  # only now, as a lost crew's last round may still be sending
        return is_ready

    def is_cut_off(self) -> bool:
        """Tells whether a connection to a peer has broken, and may have taken a payload with it."""
        return self._to_peers.is_broken()

    # Rounds

    def expect(self, job_id: int) -> None:
        """Begins to take the messages of a job. All workers must do so before any runs its first round."""
        self._arrivals[job_id] = defaultdict(_Arrivals)

    def forget(self, job_id: int) -> None:
        """Drops what has come for a job, and whatever still comes."""
        self._arrivals.pop(job_id, None)
        self._tidy()

    def _take(self, caller: bytes, header: Header, packed: Packed) -> None:
        """Keeps a command or a payload, and runs the round if that was the last thing that it lacked."""
        job_id, number, sender, expected = header
        self._heap.count(packed)
        rounds = self._arrivals.get(job_id)
        if rounds is None:
            return
        arrivals = rounds[number]  # a quick peer's payload for the next round can overtake this round's command
        if sender == DRIVER:
            arrivals.command, arrivals.expected, arrivals.driver = packed, expected, caller
        else:
            arrivals.payloads[sender] = packed
        if len(arrivals.payloads) == arrivals.expected:
            del rounds[number]
            for tracker in self._run_round(job_id, number, arrivals):
                tracker.wait()  # once resumed, the job may overwrite the arrays that it has sent

    def _tidy(self) -> None:
        """Gives back the memory of the payloads if no job is left, once the last message has been dropped."""
        if not self._arrivals:
            self._heap.end_job()

    def _run_round(self, job_id: int, number: int, arrivals: _Arrivals) -> list[MessageTracker]:
        """Runs a round, and sends its payloads to the peers and its state to the driver. Returns their trackers."""
        index, trackers = self._runner.worker.index, []
        try:
            received = {sender: unpack(payload) for sender, payload in arrivals.payloads.items()}
            state, payloads, routes = self._runner.advance(job_id, unpack(arrivals.command), received)
            packed_payloads = [pack(payload) for payload in payloads]
            for receiver, which in routes.items():
                trackers += self._to_peers.send(receiver, (job_id, number + 1, index, 0), packed_payloads[which])
            packed_state = pack(state)
        except BaseException as error:
            state, routes = _failure(error, index), {}
            packed_state = pack(state)
        self._heap.end_round()
        if not isinstance(state, Paused):
            self._arrivals.pop(job_id, None)
        self._rounds.reply(arrivals.driver, (tally_of(routes),), packed_state)
        return trackers

    # Questions

    def ask(self, questions: Mapping[int, Question]) -> dict[int, object]:
        """Returns the peers' answers. It waits for a stopped peer until the driver has noticed that, and killed it."""
        answers: dict[int, Packed] = {}
        try:
            with self._askers.borrowed() as caller:
                caller.dial(questions)
                caller.is_ready(math.inf)
                for peer, question in questions.items():
                    caller.send(peer, (), pack(question))
                while len(answers) < len(questions) and (reply := caller.receive(math.inf)):
                    peer, _, answers[peer] = reply
                    self._heap.count(answers[peer])
        except Disconnected as error:
            raise Unanswered(str(error)) from None
        return dict(zip(questions, results_of([unpack(answers[peer]) for peer in questions]), strict=True))

    def _answer(self, caller: bytes, header: Header, question: Packed) -> None:
        self._heap.count(question)
        try:
            answer = pack(self._runner.answer(unpack(question)))
        except BaseException as error:
            answer = pack(_failure(error, self._runner.worker.index))
        self._questions.reply(caller, (), answer)


def _failure(error: BaseException, worker: int) -> Failed:
    """Returns the state that reports an error in the transport, which a job cannot catch."""
    if isinstance(error, Disconnected):
        return Failed.from_error(Unanswered(str(error)))
    shortage = as_shortage(error, f"on worker {worker}, as it exchanged data")
    return Failed.from_error(shortage or ClusterError(f"the workers could not exchange their data: {error!r}"))
