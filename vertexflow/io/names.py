"""What the names of columns say about the ends of an edge."""

import re
from collections.abc import Sequence

_PAIRS = (
    *[("startid", "endid"), ("from", "to"), ("fromnode", "tonode"), ("sender", "receiver"), ("sender", "recipient")],
    *[(source, target) for source in ("source", "origin") for target in ("target", "destination", "dest")],
    *[("src", target) for target in ("dst", "dest", "tgt")],
    *[(f"{word}1", f"{word}2") for word in ("node", "id", "vertex")],
)
_SOURCES, _TARGETS = map(frozenset, zip(*_PAIRS, strict=True))


def spelling(name: str) -> str:
    """A name without its case, its punctuation, or the type and id space that Neo4j adds."""
    if neo4j := re.search(r":(START_ID|END_ID|ID)\b", name, re.IGNORECASE):
        name = neo4j[1]
    return re.sub(r":(int|long|float|double)$|[\W_]", "", name.lower())


def named(names: Sequence[str]) -> list[int]:
    """Leaves out the row numbers that pandas and R save, and the nothing after a trailing separator."""
    return [i for i, name in enumerate(names) if not re.fullmatch(r"|Unnamed: \d+|__index_level_\d+__", name)]


def _plainly(names: Sequence[str], *words: str) -> list[int]:
    return [i for i, name in enumerate(map(spelling, names)) if name in words or name.removesuffix("id") in words]


def plain_pairs(names: Sequence[str]) -> list[tuple[int, int]]:
    """Such as `from` and `to`. One in the first two columns beats the others."""
    plain = _plainly(names, *_SOURCES, *_TARGETS)
    few, front = [names[i] for i in plain], set(named(names)[:2])
    pairs = [(plain[i], plain[j]) for s, t in _PAIRS for i in _plainly(few, s) for j in _plainly(few, t)]
    return [pair for pair in pairs if set(pair) == front] or pairs


def usual_ends(names: Sequence[str]) -> tuple[list[int], list[int]]:
    """The columns whose names suggest the source, and the target. Names that belong together beat lone ones."""
    words = {i: [w.lower() for w in re.findall(r"[A-Z]?[a-z]+|[A-Z]+|\d+", name)] for i, name in enumerate(names)}
    compounds = {tuple(parts): i for i, parts in words.items() if len(parts) == 2}
    pairs = plain_pairs(names) or [
        (i, compounds[twin])
        for (first, second), i in compounds.items()
        for source, target in _PAIRS
        for word, twin in ((first, (target, second)), (second, (first, target)))
        if word == source and twin in compounds
    ]
    if pairs:
        return sorted({i for i, _ in pairs}), sorted({j for _, j in pairs})

    def lone(usual: frozenset[str], at_the_front: str) -> list[int]:
        found = _plainly(names, *usual) or [i for (word, _), i in compounds.items() if word in usual]
        return found or [i for i, name in enumerate(names[:2]) if spelling(name) == at_the_front]

    return lone(_SOURCES, "start"), lone(_TARGETS, "end")  # which further back are more often times
