"""Checks on the options that users pass."""

import numbers
from collections.abc import Sequence
from typing import Any

from vertexflow.errors import InputError


def check_count(name: str, value: Any, least: int = 0) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number, {least} or more, not {value!r}")
    return int(value)


def check_choice(name: str, value: Any, choices: Sequence[str | None]) -> Any:
    if not isinstance(value, str | None) or value not in choices:
        *others, last = ("None" if choice is None else f'"{choice}"' for choice in choices)
        raise InputError(f"{name} is {', '.join(others)} or {last}, not {value!r}")
    return value


def check_direction(along: Any) -> str:
    return str(check_choice("along", along, ("out", "in", "all")))
