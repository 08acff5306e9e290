"""Provides graphs to try things on: seeded generators, and the small real networks that NetworkX ships."""

from typing import Any, Unpack

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from vertexflow.api.load import InputOptions, WorkerOptions
from vertexflow.api.tracebacks import short_tracebacks
from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.kernels import Kernel
from vertexflow.errors import InputError
from vertexflow.graph import Graph
from vertexflow.loading import from_edges, from_networkx

_MAX_DRAWS = 2**31  # bounds a generated graph, so that both ends of an edge fit one 64-bit integer
_MAX_WEIGHT = 255

# R-MAT picks one of the matrix's quadrants a, b, c and d on each level, with Graph500's probabilities of 0.57, 0.19,
# 0.19 and 0.05. These are their running sums, as bounds on 16 random bits.
_A = round(0.57 * 2**16)
_AB = round(0.76 * 2**16)
_ABC = round(0.95 * 2**16)

# These are the constants of SplitMix64.
_INCREMENT = np.uint64(0x9E3779B97F4A7C15)
_FIRST_MULTIPLIER = np.uint64(0xBF58476D1CE4E5B9)
_SECOND_MULTIPLIER = np.uint64(0x94D049BB133111EB)


@short_tracebacks
def rmat_edges(scale: int, edge_factor: int = 16, seed: int = 0) -> pd.DataFrame:
    """Returns an undirected power-law graph from `edge_factor * 2**scale` draws, with Graph500's probabilities.

    Each edge is listed once. Loops, repeats and isolated vertices are removed, ids (0 to n - 1) and rows are
    shuffled, and weights run from 1 to 255.
    """
    if not 1 <= scale <= 31 or not 1 <= edge_factor <= _MAX_DRAWS >> scale:
        raise InputError(f"R-MAT needs scale and edge_factor of at least 1, and at most {_MAX_DRAWS:,} draws")
    random = np.random.default_rng(seed)
    pairs = _draw(scale, edge_factor << scale, random.integers(2**63, dtype=np.uint64))
    pairs.sort()
    used = np.zeros(1 << scale, np.bool_)
    pairs = pairs[: _compact(pairs, used)]
    random.shuffle(pairs)
    ids = np.zeros(1 << scale, np.int64)
    ids[used] = random.permutation(np.count_nonzero(used))
    sources = _unpack(pairs, ids)
    return _with_random_weights(sources, pairs, random)


@short_tracebacks
def grid_edges(rows: int, columns: int | None = None, seed: int = 0) -> pd.DataFrame:
    """Returns an undirected grid, like a road network. The vertex in row r and column c is `r * columns + c`."""
    columns = rows if columns is None else columns
    if min(rows, columns) < 1 or rows * columns >= _MAX_DRAWS:
        raise InputError(f"A grid needs at least one row and one column, and under {_MAX_DRAWS:,} vertices")
    ids = np.arange(rows * columns, dtype=np.int64).reshape(rows, columns)
    sources = np.concatenate([ids[:, :-1].ravel(), ids[:-1].ravel()])
    targets = np.concatenate([ids[:, 1:].ravel(), ids[1:].ravel()])
    return _with_random_weights(sources, targets, np.random.default_rng(seed))


@short_tracebacks
def rmat(scale: int, edge_factor: int = 16, seed: int = 0, **options: Unpack[InputOptions]) -> Graph:
    """Returns the graph of `rmat_edges`. The options are those of `from_edges`."""
    return _load_generated(rmat_edges(scale, edge_factor, seed), **options)


@short_tracebacks
def grid(rows: int, columns: int | None = None, seed: int = 0, **options: Any) -> Graph:
    """Returns the graph of `grid_edges`. The options are those of `from_edges`."""
    edges = grid_edges(rows, columns, seed)
    if not len(edges):  # a grid of one vertex
        options.setdefault("vertices", [0])
    return _load_generated(edges, **options)


@short_tracebacks
def karate_club(**options: Unpack[WorkerOptions]) -> Graph:
    """Returns Zachary's karate club: 34 members, the `club` that each joined, and 78 weighted ties."""
    return _load_bundled("karate_club_graph", options)


@short_tracebacks
def les_miserables(**options: Unpack[WorkerOptions]) -> Graph:
    """Returns the novel's 77 characters, and 254 pairs weighted by how often they appear together."""
    return _load_bundled("les_miserables_graph", options)


@short_tracebacks
def florentine_families(**options: Unpack[WorkerOptions]) -> Graph:
    """Returns 15 families of Renaissance Florence, and 20 marriages."""
    return _load_bundled("florentine_families_graph", options)


@short_tracebacks
def davis_southern_women(**options: Unpack[WorkerOptions]) -> Graph:
    """Returns 18 women, 14 events and 89 attendances. The column `bipartite` is 1 for an event."""
    return _load_bundled("davis_southern_women_graph", options)


def _load_generated(edges: pd.DataFrame, **options: Unpack[InputOptions]) -> Graph:
    """Loads generated edges, as undirected unless the options say otherwise."""
    options.setdefault("directed", False)
    return from_edges(edges, **options)


def _load_bundled(name: str, options: WorkerOptions) -> Graph:
    """Loads the graph that NetworkX's function of that name returns."""
    import networkx as nx

    return from_networkx(getattr(nx, name)(), **options)


def _with_random_weights(
    sources: NDArray[np.int64], targets: NDArray[np.int64], random: np.random.Generator
) -> pd.DataFrame:
    weights = random.integers(1, _MAX_WEIGHT + 1, len(sources))
    return pd.DataFrame({"source": sources, "target": targets, "weight": weights}, copy=False)


@Kernel
@engine_code
def _draw(scale: int, count: int, state: np.uint64) -> NDArray[np.int64]:
    """Returns `count` random edges, each packed as `lower_end << 32 | higher_end`.

    The random bits come from SplitMix64, started at `state`. One of its words picks the quadrants of four levels.
    """
    pairs = np.empty(count, np.int64)
    for i in range(count):
        row = column = 0
        bits = np.uint64(0)
        for level in range(scale):
            if level % 4 == 0:
                state += _INCREMENT
                bits = (state ^ (state >> np.uint64(30))) * _FIRST_MULTIPLIER
                bits = (bits ^ (bits >> np.uint64(27))) * _SECOND_MULTIPLIER
                bits ^= bits >> np.uint64(31)
            draw = np.int64(bits & np.uint64(0xFFFF))
            bits >>= np.uint64(16)
            # Quadrants c and d are the lower ones, and b and d are on the right. A branch could not be predicted.
            row = 2 * row + int(draw >= _AB)
            column = 2 * column + int((draw >= _A) ^ (draw >= _AB) ^ (draw >= _ABC))
        pairs[i] = min(row, column) << 32 | max(row, column)
    return pairs


@Kernel
@engine_code
def _compact(pairs: NDArray[np.int64], used: NDArray[np.bool]) -> int:
    """Moves the sorted pairs that are neither loops nor repeats to the front, and returns their number.

    It marks their ends in `used`.
    """
    count = 0
    for pair in pairs:
        low, high = pair >> 32, pair & 0xFFFFFFFF
        if low != high and (count == 0 or pair != pairs[count - 1]):
            pairs[count] = pair
            used[low] = used[high] = True
            count += 1
    return count


@Kernel
@engine_code
def _unpack(pairs: NDArray[np.int64], ids: NDArray[np.int64]) -> NDArray[np.int64]:
    """Returns the ids of the sources, and overwrites `pairs` with those of the targets."""
    sources = np.empty_like(pairs)
    for i, pair in enumerate(pairs):
        low, high = ids[pair >> 32], ids[pair & 0xFFFFFFFF]
        # The lower end is usually the hub, and would otherwise always come first.
        sources[i], pairs[i] = (low, high) if i % 2 else (high, low)
    return sources
