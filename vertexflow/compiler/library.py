"""Python's built-in functions, written in the Python that compiles, where Numba's differ or fall short."""

import math
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from vertexflow.compiler.failures import Uncompilable

HASH_MODULUS = sys.hash_info.modulus
SMALLEST = -(2**63)
OVERFLOW = "the result does not fit a 64-bit integer"


def is_int(number: Any) -> bool:
    """Whether a number is an int just now. This and the next three are the compiler's to supply."""
    raise NotImplementedError


def as_int(number: Any) -> int:
    """Unchecked."""
    raise NotImplementedError


def present(value: Any) -> Any:
    """A value that may be None, which raises if it is."""
    raise NotImplementedError


def unchecked(function: Any, *arguments: Any) -> Any:
    """Numba's own version of the function."""
    raise NotImplementedError


def compare_either(function: Any, a: Any, b: Any) -> Any:
    """Exact, where an int is too large for a float to hold."""
    x, y = float(a), float(b)
    if x != y or -9007199254740992.0 < x < 9007199254740992.0:
        return function(x, y)
    if x == 9223372036854775808.0 and not (is_int(a) and is_int(b)):
        return function(0 if is_int(a) else 1, 0 if is_int(b) else 1)
    if is_int(a) or is_int(b):
        return function(as_int(a) if is_int(a) else as_int(x), as_int(b) if is_int(b) else as_int(y))
    return function(x, y)


def is_a_float(number: Any) -> Any:
    """Tells whether some float has just this value."""
    return float(number) == number


def equal_if_present(a: Any, b: Any) -> Any:
    if a is None:
        return b is None
    return False if b is None else present(a) == present(b)


def unequal(a: Any, b: Any) -> Any:
    return not a == b  # noqa: SIM201


def truth_if_present(value: Any) -> bool:
    return False if value is None else bool(present(value))


def not_empty(items: Any) -> bool:
    return len(items) > 0


def falsehood(value: Any) -> bool:
    return False if value else True  # noqa: SIM211


def negate(a: int) -> int:
    return 0 - a


def magnitude(a: int) -> int:
    return 0 - a if a < 0 else a


def invert(a: int) -> int:
    return -1 - a


def floor_divide(function: Any, a: int, b: int) -> Any:
    if b == -1 and a == SMALLEST:
        raise OverflowError(OVERFLOW)
    return unchecked(function, a, b)


def divide(a: int, b: int) -> float:
    """Rounded once, as Python's is, though the operands may have more digits than a float."""
    exact = 9007199254740992
    if (-exact <= a <= exact and -exact <= b <= exact) or a == 0 or b == 0:
        return float(a) / float(b)
    return divide_long(a, b)


def divide_long(a: int, b: int) -> float:
    sign = 1.0 if (a < 0) == (b < 0) else -1.0
    if b == SMALLEST:
        return float(a) / float(b)
    b = abs(b)
    if a == SMALLEST:
        a, sign = -(SMALLEST // 2), sign * 2
    quotient, rest = abs(a) // b, abs(a) % b
    while quotient < 2**55:
        quotient, sign = quotient * 2, sign / 2
        if rest >= b - rest:
            quotient, rest = quotient + 1, rest - (b - rest)
        else:
            rest *= 2
    return sign * float(quotient | 1 if rest else quotient)


def common_divisor(a: int, b: int) -> int:
    while b != 0:
        a, b = b, a % b
    return abs(a)


def hypotenuse(a: Any, b: Any) -> Any:
    return unchecked(math.hypot, float(a), float(b))


def decimal_text(number: int) -> Any:
    return "-9223372036854775808" if number == SMALLEST else unchecked(str, number)


def number_hash(number: int) -> int:
    rest = number % HASH_MODULUS
    hashed = rest if number >= 0 or rest == 0 else rest - HASH_MODULUS
    return -2 if hashed == -1 else hashed


def divide_with_rest(a: Any, b: Any) -> Any:
    return a // b, a % b


def shift_left(function: Any, a: int, b: int) -> Any:
    if b < 0:
        raise ValueError("negative shift count")
    shifted = unchecked(function, a, min(b, 63))
    if a != 0 and (b > 63 or shifted >> b != a):
        raise OverflowError(OVERFLOW)
    return shifted


def shift_right(function: Any, a: int, b: int) -> Any:
    if b < 0:
        raise ValueError("negative shift count")
    return unchecked(function, a, 63 if b > 63 else b)


def whole_power(base: int, exponent: int) -> int:
    power = 1
    while exponent > 0:
        if exponent & 1:
            power *= base
        exponent >>= 1
        if exponent > 0:
            base *= base
    return power


def int_power(base: int, exponent: int) -> Any:
    return whole_power(base, exponent) if exponent >= 0 else float(base) ** float(exponent)


def float_power(base: Any, exponent: Any) -> Any:
    if base == 0 and -math.inf < exponent < 0:
        raise ZeroDivisionError("0.0 cannot be raised to a negative power")
    return math.pow(base, exponent)


def in_domain(function: Any, a: Any) -> Any:
    result = unchecked(function, float(a))
    if not math.isfinite(result) and not math.isnan(a):
        if math.isnan(result) or -1 <= a <= 1:
            raise ValueError("math domain error")
        if math.isfinite(a):
            raise OverflowError("math range error")
    return result


def both_in_domain(function: Any, a: Any, b: Any) -> Any:
    result = unchecked(function, float(a), float(b))
    if not math.isfinite(result) and math.isfinite(a) and math.isfinite(b):
        if math.isnan(result) or a == 0:
            raise ValueError("math domain error")
        raise OverflowError("math range error")
    return result


def logarithm(a: Any, base: Any) -> float:
    return math.log(a) / math.log(base)


def to_int(function: Any, a: float) -> Any:
    if math.isnan(a):
        raise ValueError("cannot convert float NaN to integer")
    if not -9223372036854775808.0 <= a < 9223372036854775808.0:
        raise OverflowError(OVERFLOW)
    return unchecked(function, a)


def round_to(number: Any, digits: int) -> Any:
    """Rounds the exact value, as Python does: the product's rounding error settles what looks like a tie."""
    scale = 10.0**digits
    if is_int(number) or not abs(number * scale) < 2.0**53:
        return number
    scaled = number * scale
    error = fused(float(number), scale, -scaled)
    floor = unchecked(math.floor, scaled)
    beyond_half = (scaled - floor - 0.5) + error
    return math.copysign((floor + (beyond_half > 0 or (beyond_half == 0 and floor % 2 == 1))) / scale, number)


def fused(a: float, b: float, c: float) -> float:
    """`a * b + c`, rounded once. The compiler supplies it."""
    raise NotImplementedError


def for_array(number: Any) -> Any:
    """Returns a number that may be an int or a float as a float, and any other as it is. The compiler supplies it."""
    raise NotImplementedError


def list_for_array(function: Any, items: Any) -> Any:
    return function([for_array(item) for item in items])


def total(items: Any, start: Any = 0) -> Any:
    for item in items:
        start = start + item
    return start


def chosen(condition: bool, first: Any, second: Any) -> Any:
    """Chooses for the engine, where a choice between an int and a float would give a float."""
    return first if condition else second


def plus(a: Any, b: Any) -> Any:
    return a + b


def same(value: Any) -> Any:
    return value


def smaller(a: Any, b: Any) -> Any:
    return b if b < a else a


def larger(a: Any, b: Any) -> Any:
    return b if b > a else a


def smaller_so_far(best: Any, item: Any) -> Any:
    return item if best is None else smaller(present(best), item)


def larger_so_far(best: Any, item: Any) -> Any:
    return item if best is None else larger(present(best), item)


def found(best: Any) -> Any:
    if best is None:
        raise ValueError("min(), max() or next() got an empty sequence")
    return present(best)


def found_or(best: Any, default: Any) -> Any:
    return default if best is None else present(best)


def best_of(better: Any, items: Any, key: Any) -> Any:
    best, best_key = None, None
    for item in items:
        item_key = key(item)
        if best is None or better(item_key, present(best_key)):
            best, best_key = item, item_key
    return best


def extreme(better: Any, items: Any, key: Any = same) -> Any:
    return found(best_of(better, items, key))


def extreme_or(better: Any, items: Any, default: Any, key: Any = same) -> Any:
    return found_or(best_of(better, items, key), default)


def any_of(items: Any) -> bool:
    for item in items:  # noqa: SIM110
        if item:
            return True
    return False


def all_of(items: Any) -> bool:
    for item in items:  # noqa: SIM110
        if not item:
            return False
    return True


def contains(items: Any, wanted: Any) -> bool:
    for item in items:  # noqa: SIM110
        if item == wanted:
            return True
    return False


def to_list(items: Any) -> Any:
    listed = []
    for item in items:
        listed.append(item)
    return listed


def in_order(items: Any, reverse: bool = False) -> Any:
    return merged([sortable(item) for item in items], same, reverse)


def in_order_by(items: Any, key: Any, reverse: bool = False) -> Any:
    """Calls `key` once for each item, as Python does."""
    return [pair[1] for pair in merged([(sortable(key(item)), item) for item in items], _first, reverse)]


def _first(pair: Any) -> Any:
    return pair[0]


def merged(runs: Any, key: Any, reverse: bool) -> Any:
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


def sortable(key: Any) -> Any:
    if holds_nan(key):
        raise ValueError("a NaN is sorted, and has no place in an order: test for it with math.isnan()")
    return key


def holds_nan(value: Any) -> bool:
    """Tells whether it is a NaN, or a tuple with one in it. The compiler supplies it."""
    raise NotImplementedError


def sort_in_place(items: Any, key: Any = same, reverse: bool = False) -> None:
    ordered = sorted(items, key=key, reverse=reverse)
    for position in range(len(items)):
        items[position] = ordered[position]


def _latest(before: Any, item: Any) -> Any:
    return item


def _truth_of_latest(before: Any, item: Any) -> bool:
    return bool(item)


def _always(value: Any) -> bool:
    return True


class Fold(NamedTuple):
    """What becomes of a generator expression's items. Without a `step` they are put in a list."""

    start: Any = None
    step: Callable[[Any, Any], Any] | None = None
    done: Callable[[Any], Any] | None = None
    seeded: bool = False  # whether the consumer's second argument is the start


def fold_for(consumer: Any, positional: int, keywords: dict[str, Any]) -> tuple[Fold, Any]:
    """The fold for `consumer(x for ...)`, and what is called on its outcome in the consumer's place."""
    if consumer is sum and not keywords:
        return Fold(0, plus, seeded=True), same
    if consumer is any:
        return Fold(False, _truth_of_latest, same), same
    if consumer is all:
        return Fold(True, _truth_of_latest, falsehood), same
    if consumer is next:
        return Fold(None, _latest, _always), found_or if positional > 1 else found
    if (consumer is min or consumer is max) and "key" not in keywords:
        step = smaller_so_far if consumer is min else larger_so_far
        return Fold(None, step), found_or if keywords else found
    if any(consumer is other for other in (sum, min, max, list, sorted)):
        return Fold(), None
    raise Uncompilable(
        "a generator expression compiles only inside sum, min, max, any, all, next, list or sorted: "
        "write a list comprehension"
    )
