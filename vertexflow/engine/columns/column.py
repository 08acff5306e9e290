"""Defines what every column offers to compiled and to interpreted code."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from vertexflow.compiler.failures import Rank, TextHash
from vertexflow.compiler.frames import NativeColumn
from vertexflow.compiler.text_hashes import hash_text
from vertexflow.engine import classes
from vertexflow.engine.arrays import Array, Indices
from vertexflow.engine.directory.ids import Ids
from vertexflow.engine.partition.array_pool import ArrayPool
from vertexflow.model.identity import Id
from vertexflow.model.kinds import Ident, Kind

Selection = Indices | slice  # some rows of a column


class Codec:
    """Knows which ids and texts a run's ranks and hashes stand for, and gives its columns their memory."""

    def __init__(self, ids: Ids, pool: ArrayPool) -> None:
        self.ids = ids
        self.pool = pool
        self.texts: dict[tuple[int, int], str] = {(0, 0): ""}

    def intern(self, text: str) -> tuple[int, int]:
        """Returns the hash that stands for a text in a column, and remembers the text."""
        words = hash_text(text)
        self.texts[words] = text
        return words

    def readable(self, value: object) -> object:
        """Returns an argument of an exception from compiled code as the interpreter would have it."""
        if isinstance(value, Rank):
            return self.id_at(value)
        if isinstance(value, TextHash):
            return self.texts[value]
        return value

    def id_at(self, rank: int) -> Id:
        """Returns the opaque id that an interpreted program sees for a rank."""
        return Id(rank, self.ids.original(rank) if 0 <= rank < self.ids.count else None)


class Column(NativeColumn):
    """A column holds values of one kind by row. It converts them to and from Arrow, so that they can be sent or stored.

    Reads and writes by index are not checked, so a user's value must go through `check` first.
    """

    def __init__(self, kind: Kind, codec: Codec, label: str, writable: bool, **storage: object) -> None:
        """Takes as `storage` the members that hold the rows, which `NativeColumn` lists for each kind."""
        opaque = codec.ids.opaque and Ident() in (kind, getattr(kind, "item", None))
        super().__init__(kind=kind, opaque=opaque, writable=writable, label=label, **storage)
        self.codec = codec

    def take(self, rows: Selection, outside: bool = False) -> pa.Array:
        """Returns these rows in Arrow. Opaque ids are ranks, unless the rows are for the user, who is `outside`."""
        raise NotImplementedError

    def put(self, rows: Selection, values: pa.Array, outside: bool = False) -> None:
        """Writes Arrow values to these rows. Values from `outside` have the user's ids, and their type is checked."""
        raise NotImplementedError

    def fill(self, rows: slice, value: object) -> None:
        """Writes one value, which has been through `check`, to all of these rows."""
        if rows.start < rows.stop:
            self[rows.start] = value
            self.put(rows, self.take(np.full(rows.stop - rows.start, rows.start)))

    def outside(self, row: int) -> Any:
        """Returns a copy of one row's value that can go to the driver, with the user's own ids in it."""
        return classes.loads(classes.dumps(self[row]))

    def grow(self, size: int) -> None:
        """Lengthens the column to `size` rows. The new ones are zero."""

        def longer(old: Array) -> Array:
            new = np.zeros((size, *old.shape[1:]), old.dtype)  # whose pages cost nothing until they are written
            new[: len(old)] = old
            return new

        self.replace_arrays(longer)

    def replace_arrays(self, change: Callable[[Array], Array]) -> None:
        """Replaces each array that holds the rows by `change(array)`, in nested columns too."""
        for name, member in self.members():
            if isinstance(member, Column):
                member.replace_arrays(change)
            elif isinstance(member, np.ndarray):
                setattr(self, name, change(member))

    def let_grow(self) -> None:
        """Tells the compiler that the arrays may be replaced while a loop runs, as they are when a log grows."""
        self.grows = True
        for _, member in self.members():
            if isinstance(member, Column):
                member.let_grow()

    def lend_arrays(self) -> None:
        """Has compiled code overwrite and combine the rows' arrays in place, and read them without counting references.

        That is for columns whose readers keep nothing while a row is written. What this one has checked is not yet a
        copy, so it may be stored only in another such column.
        """
        for _, member in self.members():
            if isinstance(member, Column):
                member.lend_arrays()

    def read_only(self) -> "Column":
        """Returns a column of the same rows, which hands out arrays that cannot be changed."""
        alias = object.__new__(type(self))
        members = {name: m.read_only() if isinstance(m, Column) else m for name, m in self.members()}
        NativeColumn.__init__(alias, **{**members, "writable": False})
        # The alias also shares what is not a member. It keeps this column alive, which owns the rows' arrays.
        vars(alias).update({**vars(self), **vars(alias), "owner": self})
        return alias

    def _refuse(self, value: object) -> TypeError:
        """Returns the error for a value of the wrong type."""
        name = "id" if isinstance(value, Id) else "None" if value is None else type(value).__name__
        return TypeError(f"{self.label} takes {self.kind}, not {'array' if name == 'ndarray' else name}")


def indices(rows: Selection) -> Indices:
    """Returns the rows as an array of 64-bit indices."""
    return np.arange(rows.start, rows.stop) if isinstance(rows, slice) else np.ascontiguousarray(rows, np.int64)
