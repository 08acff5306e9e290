"""One kernel and every function that it calls, compiled into a single LLVM module."""

import inspect
import types as pytypes
import warnings
from collections.abc import Callable
from typing import Any

from llvmlite import binding
from numba.core import analysis, compiler, errors, funcdesc, postproc, rewrites, ssa, types, typing
from numba.core.registry import cpu_target
from numba.core.targetconfig import ConfigStack
from numba.core.typed_passes import InlineOverloads, PreLowerStripPhis
from numba.core.untyped_passes import RewriteDynamicRaises

from vertexflow.compiler import library
from vertexflow.compiler.dialects import Dialect, dialect_of
from vertexflow.compiler.failures import Site, Uncompilable, is_installed
from vertexflow.compiler.fingerprint import is_core
from vertexflow.compiler.kernels import Kernel
from vertexflow.compiler.numba import objects, operations, simd
from vertexflow.compiler.numba.broadcasts import offer_broadcasts
from vertexflow.compiler.numba.compilation import Compilation
from vertexflow.compiler.numba.constants import type_of_constant
from vertexflow.compiler.numba.inference import Inference, callee_of
from vertexflow.compiler.numba.listed import lookup, syntax
from vertexflow.compiler.numba.listed.item_types import ItemTypes
from vertexflow.compiler.numba.lowering import Lower
from vertexflow.compiler.numba.native_types import INT, Routine, SequenceType, ViewType, forget_types, type_of_argument
from vertexflow.compiler.numba.numbas import FOREIGN, foreign_call, lending, numbas_rule
from vertexflow.compiler.numba.rewrites import Body, Nested
from vertexflow.compiler.numba.rules import Rule, Type, converting, taking
from vertexflow.compiler.numba.scalars import machine
from vertexflow.compiler.numba.unification import ExactContext, Unifier


def compile_entry(key: str, function: Callable[..., Any], examples: tuple[Any, ...]) -> tuple[Any, tuple[Site, ...]]:
    """Raises `Uncompilable`."""
    flags = compiler.Flags()
    flags.nrt = True
    flags.error_model = "python"
    with ConfigStack().enter(flags), warnings.catch_warnings():
        warnings.simplefilter("ignore", errors.NumbaWarning)
        items = ItemTypes()
        while True:
            unit = Unit(key, flags, items)
            try:
                return unit.finish(function, tuple(map(type_of_argument, examples))), tuple(unit.sites)
            except Uncompilable:
                if items.needed == items.mixtures:
                    raise
                items = ItemTypes(items.needed)
            finally:
                forget_types()


class Unit(Compilation):
    items: ItemTypes

    def __init__(self, key: str, flags: Any, items: ItemTypes) -> None:
        cpu_target.typing_context.refresh()
        self.key = key
        self.flags = flags
        self.items = items
        self.dialect = Dialect.KERNEL  # of the function that is being compiled
        self.context = compiler._make_subtarget(cpu_target.target_context, flags)
        self.context.__class__ = ExactContext
        self.sites: list[Site] = []
        self._compiled: dict[Any, Any] = {}  # a descriptor, or the Uncompilable
        self.library = self.context.codegen().create_library(f"vertexflow_{key}")
        self.library.enable_object_caching()
        self.library.compilation = self
        # All is inlined and optimised together in the end, so a pass over each function would be wasted.
        layout = self.context.codegen()._data_layout
        self.library._optimize_functions = lambda module: setattr(module, "data_layout", layout)
        SequenceType.item_type = lambda typ: self.call(typ.cls._at, (typ, INT)).result

    def finish(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        lower = self._compile(function, arguments, dialect_of(function, Dialect.KERNEL), entry=True)
        with self.context.push_code_library(self.library):
            lower.create_cpython_wrapper(release_gil=True)
        descriptor = lower.fndesc
        for defined in self.library._final_module.functions:
            if not defined.is_declaration and defined.name != descriptor.llvm_cpython_wrapper_name:
                defined.linkage = binding.Linkage.internal
        entry = self.context.get_executable(self.library, descriptor, lower.env)
        del self.library.compilation
        # What the cache stores must not refer to the program's classes.
        descriptor.argtypes, descriptor.restype = (), types.none
        return compiler.compile_result(
            target_context=self.context, library=self.library, environment=lower.env, entry_point=entry,
            fndesc=descriptor, reload_init=list(self.library._reload_init),
        )  # fmt: skip

    def status_for(self, site: Site) -> int:
        if site not in self.sites:
            self.sites.append(site)
        return self.sites.index(site) + 2

    def type_of(self, value: Any) -> Any:
        """Returns the type of a constant or a global."""
        return type_of_constant(self.context, self.dialect, value)

    def constant(self, value: Any, name: str = "") -> Rule:
        typ = types.maybe_literal(value) if isinstance(value, str) else self.type_of(value)
        if isinstance(typ, Routine):
            return Rule(typ, lambda context, builder, values: context.get_constant_null(typ))
        typ = typ.copy(readonly=True) if isinstance(typ, types.Array) else typ
        return Rule(typ, lambda context, builder, values: context.get_constant_generic(builder, typ, value))

    def unify(self, *given: Type) -> Type | None:
        """Returns the type that can hold values of all these, if there is one."""
        return Unifier(self).unify_types(*given)

    def rule_for(self, function: Any, given: tuple[Type, ...], keywords: dict[str, Type]) -> Rule | None:
        """Returns our rule for a call or an operator. Outside a program, None leaves it to Numba."""
        if function is library.unchecked:
            machines = tuple(map(machine, given[1:]))
            own = self.numbas(callee_of(given[0]), machines, lent=True)
            return taking(range(1, len(given)), converting(given[1:], machines, own))
        rule = simd.rule_for(function, given) or operations.primitive_for(self, function, given)
        rule = rule or objects.rule_for(self, function, given, keywords)
        if rule is not None:
            return rule
        if self.dialect is not Dialect.PROGRAM:
            wraps = self.dialect is Dialect.ENGINE and all(isinstance(t, types.Number | types.Boolean) for t in given)
            return None if wraps else operations.rule_for(self, function, given, keywords)
        if isinstance(function, FOREIGN):
            return foreign_call(self, function, given, keywords)
        if rule := syntax.primitive_for(self, function, given):
            return rule
        if isinstance(function, pytypes.FunctionType | Nested) and not lookup.is_listed(function):
            return self.call(function, given, keywords)
        return lookup.rule_for(self, function, given, keywords)

    def attribute(self, owner: Type, name: str) -> Rule | None:
        """Returns our rule for reading an attribute. Outside a program, None leaves it to Numba."""
        rule = objects.get_attribute(self, owner, name)
        return lookup.attribute(self, owner, name) if rule is None and self.dialect is Dialect.PROGRAM else rule

    def numbas(
        self, function: Any, given: tuple[Type, ...], constants: dict[str, Type] | None = None, lent: bool = False
    ) -> Rule:
        """Returns Numba's own code for a call. It may be `lent` its operands if it keeps none of them."""
        rule = numbas_rule(self.context, function, given, constants or {})
        return lending(given, rule) if lent else rule

    def call(
        self, function: Any, given: tuple[Any, ...], keywords: dict[str, Any] | None = None, first: Any = None
    ) -> Rule:
        """A call to a Python function. Its code takes the values of `given`, then those of `keywords`."""
        keywords, caller = keywords or {}, self.dialect
        if isinstance(function, Kernel):
            function, caller = function.py_func, Dialect.KERNEL
        passed = [*given, *keywords.values()]
        operands = [_operand(typ, position) for position, typ in enumerate(passed)]
        positional = [*([] if first is None else [self.constant(first)]), *operands[: len(given)]]
        arguments = self._bind(function, positional, dict(zip(keywords, operands[len(given) :], strict=True)))
        descriptor = self._descriptor(function, tuple(argument.result for argument in arguments), caller)
        signature = typing.signature(descriptor.restype, *descriptor.argtypes)

        def code(context: Any, builder: Any, values: list[Any]) -> Any:
            operands = [argument.code(context, builder, values) for argument in arguments]
            return context.call_internal(builder, descriptor, signature, operands)

        return Rule(descriptor.restype, code)

    def _bind(self, function: Any, positional: list[Rule], keywords: dict[str, Rule]) -> list[Rule]:
        if isinstance(function, Nested):
            if keywords:
                raise Uncompilable("an inner function compiles with positional arguments only")
            return positional
        signature = inspect.signature(function, follow_wrapped=False)
        if any(p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD) for p in signature.parameters.values()):
            raise Uncompilable(f"`{function.__module__}.{function.__name__}` does not compile")
        try:
            bound = signature.bind(*positional, **keywords)
        except TypeError as error:
            raise Uncompilable(
                f"{function.__name__}(): {error}", mistake=not function.__module__.startswith("vertexflow.compiler")
            ) from None
        bound.apply_defaults()
        return [value if isinstance(value, Rule) else self.constant(value) for value in bound.arguments.values()]

    def _descriptor(self, function: Any, arguments: tuple[Any, ...], caller: Dialect) -> Any:
        outer = function.outer if isinstance(function, Nested) else function
        dialect = dialect_of(outer, caller)
        key = function, arguments, dialect
        if key not in self._compiled:
            self._compiled[key] = Uncompilable("recursion does not compile: write a loop")
            try:
                self._compiled[key] = self._compile(function, arguments, dialect).fndesc
            except Uncompilable as refusal:
                self._compiled[key] = refusal
        if isinstance(self._compiled[key], Uncompilable):
            raise self._compiled[key]
        return self._compiled[key]

    def _compile(self, function: Any, arguments: tuple[Any, ...], dialect: Dialect, entry: bool = False) -> Lower:
        outer = function.outer if isinstance(function, Nested) else function
        code, module = (function.code if isinstance(function, Nested) else function.__code__, outer.__module__ or "")
        users, caller = not is_core(module), self.dialect
        try:
            self.dialect = dialect
            return self._lower(Body(function), arguments, users, entry)
        except Uncompilable as error:
            refusal = error
        except Exception as error:  # Numba says "unsupported" in many ways, and the interpreter is always right
            if not users and dialect is not Dialect.PROGRAM and not isinstance(error, errors.NumbaError):
                raise
            line = getattr(getattr(error, "loc", None), "line", None) or _line_in(str(error), code)
            refusal = Uncompilable("this statement does not compile", site=Site(code.co_filename, line, code.co_name))
            refusal.__cause__ = error
        finally:
            self.dialect = caller
        installed = is_installed(code.co_filename) and not module.startswith("vertexflow")
        if installed and not any(isinstance(typ, ViewType) for typ in arguments):  # a library, and no program
            raise Uncompilable(f"`{module}.{code.co_name}` does not compile") from refusal
        if users and refusal.site is None:
            refusal.site = Site(code.co_filename, code.co_firstlineno, code.co_name)
        elif not users and refusal.site is not None and refusal.site.file == code.co_filename:
            refusal.__cause__ = refusal.__cause__ or Exception(refusal.site)
            refusal.site = None  # the caller's line says more
        raise refusal

    def _lower(self, body: Body, arguments: tuple[Any, ...], users: bool, entry: bool) -> Lower:
        context = self.context.subtarget(enable_boundscheck=self.dialect is not Dialect.ENGINE)
        body.rewrite(arguments, users)
        if self.dialect is Dialect.PROGRAM:
            syntax.spell_out(body, self.items)
        if users:
            offer_broadcasts(body)
            body.reindex()
        state = compiler.StateDict(
            func_ir=body.ir, func_id=body.ir.func_id, typingctx=context.typing_context,
            targetctx=context, flags=self.flags, args=arguments, locals={}, pipeline=compiler.Compiler, typemap=None,
            calltypes=None, metadata={},
        )  # fmt: skip
        postproc.PostProcessor(body.ir).run()
        rewrites.rewrite_registry.apply("before-inference", state)
        RewriteDynamicRaises().run_pass(state)
        analysis.dead_branch_prune(body.ir, arguments)
        ssa.reconstruct_ssa(body.ir)
        postproc.PostProcessor(body.ir).run()
        body.reindex()
        state.typemap, result, state.calltypes, _ = Inference(self).run(body, arguments)
        PreLowerStripPhis().run_pass(state)
        if self.dialect is not Dialect.PROGRAM:
            InlineOverloads().run_pass(state)
        postproc.PostProcessor(body.ir).run(emit_dels=True)
        name = f"{body.code.co_name.strip('<>')}_{self.key}_{len(self._compiled)}"
        descriptor = funcdesc.PythonFunctionDescriptor(
            True, __name__, name, name, None, state.typemap, result, state.calltypes, body.ir.arg_names, (),
            mangler=lambda prefix, argtypes, **tags: context.mangler(prefix, (), uid=body.ir.func_id.unique_id),
            argtypes=arguments, inline=not entry, env_name=f"_ZN08NumbaEnv_{self.key}",
        )  # fmt: skip
        with context.push_code_library(self.library):
            lower = Lower(context, self.library, descriptor, body.ir, metadata={})
            lower.unit, lower.body, lower.users, lower.entry = self, body, users, entry
            lower.lower()
        return lower


def _operand(typ: Any, position: int) -> Rule:
    """Only strings keep their values in their types, so that no function is compiled for each number."""
    return Rule(
        typ if isinstance(typ, types.StringLiteral) else types.unliteral(typ), lambda c, b, values: values[position]
    )


def _line_in(message: str, code: pytypes.CodeType) -> int:
    """The line that one of Numba's bytecode errors names, else the function's first."""
    _, found, rest = message.partition(", line ")
    digits = rest.split(":")[0].split(".")[0].strip()
    return int(digits) if found and digits.isdigit() else code.co_firstlineno
