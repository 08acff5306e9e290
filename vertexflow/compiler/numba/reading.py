"""Reads a function's bytecode into Numba's untyped IR."""

import dis
import types
from collections import Counter

from numba.core import bytecode, interpreter, ir

from vertexflow.compiler.failures import Site, Uncompilable


class _Interpreter(interpreter.Interpreter):  # type: ignore[misc]
    def _remove_unused_temporaries(self) -> None:
        """Keeps Numba from joining `$1 = f(); a = $1` where, as with `a := f()`, the `$1` is read again.

        Numba joins only neighbours, so a statement that does nothing is put between the two.
        """
        statements, body = self.current_block.body, []
        mentions = Counter(variable.name for statement in statements for variable in statement.list_vars())
        mentions.update(self.dfainfo.outgoing_phis.values())
        for statement in statements:
            copied = statement.value if isinstance(statement, ir.Assign) else None
            if isinstance(copied, ir.Var) and copied.is_temp and mentions[copied.name] > 2:
                spacer = self.current_scope.redefine("$spacer", statement.loc)
                body.append(ir.Assign(ir.Const(None, statement.loc), spacer, statement.loc))
            body.append(statement)
        self.current_block.body = body
        super()._remove_unused_temporaries()


def read_ir(function: types.FunctionType, reduced: bool) -> ir.FunctionIR:
    """Returns a function's IR. A generator is read as a plain function if its items are to be `reduced`."""
    code = function.__code__
    steps = list(dis.get_instructions(code))
    for step in steps:
        line = step.positions.lineno if step.positions else None
        site = Site(code.co_filename, line or code.co_firstlineno, code.co_name)
        if step.opname in ("FORMAT_WITH_SPEC", "CONVERT_VALUE") or (step.opname == "FORMAT_VALUE" and step.arg):
            raise Uncompilable("a format in an f-string, such as `:.2f` or `!r`, does not compile", site=site)
        if step.opname == "SET_ADD":  # which Numba applies to the loop's iterator
            raise Uncompilable("a set comprehension does not compile: write set([...])", site=site)
    if code.co_exceptiontable and not any(step.opname == "PUSH_EXC_INFO" for step in steps):
        # From Python 3.12 comprehensions and generators have handlers that only tidy up, and look like `try`.
        bare = code.replace(co_exceptiontable=b"")
        function = types.FunctionType(bare, function.__globals__, None, function.__defaults__, function.__closure__)
    identity = bytecode.FunctionIdentity.from_function(function)
    if identity.is_generator and not reduced:
        raise Uncompilable("a generator does not compile here: build a list instead")
    identity.is_generator = False
    read = _Interpreter(identity).interpret(bytecode.ByteCode(func_id=identity))
    read.is_generator = False
    return read
