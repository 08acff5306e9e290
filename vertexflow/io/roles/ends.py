"""Finds the two columns of a file or a table that are the ends of its edges.

1. `source=` and `target=`, or else usual names, settle the ends.
2. Otherwise the first two columns are taken, if they look like ids and no other pair looks clearly more like one id
   space. Times, fractions and a handful of repeated labels are not ids.
3. Otherwise a `Doubt` shows the first rows and the likeliest pair.
4. Ends whose names say that they number different things need `bipartite=`, if the numbers may overlap.
"""

from collections.abc import Mapping, Sequence
from itertools import combinations

from vertexflow.errors import InputError
from vertexflow.io.cells import is_amount
from vertexflow.io.roles.advice import Choice, Doubt
from vertexflow.io.roles.names import (
    are_twins,
    is_placeholder,
    name_two_kinds,
    names_a_time,
    names_no_end,
    receives_from,
    usual_ends,
)
from vertexflow.io.roles.samples import Column, Sample

Pair = tuple[int, int]

_CLEARLY = 4  # how many times more alike than the first two columns another pair must be
_LEAST_SHARED_TEXT = 0.02  # text is rarely equal by chance, and a sample of a large graph repeats few ids
_LEAST_SHARED_RANGE = 0.3  # ranges of numbers do overlap by chance
_MOST_LOOPS = 0.1  # the share of rows in which real ends are equal
_SMALL = 10  # ratings and counts start below this, and often end there
_MOST_COLUMNS = 40  # Only so many are compared with each other, as the pairs grow with the square.


def find_ends(
    sample: Sample, given: Mapping[str, int], free: Sequence[int], weight: int | None, origin: str, bipartite: bool
) -> Pair:
    """Returns the positions of the source and the target: those `given`, and the rest from the `free` columns.

    `weight` is a column without a name that is the weight if the first two are the ends.
    """
    if len(given) + len(free) < 2:
        raise InputError(f"{origin}: an edge needs a source and a target, but the columns are {list(sample.names)}")
    pairs = _possible_pairs(given, free)
    first = pairs[0]
    usual = usual_ends(sample.names)
    sources = [given["source"]] if "source" in given else [end for end in usual.sources if end in free]
    targets = [given["target"]] if "target" in given else [end for end in usual.targets if end in free]
    named = [(source, target) for source in sources for target in targets if source != target]
    if len(named) == 1 and (given or usual.are_plain):
        return named[0]
    # Compounds may describe the edge instead, as in `client, server, src_port, dst_port` or `from_date, to_date`.
    if len(named) == 1 and min(named[0]) <= free[1] and not names_a_time(sample.names[named[0][0]]):
        return named[0]
    if len(given) + len(free) == 2 and (first[1] in sources or first[0] in targets):
        return first[1], first[0]

    # The names don't settle it, so the values must.
    named = [pair for pair in named if not any(sample.columns[end].non_ids for end in pair)]
    objection = _objection(sample, first, pairs, weight, bipartite)
    is_lone_name_astray = bool(sources) != bool(targets) and first[0] not in sources and first[1] not in targets
    if not objection and not is_lone_name_astray and named in ([], [first]):
        return first
    if named and not objection:  # both readings are sound, so both are offered
        likeliest = named if first in named or first[::-1] in named else [first, *named]
    else:
        likeliest = [max([*named, *pairs], key=lambda pair: _merit(sample, pair, pair in named))]
    if not given:
        likeliest = [pair[::-1] if receives_from(*(sample.names[end] for end in pair)) else pair for pair in likeliest]
    raise _doubt(sample, likeliest, objection or "the names point to other columns than the first two", origin)


def _possible_pairs(given: Mapping[str, int], free: Sequence[int]) -> list[Pair]:
    """Returns the pairs of columns that could be the ends. The first is the one that their order suggests."""
    if len(given) == 2:
        return [(given["source"], given["target"])]
    if "source" in given:
        return [(given["source"], other) for other in free]
    if "target" in given:
        return [(other, given["target"]) for other in free]
    return list(combinations(free[:_MOST_COLUMNS], 2))


def _doubt(sample: Sample, likeliest: Sequence[Pair], reason: str, origin: str) -> Doubt:
    """Builds the doubt that shows the first rows, and offers each of the `likeliest` pairs."""
    choices = {
        f"If edges lead from {sample.names[source]} to {sample.names[target]}": Choice(
            source=_option(sample, source), target=_option(sample, target)
        )
        for source, target in likeliest
    }
    return Doubt(
        f"{origin}: can't tell which columns are the ends of an edge, as {reason}. "
        f"Name them with source= and target=.\n{sample.shown()}",
        choices,
    )


def check_one_id_space(sample: Sample, ends: Pair, origin: str) -> None:
    """Raises a `Doubt` for ends such as `userId` and `filmId`, where user 7 may not be film 7."""
    names = [sample.names[end] for end in ends]
    if not name_two_kinds(*names):
        return
    sources, targets = (sample.columns[end] for end in ends)
    if sources.likeness(targets) or (sources.integers and targets.integers and not sample.rows.span_the_input):
        raise Doubt(
            f"{origin}: can't tell whether an id in {names[0]!r} and the same id in {names[1]!r} are one vertex. "
            f"Say so with bipartite=.\n{sample.shown()}",
            {"If they are different things": {"bipartite": True}, "If they are one vertex": {"bipartite": False}},
        )


def _objection(sample: Sample, first: Pair, pairs: Sequence[Pair], weight: int | None, bipartite: bool) -> str | None:
    """Says why the first two columns can't be taken for the ends, or returns None if they can."""
    names, columns = sample.names, sample.columns
    for end in first:
        if columns[end].non_ids:
            return f"{names[end]} holds {columns[end].non_ids}"
    if weight is not None and columns[weight].values and not any(map(is_amount, columns[weight].values)):
        return f"{names[weight]} holds no weights"
    if len(pairs) == 1:
        return None
    fit = {position for position in set().union(*pairs) if not _is_unlikely(sample, position)}
    rivals = [pair for pair in pairs if set(pair) <= fit and set(pair) != set(first)]
    edges = [edge for edge in zip(columns[first[0]].cells, columns[first[1]].cells, strict=True) if edge[0] != edge[1]]
    share_ids = bool({source for source, _ in edges} & {target for _, target in edges})
    are_of_a_kind = are_twins(names[first[0]], names[first[1]])
    for end in first:
        if rivals and names_no_end(names[end]) and not are_of_a_kind:
            return f"{names[end]} is no usual name for an end"
        if rivals and columns[end].is_unix_time and (names_a_time(names[end]) or not share_ids):
            return f"{names[end]} seems to hold times"
        # Labels can also be the hubs of a few stars, so other text must be there to take their place.
        others = (columns[position] for position in fit.difference(first))
        if _are_labels(columns[end]) and not (share_ids or bipartite) and not all(each.integers for each in others):
            return f"{names[end]} holds a handful of repeated labels"
    if bipartite:  # whose ends need not look alike
        return None
    for pair in rivals:
        if _is_clearly_better(sample, pair, first):
            return f"{names[pair[0]]} and {names[pair[1]]} look more like one set of ids"
    return None


def _are_labels(column: Column) -> bool:
    """Tells whether a column repeats a few different words, as one of categories does."""
    return column.is_handful and len(column.values) > 1 and not column.is_numeric


def _is_unlikely(sample: Sample, position: int) -> bool:
    """Tells whether a column is unlikely to be an end, by its values or its name."""
    column = sample.columns[position]
    has_gaps = not column.values.issuperset(column.cells)
    by_values = column.non_ids or has_gaps or column.is_unix_time or _are_labels(column)
    return bool(by_values) or names_no_end(sample.names[position])


def _is_clearly_better(sample: Sample, rival: Pair, first: Pair) -> bool:
    """Tells whether `rival` looks clearly more like one id space than the first two columns do."""
    one, other = (sample.columns[end] for end in rival)
    front = [sample.columns[end] for end in first]
    likeness = one.likeness(other)
    loops = sum(map(str.__eq__, one.cells, other.cells))
    if likeness <= _CLEARLY * front[0].likeness(front[1]) or loops > _MOST_LOOPS * len(one.cells):
        return False
    if not (one.integers and other.integers):
        return likeness >= _LEAST_SHARED_TEXT
    if likeness < _LEAST_SHARED_RANGE:
        return False
    # A weight's range can match that of the ids by chance. So the front columns that the rival would displace must
    # also look like something other than ids: a time, a row number, or a label with a handful of values.
    displaced = [sample.columns[end] for end in first if end not in rival]
    may_be_rating = max(other.integers) <= _SMALL
    if may_be_rating and loops:
        return False
    if all(each.ticks or (not each.integers and (len(displaced) == 1 or each.is_handful)) for each in displaced):
        return True
    if may_be_rating and len(other.cells) * likeness < _CLEARLY * len(other.values):  # too few rows to expect a loop
        return False
    repeats_edges = len(set(zip(front[0].cells, front[1].cells, strict=True))) < len(one.cells)
    gives_way = all(each.ticks or each.counts_rows or (each.is_handful and repeats_edges) for each in displaced)
    starts_too_high_for_a_count = len(displaced) == 1 and min(other.integers) > _SMALL
    return gives_way or starts_too_high_for_a_count or are_twins(*(sample.names[end] for end in rival))


def _merit(sample: Sample, pair: Pair, has_usual_names: bool) -> float:
    """Scores a pair for the advice. The score never decides how an input is read.

    Each sign is listed with its points, on a scale where sharing all ids is worth 1.
    """
    one, other = (sample.columns[end] for end in pair)
    names = [sample.names[end] for end in pair]
    signs_for = [
        (one.is_numeric == other.is_numeric, 0.5),
        (has_usual_names, 0.5),
        (are_twins(*names) and not names_a_time(names[0]), 1.5),
    ]
    signs_against = [
        *((_is_unlikely(sample, end), 1.0) for end in pair),
        *((bool(column.non_ids), 2.0) for column in (one, other)),
        *((column.ticks or column.counts_rows, 0.125) for column in (one, other)),
        (bool(other.integers) and max(other.integers) <= _SMALL, 0.25),  # ratings
        (not other.integers and len(other.values) == 1 < len(other.cells), 0.5),  # one relation in all triples
    ]
    merit = one.likeness(other)
    for holds, points in signs_for:
        if holds:
            merit += points
    merit -= sum(points for holds, points in signs_against if holds)
    return merit - sum(pair) / 10  # since the ends tend to come first


def _option(sample: Sample, position: int) -> str | int:
    """Returns what `source=` or `target=` takes to choose a column."""
    name = sample.names[position]
    return position if is_placeholder(name) or list(sample.names).count(name) > 1 else name
