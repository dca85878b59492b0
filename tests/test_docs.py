"""The docs' code runs, their links lead somewhere, and the reference is complete."""

import re

import matplotlib
import pytest

import fastols
from tests.conftest import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
# Code, and any output that the page states right after it.
BLOCK = re.compile(r"^```python\n(.*?)^```(?:\n\n```text\n(.*?)^```)?", re.M | re.S)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, tmp_path, monkeypatch, capsys):
    text = page.read_text("utf-8")
    links = re.findall(r"\]\((?!http|#)([^)#]+)", text)
    assert [link for link in links if not (page.parent / link).exists()] == []
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for code, stated in BLOCK.findall(text):
        exec(compile(code, page.name, "exec"), names)
        printed = capsys.readouterr().out
        assert not stated or [line.rstrip() for line in printed.splitlines()] == stated.splitlines()


@pytest.mark.parametrize("page", ["CONTRIBUTING.md", "docs/architecture.md", "docs/race.md"])
def test_the_files_and_functions_that_a_page_names_exist(page):
    folders = [ROOT / each for each in ("fastols", "tests", "benchmarks", ".github")]
    paths = [path for folder in folders for path in folder.rglob("*") if path.suffix != ".pyc"]
    places = " ".join(path.as_posix() + "/" * path.is_dir() for path in paths) + " "
    source = "".join(path.read_text("utf-8") for path in paths if path.suffix == ".py")
    text = (ROOT / page).read_text("utf-8")
    files = re.findall(r"`([\w/]+(?:\.py|\.yml|_\w+/))`", text)
    functions = re.findall(r"`([A-Za-z_]+_\w+)`", text)
    assert files
    assert [name for name in files if f"/{name} " not in places] == []
    assert [name for name in functions if name not in source + places] == []


def test_the_reference_has_every_public_name():
    words = set(re.findall(r"\w+", (ROOT / "docs/api.md").read_text("utf-8")))
    classes = [
        fastols.Fit,
        fastols.Fits,
        fastols.Line,
        fastols.Accumulator,
        fastols.CrossValidation,
    ]
    members = [name for each in classes for name in dir(each) if not name.startswith("_")]
    assert {*fastols.__all__, *fastols.metrics.__all__, *fastols.plot.__all__, *members} <= words
    assert set(fastols._LAZY) <= words
