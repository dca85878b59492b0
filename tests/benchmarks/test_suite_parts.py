import pytest

import fastols
from benchmarks.suites import accuracy, effects, many_fits, memory, threads
from benchmarks.suites._define import require, require_formulas, timed


def test_a_case_is_prepared_and_warmed_once():
    events = []

    @timed(n=[1, 2])
    def time_example(n):
        events.append("prepare")
        return lambda: events.append(n)

    for n in (1, 1, 2):
        time_example.setup(n)
        time_example(n)
    assert events == ["prepare", 1, 1, 1, "prepare", 2, 2]


@pytest.mark.parametrize("missing", [("no_such_function",), ("ols", "no_such_argument")])
def test_a_missing_api_skips(missing):
    require("ols", "weights")
    with pytest.raises(NotImplementedError, match=missing[-1]):
        require(*missing)


def test_a_commit_without_formulas_skips(monkeypatch):
    require_formulas()
    monkeypatch.setattr(fastols, "ols", lambda X, y, *, data=None: None)
    with pytest.raises(NotImplementedError, match="no formulas"):
        require_formulas()


@pytest.mark.parametrize(
    "workload",
    [
        effects.time_absorb,
        effects.time_absorb_shuffled,
        effects.time_absorb_clustered,
        effects.time_iv,
        accuracy.track_absorb,
        accuracy.track_iv,
        memory.track_allocated_for_effects,
        memory.track_allocated_for_iv,
    ],
)
def test_a_commit_without_effects_or_instruments_skips(workload, monkeypatch):
    monkeypatch.setattr(fastols, "ols", lambda X, y=None, *, cov_type="classical": None)
    monkeypatch.delattr(fastols, "iv")
    with pytest.raises(NotImplementedError, match=r"no absorb|no fastols\.iv"):
        workload.setup(*(values[0] for values in workload.params))


@pytest.mark.parametrize(
    "workload",
    [many_fits.time_rolling_by_time, many_fits.time_half_life, many_fits.time_grouped_stream],
)
def test_a_commit_with_only_plain_windows_and_groups_skips(workload, monkeypatch):
    monkeypatch.setattr(fastols, "rolling", lambda X, y, *, window: None)
    monkeypatch.setattr(fastols, "grouped", lambda X, y, *, by: None)
    with pytest.raises(NotImplementedError, match="takes no"):
        workload.setup(*(values[0] for values in workload.params))


def test_the_callers_share_tells_shared_work_from_serial_work(monkeypatch):
    clocks = {"own": 0.0, "whole": 0.0}
    monkeypatch.setattr(threads.time, "thread_time", lambda: clocks["own"])
    monkeypatch.setattr(threads.time, "process_time", lambda: clocks["whole"])
    monkeypatch.setattr(threads, "_PATIENCE", 0.05)

    def work(helpers):
        clocks["own"] += 1
        clocks["whole"] += 1 + helpers

    assert threads.callers_share(lambda: work(0)) == 1
    assert threads.callers_share(lambda: work(1)) == threads.FLOOR < 1 / 1.25
