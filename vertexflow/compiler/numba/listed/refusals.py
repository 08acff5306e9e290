"""Words the refusal of an operation that no entry takes, with the change that would remove it."""

import operator
from collections.abc import Hashable

from numba.core import types

from vertexflow.compiler.advice import BEFOREHAND, advice_for, name_of
from vertexflow.compiler.numba.native_types import OPAQUE, TEXT, describe
from vertexflow.compiler.numba.operations import COMPARISONS
from vertexflow.compiler.numba.rules import Attribute, Method, Type
from vertexflow.compiler.numba.value_types import RecordType

_INSTEAD = f"write it with what docs/programs.md lists, or {BEFOREHAND}"
_NAMES: dict[Hashable, str] = {
    iter: "a loop",
    operator.getitem: "indexing",
    operator.setitem: "storing an item",
    operator.delitem: "`del`",
    bool: "a test",
    **{function: f"`{sign}`" for function, sign in COMPARISONS.items()},
    **{operator.contains: "`in`", operator.is_: "`is`", operator.is_not: "`is not`"},
}
_SIGNS = {"add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%", "pow": "**", "matmul": "@"}
_SIGNS |= {"and": "&", "or": "|", "xor": "^", "lshift": "<<", "rshift": ">>"}
for _name, _sign in _SIGNS.items():
    _NAMES |= {getattr(operator, f"__{_name}__"): f"`{_sign}`", getattr(operator, f"__i{_name}__"): f"`{_sign}=`"}


def reason(function: Hashable, given: tuple[Type, ...], keywords: dict[str, Type]) -> str:
    """Returns why an operation does not compile for these operands."""
    if OPAQUE in given:
        return _about_an_id(function, given)
    if isinstance(function, Attribute):
        return f"the attribute {function.name!r} does not compile on {describe(given[0])}: {_INSTEAD}"
    operands = [*map(describe, given), *(f"{keyword}={describe(typ)}" for keyword, typ in keywords.items())]
    if isinstance(function, Method):
        return f"`{operands[0]}.{function.name}` does not compile for ({', '.join(operands[1:])}): {_INSTEAD}"
    if function in (operator.is_, operator.is_not):
        advice = "use == or !="
    elif isinstance(function, type) and function not in _NAMES and function.__module__ != "builtins" and not given:
        advice = advice_for(function)
    elif any(isinstance(typ, RecordType) for typ in given):
        advice = "use its members, or give the class a method for this"
    else:
        advice = f"convert the operands, or {_INSTEAD}"
    what = _NAMES.get(function) or f"`{name_of(function)}`"
    return f"{what} does not compile for ({', '.join(operands)}): {advice}"


def _about_an_id(function: Hashable, given: tuple[Type, ...]) -> str:
    if function in COMPARISONS:
        return "an id that is no integer is compared with a value: make that a vf.Id parameter"
    if function is bool:
        return "an id that is no integer is used as a test: write `is not None`"
    is_text = isinstance(function, Method | Attribute) or function in (str, len) or TEXT in map(types.unliteral, given)
    if is_text:
        return "the text of a stored or received id does not compile: send it or keep it as a str, from vertex.id"
    return "an id that is no integer can only be compared and stored: give the vertices a column to compute with"
