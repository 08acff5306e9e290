import networkx as nx
import pytest

import vertexflow as vf
from tests.graphs import column, load, messy


class Road(vf.Edge):
    age: int = 0


class Town(vf.Vertex[Road]):
    seen: tuple[int, int, int] = (0, 0, 0)
    heard: int = 0
    ages: int = 0


class Rebuild(vf.Pregel[Town, int]):
    combine = vf.Sum

    def compute(self, vertex, messages):
        vertex.heard += sum(messages)
        vertex.seen = (vertex.out_degree, self.num_vertices, self.num_edges)
        vertex.ages = sum(edge.age for edge in vertex.in_edges)
        if self.superstep == 0:
            vertex.broadcast(1)
            for edge in vertex.in_edges:
                edge.age = 2
                if edge.weight == 3 and edge.neighbor < vertex.id:
                    edge.remove()
            if vertex.id % 7 == 0:
                vertex.remove()
            if vertex.id % 4 == 0:
                vertex.add_edge(-17, 0.5, age=100)
        else:
            vertex.vote_to_halt()


@pytest.mark.parametrize("directed", [True, False])
def test_mutation_applies_at_the_barrier_to_both_ends(layout, compile, directed):
    before = messy(directed=directed)
    after = before.copy()
    nx.set_edge_attributes(after, 2, "age")
    light = [(a, b, key) for a, b, key, w in before.edges(keys=True, data="weight") if w == 3]
    after.remove_edges_from((a, b, key) for a, b, key in light if a < b or (a != b and not directed))
    after.add_edges_from([(vertex, -17) for vertex in before if vertex % 4 == 0], weight=0.5, age=100)
    after.remove_nodes_from([vertex for vertex in before if vertex % 7 == 0])

    graph = load(before, **layout)
    result = graph.run(Rebuild(), compile=compile)
    frame = result.to_pandas()
    assert list(frame.index) == sorted(before) and graph.num_edges == before.number_of_edges()
    for vertex, row in frame.iterrows():
        if vertex in after:
            old, new = ((g.in_edges if directed else g.edges)(vertex, data="age") for g in (before, after))
            assert row.seen == (len(after.edges(vertex)), len(after), after.number_of_edges())
            assert (row.heard, row.ages) == (len(old), sum(age for *_, age in new))
        else:
            assert row.heard == 0

    ends = (lambda a, b: (a, b)) if directed else (lambda a, b: (min(a, b), max(a, b)))
    expected = sorted((*ends(a, b), data["weight"], data["age"]) for a, b, data in after.edges(data=True))
    assert list(result.graph.edges().itertuples(index=False, name=None)) == expected
    assert result.graph.vertices()["heard"].to_dict() == {
        v: heard for v, heard in column(result, "heard").items() if v in after
    }
