"""Supplies Python's built-in functions and operators, written in the Python that compiles, where Numba's differ.

Each is compiled in its caller's dialect, so the operations in it are checked in turn. A parameter `function` is a
constant, such as `operator.lt`, for which the function is compiled anew. Loops that look as if they could be a call
of `any`, `list` or `sorted` are what those calls are compiled to.
"""

import math
import sys
from collections.abc import Callable, Iterable, Sized
from typing import Any, Protocol, Self, TypeVar

from vertexflow.compiler.dialects import out_of_line

HASH_MODULUS = sys.hash_info.modulus
SMALLEST = -(2**63)
OVERFLOW = "the result does not fit a 64-bit integer"
EXACT_INTS = 2**53  # a float holds every int up to this size
_EXACT_FLOATS = float(EXACT_INTS)
_BEYOND_INTS = 2.0**63  # the first float that is too large for a 64-bit integer


class Ordered(Protocol):
    """Values of this type can be compared with `<` and `>`."""

    def __lt__(self, other: Self, /) -> bool: ...

    def __gt__(self, other: Self, /) -> bool: ...


class Summable(Protocol):
    """Values of this type can be added to each other."""

    def __add__(self, other: Self, /) -> Self: ...


T = TypeVar("T")
U = TypeVar("U")
Key = TypeVar("Key", bound=Ordered)
Term = TypeVar("Term", bound=Summable)
Comparison = Callable[[float, float], bool]
KeyFunction = Callable[[T], Any]  # the `key` of `sorted`, `min` or `max`

# The compiler supplies the code of the functions in this section.


def is_int(number: object) -> bool:
    """Tells whether a number that may be an int or a float is an int just now."""
    raise NotImplementedError


def as_int(number: float) -> int:
    """Converts a number to an int, without checking that it fits."""
    raise NotImplementedError


def present(value: T | None) -> T:
    """Returns a value that may be None as one that cannot be. Raises `TypeError` if it is None."""
    raise NotImplementedError


def by_numba(function: Callable[..., T], *arguments: object) -> T:
    """Calls Numba's own version of a function, which may differ from Python's at the edges."""
    raise NotImplementedError


def fused(a: float, b: float, c: float) -> float:
    """Returns `a * b + c`, rounded once."""
    raise NotImplementedError


def for_array(number: float) -> float:
    """Returns an item of `np.array([...])`: as a float if it may be an int or a float, and else as it is.

    In a program it converts nothing, and only drops a literal's value from the item's type.
    """
    raise NotImplementedError


def holds_nan(value: object) -> bool:
    """Tells whether a value is a NaN, or a tuple with one in it."""
    raise NotImplementedError


# Comparisons and truth


def compare_either(function: Comparison, a: float, b: float) -> bool:
    """Compares an int with a float exactly, even where the int is too large for a float to hold."""
    x, y = float(a), float(b)
    if x != y or -_EXACT_FLOATS < x < _EXACT_FLOATS:
        return function(x, y)
    if x == _BEYOND_INTS and not (is_int(a) and is_int(b)):  # the int was rounded up, so it is the smaller
        return function(0 if is_int(a) else 1, 0 if is_int(b) else 1)
    if is_int(a) or is_int(b):
        return function(as_int(a) if is_int(a) else as_int(x), as_int(b) if is_int(b) else as_int(y))
    return function(x, y)


def is_a_float(number: float) -> bool:
    """Tells whether some float has just this value."""
    return float(number) == number


def equal_if_present(a: object, b: object) -> bool:
    """Returns `a == b` for values that may be None."""
    if a is None:
        return b is None
    return False if b is None else present(a) == present(b)


def unequal(a: object, b: object) -> bool:
    """Returns `a != b` for values that have a rule only for `==`."""
    return not a == b  # noqa: SIM201


def truth_if_present(value: object) -> bool:
    """Returns `bool(value)` for a value that may be None."""
    return False if value is None else bool(present(value))


def not_empty(items: Sized) -> bool:
    return len(items) > 0


def falsehood(value: object) -> bool:
    """Returns `not value` for any value that can be a condition."""
    return False if value else True  # noqa: SIM211


# Integers. Their `+`, `-` and `*` raise on overflow, so whatever is built on those does too.


def negate(a: int) -> int:
    return 0 - a


def magnitude(a: int) -> int:
    return 0 - a if a < 0 else a


def invert(a: int) -> int:
    return -1 - a


def floor_divide(function: Callable[[int, int], int], a: int, b: int) -> int:
    """Returns `a // b`, and raises for the one quotient that overflows."""
    if b == -1 and a == SMALLEST:
        raise OverflowError(OVERFLOW)
    return by_numba(function, a, b)


def divide(a: int, b: int) -> float:
    """Returns `a / b`, rounded once as Python's is, though the operands may have more digits than a float."""
    exact = EXACT_INTS
    if (-exact <= a <= exact and -exact <= b <= exact) or a == 0 or b == 0:
        return float(a) / float(b)
    return divide_long(a, b)


@out_of_line
def divide_long(a: int, b: int) -> float:
    """Returns `a / b` by long division, a bit at a time, until the quotient has more bits than a float.

    Its last bit is then set if there is a remainder, so that the conversion to a float never sees a false tie.
    """
    scale = 1.0 if (a < 0) == (b < 0) else -1.0
    if b == SMALLEST:
        return float(a) / float(b)
    b = abs(b)
    if a == SMALLEST:
        a, scale = -(SMALLEST // 2), scale * 2
    quotient, rest = abs(a) // b, abs(a) % b
    while quotient < 2**55:
        quotient, scale = quotient * 2, scale / 2
        if rest >= b - rest:
            quotient, rest = quotient + 1, rest - (b - rest)
        else:
            rest *= 2
    return scale * float(quotient | 1 if rest else quotient)


def common_divisor(a: int, b: int) -> int:
    """Returns `math.gcd(a, b)`."""
    while b != 0:
        a, b = b, a % b
    return abs(a)


def number_hash(number: int) -> int:
    """Returns `hash(number)` as CPython computes it."""
    rest = number % HASH_MODULUS
    hashed = rest if number >= 0 or rest == 0 else rest - HASH_MODULUS
    return -2 if hashed == -1 else hashed


def divide_with_rest(a: float, b: float) -> tuple[float, float]:
    """Returns `divmod(a, b)`."""
    return a // b, a % b


def shift_left(function: Callable[[int, int], int], a: int, b: int) -> int:
    """Returns `a << b`, and raises if a bit is lost."""
    if b < 0:
        raise ValueError("negative shift count")
    shifted = by_numba(function, a, min(b, 63))
    if a != 0 and (b > 63 or shifted >> b != a):
        raise OverflowError(OVERFLOW)
    return shifted


def shift_right(function: Callable[[int, int], int], a: int, b: int) -> int:
    """Returns `a >> b`, even for a count beyond the width of a word."""
    if b < 0:
        raise ValueError("negative shift count")
    return by_numba(function, a, 63 if b > 63 else b)


def whole_power(base: int, exponent: int) -> int:
    """Returns `base ** exponent`, by squaring, for an exponent that is not negative."""
    power = 1
    while exponent > 0:
        if exponent & 1:
            power *= base
        exponent >>= 1
        if exponent > 0:
            base *= base
    return power


def int_power(base: int, exponent: int) -> object:
    """Returns `base ** exponent`, which is an int, or a float if the exponent is negative."""
    return whole_power(base, exponent) if exponent >= 0 else float(base) ** float(exponent)


# Floats


def float_power(base: float, exponent: float) -> float:
    """Returns `base ** exponent`, with Python's error for a negative power of zero."""
    if base == 0 and -math.inf < exponent < 0:
        raise ZeroDivisionError("0.0 cannot be raised to a negative power")
    return math.pow(base, exponent)


def hypotenuse(a: float, b: float) -> float:
    return by_numba(math.hypot, float(a), float(b))


def in_domain(function: Callable[[float], float], a: float) -> float:
    """Calls a function of `math`, and raises as Python does where Numba would return a NaN or an infinity."""
    result = by_numba(function, float(a))
    if not math.isfinite(result) and not math.isnan(a):
        if math.isnan(result) or -1 <= a <= 1:  # an infinity from so small a number is a pole, as in log(0)
            raise ValueError("math domain error")
        if math.isfinite(a):
            raise OverflowError("math range error")
    return result


def both_in_domain(function: Callable[[float, float], float], a: float, b: float) -> float:
    """Does what `in_domain` does for a function of two numbers."""
    result = by_numba(function, float(a), float(b))
    if not math.isfinite(result) and math.isfinite(a) and math.isfinite(b):
        if math.isnan(result) or a == 0:
            raise ValueError("math domain error")
        raise OverflowError("math range error")
    return result


def logarithm(a: float, base: float) -> float:
    return math.log(a) / math.log(base)


def to_int(function: Callable[[float], int], a: float) -> int:
    """Calls `int`, `round`, `math.floor` or their like, and raises if no 64-bit integer is the answer."""
    if math.isnan(a):
        raise ValueError("cannot convert float NaN to integer")
    if not -_BEYOND_INTS <= a < _BEYOND_INTS:
        raise OverflowError(OVERFLOW)
    return by_numba(function, a)


def round_to(number: float, digits: int) -> float:
    """Rounds the exact value, as Python does: the product's rounding error settles what looks like a tie."""
    scale = 10.0**digits
    if is_int(number) or not abs(number * scale) < _EXACT_FLOATS:
        return number
    scaled = number * scale
    error = fused(float(number), scale, -scaled)
    floor: int = by_numba(math.floor, scaled)
    beyond_half = (scaled - floor - 0.5) + error
    rounds_up = beyond_half > 0 or (beyond_half == 0 and floor % 2 == 1)
    return math.copysign((floor + rounds_up) / scale, number)


# Choices and sums


def plus(a: Term, b: Term) -> Term:
    return a + b


def same(value: T) -> T:
    return value


def smaller(a: Key, b: Key) -> Key:
    """Returns `min(a, b)`, which is `a` if they are equal or have no order."""
    return b if b < a else a


def larger(a: Key, b: Key) -> Key:
    """Returns `max(a, b)`, which is `a` if they are equal or have no order."""
    return b if b > a else a


def found(best: T | None) -> T:
    """Returns what a search has found, and raises if it had no items."""
    if best is None:
        raise ValueError("min(), max() or next() got an empty sequence")
    return present(best)


def found_or(best: T | None, default: U) -> T | U:
    """Returns what a search has found, or `default` if it had no items."""
    return default if best is None else present(best)


# Loops over items


def total(items: Iterable[float], start: float = 0) -> float:
    """Returns `sum(items, start)`."""
    for item in items:
        start = start + item
    return start


def best_of(better: Comparison, items: Iterable[T], key: KeyFunction[T]) -> T | None:
    """Returns the first item whose key no other is `better` than, or None if there are no items."""
    best, best_key = None, None
    for item in items:
        item_key = key(item)
        if best is None or better(item_key, present(best_key)):
            best, best_key = item, item_key
    return best


def extreme(better: Comparison, items: Iterable[T], key: KeyFunction[T] = same) -> T:
    """Returns `min(items, key=key)` if `better` is `<`, and the maximum if it is `>`."""
    return found(best_of(better, items, key))


def extreme_or(better: Comparison, items: Iterable[T], default: T, key: KeyFunction[T] = same) -> T:
    """Does what `extreme` does, but returns `default` if there are no items."""
    return found_or(best_of(better, items, key), default)


def any_of(items: Iterable[object]) -> bool:
    for item in items:  # noqa: SIM110
        if item:
            return True
    return False


def all_of(items: Iterable[object]) -> bool:
    for item in items:  # noqa: SIM110
        if not item:
            return False
    return True


def contains(items: Iterable[object], wanted: object) -> bool:
    for item in items:  # noqa: SIM110
        if item == wanted:
            return True
    return False


def to_list(items: Iterable[T]) -> list[T]:
    listed = []
    for item in items:
        listed.append(item)
    return listed


def list_for_array(function: Callable[[list[float]], T], items: Iterable[float]) -> T:
    """Calls `np.array` or `np.asarray` on a list that mixes ints and floats."""
    return function([for_array(item) for item in items])


# Sorting


def in_order(items: Iterable[T], reverse: bool = False) -> list[T]:
    """Returns `sorted(items, reverse=reverse)`."""
    return merged([sortable(item) for item in items], same, reverse)


def in_order_by(items: Iterable[T], key: KeyFunction[T], reverse: bool = False) -> list[T]:
    """Returns `sorted(items, key=key, reverse=reverse)`. It calls `key` once for each item, as Python does."""
    return [pair[1] for pair in merged([(sortable(key(item)), item) for item in items], _first, reverse)]


def _first(pair: tuple[T, object]) -> T:
    return pair[0]


@out_of_line
def merged(runs: list[T], key: KeyFunction[T], reverse: bool) -> list[T]:
    """Sorts by merging, which is stable. The list that it is given is used up."""
    spare = to_list(runs)
    count, width = len(runs), 1
    while width < count:
        for start in range(0, count, 2 * width):
            middle, stop = min(start + width, count), min(start + 2 * width, count)
            left, right = start, middle
            for out in range(start, stop):
                take_right = left == middle
                if left < middle and right < stop:
                    a, b = key(runs[left]), key(runs[right])
                    take_right = bool(a < b if reverse else b < a)
                spare[out] = runs[right if take_right else left]
                left, right = (left, right + 1) if take_right else (left + 1, right)
        runs, spare, width = spare, runs, 2 * width
    return runs


def sortable(key: T) -> T:
    """Returns a key of a sort, and raises if it holds a NaN."""
    if holds_nan(key):
        raise ValueError("a NaN is sorted, and has no place in an order: test for it with math.isnan()")
    return key


def sort_in_place(items: list[T], key: KeyFunction[T] = same, reverse: bool = False) -> None:
    """Does `items.sort(key=key, reverse=reverse)`. The rule for `sorted` takes the key `same` as no key at all."""
    ordered = sorted(items, key=key, reverse=reverse)
    for position in range(len(items)):
        items[position] = ordered[position]
