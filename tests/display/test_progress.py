import os
import pty
import sys

from vertexflow.display import progress
from vertexflow.display.progress import Progress
from vertexflow.model.stats import SuperstepStats


def stats(superstep):
    return SuperstepStats(superstep, 1234, 56789, 0.1, 0, 0)


def test_it_is_silent_when_off_or_not_on_a_terminal(capsys):
    for enabled in (False, None):
        with Progress("PageRank", enabled) as line:
            line.update(stats(0))
    assert capsys.readouterr() == ("", "")


def test_it_shows_on_a_terminal(monkeypatch):
    screen, device = pty.openpty()
    with open(device, "w") as terminal, monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", terminal)
        with Progress("PageRank", None):
            assert os.read(screen, 100) == b"\rPageRank: starting"
    os.close(screen)


def test_it_keeps_to_one_line_is_throttled_and_wipes_itself(capsys, monkeypatch):
    monkeypatch.setattr(progress, "REFRESH_SECONDS", 1000)
    monkeypatch.setenv("COLUMNS", "100")
    with Progress("PageRank", True) as line:
        for superstep in range(100):
            line.update(stats(superstep), seconds_left=90)
    output, errors = capsys.readouterr()
    _, _, drawn, wiped, rest = errors.split("\r")
    assert drawn.startswith("PageRank: superstep 0, 1,234 active, 56,789 messages")
    assert drawn.endswith("1.5 min left")
    assert (wiped, rest, output) == (" " * len(drawn), "", "")
