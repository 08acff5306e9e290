"""The library's type for the options of `Graph.run` keeps up with that method."""

import inspect

from vertexflow.programs.run_options import RunOptions

import vertexflow as vf


def test_it_lists_every_option():
    assert set(RunOptions.__annotations__) == set(inspect.signature(vf.Graph.run).parameters) - {
        "self",
        "program",
        "start",
        "active",
    }
