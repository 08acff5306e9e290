"""Leiden communities: each vertex's `label`, and their `modularity`. Every community is connected.

Traag, Waltman and van Eck, "From Louvain to Leiden: guaranteeing well-connected communities" (2019). Vertices move as
in Louvain. Each community is then split into parts that grow along edges, and those parts become the vertices of the
next level, where they can still leave it. Here a vertex joins the best part, where the paper draws one.

The first peer gathers the graph and does the work. Sums are exact and ties go by id, so the layout plays no part.
"""

import math
from typing import Unpack

import numpy as np

import vertexflow as vf

from .arrays import Integers
from .batches import end_to_end, offsets_of
from .community_moves import Grouping, draws, move_in_turn
from .community_rows import ESTIMATE_BITS, TOTAL_BITS, Rows, contracted, sum_rows, sum_up, whole_weights
from .label_propagation import Voter
from .louvain import MOST_SWEEPS
from .run_options import RunOptions
from .union_find import flatten, unite
from .weights import LARGEST_FLOAT, check_weights

# The first peer needs so many bytes for each arc and each vertex, as it holds the given graph and two levels.
ARC_BYTES, VERTEX_BYTES = 64, 160


@vf.kernel
def _refine(rows: Rows, grouping: Grouping, ranks: Integers, turns: Integers) -> Integers:
    """Splits the communities into connected parts, and returns the vertex that each vertex's part began as.

    In its turn, a vertex that is still alone joins the part of its community that gains most modularity, if any does.
    """
    communities, strengths = grouping.communities, grouping.strengths
    parts, volumes = np.arange(len(strengths)).astype(np.uint32), strengths.copy()
    weights, met = np.zeros(len(strengths), np.int64), np.empty(len(strengths) + 1, np.uint32)
    for vertex in turns:
        if volumes[vertex] != strengths[vertex] or grouping.volumes[communities[vertex]] == strengths[vertex]:
            continue
        count, best, most = 0, vertex, 0.0
        for arc in range(rows.offsets[vertex], rows.offsets[int(vertex) + 1]):
            neighbor = rows.neighbors[arc]
            if communities[neighbor] == communities[vertex] and int(neighbor) != int(vertex) and rows.weights[arc] > 0:
                met[count] = part = parts[neighbor]
                count += weights[part] == 0
                weights[part] += int(rows.weights[arc])
        for part in met[:count]:
            gain = weights[part] - grouping.price * strengths[vertex] * volumes[part]
            weights[part] = 0
            if gain > most or (gain == most and best != vertex and ranks[part] < ranks[best]):
                best, most = part, gain
        parts[vertex] = best
        volumes[vertex] -= strengths[vertex]
        volumes[best] += strengths[vertex]
    return parts


@vf.kernel
def _pieces(rows: Rows, communities: Integers) -> Integers:
    """Returns for each vertex the first of those that it is connected to within its community."""
    parents = np.arange(len(communities))
    for vertex in range(len(communities)):
        for arc in range(rows.offsets[vertex], rows.offsets[vertex + 1]):
            if communities[rows.neighbors[arc]] == communities[vertex] and rows.weights[arc] > 0:
                unite(parents, vertex, int(rows.neighbors[arc]))
    flatten(parents)
    return parents


def _numbered(groups: Integers) -> Integers:
    """Numbers some groups from 0."""
    is_used = np.zeros(int(groups.max()) + 1, np.bool)
    is_used[groups] = True
    return (np.cumsum(is_used, dtype=np.uint32) - np.uint32(1))[groups]


def _salt(peer: vf.Peer) -> int:
    """Returns a number that depends only on the run's seed: the draw of the first vertex, if there is one."""
    return int(peer.local.random(np.arange(min(1, peer.num_vertices))).sum() * 2**53)


class Leiden(vf.BSP[Voter]):
    """Gathers the graph, improves its communities once in each superstep, and hands out the labels."""

    weighted: bool
    resolution: float
    tolerance: float
    iterations: int
    modularity = vf.Aggregator[float](vf.Sum, persistent=True)

    def superstep(self, peer: vf.Peer, messages: list[vf.Message]) -> None:
        if peer.index == 0:
            peer.reserve(2 * ARC_BYTES * self.num_edges + VERTEX_BYTES * peer.num_vertices)
        if peer.superstep == 0:
            local, (offsets, neighbors) = peer.local, peer.arcs("all")
            peer.state["salt"] = _salt(peer)
            weights = peer.edge_column(along="all", narrow=True) if self.weighted else np.zeros(0)
            peer.send(0, local.ranks[: local.own], np.diff(offsets), neighbors, weights)
        elif peer.superstep > self.iterations:
            for numbers, labels in (message.arrays for message in messages):
                peer.fields.label[numbers - peer.start] = peer.local.ids_of(labels)
        elif peer.index == 0 and peer.num_vertices:
            if peer.superstep == 1:
                self.take_graph(peer, messages)
            self.iterate(peer)
            return
        peer.vote_to_halt()

    def take_graph(self, peer: vf.Peer, messages: list[vf.Message]) -> None:
        """Keeps the whole graph, with whole weights that add up to about 2**60, and puts each vertex on its own."""
        state, in_order = peer.state, sorted(messages, key=lambda message: message.sender)
        state["ranks"], degrees, state["neighbors"], weights = end_to_end([message.arrays for message in in_order])
        state["offsets"] = offsets_of(degrees)
        if len(weights):
            exponent = ESTIMATE_BITS - math.frexp(float(weights.max()))[1]
            exponent += TOTAL_BITS - int(whole_weights(weights, exponent).sum()).bit_length()
            state["weights"] = whole_weights(weights, exponent)
        state["strengths"] = np.empty(peer.num_vertices, np.int64)
        sum_rows(_rows(peer), 0, peer.num_vertices, 1 if peer.directed else 2, state["strengths"])
        state["communities"] = np.arange(peer.num_vertices, dtype=np.uint32)

    def iterate(self, peer: vf.Peer) -> None:
        """Goes through the levels once, from the communities so far. After the last time, it sends their labels."""
        state = peer.state
        rows, ranks, strengths = _rows(peer), state["ranks"], state["strengths"]
        total, communities = max(1, int(strengths.sum())), state["communities"].copy()
        members: Integers = np.arange(len(ranks))  # for each given vertex, the vertex of this level that holds it
        depth = 0
        while True:
            turns = np.argsort(draws(state["salt"], peer.superstep << 32 | depth, ranks)).astype(np.uint32)
            least_ranks, volumes = sum_up(ranks, strengths, communities)
            grouping = Grouping(least_ranks, strengths, communities, volumes, strengths > 0, self.resolution / total)
            for _ in range(MOST_SWEEPS):
                if 2 * move_in_turn(rows, grouping, turns) / total <= self.tolerance:
                    break
            parts = _numbered(_refine(rows, grouping, ranks, turns))
            if parts.max() + 1 == len(parts):
                break
            rows, ranks, strengths = contracted(rows, ranks, strengths, parts)
            by_part = np.empty(len(ranks), np.uint32)
            by_part[parts] = communities
            communities, members, depth = _numbered(by_part), parts[members], depth + 1
        communities = _numbered(_pieces(rows, communities))
        state["communities"] = communities[members]
        if peer.superstep == self.iterations:
            between, labels, volumes = contracted(rows, ranks, strengths, communities)
            inside, expected = int(volumes.sum() - between.weights.sum()), math.fsum(np.square(volumes / total))
            self.modularity.add(inside / total - self.resolution * expected)
            peer.send_to_owners(np.arange(len(members)), labels[state["communities"]])


def _rows(peer: vf.Peer) -> Rows:
    """Returns the arcs that the first peer has gathered."""
    offsets, neighbors = peer.state["offsets"], peer.state["neighbors"]
    return Rows(offsets, neighbors, peer.state.get("weights", np.broadcast_to(np.int64(1), len(neighbors))))


def leiden(
    graph: vf.Graph,
    weight: str | None = None,
    resolution: float = 1.0,
    tolerance: float = 1e-5,
    iterations: int = 2,
    **options: Unpack[RunOptions],
) -> vf.Result:
    """Returns a community `label` for each vertex, which is the community's smallest id. Each community is connected.

    `result.aggregates["modularity"]` is their modularity, which each of the `iterations` can only raise. The other
    arguments, and the way that edges count, are those of `louvain`. The first worker holds a copy of all the edges.

    >>> graph = vf.from_edges([(1, 2), (2, 3), (3, 1), (3, 4), (4, 5), (5, 6), (6, 4)], workers=0)
    >>> result = leiden(graph)
    >>> result.to_pandas()["label"].tolist(), round(result.aggregates["modularity"], 3)
    ([1, 1, 1, 4, 4, 4], 0.357)
    """
    if not (0 <= resolution < math.inf and tolerance >= 0 and iterations >= 1):
        raise vf.InputError("resolution must be finite, it and tolerance 0 or more, and iterations 1 or more")
    if weight is not None:
        graph = graph.with_weight(weight)
        check_weights(graph, "leiden needs weights that are finite and not negative", 0.0, LARGEST_FLOAT)
    program = Leiden(weighted=weight is not None, resolution=resolution, tolerance=tolerance, iterations=iterations)
    return graph.run(program, **options)
