"""The listed functions of `math` beyond those of one or two floats, and those of `statistics`."""

import math
from collections import Counter
from collections.abc import Iterable

from numba.core import types

from vertexflow.compiler.dialects import out_of_line
from vertexflow.compiler.failures import Uncompilable
from vertexflow.compiler.numba.listed.delegation import by_python
from vertexflow.compiler.numba.listed.table import Call, Maker, by, each, listed, written
from vertexflow.compiler.numba.native_types import FLOAT, INT
from vertexflow.compiler.numba.rules import Rule


@out_of_line
def exact_sum(items: Iterable[float]) -> float:
    """Returns `math.fsum(items)`. It keeps the sum exactly, as floats that share no bits (Shewchuk, 1997)."""
    partials: list[float] = []
    special = 0.0  # the sum of the items that are infinite or NaN
    infinite = 0.0
    for item in items:
        x = float(item)
        if not math.isfinite(x):
            special, infinite = special + x, infinite + (x if math.isinf(x) else 0.0)
            partials.clear()
            continue
        kept = 0
        for y in partials:
            high = x + y
            low = y - (high - x) if abs(x) >= abs(y) else x - (high - y)
            if low != 0:
                partials[kept] = low
                kept += 1
            x = high
        if not math.isfinite(x):
            raise OverflowError("intermediate overflow in fsum")
        while len(partials) > kept:
            partials.pop()
        if x != 0:
            partials.append(x)
    if math.isnan(infinite):
        raise ValueError("-inf + inf in fsum")
    return _rounded_sum(partials) if special == 0 else special


def _rounded_sum(partials: list[float]) -> float:
    """Adds floats that share no bits, from the largest down, and rounds a tie by the sign of what is left."""
    total, error = 0.0, 0.0
    while partials and error == 0:
        before, term = total, partials.pop()
        total = before + term
        error = term - (total - before)
    if partials and (error < 0) == (partials[-1] < 0) and (total + 2 * error) - total == 2 * error:
        return total + 2 * error
    return total


def product(items: Iterable[float], start: float = 1) -> float:
    for item in items:
        start = start * item
    return start


def square_root(number: int) -> int:
    """Returns `math.isqrt(number)`."""
    root = int(math.sqrt(number))
    while root and root > number // root:
        root -= 1
    return root + (root + 1 <= number // (root + 1))


def arrangements(count: int, chosen: int) -> int:
    """Returns `math.perm(count, chosen)`."""
    if count < 0 or chosen < 0:
        raise ValueError("the arguments must not be negative")
    return 0 if chosen > count else int(product(range(count, count - chosen, -1)))


def choices(count: int, chosen: int) -> int:
    """Returns `math.comb(count, chosen)`. No step is larger than the result."""
    if count < 0 or chosen < 0:
        raise ValueError("the arguments must not be negative")
    result = int(chosen <= count)
    for step in range(1, min(chosen, count - chosen) + 1):
        shared = math.gcd(result, step)
        result = result // shared * ((count - step + 1) // (step // shared))
    return result


def is_close(a: float, b: float, rel_tol: float = 1e-9, abs_tol: float = 0.0) -> bool:
    if rel_tol < 0 or abs_tol < 0:
        raise ValueError("tolerances must be non-negative")
    x, y = float(a), float(b)
    if x == y or math.isinf(x) or math.isinf(y):
        return x == y
    return abs(x - y) <= abs(rel_tol * x) or abs(x - y) <= abs(rel_tol * y) or abs(x - y) <= abs_tol


def distance(a: list[float], b: list[float]) -> float:
    """Returns `math.dist(a, b)`."""
    first, second = list(a), list(b)
    if len(first) != len(second):
        raise ValueError("both points must have the same number of dimensions")
    length = 0.0
    for position in range(len(first)):
        length = math.hypot(length, float(first[position]) - float(second[position]))
    return length


def _nonempty_list(items: Iterable[float]) -> list[float]:
    values = list(items)
    if not values:
        raise ValueError("a statistic requires at least one data point")
    return values


def float_mean(items: Iterable[float]) -> float:
    values = _nonempty_list(items)
    return exact_sum(values) / len(values)


def whole_mean(values: list[int]) -> float:
    """Returns `statistics.mean` of ints, which is an int if it is whole."""
    total = sum(_nonempty_list(values))
    return total // len(values) if total % len(values) == 0 else total / len(values)


def median(items: Iterable[float]) -> float:
    ordered = sorted(_nonempty_list(items))
    middle = len(ordered) // 2
    return ordered[middle] if len(ordered) % 2 else (ordered[middle - 1] + ordered[middle]) / 2


def low_median(items: Iterable[float]) -> float:
    ordered = sorted(_nonempty_list(items))
    return ordered[(len(ordered) - 1) // 2]


def high_median(items: Iterable[float]) -> float:
    ordered = sorted(_nonempty_list(items))
    return ordered[len(ordered) // 2]


def mode(items: Iterable[float]) -> float:
    counts = Counter(_nonempty_list(items))
    return max(counts, key=lambda item: counts[item])


def _exact_statistic(call: Call) -> Rule:
    """Compiles a statistic that Python works out in fractions, and whose type depends on that of the items."""

    def of_list(listed_call: Call) -> Rule:
        item, name = listed_call.given[0].dtype, call.function.__name__
        if item == FLOAT or (item == INT and name.endswith("stdev")):
            return by_python(FLOAT)(listed_call)
        if item == INT and name == "mean":
            return listed_call.python(whole_mean)
        raise Uncompilable(
            f"`statistics.{name}` compiles only for floats: convert the items with float(), or use fmean"
        )

    return call.with_first_prepared(call.compilation.required(list, call.given), of_list)


def _folded(name: str) -> Maker:
    """Returns a maker that applies a function of two numbers to any number of them."""

    def make(call: Call) -> Rule:
        text = "a"
        for operand in "bcdefghijklmnopqrstuvwxyz"[: len(call.given) - 1]:
            text = f"math.{name}({text}, {operand})"
        return call.written(text)

    return make


OPERATIONS = [
    *listed(by(exact_sum), "math.fsum(iterable)"),
    *listed(by(product), "math.prod(iterable)", "math.prod(iterable, start=item)"),
    *listed(by(square_root), "math.isqrt(integer)"),
    *listed(written("math.perm(a, a)"), "math.factorial(integer)", "math.perm(integer)"),
    *listed(by(arrangements), "math.perm(integer, integer)"),
    *listed(by(choices), "math.comb(integer, integer)"),
    *listed(written("abs(a // math.gcd(a, b) * b) if a and b else 0"), "math.lcm(integer, integer)"),
    *listed(_folded("gcd"), "math.gcd(integer, integer, *integer)"),
    *listed(_folded("lcm"), "math.lcm(integer, integer, *integer)"),
    *listed(_folded("hypot"), "math.hypot(real, real, *real)"),
    *listed(by(distance), "math.dist(numbers, numbers)"),
    *listed(by(is_close), "math.isclose(real, real)"),
    *listed(by(is_close), "math.isclose(real, real, rel_tol=number, abs_tol=number)", any_keywords=True),
    *listed(by_python(FLOAT), each("math.{}(real)", "gamma lgamma cbrt ulp"), "math.ldexp(real, counter)"),
    *listed(by_python(FLOAT), each("math.{}(real, real)", "fmod remainder nextafter"), "round(fraction, integer)"),
    *listed(by_python(types.Tuple([FLOAT, FLOAT])), "math.modf(real)"),
    *listed(by_python(types.Tuple([FLOAT, INT])), "math.frexp(real)"),
    *listed(written("math.isfinite(a) and a % 1 == 0"), "fraction.is_integer()"),
    *listed(by(float_mean), "statistics.fmean(iterable)"),
    *listed(by(median), "statistics.median(iterable)"),
    *listed(by(low_median), "statistics.median_low(iterable)"),
    *listed(by(high_median), "statistics.median_high(iterable)"),
    *listed(by(mode), "statistics.mode(iterable)"),
    *listed(_exact_statistic, each("statistics.{}(sample)", "mean stdev pstdev variance pvariance")),
]
