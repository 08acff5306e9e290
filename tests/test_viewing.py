import math
import subprocess
import sys

import networkx as nx
import pandas as pd
import pytest

import vertexflow as vf
from benchmarks.textbook import Components, ShortestPaths
from tests.graphs import column, load, messy
from vertexflow.display import colors, scene

MARKUP = '<img src=x onerror="alert(1)">$\\oops$'


def dots(figure):
    return figure.axes[0].collections[-1]


def test_summaries():
    graph = vf.datasets.karate_club(workers=0)
    assert all(f">{text}<" in graph._repr_html_() for text in ("Undirected graph", 34, 78, "club", "weight"))
    result = graph.run(Components())
    assert all(text in result._repr_html_() for text in ("Components", f"{result.supersteps} supersteps", "component"))
    graph.close()
    assert "closed" in graph._repr_html_()


def test_colors_and_sizes_follow_the_columns(here_and_on_actors):
    twin = messy(edges=30)
    result = load(twin, **here_and_on_actors).run(Components())
    drawing, components = result.draw(size="component"), column(result)
    assert drawing.ids == sorted(twin) and drawing.caption == ""
    data = drawing.widget().children[0].data
    assert {(int(e["source"]), int(e["target"])) for e in data["edges"]} == {(a, b) for a, b in twin.edges() if a != b}
    largest = max(nx.weakly_connected_components(twin), key=len)
    assert {int(n["key"]) for n in data["nodes"] if n["attributes"]["color"] == colors.PALETTE[0]} == largest
    sizes = pd.Series(dots(drawing.figure()).get_sizes())
    assert sizes.rank().tolist() == pd.Series([components[id] for id in drawing.ids]).rank().tolist()


def test_a_large_graph_is_cut_and_says_so(monkeypatch):
    twin = nx.barabasi_albert_graph(500, 2, seed=0)
    graph = vf.from_networkx(twin, workers=0)
    hubs = graph.draw(limit=20)
    assert set(hubs.ids) == set(sorted(twin, key=lambda id: -twin.degree(id))[:20])
    assert hubs.caption == "Showing 20 of 500 vertices: those of highest degree."
    assert hubs.caption in hubs.widget().children[1].value and hubs.figure().get_supxlabel() == hubs.caption
    near = graph.draw(around=499, hops=1)
    assert set(near.ids) == {499, *twin[499]} and "within 1 hop of 499" in near.caption
    monkeypatch.setattr(scene, "MOST_EDGES", 5)
    assert "A sample of 5 of" in graph.draw(limit=20).caption


def test_ids_and_values_stay_text():
    vertices = pd.DataFrame({"id": [MARKUP, "b", "c"], MARKUP: [MARKUP, "_b", None], "x": [math.nan, math.inf, 1]})
    graph = vf.from_edges([(MARKUP, "b")], vertices=vertices, workers=0)
    drawing = graph.draw(color=MARKUP, size="x", label=MARKUP, around=MARKUP)
    view, legend = drawing.widget().children
    for html in (graph._repr_html_(), legend.value):
        assert "<img" not in html and "&lt;img" in html
    # The widget writes attributes' names and a palette's categories into the page as they are.
    assert not any("<" in name for node in view.data["nodes"] for name in node["attributes"])
    assert view.visual_variables["nodeColor"]["type"] == "raw"
    assert drawing._repr_mimebundle_()["image/png"].startswith(b"\x89PNG")  # as mathematics, it would not parse


@pytest.mark.parametrize("twin", [nx.Graph(), nx.empty_graph(1), nx.DiGraph([(1, "1"), ((0, 0), (0, 0))])])
def test_odd_graphs_draw(twin):
    graph = vf.from_networkx(twin, workers=0)
    assert len(graph.draw().widget().children[0].data["nodes"]) == len(twin)
    assert graph.draw().figure()._repr_png_() and graph.plot_degrees()._repr_png_()


def test_a_replay_shows_values_spreading(here_and_on_actors):
    replay = vf.from_networkx(nx.path_graph(4), **here_and_on_actors).replay(ShortestPaths(source=0))
    expected = [[vertex if vertex <= step else math.inf for vertex in range(4)] for step in range(5)]
    assert replay.values.to_numpy().tolist() == expected
    controls, image = replay.widget().children
    first, controls.children[1].value = image.value, 2
    assert first != image.value == replay.figure(2)._repr_png_()
    assert [axes.get_title() for axes in replay.figure().axes[:4:3]] == ["superstep 0: 4 ran", "superstep 4: 1 ran"]


def test_charts(here_and_on_actors):
    twin = messy()
    graph = load(twin, **here_and_on_actors)
    result = graph.run(Components())
    activity, traffic, time, workers = result.plot().axes
    drawn = [line.get_ydata().tolist() for axes in (activity, traffic, time) for line in axes.lines]
    assert drawn == [result.stats[name].tolist() for name in ("active", "messages", "bytes_sent", "seconds")]
    assert [len(bars) for bars in workers.containers] == [len(graph.layout)] * 2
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
    monkeypatch.setitem(sys.modules, "ipysigma", None)
    with pytest.raises(vf.Error, match="needs ipysigma"):
        graph.draw().widget()
    assert "image/png" in graph.draw()._repr_mimebundle_()


def test_importing_the_package_imports_no_drawing_library():
    code = "import sys, vertexflow; print(*{'matplotlib', 'ipysigma', 'ipywidgets', 'IPython'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""
