import pytest

from benchmarks import sweep
from benchmarks.compare import ours, timing
from benchmarks.compare.cases import Way

TINY = ["--gigabytes", "0.002", "--call-seconds", "0.01"]


@pytest.fixture(autouse=True)
def _no_waiting(monkeypatch):
    monkeypatch.setattr(sweep, "BRISK", timing.QUICK)
    monkeypatch.setattr(sweep, "FULL", timing.QUICK)


def test_draws_repeat_cover_every_task_and_keep_to_the_memory_budget():
    cases = [sweep.draw(5, index, 0.5, 1) for index in range(400)]
    assert cases[7] == sweep.draw(5, 7, 0.5, 1) != sweep.draw(6, 7, 0.5, 1)
    assert {case.task for case in cases} == set(ours.TASKS)
    assert max(8 * case.n * case.p for case in cases) < 0.5e9 / 10
    assert any(case.p > case.n for case in cases)


def test_a_listed_case_can_be_rerun(capsys):
    assert sweep.main([*TINY, "--task", "simple", "--seconds", "0"]) == 0
    index, _, shape, *_ = capsys.readouterr().out.split()
    assert sweep.main([*TINY, "--case", index]) == 0
    detail = capsys.readouterr().out
    assert f"task='simple', n={shape.removesuffix('x1')}," in detail
    assert "raw BLAS" in detail


@pytest.mark.parametrize(("seconds", "summary"), [(9e-4, "No case took"), (3e-3, "in 0 and")])
def test_only_cases_of_a_millisecond_are_judged(seconds, summary, monkeypatch, capsys):
    results = {"fastols": seconds, "NumPy": 1e-5}
    record = {"results": {name: {"seconds": s, "right": True} for name, s in results.items()}}
    monkeypatch.setattr(sweep, "race", lambda *_: record)
    assert sweep.main(["--cases", "1"]) == 0
    assert summary in capsys.readouterr().out


def test_a_wrong_answer_fails_the_sweep(monkeypatch, capsys):
    monkeypatch.setitem(ours.TASKS, "simple", lambda data: Way("guess", lambda: [3, 2]))
    assert sweep.main([*TINY, "--task", "simple", "--seconds", "0"]) == 1
    assert "FAILED" in capsys.readouterr().out
