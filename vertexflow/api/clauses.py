"""Splits the condition of a `match` into clauses, so that each can be tested as soon as its names are bound."""

import ast
import itertools
import re
from collections.abc import Iterator

from vertexflow.api.formulas import Expression, Formula
from vertexflow.engine.queries.patterns import Clause, Pattern, Reference
from vertexflow.errors import InputError
from vertexflow.model.facts import Facts

# These are a literal, a name with any column after it, and an operator that pandas reads as a word.
_TOKEN = re.compile(
    r"""(?P<literal>[rbu]?'(?:\\.|[^'\\])*'|[rbu]?"(?:\\.|[^"\\])*")"""
    r"|(?<![\w.])(?P<name>[^\W\d]\w*)(?:\.(?:`(?P<quoted>[^`]+)`|(?P<column>[^\W\d]\w*)))?"
    r"|(?P<operator>[&|])"
)
_WORDS = {"&": " and ", "|": " or "}
_PLACEHOLDER = re.compile(r"__reference_(\d+)__")


def clauses_of(condition: Expression, pattern: Pattern, facts: Facts) -> list[Clause]:
    """Returns the clauses of an expression. A function is one clause, which gets all the columns of a whole match."""
    known = _references(pattern, facts)
    if not isinstance(condition, str):
        return [Clause(known, Formula("where", condition).mask)]

    def placeholder(token: re.Match[str]) -> str:
        name, column = token["name"], token["quoted"] or token["column"]
        if name in (*pattern.shown, *pattern.edge_names):
            if Reference(name, column) not in known:
                choices = ", ".join(str(reference) for reference in known if reference.name == name) or "nothing"
                raise InputError(f"where reads {Reference(name, column)}, but of {name} it can read: {choices}")
            return f"__reference_{known.index(Reference(name, column))}__"
        if column:
            names = ", ".join([*pattern.shown, *pattern.edge_names])
            raise InputError(f"where names {name!r}, but the pattern's names are: {names}")
        return _WORDS.get(token[0], token[0])

    try:
        tree = ast.parse(f"({_TOKEN.sub(placeholder, condition)})", mode="eval").body
    except SyntaxError as error:
        raise InputError(f"where is no expression ({error.msg}): {condition!r}") from None
    clauses = []
    for text in map(ast.unparse, _conjuncts(tree)):
        references = [known[int(index)] for index in dict.fromkeys(_PLACEHOLDER.findall(text))]
        expression = _PLACEHOLDER.sub(lambda found: f"`{known[int(found[1])]}`", text)
        clauses.append(Clause(references or known[:1], Formula("where", expression).mask))
    return clauses


def _references(pattern: Pattern, facts: Facts) -> list[Reference]:
    """Returns all that a condition may read."""
    of_vertices = [None, "id", *([facts.types.column] if facts.types else []), *facts.vertex_columns]
    return [
        *(Reference(name, column) for name in pattern.shown for column in of_vertices),
        *(Reference(name, column) for name in pattern.edge_names for column in facts.edge_columns),
    ]


def _conjuncts(node: ast.expr) -> Iterator[ast.expr]:
    """Yields the parts that must all hold. `a < b < c` has two."""
    if isinstance(node, ast.BoolOp) and isinstance(node.op, ast.And):
        for value in node.values:
            yield from _conjuncts(value)
    elif isinstance(node, ast.Compare):
        for (left, right), operator in zip(itertools.pairwise([node.left, *node.comparators]), node.ops, strict=True):
            yield ast.Compare(left, [operator], [right])
    else:
        yield node
