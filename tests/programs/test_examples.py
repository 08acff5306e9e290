"""The example in each library function's docstring runs."""

import doctest
import inspect

import pytest

from vertexflow import programs

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("name", programs.__all__)
def test_the_example_runs(name):
    function = getattr(programs, name)
    (example,) = doctest.DocTestFinder(recurse=False).find(function, globs=dict(vars(inspect.getmodule(function))))
    outcome = doctest.DocTestRunner().run(example)
    assert outcome.attempted and not outcome.failed
