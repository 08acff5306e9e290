"""Makes each community of a level of Louvain a vertex of the next, and later hands the labels back down the levels.

A peer merges its rows by community, and sends them to the owners, which merge them again. That takes some rounds, each
for the communities whose numbers leave one remainder, so no peer sends or receives more than about a batch at a time.
"""

import numpy as np

import vertexflow as vf

from .arrays import Integers
from .batches import UNEVENNESS, batch_arcs, end_to_end, offsets_of
from .community_levels import Level
from .community_rows import Merged, Rows, merge_parts, merge_rows, sorted_by

NO_RANK = np.iinfo(np.int32).max  # is the least rank in a community that has no vertex
ARC_BYTES = 24  # for each arc of a block: a neighbour and a weight, before and after they are merged
COPIED_ARCS = 2**15  # at a time, from one array on disk to another


class Contraction(Level):
    """While the arcs go out in rounds, the level is already the next one, and the `old_` arrays are of the last."""

    least_ranks: Integers  # by own community
    rounds: int
    round: int  # the next to be sent
    degrees: Integers  # by own vertex of the next level
    filled: int  # how many of its arcs have come

    old_numbers: Integers
    old_communities: Integers
    old_offsets: Integers
    old_neighbors: Integers
    old_weights: Integers

    def send_members(self) -> None:
        """Tells each community's owner the least rank among this peer's vertices in it, and the most arcs they have."""
        tails = self.communities[: self.own]
        movers = np.flatnonzero(tails != np.arange(self.own, dtype=np.uint32))
        self.peer.state[f"moves {self.depth}"] = np.stack([self.numbers[movers], self.numbers[tails[movers]]])
        ranks, arcs = np.full(self.known, NO_RANK, np.int32), np.zeros(self.known, np.int64)
        _survey(self.rows().offsets, self.ranks, tails, ranks, arcs)
        np.minimum(arcs, self.known, out=arcs)
        others = self.own + np.flatnonzero(ranks[self.own :] != NO_RANK)
        self.peer.send_to_owners(self.numbers[others], ranks[others], arcs[others])
        self.least_ranks, self.filled = ranks[: self.own], int(arcs[: self.own].sum())
        for name in ("strengths", "awake", "batches", "links", "mirror_links", "changed"):
            del self.peer.state[name]

    def take_members(self, received: list[tuple[Integers, ...]]) -> tuple[int, int]:
        """Returns how many own communities have a vertex, and the most arcs that the peer will send or receive."""
        coming = self.filled
        for numbers, ranks, arcs in received:
            entries = self.entries(numbers)
            self.least_ranks[entries] = np.minimum(self.least_ranks[entries], ranks)
            coming += int(arcs.sum())
        return int(np.count_nonzero(self.least_ranks != NO_RANK)), max(coming, len(self.rows().neighbors))

    def begin_next(self, rounds: int) -> None:
        """Begins the next level, with its vertices in the order in which their arcs will come."""
        state = self.peer.state
        self.old_numbers, self.old_communities = self.numbers[: self.known], state.pop("communities")
        state.update({f"old_{name}": state.pop(name) for name in Rows._fields if name in state})
        filled = np.flatnonzero(self.least_ranks != NO_RANK)
        survivors = sorted_by(self.numbers[filled], filled)
        if rounds > 1:
            survivors = survivors[np.argsort(self.numbers[survivors] % rounds, kind="stable")]
        self.begin(
            self.depth + 1, self.numbers[survivors], state.pop("least_ranks")[survivors], self.volumes[survivors]
        )
        self.rounds, self.round, self.filled, self.degrees = rounds, 0, 0, np.zeros(self.own, np.uint32)
        self.neighbors, self.weights = np.zeros(0, np.uint32), np.zeros(0, np.int64)

    def send_arcs(self) -> None:
        """Sends the merged arcs of the round's communities to their owners."""
        peer, numbers = self.peer, self.old_numbers
        merged = self._merge_round()
        tails, offsets = numbers[merged.tails], offsets_of(merged.degrees)
        receivers, firsts = np.unique(peer.owners(tails), return_index=True)
        for receiver, first, stop in zip(receivers.tolist(), firsts, [*firsts[1:], len(tails)], strict=False):
            arcs = slice(offsets[first], offsets[stop])
            heads = numbers[merged.neighbors[arcs]]
            peer.send(receiver, tails[first:stop], merged.degrees[first:stop], heads, merged.weights[arcs])
        self.round += 1
        if self.round == self.rounds:
            for name in [name for name in peer.state if name.startswith("old_")]:
                del peer.state[name]

    def _merge_round(self) -> Merged:
        """Merges the rows of the round's communities a block at a time, and then the blocks."""
        peer, numbers, communities = self.peer, self.old_numbers, self.old_communities
        rows = self.rows("old_")
        tails = numbers[communities[: len(rows.offsets) - 1]]
        chosen = np.flatnonzero(tails % self.rounds == self.round) if self.rounds > 1 else np.arange(len(tails))
        sums = np.zeros(len(numbers), np.int64)
        parts: list[Merged] = []
        held, most = 0, batch_arcs(peer)
        for bounds in peer.blocks(rows.offsets, ARC_BYTES):
            block = chosen[slice(*np.searchsorted(chosen, bounds))]
            part = merge_rows(rows, sorted_by(tails[block], block), communities, communities, sums)
            parts.append(part if peer.budget is None else Merged(*map(np.copy, part)))  # without its spare room
            held += len(part.neighbors)
            self.reserve(batch=held)
            if held > most:  # A large community has more arcs than a batch, but not once they are merged.
                parts = [Merged(*map(np.copy, merge_parts(parts, numbers, sums)))]
                held = len(parts[0].neighbors)
                most = max(most, 2 * held)
        return merge_parts(parts, numbers, sums)

    def take_arcs(self, received: list[tuple[Integers, ...]]) -> int:
        """Adds a round's rows to the level, and returns their weight."""
        if not received:
            return 0
        self.reserve(batch=sum(len(weights) for *_, weights in received))
        parts = [
            Merged(self.entries(tails), degrees, self.entries(heads), weights)
            for tails, degrees, heads, weights in received
        ]
        merged = merge_parts(parts, self.numbers, np.zeros(self.known, np.int64))
        self.degrees[merged.tails] = merged.degrees
        self.neighbors = self._appended(self.neighbors, merged.neighbors)
        self.weights = self._appended(self.weights, merged.weights)
        self.filled += len(merged.weights)
        self.peer.release()
        return int(merged.weights.sum())

    def _appended(self, array: Integers, items: Integers) -> Integers:
        """Returns an array, on disk under a budget, with the first `filled` items of `array` and then `items`."""
        if self.rounds == 1 and self.peer.budget is None:
            return items
        stop = self.filled + len(items)
        if stop > len(array):  # The rounds so far tell about how much room all will take.
            longer = self.peer.zeros(int(UNEVENNESS * stop * self.rounds / self.round), array.dtype)
            for first in range(0, self.filled, COPIED_ARCS):
                copied = slice(first, min(first + COPIED_ARCS, self.filled))
                longer[copied] = array[copied]
                self.peer.release()
            array = longer
        array[self.filled : stop] = items
        return array

    def end_rounds(self) -> None:
        """Completes the level's rows."""
        self.offsets = offsets_of(self.peer.state.pop("degrees"))
        self.neighbors, self.weights = self.neighbors[: self.filled], self.weights[: self.filled]


class Labels(Level):
    """On the way down, a vertex that has moved takes the label of its community, and any other keeps its own."""

    labels: Integers  # by `number - peer.start`: the rank of the smallest id in the vertex's final community

    def label_top(self) -> None:
        """Makes each vertex of the current level a community."""
        self.labels = np.zeros(self.peer.local.own, np.int32)
        self.labels[self.numbers[: self.own] - self.peer.start] = self.ranks[: self.own]

    def ask(self) -> None:
        """Goes down a level, and asks for the labels of the other peers' communities that its vertices have joined."""
        self.depth -= 1
        _, joined = self.peer.state[f"moves {self.depth}"]
        self.peer.send_to_owners(np.unique(joined[(joined < self.peer.start) | (joined >= self.peer.stop)]))

    def answer(self, messages: list[vf.Message]) -> None:
        """Sends the labels that were asked for."""
        for sender, (numbers,) in messages:
            self.peer.send(sender, numbers, self.labels[numbers - self.peer.start])

    def take(self, received: list[tuple[Integers, ...]]) -> None:
        """Labels the vertices that have moved on this level. The answers must be in order of sender."""
        start = self.peer.start
        movers, joined = self.peer.state.pop(f"moves {self.depth}")
        is_own = (joined >= start) & (joined < self.peer.stop)
        labels = np.empty(len(movers), np.int32)
        labels[is_own] = self.labels[joined[is_own] - start]
        if received:
            numbers, answers = end_to_end(received)
            labels[~is_own] = answers[np.searchsorted(numbers, joined[~is_own])]
        self.labels[movers - start] = labels


@vf.kernel
def _survey(offsets: Integers, ranks: Integers, communities: Integers, least_ranks: Integers, arcs: Integers) -> None:
    """Finds the least rank in each community, and adds up its vertices' arcs."""
    for row in range(len(communities)):
        least_ranks[communities[row]] = min(least_ranks[communities[row]], ranks[row])
        arcs[communities[row]] += offsets[row + 1] - offsets[row]
