import gc

import pandas as pd
import pytest

import vertexflow as vf
from benchmarks.textbook import Place, ShortestPaths
from tests.graphs import column, load, messy, text_name
from vertexflow import programs


@pytest.fixture
def result(here_and_on_actors):
    return programs.bfs(load(messy(name=text_name), **here_and_on_actors), "v0", parents=True)


def test_top_breaks_ties_by_id_and_puts_missing_values_last(result):
    frame = result.to_pandas()
    for ascending in (True, False):
        for by in ("depth", "parent"):
            expected = frame.sort_values(by, ascending=ascending, kind="stable")
            assert list(result.top(38, by, ascending).index) == list(expected.index[:38])
    with pytest.raises(vf.InputError, match="depth, parent"):
        result.top(3, by="dpeth")


def test_every_way_out_gives_the_same_rows(result, tmp_path):
    expected = result.to_pandas().reset_index()
    result.write(tmp_path / "out.parquet")
    written = pd.read_parquet(tmp_path / "out.parquet")
    batches = pd.concat([batch.to_pandas() for batch in result.iter_batches(7)], ignore_index=True)
    for frame in (written, batches, result.to_arrow().to_pandas(), result.graph.vertices().reset_index()):
        pd.testing.assert_frame_equal(frame.astype({"depth": "Int64"}), expected)


def test_a_result_does_not_leak_into_the_next_run(here_and_on_actors):
    graph = load(messy(), **here_and_on_actors)
    again = graph.run(ShortestPaths(source=-20)).graph
    assert column(again.run(ShortestPaths(source=1))) == column(graph.run(ShortestPaths(source=1)))


class Resumed(Place):
    before: float = vf.column("distance")


class Copy(vf.Pregel[Resumed, float]):
    def compute(self, vertex, messages):
        vertex.vote_to_halt()


def test_the_next_program_can_read_it(here_and_on_actors):
    first = load(messy(), **here_and_on_actors).run(ShortestPaths(source=-20))
    assert column(first.graph.run(Copy()), "before") == column(first)


def test_results_are_freed_and_a_closed_graph_says_so():
    with load(messy(), workers=0) as graph:
        for _ in range(3):
            programs.pagerank(graph)
        gc.collect()
        assert graph._handle.cluster.call(0, lambda worker: len(worker.held)) == 1
    with pytest.raises(vf.Error, match="closed"):
        programs.pagerank(graph)
