import importlib
import pickle
import subprocess
import sys
import textwrap
import threading

import numpy as np
import pytest

from vertexflow.errors import ProgramError
from vertexflow.runtime.shipping import by_value

FILES = {
    "shipped_program.py": """
        import enum
        from typing import NamedTuple, TypeVar
        import shipped_tools.scaling
        import vertexflow as vf

        OFFSET = 1
        T = TypeVar("T")

        class Sign(enum.Enum):
            PLUS = 1

        class Pair(NamedTuple):
            left: int
            right: int

        class Program(vf.Pregel[vf.Vertex, T]):
            start: int

            def compute(self):
                return tuple(Pair(shipped_tools.scaling.scale(self.start) + OFFSET, Sign.PLUS.value))
    """,
    "shipped_tools/__init__.py": "FACTOR = 10",
    "shipped_tools/scaling.py": """
        import functools
        import shipped_tools

        @functools.cache
        def scale(x):
            return x * shipped_tools.FACTOR
    """,
}


@pytest.fixture
def module(tmp_path, monkeypatch):
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(textwrap.dedent(text))
    monkeypatch.syspath_prepend(tmp_path)
    yield importlib.import_module("shipped_program")
    for name in [name for name in sys.modules if name.startswith("shipped_")]:
        del sys.modules[name]


def test_a_process_without_the_modules_runs_the_code(module):
    script = "import pickle, sys; print(pickle.load(sys.stdin.buffer).compute())"
    output = subprocess.check_output([sys.executable, "-c", script], input=by_value(module.Program(start=4)))
    assert output.strip() == b"(41, 1)"


def test_globals_are_read_afresh_and_copies_leave_each_other_alone(module):
    program = module.Program(start=4)
    first = pickle.loads(by_value(program))
    module.OFFSET, module.shipped_tools.FACTOR = 2, 100
    second = pickle.loads(by_value(program))
    assert (first.compute(), second.compute(), program.compute()) == ((41, 1), (402, 1), (402, 1))


def test_libraries_go_by_name():
    things = [np, np.linalg.norm, textwrap.dedent, ProgramError, by_value]
    assert all(a is b for a, b in zip(pickle.loads(by_value(things)), things, strict=True))


def test_what_cannot_be_pickled_is_named(module):
    with pytest.raises(ProgramError, match=r"`start` \(a lock\)"):
        by_value(module.Program(start=threading.Lock()))
    module.OFFSET = (i for i in range(3))
    with pytest.raises(ProgramError, match=r"`OFFSET` \(a generator\)"):
        by_value(module.Program(start=4))
