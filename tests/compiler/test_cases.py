"""Programs on which Numba's own meaning is not Python's, each with the right answer."""

import math
import os
import signal
import threading
import warnings

import numba
import numpy as np
import pytest

import vertexflow as vf
from tests.compiler.trials import unfreed


class State(vf.Vertex):
    values: vf.Array[float]
    total: vf.Array[float]


def program_of(body, **names):
    """Makes a program whose `body` leaves its answer in `out`. It has the int `one`, which is not a constant."""
    scope = {"vf": vf, "np": np, "math": math, "State": State, "__name__": __name__, **names}
    lines = "".join(f"        {line}\n" for line in body.split("\n"))
    source = (
        "class Program(vf.Pregel[State, int]):\n"
        "    def compute(self, vertex, messages):\n"
        f"        one = vertex.degree\n{lines}"
        "        vertex.values = out\n"
        "        vertex.vote_to_halt()\n"
    )
    exec(compile(source, "<cell>", "exec"), scope)
    return scope["Program"]()


@pytest.fixture(scope="module")
def graph():
    return vf.from_edges([("a", "b")], directed=False, workers=0, threads=1)


def answer(graph, program, compile):
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return list(graph.run(program, compile=compile).to_pandas()["values"]["a"])


RIGHT = [
    ("m = np.array([[1, 2], [3, 4], [5, 6]])\nm -= m[0]\nout = m.ravel()", [0, 0, 2, 2, 4, 4]),
    ("out = np.array([1, 2, 3, 4])\nout[1:] += out[:-1]", [1, 3, 5, 7]),
    ("m = np.array([[1, 2], [3, 4]])\nm += m.T\nout = m.ravel()", [2, 5, 5, 8]),
    ("out = [1.5 in {1, one}, 1.0 in {2, one}, 1.5 in {one: 2}]", [False, True, False]),
    ("out = [1, 2, 3, 4]\nout[::-1] = out", [4, 3, 2, 1]),
    ("out = [len(range(-(2**62), 2**62, 2**61 * one))]", [4]),
    (
        "a = np.array([1.0, -1.0])\nout = [a[0] / (one - 1), a[1] / 0, np.array([7])[0] // (one - 1)]",
        [math.inf, -math.inf, 0],
    ),
    ("a = np.array([1.0, 2.0]) > 0\nout = [a[0] + a[1], sum(a), (one > 0) + (one > 0)]", [1, 2, 2]),
    ("total = 0.0\nfor x in np.zeros(one):\n    total += x\nout = [1 / total]", [math.inf]),
    ("d = {0.0: 1}\nd[-0.0 * one] = 2\nout = [len(d), d[0]]", [1, 2]),
    ("d = {i: i for i in range(2)}\nd[np.arange(3)[2]] = 5\nout = [*d.keys(), *d.values()]", [0, 1, 2, 0, 1, 5]),
    ("out = np.array([-(2**63), one]) // -1", [-(2**63), -1]),
    ("a = np.array([-(2**63), 7])\nout = [*(a % -one), *np.fmod(a, -one), np.int8(-128) % np.int8(-one)]", [0] * 5),
    ("out = [1, 2]\nout.insert(one if one else None, np.arange(9)[8])", [1, 8, 2]),
    ("out = np.clip(np.array([1, 200], np.uint8), -one, 300)", [1, 200]),
    ("out = np.partition(np.array([3, one, 2]), 1)[1:2] + sum(map(lambda x: x * one, [1, 2]))", [5]),
    ("out = [round(np.array([2.675])[0] * one, 2), round(2.675 * one, 2)]", [2.68, 2.67]),
]


@pytest.mark.parametrize(("body", "expected"), RIGHT, ids=range(len(RIGHT)))
def test_the_answer_is_pythons(graph, compile, body, expected):
    assert answer(graph, program_of(body), compile) == expected


WRONG = [
    ("vertex.total = np.zeros(6)\nvertex.total += np.ones(2)", "ValueError"),
    ("vertex.total = np.zeros(5_000_000)\nvertex.total += np.ones(2)", "ValueError"),
    ("vertex.total += np.ones(2)", "ValueError"),
    ("np.add(np.ones(6), np.ones(6), np.ones(2))", "ValueError"),
    ("m = np.ones((3, 2))\nm *= np.ones((2, 2))", "ValueError"),
    ("x = np.cross(np.ones(3), np.ones(4))", "ValueError"),
    ("x = np.ones(3)[np.array([True, False])]", "IndexError"),
    ("a = np.zeros(1, int)\na[0] = math.nan * one", "ValueError"),
    ("d = {1: 1, 2: 2}\nfor key in d:\n    d[key + 2] = 0", "RuntimeError"),
    ("total = 0.0\nfor x in np.zeros(one - 1):\n    total += x\nx = 1 / total", "ZeroDivisionError"),
]


@pytest.mark.parametrize(("body", "error"), WRONG, ids=range(len(WRONG)))
def test_the_error_is_pythons(graph, compile, body, error):
    with pytest.raises(vf.ProgramError, match=rf"(?s)vertex 'a' in superstep 0: {error}.*<cell>\", line [4-7]"):
        answer(graph, program_of(f"{body}\nout = [0]"), compile)


def test_what_is_off_the_list_is_interpreted(graph):
    with pytest.raises(vf.ProgramError, match="indexing does not compile"):
        answer(graph, program_of("out = [np.ones(2).flat[one + 5]]"), True)
    with pytest.raises(vf.ProgramError, match="IndexError"):
        answer(graph, program_of("out = [np.ones(2).flat[one + 5]]"), False)


@vf.kernel
def doubled(flags):
    return flags[0] + flags[1]


@numba.njit
def halved(number):
    return number / 2


@numba.vectorize(["float64(float64)"])
def tripled(number):
    return number * 3


def test_machine_code_that_a_program_calls_keeps_its_own_meaning(graph, compile):
    body = "a = np.ones(2)\nout = [doubled(a > 0), halved(a[0]), tripled(a)[0], tripled(a[0]) / (one - 1)]"
    program = program_of(body, doubled=doubled, halved=halved, tripled=tripled)
    assert answer(graph, program, compile) == [2, 0.5, 3, math.inf]


def test_a_run_that_raises_frees_what_it_held(graph):
    def fail(array, index):
        return array[index]

    program = program_of(
        "big = np.ones(500_000)\nrows = [big[1:], {1: big}[1]]\nout = [fail(rows[0], 10**6) + big[0]]", fail=fail
    )
    with pytest.raises(vf.ProgramError):
        graph.run(program, compile=True)
    before = unfreed()
    for _ in range(5):
        with pytest.raises(vf.ProgramError, match="IndexError"):
            graph.run(program, compile=True)
    assert unfreed() <= before


ENDLESS = [
    "x = 0.0\nfor i in range(span):\n    x = math.sin(x + i)\nout = [x]",
    "out = [sum(math.sin(i) for i in range(span))]",
    "x = 0.0\nfor a in range(span // 100):\n    for b in range(100):\n        x = math.sin(x + b)\nout = [x]",
]


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("body", ENDLESS, ids=range(len(ENDLESS)))
def test_ctrl_c_stops_a_long_for_loop(body, threads):
    program = program_of(f"span = 10**15 * (self.num_vertices > 2)\n{body}")
    vf.from_edges([(0, 1)], workers=0, threads=threads).run(program, compile=True)  # which compiles it
    graph = vf.from_edges([(i, i + 1) for i in range(5000)], workers=0, threads=threads)
    threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        graph.run(program, compile=True)


class Mark(vf.Vertex):
    value: float = 0.0


class Seeded(vf.Pregel[Mark, int]):
    seeds: set[str]
    weights: dict[str, int]

    def compute(self, vertex, messages):
        vertex.value = (vertex.id in self.seeds) + self.weights.get(vertex.id, 0)
        vertex.vote_to_halt()


def test_an_id_is_found_among_texts(graph):
    result = graph.run(Seeded(seeds={"a"}, weights={"b": 10}), compile=True)
    assert result.to_pandas()["value"].to_dict() == {"a": 1, "b": 10}


class Looking(vf.Pregel[Mark, int]):
    counts: dict[int, int]
    levels: set[float]

    def compute(self, vertex, messages):
        key = None if vertex.id == 0 else vertex.id
        vertex.value = (key in self.counts) + 2 * (vertex.id in self.levels) + self.counts.get(vertex.id, 0.5) % 4 * 8
        vertex.vote_to_halt()


def test_a_parameter_is_asked_for_keys_of_another_type(compile):
    graph = vf.from_edges([(0, 1), (1, 2**53 + 1)], workers=0)
    result = graph.run(Looking(counts={1: 2**60 + 1}, levels={1.0, 2.0**53}), compile=compile)
    assert result.to_pandas()["value"].tolist() == [4, 11, 4]
