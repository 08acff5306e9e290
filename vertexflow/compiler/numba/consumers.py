"""Says how `sum`, `min`, `any` and their like take the items of a generator expression.

No generator object exists in compiled code. The expression becomes a function whose loop updates a total as each item
comes, and returns that.
"""

import functools
import heapq
import itertools
import math
import statistics
from collections import Counter
from collections.abc import Callable, Collection, Hashable
from typing import NamedTuple

from vertexflow.compiler.library import Key, T, falsehood, found, found_or, larger, plus, present, same, smaller


class Reduction(NamedTuple):
    """Says what becomes of a generator expression's items. Without a `step` they are put in a list."""

    start: object = None  # the total before the first item
    step: Callable[..., object] | None = None  # takes the total and an item, and returns the new total
    done: Callable[..., object] | None = None  # tells from the total whether the other items can be skipped
    seeded: bool = False  # whether the consumer's second argument, if it has one, is the start
    finish: Callable[..., object] | None = None  # is called on the total instead of the consumer
    into_owner: bool = False  # whether the consumer is a method, whose owner is the start


_STATISTICS = (
    "fmean",
    "mean",
    "median",
    "median_low",
    "median_high",
    "mode",
    "stdev",
    "pstdev",
    "variance",
    "pvariance",
)
_TAKING_ALL = {
    *(sum, min, max, list, sorted, tuple, set, frozenset, dict, Counter, dict.fromkeys, functools.reduce),
    *(math.fsum, math.prod, heapq.nsmallest, heapq.nlargest),
    *(itertools.combinations, itertools.permutations, itertools.product),
    *(getattr(statistics, name) for name in _STATISTICS),
    *("join", "union", "intersection", "difference", "symmetric_difference", "issubset"),
}


def reduction_for(consumer: object, positional: int, keywords: Collection[str]) -> Reduction | None:
    """Returns the reduction for `consumer(x for ...)`, when that has so many positional arguments and these others.

    Returns None unless the consumer takes all the items at once. A method is given by its name.
    """
    if consumer is sum and not keywords:
        return Reduction(start=0, step=plus, seeded=True, finish=same)
    if consumer is any:
        return Reduction(start=False, step=_truth_of_latest, done=same, finish=same)
    if consumer is all:
        return Reduction(start=True, step=_truth_of_latest, done=falsehood, finish=same)
    if consumer is next:
        return Reduction(step=_latest, done=_always, finish=found_or if positional > 1 else found)
    if (consumer is min or consumer is max) and "key" not in keywords:
        step = _smaller_so_far if consumer is min else _larger_so_far
        return Reduction(step=step, finish=found_or if keywords else found)
    # These change their owner as each item comes, which the expression may look at.
    if consumer in ("extend", "update", "subtract"):
        return Reduction(step=_ONE_AT_A_TIME[str(consumer)], into_owner=True)
    return Reduction() if isinstance(consumer, Hashable) and consumer in _TAKING_ALL else None


def _extend(owner: list[T], item: T) -> list[T]:
    owner.append(item)
    return owner


def _update(owner: set[T], item: T) -> set[T]:
    owner.update((item,))
    return owner


def _subtract(owner: Counter[T], item: T) -> Counter[T]:
    owner.subtract((item,))
    return owner


_ONE_AT_A_TIME: dict[str, Callable[..., object]] = {"extend": _extend, "update": _update, "subtract": _subtract}


def _smaller_so_far(best: Key | None, item: Key) -> Key:
    return item if best is None else smaller(present(best), item)


def _larger_so_far(best: Key | None, item: Key) -> Key:
    return item if best is None else larger(present(best), item)


def _latest(before: object, item: T) -> T:
    return item


def _truth_of_latest(before: object, item: object) -> bool:
    return bool(item)


def _always(total: object) -> bool:
    return True
