"""Describes a file as one part of an input, with what is known about it from outside its bytes."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, fields

import pyarrow as pa

from vertexflow.errors import InputError
from vertexflow.io.paths import File


@dataclass(frozen=True, kw_only=True)
class Part(File):
    """A file with its encoding, and with the columns that its folders or its table's log give it."""

    encoding: str | None = None  # of text that is not UTF-8
    # The columns that have one value in all its rows, as a folder named `day=3` says.
    folder_values: Mapping[str, pa.Scalar] = field(default_factory=dict, compare=False)
    # The columns of the table that it belongs to, if that lists them. An older part may lack some.
    table_schema: pa.Schema | None = field(default=None, compare=False)

    @classmethod
    def of(cls, file: File) -> "Part":
        """Returns a part about which nothing more is known yet."""
        return cls(**{member.name: getattr(file, member.name) for member in fields(file)})

    @contextmanager
    def open(self, seekable: bool = False) -> Iterator[pa.NativeFile]:
        """Opens the file, with its text as UTF-8."""
        with super().open(seekable) as stream:
            if self.encoding is None:
                yield stream
                return
            try:
                yield pa.transcoding_input_stream(stream, self.encoding, "utf-8")
            except UnicodeError as error:
                raise InputError(f"{self.path} is not {self.encoding} text: {error}") from None


def is_transcoded(file: File) -> bool:
    """Tells whether the file is stored in another encoding than the UTF-8 that reading it gives."""
    return isinstance(file, Part) and file.encoding is not None


def folder_values(file: File) -> Mapping[str, pa.Scalar]:
    """Returns the columns that the file's folders add to each of its rows."""
    return file.folder_values if isinstance(file, Part) else {}
