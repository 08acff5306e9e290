"""Lets Ctrl-C stop native loops, at the cost of a counter in those that can run for long."""

from collections.abc import Callable, Iterator, Mapping

from llvmlite import ir as ll
from numba.core import cgutils, ir, types
from numba.core.analysis import compute_cfg_from_blocks

from vertexflow.compiler import interrupts
from vertexflow.compiler.dialects import Dialect
from vertexflow.compiler.numba.body import Nested
from vertexflow.compiler.numba.native_types import I64, CursorType, Routine
from vertexflow.compiler.numba.rules import Builder, Context, Type, Value
from vertexflow.compiler.numba.value_types import Stepped
from vertexflow.compiler.origins import is_core

TURNS_PER_LOOK = 2**9  # a look at the clock takes about as long as 20 turns of the lightest loop
TICK_BITS = 26  # a thread takes the GIL once in 2**26 ns, which is 67 ms
THREAD_SLOTS = 1021  # a prime, so that threads seldom share the word that holds their last tick
TIME_UTC = 1  # as in C's time.h


def long_loops(blocks: Mapping[int, ir.Block], type_of: Callable[[str], Type], dialect: Dialect) -> Iterator[int]:
    """Yields the head of each loop in a user's function that needs a counter.

    A loop over edges or messages ends soon, unless each turn does more work. A kernel's innermost `for` loops are left
    alone too, so that they can be vectorised.
    """
    loops = compute_cfg_from_blocks(blocks).loops()
    for head, loop in loops.items():
        steps = [type_of(step.value.name) for step in blocks[head].find_exprs("iternext")]
        calls = (type_of(call.func.name) for label in loop.body for call in blocks[label].find_exprs("call"))
        nested = len(loops.keys() & loop.body) > 1
        if not steps or nested:  # a `while` loop, or one that holds another
            yield head
        elif dialect is Dialect.PROGRAM:
            over_edges_or_messages = isinstance(steps[0], CursorType)
            if not over_edges_or_messages or any(map(_is_users, calls)):
                yield head


def loops_over_arguments(blocks: Mapping[int, ir.Block], arguments: tuple[Type, ...]) -> list[int]:
    """Returns the loops of one of our own functions, such as `sum`, if it was given a range, which may be endless."""
    lazy = types.RangeType | types.RangeIteratorType | types.EnumerateType | types.ZipType | Stepped
    return list(compute_cfg_from_blocks(blocks).loops()) if any(isinstance(typ, lazy) for typ in arguments) else []


def _is_users(callee: Type) -> bool:
    """Tells whether a call through this type runs Python code of the user's."""
    function = callee.function if isinstance(callee, Routine) else None
    function = function.outer if isinstance(function, Nested) else function
    return hasattr(function, "__code__") and not is_core(function.__module__)


def count_turn(context: Context, builder: Builder) -> None:
    """Emits a loop's counter, which checks for interrupts once in `TURNS_PER_LOOK` turns."""
    counter = cgutils.alloca_once(builder, I64)
    with builder.goto_entry_block():
        builder.store(I64(0), counter)
    builder.store(count := builder.add(builder.load(counter), I64(1)), counter)
    with cgutils.if_unlikely(builder, builder.icmp_signed("==", builder.and_(count, I64(TURNS_PER_LOOK - 1)), I64(0))):
        check_interrupts(context, builder)


def check_interrupts(context: Context, builder: Builder) -> None:
    """Emits code that raises if this thread is to stop."""
    with cgutils.if_unlikely(builder, builder.call(_poll_when_due(context, builder.module), [])):
        context.call_conv.return_exc(builder)


def _poll_when_due(context: Context, module: ll.Module) -> ll.Function:
    """Defines a function that calls `interrupts.poll` once in each tick of the clock, and tells whether it raised."""
    function = cgutils.get_or_insert_function(module, ll.FunctionType(cgutils.bool_t, []), "vertexflow_poll_when_due")
    if function.blocks:
        return function
    function.linkage = "linkonce_odr"
    for attribute in ("noinline", "cold", "nounwind"):
        function.attributes.add(attribute)
    builder = ll.IRBuilder(function.append_basic_block())
    ticks = cgutils.add_global_variable(module, ll.ArrayType(I64, THREAD_SLOTS), "vertexflow_last_ticks")
    ticks.linkage, ticks.initializer = "linkonce_odr", ticks.value_type(None)
    tick = _tick(builder)
    thread = builder.call(
        cgutils.get_or_insert_function(module, ll.FunctionType(I64, []), "PyThread_get_thread_ident"), []
    )
    last = builder.gep(ticks, [I64(0), builder.urem(thread, I64(THREAD_SLOTS))])
    with builder.if_then(builder.icmp_signed("==", builder.load(last), tick)):
        builder.ret(cgutils.false_bit)
    builder.store(tick, last)
    builder.ret(_poll(context, builder))
    return function


def _tick(builder: Builder) -> Value:
    """Emits a look at the clock, and returns the number of the current tick."""
    time = builder.alloca(I64, 2)  # seconds and nanoseconds
    signature = ll.FunctionType(cgutils.int32_t, [time.type, cgutils.int32_t])
    builder.call(
        cgutils.get_or_insert_function(builder.module, signature, "timespec_get"), [time, cgutils.int32_t(TIME_UTC)]
    )
    seconds, nanoseconds = (builder.load(builder.gep(time, [I64(part)])) for part in range(2))
    return builder.lshr(builder.add(builder.mul(seconds, I64(10**9)), nanoseconds), I64(TICK_BITS))


def _poll(context: Context, builder: Builder) -> Value:
    """Emits a call of `interrupts.poll` under the GIL, and returns whether it raised."""
    python = context.get_python_api(builder)
    gil = python.gil_ensure()
    poll = python.unserialize(python.serialize_object(interrupts.poll))
    with builder.if_then(cgutils.is_not_null(builder, poll)):  # unpickling runs Python, and may raise too
        python.decref(python.call_function_objargs(poll, []))
        python.decref(poll)
    raised = cgutils.is_not_null(builder, python.err_occurred())
    python.gil_release(gil)
    return raised
