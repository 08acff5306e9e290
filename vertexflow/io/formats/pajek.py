"""Reads Pajek's networks. NetworkX reads only the first list of edges in one, and drops what it can't interpret."""

import re
from collections.abc import Hashable, Sequence
from itertools import takewhile

from vertexflow.io.formats.documents import document_source, filled_lines
from vertexflow.io.formats.mixed import Attributes, MixedEdge, MixedGraph
from vertexflow.io.paths import File
from vertexflow.io.source import EdgeOptions, RowSource

_MOST_VERTICES = 10_000_000  # since a file need not list them, a few bytes could otherwise fill the memory
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?|[-+]?(inf|nan)", re.IGNORECASE)
_SHAPES = ("ellipse", "box", "diamond", "triangle", "cross", "empty", "house", "man", "woman")


def pajek_source(files: Sequence[File], options: EdgeOptions) -> RowSource:
    """Reads one Pajek file, whose labels are the ids."""
    return document_source(
        files[0],
        "pajek",
        lambda data, file, directed: _parse(filled_lines(data, file)).to_networkx(directed, file.path),
        options,
    )


def _parse(lines: Sequence[str]) -> MixedGraph:
    """Parses lines that are not blank, and raises `ValueError` for what would be lost."""
    sections: list[list[list[str]]] = []
    for line in lines:
        if line.startswith("*"):
            sections.append([])
        if not line.startswith("%"):
            sections[-1].append([quoted or bare for quoted, bare in re.findall(r'"([^"]*)"|(\S+)', line)])
    sections = [section for section in sections if section[0][0].lower() != "*network"]
    kinds = [section[0][0].lower() for section in sections]
    if kinds[:1] != ["*vertices"] or int(sections[0][0][1]) > _MOST_VERTICES:
        raise ValueError(f"it needs a *Vertices line, with at most {_MOST_VERTICES:,}")
    labels, vertices = _vertices(sections[0])
    edges = []
    for kind, (heading, *rows) in zip(kinds[1:], sections[1:], strict=True):
        if kind not in ("*arcs", "*edges"):
            raise ValueError("it holds a second network" if kind == "*vertices" else f"{kind} is not supported")
        relation: Attributes = {"relation": heading[-1].removeprefix(":")} if heading[1:] and ":" in heading[1] else {}
        for words in rows:
            if len(words) < 2 or words[0] not in labels or words[1] not in labels:
                raise ValueError(f"{' '.join(words)!r:.80} does not join two of the {len(labels)} vertices")
            attributes = _attributes(words[2:], ["weight"]) | relation
            edges.append(MixedEdge(labels[words[0]], labels[words[1]], attributes, kind == "*arcs"))
    return MixedGraph(vertices, edges, directed_if_empty=False).with_default_weights()


def _vertices(section: list[list[str]]) -> tuple[dict[str, str], dict[Hashable, Attributes]]:
    """Returns the label for each vertex's number, and the attributes for each label."""
    (_, count, *first_mode), *rows = section
    described = {words[0]: words[1:] for words in rows}
    labels = {number: (described.get(number) or [number])[0] for number in map(str, range(1, int(count) + 1))}
    if len(described) < len(rows) or described.keys() - labels.keys():
        raise ValueError(f"the lines under *Vertices must have different numbers from 1 to {count}")
    vertices: dict[Hashable, Attributes] = {}
    for number, label in labels.items():
        if label in vertices:
            raise ValueError(f"two vertices have the label {label!r}")
        vertices[label] = _attributes(described.get(number, [])[1:], ["x", "y", "z"])
        if first_mode:
            vertices[label]["mode"] = 2 if int(number) > int(first_mode[0]) else 1
    return labels, vertices


def _attributes(words: list[str], number_names: Sequence[str]) -> Attributes:
    """Parses some optional numbers, an optional shape, and then pairs of a name and a value."""
    numbers = list(takewhile(_NUMBER.fullmatch, words[: len(number_names)]))
    attributes: Attributes = dict(zip(number_names, map(float, numbers), strict=False))
    pairs = words[len(numbers) :]
    if pairs and pairs[0].lower() in _SHAPES:
        attributes["shape"] = pairs.pop(0)
    if len(pairs) % 2:
        pairs, attributes["rest"] = pairs[:-1], pairs[-1]  # such as a span of time, `[1-5]`
    return attributes | dict(zip(pairs[::2], pairs[1::2], strict=True))
