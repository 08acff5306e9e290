import html
import itertools
import json
import math
import os
import re
import signal
import subprocess
import sys

import networkx as nx
import pandas as pd
import pytest
from scipy.spatial import KDTree

import vertexflow as vf
from benchmarks.textbook import Components, ShortestPaths
from tests.graphs import column, load, messy
from vertexflow import programs
from vertexflow.display import colors, scene

MARKUP = '<img src=x onerror="alert(1)">$\\oops$'


def content_of(picture):
    """What the view's script is given."""
    return json.loads(html.unescape(re.search("data-content='(.*?)'", picture.to_html())[1]))


def summary_of(shown):
    return dict(re.findall("<tr><th [^>]*>([^<]*)</th><td [^>]*>([^<]*)</td>", shown._repr_html_()))


def test_summaries(here_and_on_actors):
    graph = vf.datasets.karate_club(**here_and_on_actors)
    assert all(f">{text}<" in graph._repr_html_() for text in ("Undirected graph", 34, 78, "club", "weight"))
    own, ranks = graph.run(Components()), programs.pagerank(graph)
    assert all(text in own._repr_html_() for text in ("Components", f"{own.supersteps} supersteps", "component"))
    scores = ranks.to_pandas()["score"]
    assert summary_of(ranks)["columns"] == f"score ({scores.min():.4g} to {scores.max():.4g})"
    assert "aggregates" not in summary_of(ranks) and "Result of pagerank" in repr(ranks)
    parts = programs.connected_components(graph.subgraph(edges="weight > 3"))
    assert summary_of(parts)["components"] == str(parts.to_pandas()["component"].nunique())


def test_what_is_closed_still_has_a_summary():
    with vf.from_edges([(1, 2)], workers=0) as graph:
        turned, parts = graph.reverse(), programs.connected_components(graph)
    assert summary_of(graph)["workers"] == summary_of(turned)["workers"] == "closed"
    assert summary_of(parts)["columns"] == "component"


def test_colors_and_sizes_follow_the_columns(here_and_on_actors):
    twin = messy(edges=30)
    result = load(twin, **here_and_on_actors).run(Components())
    drawing, components = result.draw(size="component"), column(result)
    ids, content = drawing.ids, content_of(drawing)
    assert ids == sorted(twin) and drawing.caption == ""
    drawn = {(ids[a], ids[b]) for lines in content["lines"] for a, b in lines["pairs"]}
    assert drawn == {(a, b) for a, b in twin.edges() if a != b}
    vertices = dict(zip(ids, content["vertices"], strict=True))
    largest = max(nx.weakly_connected_components(twin), key=len)
    assert {id for id, vertex in vertices.items() if vertex["fill"] == colors.PALETTE[0]} == largest
    assert {id: int(dict(vertex["rows"])["in-degree"]) for id, vertex in vertices.items()} == dict(twin.in_degree)
    sizes = pd.Series(drawing.figure().axes[0].collections[-1].get_widths())
    assert sizes.rank().tolist() == pd.Series([components[id] for id in ids]).rank().tolist()


@pytest.mark.parametrize(
    ("values", "texts"),
    [
        (range(2019, 2024), "2019 2020 2021 2022 2023"),
        ([*map(float, range(6)), math.inf], "0 1 2 3 4 5 infinite"),
        (range(1990, 2024), "1992 1998 2004 2010 2016 2022"),
        ([1.0001, 1.0002, None], "1.0001 1.0002 missing"),
        ([*"abcdefghijk", None], "a b c d e f g h i 2 others, missing"),
    ],
)
def test_a_legend_has_true_values_and_explains_gray(values, texts):
    assert " ".join(text for text, _ in colors.Colors("x", list(values), None).legend()) == texts


def test_a_dense_graph_is_drawn_by_communities_which_can_be_single_discs():
    twin = nx.planted_partition_graph(3, 40, 0.5, 0.02, seed=0)
    graph = vf.from_networkx(twin, workers=0)
    vertices = pd.DataFrame(content_of(graph.draw())["vertices"])
    assert vertices.groupby(vertices.index // 40)["fill"].nunique().tolist() == [1, 1, 1]
    points = vertices[["x", "y"]].to_numpy()
    nearest = KDTree(points).query(points, 2)[1][:, 1]
    assert (nearest // 40 == vertices.index // 40).all()
    groups = content_of(graph.draw_groups("block"))
    assert [vertex["rows"] for vertex in groups["vertices"]] == [[["id", id], ["vertices", "40"]] for id in "012"]
    assert "the 2 largest of 3, with 67%" in graph.draw_groups("block", limit=2).caption


def test_missing_values_are_a_group_apart_from_the_word_for_them():
    people = pd.DataFrame({"id": [1, 2, 3, 4], "state": ["found", "missing", None, None]})
    groups = content_of(vf.from_edges([(1, 2), (2, 3), (3, 4)], vertices=people, workers=0).draw_groups("state"))
    sizes = dict((value for _, value in vertex["rows"]) for vertex in groups["vertices"])
    assert sizes == {"found": "1", "'missing'": "1", "missing": "2"}


@pytest.mark.slow
def test_enron_is_drawn_with_true_degrees_and_by_community(shared_data):
    graph = vf.read(shared_data / "real" / "email-Enron.txt.gz", workers=0)
    vertices = content_of(graph.draw())["vertices"]
    [hub] = [vertex for vertex in vertices if vertex["label"] == "5038"]
    assert hub["radius"] == max(vertex["radius"] for vertex in vertices)
    assert dict(hub["rows"]) == {"id": "5038", "degree": "2,766", "in-degree": "1,383", "out-degree": "1,383"}
    discs = [((vertex["x"], vertex["y"]), vertex["radius"]) for vertex in vertices]
    assert all(math.dist(a, b) > r + s for (a, r), (b, s) in itertools.combinations(discs, 2))
    sizes = programs.louvain(graph).to_pandas()["label"].value_counts()
    assert set(sizes.index[:10]) <= set(graph.draw_groups().ids)


def test_the_sides_of_a_bipartite_graph_can_colour_it():
    drawing = vf.from_edges([(1, 1), (1, 2), (2, 2)], bipartite=True, workers=0).draw(color="side")
    colours = {id: vertex["fill"] for id, vertex in zip(drawing.ids, content_of(drawing)["vertices"], strict=True)}
    assert colours[0, 1] == colours[0, 2] != colours[1, 1] == colours[1, 2]


def test_a_large_graph_is_cut_and_says_so(monkeypatch):
    twin = nx.barabasi_albert_graph(500, 2, seed=0)
    graph = vf.from_networkx(twin, workers=0)
    hubs = graph.draw(limit=20)
    assert set(hubs.ids) == set(sorted(twin, key=lambda id: -twin.degree(id))[:20])
    assert hubs.caption.startswith("Showing 20 of 500 vertices: those of highest degree.")
    assert (
        "draw_groups()" in hubs.caption == content_of(hubs)["caption"] and hubs.figure().get_supxlabel() == hubs.caption
    )
    near = graph.draw(around=499, hops=1)
    assert set(near.ids) == {499, *twin[499]} and "within 1 hop of 499" in near.caption
    monkeypatch.setattr(scene, "MOST_EDGES", 5)
    assert "A sample of 5 of" in graph.draw(limit=20).caption


def test_ids_and_values_stay_text():
    vertices = pd.DataFrame({"id": [MARKUP, "b", "c"], MARKUP: [MARKUP, "_b", None], "x": [math.nan, math.inf, 1]})
    graph = vf.from_edges([(MARKUP, "b")], vertices=vertices, workers=0)
    drawing = graph.draw(color=MARKUP, size="x", label=MARKUP, around=MARKUP)
    for page in (graph._repr_html_(), drawing.to_html()):
        assert "<img src=x" not in page and "&lt;img" in page
    assert content_of(drawing)["colorName"] == MARKUP
    assert drawing._repr_mimebundle_()["image/png"].startswith(b"\x89PNG")  # as mathematics, it would not parse


@pytest.mark.parametrize("twin", [nx.Graph(), nx.empty_graph(1), nx.DiGraph([(1, "1"), ((0, 0), (0, 0))])])
def test_odd_graphs_draw(twin):
    graph = vf.from_networkx(twin, workers=0)
    assert len(content_of(graph.draw())["vertices"]) == len(twin)
    assert graph.draw().figure()._repr_png_() and graph.plot_degrees()._repr_png_()


def test_a_replay_shows_values_spreading(here_and_on_actors):
    replay = vf.from_networkx(nx.path_graph(4), **here_and_on_actors).replay(ShortestPaths(source=0))
    expected = [[vertex if vertex <= step else math.inf for vertex in range(4)] for step in range(5)]
    assert replay.values.to_numpy().tolist() == expected
    frames = content_of(replay)["frames"]
    assert [[(vertex, text) for vertex, _, text in frame["changes"]] for frame in frames[1:3]] == [
        [(1, "1")],
        [(2, "2")],
    ]
    with pytest.raises(vf.InputError, match="the supersteps 0 to 4, and no superstep 99"):
        replay.figure(99)
    assert [axes.get_title() for axes in replay.figure().axes[:4:3]] == ["superstep 0: 4 ran", "superstep 4: 1 ran"]


def test_charts(here_and_on_actors):
    twin = messy()
    graph = load(twin, **here_and_on_actors)
    result = graph.run(Components())
    panels, has_peers = result.plot().axes, len(graph.layout) > 1
    drawn = [line.get_ydata().tolist() for axes in panels for line in axes.lines]
    assert drawn == [
        result.stats[name].tolist() for name in ["active", "messages", "seconds"] + ["bytes_sent"] * has_peers
    ]
    assert [len(bars) for bars in panels[-1].containers] == [len(graph.layout)] * 2 * has_peers
    points = graph.plot_degrees().axes[0].lines[0].get_xydata().tolist()
    assert points == [[degree, count] for degree, count in enumerate(nx.degree_histogram(twin)) if degree and count]
    bars = vf.plot_partitioners(pd.DataFrame({"cut": [0.5, 0.25], "kind": "x"}, index=["hash", "chunk"])).axes
    assert [[bar.get_width() for bar in axes.patches] for axes in bars] == [[0.5, 0.25]]


def test_bad_requests(monkeypatch):
    graph = vf.datasets.karate_club(workers=0)
    for options in ({"color": "clan"}, {"size": "club"}, {"limit": 0}, {"color": "club", "categorical": False}):
        with pytest.raises(vf.InputError):
            graph.draw(**options)
    with pytest.raises(vf.InputError, match="there are: distance"):
        graph.replay(ShortestPaths(source=0), color="club")
    monkeypatch.setitem(sys.modules, "ipywidgets", None)
    with pytest.raises(vf.Error, match="needs ipywidgets"):
        graph.draw().widget()
    assert {"image/png", "text/html"} < graph.draw()._repr_mimebundle_().keys()


def test_a_column_of_another_result_gets_a_hint():
    class Reading(vf.Vertex):
        old: float = vf.column("distance")

    class Idle(vf.Pregel[Reading, int]):
        def compute(self, vertex, messages):
            vertex.vote_to_halt()

    graph = vf.datasets.karate_club(workers=0)
    graph.run(ShortestPaths(source=0))
    other = graph.run(Components())
    calls = [graph.draw, graph.contract, lambda name: other.draw(size=name), lambda name: other.top(by=name)]
    for call in [*calls, lambda _: graph.run(Idle())]:
        with pytest.raises(vf.InputError, match="'distance' is a column of an earlier result"):
            call("distance")


@pytest.mark.slow
def test_a_chart_marks_a_lost_worker(ray_cluster):
    with vf.from_networkx(nx.path_graph(9), workers=2, threads=1) as graph:
        pid = graph.layout["pid"][1]
        with pytest.warns(vf.RecoveryWarning):
            result = graph.run(
                Components(), on_superstep=lambda stats: stats.superstep == 3 and os.kill(pid, signal.SIGKILL)
            )
        [mark] = [line for line in result.plot().axes[0].lines if line.get_label() == "worker lost"]
        assert result.losses == [mark.get_xdata()[0]] == [4] and summary_of(result)["workers lost"] == "in superstep 4"


def test_importing_the_package_imports_no_drawing_library():
    code = "import sys, vertexflow; print(*{'matplotlib', 'ipywidgets', 'IPython'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""
