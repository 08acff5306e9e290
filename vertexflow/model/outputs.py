"""What a program declares beside its vertices: aggregators and tables."""

from typing import TYPE_CHECKING, Generic, TypeVar

from vertexflow.model.combiners import Combiner

K = TypeVar("K")
T = TypeVar("T")


class Aggregator(Generic[T]):
    """One value combined over all vertices: `add(x)` now, read `value` in the next superstep.

    It starts each superstep from the combiner's identity, unless it is persistent.
    """

    def __init__(self, combiner: Combiner, persistent: bool = False) -> None:
        self.combiner = combiner
        self.persistent = persistent

    if TYPE_CHECKING:

        @property
        def value(self) -> T: ...
        def add(self, value: T) -> None: ...


class KeyedAggregator(Generic[K, T]):
    """A value per key: `add(key, x)` now, `get(key)` in the next superstep (the identity if there is none).

    In `master`, `value` is a dict of all keys.
    """

    def __init__(self, combiner: Combiner, persistent: bool = False) -> None:
        self.combiner = combiner
        self.persistent = persistent

    if TYPE_CHECKING:

        @property
        def value(self) -> dict[K, T]: ...
        def add(self, key: K, value: T) -> None: ...
        def get(self, key: K) -> T: ...


class Table(Generic[T]):
    """Output that is not a row per vertex: `add(row)` appends a named tuple to `result.tables[name]`."""

    def __init__(self, row: type[T]) -> None:
        self.row = row

    if TYPE_CHECKING:

        def add(self, row: T) -> None: ...
