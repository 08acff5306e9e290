"""Measures what GAS, async execution and the checks on arithmetic cost."""

import inspect

import numpy as np

import vertexflow as vf
from benchmarks import textbook
from benchmarks.measure import race, report, rmat, slowdown
from benchmarks.pregel import answer, load_in_process
from benchmarks.textbook import GasPageRank, GasShortestPaths, PageRank
from vertexflow.compiler.dialects import engine_code


def gas():
    """Times GAS against Pregel on PageRank, and async against sync on the grid's shortest paths."""
    graph = load_in_process(rmat(20))
    graph.run(GasPageRank(iterations=1)), graph.run(PageRank(iterations=1))
    (ours, result), (pregel, expected) = race(lambda: graph.run(GasPageRank()), lambda: graph.run(PageRank()), rounds=9)
    np.testing.assert_allclose(answer(result), answer(expected), rtol=1e-9)
    slowdown("GAS PageRank over the Pregel one", ours, pregel, 1.3)

    with vf.datasets.grid(1000, workers=2, threads=1, partitioner="chunk") as grid:
        program = GasShortestPaths(source=0)
        grid.run(program, mode="async")
        (async_seconds, result), (sync_seconds, expected) = race(
            lambda: grid.run(program, mode="async"), lambda: grid.run(program), rounds=3
        )
        np.testing.assert_array_equal(answer(result), answer(expected))
    slowdown("async shortest paths on the grid over sync", async_seconds, sync_seconds, 1 / 3)
    report(
        "its barriers over sync's",
        result.supersteps / expected.supersteps,
        f"{result.supersteps} against {expected.supersteps}",
        most=0.1,
    )


def checks():
    """Times PageRank against a copy that is marked as the engine's code, and so is compiled without the checks."""
    source = inspect.getsource(PageRank).replace("PageRank", "Unchecked")
    scope = dict(vars(textbook))
    exec(source, scope)
    graph, unchecked = load_in_process(rmat(20)), engine_code(scope["Unchecked"])
    graph.run(unchecked(iterations=1)), graph.run(PageRank(iterations=1))
    (ours, result), (bare, expected) = race(lambda: graph.run(PageRank()), lambda: graph.run(unchecked()), rounds=31)
    np.testing.assert_array_equal(answer(result), answer(expected))
    slowdown("PageRank with checked arithmetic over without", ours, bare, 1.05)


SUITES = {"gas": gas, "checks": checks}
