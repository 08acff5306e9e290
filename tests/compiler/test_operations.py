"""Compiled arithmetic against CPython's own, on the numbers where they could differ."""

import itertools
import math

import numpy as np
import pytest

import vertexflow as vf

INTS = [0, 1, -1, 2, -3, 7, 63, 64, 2**31, 2**53 + 1, -(2**53) - 3, 3**39, 2**63 - 1, -(2**63)]
FLOATS = [
    0.0,
    -0.0,
    0.5,
    -2.5,
    1.0,
    -1.0,
    3.0,
    2.0**53,
    2.0**63,
    -(2.0**63),
    1e308,
    5e-324,
    math.inf,
    -math.inf,
    math.nan,
]
ARITHMETIC = [
    "a + b",
    "a - b",
    "a * b",
    "a / b",
    "a // b",
    "a % b",
    "a ** b",
    "min(a, b)",
    "max(a, b)",
    "a < b",
    "a == b",
    "a >= b",
]
UNARY = [
    "-a",
    "abs(a)",
    "int(a)",
    "round(a)",
    "math.floor(a)",
    "math.sqrt(a)",
    "math.log(a)",
    "math.exp(a)",
    "a ** 2",
    "not a",
]
BITS = ["a << b", "a >> b", "a & b", "~a", "sum([a, b])", "divmod(a, b)[0]", "(a > 0) + (b > 0)", "~(a > 0)"]


def outcome(function, *arguments):
    try:
        value = function(*arguments)
    except (ArithmeticError, ValueError):
        return "raises"
    if isinstance(value, complex) or (isinstance(value, int) and not -(2**63) <= value < 2**63):
        return "raises"
    return repr(int(value) if isinstance(value, bool) else value)


def compare(expressions, pairs, preamble=""):
    body = "".join(f"    if which == {i}: return {text}\n" for i, text in enumerate(expressions))
    scope = {"math": math, "np": np, "__name__": __name__}
    exec(f"def function(which, a, b):\n    {preamble}\n{body}    return 0", scope)
    kernel = vf.kernel(scope["function"])
    for (which, text), (a, b) in itertools.product(enumerate(expressions), pairs):
        if text in ("a ** b", "a << b") and type(b) is int and b > 64 and abs(a) > (text == "a ** b"):
            continue  # CPython would take for ever
        assert outcome(kernel, which, a, b) == outcome(scope["function"], which, a, b), (text, a, b)


@pytest.mark.parametrize(
    ("left", "right"), list(itertools.product([INTS, FLOATS], repeat=2)), ids=["ii", "if", "fi", "ff"]
)
def test_operators(left, right):
    extra = BITS if left is right is INTS else []
    compare(ARITHMETIC + extra + UNARY * (right is INTS), list(itertools.product(left, right)))


def test_a_variable_that_holds_an_int_or_a_float():
    compare([*ARITHMETIC, *UNARY], list(itertools.product(INTS, [-2, 0, 3, 2**53])), "a = math.inf if a == 7 else a")


def test_rounding_to_digits():
    numbers = [
        *FLOATS,
        *(i / 1000 for i in range(-3000, 3000, 5)),
        *np.random.default_rng(0).normal(0, 1e6, 300).tolist(),
    ]
    compare(["round(a, 0)", "round(a, 2)", "round(a, 9)"], [(number, 0) for number in numbers])


def test_a_narrow_array_refuses_what_it_cannot_hold():
    compare(["int(cell[0])"], [(a, 0) for a in (-129, -128, 127, 300)], "cell = np.zeros(1, np.int8); cell[0] = a")


def test_division_of_large_ints_rounds_once():
    pairs = np.random.default_rng(0).integers(-(2**63), 2**63, (3000, 2)) >> np.arange(6000).reshape(-1, 2) % 23
    compare(["a / b"], pairs.tolist())
