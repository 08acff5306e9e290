"""Infers the types in one function: it runs Numba's inference, and answers its questions with our rules first."""

import contextlib
import re
import types as pytypes
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeVar

from numba.core import errors, ir, typeinfer, types, typing

from vertexflow.compiler.dialects import Dialect
from vertexflow.compiler.failures import Uncompilable
from vertexflow.compiler.kernel_function import KernelFunction
from vertexflow.compiler.numba import attributes, frame_rules, kernel_checks
from vertexflow.compiler.numba.body import Body, Nested
from vertexflow.compiler.numba.compilation import Compilation
from vertexflow.compiler.numba.listed import records, syntax
from vertexflow.compiler.numba.listed.item_types import UNKNOWN_ITEMS
from vertexflow.compiler.numba.native_types import MethodType, Routine, describe
from vertexflow.compiler.numba.numba_rules import callee_of
from vertexflow.compiler.numba.rules import Rule, Type
from vertexflow.compiler.numba.scalars import machine
from vertexflow.compiler.numba.unification import Unifier

T = TypeVar("T")


class RuleSignature(typing.Signature):  # type: ignore[misc]
    """Carries a rule from inference to lowering."""

    def __init__(self, rule: Rule, arguments: tuple[Type, ...]) -> None:
        super().__init__(rule.result, arguments, rule.refines)
        self.rule = rule


class InferredTypes(NamedTuple):
    """This is what inference finds out about a function."""

    variables: dict[str, Type]
    result: Type
    calls: dict[ir.Inst, typing.Signature]  # for each call, operator and store


def refuse_constant(unit: Compilation, body: Body, statement: ir.Stmt, before: list[ir.Stmt]) -> None:
    """Puts an obstacle in the place of a constant or a global that does not compile."""
    source = getattr(statement, "value", None)
    if isinstance(source, ir.Const | ir.Global | ir.FreeVar) and not isinstance(source.value, ir.UndefinedType):
        try:
            unit.type_of(source.value)
        except Uncompilable as refusal:
            body.refuse(statement, before, refusal.reason)


class Inference(Unifier):
    """Stands in for Numba's typing context, whose `resolve_*` methods its inference calls for each operation.

    In a program, what we have no rule for is refused. Elsewhere it is left to Numba.
    """

    def __init__(self, unit: Compilation) -> None:
        super().__init__(unit)
        self._in_program = unit.dialect is Dialect.PROGRAM
        self._refusals: list[Uncompilable] = []

    def run(self, body: Body, arguments: tuple[Type, ...]) -> InferredTypes:
        """Returns the types in a function, given these arguments. Raises `Uncompilable` for all that has none."""
        body.edit(lambda _, statement, before: refuse_constant(self._unit, body, statement, before))
        body.reindex()
        items = self._unit.items
        while True:
            resolutions = items.resolutions
            try:
                typed = self._attempt(body, arguments)
                if not any(map(items.is_outdated, typed.variables.values())) or resolutions == items.resolutions:
                    break
            except Uncompilable:
                if resolutions == items.resolutions:
                    raise
            items.require_known(*arguments)
        if self._in_program:
            syntax.check_types(body, typed.variables, typed.result)
        elif self._unit.dialect is Dialect.KERNEL:
            kernel_checks.check_containers(body, typed.variables, typed.calls)
        return typed

    def _attempt(self, body: Body, arguments: tuple[Type, ...]) -> InferredTypes:
        """Runs Numba's inference once. It goes on past a refusal, and skips only what depends on that."""
        inferer = typeinfer.TypeInferer(self, body.ir, errors.WarningsFixer(errors.NumbaWarning))
        try:
            with self._numba.callstack.register(self._unit.context.target, inferer, body.ir.func_id, arguments):
                for position, (name, typ) in enumerate(zip(body.ir.arg_names, arguments, strict=True)):
                    inferer.seed_argument(name, position, typ)
                inferer.build_constraint()
                failures = inferer.propagate(raise_errors=False) or []
                if not (failures or body.obstacles):
                    return InferredTypes(*inferer.unify())
        except errors.NumbaError as error:
            failures = [error]
        refusals = [*body.obstacles, *(self._explain(failure, body) for failure in failures if not _follows(failure))]
        found = [each for refusal in refusals for each in refusal.obstacles]
        # An empty container is often left untyped only because of another obstacle.
        found = [each for each in found if each.reason != UNKNOWN_ITEMS] or found
        for typevar in list(inferer.typevars.values()):
            if isinstance(typevar.type, Routine):  # whose call may have been skipped
                found += self._unit.obstacles_in(typevar.type.function)
        raise Uncompilable.of(found or [self._explain(failures[0], body)]) from next(iter(failures), None)

    def _explain(self, error: Exception, body: Body) -> Uncompilable:
        """Puts one of Numba's errors in the words of the user's code."""
        text, site = str(error), body.site(getattr(error, "loc", None) or body.ir.loc)
        if found := re.search(r"<refusal (\d+)>", text):
            refusal = self._refusals[int(found[1])]
            error.__cause__ = refusal
            return refusal.at(site)
        if found := re.search(r"NameError: (name '\w+' is not defined)", text):
            return Uncompilable(found[1], mistake=True, site=site)
        if found := re.search(r"Cannot unify .* for '([^'.]*)", text):
            name = "an expression" if found[1].startswith("$") else f"the variable {found[1]!r}"
            return Uncompilable(f"{name} holds values of different types: keep it to one", site=site)
        if "Can't unify return type" in text:
            return Uncompilable("this function returns values of different types: keep it to one", site=site)
        if found := re.search(r"Unknown attribute '(\w+)'", text):
            return Uncompilable(f"the attribute {found[1]!r} does not compile on this value", site=site)
        if "imprecise" in text or "Cannot infer" in text:
            return Uncompilable(UNKNOWN_ITEMS, site=site)
        return Uncompilable("this statement does not compile: split it into simpler ones", site=site)

    def _deferring(self, find: Callable[[], T]) -> T:
        """Returns `find()`, but raises a refusal as a `TypingError`, after which Numba tries again as types grow.

        Numba keeps only the text of that error, so the text numbers the refusal for `_explain`.
        """
        try:
            return find()
        except Uncompilable as refusal:
            self._refusals.append(refusal)
            raise errors.TypingError(f"<refusal {len(self._refusals) - 1}>") from None

    def resolve_value_type(self, value: object) -> Type:
        if isinstance(value, ir.UndefinedType):
            raise ValueError("undefined")
        return self._deferring(lambda: self._unit.type_of(value))

    def resolve_function_type(
        self, function: Type, arguments: Sequence[Type], keywords: Mapping[str, Type]
    ) -> typing.Signature:
        """Returns the signature of a call. `function` is the callee's type, an operator, or a name like "getiter"."""
        return self._deferring(lambda: self._resolve_call(function, tuple(arguments), dict(keywords)))

    def _resolve_call(self, function: Type, given: tuple[Type, ...], keywords: dict[str, Type]) -> typing.Signature:
        if isinstance(function, Routine) and function.bound is not None:
            given = (function.bound, *given)
        if self._in_program and function != "iternext" and not isinstance(function, types.ExceptionClass):
            return self._resolve_in_program(function, given, keywords)
        callee = callee_of(function)
        if callee is not None:
            rule = self._unit.rule_for(callee, given, keywords)
            ours = isinstance(function, Routine) and isinstance(callee, pytypes.FunctionType | Nested | KernelFunction)
            if rule is None and ours:
                rule = self._unit.call(callee, given, keywords)
            if rule is not None:
                return RuleSignature(rule, given)
        if _is_get_of_untyped_dict(function) and len(given) == 2:  # as in `d[key] = d.get(key, 0) + 1`
            return typing.signature(types.unliteral(given[1]), *given)
        return self._resolve_by_numba(function, given, keywords)

    def _resolve_in_program(
        self, function: Type, given: tuple[Type, ...], keywords: dict[str, Type]
    ) -> typing.Signature:
        callee = iter if function == "getiter" else callee_of(function)
        if callee is None:
            raise Uncompilable(f"a call of {describe(function)} does not compile: call a function by its name")
        operands = (function.this, *given) if isinstance(function, MethodType) else given
        self._unit.items.require_known(*operands, *keywords.values())
        rule = self._unit.required(callee, operands, keywords)
        if callee is print:  # a statement of its own to Numba, which lowers it without our rule
            return typing.signature(types.none, *map(machine, given))
        return RuleSignature(rule, operands)

    def _resolve_by_numba(self, function: Type, given: tuple[Type, ...], keywords: dict[str, Type]) -> typing.Signature:
        if not isinstance(function, Routine):
            with contextlib.suppress(errors.TypingError):
                if (found := self._numba.resolve_function_type(function, given, keywords)) is not None:
                    return found
        name = function if isinstance(function, str) else getattr(callee_of(function), "__name__", None) or "this call"
        what = {"getiter": "a loop", "getitem": "indexing"}.get(name, f"`{name}`")
        raise Uncompilable(f"{what} does not compile for ({', '.join(map(describe, given))})")

    def resolve_getattr(self, owner: Type, name: str) -> Type | None:
        rule = self._deferring(lambda: self._unit.attribute(owner, name))
        return rule.result if rule else self._numba.resolve_getattr(owner, name)

    def resolve_static_getitem(self, value: Type, index: object) -> typing.Signature | None:
        """In a program, lets only a tuple be indexed by a constant, and all else by the variable that holds that."""
        if self._in_program and not (isinstance(value, types.BaseTuple) and isinstance(index, int | slice)):
            return None
        return self._numba.resolve_static_getitem(value=value, index=index)

    def resolve_setattr(self, owner: Type, name: str, value: Type) -> typing.Signature | None:
        rule = self._deferring(lambda: attributes.set_attribute(self._unit, owner, name, value))
        if rule is None and self._in_program:
            rule = self._deferring(lambda: records.set_member(self._unit, owner, name, value))
        return RuleSignature(rule, (owner, value)) if rule else self._numba.resolve_setattr(owner, name, value)

    def resolve_setitem(self, owner: Type, index: Type, value: Type) -> typing.Signature | None:
        rule = self._deferring(lambda: frame_rules.set_item(self._unit, owner, index, value))
        if not rule and self._unit.dialect is Dialect.KERNEL:
            rule = kernel_checks.narrow_store(self._unit, owner, index, value)
        return RuleSignature(rule, (owner, index, value)) if rule else self._numba.resolve_setitem(owner, index, value)


def _follows(failure: Exception) -> bool:
    """Tells whether one of Numba's errors only follows from an earlier one, which left a callee without a type."""
    return "Undecided type" in str(failure)


def _is_get_of_untyped_dict(function: Type) -> bool:
    """Tells whether it is the method `get` of a dict whose items have no type yet."""
    if not (isinstance(function, types.BoundFunction) and isinstance(function.this, types.DictType)):
        return False
    return "'get'" in str(function.typing_key) and not function.this.is_precise()
