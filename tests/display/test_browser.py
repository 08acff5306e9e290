"""A notebook in a real JupyterLab, in Chromium. Screenshots are left in the tests' temporary folder."""

import itertools
import json
import math
import os
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest

pytestmark = pytest.mark.slow

MARKUP = '<img src=x onerror="window.pwned=1"></script>$x$\'&amp;'
CELLS = {
    "setup": "import networkx as nx, pandas as pd, vertexflow as vf\nfrom vertexflow import programs",
    "dense": "twin = nx.stochastic_block_model([120] * 4, [[.3 if a == b else .01 for a in range(4)] for b in range(4)], seed=0)\n"  # noqa: E501
    "vf.from_networkx(twin).draw()",
    "years": f"ids = ['ann', 'bob', 'cy', 'di', {MARKUP!r}, 'eve']\n"
    "people = pd.DataFrame({'id': ids, 'joined': [2019, 2020, 2021, 2022, 2023, None]})\n"
    "graph = vf.from_edges(list(zip(ids, ids[1:])), vertices=people)\ngraph.draw('joined')",
    "replay": "class Count(vf.Vertex):\n    total: int = 0\n\n"
    "class Counting(vf.Pregel[Count, int]):\n    def compute(self, vertex, messages):\n        vertex.total += 10\n"
    "        if self.superstep == 3:\n            vertex.vote_to_halt()\n\ngraph.replay(Counting())",
    "widget": "import ipywidgets\nipywidgets.HBox([graph.draw().widget()])",
    "mistake": "class Wrong(Counting):\n    def compute(self, vertex, messages):\n        vertex.totl += 1\n\n"
    "graph.run(Wrong())",
}
ONLY_LOOPBACK = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@contextmanager
def jupyterlab(folder):
    homes = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")
    environment = {name: value for name, value in os.environ.items() if name != "RAY_ADDRESS"}
    environment |= dict.fromkeys(homes, str(folder / "home"))
    options = ["--no-browser", "--allow-root", "--ip=127.0.0.1", "--expose-app-in-browser", "--LabApp.news_url=None"]
    options += [
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--LabApp.extension_manager=readonly",
    ]
    command = [sys.executable, "-m", "jupyterlab", *options]
    with subprocess.Popen(command, cwd=folder, env=environment, stderr=subprocess.DEVNULL) as server:
        try:
            while not any((folder / "home").glob("jpserver-*.html")):
                assert server.poll() is None
                time.sleep(0.2)
            yield json.loads(next((folder / "home").glob("jpserver-*.json")).read_text())
        finally:
            server.terminate()


class Lab:
    def __init__(self, page, server, folder):
        self.page, self.server, self.folder = page, server, folder

    def open(self, name):
        self.page.goto(f"{self.server['url']}lab/tree/{name}?reset&token={self.server['token']}")
        self.page.wait_for_function("window.jupyterapp?.shell.currentWidget?.sessionContext?.isReady")

    def do(self, command, **arguments):
        self.page.evaluate(
            "async ([name, given]) => { await jupyterapp.commands.execute(name, given) }", [command, arguments]
        )

    def output(self, name):
        output = self.page.locator(".jp-Cell").nth(list(CELLS).index(name)).locator(".jp-Cell-outputArea")
        output.scroll_into_view_if_needed()
        return output

    def shoot(self, name):
        self.page.screenshot(path=self.folder / f"{name}.png")


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    playwright = pytest.importorskip("playwright.sync_api", reason="needs the extras `browser` and `notebook`")
    nbformat, folder = pytest.importorskip("nbformat"), tmp_path_factory.mktemp("browser")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on the PATH")
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, CELLS.values())))
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
    nbformat.write(notebook, folder / "first.ipynb")
    with jupyterlab(folder) as server, playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium, args=ONLY_LOOPBACK)
        lab = Lab(browser.new_page(viewport={"width": 1400, "height": 3200}), server, folder)
        lab.page.set_default_timeout(60_000)
        lab.open("first.ipynb")
        lab.page.evaluate("void jupyterapp.commands.execute('notebook:run-all-cells')")
        lab.page.get_by_text("did you mean").wait_for()
        lab.shoot("light")
        yield lab
        browser.close()


def boxes(locator):
    return locator.evaluate_all("all => all.map(each => each.getBoundingClientRect().toJSON())")


def overlap(a, b):
    return a["left"] < b["right"] and b["left"] < a["right"] and a["top"] < b["bottom"] and b["top"] < a["bottom"]


def panel(view):
    return dict(row.split("\t") for row in view.locator(".panel tr").all_inner_texts())


def test_nothing_in_a_dense_drawing_collides(lab):
    view = lab.output("dense")
    discs = view.locator("circle").evaluate_all("all => all.map(c => [c.cx, c.cy, c.r].map(n => n.baseVal.value))")
    assert len(discs) == 300
    assert all(math.dist(a[:2], b[:2]) > a[2] + b[2] for a, b in itertools.combinations(discs, 2))
    labels = boxes(view.locator("text"))
    assert len(labels) > 5 and not any(itertools.starmap(overlap, itertools.combinations(labels, 2)))
    assert not overlap(*boxes(view.locator(".body > *")))
    assert view.locator(".legend .dot").count() == 4


def test_a_view_has_arrowheads_a_legend_and_true_values_as_text(lab):
    view = lab.output("years")
    assert view.locator(".legend").inner_text().split() == ["joined", *map(str, range(2019, 2024)), "missing"]
    assert sum(path.get_attribute("d").count("Z") for path in view.locator(".arrowheads").all()) == 5
    view.get_by_placeholder("Find a vertex").press_sequentially("bob")
    assert panel(view)["joined"] == "2020" and lab.page.locator(".jp-Cell").count() == len(CELLS)
    view.locator("circle").first.click()
    assert panel(view) == {
        "id": MARKUP, "degree": "2", "in-degree": "1", "out-degree": "1", "joined": "2023", "neighbours shown": "2"
    }  # fmt: skip
    assert lab.page.evaluate("window.pwned") is None
    before = boxes(view.locator("circle"))
    view.get_by_title("Zoom in").click()
    assert boxes(view.locator("circle")) != before
    lab.output("widget").locator("circle").first.wait_for()


def test_a_mistake_is_short_and_names_its_cell(lab):
    text = lab.output("mistake").inner_text()
    assert f"Cell In[{len(CELLS)}], line 3" in text and "did you mean 'total'" in text and text.count("\n") < 15


def test_the_controls_can_be_read_in_the_dark(lab):
    lab.do("apputils:change-theme", theme="JupyterLab Dark")
    lab.page.wait_for_selector("body[data-jp-theme-light=false]", state="attached")
    lab.page.wait_for_selector("#jupyterlab-splash", state="detached")
    script = "all => all.map(each => [getComputedStyle(each).color, getComputedStyle(each).backgroundColor])"
    colors = lab.output("years").locator("input, button").evaluate_all(script)
    assert colors == [["rgb(255, 255, 255)", "rgba(0, 0, 0, 0)"]] * 4
    lab.shoot("dark")


def test_pictures_outlast_the_kernel_and_show_where_no_script_runs(lab):
    lab.do("docmanager:save")
    lab.do("kernelmenu:shutdown")
    saved = json.loads((lab.folder / "first.ipynb").read_text())
    lab.open("first.ipynb")
    view = lab.output("replay")
    view.get_by_label("Superstep").fill("2")
    view.locator("circle").last.click()
    assert panel(view)["total"] == "30" and view.locator(".status").inner_text() == "superstep 2: 6 ran"

    saved["cells"][0]["source"] = "# Another's notebook is not trusted."
    (lab.folder / "foreign.ipynb").write_text(json.dumps(saved))
    lab.open("foreign.ipynb")
    for name in ("dense", "years", "replay"):
        assert lab.output(name).locator("img").evaluate("image => image.decode().then(() => image.width)") > 500
        assert lab.output(name).locator("circle").count() == 0
    lab.shoot("untrusted")
