"""The makers of operations that put items into a container, whose type may have to widen for them."""

import operator
from collections.abc import Callable

from vertexflow.compiler.failures import Uncompilable
from vertexflow.compiler.numba.compilation import Compilation
from vertexflow.compiler.numba.listed.table import Call, Maker
from vertexflow.compiler.numba.native_types import describe
from vertexflow.compiler.numba.rules import Builder, Context, Method, Rule, Type, Value, discarding
from vertexflow.compiler.numba.value_types import Unknown, is_dict, parts_of, with_parts

Items = Callable[[Call], tuple[Type, ...]]  # picks the types of what a call stores: an item, or a key and its value


def without_result(make: Maker) -> Maker:
    """Returns a maker whose operation gives None, whatever the code of `make` returns."""
    return lambda call: discarding(make(call))


def storing(make: Maker, items: Items) -> Maker:
    """Returns a maker for an operation that stores into its first operand. `make` compiles it once that has room."""

    def widening(call: Call) -> Rule:
        compilation, owner = call.compilation, call.given[0]
        wanted = _holding(compilation, owner, items(call))
        compilation.items.require_known(*call.given)
        if wanted == owner:
            return make(call)
        compilation.items.note(owner, wanted)
        refusal = Uncompilable(f"a {describe(owner)} is given items of another type: keep it to one")
        if not isinstance(call.function, Method) and call.function is not operator.setitem:
            raise refusal

        def not_widened(context: Context, builder: Builder, values: list[Value]) -> Value:
            raise refusal

        # Inference widens the container and asks again, so this rule gives only its result's type.
        return Rule(make(call.with_types(wanted, *call.given[1:])).result, not_widened, refines=wanted)

    return widening


def _holding(compilation: Compilation, owner: Type, items: tuple[Type, ...]) -> Type:
    """Returns the type of the container once it holds such items too."""
    parts = list(parts_of(owner))
    for position, (held, item) in enumerate(zip(parts_of(owner), items, strict=False)):
        if isinstance(held, Unknown) or isinstance(item, Unknown):
            compilation.items.resolve(*((held, item) if isinstance(held, Unknown) else (item, held)))
        elif (unified := compilation.unify(held, item)) is None:
            compilation.items.note(held, item)
            raise Uncompilable(f"a {describe(owner)} is given {describe(item)}: keep it to one type")
        elif unified != held:
            parts[position] = compilation.items.held(unified)
    return with_parts(owner, parts)


def last(call: Call) -> tuple[Type, ...]:
    """Returns the type of the last operand, for a call that stores that."""
    return call.given[-1:]


def after_owner(call: Call) -> tuple[Type, ...]:
    """Returns the types of all operands but the container, for a call that stores those."""
    return call.given[1:]


def items_of_last(call: Call) -> tuple[Type, ...]:
    """Returns the type of what the last operand yields, or of the keys and values that it has for a dict."""
    source, owner = call.given[-1], call.given[0]
    if is_dict(source) and is_dict(owner):
        return parts_of(source)
    if any(isinstance(part, Unknown) for part in parts_of(source)[:1]):
        return parts_of(source)[:1]
    return (call.compilation.required(iter, (source,)).result.yield_type,)
