from dataclasses import replace

import numpy as np
import pytest

from benchmarks.compare import plan, race, references, timing, verdicts
from benchmarks.compare.cases import Case
from benchmarks.compare.window_cases import WindowData

BETA = Case("rolling", 400)


def test_every_estimate_of_a_window_is_checked():
    WLS = pytest.importorskip("statsmodels.api").WLS
    data = WindowData(replace(BETA, p=2, size=30))
    rows = map(data.rows_of, data.checked)
    params = np.array([WLS(data.y[each], data.design[each]).fit().params for each in rows])
    digits_of = references.judge(data, {})
    assert digits_of(params) > 12
    assert digits_of(params[:, :-1]) == 0
    for column in np.eye(3):
        assert digits_of(params + 0.01 * column) < 4


@pytest.mark.parametrize("duration", ["90d", "3mo"])
def test_a_window_by_time_has_the_rows_that_polars_gives_it(duration):
    pl = pytest.importorskip("polars")
    data = WindowData(replace(BETA, n=2000, duration=duration))
    frame = pl.DataFrame({"time": data.times}).with_row_index()
    windows = frame.rolling("time", period=duration).agg("index")["index"]
    for last in data.checked.tolist():
        assert data.rows_of(last)[::-1].tolist() == windows[last].to_list()


@pytest.mark.parametrize(
    "case",
    [replace(BETA, size=30), replace(BETA, size=30, series=4), replace(BETA, half_life=20)],
    ids=str,
)
def test_fastols_and_every_peer_match_the_reference(case):
    pytest.importorskip("polars")
    results = race.race(case, timing.QUICK)["results"]
    assert results["fastols"].get("digits", 0) > 11, results["fastols"]
    assert results["Polars"]["digits"] > 11
    assert [name for name, result in results.items() if not result.get("right")] == []


@pytest.mark.parametrize("name", plan.WINDOW_STUDIES)
def test_the_studies_are_right(name):
    results = plan.MEASUREMENTS[name](quick=True)["results"]
    assert min(result["digits"] for result in results.values()) > 11


def test_a_slow_or_wrong_window_misses_its_target():
    timings = {"plain": (2, 15), "near": (3, 15), "slow": (4, 15), "wrong": (1, 2)}
    results = {name: {"seconds": s, "digits": d} for name, (s, d) in timings.items()}
    judged = verdicts.on_window_study({"results": results})
    assert [verdict.met for verdict in judged] == [True, False, False]
