import networkx as nx
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import vertexflow as vf
from tests.graphs import column, load, messy
from vertexflow import programs


def rows(graph):
    return list(graph.edges().itertuples(index=False, name=None))


@pytest.mark.parametrize(
    "ids",
    [
        [-2, -1, 0, 2**61 - 1],
        [9007199254740992, 9007199254740993],
        [-(2**63), -1, 2**63 - 1],
        np.array([0, 2**64 - 1], np.uint64),
        [10, 10**12],
        ["007", "7", "NA", "é"],
    ],
    ids=str,
)
def test_ids_come_back_as_they_went_in(here_and_on_actors, ids):
    graph = vf.from_edges(pd.DataFrame({"source": ids[:-1], "target": ids[1:], "weight": 0.5}), **here_and_on_actors)
    ids = [id.item() if isinstance(id, np.generic) else id for id in ids]
    frame = programs.shortest_paths(graph, ids[0], parents=True).to_pandas()
    assert list(frame.index) == ids and list(frame["parent"][1:]) == ids[:-1]
    assert list(frame["distance"]) == [step / 2 for step in range(len(ids))]


def test_workers_agree_that_a_column_is_text(warm, tmp_path):
    (tmp_path / "edges.txt").write_text("".join(f"{i} {i + 1}\n" for i in range(50_000)) + "007 7\n")
    graph = vf.read(tmp_path / "edges.txt", workers=3, threads=1)
    assert graph.num_vertices == 50_002 and column(programs.bfs(graph, "007", max_depth=2))["8"] == 2


def test_any_hashable_is_an_id(here_and_on_actors):
    twin = nx.grid_2d_graph(3, 3)
    graph = vf.from_networkx(twin, **here_and_on_actors)
    assert column(programs.bfs(graph, (1, 1))) == nx.single_source_shortest_path_length(twin, (1, 1))
    assert set(column(programs.connected_components(graph)).values()) == {(0, 0)}


def test_two_id_spaces(here_and_on_actors):
    graph = vf.from_edges([(1, 1), (1, 2), (3, 2)], bipartite=True, directed=False, **here_and_on_actors)
    assert column(programs.bfs(graph, (1, 1))) == {(1, 1): 0, (0, 1): 1, (1, 2): 2, (0, 3): 3}
    with pytest.raises(vf.InputError, match="both sides"):
        programs.bfs(graph, 1)
    mixed = vf.from_edges([(1, "x"), (2, "x")], bipartite=True, **here_and_on_actors)
    assert column(programs.connected_components(mixed)) == dict.fromkeys([(0, 1), (0, 2), (1, "x")], (0, 1))


@pytest.mark.parametrize("edges", [[], [(1, 2)]])
def test_every_listed_vertex_has_a_row(here_and_on_actors, edges):
    graph = vf.from_edges(edges, vertices=[1, 2, 3], **here_and_on_actors)
    assert column(programs.connected_components(graph)) == {1: 1, 2: 2 - len(edges), 3: 3}


def test_an_empty_graph(here_and_on_actors):
    result = programs.pagerank(vf.from_networkx(nx.Graph(), **here_and_on_actors))
    assert result.converged and result.to_pandas().empty and result.top(3).empty


def test_a_wrong_list_of_vertices_is_named(here_and_on_actors):
    with pytest.raises(vf.InputError, match="the end 9"):
        vf.from_edges([(2, 9)], vertices=[1, 2], **here_and_on_actors)
    with pytest.raises(vf.InputError, match="2 is listed more than once"):
        vf.from_edges([(2, 1)], vertices=[2, 1, 2], **here_and_on_actors)


REPEATS = [(1, 2, 200), (2, 1, 200), (2, 1, 200), (1, 2, 3), (3, 3, 1), (3, 3, 1)]


@pytest.mark.parametrize(
    ("directed", "duplicates", "expected"),
    [
        (False, None, [(1, 2, 3), (1, 2, 200), (1, 2, 200), (3, 3, 1), (3, 3, 1)]),
        (False, "keep", [(1, 2, 3), *[(1, 2, 200)] * 3, (3, 3, 1), (3, 3, 1)]),
        (False, "sum", [(1, 2, 603), (3, 3, 2)]),
        (False, "min", [(1, 2, 3), (3, 3, 1)]),
        (True, None, sorted(REPEATS)),
        (True, "max", [(1, 2, 200), (2, 1, 200), (3, 3, 1)]),
    ],
)
def test_repeated_pairs(here_and_on_actors, directed, duplicates, expected):
    graph = vf.from_edges(REPEATS, directed=directed, duplicates=duplicates, **here_and_on_actors)
    assert rows(graph) == expected and graph.num_edges == len(expected)


def test_a_row_longer_than_a_block(here_and_on_actors):
    leaves = np.random.default_rng(0).permutation(100_000) + 1
    hub = np.zeros_like(leaves)
    both_ways = {"source": np.r_[hub, leaves], "target": np.r_[leaves, hub], "weight": np.r_[leaves, leaves] / 3}
    edges = vf.from_edges(both_ways, directed=False, **here_and_on_actors).edges()
    assert list(edges["target"]) == list(range(1, 100_001)) and (edges["weight"] == edges["target"] / 3).all()


def test_weights_that_cannot_be_read_are_explained(here_and_on_actors, compile):
    def distances(**columns):
        graph = vf.from_edges({"source": ["a", "b"], "target": ["b", "c"], **columns}, **here_and_on_actors)
        return column(programs.shortest_paths(graph, "a", compile=compile))

    assert distances() == {"a": 0, "b": 1, "c": 2}
    with pytest.raises(vf.InputError, match="from 'b' to 'c' has a missing or NaN weight"):
        distances(weight=[1, np.nan])
    with pytest.raises(vf.InputError, match="'toll', 'year'"):
        distances(toll=[1, 2], year=[3, 4])


class ByParity(vf.Partitioner):
    def place_vertices(self, graph):
        return np.arange(graph.num_vertices) % 2


def test_a_users_partitioner(warm):
    graph = load(messy(), workers=3, threads=1, partitioner=ByParity())
    assert list(graph.layout["vertices"]) == [20, 20, 0] and graph.layout["pid"].is_unique
    assert sum(column(programs.pagerank(graph)).values()) == pytest.approx(1)
    with pytest.raises(vf.InputError, match="from 0 to 0"):
        load(messy(), workers=0, partitioner=ByParity())


def test_chunk_balances_edges_where_ids_are_skewed(warm):
    edges = pd.DataFrame([(a, b) for a in range(1, 2000) for b in range(0, 2000 // a)], columns=["source", "target"])
    layout = vf.from_edges(edges, workers=2, threads=2).layout
    assert layout["vertices"][0] < 0.6 * layout["vertices"][1]


def awkward_texts(count):
    """Returns ids that share long beginnings, are each other's beginnings, or differ only in zero bytes at the end."""
    random = np.random.default_rng(0)
    starts = ["", "user-", "https://example.org/a/very/long/path/", "\0" * 7, "é" * 9]
    lengths, letters = random.integers(0, 17, count), random.integers(0, 5, (count, 16)).tolist()
    return [starts[i % 5] + "".join("\0ab9é"[letter] for letter in letters[i][: lengths[i]]) for i in range(count)]


ID_KINDS = {
    "text": lambda random: pa.array(awkward_texts(40_000), pa.large_string()),
    "bytes": lambda random: pa.array([random.bytes(size) for size in random.integers(0, 20, 40_000)]),
    "gaps": lambda random: pa.array(np.r_[-9000:0, 5:20_000, 20_000 + random.choice(30_000, 9000)]),
    "sparse": lambda random: pa.array(random.integers(-(2**63), 2**63, 40_000)),
    "unsigned": lambda random: pa.array(np.sort(random.integers(0, 2**64, 40_000, np.uint64))),
}


@pytest.mark.parametrize("options", [{"workers": 0}, {"workers": 6}, {"workers": 3, "memory": "70MB"}], ids=str)
@pytest.mark.parametrize("kind", ID_KINDS)
def test_many_ids_are_sorted_and_keep_their_edges(simulated, kind, options):
    random = np.random.default_rng(0)
    ids = ID_KINDS[kind](random)
    sources = np.arange(len(ids)).repeat(2)
    targets = np.minimum(sources + random.integers(0, 50, len(sources)), len(ids) - 1)
    table = pa.table({"source": ids.take(sources), "target": ids.take(targets)})
    graph = vf.from_edges(iter(table.to_batches(5000)), **options)
    assert rows(graph) == sorted(zip(*table.to_pydict().values(), strict=True))
    assert list(graph.vertices().index) == sorted(set(ids.to_pylist()))


@pytest.mark.parametrize("options", [{"workers": 0}, {"workers": 5}, {"workers": 2, "memory": "50MB"}], ids=str)
def test_batches_of_integers_become_text_beside_words(simulated, tmp_path, options):
    parts = [[(-5, 10), (10, 9)], [(2**64 - 1, 9)], [("10", "x"), ("x", "-5")]]
    for number, part in enumerate(parts):
        (tmp_path / f"{number}.txt").write_text("".join(f"{source} {target}\n" for source, target in part))
    graph = vf.read(tmp_path, header=False, **options)
    assert rows(graph) == sorted((str(source), str(target)) for part in parts for source, target in part)
    assert graph.num_vertices == 5


@pytest.mark.parametrize("directed", [True, False])
def test_edges_reach_their_owners_from_many_batches(simulated, directed):
    random = np.random.default_rng(0)
    sources = np.arange(300_000)
    targets = np.where(sources % 100_000 < 500, random.integers(0, 300_000, len(sources)), sources + 1)
    sources[-1000:] = sources[:1000]
    edges = pd.DataFrame({"source": sources, "target": targets, "weight": np.arange(len(sources))})
    found = vf.from_edges(edges, directed=directed, workers=2).edges()
    if not directed:
        edges["source"], edges["target"] = np.minimum(sources, targets), np.maximum(sources, targets)
    np.testing.assert_array_equal(found, edges.sort_values(["source", "target", "weight"]))
