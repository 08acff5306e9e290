"""A program may add vertices. The run goes on with all its state, though every rank may have shifted."""

import warnings
from typing import NamedTuple

import networkx as nx
import pytest

import vertexflow as vf
from tests.graphs import column


class Link(vf.Edge):
    maker: vf.Id | None = None


class Node(vf.Vertex[Link]):
    parent: vf.Id | None = None
    own: vf.Id
    depth: int = 0
    heard: list[vf.Id]
    age: int = vf.column()


class Birth(NamedTuple):
    vertex: vf.Id
    among: int


class Branching(vf.Pregel[Node, vf.Id]):
    """Every vertex gets two children, down to a depth of 2, and tells its neighbours its id."""

    births = vf.Table(Birth)
    children = vf.KeyedAggregator[vf.Id, int](vf.Sum, persistent=True)
    greatest = vf.Aggregator[vf.Id](vf.Max, persistent=True)

    def child(self, id, turn):
        return -2 * id - turn if id > 0 else 2 * id - turn

    def compute(self, vertex, messages):
        vertex.heard += messages
        if vertex.depth == self.superstep:
            self.births.add(Birth(vertex.id, self.num_vertices))
            self.greatest.add(vertex.id)
            vertex.broadcast(vertex.id, along="in")
            for turn in range(2 if vertex.depth < 2 else 0):
                vertex.add_edge(self.child(vertex.id, turn), maker=vertex.id)
                vertex.add_vertex(self.child(vertex.id, turn), parent=vertex.id, depth=vertex.depth + 1)
                self.children.add(vertex.id, 1)
        vertex.vote_to_halt()


class TextBranching(Branching):
    def child(self, id, turn):
        return f"{'az'[turn]}{id}"


def check_branching(program, ids, layout, **options):
    graph = vf.from_edges([ids], vertices={"id": ids, "age": [5, 6]}, **layout)
    twin, levels = nx.DiGraph([ids]), [list(ids)]
    for _ in range(2):
        edges = [(id, program.child(id, turn)) for id in levels[-1] for turn in range(2)]
        twin.add_edges_from(edges)
        levels.append([child for _, child in edges])
    result = graph.run(program, **options)
    rows, edges = result.to_pandas(), result.graph.edges()
    assert rows.index.tolist() == rows["own"].tolist() == sorted(twin)
    assert rows["depth"].to_dict() == {id: depth for depth, level in enumerate(levels) for id in level}
    assert rows["parent"].dropna().to_dict() == {child: id for id, child in twin.edges if child not in ids}
    assert rows["heard"].to_dict() == {id: sorted(twin[id], key=lambda other: (other not in ids, other)) for id in twin}
    assert rows["age"].sum() == 11
    assert edges[["source", "target"]].values.tolist() == sorted(map(list, twin.edges))
    assert edges.dropna()["maker"].tolist() == edges.dropna()["source"].tolist() and edges["maker"].count() == 12
    births = [[id, count] for level, count in zip(levels, (2, 6, 14), strict=True) for id in sorted(level)]
    assert result.tables["births"].values.tolist() == births
    assert result.aggregates == {"children": dict.fromkeys(levels[0] + levels[1], 2), "greatest": max(twin)}
    return result


def test_vertices_are_added_before_edges(here_and_on_actors, compile):
    check_branching(Branching(), (2, 3), here_and_on_actors, compile=compile)


def test_text_ids_are_added_by_the_interpreter(here_and_on_actors):
    with pytest.warns(vf.CompileWarning, match="add_vertex is compiled only"):
        check_branching(TextBranching(), ("m", "n"), here_and_on_actors)


@pytest.mark.parametrize(("program", "ids"), [(Branching(), (2, 3)), (TextBranching(), ("m", "n"))])
def test_a_checkpoint_has_the_added_vertices(program, ids, tmp_path, simulated):
    options = {"checkpoint": tmp_path, "checkpoint_every": 1, "compile": False}
    with warnings.catch_warnings(action="ignore"):
        graph = vf.from_edges([ids], vertices={"id": ids, "age": [5, 6]}, workers=3, threads=1)
        graph.run(program, max_supersteps=2, **options)
    assert check_branching(program, ids, {"workers": 2, "threads": 1}, **options).resumed_from == 1


class Valued(vf.Vertex):
    value: int = 0


class Rivals(vf.GAS[Valued, int]):
    gather_edges = scatter_edges = None

    def apply(self, vertex, total):
        if self.superstep == 0:
            if vertex.id == 3:
                vertex.remove()
            for id in (2, 3, 9):
                vertex.add_vertex(id, value=10 * vertex.id)
                vertex.add_vertex(id, value=-1)
        else:
            vertex.value += 1


def test_an_id_that_exists_stays_and_the_least_adder_wins(here_and_on_actors):
    result = vf.from_edges([(1, 2), (2, 3)], **here_and_on_actors).run(Rivals(), compile=False)
    assert column(result) == {1: 0, 2: 0, 3: 11, 9: 11}
    assert result.graph.edges().values.tolist() == [[1, 2]] and result.graph.num_vertices == 4


class Dangling(vf.Pregel[Valued, int]):
    def compute(self, vertex, messages):
        vertex.add_vertex(7)
        vertex.add_edge(8)


def test_an_edge_to_a_vertex_that_nobody_adds_is_an_error():
    with pytest.raises(vf.ProgramError, match="has no vertex 8"):
        vf.from_edges([(1, 2)], workers=0).run(Dangling(), compile=False)


@pytest.mark.parametrize(
    ("add", "message"),
    [
        (lambda vertex: vertex.add_vertex(9, value="a"), "a new vertex's value takes int, not str"),
        (lambda vertex: vertex.add_vertex(9, worth=1), r"TypeError: add_vertex\(\) got an unexpected keyword"),
        (lambda vertex: vertex.add_edge(2, "a"), "a new edge's weight takes float"),
    ],
)
def test_a_wrong_addition_is_told_in_the_users_words(add, message):
    class Wrong(vf.Pregel[Valued, int]):
        def compute(self, vertex, messages):
            add(vertex)

    with pytest.raises(vf.ProgramError, match=message):
        vf.from_edges([(1, 2)], workers=0).run(Wrong(), compile=False)


@pytest.mark.parametrize("default", [1, 2])
def test_programs_that_differ_in_a_default_add_their_own_vertices(default):
    class Marked(vf.Vertex):
        value: int = default

    class Adds(vf.Pregel[Marked, int]):
        def compute(self, vertex, messages):
            vertex.add_vertex(9)
            vertex.vote_to_halt()

    assert column(vf.from_edges([(1, 2)], workers=0).run(Adds(), compile=True))[9] == default
