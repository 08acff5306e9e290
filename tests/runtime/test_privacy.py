"""The private Ray, on a machine that has an address and a default route, and so could be reached and could call out."""

import ipaddress
import json
import textwrap

import pytest

from tests.runtime.machines import NO_CALLS_OUT, network_of
from vertexflow.runtime.ray.private import HAS_TOKENS

pytestmark = pytest.mark.slow

SCRIPT = """
    import json, os, subprocess, sys
    import psutil
    import ray
    import vertexflow as vf

    with vf.from_edges([(1, 2), (2, 3)], workers=2) as graph:
        address = ray.get_runtime_context().gcs_address
        stranger = subprocess.run(
            [sys.executable, "-c", f"import ray; ray._raylet.GcsClient({address!r}).internal_kv_get(b'key', None)"],
            env=os.environ | dict(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN="another", RAY_py_gcs_connect_timeout_s="1"),
            capture_output=True,
            text=True,
        )
        print(json.dumps({
            "edges": graph.num_edges,
            "addresses": [end.ip for each in psutil.net_connections() for end in (each.laddr, each.raddr) if end],
            "packets": psutil.net_io_counters(pernic=True)["wire"].packets_sent,
            "commands": [" ".join(process.info["cmdline"] or []) for process in psutil.process_iter(["cmdline"])],
            "stranger": [stranger.returncode, stranger.stderr],
        }))
"""


def test_the_private_ray_needs_no_home_keeps_to_loopback_sends_nothing_and_wants_its_token():
    with network_of("laptop") as [laptop]:
        laptop.write({"script.py": textwrap.dedent(SCRIPT)})
        for name in NO_CALLS_OUT:  # it must do without them, and this network leads nowhere
            del laptop.variables[name]
        printed = laptop.run("mkdir home; mount -t tmpfs -o ro home home; HOME=$PWD/home python script.py")
    report = json.loads(printed)
    assert report["edges"] == 2 and report["packets"] == 0
    addresses = [ipaddress.ip_address(address.removeprefix("::ffff:")) for address in report["addresses"]]
    assert addresses and all(address.is_loopback for address in addresses), addresses
    assert not [command for command in report["commands"] if "dashboard.py" in command]
    status, errors = report["stranger"]
    assert (status != 0 and "token" in errors.lower()) == HAS_TOKENS, errors
