"""Values come back as they went in, and large arrays are neither copied nor sent with more than their own values."""

import datetime

import numpy as np
import pyarrow as pa
import pytest

from vertexflow.engine.pickled import pickled
from vertexflow.runtime.rounds import paused_with
from vertexflow.runtime.transport.packing import pack, unpack
from vertexflow.runtime.transport.tally import counts_in, tally_of

LONG = np.arange(100_000)
ARROW = {
    "numbers": pa.array(LONG),
    "narrow": pa.array(LONG.astype(np.uint8)),
    "floats": pa.array(LONG.astype(np.float32)),
    "nulls": pa.array(LONG, mask=LONG % 3 == 0),
    "flags": pa.array(np.tile(LONG % 3 == 0, 10)),
    "times": pa.array(LONG, pa.timestamp("ms", datetime.UTC)),
    "text": pa.array(LONG).cast(pa.large_string()),
    "lists": pa.array([[number] for number in range(100_000)]),
    "structs": pa.StructArray.from_arrays([LONG, -LONG], ["a", "b"]),
    "objects": pickled(range(100_000)),
}


def copy_of(value):
    return unpack([bytes(part) for part in pack(value)])


@pytest.mark.parametrize(
    "array",
    [LONG, LONG[:0], LONG[5:9], LONG[::2], LONG > 7, LONG.astype(">f4"), LONG.reshape(4, -1).T, LONG.astype("M8[s]")],
)
def test_a_numpy_array_comes_back(array):
    np.testing.assert_array_equal(copy_of(array), array, strict=True)


@pytest.mark.parametrize("kind", ARROW)
def test_an_arrow_array_comes_back_and_a_slice_leaves_the_rest_behind(kind):
    whole = ARROW[kind]
    for array in (whole, whole[3:], whole[:0], whole[1001:1011]):
        assert copy_of(array).equals(array)
    table = pa.table({"values": whole})[1001:1011]
    assert copy_of(table).equals(table)
    assert sum(map(len, pack(table))) < 2000


def test_large_arrays_are_not_copied():
    numpy, arrow = unpack(pack((LONG, pa.array(LONG)[10_000:40_000])))
    assert np.shares_memory(numpy, LONG) and np.shares_memory(arrow.to_numpy(), LONG)


def test_no_route_leads_an_empty_payload_or_a_workers_own():
    answer = paused_with(None, ["own", None, "shared", 0, "shared"], sender=0)
    assert (answer.payloads, answer.routes) == (["shared", 0], {2: 0, 3: 1, 4: 0})


def test_tallies_add_up_to_each_workers_payloads():
    sends = np.random.default_rng(0).random((600, 600)) < np.linspace(0, 1, 600)
    total = sum(tally_of(np.flatnonzero(row).tolist()) for row in sends)
    assert list(counts_in(total, 600)) == sends.sum(axis=0).tolist()
