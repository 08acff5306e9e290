"""Named, absent and variable-length edges and conditions in `match`, and weighted paths, against NetworkX."""

import itertools
import subprocess
import sys

import networkx as nx
import pandas as pd
import pytest

import vertexflow as vf
from tests.graphs import load, messy
from vertexflow.engine.queries import reach


def rows(frame):
    return sorted(map(tuple, frame.values.tolist()))


def weights(twin, a, b):
    return [data["weight"] for data in twin.get_edge_data(a, b, default={}).values()]


def has_path(twin, a, b, least, most):
    simple = nx.DiGraph(twin) if twin.is_directed() else nx.Graph(twin)
    if a == b:
        return any(a in cycle and len(cycle) >= least for cycle in nx.simple_cycles(simple, most))
    return any(len(path) > least for path in nx.all_simple_paths(simple, a, b, most))


@pytest.fixture(params=[True, False], ids=["directed", "undirected"])
def twin(request):
    return messy(3, vertices=16, edges=30, directed=request.param)


def test_named_edges_give_a_row_each_and_conditions_join_them(twin, here_and_on_actors):
    graph = load(twin, **here_and_on_actors)
    paths = [
        (a, b, c, e, f)
        for a, b, c in itertools.permutations(twin, 3)
        for e, f in itertools.product(weights(twin, a, b), weights(twin, b, c))
    ]
    found = graph.match("(a)-[e]->(b)-[f]->(c)")
    assert list(found.columns) == ["a", "b", "c", "e.weight", "f.weight"] and rows(found) == sorted(paths)
    expected = [(a, b, c, e, f) for a, b, c, e, f in paths if 2 < e < f and a < c and not twin.has_edge(c, a)]
    for where in ("2 < e.weight < f.weight & a < c.id", lambda m: m.eval("2 < `e.weight` < `f.weight` and a < c")):
        assert rows(graph.match("(a)-[e]->(b)-[f]->(c); !(c)->(a)", where)) == sorted(expected)
    pairs = [
        (a, b, *both)
        for a, b in itertools.permutations(twin, 2)
        for both in itertools.permutations(weights(twin, a, b), 2)
    ]
    assert rows(graph.match("(a)-[e]->(b); (b)<-[f]-(a)")) == sorted(pairs)
    assert rows(graph.match("(a)-[e]-(a)")) == sorted((a, weight) for a in twin for weight in weights(twin, a, a))
    assert rows(graph.match("(a)-[e]->(b)-[f]->(c)", limit=7)) == rows(
        load(twin, workers=0).match("(a)-[e]->(b)-[f]->(c)", limit=7)
    )


@pytest.mark.parametrize(("least", "most"), [(1, 3), (2, 2), (3, 5)])
@pytest.mark.parametrize("most_keys", [reach.MOST_KEYS, 20])
def test_paths_of_bounded_length(twin, least, most, most_keys, simulated, monkeypatch):
    monkeypatch.setattr(reach, "MOST_KEYS", most_keys)
    graph, edge = load(twin, workers=3, threads=1), f"-[*{least}..{most}]->"
    joined = {(a, b) for a, b in itertools.product(twin, twin) if has_path(twin, a, b, least, most)}
    assert rows(graph.match(f"(a){edge}(b)")) == sorted((a, b) for a, b in joined if a != b)
    assert rows(graph.match(f"(a){edge}(a)")) == sorted((a,) for a, b in joined if a == b)
    for sign, wanted in (("", True), ("!", False)):
        expected = {
            (a, b) for a, b in itertools.permutations(twin, 2) if twin.has_edge(a, b) and ((b, a) in joined) == wanted
        }
        assert rows(graph.match(f"(a)->(b); {sign}(b){edge}(a)")) == sorted(expected)


def test_a_condition_is_applied_as_early_as_it_can_be():
    graph = vf.from_edges([(a, b, a) for a, b in itertools.permutations(range(200), 2)], workers=0)
    pattern = "(a)-[e]->(b)-[f]->(c)-[g]->(d)-[h]->(x)"  # which has 3e11 matches without it
    assert len(graph.match(pattern, "e.weight == 1 and f.weight == 2 and g.weight == 3 and h.weight == 4")) == 196


@pytest.mark.parametrize(
    ("pattern", "where", "message"),
    [
        ("(a)-[*]->(b)", None, "needs bounds"),
        ("(a)-[*0..2]->(b)", None, "needs bounds"),
        ("(a)-[e*2]->(b)", None, "only a single edge"),
        ("(a)-[a]->(b)", None, "to an edge and to something else"),
        ("(a); !(a)->(b)", None, "in one piece"),
        ("(a)->(b); !(a)<-(b)<-(a)", None, "before a single edge"),
        ("(a)-[:t]->(b)", None, "no text column 'type'"),
        ("(a)-[e]->(b)", "e.wieght > 1", "of e it can read: e.weight"),
        ("(a)-[e]->(b)", "z.weight > 1", "where names 'z'"),
        ("(a)-[e]->(b)", "e.weight >", "no expression"),
        ("(a)-[e]->(b)", "e.weight > e.weight.mean()", "changes with the other rows"),
    ],
)
def test_mistakes_are_named(pattern, where, message):
    with pytest.raises(vf.InputError, match=message):
        load(messy(), workers=0).match(pattern, where)


CYCLES = """
import resource, sys, vertexflow as vf
graph = vf.read(sys.argv[1], columns=["source", "target", "rating", "at"], workers=0)
for length in (2, 3, 4):
    ends, edges = "abcd"[:length] + "a", "efgh"[:length]
    pattern = "(a)" + "".join(f"-[{edge}]->({end})" for edge, end in zip(edges, ends[1:]))
    print(len(graph.match(pattern, " < ".join(f"{edge}.at" for edge in edges), limit=10**8)))
print(next(line.split()[1] for line in open("/proc/self/status") if "VmHWM" in line))
"""


@pytest.mark.slow
def test_time_ordered_cycles_of_payments_fit_a_gigabyte(shared_data):
    path = shared_data / "real" / "soc-sign-bitcoinotc.csv"
    output = subprocess.run([sys.executable, "-c", CYCLES, path], capture_output=True, text=True, check=True).stdout
    *counts, kilobytes = map(int, output.split())
    later = {}
    for source, target, _, at in pd.read_csv(path, header=None).itertuples(index=False):
        later.setdefault(source, {})[target] = at
    expected = [0, 0, 0]

    def follow(trail, since):
        onward = later.get(trail[-1], {})
        expected[len(trail) - 2] += onward.get(trail[0], 0) > since
        for other, at in onward.items() if len(trail) < 4 else ():
            if at > since and other not in trail:
                follow([*trail, other], at)

    for source, onward in later.items():
        for target, at in onward.items():
            follow([source, target], at)
    assert counts == expected and kilobytes < 10**6


@pytest.mark.parametrize("along", ["out", "in", "all"])
def test_a_weighted_path_is_a_lightest_and_the_same_on_any_layout(twin, along, here_and_on_actors):
    for *_, data in twin.edges(data=True):
        data["weight"] = data["weight"] % 4 / 2
    graph, alone = load(twin, **here_and_on_actors), load(twin, workers=0, threads=1)
    view = (
        nx.MultiGraph(twin.edges(data=True))
        if along == "all"
        else twin.reverse()
        if along == "in" and twin.is_directed()
        else twin
    )
    for source, target in itertools.product(list(view)[:3], view):
        path = graph.path(source, target, along, weight="weight")
        assert path == alone.path(source, target, along, weight="weight")
        if nx.has_path(view, source, target):
            assert (path[0], path[-1]) == (source, target)
            assert nx.path_weight(view, path, "weight") == nx.dijkstra_path_length(view, source, target)
        else:
            assert path is None


@pytest.mark.parametrize(("value", "message"), [(-1, "0 or more"), (None, "missing"), ("x", "not numbers")])
def test_a_path_refuses_other_weights(value, message):
    graph = vf.from_edges({"source": [1, 2], "target": [2, 3], "cost": [value, value or 1]}, workers=0)
    with pytest.raises(vf.InputError, match=message):
        graph.path(1, 3, weight="cost")


def test_a_loop_is_one_edge_whichever_way_it_is_written():
    graph = vf.from_edges([(1, 1, 5.0), (1, 2, 1.0)], workers=0)
    assert [len(graph.match(f"(a)-[e]->(a); (a){other}(a)")) for other in ("-[f]->", "<-[f]-", "-[f]-")] == [0, 0, 0]


def test_a_weighted_path_crosses_a_worker_that_has_arcs_in_one_direction_only(simulated):
    graph = vf.from_edges([(1, 2, 3), (3, 2, 4)], workers=3, threads=1, partitioner="hash")
    assert graph.path(1, 3, "all", weight="weight") == [1, 2, 3]
