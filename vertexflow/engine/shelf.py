"""A shelf keeps a finished run of a graph in the driver's process, for the next run of the same program."""

from collections.abc import Hashable


class Shelf:
    """Holds at most one item. The graph's handle owns the shelf, and its worker has only a weak reference to it.

    The run refers to the user's classes, which may refer to the graph. A worker that owned it would keep both alive.
    """

    def __init__(self, graph: int) -> None:
        self.graph = graph  # the key under which the worker holds it
        self._items: dict[Hashable, object] = {}

    def __reduce__(self) -> tuple[object, ...]:
        return type(None), ()  # An actor gets none.

    def put(self, key: Hashable, item: object) -> None:
        """Keeps an item in place of any other."""
        self._items = {key: item}

    def take(self, key: Hashable) -> object:
        """Empties the shelf, and returns its item if that has this key."""
        items, self._items = self._items, {}
        return items.get(key)

    def clear(self) -> None:
        self._items = {}
