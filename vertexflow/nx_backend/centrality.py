"""NetworkX's centralities, with its signatures and its tests for convergence."""

import math
import numbers
import random
import warnings
from collections.abc import Callable, Mapping

import networkx as nx

from vertexflow.errors import ConvergenceWarning, DivergenceError
from vertexflow.result import Result

from .conversion import Converted, Node, Weight, decline
from .library import programs

__all__ = [
    "betweenness_centrality",
    "closeness_centrality",
    "eigenvector_centrality",
    "harmonic_centrality",
    "hits",
    "katz_centrality",
    "pagerank",
]

# For `hits`, NetworkX's `max_iter` counts restarts of ARPACK. Each has 20 rounds, and a round is four supersteps.
_HITS_SUPERSTEPS = 80


def _converge(
    function: Callable[..., Result],
    G: Converted,
    weight: Weight,
    max_iter: int,
    enough: float,
    tolerance: float,
    **given: object,
) -> Result:
    """Runs a function of the library that iterates, and raises NetworkX's error if it does not converge.

    A run that reaches its limit still counts if its last change, summed over the nodes, is under `enough`.
    """
    decline(a_tolerance_of_zero=not tolerance > 0)
    column = None if weight is None else "weight"
    if max_iter > 0:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            try:
                result = function(G.graph(weight), weight=column, tolerance=tolerance, **given)
            except DivergenceError as error:
                raise nx.PowerIterationFailedConvergence(max_iter) from error
        if result.converged or result.aggregates["change"] < enough:
            return result
    raise nx.PowerIterationFailedConvergence(max_iter)


def pagerank(
    G: Converted,
    alpha: float = 0.85,
    personalization: Mapping[Node, float] | None = None,
    max_iter: int = 100,
    tol: float = 1e-6,
    nstart: object = None,
    weight: Weight = "weight",
    dangling: object = None,
) -> dict[Node, float]:
    decline(nstart=nstart is not None, dangling=dangling is not None, alpha_outside_0_to_1=not 0 <= alpha <= 1)
    if not G:
        return {}
    shares = None if personalization is None else _shares_by_id(G, personalization)
    given = {"damping": alpha, "personalization": shares, "max_supersteps": max_iter + 1}
    return G.by_node(_converge(programs.pagerank, G, weight, max_iter, enough=len(G) * tol, tolerance=tol, **given))


def _shares_by_id(G: Converted, personalization: Mapping[Node, float]) -> dict[int, float]:
    """Returns a personalization by id, without the nodes that the graph lacks."""
    shares = {G.ids[node]: float(share) for node, share in personalization.items() if node in G.ids}
    decline(negative_personalization=any(share < 0 for share in shares.values()))
    if not any(shares.values()):
        raise ZeroDivisionError("the personalization is zero for every node")
    return shares


def hits(
    G: Converted, max_iter: int = 100, tol: float = 1e-8, nstart: object = None, normalized: bool = True
) -> tuple[dict[Node, float], dict[Node, float]]:
    decline(nstart=nstart is not None, unnormalized_scores=not normalized)
    if not G:
        return {}, {}
    limit = _HITS_SUPERSTEPS * max_iter + 2
    result = _converge(programs.hits, G, "weight", max_iter, enough=0, tolerance=tol, max_supersteps=limit)
    return G.by_node(result, "hub"), G.by_node(result, "authority")


def katz_centrality(
    G: Converted,
    alpha: float = 0.1,
    beta: object = 1.0,
    max_iter: int = 1000,
    tol: float = 1e-6,
    nstart: object = None,
    normalized: bool = True,
    weight: Weight = None,
) -> dict[Node, float]:
    decline(nstart=nstart is not None, a_beta_for_each_node=not isinstance(beta, numbers.Real))
    if not G:
        return {}
    given = {"alpha": alpha, "beta": beta, "normalized": False, "max_supersteps": max_iter}
    result = _converge(programs.katz_centrality, G, weight, max_iter, enough=len(G) * tol, tolerance=tol, **given)
    scores = G.by_node(result)
    if normalized and (length := math.hypot(*scores.values())):
        return {node: score / length for node, score in scores.items()}
    return scores


def eigenvector_centrality(
    G: Converted, max_iter: int = 100, tol: float = 1e-6, nstart: object = None, weight: Weight = None
) -> dict[Node, float]:
    decline(nstart=nstart is not None)
    if not G:
        raise nx.NetworkXPointlessConcept("a graph without nodes has no eigenvector")
    given = {"shift": 1.0, "max_supersteps": max_iter + 2}
    total = len(G) * tol  # NetworkX's tolerance is for each node, and the library's is for all together.
    result = _converge(programs.eigenvector_centrality, G, weight, max_iter, enough=total, tolerance=total, **given)
    return G.by_node(result)


def betweenness_centrality(
    G: Converted,
    k: int | None = None,
    normalized: bool = True,
    weight: Weight = None,
    endpoints: bool = False,
    seed: random.Random | None = None,
) -> dict[Node, float]:
    size = len(G)
    if k == size:
        k = None  # A sample of all the nodes gives the exact answer.
    decline(endpoints=endpoints, a_sample_of_fewer_than_two=k is not None and k < 2)
    graph, column = G.graph(weight), None if weight is None else "weight"
    decline(a_weight_of_zero=column is not None and 0 in graph.edges()["weight"].to_numpy())
    if k is None or size <= 2:
        return G.by_node(programs.betweenness_centrality(graph, normalized=normalized, weight=column))
    assert seed is not None  # NetworkX makes a generator before it calls a backend.
    sources = set(seed.sample(G.nodes, k))
    ids = sorted(G.ids[node] for node in sources)
    result = programs.betweenness_centrality(graph, ids, normalized=normalized, weight=column)
    # A sampled node lies on none of its own paths, so its estimate rests on one source fewer.
    return {node: score * (size - 1) / (len(sources) - (node in sources)) for node, score in G.by_node(result).items()}


def closeness_centrality(
    G: Converted, u: Node | None = None, distance: Weight = None, wf_improved: bool = True
) -> dict[Node, float]:
    decline(a_single_node=u is not None, scores_that_are_not_scaled=not wf_improved)
    if not G:
        return {}
    return G.by_node(programs.closeness_centrality(G.graph(distance), weight=None if distance is None else "weight"))


def harmonic_centrality(
    G: Converted, nbunch: object = None, distance: Weight = None, sources: object = None
) -> dict[Node, float]:
    decline(distance=distance is not None)
    ids = None if sources is None else [G.ids[node] for node in G.original.nbunch_iter(sources)]
    scores = dict.fromkeys(G.nodes, 0.0) if ids == [] else G.by_node(programs.harmonic_centrality(G.graph(), ids))
    return G.picked(scores, nbunch)
