"""Libraries outside `site-packages` are not taken for the user's code, and functions may import the user's modules."""

import os
import subprocess
import sys
import sysconfig
import textwrap

import pytest

import vertexflow as vf
from vertexflow.engine.libraries import is_library

LIBRARY = """
    import threading

    LOCK = threading.Lock()
    SETTING = "the node's"

    class Guarded:
        lock = threading.RLock()

    def setting():
        with LOCK, Guarded.lock:
            return SETTING
"""
RECORD = "toolbox/__init__.py,,\n"

pytestmark = pytest.mark.slow


DRIVER_ENDING = """
import pickle
from vertexflow.runtime.shipping import by_value
works = [value for name, value in list(globals().items()) if name.startswith("work")]
open("pickles", "wb").write(pickle.dumps(list(map(by_value, works))))
"""
NODE = """
import os, pickle, vertexflow
for work in pickle.load(open("pickles", "rb")):
    if not os.fork():  # so that none finds what another has brought
        try:
            print(pickle.loads(work)(), flush=True)
        except Exception as error:
            print(repr(error), flush=True)
        os._exit(0)
    os.wait()
"""


@pytest.fixture
def ship(tmp_path):
    """Pickles a script's functions `work*`, and returns what they give in a process without the script's folder."""

    def python(*arguments, path):
        variables = os.environ | {"PYTHONPATH": str(tmp_path / path)}
        return subprocess.run([sys.executable, *arguments], cwd=tmp_path, env=variables, capture_output=True, text=True)

    def ship(script, files, on_driver="nowhere", on_node="nowhere"):
        for name, text in (files | {"project/script.py": textwrap.dedent(script) + DRIVER_ENDING}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(textwrap.dedent(text))
        done = python("project/script.py", path=on_driver)
        if not done.returncode:
            done = python("-c", NODE, path=on_node)
        return (done.stderr if done.returncode else done.stdout).strip()

    return ship


USES_TOOLBOX = """
    import toolbox
    toolbox.SETTING = "the driver's"
    def work():
        return toolbox.setting()
"""


@pytest.mark.parametrize(
    ("folder", "marks", "whose"),
    [
        ("target", {"toolbox-1.dist-info/RECORD": RECORD}, "the node's"),
        ("runtime_resources/py_modules_files/_ray_pkg_1", {}, "the node's"),
        ("runtime_resources/uv/1/virtualenv/lib/site-packages", {}, "the node's"),
        ("dist-packages", {}, "the node's"),
        ("checkout", {f"toolbox/fast{sysconfig.get_config_var('EXT_SUFFIX')}": ""}, "the node's"),
        ("checkout", {}, "the driver's"),
        ("target", {"other-1.dist-info/RECORD": "other/__init__.py,,\n"}, "the driver's"),
    ],
)
def test_a_library_with_locks_works_wherever_it_lies(ship, folder, marks, whose):
    files = {f"{folder}/{name}": text for name, text in (marks | {"toolbox/__init__.py": LIBRARY}).items()}
    assert ship(USES_TOOLBOX, files, on_driver=folder, on_node=folder) == whose


def test_a_library_of_which_no_copy_can_be_loaded_goes_by_name_and_its_user_still_travels(ship):
    strict = """
        class Once:
            def __init_subclass__(cls, *, key):
                cls.key = key

        class Only(Once, key="by name"):
            pass
    """
    mine = "import strict\nSETTING = 'old'\ndef both():\n    return SETTING, strict.Only.key"
    script = """
        import sys
        sys.path.append("editable")
        import mine, strict
        from vertexflow.engine import classes
        mine.SETTING = "new"
        def work():
            return mine.both()
        def work_with_a_value():
            return classes.loads(VALUE).key
        from vertexflow.runtime.shipping import by_value
        by_value(work)
        VALUE = classes.dumps(strict.Only())
    """
    files = {"checkout/strict.py": strict, "editable/mine.py": mine}
    assert ship(script, files, on_driver="checkout", on_node="checkout") == "('new', 'by name')\nby name"


@pytest.mark.parametrize(("on_node", "whose"), [("checkout", "the node's"), ("nowhere", "the driver's")])
def test_an_inner_import_from_another_folder_travels_only_to_nodes_that_lack_it(ship, on_node, whose):
    script = """
        __import__("toolbox").SETTING = "the driver's"
        def work():
            import toolbox
            return toolbox.SETTING
    """
    files = {"checkout/toolbox.py": 'SETTING = "the node\'s"'}
    assert ship(script, files, on_driver="checkout", on_node=on_node) == whose


def test_vertexflows_dependencies_go_by_name_from_anywhere():
    assert is_library("networkx.classes", "/checkout/networkx/classes/__init__.py")
    assert not is_library("mine.classes", "/checkout/mine/classes/__init__.py")


def test_a_global_that_can_neither_travel_nor_be_imported_is_named(ship):
    files = {"checkout/toolbox/__init__.py": LIBRARY}
    assert "`toolbox.LOCK` (a lock) cannot be sent" in ship(USES_TOOLBOX, files, on_driver="checkout")
    changed = USES_TOOLBOX + "    toolbox.SETTING = (i for i in ())"
    assert "in its place is a str" in ship(changed, files, on_driver="checkout", on_node="checkout")


def test_a_module_beside_the_script_is_never_taken_from_the_node(ship):
    assert "ProgramError: `LOCK` (a lock)" in ship(USES_TOOLBOX, {"project/toolbox.py": LIBRARY}, on_node="project")


def test_the_drivers_environment_does_not_travel(ship):
    script = """
        from os import environ
        environ["SOME_SECRET"] = "the driver's"
        def work():
            return environ.get("SOME_SECRET")
    """
    assert ship(script, {}) == "None"


MODULES = {
    "project/sibling.py": "VALUE = 'old'\nMARK = object()",
    "project/late.py": "def value():\n    import sibling\n    return sibling.VALUE",
    "project/locked.py": "import threading\nLOCK = threading.Lock()\nVALUE = 'beside a lock'",
    "project/plots.py": "import toolbox",
    "project/broken.py": "raise SystemExit(1)",
    "project/package/__init__.py": "",
    "project/package/inner/__init__.py": "",
    "project/package/inner/leaf.py": "VALUE = 'leaf'",
    "project/package/relative.py": """
        import importlib

        def values():
            from . import inner
            from .inner.leaf import VALUE
            return inner.leaf.VALUE, VALUE, importlib.import_module(".inner.leaf", __package__).VALUE
    """,
    "project/spread/part.py": "VALUE = 'no init'",
    "target/toolbox/__init__.py": "",
    "target/toolbox-1.dist-info/RECORD": RECORD,
}
FORMS = {
    "import sibling; return sibling.VALUE": "new",
    "import sibling as other; return other.VALUE": "new",
    "from sibling import VALUE; return VALUE": "new",
    "from sibling import MARK as inner; return inner is MARK": "True",
    "return __import__('sibling').VALUE": "new",
    "import importlib; return importlib.import_module('sibling').VALUE": "new",
    "return (lambda: [__import__('sibling').VALUE for _ in 'x'])()[0]": "new",
    "from late import value; return value()": "new",
    "import package.inner.leaf; return package.inner.leaf.VALUE": "leaf",
    "import package.inner.leaf as leaf; return leaf.VALUE": "leaf",
    "from package.inner import leaf; return leaf.VALUE": "leaf",
    "from package.relative import values; return set(values())": "{'leaf'}",
    "from spread import part; return part.VALUE": "no init",
    "from locked import VALUE; return VALUE": "beside a lock",
    "if not MARK: import plots, locked, broken, absent\n    import sibling; return sibling.VALUE": "new",
    "import absent": repr(ModuleNotFoundError("No module named 'absent'")),
}


def test_a_function_imports_the_users_modules_as_the_driver_has_them(ship):
    script = "from sibling import MARK\n__import__('sibling').VALUE = 'new'\n"
    script += "".join(f"def work{number}():\n    {body}\n" for number, body in enumerate(FORMS))
    assert dict(zip(FORMS, ship(script, MODULES, on_driver="target").splitlines(), strict=True)) == FORMS


@pytest.mark.filterwarnings("ignore::vertexflow.CompileWarning")
def test_each_run_on_actors_imports_the_module_as_it_is_then(ray_cluster, tmp_path, monkeypatch):
    class Marked(vf.Vertex):
        mark: int = 0

    class Marking(vf.Pregel[Marked, int]):
        def compute(self, vertex, messages):
            import module_beside

            vertex.mark = module_beside.MARK
            vertex.vote_to_halt()

    (tmp_path / "module_beside.py").write_text("MARK = 1")
    monkeypatch.syspath_prepend(tmp_path)
    with vf.from_edges([(1, 2)], workers=2, threads=1) as graph:
        assert graph.run(Marking()).to_pandas().mark.tolist() == [1, 1]
        sys.modules["module_beside"].MARK = 2
        assert graph.run(Marking()).to_pandas().mark.tolist() == [2, 2]
    del sys.modules["module_beside"]
