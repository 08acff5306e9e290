"""What the workers hold between jobs, with the recipe that brings it back after a loss."""

from __future__ import annotations

import itertools
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from vertexflow.errors import InputError
from vertexflow.runtime.crew import Crew

if TYPE_CHECKING:
    from vertexflow.runtime.cluster import Cluster

T = TypeVar("T")
V = TypeVar("V")

_keys = itertools.count()


class Resident(Generic[V]):
    """Stands for `worker.held[key]` on every worker, which `build(key)` makes from the parents' data.

    It keeps its parents alive. One that was closed is built again only for as long as a replay needs it.
    """

    value: V  # what `build` last returned
    seconds: float  # that it took, with its parents

    def __init__(self, cluster: Cluster, build: Callable[[int], V], *parents: Resident[Any]) -> None:
        self.cluster = cluster
        self.key = next(_keys)
        self.closed = False
        self._build = build
        # Children have higher keys than their parents, so every thread takes locks in falling order.
        self._parents = sorted(parents, key=lambda parent: -parent.key)
        self._building = threading.RLock()
        self._crew: Crew | None = None  # the one that holds it
        self._free: Callable[[], object] = lambda: None
        for parent in parents:
            parent._check_open()
        cluster.recovering(self._ensure)

    def use(self, action: Callable[[], T]) -> T:
        """Returns `action()`, called with this on the workers, and called again if they are lost."""

        def attempt(crew: Crew) -> T:
            self._check_open()
            self._ensure(crew)
            return action()

        return self.cluster.recovering(attempt)

    def close(self) -> None:
        self.closed = True
        self._drop()

    def _drop(self) -> None:
        self._crew = None
        self._free()

    def _check_open(self) -> None:
        if self.closed and self._crew is None:
            raise InputError("this graph or result is closed")

    def _ensure(self, crew: Crew) -> None:
        with self._building, ExitStack() as parents:
            if self._crew is crew:
                return
            for parent in self._parents:
                parents.enter_context(parent._lent(crew))
            began = time.perf_counter()
            try:
                self.value = self._build(self.key)
            except BaseException:
                crew.free(self.key)
                raise
            self.seconds = time.perf_counter() - began + sum(parent.seconds for parent in self._parents)
            self._drop()
            self._crew = crew
            self._free = weakref.finalize(self, crew.free, self.key)

    @contextmanager
    def _lent(self, crew: Crew) -> Iterator[None]:
        if not self.closed:
            self._ensure(crew)
            yield
            return
        with self._building:
            already_lent = self._crew is crew
            try:
                self._ensure(crew)
                yield
            finally:
                if not already_lent:
                    self._drop()
