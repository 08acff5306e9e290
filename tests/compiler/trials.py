"""Runs one listed operation as a program would, compiled and interpreted, and compares all that can be seen of it."""

import ast
import contextlib
import copy
import datetime
import gc
import io
import math
import operator
import random
import re
import warnings

import numpy as np
from numba.core.runtime import _nrt_python, rtsys

from tests.compiler.samples import NARROW, SAMPLES, Sample, wide
from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.failures import Uncompilable
from vertexflow.compiler.kernels import Loop
from vertexflow.compiler.numba.listed.table import NAMESPACE
from vertexflow.compiler.numba.rules import Method
from vertexflow.model.hashing import stable_hash

DRAWS = 80  # of arguments for each compiled trial
CHOICES = 100  # of samples for each operation, at most
MOST_ITEMS = 1000  # that the interpreter is asked to make or search
NAMES = "abcdef"  # of the operands
CHANGEABLE = ("list", "sorted_list", "set", "dict", "plain_dict", "defaultdict", "tally")  # the kinds of such operands
# Operands that share memory with the first.
ALIASES = ["a", "a[::-1]", "a.T", "a[0]", "a[:-1]"]  # for the last, `a` becomes `a[1:]`

# Compiled code may raise where the interpreter goes on only for these reasons, which docs/programs.md gives.
STRICTER = re.compile(
    "a NaN is|made of no rows|cannot convert NaN|float is out of bounds|infs or NaNs|needs compile=False"
)
# These round differently from NumPy, which adds in pairs and has its own transcendental functions.
ROUNDED = re.compile(
    r"sum|prod|mean|average|var|std|norm|dot|@|matmul|inner|trace|linalg|median|quantile|percentile|\*\*|pow|"
    r"exp|log|sin|cos|tan|cbrt|dist|hypot|erf|rad|deg"
)
# The size of what these make depends on the values of their operands.
ALLOCATING = re.compile(r"arange|bincount|linspace|histogram|(list|tuple|text) \*|\* (list|any_tuple|text)")


def negated(item):
    return -item


def parity(item):
    return item % 2


def spell(operation, names):
    """Returns an operation's source with these names for its operands, and whether that is an expression."""
    tree = ast.parse(operation.spelling)
    (statement,) = tree.body
    node = statement.value if isinstance(statement, ast.Expr) else statement
    callee = getattr(node, "func", None)
    called = set(ast.walk(callee)) if callee and not isinstance(operation.function, Method) else set()
    found = [part for part in ast.walk(tree) if isinstance(part, ast.Name) and part not in called]
    found.sort(key=lambda part: part.col_offset, reverse=" in " in operation.spelling)
    for part, name in zip(found, names, strict=False):
        part.id = name
    if operation.operands and operation.operands[-1].repeats:
        node.args[-1] = ast.Name(", ".join(names[len(found) - 1 :]))
    return ast.unparse(tree), isinstance(statement, ast.Expr)


def kinds_of(operation):
    """Returns the kind of each operand of a trial, which gives two for one that repeats."""
    kinds = [operand.kind for operand in operation.operands]
    return [*kinds, kinds[-1]] if kinds and operation.operands[-1].repeats else kinds


def combinations(operation, seed):
    """Yields choices of a sample for each operand. Seed 0 starts with the plainest, and every third may be aliased."""
    chance, kinds = random.Random(f"{operation.spelling} {seed}"), kinds_of(operation)
    choices = [SAMPLES[kind] for kind in kinds]
    if not seed:
        yield [samples[0] for samples in choices]
    for turn in range(CHOICES):
        chosen = [chance.choice(samples) for samples in choices]
        twins = [i for i, samples in enumerate(choices) if i and chosen[0] in samples]
        is_array = chosen[0] in SAMPLES["array"]
        if twins and turn % 3 == 0 and (is_array or kinds[0] in CHANGEABLE):
            chosen[chance.choice(twins)] = Sample(chance.choice(ALIASES) if is_array else "a")
        yield chosen


def exported(name, value):
    """Returns an expression for a value in a form that can leave compiled code."""
    if isinstance(value, dict):
        return f"list({name}.items())"
    if isinstance(value, set | frozenset):
        return f"sorted({name})"
    if isinstance(value, operator.attrgetter):
        return f"{name}(range(3, 8))"
    if isinstance(value, operator.itemgetter):
        return f"{name}({{'start': 3, 'stop': 8}})" if "'" in repr(value) else f"{name}([5, 6, 7, 8])"
    if isinstance(value, type(iter(set()))):  # whose order Python leaves open
        return f"sorted({name})"
    if isinstance(value, slice):
        return f"{name}.indices(4)"
    if isinstance(value, np.dtype):
        return f"np.empty(0, {name})"
    if isinstance(value, np.number):  # so that a narrow one keeps its type
        return f"np.full(1, {name})"
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return f"{name}[:]"
    if isinstance(value, np.void):
        return f"{name}['weight']"
    if hasattr(value, "__iter__") and not isinstance(value, np.ndarray | list | tuple | str):
        return f"[pair[1] for pair in zip(range(9), {name})]"
    return name


class Trial:
    """One operation with one sample for each operand, as a function that is both compiled and interpreted."""

    def __init__(self, operation, samples):
        self.spelling, self.samples = operation.spelling, samples
        self.bits = 189 if wide in samples and "pow" not in self.spelling else 63  # beyond which it may raise
        self.refusal = None  # why the operands did not compile
        names = list(NAMES[: len(samples)])
        source, has_result = spell(operation, names)
        self.lines = [f"{name} = {sample.text.format(f'{name}_')}" for name, sample in zip(names, samples, strict=True)]
        if any(sample.text == ALIASES[-1] for sample in samples):
            self.lines.append("a = a[1:]")
        if has_result:
            self.lines.append(f"result = {source}")
        else:
            self.lines += [source, "result = a" if "= " in source else "result = 0"]
        self.parameters = ", ".join(f"{name}_" for name in names)
        self.changeable = [name for name, kind in zip(names, kinds_of(operation), strict=True) if kind in CHANGEABLE]

    def define(self, outputs, **names):
        """Returns the trial's function, which ends by returning the expression `outputs`."""
        self.source = f"def trial({self.parameters}):\n    " + "\n    ".join([*self.lines, f"return {outputs}"])
        scope = {**NAMESPACE, "negated": negated, "parity": parity, "__name__": __name__, **names}
        exec(compile(self.source, "<trial>", "exec"), scope)
        return scope["trial"]

    def draws(self):
        """Returns seeded lists of arguments for the trial's function."""
        chance = random.Random(str(self.lines))
        drawn = ([sample.draw(chance) for sample in self.samples] for _ in range(DRAWS))
        return [arguments for arguments in drawn if not self.is_too_costly(arguments)]

    def is_too_costly(self, arguments):
        """Tells whether the interpreter would work for hours, or fill the memory."""
        numbers = [
            abs(n)
            for each in arguments
            for part in (each if type(each) is tuple else [each])
            for n in np.ravel(part).tolist()
            if not isinstance(n, tuple | str)
        ]
        if re.search("repeat|tile", self.spelling):  # where NumPy itself overflows, and crashes
            return abs(int(np.ravel(arguments[-1])[0])) > MOST_ITEMS
        if " in range" in self.spelling:  # which Python searches item by item for NumPy's integers
            return isinstance(arguments[1], np.ndarray) and max(numbers) > MOST_ITEMS
        if self.spelling == "reversed(range)":  # which steps one past its end
            return max(numbers) > MOST_ITEMS
        if "arange" in self.spelling and "int32" in repr(arguments):  # whose differences wrap round to billions
            return True
        if re.search(r"factorial|perm\(|comb\(|zfill|just|center", self.spelling):
            return max(numbers) > MOST_ITEMS
        if ALLOCATING.search(self.spelling):
            return any(MOST_ITEMS < number < 2**60 or 0 < number < 1e-3 for number in numbers)
        second = arguments[-1] if type(arguments[-1]) is tuple else arguments[-1:]
        return bool(re.search(r"\*\*|pow|<<", self.spelling)) and any(type(n) is int and n > 64 for n in second)

    def run(self):
        """Returns how many draws gave a result, or None if these operands do not compile. Raises if any differs."""
        draws, names = self.draws(), ["result", *self.changeable]
        if not draws:
            return None
        outcomes = [outcome(self.define(f"({', '.join(names)},)"), arguments)[0] for arguments in draws]
        examples = [each for each in outcomes if not isinstance(each, BaseException)]
        shown = list(map(exported, names, examples[0])) if examples else ["0"]
        interpreted = self.define(f"({', '.join(shown)},)")
        try:
            compiled = as_a_program(interpreted, self.parameters, draws[0])
        except Uncompilable as refusal:
            self.refusal = refusal
            return None
        interpreted = self.define(f"({', '.join(shown)},)", hash=stable_hash)  # as an interpreted program has it
        for arguments in draws:
            expected, before = outcome(interpreted, arguments), unfreed()
            got = outcome(compiled, arguments)
            if not self.agree(got, expected):
                raise AssertionError(f"{self.source}\nfor {arguments!r}\ncompiled: {got!r}\nexpected: {expected!r}")
            raised_in_lapack = "linalg" in self.spelling and isinstance(got[0], np.linalg.LinAlgError)
            del got
            if unfreed() != before and not raised_in_lapack:
                gc.collect()
                assert unfreed() <= before, f"{self.source}\nleaks for {arguments!r}"
        return len(examples)

    def agree(self, got, expected):
        """Tells whether the compiled outcome is the interpreter's, or differs from it only in a way that is allowed."""
        if isinstance(expected[0], BaseException):
            return isinstance(got[0], BaseException)
        if isinstance(got[0], BaseException):
            if "sum(" in self.spelling and isinstance(got[0], OverflowError):  # of a partial sum
                return np.abs(np.array(expected[1][0], float)).sum() >= 2**62
            if re.search(r"math.prod|lcm|pow\(exact|key=function", self.spelling) and isinstance(
                got[0], OverflowError
            ):  # likewise
                return max(abs(n) for each in expected[1] for n in np.ravel(each).tolist()) >= 2**30
            if "more than one item" in str(got[0]):  # Python compares arrays in a container by identity first
                return "array" not in self.spelling
            if "enumerate" in self.spelling and isinstance(got[0], OverflowError):  # its count could leave 64 bits
                return expected[1][-1] > 2**62
            if re.search("arange|repeat|tile|bincount", self.spelling) and not np.any(expected[0][0]):
                return True  # NumPy skips its checks where it has nothing to do
            if re.search(r"\[mask\]$|np.full", self.spelling) and not expected[0][0].size:
                return True  # likewise
            return bool(STRICTER.search(str(got[0]))) or (
                isinstance(got[0], ArithmeticError | ValueError) and is_beyond(expected[0], self.bits)
            )
        if self.spelling == "set.pop()":  # whose choice Python leaves open
            return sorted([got[0][0], *got[0][1]]) == sorted([expected[0][0], *expected[0][1]])
        if "np.empty" in self.spelling:
            return (got[0][0].shape, got[0][0].dtype) == (expected[0][0].shape, expected[0][0].dtype)
        narrow = any(dtype in repr(expected[1]) for dtype in NARROW)  # for which NumPy may work in float32
        precision = np.finfo(np.float32 if narrow else np.float64).eps
        return same(got, expected, math.sqrt(precision) if ROUNDED.search(self.spelling) else 0.0)


def as_a_program(function, parameters, example):
    """Compiles a function as the engine's loops have it compiled when they call a program's method."""
    scope = {"__name__": Loop.__module__}  # so that only the function under trial counts as the user's
    exec(f"def enclose(function):\n    return lambda {parameters}: function({parameters})", scope)
    return Loop(engine_code(scope["enclose"](function)), *example, compiled=True)._native.entry


def unfreed():
    """Returns how many of the blocks of memory that compiled code has allocated are still held."""
    _nrt_python.memsys_enable_stats()
    stats = rtsys.get_allocation_stats()
    return stats.mi_alloc - stats.mi_free


def outcome(function, arguments):
    """Returns the error, or the outputs, the arguments afterwards, which of them are viewed, and what was printed."""
    arguments = copy.deepcopy(arguments)
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()) as printed:
        try:
            outputs = function(*arguments)
        except Exception as error:
            return (error.with_traceback(None),)
    views = [
        isinstance(outputs[0], np.ndarray) and isinstance(each, np.ndarray) and np.shares_memory(outputs[0], each)
        for each in arguments
    ]
    return outputs, arguments, views, printed.getvalue()


def is_beyond(value, bits):
    """Tells whether a value holds a number that compiled code has no type for."""
    if isinstance(value, list | tuple):
        return any(is_beyond(item, bits) for item in value)
    if isinstance(value, datetime.timedelta):
        return is_beyond(value // value.resolution, bits)
    return isinstance(value, complex) or (type(value) is int and not -(2**bits) <= value < 2**bits)


def same(got, expected, tolerance):
    """Tells whether two values have the same types and shapes, and are equal but for a `tolerance` in floats."""
    if isinstance(expected, np.number) and expected.dtype.name in NARROW:  # which Numba returns as Python's number
        expected = expected.item()
    if type(got) is not type(expected):
        return False
    if isinstance(got, list | tuple):
        return len(got) == len(expected) and all(same(*pair, tolerance) for pair in zip(got, expected, strict=True))
    if not isinstance(got, np.ndarray | np.floating | float):
        return got == expected
    got, expected = np.asarray(got), np.asarray(expected)
    if got.shape != expected.shape or (got.dtype != expected.dtype and got.size):
        return False
    if got.dtype.kind != "f":
        return got.tobytes() == expected.tobytes()
    tolerance = tolerance and max(tolerance, math.sqrt(np.finfo(got.dtype).eps))
    with np.errstate(all="ignore"):
        return np.allclose(got, expected, rtol=tolerance, atol=tolerance, equal_nan=True)
