import json
import subprocess
import sys
from dataclasses import replace

import numba
import numpy as np
import pytest

import fastols
from fastols._cli import main, races, warmup
from fastols._jit.disk_cache import CacheFolders

SMALL = ["bench", "--rows", "2e3", "--features", "3"]
SOLVERS = "auto", "cholesky", "qr", "svd"


@pytest.fixture(autouse=True)
def _no_waiting(monkeypatch):
    monkeypatch.setattr(races, "_PAUSE", 0)
    monkeypatch.setattr(races, "_SECONDS_EACH", 0)
    monkeypatch.setenv("COLUMNS", "80")
    fastols.set_num_threads(2)
    yield
    fastols.set_num_threads(None)


def test_bench_reports_every_runner_as_json(capsys):
    assert main([*SMALL, "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert (report["rows"], report["features"], report["agree"]) == (2000, 3, True)
    assert [(lap["name"], lap["threads"]) for lap in report["simple"]] == [
        ("loop", 1),
        ("vectorized", None),
        ("jit_loop", 1),
        ("jit_vectorized", 1),
        ("jit_vectorized", 2),
    ]
    assert [lap["name"] for lap in report["ols"]][1:] == ["scikit-learn", *SOLVERS]
    assert report["machine"]["threads"] == 2
    assert report["versions"]["numba"] == numba.__version__
    for race, truth in (("simple", [3, 2]), ("ols", [3, 1, 2, 3])):
        for lap in report[race]:
            np.testing.assert_allclose([lap["intercept"], *lap["coef"]], truth, atol=0.25)
            assert lap["speedup"] == pytest.approx(report[race][0]["seconds"] / lap["seconds"])


def test_bench_tables_fit_a_terminal(capsys):
    assert main(SMALL) == 0
    text = capsys.readouterr().out
    assert all(word in text for word in ("jit_vectorized", "numpy lstsq", "The answers agree."))
    assert "…" not in text


def test_bench_fails_when_one_method_is_slightly_wrong(monkeypatch, capsys):
    def skewed(x, y, method, right=fastols.simple):
        line = right(x, y, method)
        return replace(line, slope=line.slope + 1e-6 * (method == "jit_loop"))

    monkeypatch.setattr(fastols, "simple", skewed)
    assert main(SMALL) == 1
    out, err = capsys.readouterr()
    assert "disagree" in err
    assert "The answers agree" not in out


@pytest.fixture
def baseline(tmp_path, monkeypatch, capsys):
    """Saves a run in which every call took 1 s, but for some. From then on, all take 1 s."""
    monkeypatch.setattr(races, "_clock", lambda call: (1.0, call()))
    main([*SMALL, "--json"])
    report = json.loads(capsys.readouterr().out)

    def save(changes):
        for lap in report["simple"] + report["ols"]:
            lap |= changes.get(lap["name"], {})
        report["versions"]["numpy"] = "0.1"
        (tmp_path / "before.json").write_text(json.dumps(report))
        return ["bench", "--baseline", str(tmp_path / "before.json")]

    return save


@pytest.mark.parametrize(
    ("changes", "code", "words"),
    [
        ({"qr": {"seconds": 0.8}}, 0, "Nothing changed beyond the noise"),
        ({"qr": {"seconds": 0.5}}, 1, "SLOWER"),
        ({"qr": {"seconds": 0.5, "noise": 0.6}}, 0, "Nothing changed beyond the noise"),
        ({"qr": {"seconds": 2}}, 0, "faster"),
        ({"scikit-learn": {"seconds": 0.5}}, 0, "slower"),
    ],
)
def test_a_baseline_says_what_changed(baseline, changes, code, words, capsys):
    assert main(baseline(changes)) == code
    out, err = capsys.readouterr()
    assert words in out
    assert f"numpy: 0.1 then, {np.__version__} now" in out
    assert ("slower than the baseline: ols, qr" in err) == bool(code)


@pytest.mark.parametrize("noise", [0.1, 4.0])
def test_a_noisy_baseline_is_named(baseline, noise, capsys):
    assert main(baseline({"qr": {"noise": noise}})) == 0
    assert ("too noisy to tell: ols, qr on 2 threads" in capsys.readouterr().err) == (noise > 1)


def test_a_passing_slow_spell_is_not_a_change(baseline, monkeypatch, capsys):
    arguments = baseline({})
    spell = iter([9.0] * 20)  # the whole of the first race
    monkeypatch.setattr(races, "_clock", lambda call: (next(spell, 1.0), call()))
    assert main([*arguments, "--json"]) == 0
    assert {each["verdict"] for each in json.loads(capsys.readouterr().out)["changes"]} == {"same"}


@pytest.mark.parametrize(
    ("changes", "more", "cause"),
    [
        ({}, ["--rows", "99"], "baseline has 2,000 rows"),
        ({"auto": {"threads": 7}}, [], "no times on the 2 threads"),
        ({"qr": {"seconds": "soon"}}, [], "is not the output of"),
        ({"qr": {"seconds": 0}}, [], "is not the output of"),
    ],
)
def test_a_useless_baseline_is_refused_before_the_races(baseline, changes, more, cause, capsys):
    assert main([*baseline(changes), *more]) == 2
    out, err = capsys.readouterr()
    assert cause in err
    assert not out


def test_plot_draws_each_method(tmp_path):
    pytest.importorskip("matplotlib")
    assert main([*SMALL, "--plot", str(tmp_path / "race.svg")]) == 0
    drawing = (tmp_path / "race.svg").read_text(encoding="utf-8")
    assert all(name in drawing for name in ("jit_loop", "jit_vectorized, 2 threads", "points"))


def test_plot_without_matplotlib_names_the_install_command(monkeypatch, capsys, tmp_path):
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    assert main([*SMALL, "--plot", str(tmp_path / "race.png")]) == 2
    out, err = capsys.readouterr()
    assert 'pip install ".[plot]"' in err
    assert not out


@pytest.mark.parametrize(("name", "cause"), [("race.txt", "png"), ("no/race.png", "no folder")])
def test_a_bad_plot_file_is_refused_before_the_races(name, cause, capsys, tmp_path):
    pytest.importorskip("matplotlib")
    assert main([*SMALL, "--plot", str(tmp_path / name)]) == 2
    out, err = capsys.readouterr()
    assert cause in err
    assert not out


@pytest.mark.parametrize(("rows", "cause"), [("5", "at least 12"), ("1e14", "Lower --rows")])
def test_impossible_sizes_are_refused(rows, cause, capsys):
    assert main(["bench", "--rows", rows]) == 2
    assert cause in capsys.readouterr().err


@pytest.mark.parametrize("rows", ["0", "-3", "2.5", "many", "nan", "inf"])
def test_rows_must_be_a_count(rows, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["bench", "--rows", rows])
    assert "positive whole number" in capsys.readouterr().err


def test_info_runs_as_a_module_and_names_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("NUMBA_NUM_THREADS", "1")
    lines = subprocess.check_output([sys.executable, "-m", "fastols", "info"], text=True)
    facts = {line[:14].strip(): line[14:] for line in lines.splitlines()}
    assert (facts["fastols"], facts["numba"]) == (fastols.__version__, numba.__version__)
    assert facts["threads"] == "1"
    assert facts["kernel cache"].startswith(str(tmp_path))


def test_warmup_needs_a_writable_cache(monkeypatch, capsys):
    monkeypatch.setattr(warmup, "cache_folders", lambda: CacheFolders(None, []))
    assert main(["warmup"]) == 2
    assert "NUMBA_CACHE_DIR" in capsys.readouterr().err


AFTER_WARMUP = """
import numpy as np
from numba.core.event import install_recorder
from scipy.sparse import csr_array

import fastols
from fastols._cli import main
from tests.kernels.memory import census

assert main(["warmup"]) == 0
assert not census.unused_kernels(), f"no step of warmup reaches {census.unused_kernels()}"
rng = np.random.default_rng(1)
for n, p in [(30, 1), (700, 13), (40_000, 21)]:
    X, y, keys = rng.random((n, p)), rng.random(n), rng.integers(3, size=n)
    single = X.astype("float32")
    for call in [
        lambda: fastols.ols(X, y, weights=y).predict(X),
        lambda: fastols.ols(np.asfortranarray(X, "float32"), y, solver="qr").score(X, y),
        lambda: fastols.ols(csr_array(X * (X > 0.92)), y),
        lambda: fastols.ols(csr_array(single * (X > 0.92)), y),
        lambda: fastols.ols(np.tile(X[:9], 50), y[:9], solver="qr", ridge=1.0),
        lambda: fastols.simple(X[:, 0], y, "jit_loop"),
        lambda: fastols.ols(X, y, cov_type="HC2").pvalues,
        lambda: fastols.ols(X, y, cov_type="cluster", clusters=keys).stderr,
        lambda: fastols.ols(X, y, absorb=keys, cov_type="HC2").predict(X, absorb=keys),
        lambda: fastols.ols(X, y, absorb=[keys, keys[::-1]], weights=y).effects["f0"],
        lambda: fastols.ols(X, y, absorb=keys[::-1], cov_type="cluster", clusters=keys).stderr,
        lambda: fastols.iv("y ~ [x ~ z]", data={"y": y, "x": X[:, 0], "z": keys}, cov_type="HC0"),
        lambda: fastols.Accumulator().update(X, y),
        lambda: fastols.rolling(X, y, window=25).stderr,
        lambda: fastols.rolling(X, y, window=25, intercept=False, ridge=1.0),
        lambda: fastols.rolling(X, X[:, 0], window=None),
        lambda: fastols.rolling(X, y, half_life=25, weights=y).pvalues,
        lambda: fastols.rolling(X, y, window=2, on=keys, half_life=1).predict(X, lag=1),
        lambda: fastols.rolling(X, y, window=0.5, on=y, by=keys),
        lambda: fastols.rolling(X, y, window="1mo", on=keys.astype("datetime64[D]")),
        lambda: fastols.grouped(X, y, by=keys).stderr,
        lambda: fastols.grouped("y ~ x", data=[{"y": y, "x": X[:, 0], "k": keys}] * 2, by="k"),
        lambda: fastols.rolling(X[:, [0, 0]], y, window=25),
        lambda: fastols.grouped(X[:, [0, 0]], y, by=keys),
        lambda: fastols.gradient_descent(X, y),
        lambda: fastols.RidgeCV().fit(X, y).predict(X),
        lambda: fastols.KNeighborsRegressor().fit(X, y).predict(X[:9]),
        lambda: fastols.KNeighborsRegressor(algorithm="brute").fit(single, y).predict(X[:9]),
        lambda: fastols.KNeighborsRegressor(algorithm="kd_tree").fit(single, y).predict(X[:9]),
        lambda: fastols.KNeighborsRegressor(algorithm="kd_tree").fit(X, y).predict(X[:9]),
        lambda: fastols.metrics.r2_score(y, keys),
    ]:
        with install_recorder("numba:compiler_lock") as recorder:  # taken to compile or to load
            call()
        assert not recorder.buffer, f"line {call.__code__.co_firstlineno} at {n} x {p}"
"""


@pytest.mark.slow
def test_ordinary_calls_need_no_new_kernel_after_warmup(python):
    assert "cached in" in python(AFTER_WARMUP)
