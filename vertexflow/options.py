"""Checks the options that users pass. Each check raises an `InputError` that names the option."""

import numbers
from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np

from vertexflow.errors import InputError

# For some options of `read` and `from_edges`: their names, the types that they may have, and those types in words.
_INPUT_TYPES: list[tuple[list[str], tuple[type, ...], str]] = [
    (["directed", "header", "bipartite"], (bool, np.bool), "True or False"),
    (["separator", "comment", "encoding"], (str,), "a string"),
    (["columns"], (Collection,), "a list of names"),
]


def check_names(given: Iterable[str], known: Collection[str]) -> None:
    """Refuses an option whose name is not known."""
    for name in given:
        if name not in known:
            raise InputError(f"there is no option {name!r}; there are: {', '.join(known)}")


def check_input_types(options: Mapping[str, object]) -> None:
    """Refuses an option of `read` or `from_edges` that has the wrong type. Any of them may be None."""
    for names, types, words in _INPUT_TYPES:
        for name in names:
            value = options.get(name)
            if value is not None and not isinstance(value, types):
                raise InputError(f"{name} is {words}, not {value!r}")


def check_count(name: str, value: object, least: int = 0) -> int:
    """Returns the value as an `int`, if it is a whole number of at least `least`. A bool is refused."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number, {least} or more, not {value!r}")
    return int(value)


def check_choice(name: str, value: object, choices: Sequence[str | None]) -> None:
    """Refuses a value that is not one of the choices."""
    if not isinstance(value, str | None) or value not in choices:
        *others, last = ("None" if choice is None else f'"{choice}"' for choice in choices)
        raise InputError(f"{name} is {', '.join(others)} or {last}, not {value!r}")


def check_direction(along: object) -> str:
    """Returns the option `along` as a plain string, if it names a direction."""
    check_choice("along", along, ("out", "in", "all"))
    return str(along)
