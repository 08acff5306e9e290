"""Louvain communities: each vertex's `label`, and their `modularity`.

Blondel, Guillaume, Lambiotte and Lefebvre, "Fast unfolding of communities in large networks" (2008). Vertices move
to the neighbouring community that gains most, then each community becomes one vertex of the next level, until none
merge. Only a vertex whose neighbour has moved looks again.

The answer is the same on any layout. A large level stays spread over the peers, and each sweep deals its vertices
into random batches. Those of a batch all choose at once, by the communities as they were before it. A small level goes
to the first peer, where the vertices move one after another.
"""

import itertools
import math
from typing import Unpack

import numpy as np
from numpy.typing import NDArray

import vertexflow as vf

from .arrays import Integers
from .community_levels import Rows, count_exponents, join_rows, merge_rows, slice_rows, sum_rows, whole_weights
from .community_moves import Grouping, apply_moves, choose_at_once, move_in_turn, new_tally
from .label_propagation import Voter
from .run_options import RunOptions
from .weights import LARGEST_FLOAT, check_weights

SURVEY, WEIGH, START, BEGIN_LEVEL, MOVE, RECEIVE_LEVEL = range(6)  # what a superstep does

# A sweep has this many batches, each a superstep. With fewer, more vertices choose by communities that are out of date.
BATCHES = 16
MOST_SWEEPS = 32  # This ends a level whose gains never become negligible.
# A level of this many arcs takes 3 MB, and one peer sweeps it faster than several pass `BATCHES` barriers.
SMALL_LEVEL = 2**18


class Louvain(vf.BSP[Voter]):
    """Each peer owns a run of a level's vertices, up to its item of `stops`, and holds only their arcs.

    A community goes to the owner of the vertex that it began as. Every peer has the level's `Grouping`, and hears of
    all moves. `members` says which vertex of the level each of the peer's original vertices is part of.
    """

    weighted: bool
    resolution: float
    tolerance: float
    small_level: int = SMALL_LEVEL
    arcs = vf.Aggregator[int](vf.Sum)  # of the level that is about to begin
    cut = vf.Aggregator[int](vf.Sum)  # their weight
    gain = vf.Aggregator[int](vf.Sum)  # of a batch
    modularity = vf.Aggregator[float](vf.Sum)

    def superstep(self, peer: vf.Peer, messages: list[vf.Message]) -> None:
        steps = self.survey, self.weigh, self.start, self.begin_level, self.move, self.receive_level
        steps[peer.state.get("step", SURVEY)](peer, [message.arrays for message in messages])

    def survey(self, peer: vf.Peer, received: list[tuple[Integers, ...]]) -> None:
        """Tells all peers how large the weights are, so that they agree on a unit."""
        if self.weighted:
            peer.send_to_all(count_exponents(peer.edge_column(along="all", narrow=True)))
        peer.state["step"] = WEIGH

    def weigh(self, peer: vf.Peer, received: list[tuple[Integers, ...]]) -> None:
        """Turns the weights into whole numbers, and tells all peers the strengths of this one's vertices."""
        if self.weighted:
            exponent_counts = np.sum([counts for (counts,) in received], axis=0)
            peer.state["weights"] = whole_weights(peer.edge_column(along="all", narrow=True), exponent_counts)
        rows = _rows(peer)
        peer.send_to_all(sum_rows(rows, 1 if peer.directed else 2))  # An undirected loop is listed only once.
        self.arcs.add(len(rows.neighbors))
        peer.state["step"] = START

    def start(self, peer: vf.Peer, received: list[tuple[Integers, ...]]) -> None:
        """Makes the given graph the first level."""
        parts = [strengths for (strengths,) in received]
        _set_vertices(peer, peer.ranks.astype(np.int32), np.concatenate(parts))
        peer.state.update(stops=np.cumsum([len(part) for part in parts]), members=np.arange(peer.start, peer.stop))
        peer.state.update(total=int(peer.state["strengths"].sum()), gathered=False, finished=False)
        self.begin_level(peer, [])

    def begin_level(self, peer: vf.Peer, received: list[tuple[Integers, ...]]) -> None:
        """Ends the run if the last level merged nothing. Otherwise starts on this one, or gathers it first."""
        state = peer.state
        if state["finished"] or state["total"] == 0:
            self.finish(peer)
        elif state["gathered"]:
            self.sweep_small_level(peer)
        elif self.arcs.value <= self.small_level:
            state.update(gathered=True, stops=np.full(peer.count, len(state["ranks"])))
            _send_level(peer, state["communities"], len(state["ranks"]))
        else:
            state.update(step=MOVE, batch=0, sweeps=0, gained=0)
            self.choose_for_batch(peer)

    def sweep_small_level(self, peer: vf.Peer) -> None:
        """Has the first peer make all of the level's moves, and tell the others."""
        if peer.index == 0:
            rows, grouping = _rows(peer), self.grouping(peer)
            turns, tally = np.lexsort((grouping.ranks, _draws(peer))), new_tally(len(grouping.ranks))
            for _ in range(MOST_SWEEPS):
                if self.is_negligible(peer, move_in_turn(rows, grouping, tally, turns)):
                    break
            moved = np.flatnonzero(grouping.communities != np.arange(len(turns)))
            # The last array, which is empty, lists the vertices to wake.
            peer.send_to_others(moved, grouping.communities[moved], moved[:0])
        peer.state["step"] = MOVE

    def choose_for_batch(self, peer: vf.Peer) -> None:
        """Tells all peers where this one's vertices of the batch move to, and which others' vertices that wakes."""
        state, rows, grouping = peer.state, _rows(peer), self.grouping(peer)
        if state["batch"] == 0:
            state["batches"] = (_draws(peer) * BATCHES).astype(np.uint8)
        batches, awake, own = state["batches"], grouping.awake, slice(rows.start, state["stops"][peer.index])
        turns = rows.start + np.flatnonzero(awake[own] & (batches[own] == state["batch"]))
        awake[turns] = awake[: own.start] = awake[own.stop :] = False

        def choose(thread: int) -> tuple[Integers, Integers, int]:
            mine = turns[thread :: peer.threads].copy()
            choices = np.empty(len(mine), np.uint32)
            gain = choose_at_once(rows, grouping, new_tally(len(batches)), batches, mine, choices)
            moving = choices != grouping.communities[mine]
            return mine[moving], choices[moving], gain

        movers, choices, gains = zip(*peer.parallel(choose), strict=True)
        woken = np.append(np.flatnonzero(awake[: own.start]), own.stop + np.flatnonzero(awake[own.stop :]))
        peer.send_to_all(np.concatenate(movers), np.concatenate(choices), woken)
        self.gain.add(sum(gains))

    def move(self, peer: vf.Peer, received: list[tuple[Integers, ...]]) -> None:
        """Makes the moves that were chosen, and goes on to the next batch or the next level."""
        state, grouping = peer.state, self.grouping(peer)
        for movers, choices, woken in received:
            apply_moves(grouping, movers, choices)
            grouping.awake[woken] = True
        if state["gathered"]:
            _contract(peer)
            return
        state.update(batch=state["batch"] + 1, gained=state["gained"] + self.gain.value)
        if state["batch"] == BATCHES:
            if self.is_negligible(peer, state["gained"]) or state["sweeps"] + 1 == MOST_SWEEPS:
                _contract(peer)
                return
            state.update(batch=0, sweeps=state["sweeps"] + 1, gained=0)
        self.choose_for_batch(peer)

    def receive_level(self, peer: vf.Peer, received: list[tuple[Integers, ...]]) -> None:
        """Adds up the arcs that the peers sent for this one's vertices."""
        rows = join_rows(received, _shares(peer)[peer.index], len(peer.state["ranks"]))
        peer.state.update(rows._asdict(), step=BEGIN_LEVEL)
        self.arcs.add(len(rows.neighbors))
        self.cut.add(int(rows.weights.sum()))

    def finish(self, peer: vf.Peer) -> None:
        """Makes each vertex of the last level a community."""
        state, total = peer.state, peer.state["total"]
        peer.fields.label = peer.ids[peer.numbers[state["ranks"][state["members"]]]]
        if peer.index == 0 and total > 0:
            expected = math.fsum(np.square(state["strengths"] / total))
            self.modularity.add((total - self.cut.value) / total - self.resolution * expected)
        peer.vote_to_halt()

    # Returns the level's `Grouping`, whose arrays are those of the peer's state.
    def grouping(self, peer: vf.Peer) -> Grouping:
        state = peer.state
        price = self.resolution / state["total"]
        return Grouping(
            state["ranks"], state["strengths"], state["communities"], state["volumes"], state["awake"], price
        )

    # Tells whether a sweep's gain, as modularity, is within the tolerance.
    def is_negligible(self, peer: vf.Peer, gain: int) -> bool:
        return bool(2 * gain / peer.state["total"] <= self.tolerance)


def _rows(peer: vf.Peer) -> Rows:
    """Returns the arcs of the peer's vertices on the current level."""
    state = peer.state
    if "offsets" in state:
        return Rows(state["start"], state["offsets"], state["neighbors"], state["weights"])
    arcs = peer.arcs("all")
    ones = np.broadcast_to(np.int64(1), len(arcs.neighbors))
    return Rows(peer.start, arcs.offsets, arcs.neighbors, state.get("weights", ones))


def _shares(peer: vf.Peer) -> list[range]:
    """Returns the vertices that each peer owns on the current level."""
    return [range(start, stop) for start, stop in itertools.pairwise([0, *peer.state["stops"].tolist()])]


def _draws(peer: vf.Peer) -> NDArray[np.float64]:
    """Returns a random number for each vertex of the level, which is that of its smallest id."""
    draws: NDArray[np.float64] = peer.random()[peer.numbers[peer.state["ranks"]]]
    return draws


def _set_vertices(peer: vf.Peer, ranks: Integers, strengths: Integers) -> None:
    """Begins a level with each vertex in a community of its own."""
    peer.state.update(ranks=ranks, strengths=strengths, volumes=strengths.copy(), awake=strengths > 0)
    peer.state["communities"] = np.arange(len(ranks), dtype=np.uint32)


def _contract(peer: vf.Peer) -> None:
    """Makes each community a vertex of the next level."""
    state = peer.state
    survivors, numbers = np.unique(state["communities"], return_inverse=True)
    ranks = np.full(len(survivors), len(peer.ids), np.int32)
    np.minimum.at(ranks, numbers, state["ranks"])
    state.update(finished=len(survivors) == len(numbers), members=numbers[state["members"]])
    state["stops"] = np.searchsorted(survivors, state["stops"])
    _send_level(peer, numbers.astype(np.uint32), len(survivors))
    _set_vertices(peer, ranks, state["volumes"][survivors])


def _send_level(peer: vf.Peer, numbers: Integers, size: int) -> None:
    """Sends the peer's arcs to their owners on a level of `size` vertices, where vertex i is part of `numbers[i]`."""
    rows = _rows(peer)
    merged = merge_rows(rows, numbers[rows.start : rows.start + len(rows.offsets) - 1], numbers, range(size))
    for owner, vertices in enumerate(_shares(peer)):
        peer.send(owner, *slice_rows(merged, vertices))
    peer.state["step"] = RECEIVE_LEVEL


def louvain(
    graph: vf.Graph,
    weight: str | None = None,
    resolution: float = 1.0,
    tolerance: float = 1e-5,
    **options: Unpack[RunOptions],
) -> vf.Result:
    """Returns a community `label` for each vertex, which is the community's smallest id.

    `result.aggregates["modularity"]` is their modularity. A higher `resolution` gives smaller communities, and a level
    ends when a sweep gains no more than `tolerance`. Direction plays no part. Each parallel edge counts, with the
    column `weight` if one is named, and a loop adds twice to its vertex's degree. The communities depend on `seed`,
    and are the same on any layout.

    >>> graph = vf.from_edges([(1, 2), (2, 3), (3, 1), (3, 4), (4, 5), (5, 6), (6, 4)], workers=0)
    >>> result = louvain(graph)
    >>> result.to_pandas()["label"].tolist(), round(result.aggregates["modularity"], 3)
    ([1, 1, 1, 4, 4, 4], 0.357)
    """
    if not (0 <= resolution < math.inf and tolerance >= 0):
        raise vf.InputError("resolution must be finite, and it and tolerance 0 or more")
    if weight is not None:
        graph = graph.with_weight(weight)
        check_weights(graph, "louvain needs weights that are finite and not negative", 0.0, LARGEST_FLOAT)
    return graph.run(Louvain(weighted=weight is not None, resolution=resolution, tolerance=tolerance), **options)
