"""Compiles one kernel and every function that it calls into a single LLVM module."""

import contextlib
import warnings
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType, MethodType
from typing import Any

from llvmlite import binding
from numba.core import analysis, compiler, errors, funcdesc, ir, postproc, ssa, types, typing
from numba.core.registry import cpu_target
from numba.core.rewrites import rewrite_registry
from numba.core.targetconfig import ConfigStack
from numba.core.typed_passes import InlineOverloads, PreLowerStripPhis
from numba.core.untyped_passes import RewriteDynamicRaises

from vertexflow.compiler import library
from vertexflow.compiler.advice import advice_for, name_of
from vertexflow.compiler.dialects import Dialect, dialect_of, is_out_of_line
from vertexflow.compiler.failures import FIRST_SITE_STATUS, Site, Uncompilable, is_installed
from vertexflow.compiler.frames import Frame
from vertexflow.compiler.kernel_function import KernelFunction
from vertexflow.compiler.numba import (
    attributes,
    byte_rows,
    column_rules,
    combiner_rules,
    frame_rules,
    hash_tables,
    intrinsic_rules,
    operations,
    simd_rules,
    texts,
)
from vertexflow.compiler.numba.arguments import type_of_argument
from vertexflow.compiler.numba.body import Body, Nested, Obstacle, outermost
from vertexflow.compiler.numba.compilation import Compilation
from vertexflow.compiler.numba.constants import type_of_constant
from vertexflow.compiler.numba.conversions import ExactContext, keeps_identity
from vertexflow.compiler.numba.counting import define_plain_counts, keeps_to_itself
from vertexflow.compiler.numba.foreign_calls import FOREIGN, foreign_call
from vertexflow.compiler.numba.inference import Inference, InferredTypes, refuse_constant
from vertexflow.compiler.numba.listed import lookup, syntax
from vertexflow.compiler.numba.listed.item_types import ItemTypes, Widenings
from vertexflow.compiler.numba.lowering import Lower
from vertexflow.compiler.numba.native_types import (
    INT,
    OPAQUE,
    TEXT,
    FrameType,
    Routine,
    SequenceType,
    ViewType,
    forget_types,
)
from vertexflow.compiler.numba.numba_rules import callee_of, lending, numbas_rule
from vertexflow.compiler.numba.rewrites import rewrite
from vertexflow.compiler.numba.rules import Builder, Context, Rule, Type, Value, converting, null_rule, taking
from vertexflow.compiler.numba.scalars import machine
from vertexflow.compiler.numba.unification import Unifier
from vertexflow.compiler.numba.value_types import is_container, is_programs_own, nested_types
from vertexflow.compiler.origins import is_core
from vertexflow.model.annotations import signature_of


def compile_entry(
    key: str, function: Callable[..., object], examples: tuple[object, ...]
) -> tuple[compiler.CompileResult, tuple[Site, ...]]:
    """Compiles a function for arguments like the examples, and returns its code and the lines at which it can fail.

    The key goes into the names of its symbols. Raises `Uncompilable` if it is beyond the compiler.
    """
    flags = compiler.Flags()
    flags.nrt = True
    flags.error_model = "python"
    with ConfigStack().enter(flags), warnings.catch_warnings():
        warnings.simplefilter("ignore", errors.NumbaWarning)
        items = ItemTypes(Widenings())
        while True:
            unit = Unit(key, flags, items, any(map(_has_opaque_ids, examples)))
            try:
                return unit.build(function, tuple(map(type_of_argument, examples))), tuple(unit.sites)
            except Uncompilable:
                if items.needed is None:
                    raise
                items = ItemTypes(items.needed)  # Wider containers may mend it, so it starts again with those.
            finally:
                forget_types()


class Unit(Compilation):
    """A unit is one attempt to compile a kernel. Each function is compiled once for each set of argument types."""

    items: ItemTypes

    def __init__(self, key: str, flags: compiler.Flags, items: ItemTypes, has_opaque_ids: bool) -> None:
        cpu_target.typing_context.refresh()
        self.items = items
        self.id_type = OPAQUE if has_opaque_ids else INT
        self.dialect = Dialect.KERNEL
        self.context = compiler._make_subtarget(cpu_target.target_context, flags)
        self.context.__class__ = ExactContext
        self.sites: list[Site] = []
        self._key, self._flags = key, flags
        self._compiled: dict[object, funcdesc.FunctionDescriptor | Uncompilable] = {}
        self._surveyed: set[object] = set()  # the functions whose obstacles have been looked for
        self._code_library = self.context.codegen().create_library(f"vertexflow_{key}")
        self._code_library.enable_object_caching()
        self._code_library.compilation = self  # for `compilation_of`
        # All is inlined and optimised together in the end, so a pass over each function would be wasted.
        layout = self.context.codegen()._data_layout
        self._code_library._optimize_functions = lambda module: setattr(module, "data_layout", layout)
        SequenceType.find_item_type = lambda typ: self.call(typ.cls._at, (typ, INT)).result

    def build(self, function: Any, arguments: tuple[Type, ...]) -> compiler.CompileResult:
        """Compiles the function that Python will call, and turns the whole module into machine code."""
        code_library = self._code_library
        lower = self._compile(function, arguments, dialect_of(function, Dialect.KERNEL), is_entry=True)
        with self.context.push_code_library(code_library):
            lower.create_cpython_wrapper(release_gil=True)
        if keeps_to_itself(arguments):
            define_plain_counts(code_library)
        descriptor = lower.fndesc
        entries = descriptor.llvm_cpython_wrapper_name, descriptor.llvm_func_name  # for Python, and for other loops
        for defined in code_library._final_module.functions:
            if not defined.is_declaration and defined.name not in entries:
                defined.linkage = binding.Linkage.internal  # so that LLVM can drop it once it is inlined
        entry = self.context.get_executable(code_library, descriptor, lower.env)
        del code_library.compilation
        # What the cache stores must not refer to the program's classes.
        descriptor.argtypes, descriptor.restype = (), types.none
        return compiler.compile_result(
            target_context=self.context, library=code_library, environment=lower.env, entry_point=entry,
            fndesc=descriptor, reload_init=list(code_library._reload_init),
        )  # fmt: skip

    # What rules ask for, as `Compilation` describes

    def rule_for(self, function: Any, given: tuple[Type, ...], keywords: dict[str, Type]) -> Rule | None:
        if rule := self._rule_in_any_dialect(function, given, keywords):
            return rule
        if self.dialect is Dialect.PROGRAM:
            return self._rule_in_program(function, given, keywords)
        if self.dialect is Dialect.ENGINE and all(isinstance(typ, types.Number | types.Boolean) for typ in given):
            return None  # the engine's arithmetic is Numba's, which wraps
        if not isinstance(function, FunctionType) and _needs_the_list(function, given):
            with self._in_dialect(Dialect.PROGRAM):
                return self._rule_in_program(function, given, keywords)
        return operations.rule_for(self, function, given, keywords)

    @contextlib.contextmanager
    def _in_dialect(self, dialect: Dialect) -> Iterator[None]:
        outer, self.dialect = self.dialect, dialect
        try:
            yield
        finally:
            self.dialect = outer

    def _rule_in_any_dialect(self, function: object, given: tuple[Type, ...], keywords: dict[str, Type]) -> Rule | None:
        if function is library.by_numba:
            machines = tuple(map(machine, given[1:]))
            own = self.numbas(callee_of(given[0]), machines, lent=True)
            return taking(range(1, len(given)), converting(given[1:], machines, own))
        return (
            simd_rules.rule_for(function, given)
            or intrinsic_rules.rule_for(self, function, given)
            or texts.rule_for(function, given)
            or hash_tables.rule_for(function, given)
            or byte_rows.rule_for(function, given)
            or column_rules.rule_for(self, function, given)
            or combiner_rules.rule_for(self, function, given)
            or frame_rules.rule_for(self, function, given, keywords)
        )

    def _rule_in_program(self, function: object, given: tuple[Type, ...], keywords: dict[str, Type]) -> Rule:
        if isinstance(function, FOREIGN):
            return foreign_call(self, function, given, keywords)
        if rule := syntax.primitive_for(self, function, given, keywords):
            return rule
        if isinstance(function, FunctionType | Nested) and not lookup.is_listed(function):
            is_comprehension = isinstance(function, Nested) and function.code.co_name.endswith("comp>")
            return self.call(function, given, keywords)._replace(is_fresh=is_comprehension)
        if isinstance(function, MethodType) and not lookup.is_listed(function):  # of a class
            return self.call(function.__func__, given, keywords, first=function.__self__)
        return lookup.rule_for(self, function, given, keywords)

    def attribute(self, owner: Type, name: str) -> Rule | None:
        rule = attributes.get_attribute(self, owner, name)
        return lookup.attribute(self, owner, name) if rule is None and self.dialect is Dialect.PROGRAM else rule

    def call(
        self, function: Any, given: tuple[Type, ...], keywords: dict[str, Type] | None = None, first: object = None
    ) -> Rule:
        keywords, caller = keywords or {}, self.dialect
        if isinstance(function, KernelFunction):
            function, caller = function.py_func, Dialect.KERNEL
        operands = [_operand(typ, position) for position, typ in enumerate((*given, *keywords.values()))]
        positional, named = operands[: len(given)], dict(zip(keywords, operands[len(given) :], strict=True))
        if first is not None:
            positional.insert(0, self.constant(first))
        arguments = self._bind(function, positional, named)
        self.items.require_known(*(argument.result for argument in arguments))
        descriptor = self._descriptor(function, tuple(argument.result for argument in arguments), caller)
        signature = typing.signature(descriptor.restype, *descriptor.argtypes)

        def code(context: Context, builder: Builder, values: list[Value]) -> Value:
            passed = [argument.code(context, builder, values) for argument in arguments]
            return context.call_internal(builder, descriptor, signature, passed)

        return Rule(descriptor.restype, code)

    def numbas(
        self, function: object, given: tuple[Type, ...], constants: dict[str, Type] | None = None, lent: bool = False
    ) -> Rule:
        rule = numbas_rule(self.context, function, given, constants or {})
        return lending(given, rule) if lent else rule

    def constant(self, value: object) -> Rule:
        typ = types.maybe_literal(value) if type(value) is str else self.type_of(value)
        if isinstance(typ, Routine):
            return null_rule(typ)
        typ = typ.copy(readonly=True) if isinstance(typ, types.Array) else typ
        return Rule(typ, lambda context, builder, values: context.get_constant_generic(builder, typ, value))

    def type_of(self, value: object) -> Type:
        return type_of_constant(self, value)

    def unify(self, *given: Type) -> Type | None:
        return Unifier(self).unify_types(*given)

    def can_convert(self, source: Type, target: Type) -> bool:
        with self._in_dialect(Dialect.PROGRAM):
            return source == target or (
                Unifier(self).unify_pairs(target, source) == target and keeps_identity(source, target)
            )

    def obstacles_in(self, function: Any) -> list[Uncompilable]:
        if not isinstance(function, FunctionType | Nested) or _code_of(function) in self._surveyed:
            return []
        if is_core(outermost(function).__module__) or is_installed(_code_of(function).co_filename):
            return []
        self._surveyed.add(_code_of(function))
        try:
            body = Body(function)
            rewrite(body, (), is_users=False, with_trials=False)
        except Uncompilable as refusal:
            return refusal.obstacles
        with self._in_dialect(Dialect.PROGRAM):
            body.edit(lambda _, statement, before: refuse_constant(self, body, statement, before))
        found = body.obstacles
        for statement in body.statements():
            source = getattr(statement, "value", None)
            value = source.value if isinstance(source, ir.Global | ir.FreeVar) else None
            if isinstance(value, Obstacle):
                found.append(Uncompilable(value.reason, site=body.site(statement.loc)))
            found += self.obstacles_in(value)
        return found

    def status_for(self, site: Site) -> int:
        if site not in self.sites:
            self.sites.append(site)
        return FIRST_SITE_STATUS + self.sites.index(site)

    # Compiling one function

    def _bind(self, function: FunctionType | Nested, positional: list[Rule], keywords: dict[str, Rule]) -> list[Rule]:
        """Returns a rule for each of a function's parameters, in order, with constants for the defaults."""
        if isinstance(function, Nested):
            if keywords:
                raise Uncompilable("an inner function compiles only with positional arguments: leave out the keywords")
            return positional
        signature = signature_of(function, follow_wrapped=False)
        if any(p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD) for p in signature.parameters.values()):
            advice = advice_for(function) if is_installed(function.__code__.co_filename) else "name its parameters"
            raise Uncompilable(f"`{name_of(function)}` does not compile with *args or **kwargs: {advice}")
        try:
            bound = signature.bind(*positional, **keywords)
        except TypeError as error:
            # Our version of a built-in function may take fewer arguments than Python's, which is no one's mistake.
            mistake = not function.__module__.startswith("vertexflow.compiler")
            raise Uncompilable(f"{function.__name__}(): {error}", mistake=mistake) from None
        bound.apply_defaults()
        return [value if isinstance(value, Rule) else self.constant(value) for value in bound.arguments.values()]

    def _descriptor(
        self, function: FunctionType | Nested, arguments: tuple[Type, ...], caller: Dialect
    ) -> funcdesc.FunctionDescriptor:
        """Returns the symbol and the types of a function's code, which is compiled if this is its first such call."""
        dialect = dialect_of(outermost(function), caller)
        key = function, arguments, dialect
        known = self._compiled.get(key)
        if known is None or (not isinstance(known, Uncompilable) and self.items.is_outdated(known.restype)):
            self._compiled[key] = Uncompilable("recursion does not compile: write a loop")  # for a call from within
            try:
                self._compiled[key] = self._compile(function, arguments, dialect).fndesc
            except Uncompilable as refusal:
                self._compiled[key] = refusal
            except BaseException:
                del self._compiled[key]
                raise
        outcome = self._compiled[key]
        if isinstance(outcome, Uncompilable):
            raise outcome
        return outcome

    def _compile(
        self, function: FunctionType | Nested, arguments: tuple[Type, ...], dialect: Dialect, is_entry: bool = False
    ) -> Lower:
        """Adds a function's code to the module. Raises `Uncompilable`, with the user's line if there is one."""
        code, module = _code_of(function), outermost(function).__module__ or ""
        is_users = not is_core(module)
        self._surveyed.add(code)
        try:
            with self._in_dialect(dialect):
                return self._translate_with_trials(function, arguments, is_users, is_entry)
        except Uncompilable as error:
            refusal = error
        except Exception as error:  # Numba says "unsupported" in many ways, and the interpreter is always right
            if not is_users and dialect is not Dialect.PROGRAM and not isinstance(error, errors.NumbaError):
                raise
            refusal = Uncompilable(
                "this statement does not compile: split it into simpler ones", site=_site_of(error, code)
            )
            refusal.__cause__ = error
        is_in_library = is_installed(code.co_filename) and not module.startswith("vertexflow")
        if is_in_library and not any(isinstance(typ, ViewType) for typ in arguments):  # and no method of a program
            raise Uncompilable(f"`{name_of(function)}` does not compile: {advice_for(function)}") from refusal
        if is_users:
            raise refusal.at(Site(code.co_filename, code.co_firstlineno, code.co_name)) from refusal
        # In a function of ours, the caller's line says more, and later obstacles only follow from the first.
        own = [each for each in refusal.obstacles if each.site is None or each.site.file == code.co_filename]
        others = [each for each in refusal.obstacles if each.site and each.site.file != code.co_filename]
        raise Uncompilable.of([*others, *(Uncompilable(each.reason, each.mistake) for each in own[:1])]) from refusal

    def _translate_with_trials(
        self, function: FunctionType | Nested, arguments: tuple[Type, ...], is_users: bool, is_entry: bool
    ) -> Lower:
        """Translates a function. If it is refused with the trials of `broadcasts`, it is judged without them."""
        body = Body(function)
        try:
            rewrite(body, arguments, is_users, with_trials=is_users and self.dialect is Dialect.PROGRAM)
            return self._translate(body, arguments, is_users, is_entry)
        except (Uncompilable, errors.NumbaError):
            if not body.has_trials:
                raise
        body = Body(function)
        rewrite(body, arguments, is_users, with_trials=False)
        return self._translate(body, arguments, is_users, is_entry)

    def _translate(self, body: Body, arguments: tuple[Type, ...], is_users: bool, is_entry: bool) -> Lower:
        """Takes a function from its rewritten IR to LLVM IR, in the current dialect."""
        context = self.context.subtarget(enable_boundscheck=self.dialect is not Dialect.ENGINE)
        if self.dialect is Dialect.PROGRAM:
            syntax.spell_out(body, (body.code, body.nested, arguments, body.has_trials))
        inferred = self._infer(body, arguments, context)
        is_apart = is_out_of_line(body.nested or body.outer) or _is_long_and_on_containers(body, arguments)
        name = f"{body.code.co_name.strip('<>')}_{self._key}_{len(self._compiled)}"
        descriptor = funcdesc.PythonFunctionDescriptor(
            native=True, modname=__name__, qualname=name, unique_name=name, doc=None,
            typemap=inferred.variables, restype=inferred.result, calltypes=inferred.calls,
            args=body.ir.arg_names, kws=(), argtypes=arguments,
            mangler=lambda prefix, argtypes, **tags: context.mangler(prefix, (), uid=body.ir.func_id.unique_id),
            inline=not (is_entry or is_apart), env_name=f"_ZN08NumbaEnv_{self._key}",
        )  # fmt: skip
        with context.push_code_library(self._code_library):
            lower = Lower(
                self,
                body,
                context,
                self._code_library,
                descriptor,
                is_users=is_users,
                is_entry=is_entry,
                is_apart=is_apart,
            )
            lower.lower()
        return lower

    def _infer(self, body: Body, arguments: tuple[Type, ...], context: Context) -> InferredTypes:
        """Runs our inference, and those of Numba's passes that must come before and after it."""
        state = compiler.StateDict(
            func_ir=body.ir, func_id=body.ir.func_id, typingctx=context.typing_context,
            targetctx=context, flags=self._flags, args=arguments, locals={}, pipeline=compiler.Compiler, typemap=None,
            calltypes=None, metadata={},
        )  # fmt: skip
        postproc.PostProcessor(body.ir).run()
        rewrite_registry.apply("before-inference", state)
        RewriteDynamicRaises().run_pass(state)
        analysis.dead_branch_prune(body.ir, arguments)
        ssa.reconstruct_ssa(body.ir)
        postproc.PostProcessor(body.ir).run()
        body.reindex()
        inferred = Inference(self).run(body, arguments)
        state.typemap, state.calltypes = inferred.variables, inferred.calls
        PreLowerStripPhis().run_pass(state)
        if self.dialect is not Dialect.PROGRAM:
            InlineOverloads().run_pass(state)
        postproc.PostProcessor(body.ir).run(emit_dels=True)
        return inferred._replace(variables=state.typemap, calls=state.calltypes)


def _is_long_and_on_containers(body: Body, arguments: tuple[Type, ...]) -> bool:
    """Tells whether a function loops over containers or text, and so gains little by being inlined."""
    parts = [part for typ in arguments for part in nested_types(typ)]
    has_containers = any(is_container(part) or part == TEXT for part in parts)
    return (
        has_containers
        and bool(analysis.compute_cfg_from_blocks(body.ir.blocks).loops())
        and not any(isinstance(part, ViewType | FrameType) for part in parts)
    )


def _code_of(function: FunctionType | Nested) -> CodeType:
    return function.code if isinstance(function, Nested) else function.__code__


def _has_opaque_ids(example: object) -> bool:
    """Tells whether an argument is a frame that holds ids as ranks, or has one in it."""
    members = dict(example.members()) if isinstance(example, Frame) else {}
    return members.get("opaque") is True or any(map(_has_opaque_ids, members.values()))


def _needs_the_list(function: object, given: tuple[Type, ...]) -> bool:
    """Tells whether an operation outside a program needs its rule from `listed/`.

    It does if the engine or a combiner has met a program's value, with which Numba would be wrong or slow.
    """
    compares_text = function in operations.COMPARISONS and any(TEXT in nested_types(typ) for typ in given)
    return lookup.is_listed(function) and (compares_text or any(map(is_programs_own, given)))


def _operand(typ: Type, position: int) -> Rule:
    """Makes a rule that passes on an operand, without a reference of its own.

    Only strings keep their values in their types, so that no function is compiled for each number.
    """
    plain = typ if isinstance(typ, types.StringLiteral) else types.unliteral(typ)
    return Rule(plain, lambda context, builder, values: context.cast(builder, values[position], typ, plain))


def _site_of(error: Exception, code: CodeType) -> Site:
    """Returns the line that one of Numba's errors holds or names in its text, or else the function's first."""
    line = getattr(getattr(error, "loc", None), "line", None)
    if not line:
        _, _, rest = str(error).partition(", line ")
        digits = rest.split(":")[0].split(".")[0].strip()
        line = int(digits) if digits.isdigit() else code.co_firstlineno
    return Site(code.co_filename, line, code.co_name)
