"""Runs the named suites, or all of them. A wrong answer stops the run, and missed targets are listed at the end."""

import importlib
import os
import pkgutil
import sys

import benchmarks
from benchmarks import measure

os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: measure.CORES])
suites = {}
for module in pkgutil.iter_modules(benchmarks.__path__):
    if module.name not in ("__main__", "peers"):
        suites |= getattr(importlib.import_module(f"benchmarks.{module.name}"), "SUITES", {})
if unknown := set(sys.argv[1:]) - set(suites):
    sys.exit(f"no suite {', '.join(unknown)}; there are: {', '.join(suites)}")
for name in sys.argv[1:] or suites:
    print(f"\n{name}", flush=True)
    suites[name]()
print(f"\nTargets missed: {'; '.join(measure.misses) or 'none'}")
