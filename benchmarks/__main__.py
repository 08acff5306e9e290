"""Runs the named suites, or all of them. A wrong answer stops its suite, and missed targets are listed after each.

Each suite has a process of its own, so that none is timed beside the graphs, the Ray or the Java of an earlier one.
"""

import importlib
import os
import pkgutil
import subprocess
import sys

import benchmarks
from benchmarks import measure

os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: measure.CORES])
suites = {}
for module in pkgutil.iter_modules(benchmarks.__path__):
    if module.name not in ("__main__", "peers"):
        suites |= getattr(importlib.import_module(f"benchmarks.{module.name}"), "SUITES", {})
names = sys.argv[1:] or list(suites)
if unknown := set(names) - set(suites):
    sys.exit(f"no suite {', '.join(unknown)}; there are: {', '.join(suites)}")
if len(names) == 1:
    print(f"\n{names[0]}", flush=True)
    suites[names[0]]()
    print(f"Targets missed: {'; '.join(measure.misses) or 'none'}")
elif failed := [name for name in names if subprocess.call([sys.executable, "-m", "benchmarks", name])]:
    sys.exit(f"\nSuites that failed: {', '.join(failed)}")
