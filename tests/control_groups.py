"""Real control groups, for tests of limits on cores and memory."""

import uuid
from pathlib import Path

import pytest


@pytest.fixture
def nested_groups():
    """Makes a group of cgroup v1 below this process's own and another below that, and removes them afterwards."""
    made = []

    def make(controller):
        lines = [line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()]
        own = [path for _, controllers, path in lines if controller in controllers.split(",")]
        if not own:
            pytest.skip(f"the {controller} controller is not one of cgroup v1 here")
        outer = Path(f"/sys/fs/cgroup/{controller}{own[0]}", f"vertexflow-test-{uuid.uuid4().hex}")
        for group in outer, outer / "inner":
            try:
                group.mkdir()
            except OSError as error:
                pytest.skip(f"cannot make a control group: {error}")
            made.append(group)
        return {"parent": outer, "own": outer / "inner"}

    yield make
    for group in reversed(made):
        group.rmdir()
