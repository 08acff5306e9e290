"""Reads a function's bytecode into Numba's untyped IR."""

import dis
import sys
import types
from collections import Counter
from typing import Any

from numba.core import bytecode, interpreter, ir

from vertexflow.compiler import advice
from vertexflow.compiler.failures import Site, Uncompilable
from vertexflow.compiler.numba import opcodes
from vertexflow.compiler.references import instructions

_NO_OPERATION = bytes([dis.opmap["NOP"], 0])
# These take the truth of their operand themselves.
_TESTS = ("POP_JUMP_IF_TRUE", "POP_JUMP_IF_FALSE", "UNARY_NOT")
_GIVES_BOOL = 16  # from Python 3.13, the bit of a comparison's argument that has its result made a bool
# From Python 3.14, `any(x for ...)` starts so, as do `all` and `tuple`. It asks whether the name is the built-in's.
_BUILT_IN_CHECK = ["COPY", "LOAD_COMMON_CONSTANT", "IS_OP", "POP_JUMP_IF_FALSE"]


class _Interpreter(interpreter.Interpreter):  # type: ignore[misc]
    """Mends the places where Numba's reading of bytecode is not Python's."""

    op_DICT_UPDATE = interpreter.Interpreter.op_SET_UPDATE  # which calls `update`, where its own takes only displays

    def _dispatch(self, inst: bytecode.ByteCodeInst, kws: dict[str, Any]) -> None:
        """Adds our instructions, and the conversions to bool that Numba leaves out, as of `not not x` on 3.14."""
        if opcodes.is_read_as_call(inst):
            opcodes.read_as_call(self, inst, **kws)
            return
        is_bool_comparison = sys.version_info >= (3, 13) and inst.opname == "COMPARE_OP" and inst.arg & _GIVES_BOOL
        if not (inst.opname == "TO_BOOL" or is_bool_comparison) or self.bytecode[inst.next].opname in _TESTS:
            super()._dispatch(inst, kws)
            return
        operand = f"$operand{inst.offset}"
        super()._dispatch(inst, kws | {"res": operand})
        function = self.store(ir.Global("bool", bool, self.loc), f"$truth{inst.offset}")
        self.store(ir.Expr.call(function, (self.get(operand),), (), self.loc), kws["res"])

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


def read_ir(function: types.FunctionType, reduced: bool, obstacles: list[Uncompilable]) -> ir.FunctionIR:
    """Returns a function's IR. A generator is read as a plain function if its items are to be `reduced`.

    Each `try` is added to `obstacles`, and read as if it had no handlers.
    """
    code = function.__code__
    steps = instructions(code)
    unreadable = [(step, advice.STATEMENTS[step.opname]) for step in steps if step.opname in advice.STATEMENTS]
    unreadable += [(step, advice.GENERATOR) for step in steps if step.opname == "YIELD_VALUE" and not reduced]
    obstacles += [_refusal(code, step, advice.TRY) for step in _starts_of_try(code, steps)]
    if unreadable:
        raise Uncompilable.of([*obstacles, *(_refusal(code, step, reason) for step, reason in unreadable)])
    # From Python 3.12 comprehensions and generators also have handlers, which only tidy up.
    code = _without_inlined_built_ins(code).replace(co_exceptiontable=b"")
    # This copy has no annotations, which Numba would evaluate although they may name something undefined.
    bare = types.FunctionType(code, function.__globals__, None, function.__defaults__, function.__closure__)
    identity = bytecode.FunctionIdentity.from_function(bare)
    identity.is_generator = False
    with opcodes.tracing_more():
        read = _Interpreter(identity).interpret(bytecode.ByteCode(func_id=identity))
    read.is_generator = False
    return read


def _refusal(code: types.CodeType, step: dis.Instruction, reason: str) -> Uncompilable:
    line = step.positions.lineno if step.positions else None
    return Uncompilable(reason, site=Site(code.co_filename, line or code.co_firstlineno, code.co_name))


def _starts_of_try(code: types.CodeType, steps: list[dis.Instruction]) -> list[dis.Instruction]:
    """Returns an instruction on the first line of each `try` statement."""
    positions = {step.offset: position for position, step in enumerate(steps)}
    starts: dict[int, dis.Instruction] = {}
    for entry in dis.Bytecode(code).exception_entries:  # type: ignore[attr-defined]
        handler = [step.opname for step in steps[positions.get(entry.target, 0) :][:2]]
        if handler[0] == "PUSH_EXC_INFO" and handler[1] != "WITH_EXCEPT_START":
            first = positions.get(entry.start, 1)
            starts.setdefault(entry.target, steps[first - 1 if steps[first - 1].opname == "NOP" else first])
    return list(starts.values())


def _without_inlined_built_ins(code: types.CodeType) -> types.CodeType:
    """Returns code in which `any(x for ...)` is only a call, as `closures` expects.

    Python 3.14 puts a loop with the same meaning before that call. It is blanked out, so that no offset changes.
    """
    steps, units = instructions(code), bytearray(code.co_code)
    names = [step.opname for step in steps]
    for position, step in enumerate(steps):
        end = position + len(_BUILT_IN_CHECK)
        if names[position:end] == _BUILT_IN_CHECK:
            call = steps[end - 1].argval  # the offset that it jumps to for any other function
            units[step.offset : call] = _NO_OPERATION * ((call - step.offset) // len(_NO_OPERATION))
    return code.replace(co_code=bytes(units))
