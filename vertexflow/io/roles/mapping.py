"""Maps an input's columns to the loader's, and checks the ids and the weights."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from vertexflow.errors import InputError
from vertexflow.io.categories import decoded
from vertexflow.io.columns import first_true, ids_from_text, plain
from vertexflow.io.values import TEXT


class BadValue(Exception):
    """A fault in one cell. Whoever knows where the table came from turns it into an `InputError`."""

    def __init__(self, row: int, position: int, problem: str) -> None:
        self.row, self.position, self.problem = row, position, problem


@dataclass(frozen=True)
class Roles:
    """The columns to keep: each one's name for the loader, and its position in the input. Ids are first."""

    positions: dict[str, int]
    id_count: int  # 2 for edges, and 1 for vertices
    renamed: Mapping[str, str] = field(default_factory=dict, compare=False)  # as `Source.renamed`

    @property
    def ids(self) -> list[int]:
        """Returns the positions of the id columns in the input."""
        return list(self.positions.values())[: self.id_count]

    def among(self, names: Sequence[str], reordered: Sequence[str]) -> "Roles":
        """Returns these roles of the columns `names`, for a table that has them in another order."""
        if list(names) == list(reordered):
            return self
        return Roles(
            {role: reordered.index(names[at]) for role, at in self.positions.items()}, self.id_count, self.renamed
        )

    def apply(self, table: pa.Table, where: Callable[[int], str]) -> pa.Table:
        """Builds the loader's table from one whose columns have types already. `where` names a row for an error."""
        columns = {}
        for name, position in self.positions.items():
            column = plain(table.column(position), name)
            try:
                if position in self.ids:
                    column = _ids(decoded(column), position)
                elif name == "weight" and self.id_count == 2:
                    column = _weights(decoded(column), position)
            except BadValue as bad:
                label = table.column_names[position]
                raise InputError(f"{where(bad.row)}, column {label!r}: {bad.problem}") from None
            columns[name] = column
        return pa.table(columns)


def _ids(column: pa.ChunkedArray, position: int) -> pa.ChunkedArray:
    """Returns a column in one of the types of ids, or raises `BadValue`. `position` is the column's in the input."""
    typ = column.type
    if column.null_count:
        raise BadValue(first_true(column.is_null()), position, "the id is missing")
    if pa.types.is_integer(typ) or typ == TEXT:
        return column
    if not len(column):
        return pa.chunked_array([], pa.int64())
    if pa.types.is_floating(typ):
        values = column.to_numpy()
        exact = (np.abs(values) < 2.0 ** (np.finfo(values.dtype).nmant + 1)) & (values == np.floor(values))
        if exact.all():
            return pa.chunked_array([values.astype(np.int64)])
        row = int(exact.argmin())
        problem = f"{values[row]} is not a whole number that a float holds exactly. Use integer or string ids"
        raise BadValue(row, position, "the id is missing" if np.isnan(values[row]) else problem)
    if typ == pa.uuid():
        return column
    if typ in (pa.binary(), pa.large_binary(), pa.binary_view()) or pa.types.is_fixed_size_binary(typ):
        return column.cast(pa.large_binary())
    if pa.types.is_decimal(typ) and typ.scale == 0:
        return ids_from_text(column.cast(TEXT))
    raise BadValue(
        0, position, f"ids must be integers or strings, bytes or UUIDs, not {typ}. from_networkx takes any others"
    )


def _weights(column: pa.ChunkedArray, position: int) -> pa.ChunkedArray:
    """Returns a column as integers or floats, or raises `BadValue`."""
    typ = column.type
    if pa.types.is_integer(typ) or pa.types.is_floating(typ):
        return column
    if pa.types.is_decimal(typ) or pa.types.is_boolean(typ) or column.null_count == len(column):
        return column.cast(pa.float64())
    row = first_true(column.is_valid())
    raise BadValue(row, position, f"a weight must be a number, not {column[row].as_py()!r} ({typ})")
