import pandas as pd
import pytest

import vertexflow as vf
from benchmarks.textbook import Components, GasPageRank, GasShortestPaths
from tests.engine.test_pregel import Relayed
from tests.graphs import load, messy

pytestmark = pytest.mark.slow


class Tally(vf.Vertex):
    total: int = 0


class EveryWay(vf.Pregel[Tally, int]):
    """Broadcasts in all directions and addressed messages in one superstep, on a graph that loses vertices."""

    combine = vf.Sum

    def compute(self, vertex, messages):
        vertex.total = (3 * vertex.total + sum(messages) + vertex.id) % 1009
        if self.superstep == 4:
            vertex.vote_to_halt()
        elif self.superstep == 2 and vertex.id % 7 == 0:
            vertex.remove()
        elif vertex.total % 4 == 0:
            vertex.broadcast(vertex.total, along="in")
        elif vertex.total % 4 == 1:
            vertex.broadcast(vertex.total, along="all")
        else:
            vertex.broadcast(vertex.total)
            vertex.send(-20, 1)


@pytest.fixture(params=[True, False], ids=["directed", "undirected"])
def pair(request, warm):
    twin = messy(vertices=90, edges=170, directed=request.param)
    return load(twin, workers=0), load(twin, partitioner="hdrf", workers=3, threads=1)


def same(pair, run):
    expected, result = map(run, pair)
    pd.testing.assert_frame_equal(result.to_pandas(), expected.to_pandas())
    pd.testing.assert_frame_equal(result.stats[["active", "messages"]], expected.stats[["active", "messages"]])
    return result


def test_pregel(pair, compile):
    for fold in ("push", "pull"):
        same(pair, lambda graph, fold=fold: graph.run(EveryWay(), compile=compile, fold=fold))


@pytest.mark.parametrize("program", [Components(), GasPageRank(iterations=3), GasShortestPaths(source=-20)])
def test_gas(pair, program):
    same(pair, lambda graph: graph.run(program))


def test_uncombined_messages_go_by_the_homes(pair):
    same(pair, lambda graph: graph.run(Relayed(), compile=False))


def test_a_gather_crosses_the_cut_once_each_way(warm):
    graph = load(messy(), partitioner="random_cut", workers=3, threads=1)
    expected = vf.compare_partitioners(graph, partitioners="random_cut").records.item()
    assert graph.run(GasPageRank(iterations=3)).stats.records_sent[1] == expected


def test_async_is_refused():
    with pytest.raises(vf.InputError, match="needs an edge cut"):
        load(messy(), partitioner="grid", workers=0).run(Components(), mode="async")
