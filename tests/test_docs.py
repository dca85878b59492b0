"""The docs' code runs, their links lead somewhere, and the reference is complete."""

import re

import matplotlib
import pytest

import fastols
from tests.conftest import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, tmp_path, monkeypatch):
    text = page.read_text("utf-8")
    links = re.findall(r"\]\((?!http|#)([^)#]+)", text)
    assert [link for link in links if not (page.parent / link).exists()] == []
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for code in re.findall(r"^```python\n(.*?)^```", text, re.M | re.S):
        exec(compile(code, page.name, "exec"), names)


def test_the_reference_has_every_public_name():
    words = set(re.findall(r"\w+", (ROOT / "docs/api.md").read_text("utf-8")))
    classes = [fastols.Fit, fastols.Fits, fastols.Line, fastols.Accumulator]
    members = [name for each in classes for name in dir(each) if not name.startswith("_")]
    assert {*fastols.__all__, *fastols.metrics.__all__, *fastols.plot.__all__, *members} <= words
    assert set(fastols._LAZY) <= words
