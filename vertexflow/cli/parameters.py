"""A program's parameters as options of the command."""

import argparse
import ast
import enum
import inspect
import typing
from collections.abc import Callable, Collection, Iterable, Mapping
from types import NoneType, UnionType
from typing import Any, NamedTuple

from vertexflow.engine.columns.objects import as_declared
from vertexflow.errors import InputError
from vertexflow.model.identity import Id

ParseId = Callable[[str], Any]


class Parameter(NamedTuple):
    name: str
    types: list[Any]  # the members of its annotation, if that is a union
    default: Any


def add_parameters(parser: argparse.ArgumentParser, program: Any) -> list[Parameter]:
    hints = typing.get_type_hints(program)
    _, *declared = inspect.signature(vars(program).get("__init__", program)).parameters.values()
    parameters = [
        Parameter(p.name, _members(hints.get(p.name, Any)), p.default)
        for p in declared
        if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)
    ]
    group = parser.add_argument_group("the program's parameters")
    for name, types, default in parameters:
        required = default is inspect.Parameter.empty
        how: dict[str, Any] = {"metavar": name.upper(), "nargs": "+" if any(map(_items, types)) else None}
        if set(types) <= {bool, NoneType}:
            how = {"action": argparse.BooleanOptionalAction}
        how |= {"dest": f"program.{name}", "required": required}
        how["help"] = "required" if required else f"default: {default}".replace("%", "%%")
        try:
            group.add_argument(f"--{name.replace('_', '-')}", **how)
        except argparse.ArgumentError:  # one of our own options has that name
            group.add_argument(f"--program-{name.replace('_', '-')}", **how)
    return parameters


def _members(hint: Any) -> list[Any]:
    return list(typing.get_args(hint)) if typing.get_origin(hint) in (typing.Union, UnionType) else [hint]


def _items(hint: Any) -> tuple[Any, ...]:
    """What a collection type holds: `(item,)` or `(key, value)`. Empty for any other type."""
    origin = typing.get_origin(hint)
    if not (isinstance(origin, type) and issubclass(origin, Iterable)):
        return ()
    return typing.get_args(hint)[: 2 if issubclass(origin, Mapping) else 1]


def parsed(parameter: Parameter, given: bool | str | list[str], parse_id: ParseId) -> Any:
    """The option's text as the first of the parameter's types that it fits."""
    if isinstance(given, bool):
        return given
    words = [given] if isinstance(given, str) else given
    if words == ["None"] and NoneType in parameter.types:
        return None
    # A lone value before a mapping before a list, since a list of ids would take any text.
    for hint in sorted(parameter.types, key=lambda hint: (0, 2, 1)[len(_items(hint))]):
        try:
            match _items(hint):
                case (key, value):
                    key = Id if key is Any else key  # to a type checker, a dict of names is no dict of ids
                    pairs = (word.rsplit("=", 1) for word in words)
                    return {_scalar(key, k, parse_id): _scalar(value, v, parse_id) for k, v in pairs}
                case (item,):
                    origin: Any = typing.get_origin(hint)
                    collect: Callable[..., Collection[Any]] = list if inspect.isabstract(origin) else origin
                    return collect(_scalar(item, word, parse_id) for word in words)
                case _ if len(words) == 1 and hint is not NoneType:
                    return _scalar(hint, words[0], parse_id)
        except (ValueError, TypeError, SyntaxError, ArithmeticError):
            continue
    expected = " or ".join(map(inspect.formatannotation, parameter.types))
    raise InputError(f"{parameter.name} must be {expected}, not {' '.join(words)!r}")


def _scalar(hint: Any, text: str, parse_id: ParseId) -> Any:
    if Id in _members(hint):
        return parse_id(text)
    if typing.get_origin(hint) is typing.Literal:
        choices = typing.get_args(hint)
        return choices[list(map(str, choices)).index(text)]
    if isinstance(hint, enum.EnumType):
        return as_declared(hint, text if text in hint.__members__ or not text.isdecimal() else int(text))
    return ast.literal_eval(text) if hint in (Any, bool, list, tuple, dict, set) else hint(text)
