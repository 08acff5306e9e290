"""Every operation on the list does what the interpreter does. The cases are made from the list, and are seeded."""

import datetime
import itertools

import pytest

import vertexflow as vf
from tests.compiler.samples import IN_A_PROGRAM, SAMPLES
from tests.compiler.trials import Trial, combinations, kinds_of, spell
from vertexflow.compiler.numba.listed.lookup import OPERATIONS
from vertexflow.compiler.numba.listed.operands import KINDS

WITH_OPERANDS = [operation for operation in OPERATIONS if operation.operands]
ON_VALUES = [operation for operation in WITH_OPERANDS if set(kinds_of(operation)) <= set(SAMPLES)]
TRIES = 12  # at most, to find operands that suit each other
QUICK_SHARE = 25  # `make test` tries one operation in so many


def try_out(operation, seed, count):
    """Runs trials until `count` choices of operands have compiled, and at least one has given a result."""
    compiled, results = 0, 0
    for samples in itertools.islice(combinations(operation, seed), count + TRIES):
        trial = Trial(operation, samples)
        if (examples := trial.run()) is not None:
            compiled, results = compiled + 1, results + examples
        if compiled >= count and results:
            return
    assert results, f"no operands gave a result. The last were:\n{trial.source}\n{trial.refusal}"


@pytest.mark.parametrize(
    "operation",
    [pytest.param(each, marks=pytest.mark.slow if i % QUICK_SHARE else ()) for i, each in enumerate(ON_VALUES)],
    ids=lambda operation: operation.spelling,
)
def test_a_listed_operation_does_what_the_interpreter_does(operation):
    try_out(operation, seed=0, count=2)


@pytest.mark.chaos
@pytest.mark.parametrize("operation", ON_VALUES, ids=lambda operation: operation.spelling)
def test_it_does_so_for_more_types_of_operand(operation):
    try_out(operation, seed=1, count=6)


def test_every_kind_of_operand_is_listed_and_has_samples():
    assert {kind for operation in OPERATIONS for kind in kinds_of(operation)} == set(KINDS) == {*SAMPLES, *IN_A_PROGRAM}


class Named(vf.Vertex):
    value: float = 0.0


def test_an_ordinal_without_a_date_is_a_value_error():
    class Years(vf.Pregel[Named, int]):
        def compute(self, vertex, messages):
            vertex.value = datetime.date.fromordinal(vertex.id).year
            vertex.vote_to_halt()

    with pytest.raises(vf.ProgramError, match="at vertex 0 in superstep 0: ValueError"):
        vf.from_edges([(0, 366)], workers=0).run(Years(), compile=True)


def test_the_operations_on_ids_and_views():
    expressions = [
        spell(operation, [f"({name})" for name in names])[0]
        for operation in WITH_OPERANDS
        if operation not in ON_VALUES
        for names in itertools.product(*(IN_A_PROGRAM[kind] for kind in kinds_of(operation)))
    ]
    branches = "".join(f"        if self.which == {i}: vertex.value = {text}\n" for i, text in enumerate(expressions))
    scope = {"vf": vf, "Named": Named, "__name__": __name__}
    exec(
        "class Program(vf.Pregel[Named, int]):\n    which: int\n    def compute(self, vertex, messages):\n"
        f"{branches}        vertex.vote_to_halt()",
        scope,
    )
    graph = vf.from_edges([("a", "b"), ("b", "b"), ("b", "c")], workers=0)

    def outcome(which, compile):
        try:
            return graph.run(scope["Program"](which=which), compile=compile).to_pandas()["value"].tolist()
        except vf.ProgramError as error:
            return str(error).splitlines()[0]

    for which, text in enumerate(expressions):
        assert outcome(which, True) == outcome(which, False), text
