"""The page that lists the API."""

import re
from pathlib import Path

import jaxneuro
from jaxneuro import experiments, io, plot

PAGE = Path(__file__).parent.parent / "docs" / "api.md"


def test_every_public_name_is_listed_once_and_no_other():
    first_columns = re.findall(r"^\| (`.*?) \|", PAGE.read_text("utf-8"), re.M)
    listed = re.findall(r"`(.*?)`", " ".join(first_columns))
    modules = {"": jaxneuro, "io.": io, "plot.": plot, "experiments.": experiments}
    public = {prefix + name for prefix, module in modules.items() for name in module.__all__}
    assert sorted(public - {*listed}) == [], "missing from the page"
    assert sorted({*listed} - public) == [], "no longer public"
    assert len(listed) == len(public)
