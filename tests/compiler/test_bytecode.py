"""Statements whose bytecode differs between versions of Python mean the same in compiled code as in the interpreter."""

import itertools

import numpy as np
import pytest

from tests.compiler.trials import as_a_program

# Each is the body of a function of the ints `a` and `b`, and of `row`, an array of six ints.
BODIES = {
    "not not": "return (not not a) + (not not b) * 10",
    "not not of a float": "x = not not a / 4\nreturn x + 0",
    "not not in a choice": "return (not not (a or b)) + (not (not a and not b)) * 10 + (not not not a) * 100",
    "not not of a list": "items = [x for x in row if x < a]\nreturn 1 + (not not items)",
    "and, or": "return (a and b) + (a or b or 7) * 10 + (a and b or 3) * 100 + (0 < a <= b < 300)",
    "small and large ints": "return a * 255 + b * 256 - 1 + (-5, 0, 257)[a % 3]",
    "constant slices": "return row[1:3].sum() + row[:].sum() * a + row[::-2][0] + row[-2:][b % 2] + row[a:][:2].sum()",
    "slices in a tuple": "m = row.reshape(2, 3)\nreturn m[:, 1:].sum() + m[1, ::2].sum() * a + m[:1, -1][0]",
    "stores to slices": "row[1:3] = a\nrow[:2] += b\nx = [1, 2, 3, 4]\ndel x[:1]\nx[1:] = [a]\nreturn row.sum(), x",
    "subscripts": "x = {1: a, 2: b}\nx[1] += x[2]\nrow[a % 6] -= x[1]\nreturn row[a % 6], x[1]",
    "swaps": "a, b = b, a + b\nc = d = a\nc, c = b, a\nd, a, b = a, b, d\nreturn a, b, c, d",
    "any and all": "return any(x > a for x in row) + 2 * all(x > b for x in row)",
    "any as a test": "if any(x == a for x in row) and not all(x for x in row[b:]):\n    return 1\nreturn 2",
    "any returned": "return any(x == a for x in row)",
    "any in a loop": "while any(x > a for x in row):\n    a += 2\nreturn a",
    "any in all": "return all(any(x + y == a + 4 for y in row) for x in row[:3])",
    "any of any": "return all(x for x in [any(y == z for y in row) for z in (a, b)])",
    "any stops early": "return any(6 // (4 - int(x)) > a for x in row)",
    "a long any": f"return any(x == b for x in [{', '.join(f'a + {i}' for i in range(60))}])",
    "sums of tuples": "x = (row[1:], a > 1) + () + (b, [a])\nx += (0.5,)\nreturn x[0].sum(), x[1:3], x[3][0], x[4]",
    "captured variables": "c = a + 1\ndef f(x):\n    return x * a + b - c\nc += 1\nreturn f(2) + f(b)",
    "an annotated inner function": "def f(x: int) -> np.int64:\n    return x + a\ny: int = f(b)\nreturn y",
    "a comprehension's variable": "x = a\ny = [x if x % 2 else -x for x in range(b % 5) if x != 2]\nreturn x, sum(y)",
    "else of loops": "for x in row:\n    if x == a:\n        break\nelse:\n    return -1\n"
    "while b > 250:\n    b -= 1\n    if b == 253:\n        continue\nelse:\n    b += 1000\nreturn b",
    "early return": "for x in row:\n    for y in range(3):\n        if x * y == a:\n            return y\nreturn 9",
    "none": "x = None if a > 2 else a\nreturn (x is None) + 2 * (not x is None) + (7 if x is None else x)",
    "assert": "assert a != 2\nassert b != 2, 'two'\nreturn a",
    "an unset variable": "if a:\n    x = 1\nreturn b + x",
    "constant displays": "return (a in {1, 2, 255}) + 2 * (b not in [0, 2]) + sum([1, 2, 3]) + (not a in (0, 1))",
    "match": "match a:\n    case 0 | 1:\n        return b\n    case 2 if b:\n        return -1\nreturn 5",
}
NUMBERS = (0, 1, 2, 5, 255, -3)


def define(body, **names):
    scope = {"np": np, "__name__": __name__, **names}
    exec("def function(a, b, row):\n    " + body.replace("\n", "\n    "), scope)
    return scope["function"]


def outcome(function, a, b):
    try:
        return function(a, b, np.arange(6))
    except (ArithmeticError, AssertionError, NameError, ValueError) as error:
        return type(error)


def check(function):
    compiled = as_a_program(function, "a, b, row", (0, 0, np.arange(6)))
    for a, b in itertools.product(NUMBERS, repeat=2):
        assert outcome(compiled, a, b) == outcome(function, a, b), (a, b)


@pytest.mark.parametrize("name", BODIES)
def test_compiled_code_does_what_the_interpreter_does(name):
    check(define(BODIES[name]))


def test_a_global_that_has_the_name_of_a_built_in_is_the_one_called():
    check(define("return any(x * a for x in range(4)) + all(x + b for x in range(3))", any=sum, all=max))


def test_a_comparison_of_arrays_is_not_taken_for_its_truth():
    check(define("return not not (row[: 1 + a % 2] < b)"))
