"""A checkpoint is resumed by the program that wrote it, in any process, and refused by every other."""

import dataclasses
import enum
import importlib
import os
import pickle
import subprocess
import sys
import textwrap
import threading
from pathlib import Path

import networkx as nx
import numpy as np
import pytest

import vertexflow as vf
from tests.storage.programs import contents, cut_short
from vertexflow.engine.run.protocol import RunSpec
from vertexflow.model.schema import read_schema
from vertexflow.runtime.identity import Identity
from vertexflow.runtime.shipping import by_value

IMPORTS = """
import argparse, collections, contextlib, dataclasses, datetime, decimal, enum, fractions, functools, logging
import operator, os, pathlib, re, types, typing
import numpy as np, pandas as pd, pyarrow as pa, vertexflow as vf
"""
PROGRAM = """
class State(vf.Vertex):
    count: int = 0

class Reader(vf.Pregel[State, int]):
    given: object = None

    def compute(self, vertex, messages):
        thing
        vertex.count += 1
        if self.superstep == 4:
            vertex.vote_to_halt()
"""
# Each defines `thing`. The text between « and » is before | in the first version, and after it in the second.
EDITS = {
    "namespace": "thing = argparse.Namespace(rate=«1|2», tags={'a', 'b', 'c'})",
    "series": "thing = pd.Series([1.0, «2.0|3.0»], index=['a', 'b'])",
    "index of a series": "thing = pd.Series([1, 2], index=['a', «'b'|'c'»])",
    "frame": "thing = pd.DataFrame({'a': [1], 'b': ['x']}); thing['c'] = pd.array([2**60 + «0|1»], 'Int64')",
    "categories": "thing = pd.Series(pd.Categorical(['a', 'b'], ordered=«True|False»))",
    "time zone": "thing = pd.Series(pd.date_range('2020', periods=2, tz=«'UTC'|'Asia/Tokyo'»))",
    "arrow": "thing = pa.table({'a': ['x', None, «'y'|'z'»]}).slice(1)",
    "regex": "thing = re.compile('a+', «0|re.I»)",
    "decimal": "thing = decimal.Decimal(«'1.10'|'1.1'»)",
    "fraction": "thing = fractions.Fraction(1, «3|4»)",
    "datetime": "thing = datetime.datetime(2020, 1, «1|2», tzinfo=datetime.UTC)",
    "path": "thing = pathlib.Path(«'a'|'b'»)",
    "slice": "thing = slice(«1|2», None)",
    "range": "thing = range(«3|4»)",
    "bytearray": "thing = bytearray(«b'a'|b'b'»)",
    "huge integer": "thing = 10**5000 + «0|1»",
    "list or tuple": "thing = «[1, 2]|(1, 2)»",
    "order of a dict": "thing = «{'a': 1, 'b': 2}|{'b': 2, 'a': 1}»",
    "default of a dict": "thing = collections.defaultdict(«int|float», a=1)",
    "deque": "thing = collections.deque([1], «2|3»)",
    "set of sets": "thing = {frozenset('abc'), frozenset('de'), ('f', «1|2»), decimal.Decimal(1)}",
    "cycle": "thing = [«1|2»]; thing.append(thing)",
    "sentinel": "a, b = object(), object(); thing = (a, b, «a|b»)",
    "dtype": "thing = np.zeros(2, «'int64'|'float64'»)",
    "field names": "thing = np.zeros(2, [(«'a'|'c'», 'i1'), ('b', 'f8')])",
    "mask": "thing = np.ma.array([1, 2], mask=[0, «0|1»])",
    "unit of time": "thing = np.timedelta64(1, «'s'|'ns'»)",
    "scalar": "thing = «np.float32|np.float64»(0.5)",
    "objects in an array": "thing = np.array([{'a': «1|2»}, None])",
    "generator": "thing = np.random.default_rng(«1|2»)",
    "ufunc": "thing = «np.minimum|np.maximum»",
    "function of numpy": "thing = «np.sum|np.prod»",
    "np.vectorize": "thing = np.vectorize(lambda x: x + «1|2»)",
    "partial": "thing = functools.partial(max, «1|2»)",
    "itemgetter": "thing = operator.itemgetter(«0|1»)",
    "unbound method": "thing = «frozenset.union|frozenset.intersection»",
    "method of a dict": "thing = {'a': «1|2»}.get",
    "bound method": "class A:\n def f(self): return self.x\na = A(); a.x = «1|2»; thing = a.f",
    "context manager": "@contextlib.contextmanager\ndef thing(): yield «1|2»",
    "wrapper": "@functools.wraps(np.sum)\ndef thing(x): return «1|2»",
    "attribute of a function": "def thing(): pass\nthing.rate = «1|2»",
    "keyword default": "def thing(*, x=«1|2»): return x",
    "argument count": "def thing(«a, b|a, *b»): return b",
    "try": "def thing(f):\n try:\n  f(1)\n«  f(2)\n except OSError: f(3)| except OSError: f(3)\n else: f(2)»",
    "enum value": "class E(enum.Enum):\n A = («1|2», 'x')\nthing = E.A",
    "enum method": "class E(enum.IntEnum):\n A = 1\n def f(self): return «1|2»\nthing = E.A",
    "flag": "class E(enum.Flag):\n A = 1; B = 2; C = 4\nthing = E.A.__or__(«E.B|E.C»)",
    "dunder": "class A:\n def __call__(self): return «1|2»\nthing = A()",
    "constructor": "class thing:\n def __init__(self): self.x = «1|2»",
    "nested class": "class thing:\n class Inner:\n  RATE = «1|2»",
    "metaclass": "class M(type):\n def f(cls): return «1|2»\nclass thing(metaclass=M): pass",
    "slots": "class A:\n __slots__ = ('x',)\nthing = A(); thing.x = «1|2»",
    "inherited": "class A:\n x = 1\nclass thing(A):\n x = 1; y = «1|2»",
    "dataclass": "@dataclasses.dataclass(frozen=True)\nclass A:\n x: int\n def f(self): return «1|2»\nthing = A(1)",
    "default factory": "@dataclasses.dataclass\nclass thing:\n x: list = dataclasses.field(default_factory=«list|set»)",
    "named tuple": "class A(typing.NamedTuple):\n «x|y»: int = 0\nthing = A(1)",
    "subclass of int": "class A(int):\n def f(self): return «1|2»\nthing = A(1)",
    "logger": "thing = logging.getLogger(«'a'|'b'»)",
    "kernel": "@vf.kernel\ndef thing(x): return x + «1|2»",
    "module": "m = types.ModuleType('m'); m.rate = «1|2»\ndef thing(): return m.rate",
    "module as a value": "m = types.ModuleType('m'); m.rate = «1|2»; thing = [m]",
    "computed attribute": "m = types.ModuleType('m'); m.rate_1 = «1|2»\ndef thing(): return getattr(m, f'rate_{1}')",
    "environment beside a surrogate": "def thing(): return os.environ.get('HOME'), '\\ud800', «1|2»",
    "environment": "os.environ['READER_RATE'] = «'1'|'2'»\ndef thing(): return os.environ['READER_RATE']",
}
# These can't be copied by value, or not whole.
EDITS_OF_ORIGINALS = {
    "cache": "@functools.cache\ndef thing(): return «1|2»",
    "cached property": "class thing:\n @functools.cached_property\n def x(self): return «1|2»",
    "computed global": "rate_1 = «1|2»\ndef thing(): return globals()[f'rate_{1}']",
    "single dispatch": "thing = functools.singledispatch(lambda x: 0); thing.register(int, lambda x: «1|2»)",
    "options of njit": "import numba\n@numba.njit(fastmath=«False|True»)\ndef thing(x): return x",
    "numba.vectorize": "import numba\n@numba.vectorize\ndef thing(x): return x + «1|2»",
}


def version(source, which):
    start, _, rest = source.partition("«")
    choices, _, end = rest.partition("»")
    return start + choices.split("|")[which] + end


def define(source):
    namespace = {"__name__": "script"}
    exec(IMPORTS + source + PROGRAM, namespace)
    return namespace


def identity_of(program):
    return Identity(RunSpec(read_schema(program), dict(vars(program))))


@pytest.fixture
def graph():
    return vf.from_edges([(1, 2)], workers=0)


@pytest.fixture(autouse=True)
def restored_environment(monkeypatch):
    monkeypatch.setenv("READER_RATE", "0")


def check_refused(graph, program, folder, reason):
    before = contents(folder)
    with pytest.raises(vf.StorageError, match=reason):
        graph.run(program, checkpoint=folder, compile=False)
    assert contents(folder) == before


def check_resumes(graph, program, folder):
    result = graph.run(program, checkpoint=folder, compile=False)
    assert (result.resumed_from, result.to_pandas()["count"].tolist()) == (2, [5, 5])


@pytest.mark.parametrize("edit", EDITS)
def test_an_edited_global_is_refused_and_the_same_one_resumes(graph, tmp_path, edit):
    cut_short(graph, define(version(EDITS[edit], 0))["Reader"](), 2, tmp_path, compile=False)
    check_refused(graph, define(version(EDITS[edit], 1))["Reader"](), tmp_path, "another version of Reader")
    check_resumes(graph, define(version(EDITS[edit], 0))["Reader"](), tmp_path)


@pytest.mark.parametrize("edit", EDITS | EDITS_OF_ORIGINALS)
def test_an_edited_parameter_is_told_from_the_same_one(edit):
    reader, source = define("thing = None")["Reader"], (EDITS | EDITS_OF_ORIGINALS)[edit]
    first, edited, same = (identity_of(reader(given=define(version(source, n))["thing"])) for n in (0, 1, 0))
    assert edited.difference(first.about) == "Reader with another value of given"
    assert same.difference(first.about) is None


@pytest.mark.parametrize("edit", EDITS)
def test_a_copy_by_value_is_the_same_program(edit):
    program = define(version(EDITS[edit], 0))["Reader"]()
    assert identity_of(pickle.loads(by_value(program))).about == identity_of(program).about


def test_digests_are_the_same_in_every_process():
    code = """
        from tests.storage.test_identity import *
        for name, source in (EDITS | EDITS_OF_ORIGINALS).items():
            print(name, identity_of(define(version(source, 0))["Reader"]()).about)
    """
    command, root = [sys.executable, "-c", textwrap.dedent(code)], Path(__file__).parents[2]
    first, second = (
        subprocess.check_output(command, cwd=root, env=os.environ | {"PYTHONHASHSEED": seed}, text=True).splitlines()
        for seed in "12"
    )
    assert first == second and len(first) == len(EDITS | EDITS_OF_ORIGINALS)


def test_what_the_program_does_not_read_may_change():
    """`count` is a field as well as a global, and the module's other attribute is never named."""
    source = "count = «1|2»; m = types.ModuleType('m'); m.rate, m.other = 1, count\n"
    source += "def thing(): return getattr(m, 'rate', None)"
    first, second = (identity_of(define(version(source, n))["Reader"]()) for n in (0, 1))
    assert second.difference(first.about) is None


def test_a_combiner_that_the_instance_sets_counts():
    programs = [define("thing = None")["Reader"]() for _ in range(2)]
    programs[0].combine, programs[1].combine = vf.Min, vf.Max
    first, second = (Identity(RunSpec(read_schema(program), {})) for program in programs)
    assert "another version" in second.difference(first.about)


@pytest.mark.parametrize("folder", ["scripts", "site-packages"])
@pytest.mark.parametrize(
    ("text", "reading"),
    [
        ("RATE = «1|22»", "import rates\ndef thing(): return rates.RATE"),
        ("RATE = «1|22»", "def thing():\n from rates import RATE\n return RATE"),
        ("class Rate:\n def get(self): return «1|22»", "import rates\nthing = rates.Rate()"),
    ],
)
def test_an_edited_module_or_an_upgraded_library_is_refused(tmp_path, monkeypatch, folder, text, reading):
    def identity(which, place):
        (tmp_path / place / folder).mkdir(parents=True)
        (tmp_path / place / folder / "rates.py").write_text(version(text, which))
        monkeypatch.syspath_prepend(tmp_path / place / folder)
        importlib.invalidate_caches()
        try:
            return identity_of(define(reading)["Reader"]())
        finally:
            del sys.modules["rates"]

    first, edited, moved = identity(0, "a"), identity(1, "b"), identity(0, "c")
    assert ("with rates" if folder == "site-packages" else "another version") in edited.difference(first.about)
    assert moved.difference(first.about) is None


def test_another_version_of_numpy_is_refused(graph, tmp_path, monkeypatch):
    program = define("thing = np.sqrt")["Reader"]()
    with monkeypatch.context() as patch:
        patch.setattr("numpy.__version__", "2.0.0.old")
        cut_short(graph, program, 2, tmp_path, compile=False)
    check_refused(graph, program, tmp_path, r"Reader with numpy 2\.0\.0\.old, not")


def test_another_version_of_python_is_refused():
    identity = identity_of(define("thing = None")["Reader"]())
    assert "on Python 3.10" in identity.difference(identity.about | {"python": "3.10"})


def test_the_same_arcs_as_an_undirected_graph_are_refused(tmp_path):
    program = define("thing = None")["Reader"]()
    cut_short(vf.from_edges([(1, 2), (2, 1)], workers=0), program, 2, tmp_path, compile=False)
    check_refused(vf.from_edges([(1, 2)], directed=False, workers=0), program, tmp_path, "another graph")


class Place:
    """Its `repr` shows its address, and not its content."""

    def __init__(self, name):
        self.name = name


@dataclasses.dataclass(frozen=True, slots=True)
class Tagged:
    tags: frozenset
    mood: enum.Enum


Mood = enum.Enum("Mood", ["CALM", "WILD"])
OBJECTS = {
    "set": lambda name: {*"abcdefgh", name},
    "nested set": lambda name: [(1, frozenset({*"abcdefgh", name}))],
    "instance": Place,
    "dataclasses": lambda name: {Tagged(frozenset({*"abcdefgh", name}), mood) for mood in Mood},
    "long array": lambda name: (np.where(np.arange(2000) == 1000, ord(name), 0), None, "text"),
}


def graph_holding(value, holder, workers=0):
    network = nx.DiGraph([(1, 2)])
    (network.nodes[1] if holder == "vertex" else network.edges[1, 2])["thing"] = value
    return vf.from_networkx(network, workers=workers)


def test_a_graph_of_objects_is_known_by_their_content_in_every_process(tmp_path):
    code = """
        from tests.storage.test_identity import *
        for name, make in OBJECTS.items():
            for holder in ("vertex", "edge"):
                graph, folder = graph_holding(make("x"), holder), Path(sys.argv[1], name, holder)
                cut_short(graph, define("thing = None")["Reader"](), 2, folder, compile=False)
    """
    command = [sys.executable, "-c", textwrap.dedent(code), tmp_path]
    subprocess.check_call(command, cwd=Path(__file__).parents[2], env=os.environ | {"PYTHONHASHSEED": "1"})
    program = define("thing = None")["Reader"]()
    for name, make in OBJECTS.items():
        for holder in ("vertex", "edge"):
            check_refused(graph_holding(make("y"), holder), program, tmp_path / name / holder, "another graph")
            check_resumes(graph_holding(make("x"), holder), program, tmp_path / name / holder)


@pytest.mark.slow
@pytest.mark.parametrize("holder", ["vertex", "edge"])
def test_a_graph_of_objects_is_the_same_on_actors(warm, tmp_path, holder):
    program = define("thing = None")["Reader"]()
    for name, make in OBJECTS.items():
        cut_short(graph_holding(make("x"), holder, workers=2), program, 2, tmp_path / name, compile=False)
        check_refused(graph_holding(make("y"), holder), program, tmp_path / name, "another graph")
        check_resumes(graph_holding(make("x"), holder), program, tmp_path / name)


def test_a_value_without_readable_content_is_matched_only_within_its_run():
    namespace = define("thing = None")
    namespace["thing"] = {"guard": threading.Lock()}
    first, second = (identity_of(namespace["Reader"]()) for _ in range(2))
    assert first.difference(first.about) is None
    assert "it reads `thing`, which holds a lock" in second.difference(first.about)


def test_a_run_that_no_later_call_can_resume_says_so(graph, tmp_path):
    program = define("import importlib\ndef thing(name): return importlib.import_module(name)")["Reader"]()
    with pytest.warns(vf.RecoveryWarning, match="a later call can't resume"):
        cut_short(graph, program, 2, tmp_path, compile=False)
    check_refused(graph, program, tmp_path, "another run of Reader, which can't be shown to be the same")
