"""Every model, the library and the queries give one worker's answer on 8, 16 and 64.

The graphs are sparse and have thousands of vertices, so each worker meets only a few of the others' vertices. Their
ids are neither their ranks nor their slots. Here a mix-up of those numbers changes the answer.
"""

import functools
from typing import NamedTuple

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import vertexflow as vf
from benchmarks.textbook import Components, GasPageRank, GasShortestPaths, PageRank, Search, ShortestPaths
from tests.graphs import column
from tests.test_pairs import Gathered, Swept, Told
from vertexflow import programs

pytestmark = pytest.mark.usefixtures("simulated")

VERTICES = 3000


def edges_of(shape, text=False):
    """Returns a band, whose edges mostly join ids that are near each other, or a scatter with two hubs."""
    rng = np.random.default_rng(1)
    sources = np.repeat(np.arange(VERTICES), 2)
    near = (sources + rng.integers(1, 60, len(sources))) % VERTICES
    anywhere = rng.integers(VERTICES, size=len(sources))
    if shape == "band":
        targets = np.where(rng.random(len(sources)) < 0.05, anywhere, near)
    else:
        targets = np.where(rng.random(len(sources)) < 0.05, rng.choice([5, 1777], len(sources)), anywhere)
    kept = rng.random(len(sources)) < 0.8  # which leaves some small components
    ends = {"source": named(sources[kept], text), "target": named(targets[kept], text)}
    return pd.DataFrame({**ends, "weight": rng.integers(1, 9, kept.sum())})


def named(numbers, text):
    ids = 7 * np.asarray(numbers) - 500
    return np.char.add("v", ids.astype(str)) if text else ids


LAYOUTS = {
    "band": ("band", False, {"partitioner": "chunk"}),
    "scatter-text": ("scatter", True, {"partitioner": "hash"}),
    "scatter-undirected-cut": ("scatter", False, {"partitioner": "grid", "directed": False}),
    "band-budget": ("band", False, {"partitioner": "chunk", "memory": "49MB"}),
}


def cases(everyday):
    """Pairs each number of workers with each layout. Those that are not everyday are left to `make chaos`."""
    return [
        pytest.param(workers, layout, marks=pytest.mark.slow if (workers, layout) in everyday else pytest.mark.chaos)
        for workers in (8, 16, 64)
        for layout in LAYOUTS
    ]


def load(layout, workers, change=lambda edges: edges, **more):
    shape, text, options = LAYOUTS[layout]
    options = options if workers else {"directed": options.get("directed", True)}
    return vf.from_edges(change(edges_of(shape, text)), duplicates="keep", workers=workers, threads=1, **options | more)


def id_in(layout, number):
    return named(number, text=LAYOUTS[layout][1]).item()


def tables_of(result):
    return [result.to_pandas(), result.graph.edges(), pd.Series(result.aggregates).to_frame(), *result.tables.values()]


def assert_same(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        pd.testing.assert_frame_equal(ours, theirs, rtol=1e-9, atol=1e-12)


class Answer(NamedTuple):
    to: vf.Id
    by: vf.Id


class Stop(vf.Vertex):
    order: int = 0
    last: vf.Id


class Replies(vf.Pregel[Stop, vf.Id]):
    """Answers each neighbour by its id, without a combiner, and records the order in which the answers come."""

    heard = vf.KeyedAggregator[vf.Id, int](vf.Sum)
    answers = vf.Table(Answer)

    def compute(self, vertex, messages):
        if self.superstep == 0:
            vertex.broadcast(vertex.id)
        for sender in messages:
            if self.superstep == 1:
                vertex.send(sender, vertex.id)
            else:
                vertex.order = 2 * vertex.order % 1009 + (sender > vertex.last)
                vertex.last = sender
                self.heard.add(sender, 1)
                self.answers.add(Answer(vertex.id, sender))
        vertex.vote_to_halt()


class Road(vf.Edge):
    toll: float = 0.0


class Town(vf.Vertex[Road]):
    paid: float = 0.0


class Tolls(vf.Pregel[Town, float]):
    """Writes a field at one end of each edge, and relays a broadcast back along it."""

    combine = vf.Sum

    def compute(self, vertex, messages):
        if self.superstep == 0:
            for edge in vertex.out_edges:
                edge.toll = vertex.degree + vertex.random()
        elif self.superstep == 1:
            vertex.broadcast(1.0, "in")
        else:
            vertex.paid = sum(messages)
            vertex.vote_to_halt()

    def relay(self, message, edge):
        return message * edge.toll


class Shortcuts(vf.Pregel[Stop, vf.Id]):
    """Adds an edge back to the vertex of least id that is two hops before."""

    combine = vf.Min

    def compute(self, vertex, messages):
        if self.superstep < 2:
            vertex.broadcast(min(messages, default=vertex.id))
        else:
            for far in messages:
                vertex.add_edge(far, 1)
            vertex.vote_to_halt()


MODELS = {
    "pagerank": lambda graph, source: graph.run(PageRank(iterations=3)),
    "search": lambda graph, source: graph.run(Search(source=source)),
    "paths": lambda graph, source: graph.run(ShortestPaths(source=source)),
    "interpreted": lambda graph, source: graph.run(ShortestPaths(source=source), compile=False),
    "replies": lambda graph, source: graph.run(Replies()),
    "tolls": lambda graph, source: graph.run(Tolls()),
    "shortcuts": lambda graph, source: graph.run(Shortcuts()),
    "removals": lambda graph, source: graph.run(Told(prunes=True)),
    "gas-pagerank": lambda graph, source: graph.run(GasPageRank(iterations=3)),
    "gas-paths": lambda graph, source: graph.run(GasShortestPaths(source=source)),
    "gas-removals": lambda graph, source: graph.run(Gathered(prunes=True)),
    "async": lambda graph, source: graph.run(Components(), mode="async"),
    "bsp": lambda graph, source: graph.run(Swept(prunes=False)),
}


@functools.cache
def on_one_worker(layout, model):
    return tables_of(MODELS[model](load(layout, 0), id_in(layout, 5)))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.slow
def test_one_worker_agrees_with_networkx(layout):
    shape, text, options = LAYOUTS[layout]
    kind = nx.MultiDiGraph if options.get("directed", True) else nx.MultiGraph
    twin, graph, source = (
        nx.from_pandas_edgelist(edges_of(shape, text), edge_attr=True, create_using=kind),
        load(layout, 0),
        id_in(layout, 5),
    )
    distances = nx.single_source_dijkstra_path_length(twin, source)
    assert column(MODELS["paths"](graph, source)) == {id: distances.get(id, np.inf) for id in twin}
    components = list(nx.connected_components(twin.to_undirected()))
    assert column(MODELS["async"](graph, source)) == {id: min(members) for members in components for id in members}
    assert len(distances) > VERTICES / 2 and len(components) > 1


@pytest.mark.parametrize(("workers", "layout"), cases({*((8, layout) for layout in LAYOUTS), (16, "band")}))
def test_every_model(workers, layout):
    graph = load(layout, workers)
    for model, run in MODELS.items():
        if model != "async" or not layout.endswith("cut"):  # which is refused
            assert_same(tables_of(run(graph, id_in(layout, 5))), on_one_worker(layout, model))


@pytest.mark.slow
def test_a_few_supersteps_on_64_workers():
    graph = load("band", 64)
    for model in ("pagerank", "replies", "gas-pagerank"):
        assert_same(tables_of(MODELS[model](graph, id_in("band", 5))), on_one_worker("band", model))


def library_tables(name, layout, workers):
    sources = [id_in(layout, 5), id_in(layout, 1500)]
    arguments = {
        "als": {"rank": 2, "iterations": 2},
        "betweenness_centrality": {"samples": 3},
        "bfs": {"source": sources, "parents": True},
        "distance_oracle": {"landmarks": 3},
        "harmonic_centrality": {"samples": 3},
        "shortest_paths": {"source": sources, "parents": True},
        "simple_cycles": {"max_length": 4},
    }.get(name, {})
    if name in ("pagerank", "katz_centrality", "eigenvector_centrality", "hits", "label_propagation"):
        arguments["max_supersteps"] = 6  # as a few dense supersteps show as much as a hundred
    if name == "topological_layers":
        graph = load(layout, workers, lambda edges: edges[edges.source < edges.target], directed=True)
    else:
        graph = load(layout, workers, bipartite=name in ("als", "bipartite_matching"))
    result = getattr(programs, name)(graph, seed=5, **arguments)
    if name == "distance_oracle":
        return [
            pd.DataFrame(
                {"landmark": result.landmarks, "to": [result.estimate(sources[0], id) for id in result.landmarks]}
            )
        ]
    rows = result.to_pandas()
    return [rows.explode("factors").astype(float) if name == "als" else rows, *result.tables.values()]


@pytest.mark.filterwarnings("ignore::vertexflow.ConvergenceWarning")
@pytest.mark.parametrize(("workers", "layout"), cases({(8, "scatter-text")}))
@pytest.mark.parametrize("name", programs.__all__)
def test_the_library(name, workers, layout):
    assert_same(library_tables(name, layout, workers), library_tables(name, layout, 0))


def answers_of(graph, layout):
    a = id_in(layout, 5)
    b = graph.neighborhood(a, hops=8).index[-1]
    reshaped = graph.reverse().subgraph(edges="weight > 2")
    return [
        graph.degrees(),
        pd.DataFrame({"path": graph.path(a, b)}),
        graph.neighborhood(a, hops=3),
        graph.match("(a)->(b)->(c)->(a)"),
        reshaped.vertices(),
        reshaped.edges(),
    ]


@pytest.mark.parametrize(("workers", "layout"), cases({(16, "scatter-text")}))
def test_queries_saving_and_resizing(tmp_path, workers, layout):
    graph, expected = load(layout, workers), answers_of(load(layout, 0), layout)
    assert_same(answers_of(graph, layout), expected)
    graph.save(tmp_path / "graph")
    for count in (workers, 5):
        assert_same(answers_of(vf.load(tmp_path / "graph", workers=count), layout), expected)
    graph.resize(7)
    assert_same(answers_of(graph, layout), expected)


@pytest.mark.parametrize(("workers", "layout"), cases({(8, "band")}))
def test_a_checkpoint_resumes_on_other_workers(tmp_path, workers, layout):
    for model, program in {"replies": Replies(), "removals": Told(prunes=True), "bsp": Swept(prunes=False)}.items():
        with pytest.warns(vf.ConvergenceWarning):
            load(layout, workers).run(program, max_supersteps=2, checkpoint=tmp_path / model, checkpoint_every=1)
        result = load(layout, 5).run(program, checkpoint=tmp_path / model)
        assert result.resumed_from == 1
        assert_same(tables_of(result), on_one_worker(layout, model))
