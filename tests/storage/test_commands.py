import vertexflow as vf
from tests.storage.stores import S3, mount
from vertexflow.cli import main


def test_convert_info_and_a_run_with_checkpoints(tmp_path, capsys):
    def output(*words):
        assert main(list(map(str, words))) == 0
        return [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]

    (tmp_path / "edges.csv").write_text("source,target,toll\na,b,1\nb,c,2\n")
    facts = {"vertices 3", "edges 2", "directed False", "edge columns toll"}
    assert facts <= set(output("info", tmp_path / "edges.csv", "--undirected"))
    assert facts <= set(output("convert", tmp_path / "edges.csv", tmp_path / "saved", "--undirected", "--workers", 0))
    assert {*facts, "stored graph, format version 2"} <= set(output("info", tmp_path / "saved"))

    options = ["--checkpoint", tmp_path / "run", "--checkpoint-every", 1, "--memory", "64MB", "--workers", 0]
    assert output("run", "bfs", tmp_path / "saved", "--source", "c", *options) == [
        "id,depth",
        '"a",2',
        '"b",1',
        '"c",0',
    ]
    assert {"superstep 2", "stored checkpoint, format version 1"} <= set(output("info", tmp_path / "run"))


def test_info_finds_a_save_that_died_just_after_its_commit(monkeypatch, capsys):
    mount(monkeypatch, store := S3())
    vf.from_edges([(1, 2)], workers=0).save("store://graph")
    del store.objects["bucket/graph/vertexflow.json"]
    assert main(["info", "store://graph"]) == 0
    assert "format version 2" in capsys.readouterr().out
