"""Shows a line that follows a run, on standard error or under a notebook's cell."""

import math
import shutil
import sys
import time
from collections.abc import Mapping
from typing import Protocol, Self

from vertexflow.display.optional import require
from vertexflow.display.summaries import note
from vertexflow.model.stats import SuperstepStats

REFRESH_SECONDS = 0.1  # bounds the time that a run of short supersteps spends on redrawing
QUIET_SECONDS = 0.3  # a notebook keeps every output, so a loop of short runs must not make one each


class _CellOutput(Protocol):
    """An output of a notebook's cell that can be replaced, as IPython's `display` returns it."""

    def update(self, content: Mapping[str, str], /, *, raw: bool) -> None: ...


class Progress:
    """Redraws one line in place, and wipes it at the end. `enabled=None` means only where someone is watching."""

    def __init__(self, title: str, enabled: bool | None) -> None:
        self._title = title
        self._in_notebook = _in_notebook()
        if enabled is None:
            self.enabled = self._in_notebook or bool(sys.stderr and sys.stderr.isatty())
        else:
            self.enabled = enabled
        self._quiet_seconds = 0 if enabled else QUIET_SECONDS
        self._output: _CellOutput | None = None
        self._started = time.monotonic()
        self._drawn_at = -math.inf
        self._width = 0  # of the last line on the terminal, which the next must cover

    def __enter__(self) -> Self:
        if self.enabled:
            self._draw(f"{self._title}: starting")
        return self

    def __exit__(self, *exception: object) -> None:
        if self.enabled:
            self._draw("", end="\r")

    def update(self, stats: SuperstepStats, seconds_left: float | None = None) -> None:
        """Shows the superstep that has just ended, unless the line was redrawn a moment ago."""
        if not self.enabled or (now := time.monotonic()) - self._drawn_at < REFRESH_SECONDS:
            return
        self._drawn_at = now
        self._draw(
            f"{self._title}: superstep {stats.superstep:,}, {stats.active:,} active, "
            f"{stats.messages:,} messages, {_duration(now - self._started)}"
            + ("" if seconds_left is None else f", {_duration(seconds_left)} left")
        )

    def _draw(self, line: str, end: str = "") -> None:
        if self._in_notebook:
            self._draw_in_cell(line)
            return
        line = line[: shutil.get_terminal_size().columns - 1]  # a wrapped line could not be redrawn
        print(f"\r{line.ljust(self._width)}", end=end, file=sys.stderr, flush=True)
        self._width = len(line)

    def _draw_in_cell(self, line: str) -> None:
        content = {"text/plain": line, "text/html": note(line)} if line else {}
        if self._output:
            self._output.update(content, raw=True)
        elif line and time.monotonic() - self._started >= self._quiet_seconds:
            self._output = require("IPython.display").display(content, raw=True, display_id=True)


def _in_notebook() -> bool:
    """Tells whether this process is a Jupyter kernel, without importing IPython."""
    return "IPython" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel")


def _duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.1f} min" if seconds < 3600 else f"{seconds / 3600:.1f} h"
