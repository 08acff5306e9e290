"""Describes a request to read files as one table of edges or vertices, and checks that their columns agree."""

from collections.abc import Sequence
from dataclasses import dataclass

from vertexflow.errors import InputError
from vertexflow.io.inputs.hive import check_ends_are_named
from vertexflow.io.paths import File
from vertexflow.io.roles.choice import edge_roles, vertex_roles
from vertexflow.io.roles.mapping import Roles
from vertexflow.io.roles.samples import Sample
from vertexflow.io.source import EdgeOptions


@dataclass(frozen=True)
class TableRequest:
    """Asks for some files of one format to be read as one table."""

    files: Sequence[File]
    options: EdgeOptions
    vertices: bool = False  # whether the rows are vertices, and not edges
    header_hint: bool | None = None  # decides for a text file that leaves its header in doubt

    def roles(self, names: Sequence[str], sample: Sample | None) -> Roles:
        """Chooses the roles by the first file, so that a part with its columns in another order means the same."""
        first = self.files[0]
        if self.vertices:
            return vertex_roles(names, first.path)
        check_ends_are_named(first, sample.names if sample else names, self.options)
        return edge_roles(names, self.options, first.path, sample)

    def check_names(self, names: Sequence[Sequence[str]]) -> None:
        """Refuses files whose columns, which `names` lists for each, differ in more than their order."""
        for file, found in zip(self.files, names, strict=True):
            if sorted(found) != sorted(names[0]):
                raise InputError(
                    f"{self.files[0].path} has the columns {list(names[0])}, but {file.path} has {list(found)}"
                )
