"""Timing and reporting. Each figure is a ratio between things timed in turn, as machines drift."""

import functools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

import vertexflow as vf

CORES = 2
misses: list[str] = []


def race(*contestants: Callable[[], Any], rounds: int = 5) -> list[tuple[float, Any]]:
    """The median seconds and the last result of each, called in turn."""
    seconds: list[list[float]] = [[] for _ in contestants]
    results: list[Any] = [None] * len(contestants)
    for _ in range(rounds):
        for number, contestant in enumerate(contestants):
            results[number] = None
            began = time.perf_counter()
            results[number] = contestant()
            seconds[number].append(time.perf_counter() - began)
    return list(zip(map(statistics.median, seconds), results, strict=True))


def report(what: str, figure: float, detail: str = "", least: float | None = None, most: float | None = None) -> None:
    met = (least is None or figure >= least) and (most is None or figure <= most)
    target = f">= {least:g}" if least is not None else f"<= {most:g}" if most is not None else ""
    print(f"{what:<66} {figure:>8.3g} {target:<9} {'' if met else 'MISSED':<7} {detail}", flush=True)
    if not met:
        misses.append(what)


def speedup(what: str, ours: float, theirs: float, least: float | None = None) -> None:
    report(what, theirs / ours, f"{ours:.3g} s against {theirs:.3g} s", least=least)


def slowdown(what: str, ours: float, other: float, most: float | None = None) -> None:
    report(what, ours / other, f"{ours:.3g} s against {other:.3g} s", most=most)


@functools.cache
def scratch() -> Path:
    """A folder that lasts as long as the process."""
    scratch.folder = tempfile.TemporaryDirectory(prefix="vertexflow-bench-")
    return Path(scratch.folder.name)


def public_graph(name: str) -> Path | None:
    path = Path(__file__).resolve().parents[2] / "shared" / "data" / "real" / name
    if not path.exists():
        print(f"skipped: needs {name} in ../shared/data, which is not part of the repository")
    return path if path.exists() else None


@functools.lru_cache(maxsize=2)
def rmat(scale: int) -> pd.DataFrame:
    return vf.datasets.rmat_edges(scale)


@functools.cache
def rmat_file(scale: int, suffix: str) -> Path:
    import pyarrow as pa
    import pyarrow.csv

    path = scratch() / f"rmat{scale}{suffix}"
    if suffix == ".parquet":
        rmat(scale).to_parquet(path)
    else:
        options = pyarrow.csv.WriteOptions(include_header=False, delimiter=" ")
        pyarrow.csv.write_csv(pa.Table.from_pandas(rmat(scale)), path, options)
    return path


def in_new_process(function: Callable[..., Any], *arguments: Any, **environment: str) -> Any:
    """The result of a function of plain values, for what a used process would hide: memory and compilation."""
    code = f"from {function.__module__} import {function.__name__} as f; print(repr(f(*{arguments!r})))"
    output = subprocess.check_output([sys.executable, "-c", code], env=os.environ | environment, text=True)
    return eval(output.splitlines()[-1])


def memory(field: str) -> int:
    """Bytes of this process: VmRSS now, or VmHWM since `reset_peak`."""
    return 1024 * int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0])


def reset_peak() -> None:
    Path("/proc/self/clear_refs").write_text("5")
