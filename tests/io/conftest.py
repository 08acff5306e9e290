import pickle
from typing import NamedTuple

import pytest

from vertexflow.io import EdgeOptions, Source, file_source


class Contents(NamedTuple):
    source: Source
    names: list[str]
    edges: list[tuple]
    vertices: list[dict] | None


def _contents(source, shares):
    parts = pickle.loads(pickle.dumps(source.split(shares)))
    assert len(parts) == shares
    tables = [list(part.edges()) for part in parts]
    assert all(tables)
    (names,) = {tuple(table.column_names) for part in tables for table in part}
    edges = [row for part in tables for table in part for row in zip(*table.to_pydict().values(), strict=True)]
    listed = [part.vertices() for part in parts]
    vertices = None if listed[0] is None else [row for table in listed for row in table.to_pylist()]
    return Contents(source, list(names), edges, vertices)


@pytest.fixture
def contents():
    """What a source holds, after checking that 1, 2 and 3 shares hold the same."""

    def gather(source):
        whole = _contents(source, 1)
        for shares in 2, 3:
            split = _contents(source, shares)
            # A share of a text file may find integers where the whole file does not.
            assert [tuple(map(str, row[:2])) + row[2:] for row in split.edges] == [
                tuple(map(str, row[:2])) + row[2:] for row in whole.edges
            ]
            assert split.names == whole.names
            assert len(split.vertices or ()) == len(whole.vertices or ())
        return whole

    return gather


@pytest.fixture
def read_text(tmp_path, contents):
    def read(text, name="edges.txt", **options):
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return contents(file_source(tmp_path / name, EdgeOptions(**options)))

    return read
