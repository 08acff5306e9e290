"""Ray Datasets in and out, and the three ways to nest MapReduce and BSP.

Each nesting solves one problem. Factories' monthly output is summed into a matrix of factories by products, which is
multiplied by a matrix of products' prices by markets.
"""

import os
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import ray.data

import vertexflow as vf
from tests.graphs import load, messy, text_name

pytestmark = pytest.mark.slow

FACTORIES, PRODUCTS, MONTHS, MARKETS = 6, 4, 12, 3
OUTPUT = np.random.default_rng(0).integers(100, size=(FACTORIES, PRODUCTS, MONTHS))
PRICES = np.random.default_rng(1).uniform(1, 9, size=(PRODUCTS, MARKETS))
REVENUE = OUTPUT.sum(axis=2) @ PRICES
REPORTS = pd.DataFrame(
    [(factory, product, units) for (factory, product, _), units in np.ndenumerate(OUTPUT)],
    columns=["factory", "product", "units"],
).sample(frac=1, random_state=0)
ENDS = {"source": "factory", "target": "product", "bipartite": True}
PRICE_LIST = pd.DataFrame({"side": 1, "id": range(PRODUCTS), "prices": list(PRICES)})


class Party(vf.Vertex):
    prices: vf.Array[float] = vf.column(missing=())
    revenue: vf.Array[float]


class Multiply(vf.Pregel[Party, vf.Array[float]]):
    combine = vf.Sum

    def compute(self, vertex, messages):
        if self.superstep == 0:
            for edge in vertex.in_edges:
                edge.send(vertex.prices * edge.weight)
        for total in messages:
            vertex.revenue = total
        vertex.vote_to_halt()


class SumAndMultiply(vf.Pregel[Party, vf.Array[float]]):
    """On a graph with an edge for each monthly report."""

    combine = vf.Sum
    units = vf.KeyedAggregator[tuple[vf.Id, vf.Id], float](vf.Sum)

    def compute(self, vertex, messages):
        if self.superstep == 0:
            for edge in vertex.out_edges:
                self.units.add((vertex.id, edge.neighbor), edge.weight)
            return
        if self.superstep == 1:
            before = vertex.id
            for edge in vertex.in_edges:
                if edge.neighbor != before:
                    edge.send(vertex.prices * self.units.get((edge.neighbor, vertex.id)))
                before = edge.neighbor
        for total in messages:
            vertex.revenue = total
        vertex.vote_to_halt()


@pytest.fixture
def reports(ray_cluster):
    return ray.data.from_pandas([REPORTS[i::3] for i in range(3)])


@pytest.fixture
def actors(warm):
    return {"workers": 3, "threads": 1}


def test_mapreduce_feeds_a_run_and_takes_its_result(reports, actors):
    totals = reports.groupby(["factory", "product"], num_partitions=2).sum("units")
    graph = vf.from_edges(totals, **ENDS, weight="sum(units)", **actors).with_vertices(PRICE_LIST)
    assert graph.num_edges == FACTORIES * PRODUCTS
    rows = graph.run(Multiply()).to_ray().filter(lambda row: row["side"] == 0).take_all()
    np.testing.assert_allclose([row["revenue"] for row in sorted(rows, key=lambda row: row["id"])], REVENUE)


def test_a_reduce_by_key_inside_a_superstep(reports, actors):
    graph = vf.from_edges(reports, **ENDS, weight="units", **actors).with_vertices(PRICE_LIST)
    np.testing.assert_allclose(np.stack(graph.run(SumAndMultiply()).to_pandas().revenue[0]), REVENUE)


def test_a_run_inside_each_group(reports):
    def solve(group):
        from numba.core import event

        with event.install_recorder("numba:compile") as compiles:
            graph = vf.from_edges(group, **ENDS, weight="units", threads=1).with_vertices(PRICE_LIST)
            revenue = graph.run(Multiply(), compile=True).to_pandas().revenue.iloc[0]
        row = {"factory": group.factory.iloc[0], "revenue": revenue, "compiles": len(compiles.buffer)}
        return pd.DataFrame([row | {"pid": os.getpid(), "worker": graph.layout.pid.item()}])

    ray.cloudpickle.register_pickle_by_value(sys.modules[__name__])  # Ray's workers cannot import the tests
    try:
        groups = reports.groupby("factory", num_partitions=2).map_groups(solve, batch_format="pandas")
        found = pd.DataFrame(groups.take_all())
    finally:
        ray.cloudpickle.unregister_pickle_by_value(sys.modules[__name__])
    np.testing.assert_allclose(np.stack(found.sort_values("factory").revenue), REVENUE)
    assert found.pid.equals(found.worker) and found.pid.nunique() < FACTORIES
    assert (found.compiles > 0).groupby(found.pid).sum().max() <= 1


def test_a_graph_goes_out_and_comes_back_without_the_driver(actors, monkeypatch):
    fetched, get = [], ray.get

    def watched_get(references, **options):
        values = get(references, **options)
        fetched.extend(values if isinstance(references, list) else [values])
        return values

    graph = load(messy(name=text_name), **actors)
    monkeypatch.setattr(ray, "get", watched_get)
    again = vf.from_edges(graph.edge_rows.to_ray(), vertices=graph.vertex_rows.to_ray(), **actors)
    assert fetched and not any(isinstance(value, pa.Table | pd.DataFrame) for value in fetched)
    assert again.edges().equals(graph.edges()) and again.num_vertices == graph.num_vertices


@pytest.mark.parametrize("workers", [0, 2])
def test_a_dataset_outlives_its_graph(ray_cluster, workers):
    edges = np.arange(60_000).reshape(-1, 2)
    with vf.from_edges(edges, workers=workers) as graph:
        dataset, empty = graph.edge_rows.to_ray(), graph.subgraph([]).edge_rows.to_ray()
    assert (vf.from_edges(dataset, workers=0).edges().to_numpy() == edges).all()
    assert vf.from_edges(empty, workers=0).num_edges == 0


def test_a_fault_in_a_dataset_is_named(actors):
    blocks = [pa.table({"a": [1], "b": [2]}), pa.table({"a": [2, 3], "b": [3, None]})]
    with pytest.raises(vf.InputError, match="block 1, row 1, column 'b': the id is missing"):
        vf.from_edges(ray.data.from_arrow(blocks), **actors)
