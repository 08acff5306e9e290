"""The cores and the memory that a process takes itself to have, in real control groups and in ones made of files."""

import json
import os
import shutil
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has control groups")

MEGABYTE = 10**6
PERIOD = 100_000  # microseconds, of which a quota is a share
REPORT = """
import json, pyarrow
from vertexflow import system
from vertexflow.runtime.cluster import start_cluster
threads = start_cluster(workers=0, threads=None).threads
print(json.dumps({"threads": threads, "arrow": pyarrow.cpu_count(), "free": system.available_memory()}))
"""
needs_two_cores = pytest.mark.skipif(sys.platform != "linux" or len(os.sched_getaffinity(0)) < 2, reason="has one core")


def report(prefix, setup, code=REPORT):
    """Returns what the code prints, in a process that has first run these shell commands."""
    command = [*prefix, "sh", "-ec", f'{setup}; exec "$@"', "sh", sys.executable, "-c", code]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("OMP_")}
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def report_in(group, code=REPORT):
    return report([], f"echo $$ > {group}/cgroup.procs", code)


@needs_two_cores
@pytest.mark.parametrize(("limited", "cpus", "threads"), [("own", 1, 1), ("parent", 0.9, 1), ("parent", 1.5, 2)])
def test_a_cpu_quota_sets_the_threads(nested_groups, limited, cpus, threads):
    groups = nested_groups("cpu")
    (groups[limited] / "cpu.cfs_period_us").write_text(str(PERIOD))
    (groups[limited] / "cpu.cfs_quota_us").write_text(str(int(cpus * PERIOD)))
    found = report_in(groups["own"])
    assert found["threads"] == found["arrow"] == threads


@pytest.mark.parametrize("limited", ["own", "parent"])
def test_a_graph_over_the_memory_limit_is_refused_and_not_killed(nested_groups, limited):
    groups = nested_groups("memory")
    (groups[limited] / "memory.limit_in_bytes").write_text(str(700 * MEGABYTE))
    code = """
import itertools, json, vertexflow as vf
try:
    vf.from_edges(itertools.repeat(vf.datasets.grid_edges(700), 14), directed=False, workers=0, threads=1)
except vf.InputError as error:
    print(json.dumps(str(error)))
"""
    assert "does not fit in memory" in report_in(groups["own"], code)


def test_files_that_were_read_do_not_count_as_used(nested_groups, tmp_path):
    if "tmpfs" in subprocess.run(["stat", "-fc%T", tmp_path], capture_output=True, text=True).stdout:
        pytest.skip("temporary files lie in memory here")
    groups = nested_groups("memory")
    (groups["parent"] / "memory.limit_in_bytes").write_text(str(600 * MEGABYTE))
    file = tmp_path / "edges"
    fill = f"dd if=/dev/zero of={file} bs=1M count=300 conv=fsync; cat {file} {file} {file} > /dev/null"
    free = report([], f"echo $$ > {groups['own']}/cgroup.procs; {fill}")["free"]
    file.unlink()
    assert 350 * MEGABYTE < free < 600 * MEGABYTE


@needs_two_cores
@pytest.mark.parametrize("limited", ["pod", "pod/container"])
def test_the_limits_of_cgroup_v2(tmp_path, limited):
    """The process is shown these files in place of its own two in /proc, by mounts that only it sees."""
    unshare = ["unshare", "--mount"]
    if not shutil.which("unshare") or subprocess.run([*unshare, "true"], capture_output=True).returncode:
        pytest.skip("cannot make a mount namespace")
    root = tmp_path / "groups"
    (root / "pod/container").mkdir(parents=True)
    (root / "cgroup.controllers").write_text("cpu memory\n")
    for name in "pod", "pod/container":
        files = {
            "cgroup.controllers": "cpu memory",
            "cpu.max": f"{PERIOD if name == limited else 'max'} {PERIOD}",
            "cpu.stat": "usage_usec 1",
            "memory.max": 900 * MEGABYTE if name == limited else "max",
            "memory.current": 600 * MEGABYTE,
            "memory.stat": f"anon {100 * MEGABYTE}\ninactive_file {200 * MEGABYTE}\nactive_file {300 * MEGABYTE}",
        }
        for file, content in files.items():
            (root / name / file).write_text(f"{content}\n")
    (tmp_path / "cgroup").write_text("0::/pod/container\n")
    (tmp_path / "mountinfo").write_text(f"30 20 0:26 / {root} rw - cgroup2 cgroup2 rw\n")
    mounts = "; ".join(f"mount --bind {tmp_path / name} /proc/$$/{name}" for name in ("cgroup", "mountinfo"))
    assert report(unshare, mounts) == {"threads": 1, "arrow": 1, "free": 800 * MEGABYTE}
