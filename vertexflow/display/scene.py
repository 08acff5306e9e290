"""What a picture shows: a small graph, where its vertices lie, and their colours and sizes."""

import numbers
from collections import Counter
from collections.abc import Sequence
from typing import Any

import networkx as nx
import numpy as np
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import Normalize, to_hex
from matplotlib.lines import Line2D
from numpy.typing import NDArray

from vertexflow.display.figures import Figure, literal
from vertexflow.display.summaries import shortened
from vertexflow.errors import InputError

MOST_EDGES = 10_000
MOST_LABELS = 20
GRAY = "#c8c8c8"
PALETTE = [to_hex(colormaps["tab10"](number)) for number in (0, 1, 2, 3, 4, 5, 6, 8, 9)]  # without its gray
GRADIENT = colormaps["viridis"]


def _is_number(value: Any) -> bool:
    return isinstance(value, numbers.Number) and not isinstance(value, bool | complex)


def _is_missing(value: Any) -> bool:
    return value is None or (isinstance(value, float) and not np.isfinite(value))


class Colors:
    """Numbers lie on a gradient, and other values are categories. Rare categories and missing values are gray."""

    def __init__(self, name: str, values: Sequence[Any], categorical: bool | None) -> None:
        present = [value for value in values if not _is_missing(value)]
        numeric = all(map(_is_number, present))
        if categorical is False and not numeric:
            raise InputError(f"the column {name!r} does not hold numbers, so it can only be categorical")
        self.name, self.categories, self._scale = name, {}, None
        if numeric and present and not categorical:
            self._scale = Normalize(float(min(present)), float(max(present)))
        else:
            commonest = Counter(map(str, present)).most_common(len(PALETTE))
            self.categories = {text: color for (text, _), color in zip(commonest, PALETTE, strict=False)}

    def __call__(self, value: Any) -> str:
        if _is_missing(value):
            return GRAY
        return (
            str(to_hex(GRADIENT(self._scale(float(value))))) if self._scale else self.categories.get(str(value), GRAY)
        )

    def key(self) -> dict[str, str]:
        """Colours by the values that they stand for."""
        ends: Any = np.linspace(self._scale.vmin or 0, self._scale.vmax or 0, 5) if self._scale else ()
        return self.categories or {f"{value:.3g}": self(value) for value in ends}

    def explain(self, figure: Figure) -> None:
        title = literal(shortened(self.name, 24))
        if self._scale:
            figure.colorbar(ScalarMappable(self._scale, GRADIENT), ax=figure.axes, shrink=0.6, label=title)
        elif self.categories:
            dots = [Line2D([], [], color=color, marker="o", linestyle="") for color in self.categories.values()]
            names = [literal(shortened(text, 24)) for text in self.categories]
            figure.legend(dots, names, title=title, loc="outside right center", frameon=False)


class Scene:
    """Vertices are numbered in the order of `ids`. `caption` says what was left out."""

    def __init__(self, graph: nx.Graph, caption: str, size: str | None, label: str | None) -> None:
        self.ids, self.rows = list(graph), [row for _, row in graph.nodes(data=True)]
        self.links = (nx.DiGraph if graph.is_directed() else nx.Graph)()
        number = {id: position for position, id in enumerate(self.ids)}
        pairs = np.array(sorted({(number[a], number[b]) for a, b in graph.edges() if a != b}), int).reshape(-1, 2)
        if len(pairs) > MOST_EDGES:
            caption += f" A sample of {MOST_EDGES:,} of the {len(pairs):,} links among them is drawn."
            pairs = np.random.default_rng(0).permutation(pairs)[:MOST_EDGES]
        self.links.add_nodes_from(range(len(self.ids)))
        self.links.add_edges_from(pairs.tolist())
        self.caption, self._pairs, self.places = caption.strip(), pairs, _lay_out(nx.Graph(self.links))
        self.labels = [
            "" if text is None else shortened(text, 30) for text in (self.column(label) if label else self.ids)
        ]
        amounts = self.column(size) if size else [degree for _, degree in graph.degree()]
        if not all(_is_number(amount) or amount is None for amount in amounts):
            raise InputError(f"size needs a column of numbers, and {size!r} is not one")
        areas = np.array([0 if _is_missing(amount) else amount for amount in amounts], float)
        areas -= areas.min(initial=0)
        self.radii = np.sqrt(areas / (areas.max(initial=0) or 1))  # from 0 to 1

    def column(self, name: str) -> list[Any]:
        return [row.get(name) for row in self.rows]

    def paint(self, axes: Any, colors: Sequence[str], scale: float = 1, **marks: Any) -> None:
        """With labels, at full scale."""
        starts, ends = self.places[self._pairs.T]
        shade = float(np.clip(12 / np.sqrt(len(starts) + 1), 0.15, 0.6))
        if self.links.is_directed() and len(starts) <= 300:
            shape = {"angles": "xy", "scale_units": "xy", "scale": 1, "width": 0.002, "headwidth": 6, "headlength": 9}
            axes.quiver(*starts.T, *(0.9 * (ends - starts)).T, color="gray", alpha=shade, **shape)
        else:
            axes.add_collection(LineCollection([*np.stack([starts, ends], 1)], colors="gray", alpha=shade, lw=0.6))
        widest = scale * float(np.clip(200 / np.sqrt(len(self.ids) + 1), 11, 20))
        widths = widest * (0.25 + 0.75 * self.radii)
        axes.scatter(*self.places.T, widths**2, list(colors), zorder=2, **{"edgecolors": "white", "lw": 0.6} | marks)
        axes.set_axis_off()
        taken: list[NDArray[Any]] = []
        order = np.argsort(-self.radii, kind="stable")
        if len(order) > 2 * MOST_LABELS:  # only those that stand out, which on a lattice is none
            order = order[self.radii[order] > self.radii[order[2 * MOST_LABELS]]]
        for vertex in order if scale == 1 else ():
            place = self.places[vertex]
            if len(taken) < MOST_LABELS and not any((abs(place - other) < (0.22, 0.07)).all() for other in taken):
                taken.append(place)
                style = {"textcoords": "offset points", "ha": "center", "fontsize": 9}
                axes.annotate(literal(self.labels[vertex]), place, (0, widths[vertex] / 2 + 2), **style)


def _lay_out(links: nx.Graph) -> NDArray[Any]:
    """Each component by itself, in rows, as forces alone would push the small ones out of sight."""
    places, width = np.zeros((len(links), 2)), 1.2 * np.sqrt(len(links))
    x = y = height = 0.0
    for members in sorted(map(sorted, nx.connected_components(links)), key=len, reverse=True):
        part, side = links.subgraph(members).copy(), np.sqrt(len(members))
        # Stress keeps lattices and chains straight, but takes too long on more than a few hundred.
        found = nx.kamada_kawai_layout(part) if len(members) <= 300 else nx.spring_layout(part, seed=0)
        if x and x + side > width:
            x, y, height = 0.0, y + height, 0.0
        places[members] = np.array([found[member] for member in members]) * 0.4 * side + (x + side / 2, -y - side / 2)
        x, height = x + side, max(height, side)
    return nx.rescale_layout(places) if len(places) > 1 else places
