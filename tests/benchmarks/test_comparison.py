import json
import os
import shutil
import subprocess
import sys
from dataclasses import asdict

import numpy as np
import pytest

from benchmarks.compare import nist, ours, pages, plan, race, references, tables, timing, verdicts
from benchmarks.compare.__main__ import ROOT, main
from benchmarks.compare.cases import Case, TableData, Way
from benchmarks.compare.machine import least_seconds
from benchmarks.compare.peers import PEERS
from benchmarks.data import regression
from tests import exact

MACHINE = {
    "processor": "Abacus",
    "system": "Wood",
    "threads": 2,
    "bandwidth": 88e9,
    "flops": 250e9,
    "versions": {"polars-ds": None},
}


def timed(seconds, right=True):
    return {"way": "", "seconds": seconds, "memory": 0, "digits": 15.0 * right, "right": right}


def saved_with(name, results):
    record = {"case": asdict(plan.ROWS[name].case), "results": results}
    return {"quick": False, "machine": MACHINE, "records": {name: record}}


@pytest.mark.skipif(np.finfo(np.longdouble).nmant < 63, reason="long double is no wider here")
@pytest.mark.parametrize(("n", "ridge"), [(8, 0), (60, 0), (60, 3)])
def test_the_reference_fit_matches_exact_fractions(n, ridge):
    X, y = regression(n, 2, "correlated")
    weights = np.arange(1.0, n + 1)
    params, unique = references.least_squares(X, y, weights, ridge)
    assert unique
    truth = exact.solve(X, y, weights, ridge=ridge)
    assert references.correct_digits(params, [truth.intercept, *truth.coef]) > 14.5


def test_the_reference_for_categories_checks_estimates_and_errors():
    formulas = pytest.importorskip("statsmodels.formula.api")
    data = TableData(Case("formula", 200, 2, levels=(3, 5)))
    fit = formulas.ols(data.formula, data.table).fit()
    terms = ["Intercept", *data.terms[1:]]
    params, stderr = fit.params[terms], fit.bse[terms]
    digits_of = references.judge(data, {})
    assert digits_of([params, stderr]) > 12
    assert digits_of(params) > 12
    assert digits_of([params, 1.001 * stderr]) == pytest.approx(3)
    assert digits_of([1.001 * params, stderr]) == pytest.approx(3)


def test_digits_count_the_worst_entry_and_nothing_for_nonsense():
    assert references.correct_digits([10, 1.0001], [10, 1]) == pytest.approx(5)
    assert references.correct_digits([10, np.nan], [10, 1]) == 0
    assert references.correct_digits([10], [10, 10]) == 0


SMALL = [
    Case("ols", 200, 6, "one-hot", container="pandas"),
    Case("ols", 200, 4, weighted=True, missing=True),
    Case("ols", 200, 4, targets=3, ridge=2.0),
    Case("ols", 20, 60, weighted=True, same_input=True),
    *(
        Case("ols", 200, 4, dtype="int8", container=container, same_input=True)
        for container in ("F", "strided", "sparse", "pandas", "polars", "arrow")
    ),
    Case("errors", 200, 3, cov_type="HC3"),
    Case("errors", 200, 3, cov_type="HAC", size=4),
    Case("metric", 200, targets=2, weighted=True, metric="r2_score"),
]


@pytest.mark.parametrize("case", SMALL, ids=str)
def test_fastols_and_a_trusted_peer_both_match_the_reference(case):
    pytest.importorskip("statsmodels")
    results = race.race(case, timing.QUICK)["results"]
    assert results["fastols"].get("digits", 0) > 11, results["fastols"]
    if case.same_input:
        assert results["raw BLAS"]["right"]
    assert results["statsmodels" if case.task == "errors" else "scikit-learn"]["digits"] > 11


def test_a_wrong_or_failing_peer_is_reported_and_never_the_fastest(monkeypatch):
    class Panic(BaseException):
        pass

    def broken(data):
        raise Panic("no such version\nand a backtrace")

    def careless(data):
        yield Way("guess", lambda: [3, 2])

    def two_ways(data):
        yield from careless(data)
        yield from PEERS["lstsq"][1]["simple"](data)

    peers = {ways.__name__: ("numpy", {"simple": ways}) for ways in (broken, careless, two_ways)}
    monkeypatch.setattr(race, "PEERS", peers | {"absent": ("not installed", {"simple": broken})})
    record = race.race(Case("simple", 100), timing.QUICK)
    assert set(record["results"]) == {"fastols", *peers}
    assert record["results"]["broken"] == {"error": "Panic: no such version"}
    assert not record["results"]["careless"]["right"]
    assert race.fastest_peer(record) == "two_ways"


def test_a_wrong_answer_of_ours_meets_no_target_and_fails_the_command(monkeypatch, capsys):
    monkeypatch.setitem(ours.TASKS, "simple", lambda data: Way("guess", lambda: [3, 2]))
    assert main(["--quick", "--only", "^simple"]) == 1
    assert "| simple 1e6 | no right answer | 3x |" in capsys.readouterr().out


def test_contestants_take_turns():
    order = []
    calls = {name: lambda name=name: order.append(name) for name in "ab"}
    timing.interleave(calls, timing.Pace(rounds=3, burst=0, budget=np.inf, pause=0))
    assert "".join(order) == "ababab"


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_that_a_call_frees_again_is_counted():
    assert timing.gauge(lambda: np.ones(10**7).sum())[2] == pytest.approx(8e7, rel=0.1)


def test_a_target_is_judged_against_its_own_peer_and_a_loss_is_marked():
    results = {"fastols": timed(0.02), "scikit-learn": timed(0.4), "lstsq": timed(0.01)}
    saved = saved_with("QR 1e6 x 10", results | {"intelex": timed(0.001, right=False)})
    (verdict,) = verdicts.on_everything(saved["records"])
    assert (verdict.measured, verdict.met) == ("20.0x scikit-learn", True)
    assert "| lstsq 10.0 ms | **0.500x** |" in tables.summary(saved)


def test_no_published_table_has_targets_or_a_share_above_the_limit():
    saved = saved_with("ols 1e6 x 10", {"fastols": timed(0.0005), "lstsq": timed(0.05)})
    assert tables.summary(saved).endswith("| 100x | 0.0 MB / 0.0 MB | 15.0 / 15.0 |  |  |")
    assert tables.summary(saved_with("ols 1e6 x 10", {"fastols": timed(0.002)})).endswith("50% |")
    assert not any("target" in text for text in pages.render(saved).values())
    assert "| ols 1e6 x 10 | 100x lstsq | 4x | yes |" in tables.targets(saved)


def test_the_targets_of_tables_are_judged():
    results = {"fastols": timed(1) | {"memory": 40e6}, "tabmat": timed(5), "scikit-learn": timed(2)}
    frames = {"pandas categorical": timed(1), "pandas text": timed(2), "Polars text": timed(3)}
    records = {plan.CATEGORIES: {"results": results}, plan.TEXT: {"results": frames}}
    assert [verdict.met for verdict in verdicts.on_tables(records)] == [True, False, True, False]


def test_the_limit_is_the_slower_of_memory_and_arithmetic():
    assert least_seconds(asdict(Case("ols", 10**6, 10)), MACHINE) == pytest.approx(1e-3)
    assert least_seconds(asdict(Case("ols", 10**6, 50)), MACHINE) == pytest.approx(1e-2)


def test_a_cliff_is_found_where_it_is():
    curve = [{"n": 100, "p": p, "seconds": (p + 1) * (3 if p >= 9 else 1)} for p in range(1, 20)]
    (verdict,) = verdicts.on_studies({"widths": curve})
    assert (verdict.measured, verdict.met) == ("3.00x, at p = 9", False)


def test_filling_a_page_changes_only_what_is_between_its_markers():
    page = "above <!-- a -->old<!-- /a --> below"
    assert pages.fill(page, "a", r"\1") == "above <!-- a -->\n\n\\1\n\n<!-- /a --> below"
    with pytest.raises(ValueError, match="<!-- b -->"):
        pages.fill(page, "b", "new")


def test_nist_scores_match_the_published_ones(reference_data):
    digits = nist.measure()
    allowed = [14.1, 13.5, 14.7, 15, 14.6, 7.6, 15, 13.2, 15, 15, 15]
    np.testing.assert_allclose(list(digits[nist.EXACT].values()), allowed, atol=0.4)
    assert digits["lstsq"]["NoInt1"] > 14


@pytest.mark.parametrize("options", [["--quick"], ["--only", "simple"], ["--only", "of text"]])
def test_a_quick_or_partial_run_is_not_published(options, capsys):
    with pytest.raises(SystemExit, match="2"):
        main([*options, "--write"])
    assert "needs a full run" in capsys.readouterr().err


def test_the_handicaps_of_openblas_are_dropped():
    program = (
        "from benchmarks.compare.machine import os, restart_fairly; restart_fairly(); "
        "print('OPENBLAS_L2_SIZE' in os.environ)"
    )
    environment = os.environ | {"OPENBLAS_L2_SIZE": "512"}
    output = subprocess.check_output([sys.executable, "-c", program], env=environment, cwd=ROOT)
    assert output.split() == [b"False"]


def test_the_tables_are_right_and_can_be_published_alone(tmp_path):
    for module in ("matplotlib", "pandas", "polars", "pyarrow"):
        pytest.importorskip(module)
    (tmp_path / "docs").mkdir()
    for page in pages.PAGES:
        shutil.copy(ROOT / page, tmp_path / page)
    file = tmp_path / "run.json"
    options = ["--quick", "--only", "^table", "--save", str(file), "--write"]
    assert main([*options, "--root", str(tmp_path)]) == 0

    saved = json.loads(file.read_text())
    assert all(each["digits"] > 11 for each in saved["records"][plan.TEXT]["results"].values())
    for page in pages.PAGES:
        expected = (ROOT / page).read_text(encoding="utf-8")
        if page == "docs/performance.md":
            expected = pages.fill(expected, "categories", tables.categories(saved))
        assert (tmp_path / page).read_text(encoding="utf-8") == expected
    assert not (tmp_path / "docs" / "images").exists()


def test_a_quick_run_fills_every_section_and_one_row_can_be_redone(tmp_path):
    for module in ("matplotlib", "dask", "pandas", "polars", "pyarrow"):
        pytest.importorskip(module)
    (tmp_path / "docs").mkdir()
    for page in pages.PAGES:
        shutil.copy(ROOT / page, tmp_path / page)
    file = str(tmp_path / "run.json")

    def load():
        return json.loads((tmp_path / "run.json").read_text())

    assert main(["--quick", "--only", "^(?!start-up|.*3000 x 13)", "--save", file]) == 0
    first = load()["records"]
    redo = ["--load", file, "--only", "^simple", "--save", file]
    assert main([*redo, "--write", "--root", str(tmp_path)]) == 0
    assert [name for name, new in load()["records"].items() if new != first[name]] == ["simple 1e6"]

    texts = pages.render(load())
    written = "".join((tmp_path / page).read_text(encoding="utf-8") for page in pages.PAGES)
    assert all(texts[name] in written for name in [*tables.SECTIONS, "headline"])
    assert len(list(tmp_path.glob("docs/images/*.svg"))) == 4
