"""Finds the keepers of published graphs for a client, and runs its jobs on the workers that those own."""

from __future__ import annotations

import time
import weakref
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, TypeVar

import ray
from ray import ObjectRef, exceptions

from vertexflow.errors import ClusterError, Error, InputError
from vertexflow.runtime.cluster import Settings
from vertexflow.runtime.crew import OWN_KEYS, Crew, new_key
from vertexflow.runtime.nodes import Node, Request
from vertexflow.runtime.ray import connection, janitor, ports
from vertexflow.runtime.ray.actors import START_TRIES, Access, Actors
from vertexflow.runtime.ray.internals import ON_THE_HEAD
from vertexflow.runtime.ray.ports import Way
from vertexflow.runtime.ray.starting import START_SECONDS, Member, failure_to_start
from vertexflow.runtime.sharing.keeper import Keeper, Kept
from vertexflow.runtime.sharing.publications import Publication, Version

T = TypeVar("T")

NAMESPACE = "vertexflow"  # of the keepers, each of which has its graph's name
_MOST_CALLS = 100_000  # how many calls a keeper may serve at once, of which each lease takes one
_RETRY_SECONDS = 0.2  # while a keeper that has ended still has the name


class _KeeperGone(ClusterError):
    """Says that a call has failed because the keeper has ended."""


def join_cluster(action: str) -> None:
    """Connects to the user's Ray cluster, or says that one is needed."""
    if not (connection.user_has_ray() or (ray.is_initialized() and not connection.is_private())):
        raise ClusterError(
            f"{action} needs a Ray cluster that outlasts this process, and Vertexflow's private Ray ends with it. "
            "Start one with `ray start --head`, and name it in RAY_ADDRESS or with ray.init(address=...)"
        )
    connection.connect()
    janitor.start()


def _find_keeper(name: str) -> Any:
    with suppress(ValueError):
        return ray.get_actor(name, namespace=NAMESPACE)
    return None


def _answer(call: ObjectRef[T], timeout: float | None = None) -> T:
    """Waits for a call on a keeper, and raises its error as it was."""
    try:
        return ray.get(call, timeout=timeout)
    except exceptions.RayTaskError as error:
        raise error.cause if isinstance(error.cause, Error) else ClusterError(str(error)) from None
    except exceptions.GetTimeoutError as error:
        raise failure_to_start(error) from error
    except exceptions.RayError as error:
        raise _KeeperGone(f"the actor that keeps the published graph has ended: {error}") from None


def publications() -> list[Publication]:
    """Returns what is published on the cluster, by name."""
    named: list[Any] = ray.util.list_named_actors(all_namespaces=True)
    found = []
    for name in sorted(entry["name"] for entry in named if entry["namespace"] == NAMESPACE):
        with suppress(_KeeperGone):
            keeper = _find_keeper(name)
            found.append(keeper and _answer(keeper.describe.remote()))
    return list(filter(None, found))


def _not_published(name: str) -> InputError:
    known = ", ".join(repr(publication.name) for publication in publications()) or "none"
    return InputError(f"no graph is published as {name!r}; this cluster has: {known}")


def unpublish(name: str) -> None:
    """Takes a graph's name away. The graph is freed once no process has it."""
    with suppress(_KeeperGone):
        if (keeper := _find_keeper(name)) and _answer(keeper.unpublish.remote()):
            keeper.sweep.remote()
            return
    raise _not_published(name)


class KeeperLease:
    """Implements `Lease`. With `settings` it is a publisher's, and gets new workers when it first asks for any."""

    kept: Kept  # the version that it has, unless it is a publisher's

    def __init__(self, name: str, settings: Settings | None) -> None:
        self.name, self._settings = name, settings
        self._session = connection.session()
        if settings:
            self._begin_with_any_keeper()
            return
        kept = None
        with suppress(_KeeperGone):
            if (keeper := _find_keeper(name)) and self._begin(keeper):
                kept = _answer(keeper.attach.remote(self._id))
                if kept is None:
                    self.release()
        if kept is None:
            raise _not_published(name)
        self.kept = kept

    def _begin_with_any_keeper(self) -> None:
        options = {"name": self.name, "namespace": NAMESPACE, "lifetime": "detached", "get_if_exists": True}
        keepers: Any = ray.remote(num_cpus=0, resources=ON_THE_HEAD)(Keeper)  # The head outlasts every other node.
        for tries_left in reversed(range(START_TRIES)):
            try:
                while not self._begin(keepers.options(max_concurrency=_MOST_CALLS, **options).remote(self.name)):
                    time.sleep(_RETRY_SECONDS)
                return
            except _KeeperGone as error:
                if not tries_left:
                    raise ClusterError(f"{error}. Is Vertexflow installed on the head node?") from None

    def _begin(self, keeper: Any) -> bool:
        self._keeper, self._id = keeper, new_key()
        self._held = keeper.hold.remote(self._id)
        self._finalizer = weakref.finalize(self, _release_soon, self._session, keeper, self._id)
        return bool(_answer(keeper.begin.remote(self._id, OWN_KEYS, [self._held]), START_SECONDS))

    def crew(self) -> Crew | None:
        if not connection.is_live(self._session):
            return None
        with suppress(_KeeperGone), connection.job_under_way():
            if self._settings:
                _answer(self._keeper.start_workers.remote(self._id, self._settings))
                self._settings = None
            return SharedActors(_answer(self._keeper.access.remote(self._id)), self._keeper, self._id)
        return None

    def is_live(self) -> bool:
        """Tells whether its keeper is still there."""
        if connection.is_live(self._session):
            with suppress(_KeeperGone):
                _answer(self._keeper.describe.remote())
                return True
        return False

    def publish(self, version: Version, key: int, crew: Crew) -> None:
        """Makes what the crew holds under a key the current version."""
        secret = crew.access.secret if isinstance(crew, SharedActors) else b""
        _answer(self._keeper.publish.remote(self._id, version, key, secret))

    def release(self) -> None:
        if self._finalizer.detach():
            _release(self._session, self._keeper, self._id)


def _release(session: object, keeper: Any, lease_id: int) -> None:
    with connection.unchanged():
        if connection.is_live(session):
            keeper.release.remote(lease_id)


def _release_soon(session: object, keeper: Any, lease_id: int) -> None:
    janitor.later(lambda: _release(session, keeper, lease_id))


class SharedActors(Actors):
    """Uses a crew that a keeper owns. Closing it leaves the workers alone, and only the keeper replaces them."""

    def __init__(self, access: Access, keeper: Any, lease_id: int) -> None:
        self._access, self._keeper, self._lease_id = access, keeper, lease_id
        super().__init__(lambda: access.members, threads=None, secret=access.secret)

    def _connect(self, nodes: list[Node]) -> Way:
        """Returns the way that the workers have to each other if this process can take it too, and else Ray."""
        own, theirs = ports.way_to_try(nodes), self._access.way
        if Way.RAY not in (own, theirs) and (own is theirs or theirs is Way.TCP):
            self._callers = self._dial(self._access.addresses)
        return theirs if self._callers else Way.RAY

    def _abandon(self, job_id: int) -> None:
        super()._abandon(job_id)
        self._keeper.note_abandoned.remote(self._lease_id, job_id)

    def usable(self) -> bool:
        self._abandoned = []  # which may be waiting behind the jobs of other processes
        return super().usable()

    def draining(self) -> frozenset[str]:
        return frozenset()

    def mended(self, request: Request) -> None:
        return None

    def close(self) -> None:
        self._free_now()
        super().close()

    def _kill(self, members: Iterable[Member]) -> None:
        """Does nothing, as only the keeper may end its workers."""
