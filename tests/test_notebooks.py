"""Every notebook runs, at a small size, and draws its figures."""

import ast
import re
from pathlib import Path

import nbclient
import nbformat
import pytest

FOLDER = Path(__file__).parent.parent / "notebooks"
PATHS = sorted(FOLDER.glob("*.ipynb"))
SMALL = {
    "cells": {"SPACING": 400, "STEPS": 2},
    "chemotaxis": {"STEPS": 2, "WORMS": 2, "DURATION": 3},
    "first-circuit": {"STEPS": 5, "SEEDS": 2},
    "force": {"UNITS": 40, "CYCLES": 1, "MEMORY_UNITS": 40, "PULSES": 10, "SEARCHES": 4},
    "leech": {"PAIRS": 2, "STEPS": 10, "SEEDS": 2},
    "locomotion": {"UNITS": 60, "REPEATS": 1},
    "own-data": {"SEEDS": 2, "STEPS": 100},
    "survey": {"SAMPLES": 200, "STEPS": 5},
    "sweeps": {"SIDE": 3, "SEEDS": 2},
    "worm-atlas": {"CELLS": 30, "FOLDS": 1},
}
"""Values for the settings in each notebook's first cell of code."""

each_notebook = pytest.mark.parametrize("path", PATHS, ids=lambda path: path.stem)


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


@each_notebook
def test_it_is_stored_bare_with_live_links_and_settings(path):
    cells = code_cells(notebook := nbformat.read(path, 4))
    assert not any(cell.outputs or cell.execution_count for cell in cells)
    settings = {line.targets[0].id for line in ast.parse(cells[0].source).body}
    assert settings == SMALL[path.stem].keys()
    text = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")
    links = re.findall(r"\]\((?!http)([^)#]+)", text)
    assert [link for link in links if not (FOLDER / link).exists()] == []


@pytest.mark.smoke
@each_notebook
def test_it_runs_and_shows_its_figures(path, tmp_path, request):
    cells = code_cells(notebook := nbformat.read(path, 4))
    if any("JAXNEURO_DATA" in cell.source for cell in cells):
        request.getfixturevalue("data")
    cells[0].source = "\n".join(f"{name} = {value}" for name, value in SMALL[path.stem].items())
    nbclient.execute(notebook, cwd=tmp_path, timeout=600)
    pictures = [x for cell in cells for x in cell.outputs if "image/png" in x.get("data", {})]
    assert len(pictures) == sum("plot.figure(" in cell.source for cell in cells) > 0
