"""Names the internals of Numba and llvmlite that could be renamed without any error from the compiler.

A name that is imported or called fails by itself when it is gone. One that is overridden, assigned, read with a
default or matched as text does not: the code just stops being checked, fast or told apart in the cache. When a test
here fails after an upgrade, mend the module that it names.
"""

import inspect
import re

import numba
import numpy as np
import pytest
from llvmlite import ir as ll
from numba.core import base, bytecode, callconv, codegen, compiler, errors, funcdesc, ir, typeinfer, types
from numba.core.registry import cpu_target
from numba.core.typing import templates

from vertexflow.compiler import failures
from vertexflow.compiler.numba import jitted, reading
from vertexflow.compiler.numba.conversions import ExactContext
from vertexflow.compiler.numba.inference import Inference
from vertexflow.compiler.numba.lowering import Lower
from vertexflow.compiler.numba.unification import Unifier

LOC = ir.Loc("nowhere", 1)
VARIABLE = ir.Var(None, "x", LOC)


def plain(x):
    return x


def code_library():
    return cpu_target.target_context.codegen().create_library("probe")


def method_type(owner, name):
    cpu_target.typing_context.refresh()
    return cpu_target.typing_context.resolve_getattr(owner, name)


def method_template():
    """Returns what `overload_method` has registered for some method of Numba's own."""
    cpu_target.typing_context.refresh()
    return next(each for each in templates.builtin_registry.attributes if "OverloadAttributeTemplate" in each.__name__)


def function_template():
    """Returns what `overload` has registered for a function."""
    cpu_target.typing_context.refresh()
    return cpu_target.typing_context.resolve_value_type(np.isin).templates[0]


# Each row has the module that relies on them, a function that returns their owner, and the attributes.
ATTRIBUTES = [
    ("unit", code_library, "_optimize_functions _final_module _reload_init"),
    ("unit", lambda: cpu_target.target_context.codegen(), "_data_layout"),
    ("unit", lambda: cpu_target.target_context, "enable_boundscheck"),
    ("unit", compiler.Flags, "nrt error_model"),
    ("unit", lambda: funcdesc.PythonFunctionDescriptor, "argtypes restype"),
    ("unit, inference", lambda: errors.TypingError("", LOC), "loc"),
    ("unit", lambda: LOC, "line"),
    ("cache", lambda: numba.config, "BOUNDSCHECK DISABLE_JIT"),
    ("cache", lambda: compiler.CompileResult, "_reduce _rebuild"),
    ("jitted", lambda: numba.njit(plain), "_can_compile nopython_signatures targetoptions locals py_func"),
    ("jitted", lambda: numba.vectorize(plain), "_dispatcher _frozen types identity"),
    ("jitted", lambda: templates.builtin_registry, "globals attributes"),
    ("jitted", lambda: types.Function(function_template()), "templates"),
    ("jitted", function_template, "_overload_func"),
    ("jitted", method_template, "_attr _overload_func"),
    ("reading", lambda: bytecode.FunctionIdentity.from_function(plain), "is_generator"),
    ("reading, body", lambda: compiler.run_frontend(plain), "is_generator _definitions arg_names arg_count"),
    ("closures, kernel_checks, inference", lambda: ir.Assign(VARIABLE, VARIABLE, LOC), "value"),
    ("lowering, kernel_checks", lambda: ir.SetItem(VARIABLE, VARIABLE, VARIABLE, LOC), "index"),
    ("lowering, kernel_checks", lambda: ir.StaticSetItem(VARIABLE, 0, VARIABLE, VARIABLE, LOC), "index_var"),
    ("lowering", lambda: ll.Block(ll.Function(ll.Module(), ll.FunctionType(ll.VoidType(), []), "f")), "terminator"),
    ("kernel_checks", lambda: method_type(types.Set(types.int64), "pop"), "this"),
    ("kernel_checks, operations", lambda: types.List(types.int64), "dtype"),
    ("unification, scalars", lambda: numba.typeof(failures.Site("", 0, "")), "instance_class"),
    ("numba_rules", lambda: types.literal(1), "literal_value"),
    ("simd_rules", lambda: types.int8, "signed"),
]

# Each row has the module that relies on it, the code of Numba's that must hold it, and a pattern.
SOURCE_TEXTS = [
    ("unit", codegen.CPUCodeLibrary.add_llvm_module, r"self\._optimize_functions\("),
    ("jitted", base.BaseContext.make_constant_array, r"size_limit = 10\*\*6\b"),
    ("inference", typeinfer, r"NameError: name '%s' is not defined"),
    ("inference", typeinfer, r"Cannot unify %s and %s for '%s'"),
    ("inference", typeinfer, r"Can't unify return type"),
    ("inference", typeinfer, r"Cannot infer"),
    ("inference", typeinfer, r"imprecise"),
    ("inference", errors.UntypedAttributeError, r"Unknown attribute '"),
]


def own_methods(cls):
    return [name for name, member in vars(cls).items() if inspect.isfunction(member) and not name.startswith("__")]


def public_methods(cls):
    return [name for name in own_methods(cls) if not name.startswith("_")]


OVERRIDES = [
    *((Lower, name) for name in public_methods(Lower)),
    *((ExactContext, name) for name in public_methods(ExactContext) if name != "copy_as"),
    *((reading._Interpreter, name) for name in own_methods(reading._Interpreter)),
]
STAND_INS = [name for name in (*public_methods(Unifier), *public_methods(Inference)) if name != "run"]


@pytest.mark.parametrize(("users", "make_owner", "names"), ATTRIBUTES, ids=[row[2] for row in ATTRIBUTES])
def test_an_attribute_is_still_there(users, make_owner, names):
    owner = make_owner()
    gone = [name for name in names.split() if not hasattr(owner, name)]
    assert not gone, f"{owner!r} has lost {gone}: see {users} in vertexflow/compiler/numba"


@pytest.mark.parametrize(("users", "code", "pattern"), SOURCE_TEXTS, ids=[row[2] for row in SOURCE_TEXTS])
def test_a_text_is_still_there(users, code, pattern):
    found = re.search(pattern, inspect.getsource(code))
    assert found, f"{code.__name__} has lost {pattern!r}: see {users} in vertexflow/compiler/numba"


@pytest.mark.parametrize(("cls", "name"), OVERRIDES, ids=[name for _, name in OVERRIDES])
def test_an_overridden_method_is_still_there(cls, name):
    (numbas,) = cls.__bases__
    assert hasattr(numbas, name), f"{numbas.__name__} has lost {name}, which {cls.__module__} overrides"


@pytest.mark.parametrize("name", STAND_INS)
def test_inference_still_asks_its_context(name):
    """Whatever it asks by another name would be passed on to Numba's own context, and so skip our rules."""
    assert re.search(rf"context\.{name}\(", inspect.getsource(typeinfer)), f"inference no longer calls {name}"


@pytest.mark.parametrize("name", ["unify", "can_convert_to", "can_convert_from", "key"])
def test_a_type_still_has_a_hook_that_ours_override(name):
    assert hasattr(types.Type, name), f"Type has lost {name}: see either and native_types in vertexflow/compiler/numba"


def test_what_numba_decorates_is_still_recognised():
    assert jitted.as_jitted(numba.njit(plain)), "the class CPUDispatcher has another name"
    assert jitted.as_jitted(numba.vectorize(plain)), "the class DUFunc has another name"
    for typ in (numba.int64, numba.float64[:]):
        assert jitted.is_number_or_array_type(typ), f"{typ} has moved to {type(typ).__module__}"


def test_get_of_a_dict_still_has_the_key_that_is_matched():
    assert "'get'" in str(method_type(types.DictType(types.int64, types.int64), "get").typing_key), "see inference"


def test_an_exception_still_has_the_status_below_those_of_sites():
    assert callconv.FIRST_USEREXC == failures.EXCEPTION_STATUS < failures.FIRST_SITE_STATUS
