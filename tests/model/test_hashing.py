import datetime
import enum
import os
import subprocess
import sys
from dataclasses import dataclass

import pytest

import vertexflow as vf
from tests.layouts import LAYOUTS
from vertexflow.model.hashing import stable_hash


class Color(enum.Enum):
    RED = 1


@dataclass(frozen=True)
class Tag:
    name: str


class Key:
    def __init__(self, name):
        self.name = name

    def __eq__(self, other):
        return self.name == other.name

    def __hash__(self):
        return hash(self.name)


class CachedKey(Key):
    def __init__(self, name):
        self.name, self._hash = name, hash(name)

    def __hash__(self):
        return self._hash


TAGS = {Tag("a"), Tag("c")}


def bucket(value):
    return hash(value)


def others(name):
    return [(name, None, 1), frozenset([name, "x"]), name.encode(), Color.RED, Tag(name), datetime.date(2020, 1, 2)]


class Hashes(vf.Vertex):
    hash: int = 0
    text: int = 0
    mixed: int = 0
    of_master: int = 0
    listed: bool = False


class Order(vf.Vertex):
    letters: str = ""


class Hash(vf.Pregel[Hashes, int]):
    seeds: set[str]
    sizes: dict[str, int]
    salt: int = 0

    def compute(self, vertex, messages):
        name = str(vertex.id)
        vertex.hash, vertex.text, vertex.of_master = hash(vertex.id), bucket(name), self.salt
        vertex.mixed = hash((vertex.id, *map(hash, others(name)), hash(Key(name))))
        tests = [vertex.id in {"a", "c"}, vertex.id in self.seeds, vertex.id in self.sizes, Tag(name) in TAGS]
        tests += [self.sizes.get(vertex.id, 0) > 0, Key(name) in {Key("a"), Key("c")}]
        assert len(set(tests)) == 1
        vertex.listed = tests[0]
        vertex.vote_to_halt()

    def master(self):
        if self.superstep == 0:
            self.salt = hash("a")
            self.wake_all()


def test_a_programs_hash_is_the_same_on_any_layout_and_ids_are_found_in_sets(here_and_on_actors):
    graph = vf.from_edges(list(zip("abcde", "bcdef", strict=True)), **here_and_on_actors)
    frame = graph.run(Hash(seeds={"a", "c"}, sizes={"a": 1, "c": 2}), compile=False).to_pandas()
    assert frame["hash"].tolist() == frame.text.tolist() == list(map(stable_hash, "abcdef"))
    assert frame.mixed.tolist() == [stable_hash((n, *map(stable_hash, [*others(n), n]))) for n in "abcdef"]
    assert set(frame.of_master) == {stable_hash("a")}
    assert list(frame.index[frame.listed]) == ["a", "c"]
    assert bucket("a") == "a".__hash__() and "hash" not in globals()


def test_sets_that_were_filled_before_the_run_still_find_their_keys():
    keys = {Key("a"), CachedKey("b")}

    class Find(vf.Pregel[Hashes, int]):
        def compute(self, vertex, messages):
            vertex.listed = Key("a") in keys and CachedKey("b") in keys and hash("a") == stable_hash("a")
            vertex.vote_to_halt()

    assert vf.from_edges([(1, 2)], workers=0).run(Find(), compile=False).to_pandas().listed.all()


@pytest.mark.parametrize("value", [7, -1, 2**70, 1.5, (1, 2.0, (3,)), frozenset([1, 2, 3]), ()])
def test_numbers_hash_as_in_python(value):
    assert stable_hash(value) == hash(value)


def test_two_processes_agree():
    script = "from vertexflow.model.hashing import *; print(stable_hash(('a', None, frozenset('xyz'), b'b')))"
    outputs = {
        int(subprocess.check_output([sys.executable, "-c", script], env={**os.environ, "PYTHONHASHSEED": seed}))
        for seed in "12"
    }
    assert outputs == {stable_hash(("a", None, frozenset("xyz"), b"b"))}


def test_all_actors_loop_over_a_set_of_texts_in_one_order(warm):
    class First(vf.Pregel[Order, int]):
        def compute(self, vertex, messages):
            vertex.letters = "".join(set("abcdefghijkl"))
            vertex.vote_to_halt()

    graph = vf.from_edges([(i, i + 1) for i in range(20)], **LAYOUTS["3-workers"])
    assert graph.run(First(), compile=False).to_pandas().letters.nunique() == 1
