"""Calls that not every system has stay in `vertexflow/system.py`, and a graph in this process does without them."""

import ast
import ctypes
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
MODULES = {"fcntl", "grp", "msvcrt", "posix", "proclimits", "pty", "pwd", "resource", "termios", "tty", "winreg"}
NAMES = re.compile(
    r"""os\.(sched_\w+|p(read|write)v?|register_at_fork|fork\w*|[fl]?chown|fchmod|f(data)?sync|sync|posix_\w+|lockf
            |[gs]ete?[ug]id|[gs]etpg\w+|[gs]etsid|killpg|nice|uname|sysconf|f?statvfs|getloadavg|mkfifo|pipe2|wait[34]
            |memfd_create|cpu_count|O_(DIRECT|DIRECTORY|CLOEXEC|NOFOLLOW|NONBLOCK|SYNC|TMPFILE))
      | signal\.(SIG(KILL|STOP|CONT|HUP|QUIT|PIPE|ALRM|CHLD|USR\d)|alarm|setitimer|pthread_\w+)
      | ctypes\.(CDLL|cdll|c_u?long)  # a long has 32 bits on Windows
      | mmap\.(MADV|MAP|PROT)_\w+ | .*\.madvise
      | socket\.AF_UNIX | select\.e?poll | time\.clock_gettime\w* | sys\.platform | os\.name""",
    re.VERBOSE,
)
PATHS = re.compile(r"/(proc|sys)(/|$)")


def unportable(source):
    """Returns the modules, names and paths in some code that not every system has."""
    found = []
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Import(names):
                found += [alias.name for alias in names if alias.name in MODULES]
            case ast.ImportFrom(module, names, 0):
                full = [f"{module}.{alias.name}" for alias in names]
                found += [name for name in full if module in MODULES or NAMES.fullmatch(name)]
            case ast.Attribute() if NAMES.fullmatch(ast.unparse(node)):
                found.append(ast.unparse(node))
            case ast.Constant(str(text)) if PATHS.match(text):
                found.append(text)
    return found


def test_only_one_module_makes_calls_that_some_systems_lack():
    folders = "vertexflow", "vertexflow_networkx", "programs", "partitioners"
    files = [file for folder in folders for file in (ROOT / folder).rglob("*.py")]
    found = {file.relative_to(ROOT).as_posix(): unportable(file.read_text(encoding="utf-8")) for file in files}
    assert found.pop("vertexflow/system.py")
    assert {file: names for file, names in found.items() if names} == {}


@pytest.mark.parametrize(
    "source", ["import fcntl", "from os import pread", "os.sched_yield()", "pages.madvise(4)", "open(f'/proc/{pid}')"]
)
def test_the_check_finds_such_a_call(source):
    assert len(unportable(source)) == 1


@pytest.mark.skipif(sys.platform != "linux", reason="takes the calls away from Linux")
def test_a_graph_in_this_process_needs_none_of_them(tmp_path):
    script = Path(__file__).with_name("without_unix.py")
    done = subprocess.run([sys.executable, "-P", script], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "all agree\n") and not done.stderr, done.stderr


def test_skipping_native_exit_handlers_keeps_the_status_and_pythons_own():
    if not hasattr(ctypes.pythonapi, "on_exit"):
        pytest.skip("only glibc can")
    code = """
import atexit, ctypes, sys
from vertexflow import system
library = ctypes.CDLL(None)
library.on_exit(library.abort, None)
atexit.register(print, "Python's ran")
system.skip_native_exit_handlers()
sys.exit(7)
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (7, "Python's ran\n")
