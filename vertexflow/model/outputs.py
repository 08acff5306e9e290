"""What a program declares beside its vertices: aggregators and tables."""

from typing import TYPE_CHECKING, Generic, TypeVar

from vertexflow.model.combiners import Combiner

K = TypeVar("K")
T = TypeVar("T")


class Aggregator(Generic[T]):
    """Combines one value over all vertices. What they `add` in one superstep is its `value` in the next.

    Declare it in a program's class, with its type: `total = vf.Aggregator[float](vf.Sum)`. It starts each superstep
    from the combiner's identity, unless it is `persistent`.
    """

    def __init__(self, combiner: Combiner, persistent: bool = False) -> None:
        self.combiner = combiner
        self.persistent = persistent

    if TYPE_CHECKING:

        @property
        def value(self) -> T: ...
        def add(self, value: T) -> None: ...


class KeyedAggregator(Generic[K, T]):
    """Combines a value for each key. After `add(key, x)` in one superstep, `get(key)` reads it in the next.

    Declare it with the types of its keys and values: `sizes = vf.KeyedAggregator[vf.Id, int](vf.Sum)`. A key to which
    nothing was added has the combiner's identity. In `master`, `value` is a dict of all keys.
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
    """Collects output that is not one row for each vertex. `add(row)` appends to `result.tables[name]`.

    Declare it in a program's class, with the named tuple class of its rows: `walks = vf.Table(Step)`.
    """

    def __init__(self, row: type[T]) -> None:
        self.row = row

    if TYPE_CHECKING:

        def add(self, row: T) -> None: ...
