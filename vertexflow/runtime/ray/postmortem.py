"""Finds out whether a lost worker was killed for memory, by Ray's memory monitor or by its node's kernel."""

from __future__ import annotations

import math
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import ray
from ray import ObjectRef, exceptions

from vertexflow.engine.budget.sizes import in_megabytes
from vertexflow.runtime.ray.scheduling import pinned_to
from vertexflow.runtime.ray.starting import Member, errors_of
from vertexflow.system import OomKills

_DEATH_SECONDS = 5.0  # how long Ray may take to learn of a death, or a survivor to let go of the GIL
_RECOUNT_SECONDS = 5.0  # a kill of another process within so long before a worker's death is mistaken for it
_PROBE_SECONDS = 15.0  # how long Ray may take to run a probe on the dead worker's node
_KILLED_BY_RAY = "running low on memory"  # is in the text of an actor's death, where that is no `OutOfMemoryError`


class Postmortem:
    """Examines the workers of one crew.

    The kernel only counts its kills in a group of processes. So a worker's death is taken for one if that count has
    risen since the worker last read it, which it is asked to do now and then.
    """

    def __init__(self, members: Sequence[Member]) -> None:
        self._members = members
        self._counts: deque[list[ObjectRef[OomKills | None]]] = deque(maxlen=2)  # the last may have come too late
        self._counted = -math.inf  # by `time.monotonic`

    def renew_counts(self) -> None:
        """Has the workers read the kernel's counts, unless they have lately. It does not wait for them."""
        if (now := time.monotonic()) - self._counted > _RECOUNT_SECONDS:
            self._counted = now
            self._counts.append([member.host.count_oom_kills.remote() for member in self._members])

    def find_memory_kill(self) -> str | None:
        """Returns which worker was killed for memory, and how much there was, or None if none was."""
        members = self._members
        checks = [member.host.is_cut_off.remote() for member in members]
        for index, (member, error) in enumerate(zip(members, errors_of(checks, _DEATH_SECONDS), strict=True)):
            if error is None or isinstance(error, exceptions.GetTimeoutError):
                continue
            if amount := _amount_by_ray(member, error) or _amount_by_kernel(member, self._last_count(index)):
                sharing = sum(other.node.id == member.node.id for other in members)
                shared = f", for {sharing} of this graph's workers" if sharing > 1 else ""
                return f"worker {index} on {member.node.name} was killed for lack of memory ({amount}{shared})"
        return None

    def _last_count(self, index: int) -> OomKills | None:
        for counts in reversed(list(self._counts)):
            if errors_of([counts[index]], seconds=0) == [None]:
                return ray.get(counts[index])
        return None


def _amount_by_ray(member: Member, error: exceptions.RayError) -> str | None:
    """Says how much the node has, if this is the error of a worker that Ray's memory monitor has killed."""
    if isinstance(error, exceptions.OutOfMemoryError) or _KILLED_BY_RAY in str(error):
        return f"Ray's memory monitor found too little of the node's {in_megabytes(member.info.memory_limit)} free"
    return None


def _amount_by_kernel(member: Member, kills: OomKills | None) -> str | None:
    """Says what the limit was, if the kernel has killed for memory in the dead worker's group since this count."""
    if kills is None:
        return None

    # It is nested so that it travels by value, and its process need not import Vertexflow.
    def read(path: str) -> str:
        return Path(path).read_text()

    probe = ray.remote(num_cpus=0, max_retries=0)(read).options(scheduling_strategy=pinned_to(member.node))
    with suppress(exceptions.RayError):  # the node has gone too
        if kills.have_risen_in(ray.get(probe.remote(kills.path), timeout=_PROBE_SECONDS)):
            return f"the system allows {in_megabytes(member.info.memory_limit)}"
    return None
