"""Fails when the installed Ray no longer has, or no longer uses, an internal that `runtime/ray/` relies on.

Ray stays on loopback and calls nobody only as long as it obeys our patches and switches. No test here starts Ray.
"""

import ast
import inspect
import os
import pkgutil
import runpy
import textwrap
from pathlib import Path

import pytest

from vertexflow.runtime.ray import head, internals, private

SOURCES = sorted(Path(head.__file__).parent.glob("*.py"))

# By patched internal: the function of Ray's that must obey the patch, and the expression by which it reads it.
PATCH_READERS = {
    "ray._private.ray_constants.ENABLE_RAY_CLUSTER": (
        "ray._private.services.get_node_ip_address",
        "ray_constants.ENABLE_RAY_CLUSTER",
    ),
    "ray._private.ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV": (
        "ray._private.worker._maybe_modify_runtime_env",
        "ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV",
    ),
    "ray._private.node.Node.start_api_server": ("ray._private.node.Node.start_head_processes", "self.start_api_server"),
    "ray._private.worker.listen_error_messages": ("ray._private.worker.connect", "listen_error_messages"),
}


def tree_of(name):
    """Returns the syntax tree of a module or a function of Ray's."""
    return ast.parse(textwrap.dedent(inspect.getsource(pkgutil.resolve_name(name))))


def expressions_in(name, context=ast.Load):
    """Returns the dotted names that a module or a function of Ray's reads, or with `ast.Store` assigns to."""
    nodes = [node for node in ast.walk(tree_of(name)) if isinstance(node, ast.Name | ast.Attribute)]
    return [ast.unparse(node) for node in nodes if isinstance(node.ctx, context)]


def constant(name):
    """Returns the value that one of Ray's constants would have if Ray were imported now."""
    return runpy.run_path(pkgutil.resolve_name("ray._private.ray_constants").__file__)[name]


# By switch: what tells whether Ray takes it to be on.
SWITCH_READERS = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": lambda: constant("ENABLE_RAY_CLUSTER"),
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": lambda: constant("RAY_ENABLE_UV_RUN_RUNTIME_ENV"),
    "RAY_USAGE_STATS_ENABLED": lambda: pkgutil.resolve_name("ray._common.usage.usage_lib.usage_stats_enabled")(),
}


@pytest.mark.parametrize("target", head.NODE_PATCHES | private.DRIVER_PATCHES)
def test_ray_has_and_reads_what_is_patched(target):
    pkgutil.resolve_name(target)
    reader, expression = PATCH_READERS[target]
    assert expression in expressions_in(reader), f"{reader} no longer reads {expression}"


def test_a_node_starts_the_api_server_only_through_the_patched_method():
    """The method is found in the module's source, as another test may have patched it already."""

    def starts_in(tree):
        reads = [ast.unparse(node) for node in ast.walk(tree) if isinstance(node, ast.Name | ast.Attribute)]
        return [read for read in reads if read.endswith("start_api_server") and "self." not in read]

    module = tree_of("ray._private.node")
    [method] = [
        node for node in ast.walk(module) if isinstance(node, ast.FunctionDef) and node.name == "start_api_server"
    ]
    assert starts_in(module) == starts_in(method) != []


@pytest.mark.parametrize("switch", head.SWITCHES)
def test_ray_obeys_each_switch(switch, monkeypatch):
    monkeypatch.setenv(switch, "1")
    assert SWITCH_READERS[switch]()
    monkeypatch.setenv(switch, head.SWITCHES[switch])
    assert not SWITCH_READERS[switch]()


@pytest.mark.parametrize("variable", head.CLEARED_VARIABLES)
def test_ray_reads_each_variable_that_the_head_clears(variable):
    constants = vars(pkgutil.resolve_name("ray._private.ray_constants"))
    spellings = {f"ray_constants.{name}" for name, value in constants.items() if value == variable} | {repr(variable)}
    read = {
        ast.unparse(node.args[0])
        for module in ("ray._private.node", "ray._private.services")
        for node in ast.walk(tree_of(module))
        if isinstance(node, ast.Call) and ast.unparse(node.func) in ("os.environ.get", "os.getenv")
    }
    assert spellings & read


@pytest.mark.parametrize("target", ["ray._private.node.Node.gone", "ray._private.node.Gone.x", "ray._private.gone.x"])
def test_a_patch_without_its_target_is_an_error(target):
    with pytest.raises(RuntimeError, match=f"Ray has no {target}"):
        head.patch_ray(target, None)


def test_a_ray_that_cannot_be_kept_private_is_refused(monkeypatch):
    monkeypatch.setattr(os, "environ", dict(os.environ))
    for target in head.SWITCH_PATCHES:
        monkeypatch.setattr(target, pkgutil.resolve_name(target))  # so that it is restored
    monkeypatch.delattr("ray._private.node.Node.start_api_server")
    with pytest.raises(RuntimeError, match="start_api_server"):
        head.keep_ray_private()


@pytest.mark.parametrize("source", SOURCES, ids=lambda source: source.name)
def test_ray_has_each_name_and_keyword_that_we_use_and_only_patch_ray_assigns_to_one(source):
    nodes = list(ast.walk(ast.parse(source.read_text())))
    imported = {"ray": "ray:"}  # the colon makes `ray.util.placement_group` the function, and not its module
    for node in nodes:
        if isinstance(node, ast.ImportFrom) and node.module.partition(".")[0] == "ray":
            imported |= {alias.asname or alias.name: f"{node.module}.{alias.name}" for alias in node.names}

    def name_in_ray(node):
        """Returns the full name of an expression such as `worker.global_worker.mode`, or None if it is not Ray's."""
        if isinstance(node, ast.Attribute):
            owner = name_in_ray(node.value)
            return f"{owner}.{node.attr}".replace(":.", ":") if owner else None
        return imported.get(node.id) if isinstance(node, ast.Name) else None

    for node in nodes:
        if name := name_in_ray(node):
            assert isinstance(node.ctx, ast.Load), f"line {node.lineno} assigns to {name}"
            pkgutil.resolve_name(name)
        elif isinstance(node, ast.Call) and node.keywords and (name := name_in_ray(node.func)):
            keywords = dict.fromkeys(keyword.arg for keyword in node.keywords if keyword.arg)
            inspect.signature(pkgutil.resolve_name(name)).bind_partial(**keywords)


@pytest.mark.parametrize(
    "name",
    [
        "ray._private.node.Node.gcs_address",
        "ray._private.node.Node.get_session_dir_path",
        "ray._raylet.InnerGcsClient.get_cluster_status",  # `GcsClient` passes its calls on to this
    ],
)
def test_rays_objects_have_the_members_that_we_use(name):
    pkgutil.resolve_name(name)


@pytest.mark.parametrize(
    "path",
    [
        "cluster_resource_state.node_states.instance_id",
        "autoscaling_state.pending_instance_requests",
        "autoscaling_state.pending_instances",
    ],
)
def test_the_cluster_status_has_the_fields_that_we_read(path):
    message = pkgutil.resolve_name("ray.core.generated.autoscaler_pb2.GetClusterStatusReply").DESCRIPTOR
    for field in path.split("."):
        message = message.fields_by_name[field].message_type


@pytest.mark.parametrize(
    ("writer", "expression"),
    [
        ("ray._private.worker.init", "_global_node"),
        ("ray._private.worker.shutdown", "_global_node"),
        ("ray._private.worker.Worker.set_mode", "self.mode"),
    ],
)
def test_ray_still_sets_the_state_that_we_read(writer, expression):
    assert expression in expressions_in(writer, ast.Store)


def test_ray_has_each_internal_that_we_can_do_without():
    def has(module, path):
        try:
            pkgutil.resolve_name(f"{module}:{path}")
        except AttributeError:
            return False
        return True

    missing = [name for name, place in internals.INTERNALS.items() if not has(*place)]
    assert missing in (["state accessor"], ["state accessor before 2.52"])


@pytest.mark.parametrize("name", ["init", "shutdown"])
def test_ray_calls_the_body_that_we_intercept(name):
    function = pkgutil.resolve_name(f"ray:{name}")
    before = [cell.cell_contents for cell in function.__closure__]
    undo = internals.intercept(name, lambda body: "intercepted")
    try:
        assert [cell.cell_contents for cell in function.__closure__] != before  # or the call would start a Ray
        assert function() == "intercepted"
    finally:
        undo()
    assert [cell.cell_contents for cell in function.__closure__] == before


def test_we_know_whether_ray_has_tokens():
    assert hasattr(pkgutil.resolve_name("ray._raylet"), "AuthenticationTokenLoader") == private.HAS_TOKENS


def test_ray_has_the_exit_hook_that_a_forked_process_removes():
    calls = [node for node in ast.walk(tree_of("ray._private.worker")) if isinstance(node, ast.Call)]
    assert "shutdown" in [ast.unparse(call.args[0]) for call in calls if ast.unparse(call.func) == "atexit.register"]
    assert pkgutil.resolve_name("ray:shutdown") is pkgutil.resolve_name("ray._private.worker.shutdown")
