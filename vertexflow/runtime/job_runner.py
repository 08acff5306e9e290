"""Takes the jobs of one worker forward a round at a time, for a driver that sees only their answers."""

from collections.abc import Callable, Iterable, Mapping
from inspect import GEN_CREATED, getgeneratorstate
from types import GeneratorType

from vertexflow.engine.budget.shortage import as_shortage
from vertexflow.engine.worker import Job, Question, Reply, Worker
from vertexflow.runtime.crew import Arguments, FairLock
from vertexflow.runtime.rounds import Answer, Failed, Finished, JobState, Paused, paused_with


class JobRunner:
    """Runs each job under the id that the driver gave it. The threads that call it take turns at the worker."""

    def __init__(self, worker: Worker) -> None:
        self.worker = worker
        self._jobs: dict[int, Job[object]] = {}  # those that are between two rounds, by id
        self._own_payloads: dict[int, object] = {}  # what each job has sent to this worker, which is never pickled
        self._lock = FairLock()
        self.running: int | None = None  # the id of the job that is in a round, which any thread may read

    def call(self, job: Callable[..., object], arguments: Arguments) -> Finished | Failed:
        """Runs a job that has no rounds."""
        try:
            with self._lock.turn():
                return Finished(job(self.worker, *arguments))
        except (Exception, SystemExit) as error:
            return self._failure(error)

    def answer(self, question: Question) -> Finished | Failed:
        """Answers a peer at once, whichever thread has its turn at the worker."""
        try:
            return Finished(self.worker.answer(question))
        except (Exception, SystemExit) as error:
            return self._failure(error)

    def prepare(self, job_id: int, job: Callable[..., object], arguments: Arguments) -> JobState:
        """Makes a job ready for its first round. One that has no rounds runs to its end."""
        state = self.call(job, arguments)
        if isinstance(state, Failed) or not isinstance(state.result, GeneratorType):
            return state
        self._jobs[job_id] = state.result
        return Paused()

    def advance(self, job_id: int, command: object, received: Mapping[int, object]) -> Answer:
        """Resumes a job with the command and its payloads by sender, and runs it until it yields or ends."""
        index = self.worker.index
        with self._lock.turn():
            try:
                self.running, job = job_id, self._jobs[job_id]
                by_sender: tuple[object, ...] = ()
                if job_id in self._own_payloads:
                    received = {**received, index: self._own_payloads.pop(job_id)}
                    by_sender = tuple(map(received.get, range(self.worker.count)))
                has_started = getgeneratorstate(job) != GEN_CREATED
                payloads, report = job.send(Reply(by_sender, command)) if has_started else next(job)
            except StopIteration as end:
                del self._jobs[job_id]
                return Answer(Finished(end.value))
            except (Exception, SystemExit) as error:
                return Answer(self._failure(error))
            finally:
                self.running = None
            if payloads is None:
                return Answer(Paused(report))
            self._own_payloads[job_id] = payloads[index]
        return paused_with(report, payloads, sender=index)

    def unfinished(self) -> list[int]:
        """Returns the ids of the jobs that are between two rounds, once no round is running."""
        with self._lock.turn():
            return list(self._jobs)

    def abandon(self, job_id: int) -> None:
        """Closes a job that the driver will not resume."""
        with self._lock.turn():
            self._own_payloads.pop(job_id, None)
            if job := self._jobs.pop(job_id, None):
                job.close()

    def free_all(self, keys: range) -> None:
        """Drops all that the worker holds under a range of keys."""
        with self._lock.turn():
            self.free([key for key in self.worker.held if key in keys])

    def free(self, keys: Iterable[int]) -> None:
        """Drops what the worker holds under these keys."""
        with self._lock.turn():
            for key in keys:
                self.worker.held.pop(key, None)

    def _failure(self, error: BaseException) -> Failed:
        """Returns the state that reports a job's error. Only this process can say how much memory it held."""
        return Failed.from_error(as_shortage(error, f"on worker {self.worker.index}") or error)
