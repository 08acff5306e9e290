import csv
import gzip
import io
import random

import pytest

from vertexflow.errors import InputError
from vertexflow.io import EdgeOptions, file_source
from vertexflow.io.inputs import text

NAMED = [("Ann Lee", "bob", 1.5), ("bob", "Zoë", 2)]
NUMBERED = [(1, 2, 0.5), (2, 30, 4)]


@pytest.mark.parametrize(
    "written",
    [
        "source,target,weight\nAnn Lee,bob,1.5\nbob,Zoë,2",
        "\ufeffSOURCE,Target,Weight\r\nAnn Lee,bob,1.5\r\nbob,Zoë,2\r\n",
        "src|dst|weight\rAnn Lee|bob|1.5\rbob|Zoë|2\r",
        "sep=;\nfrom;to;weight\nAnn Lee;bob;1,5\nbob;Zoë;2\n",
        'Payments, 2024,,\n,,\nsource, target, weight,\n "Ann Lee" , bob, 1.5,\n,,,\n\nbob,Zoë,2,\n',
        "weight\ttarget\tsource\n1.5\tbob\tAnn Lee\n# later\n2\tZoë\tbob\n",
        ",source,target,weight\n0,Ann Lee,bob,1.5\n1,bob,Zoë,2\n",
        "payer,payee,weight\nAnn Lee,bob,1.5\npayer,payee,weight\nbob,Zoë,2\n",
        "\ufeffAnn Lee,bob,1.5\nbob,Zoë,2\n",
        '"Ann Lee"  bob 1.5\nbob\tZoë 2\n',
    ],
)
def test_ways_to_write_one_named_graph(read_text, written):
    found = read_text(written)
    assert (found.names, found.edges) == (["source", "target", "weight"], NAMED)


@pytest.mark.parametrize(
    "written",
    [
        "1 2 0.5\n2 30 4\n",
        "  1   2  0.5 \n\n\t\n% note\n#9 9 9\n2 30\t4",
        "1 2\t0.5\n2 30\t4\n",
        "1 2 0,5\n2 30 4,0\n",
        "My own edge list\n1 2 0.5\n2 30 4\n",
        "# target source weight\n2 1 0.5\n30 2 4\n",
        "1,2,0.5,\n2,30,4,\n",
        "u v weight\n1 2 0.5\n2 30 4\n",
        "1 2 {'weight': 0.5}\n2 30 {'weight': 4}\n",
    ],
)
def test_ways_to_write_one_numbered_graph(read_text, written):
    found = read_text(written)
    assert (found.names, found.edges) == (["source", "target", "weight"], NUMBERED)


@pytest.mark.parametrize(
    "edges",
    [
        [("007", "NA"), ("7", "é")],
        [(-1, -2), (0, 2**61 - 1)],
        [(9007199254740992, 9007199254740993, 0.5)],
        [(-(2**63), -1)],
        [(2**64 - 1, 0)],
        [(str(2**64), "-0")],
        [("+7", "0x10")],
        [("1.0", "1e3"), ("1e3", "1e-3a")],
        [("doc#1", "doc#2"), ("doc#2", "doc#3")],
        [("p", "q")],
        [("v1", "v2"), ("v3", "v4")],
    ],
)
def test_ids_come_back_as_written(read_text, edges):
    assert read_text("".join(" ".join(map(str, edge)) + "\n" for edge in edges)).edges == edges


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ("1 2\n3\n4 5\n", "line 2, column 2"),
        ("3\n1 2\n4 5\n", "line 1, column 2"),
        (",5\n1,2\n2,3\n", "line 1, column 1"),
        ("ash\nelm fir\nfir oak\n", "line 1, column 2"),
        ("source,target\r\n\r\n# note\r\na,b\r\nc,\r\n", r"line 5, column 2 \(target\): the id is missing"),
        ("1 2 3\n2 3 heavy\n", "line 2, column 3.*columns="),
        ("payer,payee\nann,bob\n", "header=True"),
        ("id,payer,payee\n1,ann,bob\n", "source= and target="),
        ("source,target\n#go,#rust\nann,bob\n", 'line 2.*comment=""'),
        ("#go,#rust\nann,bob\nbob,cy\n", 'line 1.*comment=""'),
        ('source,target\na,b\n"c,d\ne,f\n', "line 3: a quote is never closed"),
        ("source;target;weight\na;b;1,250\n", "line 2.*decimal="),
        ("Source,Target,Type\na,b,Directed\nb,c,Undirected\n", "one direction.*directed="),
        ("source,target,x,x\na,b,1,2\n", "two columns named 'x'"),
        ("source,target\na,é\n".encode("cp1252"), "line 2 is not UTF-8"),
        ("1 2\n".encode("utf-16"), "not UTF-8"),
        (bytes(range(256)), "not UTF-8"),
        ("", "is empty"),
    ],
)
def test_faults_and_doubts_are_named(read_text, written, message):
    with pytest.raises(InputError, match=f"edges.txt.*{message}"):
        read_text(written)


@pytest.mark.parametrize(
    ("written", "options", "edges"),
    [
        ("oak,yew\nash,elm\n", {"header": False}, [("oak", "yew"), ("ash", "elm")]),
        ("payer,payee\nash,elm\n", {"header": True}, [("ash", "elm")]),
        ("payer,payee\nash,elm\n", {"source": "payee", "target": "payer"}, [("elm", "ash")]),
        ("x 1 2\ny 2 3\n", {"columns": ["kind", "src", "dst"]}, [(1, 2, "x"), (2, 3, "y")]),
        ("9 1 2\n", {"source": 1, "target": 2}, [(1, 2, 9)]),
        ("src,dst,weight,km\n1,2,3,4\n", {"weight": "km"}, [(1, 2, 4, 3)]),
        ("src,dst\n#go,#rust\n", {"comment": ""}, [("#go", "#rust")]),
        ("src,dst\n#go,#rust\n", {"comment": "#"}, []),
        ("1:2\n", {"separator": ":"}, [(1, 2)]),
        ("1;2;1,250\n", {"decimal": ","}, [(1, 2, 1.25)]),
    ],
)
def test_options_settle_doubts(read_text, written, options, edges):
    assert read_text(written, **options).edges == edges


def test_other_columns_keep_their_meaning(read_text):
    found = read_text("src,dst,zip,open,weight\n1,2,02134,true,NA\n2,3,10001,False,2\n")
    assert found.edges == [(1, 2, None, "02134", True), (2, 3, 2, "10001", False)]


@pytest.mark.parametrize("name", ["edges.txt", "edges.txt.gz"])
def test_a_late_fault_has_its_line(tmp_path, monkeypatch, name):
    monkeypatch.setattr(text, "SEGMENT_BYTES", 50_000)
    data = b"src,dst,age\r\n" + b"1000,2000,30\r\n" * 30_000 + b"1,2,old\r\n"
    (tmp_path / name).write_bytes(gzip.compress(data) if name.endswith("gz") else data)
    with pytest.raises(InputError, match=r"line 30002, column 3 \(age\): 'old' is not a number"):
        [list(share.edges()) for share in file_source(tmp_path / name, EdgeOptions()).split(3)]


@pytest.mark.parametrize("seed", range(8))
def test_quoted_line_breaks_survive_any_cut(read_text, monkeypatch, seed):
    monkeypatch.setattr(text, "SEGMENT_BYTES", 97)
    monkeypatch.setattr(text, "ROW_BYTES", 200)
    draw = random.Random(seed)
    pieces = ["\n", "\r\n", '"', ",", "a", " ", "\n#", "\nx,y,z\n"]
    edges = [(f"v{i}", f"v{i + 1}", "n" + "".join(draw.choices(pieces, k=5)) + "n") for i in range(60)]
    written = io.StringIO()
    csv.writer(written, quoting=seed % 2).writerows([("source", "target", "note"), *edges])
    assert read_text(written.getvalue()).edges == edges
