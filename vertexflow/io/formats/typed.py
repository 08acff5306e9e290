"""Holds what the table formats whose columns have types share: Parquet, Arrow and JSON lines."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa

from vertexflow.errors import InputError
from vertexflow.io.formats.tabular import TableRequest
from vertexflow.io.inputs.parts import Part, folder_values
from vertexflow.io.paths import File
from vertexflow.io.roles.choice import default_names
from vertexflow.io.roles.mapping import Roles
from vertexflow.io.roles.names import named_positions
from vertexflow.io.roles.samples import Sample, SampledRows, sample_tables

FROM_FOLDER = {b"vertexflow": b"folder"}  # the metadata of a field that the file itself lacks


@dataclass(frozen=True)
class TypedReader(ABC):
    """A `Reader` for a file that has a schema. A format supplies `stored_schema` and `read`."""

    file: File
    schema: pa.Schema
    roles: Roles

    @staticmethod
    @abstractmethod
    def stored_schema(file: File) -> pa.Schema:
        """Returns the columns that the file itself holds."""

    @abstractmethod
    def read(self, start: int, stop: int) -> Iterator[pa.Table]:
        """Yields the rows for a range of the file's bytes, each table passed through `for_loader`.

        A range may begin or end within a record. Ranges that cover the file must together give each row once.
        """

    @classmethod
    def open_all(cls, request: TableRequest) -> Sequence["TypedReader"]:
        """Returns a reader for each file. They agree on the columns, their roles and their types."""
        files, columns = request.files, request.options.columns
        schemas = [cls._schema(file) for file in files]
        request.check_names([schema.names for schema in schemas])
        names = schemas[0].names if columns else _index_first(schemas[0], levels=1 if request.vertices else 2)
        renamed = default_names(len(names), columns or names, files[0].path, ())

        def readers_with(roles: Roles) -> Iterator[TypedReader]:
            for file, schema in zip(files, schemas, strict=True):
                yield cls(file, schema, roles.among(names, schema.names))

        def first_rows() -> SampledRows:
            as_they_are = Roles({str(position): position for position in range(len(names))}, id_count=0)
            return sample_tables(table for each in readers_with(as_they_are) for table in each.read(0, each.file.size))

        readers = list(readers_with(request.roles(renamed, Sample(renamed, first_rows))))
        _check_types(readers)
        return readers

    @classmethod
    def _schema(cls, file: File) -> pa.Schema:
        """Returns the columns of a file, and then those of its folders' columns that it does not hold itself."""
        if isinstance(file, Part) and file.table_schema is not None:
            return file.table_schema
        schema = cls.stored_schema(file)
        for name, value in folder_values(file).items():
            if name not in schema.names:
                schema = schema.append(pa.field(name, value.type, metadata=FROM_FOLDER))
        return schema

    def empty(self) -> pa.Table:
        # Arrow's own `empty_table` fails on JSON within a map or a list.
        table = pa.table([pa.nulls(0, field.type) for field in self.schema], self.schema.names)
        return self.roles.apply(table, lambda row: self.file.path)

    def for_loader(self, table: pa.Table, where: Callable[[int], str]) -> pa.Table:
        """Builds the loader's table from rows as the file holds them. `where` names a row for an error."""
        return self.roles.apply(self._complete(table), where)

    def _complete(self, table: pa.Table) -> pa.Table:
        """Puts the columns in the schema's order. Those that the file lacks come from its folders, or are missing."""
        if table.column_names == self.schema.names:  # which may then hold a name twice
            return table
        values = folder_values(self.file)
        columns = [
            table[field.name]
            if field.name in table.column_names
            else pa.repeat(values.get(field.name, pa.scalar(None, field.type)), len(table))
            for field in self.schema
        ]
        return pa.table(columns, self.schema.names)


def _check_types(readers: Sequence[TypedReader]) -> None:
    """Refuses files that give one column types which can't be merged."""
    first = readers[0].empty().schema
    for reader in readers[1:]:
        for field in reader.empty().schema:
            if clash(field.type, expected := first.field(field.name).type):
                raise InputError(
                    f"The column {field.name!r} is {expected} in {readers[0].file.path}, "
                    f"but {field.type} in {reader.file.path}"
                )


def clash(one: pa.DataType, other: pa.DataType) -> bool:
    """Tells whether no type holds the values of both."""
    try:
        pa.unify_schemas([pa.schema({"x": one}), pa.schema({"x": other})], promote_options="permissive")
    except pa.ArrowException:
        return True
    return False


def _index_first(schema: pa.Schema, levels: int) -> list[str]:
    """Returns the names of the columns, with a pandas index of so many named `levels` in front.

    pandas stores an index last. An index of that kind holds the ids, as it does in a DataFrame.
    """
    index = [name for name in (schema.pandas_metadata or {}).get("index_columns", ()) if name in schema.names]
    if len(index) == len(named_positions(index)) == levels:
        return [*index, *(name for name in schema.names if name not in index)]
    return list(schema.names)
