"""Tells a stopped worker from a slow one. Ray notices only those that die."""

import time
from collections.abc import Iterable
from contextlib import suppress

import psutil
import ray
from ray.exceptions import RayError

from vertexflow.runtime.nodes import Node
from vertexflow.runtime.ray.scheduling import pinned_to

STOPPED_SECONDS = 5.0  # how long a process must stay stopped to count as lost
_LOOKS = 10  # how many times its state is read in that time
_PROBE_START_SECONDS = 10.0  # how long Ray may take to run a probe, on top of the probe's own time


class Watchdog:
    """Asks each worker's operating system, since a worker can't answer a ping during a call that keeps the GIL."""

    def __init__(self, nodes: list[Node], pids: list[int]) -> None:
        self._nodes, self._pids = nodes, pids

        # It is nested so that it travels by value, and its process need not import Vertexflow.
        def kill_if_stopped(pid: int, seconds: float) -> bool:
            process = psutil.Process(pid)
            for _ in range(_LOOKS):
                if process.status() != psutil.STATUS_STOPPED:
                    return False
                time.sleep(seconds / _LOOKS)
            process.kill()
            return True

        self._probe = ray.remote(num_cpus=0, max_retries=0)(kill_if_stopped)

    def find_stopped(self, workers: Iterable[int]) -> int | None:
        """Kills those of these workers whose processes stay stopped, and returns the first, or None if none does."""
        probes = {}
        for worker in workers:
            on_its_node = self._probe.options(scheduling_strategy=pinned_to(self._nodes[worker]))
            probes[worker] = on_its_node.remote(self._pids[worker], STOPPED_SECONDS)
        for worker, probe in probes.items():
            with suppress(RayError):  # a dead process or node fails the worker's own call too
                if ray.get(probe, timeout=STOPPED_SECONDS + _PROBE_START_SECONDS):
                    return worker
        return None
