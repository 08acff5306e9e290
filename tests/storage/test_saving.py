import collections
import json
import zlib
from pathlib import Path
from uuid import UUID

import networkx as nx
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import vertexflow as vf
from tests.graphs import column, load, messy, text_name
from tests.storage.programs import described, stored_graph
from vertexflow import programs
from vertexflow.io.filesystem.folders import Folder
from vertexflow.runtime.job_runner import JobRunner
from vertexflow.storage.archive import Archive, Draft

VERSION_1 = Path(__file__).parent / "version-1"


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
        lambda: vf.from_edges([(1, 2)], workers=0).subgraph([]),
        lambda: vf.from_edges(vf.datasets.rmat_edges(16), workers=0),
    ],
    ids=["tuples", "bipartite", "no edges", "no vertices", "several batches"],
)
def test_every_kind_of_graph(simulated, tmp_path, make):
    graph = make()
    graph.save(tmp_path)
    assert_same(graph, vf.load(tmp_path, workers=0))
    assert_same(graph, vf.load(tmp_path, workers=0, partitioner="hash"))
    vf.load(tmp_path, workers=5).save(tmp_path / "again")
    for workers in (5, 2):
        assert_same(graph, vf.load(tmp_path / "again", workers=workers))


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
    described(load(messy(), workers=0)).save(tmp_path)
    for path in [*tmp_path.glob("*.arrow"), tmp_path / "vertexflow.json"]:
        whole = path.read_bytes()
        path.write_bytes(whole[:200] + bytes([whole[200] ^ 1]) + whole[201:])
        with pytest.raises(vf.StorageError, match=path.name):
            vf.load(tmp_path, workers=0)
        path.write_bytes(whole)
    manifest = json.loads(path.read_text())
    for change, text in (
        ({"version": 3}, "format version 3"),
        ({"kind": "checkpoint"}, "format version 2"),
        ({"about": {**manifest["about"], "vertices": 3}}, "contradict"),
    ):
        write_manifest(tmp_path, manifest | change)
        with pytest.raises(vf.StorageError, match=text):
            vf.load(tmp_path, workers=0)


@pytest.mark.parametrize("workers", [0, 1, 2, 3, 30])
@pytest.mark.parametrize("memory", [None, "50MB"])
def test_format_version_1_still_opens(simulated, workers, memory):
    graph = vf.load(VERSION_1 / "graph", workers=workers, memory=memory, threads=1)
    assert_same(stored_graph(workers=0), graph)


@pytest.mark.parametrize("workers", [0, 3, 5])
def test_so_does_one_that_is_bipartite_and_undirected(simulated, workers):
    edges = [(user, f"film {user * film % 7}", user + film / 2) for user in range(9) for film in range(3)]
    expected = vf.from_edges(edges, bipartite=True, directed=False, duplicates="keep", workers=0)
    assert_same(expected, vf.load(VERSION_1 / "bipartite-graph", workers=workers, threads=1))


@pytest.mark.parametrize("memory", [None, "64MB"])
@pytest.mark.parametrize(("saved_on", "opened_on"), [(0, 16), (4, 4), (4, 7), (16, 3)])
def test_each_worker_reads_only_its_share(simulated, monkeypatch, tmp_path, saved_on, opened_on, memory):
    edges = vf.datasets.rmat_edges(17, edge_factor=2).astype({"source": str, "target": str})
    edges = pa.table({"source": "v" + edges.source, "target": "v" + edges.target, "weight": edges.weight})
    graph = vf.from_edges(edges, directed=False, workers=saved_on, threads=1)
    graph.save(tmp_path)
    read, checksum, advance = collections.Counter(), zlib.crc32, JobRunner.advance
    current = [None]

    def advance_and_note_who(runner, *arguments):
        current[0] = runner.worker.index
        return advance(runner, *arguments)

    def checksum_and_count(content, *start):  # all that is read is checked
        read[current[0]] += len(content)
        return checksum(content, *start)

    monkeypatch.setattr(JobRunner, "advance", advance_and_note_who)
    monkeypatch.setattr(zlib, "crc32", checksum_and_count)
    opened = vf.load(tmp_path, workers=opened_on, memory=memory, threads=1)
    sizes = [path.stat().st_size for path in tmp_path.glob("*.arrow") if "-vertices-" not in path.name]  # no columns
    shares = [read[index] * opened_on / sum(sizes) for index in range(opened_on)]
    assert sum(shares) > 0.99 * opened_on and max(shares) < 1.7
    assert max(sizes) < 1.7 * sum(sizes) / max(1, saved_on)
    pd.testing.assert_frame_equal(opened.degrees(), graph.degrees())
    if not memory:  # which has no room to list them
        pd.testing.assert_frame_equal(opened.edges(), graph.edges())


@pytest.mark.parametrize("memory", [None, "52MB"])
def test_columns_and_ids_of_any_type_are_read_in_ranges(simulated, tmp_path, memory):
    count = 5000
    numbers, ids = np.arange(count), pa.array([UUID(int=n * 7919 % count).bytes for n in range(count)], pa.uuid())
    columns = {
        "grade": pa.array(pd.Categorical.from_codes(numbers % 4 - 1, ["low", "mid", "high"], ordered=True)),
        "tags": pa.array([[str(n)] * (n % 3) for n in range(count)]),
        "known": pa.array(numbers % 2 == 0, mask=numbers % 5 == 0),
    }
    edges = pa.table({"source": ids, "target": ids.take(numbers**2 % count), **columns})
    graph = vf.from_edges(edges, vertices=pa.table({"id": ids, **columns}), workers=2, threads=1, memory=memory)
    graph.save(tmp_path)
    for workers in (2, 7):
        opened = vf.load(tmp_path, workers=workers, threads=1, memory=memory)
        pd.testing.assert_frame_equal(opened.vertices(), graph.vertices())
        pd.testing.assert_frame_equal(opened.edges(), graph.edges())


def test_damage_in_a_range_is_named(simulated, tmp_path):
    grid = vf.datasets.grid(60, workers=0)
    grid.with_vertices(grid.degrees()).save(tmp_path)
    for path in tmp_path.glob("*.arrow"):
        whole = path.read_bytes()
        for at in (50, len(whole) // 2):
            for damaged in (whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :], whole[:at]):
                path.write_bytes(damaged)
                with pytest.raises(vf.StorageError, match=path.name):
                    vf.load(tmp_path, workers=3)
        path.write_bytes(whole)


def write_manifest(folder, manifest):
    content = {key: value for key, value in manifest.items() if key != "crc32"}
    checksum = zlib.crc32(json.dumps(content, sort_keys=True).encode())
    (folder / "vertexflow.json").write_text(json.dumps({**content, "crc32": checksum}))


def rewrite(folder, table, name, change):
    """Changes one column of a saved table, or a key of the manifest, and makes all checksums right again."""
    archive, manifest = Archive.open(Folder.at(folder)), json.loads((folder / "vertexflow.json").read_text())
    if table == "about":
        manifest["about"][name] = change(manifest["about"][name])
    else:
        columns = archive.read(table)
        columns[name] = pa.array(change(columns[name].to_pylist()))
        columns = {key: column[: len(columns[name])] for key, column in columns.items()}
        manifest["tables"] |= Draft.begin(archive.folder).write(table, [columns], marked=True)
    write_manifest(folder, manifest)


NEIGHBOR = "vertexflow:neighbor"
ANY_LAYOUT = {
    "a rank twice": ("slots-1", "rank", lambda ranks: [0, *ranks[1:]]),
    "a rank too great": ("slots-1", "rank", lambda ranks: [*ranks[:-1], 20]),
    "a missing rank": ("slots-0", "rank", lambda ranks: [None, *ranks[1:]]),
    "a negative degree": ("slots-0", "out_degree", lambda degrees: [-1, sum(degrees[:2]) + 1, *degrees[2:]]),
    "a degree too great": ("slots-1", "out_degree", lambda degrees: [*degrees[:-1], 9]),
    "a neighbour too great": ("arcs-1", NEIGHBOR, lambda numbers: [*numbers[:-1], 20]),
    "a negative neighbour": ("arcs-0", NEIGHBOR, lambda numbers: [-1, *numbers[1:]]),
    "too few arcs": ("arcs-0", NEIGHBOR, lambda numbers: numbers[:-1]),
    "weights that are text": ("arcs-0", "weight", lambda weights: list(map(str, weights))),
    "too few vertices": ("vertices-1", "vertexflow:rank", lambda ranks: ranks[:-1]),
    "ids out of order": ("ids-0-0", "id", lambda ids: ids[::-1]),
    "shards of ids that overlap": ("ids-0-1", "id", lambda ids: [id - 1 for id in ids]),
    "ids of another type": ("ids-0-1", "id", lambda ids: list(map(float, ids))),
    "too few ids": ("ids-0-1", "id", lambda ids: ids[:-1]),
    "starts out of order": ("about", "starts", lambda starts: [0, 21, 20]),
    "no starts": ("about", "starts", lambda starts: None),
    "other columns": ("about", "edge_columns", lambda names: ["toll"]),
}
# A new layout sorts the rows and counts the degrees afresh, and reads an undirected edge at one end only.
SAVED_LAYOUT = {
    "another count of edges": ("about", "edges", lambda count: count + 1),
    "a row out of order": ("arcs-0", NEIGHBOR, lambda numbers: [numbers[1], numbers[0], *numbers[2:]]),
    "an arc that the other end knows nothing of": ("arcs-0", NEIGHBOR, lambda numbers: [0, *numbers[1:]]),
}


@pytest.mark.parametrize("directed", [True, False])
@pytest.mark.parametrize("fault", ANY_LAYOUT | SAVED_LAYOUT)
def test_wrong_contents_with_right_checksums_are_refused(simulated, tmp_path, fault, directed):
    edges = [(n, (n + step) % 20, 1.5) for n in range(20) for step in (1, 5)]
    vertices = pd.DataFrame({"id": range(20), "size": 1})
    vf.from_edges(edges, vertices=vertices, directed=directed, workers=2).save(tmp_path)
    table, name, change = (ANY_LAYOUT | SAVED_LAYOUT)[fault]
    rewrite(tmp_path, table, name, lambda values: values)
    assert vf.load(tmp_path, workers=2).num_edges == 40
    rewrite(tmp_path, table, name, change)
    for workers in (2, 0, 3) if fault in ANY_LAYOUT else (2,):
        with pytest.raises(vf.StorageError, match="contradict"):
            vf.load(tmp_path, workers=workers)


def test_opening_runs_no_code(tmp_path):
    from ray.data._internal.object_extensions.arrow import ArrowPythonObjectArray

    network = nx.grid_2d_graph(2, 2)
    nx.set_node_attributes(network, 1, "size")
    faults = [
        ("labels", "label", lambda labels: [f"open({str(tmp_path / 'ran')!r}, 'w')"] * len(labels)),
        ("ids-0-0", "id", lambda ids: [id + 1 for id in ids]),
        ("vertices-0", "size", ArrowPythonObjectArray.from_objects),
    ]
    for fault in faults:
        vf.from_networkx(network, workers=0).save(tmp_path / "saved")
        rewrite(tmp_path / "saved", *fault)
        with pytest.raises(vf.StorageError, match="contradict"):
            vf.load(tmp_path / "saved", workers=0)
    assert not (tmp_path / "ran").exists()


def test_a_save_keeps_the_permissions_and_follows_a_link(tmp_path):
    (tmp_path / "link").symlink_to("saved")
    vf.from_edges([(1, 2)], workers=0).save(tmp_path / "link")
    for path in (tmp_path / "saved").iterdir():
        path.chmod(0o600)
    vf.from_edges([(1, 2), (2, 3)], workers=0).save(tmp_path / "link")
    assert {path.stat().st_mode & 0o777 for path in (tmp_path / "saved").iterdir()} == {0o600}
    assert vf.load(tmp_path / "saved", workers=0).num_edges == 2
