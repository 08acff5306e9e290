"""Splits the condition of a `match` into clauses, so that each can be tested as soon as its names are bound."""

import ast
import itertools
import re
from collections.abc import Iterator, Sequence

from vertexflow.api.formulas import Expression, Formula
from vertexflow.api.handle import Handle
from vertexflow.engine.queries import lookups
from vertexflow.engine.queries.patterns import Clause, Pattern, Reference
from vertexflow.errors import InputError
from vertexflow.model.facts import Facts

# A token is a literal, a name with any column after it, or an operator that pandas reads as a word.
_TOKEN = re.compile(
    r"""(?P<literal>[rbu]?'(?:\\.|[^'\\])*'|[rbu]?"(?:\\.|[^"\\])*")"""
    r"|(?<![\w.])(?P<name>[^\W\d]\w*)(?:\.(?:`(?P<quoted>[^`]+)`|(?P<column>[^\W\d]\w*)))?"
    r"|(?P<operator>[&|])"
)
_WORDS = {"&": " and ", "|": " or "}
_PLACEHOLDER = re.compile(r"__reference_(\d+)__")


def clauses_of(condition: Expression, pattern: Pattern, graph: Handle) -> list[Clause]:
    """Returns the clauses of an expression. A function is one clause, which gets all the columns of a whole match."""
    known = _references(pattern, graph.facts)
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
    clauses, id_tests = [], _IdTests(graph, known)
    for text in (ast.unparse(id_tests.visit(part)) for part in _conjuncts(tree)):
        references = [known[int(index)] for index in dict.fromkeys(_PLACEHOLDER.findall(text))]
        expression = _PLACEHOLDER.sub(lambda found: f"`{known[int(found[1])]}`", text)
        formula = Formula("where", expression, constants=id_tests.constants)
        clauses.append(Clause(references or known[:1], formula.mask))
    return clauses


class _IdTests(ast.NodeTransformer):
    """Turns a test of a vertex against written ids into `isin` of a constant.

    pandas would read a tuple as a list of choices, and knows nothing of an id whose type is left out.
    """

    def __init__(self, graph: Handle, known: Sequence[Reference]) -> None:
        self._graph, self._known = graph, known
        self.constants: dict[str, object] = {}

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        (left, right, *others), operator = [node.left, *node.comparators], node.ops[0]
        is_equality = isinstance(operator, ast.Eq | ast.NotEq)
        if is_equality and self._is_vertex(right):
            left, right = right, left
        if others or not self._is_vertex(left) or not (is_equality or isinstance(operator, ast.In | ast.NotIn)):
            return self.generic_visit(node)
        try:
            written = ast.literal_eval(right)
        except ValueError:
            return self.generic_visit(node)
        is_many = isinstance(written, list | set) or (isinstance(written, tuple) and not is_equality)
        ids = list(written) if is_many else [written]
        if self._graph.facts.types:
            ids = self._graph.ask_first(lookups.whole_ids, ids)
        elif not any(isinstance(id, tuple) for id in ids):
            return node
        self.constants[name := f"ids_{len(self.constants)}_"] = ids
        negation = "~" if isinstance(operator, ast.NotEq | ast.NotIn) else ""
        return ast.parse(f"{negation}{ast.unparse(left)}.isin({name})", mode="eval").body

    def _is_vertex(self, node: ast.expr) -> bool:
        found = _PLACEHOLDER.fullmatch(node.id) if isinstance(node, ast.Name) else None
        whole = (None,) if self._graph.facts.types else (None, "id")
        return found is not None and self._known[int(found[1])].column in whole


def _references(pattern: Pattern, facts: Facts) -> list[Reference]:
    """Returns all that a condition may read."""
    of_vertices = [None, "id", *facts.columns_with_type]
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
