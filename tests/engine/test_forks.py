"""An interpreted pass that an actor shares with forked processes gives what one process does."""

import os
import signal
import socket
import time
from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple

import networkx as nx
import numpy as np
import psutil
import pytest

import vertexflow as vf
from vertexflow import system

pytestmark = pytest.mark.skipif(not system.CAN_FORK, reason="only Linux forks")

GRAPH = nx.gnm_random_graph(700, 2000, seed=1, directed=True)
UNSET = object()
KEPT = {}  # what a program opens on its worker


def dawdle():
    """Makes a pass long enough to share, and returns the process that ran the vertex."""
    time.sleep(0.0004)
    return os.getpid()


def is_fork():
    return psutil.Process().cmdline() == psutil.Process().parent().cmdline()


@pytest.fixture
def on_actors(warm):
    def load(graph=GRAPH, workers=1):
        return vf.from_networkx(graph, workers=workers, threads=2, labels={"zone": "a"})

    return load


def assert_same_as_in_process(result, program, graph=GRAPH, processes=2):
    expected = vf.from_networkx(graph, workers=0).run(program, compile=False)
    got = result.to_pandas()
    assert got.pop("process").nunique() >= processes
    assert got.map(repr).equals(expected.to_pandas().drop(columns="process").map(repr))
    assert result.aggregates == expected.aggregates
    assert result.stats["messages"].tolist() == expected.stats["messages"].tolist()
    assert all(table.equals(expected.tables[name]) for name, table in result.tables.items())
    assert result.graph.edges().equals(expected.graph.edges())


@dataclass
class Note:
    sender: vf.Id
    amounts: list[Decimal]


class Line(NamedTuple):
    id: vf.Id
    heard: list[int]


class Link(vf.Edge):
    uses: int = 0
    last: Decimal | None = None


class Busy(vf.Vertex[Link]):
    process: int = 0
    heard: list[vf.Id]
    pair: tuple[int, Decimal] = (0, Decimal(0))
    vector: vf.Array[float]
    boss: vf.Id | None = None
    draw: float = 0.0
    _state: object = None


class Everything(vf.Pregel[Busy, Note]):
    total = vf.Aggregator[int](vf.Sum, persistent=True)
    seen = vf.Aggregator[set[int]](vf.Or)
    by_degree = vf.KeyedAggregator[int, Decimal](vf.Combiner(Decimal.__add__, Decimal(0)))
    lines = vf.Table(Line)

    def init(self, vertex):
        dawdle()
        self.total.add(1000)
        self.by_degree.add(0, Decimal(1))
        self.lines.add(Line(vertex.id, []))
        vertex._state = UNSET

    def compute(self, vertex, messages):
        vertex.process = dawdle() if self.superstep < 3 else vertex.process
        assert vertex._state is UNSET
        for note in messages:
            note.amounts.append(Decimal(1))
            vertex.heard.append(note.sender)
            vertex.pair, vertex.boss = (vertex.pair[0] + 1, vertex.pair[1] + sum(note.amounts)), note.sender
        vertex.vector, vertex.draw = np.arange(len(messages)), vertex.random()
        self.total.add(len(messages))
        self.seen.add({len(messages)})
        self.by_degree.add(vertex.degree, vertex.pair[1])
        self.lines.add(Line(vertex.id, [len(note.amounts) for note in messages]))
        if self.superstep < 2:
            vertex.broadcast(Note(vertex.id, [Decimal("0.1")]))
            for edge in vertex.in_edges[:1]:
                edge.send(Note(vertex.id, []))
                edge.uses, edge.last = edge.uses + 1, vertex.pair[1]
                vertex.send(edge.neighbor, Note(vertex.id, [Decimal(2)]))
            vertex.broadcast(Note(vertex.id, []), along="in")
        elif self.superstep == 2:
            vertex.wake_at(10)
            if vertex.draw < 0.1:
                vertex.remove()
            elif vertex.draw < 0.2 and vertex.boss is not None:
                vertex.add_edge(vertex.boss, uses=7)
            for edge in vertex.out_edges[3:]:
                edge.remove()
        if self.superstep:
            vertex.vote_to_halt()


@pytest.mark.parametrize(("workers", "name"), [(1, str), (2, int)])
def test_every_effect_comes_back(on_actors, workers, name):
    graph = nx.relabel_nodes(nx.gnm_random_graph(700 * workers, 2000 * workers, seed=1, directed=True), name)
    with on_actors(graph, workers) as loaded:
        assert_same_as_in_process(loaded.run(Everything(), compile=False), Everything(), graph, 2 * workers)


class Scored(vf.Vertex):
    process: int = 0
    score: float = 1.0


class Sums(vf.Pregel[Scored, float]):
    combine = vf.Sum
    total = vf.Aggregator[float](vf.Sum)

    def compute(self, vertex, messages):
        vertex.process, vertex.score = dawdle(), 0.1 + sum(messages) / 3
        self.total.add(vertex.score)
        for edge in vertex.out_edges if self.superstep < 2 else ():
            edge.send(vertex.score / (1 + edge.neighbor))
        vertex.vote_to_halt()


class Gathers(vf.GAS[Scored, float]):
    combine = vf.Max

    def gather(self, vertex, edge, neighbor):
        dawdle()
        return neighbor.score + neighbor.id

    def apply(self, vertex, total):
        vertex.process, vertex.score = dawdle(), max(total, 0.0)
        if vertex.id % 2 and self.superstep == 0:
            vertex.stay_active()

    def scatter(self, vertex, edge, neighbor):
        return dawdle() and self.superstep == 0 and neighbor.id % 3 == 0


@pytest.mark.parametrize("program", [Sums(), Gathers()], ids=repr)
def test_even_the_rounding_is_the_same(on_actors, program):
    with on_actors() as graph:
        assert_same_as_in_process(graph.run(program, compile=False), program)


class Troubled(vf.Pregel[Scored, int]):
    trouble: str
    path: str = ""

    def compute(self, vertex, messages):
        vertex.process, vertex.score = dawdle(), vertex.id
        if self.trouble == "file":
            KEPT["log"] = KEPT.get("log") or open(self.path, "w", buffering=1 << 20)  # noqa: SIM115
            KEPT["log"].write(f"{vertex.id}\n")
        elif self.trouble == "socket":
            ours, theirs = KEPT.get("ends") or KEPT.setdefault("ends", socket.socketpair())
            ours.send(b"%4d" % vertex.id)
            time.sleep(0.0002)
            vertex.score = int(theirs.recv(4))
        elif self.trouble == "error" and vertex.id % 100 == 99:
            vertex.score = 1 / 0
        elif self.trouble == "kill" and is_fork():
            os.kill(os.getpid(), signal.SIGKILL)
        elif self.trouble == "stall" and is_fork():
            time.sleep(600)
        if self.trouble == "file" and self.superstep:
            KEPT["log"].flush()
        if self.superstep:
            vertex.vote_to_halt()


@pytest.mark.parametrize("trouble", ["kill", "stall", "socket", "file"])
def test_what_a_fork_cannot_do_is_left_to_the_worker(on_actors, trouble, tmp_path):
    with on_actors() as graph:
        got = graph.run(Troubled(trouble=trouble, path=str(tmp_path / "log")), compile=False).to_pandas()
        [worker] = got["process"].unique()
        assert got["score"].tolist() == list(GRAPH) and not psutil.Process(worker).children()
    if trouble == "file":
        assert sorted(map(int, (tmp_path / "log").read_text().split())) == sorted([*GRAPH] * 2)


def test_an_error_names_the_vertex_that_it_would_alone(on_actors):
    messages = []
    for graph in (on_actors(), vf.from_networkx(GRAPH, workers=0)):
        with graph, pytest.raises(vf.ProgramError, match=r"(?s)ZeroDivisionError.*1 / 0") as caught:
            graph.run(Troubled(trouble="error"), compile=False)
        messages.append(str(caught.value).splitlines()[0])
    assert messages[0] == messages[1]
