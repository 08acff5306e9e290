"""A loop over out-edges becomes a broadcast where that changes nothing. The interpreter always runs the loop itself."""

import math
from typing import NamedTuple

import numpy as np
import pytest

import vertexflow as vf
from tests.graphs import load, messy
from tests.storage.programs import everything
from vertexflow.engine.messages.broadcasts import Broadcasts


class Spot(vf.Vertex):
    heard: float = 0.0
    calls: int = 0

    @property
    def half(self):
        return self.id / 2

    @property
    def counted(self):
        self.calls += 1
        return float(self.calls)


class Cell(NamedTuple):
    items: np.ndarray

    @property
    def next(self):
        self.items[0] += 1
        return self.items[0]


class Once(vf.Pregel[Spot, float]):
    limit: int = 5
    banned: set[int] = frozenset({1000})
    combine = vf.Min
    sent = vf.Aggregator[int](vf.Sum, persistent=True)

    def compute(self, vertex, messages):
        if self.superstep == 0:
            self.spread(vertex, vertex.id / 4)
        vertex.heard = min(messages, default=-1.0)
        vertex.vote_to_halt()

    def cost(self, start, weight, extra=0.25):
        return (start + extra if start > 0 else -start) + weight

    def relax(self, edge, start):
        if edge.weight < 0:
            raise ValueError("a weight is negative")
        if edge.weight == 0:
            return
        edge.send(self.cost(weight=edge.weight, start=start))


def rooted(number):
    return math.sqrt(abs(number))


def steady_if(self, vertex, x):
    for edge in vertex.out_edges:
        if x > 3:
            edge.send(x + edge.weight)
        else:
            edge.send(2 * x)


def helpers(self, vertex, x):
    for edge in vertex.out_edges:
        edge.send(max(rooted(x), vertex.half))


def helper_of_the_weight(self, vertex, x):
    for edge in vertex.out_edges:
        edge.send(self.cost(x, edge.weight))


def helper_that_sends(self, vertex, x):
    for edge in vertex.out_edges:
        self.relax(edge, x)


def guards(self, vertex, x):
    for edge in vertex.out_edges:
        if edge.neighbor in self.banned:
            continue
        distance = x + edge.weight
        if edge.weight < self.limit or distance < 1e9:
            edge.send(distance)


def rare_effect(self, vertex, x):
    for edge in vertex.out_edges:
        if edge.weight > 100:
            self.sent.add(1)
        edge.send(x)


def inside_another_loop(self, vertex, x):
    for turn in range(2):
        for edge in vertex.out_edges:
            if turn == 1:
                edge.send(x + edge.weight)


def filter_by_weight(self, vertex, x):
    for edge in vertex.out_edges:
        if edge.weight < self.limit:
            edge.send(x + edge.weight)


def message_by_weight(self, vertex, x):
    for edge in vertex.out_edges:
        edge.send(x if edge.weight < self.limit else -x)


def weighed_or_not(self, vertex, x):
    for edge in vertex.out_edges:
        edge.send(x if edge.weight < self.limit else x + edge.weight)


def twice(self, vertex, x):
    for edge in vertex.out_edges:
        edge.send(x + edge.weight)
    for edge in vertex.out_edges:
        edge.send(x + 3)


def optional(self, vertex, x):
    for edge in vertex.out_edges:
        start = None if x > 5 else x
        if start is not None:
            edge.send(start + edge.weight)


def two_sends(self, vertex, x):
    for edge in vertex.out_edges:
        edge.send(x + edge.weight)
        edge.send(x + 3)


def first_edge_only(self, vertex, x):
    for edge in vertex.out_edges:
        edge.send(x)
        break


def running_total(self, vertex, x):
    for edge in vertex.out_edges:
        x = x + 1
        edge.send(x)


def read_afterwards(self, vertex, x):
    weight = 0
    for edge in vertex.out_edges:
        weight = edge.weight
        edge.send(x)
    vertex.calls = weight


def effect_after_the_send(self, vertex, x):
    for edge in vertex.out_edges:
        edge.send(x)
        self.sent.add(1)


def property_with_an_effect(self, vertex, x):
    for edge in vertex.out_edges:
        edge.send(vertex.counted)


def hidden_property(self, vertex, x):
    cell = Cell(np.zeros(1))
    for edge in vertex.out_edges:
        edge.send(cell.next)


def draws(self, vertex, x):
    for edge in vertex.out_edges:
        edge.send(vertex.random())


def ufunc_with_out(self, vertex, x):
    items = np.zeros(1)
    for edge in vertex.out_edges:
        edge.send(np.add(items, 1.0, items)[0])


def whole_numbers(self, vertex, x):
    for edge in vertex.out_edges:
        edge.send(2**53 + 1 + edge.weight)


def weight_twice(self, vertex, x):
    for edge in vertex.out_edges:
        edge.send(x + edge.weight + edge.weight)


ALWAYS = [steady_if, helpers, helper_of_the_weight, helper_that_sends, guards, rare_effect, inside_another_loop]
SOMETIMES = [filter_by_weight, message_by_weight, weighed_or_not, twice]
NEVER = [
    *(two_sends, first_edge_only, running_total, read_afterwards, effect_after_the_send, property_with_an_effect),
    *(hidden_property, draws, ufunc_with_out, whole_numbers, weight_twice),
]


def program_of(spread):
    return type("Spreading", (Once,), {"spread": spread})()


@pytest.mark.parametrize("spread", [*ALWAYS, *SOMETIMES, *NEVER, optional], ids=lambda spread: spread.__name__)
def test_a_loop_gives_what_the_interpreter_does(spread, monkeypatch):
    graph, reaches, collect = load(messy(), workers=0), [], Broadcasts.collect
    expected = graph.run(program_of(spread), compile=False)
    monkeypatch.setattr(Broadcasts, "collect", lambda *given: reaches.append(given[3]) or collect(*given))
    result = graph.run(program_of(spread), compile=True)
    assert everything(result) == everything(expected)
    assert result.stats.messages.tolist() == expected.stats.messages.tolist()
    if spread in SOMETIMES:
        assert 0 < reaches[0] < result.stats.messages[0]
    elif spread is not optional:
        assert reaches[0] == (graph.num_edges if spread in ALWAYS else 0)


def inverse(number):
    return 1 / number


def fails_in_a_helper(self, vertex, x):
    for edge in vertex.out_edges:
        edge.send(inverse(x - x))


def fails_on_a_later_edge(self, vertex, x):
    for edge in vertex.out_edges:
        edge.send(x)
        inverse(edge.weight - 2)


@pytest.mark.parametrize("spread", [fails_in_a_helper, fails_on_a_later_edge])
def test_a_failure_in_a_trial_names_the_helpers_line(spread):
    with pytest.raises(
        vf.ProgramError, match=r"(?s)at vertex 0 in superstep 0: ZeroDivision.*inverse.*return 1 / number"
    ):
        vf.from_edges([(0, 1, 1), (0, 2, 2)], workers=0).run(program_of(spread), compile=True)
