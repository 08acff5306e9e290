import numpy as np

import vertexflow as vf
from benchmarks.textbook import Search
from vertexflow.engine.partition.array_pool import ArrayPool


def test_memory_comes_back_only_when_no_view_is_left():
    pool = ArrayPool(40_000, 40_000, most=2)
    array = pool.zeros(40_000, np.int64)
    address, view = array.ctypes.data, array[5:].view(np.uint8)
    array[:] = 7
    del array
    other = pool.zeros(40_000, np.int64)
    assert other.ctypes.data != address and view[0] == 7
    del view
    again = pool.zeros(40_000, float)
    assert again.ctypes.data == address and not again.any()


def test_later_runs_leave_earlier_results_alone():
    graph, steps = vf.datasets.grid(200, workers=0), np.arange(200)
    first = graph.run(Search(source=0))
    for source in (199, 39_999, 5):
        found = graph.run(Search(source=source)).to_pandas().depth
        np.testing.assert_array_equal(
            found, np.add.outer(abs(steps - source // 200), abs(steps - source % 200)).ravel()
        )
    np.testing.assert_array_equal(first.to_pandas().depth, np.add.outer(steps, steps).ravel())
