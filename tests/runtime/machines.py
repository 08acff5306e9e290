"""Machines for the tests of clusters, each with its own address, processes, home and temporary files."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil
import pytest

from benchmarks.network import Namespace, add_bridge, ip, plug_in, within

HEAD_NAME = "head.example"
ADDRESSES = {"head": "10.77.0.1", "node": "10.77.0.2", "laptop": "10.77.0.3"}
COMMAND_SECONDS = 280  # just within pytest's own limit, which would not show the command's output
# Ray's head would post its usage, and the AWS SDK would ask a metadata server for a region.
NO_CALLS_OUT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9",
    "AWS_EC2_METADATA_DISABLED": "true",
}


class Machine:
    """Runs shell commands in a namespace of its own. Its `home` lies at the same path as every other machine's."""

    def __init__(self, namespace: Namespace, home: Path, programs: Path) -> None:
        self.namespace, self.home = namespace, home
        self.files = Path(f"/proc/{namespace.pid}/root{home}")  # its home, as this process reaches it
        path = os.pathsep.join([str(programs), os.environ["PATH"]])
        self.variables = {"PATH": path, "HOME": str(home), "RAY_TMPDIR": str(home / "tmp"), **NO_CALLS_OUT}

    def run(self, commands: str, folder: str = ".", **variables: str) -> str:
        """Runs commands in a folder of the home, and returns all that they print. They must succeed."""
        shell = [*self.namespace.within, "bash", "-ec", f"cd {self.home / folder}\n{commands}"]
        with tempfile.TemporaryFile("w+") as output:  # a daemon would keep a pipe open
            try:
                streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
                status = subprocess.call(shell, env=self.variables | variables, timeout=COMMAND_SECONDS, **streams)
            except subprocess.TimeoutExpired:
                status = None
            output.seek(0)
            printed = output.read()
        assert status == 0, f"{commands}\nended with {status}:\n{printed}"
        return printed

    def write(self, files: dict[str, str]) -> None:
        """Writes texts to these paths in the home."""
        for name, text in files.items():
            (self.files / name).parent.mkdir(parents=True, exist_ok=True)
            (self.files / name).write_text(text)


def skip_unless_cut_off() -> None:
    """Skips the test unless it may make namespaces, and runs where no packet can leave the machine."""
    if sys.platform != "linux" or os.geteuid() != 0:
        pytest.skip("making network namespaces needs root on Linux")
    if missing := [tool for tool in ("ip", "nsenter", "unshare") if not shutil.which(tool)]:
        pytest.skip(f"needs {' and '.join(missing)} on the PATH")
    if [name for name in psutil.net_if_addrs() if name != "lo" and psutil.net_if_stats()[name].isup]:
        pytest.skip("starts Ray with its defaults, so it runs only in a network namespace that has just loopback")


@contextmanager
def network_of(*names: str, programs: Path = Path(sys.executable).parent) -> Iterator[list[Machine]]:
    """Starts the machines of these names, with the folder `programs` first on their PATH, and then ends them."""
    skip_unless_cut_off()
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory()))  # short, as Ray puts sockets in it
        bridge = Namespace()
        stack.callback(bridge.close)
        add_bridge(bridge.pid)
        machines = []
        for name in names:
            namespace = Namespace(sealed=True)
            stack.callback(namespace.close)
            plug_in(namespace, ADDRESSES[name], bridge.pid)
            ip("route add default dev wire", within(namespace.pid))  # Ray takes the address of the default route
            machines.append(machine := Machine(namespace, home, programs))
            _furnish(machine)
        yield machines


def _furnish(machine: Machine) -> None:
    """Gives a machine an empty home, and the head's name in place of a name server."""
    machine.run(f"mount -t tmpfs home {machine.home}")
    hosts = f"127.0.0.1 localhost {socket.gethostname()}\n{ADDRESSES['head']} {HEAD_NAME}\n"
    # Ray's head asks cloud metadata addresses who it is, unless it finds the last of these files.
    machine.write({"hosts": hosts, "resolv.conf": "nameserver 127.0.0.1\n", "ray_bootstrap_config.yaml": "{}"})
    machine.run("mount --bind hosts /etc/hosts; mount --bind resolv.conf /etc/resolv.conf; mkdir tmp")
