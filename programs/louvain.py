"""Louvain communities: each vertex's `label`, and their `modularity`.

Blondel, Guillaume, Lambiotte and Lefebvre, "Fast unfolding of communities in large networks" (2008). Vertices move
to the neighbouring community that gains most, then each community becomes one vertex of the next level, until none
merge. Only a vertex whose neighbour has moved looks again.

The answer is the same on any layout. A large level stays spread over the peers, and each sweep deals its vertices
into random batches. Those of a batch all choose at once, by the communities as they were before it. A small level goes
to the first peer, where the vertices move one after another, and again on the way back down.
"""

import math
from collections.abc import Iterator
from typing import Unpack

import numpy as np

import vertexflow as vf

from .arrays import Integers
from .batches import end_to_end, offsets_of, rounds_for, usual_batch
from .community_contraction import Contraction, Labels
from .community_levels import Level, Stored
from .community_links import LinkedLevel
from .community_moves import Grouping, choose_at_once, draws, move_in_turn, take_turns
from .community_rows import ESTIMATE_BITS, TOTAL_BITS, Rows, contracted, merge_rows, sum_rows, sum_up, whole_weights
from .label_propagation import Voter
from .run_options import RunOptions
from .weights import LARGEST_FLOAT, check_weights

# These are the methods that a superstep may run. The state has the index of the next.
STEPS = (
    *("survey", "estimate", "weigh"),  # the given graph
    *("begin_level", "greet", "begin_sweeps", "choose", "tell"),  # the moves of a large level
    *("plan", "contract"),  # the next level
    *("solve_small_level", "take_labels"),
    *("answer", "descend"),  # the labels
)

BATCH_BITS = 4  # A sweep has 16 batches. With fewer, more vertices choose by communities that are out of date.
MOST_SWEEPS = 32  # This ends a level whose gains never become negligible.
# A level of this many arcs takes 3 MB, and one peer sweeps it faster than several pass the barriers of its batches.
SMALL_LEVEL = 2**18
SQUARE_BITS = 62  # The squares in modularity are added up as whole numbers, in units of 2**-62.
TURNS_FOR_THREADS = 64  # Fewer vertices choose sooner than a thread wakes.
LOWEST_EXPONENT = -1074  # of a float

WEIGHING_BYTES = 40  # for each arc of a block, while its weight is made whole
ARC_BYTES = 20  # a neighbour, a weight, and a batch's share of up to 100 bytes of a tally
HUB_ARC_BYTES = 100
SMALL_ARC_BYTES, SMALL_VERTEX_BYTES = 56, 96  # at the first peer, while it has a small level

Received = list[vf.Message]


class Progress(Stored):
    """How far a run has got. All peers have the same, except for `gained`, `cut` and `batches`."""

    step: int  # in `STEPS`
    salt: int  # a draw, from which all other random numbers follow, however many supersteps the layout needs
    exponent: int  # of the factor that makes weights whole
    total: int  # weight
    finished: bool  # whether the last level has merged nothing
    sweep: int
    batch: int
    gained: int  # by the peer's vertices in this sweep
    cut: int  # the weight of the peer's arcs on this level
    batches: Integers  # by own vertex and mirror

    def go_to(self, step: str) -> None:
        """Names the method that the next superstep runs."""
        self.step = STEPS.index(step)


class Louvain(vf.BSP[Voter]):
    """Each peer holds only its own vertices of a level, their arcs and mirrors, and the communities of those."""

    weighted: bool
    resolution: float
    tolerance: float
    small_level: int = SMALL_LEVEL
    most = vf.Aggregator[int](vf.Max)  # the exponent of the largest weight, or the rounds of a contraction
    weight = vf.Aggregator[int](vf.Sum)  # of the graph, of a sweep's gain, or of the arcs between the communities
    count = vf.Aggregator[int](vf.Sum)  # the arcs of the level that is about to begin, or the vertices that merge
    squares = vf.Aggregator[int](vf.Sum)  # of the communities' shares of the total weight
    modularity = vf.Aggregator[float](vf.Sum, persistent=True)

    def superstep(self, peer: vf.Peer, messages: list[vf.Message]) -> None:
        peer.reserve(peer.state.get("reserved", 0))  # which a resumed run must declare again
        getattr(self, STEPS[peer.state.get("step", 0)])(peer, sorted(messages, key=lambda message: message.sender))

    def survey(self, peer: vf.Peer, received: Received) -> None:
        """Finds the largest weight. This step and the next let all peers agree on a unit."""
        local, run = peer.local, Progress(peer)
        Level(peer).reserve(local.size + len(local.mirrors) // 2, 2 * len(local.mirrors), usual_batch(peer))
        run.salt, run.finished = int(local.random(np.arange(min(1, peer.num_vertices))).sum() * 2**53), False
        if not self.weighted:
            self.weigh(peer, [])
            return
        weights = peer.state["given"] = peer.edge_column(along="all", narrow=True)
        largest = max(float(weights[arcs].max(initial=0)) for arcs in _arcs_by_block(peer))
        self.most.add(math.frexp(largest)[1] if largest else LOWEST_EXPONENT)
        run.go_to("estimate")

    def estimate(self, peer: vf.Peer, received: Received) -> None:
        """Bounds the total weight from above."""
        run, weights = Progress(peer), peer.state["given"]
        run.exponent = ESTIMATE_BITS - self.most.value
        self.weight.add(sum(int(whole_weights(weights[arcs], run.exponent).sum()) for arcs in _arcs_by_block(peer)))
        run.go_to("weigh")

    def weigh(self, peer: vf.Peer, received: Received) -> None:
        """Makes the given graph the first level, with whole weights that add up to about 2**60."""
        local, run, level = peer.local, Progress(peer), Level(peer)
        if self.weighted:
            given, exponent = peer.state.pop("given"), run.exponent + TOTAL_BITS - int(self.weight.value).bit_length()
            level.weights = peer.zeros(len(given), np.int64)
            for arcs in _arcs_by_block(peer):
                level.weights[arcs] = whole_weights(given[arcs], exponent)
        rows, strengths = level.rows(), np.empty(local.own, np.int64)
        for first, stop in peer.blocks(rows.offsets, ARC_BYTES):
            sum_rows(rows, first, stop, 1 if peer.directed else 2, strengths)  # An undirected loop is listed only once.
        level.begin(0, np.arange(peer.start, peer.stop, dtype=np.int32), local.ranks[: local.own].copy(), strengths)
        level.make_room(local.size)
        level.entries(local.mirrors)
        self.weight.add(int(strengths.sum()))
        self.count.add(len(rows.neighbors))
        run.go_to("begin_level")

    def begin_level(self, peer: vf.Peer, received: Received) -> None:
        """Ends the ascent if the last level merged nothing. Otherwise starts on this one, or gathers it."""
        run, level = Progress(peer), LinkedLevel(peer)
        if level.depth == 0:
            run.total, run.cut = self.weight.value, 0
        if run.finished or run.total == 0:
            Labels(peer).label_top()
            self.add_communities(run, level.volumes[: level.own], run.cut)
            run.go_to("take_labels")
        elif self.count.value <= self.small_level:
            self.send_small_level(peer)
            run.go_to("solve_small_level")
        else:
            level.link_mirrors()
            run.go_to("greet")

    def greet(self, peer: vf.Peer, received: Received) -> None:
        """Sends each vertex's rank and strength to its mirrors."""
        level = LinkedLevel(peer)
        level.send_volumes(_arrays(received))
        level.mirror_links = level.links
        Progress(peer).go_to("begin_sweeps")

    def begin_sweeps(self, peer: vf.Peer, received: Received) -> None:
        """Puts each vertex in a community of its own, and goes on to the first batch."""
        run, level = Progress(peer), LinkedLevel(peer)
        level.take_volumes(_arrays(received))
        level.strengths, level.communities = (
            level.volumes[: level.known].copy(),
            np.arange(level.known, dtype=np.uint32),
        )
        level.awake = level.strengths > 0
        level.awake[level.own :] = False
        hub = int(np.diff(level.rows().offsets).max(initial=0))  # whose turn takes more than a batch's share
        level.reserve(besides=HUB_ARC_BYTES * min(hub, level.known))
        run.sweep, run.batch = 0, 0
        self.choose(peer, [])

    def choose(self, peer: vf.Peer, received: Received) -> None:
        """Moves the awake vertices of a batch, unless the last sweep has ended the level."""
        run, level = Progress(peer), LinkedLevel(peer)
        level.take_volumes(_arrays(received))
        if run.batch == 0:
            if run.sweep == MOST_SWEEPS or (run.sweep > 0 and self.is_negligible(run, self.weight.value)):
                Contraction(peer).send_members()
                run.go_to("plan")
                return
            words = draws(run.salt, level.depth * MOST_SWEEPS + run.sweep, level.ranks[: len(level.awake)])
            run.batches, run.gained = (words >> np.uint64(64 - BATCH_BITS)).astype(np.uint8), 0
        rows, price = level.rows(), self.resolution / run.total
        grouping = Grouping(level.ranks, level.strengths, level.communities, level.volumes, level.awake, price)
        turns = take_turns(level.awake[: level.own], run.batches, run.batch)
        choices = np.empty(len(turns), np.uint32)
        for bounds in peer.blocks(rows.offsets, ARC_BYTES) if len(turns) else ():
            block = slice(*np.searchsorted(turns, np.array(bounds, np.uint32)))
            run.gained += _choose(peer, rows, grouping, turns[block], choices[block])
        moving = choices != level.communities[turns]
        level.send_moves(turns[moving], choices[moving])
        run.go_to("tell")
        if peer.count == 1:  # A lone peer has nobody to wait for.
            self.end_batch(run)

    def tell(self, peer: vf.Peer, received: Received) -> None:
        """Passes on the volumes that a batch has changed."""
        LinkedLevel(peer).send_volumes(_arrays(received))
        self.end_batch(Progress(peer))

    def end_batch(self, run: Progress) -> None:
        """Goes on to the next batch. After the last of a sweep, it adds up the gains."""
        run.batch += 1
        if run.batch == 2**BATCH_BITS:
            self.weight.add(run.gained)
            run.sweep, run.batch = run.sweep + 1, 0
        run.go_to("choose")

    def plan(self, peer: vf.Peer, received: Received) -> None:
        """Finds how many vertices merge, and how many rounds their arcs need."""
        run, level = Progress(peer), Contraction(peer)
        communities, arcs = level.take_members(_arrays(received))
        self.count.add(level.own - communities)
        self.most.add(rounds_for(peer, arcs))
        level.rounds = 0
        run.go_to("contract")

    def contract(self, peer: vf.Peer, received: Received) -> None:
        """Takes in one round of the next level's arcs, and sends another."""
        run, level = Progress(peer), Contraction(peer)
        if level.rounds == 0:
            run.finished, run.cut = self.count.value == 0, 0
            level.begin_next(self.most.value)
        run.cut += level.take_arcs(_arrays(received))
        if level.round < level.rounds:
            level.send_arcs()
        else:
            level.end_rounds()
            self.count.add(len(level.neighbors))
            run.go_to("begin_level")

    def send_small_level(self, peer: vf.Peer) -> None:
        """Sends the first peer the vertices that have a neighbour. Each of the others is a community already."""
        level = Labels(peer)
        entries = np.arange(level.known, dtype=np.uint32)
        level.reserve(besides=SMALL_ARC_BYTES * (self.count.value if peer.index == 0 else len(level.rows().neighbors)))
        tails, degrees, heads, weights = merge_rows(
            level.rows(), entries[: level.own], entries, entries, np.zeros(level.known, np.int64)
        )
        if len(tails):
            peer.send(
                0,
                level.numbers[tails],
                level.ranks[tails],
                level.volumes[tails],
                degrees,
                level.numbers[heads],
                weights,
            )
        level.label_top()
        peer.state["alone"] = _squares(np.delete(level.volumes[: level.own], tails), Progress(peer).total)

    def solve_small_level(self, peer: vf.Peer, received: Received) -> None:
        """Has the first peer go through all the levels that are left, and send each peer its vertices' labels."""
        run, level = Progress(peer), Level(peer)
        self.squares.add(peer.state["alone"])
        run.go_to("take_labels")
        if not received:
            return
        vertices, arcs = (sum(len(arrays[column]) for arrays in _arrays(received)) for column in (0, -1))
        level.reserve(besides=SMALL_ARC_BYTES * arcs + SMALL_VERTEX_BYTES * vertices)
        numbers, ranks, strengths, degrees, heads, weights = end_to_end(_arrays(received))
        order = np.argsort(numbers).astype(np.uint32)
        rows = Rows(offsets_of(degrees), order[np.searchsorted(numbers[order], heads)], weights)
        communities = self.group_in_turn(run, level.depth, rows, ranks, strengths)
        between, labels, volumes = contracted(rows, ranks, strengths, communities)
        self.add_communities(run, volumes, int(between.weights.sum()))
        peer.send_to_owners(numbers, labels[communities])

    def group_in_turn(self, run: Progress, depth: int, rows: Rows, ranks: Integers, strengths: Integers) -> Integers:
        """Returns the final communities of a whole level's vertices, numbered from 0.

        The vertices move one after another, and once more when the levels above have grouped them.
        """
        turns = np.argsort(draws(run.salt, depth * MOST_SWEEPS, ranks)).astype(np.uint32)

        def sweep(grouping: Grouping) -> Integers:
            for _ in range(MOST_SWEEPS):
                if self.is_negligible(run, move_in_turn(rows, grouping, turns)):
                    break
            return np.unique(grouping.communities, return_inverse=True)[1].astype(np.uint32)

        price, alone = self.resolution / run.total, np.arange(len(ranks), dtype=np.uint32)
        parents = sweep(Grouping(ranks, strengths, alone, strengths.copy(), strengths > 0, price))
        if parents.max() + 1 == len(parents):
            return parents
        communities = self.group_in_turn(run, depth + 1, *contracted(rows, ranks, strengths, parents))[parents]
        least_ranks, volumes = sum_up(ranks, strengths, communities)
        return sweep(Grouping(least_ranks, strengths, communities, volumes, strengths > 0, price))

    def add_communities(self, run: Progress, volumes: Integers, cut: int) -> None:
        """Counts some of the final communities towards modularity, given the weight of the arcs that leave them."""
        self.squares.add(_squares(volumes, run.total))
        self.weight.add(cut)

    def take_labels(self, peer: vf.Peer, received: Received) -> None:
        """Labels the vertices of the top level, and works out the modularity."""
        total, level = Progress(peer).total, Labels(peer)
        for numbers, labels in _arrays(received):
            level.labels[numbers - peer.start] = labels
        if peer.index == 0 and total > 0:
            expected = math.ldexp(self.squares.value, -SQUARE_BITS)
            self.modularity.add((total - self.weight.value) / total - self.resolution * expected)
        self.ask_or_finish(peer)

    def ask_or_finish(self, peer: vf.Peer) -> None:
        """Goes down a level, or ends the run if the given graph has its labels."""
        level = Labels(peer)
        if level.depth:
            level.ask()
            Progress(peer).go_to("answer")
        else:
            peer.fields.label = peer.local.ids_of(level.labels)
            peer.vote_to_halt()

    def answer(self, peer: vf.Peer, received: Received) -> None:
        """Tells other peers the labels of this one's communities."""
        Labels(peer).answer(received)
        Progress(peer).go_to("descend")

    def descend(self, peer: vf.Peer, received: Received) -> None:
        """Labels the vertices of a level."""
        Labels(peer).take(_arrays(received))
        self.ask_or_finish(peer)

    def is_negligible(self, run: Progress, gain: int) -> bool:
        """Tells whether a sweep's gain, as modularity, is within the tolerance."""
        return bool(2 * gain / run.total <= self.tolerance)


def _arrays(messages: Received) -> list[tuple[Integers, ...]]:
    return [message.arrays for message in messages]


def _arcs_by_block(peer: vf.Peer) -> Iterator[slice]:
    """Yields the positions of the given graph's arcs, a block at a time."""
    offsets = peer.local.arcs("all").offsets
    return (slice(offsets[first], offsets[stop]) for first, stop in peer.blocks(offsets, WEIGHING_BYTES))


def _choose(peer: vf.Peer, rows: Rows, grouping: Grouping, turns: Integers, choices: Integers) -> int:
    """Shares `choose_at_once` between the threads, if there is enough to do."""
    batches = Progress(peer).batches
    if peer.threads == 1 or len(turns) < TURNS_FOR_THREADS:
        return choose_at_once(rows, grouping, batches, turns, choices, 0, 1)
    return sum(
        peer.parallel(lambda thread: choose_at_once(rows, grouping, batches, turns, choices, thread, peer.threads))
    )


def _squares(volumes: Integers, total: int) -> int:
    """Adds up the squares of some communities' shares of the total weight."""
    return int(np.rint(np.ldexp(np.square(volumes / max(total, 1)), SQUARE_BITS)).astype(np.int64).sum())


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
