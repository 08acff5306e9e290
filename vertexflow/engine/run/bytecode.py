"""Reads the bytecode of a program's methods, to tell which attributes and arguments they may use."""

import dis
import itertools

from vertexflow.compiler.failures import Site
from vertexflow.compiler.fingerprint import Fingerprint
from vertexflow.engine.run.usage import users_code
from vertexflow.model.schema import Schema

# These are the positions of the arguments of `gather` and `scatter`.
SELF, VERTEX, EDGE, NEIGHBOR = range(4)
_EFFECTS = frozenset({"add", "random", "print"})  # calls with an effect; `add` is an aggregator's or a table's


def names_in(schema: Schema, method: object) -> set[str]:
    """Returns the attributes that a method may use, itself or through the functions that it may call."""
    owners = schema.cls, schema.vertex, schema.edge
    names: set[str] = set()
    reach = Fingerprint(method)
    while reach.names - names:
        names |= reach.names
        members = [vars(cls)[name] for owner in owners for cls in owner.__mro__ for name in names & vars(cls).keys()]
        reach = Fingerprint(method, *members)
    if reach.any_attribute or reach.unidentified:
        names.update(field.name for field in (*schema.fields, *schema.edge_fields))
        names.update(parameter.name for parameter in schema.parameters)
    return names if reach.is_complete else names | _EFFECTS


def sites_naming(schema: Schema, attribute: str) -> list[Site]:
    """Returns the lines of a program's code, and of all that it may call, that read an attribute of this name."""
    sites = {
        Site(code.co_filename, step.positions.lineno, code.co_name)
        for code in Fingerprint(*users_code(schema)).codes
        for step in dis.get_instructions(code)
        if step.opname in ("LOAD_ATTR", "LOAD_METHOD")
        and step.argval == attribute
        and step.positions
        and step.positions.lineno
    }
    return sorted(sites)


def ignores(method: object, *positions: int) -> bool:
    """Tells whether `gather` or `scatter` surely never reads these arguments, and uses `self` only for attributes."""
    code = getattr(method, "__code__", None)
    if code is None or code.co_argcount != NEIGHBOR + 1 or code.co_cellvars:
        return False
    unwanted = {code.co_varnames[position] for position in positions}
    for step, following in itertools.pairwise(dis.get_instructions(code)):
        if "FAST" not in step.opname:
            continue
        names = step.argval if isinstance(step.argval, tuple) else (step.argval,)
        # From Python 3.13 one instruction may load two variables, and an attribute is then read of the second.
        used_whole = names[:-1] if following.opname == "LOAD_ATTR" else names
        if unwanted.intersection(names) or code.co_varnames[SELF] in used_whole:
            return False
    return True


def is_pure(schema: Schema, name: str, *ignored: int) -> bool:
    """Tells whether a compiled `gather` or `scatter` has no effect and ignores these arguments.

    It then need not be called once for every edge.
    """
    method = schema.method(name)
    return ignores(method, *ignored) and _EFFECTS.isdisjoint(names_in(schema, method))
