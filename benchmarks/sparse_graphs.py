"""Makes the band and the scatter, writes them to files, and checks answers on them against SciPy."""

import functools
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from benchmarks.measure import CORES

BAND_WIDTH = 4000
PREFIX = "user-"  # of a text id. Its number is not padded, so the files are not in the order of the ids.
VERTICES_PER_FILE = 2**20
ROW_GROUP_ROWS = 2**17


@dataclass(frozen=True, eq=False)
class SparseGraph:
    """A directed graph in which vertex v has an edge to each of `targets[v]`."""

    targets: np.ndarray

    @staticmethod
    def band(vertices):
        """Returns two edges from each vertex to ids a little above its own, as in records, roads or the web."""
        targets = np.random.default_rng(0).integers(1, BAND_WIDTH, (vertices, 2), np.int32)
        targets += np.arange(vertices, dtype=np.int32)[:, None]
        targets[-BAND_WIDTH:] %= vertices
        return SparseGraph(targets)

    @staticmethod
    def scatter(vertices):
        """Returns four edges from each vertex to any id, which no partitioner helps."""
        return SparseGraph(np.random.default_rng(0).integers(0, vertices, (vertices, 4), np.int32))

    def edges(self, first=0, count=None, text=False):
        """Returns a table of the edges of so many vertices from `first` on, by default of all."""
        targets = self.targets[first:][:count]
        sources = np.arange(first, first + len(targets)).repeat(targets.shape[1])
        ends = [pa.array(sources), pa.array(targets.ravel(), pa.int64())]
        if text:
            ends = [pc.binary_join_element_wise(PREFIX, end.cast(pa.string()), "") for end in ends]
        return pa.table(ends, ["source", "target"])

    def write(self, folder: Path, text=False):
        """Makes a folder of Parquet files with the edges in order of source, and returns it."""

        def write_file(first):
            table, path = self.edges(first, VERTICES_PER_FILE, text), folder / f"{first:012}.parquet"
            pq.write_table(table, path, row_group_size=ROW_GROUP_ROWS, use_dictionary=False, write_statistics=False)

        folder.mkdir()
        with ThreadPoolExecutor(CORES) as pool:
            list(pool.map(write_file, range(0, len(self.targets), VERTICES_PER_FILE)))
        return folder

    def _matrix(self):
        size, degree = self.targets.shape
        offsets = np.arange(0, size * degree + 1, degree, dtype=np.int32)
        return csr_array((np.ones(size * degree), self.targets.ravel(), offsets), (size, size))

    @functools.cached_property
    def _components(self):
        return connected_components(self._matrix(), connection="weak")

    @functools.cache  # noqa: B019
    def _scores(self, iterations):
        (size, degree), inward = self.targets.shape, self._matrix().T
        scores = np.full(size, 1 / size)
        for _ in range(iterations):
            scores = 0.15 / size + 0.85 / degree * (inward @ scores)
        return scores

    def check_scores(self, folder: Path, iterations):
        """Asserts that a written result has each vertex's PageRank."""
        found = np.zeros(len(self.targets))
        for table in self._parts(folder):
            found[_numbers(table["id"])] = table["score"].to_numpy()
        np.testing.assert_allclose(found, self._scores(iterations), rtol=1e-9)

    def check_components(self, folder: Path):
        """Asserts that a written result names each vertex's weak component by the least of its ids."""
        names = np.full(len(self.targets), -1, np.int32)
        for table in self._parts(folder):
            assert pc.all(pc.less_equal(table["component"], table["id"]), min_count=0).as_py()
            names[_numbers(table["id"])] = _numbers(table["component"])
        count, labels = self._components
        assert names.min() >= 0 and (labels[names] == labels).all()
        assert np.count_nonzero(np.bincount(names)) == count

    def _parts(self, folder):
        """Yields the rows of a written result in batches, and asserts that there is one for each vertex."""
        files = [pq.ParquetFile(path) for path in folder.rglob("*.parquet")]
        assert sum(file.metadata.num_rows for file in files) == len(self.targets)
        for file in files:
            yield from file.iter_batches(VERTICES_PER_FILE)


def _numbers(ids):
    """Returns the vertices that some ids stand for."""
    if not pa.types.is_integer(ids.type):
        ids = pc.binary_slice(ids.cast(pa.large_binary()), len(PREFIX), 2**30).cast(pa.int64())
    return ids.to_numpy()
