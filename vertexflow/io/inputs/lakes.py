"""Handles tables whose log says which files count. Delta Lake's are read, and Iceberg's and Hudi's refused."""

import posixpath
import re
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePosixPath

import pyarrow as pa
from pyarrow import fs

from vertexflow.errors import InputError
from vertexflow.io.inputs.parts import Part
from vertexflow.io.paths import File

_DELTA_LOG = "_delta_log"
_HUDI_LOG = ".hoodie"
_ICEBERG_LOG = re.compile(r"\.metadata\.json(\.gz)?$")


def table_parts(files: Sequence[File], top: str, named: str) -> list[Part]:
    """Returns those of the files that count. They were found below the folder `top`, for the path `named`."""
    if [file.path for file in files] == [named]:
        return [Part.of(files[0])]
    system = files[0].system
    try:
        folders = _possible_tables(files, top)
        logs = system.get_file_info([f"{folder}/{log}" for folder in folders for log in (_DELTA_LOG, _HUDI_LOG)])
        found = sorted(info.path for info in logs if info.type == fs.FileType.Directory)
        if f"{named}/{_DELTA_LOG}" in found:
            return _delta_parts(files, named)
        has_iceberg = _has_iceberg_log(files, folders)
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"Can't read {named}: {error}") from None
    problem = "whose files include removed rows"
    for folder, log in map(posixpath.split, found):
        if log == _DELTA_LOG:
            raise InputError(f"{named} reaches into a Delta Lake table, {problem}. Read its folder, {folder}, instead")
    if found or has_iceberg:
        raise InputError(
            f"{named} is part or all of {'a Hudi' if found else 'an Iceberg'} table, {problem}. "
            "Read it with that format's own library, and pass the rows to from_edges"
        )
    return [Part.of(file) for file in files]


def _possible_tables(files: Sequence[File], top: str) -> set[str]:
    """Returns the folders from `top` down to the files, and the one above `top` if that is a partition's."""
    highest = re.sub(r"(/[^/=]+=[^/]*)+$", "", top)
    parents = {str(parent) for folder in {posixpath.dirname(f.path) for f in files} for parent in _and_above(folder)}
    partitions = {folder for folder in parents if "=" in posixpath.basename(folder)} - {top}
    return {folder for folder in parents - partitions if len(folder) >= len(highest) and folder != "."}


def _and_above(folder: str) -> list[PurePosixPath]:
    """Returns a folder and all the folders above it."""
    return [PurePosixPath(folder), *PurePosixPath(folder).parents]


def _has_iceberg_log(files: Sequence[File], folders: set[str]) -> bool:
    """Looks among the files, and in the folder `metadata` that Iceberg keeps beside `data`."""
    paths = [file.path for file in files]
    for folder in folders:
        if folder.endswith("/data"):
            system, beside = files[0].system, folder.removesuffix("data") + "metadata"
            if system.get_file_info(beside).type == fs.FileType.Directory:
                paths += [info.path for info in system.get_file_info(fs.FileSelector(beside))]
    return any("/metadata/" in path and _ICEBERG_LOG.search(path) for path in paths)


def _delta_parts(files: Sequence[File], folder: str) -> list[Part]:
    """Returns the files of the table's latest version."""
    try:
        import deltalake
    except ImportError:
        raise InputError(f'{folder} is a Delta Lake table. To read it: pip install "vertexflow[delta]"') from None
    from pyarrow.dataset import get_partition_keys

    system = files[0].system
    # deltalake is given a copy of the log, as its own clients would not have the file system's address and keys.
    with tempfile.TemporaryDirectory() as copy:
        local = fs.SubTreeFileSystem(copy, fs.LocalFileSystem())
        local.create_dir(_DELTA_LOG)
        fs.copy_files(f"{folder}/{_DELTA_LOG}", _DELTA_LOG, source_filesystem=system, destination_filesystem=local)
        try:
            table = deltalake.DeltaTable(copy)
            dataset, partition_names = table.to_pyarrow_dataset(), table.metadata().partition_columns
        except deltalake.exceptions.DeltaError as error:
            raise InputError(f"Can't read the Delta Lake table {folder}: {error}") from None
    schema, by_path, parts = dataset.schema, {file.path: file for file in files}, []
    for fragment in sorted(dataset.get_fragments(), key=lambda fragment: fragment.path):
        if (file := by_path.get(f"{folder}/{fragment.path}")) is None:
            raise InputError(f"The Delta Lake table {folder} lists {fragment.path}, which is not among its files")
        keys = get_partition_keys(fragment.partition_expression)
        values = {name: pa.scalar(keys.get(name), schema.field(name).type) for name in partition_names}
        parts.append(replace(Part.of(file), folder_values=values, table_schema=schema))
    if not parts:
        raise InputError(f"The Delta Lake table {folder} is empty")
    return parts
