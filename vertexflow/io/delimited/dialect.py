"""Describes how the rows of a delimited file are written."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from vertexflow.io.inputs.parts import folder_values
from vertexflow.io.paths import File
from vertexflow.io.source import EdgeOptions
from vertexflow.io.values import TEXT

_COMMENT_MARKS = "#%"


@dataclass(frozen=True)
class Dialect:
    """All that a worker must know to parse any range of a file's bytes."""

    names: Sequence[str]
    separator: str  # " " stands for any run of spaces and tabs
    skip: int  # bytes before the first row of data
    comment: str = _COMMENT_MARKS  # the characters that start a comment line
    rowlike: str | None = None  # matches the start of a comment that may be a row, if it has as many fields
    header: Sequence[str] | None = None  # the cells of the header, if the file has one
    repeated: str | None = None  # the header's line in lower case, if a repeat of it is to be skipped
    preamble: str = ""  # the comments above the rows
    # Where `names` come from positions: what the file calls its columns in a comment, or else placeholders.
    shown_names: Sequence[str] | None = None
    sample: Sequence[Sequence[str]] = field(default=(), repr=False)  # the first rows of data
    folder_cells: Sequence[str | None] = ()  # the values of the last columns, which the names of folders give

    @property
    def width(self) -> int:
        """Returns the number of fields that a row of the file itself has."""
        return len(self.names) - len(self.folder_cells)


def comment_marks(options: EdgeOptions) -> str:
    """Returns the characters that start a comment line."""
    return _COMMENT_MARKS if options.comment is None else options.comment


def with_folder_cells(dialect: Dialect, file: File) -> Dialect:
    """Extends a delimited file's columns by those of its folders that it does not hold itself."""
    values = {name: value for name, value in folder_values(file).items() if name not in (dialect.header or ())}
    if not values:
        return dialect
    cells = [value.cast(TEXT).as_py() for value in values.values()]
    # A column that has its name only from its position gives that name up.
    own_names = [f"{name}_" if name in values else name for name in dialect.names]
    return replace(
        dialect,
        names=[*own_names, *values],
        shown_names=dialect.shown_names and [*dialect.shown_names, *values],
        sample=[[*row, *(cell or "" for cell in cells)] for row in dialect.sample],
        folder_cells=cells,
    )
