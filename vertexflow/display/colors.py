"""Chooses a colour for each value of a column, and draws the legend."""

import numbers
from collections import Counter
from collections.abc import Sequence
from typing import SupportsFloat, TypeGuard

import numpy as np
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize, to_hex
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from vertexflow.display.figures import Figure, literal
from vertexflow.display.summaries import counted, shortened
from vertexflow.errors import InputError

GRAY = "#c8c8c8"
PALETTE = [to_hex(colormaps["tab10"](number)) for number in (0, 1, 2, 3, 4, 5, 6, 8, 9)]  # without its gray
GRADIENT = colormaps["viridis"]
GRADIENT_STOPS = 6  # about so many values stand for a gradient in a legend
MOST_DIGITS = 17  # which tell any two floats apart
LEGEND_CHARACTERS = 26  # bounds the width that a legend takes from the picture


def is_number(value: object) -> TypeGuard[SupportsFloat]:
    """Tells whether the value can lie on a scale, which a bool and a complex number cannot."""
    return isinstance(value, numbers.Number) and not isinstance(value, bool | complex)


def is_missing(value: object) -> bool:
    """Tells whether there is nothing to show for the value, as for None, NaN and the infinities."""
    return value is None or (isinstance(value, float) and not np.isfinite(value))


class Colors:
    """Colours a column. Numbers lie on a gradient, and other values are categories.

    Rare categories and missing values are gray.
    """

    def __init__(self, name: str, values: Sequence[object], categorical: bool | None) -> None:
        present = [value for value in values if not is_missing(value)]
        amounts = sorted({float(value) for value in present if is_number(value)})
        numeric = all(map(is_number, present))
        if categorical is False and not numeric:
            raise InputError(f"the column {name!r} does not hold numbers, so it can only be categorical")
        self.name = name
        self._categories: dict[str, str] = {}  # colours, by the text of the value
        self._scale: Normalize | None = None
        self._stops: list[float] = []  # the values that stand for the gradient in a legend
        self._has_only_stops = len(amounts) <= len(PALETTE)
        self._gray_for = _what_is_missing(values)
        if numeric and present and not categorical:
            self._scale = Normalize(amounts[0], amounts[-1])
            self._stops = amounts if self._has_only_stops else _round_values(amounts)
        else:
            counts = Counter(map(str, present))
            commonest = counts.most_common(len(PALETTE))
            self._categories = {text: color for (text, _), color in zip(commonest, PALETTE, strict=False)}
            if rare := len(counts) - len(commonest):
                self._gray_for.insert(0, counted(rare, "other"))

    def color_of(self, value: object) -> str:
        """Returns the colour of one of the column's values, as "#rrggbb"."""
        if is_missing(value):
            return GRAY
        if self._scale and is_number(value):
            return str(to_hex(GRADIENT(self._scale(float(value)))))
        return self._categories.get(str(value), GRAY)

    def legend(self) -> list[tuple[str, str]]:
        """Returns each text that a legend shows, with the colour that it explains."""
        stops = zip(_distinct_texts(self._stops), map(self.color_of, self._stops), strict=True)
        return [*stops, *self._categories.items(), *([(", ".join(self._gray_for), GRAY)] if self._gray_for else [])]

    def add_legend(self, figure: Figure) -> None:
        """Draws the legend beside the figure's axes. Many numbers get a colour bar."""
        title, entries = literal(shortened(self.name, LEGEND_CHARACTERS)), self.legend()
        has_bar = self._scale is not None and not self._has_only_stops
        if has_bar:
            bar = figure.colorbar(ScalarMappable(self._scale, GRADIENT), ax=figure.axes, shrink=0.6, label=title)
            bar.set_ticks(self._stops, labels=_distinct_texts(self._stops))
            title, entries = "", entries[len(self._stops) :]
        if entries:
            dots = [Line2D([], [], color=color, marker="o", linestyle="") for _, color in entries]
            names = [literal(shortened(text, LEGEND_CHARACTERS)) for text, _ in entries]
            place = "lower right" if has_bar else "outside right center"
            figure.legend(dots, names, title=title, loc=place, frameon=False)


def _what_is_missing(values: Sequence[object]) -> list[str]:
    """Returns words for the values that have no colour."""
    is_infinite = {isinstance(value, float) and bool(np.isinf(value)) for value in values if is_missing(value)}
    return ["infinite" if each else "missing" for each in sorted(is_infinite)]


def _round_values(amounts: Sequence[float]) -> list[float]:
    """Returns a few round values within some sorted ones. They are whole if those all are."""
    locator = MaxNLocator(GRADIENT_STOPS, integer=all(amount.is_integer() for amount in amounts))
    inside = [float(tick) for tick in locator.tick_values(amounts[0], amounts[-1]) if amounts[0] <= tick <= amounts[-1]]
    return inside if len(inside) > 1 else [amounts[0], amounts[-1]]


def _distinct_texts(values: Sequence[float]) -> list[str]:
    """Spells whole numbers out, and gives others as many digits as it takes to tell them apart."""
    for digits in range(3, MOST_DIGITS + 1):
        texts = [
            f"{value:.0f}" if value.is_integer() and abs(value) < 1e15 else f"{value:.{digits}g}" for value in values
        ]
        if len(set(texts)) == len(texts):
            break
    return texts
