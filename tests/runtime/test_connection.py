"""The private Ray belongs to a whole process, so each test runs a driver of its own."""

import ipaddress
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import textwrap
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from vertexflow.runtime.ray.head import SWITCHES

pytestmark = pytest.mark.slow


@pytest.fixture
def driver(tmp_path):
    """Starts a script in an environment without any of Ray's switches."""
    started = []

    def start(script, **variables):
        environment = {k: v for k, v in os.environ.items() if not k.startswith("RAY_") or k == "RAY_TMPDIR"}
        imports = "import os, sys\nfrom vertexflow.runtime.cluster import start_cluster\n"
        imports += "from vertexflow.runtime.resident import Resident\n"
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
        cluster.resize(1)
        try:
            cluster.run(lambda worker: os._exit(1))
        except ClusterError:
            assert cluster.run(lambda worker: worker.count) == [1]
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


def test_the_private_ray_gives_way_to_a_cluster_that_the_user_names(driver, ray_cluster):
    script = f"""
        import warnings
        import ray
        from ray import init
        import vertexflow as vf
        from vertexflow.engine.worker import Round

        def is_on_the_cluster():
            return ray.get_runtime_context().gcs_address == "{ray_cluster.address}"

        warnings.simplefilter("ignore", vf.RecoveryWarning)
        graph = vf.from_edges([(1, 2), (2, 3)], workers=1)
        cluster, [pid] = graph._handle.cluster, graph.layout.pid
        init(ignore_reinit_error=True)
        assert cluster.run(lambda worker: os.getpid()) == [pid]

        def one_round(worker):
            yield Round(None, "report")

        def name_the_cluster(reports):
            try:
                init("{ray_cluster.address}", ignore_reinit_error=True)
            except vf.ClusterError as error:
                print(error)

        cluster.run(one_round, barrier=name_the_cluster)
        assert not is_on_the_cluster()

        os.environ["HOME"] = "{Path.home()}"  # which has the cluster's token
        init("{ray_cluster.address}", ignore_reinit_error=True, log_to_driver=False)
        assert is_on_the_cluster() and len(graph.edges()) == 2
        assert start_cluster(None, 1).size == 2

        ray.shutdown()
        assert len(graph.edges()) == 2 and not is_on_the_cluster()
        os.environ["RAY_ADDRESS"] = "{ray_cluster.address}"
        graph.resize(2)
        assert is_on_the_cluster() and len(graph.edges()) == 2
        print("moved")
    """
    output, errors = driver(script, **SWITCHES).communicate()
    assert "while a graph is at work on it" in output and "moved" in output.splitlines(), errors


def test_a_shutdown_waits_for_the_closing_of_a_dropped_graph(driver, ray_cluster):
    script = """
        import threading
        import ray

        cluster = start_cluster(1, 1)
        killing, shut_down, killed = (threading.Event() for _ in range(3))

        def late_kill(actor):
            killing.set()
            shut_down.wait(2)
            print("connected" if ray.is_initialized() else "disconnected")
            killed.set()

        ray.kill = late_kill
        del cluster
        killing.wait()
        ray.shutdown()
        shut_down.set()
        killed.wait()
    """
    output, errors = driver(script, HOME=str(Path.home()), RAY_ADDRESS=ray_cluster.address, **SWITCHES).communicate()
    assert "connected" in output.splitlines(), errors


def test_workers_of_the_private_ray_follow_the_drivers_environment_without_a_home(driver, tmp_path):
    (tmp_path / "file").touch()
    (tmp_path / "later").mkdir()
    (tmp_path / "later/added.py").write_text("VALUE = 7")
    script = """
        import pathlib, ray
        names = "AWS_ACCESS_KEY_ID", "AZURE_CLIENT_SECRET", "GOOGLE_APPLICATION_CREDENTIALS"

        def check(cluster):
            assert cluster.call(0, lambda worker: list(map(os.getenv, names))) == list(map(os.getenv, names))

        earlier = start_cluster(1, 1)
        os.environ |= {"AWS_ACCESS_KEY_ID": "changed", "AZURE_CLIENT_SECRET": "a-later-secret"}
        del os.environ["GOOGLE_APPLICATION_CREDENTIALS"]
        check(earlier)
        check(start_cluster(1, 1))
        os.environ["AWS_ACCESS_KEY_ID"] = "first"
        check(earlier)

        sys.path.append(os.path.abspath("later"))
        print(earlier.call(0, lambda worker: __import__("added").VALUE))
        logs = pathlib.Path(ray._private.worker._global_node.get_logs_dir_path()).rglob("*.*")
        print([log for log in logs if log.is_file() and b"a-later-secret" in log.read_bytes()])
    """
    first = {"AWS_ACCESS_KEY_ID": "first", "GOOGLE_APPLICATION_CREDENTIALS": "key.json"}
    assert driver(script, HOME=str(tmp_path / "file/absent"), **first).communicate() == ("7\n[]\n", "")


@pytest.mark.chaos
def test_with_tls_only_ray_carries_data_between_nodes(driver, tmp_path):
    key, certificate = str(tmp_path / "key.pem"), str(tmp_path / "certificate.pem")
    request = (
        "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=ray -addext subjectAltName=IP:127.0.0.1,DNS:localhost"
    )
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    script = """
        from vertexflow.runtime.ray.head import keep_ray_private
        keep_ray_private()
        import ray
        from ray.cluster_utils import Cluster
        from vertexflow.engine.worker import all_gather

        nodes = Cluster()
        for zone in "ab":
            nodes.add_node(num_cpus=2, labels={"zone": zone}, object_store_memory=2**28, no_monitor=True)
        ray.init(nodes.address, log_to_driver=False)
        for labels in ({}, {"zone": "a"}):
            cluster = start_cluster(2, 1, labels=labels)
            print(cluster._crew.way.name, cluster.run(lambda worker: all_gather(worker, worker.index)))
        ray.shutdown()
        nodes.shutdown()
    """
    files = {"RAY_TLS_SERVER_KEY": key, "RAY_TLS_SERVER_CERT": certificate, "RAY_TLS_CA_CERT": certificate}
    output, errors = driver(script, RAY_USE_TLS="1", **files).communicate()
    assert output.splitlines()[-2:] == ["RAY [(0, 1), (0, 1)]", "UNIX_SOCKETS [(0, 1), (0, 1)]"], errors


def test_a_dead_ray_address_is_an_error(driver):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        _, errors = driver("start_cluster(None, 1)", RAY_ADDRESS=address).communicate()
    assert f"ClusterError: cannot join the Ray cluster at RAY_ADDRESS={address}" in errors


@pytest.fixture
def autoscaling_ray(driver, tmp_path):
    """Ray's own autoscaler, with its provider of local nodes: a head without CPUs, and up to two more."""
    from ray.autoscaler._private.fake_multi_node.node_provider import FAKE_HEAD_NODE_ID

    try:
        socket.create_server(("127.0.0.1", 6379)).close()
    except OSError:
        pytest.skip("the provider's nodes need Ray's default port, 6379, which is taken")
    config = {
        "cluster_name": "local",
        "max_workers": 2,
        "idle_timeout_minutes": 5,
        "provider": {
            "type": "external",  # as "fake_multinode" it needs a file that Ray's wheel lacks
            "module": "ray.autoscaler._private.fake_multi_node.node_provider.FakeMultiNodeProvider",
            "head_node_id": FAKE_HEAD_NODE_ID,
            "launch_multiple": True,
            "use_node_id_as_ip": True,
            "disable_node_updaters": True,
            "disable_launch_config_check": True,
        },
        "head_node_type": "ray.head.default",
        "available_node_types": {
            "ray.head.default": {"resources": {"CPU": 0}, "node_config": {}, "max_workers": 0},
            "small": {"resources": {"CPU": 1}, "node_config": {}, "min_workers": 0, "max_workers": 2},
        },
        "auth": {},
        "file_mounts": {},
        "cluster_synced_files": [],
    }
    stages = ("initialization", "setup", "head_setup", "worker_setup", "head_start_ray", "worker_start_ray")
    config |= {f"{stage}_commands": [] for stage in stages}
    (tmp_path / ".ray").mkdir()
    (tmp_path / ".ray/auth_token").write_text("0123456789abcdef")  # in the home of the head and the driver
    (tmp_path / "cluster.json").write_text(json.dumps(config))
    with tempfile.TemporaryDirectory() as folder:  # short, as Ray puts sockets in it
        head = driver(
            f"""
            from vertexflow.runtime.ray.head import keep_ray_private
            keep_ray_private()
            from ray.scripts.scripts import start
            options = "--head --num-cpus=0 --autoscaling-config=cluster.json --temp-dir={folder}"
            start.main(options.split(), standalone_mode=False)
            print("started", flush=True)
            sys.stdin.read()
            """,
            RAY_FAKE_CLUSTER="1",
            RAY_enable_autoscaler_v2="1",
            RAY_CLOUD_INSTANCE_ID=FAKE_HEAD_NODE_ID,
            RAY_NODE_TYPE_NAME="ray.head.default",
            RAY_OVERRIDE_NODE_ID_FOR_TESTING=FAKE_HEAD_NODE_ID,
        )
        try:
            assert "started\n" in head.stdout, head.stderr.read()
            yield "127.0.0.1:6379"
        finally:
            for process in psutil.Process(head.pid).children(recursive=True):
                with suppress(psutil.NoSuchProcess):
                    process.kill()


@pytest.mark.chaos
@pytest.mark.parametrize("client", [None, "ray://127.0.0.1:10001"])
def test_an_autoscaler_adds_nodes_up_to_its_limit(driver, autoscaling_ray, client):
    script = "print(start_cluster(2, 1).size, flush=True); start_cluster(3, 1)"
    output, errors = driver(script, RAY_ADDRESS=client or autoscaling_ray, **SWITCHES).communicate()
    assert "2" in output.splitlines(), errors
    assert "cannot place 3 workers: the Ray cluster has room for 2" in errors
