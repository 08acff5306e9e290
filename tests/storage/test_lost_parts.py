"""After a loss the survivors keep their parts. The tests delete all that must not be read, and kill real workers."""

import os
import re
import signal

import networkx as nx
import pandas as pd
import pytest

import vertexflow as vf
from benchmarks.textbook import PageRank
from tests.graphs import column, load, messy, text_name
from tests.storage.programs import RUNS, everything, stored_graph
from vertexflow.runtime.ray import ports

pytestmark = pytest.mark.usefixtures("ray_cluster")
slow = pytest.mark.slow


def pids(graph):
    return graph.layout["pid"].tolist()


def kill_in(superstep, *victims, first=lambda: None):
    def strike(stats):
        if stats.superstep == superstep:
            first()
            for victim in victims:
                os.kill(victim, signal.SIGKILL)

    return strike


def leave_only(folder, *parts):
    """Deletes the files of all other parts of a saved graph, and returns the share of the bytes that is left."""
    sizes = {path: path.stat().st_size for path in folder.glob("*.arrow")}
    for path in sizes:
        if int(re.search(r"-(\d+)\.arrow", path.name)[1]) not in parts:
            path.unlink()
    return sum(size for path, size in sizes.items() if path.exists()) / sum(sizes.values())


def ranks_by_networkx(network):
    return pytest.approx(nx.pagerank(network, weight=None, tol=1e-14, max_iter=500), rel=1e-6)


def held_keys(graph):
    return graph._handle.cluster.run(lambda worker: len(worker.held))


@slow
def test_of_8_workers_only_the_lost_one_reads_and_only_an_eighth(tmp_path):
    network = nx.gnm_random_graph(4000, 60_000, seed=1, directed=True)
    with vf.from_networkx(network, workers=8, threads=1) as graph:
        graph.save(tmp_path)
    with vf.load(tmp_path, workers=8, threads=1) as graph:
        before = pids(graph)
        assert leave_only(tmp_path, 5) == pytest.approx(1 / 8, rel=0.1)
        with pytest.warns(vf.RecoveryWarning) as caught:
            result = graph.run(PageRank(iterations=100), on_superstep=kill_in(3, before[5]))
        assert len(caught) == 1 and column(result) == ranks_by_networkx(network)
        assert [old == new for old, new in zip(before, pids(graph), strict=True)] == [i != 5 for i in range(8)]


@slow
def test_a_checkpoint_folder_has_the_parts_of_8_workers_while_the_run_lasts(tmp_path):
    network = nx.gnm_random_graph(4000, 60_000, seed=2, directed=True)
    nx.write_edgelist(network, edges := tmp_path / "edges.txt", data=False)
    folder, shares = tmp_path / "checkpoints", []
    with vf.read(edges, directed=True, workers=8, threads=1) as graph:
        before = pids(graph)
        edges.unlink()
        strike = kill_in(25, before[2], first=lambda: shares.append(leave_only(folder / "graph-parts", 2)))
        with pytest.warns(vf.RecoveryWarning):
            result = graph.run(PageRank(iterations=100), checkpoint=folder, checkpoint_every=20, on_superstep=strike)
        assert shares == [pytest.approx(1 / 8, rel=0.1)]
        assert result.resumed_from == 20 and column(result) == ranks_by_networkx(network)
        assert len(set(before) & set(pids(graph))) == 7
    assert not (folder / "graph-parts").exists()


@pytest.mark.parametrize(
    ("model", "options", "way"),
    [
        ("pregel", {}, None),
        pytest.param("gas", {"partitioner": "hdrf"}, None, marks=slow),
        pytest.param("bsp", {"partitioner": "hash", "labels": {"zone": "a"}}, None, marks=slow),
        pytest.param("objects", {}, ports.Way.RAY, marks=slow),
    ],
)
def test_a_graph_that_was_saved_survives_one_loss_after_another(tmp_path, monkeypatch, model, options, way):
    if way:
        monkeypatch.setattr(ports, "way_to_try", lambda nodes: way)
    program, run_options = RUNS[model]
    expected = everything(stored_graph(workers=0).run(program, **run_options))
    with stored_graph(workers=3, threads=1, **options) as graph:
        graph.save(tmp_path)
        earlier = graph.run(program, **run_options)
        leave_only(tmp_path, 0, 2)
        survivor = pids(graph)[1]
        for victims in ([0], [0, 2]):
            strike = kill_in(1, *(pids(graph)[victim] for victim in victims))
            with pytest.warns(vf.RecoveryWarning):
                assert everything(graph.run(program, on_superstep=strike, **run_options)) == expected
        assert everything(earlier) == expected
        assert pids(graph)[1] == survivor


@slow
def test_parts_that_have_gone_leave_the_input_to_be_read_again(tmp_path):
    network = messy(name=text_name)
    with load(network, workers=2, threads=1) as graph:
        graph.save(tmp_path)
        leave_only(tmp_path, 0)
        with pytest.warns(vf.RecoveryWarning) as caught:
            result = graph.run(PageRank(iterations=150), on_superstep=kill_in(1, pids(graph)[1]))
        assert len(caught) == 1 and column(result) == ranks_by_networkx(network)
        assert held_keys(graph) == [2, 2]  # the graph and the result


@slow
def test_a_derived_graph_leaves_the_checkpoint_folder_the_edges_that_it_shares(tmp_path):
    network = messy()
    nx.write_edgelist(network, edges := tmp_path / "edges.txt", data=False)
    network.remove_nodes_from(list(nx.isolates(network)))
    with vf.read(edges, directed=True, workers=2, threads=1) as graph:
        derived = graph.with_vertices(pd.DataFrame({"id": list(network), "size": 7}))
        edges.unlink()
        options = {"checkpoint": tmp_path / "checkpoints", "checkpoint_every": 50}
        with pytest.warns(vf.RecoveryWarning):
            result = derived.run(PageRank(iterations=150), on_superstep=kill_in(60, pids(graph)[0]), **options)
        assert column(result) == ranks_by_networkx(network)
        assert set(derived.vertices()["size"]) == {7}


@slow
@pytest.mark.parametrize("sizes", [[2], [3], [3, 2]])
def test_a_resize_keeps_the_parts_only_if_they_are_still_the_same(tmp_path, sizes):
    network = messy()
    with load(network, workers=2, threads=1, partitioner="chunk" if sizes == [2] else "hash") as graph:
        graph.save(tmp_path)
    with vf.load(tmp_path, workers=2, threads=1) as graph:
        for size in sizes:
            graph.resize(size)
        before = pids(graph)
        with pytest.warns(vf.RecoveryWarning):
            result = graph.run(PageRank(iterations=150), on_superstep=kill_in(1, before[0]))
        assert column(result) == ranks_by_networkx(network)
        assert (before[1] in pids(graph)) == (sizes == [2])


def test_a_graph_that_cannot_be_saved_is_checkpointed_without_its_parts(tmp_path, warm):
    network = nx.path_graph(9, nx.DiGraph)
    nx.set_node_attributes(network, object(), "thing")
    graph = vf.from_networkx(network, workers=3, threads=1)
    assert column(graph.run(PageRank(iterations=150), checkpoint=tmp_path, checkpoint_every=70)) == ranks_by_networkx(
        network
    )
    assert sorted(path.name for path in tmp_path.glob("*/")) == ["superstep-000000070", "superstep-000000140"]
