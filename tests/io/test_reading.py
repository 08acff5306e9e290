"""Files, all the way to a graph."""

import csv
import gzip
import io
import random
import sys
from collections import Counter

import pytest

import vertexflow as vf
from vertexflow import cli, programs

# file, options, directed, vertices, edges: the publishers' counts
PUBLIC = [
    ("real/wiki-Vote.txt.gz", {}, True, 7115, 103689),
    ("real/email-Enron.txt.gz", {"directed": False}, False, 36692, 183831),
    ("real/ca-GrQc.txt", {"directed": False}, False, 5242, 14496),
    ("real/p2p-Gnutella31.txt", {}, True, 62586, 147892),
    ("real/soc-sign-bitcoinotc.csv", {}, True, 5881, 35592),
    ("real/rome99.gr", {}, True, 3353, 8870),
    ("real/ml-latest-small/ratings.csv", {"bipartite": True}, True, 9737, 100004),
    ("formats/GD01_b.mtx", {}, True, 18, 37),
    ("formats/LFAT5.mtx", {}, False, 14, 30),
    ("formats/karate.graph", {}, False, 34, 78),
    ("formats/tiny_03.graph", {}, False, 7, 11),
    ("formats/polblogs.graph", {}, False, 1490, 16715),
    ("formats/minimo.gr", {}, True, 6, 7),
    ("formats/football.graphml", {}, False, 115, 613),
    ("formats/Les Miserables.gexf", {}, False, 77, 254),
    ("formats/celegansneural.gml", {}, True, 297, 2359),
    ("formats/links.net", {}, True, 4, 7),
    ("formats/out.opsahl-powergrid", {}, False, 4941, 6594),
    ("formats/foodweb-baydry.konect", {}, True, 128, 2137),
    ("formats/roles.csv", {}, True, 6, 9),
    ("formats/roles7.csv", {}, True, 6, 9),
    ("formats/asoiaf-book1-edges.csv", {}, False, 187, 684),
    ("formats/giraph-tiny-graph.txt", {}, True, 5, 12),
    ("formats/example-directed.adjlist", {}, True, 10, 17),
    ("graphalytics/example-directed.e", {}, True, 10, 17),
    ("graphalytics/test-wcc-undirected.e", {}, False, 8, 7),
]


@pytest.fixture(params=[0, 2], ids=["here", "2-workers"])
def placed(request):
    if request.param:
        request.getfixturevalue("warm")
    return {"workers": request.param, "threads": 2}


@pytest.fixture
def read(tmp_path, placed):
    def read(written, name="edges.txt", **options):
        (tmp_path / name).write_bytes(written.encode() if isinstance(written, str) else written)
        return vf.read(tmp_path / name, **options, **placed)

    return read


def rows(graph):
    return list(graph.edges().itertuples(index=False, name=None))


@pytest.mark.parametrize(("name", "options", "directed", "vertices", "edges"), PUBLIC)
def test_public_files(shared_data, placed, name, options, directed, vertices, edges):
    graph = vf.read(shared_data / name, **options, **placed)
    assert (graph.directed, graph.num_vertices, graph.num_edges) == (directed, vertices, edges)


def test_every_graphalytics_graph_has_the_lines_of_its_files(shared_data, placed):
    paths = sorted(shared_data.glob("graphalytics/*.e"))
    assert paths
    for path in paths:
        graph = vf.read(path, **placed)
        assert graph.vertices().index.tolist() == sorted(map(int, path.with_suffix(".v").read_text().split()))
        assert graph.num_edges == len(path.read_text().strip().splitlines())


def test_gephi_vertices(shared_data, placed):
    edges, nodes = (shared_data / f"formats/asoiaf-book1-{part}.csv" for part in ("edges", "nodes"))
    labels = vf.read(edges, vertices=nodes, **placed).vertices()["Label"]
    assert (len(labels), labels["Jon-Snow"]) == (187, "Jon Snow")
    assert vf.read(edges, **placed).with_vertices(nodes).vertices()["Label"].equals(labels)


@pytest.mark.parametrize(
    "edges",
    [
        [("007", "7"), ("NA", "é")],
        [(-2, -1), (0, 2**61 - 1)],
        [(2**53, 2**53 + 1, 0.5)],
        [(-(2**63), -1)],
        [(2**64 - 1, 0)],
        [(10, 10**12)],
        [("doc#1", "doc#2"), ("doc#2", "doc#3")],
        [("-1", str(2**64 - 1))],
        [("-1", "5"), *[("3", "4")] * 20, ("6", str(2**63))],
    ],
    ids=lambda edges: str(edges[0]),
)
def test_ids_come_back_as_written(read, edges):
    graph = read("".join(" ".join(map(str, edge)) + "\n" for edge in edges))
    assert rows(graph) == edges
    assert graph.vertices().index.tolist() == sorted({end for edge in edges for end in edge[:2]})


def test_typed_ids_do_not_turn_into_text():
    with pytest.raises(vf.InputError, match="no 64-bit type"):
        vf.from_edges([(-1, 2**64 - 1)], workers=0)


@pytest.mark.parametrize(
    ("written", "name", "options", "message"),
    [
        (gzip.compress(b"".join(b"%d %d\n" % (i, i * i) for i in range(99_000)))[:-900], "cut.gz", {}, "cut.gz"),
        (b"", "empty.csv", {}, "empty.csv"),
        (random.Random(0).randbytes(4000), "noise.txt", {}, "noise.txt"),
        ("source,target\n1,2\n3,\n", "null.csv", {}, "null.csv, line 3, column 2"),
        ("1 2\n2 3\n4\n", "short.txt", {}, "short.txt, line 3, column 2"),
        ("1 2\n2 9\n", "stranger.txt", {"vertices": [1, 2]}, "the end 9"),
        ("p sp 3000000000 1\na 1 2 1\n", "huge.gr", {}, "huge.gr.*limit is 2,147,483,646"),
        ("1 2\n" * 99_000 + "3 " + "4" * 9_000_000, "long.txt", {}, "long.txt"),
    ],
    ids=lambda value: value if isinstance(value, str) and "." in value else "",
)
def test_faults_are_named(read, written, name, options, message):
    with pytest.raises(vf.InputError, match=message):
        read(written, name, **options)


def test_a_nan_weight_names_its_edge(read):
    with pytest.raises(vf.Error, match="from 2 to 3"):
        programs.shortest_paths(read("1 2 0.5\n2 3 NaN\n"), 1)


def test_ids_are_printed_in_any_locale(tmp_path, monkeypatch):
    (tmp_path / "edges.csv").write_bytes("source,target\nZoë,北京\n".encode())
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), encoding="ascii"))
    assert cli.main(["run", "pagerank", str(tmp_path / "edges.csv"), "--workers", "0"]) == 0
    assert [row[0] for row in csv.reader(sys.stdout.buffer.getvalue().decode().splitlines())] == ["id", "Zoë", "北京"]


IDS = [
    [*range(-3, 9)],
    [-(2**63), -1, 0, 2**31, 2**53, 2**53 + 1, 2**63 - 1],
    [0, 1, 2, 2**63, 2**64 - 1],
    [*range(12), "007"],
    [*range(-2, 12), 2**63],
    ["7", "007", "7.0", "+7", "-0", "1e3", "0x7", "NA", "nan", "null", "true", str(2**64)],
    ["é", "e", "E", "北京", "a b", "a,b", "a;b", 'say "x"', "it's", "=1+1", "x#y", "two\nlines", "🙂"],
]


@pytest.mark.parametrize("seed", range(3 * len(IDS)))
def test_the_graph_is_what_the_files_say(tmp_path, here_and_on_actors, seed):
    """Ids, loops, repeats, mirror images and isolated vertices, however the rows fall among files and workers."""
    rng, pool, directed = random.Random(seed), IDS[seed % len(IDS)], seed % 2 == 0
    edges = [(rng.choice(pool[1:]), rng.choice(pool[1:]), rng.randint(1, 2)) for _ in range(rng.randrange(1, 150))]
    parts, separator = rng.randint(1, 4), rng.choice(",;\t")
    files = {f"edges/{i}.csv": [("source", "target", "weight"), *edges[i::parts]] for i in range(parts)}
    (tmp_path / "edges").mkdir()
    for name, lines in {**files, "ids.csv": [("id", "n"), *zip(pool, range(99), strict=False)]}.items():
        with open(tmp_path / name, "w", newline="", encoding="utf-8") as file:
            csv.writer(file, delimiter=separator, lineterminator=rng.choice(["\n", "\r\n"])).writerows(lines)
    graph = vf.read(tmp_path / "edges", vertices=tmp_path / "ids.csv", directed=directed, **here_and_on_actors)

    integers = all(isinstance(id, int) for id in pool) and (min(pool) >= 0 or max(pool) < 2**63)
    kind = int if integers else str
    listed = Counter((kind(a), kind(b), weight) for a, b, weight in edges)
    if not directed:
        listed = Counter({(*sorted([a, b]), w): max(k, listed[b, a, w]) for (a, b, w), k in listed.items()})
    assert rows(graph) == sorted(listed.elements())
    assert list(graph.vertices()["n"].items()) == sorted((kind(id), n) for n, id in enumerate(pool))

    graph.write(tmp_path / "again.csv")
    graph.vertex_rows.write(tmp_path / "listed.csv")
    again = vf.read(tmp_path / "again.csv", vertices=tmp_path / "listed.csv", directed=directed, **here_and_on_actors)
    assert rows(again) == rows(graph)
