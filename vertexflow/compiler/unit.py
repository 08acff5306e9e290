"""One kernel and every function that it calls, compiled into a single LLVM module."""

import enum
import functools
import inspect
import random
import types as pytypes
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding
from numba.core import analysis, compiler, errors, funcdesc, postproc, rewrites, ssa, types, typing
from numba.core.registry import cpu_target
from numba.core.targetconfig import ConfigStack
from numba.core.typed_passes import InlineOverloads, PreLowerStripPhis
from numba.core.untyped_passes import RewriteDynamicRaises

from vertexflow.compiler import cells, eights, library, objects, operations
from vertexflow.compiler.broadcasts import offer_broadcasts
from vertexflow.compiler.failures import Site, Uncompilable, is_installed
from vertexflow.compiler.fingerprint import is_core
from vertexflow.compiler.frames import View
from vertexflow.compiler.inference import Inference, callee_of
from vertexflow.compiler.kernels import Kernel
from vertexflow.compiler.lowering import Lower
from vertexflow.compiler.native_types import (
    INT,
    TEXT,
    Routine,
    Rule,
    SequenceType,
    ViewType,
    forget_types,
    type_of_argument,
)
from vertexflow.compiler.rewrites import Body, Nested
from vertexflow.model.kinds import is_plain_tuple

_OURS = (any, all, sorted, pow, repr, getattr)  # which Numba may not know


def compile_entry(key: str, function: Callable[..., Any], examples: tuple[Any, ...]) -> tuple[Any, tuple[Site, ...]]:
    """Raises `Uncompilable`."""
    flags = compiler.Flags()
    flags.nrt = True
    flags.error_model = "python"
    with ConfigStack().enter(flags), warnings.catch_warnings():
        warnings.simplefilter("ignore", errors.NumbaWarning)
        unit = Unit(key, flags)
        try:
            return unit.finish(function, tuple(map(type_of_argument, examples))), tuple(unit.sites)
        finally:
            forget_types()


class Unit:
    def __init__(self, key: str, flags: Any) -> None:
        cpu_target.typing_context.refresh()
        self.key = key
        self.flags = flags
        self.context = compiler._make_subtarget(cpu_target.target_context, flags)
        self.sites: list[Site] = []
        self._compiled: dict[Any, Any] = {}  # a descriptor, or the Uncompilable
        self.library = self.context.codegen().create_library(f"vertexflow_{key}")
        self.library.enable_object_caching()
        self.library.unit = self
        # All is inlined and optimised together in the end, so a pass over each function would be wasted.
        layout = self.context.codegen()._data_layout
        self.library._optimize_functions = lambda module: setattr(module, "data_layout", layout)
        SequenceType.item_type = lambda typ: self.call(typ.cls._at, (typ, INT)).result

    def finish(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        lower = self._compile(function, arguments, entry=True)
        with self.context.push_code_library(self.library):
            lower.create_cpython_wrapper(release_gil=True)
        descriptor = lower.fndesc
        for defined in self.library._final_module.functions:
            if not defined.is_declaration and defined.name != descriptor.llvm_cpython_wrapper_name:
                defined.linkage = binding.Linkage.internal
        entry = self.context.get_executable(self.library, descriptor, lower.env)
        del self.library.unit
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
        """The type of a constant or a global."""
        if isinstance(value, enum.Enum | enum.EnumType):
            raise Uncompilable("an enum does not compile: use plain ints")
        if isinstance(value, tuple) or (isinstance(value, type) and issubclass(value, tuple)):
            cls = value if isinstance(value, type) else type(value)
            if not is_plain_tuple(cls):
                raise Uncompilable(f"{cls.__name__} has operators of its own, which do not compile")
        if isinstance(value, Kernel):
            return Routine(value.py_func)
        if isinstance(value, Nested) or (isinstance(value, type) and issubclass(value, View)):
            return Routine(value)
        owner = getattr(value, "__self__", None)
        module = f"{getattr(value, '__module__', '')}."
        if isinstance(owner, random.Random | np.random.RandomState) or module.startswith(("random.", "numpy.random.")):
            raise Uncompilable("Python's and NumPy's random numbers do not compile: use vertex.random()")
        if isinstance(value, list | dict | set | np.random.Generator):
            raise Uncompilable(f"a global {type(value).__name__} does not compile: make it a tuple or a NumPy array")
        if type(value) is int and not -(2**63) <= value < 2**63:
            raise Uncompilable(f"{value} does not fit a 64-bit integer")
        if isinstance(value, frozenset):
            raise Uncompilable("a constant set does not compile: write a tuple")
        if type(value) is tuple and value and all(isinstance(item, str) for item in value):
            return types.Tuple([types.literal(item) for item in value])
        try:
            return self.context.typing_context.resolve_value_type(value)
        except ValueError:
            if isinstance(value, pytypes.FunctionType) or any(value is ours for ours in _OURS):
                return Routine(value)
            name = getattr(value, "__qualname__", None)
            raise Uncompilable(
                f"{f'`{name}`' if name else f'a global {type(value).__name__}'} does not compile"
            ) from None

    def constant(self, value: Any, name: str = "") -> Rule:
        typ = types.maybe_literal(value) if isinstance(value, str) else self.type_of(value)
        if isinstance(typ, Routine):
            return Rule(typ, lambda context, builder, values: context.get_constant_null(typ))
        typ = typ.copy(readonly=True) if isinstance(typ, types.Array) else typ
        return Rule(typ, lambda context, builder, values: context.get_constant_generic(builder, typ, value))

    def stored(self, typ: Any) -> Any:
        """The type that a tuple holds such a value as."""
        return TEXT if isinstance(typ, types.StringLiteral) else types.unliteral(typ)

    def convert(self, given: Any, wanted: Any, message: str) -> Rule:
        return cells.convert_int(given, wanted, message)

    def rule_for(self, function: Any, given: tuple[Any, ...], keywords: dict[str, Any], checked: bool) -> Rule | None:
        if function is library.unchecked:
            own = self.numbas(callee_of(given[0]), given[1:])
            return Rule(own.result, lambda context, builder, values: own.code(context, builder, values[1:]))
        rule = eights.rule_for(function, given) or operations.primitive_for(function, given)
        rule = rule or objects.rule_for(self, function, given, keywords)
        if rule is None and (checked or not all(map(operations.is_number, given))):
            return operations.rule_for(self, function, given, keywords)
        return rule

    def numbas(self, function: Any, given: tuple[Any, ...]) -> Rule:
        """Numba's own code for a call."""
        typ = self.context.typing_context.resolve_value_type(function)
        try:
            signature = self.context.typing_context.resolve_function_type(typ, given, {})
        except errors.TypingError:
            raise Uncompilable(f"`{function.__name__}` does not compile for a float") from None
        rule = Rule(signature.return_type, lambda c, b, values: c.get_function(typ, signature)(b, values))
        return operations.converting(given, signature.args, rule)

    @staticmethod
    @functools.cache
    def written(parameters: str, expression: str, defaults: tuple[Any, ...] = ()) -> Any:
        """A function for a shape of arguments that no fixed one can serve. It sees `library`'s names."""
        function = eval(f"lambda {parameters}: {expression}", vars(library))
        function.__defaults__ = defaults
        return function

    def call(
        self, function: Any, given: tuple[Any, ...], keywords: dict[str, Any] | None = None, first: Any = None
    ) -> Rule:
        """A call to a Python function. Its code takes the values of `given`, then those of `keywords`."""
        keywords = keywords or {}
        passed = [*given, *keywords.values()]
        operands = [_operand(typ, position) for position, typ in enumerate(passed)]
        positional = [*([self.constant(first)] if first else []), *operands[: len(given)]]
        arguments = self._bind(function, positional, dict(zip(keywords, operands[len(given) :], strict=True)))
        descriptor = self._descriptor(function, tuple(argument.result for argument in arguments))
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
                f"{function.__name__}(): {error}", mistake=function.__module__ != library.__name__
            ) from None
        bound.apply_defaults()
        return [value if isinstance(value, Rule) else self.constant(value) for value in bound.arguments.values()]

    def _descriptor(self, function: Any, arguments: tuple[Any, ...]) -> Any:
        key = function, arguments
        if key not in self._compiled:
            self._compiled[key] = Uncompilable("recursion does not compile: write a loop")
            try:
                self._compiled[key] = self._compile(function, arguments).fndesc
            except Uncompilable as refusal:
                self._compiled[key] = refusal
        if isinstance(self._compiled[key], Uncompilable):
            raise self._compiled[key]
        return self._compiled[key]

    def _compile(self, function: Any, arguments: tuple[Any, ...], entry: bool = False) -> Lower:
        outer = function.outer if isinstance(function, Nested) else function
        code, module = (function.code if isinstance(function, Nested) else function.__code__, outer.__module__ or "")
        users = not is_core(module)
        try:
            body = Body(function)
            return self._lower(body, arguments, not module.startswith("vertexflow.engine"), users, entry)
        except Uncompilable as error:
            refusal = error
        except Exception as error:  # Numba says "unsupported" in many ways, and the interpreter is always right
            if not users and not isinstance(error, errors.NumbaError):
                raise
            line = getattr(getattr(error, "loc", None), "line", None) or _line_in(str(error), code)
            refusal = Uncompilable("this statement does not compile", site=Site(code.co_filename, line, code.co_name))
            refusal.__cause__ = error
        installed = is_installed(code.co_filename) and not module.startswith("vertexflow")
        if installed and not any(isinstance(typ, ViewType) for typ in arguments):  # a library, and no program
            raise Uncompilable(f"`{module}.{code.co_name}` does not compile") from refusal
        if users and refusal.site is None:
            refusal.site = Site(code.co_filename, code.co_firstlineno, code.co_name)
        elif not users and refusal.site is not None and refusal.site.file == code.co_filename:
            refusal.__cause__ = refusal.__cause__ or Exception(refusal.site)
            refusal.site = None  # the caller's line says more
        raise refusal

    def _lower(self, body: Body, arguments: tuple[Any, ...], checked: bool, users: bool, entry: bool) -> Lower:
        context = self.context.subtarget(enable_boundscheck=checked)
        body.rewrite(arguments, users)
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
        state.typemap, result, state.calltypes, _ = Inference(self, checked).run(body, arguments)
        PreLowerStripPhis().run_pass(state)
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
