"""The listed operations on text."""

from collections.abc import Mapping

from numba.core import types

from vertexflow.compiler.numba import operations
from vertexflow.compiler.numba.compilation import Compilation
from vertexflow.compiler.numba.listed import text_library as own
from vertexflow.compiler.numba.listed.delegation import by_python, delegated
from vertexflow.compiler.numba.listed.number_operations import ORDER
from vertexflow.compiler.numba.listed.table import Call, Maker, again, by, each, fresh, listed, written
from vertexflow.compiler.numba.listed.text_library import DIGIT, LOWER, SPACE, UPPER
from vertexflow.compiler.numba.native_types import FLOAT, INT, TEXT
from vertexflow.compiler.numba.rules import Method, Rule, Type, feeding, identity, taking
from vertexflow.model.hashing import stable_hash

_LETTER, _ANY = LOWER | UPPER, -1
_TESTS = {  # the classes of which a text needs a character, and those that it may have
    **dict.fromkeys(["isdigit", "isdecimal", "isnumeric"], (DIGIT, DIGIT)),
    "isalpha": (_LETTER, _LETTER),
    "isalnum": (_LETTER | DIGIT, _LETTER | DIGIT),
    "isspace": (SPACE, SPACE),
    "islower": (LOWER, _ANY & ~UPPER),
    "isupper": (UPPER, _ANY & ~LOWER),
}
_CASES = {  # of the first letter, of one after a letter, and of one after any other character
    **dict.fromkeys(["lower", "casefold"], (LOWER, LOWER, LOWER)),
    "upper": (UPPER, UPPER, UPPER),
    "title": (UPPER, LOWER, UPPER),
    "capitalize": (UPPER, LOWER, LOWER),
}


def primitive_for(compilation: Compilation, function: object, given: tuple[Type, ...]) -> Rule | None:
    """Supplies what `text_library` leaves to the compiler."""
    if function is not own.by_python:
        return None
    callee, example, *operands = given
    called = getattr(str, callee.function.name) if isinstance(callee.function, Method) else callee.function
    rule = delegated(called, operands, [None] * len(operands), types.unliteral(example))
    return taking(range(2, len(given)), rule)


def _with_constants(function: object, table: Mapping[str, tuple[int, ...]]) -> Maker:
    """Returns a maker that calls a function with the method, the text, and the method's row of a table."""

    def make(call: Call) -> Rule:
        name, compilation = call.function.name, call.compilation
        inputs = [identity(TEXT), *map(compilation.constant, table[name])]
        return feeding(
            inputs, compilation.call(function, tuple(each.result for each in inputs), first=getattr(str, name))
        )

    return make


def _stripped(call: Call) -> Rule:
    unwanted, name = "b, False" if call.given[1:] else "'', True", call.function.name
    return call.written(f"stripped(a, {unwanted}, {name != 'rstrip'}, {name != 'lstrip'})", own)


def _with_any(call: Call) -> Rule:
    """Compiles `startswith` or `endswith` for a tuple of texts."""
    return call.written(" or ".join(f"a.{call.function.name}(b[{i}])" for i in range(len(call.given[1]))) or "False")


def _text(expression: str) -> Maker:
    return written(expression, own)


OPERATIONS = [
    *listed(_text("length(a)"), "len(text)"),
    *listed(_text("length(a) > 0"), "bool(text)"),
    *listed(by(own.equal), "text == text"),
    *listed(_text("not equal(a, b)"), "text != text"),
    *listed(
        lambda call: call.written(f"difference(a, b) {operations.COMPARISONS[call.function]} 0", own),
        each("text {} text", ORDER),
    ),
    *listed(_text("find(a, b) >= 0"), "text in text"),
    *listed(by(own.find), "text.find(text)", "text.find(text, integer)"),
    *listed(by(own.find_last), "text.rfind(text)"),
    *listed(_text("found(find(a, b))"), "text.index(text)"),
    *listed(_text("found(find_last(a, b))"), "text.rindex(text)"),
    *listed(by(own.count), "text.count(text)"),
    *listed(_text("is_at(a, b, 0)"), "text.startswith(text)"),
    *listed(_text("is_at(a, b, length(a) - length(b))"), "text.endswith(text)"),
    *listed(_with_any, "text.startswith(texts)", "text.endswith(texts)"),
    # Taking apart
    *listed(by(own.character_at), "text[integer]"),
    *listed(by(own.slice_of), "text[slice]"),
    *listed(lambda call: call.with_first_prepared(call.python(own.characters), again), "iter(text)"),
    *listed(by(own.code_of), "ord(text)"),
    *listed(fresh(by(own.words)), "text.split()"),
    *listed(fresh(by(own.split)), "text.split(text)", each("text.split(text, {})", "integer maxsplit=integer")),
    *listed(
        fresh(by(own.split_from_end)), "text.rsplit(text)", each("text.rsplit(text, {})", "integer maxsplit=integer")
    ),
    *listed(by(own.partition), "text.partition(text)"),
    *listed(by(own.partition_at_last), "text.rpartition(text)"),
    *listed(_stripped, each("text.{}()", "strip lstrip rstrip"), each("text.{}(text)", "strip lstrip rstrip")),
    *listed(_text("part(a, length(b), length(a)) if a.startswith(b) else a"), "text.removeprefix(text)"),
    *listed(_text("part(a, 0, length(a) - length(b)) if a.endswith(b) else a"), "text.removesuffix(text)"),
    # Putting together
    *listed(by(own.concatenated), "text + text", "text += text"),
    *listed(by(own.repeated), "text * counter", "text *= counter"),
    *listed(written("b * a"), "counter * text"),
    *listed(by(own.joined), "text.join(words)"),
    *listed(by(own.replaced), "text.replace(text, text)", "text.replace(text, text, integer)"),
    *listed(by(own.character), "chr(integer)"),
    # Case and classes
    *listed(_with_constants(own.has_only, _TESTS), each("text.{}()", " ".join(_TESTS))),
    *listed(_with_constants(own.recased, _CASES), each("text.{}()", " ".join(_CASES))),
    *listed(_text("not classes_in(a) & BEYOND_ASCII"), "text.isascii()"),
    # To and from other values
    *listed(lambda call: identity(TEXT), "str(text)"),
    *listed(written("'True' if a else 'False'"), "str(flag)"),
    *listed(by(own.decimal), "str(index)"),
    *listed(by(own.whole_number), "int(digits_text)"),
    *listed(by_python(INT), "int(digits_text, counter)"),
    *listed(by_python(FLOAT), "float(digits_text)"),
    *listed(
        by_python(TEXT),
        each("{}(shown)", "str repr ascii"),
        "format(shown, specification)",
        "template % shown",
        "template.format(*shown)",
        each("{}(exact)", "bin hex oct"),
        each("text.{}(calendar)", "zfill ljust rjust center"),
        each("text.{}(calendar, text)", "ljust rjust center"),
        "text.swapcase()",
        python_accepts_none=True,
    ),
    *listed(by_python(TEXT), "template.format(name=shown)", "template.format(shown, name=shown)", any_keywords=True),
    *listed(lambda call: delegated(stable_hash, call.given, [None], INT), "hash(shown)", python_accepts_none=True),
]
