"""Reads any range of the rows of a saved graph's tables, which docs/storage.md describes.

A table is the rows of its files end to end. Format version 2 has a file for each part, and its manifest gives their
lengths. Version 1 has a single file of slots and of each side's ids, and `_files_of_version_1` is all that it needs.
"""

import contextlib
import itertools
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from vertexflow.engine.partition.edges import Columns
from vertexflow.engine.pickled import Pickled
from vertexflow.storage.archive import Archive, Damaged

# These columns are not the user's. Their names are part of the format.
RANK = "vertexflow:rank"
NEIGHBOR = "vertexflow:neighbor"

_RAYS_PICKLES = "ray.data.arrow_pickled_object"  # Ray Data registers this type, whose values unpickle themselves

Files = dict[str, Columns]  # the contents of some files, by their names in the manifest
_Lengths = dict[str, int]  # the number of rows in each file of a table, by its name in the manifest


def holds_objects(typ: pa.DataType) -> bool:
    """Tells whether reading the values of a type would unpickle them, and so could run any code."""
    if isinstance(typ, pa.BaseExtensionType):
        return isinstance(typ, Pickled) or typ.extension_name == _RAYS_PICKLES or holds_objects(typ.storage_type)
    if pa.types.is_dictionary(typ):
        return holds_objects(typ.value_type)
    return any(holds_objects(typ.field(index).type) for index in range(typ.num_fields))


class SavedTables:
    """Hands out the rows of "slots", "vertices", "arcs" and "ids-SIDE", and refuses those that contradict the manifest.

    Compiled code trusts the arrays that are read, so a file with right checksums and wrong contents must not pass.
    """

    def __init__(self, archive: Archive, kept: Files) -> None:
        self.archive, self.about = archive, archive.about
        self._kept = kept  # each serves once in place of its file
        self._files: dict[str, _Lengths] = {}
        self.starts = np.array(self.about["starts"], np.int64)  # the first number of each part
        self.expect(self.starts[0] == 0 and self.starts[-1] == self.about["vertices"])
        self.expect((np.diff(self.starts) >= 0).all())

    def expect(self, holds: bool | np.bool) -> None:
        """Raises `Damaged` unless a condition holds."""
        if not holds:
            raise _contradiction(self.archive)

    def length(self, table: str) -> int:
        """Returns the number of rows in a table."""
        return sum(self._files_of(table).values())

    def batches(self, table: str, first: int, stop: int) -> Iterator[Columns]:
        """Yields a range of a table's rows in one or more batches, of a bounded size unless the version is 1."""
        count = 0
        for name, rows in self._overlaps(table, first, stop).items():
            for batch in self.archive.batches(name, rows):
                count += len(batch)
                yield self._checked(table, dict(zip(batch.schema.names, batch.columns, strict=True)))
        self.expect(count == stop - first)

    def read(self, table: str, first: int, stop: int) -> Columns:
        """Returns a range of a table's rows."""
        (name, rows), *others = self._overlaps(table, first, stop).items()
        if not others and len(rows) == self._files_of(table)[name]:
            return self.read_file(table, name, stop - first)
        batches = list(self.batches(table, first, stop))
        return {column: pa.concat_arrays([batch[column] for batch in batches]) for column in batches[0]}

    def read_file(self, table: str, name: str, length: int) -> Columns:
        """Returns the whole of one of a table's files, which must have so many rows."""
        columns = self._checked(table, self._kept.pop(name) if name in self._kept else self.archive.read(name))
        self.expect(all(len(column) == length for column in columns.values()))
        return columns

    def _overlaps(self, table: str, first: int, stop: int) -> dict[str, range]:
        """Returns the rows that each file has of a range. For an empty range it names one file, which has the types."""
        files = self._files_of(table)
        bounds = itertools.pairwise(itertools.accumulate(files.values(), initial=0))
        ranges = (range(max(first, start) - start, min(stop, end) - start) for start, end in bounds)
        return {name: rows for name, rows in zip(files, ranges, strict=True) if rows} or {next(iter(files)): range(0)}

    def _checked(self, table: str, columns: Columns) -> Columns:
        """Returns the columns, or raises `Damaged` unless they have the table's names and hold no objects."""
        names = {
            "slots": ["rank", "out_degree", "in_degree"],
            "vertices": [RANK, *self.about["vertex_columns"]],
            "arcs": [NEIGHBOR, *self.about["edge_columns"]],
            "labels": ["label"],
        }
        self.expect(list(columns) == names.get(table, ["id"]))
        self.expect(not any(holds_objects(column.type) for column in columns.values()))
        return columns

    def labels(self) -> list[str] | None:
        """Returns the literals that the ids stand for, if they are Python objects."""
        if "labels" not in self.archive.tables:
            return None
        return list(self._checked("labels", self.archive.read("labels"))["label"].to_pylist())

    def _files_of(self, table: str) -> _Lengths:
        if table not in self._files:
            parts = [f"{table}-{part}" for part in range(len(self.starts) - 1)]
            if self.archive.version == 1:
                self._files[table] = self._files_of_version_1(table, parts)
            else:
                self._files[table] = {name: self.archive.length(name) for name in parts}
        return self._files[table]

    def _files_of_version_1(self, table: str, parts: list[str]) -> _Lengths:
        """Works out the lengths that the manifest lacks. That may take as much memory as all the vertices do."""
        if table == "vertices":
            return dict(zip(parts, np.diff(self.starts).tolist(), strict=True))
        if table == "arcs":
            degrees = self.read("slots", 0, self.about["vertices"])["out_degree"].to_numpy()
            return {name: int(own.sum()) for name, own in zip(parts, np.split(degrees, self.starts[1:-1]), strict=True)}
        is_one_side = table != "slots" and self.about["bipartite"]
        return {table: len(self.archive.read(table)["id"]) if is_one_side else self.about["vertices"]}


def _contradiction(archive: Archive) -> Damaged:
    return Damaged(f"{archive.folder.path} is damaged: its files contradict each other")


@contextlib.contextmanager
def refusing_nonsense(archive: Archive) -> Iterator[None]:
    """Raises `Damaged` where the manifest lacks a key, or it or a column has values of the wrong type."""
    try:
        yield
    except (LookupError, TypeError, ValueError, OverflowError, SyntaxError, NotImplementedError) as error:
        raise _contradiction(archive) from error
