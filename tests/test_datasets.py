import networkx as nx
import numpy as np
import pytest

from vertexflow import datasets
from vertexflow.errors import InputError


def test_rmat_is_simple_skewed_and_dense_in_its_ids():
    edges = datasets.rmat_edges(10)
    graph = nx.from_pandas_edgelist(edges)
    assert graph.number_of_edges() == len(edges) and not nx.number_of_selfloops(graph)
    assert sorted(graph) == list(range(len(graph)))
    assert (edges.dtypes == np.int64).all()
    assert (edges.weight.min(), edges.weight.max()) == (1, 255)

    # The chance of each cell is a Kronecker power, which gives the expected number of distinct edges.
    chance = np.ones((1, 1))
    for _ in range(10):
        chance = np.kron(chance, [[0.57, 0.19], [0.19, 0.05]])
    expected = np.triu(1 - (1 - 2 * chance) ** (16 << 10), 1).sum()
    assert len(edges) == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize("generate", [datasets.rmat_edges, datasets.grid_edges])
def test_the_seed_decides(generate):
    assert generate(6, seed=1).equals(generate(6, seed=1))
    assert not generate(6, seed=1).equals(generate(6, seed=2))


def test_grid_ids_are_row_major():
    expected = nx.relabel_nodes(nx.grid_2d_graph(3, 4), lambda cell: 4 * cell[0] + cell[1])
    edges = datasets.grid_edges(3, 4)
    assert sorted(zip(edges.source, edges.target, strict=True)) == sorted(expected.edges)


@pytest.mark.parametrize("generate", [datasets.rmat_edges, datasets.grid_edges])
@pytest.mark.parametrize("size", [0, 100_000])
def test_impossible_sizes_are_refused(generate, size):
    with pytest.raises(InputError):
        generate(size)


@pytest.mark.parametrize(
    ("make", "vertices", "edges"),
    [
        (datasets.karate_club, 34, 78),
        (datasets.les_miserables, 77, 254),
        (datasets.florentine_families, 15, 20),
        (datasets.davis_southern_women, 32, 89),
        (lambda: datasets.grid(3, 4), 12, 17),
        (lambda: datasets.rmat(1), 2, 1),
    ],
)
def test_graphs(make, vertices, edges):
    with make() as graph:
        assert (graph.num_vertices, graph.num_edges, graph.directed) == (vertices, edges, False)
