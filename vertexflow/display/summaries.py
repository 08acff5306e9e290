"""Builds short texts and compact HTML. What returns HTML escapes all text, so callers pass it as it is."""

from collections.abc import Iterable, Mapping
from html import escape

MOST_LISTED = 12  # keeps a listing to about a line
VALUE_CHARACTERS = 40  # the most of a user's value that a summary or a caption repeats


def counted(count: int, noun: str) -> str:
    """Returns a phrase such as "1 thread" or "2 threads"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listing(names: Iterable[str]) -> str:
    """Joins the first few names with commas, and says how many more there are."""
    names = list(names)
    text = ", ".join(names[:MOST_LISTED])
    return f"{text} and {len(names) - MOST_LISTED} more" if len(names) > MOST_LISTED else text


def shortened(value: object, most: int) -> str:
    """Returns the value as one line of at most so many characters."""
    text = f"{value:.6g}" if isinstance(value, float) else str(value)
    line = " ".join(text.splitlines())
    return line if len(line) <= most else line[: most - 1] + "…"


def summary(title: str, facts: Mapping[str, str]) -> str:
    """Returns an HTML table with a row for each fact that is not empty."""
    left = 'style="text-align:left"'
    rows = "".join(
        f"<tr><th {left}>{escape(name)}</th><td {left}>{escape(text)}</td></tr>" for name, text in facts.items() if text
    )
    return f'<table style="margin-left:0"><tr><th colspan="2" {left}>{escape(title)}</th></tr>{rows}</table>'


def note(text: str) -> str:
    """Returns the text as a faint line of HTML."""
    return f'<div style="opacity:0.75">{escape(text)}</div>'
