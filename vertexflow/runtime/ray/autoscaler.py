"""Tells whether an autoscaler runs the user's cluster."""

import os

import psutil
import ray
from ray.exceptions import RayError

from vertexflow.runtime.ray import internals


def is_running() -> bool:
    """Tells whether something would add nodes to the cluster if it were asked."""
    return internals.scaling().has_instance_ids and not _head_only_watches()


def _head_only_watches() -> bool:
    """Tells whether the head runs Ray's monitor without a configuration, and so without a way to launch nodes.

    KubeRay leaves it so unless autoscaling is on. That monitor reports to Ray just as an autoscaler does.
    """

    # It is nested so that it travels by value, and its process need not import Vertexflow.
    def find_idle_monitor() -> bool:
        of_this_cluster = f"--gcs-address={ray.get_runtime_context().gcs_address}"
        commands = [process.info["cmdline"] or [] for process in psutil.process_iter(["cmdline"])]
        return any(
            of_this_cluster in words
            and "monitor.py" in map(os.path.basename, words)
            and not any(word.startswith("--autoscaling-config") for word in words)
            for words in commands
        )

    probe = ray.remote(num_cpus=0, resources=internals.ON_THE_HEAD, max_retries=0)(find_idle_monitor).remote()
    try:
        return bool(ray.get(probe, timeout=internals.TASK_SECONDS))
    except RayError:
        ray.cancel(probe)
        return False
