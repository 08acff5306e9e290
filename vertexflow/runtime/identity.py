"""Records in a checkpoint's manifest which program it belongs to, and compares a run with that record."""

import functools
import sys
import uuid
from collections.abc import Mapping
from typing import Any

from vertexflow.compiler.origins import package_of
from vertexflow.compiler.packing import layout_of
from vertexflow.engine.run.protocol import RunSpec
from vertexflow.engine.tables.checkpoint_digest import Describe
from vertexflow.errors import RecoveryWarning, warn
from vertexflow.model.kinds import Kind, Packed, Record, nested_kinds
from vertexflow.model.schema import Schema
from vertexflow.runtime.meaning import Content, Meaning
from vertexflow.runtime.version1_digest import Version1Identity

DIGEST_VERSION = 2  # a manifest that names none has the digests of `version1_digest.py`


class Identity:
    """Tells a run's own checkpoints, and those of the same call in another process, from all others."""

    def __init__(self, spec: RunSpec) -> None:
        schema = spec.schema
        classes = schema.cls, schema.vertex, schema.edge
        own = frozenset(package_of(base.__module__) for cls in classes for base in cls.__mro__)
        code = Meaning(*classes, *_declarations(schema), own=own)
        parameters = {name: Meaning(value, own=own, label=name) for name, value in spec.parameters.items()}
        meanings = [code, *parameters.values()]
        self._spec, self._has_warned = spec, False
        self._unidentified = [reason for meaning in meanings for reason in meaning.unidentified]
        # This goes into each manifest, where later releases must find it unchanged.
        self.about: dict[str, Any] = {
            "program": schema.cls.__name__,
            "python": "{}.{}".format(*sys.version_info),
            "digest": DIGEST_VERSION,
            "code": code.key,
            "libraries": {name: version for meaning in meanings for name, version in meaning.libraries.items()},
            "state": [f"{field.name}: {field.kind}" for field in (*schema.fields, *schema.edge_fields)]
            + [str(schema.message)],
            "packing": [layout_of(part.shape) for kind in schema.kinds for part in _packed_parts(kind)],
            "parameters": {name: meaning.key for name, meaning in parameters.items()},
            "seed": spec.seed,
            "mode": spec.mode,
        }
        if self._unidentified:  # only this run can know that such a checkpoint is its own
            self.about["unidentified"] = {"reads": self._unidentified[0], "run": uuid.uuid4().hex}

    def warn_if_incomplete(self) -> None:
        """Says, once, if no later call will be able to resume from this run's checkpoints."""
        if self._unidentified and not self._has_warned:
            self._has_warned = True
            warn(
                f"{self.about['program']} reads {self._unidentified[0]}. That can't be identified by its content, so "
                "this run's checkpoints serve if a worker is lost, but a later call can't resume from them",
                RecoveryWarning,
            )

    @functools.cached_property
    def _version1(self) -> Version1Identity:
        """The digests of version 1, which are made only if a checkpoint of that version is met."""
        return Version1Identity(self._spec)

    def difference(self, theirs: Mapping[str, Any]) -> str | None:
        """Returns whose a checkpoint is, to follow "the checkpoints of", or None if it is this program's."""
        ours, name = self.about, self.about["program"]
        if theirs["program"] != name:
            return f"the program {theirs['program']}, not {name}"
        if theirs["python"] != ours["python"]:
            return f"{name} on Python {theirs['python']}, whose code can't be compared with that on {ours['python']}"
        version = theirs.get("digest", 1)
        if version > DIGEST_VERSION:
            return f"{name} from a later release of Vertexflow"
        if version == 1:
            ours = ours | {"code": self._version1.code, "parameters": self._version1.parameters}
        for library, used in theirs.get("libraries", {}).items():
            if ours["libraries"].get(library, used) != used:
                return f"{name} with {library} {used}, not {ours['libraries'][library]}"
        names = sorted({*ours["parameters"], *theirs["parameters"]})
        changed = [key for key in names if ours["parameters"].get(key) != theirs["parameters"].get(key)]
        changed += [key for key in ("seed", "mode") if ours[key] != theirs[key]]
        if changed:
            return f"{name} with another value of {', '.join(changed)}"
        is_packed_alike = theirs.get("packing", ours["packing"]) == ours["packing"]  # without that, it has pickles
        if ours["code"] != theirs["code"] or ours["state"] != theirs["state"] or not is_packed_alike:
            return f"another version of {name}: its code, or a global that it reads, has changed"
        if version == 1 and self._version1.gaps:
            return f"{name} from an earlier release, which did not record {self._version1.gaps[0]}"
        if ours.get("unidentified") != theirs.get("unidentified"):
            reads = (ours.get("unidentified") or theirs["unidentified"])["reads"]
            return f"another run of {name}, which can't be shown to be the same: it reads {reads}"
        return None


def describer_for(about: Mapping[str, Any]) -> Describe:
    """Returns how the digest of the graph in a checkpoint with this manifest takes in Python objects."""
    return _describe if "digest" in about else repr


def _describe(value: object) -> str:
    """Returns a text that is the same in every process: the `repr`, unless that may show a set, an address or a gap."""
    text = repr(value)
    return Content(value).key if any(sign in text for sign in ("{", " at 0x", "...")) else text


def _packed_parts(kind: Kind) -> list[Packed]:
    return [part for part in nested_kinds(kind) if isinstance(part, Packed)]


def _declarations(schema: Schema) -> list[object]:
    """Returns what annotations declare, and what an instance of the program may have set in place of its class."""
    kinds = schema.kinds
    return [
        tuple(map(str, kinds)),
        tuple(part.cls for kind in kinds for part in nested_kinds(kind) if isinstance(part, Record)),
        tuple((aggregate.name, aggregate.combiner, aggregate.persistent) for aggregate in schema.aggregates),
        (schema.combiner, schema.gather_edges, schema.scatter_edges, *schema.tables),
    ]
