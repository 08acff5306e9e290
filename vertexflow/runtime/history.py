"""Keeps the counts and times of a run's supersteps. Those of a span take a few bytes each, as they may be millions."""

import bisect
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, overload

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from vertexflow.engine.run.protocol import SpanReport
from vertexflow.model.stats import SuperstepStats


class _Superstep(NamedTuple):
    stats: SuperstepStats
    busy: Sequence[float]  # the seconds at work, by worker


class _Span(NamedTuple):
    """Holds the counts of a span's supersteps. Each gets a share of the span's time, by its active vertices."""

    first: int
    active: NDArray[np.integer]
    messages: NDArray[np.integer]
    seconds_per_vertex: float

    def superstep(self, number: int) -> _Superstep:
        active, messages = int(self.active[number - self.first]), int(self.messages[number - self.first])
        seconds = active * self.seconds_per_vertex
        return _Superstep(SuperstepStats(number, active, messages, seconds, 0, 0), [seconds])

    def frame(self) -> pd.DataFrame:
        active, messages = self.active.astype(np.int64), self.messages.astype(np.int64)
        columns = self.first + np.arange(len(active)), active, messages, active * self.seconds_per_vertex, 0, 0, 0
        return pd.DataFrame(dict(zip(SuperstepStats._fields, columns, strict=True)))


class History(Sequence[SuperstepStats]):
    """Lists the statistics of each superstep that is done."""

    def __init__(self, stats: Iterable[SuperstepStats] = (), busy: Iterable[Sequence[float]] = ()) -> None:
        self._parts: list[_Superstep | _Span] = []
        self._firsts: list[int] = []  # the first superstep of each part
        self._length = 0
        for superstep in zip(stats, busy, strict=True):
            self.add(*superstep)

    def add(self, stats: SuperstepStats, busy: Sequence[float]) -> None:
        """Adds a superstep, with each worker's seconds at work."""
        self._add_part(_Superstep(stats, busy), 1)

    def add_span(self, span: SpanReport) -> None:
        """Adds the supersteps that a lone worker has run by itself."""
        active, messages = (counts.astype(np.min_scalar_type(counts.max())) for counts in (span.active, span.messages))
        self._add_part(_Span(self._length, active, messages, span.seconds / int(span.active.sum())), len(active))

    def _add_part(self, part: _Superstep | _Span, supersteps: int) -> None:
        self._parts.append(part)
        self._firsts.append(self._length)
        self._length += supersteps

    def __len__(self) -> int:
        return self._length

    @overload
    def __getitem__(self, index: int) -> SuperstepStats: ...

    @overload
    def __getitem__(self, index: slice) -> list[SuperstepStats]: ...

    def __getitem__(self, index: int | slice) -> SuperstepStats | list[SuperstepStats]:
        numbers = range(self._length)[index]
        return self._superstep(numbers).stats if isinstance(numbers, int) else [self[number] for number in numbers]

    def _superstep(self, number: int) -> _Superstep:
        part = self._parts[bisect.bisect_right(self._firsts, number) - 1]
        return part.superstep(number) if isinstance(part, _Span) else part

    def busy(self) -> Iterator[Sequence[float]]:
        """Yields each superstep's seconds at work, by worker."""
        return (self._superstep(number).busy for number in range(self._length))

    def frame(self) -> pd.DataFrame:
        """Returns a row for each superstep, with its number as the index."""
        singles = [part.stats for part in self._parts if isinstance(part, _Superstep)]
        spans = [part.frame() for part in self._parts if isinstance(part, _Span)]
        return (
            pd.concat([pd.DataFrame(singles, columns=SuperstepStats._fields), *spans])
            .set_index("superstep")
            .sort_index()
        )
