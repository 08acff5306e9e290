"""Reads the columns that the names of folders, such as `day=3`, give to the files below them, as in Hive."""

import re
from collections.abc import Sequence
from dataclasses import replace
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc

from vertexflow.errors import InputError
from vertexflow.io.columns import ids_from_text
from vertexflow.io.inputs.parts import Part
from vertexflow.io.paths import File
from vertexflow.io.roles.names import names_both_ends
from vertexflow.io.source import EdgeOptions
from vertexflow.io.values import TEXT

_DECIMAL = r"^-?(0|[1-9]\d{0,14})(\.\d+)?([eE][-+]?\d+)?$"  # with no more digits in front than a float keeps
# A folder's column with one of these names is assumed not to be an end of the edges.
_NO_END = re.compile(r"(?i)weights?|(.*_)?(year|quarter|month|week|day|hour|minute|date|time|dt|ds|part|bucket|shard)")


def with_folder_values(parts: list[Part], top: str) -> list[Part]:
    """Gives each part the columns of the folders between `top` and itself that are named as Hive does."""
    below = [part.path.lstrip("/").removeprefix(top) if part.table_schema is None else "" for part in parts]
    names = dict.fromkeys(unquote(name) for path in below for name in re.findall(r"([^/=]+)=[^/]*/", path))
    if not names:
        return parts
    from pyarrow import dataset

    hive = dataset.HivePartitioning(pa.schema(dict.fromkeys(names, pa.string())))
    rows = [dataset.get_partition_keys(hive.parse(path)) for path in below]
    columns = {name: _typed(pa.chunked_array([[row.get(name) for row in rows]], TEXT)) for name in names}
    return [
        replace(part, folder_values={name: column[row] for name, column in columns.items()}) if path else part
        for row, (part, path) in enumerate(zip(parts, below, strict=True))
    ]


def _typed(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    """Makes numbers of texts that all spell one, but unlike pyarrow leaves `007` as it is."""
    present = texts.drop_null()
    if (whole := ids_from_text(present)).type != TEXT:
        return texts.cast(whole.type)
    if pc.all(pc.match_substring_regex(present, _DECIMAL)).as_py():
        numbers = texts.cast(pa.float64())
        return numbers if len(numbers.unique()) == len(texts.unique()) else texts  # 1.1 and 1.10 are versions
    return texts.cast(pa.bool_()) if set(present.to_pylist()) <= {"true", "false"} else texts


def check_ends_are_named(file: File, names: Sequence[str], options: EdgeOptions) -> None:
    """Refuses to take the ends by position if a folder's name may hold an end, since that column has no position."""
    if not isinstance(file, Part) or file.table_schema is not None:
        return
    doubtful = [name for name in file.folder_values if not _NO_END.fullmatch(name)]
    chosen = {options.source, options.target} - {None}
    if doubtful and len(chosen) < 2 and not chosen & set(doubtful) and not names_both_ends(names):
        raise InputError(
            f"{file.path} has the column {doubtful[0]!r} in the name of a folder, so the order of the columns does "
            "not tell the ends of an edge. Name them with source= and target="
        )
