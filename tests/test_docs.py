"""Every Python block in the README and the docs runs, from the top of its page."""

import inspect
import math
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import vertexflow as vf
from tests.compiler.trials import as_a_program, same
from vertexflow import programs
from vertexflow.compiler.failures import Uncompilable

ROOT = Path(__file__).resolve().parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if BLOCK.search(page.read_text())]


def script(page):
    """The page's code with all else blanked, so that a traceback gives the page's own line numbers."""
    text, code = page.read_text(), ""
    for block in BLOCK.finditer(text):
        code += "\n" * (text.count("\n", 0, block.start(1)) - code.count("\n")) + block[1]
    return code


@pytest.mark.parametrize(
    "page", [PAGES[0], *(pytest.param(page, marks=pytest.mark.slow) for page in PAGES[1:])], ids=lambda page: page.name
)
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


def examples_of_what_compiles():
    """Yields each example in the table, with whether it is said to compile."""
    _, section = (ROOT / "docs" / "programs.md").read_text().split("\n## What compiles\n")
    for row in section.split("| | compiles | is interpreted |\n|---|---|---|\n")[1].split("\n\n")[0].splitlines():
        _, _, compiled, interpreted, _ = row.split("|")
        yield from (
            (example, cell is compiled) for cell in (compiled, interpreted) for example in re.findall("`(.*?)`", cell)
        )


@pytest.mark.parametrize(("example", "compiles"), list(examples_of_what_compiles()))
def test_the_table_of_what_compiles_is_true(example, compiles):
    _, section = (ROOT / "docs" / "programs.md").read_text().split("\n## What compiles\n")
    scope = {"__name__": __name__, "math": math, "np": np}
    exec(f"{BLOCK.search(section)[1]}\ndef example(n, text):\n    return ({example},)", scope)
    function, arguments = scope["example"], (scope["n"], scope["text"])
    expected = function(*arguments)
    if compiles:
        assert same(as_a_program(function, "n, text", arguments)(*arguments), expected, tolerance=1e-12)
    else:
        with pytest.raises(Uncompilable):
            as_a_program(function, "n, text", arguments)
