"""Values are instances of the user's own classes, on any worker and back on the driver."""

import enum
import functools
import operator
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from typing import NamedTuple

import networkx as nx
import pytest

import vertexflow as vf

pytestmark = pytest.mark.filterwarnings("ignore::vertexflow.errors.CompileWarning")


class Health(enum.Enum):
    S = "susceptible", 1.0
    I = "infected", 0.5  # noqa: E741

    def __init__(self, word, speed):
        self.speed = speed


class Right(enum.Flag):
    NONE = 0
    READ = 1
    WRITE = 2
    RUN = 4
    ALL = 7


@dataclass(frozen=True, order=True)
class Case:
    day: int
    health: Health


class Row(NamedTuple):
    id: vf.Id
    case: Case


class Person(vf.Vertex):
    state: Health = Health.S
    case: Case | None = None
    rights: Right = Right.NONE


def require(condition):
    """Stands for `assert`, through which pytest would become part of the program and of its checkpoints."""
    if not condition:
        raise ValueError("a value is not of the program's class")


def union(a, b):
    return a | b


class Spread(vf.Pregel[Person, tuple[Case, Right]]):
    wanted: Health = Health.S
    rights = vf.Aggregator[Right](vf.Combiner(union, Right.NONE), persistent=True)
    states = vf.KeyedAggregator[Health, int](vf.Sum, persistent=True)
    cases = vf.Table(Row)

    def compute(self, vertex, messages):
        require(type(self.rights.value) is Right)
        infectious = [rights for case, rights in messages if case == Case(self.superstep - 1, Health.I)]
        if vertex.state is self.wanted and (infectious or vertex.id == 0):
            vertex.state, vertex.case = Health.I, Case(self.superstep, Health.I)
            vertex.rights = functools.reduce(operator.or_, infectious, Right.READ | Right.RUN)
            vertex.broadcast((vertex.case, vertex.rights))
            self.rights.add(vertex.rights)
            self.states.add(vertex.state, int(2 * vertex.state.speed))
            self.cases.add(Row(vertex.id, vertex.case))
        vertex.vote_to_halt()

    def master(self):
        require(self.rights.value is Right.READ | Right.RUN and list(self.states.value) == [Health.I])
        self.wanted = Health["S"]


class Patient(vf.Vertex):
    state: Health = vf.column()
    ill: bool = False


class Examine(vf.Pregel[Patient, int]):
    def compute(self, vertex, messages):
        vertex.ill = vertex.state is Health.I
        vertex.vote_to_halt()


NETWORK = nx.disjoint_union(nx.path_graph(6), nx.path_graph(3))
DAYS = nx.shortest_path_length(NETWORK, 0)


def check(result):
    frame = result.to_pandas()
    assert (frame.state == Health.I).tolist() == [node in DAYS for node in NETWORK]
    assert frame["case"].dropna().to_dict() == {node: Case(day, Health.I) for node, day in DAYS.items()}
    assert frame.rights.tolist() == [Right.READ | Right.RUN] * 6 + [Right.NONE] * 3
    assert result.aggregates == {"rights": Right.READ | Right.RUN, "states": {Health.I: 6}}
    assert result.tables["cases"]["case"].tolist() == [Case(day, Health.I) for day in range(6)]
    assert result.watched["case"].iloc[-1] == Case(1, Health.I)
    assert result.graph.vertex(1)["state"] is Health.I
    assert result.graph.run(Examine()).to_pandas().ill.sum() == 6
    assert list(result.graph.subgraph(lambda rows: rows.state == Health.I).vertices().index) == list(DAYS)


def test_enums_flags_and_dataclasses_come_back_as_the_users_own(here_and_on_actors, tmp_path):
    method, graph = Case.__eq__, vf.from_networkx(NETWORK, **here_and_on_actors)
    check(graph.run(Spread(), watch=[1], checkpoint=tmp_path, checkpoint_every=3))
    resumed = graph.run(Spread(), watch=[1], checkpoint=tmp_path, checkpoint_every=3)
    assert resumed.resumed_from
    check(resumed)
    assert Case.__eq__ is method


def test_they_do_after_a_resize(ray_cluster, tmp_path):
    with vf.from_networkx(NETWORK, workers=0) as graph:
        result = graph.run(Spread(), watch=[1])
        graph.resize(2)
        result.write(tmp_path / "people.parquet")  # for which the workers unpickle the values
        check(result)


def test_ids_of_the_users_classes_do_too(here_and_on_actors):
    cases = [Case(day, Health.S) for day in range(4)]
    graph = vf.from_networkx(nx.path_graph(cases), **here_and_on_actors)
    assert graph.path(cases[0], cases[3]) == cases == list(graph.vertices().index)
    assert graph.neighbors(cases[1]) == [cases[0], cases[2]]


def test_a_checkpoint_gives_a_new_process_the_classes_of_its_script(tmp_path):
    (script := tmp_path / "script.py").write_text(
        textwrap.dedent("""
            import enum, sys
            import vertexflow as vf

            class Right(enum.Flag):
                NONE, READ, WRITE = 0, 1, 2

            class Group(vf.Vertex):
                rights: Right = Right.NONE

            class Inherit(vf.Pregel[Group, Right]):
                seen = vf.Aggregator[Right](vf.Combiner(lambda a, b: a | b, Right.NONE), persistent=True)

                def compute(self, vertex, messages):
                    if messages or vertex.id == 0:
                        vertex.rights = messages[0] | self.seen.value if messages else Right.READ | Right.WRITE
                        vertex.broadcast(vertex.rights)
                        self.seen.add(vertex.rights)
                    vertex.vote_to_halt()

            graph = vf.from_edges([(i, i + 1) for i in range(6)], workers=0)
            result = graph.run(Inherit(), compile=False, checkpoint=sys.argv[1], checkpoint_every=4)
            print(result.resumed_from, set(result.to_pandas().rights) == {Right.READ | Right.WRITE})
        """)
    )
    outputs = [subprocess.check_output([sys.executable, script, tmp_path / "run"], text=True) for _ in range(2)]
    assert outputs == ["None True\n", "4 True\n"]
