import os
import pty
import sys
import time

import pytest

import vertexflow as vf
from vertexflow.display import progress
from vertexflow.display.progress import Progress, reading_status, superstep_status
from vertexflow.model.stats import SuperstepStats


def test_it_is_silent_when_off_or_not_on_a_terminal(capsys, monkeypatch):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    for enabled in (False, None):
        with Progress("PageRank", enabled):
            pass
    assert capsys.readouterr() == ("", "")


def test_it_shows_on_a_terminal_while_the_caller_is_busy(monkeypatch):
    screen, device = pty.openpty()
    with open(device, "w") as terminal, monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", terminal)
        with Progress("PageRank", None):
            assert os.read(screen, 100).startswith(b"\rPageRank: starting, ")
    os.close(screen)


def test_it_keeps_to_one_line_and_wipes_itself(capsys, monkeypatch):
    monkeypatch.setattr(progress, "REFRESH_SECONDS", 1000)
    monkeypatch.setenv("COLUMNS", "61")
    line = Progress("PageRank", True)
    line.status = lambda: superstep_status(SuperstepStats(0, 1234, 56789, 0.1, 0, 0), seconds_left=90)
    with line:
        pass
    drawn = "PageRank: superstep 0, 1,234 active, 56,789 messages, 1.5 min left"[:60]
    assert capsys.readouterr() == ("", f"\r{drawn}\r{' ' * 60}\r")


@pytest.mark.parametrize("name", ["edges.csv", "edges.csv.gz", "edges.parquet"])
def test_a_load_shows_the_bytes_that_it_has_read(name, here_and_on_actors, tmp_path, capsys, monkeypatch):
    class Slow(vf.Partitioner):
        def place_vertices(self, graph):
            time.sleep(1)
            return [0] * 90_000

    edges, path = vf.datasets.grid_edges(300), tmp_path / name
    edges.to_parquet(path) if path.suffix == ".parquet" else edges.to_csv(path, index=False)
    monkeypatch.setenv("COLUMNS", "100")
    vf.read(path, progress=True, **here_and_on_actors | {"partitioner": Slow()}).close()
    *_, last, _, _ = capsys.readouterr().err.split("\r")
    size = (len(edges.to_csv(index=False)) if path.suffix == ".gz" else path.stat().st_size) / 1e6
    assert last.startswith(f"Loading: {size:.1f} MB read" + ("," if path.suffix == ".gz" else f" of {size:.1f},"))


def test_an_input_that_is_read_twice_has_no_total():
    assert reading_status(3 * 10**6, 2 * 10**6) == "3.0 MB read"
