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
