"""The package as a whole, and the examples in its docs."""

import ast
import doctest
import importlib
import importlib.metadata
import pkgutil
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest

import jaxneuro

ROOT = Path(__file__).parent.parent


def imported_names():
    for path in Path(jaxneuro.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_every_import_is_public_and_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    required = project["dependencies"] + extras["xlsx"] + extras["atlas"]
    # That package goes online when it is imported, so only its file may be read.
    declared = {re.split(r"[^\w-]", name)[0].replace("-", "_") for name in required} - {
        "wormneuroatlas"
    }
    declared |= {"sklearn", "threadpoolctl"}  # the extra `recognition`, as it is imported
    assert {name.split(".")[0] for name in imported_names()} - sys.stdlib_module_names <= declared
    assert not [name for name in imported_names() if "._" in name or ".internal" in name]


def test_importing_is_light_and_changes_no_setting():
    code = (
        "import sys, jax, equinox, diffrax, optax; before = dict(jax.config.values);"
        "import jaxneuro;"
        "[getattr(jaxneuro, x) for x in {*jaxneuro.__all__} - {'experiments', 'io', 'plot'}];"
        "assert all(jax.config.values[name] == value for name, value in before.items());"
        "assert not {'pandas', 'matplotlib', 'xarray'} & sys.modules.keys();"
        "jax.config.update('jax_num_cpu_devices', 2)"  # which fails once a back end has started
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_help_needs_no_jax():
    code = "import sys, jaxneuro.cli; assert 'jax' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_extras_are_loaded_only_when_needed():
    extras = {"openpyxl", "h5py", "sklearn"}
    code = f"import sys, jaxneuro.experiments; assert not {extras} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_docstring_examples():
    names = [
        m.name
        for m in pkgutil.walk_packages(jaxneuro.__path__, "jaxneuro.")
        if "__main__" not in m.name
    ]
    failed, tried = map(
        sum, zip(*(doctest.testmod(importlib.import_module(name)) for name in names))
    )
    assert failed == 0 < tried


PAGES = [
    page
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    if "```python\n" in page.read_text("utf-8")
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_manuals_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(
        "\n".join(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.S)),
        {"__name__": "__main__"},
    )


@pytest.mark.smoke
def test_the_readmes_commands_run_on_synthetic_tables(tmp_path):
    times = np.linspace(0, 0.3, 31)
    tables = {
        "wiring": "pre,post,type,weight\nA,B,chemical,1\n",
        "stimuli": "trial,cell,start,stop,amplitude\n1,A,0,0.3,1\n",
        "new-stimuli": "trial,cell,start,stop,amplitude\n2,A,0,0.3,1\n",
        "recordings": "trial,time,A\n" + "".join(f"1,{t},{-np.expm1(-t / 0.05)}\n" for t in times),
    }
    for name, text in tables.items():
        (tmp_path / f"{name}.csv").write_text(text)
    commands = re.findall(r"^jaxneuro .*", (ROOT / "README.md").read_text("utf-8"), re.M)
    for command in commands:
        subprocess.run([sys.executable, "-m", *command.split()], cwd=tmp_path, check=True)
    predicted = np.genfromtxt(tmp_path / "predictions.csv", delimiter=",", names=True)["A"]
    np.testing.assert_allclose(predicted, -np.expm1(-times / 0.05), atol=0.03)


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda x: x.name
)
def test_the_manuals_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.is_file(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.M)
            assert anchor in [
                re.sub(r"\]\(.*?\)|[^\w -]", "", x).replace(" ", "-") for x in headings
            ], anchor
