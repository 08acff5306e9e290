"""Ordered runs, against a few lines of Python that do what the manual says, and against Dijkstra's algorithm."""

import math
import random
from collections import Counter
from typing import NamedTuple

import networkx as nx
import pytest

import vertexflow as vf
from benchmarks.textbook import OrderedPaths, Place, ShortestPaths
from tests.graphs import column, load, messy
from tests.storage.programs import cut_short

pytestmark = pytest.mark.usefixtures("simulated")

LAYOUTS = [{"workers": 0, "threads": 2}, {"workers": 3, "partitioner": "hash"}, {"workers": 4, "partitioner": "hdrf"}]


def grid(side):
    network, rng = nx.convert_node_labels_to_integers(nx.grid_2d_graph(side, side)), random.Random(side)
    nx.set_edge_attributes(network, {edge: rng.randint(1, 255) for edge in network.edges}, "weight")
    return network


class Turn(NamedTuple):
    superstep: int
    id: int
    mail: int


class Player(vf.Vertex):
    turns: int = 0


def key_of(id, turns, mail):
    """Goes up and down as mail combines, and below the keys that have run."""
    return (37 * id + 11 * mail * mail + 5 * turns) % 600 / 3 - 50


class Game(vf.Pregel[Player, int]):
    order_width: float
    combine = vf.Sum
    log = vf.Table(Turn)

    def order(self, vertex, message):
        return key_of(vertex.id, vertex.turns, message)

    def compute(self, vertex, messages):
        self.log.add(Turn(self.superstep, vertex.id, sum(messages)))
        vertex.turns += 1
        if vertex.turns <= 4:
            vertex.broadcast(vertex.turns)
        if vertex.id % 5 or vertex.turns % 3 == 0:
            vertex.vote_to_halt()


def play(network, width):
    """Returns the rows of `Game.log`."""
    turns, mail, awake, log, superstep = Counter(), Counter(), set(network), [], 0
    while awake or mail:
        buckets = {id: math.floor(key_of(id, turns[id], mail[id]) / width) for id in mail.keys() - awake}
        running = awake | {id for id in buckets if buckets[id] == min(buckets.values())}
        log += [[superstep, id, mail.pop(id, 0)] for id in sorted(running)]
        turns.update(running)
        for id in running:
            for _, neighbor in network.out_edges(id) if turns[id] <= 4 else ():
                mail[neighbor] += turns[id]
        awake, superstep = {id for id in running if not (id % 5 or turns[id] % 3 == 0)}, superstep + 1
    return log


@pytest.mark.parametrize("options", LAYOUTS)
@pytest.mark.parametrize("width", [0.25, 7])
def test_a_fixed_width_gives_the_same_supersteps_on_any_layout(options, width, compile):
    network = messy(vertices=70, edges=200)
    result = load(network, **options).run(Game(order_width=width), compile=compile)
    assert result.tables["log"].values.tolist() == play(network, width)


def test_a_checkpoint_has_those_who_wait(tmp_path):
    network = messy()
    cut_short(load(network, workers=2), Game(order_width=1), 20, tmp_path)
    result = load(network, workers=3).run(Game(order_width=1), checkpoint=tmp_path)
    assert result.resumed_from == 20 and result.tables["log"].values.tolist() == play(network, 1)


class Dijkstra(OrderedPaths):
    order_width = 1


@pytest.mark.parametrize("memory", [None, "100MB"])
def test_with_a_width_of_1_each_vertex_sends_once(memory):
    network = grid(40)
    result = load(network, workers=0, memory=memory).run(Dijkstra(source=0))
    assert column(result) == nx.single_source_dijkstra_path_length(network, 0)
    assert result.stats.messages.sum() == 2 * network.number_of_edges()


@pytest.mark.parametrize("options", [*LAYOUTS, {"workers": 2}, {"workers": 8}], ids=str)
def test_the_engines_width_gives_the_same_answer_for_far_less_work(options):
    network = grid(150)
    graph = load(network, **options)
    ordered, unordered = graph.run(OrderedPaths(source=0)), graph.run(ShortestPaths(source=0))
    assert column(ordered) == nx.single_source_dijkstra_path_length(network, 0)
    assert ordered.stats.messages.sum() < 0.5 * unordered.stats.messages.sum()
    if options == {"workers": 2}:  # whose workers each go on alone, as they have few mirrors
        assert ordered.supersteps < 0.7 * unordered.supersteps


def test_an_interpreted_program_is_ordered_too():
    network = grid(30)
    result = load(network, workers=2).run(OrderedPaths(source=0), compile=False)
    assert column(result) == nx.single_source_dijkstra_path_length(network, 0)


@pytest.mark.parametrize("scale", [1e-300, 1e300])
@pytest.mark.parametrize("workers", [0, 2])
def test_keys_may_be_of_any_size(scale, workers):
    network = grid(40)
    for number, (*_, data) in enumerate(network.edges(data=True)):
        data["weight"] = math.inf if number % 50 == 7 else data["weight"] * scale * (number % 11 > 0)
    result = load(network, workers=workers).run(OrderedPaths(source=0))
    assert column(result) == nx.single_source_dijkstra_path_length(network, 0)


class Culling(vf.Pregel[Player, int]):
    """Vertex 0 writes to all, and `master` wakes everyone while most of that mail still waits."""

    combine, order_width = vf.Sum, 1

    def order(self, vertex, message):
        return vertex.id

    def compute(self, vertex, messages):
        vertex.turns += sum(messages)
        if self.superstep == 0:
            vertex.broadcast(10)
        elif self.superstep == 1 and vertex.id == 0:
            vertex.remove()
        vertex.vote_to_halt()

    def master(self):
        if self.superstep == 2:
            self.wake_all()


@pytest.mark.parametrize("workers", [0, 2])
def test_mail_waits_through_a_mutation_and_comes_with_any_wake_up(workers):
    result = vf.from_networkx(nx.star_graph(6), workers=workers).run(Culling())
    assert column(result) == {0: 60, **dict.fromkeys(range(1, 7), 10)}
    assert result.stats.active.tolist() == [7, 1, 1, 6] and result.graph.num_vertices == 6


def test_a_run_that_is_cut_short_while_vertices_wait_has_not_converged():
    with pytest.warns(vf.ConvergenceWarning):
        result = vf.from_edges([(0, leaf, leaf) for leaf in range(1, 9)], workers=0).run(
            Dijkstra(source=0), max_supersteps=3
        )
    assert [id for id, distance in column(result).items() if distance < math.inf] == [0, 1, 2]


class BadKey(Dijkstra):
    def order(self, vertex, message):
        return math.nan if vertex.id == 2 else message


class TupleKey(Dijkstra):
    def order(self, vertex, message):
        return message, vertex.id


class Meddling(Dijkstra):
    def order(self, vertex, message):
        vertex.distance = message
        return message


class NoWidth(OrderedPaths):
    order_width = 0


class Uncombined(OrderedPaths):
    combine = None


class WrongArguments(ShortestPaths):
    def order(self, message):
        return message


@pytest.mark.parametrize(
    ("program", "message"),
    [
        (BadKey, "at vertex 2 in superstep 2: ValueError: order returned NaN"),
        (TupleKey, "the key that order returns takes float, not tuple"),
        (Meddling, "vertex is read-only in order"),
        (NoWidth, "order_width is a positive number or None, not 0"),
        (Uncombined, "Uncombined.order needs a combiner"),
        (WrongArguments, r"must define order\(self, vertex, message\)"),
    ],
)
def test_mistakes_are_named(program, message, compile):
    with pytest.raises(vf.ProgramError, match=message):
        vf.from_edges([(0, 1), (1, 2)], workers=0).run(program(source=0), compile=compile)


def test_a_parameter_may_be_called_order():
    class Power(vf.Pregel[Place, float]):
        order: int = 2

        def compute(self, vertex, messages):
            vertex.distance = vertex.id**self.order
            vertex.vote_to_halt()

    assert column(vf.from_edges([(2, 3)], workers=0).run(Power())) == {2: 4, 3: 9}
