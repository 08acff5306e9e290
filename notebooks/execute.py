"""Executes the named notebooks, or all. With --save, it keeps their outputs, and of each picture the still form."""

import argparse
from pathlib import Path

import nbformat
from nbclient import NotebookClient

FOLDER = Path(__file__).resolve().parent


def keep_still_outputs(notebook):
    for cell in notebook.cells:
        if cell.cell_type == "code":
            for data in (output.get("data", {}) for output in cell.outputs):
                if "image/png" in data:
                    data.pop("text/html", None)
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
            keep_still_outputs(notebook)
            nbformat.write(notebook, path)
