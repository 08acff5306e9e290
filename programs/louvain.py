"""Louvain communities: each vertex's `label`, and their `modularity`.

Blondel, Guillaume, Lambiotte and Lefebvre, "Fast unfolding of communities in large networks" (2008). Vertices move
to the neighbouring community that gains most, then each community becomes one vertex, until none merge. Only a
vertex whose neighbour has moved looks again. A community keeps the number, and so the owner, of one of its vertices.
"""

import math
from typing import Any, NamedTuple

import numpy as np

import vertexflow as vf

from .label_propagation import Voter

BEGIN, MOVE, RECEIVE = range(3)
PARTS = 8  # the supersteps that a sweep takes among several peers, which see each other's moves only between them
MOST_SWEEPS = 32  # on one level


class Level(NamedTuple):
    """Rows for the peer's own vertices."""

    offsets: Any
    neighbors: Any
    weights: Any
    loops: float  # how many times a loop's weight counts: an undirected one is listed only once


@vf.kernel
def _strengths(level: Level, start: int) -> Any:
    strengths = np.zeros(len(level.offsets) - 1)
    for row in range(len(strengths)):
        total = 0.0
        for arc in range(level.offsets[row], level.offsets[row + 1]):
            total += float(level.weights[arc]) * (level.loops if int(level.neighbors[arc]) == start + row else 1.0)
        strengths[row] = total
    return strengths


@vf.kernel
def _move(level: Level, start: int, turns: Any, strengths: Any, communities: Any, awake: Any, price: float) -> float:
    """Gives each awake vertex a turn, and returns the gain. `price` is the resolution over all strength."""
    volumes, pulls = np.zeros(len(strengths)), np.zeros(len(strengths))
    met, gained = np.empty(len(strengths) + 1, np.uint32), 0.0
    for vertex in range(len(strengths)):
        volumes[communities[vertex]] += strengths[vertex]
    for vertex in turns:
        if not awake[vertex]:
            continue
        first, stop = level.offsets[vertex - start], level.offsets[vertex - start + 1]
        neighbors, weights, count = level.neighbors[first:stop], level.weights[first:stop], 0
        for i in range(len(neighbors)):
            if int(neighbors[i]) != vertex and float(weights[i]) > 0:
                community = communities[neighbors[i]]
                met[count] = community
                count += pulls[community] == 0
                pulls[community] += float(weights[i])
        home, cost = communities[vertex], price * strengths[vertex]
        volumes[home] -= strengths[vertex]
        staying = pulls[home] - cost * volumes[home]
        best, most = home, staying + 1e-12 * strengths[vertex]  # rounding is no reason to move
        for community in met[:count]:
            gain = pulls[community] - cost * volumes[community]
            pulls[community] = 0.0
            if gain > most:
                best, most = community, gain
        volumes[best] += strengths[vertex]
        if best != home:
            communities[vertex] = best
            gained += most - staying
            for neighbor in neighbors:
                awake[neighbor] |= communities[neighbor] != best
        awake[vertex] = False
    return gained


@vf.kernel
def _contract(level: Level, start: int, rows: Any, communities: Any) -> tuple[Any, Any, Any]:
    """The arcs between communities, as tails, heads and weights. `rows` are in order of community."""
    room = len(level.neighbors)
    tails, heads, weights = np.empty(room, np.int32), np.empty(room + 1, np.int32), np.empty(room)
    sums, done, count = np.zeros(len(communities)), 0, 0
    for i in range(len(rows)):
        vertex = start + rows[i]
        for arc in range(level.offsets[rows[i]], level.offsets[rows[i] + 1]):
            if float(level.weights[arc]) > 0:
                community = communities[level.neighbors[arc]]
                heads[count] = community
                count += sums[community] == 0
                sums[community] += float(level.weights[arc]) * (
                    level.loops if int(level.neighbors[arc]) == vertex else 1.0
                )
        if i + 1 == len(rows) or communities[start + rows[i + 1]] != communities[vertex]:
            for arc in range(done, count):
                tails[arc], weights[arc] = communities[vertex], sums[heads[arc]]
                sums[heads[arc]] = 0.0
            done = count
    return tails[:count], heads[:count], weights[:count]


class Louvain(vf.BSP[Voter]):
    weighted: bool
    resolution: float
    tolerance: float
    gain = vf.Aggregator[float](vf.Sum)
    modularity = vf.Aggregator[float](vf.Sum)

    def superstep(self, peer: vf.Peer, messages: list[vf.Message]) -> None:
        state, received = peer.state, [message.arrays for message in messages]
        if peer.superstep == 0:
            state.update(members=np.arange(len(peer.ids)), merged=True)
            self.announce(peer)
        elif state["phase"] == BEGIN:
            self.begin(peer, np.concatenate([strengths for (strengths,) in received]))
        elif state["phase"] == RECEIVE:
            if received:
                tails, heads, weights = map(np.concatenate, zip(*received, strict=True))
            else:
                tails, heads, weights = np.zeros(0, np.int32), np.zeros(0, np.int32), np.zeros(0)
            order = tails.argsort(kind="stable")
            offsets = np.searchsorted(tails[order], np.arange(peer.start, peer.stop + 1))
            state.update(offsets=offsets, neighbors=heads[order], weights=weights[order])
            self.announce(peer)
        else:
            for vertices, communities, woken in received:
                state["communities"][vertices] = communities
                state["awake"][woken] = True
            self.move_or_contract(peer)

    def level(self, peer: vf.Peer) -> Level:
        if "offsets" in peer.state:
            return Level(peer.state["offsets"], peer.state["neighbors"], peer.state["weights"], 1.0)
        arcs = peer.arcs("all")
        weights = (
            peer.edge_column(along="all", narrow=True) if self.weighted else np.ones(len(arcs.neighbors), np.uint8)
        )
        return Level(*arcs, weights, 1.0 if peer.directed else 2.0)

    def announce(self, peer: vf.Peer) -> None:
        level = self.level(peer)
        if not 0 <= level.weights.min(initial=0) <= level.weights.max(initial=0) < math.inf:
            raise vf.InputError("Louvain needs weights that are finite and not negative")
        peer.send_to_all(_strengths(level, peer.start))
        peer.state["phase"] = BEGIN

    def begin(self, peer: vf.Peer, strengths: Any) -> None:
        state, own, total = peer.state, slice(peer.start, peer.stop), float(strengths.sum()) or 1.0
        if state["merged"]:
            turns = peer.start + np.flatnonzero(strengths[own])
            state.update(strengths=strengths, total=total, turns=turns[peer.random()[turns].argsort()], phase=MOVE)
            state.update(communities=np.arange(len(strengths), dtype=np.uint32), awake=strengths > 0, moves=0)
            self.move_or_contract(peer)
            return
        level, members = self.level(peer), state["members"]
        inside = level.weights[level.neighbors == np.arange(peer.start, peer.stop).repeat(np.diff(level.offsets))]
        self.modularity.add(float(inside.sum() / total - self.resolution * np.square(strengths[own] / total).sum()))
        smallest = np.full(len(members), np.iinfo(np.int64).max)
        np.minimum.at(smallest, members, peer.ids)
        peer.fields.label = smallest[members[own]]
        peer.vote_to_halt()

    def move_or_contract(self, peer: vf.Peer) -> None:
        state, own = peer.state, slice(peer.start, peer.stop)
        communities, awake, turns = state["communities"], state["awake"], state["turns"]
        parts = 1 if peer.count == 1 else PARTS
        sweep, part = divmod(state["moves"], parts)
        state["gained"] = state["gained"] + self.gain.value if state["moves"] else 0.0
        if part == 0 and sweep > 0:
            if state["gained"] <= self.tolerance or sweep == MOST_SWEEPS:
                self.contract(peer)
                return
            state["gained"] = 0.0
        if part == 0 and parts > 1:
            state["turns"] = turns = turns[peer.random()[turns].argsort()]
        before, price = communities[own].copy(), self.resolution / state["total"]
        awake[: peer.start] = awake[peer.stop :] = False
        turns = turns[part::parts].copy()
        gained = _move(self.level(peer), peer.start, turns, state["strengths"], communities, awake, price)
        self.gain.add(2 * gained / state["total"])
        state["moves"] += 1
        if peer.count > 1:
            moved, woken = peer.start + np.flatnonzero(communities[own] != before), np.flatnonzero(awake)
            peer.send_to_others(moved, communities[moved], woken[(woken < peer.start) | (woken >= peer.stop)])

    def contract(self, peer: vf.Peer) -> None:
        state, communities = peer.state, peer.state["communities"]
        rows = state["turns"] - peer.start
        rows = rows[communities[peer.start + rows].argsort()]
        peer.send_to_owners(*_contract(self.level(peer), peer.start, rows, communities))
        state["merged"] = np.bincount(communities).max(initial=0) > 1
        state.update(members=communities[state["members"]], phase=RECEIVE)


def louvain(
    graph: vf.Graph, weight: str | None = None, resolution: float = 1.0, tolerance: float = 1e-5, **options: Any
) -> vf.Result:
    """A community `label` for each vertex, which is the community's smallest id.

    `result.aggregates["modularity"]` is their modularity. A higher `resolution` gives smaller communities, and a level
    ends when a sweep gains no more than `tolerance`. Direction plays no part. Each parallel edge counts, with the
    column `weight` if one is named, and a loop adds twice to its vertex's degree. The communities depend on `seed`,
    and on how the vertices are shared among workers.

    >>> graph = vf.from_edges([(1, 2), (2, 3), (3, 1), (3, 4), (4, 5), (5, 6), (6, 4)], workers=0)
    >>> result = louvain(graph)
    >>> result.to_pandas()["label"].tolist(), round(result.aggregates["modularity"], 3)
    ([1, 1, 1, 4, 4, 4], 0.357)
    """
    if not (0 <= resolution < math.inf and tolerance >= 0):
        raise vf.InputError("resolution must be finite, and it and tolerance 0 or more")
    program = Louvain(weighted=weight is not None, resolution=resolution, tolerance=tolerance)
    return graph.with_weight(weight or "weight").run(program, **options)
