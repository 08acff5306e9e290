"""Delimited files as other tools write them: pandas, R, KONECT, Neo4j and spreadsheets."""

import datetime as dt
import gzip
import random
from collections import Counter

import networkx as nx
import pandas as pd
import pytest

import vertexflow as vf
from vertexflow.engine.columns.objects import as_declared
from vertexflow.io import EdgeOptions, file_source, table_source
from vertexflow.io.formats.matrix_files import matrix_source
from vertexflow.io.inputs import text
from vertexflow.io.paths import find_files


@pytest.mark.parametrize(
    ("written", "edges"),
    [
        ("1,2.0\n2,3.0\n", [(1, 2), (2, 3)]),
        ("from,to\n1e+05,2\n100000,1.5e+07\n", [(100000, 2), (100000, 15000000)]),
        ("0.000000000000000000e+00 -1.200000000000000000e+01\n", [(0, -12)]),
        ("9007199254740993.0 1\n", [(9007199254740993, 1)]),
        ("src,dst\n2.0,02\n", [("2.0", "02")]),
        ("src,dst\n2.0,2.5\n", [("2.0", "2.5")]),
        ("src,dst\n2.0,1e19\n", [("2.0", "1e19")]),
    ],
)
def test_whole_numbers_are_integers_however_they_are_written(read_text, written, edges):
    assert read_text(written).edges == edges


@pytest.mark.parametrize(("last", "ids"), [("3", [1, 2, 3, 100000]), ("x", ["1", "100000", "1e+05", "2", "x"])])
def test_the_whole_file_decides_whether_ids_are_numbers(tmp_path, monkeypatch, last, ids):
    monkeypatch.setattr(text, "SEGMENT_BYTES", 50_000)
    filler = "1,100000\n" * 30_000
    (tmp_path / "edges.csv").write_text(f"{filler}2,1e+05\n{filler}2,{last}\n")
    assert vf.read(tmp_path / "edges.csv", workers=0).vertices().index.tolist() == ids


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ('source,target,weight\na,b,"1,250.5"\n', "line 2.*thousands separators. Remove them$"),
        ("source;target;weight\na;b;1.250,5\nb;c;0,5\n", "line 2.*thousands separators. Remove them$"),
        ("source;target;weight\na;b;1\xa0250,5\n", "line 2.*thousands separators. Remove them$"),
        ("1 2 1,250.5\n2 3 7\n", "line 1.*thousands separators. Remove them$"),
        ("source,target,weight\na,b,2\nb,c,1,250.5\n", "line 3.*If 1,250.5 is one number"),
        ("source;target;weight\na;b;1,5\nb;c;2.5\n", "line 3.*one decimal mark"),
        ("payer\tpayee\tamount\n-\t-\t$\n1\t2\t5\n2\t3\t6\n", "line 2.*units"),
    ],
)
def test_the_cause_is_named(read_text, written, message):
    with pytest.raises(vf.InputError, match=message):
        read_text(written)


@pytest.mark.parametrize(("weights", "count"), [("positive", 2), ("unweighted", 1)])
def test_konect_says_whether_edges_repeat(tmp_path, weights, count):
    (tmp_path / "out.pair").write_text(f"% sym {weights}\n1 2\n2 1\n")
    assert vf.read(tmp_path / "out.pair", workers=0).num_edges == count


@pytest.mark.parametrize("form", ["asym", "sym", "bip"])
def test_konect_dynamic_networks_hold_the_edges_that_remain(read_text, form):
    rng, present, lines = random.Random(0), Counter(), []
    for time in range(300):
        ends, sign = (rng.randint(1, 4), rng.randint(1, 4)), rng.choice([1, -1])
        key = tuple(sorted(ends)) if form == "sym" else ends
        present[key] = max(present[key] + sign, 0)
        lines.append(f"{ends[0]} {ends[1]} {sign:+} {time}\n")
    rng.shuffle(lines)
    found = read_text(f"% {form} dynamic\n% 300 4 4\n" + "".join(lines))
    assert found.names == ["source", "target", "column4"]
    assert Counter(edge[:2] for edge in found.edges) == +present


@pytest.mark.parametrize("name", ["out.cut", "out.cut.gz"])
def test_konect_files_hold_the_rows_that_they_announce(read_text, name):
    pack = gzip.compress if name.endswith("gz") else bytes
    assert len(read_text(pack(b"% asym unweighted\n% 3 9 9\n1 2\n2 3\n3 9"), name).edges) == 3
    with pytest.raises(vf.InputError, match="announces 5 edges, but holds 2"):
        read_text(pack(b"% asym unweighted\n% 5 9 9\n1 2\n2 3\n"), name)


def test_neo4j_header_files(tmp_path, contents):
    files = {
        "roles/part1.csv": "keanu,x,Neo,matrix,y\n",
        "roles/part2.csv": "carrie,x,Trinity,speed,y\n",
        "roles/roles_header.csv": ":START_ID(Actor),:IGNORE,role,:END_ID(Film),:IGNORE\n",
        "people/header.csv": "name,personId:ID\n",
        "people/part1.csv": "Keanu,keanu\n",
    }
    for name, written in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(written)
    for path in tmp_path / "roles", [tmp_path / name for name in sorted(list(files)[:3], key=len, reverse=True)]:
        found = contents(file_source(path, EdgeOptions()))
        assert found.source.bipartite and found.names == ["source", "target", "role"]
        assert found.edges == [("keanu", "matrix", "Neo"), ("carrie", "speed", "Trinity")]
    listed = contents(table_source([], EdgeOptions(vertices=tmp_path / "people")))
    assert listed.vertices == [{"id": "keanu", "name": "Keanu"}]


@pytest.fixture
def read_matrix(tmp_path):
    def read(written, **options):
        (tmp_path / "matrix.csv").write_text(written)
        return matrix_source(find_files(tmp_path / "matrix.csv"), EdgeOptions(**options))

    return read


@pytest.mark.parametrize("label", [str, int, "v{}".format], ids=["digits", "integers", "words"])
@pytest.mark.parametrize("size", [5, 70])
def test_an_adjacency_matrix(read_matrix, contents, label, size):
    graph = nx.gnp_random_graph(size - 1, 0.4, seed=1, directed=True)
    graph.add_node(size - 1)
    nx.set_edge_attributes(graph, {(a, b): (a + b) / 2 for a, b in graph.edges}, "weight")
    frame = nx.to_pandas_adjacency(nx.relabel_nodes(graph, label))
    expected = sorted((str(label(a)), str(label(b)), weight) for a, b, weight in graph.edges(data="weight"))
    for source in (
        table_source(frame, EdgeOptions()),
        read_matrix(frame.to_csv()),
        read_matrix(frame.to_csv(), header=True),
        read_matrix(frame.to_csv(sep=";", decimal=",")),
        read_matrix(frame.to_csv(sep="\t", index_label="name")),
    ):
        found = contents(source)
        assert sorted((str(a), str(b), weight) for a, b, weight in found.edges) == expected
        assert len(found.vertices) == size and not source.bipartite


def test_an_incidence_matrix(read_matrix, contents):
    found = contents(read_matrix(",U1,U2,U3\nA,0,1,0\nB,1,1,0\n"))
    assert found.source.bipartite and found.edges == [("A", "U2", 1), ("B", "U1", 1), ("B", "U2", 1)]
    assert [vertex["side"] for vertex in found.vertices] == [0, 0, 1, 1, 1]


@pytest.mark.parametrize("options", [{}, {"header": True}])
def test_read_takes_a_matrix(read_text, options):
    assert read_text(";A;B;C\nA;0;1;0\nB;0;0;2\nC;0;0;0\n", **options).edges == [("A", "B", 1), ("B", "C", 2)]


def test_a_matrix_without_labels(read_matrix, contents):
    assert contents(read_matrix("0 1 0\n0 0 1\n1 0 0\n")).edges == [(0, 1, 1), (1, 2, 1), (2, 0, 1)]


@pytest.mark.parametrize(
    "written",
    [",a,b,w\n0,0,1,5\n1,1,2,0\n", ",0,1\n0,0,1\n1,1,2\n", ",src,dst\ne1,0,1\ne2,1,0\n", "0 1 1\n1 2 1\n2 0 1\n"],
)
def test_a_list_of_edges_is_no_matrix(read_matrix, written):
    assert read_matrix(written) is None


@pytest.mark.parametrize(
    ("declared", "written", "value"),
    [
        (dt.datetime, "2024-01-31", dt.datetime(2024, 1, 31)),
        (dt.datetime | None, "2024-01-31 09:30:00Z", dt.datetime(2024, 1, 31, 9, 30, tzinfo=dt.UTC)),
        (dt.datetime, "2024-01-31T09:30:00.000000007", pd.Timestamp(2024, 1, 31, 9, 30, nanosecond=7)),
        (dt.date, "2024-01-31", dt.date(2024, 1, 31)),
        (dt.time, "09:30", dt.time(9, 30)),
        (dt.timedelta, "-P1DT2H0M0.5S", -dt.timedelta(days=1, hours=2, seconds=0.5)),
    ],
)
def test_iso_times_are_parsed(declared, written, value):
    assert as_declared(declared, written) == value


class Person(vf.Vertex):
    born: dt.datetime = vf.column()
    day: int = 0


class NextDay(vf.Pregel[Person, int]):
    def compute(self, vertex, messages):
        vertex.day = (vertex.born + dt.timedelta(days=1)).day
        vertex.vote_to_halt()


def test_a_datetime_field_reads_a_column_of_text(tmp_path):
    def graph(born):
        (tmp_path / "people.csv").write_text(f"id,born\n1,{born}\n")
        return vf.from_edges([(1, 1)], vertices=tmp_path / "people.csv", workers=0)

    people = graph("2024-02-28T10:00")
    assert people.run(NextDay(), compile=False).to_pandas()["day"].tolist() == [29]
    assert people.vertices()["born"].tolist() == ["2024-02-28T10:00"]
    for other in "01/02/2024", "45293":
        with pytest.raises(vf.InputError, match=rf"'born'.*{other}.*ISO 8601.*to_datetime"):
            graph(other).run(NextDay(), compile=False)
