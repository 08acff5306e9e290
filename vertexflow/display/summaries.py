"""Compact HTML. All text is escaped here, so callers pass it as it is."""

from collections.abc import Iterable, Mapping
from html import escape


def listing(names: Iterable[str], most: int = 12) -> str:
    names = list(names)
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def shortened(value: object, most: int) -> str:
    text = " ".join((f"{value:.6g}" if isinstance(value, float) else str(value)).splitlines())
    return text if len(text) <= most else text[: most - 1] + "…"


def summary(title: str, facts: Mapping[str, str]) -> str:
    """Leaves out the facts that are empty."""
    left = 'style="text-align:left"'
    rows = "".join(
        f"<tr><th {left}>{escape(name)}</th><td {left}>{escape(text)}</td></tr>" for name, text in facts.items() if text
    )
    return f'<table style="margin-left:0"><tr><th colspan="2" {left}>{escape(title)}</th></tr>{rows}</table>'


def note(text: str) -> str:
    return f'<div style="opacity:0.75">{escape(text)}</div>'
