"""Tells what the names of columns say about the ends of an edge."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

# The usual names of a source and its target, as `spelling` gives them.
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
    """Returns a name without its case, its punctuation, or the type and id space that Neo4j adds."""
    if neo4j := re.search(r":(START_ID|END_ID|ID)\b", name, re.IGNORECASE):
        name = neo4j[1]
    return re.sub(r":(int|long|float|double)$|[\W_]", "", name.lower())


def named_positions(names: Sequence[str]) -> list[int]:
    """Returns the positions of the columns that count.

    That leaves out the row numbers that pandas and R save, Neo4j's `:IGNORE`, and what follows a trailing separator.
    """
    unnamed = r"|Unnamed: \d+|__index_level_\d+__|.*:IGNORE"
    return [i for i, name in enumerate(names) if not re.fullmatch(unnamed, name)]


def placeholder(position: int) -> str:
    """Names a column that came without a name."""
    return f"column{position + 1}"


def is_placeholder(name: str) -> bool:
    """Tells whether a name only numbers its column, as those of `placeholder`, R, Spark and Arrow do."""
    return re.fullmatch(r"(?i)_?(c|v|x|f|col|column|field|var)_?\d+", name) is not None


def names_no_end(name: str) -> bool:
    """Tells whether a name is that of something about an edge, such as its number, its date or its price."""
    return _NO_END.fullmatch(spelling(name)) is not None


def names_a_time(name: str) -> bool:
    """Tells whether a name has a word such as `date`, or `at` as in `created_at`."""
    return not {"date", "time", "timestamp", "at"}.isdisjoint(_words(name))


def _words(name: str) -> list[str]:
    """Splits a name such as `fromNode_2` into its words, in lower case."""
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
    if are_twins(one, other) or set(kinds[0]) & set(kinds[1]) or names_both_ends([one, other]):
        return False
    if any(len("".join(kind)) < 2 or any(map(_RELATIVES.fullmatch, kind)) for kind in kinds):
        return False
    return all(spelling(name).endswith("id") for name in (one, other)) or not _GOODS.isdisjoint(kinds[0] + kinds[1])


def _plainly(names: Sequence[str], *words: str) -> list[int]:
    """Returns the positions of the names that are one of the words, with or without `id` after it."""
    return [i for i, name in enumerate(map(spelling, names)) if name in words or name.removesuffix("id") in words]


class UsualEnds(NamedTuple):
    """The positions of the columns whose names suggest the source, and the target."""

    sources: list[int]
    targets: list[int]
    are_plain: bool  # whether they are a pair such as `from` and `to`, and neither compounds nor lone names


def usual_ends(names: Sequence[str]) -> UsualEnds:
    """Finds the columns whose names suggest the ends. Plain pairs beat pairs of compounds, which beat lone names."""
    compounds = {(words[0], words[1]): i for i, words in enumerate(map(_words, names)) if len(words) == 2}
    plain_pairs = _plain_pairs(names)
    if pairs := plain_pairs or _compound_pairs(compounds):
        return UsualEnds(sorted({i for i, _ in pairs}), sorted({j for _, j in pairs}), are_plain=bool(plain_pairs))

    def lone(usual: frozenset[str], at_the_front: str) -> list[int]:
        found = _plainly(names, *usual) or [i for (word, _), i in compounds.items() if word in usual]
        return found or [i for i, name in enumerate(names[:2]) if spelling(name) == at_the_front]

    # Further back than the first two columns, `start` and `end` are more often times.
    return UsualEnds(lone(_SOURCES, "start"), lone(_TARGETS, "end"), are_plain=False)


def names_both_ends(names: Sequence[str]) -> bool:
    """Tells whether there is a usual name for a source among these, and one for a target."""
    ends = usual_ends(names)
    return bool(ends.sources and ends.targets)


def _plain_pairs(names: Sequence[str]) -> list[tuple[int, int]]:
    """Finds pairs such as `from` and `to`. One in the first two columns beats the others."""
    plain = _plainly(names, *_SOURCES, *_TARGETS)
    plain_names, front = [names[i] for i in plain], set(named_positions(names)[:2])
    pairs = [
        (plain[i], plain[j])
        for source, target in _PAIRS
        for i in _plainly(plain_names, source)
        for j in _plainly(plain_names, target)
    ]
    return [pair for pair in pairs if set(pair) == front] or pairs


def _compound_pairs(compounds: Mapping[tuple[str, str], int]) -> list[tuple[int, int]]:
    """Finds pairs such as `src_ip` and `dst_ip` among the names of two words, which are given with their positions."""
    return [
        (i, compounds[twin])
        for (first, second), i in compounds.items()
        for source, target in _PAIRS
        for word, twin in ((first, (target, second)), (second, (first, target)))
        if word == source and twin in compounds
    ]
