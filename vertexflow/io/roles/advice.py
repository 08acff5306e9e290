"""Makes the errors for input that can be read in more than one way. Each prints the calls that settle the doubt."""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields, replace
from typing import TypedDict, TypeVar

from pyarrow import fs

from vertexflow.errors import InputError
from vertexflow.io.paths import File
from vertexflow.io.source import EdgeOptions

T = TypeVar("T")


_MOST_NAMES = 100  # A list of so many names is too long to print in a call.


class Choice(TypedDict, total=False):
    """The options that can settle a doubt."""

    source: str | int
    target: str | int
    header: bool
    bipartite: bool


class Doubt(Exception):
    """Says what can't be told. `choices` maps each reading, in words, to the options that choose it."""

    def __init__(self, problem: str, choices: Mapping[str, Choice]) -> None:
        self.problem, self.choices = problem, choices


def with_advice(attempt: Callable[[EdgeOptions], T], options: EdgeOptions, function: str, argument: str) -> T:
    """Returns `attempt(options)`, and turns a `Doubt` into an `InputError` with a call for each reading.

    Each call is tried first, so it also holds the options that later doubts would ask for.
    """
    try:
        return attempt(options)
    except Doubt as doubt:
        readings = _readings(attempt, options, doubt)
        calls = [f"{reading}:\n    {spell_call(function, argument, settled)}" for reading, settled in readings.items()]
        raise options.doubt("\n".join([doubt.problem, *calls])) from None


def _readings(attempt: Callable[[EdgeOptions], object], options: EdgeOptions, doubt: Doubt) -> dict[str, EdgeOptions]:
    """Returns the readings that work, with their options. If none does, raises the error of the first."""
    readings: dict[str, EdgeOptions] = {}
    errors: list[InputError] = []
    for reading, choice in doubt.choices.items():
        chosen = replace(options, **choice)
        try:
            try:
                attempt(chosen)
                readings[reading] = chosen
            except Doubt as further:
                for more, settled in _readings(attempt, chosen, further).items():
                    readings[f"{reading}, and {more[0].lower()}{more[1:]}"] = settled
        except InputError as error:
            errors.append(error)
    if not readings:
        raise errors[0] from None
    return readings


def spell_call(function: str, argument: str, options: EdgeOptions) -> str:
    """Spells a call of `vf.read` or `vf.from_edges` with these options."""
    given = {field.name: getattr(options, field.name) for field in fields(options)}
    if given["columns"] is not None:
        given["columns"] = list(map(str, given["columns"]))
    keywords = [f"{name}={_literal(value) or name}" for name, value in given.items() if value is not None]
    return f"vf.{function}({', '.join([argument, *keywords])})"


def spell_path(files: Sequence[File]) -> str:
    """Spells the first argument of `vf.read`. The word `path` stands for several files, or for a URI."""
    is_one_local_file = len(files) == 1 and isinstance(files[0].system, fs.LocalFileSystem)
    return json.dumps(files[0].path, ensure_ascii=False) if is_one_local_file else "path"


def _literal(value: object) -> str | None:
    """Spells an option's value in Python, or returns None for one that is too large to print, such as a table."""
    if isinstance(value, str | os.PathLike):
        return json.dumps(os.fspath(value), ensure_ascii=False)
    if isinstance(value, list) and all(isinstance(item, str) for item in value) and len(value) < _MOST_NAMES:
        return json.dumps(value, ensure_ascii=False)
    return repr(value) if isinstance(value, int) else None
