import itertools
import os
import time

import numpy as np
import pandas as pd
import pytest

import vertexflow as vf
from benchmarks.textbook import Components, ShortestPaths
from tests.graphs import load, messy, text_name
from vertexflow import programs
from vertexflow.runtime.balancer import Balancer

pytestmark = pytest.mark.slow


@pytest.fixture
def restless(warm, monkeypatch):
    """Every barrier finds another worker far slower than the rest."""
    times = itertools.cycle([[1, 1, 1000], [9, 1, 1], [1, 1000, 1000], [1000, 1000, 1]])
    monkeypatch.setattr(Balancer, "judge", lambda *_: next(times))
    return {"workers": 3, "threads": 1}


class Diary(vf.Vertex):
    heard: list = None


class Gossip(vf.Pregel[Diary, int]):
    """Uncombined messages, a parameter that `master` sets once, an aggregator, and a late mutation."""

    bonus: int = 0
    prunes: bool = False
    total = vf.Aggregator[int](vf.Sum, persistent=True)

    def compute(self, vertex, messages):
        vertex.heard = [*(vertex.heard or ()), *messages, self.total.value]
        self.total.add(1)
        if self.prunes and self.superstep == 3 and vertex.in_degree == 2:
            vertex.remove()
        if self.superstep < 5:
            vertex.broadcast(self.bonus + int(sum(edge.weight for edge in vertex.in_edges)))
        vertex.vote_to_halt()

    def master(self):
        if self.superstep == 0:
            self.bonus = 100


@pytest.mark.parametrize(
    "run",
    [
        lambda graph: programs.pagerank(graph, iterations=5),
        lambda graph: graph.run(ShortestPaths(source="v0")),
        lambda graph: graph.run(Components()),
        lambda graph: graph.run(Gossip(), compile=False),
        lambda graph: graph.run(Gossip(prunes=True), compile=False),
    ],
)
@pytest.mark.parametrize("directed", [True, False])
def test_moves_change_no_answer(restless, run, directed):
    twin = messy(directed=directed, name=text_name)
    graph = load(twin, **restless)
    before, result, expected = graph.layout.vertices, run(graph), run(load(twin, workers=0))
    assert len(result.moves) > 1 and not expected.moves
    pd.testing.assert_frame_equal(result.to_pandas(), expected.to_pandas())
    pd.testing.assert_frame_equal(result.graph.edges(), expected.graph.edges())
    assert result.stats.messages.tolist() == expected.stats.messages.tolist()
    assert graph.layout.vertices.equals(before)


def test_the_slow_worker_gets_less_unless_the_user_has_chosen(restless):
    graph = load(messy(), **restless)
    shares = programs.pagerank(graph, iterations=2).moves[1]
    assert shares[2] < 0.01 and sum(shares) == pytest.approx(1)
    assert not programs.pagerank(graph, iterations=2, adaptive=False).moves
    assert not programs.pagerank(load(messy(), capacities=[1, 1, 1], **restless), iterations=2).moves
    assert not programs.pagerank(load(messy(), memory="256MB", **restless), iterations=2).moves


def verdicts(times, left=1000, active=100, arcs=10**6):
    balancer = Balancer([arcs, arcs], vertices=100)
    return [move for busy in times if (move := balancer.judge(active, max(busy) + 0.002, busy, left))]


def test_a_move_is_called_for_only_when_it_pays():
    uneven = [[0.06, 0.02]] * 8
    np.testing.assert_allclose(verdicts(uneven), uneven[:1], rtol=1e-6)
    assert not verdicts(uneven, left=3)
    assert not verdicts(uneven, active=10)
    assert not verdicts([[0.06, 0.05]] * 50)
    assert not verdicts([[0.06, 0.02], [0.02, 0.06]] * 25)
    assert not verdicts([[0.002, 0.0001]] * 500, left=10**6)
    assert not verdicts(([[0.05, 0.05]] * 5 + [[3, 0.05]]) * 5)


def test_a_mild_spell_must_last_longer_than_a_severe_one():
    mild, severe, even = [0.02, 0.0125], [0.028, 0.0095], [0.0125, 0.0125]
    assert not verdicts([mild] * 30 + [even] * 100, arcs=16 * 10**6)
    assert verdicts([mild] * 50, arcs=16 * 10**6) and verdicts([severe] * 16, arcs=16 * 10**6)


@pytest.mark.parametrize("slow", [0, 1])
def test_a_resize_keeps_the_node_that_was_faster(ray_cluster, slow):
    class Dawdle(vf.Pregel[Diary, int]):
        pid: int

        def compute(self, vertex, messages):
            time.sleep(0.005 * (os.getpid() == self.pid))  # far more than a busy machine adds to the other
            if self.superstep == 12:
                vertex.vote_to_halt()

    with load(messy(), workers=2, threads=1) as graph:
        before = graph.layout
        graph.run(Dawdle(pid=int(before.pid[slow])), compile=False)
        assert graph.resize(1).layout.node.tolist() == [before.node[1 - slow]]
