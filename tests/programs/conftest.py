import pytest

from tests.layouts import options_of

here_and_on_two = pytest.fixture(options_of, params=["2-threads", "2-workers"], name="here_and_on_two")
here_and_slowly_on_two = pytest.fixture(
    options_of, params=["2-threads", pytest.param("2-workers", marks=pytest.mark.chaos)], name="here_and_slowly_on_two"
)
