"""A minimum spanning forest: `result.graph` keeps only its edges, and each vertex names its `tree`.

Borůvka's method (1926). In each round every tree takes its lightest edge to another, the joined trees find their
root by pointer jumping, and the other edges inside a tree are removed.
"""

from typing import NamedTuple, Unpack

import vertexflow as vf

from .run_options import RunOptions

# The phases of a round. Vertices TELL their neighbours their tree, trees CHOOSE their lightest edge to another
# and JOIN that tree, and then vertices JUMP to their parent's parent until all point at a root.
TELL, CHOOSE, JOIN, JUMP = range(4)


class Span(vf.Edge):
    _kept: bool = False  # whether the edge is in the forest


class Member(vf.Vertex[Span]):
    tree: vf.Id


class Bridge(NamedTuple):
    """An edge between two trees. These sort by weight and then by their ends, so equal weights cannot close a cycle."""

    absent: bool  # true only of the identity of vf.Min
    weight: float
    remainder: int  # what a float can't hold of a large integer weight
    low: vf.Id
    high: vf.Id
    far_tree: vf.Id


def remainder_of(edge: Span) -> int:
    """Returns what the edge's weight loses as a float, as a time in nanoseconds does."""
    rounded = float(edge.weight)
    if rounded == edge.weight:
        return 0
    half = int(rounded / 2)  # The whole may have been rounded up to 2**63, which is no 64-bit integer.
    return int(edge.weight) - half - half


class Boruvka(vf.Pregel[Member, vf.Id]):
    """Runs one phase in each superstep, and `master` chooses the next. It ends when no edge joins two trees."""

    phase: int = TELL
    lightest = vf.KeyedAggregator[vf.Id, Bridge](vf.Min)  # by tree
    parents = vf.KeyedAggregator[vf.Id, vf.Id](vf.Min)  # by vertex
    busy = vf.Aggregator[bool](vf.Max)  # whether any vertex has found a bridge, or has changed its tree

    def compute(self, vertex: Member, messages: vf.Messages[vf.Id]) -> None:
        if self.phase == TELL:
            vertex.broadcast(vertex.tree, along="all")
        elif self.phase == CHOOSE:
            for edge, tree in zip(vertex.edges, messages):  # noqa: B905 (one for one, as both go by id)
                if tree != vertex.tree:
                    low, high = min(vertex.id, edge.neighbor), max(vertex.id, edge.neighbor)
                    self.lightest.add(
                        vertex.tree, Bridge(False, float(edge.weight), remainder_of(edge), low, high, tree)
                    )
                    self.busy.add(True)
                elif not edge._kept:
                    edge.remove()
        else:
            parent = self.join(vertex) if self.phase == JOIN else self.parents.get(vertex.tree)
            self.busy.add(parent != vertex.tree)
            self.parents.add(vertex.id, parent)
            vertex.tree = parent

    # Returns the tree that the vertex's own joins, or its own if that stays a root. Marks the bridge as kept.
    def join(self, vertex: Member) -> vf.Id:
        bridge = self.lightest.get(vertex.tree)
        if bridge.absent:
            return vertex.tree
        if vertex.tree < bridge.far_tree and self.lightest.get(bridge.far_tree).far_tree == vertex.tree:
            return vertex.tree  # the two trees chose each other, and this one stays a root
        if vertex.id == bridge.low or vertex.id == bridge.high:
            far_end = bridge.high if vertex.id == bridge.low else bridge.low
            for edge in vertex.edges:
                as_light = float(edge.weight) == bridge.weight and remainder_of(edge) == bridge.remainder
                if edge.neighbor == far_end and as_light:
                    edge._kept = True
                    break
        return bridge.far_tree

    def master(self) -> None:
        if self.phase == CHOOSE and not self.busy.value:
            self.halt()
        elif self.phase != JUMP or not self.busy.value:
            self.phase = (self.phase + 1) % 4


def spanning_forest(graph: vf.Graph, weight: str = "weight", **options: Unpack[RunOptions]) -> vf.Result:
    """Returns a minimum spanning forest, as `result.graph`. Each vertex's `tree` is the id of one vertex in it.

    Direction plays no part, loops go, and of parallel edges at most the lightest stays. Weights may be negative.

    >>> graph = vf.from_edges([("a", "b", 1), ("b", "c", 2), ("a", "c", 5)], directed=False, workers=0)
    >>> spanning_forest(graph).graph.edges().values.tolist()
    [['a', 'b', 1], ['b', 'c', 2]]
    """
    return graph.with_weight(weight).run(Boruvka(), **options)
