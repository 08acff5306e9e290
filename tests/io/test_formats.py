"""Formats that hold a whole graph are read whole, or refused by name."""

import io
import json

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse

import vertexflow as vf
from vertexflow import cli


@pytest.fixture
def read(tmp_path):
    def read(written, name="graph", **options):
        (tmp_path / name).write_bytes(written.encode() if isinstance(written, str) else written)
        return vf.read(tmp_path / name, workers=0, **options)

    return read


def rows(graph):
    return list(graph.edges().itertuples(index=False, name=None))


def graphml(body, keys=""):
    return f'<graphml xmlns="http://graphml.graphdrawing.org/xmlns">{keys}{body}</graphml>'


def gexf(body, default="directed"):
    return f'<gexf xmlns="http://gexf.net/1.3" version="1.3"><graph defaultedgetype="{default}">{body}</graph></gexf>'


NODES = '<node id="a"/><node id="b"/><node id="c"/>'


@pytest.mark.parametrize("group", ["", 'yfiles.foldertype="group"', 'yfiles.foldertype="folder"'])
def test_nested_graphml_is_flattened(read, group):
    inner = '<graph><node id="b"><graph><node id="c"/></graph></node><edge source="b" target="c"/></graph>'
    outer = f'<node id="a" {group}>{inner}</node><edge source="a" target="c"/>'
    graph = read(graphml(f'<graph edgedefault="directed">{outer}</graph>'))
    assert (graph.directed, rows(graph)) == (True, [("a", "c"), ("b", "c")])
    assert graph.vertices()["parent"].dropna().to_dict() == {"b": "a", "c": "b"}


@pytest.mark.parametrize(("domain", "on_nodes"), [('for="all"', True), ("", True), ('for="edge"', False)])
def test_graphml_defaults(read, domain, on_nodes):
    key = f'<key id="w" {domain} attr.name="weight" attr.type="double"><default>2.5</default></key>'
    edges = '<edge source="a" target="b"/><edge source="b" target="c"><data key="w">7</data></edge>'
    graph = read(graphml(f'<graph edgedefault="directed">{NODES}{edges}</graph>', key))
    assert rows(graph) == [("a", "b", 2.5), ("b", "c", 7)]
    assert graph.vertices().to_dict("list") == ({"weight": [2.5] * 3} if on_nodes else {})


def test_gexf_defaults_and_nested_edges(read):
    declared = "".join(
        f'<attributes class="{of}"><attribute id="0" title="n" type="integer"><default>{n}</default></attribute>'
        "</attributes>"
        for of, n in (("node", 3), ("edge", 4))
    )
    own = '<attvalues><attvalue for="0" value="9"/></attvalues>'
    inner = '<nodes><node id="b"/><node id="c"/></nodes><edges><edge source="b" target="c"/></edges>'
    edges = f'<edges><edge source="a" target="b" weight="2">{own}</edge></edges>'
    graph = read(gexf(f'{declared}<nodes><node id="a">{own}{inner}</node></nodes>{edges}'))
    assert graph.edges()[["source", "target", "weight", "n"]].values.tolist() == [["a", "b", 2, 9], ["b", "c", 1, 4]]
    assert graph.vertices()["n"].to_dict() == {"a": 9, "b": 3, "c": 3}


MIXED = {
    "graphml": graphml(
        f'<graph edgedefault="undirected">{NODES}'
        '<edge source="a" target="b" directed="true"/><edge source="b" target="c"/></graph>'
    ),
    "gexf": gexf(
        f'<nodes>{NODES}</nodes><edges><edge source="a" target="b" type="directed"/>'
        '<edge source="b" target="c" type="undirected"/></edges>',
        "mixed",
    ),
    "pajek": "*Vertices 3\n1 a\n2 b\n3 c\n*Arcs\n1 2\n*Edges\n2 3\n",
}


@pytest.mark.parametrize("format", MIXED)
def test_an_undirected_edge_among_directed_ones_goes_both_ways(read, format):
    assert rows(read(MIXED[format])) == [("a", "b"), ("b", "c"), ("c", "b")]
    assert rows(read(MIXED[format], directed=False)) == [("a", "b"), ("b", "c")]


def test_a_mixed_gexf_edge_without_a_type_asks(read):
    written = gexf(f'<nodes>{NODES}</nodes><edges><edge source="b" target="a"/></edges>', "mixed")
    with pytest.raises(vf.InputError, match="directed="):
        read(written)
    assert rows(read(written, directed=True)) == [("b", "a")]


@pytest.mark.parametrize("other", ["Directed", "Mixed", ""])
def test_gephi_edges_of_several_types_ask(read, other):
    written = f"Source,Target,Type\na,b,{other}\nb,c,Undirected\nc,c,Undirected\n"
    with pytest.raises(vf.InputError, match=r"directed=True.*directed=False"):
        read(written)
    assert rows(read(written, directed=True)) == [("a", "b"), ("b", "c"), ("c", "b"), ("c", "c")]
    assert rows(read(written, directed=False)) == [("a", "b"), ("b", "c"), ("c", "c")]


def test_a_type_column_of_other_words_stays(read):
    assert rows(read("source,target,type\na,b,mixed\nb,c,pure\n")) == [("a", "b", "mixed"), ("b", "c", "pure")]


def test_edges_that_share_an_xml_id_stay(read):
    edges = '<edge id="e" source="a" target="b"/>' * 2
    assert read(graphml(f'<graph edgedefault="directed">{NODES}{edges}</graph>')).num_edges == 2
    assert read(gexf(f"<nodes>{NODES}</nodes><edges>{edges}</edges>")).num_edges == 2


def test_pajek_keeps_what_its_lines_say(read):
    vertices = '*Vertices 3 1\n1 "Ann Lee" 0.1 0.2 0.3\n2 O\'Neil box ic Red\n'
    graph = read(f'{vertices}*Arcs :1 "likes"\n1 2 2.5\n*Arcs :2 "owes"\n1 3 c Blue\n').to_networkx()
    assert dict(graph.nodes) == {
        "Ann Lee": {"x": 0.1, "y": 0.2, "z": 0.3, "mode": 1},
        "O'Neil": {"shape": "box", "ic": "Red", "mode": 2},
        "3": {"mode": 2},
    }
    assert graph["Ann Lee"] == {
        "O'Neil": {"weight": 2.5, "relation": "likes"},
        "3": {"weight": 1, "c": "Blue", "relation": "owes"},
    }


@pytest.mark.parametrize("format", ["graphml", "gexf", "pajek"])
def test_a_file_in_which_networkx_spelled_two_ids_alike_is_refused(tmp_path, format):
    getattr(nx, f"write_{format}")(nx.DiGraph([(1, "1")]), tmp_path / "graph")
    with pytest.raises(vf.InputError, match=r"have the (id|label) '1'"):
        vf.read(tmp_path / "graph", workers=0)


SQUARE = np.array([[0, 2, 0], [3, 4, 0], [0, 0, 0]])


@pytest.mark.parametrize("layout", [np.array, scipy.sparse.coo_array])
@pytest.mark.parametrize("matrix", [SQUARE, SQUARE / 4, SQUARE + SQUARE.T, SQUARE - SQUARE.T, SQUARE[:2]])
@pytest.mark.parametrize("directed", [None, True])
def test_matrix_market_as_scipy_writes_it(read, matrix, layout, directed):
    scipy.io.mmwrite(written := io.BytesIO(), layout(matrix))
    graph = read(written.getvalue(), directed=directed)
    assert graph.directed == (directed or not np.array_equal(matrix, matrix.T))
    assert graph.bipartite == (len(matrix) == 2)
    found = graph.to_scipy().toarray()
    assert np.array_equal(found[:2, 2:] if graph.bipartite else found, matrix)
    assert graph.vertices().index.get_level_values("id").min() == 1


@pytest.mark.parametrize(
    ("written", "vertices", "edges"),
    [
        ("p edge 3 1\nn 1 5\ne 1 2\nn 3 7\n", {"weight": [5, 1, 7]}, [(1, 2)]),
        ("p max 2 1\nn 1 s\nn 2 t\na 1 2 9\n", {"terminal": ["s", "t"]}, [(1, 2, 9)]),
        ("c x\np min 3 1\nn 1 4\nn 3 -4\na 1 3 0 8 2\n", {"supply": [4, 0, -4]}, [(1, 3, 0, 8, 2)]),
        ("p asn 2 1\r\nn 1\r\na 1 2 3\r\n", {"is_source": [True, False]}, [(1, 2, 3)]),
    ],
)
def test_dimacs_vertex_lines(read, written, vertices, edges):
    graph = read(written)
    assert (graph.vertices().to_dict("list"), rows(graph)) == (vertices, edges)


@pytest.mark.parametrize("kind", [nx.Graph, nx.DiGraph, nx.MultiGraph, nx.MultiDiGraph])
@pytest.mark.parametrize(("indent", "edges"), [(None, "edges"), (1, "links")])
def test_node_link_json(read, kind, indent, edges):
    twin = kind([(1, "1", {"weight": 2.0}), (1, "1", {"weight": 2.0}), ("1", (0, 1), {"weight": 3.0})])
    twin.add_nodes_from([("alone", {"tag": 7}), (1, {"tag": "seven"})])
    graph = read(json.dumps(nx.node_link_data(twin, edges=edges), indent=indent), "graph.json")
    assert type(graph.to_networkx()) is kind and nx.utils.graphs_equal(graph.to_networkx(), twin)


def test_node_link_json_with_other_names_for_the_ends(read):
    written = '{"nodes": [{"name": "a"}, {"name": "b"}], "links": [{"from": 1, "to": 0}]}'
    with pytest.raises(vf.InputError, match="source= and target="):
        read(written)
    graph = read(written, source="from", target="to", directed=True)
    assert (rows(graph), graph.vertices()["name"].tolist()) == ([(1, 0)], ["a", "b"])


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize(
    "value",
    [
        [["007", "7", 2], ["7", "x", 3]],
        [{"weight": 2, "dst": "7", "src": "007"}, {"src": "7", "dst": "x", "weight": 3}],
        {"edges": [["007", "7", 2], ["7", "x", 3]]},
    ],
)
def test_a_json_array_of_edges(read, value, indent):
    assert rows(read(json.dumps(value, indent=indent))) == [("007", "7", 2), ("7", "x", 3)]
    assert read(json.dumps(value), bipartite=True).num_vertices == 4


@pytest.mark.parametrize(
    ("written", "message"),
    [
        (graphml(f"<graph>{NODES}</graph>" * 2), "2 graphs"),
        (graphml('<graph><node id="a"><graph><hyperedge/></graph></node></graph>'), "hyperedge"),
        ("*Network a\n*Vertices 2\n*Arcs\n1 2\n*Network b\n*Vertices 2\n*Arcs\n2 1\n", "second network"),
        ("*Vertices 2\n*Arcslist\n1 2\n", "arcslist"),
        ("*Vertices 2\n*Arcs\n1 3\n", "'1 3' does not join"),
        ("%%MatrixMarket matrix array complex general\n1 1\n1 2\n", "Complex"),
        ("%%MatrixMarket matrix array real general\n1 1\nx\n", "not a valid"),
        ("%%MatrixMarket matrix array real general\n99999 99999\n1\n", "announces"),
        ("%%MatrixMarket matrix array integer general\n1 1\n1.5\n", "not a valid"),
        ("digraph G {}", "DOT"),
        ("[[1.5, 2]]", "whole number"),
        ("p edge 2 1\nn 3 5\ne 1 2\n", "'n 3 5'"),
        ('{"nodes": [{"id": "a"}], "links": [{"source": 0, "target": "a"}]}', "the end 0"),
        ('{"nodes": [{"id": "a"}, {"id": "a"}], "links": []}', "same id"),
        ('{\n"graph": {}\n}', "array of edges"),
        ("[1, 2]\n[2, 3]\n", "not valid JSON"),
        ('[[1, 2], ["a", 3]]', "one type"),
        ("digraph {\n a -> b\n}\n", "DOT"),
        ('// made by hand\n/* x */ strict graph "my graph"\n{\n a -- b\n}\n', "DOT"),
        ("# dump\n<http://e/a> <http://e/p> <http://e/b> .\n", "N-Triples"),
        ('_:a <http://e/p> "two words"@en .\n', "N-Triples"),
        ("@prefix e: <http://e/> .\ne:a e:p e:b .\n", "Turtle"),
        ("<NUMBER OF ZONES> 2\n<END OF METADATA>\n~\tinit_node\tterm_node\t;\n\t1\t2\t;\n", "TNTP"),
        ("nodedef>name VARCHAR\na\nedgedef>node1 VARCHAR,node2 VARCHAR\na,a\n", "GDF"),
        (b"PK\x03\x04\0\0", "ZIP"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_would_be_lost_is_refused_by_name(read, written, message):
    with pytest.raises(vf.InputError, match=f"graph.*{message}"):
        read(written)


ACCENTED = {
    "edges.csv": "source,target\nZoë,€\n",
    "edges.jsonl": '{"source": "Zoë", "target": "€"}\n',
    "edges.json": '[["Zoë", "€"]]',
    "edges.adjlist": "Zoë €\n",
    "edges.net": "*Vertices 2\n1 Zoë\n2 €\n*Arcs\n1 2\n",
}


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
@pytest.mark.parametrize("name", ACCENTED)
def test_the_encoding_that_the_error_advises(read, name, encoding):
    written = ACCENTED[name].encode(encoding)
    with pytest.raises(vf.InputError, match=f'encoding="{encoding}"'):
        read(written, name)
    assert rows(read(written, name, encoding=encoding)) == [("Zoë", "€")]


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_xml_is_decoded_once(read, encoding):
    written = f'<?xml version="1.0" encoding="{encoding}"?>' + graphml('<graph><node id="Zoë"/></graph>')
    assert read(written.encode(encoding), encoding=encoding).vertices().index.tolist() == ["Zoë"]


def test_a_long_decoded_file_is_read_once_in_any_number_of_shares(read_text):
    edges = [(f"é{i}", f"🙂{i}") for i in range(40_000)]
    written = "source\ttarget\r\n" + "".join(f"{a}\t{b}\r\n" for a, b in edges)
    assert read_text(written.encode("utf-16"), encoding="utf-16").edges == edges


@pytest.mark.parametrize(("encoding", "message"), [("ascii", "not ascii text"), ("hex", "not the name"), (8, "string")])
def test_a_wrong_encoding(read, encoding, message):
    with pytest.raises(vf.InputError, match=message):
        read("source,target\né,b\n", encoding=encoding)


def test_the_encoding_holds_for_the_vertices_too(tmp_path, read):
    (tmp_path / "vertices.csv").write_bytes("id,city\nZoë,Köln\n€,Liège\n".encode("utf-16"))
    options = {"vertices": tmp_path / "vertices.csv", "encoding": "utf-16"}
    for graph in read(ACCENTED["edges.csv"].encode("utf-16"), **options), vf.from_edges([], workers=0, **options):
        assert graph.vertices()["city"].to_dict() == {"Zoë": "Köln", "€": "Liège"}


def test_the_encoding_holds_for_the_vertices_of_a_matrix(tmp_path, read):
    (tmp_path / "vertices.csv").write_bytes("id,city\nZoë,Köln\nAl,Liège\nBo,Århus\n".encode("latin-1"))
    options = {"vertices": tmp_path / "vertices.csv", "encoding": "latin-1"}
    matrix = pd.DataFrame(np.eye(3, k=1), index=["Zoë", "Al", "Bo"], columns=["Zoë", "Al", "Bo"])
    for graph in read(matrix.to_csv().encode("latin-1"), **options), vf.from_edges(matrix, workers=0, **options):
        assert graph.vertices()["city"].to_dict() == {"Zoë": "Köln", "Al": "Liège", "Bo": "Århus"}


def test_the_encoding_on_the_command_line(tmp_path, capsys):
    (tmp_path / "edges.csv").write_bytes(ACCENTED["edges.csv"].encode("utf-16"))
    assert cli.main(["info", str(tmp_path / "edges.csv"), "--encoding", "utf-16"]) == 0
    assert capsys.readouterr().out.split()[:4] == ["vertices", "2", "edges", "1"]
