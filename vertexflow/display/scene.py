"""Lays a small graph out in the plane, and paints it on Matplotlib's axes."""

from collections.abc import Sequence

import networkx as nx
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from numpy.typing import NDArray

from vertexflow.display.colors import is_missing, is_number
from vertexflow.display.figures import literal
from vertexflow.display.summaries import shortened
from vertexflow.errors import InputError

# These keep a picture quick to draw and fit to read.
MOST_EDGES = 10_000
MOST_ARROWS = 300  # with more edges, those of a directed graph are plain lines too
MOST_LABELS = 20
LABEL_CHARACTERS = 30
LABEL_CLEARANCE = (0.22, 0.07)  # across and up, between two labels in a picture that spans -1 to 1

# Kamada and Kawai's layout keeps lattices and chains straight, but takes too long on more vertices than this.
MOST_FOR_KAMADA_KAWAI = 300


class Scene:
    """Holds what a picture shows but for its colours. Vertices are numbered in the order of `ids`."""

    def __init__(self, graph: nx.Graph, caption: str, size: str | None, label: str | None) -> None:
        self.ids: list[object] = list(graph)
        self.attributes: list[dict[str, object]] = [columns for _, columns in graph.nodes(data=True)]
        pairs = _distinct_pairs(graph)
        if len(pairs) > MOST_EDGES:
            caption += f" A sample of {MOST_EDGES:,} of the {len(pairs):,} links among them is drawn."
            pairs = np.random.default_rng(0).permutation(pairs)[:MOST_EDGES]
        self._pairs = pairs
        self.caption = caption.strip()  # says what was left out
        self.links = nx.DiGraph() if graph.is_directed() else nx.Graph()  # between the vertices' numbers
        self.links.add_nodes_from(range(len(self.ids)))
        self.links.add_edges_from(pairs.tolist())
        self.points = _lay_out(nx.Graph(self.links))  # a row of x and y per vertex
        names = self.column(label) if label else self.ids
        self.labels = ["" if name is None else shortened(name, LABEL_CHARACTERS) for name in names]
        amounts = self.column(size) if size else [degree for _, degree in graph.degree()]
        if not all(is_number(amount) or amount is None for amount in amounts):
            raise InputError(f"size needs a column of numbers, and {size!r} is not one")
        self.radii = _radii(amounts)

    def column(self, name: str) -> list[object]:
        """Returns each vertex's value in that column, or None where it has none."""
        return [columns.get(name) for columns in self.attributes]

    def paint(self, axes: Axes, fills: Sequence[str], rings: str | Sequence[str] = "white", scale: float = 1) -> None:
        """Paints the edges, and the vertices as dots of these colours. Labels are added only at a `scale` of 1."""
        self._paint_edges(axes)
        widest = scale * float(np.clip(200 / np.sqrt(len(self.ids) + 1), 11, 20))  # in points: less in a crowd
        widths = widest * (0.25 + 0.75 * self.radii)
        axes.scatter(*self.points.T, widths**2, list(fills), zorder=2, edgecolors=rings, lw=0.6)
        axes.set_axis_off()
        if scale == 1:
            for vertex in self._labelled_vertices():
                text, above_dot = literal(self.labels[vertex]), (0, widths[vertex] / 2 + 2)
                axes.annotate(text, self.points[vertex], above_dot, textcoords="offset points", ha="center", fontsize=9)

    def _paint_edges(self, axes: Axes) -> None:
        starts, ends = self.points[self._pairs.T]
        opacity = float(np.clip(12 / np.sqrt(len(starts) + 1), 0.15, 0.6))  # fainter in a crowd
        if self.links.is_directed() and len(starts) <= MOST_ARROWS:
            shape = {"angles": "xy", "scale_units": "xy", "scale": 1, "width": 0.002, "headwidth": 6, "headlength": 9}
            arrows = 0.9 * (ends - starts)  # short of the dot, which would hide the head
            axes.quiver(*starts.T, *arrows.T, color="gray", alpha=opacity, **shape)
        else:
            axes.add_collection(LineCollection([*np.stack([starts, ends], 1)], colors="gray", alpha=opacity, lw=0.6))

    def _labelled_vertices(self) -> list[int]:
        """Chooses the largest vertices whose labels keep clear of each other."""
        largest_first = np.argsort(-self.radii, kind="stable")
        if len(largest_first) > 2 * MOST_LABELS:  # only those that stand out, which on a lattice is none
            ordinary = self.radii[largest_first[2 * MOST_LABELS]]
            largest_first = largest_first[self.radii[largest_first] > ordinary]
        chosen: list[int] = []
        for vertex in largest_first.tolist():
            is_crowded = any(
                (abs(self.points[vertex] - self.points[other]) < LABEL_CLEARANCE).all() for other in chosen
            )
            if not is_crowded and len(chosen) < MOST_LABELS:
                chosen.append(vertex)
        return chosen


def _distinct_pairs(graph: nx.Graph) -> NDArray[np.int64]:
    """Returns a sorted row of two vertex numbers for each edge, without loops and repeats."""
    number_of = {id: number for number, id in enumerate(graph)}
    pairs = {(number_of[source], number_of[target]) for source, target in graph.edges() if source != target}
    return np.array(sorted(pairs), np.int64).reshape(-1, 2)


def _radii(amounts: Sequence[object]) -> NDArray[np.float64]:
    """Returns radii from 0 to 1, so that the areas of the dots follow the amounts. A missing amount counts as 0."""
    areas = np.array([0 if is_missing(amount) else amount for amount in amounts], np.float64)
    areas -= areas.min(initial=0)
    return np.sqrt(areas / (areas.max(initial=0) or 1))


def _lay_out(links: nx.Graph) -> NDArray[np.float64]:
    """Returns a point for each vertex, with x and y between -1 and 1.

    Each component is laid out by itself, as forces alone would push the small ones out of sight. It gets a square with
    an area of its number of vertices, and the squares are set in rows, the largest first.
    """
    points = np.zeros((len(links), 2))
    row_width = 1.2 * np.sqrt(len(links))
    x = y = row_height = 0.0
    for members in sorted(map(sorted, nx.connected_components(links)), key=len, reverse=True):
        component = links.subgraph(members).copy()
        if len(members) <= MOST_FOR_KAMADA_KAWAI:
            found = nx.kamada_kawai_layout(component)
        else:
            found = nx.spring_layout(component, seed=0)
        side = np.sqrt(len(members))
        if x and x + side > row_width:
            y += row_height
            x = row_height = 0.0
        centre = (x + side / 2, -y - side / 2)
        points[members] = np.array([found[member] for member in members]) * 0.4 * side + centre  # 0.5 would touch
        x += side
        row_height = max(row_height, side)
    return nx.rescale_layout(points) if len(points) > 1 else points
