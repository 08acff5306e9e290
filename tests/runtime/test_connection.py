"""The private Ray belongs to a whole process, so each test runs a driver of its own."""

import ipaddress
import os
import signal
import socket
import subprocess
import sys
import textwrap

import psutil
import pytest


@pytest.fixture
def driver(tmp_path):
    """Starts a script in an environment without any of Ray's switches."""
    started = []

    def start(script, **variables):
        environment = {k: v for k, v in os.environ.items() if not k.startswith("RAY_")}
        imports = "import os, sys\nfrom vertexflow.runtime.cluster import Resident, start_cluster\n"
        process = subprocess.Popen(
            [sys.executable, "-c", imports + textwrap.dedent(script)],
            env=environment | {"HOME": str(tmp_path)} | variables,
            cwd=tmp_path,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        started.append(process)
        return process

    yield start
    for process in started:
        with process:
            process.kill()


def survivors(processes):
    def alive(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    for _ in range(300):
        if not any(map(alive, processes)):
            break
        psutil.wait_procs(processes, timeout=0.1)
    return list(filter(alive, processes))


def test_the_default_stays_in_process_and_never_imports_ray(driver):
    script = "print(start_cluster(None, None).run(lambda w: os.getpid()) == [os.getpid()], 'ray' in sys.modules)"
    assert driver(script).communicate() == ("True False\n", "")


def test_the_private_ray_is_quiet_keeps_to_loopback_and_goes_with_the_driver(driver):
    process = driver("""
        from concurrent.futures import ThreadPoolExecutor
        import ray
        from vertexflow.errors import ClusterError

        environment = dict(os.environ)
        with ThreadPoolExecutor() as pool:  # Ray's processes must outlive the thread that started them
            cluster = pool.submit(start_cluster, 3, None).result()
        assert len(set(cluster.run(lambda worker: os.getpid()))) == 3
        assert dict(os.environ) == environment
        assert start_cluster(None, None).in_process
        try:
            start_cluster(10_000, None)
        except ClusterError as error:
            print(error, flush=True)
        sys.stdin.read()
    """)
    assert "this machine has room for" in process.stdout.readline()
    family = [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]
    addresses = set()
    for member in family:
        try:
            assert "dashboard.py" not in " ".join(member.cmdline())  # the one that calls out
            addresses |= {end.ip for c in member.net_connections() for end in (c.laddr, c.raddr) if end}
        except psutil.NoSuchProcess:
            pass
    assert addresses
    assert all(ipaddress.ip_address(ip.removeprefix("::ffff:")).is_loopback for ip in addresses), addresses
    assert process.communicate() == ("", "")
    assert process.returncode == 0
    assert survivors(family) == []


def test_a_killed_driver_leaves_no_process(driver):
    process = driver("""
        cluster = start_cluster(1, None)
        print("up", flush=True)
        cluster.run(lambda worker: __import__("time").sleep(1000))
    """)
    assert process.stdout.readline() == "up\n"
    family = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(signal.SIGKILL)
    assert len(family) >= 4
    assert survivors(family) == []


@pytest.mark.chaos
def test_a_graph_outlives_ray_shutdown(driver):
    output, errors = driver("""
        import ray
        cluster = start_cluster(1, None)
        resident = Resident(cluster, lambda key: cluster.run(lambda worker: worker.held.update({key: 7})))
        ray.shutdown()
        print(resident.use(lambda: cluster.run(lambda worker: list(worker.held.values()))))
        print(start_cluster(None, None).in_process)
    """).communicate()
    assert output == "[[7]]\nTrue\n"
    assert "RecoveryWarning" in errors


def test_ray_address_names_the_users_cluster(driver, ray_cluster):
    variables = {k: v for k, v in os.environ.items() if k.startswith("RAY_") or k == "HOME"}
    process = driver("print(start_cluster(None, 1).size)", **variables, RAY_ADDRESS=ray_cluster.address)
    assert process.communicate()[0] == "2\n"


def test_a_dead_ray_address_is_an_error(driver):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        _, errors = driver("start_cluster(None, 1)", RAY_ADDRESS=address).communicate()
    assert f"ClusterError: cannot join the Ray cluster at RAY_ADDRESS={address}" in errors
