"""Counts references without atomic instructions, in a loop whose thread shares no counted value with another.

Numba's counts are atomic, which takes a third of the time of a program on short arrays. The loop's module defines the
two functions that count under Numba's own names, and so keeps them from being linked in.
"""

from llvmlite import ir as ll
from numba.core import cgutils, codegen

from vertexflow.compiler.numba.column_access import is_column, lends, settings_of
from vertexflow.compiler.numba.native_types import I64, FrameType
from vertexflow.compiler.numba.rules import Type
from vertexflow.model.kinds import Vector

_TAKES_OWNER = ll.FunctionType(ll.VoidType(), [cgutils.voidptr_t])


def keeps_to_itself(arguments: tuple[Type, ...]) -> bool:
    """Tells whether a loop with these arguments is one lane's, and can reach no counted array of another lane's."""
    frames = [typ for typ in arguments if isinstance(typ, FrameType)]
    return bool(frames) and frames[0].cls.has_private_counters and not any(map(_shares_arrays, frames))


def _shares_arrays(frame: FrameType) -> bool:
    """Tells whether a frame has a column of arrays whose reference counts several lanes may change.

    A column that lends its arrays counts nothing, and each row of a field is used by only one lane.
    """
    if is_column(frame) and isinstance(settings_of(frame).kind, Vector):
        return not (settings_of(frame).writable or lends(frame))
    return any(_shares_arrays(member) for member in frame.members.values() if isinstance(member, FrameType))


def define_plain_counts(library: codegen.CodeLibrary) -> None:
    """Adds the two functions to a module. The count is the first word of a value's owner, which may be null."""
    module = library.create_ir_module("plain_counts")
    free = ll.Function(module, _TAKES_OWNER, "NRT_MemInfo_call_dtor")
    for name, step in (("NRT_incref", 1), ("NRT_decref", -1)):
        function = ll.Function(module, _TAKES_OWNER, name)
        builder, [owner] = ll.IRBuilder(function.append_basic_block()), function.args
        with builder.if_then(cgutils.is_not_null(builder, owner)):
            word = builder.bitcast(owner, I64.as_pointer())
            builder.store(count := builder.add(builder.load(word), I64(step)), word)
            if step < 0:
                with builder.if_then(builder.icmp_signed("==", count, I64(0))):
                    builder.call(free, [owner])
        builder.ret_void()
    library.add_ir_module(module)
