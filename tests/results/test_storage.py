import json
import os
from pathlib import Path

import numpy as np
import pytest

import fastols
from fastols import ols

FIXTURE = Path(__file__).parent / "fixtures" / "fit-v1.json"
ALWAYS = (
    "params coef intercept nobs n_dropped rank df_resid rss sigma r2 adj_r2 scaled_condition losses"
)
INFERENCE = "stderr pvalues cov fvalue f_pvalue aic bic"


@pytest.mark.parametrize(
    "case", ["plain", "targets", "dependent", "anchor", "ridge", "cluster", "wide", "huge", "exact"]
)
@pytest.mark.filterwarnings("ignore::fastols.RankWarning")
def test_the_same_bits_come_back(rng, tmp_path, case):
    X, y = rng.standard_normal((40, 60 if case == "wide" else 9)), rng.standard_normal(40)
    X[:, 0] = {"dependent": X[:, 1], "anchor": 2, "huge": X[:, 0] * 1e200}.get(case, X[:, 0])
    X, y = (X[:10], y[:10]) if case == "exact" else (X, y)
    options = {
        "targets": {"y": rng.random((40, 3)), "cov_type": "HAC", "lags": 2},
        "anchor": {"intercept": False, "weights": rng.random(40)},
        "ridge": {"ridge": 2},
        "cluster": {"cov_type": "cluster", "clusters": rng.integers(19, size=40)},
        "exact": {"cov_type": "HC1"},
    }.get(case, {})
    fit = ols(**{"X": X, "y": y} | options)
    fit.save(tmp_path / "fit.json")
    json.loads((tmp_path / "fit.json").read_text(), parse_constant=pytest.fail)
    loaded = fastols.load(tmp_path / "fit.json")
    for name in ALWAYS.split() + INFERENCE.split() * (case != "ridge"):
        np.testing.assert_array_equal(getattr(loaded, name), getattr(fit, name), err_msg=name)
    np.testing.assert_array_equal(loaded.predict(X), fit.predict(X))
    assert loaded.summary() == fit.summary()
    if case != "ridge":
        np.testing.assert_array_equal(loaded.predict_interval(X), fit.predict_interval(X))


def test_version_1_still_opens():
    """The fixture is the five points, with the feature named "größe" and HC0 errors."""
    fit = fastols.load(FIXTURE)
    assert (fit.terms, fit.cov_type, fit.nobs) == (("intercept", "größe"), "HC0", 5)
    assert (*fit.params, fit.rss, fit.stderr[1] ** 2) == pytest.approx((0.4, 0.8, 2.4, 0.0296))
    assert fit.predict({"größe": [6]}) == pytest.approx([5.2])


def test_version_2_still_opens():
    """The fixture is y = 0, 0, 0, 1, 2, 6 on x = 0, 0, 0, 1, 1, 1, with HC0 errors."""
    fit = fastols.load(FIXTURE.with_name("fit-v2.json"))
    np.testing.assert_allclose(fit.cov, [[0, 0], [0, 14 / 9]])
    np.testing.assert_allclose(fit.tvalues, [np.nan, 9 / 14**0.5])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[: len(text) // 2], "truncated"),
        (lambda text: "", "truncated"),
        (lambda text: "[1, 2]", "not a saved fastols fit"),
        (lambda text: '{"format": "other"}', "not a saved fastols fit"),
        (lambda text: text.replace('"version": 1', '"version": 4'), "version 4.*newer"),
        (lambda text: text.replace('"slopes"', '"other"'), "damaged.*slopes"),
        (lambda text: text.replace('"shifts": [', '"shifts": [1, '), "damaged.*shifts"),
        (lambda text: text.replace('"basis": [0, 1]', '"basis": [0, 7]'), "damaged.*basis"),
    ],
)
def test_bad_files(tmp_path, change, message):
    (tmp_path / "fit.json").write_text(change(FIXTURE.read_text()))
    with pytest.raises(ValueError, match=message):
        fastols.load(tmp_path / "fit.json")


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    (tmp_path / "fit.json").write_text("old")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match=r"No space.*fit\.json"):
        fastols.load(FIXTURE).save(tmp_path / "fit.json")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_deep_nesting(tmp_path):
    (tmp_path / "fit.json").write_text("[" * 200_000 + "]" * 200_000)
    with pytest.raises(ValueError, match="nested too deeply"):
        fastols.load(tmp_path / "fit.json")


@pytest.mark.parametrize(
    "changes",
    [
        {"rss": [10**400]},
        {"ridge": 10**400},
        {"nobs": 10**400},
        {"nobs": -1},
        {"rank": 10**9, "inverse": None},
        {"rank": -1, "inverse": None},
        {"params": [[]]},
        {"losses": json.loads("[" * 50 + "]" * 50)},
        {"feature_names": "x"},
        {"backend": []},
        {"robust": None},
    ],
    ids=lambda changes: next(iter(changes)),
)
def test_a_bad_field_is_named(tmp_path, changes):
    (tmp_path / "fit.json").write_text(json.dumps(json.loads(FIXTURE.read_text()) | changes))
    with pytest.raises(ValueError, match=f"damaged fastols fit: {next(iter(changes))} "):
        fastols.load(tmp_path / "fit.json")


# The fit of "np.log(y) ~ x + g" with weights "w", where log(y) is 1 + 2 x + 3 (g == "b") but for
# residuals that leave those estimates as they are.
WITH_FORMULA = FIXTURE.with_name("fit-v2-formula.json")
PLANTED = '__import__("os").getcwd()'


def test_a_saved_formula_takes_raw_rows():
    fit = fastols.load(WITH_FORMULA)
    rows = {"x": [0, 1], "g": ["b", "a"], "y": [1, 1]}
    assert fit.predict(rows) == pytest.approx([4, 3])
    assert fit.residuals(rows) == pytest.approx([-4, -3])
    assert fit.test_term("g").statistic == pytest.approx(fit["g[T.b]"].t ** 2)


def load_changed(folder, path, value):
    fields = group = json.loads(WITH_FORMULA.read_text())
    for key in path[:-1]:
        group = group[key]
    group[path[-1]] = value
    (folder / "fit.json").write_text(json.dumps(fields))
    return fastols.load(folder / "fit.json")


@pytest.mark.parametrize(
    ("path", "value"),
    [
        (["encoding"], []),
        (["encoding", "terms"], [[0], [7]]),
        (["encoding", "terms"], [[0], []]),
        (["encoding", "terms"], [[0]]),
        (["encoding", "variables", 1, "levels"], None),
        (["encoding", "variables", 1, "levels"], [1, 2]),
        (["encoding", "variables", 1, "levels", 0, "value"], []),
        (["encoding", "targets", 0, "name"], "np.log(z)"),
        (["sample", "features", "origins"], [0]),
        (["regression", "constant_term"], 3),
        (["regression", "dependent_terms"], [3]),
        (["qr", "basis"], [1, 1, 2]),
        (["qr", "r_inverse"], [[1]]),
        (["call"], None),
    ],
    ids=str,
)
def test_damage_in_version_2(tmp_path, path, value):
    with pytest.raises(ValueError, match="damaged"):
        load_changed(tmp_path, path, value)


@pytest.mark.parametrize("group", ["targets", "variables"])
@pytest.mark.parametrize("name", [PLANTED, f"I({PLANTED})", f"C(g, Treatment({PLANTED}))"])
def test_planted_code_never_runs(tmp_path, monkeypatch, group, name):
    variable = {"name": name, "is_column": False, "levels": None}
    with monkeypatch.context() as patch:
        patch.setattr(os, "getcwd", lambda: pytest.fail("the code ran"))
        with pytest.raises(ValueError, match=r"damaged.*__import__"):
            load_changed(tmp_path, ["encoding", group, 0], variable)
        assert PLANTED in load_changed(tmp_path, ["encoding", "formula"], PLANTED).summary()
