"""Spells values as text: in JSON, and in the cells of a CSV file."""

import datetime as dt
import json
import math


class Pairs(list[tuple[object, object]]):
    """The entries of a dict, whose keys may be of any type."""


class Members(dict[str, object]):
    """The members of a record, such as a dataclass or a named tuple, by name."""


def scalar_text(value: object) -> str:
    """Spells a value that has no notation in JSON or CSV. Durations follow ISO 8601, and bytes are hexadecimal."""
    if isinstance(value, dt.timedelta):
        return _duration_text(value)
    return value.hex() if isinstance(value, bytes) else str(value)


def _duration_text(duration: dt.timedelta) -> str:
    """Spells a duration in ISO 8601, such as `P1DT2H0M3.5S`."""
    size = abs(duration)
    hours, minutes, seconds = size.seconds // 3600, size.seconds // 60 % 60, size.seconds % 60
    nanoseconds = size.microseconds * 1000 + getattr(size, "nanoseconds", 0)
    fraction = f".{nanoseconds:09}".rstrip("0") if nanoseconds else ""
    return f"{'-' if duration.days < 0 else ''}P{size.days}DT{hours}H{minutes}M{seconds}{fraction}S"


def json_text(value: object) -> str:
    """Spells a value as JSON, in which infinity and NaN are null."""
    return json.dumps(_for_json(value), ensure_ascii=False, default=scalar_text)


def _for_json(value: object) -> object:
    """Returns a value with its `Pairs` as dicts, and with None for each infinity and NaN."""
    if isinstance(value, Pairs):
        return dict(zip(_key_texts([key for key, _ in value]), (_for_json(item) for _, item in value), strict=True))
    if isinstance(value, dict):
        return {name: _for_json(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_for_json(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _key_texts(keys: list[object]) -> list[str]:
    """Spells a dict's keys as text. Where 1 and "1" would then collide, text keeps its quotes."""
    texts = [json_text(k) if isinstance(k, bool | list | tuple | dict | None) else scalar_text(k) for k in keys]
    return texts if len(set(texts)) == len(texts) else [json_text(key) for key in keys]
