import io
import re
import signal
import subprocess
import sys
import textwrap

import networkx as nx
import pandas as pd
import pytest

from vertexflow import programs
from vertexflow.cli import main

PROGRAM = """
    import enum
    from datetime import date, datetime, timedelta
    from decimal import Decimal
    from typing import Literal, NamedTuple

    import vertexflow as vf
    from beside import SCALE

    class Value(vf.Vertex):
        value: float = 0.0

    class Mark(vf.Pregel[Value, float]):
        chosen: vf.Id
        seed: int = 1
        negate: bool = False

        def compute(self, vertex, messages):
            if vertex.id == self.chosen:
                vertex.value = SCALE / self.seed * (-1 if self.negate else 1)
            vertex.vote_to_halt()

    class Echo(Mark):
        others: list[vf.Id] | None = None
        shares: dict[vf.Id, float] | None = None
        side: Literal["in", "out"] = "in"

        def __post_init__(self):
            raise vf.ProgramError(repr((self.others, self.shares, self.side)))

    class Health(enum.Enum):
        WELL = 1
        ILL = 2

    class Patient(Value):
        health: Health = Health.WELL
        fees: dict[int, Decimal] | None = None

    class Contact(NamedTuple):
        one: vf.Id
        other: vf.Id

    class Trace(vf.Pregel[Patient, float]):
        health: Health = Health.WELL
        fee: Decimal = Decimal(0)
        contacts = vf.Table(Contact)

        def compute(self, vertex, messages):
            vertex.health, vertex.fees = self.health, {1: self.fee}
            for edge in vertex.out_edges:
                self.contacts.add(Contact(vertex.id, edge.neighbor))
            vertex.vote_to_halt()

    class Due(vf.Vertex):
        at: datetime

    class Deadline(vf.Pregel[Due, float]):
        since: datetime
        holidays: list[date]
        grace: timedelta = timedelta(0)

        def compute(self, vertex, messages):
            vertex.at = self.since + self.grace + timedelta(days=self.since.date() in self.holidays)
            vertex.vote_to_halt()

    class Endless(vf.Pregel[Value, float]):
        def compute(self, vertex, messages):
            if self.superstep == 1 and vertex.out_degree == 0:
                print("running", flush=True)
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "edges.csv").write_text("from,to,km\n007,7,2\n7,ann,3\n007,ann,9\n")
    (tmp_path / "my.py").write_text(textwrap.dedent(PROGRAM))
    (tmp_path / "beside.py").write_text("SCALE = 10")
    (tmp_path / "broken.py").write_text("x = 1\ny = x / 0\n")


@pytest.fixture
def run(capsys):
    def run(line, status=0):
        words = line.split()
        assert main(["run", *words, *([] if "--workers" in words else ["--workers", "0"])]) == status
        return capsys.readouterr()

    return run


def column(output):
    return pd.read_csv(io.StringIO(output), dtype={"id": str}, index_col="id").iloc[:, 0].to_dict()


def start(line):
    return subprocess.Popen(
        [sys.executable, "-m", "vertexflow", *line.split()],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background shell ignores it
    )


def test_pagerank_agrees_with_networkx(run):
    graph = nx.DiGraph([("007", "7"), ("7", "ann"), ("007", "ann")])
    expected = nx.pagerank(graph, alpha=0.7, personalization={"007": 2, "ann": 1}, tol=1e-12)
    output, errors = run("pagerank edges.csv --damping 0.7 --personalization 007=2 ann=1")
    assert column(output) == pytest.approx(expected, rel=1e-4)
    assert errors == ""


def test_input_options_are_apart_from_the_programs(run):
    line = "shortest_paths edges.csv --source-column to --target-column 0 --weight-column km --source ann"
    assert column(run(line).out) == {"ann": 0, "7": 3, "007": 5}
    assert column(run("bfs edges.csv --undirected --source 7").out) == {"007": 1, "7": 0, "ann": 1}


def test_top_prints_and_output_writes(run):
    assert list(column(run("pagerank edges.csv --top 2 -o all.parquet").out)) == ["ann", "7"]
    assert len(pd.read_parquet("all.parquet")) == 3
    assert list(column(run("pagerank edges.csv --top 1 --by score --ascending").out)) == ["007"]
    assert run("pagerank edges.csv -o all.csv").out == ""


@pytest.mark.parametrize("options", ["--no-compile", "--workers 2"])
def test_a_program_from_a_file_takes_its_parameters(run, ray_cluster, options):
    output, _ = run(f"my.py:Mark edges.csv --chosen 007 --program-seed 4 --negate {options}")
    assert column(output) == {"007": -2.5, "7": 0, "ann": 0}


def test_lists_mappings_and_choices(run, tmp_path):
    (tmp_path / "numbers.txt").write_text("1 2\n2 3\n")
    _, errors = run("my.py:Echo numbers.txt --chosen 1 --others 2 3 --shares 1=0.5 --side out", status=1)
    assert "([2, 3], {1: 0.5}, 'out')" in errors


@pytest.mark.parametrize("grace", ["36h", "P1DT12H", "1day12hours"])
def test_times_are_parameters(run, grace):
    output, errors = run(f"my.py:Deadline edges.csv --since 2024-02-28T09:30 --holidays 2024-02-28 --grace {grace}")
    assert errors == "" and output.count("2024-03-01") == output.count("21:30:00") == 3


def test_a_warning_is_one_line(run):
    output, errors = run("pagerank edges.csv --max-supersteps 2")
    assert len(column(output)) == 3
    assert errors.startswith("vertexflow: warning:")
    assert errors.count("\n") == 1


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("pagerank missing.csv", "missing.csv"),
        ("pagernak edges.csv", "pagerank"),
        ("pagerank missing.csv --damping high", "damping must be float, not 'high'"),
        ("pagerank missing.csv -o out.xyz", "out.xyz"),
        ("pagerank edges.csv --by score", "--top"),
        ("my.py:Deadline edges.csv --since 01/02/2024 --holidays 2024-01-01", "write it as in 2024-01-31T09:30"),
        ("my.py:Deadline edges.csv --since 2024-01-02 --holidays 2024-01-01 --grace 5", "write it as in 36h"),
        ("pagerank edges.csv --workers -1", "workers"),
        ("bfs edges.csv --source nobody", "nobody"),
        ("absent.py:Mark edges.csv", "absent.py"),
        ("my.py:Nark edges.csv", "Mark"),
        ("broken.py:Mark edges.csv", "line 2: ZeroDivisionError"),
        ("my.py:Mark edges.csv --chosen 7 --program-seed 0", "ZeroDivisionError"),
    ],
)
def test_an_error_names_its_cause(run, line, cause):
    output, errors = run(line, status=1)
    assert errors.startswith("vertexflow: error:")
    assert cause in errors
    assert output == ""


@pytest.mark.parametrize(
    ("line", "status", "text"),
    [
        ("--version", 0, "vertexflow 0."),
        ("run pagerank --help", 0, "default: 0.85"),
        ("run bfs edges.csv", 2, "required: --source"),
        ("run --undirected pagerank edges.csv", 2, "name the program first"),
    ],
)
def test_usage(capsys, line, status, text):
    with pytest.raises(SystemExit) as caught:
        main(line.split())
    assert caught.value.code == status
    assert text in "".join(capsys.readouterr())


def test_every_listed_program_has_help(capsys):
    assert main(["list"]) == 0
    names = [line.split()[0] for line in capsys.readouterr().out.splitlines()]
    assert {"pagerank", "bfs"} <= set(names) <= set(programs.__all__)
    for name in names:
        with pytest.raises(SystemExit, match="0"):
            main(["run", name, "--help"])


def test_a_closed_pipe_is_quiet():
    with start("run bfs edges.csv --source 7") as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == ("", 141)


def test_ctrl_c_prints_one_line():
    with start("run my.py:Endless edges.csv --no-compile") as process:
        assert process.stderr.readline() == "running\n"
        process.send_signal(signal.SIGINT)
        output, errors = process.communicate()
        assert (output, process.returncode) == ("", 130) and re.fullmatch("vertexflow: .*interrupted.*\n", errors)


def test_a_search_takes_one_source_or_several(capsys, tmp_path):
    (tmp_path / "path.txt").write_text("1 2\n2 3\n")
    for sources, depths in ((["1"], "012"), (["1", "3"], "010")):
        assert main(["run", "bfs", str(tmp_path / "path.txt"), "--workers", "0", "--source", *sources]) == 0
        assert "".join(line[-1] for line in capsys.readouterr().out.split()[1:]) == depths


@pytest.mark.parametrize(("path", "beside"), [("out.csv.gz", "out-contacts.csv.gz"), ("out/", "out-contacts")])
def test_a_programs_tables_are_written_too(run, path, beside):
    run(f"my.py:Trace edges.csv --no-compile -o {path}")
    contacts = pd.read_csv(beside, dtype=str) if ".csv" in path else pd.read_parquet(beside)
    assert contacts.values.tolist() == [["007", "7"], ["007", "ann"], ["7", "ann"]]


@pytest.mark.filterwarnings("always:the table")
def test_objects_are_printed_as_they_are_written(run):
    line = "my.py:Trace edges.csv --no-compile --health ILL --fee 1.10"
    printed = run(line)
    assert "the table contacts is not printed" in printed.err
    assert printed.out.splitlines()[1] == '"007",0,"ILL","{""1"": ""1.10""}"'
    assert run(f"{line} --top 3").out == printed.out
    assert "fee must be" in run(f"{line} --fee much", status=1).err
