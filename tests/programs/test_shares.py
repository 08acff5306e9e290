"""Triangles, clustering and Louvain give one answer on many workers, and keep to their share and to the budget."""

import gc
import re
import sys

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from vertexflow.programs import batches
from vertexflow.programs.louvain import SMALL_LEVEL, Louvain

import vertexflow as vf
from benchmarks.measure import in_new_process, memory, reset_peak
from tests.engine.test_budget import needed
from tests.graphs import column
from vertexflow import programs
from vertexflow.engine.allocators import release_free_memory
from vertexflow.engine.run.bsp import BspModel

pytestmark = pytest.mark.usefixtures("simulated")


def band(vertices, hubs=False):
    """Returns edges between ids that are near each other, with loops and repeats. No id is its rank."""
    rng = np.random.default_rng(1)
    sources = np.repeat(np.arange(vertices), 5)
    targets = (sources + rng.integers(-9, 10, len(sources))) % vertices
    if hubs:
        targets = np.where(rng.random(len(sources)) < 0.03, rng.choice([5, vertices // 2], len(sources)), targets)
    return pd.DataFrame({"source": 7 * sources - 50, "target": 7 * targets - 50, "weight": rng.random(len(sources))})


def load(edges, workers, **options):
    options = {"partitioner": "chunk", "threads": 1, **options}
    return vf.from_edges(edges, workers=workers, duplicates="keep", **options)


def louvain(graph, small_level=SMALL_LEVEL, tolerance=0.05, **options):
    """A wide tolerance saves sweeps, each of which is many supersteps."""
    return graph.run(Louvain(weighted=True, resolution=1.0, tolerance=tolerance, small_level=small_level), **options)


def answer(result):
    return column(result), result.aggregates.get("modularity")


@pytest.fixture
def small_batches(monkeypatch):
    """Makes a small graph take several rounds under a budget."""
    monkeypatch.setattr(batches, "LEAST_BATCH", 200)


LAYOUTS = [
    (0, {"memory": "52MB"}),
    (3, {"memory": "52MB", "partitioner": "hash"}),
    (8, {"threads": 2}),
    pytest.param(64, {}, marks=pytest.mark.slow),
]


@pytest.mark.parametrize(("workers", "options"), LAYOUTS)
def test_triangles_and_clustering_are_networkxs(small_batches, workers, options):
    edges = band(1500, hubs=True)
    graph, twin = load(edges, workers, **options), nx.from_pandas_edgelist(edges, create_using=nx.DiGraph)
    twin.remove_edges_from(list(nx.selfloop_edges(twin)))
    result = programs.triangles(graph)
    assert column(result) == nx.triangles(twin.to_undirected())
    assert (result.supersteps > 6) == ("memory" in options)  # which takes several rounds
    for vertex, value in column(programs.clustering(graph)).items():
        around = set(nx.all_neighbors(twin, vertex))
        among = sum(len(around.intersection(twin[neighbor])) for neighbor in around)
        assert value == pytest.approx(among / max(1, len(around) * (len(around) - 1)))


@pytest.mark.parametrize(("workers", "options"), LAYOUTS)
def test_louvain_has_one_answer_that_is_near_networkxs(small_batches, workers, options):
    edges = band(1500, hubs=True)
    result = louvain(load(edges, workers, **options), small_level=2000)
    assert answer(result) == answer(louvain(load(edges, 0), small_level=2000))
    groups = result.to_pandas().groupby("label").groups
    assert all(label == min(ids) for label, ids in groups.items())
    twin = nx.from_pandas_edgelist(edges, edge_attr="weight", create_using=nx.MultiGraph)
    ours, theirs = (
        nx.community.modularity(twin, found)
        for found in (map(set, groups.values()), nx.community.louvain_communities(twin, threshold=0.05, seed=0))
    )
    assert result.aggregates["modularity"] == pytest.approx(ours, abs=1e-12) and ours > theirs - 0.01


@pytest.mark.parametrize("name", ["triangles", "louvain"])
def test_peers_without_a_vertex_or_an_edge(name):
    run = programs.triangles if name == "triangles" else lambda graph: louvain(graph, small_level=0)
    for rows in ([(1, 2, 1.0), (2, 3, 1.0), (3, 1, 1.0)], [(1, 1, 1.0)]):
        edges = pd.DataFrame(rows, columns=["source", "target", "weight"])
        assert answer(run(load(edges, 5, vertices=[1, 2, 3, 9]))) == answer(run(load(edges, 0, vertices=[1, 2, 3, 9])))


@pytest.mark.parametrize("name", ["clustering", "louvain"])
def test_a_run_resumes_on_other_workers_in_any_of_its_steps(small_batches, tmp_path, name):
    edges = band(200, hubs=True)
    run = programs.clustering if name == "clustering" else lambda graph, **more: louvain(graph, 1000, 0.5, **more)
    graphs = [load(edges, 3, memory="52MB"), load(edges, 0), load(edges, 4, memory="52MB")]
    expected = run(graphs[0])
    last = expected.supersteps - 1
    stops = sorted({*range(1, min(last, 9)), *range(max(1, last - 16), last)})
    options = {"checkpoint": tmp_path}
    for turn, stop in enumerate(stops):

        def interrupt(stats, stop=stop):
            if stats.superstep == stop:
                raise KeyboardInterrupt

        with pytest.raises(KeyboardInterrupt):
            run(graphs[turn % 3], on_superstep=interrupt, checkpoint_every=stop, **options)
    result = run(graphs[1], **options)
    assert result.resumed_from == stops[-1] and answer(result) == answer(expected)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["triangles", "louvain"])
def test_state_and_traffic_stay_flat_as_the_workers_and_a_band_grow_in_step(monkeypatch, name):
    held, sent, run_peer = {}, {}, BspModel._run_peer

    def counting(model, peer):
        run_peer(model, peer)
        state = sum(np.asarray(value).nbytes for value in peer.state.values())
        held[peer.count] = max(held.get(peer.count, 0), state)
        messages = [each for other, some in enumerate(peer.outgoing) if other != peer.index for each in some]
        sent.setdefault(peer.count, np.zeros(peer.count))[peer.index] += sum(
            a.nbytes for each in messages for a in each
        )
        assert not {"ids", "ranks", "numbers", "out_degrees", "in_degrees"} & vars(peer).keys() and not peer._arcs

    monkeypatch.setattr(BspModel, "_run_peer", counting)
    for workers in (4, 64):
        graph = load(band(400 * workers), workers, directed=False)
        if name == "triangles":
            programs.triangles(graph)
        else:  # Two levels of one sweep each are compared, as the longer band has more levels.
            with pytest.warns(vf.ConvergenceWarning):
                louvain(graph, small_level=0, tolerance=1, max_supersteps=82)
    assert held[64] < 1.2 * held[4]
    assert 0 < sent[64].mean() < 1.2 * sent[4].mean() and sent[64].max() < 2 * sent[4].max()


def peak_under_the_least_budget(folder, name):
    """Returns the least budget that the errors lead to, the peak of a run under it, and its answer."""
    options = {"weight": "weight"} if name == "louvain" else {}
    function = getattr(programs, name)
    function(
        vf.from_edges(vf.datasets.rmat_edges(14), workers=0, threads=2, memory="90MB"), **options
    )  # which loads the machine code
    gc.collect()
    release_free_memory()
    budget, idle = 75, memory("VmRSS")
    while True:
        try:
            graph = vf.load(folder, workers=0, threads=2, memory=f"{budget}MB")
            reset_peak()
            result = function(graph, **options)
            return budget * 10**6, memory("VmHWM") - idle, answer(result)
        except vf.InputError as error:
            graph = None
            budget = int(re.search(r"too small.*at least (\d+)MB", str(error))[1])


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
@pytest.mark.parametrize("name", ["clustering", "louvain"])
def test_the_peak_is_within_the_least_budget(tmp_path, name):
    graph = vf.from_edges(vf.datasets.rmat_edges(18), workers=0)
    graph.save(tmp_path)
    expected = answer(programs.louvain(graph, "weight") if name == "louvain" else programs.clustering(graph))
    budget, peak, found = in_new_process(peak_under_the_least_budget, str(tmp_path), name)
    assert found == expected and peak < budget < 110e6


def test_a_budget_that_is_too_small_says_what_would_do(tmp_path):
    edges = vf.datasets.rmat_edges(12)
    for function in (programs.triangles, programs.louvain):
        enough = needed(lambda function=function: function(load(edges, 0, memory="50MB")))
        graph = load(edges, 0, memory=enough)
        assert answer(function(graph)) == answer(function(load(edges, 0)))
    graph = load(edges, 0, memory=needed(lambda: programs.louvain(load(edges, 0, memory="50MB"), "weight")))
    assert needed(lambda: programs.louvain(graph, "weight", checkpoint=tmp_path, checkpoint_every=1))
