import pickle

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse

from vertexflow.errors import ClusterError, InputError
from vertexflow.io import EdgeOptions, hyperedge_source, networkx_source, table_source
from vertexflow.io.memory import rows as memory_rows

ROWS = [(1, 2, 0.5), (2, 3, 4.0)]
COLUMNS = {"src": [1, 2], "dst": [2, 3], "Weight": [0.5, 4.0]}


@pytest.mark.parametrize(
    "make",
    [
        lambda: ROWS,
        lambda: tuple(ROWS),
        lambda: iter(ROWS),
        lambda: [(np.int64(a), np.int64(b), np.float64(w)) for a, b, w in ROWS],
        lambda: [list(row) for row in ROWS],
        lambda: [(a, b, {"weight": w}) for a, b, w in ROWS],
        lambda: COLUMNS,
        lambda: tuple(map(np.array, COLUMNS.values())),
        lambda: np.array(ROWS),
        lambda: pd.DataFrame(ROWS),
        lambda: pd.DataFrame(COLUMNS).astype({"src": "category", "dst": "Int32"}),
        lambda: pd.DataFrame(COLUMNS).set_index(["src", "dst"]),
        lambda: pd.DataFrame(COLUMNS).to_dict("records"),
        lambda: pl.DataFrame(COLUMNS),
        lambda: pl.DataFrame(COLUMNS).lazy(),
        lambda: pa.table(COLUMNS),
        lambda: pa.table(COLUMNS).to_reader(1),
        lambda: (pd.DataFrame(COLUMNS)[i : i + 1] for i in range(3)),
        lambda: iter([[], ROWS[:1], ROWS[1:]]),
        lambda: scipy.sparse.csr_array(([0.5, 4.0], ([1, 2], [2, 3])), shape=(4, 4)),
    ],
)
def test_every_kind_of_table(contents, make):
    found = contents(table_source(make(), EdgeOptions()))
    assert (found.names, found.edges) == (["source", "target", "weight"], ROWS)
    assert type(found.edges[0][0]) is int


@pytest.mark.parametrize(
    ("data", "edge"),
    [
        ([("7", "8")], ("7", "8")),
        (pl.DataFrame({"a": ["7"], "b": ["8"]}, {"a": pl.Categorical, "b": pl.String}), ("7", "8")),
        (np.array([["7", "é"]]), ("7", "é")),
        ([(2**64 - 1, -(2**63))], (2**64 - 1, -(2**63))),
        ([(2**53, 2**53 + 1, 0.5)], (2**53, 2**53 + 1, 0.5)),
    ],
)
def test_ids_are_kept(contents, data, edge):
    assert contents(table_source(data, EdgeOptions())).edges == [edge]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([(1, 2), (3, None)], "row 1, column 'target': the id is missing"),
        (np.array([[1, np.nan]]), "missing"),
        ([(1.5, 2)], "1.5 is not a whole number"),
        (np.array([[2.0**53, 1]]), "not a whole number"),
        ([(1, 2), ("a", 3)], "one type"),
        ([(1, 2), (3,)], "row 1"),
        ([(1, 2, "heavy")], "must be a number"),
        (np.zeros((2, 9)), "Transpose"),
        ({"a": [1], "b": [1, 2]}, "differ in length"),
        (iter([{"a": [1], "b": [2]}, {"a": ["x"], "b": ["y"]}]), "differ in their types"),
        ("edges.csv", "use read"),
    ],
)
def test_bad_tables(data, message):
    with pytest.raises(InputError, match=message):
        table_source(data, EdgeOptions())


@pytest.mark.parametrize(
    "vertices",
    [
        [1, 2, 3],
        (1, 2, 3),
        range(1, 4),
        np.arange(1, 4),
        pd.Series([1, 2, 3]),
        pl.Series([1, 2, 3]),
        [(1, "a"), (2, "b"), (3, "c")],
        {"age": [7, 8, 9], "id": [1, 2, 3]},
        pd.DataFrame({"age": [7, 8, 9]}, pd.Index([1, 2, 3], name="id")),
    ],
)
def test_vertices_without_edges(contents, vertices):
    found = contents(table_source([], EdgeOptions(vertices=vertices)))
    assert (found.edges, [row["id"] for row in found.vertices]) == ([], [1, 2, 3])


def test_a_small_table_is_copied(contents):
    ends = np.arange(2)
    source = table_source((ends, ends), EdgeOptions())
    ends[:] = 9
    assert contents(source).edges == [(0, 0), (1, 1)]


def test_a_large_table_is_shared_and_watched(monkeypatch):
    monkeypatch.setattr(memory_rows, "COPY_BYTES", 0)
    ends = np.arange(100_000, dtype=np.int32)
    source = table_source((ends, ends + 1), EdgeOptions())
    share = source.split(4)[1]
    assert np.shares_memory(next(share.edges())["source"].to_numpy(), ends)
    assert len(pickle.dumps(share)) < 0.6 * ends.nbytes
    ends[[5, 500]] = ends[[500, 5]]
    with pytest.raises(ClusterError, match="edited"):
        source.split(4)


def test_a_stream_may_reuse_its_buffer(contents):
    def batches():
        ends = np.zeros(1, int)
        for ends[0] in range(3):
            yield {"source": ends, "target": ends}

    assert contents(table_source(batches(), EdgeOptions())).edges == [(0, 0), (1, 1), (2, 2)]


def test_a_rectangular_matrix_is_bipartite(contents):
    found = contents(table_source(scipy.sparse.coo_array([[False, True]]), EdgeOptions()))
    assert found.source.bipartite and found.edges == [(0, 1)]
    assert [(row["side"], row["id"]) for row in found.vertices] == [(0, 0), (1, 0), (1, 1)]


def test_a_multigraph_keeps_parallel_edges_and_attributes(contents):
    graph = nx.MultiGraph([("a", "b", {"weight": 1}), ("b", "a", {"weight": 1, "source": "web"})])
    graph.add_node("c", age=3, id="x")
    found = contents(networkx_source(graph))
    assert not found.source.directed
    assert found.edges == [("a", "b", 1, None), ("a", "b", 1, "web")]
    assert found.vertices[2] == {"id": "c", "age": 3, "id_": "x"}


@pytest.mark.parametrize(("a", "b", "labels"), [((1, 0), (0, 1), [(0, 1), (1, 0)]), ("a", 1, ["a", 1])])
def test_other_nodes_become_labels(contents, a, b, labels):
    found = contents(networkx_source(nx.DiGraph([(a, b)])))
    assert found.source.labels == labels
    assert found.edges == [(labels.index(a), labels.index(b))]


def test_hyperedges(contents):
    assert contents(hyperedge_source([["a", "b", "a"], ["b"]])).edges == [(0, "a"), (0, "b"), (1, "b")]
    found = contents(hyperedge_source({"full": [7], "empty": []}))
    listed = [(row["side"], found.source.labels[row["id"]]) for row in found.vertices]
    assert found.source.bipartite and listed == [(0, "full"), (0, "empty"), (1, 7)]
    with pytest.raises(InputError, match="collection of ids"):
        hyperedge_source(["ab"])
