"""Rewrites comprehensions, lambdas, inner functions and generator expressions as calls of plain functions."""

import dis
import inspect

from numba.core import ir

from vertexflow.compiler.failures import Uncompilable
from vertexflow.compiler.numba.body import Body, Nested, global_value, is_expression, is_temporary
from vertexflow.compiler.numba.consumers import Reduction, reduction_for


def bind(function: Nested, captured: tuple[object, ...]) -> object:
    """Stands in the IR for making a closure."""


def take_captured(body: Body) -> None:
    """Makes a nested function read the outer function's variables from a tuple, which is its new first argument."""
    for step in dis.get_instructions(body.code):
        if step.opname == "STORE_DEREF" and step.argval in body.code.co_freevars:
            raise Uncompilable(f"an inner function assigns {step.argval!r}: return the value instead")
    captured = body.add_argument("$captured", 0)
    for statement in body.statements():
        if isinstance(statement, ir.Assign) and isinstance(statement.value, ir.FreeVar):
            statement.value = ir.Expr.static_getitem(captured, statement.value.index, None, statement.loc)


def bind_closures(body: Body) -> None:
    """Binds each nested function to its variables where it is called or passed, so that it sees their latest values."""
    body.edit(_bind_in_call)
    body.edit(_refuse_unbound)


def _bind_in_call(body: Body, statement: ir.Stmt, before: list[ir.Stmt]) -> None:
    if not is_expression(getattr(statement, "value", None), "call") or _generator_in(body, statement.target):
        return
    call = statement.value
    method = body.definition(call.func, "getattr")
    if method and method.attr == "__setitem__":  # a dict comprehension, whose type only a store settles
        before.append(ir.SetItem(method.value, *call.args, call.loc))
        body.mark_replaced(method, call)
        return
    generators = {position: found for position, each in enumerate(call.args) if (found := _generator_in(body, each))}
    try:
        call.func = _bound_if_nested(body, call.func, before)
        call.args = [_bound_if_nested(body, argument, before) for argument in call.args]
        call.kws = [(name, _bound_if_nested(body, argument, before)) for name, argument in call.kws]
        for position, generator in generators.items():
            _consume(body, statement, position, generator, before)
        if call.vararg and (generator := _generator_in(body, call.vararg)):
            call.vararg = _total(body, generator, Reduction(), [], before)
    except Uncompilable as refusal:
        body.mark_replaced(*generators.values())
        body.refuse(statement, before, refusal.reason)


def _generator_in(body: Body, variable: ir.Var) -> ir.Expr | None:
    """Returns the call that starts a generator expression, if that is what the variable holds."""
    call = body.definition(variable, "call") if is_temporary(variable) else None
    made = body.definition(call.func, "make_function") if call else None
    return call if made and made.code.co_flags & inspect.CO_GENERATOR else None


def _consume(body: Body, statement: ir.Assign, position: int, generator: ir.Expr, before: list[ir.Stmt]) -> None:
    """Gives a call such as `sum(x for ...)` the total of the generator expression at a position, in its place."""
    call, method = statement.value, body.definition(statement.value.func, "getattr")
    consumer = _named(body, call.func) or (method and method.attr)
    reduction = reduction_for(consumer, len(call.args), [name for name, _ in call.kws])
    if reduction is None or (reduction.step and position) or (reduction.into_owner and len(call.args) > 1):
        raise Uncompilable("a generator expression compiles only where it is used up at once: put it in [ ]")
    if reduction.into_owner:
        _total(body, generator, reduction, [method.value], before)
        statement.value = ir.Const(None, call.loc)
        return
    start = [body.emit(before, ir.Const(reduction.start, call.loc))] if reduction.step else []
    if reduction.seeded and len(call.args) > 1:
        start = [call.args.pop()]
    call.args[position] = _total(body, generator, reduction, start, before)
    if reduction.finish:
        call.func = body.emit(before, global_value(reduction.finish, call.loc))


def _named(body: Body, variable: ir.Var) -> object:
    """Returns the global that a variable holds, or the attribute of a module or a class, and else None."""
    attribute = body.definition(variable, "getattr")
    if not attribute:
        return body.constant(variable)
    owner = _named(body, attribute.value)
    return getattr(owner, attribute.attr, None) if inspect.ismodule(owner) or inspect.isclass(owner) else None


def _total(body: Body, generator: ir.Expr, reduction: Reduction, start: list[ir.Var], before: list[ir.Stmt]) -> ir.Var:
    """Appends the call that runs a generator expression, and returns the variable that holds its total."""
    function = _bound(body, body.definition(generator.func), before, reduction)
    body.mark_replaced(generator)
    return body.emit(before, ir.Expr.call(function, [*generator.args, *start], (), generator.loc))


def _bound_if_nested(body: Body, variable: ir.Var, before: list[ir.Stmt]) -> ir.Var:
    made = body.definition(variable, "make_function")
    return _bound(body, made, before) if made else variable


def _bound(body: Body, made: ir.Expr, before: list[ir.Stmt], reduction: Reduction | None = None) -> ir.Var:
    """Appends a call of `bind` for the function that an expression makes, and returns the variable that holds it."""
    if made.defaults:
        raise Uncompilable("an inner function's default values do not compile: pass them in the call")
    items = body.definition(made.closure).items if made.closure else []
    named = zip(made.code.co_freevars, items, strict=True)
    variables = [body.scope.get(name) if name in body.code.co_cellvars else item for name, item in named]
    if made.code.co_name in made.code.co_freevars:
        raise Uncompilable("recursion does not compile: write a loop")
    variables = [_bound_if_nested(body, variable, before) for variable in variables]
    function = body.emit(before, global_value(Nested(made.code, body.outer, reduction), made.loc))
    captured = body.emit(before, ir.Expr.build_tuple(variables, made.loc))
    return body.emit(before, body.call(before, bind, [function, captured], made.loc))


def _refuse_unbound(body: Body, statement: ir.Stmt, before: list[ir.Stmt]) -> None:
    """Refuses a nested function that is used other than in a call, where it would not see its variables."""
    value = getattr(statement, "value", None)
    if isinstance(value, ir.Expr):
        if body.is_replaced(value) or _is_closure_tuple(body, value):
            return
        used = value.list_vars()
    elif isinstance(statement, ir.Assign):
        return
    else:
        used = statement.list_vars()
    if any(body.definition(variable, "make_function") for variable in used):
        reason = "a generator expression or an inner function compiles only where it is used at once"
        body.refuse(statement, before, f"{reason}: put it in [ ], or define it outside")


def _is_closure_tuple(body: Body, value: ir.Expr) -> bool:
    """Tells whether an expression gathers the variables that some nested function captures."""
    functions = (made for block in body.ir.blocks.values() for made in block.find_exprs("make_function"))
    return value.op == "build_tuple" and any(
        made.closure and body.definition(made.closure) is value for made in functions
    )


def reduce_yields(body: Body, reduction: Reduction) -> None:
    """Makes a generator expression update a total where it would yield, and return that."""
    if reduction.step:
        total = body.add_argument("$total", body.ir.arg_count)
    else:
        total = body.scope.redefine("$total", body.ir.loc)
        body.prepend(ir.Assign(ir.Expr.build_list([], body.ir.loc), total, body.ir.loc))
    for block in body.ir.blocks.values():
        if isinstance(block.terminator, ir.Return):
            block.body[-1:] = _returning(body, total, block.terminator.loc)
    for label, block in body.ir.blocks.items():
        for position, statement in enumerate(block.body):
            if isinstance(statement, ir.Assign) and isinstance(statement.value, ir.Yield):
                _replace_yield(body, label, position, reduction, total)
                return  # a generator expression has only one


def _replace_yield(body: Body, label: int, position: int, reduction: Reduction, total: ir.Var) -> None:
    statements = body.ir.blocks[label].body
    statement = statements[position]
    item, loc = statement.value.value, statement.loc
    statement.value = ir.Const(None, loc)
    added: list[ir.Stmt] = []
    if reduction.step:
        added.append(ir.Assign(body.call(added, reduction.step, [total, item], loc), total, loc))
    else:
        append = body.emit(added, ir.Expr.getattr(total, "append", loc))
        body.emit(added, ir.Expr.call(append, [item], (), loc))
    done = body.emit(added, body.call(added, reduction.done, [total], loc)) if reduction.done else None
    statements[position:position] = added
    if done:
        body.branch_out(label, position + len(added), done, _returning(body, total, loc))


def _returning(body: Body, total: ir.Var, loc: ir.Loc) -> list[ir.Stmt]:
    statements: list[ir.Stmt] = []
    result = body.emit(statements, ir.Expr.cast(total, loc))
    return [*statements, ir.Return(result, loc)]
