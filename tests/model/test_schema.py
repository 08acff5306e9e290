import pytest

import vertexflow as vf
from benchmarks.textbook import Page, PageRank, ShortestPaths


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
