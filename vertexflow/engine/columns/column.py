"""What every column offers, to compiled and to interpreted code."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from vertexflow.compiler.failures import Rank, TextHash
from vertexflow.compiler.fingerprint import hash_text
from vertexflow.compiler.frames import NativeColumn
from vertexflow.engine import classes
from vertexflow.engine.directory.ids import Ids
from vertexflow.engine.partition.array_pool import ArrayPool
from vertexflow.model.identity import Id
from vertexflow.model.kinds import Ident, Kind

Selection = NDArray[Any] | slice


class Codec:
    """What a run's ids and texts stand for, and where its columns get their memory."""

    def __init__(self, ids: Ids, pool: ArrayPool) -> None:
        self.ids, self.pool = ids, pool
        self.texts: dict[tuple[int, int], str] = {(0, 0): ""}

    def intern(self, text: str) -> tuple[int, int]:
        words = hash_text(text)
        self.texts[words] = text
        return words

    def readable(self, value: Any) -> Any:
        """An argument of an exception from compiled code, as the interpreter would have it."""
        return (
            self.id_at(value)
            if isinstance(value, Rank)
            else self.texts[value]
            if isinstance(value, TextHash)
            else value
        )

    def id_at(self, rank: int) -> Id:
        return Id(rank, self.ids.original(rank) if 0 <= rank < self.ids.count else None)


class Column(NativeColumn):
    """`take` and `put` move rows between workers. With `outside`, ids are the user's own and not ranks.

    Reads and writes by index are not checked: users' values go through `check` first.
    """

    def __init__(self, kind: Kind, codec: Codec, label: str, writable: bool, **storage: Any) -> None:
        opaque = codec.ids.opaque and Ident() in (kind, getattr(kind, "item", None))
        super().__init__(kind=kind, opaque=opaque, writable=writable, label=label, **storage)
        self.codec = codec

    def take(self, rows: Selection, outside: bool = False) -> pa.Array:
        raise NotImplementedError

    def put(self, rows: Selection, values: pa.Array, outside: bool = False) -> None:
        raise NotImplementedError

    def fill(self, rows: slice, value: Any) -> None:
        """For a checked value."""
        if rows.start < rows.stop:
            self[rows.start] = value
            self.put(rows, self.take(np.full(rows.stop - rows.start, rows.start)))

    def outside(self, row: int) -> Any:
        """A value for the driver."""
        return classes.loads(classes.dumps(self[row]))

    def grow(self, size: int) -> None:
        self.replace_arrays(lambda old: np.concatenate([old, np.zeros((size - len(old), *old.shape[1:]), old.dtype)]))

    def replace_arrays(self, change: Callable[[NDArray[Any]], NDArray[Any]]) -> None:
        for name, member in self.members():
            if isinstance(member, Column):
                member.replace_arrays(change)
            elif isinstance(member, np.ndarray):
                setattr(self, name, change(member))

    def let_move(self) -> None:
        self.moves = True
        for _, member in self.members():
            if isinstance(member, Column):
                member.let_move()

    def read_only(self) -> "Column":
        """The same rows, whose arrays cannot be written through."""
        alias = object.__new__(type(self))
        members = {name: m.read_only() if isinstance(m, Column) else m for name, m in self.members()}
        NativeColumn.__init__(alias, **{**members, "writable": False})
        vars(alias).update({**vars(self), **vars(alias), "owner": self})
        return alias

    def _refuse(self, value: Any) -> TypeError:
        name = "id" if isinstance(value, Id) else "None" if value is None else type(value).__name__
        return TypeError(f"{self.label} takes {self.kind}, not {'array' if name == 'ndarray' else name}")


def indices(rows: Selection) -> NDArray[Any]:
    return np.arange(rows.start, rows.stop) if isinstance(rows, slice) else np.ascontiguousarray(rows, np.int64)
