import time

import psutil
import pytest

import vertexflow as vf
from benchmarks.textbook import PageRank, ShortestPaths
from tests.graphs import column, load, messy
from vertexflow.runtime.costs import Sample, Size, run_seconds
from vertexflow.runtime.nodes import Node, choose_nodes

pytestmark = pytest.mark.slow


def test_the_model_shares_compute_and_adds_barriers():
    def predicted(seconds, size):
        stats = [vf.SuperstepStats(step, 10**6, 10**8, seconds, 0, 0) for step in range(4)]
        return run_seconds(Sample(Size(1, 1, 1), stats, [[seconds - 0.001]] * 4, 0.5, 10**8), size, 100)

    assert predicted(1, Size(1, 1, 1)) == pytest.approx(100.5)
    assert 25 < predicted(1, Size(4, 4, 4)) < predicted(1, Size(4, 4, 4, records=1e6)) < 35
    assert predicted(1, Size(4, 1, 1)) > 100.5
    assert predicted(0.0011, Size(4, 4, 4)) > predicted(0.0011, Size(1, 1, 1))


def test_an_estimate_says_what_it_assumed():
    path = vf.from_edges([(i, i + 1) for i in range(50)], workers=0)
    counted = path.estimate(PageRank(iterations=70), workers=[0, 2])
    assert counted.supersteps == 71 and "70 iterations" in counted.assumed
    assert counted.table.index.tolist() == [0, 2] and counted.table.resize_seconds.astype(bool).tolist() == [0, 1]
    assert (counted.table[["seconds", "node_seconds", "bytes"]] > 0).all(axis=None)
    longer = vf.from_edges([(i, i + 1) for i in range(500)], workers=0)
    assert "supersteps, assuming that it takes so many" in repr(longer.estimate(ShortestPaths(source=0)))
    assert path.estimate(ShortestPaths(source=0), supersteps=51).assumed is None
    finished = path.estimate(ShortestPaths(source=47))
    assert (finished.supersteps, finished.assumed) == (4, None)


def test_a_loose_deadline_gives_back_all_workers_but_one(ray_cluster):
    with load(messy(), workers=2, threads=1) as graph:
        earlier, pids = graph.run(PageRank()), graph.layout.pid
        table = graph.estimate(PageRank()).table
        assert (table.node_seconds / table.seconds).round().tolist() == [1] + [2] * 7
        with pytest.raises(vf.ClusterError, match="room for 8"):
            graph.estimate(PageRank(), workers=9)
        expected, result = column(earlier), graph.run(PageRank(), deadline=3600)
        assert len(graph.layout) == 1 and column(result) == pytest.approx(expected)
        assert not psutil.wait_procs([p for p in psutil.process_iter() if p.pid in set(pids)], timeout=60)[1]
        assert column(earlier) == pytest.approx(expected)
        assert earlier.node_seconds >= 2 * earlier.stats.seconds.sum()
        assert graph.resize(0).layout.pid.item() == psutil.Process().pid


def test_a_hopeless_deadline_is_said_before_the_first_superstep():
    graph = load(messy(), workers=0)
    with pytest.warns(vf.DeadlineWarning, match="21 supersteps") as caught:
        warned = []
        result = graph.run(PageRank(), deadline=1e-9, on_superstep=lambda _: warned.append(len(caught)))
    assert result.converged and warned[0] == 1
    assert result.energy(watts=200) == 200 * result.node_seconds > 0


def test_progress_is_told_the_time_left(statuses, capsys):
    vf.datasets.grid(30, workers=0).run(PageRank(iterations=40), on_superstep=lambda _: time.sleep(0.03), progress=True)
    assert statuses[0].startswith("superstep 0, ") and "left" not in statuses[0]
    assert any(status.endswith(" s left") for status in statuses)
    assert "\rPageRank: superstep " in capsys.readouterr().err


def test_nodes_with_enough_memory_come_first_and_then_the_fastest():
    fast, roomy = Node("1", "fast", 16, 16, memory=10), Node("2", "roomy", 4, 4, memory=100)
    assert choose_nodes([fast, roomy], 1, needed_bytes=8) == [fast]
    assert choose_nodes([fast, roomy], 2, needed_bytes=8) == [fast, roomy]
    assert choose_nodes([fast, roomy], 2, needed_bytes=80) == [roomy, roomy]


@pytest.mark.parametrize(
    "call",
    [
        lambda graph: graph.resize(-1),
        lambda graph: graph.run(PageRank(), deadline=0),
        lambda graph: graph.run(PageRank(), deadline="soon"),
        lambda graph: graph.estimate(PageRank(), workers=[1.5]),
        lambda graph: graph.estimate(PageRank(), supersteps=0),
    ],
)
def test_bad_options(call):
    with pytest.raises(vf.InputError, match="must be"):
        call(load(messy(), workers=0))
