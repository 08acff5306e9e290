"""`vertex.wake_at` and virtual time, against a simulation that goes through the supersteps in plain Python."""

import collections
from typing import NamedTuple

import networkx as nx
import pytest

import vertexflow as vf
from tests.graphs import column, load, messy
from tests.storage.programs import cut_short

pytestmark = pytest.mark.usefixtures("simulated")

LAYOUTS = [
    {"workers": 0, "threads": 2},
    {"workers": 3, "partitioner": "hash"},
    {"workers": 2, "partitioner": "hdrf"},
    {"workers": 2, "memory": "50MB"},
]
TURNS = 16


class Turn(NamedTuple):
    id: vf.Id
    superstep: int
    time: int
    mail: int


class Sleeper(vf.Vertex):
    turns: int = 0
    last: int = 0


def delay(id, turns):
    """Returns delays from the past to the far future, of which many are the same."""
    return (-(2**62), 0, 1, 2, 5, 40, 10**12)[(id * id + 3 * turns) % 7]


class Napping(vf.Pregel[Sleeper, int]):
    combine = vf.Sum
    log = vf.Table(Turn)

    def init(self, vertex):
        vertex.wake_at(vertex.id % 4 * 100)

    def compute(self, vertex, messages):
        self.log.add(Turn(vertex.id, self.superstep, self.virtual_time, sum(messages)))
        vertex.turns += 1
        vertex.wake_at(self.virtual_time + delay(vertex.id, vertex.turns))
        if (vertex.id + vertex.turns) % 9 == 0:
            vertex.broadcast(1)
        if vertex.turns == TURNS:
            vertex.retire()
        else:
            vertex.vote_to_halt()


class Uncombined(Napping):
    combine = None


def simulate(network):
    log, turns, mail, due = [], collections.Counter(), collections.Counter(), set(network)
    alarms, superstep, time = {(id % 4 * 100, id) for id in network}, 0, 0
    while True:
        due |= {id for at, id in alarms if at <= time}
        alarms, heard, mail = {alarm for alarm in alarms if alarm[0] > time}, mail, collections.Counter()
        running = sorted(id for id in due if turns[id] < TURNS)
        for id in running:
            log.append([id, superstep, time, heard[id]])
            turns[id] += 1
            alarms.add((time + delay(id, turns[id]), id))
            if (id + turns[id]) % 9 == 0:
                mail.update(head for _, head in network.out_edges(id))
        times = [at for at, id in alarms if turns[id] < TURNS]
        if not (mail or times):
            return log
        due, superstep, time = set(mail), superstep + bool(running), time + 1 if mail else max(time + 1, min(times))


@pytest.mark.parametrize("options", LAYOUTS, ids=str)
def test_each_vertex_wakes_when_it_has_asked_to(options, compile):
    graph = load(messy(), **options)
    for program in (Napping(), Uncombined()):
        result = graph.run(program, compile=compile)
        assert result.converged and result.tables["log"].values.tolist() == simulate(messy())


def test_a_checkpoint_has_the_alarms_and_the_time(tmp_path):
    expected = simulate(messy())
    after = next(superstep for _, superstep, time, _ in expected if time > 10**12) + 1
    cut_short(load(messy(), workers=2), Napping(), after, tmp_path)
    result = load(messy(), workers=3).run(Napping(), checkpoint=tmp_path)
    assert result.resumed_from == after and result.tables["log"].values.tolist() == expected


class Travel(vf.Pregel[Sleeper, bool]):
    """Crosses a vertex in as much time as its id says."""

    combine = vf.AnyOne

    def compute(self, vertex, messages):
        if vertex.turns == 0 and (messages or vertex.id == 0):
            vertex.turns, vertex.last = 1, self.virtual_time + 1 + vertex.id % 13
            vertex.wake_at(vertex.last)
        if vertex.turns and vertex.last == self.virtual_time:
            vertex.broadcast(True)
            vertex.retire()
        else:
            vertex.vote_to_halt()


@pytest.mark.parametrize("side", [30, 200])
def test_spans_skip_and_ring_as_the_driver_does(side):
    network = nx.convert_node_labels_to_integers(nx.grid_2d_graph(side, side))
    graph = vf.from_networkx(network, workers=0, threads=2)
    spanned, stepwise = graph.run(Travel()), graph.run(Travel(), on_superstep=id)
    lengths = nx.single_source_dijkstra_path_length(network, 0, weight=lambda tail, head, _: 2 + head % 13)
    assert column(spanned, "last") == {id: 1 + length for id, length in lengths.items()}
    assert spanned.stats[["active", "messages"]].equals(stepwise.stats[["active", "messages"]])


class Dozing(vf.GAS[Sleeper, int]):
    gather_edges = scatter_edges = None
    latest: int = 10**9

    def apply(self, vertex, total):
        vertex.turns, vertex.last = vertex.turns + 1, self.virtual_time
        if self.superstep == 0:
            vertex.wake_at(1000 * (vertex.id + 1))

    def master(self):
        if self.virtual_time >= self.latest:
            self.halt()


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_gas_has_alarms_and_master_sees_the_time(mode):
    graph = vf.from_edges([(0, 1), (1, 2)], workers=2)
    result = graph.run(Dozing(), mode=mode)
    assert result.supersteps == 4 and result.to_pandas().values.tolist() == [[2, 1000], [2, 2000], [2, 3000]]
    assert column(graph.run(Dozing(latest=2000), mode=mode), "last") == {0: 1000, 1: 2000, 2: 0}


def test_a_run_that_is_cut_short_before_an_alarm_has_not_converged():
    with pytest.warns(vf.ConvergenceWarning):
        assert not vf.from_edges([(0, 1)], workers=0).run(Dozing(), max_supersteps=2).converged


class Culling(vf.Pregel[Sleeper, int]):
    def compute(self, vertex, messages):
        vertex.last = self.virtual_time
        if self.superstep == 0:
            vertex.wake_at(10 + vertex.id)
            if vertex.id == 1:
                vertex.remove()
        vertex.vote_to_halt()


def test_alarms_last_through_a_mutation_unless_their_vertex_goes():
    result = vf.from_edges([(0, 1), (1, 2)], workers=2).run(Culling())
    assert column(result, "last") == {0: 10, 1: 0, 2: 12} and result.supersteps == 3


class Fraction(vf.Pregel[Sleeper, int]):
    def compute(self, vertex, messages):
        vertex.wake_at(1.5)


class Endless(vf.Pregel[Sleeper, int]):
    def compute(self, vertex, messages):
        vertex.wake_at(2**63 - 1)


@pytest.mark.parametrize(("program", "words"), [(Fraction(), "takes int, not float"), (Endless(), "must be less than")])
def test_a_bad_time_is_named(program, words, compile):
    with pytest.raises(vf.ProgramError, match=f"the time to wake at {words}"):
        vf.from_edges([(0, 1)], workers=0).run(program, compile=compile)


class OwnAlarm(vf.Vertex):
    wake_at: int = 7


class Counting(vf.Pregel[OwnAlarm, int]):
    def compute(self, vertex, messages):
        vertex.wake_at += 1
        vertex.vote_to_halt()


def test_a_field_may_be_called_wake_at(compile):
    assert column(vf.from_edges([(0, 1)], workers=0).run(Counting(), compile=compile)) == {0: 8, 1: 8}
