import math
from typing import NamedTuple

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import vertexflow as vf
from benchmarks.textbook import PageRank, Search, ShortestPaths
from tests.graphs import column, load, messy, text_name

WAYS = [{"compile": False}, {"compile": True, "fold": "push"}, {"compile": True, "fold": "pull"}]


@pytest.mark.parametrize("directed", [True, False])
def test_textbook_programs_give_one_answer(layout, directed):
    twin = messy(directed=directed, name=text_name)
    graph = load(twin, **layout)
    scores = nx.pagerank(twin, weight=None, tol=1e-14, max_iter=500)
    distances = dict.fromkeys(twin, math.inf) | nx.single_source_dijkstra_path_length(twin, "v0")
    depths = dict.fromkeys(twin, -1) | nx.single_source_shortest_path_length(twin, "v0")
    for way in WAYS:
        assert column(graph.run(PageRank(iterations=70), **way)) == pytest.approx(scores, rel=1e-5)
        assert column(graph.run(ShortestPaths(source="v0"), **way)) == distances
        assert column(graph.run(Search(source="v0"), **way)) == depths


def test_a_graph_large_enough_for_threads_and_dense_frontiers(layout):
    edges = vf.datasets.rmat_edges(14)
    twin, graph = (nx.from_pandas_edgelist(edges, edge_attr=True), vf.from_edges(edges, directed=False, **layout))
    distances = dict.fromkeys(twin, math.inf) | nx.single_source_dijkstra_path_length(twin, 0)
    depths = dict.fromkeys(twin, -1) | nx.single_source_shortest_path_length(twin, 0)
    scores = nx.pagerank(twin, weight=None, tol=1e-14, max_iter=500)
    assert column(graph.run(ShortestPaths(source=0))) == distances
    for fold in (None, "push", "pull"):
        assert column(graph.run(Search(source=0), fold=fold)) == depths
        assert column(graph.run(PageRank(iterations=80), fold=fold)) == pytest.approx(scores, rel=1e-5)


class Letter(NamedTuple):
    sender: vf.Id
    turn: int


class Inbox(vf.Vertex):
    senders: vf.Array[vf.Id]
    turns: vf.Array[int]


class Chatter(vf.Pregel[Inbox, Letter]):
    hub: vf.Id
    busy: bool

    def compute(self, vertex, messages):
        if self.superstep == 0:
            if self.busy and vertex.out_degree % 2:
                vertex.send(self.hub, Letter(vertex.id, 0))
            vertex.broadcast(Letter(vertex.id, 1), along="all")
            if self.busy:
                vertex.broadcast(Letter(vertex.id, 2), along="in")
                for edge in vertex.out_edges:
                    edge.send(Letter(vertex.id, 3))
        vertex.senders = [letter.sender for letter in messages]
        vertex.turns = [letter.turn for letter in messages]
        vertex.vote_to_halt()


@pytest.mark.parametrize("busy", [False, True])
def test_uncombined_messages_arrive_by_sender_then_as_sent(layout, busy):
    twin = messy(1, name=text_name)
    expected = {vertex: [] for vertex in twin}
    for tail, head in twin.edges():
        expected[head] += [(tail, 1), *[(tail, 3)] * busy]
        expected[tail] += [(head, 1), *[(head, 2)] * busy]
    expected["v7"] += [(vertex, 0) for vertex, degree in twin.out_degree if degree % 2 and busy]
    graph = load(twin, **layout)
    for way in WAYS:
        result = graph.run(Chatter(hub="v7", busy=busy), **way)
        rows = result.to_pandas().itertuples()
        assert {id: list(zip(s, t, strict=True)) for id, s, t in rows} == {v: sorted(m) for v, m in expected.items()}
        assert result.stats["messages"][0] == sum(map(len, expected.values()))


class Total(vf.Vertex):
    total: int = 0


class Relayed(vf.Pregel[Total, int]):
    def compute(self, vertex, messages):
        vertex.total = sum(messages)
        if self.superstep == 0:
            vertex.broadcast(vertex.id, along="in" if vertex.id % 2 else "out")
            if vertex.id % 3 == 1 and vertex.id > 30:
                vertex.broadcast(1, along="all")
        vertex.vote_to_halt()

    def relay(self, message, edge):
        return message * edge.weight + edge.neighbor


class RelayedSum(Relayed):
    combine = vf.Sum


@pytest.mark.parametrize("program", [Relayed, RelayedSum])
@pytest.mark.parametrize("buffer_hubs", [True, False])
def test_relay_sees_each_edge_in_every_direction(here_and_on_actors, program, buffer_hubs):
    twin = messy(2)
    expected = dict.fromkeys(twin, 0)
    for tail, head, weight in twin.edges(data="weight"):
        for sender, receiver, parity in ((tail, head, 0), (head, tail, 1)):
            expected[receiver] += (sender * weight + receiver) * (sender % 2 == parity)
            expected[receiver] += (weight + receiver) * (sender % 3 == 1 and sender > 30)
    graph = load(twin, buffer_hubs=buffer_hubs, **here_and_on_actors)
    for way in WAYS:
        assert column(graph.run(program(), **way)) == expected


class Listing(vf.Vertex):
    neighbors: vf.Array[int]
    weights: vf.Array[int]
    last: vf.Id | None = None
    degrees: tuple[int, int, int] = (0, 0, 0)
    mutual: int = 0


class Look(vf.Pregel[Listing, int]):
    def compute(self, vertex, messages):
        vertex.neighbors = [edge.neighbor for edge in vertex.edges]
        vertex.weights = [edge.weight for edge in vertex.in_edges]
        vertex.degrees = (vertex.in_degree, len(vertex.out_edges), vertex.degree)
        vertex.mutual = sum(vertex.has_edge(edge.neighbor) for edge in vertex.in_edges)
        if vertex.out_edges:
            vertex.last = vertex.out_edges[-1].neighbor
        vertex.vote_to_halt()


def test_edges_iterate_by_neighbor_then_by_columns(here_and_on_actors, compile):
    twin = messy(3)
    frame = load(twin, **here_and_on_actors).run(Look(), compile=compile).to_pandas()
    assert frame["last"].dropna().to_dict() == {v: max(twin[v]) for v in twin if twin[v]}
    for vertex, row in frame.iterrows():
        ins = sorted((tail, weight) for tail, _, weight in twin.in_edges(vertex, data="weight"))
        assert list(row.weights) == [weight for _, weight in ins]
        assert list(row.neighbors) == sorted([tail for tail, _ in ins] + [head for _, head in twin.edges(vertex)])
        assert row.degrees == (twin.in_degree(vertex), twin.out_degree(vertex), twin.degree(vertex))
        assert row.mutual == sum(twin.has_edge(vertex, tail) for tail, _ in ins)


class Heaviest(NamedTuple):
    degree: int
    id: vf.Id


class Census(vf.Pregel[Total, int]):
    bonus: int = 0
    arcs = vf.Aggregator[int](vf.Sum)
    visits = vf.Aggregator[int](vf.Sum, persistent=True)
    hub = vf.Aggregator[Heaviest](vf.Max)
    shape = vf.Aggregator[vf.Array[float]](vf.Sum)
    nobody = vf.Aggregator[vf.Id](vf.Min)
    by_degree = vf.KeyedAggregator[int, int](vf.Sum)
    first = vf.KeyedAggregator[tuple[int, int], vf.Id](vf.Min, persistent=True)

    def init(self, vertex):
        self.visits.add(100)

    def compute(self, vertex, messages):
        vertex.total += self.arcs.value + self.bonus + self.by_degree.get(vertex.out_degree) + self.visits.value
        self.arcs.add(vertex.out_degree)
        self.visits.add(1)
        self.hub.add(Heaviest(vertex.degree, vertex.id))
        self.shape.add(np.array([1.0, 0.5]))
        self.by_degree.add(vertex.out_degree, 1)
        self.first.add((self.superstep, 1), vertex.id)
        vertex.vote_to_halt()

    def master(self):
        if self.superstep == 0:
            self.bonus = self.hub.value.degree + self.by_degree.get(0)
            self.wake_all()


def test_aggregators_and_master(layout, compile):
    twin, program = messy(4, name=text_name), Census()
    result = load(twin, **layout).run(program, compile=compile)
    degrees = [degree for _, degree in twin.out_degree]
    hub = max((degree, vertex) for vertex, degree in twin.degree)
    shared = twin.number_of_edges() + hub[0] + degrees.count(0) + 4000 + 4040
    assert column(result) == {vertex: shared + degrees.count(degree) for vertex, degree in twin.out_degree}
    assert list(result.aggregates.pop("shape")) == [40, 20]
    assert result.aggregates == {
        "arcs": twin.number_of_edges(),
        "visits": 4080,
        "hub": hub,
        "nobody": None,
        "by_degree": {degree: degrees.count(degree) for degree in degrees},
        "first": {(0, 1): "v0", (1, 1): "v0"},
    }
    assert (result.supersteps, result.converged, program.bonus) == (2, True, 0)


class Shifting(vf.Pregel[Total, int]):
    steps: dict[str, list[int]]

    def compute(self, vertex, messages):
        vertex.total += sum(self.steps["up"])

    def master(self):
        self.steps["up"].append(1)
        if self.superstep == 2:
            self.halt()


def test_master_leaves_what_is_nested_in_the_users_parameters(here_and_on_actors):
    program = Shifting(steps={"up": [1]})
    assert column(vf.from_edges([(1, 1)], **here_and_on_actors).run(program, compile=False)) == {1: 1 + 2 + 3}
    assert program.steps == {"up": [1]}


class Forever(vf.Pregel[Total, int]):
    until: int | None = None
    combine = vf.Sum

    def compute(self, vertex, messages):
        vertex.total += 1
        vertex.broadcast(1)
        if vertex.id == 2:
            vertex.retire()

    def master(self):
        if self.superstep == self.until:
            self.halt()


def test_stopping_short_is_said_and_halt_is_not(here_and_on_actors):
    graph, seen = vf.from_edges([(1, 2), (2, 3)], **here_and_on_actors), []
    with pytest.warns(vf.ConvergenceWarning, match="after 3 supersteps") as caught:
        result = graph.run(Forever(), max_supersteps=3, on_superstep=seen.append)
    assert caught[0].filename == __file__
    assert (column(result), result.converged) == ({1: 3, 2: 1, 3: 3}, False)
    assert [(stats.superstep, stats.active, stats.messages) for stats in seen] == [(0, 3, 2), (1, 2, 1), (2, 2, 1)]
    assert graph.run(Forever(until=4)).converged


def test_a_run_that_ends_just_at_its_limit_has_converged():
    graph = vf.from_edges([(1, 2)], directed=False, workers=0)
    assert graph.run(Search(source=1), max_supersteps=2).converged


class Draw(NamedTuple):
    id: vf.Id
    number: float


class Dice(vf.Pregel[Total, int]):
    draws = vf.Table(Draw)

    def init(self, vertex):
        self.draws.add(Draw(vertex.id, vertex.random()))

    def compute(self, vertex, messages):
        for _ in range(10):
            self.draws.add(Draw(id=vertex.id, number=vertex.random()))
        if self.superstep == 4:
            vertex.vote_to_halt()


def test_random_numbers_and_tables_depend_only_on_the_seed(layout, compile):
    twin = messy(name=text_name)
    plain = load(twin, workers=0, threads=1)
    draws = load(twin, **layout).run(Dice(), seed=5, compile=compile).tables["draws"]
    assert draws.equals(plain.run(Dice(), seed=5).tables["draws"])
    assert list(draws["id"][:40]) == sorted(twin) and draws["number"].is_unique and len(draws) == 40 * 51
    assert set(draws["number"]).isdisjoint(plain.run(Dice(), seed=6).tables["draws"]["number"])
    assert np.histogram(draws["number"], 4, (0, 1))[0] == pytest.approx([510] * 4, abs=70)


class Account(vf.Vertex):
    country: str = vf.column()
    limit: float = vf.column("credit", missing=0.5)
    boss: vf.Id | None = vf.column()
    compatriots: int = 0
    score: float = 0.0


class Compatriots(vf.Pregel[Account, str]):
    home: str
    chosen: list[vf.Id]
    prices: dict[str, float]

    def compute(self, vertex, messages):
        if self.superstep == 0:
            vertex.broadcast(vertex.country)
            if vertex.boss is not None:
                vertex.send(vertex.boss, "FR")
        vertex.compatriots = sum(country == vertex.country for country in messages)
        vertex.score = (
            (vertex.country == self.home) + 10 * (vertex.id in self.chosen) + self.prices.get(vertex.country, 0)
        )
        vertex.vote_to_halt()


def test_vertex_columns_text_and_container_parameters(here_and_on_actors, compile):
    people = {"id": list("abc"), "country": ["FR", "FR", "é"], "credit": [1, None, 3], "boss": [None, "a", "a"]}
    graph = vf.from_edges([("a", "b"), ("a", "c")], vertices=people, **here_and_on_actors)
    frame = graph.run(Compatriots(home="é", chosen=["b"], prices={"FR": 0.25}), compile=compile).to_pandas()
    assert frame.fillna("-").values.tolist() == [
        ["FR", 1, "-", 2, 0.25],
        ["FR", 0.5, "a", 1, 10.25],
        ["é", 3, "a", 0, 1],
    ]


class Reach(vf.Vertex):
    seen: set = set()  # noqa: RUF012


class Flood(vf.Pregel[Reach, set]):
    combine = vf.Combiner(set.union, set())

    def compute(self, vertex, messages):
        news = set().union({vertex.id}, *messages) - vertex.seen
        vertex.seen |= news
        if news:
            vertex.broadcast(news)
        news.clear()  # a message is a copy
        vertex.vote_to_halt()


def test_objects_run_interpreted_with_one_warning(here_and_on_actors):
    twin = messy(5, edges=50, name=text_name)
    graph = load(twin, **here_and_on_actors)
    with pytest.warns(vf.CompileWarning, match="a bare set") as caught:
        result = graph.run(Flood())
    assert len(caught) == 1 and not result.compiled
    assert column(result) == {vertex: nx.ancestors(twin, vertex) | {vertex} for vertex in twin}
    assert {type(id) for seen in column(result).values() for id in seen} == {str}
    with pytest.raises(vf.ProgramError, match="cannot be compiled"):
        graph.run(Flood(), compile=True)


class Moments(NamedTuple):
    count: int
    powers: vf.Array[float]


class Fit(vf.Vertex):
    line: vf.Array[float] = (0.0, 0.0)


class Regress(vf.Pregel[Fit, Moments]):
    combine = vf.Sum

    def compute(self, vertex, messages):
        if self.superstep == 0:
            for edge in vertex.out_edges:
                x, y = float(vertex.id), edge.weight
                edge.send(Moments(1, np.array([x, x * x, y, x * y])))
        for count, sums in messages:
            matrix = np.array([[count + 1.0, sums[0]], [sums[0], sums[1] + 1]])
            vertex.line = np.linalg.solve(matrix, sums[2:])
        vertex.line[0] += 1
        vertex.vote_to_halt()


def test_arrays_add_elementwise_and_reach_linear_algebra(here_and_on_actors, compile):
    twin = messy(6)
    lines = column(load(twin, **here_and_on_actors).run(Regress(), compile=compile))
    for vertex in twin:
        points = np.array([(1, tail, weight) for tail, _, weight in twin.in_edges(vertex, data="weight")]).reshape(
            -1, 3
        )
        design = points[:, :2]
        expected = np.linalg.solve(design.T @ design + np.eye(2), design.T @ points[:, 2]) + np.array([1, 0])
        assert lines[vertex] == pytest.approx(expected)


def test_watch_records_fields_and_messages(here_and_on_actors):
    graph = vf.from_edges([("a", "b", 1), ("b", "c", 2), ("a", "c", 5)], **here_and_on_actors)
    watched = graph.run(ShortestPaths(source="a"), watch=["c"]).watched
    assert watched.reset_index().values.tolist() == [[0, "c", math.inf, []], [1, "c", 5, [5]], [2, "c", 3, [3]]]


def test_hubs_are_buffered(shared_data, ray_cluster):
    def records(**options):
        path = shared_data / "real/email-Enron.txt.gz"
        with vf.read(path, directed=False, workers=4, threads=1, partitioner="hash", **options) as graph:
            stats = graph.run(PageRank(iterations=3)).stats
            assert graph.layout[["vertices", "edges"]].sum().tolist() == [36_692, 183_831]
            assert graph.layout["node"].nunique() == 2
            assert stats["bytes_sent"][2] == 8 * stats["records_sent"][2]  # values, and no ids
            return stats["records_sent"].max()

    assert records() <= 52_000 < records(buffer_hubs=False)


@pytest.mark.parametrize("directed", [True, False])
@pytest.mark.parametrize("has_hub", [True, False])
def test_only_workers_with_hubs_between_them_buffer(simulated, directed, has_hub):
    """Four workers own 500 ids each. The hub is worker 0's, and all of worker 1's vertices point to it."""
    sources, targets = np.repeat(np.arange(2000), 2), np.random.default_rng(0).integers(2000, size=4000)
    if has_hub:
        sources, targets = np.append(sources, np.arange(500, 1000)), np.append(targets, np.full(500, 7))
    edges = pd.DataFrame({"source": sources, "target": targets})
    graph = vf.from_edges(edges, directed=directed, duplicates="keep", workers=4, partitioner="range")
    twin = nx.from_pandas_edgelist(edges, create_using=nx.MultiDiGraph if directed else nx.MultiGraph)
    scores = nx.pagerank(twin, tol=1e-14, max_iter=500)
    for fold in ("push", "pull"):
        result = graph.run(PageRank(iterations=60), fold=fold)
        assert column(result) == pytest.approx(scores, rel=1e-4)
    values = len({(tail, head // 500) for tail in twin for head in twin[tail] if head // 500 != tail // 500})
    records = result.stats.records_sent[1]
    assert records < values - 100 if has_hub else records == values
    assert records == vf.compare_partitioners(graph, partitioners="range").records.item()
