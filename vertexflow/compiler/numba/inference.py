"""Type inference for one function: Numba's, with our rules asked first."""

import operator
import re
import types as pytypes
from collections.abc import Callable
from typing import Any

from numba.core import errors, ir, types, typing
from numba.core.typed_passes import type_inference_stage

from vertexflow.compiler.dialects import Dialect
from vertexflow.compiler.failures import Uncompilable
from vertexflow.compiler.kernels import Kernel
from vertexflow.compiler.numba import cells, objects
from vertexflow.compiler.numba.compilation import Compilation
from vertexflow.compiler.numba.either import members_of
from vertexflow.compiler.numba.listed import syntax
from vertexflow.compiler.numba.listed.table import Method
from vertexflow.compiler.numba.native_types import FLOAT, INT, MethodType, Routine, describe
from vertexflow.compiler.numba.rewrites import Body, Nested
from vertexflow.compiler.numba.rules import Rule
from vertexflow.compiler.numba.scalars import is_number, is_whole, machine
from vertexflow.compiler.numba.unification import Unifier


class RuleSignature(typing.Signature):  # type: ignore[misc]
    """Carries a rule from inference to lowering."""

    def __init__(self, rule: Rule, arguments: tuple[Any, ...]) -> None:
        super().__init__(rule.result, arguments, rule.refines)
        self.rule = rule


def callee_of(typ: Any) -> Any:
    """The Python object that a call through this type runs."""
    if isinstance(typ, Routine):
        return typ.function
    if isinstance(typ, MethodType):
        return operator.setitem if typ.typing_key == "__setitem__" else Method(typ.typing_key)
    if isinstance(typ, types.NamedTupleClass):
        return typ.instance_class
    if isinstance(typ, types.Function):
        return typ.typing_key
    return typ if isinstance(typ, pytypes.BuiltinFunctionType) else None


class Inference(Unifier):
    """Answers the questions of Numba's type inference. In a program, what we have no rule for is refused."""

    def __init__(self, unit: Compilation) -> None:
        super().__init__(unit)
        self._in_program = unit.dialect is Dialect.PROGRAM
        self._refusals: list[Uncompilable] = []

    def run(self, body: Body, arguments: tuple[Any, ...]) -> Any:
        try:
            typed = type_inference_stage(self, self._unit.context, body.ir, arguments, None)
        except errors.NumbaError as error:
            self._check_constants(body)
            raise self._explain(error, body) from error
        if self._in_program:
            syntax.check_types(body, typed.typemap, typed.return_type)
        elif self._unit.dialect is Dialect.KERNEL:
            _check_containers(body, typed.typemap, typed.calltypes)
        return typed

    def _check_constants(self, body: Body) -> None:
        """Raises at the line of a constant or a global that does not compile, which Numba's error leaves out."""
        for statement in body.statements():
            source = getattr(statement, "value", None)
            if isinstance(source, ir.Const | ir.Global | ir.FreeVar) and not isinstance(source.value, ir.UndefinedType):
                try:
                    self._unit.type_of(source.value)
                except Uncompilable as refusal:
                    raise Uncompilable(refusal.reason, site=body.site(statement.loc)) from None

    def _explain(self, error: Any, body: Body) -> Uncompilable:
        text, site = str(error), body.site(getattr(error, "loc", None) or body.ir.loc)
        if found := re.search(r"<refusal (\d+)>", text):
            refusal = self._refusals[int(found[1])]
            error.__cause__ = refusal
            return Uncompilable(refusal.reason, refusal.mistake, refusal.site or site)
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
            return Uncompilable("the type of this container's items is unknown: put one in it", site=site)
        return Uncompilable("this statement does not compile", site=site)

    def _deferring(self, find: Callable[[], Any]) -> Any:
        """Inference tries again as types grow, and keeps only the text of a `TypingError` meanwhile."""
        try:
            return find()
        except Uncompilable as refusal:
            self._refusals.append(refusal)
            raise errors.TypingError(f"<refusal {len(self._refusals) - 1}>") from None

    def resolve_value_type(self, value: Any) -> Any:
        if isinstance(value, ir.UndefinedType):
            raise ValueError("undefined")
        return self._deferring(lambda: self._unit.type_of(value))

    def resolve_function_type(self, function: Any, arguments: Any, keywords: Any) -> Any:
        return self._deferring(lambda: self._resolve_call(function, tuple(arguments), dict(keywords)))

    def _resolve_call(self, function: Any, given: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        callee = callee_of(function)
        if isinstance(function, Routine) and function.bound is not None:
            given = (function.bound, *given)
        if self._in_program and function != "iternext" and not isinstance(function, types.ExceptionClass):
            return self._resolve_in_program(function, given, keywords)
        if callee is not None:
            rule = self._unit.rule_for(callee, given, keywords)
            ours = isinstance(function, Routine) and isinstance(callee, pytypes.FunctionType | Nested | Kernel)
            if rule is None and ours:
                rule = self._unit.call(callee, given, keywords)
            if rule is not None:
                return RuleSignature(rule, given)
        method = str(getattr(function, "typing_key", ""))
        if (
            isinstance(function, types.BoundFunction)
            and isinstance(function.this, types.DictType)
            and "'get'" in method
            and not function.this.is_precise()
            and len(given) == 2
        ):
            return typing.signature(types.unliteral(given[1]), *given)  # d[key] = d.get(key, 0) + 1
        try:
            found = (
                None if isinstance(function, Routine) else self._numba.resolve_function_type(function, given, keywords)
            )
        except errors.TypingError:
            found = None
        if found is None:
            name = getattr(callee, "__name__", None) or (function if isinstance(function, str) else "this call")
            name = {"getiter": "a loop", "getitem": "indexing"}.get(name, f"`{name}`")
            raise Uncompilable(f"{name} does not compile for ({', '.join(map(describe, given))})")
        return found

    def _resolve_in_program(self, function: Any, given: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        callee = iter if function == "getiter" else callee_of(function)
        if callee is None:
            raise Uncompilable(f"a call of {describe(function)} does not compile")
        operands = (function.this, *given) if isinstance(function, MethodType) else given
        rule = self._unit.required(callee, operands, keywords)
        if callee is print:  # a statement of its own to Numba, which lowers it without our rule
            return typing.signature(types.none, *map(machine, given))
        return RuleSignature(rule, operands)

    def resolve_getattr(self, owner: Any, name: str) -> Any:
        rule = self._deferring(lambda: self._unit.attribute(owner, name))
        return rule.result if rule else self._numba.resolve_getattr(owner, name)

    def resolve_static_getitem(self, value: Any, index: Any) -> Any:
        """In a program, only a tuple is indexed by a constant, and anything else by the variable that holds it."""
        if self._in_program and not isinstance(value, types.BaseTuple):
            return None
        return self._numba.resolve_static_getitem(value=value, index=index)

    def resolve_setattr(self, owner: Any, name: str, value: Any) -> Any:
        rule = self._deferring(lambda: objects.set_attribute(self._unit, owner, name, value))
        if rule is None and self._in_program:
            return None
        return RuleSignature(rule, (owner, value)) if rule else self._numba.resolve_setattr(owner, name, value)

    def resolve_setitem(self, *given: Any) -> Any:
        rule = self._deferring(lambda: objects.rule_for(self._unit, operator.setitem, given, {}))
        if not rule and self._unit.dialect is Dialect.KERNEL:
            rule = cells.narrow_store(self._unit, *given)
        return RuleSignature(rule, given) if rule else self._numba.resolve_setitem(*given)


def _loses(given: Any, held: Any) -> bool:
    """Whether a container of `held` would hand back another value than it was given."""
    if isinstance(given, types.BaseTuple) and isinstance(held, types.BaseTuple):
        return any(map(_loses, given, held))
    if isinstance(given, types.IntegerLiteral) and held == FLOAT:
        return bool(abs(given.literal_value) > 2**53)
    plain = types.unliteral(given)
    if not (all(map(is_number, members_of(plain))) and is_number(held)) or held == plain:
        return False
    return not (held == INT and is_whole(plain) and plain != types.uint64)


def _check_containers(body: Body, typemap: Any, calltypes: Any) -> None:
    """Refuses a kernel whose list or dict would convert what it is given, or that depends on the order of a set."""
    for statement in (statement for block in body.ir.blocks.values() for statement in block.body):
        stored: list[tuple[Any, Any]] = []
        value: Any = getattr(statement, "value", None)
        if isinstance(statement, ir.SetItem | ir.StaticSetItem):
            owner, index = (typemap[statement.target.name], getattr(statement, "index_var", None) or statement.index)
            if isinstance(owner, types.List):
                stored = [(getattr(typemap[value.name], "dtype", typemap[value.name]), owner.dtype)]
            elif isinstance(owner, types.DictType):
                stored = [(typemap[index.name], owner.key_type), (typemap[value.name], owner.value_type)]
        elif isinstance(value, ir.Expr):
            operands = [typemap[variable.name] for variable in value.list_vars()]
            method = typemap[value.func.name] if value.op == "call" else None
            owner = getattr(method, "this", None)
            if isinstance(owner, types.List | types.Set | types.DictType) and value in calltypes:
                stored = list(zip([typemap[a.name] for a in value.args], calltypes[value].args, strict=False))
            elif value.op == "build_map" and isinstance(made := typemap[statement.target.name], types.DictType):
                stored = [(typemap[v.name], t) for pair in value.items for v, t in zip(pair, made.key, strict=False)]
            elif operands and isinstance(keyed := operands[0], types.DictType) and value.op == "getitem":
                stored = [(operands[1], keyed.key_type)]
            ordered = value.op in ("getiter", "exhaust_iter") or callee_of(method) not in (
                None,
                len,
                bool,
                sorted,
                min,
                max,
            )
            if (any(isinstance(typ, types.Set) for typ in operands) and ordered) or "set.pop" in str(
                getattr(method, "typing_key", "")
            ):
                raise Uncompilable("the order of a set does not compile: use sorted()", site=body.site(statement.loc))
        for given, held in stored:
            if _loses(given, held):
                raise Uncompilable(
                    f"a container of {describe(held)} is given {describe(given)}: keep it to one type",
                    site=body.site(statement.loc),
                )
