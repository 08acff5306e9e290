"""Times programs as new users write them, with records, times, text and containers. They lie in ../shared/everyday.

Each runs on 100,000 vertices or sends a million messages, and its answer is compared with its peer's.
"""

import functools
import importlib.util
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from contextlib import redirect_stdout
from datetime import datetime
from io import StringIO
from pathlib import Path
from runpy import run_path
from typing import NamedTuple

import numpy as np
import pandas as pd

import vertexflow as vf
from benchmarks.measure import CORES, in_new_process, memory, race, report, reset_peak, slowdown, speedup
from benchmarks.plain_pregel import PlainGraph
from benchmarks.pregel import resident_bytes

FOLDER = Path(__file__).resolve().parents[2] / "shared" / "everyday"
VERTICES = 100_000


@functools.cache
def everyday(name):
    """Imports one of the programs."""
    spec = importlib.util.spec_from_file_location(f"everyday_{name}", FOLDER / f"{name}.py")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def random_edges(vertices, degree):
    """Returns about so many distinct edges for each vertex, each from a lower id to a higher."""
    ends = np.random.default_rng(0).integers(0, vertices, (vertices * degree, 2))
    ends = np.unique(np.sort(ends[ends[:, 0] != ends[:, 1]]), axis=0)
    return pd.DataFrame(ends, columns=["source", "target"])


def load(edges, directed=False, **options):
    return vf.from_edges(edges, directed=directed, **{"workers": 0, "threads": CORES, **options})


class Payment(vf.Edge):
    seconds: int = vf.column()


class Account(vf.Vertex[Payment]):
    tainted_at: int = 2**62


class PlainTaint(vf.Pregel[Account, int]):
    source: vf.Id
    combine = vf.Min

    def compute(self, vertex, messages):
        arrival = 0 if self.superstep == 0 and vertex.id == self.source else min(messages, default=2**62)
        if arrival < vertex.tainted_at:
            vertex.tainted_at = arrival
            for edge in vertex.out_edges:
                if edge.seconds > arrival:
                    edge.send(edge.seconds)
        vertex.vote_to_halt()


class Person(vf.Vertex):
    state: int = 0  # susceptible, then 1 for infected and 2 for recovered
    infected_by: int = -1
    day: int = -1


class PlainSIR(vf.Pregel[Person, tuple[vf.Id, float]]):
    seeds: set[vf.Id]
    beta: float
    gamma: float = 0.3
    infected = vf.KeyedAggregator[int, int](vf.Sum, persistent=True)

    def compute(self, vertex, messages):
        if vertex.state == 0:
            if vertex.id in self.seeds:
                vertex.state, vertex.day = 1, 0
            for sender, dose in messages:
                if vertex.random() < self.beta * dose:
                    vertex.state, vertex.day, vertex.infected_by = 1, self.superstep, sender
                    break
        elif vertex.state == 1 and vertex.random() < self.gamma:
            vertex.state = 2
        if vertex.state == 1:
            self.infected.add(self.superstep, 1)
            vertex.broadcast((vertex.id, 1.0))
        else:
            vertex.vote_to_halt()


def payments():
    random = np.random.default_rng(0)
    ends, seconds = random.integers(0, VERTICES, (2, 20 * VERTICES)), random.integers(1, 10**7, 20 * VERTICES)
    return pd.DataFrame(
        {"source": ends[0], "target": ends[1], "seconds": seconds, "time": pd.to_datetime(seconds, unit="s")}
    )


def against_plain_numbers():
    """Times the programs with times, enums and dataclasses against the same in ints and tuples."""
    taint, sir = (
        everyday("taint").Taint(source=0, since=datetime(1970, 1, 1)),
        everyday("sir").SIR(seeds={0, 1}, beta=0.2),
    )
    for name, graph, program, plain, field, missing in (
        ("taint", load(payments(), directed=True), taint, PlainTaint(source=0), "tainted_at", 2**62),
        ("SIR", load(random_edges(VERTICES, 5)), sir, PlainSIR(seeds={0, 1}, beta=0.2), "day", -1),
    ):
        runs = functools.partial(graph.run, program), functools.partial(graph.run, plain)
        race(*runs, rounds=1)
        (ours, result), (theirs, expected) = race(*runs, rounds=9)
        got, wanted = result.to_pandas()[field].dropna(), expected.to_pandas()[field].loc[lambda x, no=missing: x != no]
        assert got.index.equals(wanted.index) and np.array_equal(got.rank(), wanted.rank()) and len(got) > VERTICES / 2
        slowdown(f"{name}, over its form in plain numbers", ours, theirs, 1.5)


class Case(NamedTuple):
    """A hand-written loop runs this too, with each vertex starting from `fields(id)`."""

    graph: vf.Graph
    program: vf.Pregel
    fields: Callable[[int], dict]
    answer: str  # the field that is compared


def ownership():
    """Returns five layers of companies, each owned by three in the layer above."""
    random, width = np.random.default_rng(0), VERTICES // 5
    companies = np.repeat(np.arange(width, VERTICES), 3)
    owners = (companies // width - 1) * width + (
        random.integers(0, width, VERTICES)[companies] + np.tile([0, 7, 99], VERTICES - width)
    ) % width
    edges = pd.DataFrame(
        {"source": owners, "target": companies, "weight": np.tile([0.5, 0.25, 0.25], VERTICES - width)}
    )
    return Case(load(edges, directed=True), everyday("ubo").UBO(), lambda id: {"owners": {}, "_heard": 0}, "owners")


def similar():
    return Case(
        load(random_edges(VERTICES, 3)), everyday("jaccard_topk").TopJaccard(), lambda id: {"similar": []}, "similar"
    )


def cycles():
    ends = np.random.default_rng(0).integers(0, VERTICES, (2, 3 * VERTICES))
    graph = load(pd.DataFrame({"source": ends[0], "target": ends[1]}).drop_duplicates(), directed=True)
    return Case(graph, everyday("cycles").Cycles(), lambda id: {"cycles": 0}, "cycles")


def cores():
    return Case(load(random_edges(VERTICES, 5)), everyday("kcore").Cores(), lambda id: {"core": 0}, "core")


def semi_clusters():
    program = everyday("semi_clustering").SemiClustering(iterations=2)
    return Case(load(random_edges(VERTICES, 2)), program, lambda id: {"clusters": []}, "clusters")


def epidemic():
    sir = everyday("sir")
    fields = {"state": sir.Health.SUSCEPTIBLE, "day": None}
    return Case(load(random_edges(VERTICES, 5)), sir.SIR(seeds={0}, beta=1.0), lambda id: fields, "day")


def pointer_jumping():
    return Case(
        load(random_edges(VERTICES // 5, 2)), everyday("shiloach_vishkin").SV(), lambda id: {"parent": id}, "parent"
    )


def tainted():
    program = everyday("taint").Taint(source=0, since=datetime(1970, 1, 1))
    return Case(load(payments(), directed=True), program, lambda id: {"tainted_at": None}, "tainted_at")


WITH_CONTAINERS = (ownership, similar, cycles, cores, semi_clusters)
WITH_SMALL_MESSAGES = (epidemic, pointer_jumping, tainted)


def against_a_plain_loop(make_case, target):
    """Times a program compiled, and interpreted, against the simplest loop in plain Python."""
    graph, program, fields, field = make_case()
    plain = PlainGraph(graph)
    graph.run(program)
    (compiled, result), (interpreted, same), (by_hand, vertices) = race(
        lambda: graph.run(program),
        lambda: graph.run(program, compile=False),
        lambda: plain.run(program, fields),
        rounds=3,
    )
    expected = {vertex.id: value for vertex in vertices if (value := getattr(vertex, field)) is not None}
    assert result.compiled and all(each.to_pandas()[field].dropna().to_dict() == expected for each in (result, same))
    name = type(program).__name__
    speedup(f"{name} compiled, against a hand-written Python loop", compiled, by_hand, target)
    slowdown(f"{name} interpreted, over that loop", interpreted, by_hand, 1)


def on_an_actors_cores():
    """Times interpreted runs on one actor with two threads, against one with a single thread."""
    edges = random_edges(VERTICES, 2)
    programs = {
        "colour": everyday("weisfeiler_lehman").ColourRefinement(),
        "similar": everyday("jaccard_topk").TopJaccard(),
        "clusters": everyday("semi_clustering").SemiClustering(iterations=2),
    }
    for field, program in programs.items():
        seconds, answers = [], []
        for threads in (2, 1, 2, 1):  # in turn, as the two actors would not fit two cores at once
            with load(edges, workers=1, threads=threads) as graph:
                [(taken, result)] = race(
                    lambda graph=graph, program=program: graph.run(program, compile=False), rounds=1
                )
                seconds.append(taken)
                answers.append(result.to_pandas()[field])
        assert answers[0].equals(answers[1])
        speedup(
            f"{type(program).__name__} interpreted on an actor, 2 threads against 1",
            min(seconds[::2]),
            min(seconds[1::2]),
            1.5,
        )


class Sends(vf.Pregel[vf.Vertex, vf.Array[float]]):
    def compute(self, vertex, messages):
        if self.superstep == 0:
            for edge in vertex.out_edges:
                edge.send(np.full(3, float(edge.neighbor)))
        vertex.vote_to_halt()


def bytes_per_array_message():
    load(random_edges(100, 5)).run(Sends())
    graph = load(random_edges(VERTICES, 10))
    before = resident_bytes()
    reset_peak()
    graph.run(Sends())
    return (memory("VmHWM") - before) / (2 * graph.num_edges)


def seconds_to_compile(name):
    """Returns the seconds of the slowest run that a program's own script makes, on its tiny graph."""
    run, seconds = vf.Graph.run, []

    def timed(*arguments, **options):
        began = time.perf_counter()
        result = run(*arguments, **options)
        seconds.append(time.perf_counter() - began)
        return result

    vf.Graph.run = timed
    with warnings.catch_warnings(action="ignore"), redirect_stdout(StringIO()):
        run_path(str(FOLDER / f"{name}.py"), run_name="__main__")
    return max(seconds)


def compile_times():
    """Reports the slowest first run, with a cache that has only the engine's own loops."""
    with tempfile.TemporaryDirectory() as cache:
        names = ["route", *(path.stem for path in sorted(FOLDER.glob("*.py")) if path.stem != "route")]
        seconds = {name: in_new_process(seconds_to_compile, name, VERTEXFLOW_CACHE=cache) for name in names}
    slowest = max(seconds, key=seconds.get)
    detail = f"{slowest}; the median is {np.median(list(seconds.values())):.2g} s"
    report(f"seconds for the slowest first run of {len(seconds)} programs", seconds[slowest], detail, most=10)


def suite():
    if not FOLDER.is_dir():
        print("skipped: needs ../shared/everyday, which is not part of the repository")
        return
    against_plain_numbers()
    for case in (*WITH_CONTAINERS, *WITH_SMALL_MESSAGES):
        against_a_plain_loop(case, target=5 if case in WITH_CONTAINERS else None)
    on_an_actors_cores()
    report("bytes at the peak for each array message of 24 bytes", in_new_process(bytes_per_array_message))
    compile_times()


SUITES = {"everyday": suite}
