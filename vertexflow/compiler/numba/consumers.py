"""Says how `sum`, `min`, `any` and their like take the items of a generator expression.

No generator object exists in compiled code. The expression becomes a function whose loop updates a total as each item
comes, and returns that.
"""

from collections.abc import Callable, Collection
from typing import NamedTuple

from vertexflow.compiler.failures import Uncompilable
from vertexflow.compiler.library import Key, T, falsehood, found, found_or, larger, plus, present, same, smaller


class Reduction(NamedTuple):
    """Says what becomes of a generator expression's items. Without a `step` they are put in a list."""

    start: object = None  # the total before the first item
    step: Callable[..., object] | None = None  # takes the total and an item, and returns the new total
    done: Callable[..., object] | None = None  # tells from the total whether the other items can be skipped
    seeded: bool = False  # whether the consumer's second argument, if it has one, is the start
    finish: Callable[..., object] | None = None  # is called on the total instead of the consumer


def reduction_for(consumer: object, positional: int, keywords: Collection[str]) -> Reduction:
    """Returns the reduction for `consumer(x for ...)`, when that has so many positional arguments and these others."""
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
    if any(consumer is other for other in (sum, min, max, list, sorted)):
        return Reduction()
    raise Uncompilable(
        "a generator expression compiles only inside sum, min, max, any, all, next, list or sorted: "
        "write a list comprehension"
    )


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
