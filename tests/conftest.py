import logging
import signal
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import patch

import pytest

from vertexflow.display.progress import Progress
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
def start_by(ray_cluster):
    """Starts actors of one thread that talk in the `Way` of this name, as do any that replace them."""
    from vertexflow.runtime.cluster import Cluster
    from vertexflow.runtime.ray import ports

    class OneWay(Cluster):
        def __init__(self, way, workers):
            self.way = ports.Way[way]
            super().__init__(workers, 1, resources={}, labels={"zone": "a"} if way == "UNIX_SOCKETS" else {})

        def _start(self, *request, **options):
            with patch.object(ports, "way_to_try", lambda nodes: self.way) if self.way.name == "RAY" else nullcontext():
                crew = super()._start(*request, **options)
            assert crew.way is self.way
            return crew

    return OneWay


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real graphs and reference answers that lies beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the data sets in ../shared/data, which are not part of the repository")
    return folder


@pytest.fixture
def statuses(monkeypatch):
    """Collects each status that a run's progress line is given after a superstep, however seldom it is redrawn."""
    texts = []

    class Recorded(Progress):
        def __setattr__(self, name, value):
            if name == "status" and " active" in (text := value()):
                texts.append(text)
            super().__setattr__(name, value)

    monkeypatch.setattr("vertexflow.api.run.Progress", Recorded)
    return texts
