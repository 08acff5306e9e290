"""Explains what stops a program from compiling, and suggests the change that would let it compile."""

import dataclasses
import random
import typing
from decimal import Decimal
from fractions import Fraction

import numpy as np

from vertexflow.compiler.origins import package_of
from vertexflow.model.kinds import Kind
from vertexflow.model.shapes import shape_of

BEFOREHAND = "compute it before the run, as a column or a parameter"

# These are the messages for the statements that never compile, by the name of an instruction in them.
STATEMENTS = {
    **dict.fromkeys(["BEFORE_WITH", "LOAD_SPECIAL"], "`with` does not compile: move it to `master`, or out of the run"),
    **dict.fromkeys(
        ["STORE_GLOBAL", "DELETE_GLOBAL"], "setting a global does not compile: use a field or an aggregator"
    ),
    "IMPORT_NAME": "`import` does not compile inside a function: move it to the top of the file",
    "LOAD_BUILD_CLASS": "a class does not compile inside a function: move it to the top of the file",
    "LOAD_SUPER_ATTR": "`super()` does not compile: call the method by its class, as in Base.compute(self, ...)",
    "DICT_MERGE": "`**` does not compile in a call: name each argument",
}
TRY = "`try` does not compile: test for the case first, as with `if total:`, `key in table` or `get`"
GENERATOR = "a generator does not compile: build a list instead"

_BY_PACKAGE = {
    "decimal": "count in whole cents with int, or use float",
    "fractions": "use float, or a pair of ints",
    "hashlib": "use hash(), which is the same in every process, or arithmetic that is masked to 64 bits",
    "_hashlib": "use hash(), which is the same in every process, or arithmetic that is masked to 64 bits",
    "re": "use methods of str, such as startswith, find and split",
    "logging": "add a row to a vf.Table, or use print",
    "time": "read self.superstep, or result.stats after the run",
    "random": "use vertex.random()",
    "copy": "use list(), dict(), set() or dataclasses.replace()",
}
_BY_NAME = {
    "super": "call the method by its class, as in Base.compute(self, ...)",
    "deque": "use a list",
    "OrderedDict": "use a dict, which keeps its order",
    "groupby": "collect the groups in a defaultdict(list)",
    "type": "use isinstance()",
}


def name_of(value: object) -> str:
    """Returns what a program would call a function or a class."""
    name = str(getattr(value, "__name__", type(value).__name__)).removeprefix("openssl_")
    package = package_of(getattr(value, "__module__", None)).lstrip("_")
    return name if package in ("", "builtins", "main__") else f"{'np' if package == 'numpy' else package}.{name}"


def advice_for(value: object) -> str:
    """Returns what to write in the place of a library's function, class or object."""
    owner = getattr(value, "__self__", None)
    module = str(getattr(value, "__module__", None) or type(value).__module__)
    if isinstance(owner, random.Random | np.random.RandomState) or module.startswith("numpy.random"):
        return _BY_PACKAGE["random"]
    return _BY_NAME.get(getattr(value, "__name__", "")) or _BY_PACKAGE.get(package_of(module), BEFOREHAND)


def why_interpreted(kind: Kind) -> str:
    """Returns the rest of a sentence about a field, a message or a parameter that only the interpreter can hold."""
    part = _shapeless_part(getattr(kind, "annotation", object), seen=())
    if part in (list, dict, set, frozenset, tuple):
        return f"is declared as a bare {name_of(part)}, which does not compile: name its items, as in list[int]"
    if part in (object, typing.Any):
        held = "an object" if str(kind) == "object" else f"a {kind}"
        return f"holds {held} of no known type, which does not compile: declare its type"
    if typing.get_args(part):
        advice = (
            "make each choice a dataclass"
            if "|" in str(part) or "Union" in str(part)
            else advice_for(typing.get_origin(part))
        )
        return f"holds {str(part).removeprefix('typing.')}, which does not compile: {advice}"
    is_number = part in (Decimal, Fraction)
    advice = advice_for(part) if is_number else "use a dataclass of numbers, text, times, enums and containers"
    return f"holds a {getattr(part, '__name__', part)}, which does not compile: {advice}"


def _shapeless_part(annotation: object, seen: tuple[object, ...]) -> object:
    """Returns the innermost part of an annotation that has no shape."""
    parts = [part for part in typing.get_args(annotation) if part is not ...]
    if dataclasses.is_dataclass(annotation) or hasattr(annotation, "_fields"):
        parts = list(getattr(annotation, "__annotations__", {}).values())
    culprits = [part for part in parts if not isinstance(part, str) and part not in seen and not shape_of(part)]
    return _shapeless_part(culprits[0], (*seen, annotation)) if culprits else annotation
