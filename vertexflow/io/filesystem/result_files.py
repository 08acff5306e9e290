"""Names the files that `write` makes, and tells which of them a reader takes.

A folder holds `part-00000-<tag>.parquet` and so on, and the manifest `_vertexflow-<tag>-<count>-parts`, which is
an empty file. A single file is staged beside its target, under names that start with `.vertexflow-`.
"""

import posixpath
import re
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterable

from pyarrow import fs

from vertexflow.io.filesystem.generations import TAG, Generation, latest

FINISHED = "_vertexflow"  # written last, for other programs to wait for
MANIFEST = re.compile(rf"_vertexflow-{TAG}-(\d+)-parts")
BOOKKEEPING = re.compile(rf"_vertexflow-{TAG}-[\w-]+")
PART = re.compile(rf"part-\d+-{TAG}\.parquet")
UNTAGGED_PART = re.compile(r"part-\d+\.parquet")  # as Vertexflow 0.1 named them
_STAGED_WHOLE = re.compile(rf"(?s)(\.vertexflow-[0-9a-f]{{8}}-{TAG}-)whole-(.+)")


def part_names(generation: Generation, count: int) -> list[str]:
    """Returns the names that the `count` parts of a written folder have in the end."""
    return [f"part-{index:05}-{generation.tag}.parquet" for index in range(count)]


def manifest_name(generation: Generation, count: int) -> str:
    """Returns the name of the empty file that commits a written folder."""
    return f"_vertexflow-{generation.tag}-{count}-parts"


def staging_prefix(name: str) -> str:
    """Returns what the staged files for a single file start with. It is short, however long the name is."""
    return f".vertexflow-{zlib.crc32(name.encode(errors='replace')):08x}-"


def committed_files(listing: Iterable[fs.FileInfo]) -> dict[str, fs.FileInfo]:
    """Returns the files of a listing by the paths that they stand for, as the last finished writes left them."""
    folders: dict[str, dict[str, fs.FileInfo]] = defaultdict(dict)
    for info in listing:
        if info.is_file:
            folders[posixpath.dirname(info.path)][info.base_name] = info
    found: dict[str, fs.FileInfo] = {}
    for folder, files in folders.items():
        current = {name: files[name] for name in _without_other_generations(folder, files)} | _stand_ins(files)
        found |= {posixpath.join(folder, name): info for name, info in current.items()}
    return found


def _without_other_generations(folder: str, names: Collection[str]) -> list[str]:
    """Drops from a folder's names the parts that its latest manifest does not stand for."""
    if not any(map(BOOKKEEPING.fullmatch, names)):  # which also holds for parts that were copied elsewhere
        return list(names)
    others = [name for name in names if not PART.fullmatch(name)]
    manifest = latest(names, MANIFEST)
    if manifest is None:
        return others
    parts = part_names(Generation.of(manifest), int(manifest.split("-")[-2]))
    for part in parts:
        if part not in names:
            raise FileNotFoundError(f"{folder}/{part}, which is a part of the result there, is missing")
    return parts + [name for name in others if not UNTAGGED_PART.fullmatch(name)]


def _stand_ins(files: dict[str, fs.FileInfo]) -> dict[str, fs.FileInfo]:
    """Returns the staged files whose targets are missing or empty, as HDFS and Azure leave one while replacing it."""
    found = {}
    for staged in filter(None, map(_STAGED_WHOLE.fullmatch, files)):
        prefix, target = staged.groups()
        if f"{prefix}committed" in files and not (target in files and files[target].size):
            found[staged.group()] = target
    return {found[name]: files[name] for name in sorted(found, key=Generation.of)}
