import inspect
import math
import os
import signal
import sys
import threading
import time
from typing import NamedTuple

import pytest
from IPython.core.interactiveshell import InteractiveShell

import vertexflow as vf
from benchmarks.textbook import PageRank, Search
from tests.graphs import column
from vertexflow.compiler import interrupts
from vertexflow.engine.worker import Worker


class State(vf.Vertex):
    count: int = 0
    score: float = 0.0


class Pair(NamedTuple):
    a: int
    b: float


def helper(number):
    return math.sqrt(number)  # 7


class Faulty(vf.Pregel[State, float]):
    fault: int
    combine = vf.Sum

    def compute(self, vertex, messages):
        if self.superstep < 1 or vertex.id != 2:
            return
        if self.fault == 0:
            vertex.score = 1 / (vertex.id - 2)  # 0
        elif self.fault == 1:
            vertex.score = vertex.out_edges[5].weight  # 1
        elif self.fault == 2:
            vertex.count = vertex.id * 2**62  # 2
        elif self.fault == 3:
            vertex.count = vertex.score / 1  # 3
        elif self.fault == 4:
            vertex.send(99, 1.0)  # 4
        elif self.fault == 5:
            raise ValueError(f"no good at {vertex.score + 0.5} and {vertex.id}")  # 5
        elif self.fault == 6:
            vertex.broadcast(Pair(1, 2.0))  # 6
        elif self.fault == 7:
            vertex.score = helper(-1)
        elif self.fault == 8:
            if vertex.id > 5:
                late = 1
            vertex.count = late  # 8
        else:
            vertex.score = min(messages)  # 9


TEXTS = [
    "ZeroDivisionError",
    "IndexError",
    "OverflowError",
    "the field count takes int, not float",
    "no vertex 99",
    "ValueError: no good at 0.5 and 2",
    "a message takes float, not Pair",
    "math domain error" if sys.version_info < (3, 14) else "expected a nonnegative input",
    "UnboundLocalError",
    "empty",
]


def test_a_failure_names_vertex_superstep_and_line(here_and_on_actors, compile):
    graph = vf.from_edges([(1, 2), (2, 3)], **here_and_on_actors)
    lines = inspect.getsource(inspect.getmodule(helper) or helper).splitlines()
    for fault, text in enumerate(TEXTS):
        with pytest.raises(vf.ProgramError, match="at vertex 2 in superstep 1") as caught:
            graph.run(Faulty(fault=fault), compile=compile, max_supersteps=3)
        line = next(number for number, code in enumerate(lines, 1) if code.endswith(f"  # {fault}"))
        assert text in str(caught.value) and f'test_faults.py", line {line},' in str(caught.value)
    assert column(graph.run(Search(source=1))) == {1: 0, 2: 1, 3: 2}


class Misspelt(vf.Pregel[State, float]):
    def compute(self, vertex, messages):
        vertex.scoer = 1.0


class MisspeltRead(vf.Pregel[State, float]):
    damping: float = 0.5

    def compute(self, vertex, messages):
        vertex.score = self.dampnig


class SelfWriter(vf.Pregel[State, float]):
    total: float = 0.0

    def compute(self, vertex, messages):
        self.total += 1


class Meddler(vf.GAS[State, float]):
    combine = vf.Sum

    def gather(self, vertex, edge, neighbor):
        neighbor.score = 1.0
        return 1.0

    def apply(self, vertex, total):
        pass


class Arithmetic(vf.Pregel[State, float]):
    def compute(self, vertex, messages):
        vertex.count = vertex.id % 2


@pytest.mark.parametrize(
    ("program", "text", "code"),
    [
        (Misspelt, "State has no field 'scoer': did you mean 'score'?", "vertex.scoer = 1.0"),
        (MisspeltRead, "no parameter 'dampnig': did you mean 'damping'?", "self.dampnig"),
        (SelfWriter, "Only master can set a parameter", "self.total += 1"),
        (Meddler, "neighbor is read-only in gather", "neighbor.score = 1.0"),
        (Arithmetic, "not used as a number", "vertex.id % 2"),
    ],
)
@pytest.mark.parametrize("compile", [None, False])
def test_mistakes_are_explained_in_python_terms(program, text, code, compile):
    with pytest.raises(vf.ProgramError) as caught:
        vf.from_edges([("a", "b")], workers=0).run(program(), compile=compile, max_supersteps=2)
    message = str(caught.value)
    assert text in message and code in message and "numba" not in message.lower() and message.count("\n") == 2


def test_an_unknown_source_is_named(here_and_on_actors):
    with pytest.raises(vf.InputError, match="source is '1', but the graph has no such vertex"):
        vf.from_edges([(1, 2)], **here_and_on_actors).run(Search(source="1"))


def test_the_graph_is_usable_after_ctrl_c(here_and_on_actors):
    graph = vf.from_edges([(1, 2), (2, 3)], **here_and_on_actors)
    interrupt = threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        graph.run(PageRank(iterations=10**9), on_superstep=lambda stats: stats.superstep or interrupt.start())
    assert column(graph.run(Search(source=2))) == {1: -1, 2: 0, 3: 1}


class Stuck(vf.Pregel[State, float]):
    def compute(self, vertex, messages):
        while self.superstep and vertex.score >= 0:
            vertex.count = vertex.count % 7 + 1


def test_ctrl_c_ends_a_compiled_loop_on_every_thread():
    graph = vf.datasets.grid(100, workers=0, threads=2)
    interrupt = threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        graph.run(Stuck(), compile=True, on_superstep=lambda stats: interrupt.start())
    assert max(column(graph.run(Search(source=0))).values()) == 198


def test_a_failure_stops_every_lane_even_those_that_have_not_begun():
    def lane(index):
        while index:
            interrupts.poll()
            time.sleep(0.001)
        raise ZeroDivisionError

    worker = Worker(0, 1, threads=2)
    with pytest.raises(ZeroDivisionError):
        worker.parallel(lane, lanes=4)
    assert worker.parallel(lambda index: interrupts.poll() or index) == [0, 1]


class Chatty(vf.Pregel[State, float]):
    """Counts for a while, and only then needs room for a message."""

    def compute(self, vertex, messages):
        if self.superstep:
            for number in range(300_000_000):
                vertex.count = (vertex.count + number) % 1_000_003
            vertex.send(vertex.id, 1.0)


def test_ctrl_c_that_lands_in_a_call_from_compiled_code_ends_the_run():
    graph = vf.from_edges([(1, 1)], workers=0)
    interrupt = threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        graph.run(Chatty(), compile=True, on_superstep=lambda stats: stats.superstep or interrupt.start())
    assert column(graph.run(Search(source=1))) == {1: 0}


CELL = """
import vertexflow as vf
class Twice(vf.Vertex):
    value: int = 0
class Doubler(vf.Pregel[Twice, int]):
    def compute(self, vertex, messages):
        vertex.value = FACTOR * vertex.id // (vertex.id - POLE)
        vertex.vote_to_halt()
"""


def test_a_program_from_a_notebook_cell(warm, monkeypatch, tmp_path):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])  # which the shell replaces
    shell = InteractiveShell()
    shell.run_cell(f"FACTOR, POLE = 2, 0{CELL}").raise_error()
    graph = vf.from_edges([(1, 2)], workers=2, threads=2)
    assert column(graph.run(shell.ev("Doubler()"), compile=True)) == {1: 2, 2: 2}
    shell.run_cell("POLE = 2")
    with pytest.raises(vf.ProgramError, match=r"at vertex 2 .*\n.*line 7.*\n +vertex.value = FACTOR"):
        graph.run(shell.ev("Doubler()"), compile=True)


class Paused(vf.Pregel[State, float]):
    def compute(self, vertex, messages):
        breakpoint()
        vertex.vote_to_halt()


def test_the_interpreter_stops_at_a_breakpoint(monkeypatch):
    seen = []
    monkeypatch.setattr("sys.breakpointhook", lambda: seen.append(inspect.currentframe().f_back.f_locals["vertex"].id))
    vf.from_edges([(1, 2)], workers=0).run(Paused(), compile=False)
    assert seen == [1, 2]
