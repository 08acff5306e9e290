"""Defines what every column offers to compiled and to interpreted code."""

import numbers
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from vertexflow.compiler.failures import Rank
from vertexflow.compiler.frames import NativeColumn
from vertexflow.engine import classes
from vertexflow.engine.arrays import Array, Indices
from vertexflow.engine.directory.ids import Ids
from vertexflow.engine.partition.array_pool import ArrayPool
from vertexflow.model.identity import Id, TextId, ranked_id
from vertexflow.model.kinds import Ident, Kind

Selection = Indices | slice  # some rows of a column


class OpaqueIds(dict[int, Id | TextId]):
    """This has, by rank, the opaque ids that an interpreted program sees. Each is made when it is first read."""

    def __init__(self, ids: Ids) -> None:
        self._ids = ids

    def __missing__(self, rank: int) -> Id | TextId:
        original = self._ids.original(rank) if 0 <= rank < self._ids.count else None  # for a combiner's identity
        id = self[rank] = ranked_id(rank, original, self._ids.are_text and isinstance(original, str))
        return id


class Codec:
    """Knows which ids a run's ranks stand for and whether it is compiled, and gives its columns their memory."""

    def __init__(self, ids: Ids, pool: ArrayPool, compiled: bool) -> None:
        self.ids = ids
        self.pool = pool
        self.compiled = compiled
        self.opaque_ids = OpaqueIds(ids)
        # These are, by `id`, the containers in an interpreted run's parameters and globals. A field takes a copy.
        self.constants: dict[int, object] = {}

    def readable(self, value: object) -> object:
        """Returns an argument of an exception from compiled code as the interpreter would have it."""
        return self.opaque_ids[int(value)] if isinstance(value, Rank) else value

    def id_of(self, word: int) -> object:
        """Returns the id that an interpreted program sees for what a compiled one holds."""
        return self.opaque_ids[word] if self.ids.opaque else word

    def original_of(self, word: int) -> object:
        """Returns the user's own id for what a compiled program holds, or None for a combiner's identity."""
        if not self.ids.opaque:
            return word
        return self.ids.original(word) if 0 <= word < self.ids.count else None

    def word_of(self, id: object) -> int | None:
        """Returns what a compiled program holds for an id, or None if it can't be one of this graph's."""
        if type(id) is Id:
            return id.rank
        if not self.ids.opaque:
            return int(id) if isinstance(id, numbers.Integral) else None
        rank = self.ids.rank_of(id)
        return rank if rank >= 0 else None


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

    def in_arrow(self, rows: Selection) -> pa.Array:
        """Returns what `take` does, for a snapshot. Only `HeldMessages` has another form for its own run."""
        return self.take(rows)

    def put(self, rows: Selection, values: pa.Array, outside: bool = False) -> None:
        """Writes Arrow values to these rows. Values from `outside` have the user's ids, and their type is checked."""
        raise NotImplementedError

    def fill(self, rows: slice, value: object) -> None:
        """Writes one value, which has been through `check`, to all of these rows."""
        if rows.start < rows.stop:
            self[rows.start] = value
            self.put(rows, self.take(np.full(rows.stop - rows.start, rows.start)))

    def by_row(self) -> Any:
        """Returns the quickest thing for the interpreter to index in this column's place, until it grows."""
        return self

    def read(self, rows: Indices) -> list[Any]:
        """Returns the values of these rows for the interpreter. Any that is `Sealed` is left for the reader to open."""
        return list(map(self.__getitem__, rows.tolist()))

    def hold(self, rows: slice, values: Sequence[Any]) -> None:
        """Writes values that have been through `check`, or that `read` has returned, to these rows."""
        for row, value in enumerate(values, rows.start):
            self[row] = value

    def copy_rows(self, rows: Indices) -> Any:
        """Returns these rows for `paste_rows` in a forked process, with objects as they are."""
        return self.take(rows)

    def paste_rows(self, rows: Indices, copied: Any) -> None:
        """Writes what `copy_rows` has returned to these rows."""
        self.put(rows, copied)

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
        for column in self._inner():
            column.let_grow()

    def lend(self) -> None:
        """Has compiled code read the rows' text and arrays in place, and overwrite and combine the arrays there.

        That is for columns whose readers keep nothing while a row is written. What this one has checked is not yet a
        copy, so it may be stored only in another such column.
        """
        for column in self._inner():
            column.lend()

    def freeze(self) -> None:
        """Has the column lend its values, and hand out containers that can't be changed."""
        self.lend()
        for column in self._inner():
            column.freeze()

    def settle(self, row: int) -> None:
        """Does any work that waits until an interpreted vertex is done with its row, as `intrinsics.settle` does."""
        for column in self._inner():
            column.settle(row)

    def finish(self) -> None:
        """Makes the rows safe for several threads to read, once the run is over."""
        for column in self._inner():
            column.finish()

    def _inner(self) -> list["Column"]:
        return [member for _, member in self.members() if isinstance(member, Column)]

    def read_only(self) -> "Column":
        """Returns a column of the same rows, which hands out arrays that cannot be changed."""
        alias = object.__new__(type(self))
        members = {name: m.read_only() if isinstance(m, Column) else m for name, m in self.members()}
        NativeColumn.__init__(alias, **{**members, "writable": False})
        # The alias also shares what is not a member. It keeps this column alive, which owns the rows' arrays.
        vars(alias).update({**vars(self), **vars(alias), "owner": self})
        alias.lend()  # as no row is written while its readers are at work
        return alias

    def refusal(self, value: object) -> TypeError:
        """Returns the error for a value of the wrong type."""
        name = "id" if isinstance(value, Id) else "None" if value is None else type(value).__name__
        return TypeError(f"{self.label} takes {self.kind}, not {'array' if name == 'ndarray' else name}")


def indices(rows: Selection) -> Indices:
    """Returns the rows as an array of 64-bit indices."""
    return np.arange(rows.start, rows.stop) if isinstance(rows, slice) else np.ascontiguousarray(rows, np.int64)
