"""Telling a file's format from its name and its head."""

import codecs
import re
from collections.abc import Sequence

from vertexflow.errors import InputError
from vertexflow.io.paths import File

# Suffixes that don't settle it, such as .txt, .json and .net, are left to the content.
_SUFFIXES = {
    "delimited": (".csv", ".tsv", ".e", ".v"),
    "parquet": (".parquet", ".pq"),
    "arrow": (".arrow", ".arrows", ".feather", ".ipc"),
    "jsonl": (".jsonl", ".ndjson"),
    "mtx": (),
    "metis": (".graph", ".metis"),
    "dimacs": (".gr", ".dimacs", ".col"),
    "adjlist": (".adjlist", ".adj"),
    "giraph": (),
    "graphml": (".graphml",),
    "gml": (".gml",),
    "gexf": (".gexf",),
    "pajek": (".paj",),
    "networkx": (),
}
_SIGNATURES = {
    "parquet": rb"PAR1[\x00-\x1f]",
    "arrow": rb"ARROW1\0|\xff\xff\xff\xff",
    "mtx": rb"(?i)\s*%+MatrixMarket",
    "graphml": rb"(?s)\s*(?=<).*?<graphml\b",
    "gexf": rb"(?s)\s*(?=<).*?<gexf\b",
    "giraph": rb"\s*\[[^\[\r\n]+,\s*\[\s*[\[\]]",
    "jsonl": rb'\s*(\[\s*)?\{\s*"',
    "dimacs": rb"(?:\s*+c\b[^\r\n]*+)*+\s*p +[a-z]+ +\d+ +\d+\s",
    "pajek": rb"(?i)(?:\s*+%[^\r\n]*+)*+\s*\*(network|vertices)\b",
    "gml": rb"(?:\s*+(?:#|Creator|Version)[^\r\n]*+)*+\s*graph\s*\[",
    "networkx": rb"(?:\s*+#[^\r\n]*+)*+\s*\S+ \S+ \{('|\})",
}
_ALIASES = dict.fromkeys(("csv", "tsv", "edgelist", "snap", "konect"), "delimited") | {"feather": "arrow"}


def detect(files: Sequence[File], given: str | None) -> str:
    if given is not None:
        name = _ALIASES.get(str(given).lower(), str(given).lower())
        if name not in _SUFFIXES:
            raise InputError(f"format={given!r} is not one of {', '.join(_SUFFIXES)}")
        return name
    # Parts with one suffix are taken to be alike, which spares a remote folder a request for each.
    formats = {_detect(file): file for file in {file.suffix: file for file in files}.values()}
    if len(formats) > 1:
        found = " and ".join(f"{file.path} is {name}" for name, file in formats.items())
        raise InputError(f"The files must have one format, but {found}. Choose among them with a glob")
    return next(iter(formats))


def _detect(file: File) -> str:
    head = file.head().removeprefix(codecs.BOM_UTF8)
    if not head.strip():
        raise InputError(f"{file.path} is empty")
    by_content = (name for name, signature in _SIGNATURES.items() if re.match(signature, head))
    by_name = (name for name, suffixes in _SUFFIXES.items() if file.suffix in suffixes)
    name = next(by_content, None) or next(by_name, "delimited")
    if name == "delimited" and re.match(rb"(?i)\s*(<[?!]|<html|(strict )?(di)?graph\b[^\r\n]*\{)", head):
        raise InputError(f"{file.path} holds HTML, XML or DOT, and no graph in a format that can be read")
    return name
