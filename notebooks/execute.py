"""Executes the named notebooks, or all. With --save, it keeps the outputs that a viewer without a kernel can show."""

import argparse
from pathlib import Path

import nbformat
from nbclient import NotebookClient

FOLDER = Path(__file__).resolve().parent
WIDGET = "application/vnd.jupyter.widget-view+json"


def keep_static_outputs(notebook):
    notebook.metadata.pop("widgets", None)
    for cell in notebook.cells:
        if cell.cell_type == "code":
            for output in cell.outputs:
                output.get("data", {}).pop(WIDGET, None)
            cell.outputs = [output for output in cell.outputs if output.get("data") or output.get("text")]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, default=sorted(FOLDER.glob("*.ipynb")))
    parser.add_argument("--save", action="store_true")
    arguments = parser.parse_args()
    for path in arguments.paths:
        print(path.name, flush=True)
        notebook = nbformat.read(path, 4)
        NotebookClient(notebook, timeout=300, record_timing=False).execute(cwd=FOLDER)
        if arguments.save:
            keep_static_outputs(notebook)
            nbformat.write(notebook, path)
