import json
import shutil
from dataclasses import asdict

import numpy as np
import pytest

from benchmarks import panels, parquet
from benchmarks.compare import __main__ as command
from benchmarks.compare import effect_references, pages, plan, race, references, timing, verdicts
from benchmarks.compare.cases import Case
from benchmarks.compare.effect_cases import InstrumentData, PanelData


def dummies(keys):
    return np.hstack([key[:, None] == np.unique(key) for key in keys])


@pytest.mark.parametrize("mobility", [0.05, 0.005])
def test_workers_have_ten_years_and_move_at_the_stated_rate(mobility):
    worker, firm, year = panels.panel(f"movers {100 * mobility:g}%", 10**5).keys
    np.testing.assert_array_equal(10 * worker + year, np.arange(10**5))
    moved = np.diff(firm.reshape(-1, 10)) != 0
    assert moved.mean() == pytest.approx(mobility, rel=0.15)


def test_shuffling_changes_only_the_order():
    both = (panels.panel("ring", 500, shuffled=shuffled) for shuffled in (False, True))
    ordered, shuffled = (np.column_stack([*keys, X, y]) for keys, X, y in both)
    assert (ordered != shuffled).any()
    np.testing.assert_array_equal(np.unique(ordered, axis=0), np.unique(shuffled, axis=0))


@pytest.mark.parametrize("solver", ["within", "scipy"])
@pytest.mark.parametrize("design", panels.DESIGNS)
def test_the_reference_slopes_are_those_of_the_dummy_regression(design, solver, monkeypatch):
    pytest.importorskip(solver)
    monkeypatch.setattr(effect_references, "installed", lambda name: solver == "within")
    data = PanelData(Case("effects", 700, 2, design))
    slopes = np.linalg.lstsq(np.hstack([data.X, dummies(data.factors)]), data.y)[0][:2]
    assert references.judge(data, {})(slopes) > 12


CASES_WITH_ERRORS = [
    Case("effects", 1000, 2, "one factor"),
    Case("effects", 1000, 2, "one factor", cov_type="cluster"),
    Case("effects", 1000, 2, "two factors", shuffled=True),
    Case("effects", 1000, 3, "two factors", cov_type="cluster"),
    Case("iv", 300, 1, size=1, container="polars"),
    Case("iv", 300, 4, cov_type="HC1", size=2),
]


@pytest.mark.parametrize("case", CASES_WITH_ERRORS, ids=str)
def test_every_contestant_matches_the_reference(case):
    pytest.importorskip("polars")
    results = race.race(case, timing.QUICK)["results"]
    assert results["fastols"].get("digits", 0) > 10, results
    assert all(result.get("right") for result in results.values()), results


def test_wrong_standard_errors_cost_digits():
    data = InstrumentData(Case("iv", 300, 2, size=2))
    params, stderr = effect_references.with_instruments(data)
    assert references.judge(data, {})([params, 1.001 * stderr]) == pytest.approx(3)


@pytest.mark.parametrize(("memory", "met"), [(49, True), (51, False)])
def test_memory_is_judged_against_that_of_within(memory, met):
    results = {
        "fastols": {"seconds": 1, "memory": memory, "right": True},
        "within": {"seconds": 4, "memory": 100, "right": True},
    }
    judged = verdicts.on_rows({"effects 1e7, ring": {"results": results}}, plan.LARGE_ROWS)
    assert [verdict.met for verdict in judged] == [True, met]


def test_the_slow_sections_run_only_when_asked_for(monkeypatch):
    asked = []
    monkeypatch.setattr(command, "_measure", lambda names, *_: asked.append(set(names)))
    for options in ([], ["--section", "large", "parquet"], ["--only", "1e7, ring$"]):
        command.main(["--quick", *options])
    default, sections, one = asked
    assert default == set(plan.MEASUREMENTS) - {*plan.SHAPE_ROWS, *sections, plan.SERVICE}
    assert sections == {*plan.LARGE_ROWS, *plan.PARQUET}
    assert one == {"effects 1e7, ring"}


def test_part_of_a_section_is_not_published(capsys):
    with pytest.raises(SystemExit, match="2"):
        command.main(["--section", "effects", "--only", "ring", "--write"])
    assert "a whole --section" in capsys.readouterr().err


def test_publishing_the_effects_changes_no_other_section(tmp_path):
    for module in ("matplotlib", "pandas"):
        pytest.importorskip(module)
    (tmp_path / "docs").mkdir()
    for page in pages.PAGES:
        shutil.copy(command.ROOT / page, tmp_path / page)
    file = tmp_path / "run.json"
    options = ["--quick", "--section", "effects", "--save", str(file), "--write"]
    assert command.main([*options, "--root", str(tmp_path)]) == 0

    text = pages.render(json.loads(file.read_text()))["effects"]
    for page in pages.PAGES:
        expected = (command.ROOT / page).read_text(encoding="utf-8")
        if page == "docs/performance.md":
            expected = pages.fill(expected, "effects", text)
        assert (tmp_path / page).read_text(encoding="utf-8") == expected


@pytest.mark.parametrize("shuffled", [False, True])
def test_the_parquet_file_holds_each_worker_in_each_year(shuffled, tmp_path, monkeypatch):
    reader = pytest.importorskip("pyarrow.parquet")
    monkeypatch.setattr(parquet, "ROW_GROUP", 700)
    parquet.write(parquet.Study(rows=2000, shuffled=shuffled), tmp_path / "panel.parquet")
    table = reader.read_table(tmp_path / "panel.parquet")
    cells = 10 * table["worker"].to_numpy() + table["year"].to_numpy()
    np.testing.assert_array_equal(np.bincount(cells), np.full(200, 10))
    assert (np.diff(cells) < 0).any() == shuffled


@pytest.mark.parametrize("fault", [{"rows_read": 999}, {"miss": 6.0}, {"miss": np.nan}])
def test_a_wrong_answer_from_parquet_is_not_recorded(fault, monkeypatch):
    right = {"rows_read": 1000, "miss": 1.0}
    monkeypatch.setattr(parquet, "_write_and_fit", lambda study: asdict(study) | right | fault)
    with pytest.raises(ArithmeticError, match="wrong"):
        parquet.measure(parquet.Study(rows=1000))
