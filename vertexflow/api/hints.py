"""Remembers the columns of earlier results, to explain why a graph or another result lacks one."""

from collections.abc import Iterable
from weakref import WeakKeyDictionary

from vertexflow.runtime.cluster import Cluster

_columns: WeakKeyDictionary[Cluster, set[str]] = WeakKeyDictionary()


def note_columns(cluster: Cluster, names: Iterable[str]) -> None:
    """Notes that a result on these workers has had these columns."""
    _columns.setdefault(cluster, set()).update(names)


def is_result_column(cluster: Cluster, name: object) -> bool:
    """Tells whether a result on these workers has had a column of that name."""
    return isinstance(name, str) and name in _columns.get(cluster, ())


def about_column(cluster: Cluster, name: object) -> str:
    """Returns a sentence to append to the error for a missing column, or nothing if no result has had it."""
    if not is_result_column(cluster, name):
        return ""
    return f". {name!r} is a column of an earlier result: start from that result's `.graph`, which has its columns"
