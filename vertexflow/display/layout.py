"""Places the discs of a small graph on a canvas, and pushes apart those that overlap."""

from collections.abc import Sequence

import networkx as nx
import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from vertexflow.model.arrays import Floats

CANVAS = np.array([640.0, 440.0])  # in pixels, with y downwards
MARGIN = np.array([24.0, 18.0])  # which leaves room for the labels
GAP = 1.5  # between two discs
DENSE_EDGES_PER_VERTEX = 4  # with more, forces alone draw a graph as one blob
COMMUNITY_SPACING = 1.3  # the radius that a community keeps to itself, over its own
GOOD_MODULARITY = 0.7  # of the user's groups over that of Louvain's, from which the user's shape the picture
SQUEEZE, SQUEEZES = 0.9, 30  # a factor, and how often it is applied to bring the communities' circles together
ROW_WIDTH = 1.2  # of the components' squares, over the side of one square of all, as the canvas is wide
REACH = 0.4  # of a component from the centre of its square, over the side. At 0.5 two would touch.
THIN = 0.15  # a component's width over its length, below which it is curled
CURL = 0.75 * np.pi  # the angle to each side, which leaves a gap between the ends
MOST_PUSHES = 500

# Kamada and Kawai's layout keeps lattices and chains straight, but takes too long on more vertices than this.
MOST_FOR_KAMADA_KAWAI = 300


def communities_of(links: nx.Graph, groups: Sequence[object] | None) -> list[int] | None:
    """Returns a number for each vertex's community, the largest first, or None if the graph is readable without any.

    The user's `groups` are taken if the edges bear them out.
    """
    if links.number_of_edges() <= DENSE_EDGES_PER_VERTEX * len(links):
        return None
    found = nx.community.louvain_communities(links, seed=0)
    if groups is not None:
        given = list(nx.utils.groups(dict(enumerate(map(str, groups)))).values())
        if nx.community.modularity(links, given) >= GOOD_MODULARITY * nx.community.modularity(links, found):
            found = given
    numbers = {vertex: number for number, members in enumerate(_largest_first(found)) for vertex in members}
    return [numbers[vertex] for vertex in range(len(links))]


def lay_out(links: nx.Graph, radii: Floats, communities: Sequence[int] | None) -> Floats:
    """Returns the centre of each vertex's disc. The vertices are the numbers from 0."""
    if len(links) < 2:
        return np.tile(CANVAS / 2, (len(links), 1))
    points = _by_components(links) if communities is None else _by_communities(links, np.array(communities), radii)
    low, high = MARGIN + radii[:, None], CANVAS - MARGIN - radii[:, None]
    extent = np.ptp(points, axis=0)
    extent = np.maximum(extent, extent.max() / 2)  # so that a chain is not stretched across
    shares = 0.5 + (points - (points.min(axis=0) + points.max(axis=0)) / 2) / extent
    return _pushed_apart(low + shares * (high - low), radii + GAP / 2, low, high)


def _largest_first(groups: Sequence[set[int]]) -> list[list[int]]:
    return sorted(map(sorted, groups), key=lambda members: (-len(members), members[0]))


def _by_components(links: nx.Graph) -> Floats:
    """Lays each component out by itself, as forces alone would push the small ones out of sight.

    Each gets a square with an area of its number of vertices, and the squares are set in rows.
    """
    points = np.zeros((len(links), 2))
    row_width = ROW_WIDTH * np.sqrt(len(links))
    x = y = row_height = 0.0
    for members in _largest_first(list(nx.connected_components(links))):
        component = links.subgraph(members).copy()
        is_small = len(members) <= MOST_FOR_KAMADA_KAWAI
        found = _kamada_kawai(component) if is_small else nx.spring_layout(component, seed=0)
        side = np.sqrt(len(members))
        if x and x + side > row_width:
            y += row_height
            x = row_height = 0.0
        centre = (x + side / 2, y + side / 2)
        points[members] = _curled(np.array([found[member] for member in members])) * REACH * side + centre
        x += side
        row_height = max(row_height, side)
    return points


def _curled(points: Floats) -> Floats:
    """Bends a long, thin component round most of a circle, which leaves room for its labels."""
    along, across = points.T
    if len(points) < 4 or np.ptp(across) > THIN * np.ptp(along):
        return points
    angles, radii = CURL * along, 1 + CURL * across
    return np.asarray(np.column_stack([radii * np.sin(angles), -radii * np.cos(angles)]) / radii.max())


def _kamada_kawai(component: nx.Graph) -> dict[int, Floats]:
    """Starts from the classical scaling of the distances, as from a circle a lattice may end up folded."""
    squares = nx.floyd_warshall_numpy(component) ** 2
    values, vectors = np.linalg.eigh(squares.mean(axis=0) + squares.mean(axis=1)[:, None] - squares - squares.mean())
    start = np.random.default_rng(0).normal(0, 0.05, (len(component), 2))  # which parts vertices that are alike
    start += vectors[:, -2:] * np.sqrt(values[-2:].clip(min=0) / 2)
    return dict(nx.kamada_kawai_layout(component, pos=dict(zip(component, start[:, ::-1], strict=True))))


def _by_communities(links: nx.Graph, communities: NDArray[np.int64], radii: Floats) -> Floats:
    """Spreads each community evenly over a circle of its own, near those to which it has most edges."""
    between = nx.empty_graph(communities.max() + 1)
    ends = np.sort(communities[np.array(links.edges)], axis=1)
    pairs, counts = np.unique(ends[ends[:, 0] != ends[:, 1]], axis=0, return_counts=True)
    between.add_weighted_edges_from(zip(*pairs.T.tolist(), counts / counts.max(initial=1), strict=True))
    circles = np.sqrt(np.bincount(communities, (radii + GAP) ** 2))
    centres = np.array(list(nx.spring_layout(between, seed=0).values())) * circles.sum()
    for _ in range(SQUEEZES):
        centres = _pushed_apart(
            SQUEEZE * (centres - centres.mean(axis=0)), COMMUNITY_SPACING * circles, -np.inf, np.inf
        )
    points = centres[communities]
    for community, circle in enumerate(circles):
        members = np.flatnonzero(communities == community)
        found = nx.spring_layout(links.subgraph(members.tolist()), seed=0)
        x, y = np.array([found[member] for member in members]).T
        inner_first = np.argsort(np.hypot(x, y))
        members, angles = members[inner_first], np.arctan2(y, x)[inner_first]
        areas = (radii[members] + GAP) ** 2
        distances = circle * np.sqrt((np.cumsum(areas) - areas) / areas.sum())
        points[members] += distances[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    return np.asarray(points)


def _pushed_apart(points: Floats, radii: Floats, low: Floats | float, high: Floats | float) -> Floats:
    """Moves discs that overlap away from each other, within bounds, until none do."""
    points = points + np.random.default_rng(0).normal(0, 1e-3, points.shape)  # as equal points have no direction
    for _ in range(MOST_PUSHES):
        one, other = KDTree(points).query_pairs(2 * radii.max(), output_type="ndarray").T
        offsets = points[one] - points[other]
        distances = np.hypot(*offsets.T) + 1e-9
        overlaps = (radii[one] + radii[other] - distances).clip(min=0)
        if overlaps.max(initial=0) < GAP / 4:
            break
        pushes = offsets * (0.6 * overlaps / distances)[:, None]  # a little over half each, which settles sooner
        np.add.at(points, one, pushes)
        np.subtract.at(points, other, pushes)
        points = points.clip(low, high)
    return points
