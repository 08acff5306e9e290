import pytest

from tests.layouts import options_of

here_and_on_two = pytest.fixture(options_of, params=["2-threads", "2-workers"], name="here_and_on_two")
here_and_slowly_on_two = pytest.fixture(
    options_of, params=["2-threads", pytest.param("2-workers", marks=pytest.mark.chaos)], name="here_and_slowly_on_two"
)


def pytest_collection_modifyitems(items):
    """The engine's own tests keep actors in `make test`, and Graphalytics does for the library."""
    for item in items:
        if item.path.parent.name == "programs" and "3-workers" in item.name and "graphalytics" not in item.path.name:
            item.add_marker(pytest.mark.slow)
