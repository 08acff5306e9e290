"""A line on standard error that follows a run."""

import math
import shutil
import sys
import time
from typing import Self

from vertexflow.model.stats import SuperstepStats

REFRESH_SECONDS = 0.1


class Progress:
    """Redraws one line in place, and wipes it at the end. `enabled=None` means only on a terminal."""

    def __init__(self, title: str, enabled: bool | None) -> None:
        self._title = title
        self._enabled = bool(sys.stderr and sys.stderr.isatty()) if enabled is None else enabled
        self._started = time.monotonic()
        self._drawn_at = -math.inf
        self._width = 0

    def __enter__(self) -> Self:
        if self._enabled:
            self._draw(f"{self._title}: starting")
        return self

    def __exit__(self, *exception: object) -> None:
        if self._enabled:
            self._draw("", end="\r")

    def update(self, stats: SuperstepStats, seconds_left: float | None = None) -> None:
        if not self._enabled or (now := time.monotonic()) - self._drawn_at < REFRESH_SECONDS:
            return
        self._drawn_at = now
        self._draw(
            f"{self._title}: superstep {stats.superstep:,}, {stats.active:,} active, "
            f"{stats.messages:,} messages, {_duration(now - self._started)}"
            + ("" if seconds_left is None else f", {_duration(seconds_left)} left")
        )

    def _draw(self, line: str, end: str = "") -> None:
        line = line[: shutil.get_terminal_size().columns - 1]  # a wrapped line could not be redrawn
        print(f"\r{line:{self._width or ''}}", end=end, file=sys.stderr, flush=True)
        self._width = len(line)


def _duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.1f} min" if seconds < 3600 else f"{seconds / 3600:.1f} h"
