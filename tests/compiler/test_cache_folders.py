"""Machine code is kept only where no other user can write, and the package works where nothing can be written."""

import os
import shutil
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

import filelock
import pytest

import vertexflow as vf
from tests.compiler.test_cache import stored_entries
from vertexflow.compiler.numba import cache

pytestmark = pytest.mark.skipif(not hasattr(os, "geteuid"), reason="needs the owners and modes of Unix")

NOBODY = 65534
SCRIPT = """
import vertexflow as vf

class State(vf.Vertex):
    heard: int = 0

class Count(vf.Pregel[State, int]):
    combine = vf.Sum

    def compute(self, vertex, messages):
        if self.superstep == 0:
            vertex.broadcast(1)
        vertex.heard += sum(messages)
        vertex.vote_to_halt()

graph = vf.datasets.rmat(4, workers=0, threads=1)
assert graph.run(Count(), compile=True).to_pandas().heard.sum() == 2 * graph.num_edges > 0
"""
# Makes the folders before `--` read-only, and then runs the command after it.
READ_ONLY = """
while [ "$1" != -- ]; do mount --bind "$1" "$1" && mount -o remount,bind,ro "$1" && [ ! -w "$1" ] || exit 1; shift; done
shift; exec "$@"
"""


@pytest.fixture
def usual(tmp_path, monkeypatch):
    """The user's cache folder, which does not exist yet."""
    monkeypatch.setenv("VERTEXFLOW_CACHE", str(tmp_path / "usual"))
    return tmp_path / "usual"


@pytest.fixture
def spare(tmp_path, monkeypatch):
    """The cache folder among the temporary files, which does not exist yet."""
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return tmp_path / f"vertexflow-cache-{os.geteuid()}"


def answer(key, number):
    """Asks for code that returns `number`. Any other answer comes from an entry that was stored under the key."""
    return cache.load_or_compile(key, lambda: number, ()).entry()


@pytest.fixture
def key():
    return uuid.uuid4().hex


def give_away(path):
    if os.geteuid():
        pytest.skip("only root can give a file to another user")
    os.chown(path, NOBODY, NOBODY)


OPENINGS = {"group": lambda path: path.chmod(0o770), "all": lambda path: path.chmod(0o1707), "owner": give_away}


def test_a_private_folder_is_used_through_a_link(usual, spare, key, tmp_path):
    (tmp_path / "target").mkdir(mode=0o755)
    usual.symlink_to(tmp_path / "target")
    assert [answer(key, 1), answer(key, 2)] == [1, 1]
    assert stored_entries(usual) and not spare.exists()


@pytest.mark.parametrize("opening", OPENINGS)
def test_a_folder_that_another_user_could_write_to_is_not_read(usual, spare, key, opening):
    assert answer(key, 1) == 1
    OPENINGS[opening](usual)
    with pytest.warns(RuntimeWarning, match="another user could change it") as warnings:
        assert [answer(key, 2), answer(key, 3)] == [2, 2]
    assert len(warnings) == 1 and stored_entries(spare) and spare.stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize("opening", OPENINGS)
def test_an_entry_that_another_user_could_write_to_is_replaced(usual, key, opening):
    assert answer(key, 1) == 1
    OPENINGS[opening](*stored_entries(usual))
    assert [answer(key, 2), answer(key, 3)] == [2, 2]


def test_an_entry_is_not_loaded_under_the_name_of_another(usual, key):
    assert answer(key, 1) == 1
    (first,) = stored_entries(usual)
    assert answer(key[::-1], 2) == 2
    (second,) = set(stored_entries(usual)) - {first}
    second.replace(first)
    assert answer(key, 3) == 3


def test_a_link_among_the_temporary_files_is_not_followed(usual, spare, key, tmp_path):
    assert answer(key, 1) == 1
    spare.symlink_to(usual.rename(tmp_path / "target"))
    usual.touch()  # so that it can't be a folder
    with pytest.warns(RuntimeWarning, match=spare.name):
        assert [answer(key, 2), answer(key, 3)] == [2, 3]


def test_code_is_compiled_although_another_holds_its_lock(usual, key, monkeypatch):
    assert answer(key, 1) == 1
    (entry,) = stored_entries(usual)
    entry.unlink()
    monkeypatch.setattr(cache, "_SECONDS_TO_WAIT", 0.1)
    with filelock.FileLock(usual / f"lock-{entry.name[:2]}"):
        assert [answer(key, 2), answer(key, 3)] == [2, 2]


@pytest.fixture
def run_locked_down(tmp_path):
    """Runs a script with the package and some more folders read-only. Its home and temporary folder are new."""
    package = Path(vf.__file__).parent
    mount = ["unshare", "--mount", "sh", "-c", READ_ONLY, "sh", package]
    if not shutil.which("unshare") or subprocess.run([*mount, "--", "true"], capture_output=True).returncode:
        pytest.skip("needs the right to mount folders read-only in a namespace of its own")
    (tmp_path / "home").mkdir()
    (tmp_path / "temporary").mkdir()
    inherited = {name: value for name, value in os.environ.items() if "CACHE" not in name}
    environment = inherited | {"HOME": str(tmp_path / "home"), "TMPDIR": str(tmp_path / "temporary")}

    def run(script, *read_only):
        command = [*mount, *read_only, "--", sys.executable, "-W", "error::RuntimeWarning", "-c", script]
        subprocess.run(command, env=environment, cwd=package.parent, check=True)

    return run


def test_a_compiled_run_needs_neither_the_package_nor_the_home_to_be_writable(run_locked_down, tmp_path):
    run_locked_down(SCRIPT, tmp_path / "home")
    (spare,) = (tmp_path / "temporary").iterdir()
    assert stored_entries(spare)


def test_a_kernel_runs_where_no_cache_can_be_made(run_locked_down, tmp_path):
    script = "import os, tempfile, vertexflow as vf\ntempfile.tempdir = os.environ['TMPDIR']\n"
    run_locked_down(script + "assert len(vf.datasets.rmat_edges(4))", tmp_path / "home", tmp_path / "temporary")


def test_a_cache_that_has_become_read_only_is_still_read(run_locked_down, tmp_path):
    script = "import vertexflow as vf\nassert vf.kernel(lambda: 7)() == 7\n"
    run_locked_down(script)
    run_locked_down(script + "assert vf.kernel(lambda: 8)() == 8", tmp_path / "home")
    (spare,) = (tmp_path / "temporary").iterdir()
    assert len(stored_entries(tmp_path / "home/.cache/vertexflow")) == len(stored_entries(spare)) == 1
