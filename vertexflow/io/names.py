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

# Names of what numbers, dates, labels or measures an edge.
_NO_END = re.compile(
    "(edge|link|row|record|event|transaction|txn?)?id|edge|index|row|key|no"
    "|date|time|datetime|timestamp|(created|updated|deleted)(at|on)?|year"
    "|relation|relationship|predicate|type|amount|count|quantity|price|cost|score|rating|distance|duration"
)
# Words that tell two columns of one kind apart, as in `Gene A` and `Gene B`.
_SIDES = frozenset(["a", "b", "l", "r", "left", "right", "first", "second", "start", "end", *_SOURCES, *_TARGETS])
# Words for the part that a vertex plays towards another of its kind.
_RELATIVES = re.compile(
    "parent|child|manager|boss|supervisor|mentor|friend|follow(er|ee|ed|ing|s)|neighbou?r|peer|partner|contact"
    "|other|next|prev(ious)?|reply|referrer|head|tail|subject|object|winner|loser"
)
# The second kind of vertex in a table of ratings or purchases.
_GOODS = frozenset(["item", "product", "movie", "film", "book", "song", "track"])


def spelling(name: str) -> str:
    """A name without its case, its punctuation, or the type and id space that Neo4j adds."""
    if neo4j := re.search(r":(START_ID|END_ID|ID)\b", name, re.IGNORECASE):
        name = neo4j[1]
    return re.sub(r":(int|long|float|double)$|[\W_]", "", name.lower())


def named(names: Sequence[str]) -> list[int]:
    """Leaves out the row numbers that pandas and R save, Neo4j's `:IGNORE`, and what follows a trailing separator."""
    unnamed = r"|Unnamed: \d+|__index_level_\d+__|.*:IGNORE"
    return [i for i, name in enumerate(names) if not re.fullmatch(unnamed, name)]


def placeholder(position: int) -> str:
    """Names a column that came without a name."""
    return f"column{position + 1}"


def is_placeholder(name: str) -> bool:
    """Tells whether a name only numbers its column, as ours do and those of R, Spark and Arrow."""
    return re.fullmatch(r"(?i)_?(c|v|x|f|col|column|field|var)_?\d+", name) is not None


def names_no_end(name: str) -> bool:
    return _NO_END.fullmatch(spelling(name)) is not None


def names_a_time(name: str) -> bool:
    return not {"date", "time", "timestamp", "at"}.isdisjoint(_words(name))


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", name)]


def _kind(name: str) -> list[str]:
    """Returns the words that say what a column's ids stand for: `member` for `Member1.id`."""
    words = _words(re.sub(r"(?i)id$", "", name))
    return [word for word in words if word not in _SIDES and word != "id" and not word.isdigit()]


def are_twins(one: str, other: str) -> bool:
    """Tells whether names say that two columns hold ids of one kind: `record_l` and `record_r`, `id` and `parent`."""
    if is_placeholder(one) or is_placeholder(other):
        return False
    if spelling(one) == "id":
        return bool(_RELATIVES.fullmatch("".join(_kind(other))))
    stems = [re.sub(r"(?<=...)(er|or|ee|ed|ing)$", "", "".join(_kind(name))) for name in (one, other)]
    return stems[0] == stems[1] != ""


def receives_from(one: str, other: str) -> bool:
    """Tells whether the names are like `payee` and `payer`, so that edges lead to the first."""
    return are_twins(one, other) and "".join(_kind(one)).endswith("ee")


def name_two_kinds(one: str, other: str) -> bool:
    """Tells whether names say that two columns hold ids of different things, as `userId` and `filmId` do."""
    kinds = [_kind(one), _kind(other)]
    if are_twins(one, other) or set(kinds[0]) & set(kinds[1]) or all(usual_ends([one, other])):
        return False
    if any(len("".join(kind)) < 2 or any(map(_RELATIVES.fullmatch, kind)) for kind in kinds):
        return False
    return all(spelling(name).endswith("id") for name in (one, other)) or not _GOODS.isdisjoint(kinds[0] + kinds[1])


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
    words = {i: _words(name) for i, name in enumerate(names)}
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
