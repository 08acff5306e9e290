import dataclasses
import functools

import pytest

import vertexflow as vf
from benchmarks.textbook import Page, PageRank, ShortestPaths
from vertexflow.model.schema import read_schema


def compute(self, vertex, messages):
    vertex.vote_to_halt()


def test_parameters_are_checked_by_name():
    with pytest.raises(vf.ProgramError, match=r"missing a required .*'source'"):
        ShortestPaths()
    with pytest.raises(vf.ProgramError, match=r"'dumping'.*damping, iterations"):
        PageRank(dumping=1)


class Bare(vf.Pregel):
    compute = compute


class Idle(vf.Pregel[Page, float]):
    pass


class BuiltInMin(vf.Pregel[Page, float]):
    combine = min
    compute = compute


class IdSum(vf.Pregel[Page, vf.Id]):
    combine = vf.Sum
    compute = compute


class Untyped(vf.Pregel[Page, float]):
    total = vf.Aggregator(vf.Sum)
    compute = compute


class Shadow(vf.Vertex):
    degree: int = 0


class Shadowed(vf.Pregel[Shadow, float]):
    compute = compute


class Aged(vf.Vertex):
    age: int = vf.column()


class Reader(vf.Pregel[Aged, float]):
    compute = compute


@pytest.mark.parametrize(
    ("program", "text"),
    [
        (PageRank, "not its class"),
        (len, "subclasses vf.Pregel"),
        (Bare(), "must name its types"),
        (Idle(), r"must define compute\(self, vertex, messages\)"),
        (BuiltInMin(), "must be vf.Sum"),
        (IdSum(), "cannot combine values of type vf.Id"),
        (Untyped(), "must name its type"),
        (Shadowed(), "Shadow.degree cannot be a field"),
        (PageRank(iterations=2.5), "iterations takes int, not float"),
    ],
)
def test_a_malformed_program_is_refused(program, text):
    with pytest.raises(vf.ProgramError, match=text):
        vf.from_edges([(1, 2)], workers=0).run(program)


@pytest.mark.parametrize(
    ("columns", "text"),
    [
        ({"years": [1, 2]}, "'age', and the graph's are: 'years'"),
        ({"age": [1, None]}, "missing="),
        ({"age": [1, 2.5]}, "does not fit"),
    ],
)
def test_a_column_that_does_not_suit_its_field(columns, text):
    with pytest.raises(vf.InputError, match=text):
        vf.from_edges([(1, 2)], vertices={"id": [1, 2], **columns}, workers=0).run(Reader())


def test_async_is_refused_for_pregel():
    with pytest.raises(vf.ProgramError, match="async"):
        vf.from_edges([(1, 2)], workers=0).run(PageRank(), mode="async")


class Notes(vf.Vertex):
    total: float = dataclasses.field(default=0.5)


class Weigher(vf.Pregel[Notes, float]):
    factor: float = 2.0
    seeds: set[vf.Id] = {"a"}  # noqa: RUF012
    prices: dict[vf.Id, float] = {"b": 3.0}  # noqa: RUF012

    def compute(self, vertex, messages):
        vertex.total += self.factor * (vertex.id in self.seeds)
        vertex.total += sum(price for id, price in self.prices.items() if id == vertex.id)
        vertex.vote_to_halt()


class Heavier(Weigher):
    factor = 10.0


def test_defaults_as_people_write_them(compile):
    result = vf.from_edges([("a", "b")], workers=0).run(Heavier(), compile=compile)
    assert result.to_pandas()["total"].tolist() == [10.5, 3.5]


def test_a_decorator_may_supply_an_argument_of_a_method():
    def with_limit(method):
        return functools.wraps(method)(lambda self, vertex, messages: method(self, vertex, messages, 3))

    class Limited(vf.Pregel[Page, float]):
        @with_limit
        def compute(self, vertex, messages, limit):
            vertex.vote_to_halt()

    assert read_schema(Limited()).model == "pregel"
