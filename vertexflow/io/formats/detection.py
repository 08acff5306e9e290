"""Tells the format of some files from their names and their heads."""

import codecs
import json
import re
from collections.abc import Sequence
from dataclasses import replace

from vertexflow.errors import InputError
from vertexflow.io.formats.registry import (
    DELIMITED,
    FORMATS,
    JSON_LINES,
    JSON_VALUE,
    NETWORKX,
    GraphFormat,
    TableFormat,
)
from vertexflow.io.inputs.parts import Part
from vertexflow.io.inputs.text import check_text
from vertexflow.io.paths import HEAD_BYTES, File

_BINARY_SIGNATURE_BYTES = 8  # enough to tell each of the binary formats

# Formats that can't be read, and that would otherwise pass for an edge list or get an error about its columns.
_RDF_TERM = rb"(<[^>\s]*>|_:\S+)"
_UNREAD = {
    "DOT": rb"(?is)(?:\s*+(?:(?://|#)[^\r\n]*+|/\*.*?\*/))*+\s*(strict\s+)?(di)?graph\b\s*(\w+|\"[^\"]*\")?\s*\{",
    "N-Triples": rb"(?:\s*+#[^\r\n]*+)*+\s*%b\s*%b\s*[<_\"][^\r\n]*\.[ \t]*(#|[\r\n]|\Z)" % (_RDF_TERM, _RDF_TERM),
    "Turtle": rb"(?:\s*+#[^\r\n]*+)*+\s*(@prefix|@base|PREFIX|BASE)\s+(\S*:\s*)?<",
    "TNTP": rb"(?:\s*+~[^\r\n]*+)*+\s*<(NUMBER OF \w+|FIRST THRU NODE|TOTAL OD FLOW|END OF METADATA)>",
    "HTML or XML": rb"(?i)\s*(<[?!]|<html|<\S+\s+xmlns)",
    "GDF": rb"(?i)\s*nodedef>",
    "UCINET DL": rb"(?i)\s*dl[\s,]+nr?\s*=",
    "LEDA": rb"(?:\s*+#[^\r\n]*+)*+\s*LEDA\.GRAPH",
    "graph6": rb">>(graph|sparse|digraph)6<<",
    "Avro": rb"Obj\x01",
    "ORC": rb"ORC[\x00-\x08\x0a\x11]",
    "a ZIP archive or a workbook": rb"PK\x03\x04",
}
_UNREAD_SUFFIXES = {".dot": "DOT", ".gv": "DOT", ".nt": "N-Triples", ".tntp": "TNTP", ".tgf": "TGF"}


def detect(files: Sequence[File], given: str | None) -> TableFormat | GraphFormat:
    """Returns the format that `format=` names, or else the one that all the files have."""
    if given is not None:
        for format in FORMATS:
            if str(given).lower() in (format.name, *format.aliases):
                return format
        raise InputError(f"format={given!r} is not one of {', '.join(format.name for format in FORMATS)}")
    # Parts with one suffix are taken to be alike, which spares a remote folder a request for each.
    formats = {_detect(file): file for file in {file.suffix: file for file in files}.values()}
    if len(formats) > 1:
        found = " and ".join(f"{file.path} is {format.name}" for format, file in formats.items())
        raise InputError(f"The files must have one format, but {found}. Choose among them with a glob")
    return next(iter(formats))


def with_encoding(parts: list[Part], encoding: str | None) -> list[Part]:
    """Returns parts that are read in the user's `encoding=`, unless their format is binary and so has none."""
    if _is_utf8(encoding):
        return parts
    head = parts[0].head(_BINARY_SIGNATURE_BYTES)
    if any(format.is_binary and format.matches(head) for format in FORMATS):
        return parts
    return [replace(part, encoding=encoding) for part in parts]


def _detect(file: File) -> TableFormat | GraphFormat:
    """Tells one file's format by its head, or else by its suffix. What neither settles is delimited text."""
    head = file.head().removeprefix(codecs.BOM_UTF8)
    if not head.strip():
        raise InputError(f"{file.path} is empty")
    by_content = (format for format in FORMATS if format.matches(head))
    by_name = (format for format in FORMATS if file.suffix in format.suffixes)
    format = next(by_content, None) or next(by_name, DELIMITED)
    if format in (DELIMITED, NETWORKX):
        _refuse_unread(file, head)
    if not format.is_binary:
        check_text(head, file)
    return JSON_VALUE if format is JSON_LINES and _is_one_json_graph(file, head) else format


def _refuse_unread(file: File, head: bytes) -> None:
    """Refuses a file in a known format that has no reader."""
    by_content = (name for name, signature in _UNREAD.items() if re.match(signature, head))
    if name := next(by_content, _UNREAD_SUFFIXES.get(file.suffix)):
        raise InputError(f"{file.path} holds {name}, which can't be read. Convert it to an edge list or to GraphML")


def _is_one_json_graph(file: File, head: bytes) -> bool:
    """Tells a JSON object that fills the file from the first of many lines that each hold an edge."""
    if file.suffix in JSON_LINES.suffixes:
        return False
    first, *rest = head.strip().splitlines()
    try:
        fields = json.loads(first)
    except (ValueError, RecursionError):
        return True
    is_alone = not rest and len(head) < HEAD_BYTES and isinstance(fields, dict)
    return is_alone and any(isinstance(fields.get(name), list) for name in ("nodes", "edges", "links"))


def _is_utf8(encoding: str | None) -> bool:
    """Tells whether `encoding=` is UTF-8 or absent, and refuses a name that is no encoding."""
    try:
        "".encode(encoding or "utf-8")  # which, unlike the look-up, refuses codecs that are not for text
        return codecs.lookup(encoding or "utf-8").name in ("utf-8", "utf-8-sig")
    except (LookupError, ValueError):
        raise InputError(f'encoding={encoding!r} is not the name of one, such as "utf-16" or "cp1252"') from None
