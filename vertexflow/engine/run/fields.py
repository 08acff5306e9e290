"""Holds the fields of a run's vertices, and gives any field its first values."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from vertexflow.compiler.frames import Namespace
from vertexflow.compiler.packing import Misfit
from vertexflow.engine.columns.by_kind import make_column
from vertexflow.engine.columns.column import Codec, Column
from vertexflow.engine.hidden_columns import without_hidden
from vertexflow.engine.partition.edges import Columns
from vertexflow.engine.partition.partition import Partition
from vertexflow.engine.pickled import whole
from vertexflow.engine.run.footprint import width
from vertexflow.engine.run.snapshots import ranked, to_owners
from vertexflow.engine.worker import Job, all_gather
from vertexflow.errors import InputError, ProgramError
from vertexflow.model.kinds import (
    Ident,
    Kind,
    Vector,
    allows_none,
    can_change,
    is_native,
    is_shaped,
    nested_kinds,
    zero,
)
from vertexflow.model.schema import Field, Schema
from vertexflow.model.state import ColumnDefault


def member(name: str) -> str:
    """Returns what frames and snapshots call a field, parameter or output, so that no name of the user's can clash."""
    return f"of_{name}"


class VertexFields:
    """Each field is a column with a row for each own vertex, and one for each mirror if neighbours read it."""

    def __init__(
        self,
        fields: Sequence[Field],
        partition: Partition,
        codec: Codec,
        length: int,
        on_disk: bool,
        assigned: Collection[str],
    ) -> None:
        """`assigned` names the attributes that the program sets. Compiled code reads other fields' text in place."""
        self._codec, self._length, self._on_disk, self._assigned = codec, length, on_disk, assigned
        self.bytes_on_disk = sum(width(field.kind) for field in fields) if on_disk else 0  # for each vertex
        self.columns: dict[str, Column] = {}
        self._frames: list[tuple[Namespace[Column], bool]] = []  # with whether each is read-only
        self.start(fields, partition)

    def start(self, fields: Sequence[Field], partition: Partition) -> None:
        """Gives each field a new column with its first values."""
        for field in fields:
            column = self._renew(field.name, field.kind, self._length)
            if self._on_disk:
                column.replace_arrays(partition.memory.in_place_of)
            for block in partition.memory.blocks():
                _start_vertex_field(field, column, slice(block.first, block.stop), partition)
                partition.memory.release()

    def let_go(self) -> None:
        """Replaces each column by an empty one, so that only the result holds the values."""
        for name, column in self.columns.items():
            self._renew(name, column.kind, 0)

    def _renew(self, name: str, kind: Kind, length: int) -> Column:
        column = self.columns[name] = make_column(kind, length, self._codec, f"the field {name}", writable=True)
        if name not in self._assigned and not any(isinstance(part, Vector) for part in nested_kinds(kind)):
            column.lend()
        for frame, is_read_only in self._frames:
            setattr(frame, member(name), column.read_only() if is_read_only else column)
        return column

    @property
    def can_change_in_place(self) -> bool:
        """Whether any field must be settled when its vertex is done."""
        return any(can_change(column.kind) for column in self.columns.values())

    def grow(self, length: int) -> None:
        """Makes room for the mirrors of a partition with so many slots."""
        if length > self._length:
            self._length = length
            for column in self.columns.values():
                column.grow(length)

    def frames(self, with_read_only: bool) -> tuple[Namespace[Column], Namespace[Column] | None]:
        """Returns the columns as lanes hold them, and the same for code that must not change even a field's array."""
        self._frames = []
        return self._new_frame(is_read_only=False), self._new_frame(is_read_only=True) if with_read_only else None

    def _new_frame(self, is_read_only: bool) -> Namespace[Column]:
        columns = {member(name): each.read_only() if is_read_only else each for name, each in self.columns.items()}
        frame: Namespace[Column] = Namespace(**columns)
        self._frames.append((frame, is_read_only))
        return frame

    def snapshot(self, partition: Partition) -> Columns:
        values = {member(name): column.take(partition.own) for name, column in self.columns.items()}
        return ranked(partition.layout, partition.own, **values)

    def restore(self, table: Columns, partition: Partition) -> Job[None]:
        slots, values = yield from to_owners(partition.numbering, table)
        for name, column in self.columns.items():
            column.put(slots, values[member(name)])


def _start_vertex_field(field: Field, column: Column, slots: slice, partition: Partition) -> None:
    if is_own_id(field):
        column.put(slots, pa.array(partition.ids.as_held(partition.layout.ranks[slots])))
    else:
        start_field(field, column, slots, {name: values[slots] for name, values in partition.columns.items()}, "vertex")


def is_own_id(field: Field) -> bool:
    """Tells whether a field is an id without a default, which starts as the vertex's own."""
    return field.kind == Ident() and field.default is ...


def without_columns(fields: Sequence[Field]) -> tuple[Field, ...]:
    """Returns the fields as an added vertex has them. One that reads a column starts as it does for a null."""
    return tuple(
        replace(field, default=field.default.missing) if isinstance(field.default, ColumnDefault) else field
        for field in fields
    )


def start_field(field: Field, column: Column, rows: slice, given: Columns, what: str) -> None:
    """Fills rows of a field with its default, or from the given column that it names. `what` is "vertex" or "edge"."""
    if not isinstance(field.default, ColumnDefault):
        column.fill(rows, default_of(field, column))
        return
    name = field.default.name or field.name
    if name not in given:
        known = ", ".join(map(repr, without_hidden(given))) or "none"
        raise InputError(f"{column.label} reads the {what} column {name!r}, and the graph's are: {known}")
    values = given[name]
    present = np.flatnonzero(values.is_valid().to_numpy(zero_copy_only=False))
    if len(present) < len(values):
        if field.default.missing is ... and not allows_none(field.kind):
            raise InputError(
                f"the {what} column {name!r} has nulls: say what they stand for with vf.column(missing=...)"
            )
        column.fill(rows, default_of(field, column))
    try:
        if len(present):
            column.put(present + rows.start, values.take(present), outside=True)
    except (TypeError, pa.ArrowException) as error:
        raise InputError(f"the {what} column {name!r} does not fit {column.label}: {error}") from None


def default_of(field: Field, column: Column) -> object:
    """Returns a field's default as its column would hold it, or raises `ProgramError` if it is of another type."""
    default = field.default.missing if isinstance(field.default, ColumnDefault) else field.default
    try:
        return column.check(zero(field.kind) if default is ... else default)
    except (TypeError, OverflowError) as error:
        raise ProgramError(f"the default is wrong: {error}") from None


def require_columns_to_fit(schema: Schema, partition: Partition) -> Job[None]:
    """Raises on every worker if any has a column with values that only the interpreter can hold for their field."""
    sources = [(field, partition.columns) for field in schema.fields]
    sources += [(field, partition.topology.out_columns) for field in schema.edge_fields]
    packed = [each for each in sources if isinstance(each[0].default, ColumnDefault) and not is_native(each[0].kind)]
    if not packed:
        return
    codec, reason = Codec(partition.ids.caching(), partition.pool, compiled=True), None
    for field, given in packed:
        if is_shaped(field.kind) and (name := field.default.name or field.name) in given:
            values = whole(given[name]).drop_null()
            label, rows = f"the column {name!r}", slice(0, len(values))
            try:
                make_column(field.kind, len(values), codec, label).put(rows, values, outside=True)
            except Misfit as misfit:
                reason = misfit.reason
            except (TypeError, pa.ArrowException):
                continue  # `start_field` has the message
    if reasons := list(filter(None, (yield from all_gather(partition.worker, reason)))):
        raise Misfit(reasons[0])
