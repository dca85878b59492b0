import json
import math
import subprocess
import sys
from pathlib import Path

import pytest

from fastols._cli import main
from fastols._cli.gate import runs
from fastols._cli.gate.commits import find_commits
from fastols._cli.gate.report import render
from fastols._cli.gate.verdicts import (
    BrokenRun,
    Comparison,
    Outcome,
    Verdict,
    conclude,
    investigate,
)

NAN = math.nan


def timing(base, head, name="a"):
    return Comparison(name, "seconds", base, head)


@pytest.mark.parametrize(
    ("unit", "base", "head", "verdict"),
    [
        ("seconds", 1.0, 1.2, Verdict.SAME),
        ("seconds", 1.0, 1.5, Verdict.WORSE),
        ("seconds", 1.5, 1.0, Verdict.BETTER),
        ("seconds", 1.0, None, Verdict.FAILED),
        ("seconds", None, None, Verdict.FAILED),
        ("seconds", 1.0, NAN, Verdict.VANISHED),
        ("seconds", NAN, 1.0, Verdict.NEW),
        ("seconds", None, 1.0, Verdict.FIXED),
        ("seconds", NAN, NAN, Verdict.SKIPPED),
        ("relative error", 1e-14, 5e-14, Verdict.SAME),
        ("relative error", 1e-14, 2e-13, Verdict.WORSE),
        ("score", -10, -30, Verdict.BETTER),
        ("score", -10, -9, Verdict.SAME),
        ("score", -10, -3, Verdict.WORSE),
        ("score", -10, 1, Verdict.WORSE),
        ("score", 1, -10, Verdict.BETTER),
        ("bytes", 0, 0, Verdict.SAME),
        ("bytes", 0, 1, Verdict.WORSE),
    ],
)
def test_verdict(unit, base, head, verdict):
    assert Comparison("a", unit, base, head).verdict(1.25) is verdict


@pytest.mark.parametrize(
    ("pairs", "code"),
    [
        ([(1, 1), (2, 1), (NAN, 9), (None, 9), (NAN, NAN)], 0),
        ([(NAN, 1)], 0),
        ([(1, 1), (1, 2)], 1),
        ([(1, 2), (1, None)], 2),
        ([(1, 1), (1, NAN)], 2),
        ([(None, 1), (None, 1)], 2),  # a base that does not build must not pass everything
        ([(NAN, NAN)], 2),
    ],
)
def test_exit_code(pairs, code):
    assert conclude([timing(*pair) for pair in pairs], 1.25)[0] == code


def scripted(*pairs):
    """A measurement that finds these values for "a", one pair a run, beside a steady "b"."""
    answers, calls = iter(pairs), []

    def measure(prefixes, confirming):
        calls.append(list(prefixes))
        return [timing(*next(answers)), timing(1, 1, "b"), timing(NAN, NAN, "unselected")]

    return measure, calls


@pytest.mark.parametrize(
    ("pairs", "outcome"),
    [
        ([(1, 1.05)], Outcome.PASSED),
        ([(1, 3), (1, 1)], Outcome.PASSED),
        ([(1, 3), (1, 2), (1, 1.2)], Outcome.PASSED),
        ([(1, 1.5), (1, 1.5), (1, 1.5)], Outcome.REGRESSED),
        ([(1.3, 1.5), (1, 1.5), (1, 1.5)], Outcome.REGRESSED),
    ],
)
def test_only_suspects_run_again(pairs, outcome):
    measure, calls = scripted(*pairs)
    cases = investigate(measure, ["a", "b"], 1.25)
    assert [case.name for case in cases] == ["a", "b"]
    assert conclude(cases, 1.25)[0] is outcome
    assert calls == [["a", "b"]] + [["a"]] * (len(pairs) - 1)


@pytest.mark.parametrize(
    ("pairs", "verdict"), [([(1.4, 1), (1.1, 1)], Verdict.SAME), ([(1.4, 1)] * 3, Verdict.BETTER)]
)
def test_better_is_confirmed_too(pairs, verdict):
    measure, calls = scripted(*pairs)
    assert investigate(measure, ["a"], 1.25)[0].verdict(1.25) is verdict
    assert len(calls) == len(pairs)


def test_a_prefix_that_selects_nothing_breaks_the_run():
    with pytest.raises(BrokenRun, match="renamed"):
        investigate(scripted((1, 1))[0], ["a", "renamed"], 1.25)


def test_table_puts_the_gravest_first():
    cases = [timing(NAN, 2e-5, "a('x|y')"), timing(0.002, 0.003, "b")]
    assert render(cases, 1.25).splitlines() == [
        "| verdict | case        | base | HEAD  | ratio |",
        "| ------- | ----------- | ---- | ----- | ----- |",
        "| WORSE   | `b`         | 2 ms | 3 ms  | 1.5   |",
        r"| new     | `a('x\|y')` | -    | 20 us | -     |",
    ]


def test_results_are_read_as_lower_quartiles(tmp_path):
    def write(commit, results):
        stored = {"result_columns": ["result", "params", "samples"], "results": results}
        (tmp_path / "machine" / f"{commit}-env.json").write_text(json.dumps(stored))

    (tmp_path / "machine").mkdir()
    units = {"t": {"unit": "seconds"}, "e": {"unit": "relative error"}}
    (tmp_path / "benchmarks.json").write_text(json.dumps(units))
    params = [["1", "2"], ["'qr'"]]
    write("aaaaaaaa", {"t": [[5, 7], params, [[5, 4, 9, 1, 5], [7]]], "e": [[1e-14], []]})
    with pytest.raises(BrokenRun, match="result file"):
        runs.read_results(tmp_path, "a" * 40, "b" * 40)
    write("bbbbbbbb", {"t": [[6, None], params, [[80, 60, 3], [7]]], "e": [None, []]})
    assert runs.read_results(tmp_path, "a" * 40, "b" * 40) == [
        Comparison("t(1, 'qr')", "seconds", 4, 3),
        Comparison("t(2, 'qr')", "seconds", 7, None),
        Comparison("e", "relative error", 1e-14, None),
    ]


def git(*arguments):
    settings = ["-c", "user.name=t", "-c", "user.email=t@example.org", "-c", "commit.gpgsign=false"]
    return subprocess.check_output(["git", *settings, *arguments], text=True).strip()


def commit(message):
    git("commit", "--allow-empty", "-m", message)
    return git("rev-parse", "HEAD")


@pytest.fixture
def fork_point(tmp_path, monkeypatch):
    """Enter a one-commit clone of a branch that is two commits past where it left main."""
    origin = tmp_path / "origin"
    git("init", "--initial-branch=main", str(origin))
    monkeypatch.chdir(origin)
    fork = commit("fork")
    commit("main moves on")
    git("switch", "--create", "change", fork)
    commit("first")
    commit("second")
    git("clone", "--depth=1", "--branch=change", origin.as_uri(), str(tmp_path / "clone"))
    monkeypatch.chdir(tmp_path / "clone")
    return fork


def files_in(folder):
    """The bytes of every file outside `.asv`."""
    paths = (path for path in folder.rglob("*") if ".asv" not in path.parts)
    return {path: path.read_bytes() for path in paths if path.is_file()}


@pytest.mark.parametrize("name", ["origin/main", "main", "HEAD~2", None])
def test_base_is_found_from_a_shallow_clone_which_stays_as_it_was(fork_point, name, tmp_path):
    clone = Path.cwd()
    before = files_in(clone)
    commits = find_commits(clone, name or fork_point, tmp_path)
    assert (commits.base, commits.head) == (fork_point, git("rev-parse", "HEAD"))
    assert git("-C", str(commits.repository), "cat-file", "-t", fork_point) == "commit"
    assert files_in(clone) == before


@pytest.mark.parametrize(("name", "cause"), [("typo", "found no commit"), ("HEAD", "no commits")])
def test_a_useless_base_is_a_broken_run(fork_point, tmp_path, name, cause):
    pytest.importorskip("asv")
    Path("asv.conf.json").write_text('{"version": 1, "repo": "."}')
    summary = tmp_path / "summary.md"
    assert main(["gate", name, "--summary", str(summary)]) == 2
    assert cause in summary.read_text()


@pytest.mark.parametrize(("text", "cause"), [(None, "no asv.conf.json"), ("{", "cannot read")])
def test_a_missing_or_bad_configuration_is_a_broken_run(fork_point, text, cause, capsys):
    pytest.importorskip("asv")
    if text:
        Path("asv.conf.json").write_text(text)
    assert main(["gate", "main"]) == 2
    assert cause in capsys.readouterr().out


def test_without_asv_it_says_how_to_get_it(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "asv.config", None)
    assert main(["gate"]) == 2
    assert "pip install asv\n" in capsys.readouterr().err


@pytest.mark.parametrize("option", ["--factor=1", "--factor=nan", "--threads=0"])
def test_bad_options_are_refused(option, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["gate", option])
    assert f"{option.split('=')[0]}: must" in capsys.readouterr().err


INSTALL = """
import shutil, sys, sysconfig
shutil.copy(sys.argv[1], sysconfig.get_path("purelib"))
"""
SUITE = """
import shop

def track_cost():
    return shop.COST

def track_unlisted():
    raise AssertionError
"""


@pytest.mark.slow
def test_another_project_is_gated_and_only_its_asv_folder_changes(tmp_path, monkeypatch, capsys):
    """Its configuration is in a subfolder, names a remote repository, and uses `{conf_dir}`."""
    pytest.importorskip("asv")
    settings = {
        "version": 1,
        "project": "shop",
        "repo": "https://example.invalid/shop.git",
        "environment_type": "virtualenv",
        "build_command": [],
        "install_command": ["python {conf_dir}/install.py {build_dir}/shop.py"],
        "uninstall_command": [],
    }
    files = {
        "home/.asv-machine.json": '{"version": 1}',
        "shop/shop.py": "COST = 2",
        "shop/speed/asv.conf.json": json.dumps(settings),
        "shop/speed/install.py": INSTALL,
        "shop/speed/benchmarks/__init__.py": "",
        "shop/speed/benchmarks/costs.py": SUITE,
        "shop/speed/benchmarks/gate.txt": "# a comment\ncosts.track_cost\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path / "shop")
    git("init")
    git("add", ".")
    commit("first")
    # The new import makes HEAD's suite fail on the base.
    Path("shop.py").write_text("COST = 30\nTAX = 1")
    Path("speed/benchmarks/costs.py").write_text("from shop import TAX" + SUITE)
    git("add", ".")
    commit("dearer")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("RUSTUP_HOME", str(tmp_path / ".asv"))  # pip asks any rustc for its version
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    before = files_in(tmp_path)

    assert main(["gate", "HEAD~1"]) == 1, Path("speed/.asv/gate.log").read_text()
    assert "| WORSE   | `costs.track_cost` | 2    | 30   | 15    |" in capsys.readouterr().out
    assert files_in(tmp_path) == before
    assert not git("status", "--porcelain")
