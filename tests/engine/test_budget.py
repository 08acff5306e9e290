"""Programs under a budget so tight that the arcs go through in many blocks."""

import gc
import re
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pytest
import scipy.sparse.csgraph

import vertexflow as vf
from benchmarks import measure
from benchmarks.sparse_graphs import SparseGraph
from benchmarks.textbook import Components, GasPageRank, GasShortestPaths, PageRank, Search, ShortestPaths
from tests.engine.test_pregel import Look, Total
from tests.graphs import column
from tests.storage.programs import Gossip, Spread, everything, stored_graph
from vertexflow import programs
from vertexflow.engine.allocators import release_free_memory
from vertexflow.engine.budget import sizes


class Heard(vf.Pregel[Total, int]):
    def compute(self, vertex, messages):
        vertex.total = sum(position * sender for position, sender in enumerate(messages))
        if self.superstep == 0:
            vertex.broadcast(vertex.id, along="all")
        vertex.vote_to_halt()


def needed(attempt):
    with pytest.raises(vf.InputError, match="too small") as caught:
        attempt()
    return re.search(r"at least (\d+MB)", str(caught.value))[1]


@pytest.mark.parametrize("directed", [True, False])
def test_programs_run_unchanged(here_and_on_actors, directed):
    edges = vf.datasets.rmat_edges(12)
    edges = pd.concat([edges, edges[:500].rename(columns={"source": "target", "target": "source"})])
    whole = vf.from_edges(edges, directed=directed, workers=0)
    tight = vf.from_edges(edges, directed=directed, memory="48.8MB", **here_and_on_actors)
    assert tight.num_edges == whole.num_edges == tight.layout["edges"].sum()
    for program in (PageRank(), GasPageRank()):
        result = tight.run(program)
        assert column(result) == pytest.approx(column(whole.run(program)), rel=1e-12)
        assert result.stats["bytes_read"].sum() > tight.num_edges
    for program in (Search(source=1), ShortestPaths(source=1), Components(), Spread()):
        assert column(tight.run(program)) == column(whole.run(program))
    swept = tight.run(GasShortestPaths(source=1), mode="async")
    assert column(swept) == column(whole.run(ShortestPaths(source=1)))
    assert column(tight.run(Heard())) == column(whole.run(Heard()))
    for function in (programs.connected_components, programs.label_propagation):
        assert column(function(tight)) == column(function(whole))


def test_text_ids_other_columns_mutation_and_saving(tmp_path):
    edges = stored_graph(workers=0).edges().assign(note=lambda frame: frame["source"], size=[None, *range(68)])
    whole, tight = (vf.from_edges(edges, workers=0, memory=memory) for memory in (None, "50MB"))
    assert everything(tight.run(Gossip())) == everything(whole.run(Gossip()))
    tight.save(tmp_path)
    pd.testing.assert_frame_equal(vf.load(tmp_path, workers=0, memory="50MB").edges(), whole.edges())


@pytest.mark.parametrize("memory", [None, "72MB"])
def test_a_graph_large_enough_for_tiles(memory):
    edges = vf.datasets.rmat_edges(19, edge_factor=4)
    graph = vf.from_edges(edges, directed=False, workers=0, memory=memory)
    size = graph.num_vertices
    weights = scipy.sparse.coo_array((edges["weight"], (edges["source"], edges["target"])), (size, size)).tocsr()
    links, scores = (weights + weights.T).sign(), np.full(size, 1 / size)
    for _ in range(4):
        scores = 0.15 / size + 0.85 * links @ (scores / links.sum(axis=0))
    for program in (GasPageRank(iterations=4), PageRank(iterations=4)):
        result = graph.run(program)
        np.testing.assert_allclose(result.to_pandas()["score"], scores, rtol=1e-12)
    assert result.stats["bytes_read"][3] < 4 * 2 * len(edges)  # less than the neighbours take uncompressed
    distances = scipy.sparse.csgraph.dijkstra(weights, directed=False, indices=1)
    np.testing.assert_array_equal(graph.run(ShortestPaths(source=1)).to_pandas()["distance"], distances)


def test_a_search_reads_only_the_windows_of_its_frontier():
    graph = vf.datasets.grid(3000, 4, workers=0, memory="49MB")
    result = graph.run(Search(source=0))
    assert max(column(result).values()) == 3002
    assert 0 < result.stats["bytes_read"].sum() < 0.01 * result.supersteps * 8 * graph.num_edges


def test_fields_go_to_disk_when_they_do_not_fit():
    edges = vf.datasets.rmat_edges(12)
    whole, tight = (vf.from_edges(edges, workers=0, threads=1, memory=memory) for memory in (None, "48.9MB"))
    assert tight.run(Look()).to_pandas().to_csv() == whole.run(Look()).to_pandas().to_csv()


def test_a_budget_that_is_too_small_says_what_would_do():
    edges = vf.datasets.grid_edges(200)
    assert needed(lambda: vf.from_edges(edges, workers=0, memory="1 MiB")) == "49MB"
    memory = needed(lambda: vf.from_edges(edges, workers=0, memory="49MB"))
    graph = vf.from_edges(edges, workers=0, threads=2, memory=memory)
    assert graph.num_vertices == 40_000 and int(needed(graph.edges)[:-2]) > int(memory[:-2])
    with pytest.raises(vf.InputError, match="256MB"):
        vf.from_edges(edges, workers=0, memory="plenty")


def least_budget(attempt):
    """Returns the megabytes with which `attempt(memory)` first succeeds, by following the advice of each refusal."""
    memory = "1MB"
    while True:
        try:
            attempt(memory)
            return int(memory[:-2])
        except vf.InputError as error:
            advised = re.search(r"too small.*at least (\d+MB)", str(error))[1]
            assert int(advised[:-2]) > int(memory[:-2])
            memory = advised


@pytest.mark.parametrize("text", [False, True])
def test_the_least_budget_does_not_grow_with_other_workers(simulated, text):
    def least(vertices, workers):
        edges = SparseGraph.band(vertices).edges()
        if text:
            edges = pa.table({end: pc.add(edges[end], 10**7).cast(pa.string()) for end in edges.column_names})
            edges = pa.table({end: pc.binary_join_element_wise("v", edges[end], "") for end in edges.column_names})

        def attempt(memory):
            scores = vf.from_edges(edges, workers=workers, memory=memory).run(PageRank(iterations=2)).to_pandas()
            assert len(scores) == vertices and scores["score"].sum() == pytest.approx(1)

        return least_budget(attempt)

    few, many, alone = least(120_000, 2), least(720_000, 12), least(720_000, 1)
    assert many <= few + 1 and alone > many + 30


def test_mirrors_count_against_the_budget(simulated):
    """All edges lead to one vertex, whose owner therefore has a slot for every other."""
    leaves = np.arange(1, 400_000)
    edges = pd.DataFrame({"source": leaves, "target": 0})
    memory = needed(lambda: vf.from_edges(edges, workers=8, memory="56MB"))
    assert int(memory[:-2]) > 48 + 350_000 * 50 / 10**6
    assert vf.from_edges(edges, workers=8, memory="80MB").num_edges == len(leaves)


class WeightSums(vf.Pregel[Total, int]):
    def compute(self, vertex, messages):
        for edge in vertex.out_edges:
            vertex.total += int(edge.weight)
        vertex.vote_to_halt()


def test_an_owner_gets_the_edges_of_all_workers_in_turns(simulated):
    random = np.random.default_rng(0)
    edges = pd.DataFrame({"source": random.integers(0, 200, 30_000), "target": random.integers(0, 1000, 30_000)})
    edges["weight"] = np.arange(len(edges))
    graph = vf.from_edges(edges, workers=4, memory="48.4MB", partitioner="range")
    sums = edges.groupby("source")["weight"].sum().reindex(range(1000), fill_value=0)
    assert column(graph.run(WeightSums())) == sums.to_dict()


def test_a_row_too_long_for_the_budget_is_refused():
    edges = pd.DataFrame({"source": np.zeros(200_000, int), "target": 1})
    memory = needed(lambda: vf.from_edges(edges, workers=0, memory="50MB"))
    assert vf.from_edges(edges, workers=0, memory=memory).num_edges == len(edges)


class Doubling(vf.Pregel[Total, int]):
    rounds: int

    def compute(self, vertex, messages):
        if self.superstep < self.rounds:
            for edge in vertex.out_edges:
                vertex.add_edge(edge.neighbor)
        else:
            vertex.total = vertex.out_degree
            vertex.vote_to_halt()


def test_the_budget_outlasts_a_mutation():
    graph = vf.from_edges([(i, (i + 1) % 1000) for i in range(1000)], workers=0, memory="50MB")
    result = graph.run(Doubling(rounds=2))
    assert set(column(result).values()) == {4}
    for start in (graph, result.graph):
        assert int(needed(lambda start=start: start.run(Doubling(rounds=8)))[:-2]) > 50


def peak_of_ranking(path, memory):
    """Returns the peak bytes of a job from a file to written scores, above those held after it on a small graph."""

    def job(path):
        vf.read(path, directed=False, memory=memory, workers=0, threads=2).run(PageRank(iterations=5)).write(
            f"{path}.arrow"
        )

    vf.datasets.rmat_edges(19, edge_factor=2).to_parquet(small := f"{path}-small.parquet")
    job(small)
    gc.collect()
    release_free_memory()
    idle = measure.memory("VmRSS")
    measure.reset_peak()
    job(path)
    return measure.memory("VmHWM") - idle


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
def test_rmat_21_is_ranked_within_128_megabytes(tmp_path):
    edges, path = vf.datasets.rmat_edges(21), tmp_path / "edges.parquet"
    edges.to_parquet(path)
    assert measure.in_new_process(peak_of_ranking, str(path), "128MB") < 128e6
    found = pd.read_feather(f"{path}.arrow")["score"]
    ends = edges["source"].to_numpy(np.int32), edges["target"].to_numpy(np.int32)
    links = scipy.sparse.coo_array((np.ones(len(edges)), ends), (len(found), len(found)))
    degrees, scores = links.sum(axis=0) + links.sum(axis=1), np.full(len(found), 1 / len(found))
    for _ in range(5):
        scores = 0.15 / len(found) + 0.85 * (links @ (scores / degrees) + links.T @ (scores / degrees))
    np.testing.assert_allclose(found, scores, rtol=1e-9)


def test_a_graph_that_will_not_fit_says_so_early(monkeypatch):
    monkeypatch.setattr(sizes, "available_memory", lambda: 2**28)
    batch, given = vf.datasets.grid_edges(700), 12
    with pytest.raises(vf.InputError, match=r'does not fit in memory.*memory="135MB"'):
        vf.from_edges(iter([batch] * given), directed=False, workers=0)


class Hoarder(vf.BSP[vf.Vertex]):
    size: int

    def superstep(self, peer, messages):
        peer.reserve(self.size)
        offsets = np.arange(0, 10**8, 10**4)
        self.blocks.add(len(list(peer.blocks(offsets))))
        peer.vote_to_halt()

    blocks = vf.Aggregator[int](vf.Sum)


def test_a_derived_graph_holds_a_bsp_program_to_the_budget():
    graph = vf.from_edges([(1, 2), (2, 3)], workers=0, memory="256MB").simple()
    assert graph.run(Hoarder(size=10**6)).aggregates["blocks"] > 1
    with pytest.raises(vf.InputError, match="memory=256MB is too small"):
        graph.run(Hoarder(size=10**9))
