"""NetworkX's centralities, with its signatures and its tests for convergence."""

import math
import numbers
import warnings
from collections.abc import Callable
from typing import Any

import networkx as nx

from vertexflow.errors import ConvergenceWarning, DivergenceError
from vertexflow.result import Result

from .conversion import Converted, decline
from .library import programs

__all__ = [
    "betweenness_centrality",
    "eigenvector_centrality",
    "harmonic_centrality",
    "hits",
    "katz_centrality",
    "pagerank",
]

_HITS_SUPERSTEPS = 80  # NetworkX counts restarts of ARPACK, each of 20 rounds, and a round is four supersteps


def _converge(
    function: Callable[..., Result], G: Converted, weight: Any, max_iter: int, enough: float, **given: Any
) -> Result:
    """A run that reaches its limit still counts if its last change, summed over the nodes, is under `enough`."""
    decline(a_tolerance_of_zero=not given["tolerance"] > 0)
    if max_iter > 0:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            try:
                result = function(G.graph(weight), weight=None if weight is None else "weight", **given)
            except DivergenceError as error:
                raise nx.PowerIterationFailedConvergence(max_iter) from error
        if result.converged or result.aggregates["change"] < enough:
            return result
    raise nx.PowerIterationFailedConvergence(max_iter)


def pagerank(
    G: Converted,
    alpha: float = 0.85,
    personalization: Any = None,
    max_iter: int = 100,
    tol: float = 1e-6,
    nstart: Any = None,
    weight: Any = "weight",
    dangling: Any = None,
) -> dict[Any, float]:
    decline(nstart=nstart is not None, dangling=dangling is not None, alpha_outside_0_to_1=not 0 <= alpha <= 1)
    if not G:
        return {}
    if personalization is not None:
        personalization = {G.ids[node]: float(share) for node, share in personalization.items() if node in G.ids}
        decline(negative_personalization=any(share < 0 for share in personalization.values()))
        if not any(personalization.values()):
            raise ZeroDivisionError("the personalization is zero for every node")
    given = {"damping": alpha, "personalization": personalization, "tolerance": tol, "max_supersteps": max_iter + 1}
    return G.by_node(_converge(programs.pagerank, G, weight, max_iter, len(G) * tol, **given))


def hits(G: Converted, max_iter: int = 100, tol: float = 1e-8, nstart: Any = None, normalized: bool = True) -> Any:
    decline(nstart=nstart is not None, unnormalized_scores=not normalized)
    if not G:
        return {}, {}
    limit = _HITS_SUPERSTEPS * max_iter + 2
    result = _converge(programs.hits, G, "weight", max_iter, 0, tolerance=tol, max_supersteps=limit)
    return G.by_node(result, "hub"), G.by_node(result, "authority")


def katz_centrality(
    G: Converted,
    alpha: float = 0.1,
    beta: Any = 1.0,
    max_iter: int = 1000,
    tol: float = 1e-6,
    nstart: Any = None,
    normalized: bool = True,
    weight: Any = None,
) -> dict[Any, float]:
    decline(nstart=nstart is not None, a_beta_for_each_node=not isinstance(beta, numbers.Real))
    if not G:
        return {}
    given = {"alpha": alpha, "beta": beta, "normalized": False, "tolerance": tol, "max_supersteps": max_iter}
    scores = G.by_node(_converge(programs.katz_centrality, G, weight, max_iter, len(G) * tol, **given))
    length = (normalized and math.hypot(*scores.values())) or 1.0
    return {node: score / length for node, score in scores.items()}


def eigenvector_centrality(
    G: Converted, max_iter: int = 100, tol: float = 1e-6, nstart: Any = None, weight: Any = None
) -> dict[Any, float]:
    decline(nstart=nstart is not None)
    if not G:
        raise nx.NetworkXPointlessConcept("a graph without nodes has no eigenvector")
    given = {"shift": 1.0, "tolerance": len(G) * tol, "max_supersteps": max_iter + 2}
    return G.by_node(_converge(programs.eigenvector_centrality, G, weight, max_iter, len(G) * tol, **given))


def betweenness_centrality(
    G: Converted,
    k: int | None = None,
    normalized: bool = True,
    weight: Any = None,
    endpoints: bool = False,
    seed: Any = None,
) -> dict[Any, float]:
    size = len(G)
    sampled = k is not None and k != size
    decline(weight=weight is not None, endpoints=endpoints, a_sample_of_fewer_than_two=sampled and (k or 0) < 2)
    if not sampled or size <= 2:
        return G.by_node(programs.betweenness_centrality(G.graph(), normalized=normalized))
    sources = set(seed.sample(G.nodes, k))
    result = programs.betweenness_centrality(G.graph(), sorted(G.ids[node] for node in sources), normalized=normalized)
    # A sampled node lies on none of its own paths, so its estimate rests on one source fewer.
    return {node: score * (size - 1) / (len(sources) - (node in sources)) for node, score in G.by_node(result).items()}


def harmonic_centrality(
    G: Converted, nbunch: Any = None, distance: Any = None, sources: Any = None
) -> dict[Any, float]:
    decline(distance=distance is not None)
    ids = None if sources is None else [G.ids[node] for node in G.original.nbunch_iter(sources)]
    scores = dict.fromkeys(G.nodes, 0.0) if ids == [] else G.by_node(programs.harmonic_centrality(G.graph(), ids))
    return G.picked(scores, nbunch)
