"""What a mistake or an interrupt prints in a script."""

import os
import traceback

import pytest

import vertexflow as vf
from vertexflow import programs
from vertexflow.api import query


class Count(vf.Vertex):
    total: int = 0


class Misspelt(vf.Pregel[Count, int]):
    def compute(self, vertex, messages):
        vertex.totl += 1


class Dividing(vf.Pregel[Count, int]):
    def compute(self, vertex, messages):
        vertex.total = 1 // vertex.total


class Endless(vf.Pregel[Count, int]):
    def compute(self, vertex, messages):
        vertex.total += 1


MISTAKES = {
    "vertex.totl += 1": lambda graph: graph.run(Misspelt()),
    "vertex.total = 1 // vertex.total": lambda graph: graph.run(Dividing()),
    "99": lambda graph: programs.bfs(graph, 99),
    "damping": lambda graph: programs.pagerank(graph, damping=2),
    "No such file": lambda graph: vf.read("absent.csv"),
    "98": lambda graph: graph.neighbors(98),
}


def failure_of(action, *arguments):
    try:
        action(*arguments)
    except BaseException as error:
        return "".join(traceback.format_exception(error))
    pytest.fail("nothing was raised")


def has_our_frames(text):
    return os.path.dirname(vf.__file__) in text or os.path.dirname(programs.__file__) in text


def test_a_mistake_shows_the_users_frames_and_the_message(here_and_on_actors):
    graph = vf.from_edges([(1, 2)], **here_and_on_actors)
    for expected, mistake in MISTAKES.items():
        text = failure_of(mistake, graph)
        assert not has_our_frames(text) and "in <lambda>" in text and text.count("\n") < 12, text
        assert expected in text.split("vertexflow.errors.")[1]


def test_a_callback_keeps_its_frames_and_an_interrupt_names_the_superstep():
    graph = vf.from_edges([(1, 2)], workers=0)

    def interrupt(stats):
        if stats.superstep == 6:
            raise KeyboardInterrupt

    text = failure_of(lambda: graph.run(Endless(), on_superstep=lambda stats: os.path.getsize("absent")))
    assert not has_our_frames(text) and text.count("in <lambda>") == 2 and "in getsize" in text
    text = failure_of(lambda: graph.run(Endless(), on_superstep=interrupt))
    assert not has_our_frames(text) and text.endswith("KeyboardInterrupt: Endless was interrupted in superstep 7\n")


def test_all_frames_show_for_a_bug_of_ours_and_on_request(monkeypatch):
    graph = vf.from_edges([(1, 2)], workers=0)
    with monkeypatch.context() as patch:
        patch.setattr(query, "path", None)
        assert has_our_frames(failure_of(graph.path, 1, 2))
    monkeypatch.setenv("VERTEXFLOW_TRACEBACK", "full")
    assert has_our_frames(failure_of(graph.neighbors, 98))
