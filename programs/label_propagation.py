"""Label propagation: each vertex takes the `label` that most of its neighbours have.

After Raghavan, Albert and Kumara, "Near linear time algorithm to detect community structures in large-scale
networks" (2007). With a number of iterations it is LDBC Graphalytics' CDLP.
"""

from typing import Unpack

import numpy as np

import vertexflow as vf

from .arrays import Integers
from .run_options import RunOptions

MOST_SUPERSTEPS = 1000  # This ends a run that never settles, unless the caller gives `max_supersteps`.


class Voter(vf.Vertex):
    label: vf.Id


# Writes to `winners` the commonest label among the neighbours of each vertex from `first` up to `stop`.
@vf.kernel
def _vote(
    arcs: vf.Arcs, start: int, first: int, stop: int, labels: Integers, loyal: bool, votes: Integers, winners: Integers
) -> None:
    """A `loyal` vertex keeps a label that ties for first place. `votes` is all zeros before and after."""
    heard = np.empty(0, np.uint32)
    for vertex in range(first, stop):
        neighbors = arcs.neighbors[arcs.offsets[vertex - start] : arcs.offsets[vertex - start + 1]]
        if len(neighbors) > len(heard):
            heard = np.empty(2 * len(neighbors), np.uint32)
        count = 0
        for neighbor in neighbors:
            label = labels[neighbor]
            # Without a branch, this keeps the label in `heard` only the first time.
            heard[count] = label
            count += votes[label] == 0
            votes[label] = int(votes[label]) + 1
        # `best` has a count of votes in its high 32 bits, and the complement of a label in its low ones.
        own, best = int(votes[labels[vertex]]), 0
        for label in heard[:count]:
            best = max(best, int(votes[label]) << 32 | (0xFFFFFFFF - int(label)))  # most votes, then the smallest
            votes[label] = 0
        stays = count == 0 or (loyal and own == best >> 32)
        winners[vertex - start] = int(labels[vertex]) if stays else 0xFFFFFFFF - (best & 0xFFFFFFFF)


class LabelPropagation(vf.BSP[Voter]):
    """Each peer has every vertex's label, as a rank, and tells the others of its changes."""

    iterations: int | None
    restless = vf.Aggregator[bool](vf.Max)  # whether another superstep is needed

    def superstep(self, peer: vf.Peer, messages: list[vf.Message]) -> None:
        if peer.superstep == 0:
            peer.state["labels"] = peer.ranks.astype(np.uint32)
        labels, arcs, loyal = peer.state["labels"], peer.arcs("all"), self.iterations is None
        for vertices, news in (message.arrays for message in messages):
            labels[vertices] = news
        if self.iterations == 0:
            return
        own = labels[peer.start : peer.stop]
        winners, votes = np.empty_like(own), np.zeros((peer.threads, len(labels)), np.int32)
        peer.sweep(lambda t, first, stop: _vote(arcs, peer.start, first, stop, labels, loyal, votes[t], winners))
        moving = winners != own
        self.restless.add(bool(moving.any()) and peer.superstep + 1 != self.iterations)
        if loyal:  # if all moved at once, neighbours could swap labels for ever
            moving &= peer.random()[peer.start : peer.stop] < 0.5
        rows = np.flatnonzero(moving)
        own[rows] = winners[rows]
        peer.fields.label[rows] = peer.ids[peer.numbers[own[rows]]]
        peer.send_to_others(peer.start + rows, own[rows])

    def master(self) -> None:
        if not self.restless.value:
            self.halt()


def label_propagation(graph: vf.Graph, iterations: int | None = None, **options: Unpack[RunOptions]) -> vf.Result:
    """Returns a community `label` for each vertex, which is one of the graph's ids.

    Every edge votes at both ends, loops and repeats too, whatever its direction and weight. Ties go to the
    smallest label. With `iterations`, all vertices move at once that many times. Without, a random half moves
    in each superstep, until every vertex has one of its neighbours' commonest labels.

    >>> graph = vf.from_edges([(4, 9)], directed=False, workers=0)
    >>> label_propagation(graph).to_pandas()["label"].nunique()
    1
    """
    if iterations is None:
        options.setdefault("max_supersteps", MOST_SUPERSTEPS)
    elif iterations < 0:
        raise vf.InputError(f"iterations must be 0 or more, not {iterations}")
    return graph.run(LabelPropagation(iterations=iterations), **options)
