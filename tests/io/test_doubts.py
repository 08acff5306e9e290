"""Files and tables whose plainest reading is the wrong one."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import vertexflow as vf
from vertexflow import programs
from vertexflow.io import EdgeOptions, file_source, table_source


@pytest.mark.parametrize(
    ("header", "ends"),
    [
        ("from,to,source", (0, 1)),
        ("source,from,to", (1, 2)),
        ("node1,node2,source", (0, 1)),
        ("src,dst,target", (0, 1)),
        ("source,target,source_,source_id", (0, 1)),
        ("from_account,to_account,source", (0, 1)),
        ("day,ip_dst,ip_src", (2, 1)),
        ("src_port,dst_port,src,dst", (2, 3)),
        ("transaction_id,sender,receiver,amount", (1, 2)),
        ("user,target,stars", (0, 1)),
        ("payer,payee,from_date,to_date", None),
        ("client,server,src_port,dst_port", None),
        ("ip_src,ip_dst,src_bytes,dst_bytes", None),
        ("payer,source,payee", None),
        ("date,payer,payee", None),
        ("transaction_id,payer,payee", None),
    ],
)
def test_the_ends_are_a_pair(read_text, header, ends):
    written = header + "\n" + ",".join(map(str, range(header.count(",") + 1)))
    if ends:
        assert read_text(written).edges[0][:2] == ends
    else:
        with pytest.raises(vf.InputError, match="source= and target="):
            read_text(written)


@pytest.mark.parametrize(
    ("written", "options"),
    [
        ("Report,2024\npayer,payee\n10,20\n20,30\n", {}),
        ("Report,2024\nMonth:,March\npayer,payee\n10,20\n20,30\n", {"header": True}),
        ("Payments, March\npayer,payee\n10,20\n20,30\n", {"source": "payer", "target": "payee"}),
        ("From:,To:\nsource,target\n10,20\n20,30\n", {}),
        ("\ufeffsource,target\r\n10,20\r\n\ufeffSource,Target\r\n20,30\r\n", {}),
        ("\ufeff10,20\n\ufeff20,30\n", {}),
        ("u,v\n10,20\nu,v\n20,30\n", {}),
        ("#,payer,payee\n1,10,20\n2,20,30\n", {}),
        ('"V1" "V2"\n"1" 10 20\n"2" 20 30\n', {}),
        ("payer,payee\n-----,-----\n10,20\n20,30\n", {}),
        ("| payer | payee |\n|---|--:|\n| 10 | 20 |\n| 20 | 30 |\n", {}),
        ("10 -> 20\n20 -> 30\n", {}),
        ("source,target\n10,20\n#20,40\n20,30\n", {}),
        ("source,target\n10,20\n#N/A,40\n20,30\n", {"comment": "#"}),
    ],
)
def test_what_is_no_edge_stays_out(read_text, written, options):
    assert read_text(written, **options).edges == [(10, 20), (20, 30)]


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ("Payments, March\npayer,payee\n1,2\n2,3\n", "line 2.*below a title"),
        ("source,target\n1,2\n#N/A,3\n3,4\n", "line 3.*comment or a row"),
        ("1,2\n#REF!,3\n3,4\n", "line 2.*comment or a row"),
        ("ticket,source,target\n#101,1,2\n103,3,4\n", "line 2.*comment or a row"),
        ("source,target\na,b\n%,c\n", "line 3.*comment or a row"),
        ("gi|1,gi|2\ngi|2,gi|3\n", "separator="),
        ("0,0 0,1\n0,1 1,1\n", "separator="),
    ],
)
def test_a_doubt_is_an_error(read_text, written, message):
    with pytest.raises(vf.InputError, match=message):
        read_text(written)


def test_a_first_edge_of_words_is_not_taken_for_the_header(read_text):
    written = "payer,payee\nann,bob\n1,2\n2,3\n"
    with pytest.raises(vf.InputError, match="below a title"):
        read_text(written, header=True)
    assert read_text(written, source="payer", target="payee").edges == [("ann", "bob"), ("1", "2"), ("2", "3")]


def test_codes_and_lists_stay_text(read_text):
    found = read_text('src,dst,weight,pages,serial,phone,sign\n1,2,1.5,"3,10",123456789012345678901,+4712345678,+1\n')
    assert found.edges == [(1, 2, 1.5, "3,10", "123456789012345678901", "+4712345678", 1)]
    assert read_text('src,dst,weight,km\n1,2,"1,5","3,1"\n').edges == [(1, 2, 1.5, 3.1)]
    with pytest.raises(vf.InputError, match=r"line 60002.*kept as written"):
        read_text("src,dst,serial\n" + "1,2,3\n" * 60_000 + "1,2,123456789012345678901\n")


@pytest.mark.parametrize("form", ["csv", "parquet", "batches"])
def test_parts_are_matched_by_name(tmp_path, contents, form):
    parts = [pd.DataFrame({"payer": [1], "payee": [2]}), pd.DataFrame({"payee": [3], "payer": [2]})]
    if form == "batches":
        source = table_source(iter(parts), EdgeOptions())
    else:
        for number, part in enumerate(parts):
            getattr(part, f"to_{form}")(tmp_path / f"{number}.{form}", index=False)
        source = file_source(tmp_path, EdgeOptions())
    assert contents(source).edges == [(1, 2), (2, 3)]


def test_parquet_as_pandas_saves_it(tmp_path, contents):
    frame = pd.DataFrame({"u": [1, 2], "v": [2, 3], "n": [50, 60]})
    frame.set_index(["u", "v"]).to_parquet(tmp_path / "indexed.parquet")
    assert contents(file_source(tmp_path / "indexed.parquet", EdgeOptions())).edges == [(1, 2, 50), (2, 3, 60)]
    frame.set_axis(["source", "target", "n"], axis=1).to_parquet(tmp_path / "lake", partition_cols=["source"])
    assert contents(file_source(tmp_path / "lake", EdgeOptions())).edges == [(1, 2, 50), (2, 3, 60)]


def test_a_vertices_file(tmp_path, read_text):
    (tmp_path / "bare.csv").write_text("cy\nann\nbob\n")
    with pytest.raises(vf.InputError, match=r"bare.csv.*header with the name id"):
        read_text("source,target\nann,bob\n", vertices=tmp_path / "bare.csv")
    (tmp_path / "sizes.csv").write_text("id;size\n1;1,250\n")
    assert read_text("1;1\n", vertices=tmp_path / "sizes.csv", decimal=",").vertices == [{"id": 1, "size": 1.25}]


def test_ids_like_the_header_come_back_from_csv(tmp_path):
    graph = vf.from_edges([("a", "source"), ("source", "target")], workers=0)
    graph.write(tmp_path / "edges.csv")
    assert vf.read(tmp_path / "edges.csv", workers=0).edges().equals(graph.edges())


def test_other_formats(read_text):
    nested = read_text('{"source": 1, "target": 2, "on": {"day": "2020-01-01"}}\n', "edges.jsonl")
    assert nested.edges == [(1, 2, {"day": "2020-01-01"})]
    assert read_text("a b #c # a note\n", "edges.adjlist").edges == [("a", "b"), ("a", "#c")]


def test_the_ids_of_a_pandas_table():
    graph = vf.from_edges([(0, 1), (1, 2), (2, 3)], workers=0)
    grouped = pd.DataFrame({"n": [2, 3], "total": [20, 30]}, pd.Index([1, 2], name="source"))
    for table in (grouped, grouped.total, pd.Series({1: 20, 2: 30}, name="total")):
        assert graph.with_vertices(table).vertices().total.dropna().to_dict() == {1: 20, 2: 30}
    with pytest.raises(vf.InputError, match="no column to add"):
        graph.with_vertices(pd.Series([3, 2, 1, 0], name="rank"))
    assert graph.subgraph(pd.DataFrame({"id": [2, 3]})).vertices().index.tolist() == [2, 3]
    with pytest.raises(vf.InputError, match="named id"):
        graph.subgraph(pd.DataFrame({"person": [2, 3]}))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda graph: programs.pagerank(nx.path_graph(2)), "vf.from_networkx"),
        (lambda graph: programs.pagerank(graph, "0.8"), "damping must be a number"),
        (lambda graph: programs.pagerank(graph, personalization=[1]), "a dict"),
        (lambda graph: programs.pagerank(graph, personalization={1: "x"}), "finite values"),
        (lambda graph: vf.from_edges([(1, 2)], directed="no"), "True or False"),
        (lambda graph: vf.read("edges.csv", header=0), "True or False"),
        (lambda graph: vf.read("edges.csv", separator=1), "a string"),
        (lambda graph: vf.from_edges([(1, 2)], columns=3), "list of names"),
        (lambda graph: vf.from_edges(np.ma.masked_equal([[1, 2], [2, -1]], -1)), "id is missing"),
        (lambda graph: graph.write(None), "a path"),
        (lambda graph: graph.to_scipy(), "does not fit 64 bits"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(vf.Error, match=message):
        call(vf.from_edges([(1, 2, 2**62)] * 2, workers=0))
