"""Times and reports for all suites. Things that are compared are timed in turn, because a machine's speed drifts."""

import functools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import pandas as pd

import vertexflow as vf

T = TypeVar("T")

CORES = 2  # that every library may use, so that figures from larger machines compare
misses: list[str] = []  # the figures that have missed their targets so far


def race(*contestants: Callable[[], object], rounds: int = 5) -> list[tuple[float, object]]:
    """Calls the contestants in turn, `rounds` times. Returns the median seconds and the last result of each."""
    seconds: list[list[float]] = [[] for _ in contestants]
    results: list[object] = [None] * len(contestants)
    for _ in range(rounds):
        for number, contestant in enumerate(contestants):
            results[number] = None  # frees the last result before the clock starts
            began = time.perf_counter()
            results[number] = contestant()
            seconds[number].append(time.perf_counter() - began)
    return list(zip(map(statistics.median, seconds), results, strict=True))


def report(what: str, figure: float, detail: str = "", least: float | None = None, most: float | None = None) -> None:
    """Prints a figure beside its target, which is `least` or `most`, and records it if it misses."""
    met = (least is None or figure >= least) and (most is None or figure <= most)
    target = f">= {least:g}" if least is not None else f"<= {most:g}" if most is not None else ""
    print(f"{what:<66} {figure:>8.3g} {target:<9} {'' if met else 'MISSED':<7} {detail}", flush=True)
    if not met:
        misses.append(what)


def speedup(what: str, ours: float, theirs: float, least: float | None = None) -> None:
    """Reports how many times faster our seconds are than theirs."""
    report(what, theirs / ours, f"{ours:.3g} s against {theirs:.3g} s", least=least)


def slowdown(what: str, ours: float, other: float, most: float | None = None) -> None:
    """Reports our seconds as a multiple of the other's."""
    report(what, ours / other, f"{ours:.3g} s against {other:.3g} s", most=most)


@functools.cache
def scratch() -> Path:
    """Returns a temporary folder that lasts as long as the process."""
    scratch.folder = tempfile.TemporaryDirectory(prefix="vertexflow-bench-")
    return Path(scratch.folder.name)


def public_graph(name: str) -> Path | None:
    """Returns the path of a public graph. If it is absent, says that the suite is skipped and returns None."""
    path = Path(__file__).resolve().parents[2] / "shared" / "data" / "real" / name
    if not path.exists():
        print(f"skipped: needs {name} in ../shared/data, which is not part of the repository")
    return path if path.exists() else None


@functools.lru_cache(maxsize=2)
def rmat(scale: int) -> pd.DataFrame:
    return vf.datasets.rmat_edges(scale)


@functools.cache
def rmat_file(scale: int, suffix: str) -> Path:
    """Writes R-MAT once, as Parquet or else as text with spaces, and returns the file's path."""
    import pyarrow as pa
    import pyarrow.csv

    path = scratch() / f"rmat{scale}{suffix}"
    if suffix == ".parquet":
        rmat(scale).to_parquet(path)
    else:
        options = pyarrow.csv.WriteOptions(include_header=False, delimiter=" ")
        pyarrow.csv.write_csv(pa.Table.from_pandas(rmat(scale)), path, options)
    return path


def in_new_process(function: Callable[..., T], *arguments: object, **environment: str) -> T:
    """Calls a function in a fresh process, which has no memory or compiled code left over, and returns its result.

    The arguments and the result travel as their `repr`, so they must be plain values.
    """
    code = f"from {function.__module__} import {function.__name__} as f; print(repr(f(*{arguments!r})))"
    output = subprocess.check_output([sys.executable, "-c", code], env=os.environ | environment, text=True)
    return eval(output.splitlines()[-1])


def memory(field: str) -> int:
    """Returns this process's bytes: those held now for "VmRSS", or the peak since `reset_peak` for "VmHWM"."""
    return 1024 * int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0])


def reset_peak() -> None:
    Path("/proc/self/clear_refs").write_text("5")
