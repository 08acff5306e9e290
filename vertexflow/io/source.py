"""What the loader needs from any input."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import pyarrow as pa


class Share(Protocol):
    """One worker's part of an input. It is pickled to that worker and read there.

    An id column has no nulls, and is an integer or a `large_string`. Text becomes integers only where
    each value prints back as it was written, so tables may disagree: the loader then makes all of them text.
    """

    def edges(self) -> Iterator[pa.Table]:
        """Tables of a bounded size: `source`, `target`, then the edge columns. At least one, maybe empty."""

    def vertices(self) -> pa.Table | None:
        """`id`, then the vertex columns (`side` among them if bipartite). None if the input lists none."""


@dataclass(frozen=True)
class Source:
    """An input, as the driver knows it. It can be read again after a worker is lost."""

    name: str  # for messages
    directed: bool
    bipartite: bool = False
    # Where the ids are objects that Arrow cannot hold: all of them, in order. Tables then hold positions.
    labels: Sequence[Hashable] | None = field(default=None, repr=False)

    def split(self, count: int) -> Sequence[Share]:
        """Shares that together hold every row once. Raises `ClusterError` if the input has changed."""
        raise NotImplementedError


@dataclass(frozen=True)
class EdgeOptions:
    """The options of `read` and `from_edges` that say what the input means."""

    directed: bool | None = None
    source: str | int | None = None
    target: str | int | None = None
    weight: str | int | None = None
    header: bool | None = None
    columns: Sequence[str] | None = None
    vertices: Any = None
    bipartite: bool | None = None
    format: str | None = None
