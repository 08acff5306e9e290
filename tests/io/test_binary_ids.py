"""UUIDs and bytes are ids like any others."""

import io
import random
import uuid

import networkx as nx
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import vertexflow as vf
from vertexflow import cli, programs

BYTES = sorted(random.Random(seed).randbytes(16) for seed in range(6))
UUIDS = [uuid.UUID(bytes=data) for data in BYTES]
IDS = {"uuid": UUIDS, "bytes": [b"", b"\0", b"\0\0", b"1", b"\x80", b"\xff"]}
PAIRS = [(0, 1), (1, 2), (3, 4), (5, 3)]


@pytest.fixture(params=IDS)
def ids(request):
    return IDS[request.param]


def frame_of(ids):
    return pd.DataFrame([(ids[a], ids[b]) for a, b in PAIRS], columns=["source", "target"])


def test_ids_come_back_in_results_and_queries(ids, here_and_on_actors):
    graph = vf.from_edges(frame_of(ids), **here_and_on_actors)
    assert graph.edges().equals(frame_of(ids))
    result = programs.connected_components(graph)
    assert result.to_pandas()["component"].to_dict() == {id: ids[i // 3 * 3] for i, id in enumerate(ids)}
    assert result.to_arrow()["id"].to_pylist() == ids
    assert result.graph.contract("component").vertices()["size"].to_dict() == {ids[0]: 3, ids[3]: 3}
    assert programs.bfs(graph, ids[5]).to_pandas().iloc[3:, 0].tolist() == [1, 2, 0]
    assert graph.neighbors(ids[1]) == [ids[2]]
    assert graph.subgraph(ids[:2]).edges().values.tolist() == [ids[:2]]


def test_ids_are_joined_written_and_saved(tmp_path, ids, here_and_on_actors):
    graph = vf.from_edges(frame_of(ids), **here_and_on_actors)
    graph = graph.with_vertices(pd.DataFrame({"id": ids[::-1], "n": range(6)}))
    graph.write(tmp_path / "edges.parquet")
    graph.vertex_rows.write(tmp_path / "vertices.parquet")
    graph.save(tmp_path / "saved")
    for again in (
        vf.read(tmp_path / "edges.parquet", vertices=tmp_path / "vertices.parquet", workers=0, memory="512MB"),
        vf.read(tmp_path / "edges.parquet", **here_and_on_actors).with_vertices(tmp_path / "vertices.parquet"),
        vf.load(tmp_path / "saved", **here_and_on_actors),
        vf.load(tmp_path / "saved", workers=0, partitioner="hash"),
    ):
        assert again.edges().equals(frame_of(ids))
        assert again.vertices()["n"].to_dict() == dict(zip(ids[::-1], range(6), strict=True))


@pytest.mark.parametrize("typ", [pa.binary(), pa.binary(16), pa.binary_view(), pa.dictionary(pa.int8(), pa.binary())])
def test_every_binary_type(typ):
    table = pa.table({"source": pa.array(BYTES[:1], typ), "target": pa.array(BYTES[1:2], typ)})
    assert vf.from_edges(table, workers=0).edges().values.tolist() == [BYTES[:2]]


def test_networkx_nodes_can_be_saved(tmp_path, ids):
    vf.from_networkx(nx.path_graph(ids), workers=0).save(tmp_path)
    assert nx.utils.graphs_equal(vf.load(tmp_path, workers=0).to_networkx(), nx.path_graph(ids))


@pytest.mark.parametrize("other", [7, "seven"])
def test_ids_of_two_types_need_two_sides(tmp_path, ids, other):
    with pytest.raises(vf.InputError, match=r"mixes ids.*bipartite=True"):
        vf.from_edges([(ids[1], other)], workers=0)
    vf.from_edges([(ids[1], other)], bipartite=True, workers=0).write(tmp_path / "edges.parquet")
    assert vf.read(tmp_path / "edges.parquet", workers=0).vertices().index.tolist() == [(0, ids[1]), (1, other)]


def test_a_table_with_ids_of_another_type_is_refused(ids):
    for known, given in (ids, list("abcdef")), (list("abcdef"), ids), (range(6), ids), (ids, range(6)):
        graph = vf.from_edges(frame_of(known), workers=0)
        with pytest.raises(vf.InputError, match="no id in the table"):
            graph.with_vertices(pa.table({"id": given, "n": range(6)}), unknown="ignore")


@pytest.mark.parametrize(("typ", "spell"), [(pa.uuid(), str), (pa.binary(), lambda id: id.hex)])
def test_the_command_line_spells_ids_as_csv_does(tmp_path, capsys, typ, spell):
    ends = pa.array(BYTES[:2], typ)
    pq.write_table(pa.table({"source": ends[:1], "target": ends[1:]}), tmp_path / "edges.parquet")
    assert cli.main(["run", "bfs", str(tmp_path / "edges.parquet"), "--workers", "0", "--source", spell(UUIDS[0])]) == 0
    depths = pd.read_csv(io.StringIO(capsys.readouterr().out), index_col="id").iloc[:, 0]
    assert depths.to_dict() == {spell(UUIDS[0]): 0, spell(UUIDS[1]): 1}
