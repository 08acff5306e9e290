import pytest

from tests.layouts import LAYOUTS


@pytest.fixture(params=["2-threads", "2-workers"])
def here_and_on_two(request):
    if LAYOUTS[request.param]["workers"]:
        request.getfixturevalue("warm")
    return LAYOUTS[request.param]
