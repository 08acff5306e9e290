import logging
import signal
from pathlib import Path

import pytest

from vertexflow.runtime.ray.head import keep_ray_private


@pytest.fixture(autouse=True)
def ctrl_c_raises():
    """A background shell ignores the signal."""
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, handler)


@pytest.fixture(scope="session")
def ray_cluster():
    """A Ray of two nodes on loopback, labelled zone=a and zone=b, with room for eight workers.

    Once it is up, `workers=None` means actors: pass `workers=0` to stay in process.
    """
    keep_ray_private()
    import ray
    from ray.cluster_utils import Cluster

    cluster = Cluster()
    for zone in "ab":
        cluster.add_node(num_cpus=4, labels={"zone": zone}, object_store_memory=2**29, no_monitor=True)
    ray.init(cluster.address, logging_level=logging.ERROR)
    yield cluster
    ray.shutdown()
    cluster.shutdown()


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real graphs and reference answers that lies beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the data sets in ../shared/data, which are not part of the repository")
    return folder
