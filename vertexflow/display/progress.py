"""Shows a line that follows a load or a run, on standard error or under a notebook's cell.

A thread of its own draws the line, so that it appears and its clock moves during a long step too.
"""

import contextvars
import shutil
import sys
import threading
import time
from collections.abc import Callable, Mapping
from typing import Protocol, Self

from vertexflow.display.optional import require
from vertexflow.display.summaries import note
from vertexflow.model.stats import SuperstepStats

REFRESH_SECONDS = 0.2
QUIET_SECONDS = 0.25  # a notebook keeps every output, so a loop of short runs must not make one each

_current: contextvars.ContextVar["Progress | None"] = contextvars.ContextVar("progress", default=None)


class _CellOutput(Protocol):
    """An output of a notebook's cell that can be replaced, as IPython's `display` returns it."""

    def update(self, content: Mapping[str, str], /, *, raw: bool) -> None: ...


class Progress:
    """Redraws one line in place, and wipes it at the end. `enabled=None` means only where someone is watching."""

    def __init__(self, title: str, enabled: bool | None) -> None:
        self._title = title
        self._in_notebook = _in_notebook()
        is_watched = self._in_notebook or bool(sys.stderr and sys.stderr.isatty())
        self.enabled = is_watched if enabled is None else enabled
        self.status: Callable[[], str] = lambda: "starting"  # The drawing thread calls it.
        self._quiet_seconds = 0 if enabled else QUIET_SECONDS
        self._output: _CellOutput | None = None
        self._started = time.monotonic()
        self._width = 0  # of the last line on the terminal, which the next must cover

    def __enter__(self) -> Self:
        self._token = _current.set(self)
        if self.enabled:
            self._has_ended = threading.Event()
            # The context tells a kernel which cell the output belongs to.
            self._thread = threading.Thread(target=contextvars.copy_context().run, args=[self._redraw], daemon=True)
            self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        _current.reset(self._token)
        if self.enabled:
            self._has_ended.set()
            self._thread.join()

    def _redraw(self) -> None:
        if self._quiet_seconds and self._has_ended.wait(self._quiet_seconds):
            return
        while True:
            self._draw(f"{self._title}: {self.status()}, {duration(time.monotonic() - self._started)}")
            if self._has_ended.wait(REFRESH_SECONDS):
                return self._draw("", end="\r")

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
        else:
            self._output = require("IPython.display").display(content, raw=True, display_id=True)


def is_shown() -> bool:
    """Tells whether the caller is inside a `Progress` that draws its line."""
    progress = _current.get()
    return progress is not None and progress.enabled


def set_status(status: Callable[[], str]) -> None:
    """Says what the line of the caller's innermost `Progress` is to show from now on, if there is one."""
    if progress := _current.get():
        progress.status = status


def superstep_status(stats: SuperstepStats, seconds_left: float | None) -> str:
    """Returns the status of a run that has just ended a superstep."""
    counts = f"superstep {stats.superstep:,}, {stats.active:,} active, {stats.messages:,} messages"
    return counts if seconds_left is None else f"{counts}, {duration(seconds_left)} left"


def reading_status(read: int, total: int | None) -> str:
    """Returns the status of a load that has read so many bytes. An input that is read twice passes its `total`."""
    if not read:
        return "reading"
    return f"{read / 1e6:,.1f} MB read" + (f" of {total / 1e6:,.1f}" if total and read <= total else "")


def duration(seconds: float) -> str:
    """Returns a time in seconds, minutes or hours, whichever suits it."""
    if seconds < 60:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.1f} min" if seconds < 3600 else f"{seconds / 3600:.1f} h"


def _in_notebook() -> bool:
    """Tells whether this process is a Jupyter kernel, without importing IPython."""
    return "IPython" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel")
