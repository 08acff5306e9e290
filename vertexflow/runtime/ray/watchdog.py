"""Tells a stopped worker from a slow one. Ray notices only those that die."""

import time
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import psutil
import ray
from ray.exceptions import RayError

from vertexflow.runtime.placement import Node

STOPPED_SECONDS = 5.0


class Watchdog:
    """Asks the worker's operating system: a ping would go unanswered by any call that keeps the GIL."""

    def __init__(self, places: list[Node], pids: list[int]) -> None:
        self._places, self._pids = places, pids

        # Nested, so that it travels by value and its process need not import Vertexflow.
        def kill_if_stopped(pid: int, seconds: float) -> bool:
            process = psutil.Process(pid)
            for _ in range(10):
                if process.status() != psutil.STATUS_STOPPED:
                    return False
                time.sleep(seconds / 10)
            process.kill()
            return True

        self._probe: Any = ray.remote(num_cpus=0, max_retries=0)(kill_if_stopped)

    def stopped(self, silent: Iterable[int]) -> int | None:
        """The first of these workers whose process has been stopped, if any."""
        probes = {
            worker: self._probe.options(scheduling_strategy=self._places[worker].pin()).remote(
                self._pids[worker], STOPPED_SECONDS
            )
            for worker in silent
        }
        for worker, probe in probes.items():
            with suppress(RayError):  # a dead process or node fails the worker's own call too
                if ray.get(probe, timeout=STOPPED_SECONDS + 10):
                    return worker
        return None
