"""What can be told about a program's methods from their bytecode."""

import dis
import itertools
from typing import Any

from vertexflow.compiler.fingerprint import Fingerprint
from vertexflow.model.schema import Schema


def names_in(schema: Schema, method: Any) -> set[str]:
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
    return names


def ignores(method: Any, *positions: int) -> bool:
    """Whether a method never reads these arguments, and has no effect that must happen once per edge."""
    code = getattr(method, "__code__", None)
    if code is None or code.co_argcount != 4 or code.co_cellvars:
        return False
    unwanted = {code.co_varnames[position] for position in positions}
    steps = list(dis.get_instructions(code))
    for step, following in itertools.pairwise(steps):
        names = step.argval if isinstance(step.argval, tuple) else (step.argval,)
        if "FAST" in step.opname and unwanted.intersection(names):
            return False
        if "FAST" in step.opname and code.co_varnames[0] in names and following.opname != "LOAD_ATTR":
            return False
    return True
