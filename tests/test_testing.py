import os

import pytest

import vertexflow as vf
from benchmarks.textbook import OrderedPaths, Page, PageRank
from tests.graphs import column, load, messy

LAYOUTS = [{"workers": 0, "threads": 2}, {"workers": 3, "threads": 1}]


def test_a_sound_program_passes(warm):
    graph = load(messy(), workers=0)
    assert column(vf.testing.check(PageRank(iterations=3), graph, LAYOUTS)) == pytest.approx(
        column(graph.run(PageRank(iterations=3)))
    )


def test_a_program_that_leaves_its_order_to_the_engine_is_judged_by_its_result(simulated):
    result = vf.testing.check(OrderedPaths(source=0), vf.datasets.grid(3, 60, workers=0), LAYOUTS)
    assert result.supersteps > 60


class Unsound(vf.Pregel[Page, float]):
    def compute(self, vertex, messages):
        if self.superstep == 2:
            vertex.score = os.getpid() if vertex.id >= 4 else 0
            vertex.vote_to_halt()


def test_the_first_difference_is_named(warm):
    with pytest.raises(vf.ProgramError, match=r"workers=3.*vertex 4 in superstep 2 has score"):
        vf.testing.check(Unsound(), load(messy(), workers=0), LAYOUTS)


class Spawning(vf.Pregel[Page, float]):
    def compute(self, vertex, messages):
        vertex.add_vertex(os.getpid())


@pytest.mark.filterwarnings("ignore::vertexflow.ConvergenceWarning")
def test_equal_values_under_other_ids_are_a_difference(warm):
    with pytest.raises(vf.ProgramError, match=rf"the result has the row \d+, not {os.getpid()}"):
        vf.testing.check(Spawning(), vf.from_edges([(0, 0)], workers=0), LAYOUTS[1:], max_supersteps=1)
