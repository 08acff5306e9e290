import gzip
import subprocess
import sys

import networkx as nx
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from vertexflow.errors import ClusterError, InputError
from vertexflow.io import EdgeOptions, file_source
from vertexflow.io.inputs import text


@pytest.mark.parametrize(
    ("name", "written", "edges", "ids"),
    [
        ("g.graph", "% c\r\n3 1 11\r\n7 2 5\r\n8 1 5\r\n9\r\n", [(1, 2, 5), (2, 1, 5)], [1, 2, 3]),
        ("g.graph", "3 1\n\n3\n2\n", [(2, 3), (3, 2)], [1, 2, 3]),
        ("g.txt", "c hello\np edge 3 1\ne 1 2\n", [(1, 2)], [1, 2, 3]),
        ("g.mtx", "%%MatrixMarket matrix coordinate real general\n%\n2 1 1\n2 1 .5", [(2, 1, 0.5)], [1, 2, 1]),
        ("g.adjlist", "# c\na b c\nd\n", [("a", "b"), ("a", "c")], ["a", "d", "b", "c"]),
        ("g.txt", '["7",0,[["8",2.5]]]\n', [("7", "8", 2.5)], ["7", "8"]),
        ("g.net", "*Vertices 3\n*Arcs\n1 2\n*Edges\n2 3\n", [(1, 2), (2, 3), (3, 2)], [1, 2, 3]),
        ("g.json", '{"src":"7","dst":"2024-01-01"}\n\n{"dst":"a","src":"b"}', [("7", "2024-01-01"), ("b", "a")], []),
        ("g.jsonl", '{"src":18446744073709551615,"dst":0}\n', [(2**64 - 1, 0)], []),
    ],
)
def test_small_files(read_text, name, written, edges, ids):
    found = read_text(written, name)
    assert (found.edges, [row["id"] for row in found.vertices or ()]) == (edges, ids)


def test_a_symmetric_matrix_read_as_directed_has_both_halves(read_text):
    written = "%%MatrixMarket matrix coordinate pattern symmetric\n2 2 2\n1 1\n2 1\n"
    assert read_text(written, directed=True).edges == [(1, 1), (2, 1), (1, 2)]


@pytest.mark.parametrize("format", ["graphml", "gexf", "gml", "pajek"])
def test_what_networkx_writes(tmp_path, contents, format):
    graph = nx.DiGraph([("é", "b", {"weight": 2.0})])
    graph.add_node("alone")
    getattr(nx, f"write_{format}")(graph, tmp_path / "graph")
    found = contents(file_source(tmp_path / "graph", EdgeOptions()))
    assert (found.edges, [row["id"] for row in found.vertices]) == ([("é", "b", 2.0)], ["é", "b", "alone"])


@pytest.mark.parametrize(
    ("name", "written", "message"),
    [
        ("g.txt.gz", gzip.compress(b"1 2\n" * 200_000, mtime=0)[:-20], "Truncated"),
        ("g.parquet", "1 2\n", "Parquet"),
        ("g.gr", "p sp 3 2\na 1 2 1\n", "announces 2 edges, but holds 1"),
        ("g.gr", "p sp 9000000000 0\n", "limit"),
        ("g.graph", "1 2\n2 3\n3 1\n", 'line 3.*format="delimited"'),
        ("g.mtx", "%%MatrixMarket matrix array real general\n1 2\n1\n", "announces 2 entries"),
        ("g.graphml", "<graphml><graph>", "not valid graphml"),
        ("g.jsonl", '{"src":1,"dst":2}\n\n{"src":3}\n', "line 3, column 'dst': the id is missing"),
        ("g.jsonl", '{"src":1,"dst":2}\n{"src"\n', "line 2"),
        ("g.csv", "<!DOCTYPE html>\n<p>not found</p>\n", "HTML"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_broken_files_are_named(read_text, name, written, message):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read_text(written, name)


def test_a_document_past_the_limit_is_refused(read_text, monkeypatch):
    monkeypatch.setattr(text, "DOCUMENT_BYTES", 100)
    with pytest.raises(InputError, match="the limit for gml"):
        read_text(gzip.compress(b"graph [" + b" " * 1000 + b"]"), "g.gml.gz")


def test_parquet_is_shared_by_row_groups(tmp_path, contents):
    table = pa.table({"to": ["1", "2", "3"], "from": pa.array(["4", "5", "4"]).dictionary_encode()})
    pq.write_table(table, tmp_path / "edges", row_group_size=1)
    source = file_source(tmp_path / "edges", EdgeOptions())
    assert contents(source).edges == [("4", "1"), ("5", "2"), ("4", "3")]
    assert [sum(map(len, share.edges())) for share in source.split(3)] == [1, 1, 1]


@pytest.mark.parametrize("writer", [pa.ipc.new_file, pa.ipc.new_stream])
def test_arrow(tmp_path, contents, writer):
    table = pa.table({"a": [1], "b": [2]})
    with writer(tmp_path / "edges", table.schema) as out:
        out.write(table)
    assert contents(file_source(tmp_path / "edges", EdgeOptions())).edges == [(1, 2)]


def test_folders_globs_lists_and_uris(tmp_path, contents, monkeypatch):
    (tmp_path / "day").mkdir()
    (tmp_path / "a.csv").write_text("src,dst,code\n1,2,7\n")
    (tmp_path / "day/b.csv.gz").write_bytes(gzip.compress(b"code,dst,src\nx7,4,3\n"))
    (tmp_path / "empty.csv").touch()
    (tmp_path / "_SUCCESS").write_text("done")
    monkeypatch.chdir(tmp_path)
    sources = [file_source(p, EdgeOptions()) for p in (".", "**/*.csv*", ["a.csv", "day"], tmp_path.as_uri())]
    monkeypatch.chdir("/")
    for source in sources:
        assert contents(source).edges == [(1, 2, "7"), (3, 4, "x7")]
    (tmp_path / "a.csv").write_text("src,dst\n1,2\n")
    with pytest.raises(ClusterError, match=r"a\.csv has changed"):
        sources[0].split(2)
    with pytest.raises(InputError, match="has the columns"):
        file_source(tmp_path, EdgeOptions())
    with pytest.raises(InputError, match="No such file"):
        file_source(tmp_path / "*.tsv", EdgeOptions())


@pytest.mark.parametrize(
    ("written", "rows"),
    [
        ("1\n2\n", [{"id": 1}, {"id": 2}]),
        ("id\nAnn Lee\nBo Li\n", [{"id": "Ann Lee"}, {"id": "Bo Li"}]),
        ("age,ID\n30,007\n", [{"id": "007", "age": 30}]),
        ("account,city\nann,Oslo\n", [{"id": "ann", "city": "Oslo"}]),
    ],
)
def test_vertex_files(tmp_path, read_text, written, rows):
    (tmp_path / "vertices.csv").write_text(written)
    assert read_text("source,target\n", vertices=tmp_path / "vertices.csv").vertices == rows


def test_readers_import_no_heavy_library():
    code = "import sys, vertexflow.io; assert not {'ray', 'networkx', 'polars'} & set(sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("rows", [600, 30_000])
def test_an_odd_row_late_in_a_folder_is_read_as_in_one_file(tmp_path, contents, rows):
    (tmp_path / "parts").mkdir()
    header, body = "source,target,zip,score\n", "".join(f"{i},{i + 1},94110,\n" for i in range(rows))
    (tmp_path / "parts" / "1.csv").write_text(header + body)
    (tmp_path / "parts" / "2.csv").write_text(header + body + "7,8,02134,2.5\n")
    if rows < 1000:
        assert contents(file_source(tmp_path / "parts", EdgeOptions())).edges[-1] == (7, 8, "02134", 2.5)
    else:
        with pytest.raises(InputError, match=rf"2.csv, line {rows + 2}.*'02134' would not be kept as written"):
            contents(file_source(tmp_path / "parts", EdgeOptions()))
