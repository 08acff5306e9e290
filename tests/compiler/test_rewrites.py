"""Everyday Python stays compiled, and the rest is left to the interpreter, with the same answers."""

import enum
import gc
import heapq  # noqa: F401 (this and the like are for the programs below)
import json  # noqa: F401
import math
import random  # noqa: F401
import statistics  # noqa: F401
import types
import warnings
import weakref
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import vertexflow as vf
from tests.graphs import column, load, messy


class State(vf.Vertex):
    value: float = 0.0

    def twice(self):
        return 2 * self.out_degree


class Offer(NamedTuple):
    price: float
    seller: vf.Id
    rounds: int = 1


class Backward(NamedTuple):
    rank: int

    def __lt__(self, other):
        return self.rank > other.rank


class Colour(enum.IntEnum):
    RED = 3


PRIMES = (2, 3, 5)
TABLE = np.array([0.5, 1.5])
NAMES = {1: 2.0}
LIMIT = 1


def scaled(number, by=3):
    return number * by


def factorial(n):
    return 1 if n < 2 else n * factorial(n - 1)


def program_of(body):
    """As a notebook without its source text would make it."""
    scope = dict(globals())
    lines = "".join(f"        {line}\n" for line in body.split("\n"))
    source = (
        "class Program(vf.Pregel[State, int]):\n"
        "    scale = 4\n"
        "    def compute(self, vertex, messages):\n"
        "        if self.superstep == 0:\n"
        "            vertex.broadcast(vertex.out_degree)\n"
        "        else:\n"
        "            vertex.value = self.work(vertex, messages)\n"
        "            vertex.vote_to_halt()\n"
        f"    def work(self, vertex, messages):\n{lines}"
    )
    exec(compile(source, "<cell>", "exec"), scope)
    return scope["Program"]()


FAST = [
    "return sum(e.weight for e in vertex.out_edges) + sum((m / 2 for m in messages if m > 2), 1)",
    "return min(messages, default=math.inf) + max((e.weight for e in vertex.in_edges), default=0.5)",
    "k = vertex.out_degree\nreturn any(m > k for m in messages) + 2 * all(m for m in messages) + next((m for m in messages if m > k), -1)",
    "return scaled(vertex.twice()) + scaled(1.5, by=self.scale) + PRIMES[len(messages) % 3] + TABLE[vertex.degree % 2]",
    "counts = {}\nfor m in messages:\n    counts[m] = counts.get(m, 0) + 1\nreturn max(counts, key=lambda m: (counts[m], -m)) if counts else 0",
    "kept = [m for m in messages if m % 2]\nkept.append(4)\nkept.sort(reverse=True)\nreturn kept[0] - kept[-1] + (3 in kept) + (2 in messages)",
    "best = sorted(vertex.out_edges, key=lambda e: -e.weight)\nreturn best[0].weight + best[-1].weight / 10 if best else 0",
    "best = Offer(math.inf, vertex.id)\nfor e in vertex.edges:\n    best = min(best, Offer(e.weight, e.neighbor, rounds=2))\nreturn best.price * best.rounds",
    "total = 0\nfor i, (m, e) in enumerate(zip(messages, vertex.in_edges)):\n    total += i * m / e.weight\nreturn round(total, 2)",
    "best = None\nfor m in messages:\n    if best is None or m < best:\n        best = m\nreturn -1 if best is None else best + (best == 2)",
    "def near(m):\n    return abs(m - vertex.degree) < 3\nreturn len([m for m in messages if near(m)]) + (vertex.degree in (1, 2.0))",
    "seen = {e.neighbor: e.weight for e in vertex.out_edges}\nreturn sum(seen[e.neighbor] for e in vertex.in_edges if e.neighbor in seen)",
    "heap = [9]\nfor m in messages:\n    heapq.heappush(heap, m)\nreturn heap[0] + len(set(heap))",
    "grid = [[i * m for m in messages] for i in range(3)]\nreturn sum(sum(row) for row in grid) + np.zeros(2).sum()",
    "weights = np.array([float(e.weight) for e in vertex.out_edges])\nreturn weights.sum() + all(w > 2 for w in weights)",
    "k = total = 9\nwhile k > 2 and (gap := k - vertex.degree) > 0:\n    k, total = k - 1, total + gap\nreturn total",
    "if (count := len(messages)) > 1 and (mean := sum(messages) / count) > 2:\n    return mean\nreturn (a := count + 1) * (a := a + 2) + a",
    "x = vertex.degree\ny = x + (x := 2 * x + 1) + scaled(x, (x := 5)) + x\nx += (x := 100)\nreturn x + y + (x, (x := 1))[0]",
    "items = [1, 2, 3]\ni = vertex.degree % 2\ni, items[i] = i + 1, i\nj = items[j] = i - 1\nreturn items[0] + 10 * items[1] + 100 * items[2]",
    "items = [0, 0]\nitems[vertex.degree % 2] = 0.5\nreturn items[0] + (items[1] is True)",
    "scores = [0.0] * 2\nfor m in messages:\n    scores[m % 2] += TABLE[m % 2]\nreturn max(scores)",
    "votes = {}\nfor m in messages:\n    votes[m] = votes.get(m, 0) + TABLE[m % 2]\nreturn votes[max(votes, key=votes.get)] if votes else 0",
    "seen = set()\nfor e in vertex.edges:\n    if e.neighbor not in seen:\n        seen.add(e.neighbor)\nreturn len(seen) + (1.5 in {1, vertex.degree})",
    "order = sorted(vertex.edges, key=lambda e: vertex.random())\nreturn sum(i * e.weight for i, e in enumerate(order))",
    "low, high = TABLE\nrelu = np.array([max(0, m - high) for m in messages])\nreturn relu.sum() + low + np.iinfo(np.int8).max",
    "total = 0\nfor x in np.arange(vertex.degree).astype(np.int8):\n    total += x * 50\nreturn total",
    "x = vertex.degree\nreturn x - ((x := 3) if messages else 1) + (z := x if x > 2 else 7) + z + scaled(x, (x := x + 1) or 2)",
    "return float(f'{vertex.degree / 3:.2f}')",
    "return NAMES.get(vertex.degree, 0.0) + vertex.degree",
    "return statistics.mode([*messages, 1])",
    "return len(str(vertex.degree / 3))",
    "return (2**64 + vertex.degree) % 7",
    "return len(vertex.out_edges[1:])",
    "return Colour.RED * vertex.degree",
    "return len({m for m in messages})",
]

SLOW = [
    ("return len(json.dumps(vertex.degree))", "json.dumps"),
    ("return factorial(vertex.out_degree)", "recursion"),
    ("random.seed(1)\nreturn random.random()", "vertex.random()"),
    ("try:\n    return 1 / len(messages)\nexcept Exception:\n    return 0", "`try`"),
    ("items = [0, 0]\nitems[0] = (1, 2)\nreturn items[1]", "keep it to one type"),
    ("x = 'a' if messages else 1\nreturn x == 1", "different types"),
    ("f = lambda z: 2 * z\nreturn 1 if f is None else f(2)", "inner function"),
    ("return min(Backward(1), Backward(2)).rank", "operators of its own"),
    ("y = vertex.degree\nreturn y is len(messages)", "`is`"),
    ("x = 1\nreturn np.sinc(vertex.degree)", 'as a column or a parameter\n  File "<cell>", line 11'),
    ("return abs(vertex.degree + 1j)", "complex"),
    ("return np.sum(TABLE, where=TABLE > 1)", "where=array"),
    ("return math.nope if vertex.degree < 0 else 1", "no attribute 'nope'"),
]


@pytest.fixture(scope="module")
def graph():
    return load(messy(name=lambda i: f"v{i}"), workers=0)


@pytest.mark.parametrize("body", FAST, ids=range(len(FAST)))
def test_everyday_python_compiles(graph, body):
    program = program_of(body)
    expected = column(graph.run(program, compile=False))
    assert column(graph.run(program, compile=True)) == expected and len(set(expected.values())) > 1


@pytest.mark.parametrize(("body", "reason"), SLOW, ids=range(len(SLOW)))
def test_the_rest_is_interpreted_with_a_reason_and_a_line(graph, body, reason):
    program = program_of(body)
    with pytest.warns(vf.CompileWarning) as caught:
        result = graph.run(program)
    (message,) = [str(warning.message) for warning in caught]
    assert reason in message and ", line " in message and "numba" not in message.lower()
    assert not result.compiled and column(result) == column(graph.run(program, compile=False))


settings_module = types.ModuleType("settings_module")


class Limited(vf.Pregel[State, int]):
    settings = settings_module

    def compute(self, vertex, messages):
        vertex.value = LIMIT + TABLE[0] + self.settings.bonus
        vertex.vote_to_halt()


def test_globals_are_read_afresh(graph, monkeypatch):
    for limit, first, bonus in ((1, 0.5, 10), (2, 0.5, 10), (2, 0.25, 10), (2, 0.25, 20)):
        monkeypatch.setitem(globals(), "LIMIT", limit)
        monkeypatch.setitem(globals(), "TABLE", np.array([first]))
        settings_module.bonus = bonus
        assert set(column(graph.run(Limited(), compile=True)).values()) == {limit + first + bonus}


class Numbers(vf.Vertex):
    whole: int = vf.column()
    real: float = vf.column()
    small: np.int8 = 0
    single: np.float32 = 0.0
    smallest: vf.Id


class Mixer(vf.Pregel[Numbers, tuple[int, float, vf.Id]]):
    def compute(self, vertex, messages):
        best = math.inf
        for whole, real, sender in messages:
            best = min(best, sender)
            vertex.whole = whole // 3 - vertex.whole % 5 + (whole > real)
            vertex.real = max(vertex.real, real / (1 + abs(whole % 4)))
        if messages:
            vertex.smallest = best
        vertex.small, vertex.single = vertex.whole % 131, vertex.real
        if self.superstep < 2:
            vertex.broadcast((vertex.whole, vertex.real, vertex.id), along="all")
        vertex.vote_to_halt()


EDGE_CASES = st.sampled_from([0, -1, 2**53 + 1, 2**63 - 1, -(2**63)]) | st.integers(-(2**63), 2**63 - 1)


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(
    st.dictionaries(EDGE_CASES, st.tuples(EDGE_CASES, st.floats(allow_nan=False)), min_size=1, max_size=8), st.data()
)
def test_compiled_and_interpreted_runs_agree(vertices, data):
    ends = st.sampled_from(sorted(vertices))
    edges = data.draw(st.lists(st.tuples(ends, ends), max_size=15))
    wholes, reals = zip(*vertices.values(), strict=True)
    graph = vf.from_edges(edges, vertices={"id": list(vertices), "whole": wholes, "real": reals}, workers=0, threads=1)

    def answer(compile):
        try:
            with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
                return graph.run(Mixer(), compile=compile).to_pandas().to_csv()
        except vf.ProgramError as error:
            return str(error).split(":")[:2], str(error).splitlines()[1:]

    assert answer(True) == answer(False)


def test_compiling_does_not_keep_a_program_or_what_it_refers_to(tmp_path, monkeypatch):
    def analyse():
        graph = vf.from_edges([(1, 2)], workers=0)

        class Local(vf.Pregel[State, int]):
            def compute(self, vertex, messages):
                vertex.value = sum(sorted([edge.weight for edge in vertex.out_edges], key=lambda weight: -weight))
                vertex.vote_to_halt()

            def master(self):
                assert graph.num_vertices == 2

        assert graph.run(Local(), compile=True).compiled
        return weakref.ref(graph)

    monkeypatch.setenv("VERTEXFLOW_CACHE", str(tmp_path))
    graph = analyse()
    gc.collect()
    assert graph() is None
