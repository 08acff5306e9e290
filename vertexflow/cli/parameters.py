"""Makes a program's parameters options of the command, and parses their text by their annotations."""

import argparse
import ast
import enum
import inspect
import re
import typing
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date, datetime, time, timedelta
from types import NoneType, UnionType
from typing import Any, NamedTuple

import pandas as pd

from vertexflow.cli.programs import Runnable
from vertexflow.engine.columns.objects import as_declared
from vertexflow.errors import InputError
from vertexflow.model.identity import Id

ParseId = Callable[[str], object]
Given = bool | str | list[str]  # what argparse makes of a flag, of one word, and of several

_TIME_EXAMPLES = {datetime: "2024-01-31T09:30", date: "2024-01-31", time: "09:30", timedelta: "36h or P1DT12H"}


class Parameter(NamedTuple):
    """Describes one parameter of a program."""

    name: str
    types: list[object]  # the members of its annotation if that is a union, and else the annotation alone
    default: object  # `inspect.Parameter.empty` if it is required


def add_parameters(parser: argparse.ArgumentParser, program: Runnable) -> list[Parameter]:
    """Adds an option for each of the program's parameters, and returns those."""
    parameters = _read_parameters(program)
    group = parser.add_argument_group("the program's parameters")
    for parameter in parameters:
        name, settings = parameter.name.replace("_", "-"), _argparse_settings(parameter)
        try:
            group.add_argument(f"--{name}", **settings)
        except argparse.ArgumentError:  # one of our own options has that name
            group.add_argument(f"--program-{name}", **settings)
    return parameters


def _read_parameters(program: Runnable) -> list[Parameter]:
    """Returns the named parameters of a class or a function, without the first, which is `self` or the graph."""
    hints = typing.get_type_hints(program)
    _, *declared = inspect.signature(vars(program).get("__init__", program)).parameters.values()
    return [
        Parameter(one.name, _union_members(hints.get(one.name, Any)), one.default)
        for one in declared
        if one.kind not in (one.VAR_KEYWORD, one.VAR_POSITIONAL)
    ]


def _argparse_settings(parameter: Parameter) -> dict[str, Any]:
    """Returns the keywords for `add_argument`. A bool becomes a flag, and a collection takes several words."""
    required = parameter.default is inspect.Parameter.empty
    help = "required" if required else f"default: {parameter.default}".replace("%", "%%")
    settings = {"dest": f"program.{parameter.name}", "required": required, "help": help}
    if set(parameter.types) <= {bool, NoneType}:
        return {**settings, "action": argparse.BooleanOptionalAction}
    takes_several = any(map(_item_types, parameter.types))
    return {**settings, "metavar": parameter.name.upper(), "nargs": "+" if takes_several else None}


def parse_parameters(
    parameters: Sequence[Parameter], given: Mapping[str, Given], parse_id: ParseId
) -> dict[str, object]:
    """Returns the value of each parameter that was given. `parse_id` turns a word into one of the graph's ids."""
    return {one.name: _parse(one, given[one.name], parse_id) for one in parameters if one.name in given}


def _parse(parameter: Parameter, given: Given, parse_id: ParseId) -> object:
    """Returns the option's text as the first of the parameter's types that it fits."""
    if isinstance(given, bool):
        return given
    words = [given] if isinstance(given, str) else given
    if words == ["None"] and NoneType in parameter.types:
        return None
    for hint in sorted(parameter.types, key=_trial_order):
        try:
            match _item_types(hint):
                case (key_type, value_type):
                    return _parse_mapping(key_type, value_type, words, parse_id)
                case (item_type,):
                    return _collection_class(hint)(_parse_word(item_type, word, parse_id) for word in words)
                case _ if len(words) == 1 and hint is not NoneType:
                    return _parse_word(hint, words[0], parse_id)
        except (ValueError, TypeError, SyntaxError, ArithmeticError):
            continue
    expected = " or ".join(map(inspect.formatannotation, parameter.types))
    examples = [text for cls, text in _TIME_EXAMPLES.items() if re.search(rf"\.{cls.__name__}\b", expected)]
    advice = f": write it as in {examples[0]}" if examples else ""
    raise InputError(f"{parameter.name} must be {expected}, not {' '.join(words)!r}{advice}")


def _trial_order(hint: object) -> int:
    """Ranks the types to try: a lone value, then a mapping, and last a list, as a list of ids would take any text."""
    match _item_types(hint):
        case ():
            return 0
        case (_, _):
            return 1
        case _:
            return 2


def _parse_mapping(key_type: object, value_type: object, words: list[str], parse_id: ParseId) -> dict[object, object]:
    """Parses words of the form KEY=VALUE."""
    if key_type is Any:  # the library declares ids so, since to a type checker a dict of names is no dict of ids
        key_type = Id
    pairs = (word.rsplit("=", 1) for word in words)
    return {_parse_word(key_type, key, parse_id): _parse_word(value_type, value, parse_id) for key, value in pairs}


def _parse_word(hint: Any, word: str, parse_id: ParseId) -> object:
    """Parses one word as a value of the type `hint`."""
    if Id in _union_members(hint):
        return parse_id(word)
    if typing.get_origin(hint) is typing.Literal:
        choices = typing.get_args(hint)
        return choices[list(map(str, choices)).index(word)]
    if isinstance(hint, enum.EnumType):
        is_number = word.isdecimal() and word not in hint.__members__
        return as_declared(hint, int(word) if is_number else word)
    if hint is timedelta and not word.lstrip("-").startswith("P") and any(map(str.isalpha, word)):
        return _parse_duration(word)
    if hint in _TIME_EXAMPLES:
        return as_declared(hint, word)
    if hint in (Any, bool, list, tuple, dict, set):  # calling these on text would not parse it
        return ast.literal_eval(word)
    return hint(word)


def _parse_duration(word: str) -> timedelta:
    """Parses a duration with units, such as `90min` or `1 day 12h`."""
    duration = pd.Timedelta(word)
    if pd.isna(duration):
        raise ValueError(word)
    return timedelta(microseconds=duration // pd.Timedelta(microseconds=1))


def _union_members(hint: object) -> list[object]:
    """Returns the members of a union, or a list of just this type."""
    return list(typing.get_args(hint)) if typing.get_origin(hint) in (typing.Union, UnionType) else [hint]


def _item_types(hint: object) -> tuple[object, ...]:
    """Returns what a collection type holds, as `(item,)` or `(key, value)`, and `()` for any other type."""
    origin = typing.get_origin(hint)
    if not (isinstance(origin, type) and issubclass(origin, Iterable)):
        return ()
    return typing.get_args(hint)[: 2 if issubclass(origin, Mapping) else 1]


def _collection_class(hint: object) -> Callable[[Iterable[object]], object]:
    """Returns the class to build for a collection type, which for an abstract one such as `Sequence` is `list`."""
    origin = typing.get_origin(hint)
    return origin if isinstance(origin, type) and not inspect.isabstract(origin) else list
