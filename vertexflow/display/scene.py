"""Works out all that a picture shows but for its colours: the discs, their labels and the lines between them."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import networkx as nx
import numpy as np
from numpy.typing import NDArray

from vertexflow.display.colors import is_missing, is_number
from vertexflow.display.layout import CANVAS, communities_of, lay_out
from vertexflow.display.summaries import shortened
from vertexflow.errors import InputError
from vertexflow.model.arrays import Floats

MOST_EDGES = 20_000  # keeps a picture quick to draw
LABEL_CHARACTERS = 30
MOST_COVERED = 0.1  # of the canvas, by discs
SMALLEST_DISC = 0.25  # its radius over that of the largest
LARGEST_RADIUS, LARGEST_GROUP_RADIUS = 11.0, 36.0  # in pixels
CLOSEST_LINKS = 4  # of a group, which decide its place
INK, LEAST_OPACITY, MOST_OPACITY = 10, 0.15, 0.6  # Lines fade from about 300 on, so that the discs stand out.
STRENGTHS = 4  # of lines, which are numbered from the faintest


class Part(NamedTuple):
    """This is what has been fetched of a graph to be drawn."""

    network: nx.Graph  # with the vertex columns
    measures: Mapping[str, Sequence[int]]  # such as the degrees in the whole graph. The first is the default size.
    caption: str  # says what was left out
    is_of_groups: bool = False  # whether each vertex stands for many, and each edge's weight for how close two are


class Scene:
    """Holds a part that has been laid out. Vertices are numbered in the order of `ids`."""

    def __init__(self, part: Part, size: str | None, label: str | None, grouped_by: str | None) -> None:
        network, self.caption = part.network, part.caption
        self.ids: list[object] = list(network)
        self.columns: list[dict[str, object]] = [columns for _, columns in network.nodes(data=True)]
        self.measures, self.directed = part.measures, network.is_directed()
        names = self.column(label) if label else self.ids
        self.labels = ["" if name is None else shortened(_spelt(name), LABEL_CHARACTERS) for name in names]
        amounts = self.column(size) if size else next(iter(part.measures.values()))
        if not all(is_number(amount) or amount is None for amount in amounts):
            raise InputError(f"size needs a column of numbers, and {size!r} is not one")
        self.radii = _radii(amounts, LARGEST_GROUP_RADIUS if part.is_of_groups else LARGEST_RADIUS)

        self.pairs, weights = _distinct_pairs(network, part.is_of_groups)
        if len(self.pairs) > MOST_EDGES:
            self.caption += f" A sample of {MOST_EDGES:,} of the {len(self.pairs):,} links among them is drawn."
            kept = np.random.default_rng(0).permutation(len(self.pairs))[:MOST_EDGES]
            self.pairs, weights, self.caption = self.pairs[kept], weights[kept], self.caption.strip()
        links = nx.empty_graph(len(self.ids))
        links.add_edges_from(self.pairs.tolist())
        groups = self.column(grouped_by) if grouped_by else None
        self.communities = None if part.is_of_groups else communities_of(links, groups)
        if part.is_of_groups:
            self.strengths = np.rint((STRENGTHS - 1) * np.cbrt(weights / (weights.max(initial=0) or 1))).astype(int)
            links = _closest_links(len(self.ids), self.pairs, weights)
        else:
            ends = np.array(self.communities or [0] * len(self.ids), int)[self.pairs]
            self.strengths = (ends[:, 0] == ends[:, 1]).astype(int)
        self.points = lay_out(links, self.radii, self.communities)

    def column(self, name: str) -> list[object]:
        """Returns each vertex's value in that column, or None where it has none."""
        return [columns.get(name) for columns in self.columns]

    def community_names(self) -> list[object]:
        """Returns for each vertex a name for the community in which it is drawn, after the largest disc there."""
        assert self.communities
        largest = {self.communities[vertex]: vertex for vertex in np.argsort(self.radii, kind="stable")}
        return [f"around {self.labels[largest[community]]}" for community in self.communities]

    def line_styles(self) -> list[tuple[float, float]]:
        """Returns the opacity and the width of the lines of each strength. All are fainter in a crowd."""
        opacity = float(np.clip(INK / np.sqrt(len(self.pairs) + 1), LEAST_OPACITY, MOST_OPACITY))
        return [(opacity / 4, 0.6), (opacity, 0.7), (opacity, 2.0), (opacity, 4.0)]


def _spelt(name: object) -> object:
    """Returns the id of a vertex with a type as `type:id`, and anything else as it is."""
    return f"{name[0]}:{name[1]}" if isinstance(name, tuple) and len(name) == 2 and isinstance(name[0], str) else name


def _distinct_pairs(network: nx.Graph, weighted: bool) -> tuple[NDArray[np.int64], Floats]:
    """Returns a sorted row of two vertex numbers for each edge, without loops and repeats, and a weight for each."""
    number_of = {id: number for number, id in enumerate(network)}
    weights = {
        (number_of[source], number_of[target]): abs(weight) if weighted and not is_missing(weight) else 1
        for source, target, weight in network.edges(data="weight")
        if source != target
    }
    pairs = sorted(weights)
    return np.array(pairs, np.int64).reshape(-1, 2), np.array([weights[pair] for pair in pairs], np.float64)


def _closest_links(count: int, pairs: NDArray[np.int64], weights: Floats) -> nx.Graph:
    """Returns the graph of each vertex's heaviest links. Nearly all groups have some link, which says little."""
    links, heaviest_first = nx.empty_graph(count), pairs[np.argsort(-weights, kind="stable")]
    for vertex in range(count):
        links.add_edges_from(heaviest_first[(heaviest_first == vertex).any(axis=1)][:CLOSEST_LINKS].tolist())
    return links


def _radii(amounts: Sequence[object], largest: float) -> Floats:
    """Returns radii whose discs grow with the amounts, and leave most of the canvas free. A missing amount is 0."""
    # Halving keeps the subtraction from overflowing.
    areas = np.array([0 if is_missing(amount) else amount for amount in amounts], np.float64) / 2
    areas -= areas.min(initial=0)
    shares = SMALLEST_DISC + (1 - SMALLEST_DISC) * np.sqrt(areas / (areas.max(initial=0) or 1))
    fitting = np.sqrt(MOST_COVERED * CANVAS.prod() / (np.pi * (shares**2).sum() or 1))
    return np.asarray(shares * min(largest, fitting))
