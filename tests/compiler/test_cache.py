"""Machine code is reused for the same program, and never for an edited one."""

import json
import os
import pickle
import subprocess
import sys
import threading

import numba
import numpy as np
import pytest

import vertexflow as vf
from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.fingerprint import _MOST_LIBRARY_PARTS, Fingerprint
from vertexflow.compiler.numba import cache
from vertexflow.runtime.shipping import by_value

# Each defines `read`, which returns the number n.
READERS = {
    "vectorize": "@numba.vectorize\ndef f(x): return x + {n}\ndef read(): return f(0)",
    "vectorize, global": "K = {n}\n@numba.vectorize(['int64(int64)'])\ndef f(x): return x + K\nread = lambda: f(0)",
    "njit with a global": "K = {n}\n@numba.njit\ndef f(): return K\ndef read(): return f()",
    "signature": "@numba.njit(['int8(int64)', 'int16(int64)'][{n} - 1])\ndef f(x): return x\n"
    "def read(): return 1 + (f(256) > 0)",
    "overload": "def f(): pass\n@numba.extending.overload(f)\ndef _(): return lambda: {n}\ndef read(): return f()",
    "slice": "S = slice(0, {n})\ndef read(): return len(np.zeros(5)[S])",
    "field names": "A = np.array([(1, 2)], [(c, 'i8') for c in ['ab', 'ba'][{n} - 1]])\nread = lambda: A['a'][0]",
    "shadow of a standard module": "import graphlib\ndef read(): return graphlib.N",
    "installed library": "import rates\ndef read(): return rates.rate()",
}
SCRIPT = """
import json, sys, numba, numba.extending, numpy as np, vertexflow as vf
answers = {}
for name, source in json.loads(sys.argv[1]).items():
    namespace = {"__name__": "script", "numba": numba, "np": np}
    exec(source, namespace)
    answers[name] = int(vf.kernel(namespace["read"])())
print(json.dumps(answers))
"""


def test_an_edit_between_two_processes_gives_the_new_answer(tmp_path):
    (tmp_path / "site-packages").mkdir()
    path = os.pathsep.join([str(tmp_path), str(tmp_path / "site-packages"), *sys.path])
    environment = os.environ | {"VERTEXFLOW_CACHE": str(tmp_path / "cache"), "PYTHONPATH": path}
    for number in (1, 2):
        (tmp_path / "graphlib.py").write_text(f"N = {number}")
        (tmp_path / "site-packages/rates.py").write_text(f"def rate(): return {number}")
        sources = {name: source.format(n=number) for name, source in READERS.items()}
        output = subprocess.check_output([sys.executable, "-B", "-c", SCRIPT, json.dumps(sources)], env=environment)
        assert json.loads(output) == dict.fromkeys(READERS, number)


@pytest.fixture
def compilations(monkeypatch, tmp_path):
    """The functions that have been compiled, with an empty cache on disk in `tmp_path`."""
    compiled, original = [], cache._compile

    def recording(key, function, examples):
        compiled.append(function)
        return original(key, function, examples)

    monkeypatch.setenv("VERTEXFLOW_CACHE", str(tmp_path))
    monkeypatch.setattr(cache, "_compile", recording)
    return compiled


def stored_entries(folder):
    return list(folder.glob("[0-9a-f]" * 32))


def test_a_plain_function_is_compiled_once_and_stored(compilations, tmp_path):
    def read():
        return abs(-7) + len((1, 2))

    assert vf.kernel(lambda: 0)() == 0  # so that Numba has registered its own overloads
    assert [vf.kernel(read)(), vf.kernel(read)()] == [9, 9]
    assert len(compilations) == len(stored_entries(tmp_path)) == 2


def test_code_that_reads_something_unidentified_is_compiled_each_time(compilations, tmp_path):
    def read():
        return 7

    read.guard = threading.Lock()
    assert [vf.kernel(read)(), vf.kernel(read)()] == [7, 7]
    assert len(compilations) == 2 and not stored_entries(tmp_path)


def test_what_numba_compiled_with_an_older_global_is_not_stored(compilations, tmp_path):
    rate = 1
    frozen = numba.njit(lambda: rate)
    assert frozen() == 1
    rate = 2

    def read():
        return frozen()

    assert [vf.kernel(read)(), vf.kernel(read)()] == [frozen(), frozen()]
    assert len(compilations) == 1 and not stored_entries(tmp_path)


def test_a_kernel_tells_its_arguments_types_apart():
    first_field = vf.kernel(lambda records: records[0]["a"])
    assert [first_field(np.array([(1, 2)], [(name, "i8") for name in names])) for names in ("ab", "ba")] == [1, 2]
    first_item = vf.kernel(lambda items: items[0])
    assert [first_item(numba.typed.List([item])) for item in (1, 2.5)] == [1, 2.5]


def test_kernels_do_not_share_large_arrays_that_were_once_equal():
    def reader(table):
        return vf.kernel(lambda row: table[row])

    tables = np.zeros(200_000), np.zeros(200_000)
    readers = list(map(reader, tables))
    assert [read(0) for read in readers] == [0, 0]
    tables[0][0] = 5
    assert readers[1](0) == 0


class State(vf.Vertex):
    value: float = 0.0


def reading(table, log):
    class Reader(vf.Pregel[State, float]):
        def compute(self, vertex, messages):
            vertex.value = float(table[vertex.id])
            vertex.vote_to_halt()

        def master(self):
            self.note()

        def note(self):
            log.append(self.superstep)

    return Reader()


def test_a_copy_of_a_large_global_needs_no_new_code_unless_the_first_has_changed(compilations):
    graph, tables, log = vf.from_edges([(0, 1)], workers=0), [np.full(200_000, 3.0) for _ in range(3)], []

    def run(table):
        return graph.run(reading(table, log), compile=True).to_pandas()["value"].tolist()

    assert run(tables[0]) == [3, 3]
    compilations.clear()
    assert run(tables[1]) == [3, 3] and not compilations  # and what only `master` reads has changed
    tables[0][0] = 4
    assert (run(tables[2]), run(tables[0])) == ([3, 3], [4, 3])


def test_a_copy_by_value_has_the_same_key():
    cls = type(reading(np.arange(3.0), []))
    assert Fingerprint(cls, State).key == Fingerprint(*pickle.loads(by_value((cls, State)))).key is not None


@pytest.mark.parametrize(
    "template",
    [
        "thing = range({})",
        "import enum\nclass E(enum.IntEnum):\n A = {}\nthing = E.A",
        "import functools\nthing = functools.partial(max, {})",
        "import functools\n@functools.cache\ndef thing(): return {}",
        "class A:\n def __len__(self): return {}\nthing = A()",
        "class thing:\n class Inner:\n  rate = {}",
        "import numba\nthing = numba.njit(lambda x: x, error_model=['numpy', 'python'][{} - 1])",
    ],
)
def test_the_key_follows_the_content(template):
    def key(number):
        namespace = {"__name__": "script"}
        exec(template.format(number) + "\ndef read(): return thing.Inner.rate", namespace)
        return Fingerprint(namespace["read"]).key

    assert key(1) == key(1) != key(2)


@pytest.mark.parametrize("module", ["script", "vertexflow.compiler.kernels"])
def test_a_function_with_the_engines_mark_shares_no_code_with_its_twin(module):
    def doubler():
        return eval("lambda x: x * 2", {"__name__": module})

    assert vf.kernel(engine_code(doubler()))(2**62) == -(2**63)
    with pytest.raises(OverflowError):
        vf.kernel(doubler())(2**62)


def test_the_engines_mark_on_a_class_is_part_of_the_key():
    def reader():
        return type(reading(np.arange(3.0), []))

    assert Fingerprint(reader()).key == Fingerprint(reader()).key != Fingerprint(engine_code(reader())).key


def test_a_call_of_a_large_library_is_not_followed_to_its_end():
    def calls_a_library(number):
        return pytest.main([]) if number < 0 else own_helper(number)

    def own_helper(number):
        return number.as_integer_ratio()

    reach = Fingerprint(calls_a_library)
    assert len(reach.codes) < 5000 and reach.key is None and not reach.is_complete
    library = [code for code in reach.codes if "site-packages" in code.co_filename]
    functions = {code for code in library if "<" not in code.co_qualname}  # and not those inside them
    assert 0 < len(functions) <= _MOST_LIBRARY_PARTS
    assert "as_integer_ratio" in reach.names
