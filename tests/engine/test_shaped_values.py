"""Containers, dataclasses, enums, times and text as fields, messages, parameters and rows, compiled and interpreted."""

import enum
import runpy
import warnings
from collections import Counter, defaultdict
from contextlib import ExitStack
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import NamedTuple

import networkx as nx
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.typing import NDArray

import vertexflow as vf
from tests.compiler.trials import unfreed

EVERYDAY = Path(__file__).parents[3] / "shared" / "everyday"
INTERPRETED = {"category_rollup", "weisfeiler_lehman"}  # for their Decimals and their hashlib
GRAPH = nx.relabel_nodes(nx.gnm_random_graph(30, 90, seed=2, directed=True), lambda node: f"né:{node:02}")


@pytest.mark.slow
@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("path", sorted(EVERYDAY.glob("*.py")) or [None], ids=lambda path: getattr(path, "stem", None))
def test_an_everyday_program_asserts_its_own_answer(path, workers, ray_cluster, monkeypatch, capsys):
    if path is None:
        pytest.skip("the everyday programs lie in ../shared, which is absent")
    with ExitStack() as graphs, warnings.catch_warnings(action="ignore"):

        def load(loader, *arguments, **options):  # The scripts leave their graphs open, each with actors of its own.
            return graphs.enter_context(loader(*arguments, **{"workers": workers} | options))

        for name in ("from_edges", "from_networkx"):
            monkeypatch.setattr(vf, name, partial(load, getattr(vf, name)))
        runpy.run_path(str(path), run_name="__main__")
    assert f"compiled {path.stem not in INTERPRETED}" in capsys.readouterr().out


def rows(result):
    """Returns a result's values as text, in which 1 differs from 1.0."""

    def spelt(value):
        if type(value) is tuple:
            return str(list(map(spelt, value)))
        return f"{type(value).__name__}{sorted(value, key=str)}" if isinstance(value, set | frozenset) else repr(value)

    return result.to_pandas().map(spelt).to_dict("index")


def both_ways(graph, program, **options):
    """Returns the compiled result, after comparing it with the interpreter's."""
    compiled, interpreted = (graph.run(program, compile=flag, **options) for flag in (True, False))
    assert rows(compiled) == rows(interpreted) and compiled.aggregates == interpreted.aggregates
    for name, table in compiled.tables.items():
        assert table.map(repr).equals(interpreted.tables[name].map(repr))
    return compiled


class Tier(enum.Enum):
    LOW = "low"
    HIGH = "high"


class Right(enum.Flag):
    READ = 1
    WRITE = 2


@dataclass(frozen=True)
class Visit:
    by: vf.Id
    at: datetime
    tier: Tier
    note: str | None = None


@dataclass
class Tally:
    count: int = 0
    weights: list[float] = field(default_factory=list)


@dataclass
class Retraction:
    by: vf.Id


class Line(NamedTuple):
    path: tuple[vf.Id, ...]
    names: list[str]
    day: date


@dataclass(frozen=True)
class Settings:
    rate: float
    tiers: tuple[Tier, ...]


class Keeper(vf.Vertex):
    visits: list[Visit]
    tally: Tally = field(default_factory=Tally)
    by_tier: defaultdict[Tier, list[vf.Id]]
    letters: Counter[str]
    shares: dict[str, float] = field(default_factory=lambda: {"own": 1})
    seen: frozenset[vf.Id]
    last: Visit | None = None
    first_seen: datetime  # which starts as None
    rights: Right
    pair: tuple[int, set[str]]
    matrix: np.ndarray = np.eye(2)
    label: str = ""


class Keeping(vf.Pregel[Keeper, Visit | Retraction]):
    start: datetime
    settings: Settings
    steps: dict[Tier, list[timedelta]]
    friends: set[vf.Id]
    lines = vf.Table(Line)
    latest = vf.Aggregator[datetime](vf.Max)
    by_day = vf.KeyedAggregator[tuple[date, Tier], timedelta](vf.Sum, persistent=True)
    everyone = vf.Aggregator[set[str]](vf.Or, persistent=True)

    def compute(self, vertex, messages):
        for message in messages:
            match message:
                case Retraction(by):
                    vertex.seen -= {by}
                case Visit(by, at, tier):
                    vertex.visits.append(message)
                    vertex.by_tier[tier].append(by)
                    vertex.seen |= {by}
                    vertex.last, vertex.first_seen = message, vertex.first_seen or at
                    vertex.tally.count += 1
                    vertex.tally.weights.append(1)
                    self.by_day.add((at.date(), tier), at - self.start)
        kind, _, number = vertex.id.partition(":")
        tier = self.settings.tiers[int(number) % 2]
        now = (self.latest.value or self.start) + self.steps[tier][self.superstep % 2]
        self.latest.add(now)
        self.everyone.add({number[-1]})
        vertex.letters.update(vertex.id)
        vertex.shares[kind] = vertex.shares.get(kind, 0) + self.settings.rate
        vertex.rights |= Right.WRITE if self.friends & vertex.seen else Right.READ
        vertex.pair[1].add(f"{kind}{self.superstep}")
        vertex.matrix[0, 1] += vertex.out_degree
        vertex.label = f"{vertex.label}{vertex.id[-1]}·"
        self.lines.add(
            Line((vertex.id, *sorted(vertex.seen)), [e.neighbor.upper() for e in vertex.out_edges], now.date())
        )
        if self.superstep < 3:
            vertex.broadcast(
                Visit(vertex.id, now, tier, vertex.label or None) if self.superstep != 1 else Retraction(vertex.id)
            )
        else:
            vertex.vote_to_halt()


KEEPING = Keeping(
    start=datetime(2024, 2, 28, tzinfo=UTC),
    settings=Settings(2, (Tier.LOW, Tier.HIGH)),
    steps={Tier.LOW: [timedelta(hours=5), timedelta(1)], Tier.HIGH: [timedelta(0), timedelta(hours=30)]},
    friends={"né:01", "né:02"},
)


@pytest.fixture(scope="module")
def kept():
    return rows(vf.from_networkx(GRAPH, workers=0).run(KEEPING, compile=False))


@pytest.mark.parametrize("layout", [{"workers": 0, "threads": 2}, {"workers": 2}], ids=str)
def test_every_shape_is_kept_sent_and_given_back(layout, kept):
    with vf.from_networkx(GRAPH, **layout) as graph:
        result = both_ways(graph, KEEPING)
        assert rows(result) == kept
        assert result.to_pandas()["seen"].to_dict() == {node: set(GRAPH.predecessors(node)) for node in GRAPH}
        types = result.to_arrow().schema
        assert types.field("shares").type == pa.map_(pa.string(), pa.float64())
        assert types.field("seen").type == pa.list_(pa.string())


@pytest.mark.parametrize(("first", "second"), [(True, False), (False, True)])
def test_a_checkpoint_resumes_whether_or_not_it_was_compiled(first, second, kept, tmp_path):
    graph, ran = vf.from_networkx(GRAPH, workers=0), []

    def interrupt(stats):
        if stats.superstep == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        graph.run(KEEPING, compile=first, checkpoint=tmp_path, checkpoint_every=1, on_superstep=interrupt)
    assert rows(graph.run(KEEPING, compile=second, checkpoint=tmp_path, on_superstep=ran.append)) == kept
    assert ran[0].superstep > 0


def test_a_run_frees_all_that_it_has_packed():
    def run():
        with vf.from_networkx(GRAPH, workers=0) as graph:
            graph.run(KEEPING).to_pandas()

    run()
    before = unfreed()
    run()
    assert unfreed() == before


class Sharer(vf.Vertex):
    a: list[int]
    b: list[int]
    rows: list[list[int]]
    heard: list[int]


class Sharing(vf.Pregel[Sharer, list[int]]):
    size: int

    def compute(self, vertex, messages):
        if self.superstep == 0:
            mine = list(range(self.size))
            vertex.a = vertex.b = mine
            vertex.rows = [mine] * 2
            vertex.broadcast(mine)
            mine.append(-1)  # which the fields see, and the receivers don't
        else:
            vertex.a.append(-2)
            vertex.rows[0].append(-3)
            for message in messages:
                message.append(-4)
            vertex.heard += [message[-1] + len(message) for message in messages]
        if self.superstep == 2:
            vertex.vote_to_halt()


@pytest.mark.parametrize("size", [1, 100])
def test_a_container_is_one_object_while_its_vertex_runs_and_is_then_copied(size):
    graph = vf.from_edges([(1, 2), (1, 3)], workers=0)
    got, start = both_ways(graph, Sharing(size=size)).to_pandas().loc[2], [*range(size), -1]
    assert got.tolist() == [[*start, -2, -2], start, [[*start, -3, -3], start], [size - 3]]


class Reached(vf.Vertex):
    sources: set[vf.Id]
    order: list[vf.Id]


class Flood(vf.Pregel[Reached, set[vf.Id]]):
    def compute(self, vertex, messages):
        new = set().union(*messages) - vertex.sources if self.superstep else {vertex.id}
        vertex.sources |= new
        vertex.order = [source for source in vertex.sources]
        if new:
            vertex.broadcast(new)
        vertex.vote_to_halt()


def test_a_compiled_set_has_one_order_on_any_layout():
    graph, orders = nx.relabel_nodes(nx.gnm_random_graph(150, 500, seed=1, directed=True), str), []
    for layout in ({"workers": 0, "threads": 1}, {"workers": 3, "partitioner": "hash"}):
        with vf.from_networkx(graph, **layout) as loaded:
            frame = loaded.run(Flood(), watch=["1"] if layout["workers"] else []).to_pandas()
        assert frame["sources"].to_dict() == {node: nx.ancestors(graph, node) | {node} for node in graph}
        orders.append(frame["order"].tolist())
    assert orders[0] == orders[1]


class Circle(vf.Vertex):
    friends: set[vf.Id]
    triangles: int = 0
    oldest: date | None = None
    born: date = vf.column()


class Triangles(vf.GAS[Circle, int]):
    gather_edges, scatter_edges, combine = "all", None, vf.Sum

    def init(self, vertex):
        vertex.friends = {edge.neighbor for edge in vertex.edges}

    def gather(self, vertex, edge, neighbor):
        return len(vertex.friends & neighbor.friends)

    def apply(self, vertex, total):
        vertex.triangles = total // 2


class Oldest(vf.GAS[Circle, date]):
    gather_edges, scatter_edges, combine = "all", None, vf.Min

    def gather(self, vertex, edge, neighbor):
        return neighbor.born

    def apply(self, vertex, total):
        vertex.oldest = total


@pytest.mark.parametrize("workers", [0, 2])
def test_gas_reads_the_containers_and_dates_of_neighbours(workers):
    graph = nx.gnp_random_graph(90, 0.8, seed=1)
    graph.add_node(90)
    born = {node: date(2000, 1, 1) - timedelta(node) for node in graph}
    nx.set_node_attributes(graph, born, "born")
    with vf.from_networkx(graph, workers=workers) as loaded:
        assert both_ways(loaded, Triangles()).to_pandas()["triangles"].to_dict() == nx.triangles(graph)
        oldest = both_ways(loaded, Oldest()).to_pandas()["oldest"].to_dict()
    assert oldest == {node: min(map(born.get, graph[node]), default=None) for node in graph}


class Dated(vf.Vertex):
    at: datetime | None = vf.column()
    tier: Tier = vf.column()
    features: np.ndarray = vf.column()
    tags: set[str] = vf.column()
    shown: str = ""


class Show(vf.Pregel[Dated, int]):
    weights: NDArray[np.float64]

    def compute(self, vertex, messages):
        when = vertex.at.isoformat() if vertex.at else "never"
        vertex.shown = f"{when} {vertex.tier.name} {(self.weights @ vertex.features)[0]} {sorted(vertex.tags)}"
        vertex.vote_to_halt()


def dated(times, workers=0):
    vertices = {
        "id": [1, 2],
        "at": times,
        "tier": ["low", "HIGH"],
        "features": [np.ones(2), np.arange(2.0)],
        "tags": [["b", "a"], []],
    }
    return vf.from_edges([(1, 2)], vertices=pd.DataFrame(vertices), workers=workers)


@pytest.mark.parametrize(
    "times", [["2024-01-31 09:30", None], pd.to_datetime(["2024-01-31 09:30", None])], ids=["text", "times"]
)
def test_fields_start_from_columns(times):
    shown = dated(times).run(Show(weights=np.array([[1.0, 2.0]]))).to_pandas()["shown"]
    assert shown.tolist() == ["2024-01-31T09:30:00 LOW 3.0 ['a', 'b']", "never HIGH 2.0 []"]


@pytest.mark.parametrize(
    ("times", "advice"),
    [
        (pd.to_datetime(["2024-01-31", "2024-07-31"]).tz_localize("Europe/Oslo"), "convert the times to UTC"),
        (pd.to_datetime([0, 1], unit="ns"), "round the column"),  # which only one of the workers has
    ],
)
def test_times_that_do_not_compile_are_interpreted_on_every_worker(times, advice):
    with dated(times, workers=2) as graph, pytest.warns(vf.CompileWarning, match=advice):
        assert graph.run(Show(weights=np.eye(2))).to_pandas()["at"].tolist() == list(times)


class Loose(vf.Vertex):
    distances: dict[vf.Id, int]


class Mislabelled(vf.Pregel[Loose, int]):
    def compute(self, vertex, messages):
        vertex.distances = {edge.neighbor: float("inf") for edge in vertex.edges}
        vertex.vote_to_halt()


def test_a_container_with_other_items_than_it_declares_is_interpreted_and_kept_as_it_is():
    with pytest.warns(vf.CompileWarning, match="is given float where it declares int"):
        result = vf.from_edges([(1, 2)], workers=0).run(Mislabelled())
    assert result.to_pandas()["distances"][1] == {2: float("inf")}


class Voter(vf.Vertex):
    choice: str


class Votes(vf.Pregel[Voter, str]):
    combine = vf.Commonest

    def compute(self, vertex, messages):
        for choice in messages:
            vertex.choice = choice
        if self.superstep == 0:
            vertex.broadcast("é" * (vertex.out_degree % 3))
        vertex.vote_to_halt()


def test_the_commonest_text_is_freed_once():
    graph = vf.from_networkx(GRAPH, workers=0)
    got, before = both_ways(graph, Votes()).to_pandas()["choice"], unfreed()
    for node in GRAPH:
        votes = Counter("é" * (GRAPH.out_degree(other) % 3) for other in GRAPH.predecessors(node))
        assert got[node] == min(votes, key=lambda choice: (-votes[choice], choice), default="")
    graph.run(Votes())
    assert unfreed() == before


FIRST = {"row": [8]}


class Holder(vf.Vertex):
    own: list[int]
    other: list[int]
    counts: defaultdict[int, int]
    total: list[int]


def joined(a, b):
    a.extend(b)
    b.clear()
    a.sort()
    return a


class Borrower(vf.GAS[Holder, list[int]]):
    start: list[int]
    scatter_edges, combine = None, vf.Combiner(joined, [])

    def init(self, vertex):
        vertex.own, vertex.other = self.start, FIRST["row"]
        vertex.own.append(vertex.id)
        vertex.other.append(vertex.id > 0)

    def gather(self, vertex, edge, neighbor):
        return neighbor.own if neighbor.counts[vertex.id] == 0 else [0]

    def apply(self, vertex, total):
        vertex.total = total


def test_a_vertex_changes_no_parameter_global_or_neighbour():
    frame = both_ways(vf.from_edges([(0, 2), (1, 2)], workers=0), Borrower(start=[9])).to_pandas()
    assert frame.loc[2].tolist() == [[9, 2], [8, 1], {}, [0, 1, 9, 9]]
    assert frame.loc[0].tolist() == [[9, 0], [8, 0], {}, []] and FIRST == {"row": [8]}


class Either(vf.Vertex):
    last: Visit | Retraction | None = vf.column()
    prices: list[Decimal]


class Pricing(vf.Pregel[Either, int]):
    def compute(self, vertex, messages):
        vertex.prices.append(Decimal(1))
        vertex.vote_to_halt()


def test_any_container_starts_empty_and_no_column_is_taken_for_one_of_several_dataclasses():
    def run(last):
        return vf.from_edges([(1, 2)], vertices={"id": [1, 2], "last": last}, workers=0).run(Pricing(), compile=False)

    assert run([None, None]).to_pandas()["prices"].tolist() == [[1], [1]]
    with pytest.raises(vf.InputError, match="which dataclass"):
        run([{"by": 1}, None])


class Staff(vf.Vertex):
    boss: str | None = vf.column()
    shares: dict[str, float]


class Credit(vf.Pregel[Staff, int]):
    def compute(self, vertex, messages):
        shares = {vertex.boss: 1.0} if vertex.boss else {"nobody": 0.0}
        vertex.shares = shares
        vertex.vote_to_halt()


def test_an_item_that_has_been_tested_is_known_not_to_be_none():
    graph = vf.from_edges([(1, 2)], vertices={"id": [1, 2], "boss": ["Ada", None]}, workers=0)
    assert both_ways(graph, Credit()).to_pandas()["shares"].tolist() == [{"Ada": 1.0}, {"nobody": 0.0}]


class Account(vf.Vertex):
    balance: Decimal = Decimal(0)
    notes: list = field(default_factory=list)


def risky(number):
    try:
        return 1 / number
    except ZeroDivisionError:
        return 0.0


class Obstructed(vf.Pregel[Account, float]):
    def init(self, vertex):
        vertex.notes.append("new")

    def compute(self, vertex, messages):
        if vertex.balance > 0:
            vertex.broadcast(np.random.rand())
        vertex.broadcast(risky(len(pd.Series([1.0]))))
        vertex.retire()


def test_the_warning_lists_every_obstacle_at_its_own_line():
    with pytest.warns(vf.CompileWarning) as caught:
        vf.from_edges([(1, 2)], workers=0).run(Obstructed())
    heading, *obstacles = str(caught[0].message).split("\n- ")
    assert heading.endswith("5 things stop it from compiling")
    expected = [
        ("test for the case first", "try:"),
        ("as in list[int]", 'vertex.notes.append("new")'),
        ("count in whole cents", "if vertex.balance > 0:"),
        ("use vertex.random()", "vertex.broadcast(np.random.rand())"),
        ("`pandas.Series` does not compile", "vertex.broadcast(risky(len(pd.Series([1.0]))))"),
    ]
    for text, (advice, line) in zip(obstacles, expected, strict=True):
        assert advice in text and text.endswith(line)
