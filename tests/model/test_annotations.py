"""Annotations, which Python 3.14 evaluates only when they are read, serve programs as they do on earlier versions."""

import pickle
import sys
import types
import typing

import pytest

import vertexflow as vf
from vertexflow.compiler.fingerprint import Fingerprint
from vertexflow.runtime.meaning import Meaning
from vertexflow.runtime.shipping import by_value

deferred = pytest.mark.skipif(sys.version_info < (3, 14), reason="an annotation is evaluated where it is written")

RECORDS = """
import dataclasses, typing

class Offer(typing.NamedTuple):
    price: float

@dataclasses.dataclass
class Note:
    offer: Offer

class State(vf.Vertex):
    value: float = 0.0

def read():
    return Note(Offer(1.5)), State
"""
FORWARD = """
import dataclasses, typing
if typing.TYPE_CHECKING:
    from elsewhere import Missing

class State(vf.Vertex):
    value: float = 0.0

class Program(vf.Pregel[State, float]):
    offer: Offer
    scale: float = 2.0

    def compute(self, vertex: Missing, messages: Missing) -> None:
        def doubled(number: Missing) -> Missing:
            return number * self.scale

        vertex.value = doubled(halved(self.offer.price))
        vertex.vote_to_halt()

def halved(number: Missing) -> Missing:
    return number / 2

class Offer(typing.NamedTuple):
    price: float

@dataclasses.dataclass
class Note:
    subject: Missing
"""


@pytest.fixture
def module_of(monkeypatch):
    def make(source):
        module = types.ModuleType("annotated")
        module.vf, module.__file__ = vf, "annotated.py"
        monkeypatch.setitem(sys.modules, module.__name__, module)
        exec(source, vars(module))
        return module

    return make


@pytest.mark.parametrize("walk", [Fingerprint, Meaning])
def test_a_digest_is_the_same_before_and_after_annotations_are_read(module_of, walk):
    module = module_of(RECORDS)
    before = walk(module.read)
    for cls in (module.Offer, module.Note, module.State):
        assert typing.get_type_hints(cls)
    assert before.key == walk(module.read).key and not before.unidentified


def test_a_copy_of_a_class_has_the_annotations_that_were_never_read(module_of):
    state = module_of(RECORDS).State
    copy = pickle.loads(by_value(state))
    assert copy is not state and typing.get_type_hints(copy) == {"value": float}


@deferred
def test_annotations_may_name_what_is_defined_later_or_never(module_of, compile, here_and_on_actors):
    module = module_of(FORWARD)
    with vf.from_edges([(0, 1)], **here_and_on_actors) as graph:
        result = graph.run(module.Program(offer=module.Offer(3.0)), compile=compile)
        assert result.to_pandas().value.tolist() == [3.0, 3.0]


@deferred
def test_a_dataclass_that_names_something_undefined_is_sent_without_its_module(module_of):
    module = module_of(FORWARD + "import threading\nunpicklable = threading.Lock()")
    assert pickle.loads(by_value(module.Note(3))) == module.Note(3)


@deferred
def test_a_field_of_an_undefined_type_is_named(module_of):
    module = module_of(FORWARD.replace("value: float", "value: Missing"))
    with pytest.raises(vf.ProgramError, match="an annotation of State cannot be resolved: name 'Missing'"):
        vf.from_edges([(0, 1)], workers=0).run(module.Program(offer=module.Offer(3.0)))
