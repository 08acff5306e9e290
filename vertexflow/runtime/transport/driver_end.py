"""Provides the driver's end of the transport, which starts each round of a job, and collects the workers' states."""

from collections.abc import Callable

from vertexflow.runtime.rounds import JobState
from vertexflow.runtime.transport.packing import pack, unpack
from vertexflow.runtime.transport.sockets import Caller
from vertexflow.runtime.transport.tally import counts_in
from vertexflow.runtime.transport.worker_end import DRIVER


class DriverEnd:
    """Takes one job, which the workers have prepared, through its rounds.

    Each time that the workers have been silent for `patience` seconds, it calls `on_silence` with the states that have
    come in this round. That raises if the wait is in vain.
    """

    def __init__(
        self, caller: Caller, workers: int, job_id: int, patience: float, on_silence: Callable[[list[JobState]], None]
    ) -> None:
        self._caller, self._workers, self._job_id = caller, workers, job_id
        self._patience, self._on_silence = patience, on_silence
        self._round = 0
        self._tally = 0  # of the payloads that were sent in the last round
        caller.dial(range(workers))
        while not caller.is_ready(patience):
            on_silence([])

    def run_round(self, command: object) -> list[JobState]:
        """Resumes the job on every worker with the command, and returns where it stands on each afterwards."""
        packed = pack(command)
        for worker, payloads in enumerate(counts_in(self._tally, self._workers)):
            self._caller.send(worker, (self._job_id, self._round, DRIVER, payloads), packed)
        self._round += 1
        self._tally = 0
        states: dict[int, JobState] = {}
        while len(states) < self._workers:
            if reply := self._caller.receive(self._patience):
                worker, (tally,), state = reply
                states[worker] = unpack(state)
                self._tally += tally
            else:
                self._on_silence([states[worker] for worker in sorted(states)])
        return [states[worker] for worker in range(self._workers)]
