"""What is read from bytecode without compiling it is the same on every version of Python."""

import pytest

from vertexflow.compiler.fingerprint import Fingerprint
from vertexflow.compiler.references import Import, references_of
from vertexflow.engine.run.bytecode import EDGE, VERTEX, ignores
from vertexflow.runtime.meaning import Meaning


def define(body, parameters="a, b", **names):
    scope = {"__name__": "script", **names}
    exec(f"def function({parameters}):\n    " + body.replace("\n", "\n    "), scope)
    return scope["function"]


def test_imports_are_found_with_their_levels():
    references = references_of(define("import os.path\nfrom ..near import x, y").__code__)
    assert references.imports == (Import("os.path", (), 0), Import("near", ("x", "y"), 2))


@pytest.mark.parametrize("call", ["getattr(a, 'size')", "getattr(a.b, 'size', 0)", "getattr(a, 'size', b)"])
def test_an_attribute_that_is_named_by_a_literal_is_known(call):
    references = references_of(define(f"return {call}").__code__)
    assert "size" in references.names and not references.any_attribute


@pytest.mark.parametrize("call", ["getattr(a, b)", "getattr(a, b, 'size')", "getattr(a, 'size' + b)"])
def test_an_attribute_whose_name_is_computed_may_be_any(call):
    assert references_of(define(f"return {call}").__code__).any_attribute


@pytest.mark.parametrize("walk", [Fingerprint, Meaning])
@pytest.mark.parametrize(
    "body",
    [
        "return a + {}",
        "return a[{}:]",
        "return a[:, ::{}]",
        "return any(x > LIMIT for x in a)",
        "class Row:\n    cell: LIMIT\nreturn Row.__annotations__",
        "def inner(x: LIMIT): pass\nreturn inner.__annotations__",
    ],
)
def test_a_digest_follows_constants_and_globals_wherever_they_are_kept(walk, body):
    def key(number):
        return walk(define(body.format(number), LIMIT=number)).key

    assert key(1) == key(1) != key(2)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("return neighbor.rank * self.damping", True),
        ("return helper(neighbor, self.damping)", True),
        ("return helper(self, neighbor.rank)", False),
        ("return helper(self, self.damping)", False),
        ("return helper(neighbor, edge)", False),
        ("x = neighbor.rank; return vertex.rank - x", False),
    ],
)
def test_a_method_ignores_only_the_arguments_that_it_never_loads(body, expected):
    assert ignores(define(body, "self, vertex, edge, neighbor"), VERTEX, EDGE) is expected
