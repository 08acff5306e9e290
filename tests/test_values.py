"""Decimals, times, ordered categories and Python objects keep their meaning in tables, merges and files."""

import datetime as dt
import enum
import json
import subprocess
import sys
from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple

import networkx as nx
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import vertexflow as vf

RISK = pd.CategoricalDtype(["low", "medium", "high"], ordered=True)
INSTANT = pd.Timestamp("2024-03-01 12:00:00.123456789", tz="Europe/Oslo")


@pytest.fixture(params=[None, "200MB"], ids=["in-memory", "on-disk"])
def options(request, here_and_on_actors):
    return {**here_and_on_actors, "memory": request.param}


@pytest.fixture
def payments():
    """Sixty edges between six vertices, so that most pairs repeat. Each column has missing values."""
    random = np.random.default_rng(1)

    def column(values, dtype=None):
        return pd.Series(values, dtype=dtype).mask(random.random(60) < 0.2)

    return pd.DataFrame(
        {
            "source": random.integers(0, 3, 60),
            "target": random.integers(3, 6, 60),
            "note": column(random.choice(list("abc"), 60)),
            "amount": column([Decimal(int(cents)).scaleb(-2) for cents in random.integers(1, 2000, 60)]),
            "took": column(pd.to_timedelta(random.integers(-(10**12), 10**12, 60))),
            "at": column(INSTANT + pd.to_timedelta(random.integers(0, 900, 60))),
            "risk": column(random.choice(RISK.categories, 60), RISK),
            "late": column(random.random(60) < 0.5, "boolean"),
        }
    )


def by_group(values, groups, how):
    """Merges each group's values with pandas, without the missing ones."""
    return {key: getattr(group.dropna(), how)() for key, group in values.groupby(groups) if group.notna().any()}


@pytest.mark.parametrize("how", ["sum", "min", "max"])
def test_repeated_edges_merge_each_column_by_its_own_values(payments, options, how):
    names = ["amount", "took", "late"] if how == "sum" else list(payments.columns[2:])
    graph = vf.from_edges(payments, vertices={"id": range(6), "same": range(6)}, **options)
    for merged in vf.from_edges(payments, duplicates=how, **options), graph.simple(how), graph.contract("same", how):
        edges = merged.edges().set_index(["source", "target"])
        assert list(edges.columns) == names
        for name in names:
            assert edges[name].dropna().to_dict() == by_group(payments[name], [payments.source, payments.target], how)


def test_lists_merge_by_their_order_and_dicts_are_dropped():
    frame = pd.DataFrame({"source": 1, "target": 2, "route": [[9], [10], None], "tags": [{1: 2}, {}, {3: 4}]})
    edges = vf.from_edges(frame, duplicates="max", workers=0).edges()
    assert (list(edges.columns), list(edges.route[0])) == (["source", "target", "route"], [10])
    assert vf.from_edges(frame, duplicates="sum", workers=0).edges().values.tolist() == [[1, 2, 3]]


@pytest.mark.parametrize("value", [2**62, Decimal("9" * 38), pd.Timedelta(2**62)])
def test_a_sum_that_does_not_fit_names_its_column(value):
    with pytest.raises(vf.InputError, match="'amount': a sum"):
        vf.from_edges({"source": [1, 1], "target": [2, 2], "amount": [value] * 2}, duplicates="sum", workers=0)


@pytest.mark.parametrize("how", ["sum", "min", "max", "mean"])
def test_messages_combine_by_their_own_values(payments, here_and_on_actors, how):
    graph = vf.from_edges(payments, **here_and_on_actors)
    refused = {"sum": ["note", "at", "risk"], "mean": ["note", "risk"]}.get(how, [])
    for name in payments.columns[2:]:
        if name in refused:
            with pytest.raises(vf.InputError, match=f"cannot take the {how}"):
                graph.aggregate_messages(None, name, how)
            continue
        found = graph.aggregate_messages(None, name, how).vertices().message.dropna().to_dict()
        expected = by_group(payments[name], payments.target, how)
        if how == "mean":  # pandas takes the mean of times in floats
            slack = pd.Timedelta(1000) if name in ("took", "at") else 1e-12
            assert found.keys() == expected.keys()
            assert all(abs(found[key] - type(found[key])(expected[key])) < slack for key in expected)
        else:
            assert found == expected


class Health(enum.Enum):
    WELL = 1
    ILL = 2


class Access(enum.Flag):
    READ = 1
    WRITE = 2


@dataclass(frozen=True)
class Visit:
    health: Health
    fee: Decimal


class Bill(vf.Edge):
    amount: Decimal = vf.column()
    health: Health = Health.WELL


class Payer(vf.Vertex[Bill]):
    pass


class Billing(vf.Pregel[Payer, int]):
    def compute(self, vertex, messages):
        vertex.vote_to_halt()


def test_edge_fields_of_objects_merge_by_their_own_values(here_and_on_actors):
    edges = {"source": [1, 1, 3], "target": [2, 2, 4], "amount": [Decimal("10.10"), Decimal("5.05"), Decimal(1)]}
    graph = vf.from_edges(edges, **here_and_on_actors).run(Billing(), compile=False).graph
    for how, amount in ("sum", "15.15"), ("min", "5.05"), ("max", "10.10"):
        assert graph.simple(how).edges().values.tolist() == [[1, 2, Decimal(amount)], [3, 4, 1]]


def test_ordered_categories_keep_their_order(payments, options, tmp_path):
    people = pd.DataFrame({"id": range(5), "risk": pd.Series(["high", "low", "medium", None, "low"], dtype=RISK)})
    made = vf.from_edges(payments, **options).with_vertices(people)
    made.save(tmp_path / "saved")
    made.write(tmp_path / "edges.parquet")
    made.vertex_rows.write(tmp_path / "people")
    read = vf.read(tmp_path / "edges.parquet", vertices=tmp_path / "people", **options)
    for graph in made, made.reverse().reverse(), read, vf.load(tmp_path / "saved", **options):
        assert graph.vertices().risk.dtype == graph.edges().risk.dtype == RISK
        assert graph.subgraph("risk >= 'medium'").vertices().index.tolist() == [0, 2]
        expected = payments.risk > people.risk[payments.source].set_axis(payments.index)
        assert graph.subgraph(edges="risk > source_risk").num_edges == expected.sum()
        assert graph.match("(a)-(b)", where={"a": {"risk": "high"}}).a.unique().tolist() == [0]
        assert graph.path(3, 0, along="in") == [3, 0]
    assert made.subgraph([0, 1, 4]).contract("risk").vertices()["size"].to_dict() == {"high": 1, "low": 2}


def write_parts(folder, *orders):
    for number, order in enumerate(orders):
        risks = pd.Categorical(order, order, ordered=True)
        pd.DataFrame({"source": 1, "target": 2, "risk": risks}).to_parquet(folder / f"{number}.parquet")
    return [pd.read_parquet(path) for path in sorted(folder.iterdir())]


def test_parts_with_different_categories_get_one_order(options, tmp_path):
    frames = write_parts(tmp_path, ["medium", "high"], ["low", "high"], ["low", "medium"])
    for graph in vf.read(tmp_path, **options), vf.from_edges(frames, **options):
        assert graph.edges().risk.dtype == RISK
        assert graph.edges().risk.tolist() == ["low", "low", "medium", "medium", "high", "high"]


@pytest.mark.parametrize("other", [["high", "low"], ["medium", "high"]], ids=["contrary", "open"])
def test_parts_that_settle_no_order_are_refused(options, tmp_path, other):
    write_parts(tmp_path, ["low", "high"], other)
    with pytest.raises(vf.InputError, match="'risk' don't settle one order"):
        vf.read(tmp_path, **options)


def test_the_intervals_of_cut_keep_their_order(here_and_on_actors, tmp_path):
    bands = pd.cut(pd.Series([50, 5, 500]), [0, 9, 99, 999])
    graph = vf.from_edges([(0, 1), (1, 2)], vertices=bands.rename_axis("id").rename("band"), **here_and_on_actors)
    assert graph.vertices().band.tolist() == bands.tolist()
    assert graph.subgraph(lambda rows: rows.band > pd.Interval(0, 9)).vertices().index.tolist() == [0, 2]
    assert graph.aggregate_messages("target_band", "source_band", "max").vertex(1)["message"] == graph.vertex(2)["band"]
    for name in "bands.parquet", "bands.csv", "bands.jsonl":
        graph.vertex_rows.write(tmp_path / name)
    assert pd.read_parquet(tmp_path / "bands.parquet").band.tolist() == bands.tolist()
    graph.save(tmp_path / "saved")
    code = "import sys, vertexflow as vf; print(vf.load(sys.argv[1], workers=0).vertices().band.max())"
    assert subprocess.check_output([sys.executable, "-c", code, tmp_path / "saved"], text=True) == "(99, 999]\n"


class Rated(vf.Vertex):
    risk: str = vf.column()
    stars: int = vf.column()


class Rating(vf.Pregel[Rated, int]):
    def compute(self, vertex, messages):
        if vertex.id == 0:
            vertex.add_edge(2)
        vertex.vote_to_halt()


def test_a_text_field_keeps_the_order_of_its_column(payments, here_and_on_actors):
    people = {
        "id": range(6),
        "risk": pd.Series(["low", "high", "medium"] * 2, dtype=RISK),
        "stars": pd.Categorical([1, 2, 3] * 2, [3, 2, 1], ordered=True),
    }
    result = vf.from_edges(payments, vertices=people, **here_and_on_actors).run(Rating(), compile=False)
    assert result.top(3, "risk").risk.tolist() == ["high", "high", "medium"]
    assert result.to_pandas().stars.tolist() == [1, 2, 3] * 2
    assert result.graph.subgraph("risk > 'low'").vertices().index.tolist() == [1, 2, 4, 5]
    assert result.graph.edges().risk.dtype == RISK


@pytest.fixture
def people(here_and_on_actors):
    """A path of 200 people, of whom one is older than the rest."""
    table = pd.DataFrame({"id": range(200), "age": 30, "code": [f"a-{number % 150}" for number in range(200)]})
    table.loc[77, "age"] = 90
    return vf.from_edges([(i, i + 1, 1.5 + i) for i in range(199)], vertices=table, **here_and_on_actors)


def test_an_answer_that_depends_on_other_rows_is_refused(people):
    for attempt in [
        lambda: people.subgraph("age > age.mean()"),
        lambda: people.subgraph("age == age.max()"),
        lambda: people.subgraph(lambda rows: rows.age.rank(method="first") <= 10),
        lambda: people.subgraph(lambda rows: rows.code.duplicated()),
        lambda: people.subgraph(lambda rows: np.random.default_rng(0).random(len(rows)) < 0.5),
        lambda: people.subgraph(edges="weight > weight.quantile(0.9)"),
        lambda: people.subgraph(edges="source in target"),
        lambda: people.subgraph(edges=lambda rows: rows.index < 5),
        lambda: people.aggregate_messages("weight / weight.sum()"),
        lambda: people.aggregate_messages(None, lambda rows: rows.weight.cumsum()),
        lambda: people.aggregate_messages(None, len),
    ]:
        with pytest.raises(vf.InputError, match="changes with the other rows"):
            attempt()


def test_an_answer_from_the_row_alone_is_taken(people):
    vertices, triplets = people.vertices(), people.triplets()
    for condition in [
        lambda rows: rows.code.str.split("-", expand=True)[1].astype(int) > 99,
        lambda rows: rows.age.sort_values() > vertices.age.mean(),
        lambda rows: rows.index.isin([3, 77]),
        lambda rows: rows.apply(lambda row: row.age > 40 or row.code == "a-1", axis=1),
    ]:
        assert people.subgraph(condition).vertices().equals(vertices.loc[condition(vertices)])

    def score(rows):
        return np.tanh(rows[["weight", "source_age"]].to_numpy() @ [0.001, 0.003])

    assert people.aggregate_messages(score).vertices().message.dropna().tolist() == pytest.approx(score(triplets))


@pytest.mark.parametrize(
    ("known", "given"),
    [
        ([1, 2, 3], ["1", "2", "9"]),
        ([1, 2, 3], ["1", "2", "x"]),
        ([1, 2, 3], [1, "2", "x"]),
        ([1, 2, 3], [Decimal(1), Decimal(2), Decimal("2.5")]),
        (["1", "2", "c"], [1, 2, 9]),
        ([1, 2, (3,)], ["1", "2", "x"]),
    ],
)
def test_integers_and_their_text_are_joined(here_and_on_actors, known, given):
    graph = vf.from_networkx(nx.path_graph(known), **here_and_on_actors)
    joined = graph.with_vertices({"id": given, "age": [10, 20, 30]}, unknown="ignore")
    assert joined.vertices().age.dropna().to_dict() == {known[0]: 10, known[1]: 20}


@pytest.mark.parametrize(
    ("known", "given", "message"),
    [
        ([1, 7], ["1", "007"], "may or may not be the graph's 7"),
        ([1, 7], ["1.0", "x"], "may or may not be the graph's 1"),
        ([1, 7], ["u1", "u7"], "no id in the table"),
        (["001", "007"], [1, 7], "no id in the table"),
        ([1, 7], [(1,), (7,)], "no id in the table"),
    ],
)
def test_ids_of_another_kind_are_not_ignored(here_and_on_actors, known, given, message):
    graph = vf.from_edges([tuple(known)], **here_and_on_actors)
    with pytest.raises(vf.InputError, match=message):
        graph.with_vertices({"id": given, "age": [10, 20]}, unknown="ignore")


def test_batches_with_different_columns_are_refused():
    orders, products = pd.DataFrame({"user": [1], "order": [2]}), pd.DataFrame({"order": [2], "product": [3]})
    for batches in [orders, products], iter([orders[:0], orders, products.to_dict("list")]):
        with pytest.raises(vf.InputError, match=r"differ in their columns.*product"):
            vf.from_edges(batches, workers=0)
    assert vf.from_edges([orders, products], columns=["source", "target"], workers=0).num_edges == 2


def test_objects_in_an_input_come_back_as_they_went_in(options, tmp_path):
    columns = {
        "at": [INSTANT, INSTANT + pd.Timedelta(1), None],
        "took": [pd.Timedelta(1), dt.timedelta(days=-2), None],
        "counts": [{"a": 1}, {"b": 2**60 + 1}, {}],
        "by_pair": [{(1, 2): [0.5]}, None, {(3, 4): []}],
        "record": [{"n": 1, "at": INSTANT}, {"at": None, "n": 2}, None],
        "mixed": [{"n": 1}, {"name": "x", "n": [2]}, {1: None}],
        "gaps": [[2**60 + 1, None], [], None],
    }
    graph = vf.from_edges({"source": [1, 2, 3], "target": [2, 3, 1], **columns}, **options)
    graph = graph.with_vertices({"id": [1, 2, 3], **columns})
    graph.write(tmp_path / "edges.parquet")
    graph.save(tmp_path / "saved")
    saved = vf.load(tmp_path / "saved", **options)
    for frame in graph.edges(), graph.vertices(), saved.edges(), vf.read(tmp_path / "edges.parquet", **options).edges():
        assert frame[list(columns)].astype(object).replace({pd.NaT: None}).to_dict("list") == columns
    first = {name: values[0] for name, values in columns.items()}
    assert graph.vertex(1) == graph.to_networkx().edges[1, 2] == first
    for name, value in first.items():
        assert graph.neighborhood(1, where={name: [value]}).index.tolist() == [1]


@pytest.mark.parametrize("times", [[dt.date(2024, 1, 1), INSTANT], [dt.datetime(2024, 1, 1), INSTANT]])
def test_times_of_different_kinds_are_refused(times):
    with pytest.raises(vf.InputError, match="'at' must hold values of one type"):
        vf.from_edges({"source": [1, 2], "target": [2, 1], "at": times}, workers=0)


class Stay(NamedTuple):
    nights: int
    health: Health


class Patient(vf.Vertex):
    at: dt.datetime | None = vf.column(missing=None)
    took: dt.timedelta | None = vf.column(missing=None)
    health: Health = vf.column()
    access: Access = vf.column()
    fee: Decimal = vf.column()
    visit: Visit | None = vf.column(missing=None)
    stay: Stay = vf.column()
    counts: dict[Health, int] = vf.column()
    routes: dict[tuple[int, str], set[str]] = vf.column()


PATIENTS = {
    "at": [INSTANT, dt.datetime(2024, 1, 1, tzinfo=INSTANT.tzinfo), None],
    "took": [pd.Timedelta(-1), dt.timedelta(days=1, seconds=61), None],
    "health": [Health.ILL, Health.WELL, Health.WELL],
    "access": [Access.READ | Access.WRITE, Access(0), Access.READ],
    "fee": [Decimal("10.10"), Decimal("12345"), Decimal("0.001")],
    "visit": [Visit(Health.ILL, Decimal("1.5")), None, Visit(Health.WELL, Decimal(20))],
    "stay": [Stay(1, Health.ILL), Stay(2, Health.WELL), Stay(3, Health.ILL)],
    "counts": [{Health.ILL: 1}, {}, {Health.WELL: 2}],
    "routes": [{(1, "a"): {"z", "y", "x"}}, {(2, "b"): set()}, {}],
}


class Blank(vf.Vertex):
    __annotations__ = Patient.__annotations__


class Admit(vf.Pregel[Blank, int]):
    def compute(self, vertex, messages):
        for name, values in PATIENTS.items():
            setattr(vertex, name, values[vertex.id])
        vertex.vote_to_halt()


class Compare(vf.Pregel[Patient, int]):
    same = vf.Aggregator[int](vf.Sum)

    def compute(self, vertex, messages):
        for name, values in PATIENTS.items():
            assert getattr(vertex, name) == values[vertex.id], name
            self.same.add(1)
        vertex.vote_to_halt()


def test_fields_go_to_parquet_and_come_back(here_and_on_actors, tmp_path):
    graph = vf.from_edges([(0, 1), (1, 2)], **here_and_on_actors)
    result = graph.run(Admit(), compile=False)
    for name in "patients.parquet", "patients":
        result.write(tmp_path / name)
        table = pq.read_table(tmp_path / name)
        assert table.to_pylist() == result.to_arrow().to_pylist()
        assert table["at"].type == pa.timestamp("ns", "Europe/Oslo")
        assert table["counts"].type == pa.map_(pa.string(), pa.int64())
        assert table["health"].to_pylist() == ["ILL", "WELL", "WELL"]
        compared = graph.with_vertices(tmp_path / name).run(Compare(), compile=False)
        assert compared.aggregates["same"] == 3 * len(PATIENTS)
    with pytest.raises(vf.InputError, match="'FINE' is no name or value of Health"):
        graph.with_vertices(table.set_column(3, "health", [["FINE"] * 3])).run(Compare(), compile=False)


def test_fields_go_to_text_files(here_and_on_actors, tmp_path):
    result = vf.from_edges([(0, 1), (1, 2)], **here_and_on_actors).run(Admit(), compile=False)
    result.write(tmp_path / "patients.jsonl")
    assert json.loads((tmp_path / "patients.jsonl").read_text().splitlines()[0]) == {
        "id": 0,
        "at": "2024-03-01 12:00:00.123456789+01:00",
        "took": "-P0DT0H0M0.000000001S",
        "health": "ILL",
        "access": "READ|WRITE",
        "fee": "10.100",
        "visit": {"health": "ILL", "fee": "1.5"},
        "stay": {"nights": 1, "health": "ILL"},
        "counts": {"ILL": 1},
        "routes": {'{"_0": 1, "_1": "a"}': ["x", "y", "z"]},
    }
    result.write(tmp_path / "patients.csv")
    rows = pd.read_csv(tmp_path / "patients.csv")[:2]
    assert [pd.Timestamp(text) for text in rows["at"]] == PATIENTS["at"][:2]
    assert [pd.Timedelta(text) for text in rows.took] == PATIENTS["took"][:2]
    assert [json.loads(text) for text in rows.counts] == [{"ILL": 1}, {}]
