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

from vertexflow.display.figures import Figure, literal
from vertexflow.display.summaries import shortened
from vertexflow.errors import InputError

GRAY = "#c8c8c8"
PALETTE = [to_hex(colormaps["tab10"](number)) for number in (0, 1, 2, 3, 4, 5, 6, 8, 9)]  # without its gray
GRADIENT = colormaps["viridis"]
GRADIENT_STOPS = 5  # the values that stand for a gradient in a legend of dots
LEGEND_CHARACTERS = 24  # bounds the width that a legend takes from the picture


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
        amounts = [value for value in present if is_number(value)]
        numeric = len(amounts) == len(present)
        if categorical is False and not numeric:
            raise InputError(f"the column {name!r} does not hold numbers, so it can only be categorical")
        self.name = name
        self._categories: dict[str, str] = {}  # colours, by the text of the value
        self._scale: Normalize | None = None
        if numeric and present and not categorical:
            self._scale = Normalize(min(map(float, amounts)), max(map(float, amounts)))
        else:
            commonest = Counter(map(str, present)).most_common(len(PALETTE))
            self._categories = {text: color for (text, _), color in zip(commonest, PALETTE, strict=False)}

    def color_of(self, value: object) -> str:
        """Returns the colour of one of the column's values, as "#rrggbb"."""
        if is_missing(value):
            return GRAY
        if self._scale and is_number(value):
            return str(to_hex(GRADIENT(self._scale(float(value)))))
        return self._categories.get(str(value), GRAY)

    def legend(self) -> dict[str, str]:
        """Returns the colours that a legend shows, by the text of the values that they stand for."""
        if not self._scale:
            return self._categories
        stops = np.linspace(self._scale.vmin or 0, self._scale.vmax or 0, GRADIENT_STOPS)
        return {f"{value:.3g}": self.color_of(value) for value in stops}

    def add_legend(self, figure: Figure) -> None:
        """Draws a colour bar or a list of the categories beside the figure's axes."""
        title = literal(shortened(self.name, LEGEND_CHARACTERS))
        if self._scale:
            figure.colorbar(ScalarMappable(self._scale, GRADIENT), ax=figure.axes, shrink=0.6, label=title)
        elif self._categories:
            dots = [Line2D([], [], color=color, marker="o", linestyle="") for color in self._categories.values()]
            names = [literal(shortened(text, LEGEND_CHARACTERS)) for text in self._categories]
            figure.legend(dots, names, title=title, loc="outside right center", frameon=False)
