"""Every Python block in the README and the docs runs, from the top of its page."""

import inspect
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import vertexflow as vf
from vertexflow import programs

ROOT = Path(__file__).resolve().parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if BLOCK.search(page.read_text())]


def script(page):
    """The page's code with all else blanked, so that a traceback gives the page's own line numbers."""
    text, code = page.read_text(), ""
    for block in BLOCK.finditer(text):
        code += "\n" * (text.count("\n", 0, block.start(1)) - code.count("\n")) + block[1]
    return code


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_page_runs(page, tmp_path):
    path = tmp_path / f"page_{page.stem}.py"
    path.write_text(script(page))
    environment = {name: value for name, value in os.environ.items() if name != "RAY_ADDRESS"}
    done = subprocess.run([sys.executable, path], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_reference_has_every_public_name_with_its_parameters():
    reference = (ROOT / "docs" / "api.md").read_text()
    assert [name for name in vf.__all__ if not re.search(rf"`vf\.{name}\b", reference)] == []
    graph = vf.datasets.karate_club(workers=0)
    for owner in (graph, programs.pagerank(graph)):
        for name in (name for name in dir(owner) if not name.startswith("_")):
            member = inspect.getattr_static(owner, name)
            if inspect.isfunction(member):
                _, *parameters = inspect.signature(member).parameters.values()
                name += f"({', '.join(str(p.replace(annotation=p.empty)) for p in parameters)})".replace("'", '"')
            assert f"`{name}`" in reference
