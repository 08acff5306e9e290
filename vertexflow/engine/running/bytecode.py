"""What can be told about a program's methods from their bytecode."""

import dis
import inspect
import itertools
from typing import Any

from vertexflow.compiler.fingerprint import Fingerprint
from vertexflow.model.schema import Schema


def names_in(schema: Schema, method: Any) -> set[str]:
    """The attributes that a method names, and those that the helpers it may call do."""
    owners = schema.cls, schema.vertex, schema.edge
    names: set[str] = set()
    found = Fingerprint(method).names
    while found - names:
        names |= found
        found = Fingerprint(*(inspect.getattr_static(owner, name, None) for owner in owners for name in names)).names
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
