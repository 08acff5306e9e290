"""Each single call to the file system fails, or stalls, in turn. Readers must find one result, whole."""

import io
import itertools
import shutil
import warnings
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import vertexflow as vf
from tests.io.test_output import write
from tests.storage.stores import S3, Azure, Disk, Gcs, Hdfs, mount
from vertexflow.io import EdgeOptions, file_source

OLD, NEW, LATER = ([(start + i, start + i + 1) for i in range(4)] for start in (10, 20, 30))
RELEASED_GRAPH = Path(__file__).parent / "version-1/graph"


def table(edges):
    return pa.table(dict(zip(["source", "target"], zip(*edges, strict=True), strict=True)))


class Place:
    """A store, which can be put back as it was."""

    def __init__(self, store, root):
        self.store, self.root = store, root

    def files(self):
        if isinstance(self.store, Disk):
            paths = [path for path in Path(self.root).rglob("*") if path.is_file()]
            return {str(path.relative_to(self.root)): path.read_bytes() for path in paths}
        return {path.removeprefix(f"{self.root}/"): content for path, content in self.store.objects.items()}

    def restore(self, files):
        if isinstance(self.store, Disk):
            shutil.rmtree(self.root, ignore_errors=True)
            for name, content in files.items():
                Path(self.root, name).parent.mkdir(parents=True, exist_ok=True)
                Path(self.root, name).write_bytes(content)
        else:
            self.store.objects.clear()
            for name, content in files.items():
                self.store.put(f"{self.root}/{name}", content)

    def attempts(self, action, fault):
        """Runs the action with a fault at each step in turn, and yields whether it reported success."""
        start = self.files()
        for position in itertools.count():
            self.restore(start)
            steps = itertools.count()
            self.store.hook = lambda moment, steps=steps, position=position: fault(moment, steps, position)
            try:
                action()
                succeeded = True
            except vf.StorageError:
                succeeded = False
            self.store.hook = None
            if next(steps) <= position:
                assert succeeded and position > 5
                return
            yield succeeded


def raises(moment, steps, position):
    if moment == "before" and next(steps) == position:
        raise OSError("the call failed")


def loses_the_answer(moment, steps, position):
    if moment == "after" and next(steps) == position:
        raise OSError("the call took effect, and then timed out")


def dies(moment, steps, position):
    if moment == "before" and next(steps) >= position:
        raise OSError("the writer is dead, so none of its calls arrive")


FAULTS = [raises, loses_the_answer, dies]


@pytest.fixture(params=[Disk, Gcs, Azure, pytest.param(Hdfs, marks=pytest.mark.slow)])
def place(request, monkeypatch, tmp_path):
    """Gives each kind of store in turn. `Gcs` stands for `S3` too, as it promises less."""
    place = Place(request.param(), str(tmp_path / "disk") if request.param is Disk else "bucket")
    mount(monkeypatch, place.store, place.root)
    return place


class Written:
    def __init__(self, name, parts):
        self.path, self.parts = f"store://{name}", parts

    def put(self, edges):
        write(self.path, table(edges), self.parts)

    def get(self):
        """Returns the edges, or None where there is no result."""
        try:
            (share,) = file_source(self.path, EdgeOptions()).split(1)
        except vf.InputError as error:
            assert "No such file" in str(error)
            return None
        return sorted(tuple(row.values()) for rows in share.edges() for row in rows.to_pylist())


class Saved:
    path = "store://graph"

    def __init__(self):
        self.graphs = {}

    def put(self, edges):
        if edges[0] not in self.graphs:
            self.graphs[edges[0]] = vf.from_edges(edges, workers=0, threads=1)
        self.graphs[edges[0]].save(self.path)

    def get(self):
        try:
            graph = vf.load(self.path, workers=0, threads=1)
        except vf.StorageError as error:
            assert "nothing was saved there" in str(error)
            return None
        return sorted(graph.edges()[["source", "target"]].itertuples(index=False, name=None))


KINDS = {
    "folder": Written("out", 2),
    "file": Written("out.parquet", 1),
    "joined file": Written("out.csv.gz", 2),
    "saved graph": Saved(),
}


def check_every_fault(place, kind, fault, before):
    outcomes = []
    for succeeded in place.attempts(lambda: kind.put(NEW), fault):
        outcomes.append(kind.get())
        assert outcomes[-1] in ([NEW] if succeeded else [before, NEW])
        kind.put(LATER)
        assert kind.get() == LATER
        left = place.files()
        place.restore({})
        kind.put(LATER)
        assert len(left) == len(place.files()), list(left)
    assert before in outcomes and NEW in outcomes


@pytest.mark.parametrize("fault", [pytest.param(fault, marks=pytest.mark.slow) for fault in FAULTS[:2]] + [dies])
@pytest.mark.parametrize("kind", KINDS)
def test_a_fault_leaves_the_old_or_the_new_and_the_next_write_tidies_up(place, kind, fault):
    KINDS[kind].put(OLD)
    check_every_fault(place, KINDS[kind], fault, OLD)


@pytest.mark.slow
@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("kind", KINDS)
def test_a_fault_in_the_first_write_leaves_all_or_nothing(place, kind, fault):
    check_every_fault(place, KINDS[kind], fault, None)


@pytest.mark.parametrize("fault", [raises, dies])
def test_a_folder_of_the_release_is_read_and_safely_written_over(place, fault):
    files = {"out/_vertexflow": b""}
    for index in range(2):
        pq.write_table(table(OLD[2 * index : 2 * index + 2]), sink := io.BytesIO())
        files[f"out/part-{index:05}.parquet"] = sink.getvalue()
    place.restore(files)
    check_every_fault(place, KINDS["folder"], fault, OLD)


@pytest.mark.slow
@pytest.mark.parametrize("fault", [raises, dies])
def test_a_graph_of_the_release_is_opened_and_safely_saved_over(place, fault):
    place.restore(
        {f"graph/{path.name}": path.read_bytes() for path in RELEASED_GRAPH.glob("v*") if path.stat().st_size}
    )
    released = KINDS["saved graph"].get()
    assert len(released) == vf.load(RELEASED_GRAPH, workers=0).num_edges
    check_every_fault(place, KINDS["saved graph"], fault, released)


def stalling(place, meanwhile):
    """Returns a fault in which the writer waits at one step until `meanwhile` has run."""

    def stalls(moment, steps, position):
        if moment == "before" and next(steps) == position:
            hook, place.store.hook = place.store.hook, None
            meanwhile()
            place.store.hook = hook

    return stalls


@pytest.mark.parametrize("kind", KINDS)
def test_a_writer_that_stalls_destroys_nothing(place, kind):
    kind, overtook = KINDS[kind], []

    def second_writer():
        overtook.append(False)
        assert kind.get() in (OLD, NEW)
        try:
            kind.put(LATER)
        except vf.StorageError as error:  # A file lock does not run out.
            assert isinstance(place.store, Disk) and "another run is writing" in str(error)
        else:
            overtook[-1] = True
            assert kind.get() == LATER

    kind.put(OLD)
    outcomes = []
    for succeeded in place.attempts(lambda: kind.put(NEW), stalling(place, second_writer)):
        outcomes.append(succeeded)
        assert kind.get() in ([NEW] if not overtook[-1] else [NEW, LATER] if succeeded else [LATER])
    assert not all(outcomes) or not all(overtook)


def test_a_saver_whose_lock_is_gone_fails(monkeypatch):
    store, saved = S3(), KINDS["saved graph"]
    mount(monkeypatch, store)

    def stall_once_writing(moment):
        if any(path.endswith(".arrow") for path in store.objects):
            store.hook = None
            saved.put(LATER)

    store.hook = stall_once_writing
    with pytest.raises(vf.StorageError, match=r"lock on bucket/graph was lost"):
        saved.put(NEW)
    assert saved.get() == LATER


@pytest.mark.parametrize("kind", ["folder", "saved graph"])
def test_folders_need_neither_a_move_nor_a_copy(monkeypatch, kind):
    monkeypatch.setattr(Azure, "copy_file", Azure._unused)
    mount(monkeypatch, Azure())
    for edges in OLD, NEW:
        KINDS[kind].put(edges)
        assert KINDS[kind].get() == edges


@pytest.mark.parametrize("kind", ["folder", "saved graph"])
def test_a_folder_can_be_copied_between_a_store_and_a_disk(monkeypatch, tmp_path, kind):
    files, kind = {}, KINDS[kind]
    places = [Place(S3(), "bucket"), Place(Disk(), str(tmp_path / "disk"))]
    for place, (before, after) in zip(places * 2, itertools.pairwise([None, OLD, NEW, LATER, OLD]), strict=True):
        mount(monkeypatch, place.store, place.root)
        place.restore(files)
        assert kind.get() == before
        kind.put(after)
        files = place.files()


class Total(vf.Vertex):
    total: int = 0


class Counts(vf.Pregel[Total, int]):
    def compute(self, vertex, messages):
        vertex.total += 1 + sum(messages)
        vertex.broadcast(1)


class Checkpointed:
    """Runs that are cut short after some supersteps, with a checkpoint before each one."""

    def __init__(self):
        self.graph = vf.from_edges(OLD, workers=0, threads=1)

    def run(self, supersteps, on_damage="error"):
        options = {"checkpoint": "store://run", "checkpoint_every": 1, "compile": False}
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", vf.ConvergenceWarning)
            warnings.simplefilter(on_damage, vf.RecoveryWarning)
            result = self.graph.run(Counts(), max_supersteps=supersteps, **options)
        assert result.to_pandas()["total"].tolist() == [supersteps] + [2 * supersteps - 1] * 4
        return result.resumed_from


@pytest.mark.slow
@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("place", [Disk, Azure], indirect=True)
def test_a_fault_in_a_checkpoint_leaves_the_one_before(place, fault):
    runs = Checkpointed()
    runs.run(3)
    for succeeded in place.attempts(lambda: runs.run(4), fault):
        assert runs.run(5) in ([3] if succeeded else [2, 3])
        assert {name.split("/")[1] for name in place.files() if name.endswith(".arrow")} == {
            "superstep-000000003",
            "superstep-000000004",
        }


@pytest.mark.slow
@pytest.mark.parametrize("place", [Gcs, Azure], indirect=True)
def test_a_run_that_stalls_leaves_the_checkpoints_of_the_run_that_took_over(place):
    runs, took_over = Checkpointed(), []

    def second_run():
        took_over.append(bool(place.files().get("run/vertexflow.lock")))
        runs.run(6)

    runs.run(3)
    for _ in place.attempts(lambda: runs.run(4, on_damage="ignore"), stalling(place, second_run)):
        # A run that stalls before it has the lock is simply the later one, and keeps checkpoints of its own.
        assert runs.run(6) in ([5] if took_over[-1] else [3, 5])
    assert any(took_over)
