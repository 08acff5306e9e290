import math

import networkx as nx
import pytest

import vertexflow as vf
from benchmarks.textbook import Components, GasPageRank, GasShortestPaths, Page, PageRank, ShortestPaths
from tests.graphs import column, load, messy, text_name


class Count(vf.Vertex):
    edges_seen: int = 0
    woken: int = 0


class Degrees(vf.GAS[Count, int]):
    gather_edges: str
    scatter_edges: str
    combine = vf.Sum

    def gather(self, vertex, edge, neighbor):
        return 1

    def apply(self, vertex, total):
        vertex.edges_seen, vertex.woken = total, self.superstep

    def scatter(self, vertex, edge, neighbor):
        return self.superstep == 0 and vertex.id % 5 == 0


@pytest.mark.parametrize("direction", ["in", "out", "all"])
def test_gather_and_scatter_follow_their_edges(here_and_on_actors, compile, direction):
    twin = messy()
    result = load(twin, **here_and_on_actors).run(
        Degrees(gather_edges=direction, scatter_edges=direction), compile=compile
    )
    assert column(result) == dict({"in": twin.in_degree, "out": twin.out_degree, "all": twin.degree}[direction])
    near = {"in": twin.reverse(), "out": twin, "all": twin.to_undirected()}[direction]
    assert {v for v, woken in column(result, "woken").items() if woken} == {
        w for v in twin if v % 5 == 0 for w in near[v]
    }


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_gas_agrees_with_pregel_and_networkx(layout, compile, mode):
    twin = messy(1, edges=45, name=text_name)
    graph = load(twin, **layout)
    smallest = {vertex: min(part) for part in nx.weakly_connected_components(twin) for vertex in part}
    assert column(graph.run(Components(), compile=compile, mode=mode)) == smallest
    distances = column(graph.run(GasShortestPaths(source="v0"), compile=compile, mode=mode))
    assert distances == column(graph.run(ShortestPaths(source="v0")))


class Settling(Page):
    _moved: bool = False


class PageRankToTolerance(vf.GAS[Settling, float]):
    """Unnormalised, so that it needs no word from the vertices without out-edges."""

    combine = vf.Sum

    def gather(self, vertex, edge, neighbor):
        return neighbor.score / neighbor.out_degree

    def apply(self, vertex, total):
        score = 0.15 + 0.85 * total
        vertex._moved = abs(score - vertex.score) > 1e-10
        vertex.score = score

    def scatter(self, vertex, edge, neighbor):
        return vertex._moved

    def priority(self, vertex):
        return vertex.out_degree


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_pagerank_reaches_the_pregel_answer(here_and_on_actors, mode):
    graph = load(messy(2), **here_and_on_actors)
    scores = graph.run(PageRankToTolerance(), mode=mode, compile=True).to_pandas()["score"]
    assert (scores / scores.sum()).to_dict() == pytest.approx(column(graph.run(PageRank(iterations=150))))


def test_a_large_graph(layout):
    graph = vf.from_edges(vf.datasets.rmat_edges(14), **layout)
    assert column(graph.run(GasPageRank(), compile=True)) == pytest.approx(column(graph.run(PageRank())), rel=1e-12)
    assert column(graph.run(GasShortestPaths(source=1))) == column(graph.run(ShortestPaths(source=1)))


class Order(vf.Vertex):
    turn: int = 0


class InTurn(vf.GAS[Order, int]):
    combine = vf.Max

    def gather(self, vertex, edge, neighbor):
        return neighbor.turn

    def apply(self, vertex, total):
        vertex.turn = max(total, 0) + 1

    def priority(self, vertex):
        return vertex.id


def test_async_updates_are_seen_at_once_in_order_of_priority():
    graph = vf.from_edges([(1, 2), (2, 3), (3, 4)], directed=False, workers=0)
    assert column(graph.run(InTurn(), mode="async")) == {4: 1, 3: 2, 2: 3, 1: 4}
    assert column(graph.run(InTurn())) == {4: 1, 3: 1, 2: 1, 1: 1}


def test_async_needs_few_barriers(warm):
    graph = vf.datasets.grid(60, workers=2, threads=2)
    sync, swept = (graph.run(GasShortestPaths(source=0), mode=mode) for mode in ("sync", "async"))
    assert column(sync) == column(swept) and swept.supersteps * 10 <= sync.supersteps


class Pipe(vf.Edge):
    capacity: float = vf.column("weight")
    flow: float = 0.0
    writer: vf.Id | None = None


class Tank(vf.Vertex[Pipe]):
    inflow: float = 0.0


class Pump(vf.GAS[Tank, float]):
    scatter_edges = "all"
    combine = vf.Sum

    def gather(self, vertex, edge, neighbor):
        return edge.flow

    def apply(self, vertex, total):
        vertex.inflow = total

    def scatter(self, vertex, edge, neighbor):
        if self.superstep == 0:
            edge.writer = vertex.id
            if vertex.id <= neighbor.id:
                edge.flow = edge.capacity / 2
        return self.superstep == 0


@pytest.mark.parametrize("directed", [True, False])
def test_both_ends_see_what_scatter_wrote(here_and_on_actors, compile, directed):
    twin = messy(3, directed=directed)
    result = load(twin, **here_and_on_actors).run(Pump(), compile=compile)
    into = twin.in_edges if directed else twin.edges
    assert column(result) == {v: sum(weight / 2 for *_, weight in into(v, data="weight")) for v in twin}
    edges = result.graph.edges()
    assert len(edges) == twin.number_of_edges() and (edges["flow"] == edges["weight"] / 2).all()
    assert (edges["writer"] == edges[["source", "target"]].max(axis=1)).all()


class Picky(vf.GAS[Count, float]):
    combine = vf.Sum

    def gather(self, vertex, edge, neighbor):
        return math.sqrt(-1 if neighbor.id == 0 and self.superstep else 1)

    def apply(self, vertex, total):
        vertex.edges_seen = int(total)
        if self.superstep == 0 and vertex.id != 1:
            vertex.stay_active()


def test_a_gather_that_nobody_asks_for_does_not_fail():
    result = vf.from_edges([(i, i + 1) for i in range(6000)], workers=0).run(Picky(), compile=True)
    assert sum(column(result).values()) == 6000


FIELD = "woken"


class ByName(vf.GAS[Count, int]):
    combine = vf.Sum

    def init(self, vertex):
        vertex.woken = 1

    def gather(self, vertex, edge, neighbor):
        return getattr(neighbor, FIELD)

    def apply(self, vertex, total):
        vertex.edges_seen = total


def test_a_field_that_is_read_by_name_is_mirrored(warm):
    twin = messy()
    assert column(load(twin, workers=3, threads=1).run(ByName(), compile=True)) == dict(twin.in_degree)
