"""Defines the named, detached actor that keeps a published graph. It owns the workers, and alone replaces them.

Other processes hold leases, and run their jobs on those workers directly. A version lasts while it is the current one
or a lease has it, and workers last while they have a version or a lease. With nothing left, the keeper ends itself.

A lease is a call of `hold` that the client has made, and that does not return until it is released. Ray fails the
reference to that call when its owner dies, by which the keeper knows to clear up.
"""

import asyncio
import logging
import threading
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import ray
from ray import ObjectRef
from ray.exceptions import RayError

from vertexflow.engine.tables.derive import alias
from vertexflow.engine.worker import Job, Worker, all_gather
from vertexflow.errors import Error
from vertexflow.model.facts import Facts
from vertexflow.runtime.cluster import Cluster, Settings
from vertexflow.runtime.crew import Crew
from vertexflow.runtime.ray.actors import Access, Actors
from vertexflow.runtime.resident import Resident
from vertexflow.runtime.sharing.publications import Publication, Version

FIRST_LEASE_SECONDS = 60.0  # a keeper that has had none by then has lost its publisher
STUCK_SECONDS = 30.0  # how long an abandoned round may hold up the other clients, before the workers are replaced
_POLL_SECONDS = 0.2  # between two checks of whether such a round has ended


class Kept(NamedTuple):
    """Tells a client which version it has attached to, and its key on the workers."""

    version: Version
    key: int  # under which the workers hold it


@dataclass(eq=False)
class _Workers:
    cluster: Cluster
    crew: Actors | None = None  # as clients last saw it


@dataclass(eq=False)
class _Graph:
    workers: _Workers
    version: Version
    resident: Resident[Facts]
    is_replaced: bool = False


@dataclass(eq=False)
class _Lease:
    keys: range  # of its process
    workers: _Workers | None = None
    graph: _Graph | None = None  # unless it is a publisher's


class Keeper:
    """Keeps the versions, leases and workers of one published graph.

    Its state changes only on the event loop. Whatever waits for workers runs on another thread.
    """

    def __init__(self, name: str) -> None:
        # Ray would tell every client that `get` blocks the event loop, though only other threads call it.
        logging.getLogger(ray.get.__module__).addFilter(lambda record: "blocking ray.get" not in str(record.msg))
        self._name = name
        self._current: _Graph | None = None
        self._leases: dict[int, _Lease] = {}
        self._releases: defaultdict[int, asyncio.Event] = defaultdict(asyncio.Event)
        self._graphs: set[_Graph] = set()
        self._workers: set[_Workers] = set()
        self._watchers: set[asyncio.Task[None]] = set()
        self._is_ending = False
        self._handle = ray.get_runtime_context().current_actor
        threading.Timer(FIRST_LEASE_SECONDS, lambda: self._handle.sweep.remote()).start()

    # Leases

    async def hold(self, lease_id: int) -> None:
        """Returns once the lease is released."""
        await self._releases[lease_id].wait()
        del self._releases[lease_id]

    async def release(self, lease_id: int) -> None:
        self._releases[lease_id].set()

    async def begin(self, lease_id: int, keys: range, held: "list[ObjectRef[None]]") -> bool:
        """Begins a lease, given the reference to its call of `hold`. Returns False if the keeper is about to end."""
        if not self._is_ending:
            self._leases[lease_id] = _Lease(keys)
            self._watchers.add(task := asyncio.create_task(self._watch(lease_id, held[0])))
            task.add_done_callback(self._watchers.discard)
        return not self._is_ending

    async def attach(self, lease_id: int) -> Kept | None:
        """Gives a lease the current version, if there is one."""
        lease = self._leases[lease_id]
        if (graph := self._current) is None:
            return None
        lease.workers, lease.graph = graph.workers, graph
        return Kept(graph.version, graph.resident.key)

    async def start_workers(self, lease_id: int, settings: Settings) -> None:
        """Gives a publisher's lease new workers."""
        lease = self._leases[lease_id]
        lease.workers = _Workers(await asyncio.to_thread(Cluster, *settings))
        self._workers.add(lease.workers)
        await self.sweep()  # as the publisher may have died meanwhile

    async def access(self, lease_id: int) -> Access:
        """Returns the way to a lease's workers. If any is lost they are replaced, once for all who ask."""
        lease = self._leases[lease_id]
        assert lease.workers
        lease.workers.crew = await asyncio.to_thread(_working_crew, lease.workers.cluster, lease.graph)
        return lease.workers.crew.access

    async def _watch(self, lease_id: int, held: "ObjectRef[None]") -> None:
        """Waits until a lease is released or its process has died, and clears up."""
        lease, has_died = self._leases[lease_id], False
        try:
            await held
        except RayError:
            has_died = True
            self._releases[lease_id].set()
        del self._leases[lease_id]
        is_last = not any(
            other.keys == lease.keys and other.workers is lease.workers for other in self._leases.values()
        )
        if has_died and is_last and lease.workers and (crew := lease.workers.crew):
            for member in crew.access.members:
                member.host.drop_client.remote(lease.keys)
            await asyncio.to_thread(_end_if_stuck, crew, lease.keys)
        await self.sweep()

    async def note_abandoned(self, lease_id: int, job_id: int) -> None:
        """Sees to it that a job which its client has given up does not hold the workers for ever."""
        if (lease := self._leases.get(lease_id)) and lease.workers and lease.workers.crew:
            await asyncio.to_thread(_end_if_stuck, lease.workers.crew, range(job_id, job_id + 1))

    # Versions

    async def publish(self, lease_id: int, version: Version, key: int, secret: bytes) -> None:
        """Makes the current version what the crew with that secret holds under the publisher's key."""
        workers = self._leases[lease_id].workers
        assert workers
        resident = await asyncio.to_thread(_adopt, workers.cluster, version, key, secret)
        self._graphs.add(graph := _Graph(workers, version, resident))
        if lease_id in self._leases:
            before, self._current = self._current, graph
        else:
            before = graph  # Its publisher has died, and its workers may have gone with the lease.
        if before:
            before.is_replaced = True
        await self.sweep()

    async def unpublish(self) -> bool:
        """Lets go of the current version, and tells whether there was one."""
        graph, self._current = self._current, None
        return graph is not None

    async def describe(self) -> Publication | None:
        if (graph := self._current) is None:
            return None
        facts, workers = graph.resident.value, graph.workers.cluster.size
        origin = graph.version.origin.name
        return Publication(self._name, facts.num_vertices, facts.num_edges, workers, len(self._leases), origin)

    async def sweep(self) -> None:
        """Frees the versions and the workers that nobody has any more, and ends the keeper if that is all."""
        graphs = {self._current, *(lease.graph for lease in self._leases.values())}
        workers = {lease.workers for lease in self._leases.values()} | {graph.workers for graph in graphs if graph}
        unused_graphs, unused_workers = self._graphs - graphs, self._workers - workers
        self._graphs -= unused_graphs
        self._workers -= unused_workers
        is_ending = not (self._current or self._leases or self._is_ending)
        self._is_ending |= is_ending
        await asyncio.to_thread(_free, unused_graphs, unused_workers)
        if is_ending:
            ray.kill(self._handle)


def _free(graphs: set[_Graph], workers: set[_Workers]) -> None:
    for graph in graphs:
        graph.resident.close()
        with suppress(Error):
            if graph.is_replaced:
                graph.version.discard()
    for each in workers:
        each.cluster.close()


def _greet(worker: Worker) -> Job[None]:
    """Passes through one empty round, which fails if any worker is lost."""
    yield from all_gather(worker, None)


def _working_crew(cluster: Cluster, graph: _Graph | None) -> Actors:
    """Returns a crew whose workers all answer, and hold the graph if one is given."""

    def attempt(crew: Crew) -> Actors:
        cluster.run(_greet)
        if graph:
            graph.resident.bring_to(crew)
        assert isinstance(crew, Actors)
        return crew

    return cluster.recovering(attempt)


def _adopt(cluster: Cluster, version: Version, publishers_key: int, secret: bytes) -> Resident[Facts]:
    """Returns a resident of the publisher's very arrays, which is loaded from its origin on any later crew."""

    def build(key: int) -> Facts:
        if cluster.recovering(lambda crew: isinstance(crew, Actors) and crew.access.secret == secret):
            return cluster.run(alias, key, publishers_key)[0]
        return version.origin.load(cluster, key, version.placement)

    is_exact = version.origin.is_checked
    return Resident(cluster, build, placement=version.placement, has_budget=version.has_budget, is_exact=is_exact)


def _running_jobs(crew: Actors) -> list[int]:
    calls: list[ObjectRef[int | None]] = [member.host.running_job.remote() for member in crew.access.members]
    return [job_id for job_id in ray.get(calls) if job_id is not None]


def _end_if_stuck(crew: Actors, job_ids: range) -> None:
    """Ends the workers if one of these jobs stays in its round. Nothing else stops a program that never returns."""
    deadline = time.monotonic() + STUCK_SECONDS
    with suppress(RayError):  # they are lost already
        while any(job_id in job_ids for job_id in _running_jobs(crew)):
            if time.monotonic() > deadline:
                return crew.close()
            time.sleep(_POLL_SECONDS)
