import json
import zlib
from pathlib import Path

import networkx as nx
import pandas as pd
import pytest

import vertexflow as vf
from tests.graphs import column, load, messy, text_name
from tests.storage.programs import described, stored_graph
from vertexflow import programs


def assert_same(graph, other):
    pd.testing.assert_frame_equal(graph.vertices(), other.vertices())
    pd.testing.assert_frame_equal(graph.edges(), other.edges())
    assert (graph.num_edges, graph.directed) == (other.num_edges, other.directed)
    assert column(programs.pagerank(graph)) == pytest.approx(column(programs.pagerank(other)))


@pytest.mark.parametrize("directed", [True, False])
def test_a_graph_opens_on_any_number_of_workers(warm, tmp_path, directed):
    graph = described(load(messy(directed=directed, name=text_name), workers=2, threads=2))
    graph.save(tmp_path / "saved")
    for workers, threads in ((0, 2), (2, 2), (3, 1)):
        assert_same(graph, vf.load(tmp_path / "saved", workers=workers, threads=threads))


@pytest.mark.parametrize(
    "make",
    [
        lambda: vf.from_networkx(nx.grid_2d_graph(2, 3), workers=0),
        lambda: vf.from_edges([(1, "x"), (2, "x")], bipartite=True, workers=0),
        lambda: vf.from_edges([], vertices=[5], workers=0),
        lambda: vf.from_edges(vf.datasets.rmat_edges(16), workers=0),
    ],
    ids=["tuples", "bipartite", "no edges", "several batches"],
)
def test_every_kind_of_graph(tmp_path, make):
    graph = make()
    graph.save(tmp_path)
    assert_same(graph, vf.load(tmp_path, workers=0))
    assert_same(graph, vf.load(tmp_path, workers=0, partitioner="hash"))


def test_only_our_own_files_are_replaced(tmp_path):
    graph = vf.from_edges([(1, 2)], workers=0)
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(vf.StorageError, match="something other"):
        graph.save(tmp_path)
    with pytest.raises(vf.StorageError):
        graph.save(tmp_path / "notes.txt")
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]

    folder = tmp_path / "saved"
    graph.save(folder)
    (folder / "notes.txt").write_text("mine")
    count = len(list(folder.iterdir()))
    vf.from_edges([(1, 2), (2, 3)], workers=0).save(folder)
    assert vf.load(folder, workers=0).num_edges == 2
    assert len(list(folder.iterdir())) == count and (folder / "notes.txt").read_text() == "mine"


def test_a_failed_save_leaves_the_last_one(tmp_path):
    vf.from_edges([(1, 2)], workers=0).save(tmp_path)
    before = sorted(tmp_path.iterdir())
    with pytest.raises(vf.StorageError, match="cannot be saved"):
        vf.from_networkx(nx.Graph([(frozenset([1]), frozenset([2]))]), workers=0).save(tmp_path)
    assert sorted(tmp_path.iterdir()) == before and vf.load(tmp_path, workers=0).num_edges == 1


def test_damage_and_newer_versions_are_named(tmp_path):
    load(messy(), workers=0).save(tmp_path)
    for path in [*tmp_path.glob("*.arrow"), tmp_path / "vertexflow.json"]:
        whole = path.read_bytes()
        path.write_bytes(whole[:200] + bytes([whole[200] ^ 1]) + whole[201:])
        with pytest.raises(vf.StorageError, match=path.name):
            vf.load(tmp_path, workers=0)
        path.write_bytes(whole)
    manifest = json.loads(path.read_text())
    del manifest["crc32"]
    for change, text in (
        ({"version": 2}, "format version 2"),
        ({"about": {**manifest["about"], "vertices": 3}}, "contradict"),
    ):
        content = manifest | change
        path.write_text(json.dumps({**content, "crc32": zlib.crc32(json.dumps(content, sort_keys=True).encode())}))
        with pytest.raises(vf.StorageError, match=text):
            vf.load(tmp_path, workers=0)


def test_format_version_1_still_opens():
    assert_same(stored_graph(workers=0), vf.load(Path(__file__).parent / "version-1/graph", workers=0))


def test_a_save_keeps_the_permissions_and_follows_a_link(tmp_path):
    (tmp_path / "link").symlink_to("saved")
    vf.from_edges([(1, 2)], workers=0).save(tmp_path / "link")
    for path in (tmp_path / "saved").iterdir():
        path.chmod(0o600)
    vf.from_edges([(1, 2), (2, 3)], workers=0).save(tmp_path / "link")
    assert {path.stat().st_mode & 0o777 for path in (tmp_path / "saved").iterdir()} == {0o600}
    assert vf.load(tmp_path / "saved", workers=0).num_edges == 2
