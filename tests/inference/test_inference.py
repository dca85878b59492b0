"""Standard errors, tests, intervals and influence, against statsmodels and published figures."""

import html
import re
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.stats
import statsmodels.api as sm
from pytest import approx  # noqa: PT013

import fastols
from fastols import ols
from tests import exact
from tests.solvers.test_accuracy import NIST, hard_problem, read_nist

COV_TYPES = ["classical", "HC0", "HC1", "HC2", "HC3", "one-way", "two-way", "HAC"]


def close(found, expected):
    np.testing.assert_allclose(
        found, expected, rtol=1e-9, atol=1e-12 * np.abs(np.asarray(expected)).max()
    )


@pytest.mark.parametrize("kind", COV_TYPES)
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("constant", ["added", "none", "column", "dummies"])
@pytest.mark.parametrize("n", [300, 40_000])
def test_like_statsmodels(kind, weighted, constant, n):
    rng = np.random.default_rng([n, COV_TYPES.index(kind)])
    p, groups = int(rng.integers(1, 7)), rng.integers(40, size=(n, 2))
    X, w = rng.standard_normal((n, p)) + 2, rng.lognormal(size=n) if weighted else np.ones(n)
    y = X.sum(axis=1) / 30 + X[:, 0] * rng.standard_normal(n) + np.sin(groups).sum(axis=1)
    X = np.column_stack(
        [
            X,
            {"column": np.full(n, 3), "dummies": np.eye(3)[groups[:, 0] % 3]}.get(
                constant, X[:, :0]
            ),
        ]
    )
    design, ours, theirs = sm.add_constant(X) if constant == "added" else X, {"cov_type": kind}, {}
    if kind.endswith("way"):
        keys = groups if kind == "two-way" else groups[:, 0]
        ours, theirs = {"cov_type": "cluster", "clusters": keys}, {"groups": keys}
    elif kind == "HAC":
        ours["lags"] = theirs["maxlags"] = int(rng.choice([0, 3, 150]))
    cov_type = ours["cov_type"].replace("classical", "nonrobust")
    expected = sm.WLS(y, design, weights=w).fit(
        cov_type=cov_type, cov_kwds=theirs or None, use_t=True
    )
    fit = ols(X, y, weights=w if weighted else None, intercept=constant == "added", **ours)
    close(fit.cov, expected.cov_params())
    if (np.linalg.eigvalsh(fit.cov) > 0).all():
        close([fit.stderr, fit.tvalues], [expected.bse, expected.tvalues])
        close(fit.conf_int(level=0.9), expected.conf_int(0.1))
        close(fit.pvalues, expected.pvalues)
        if constant != "dummies" or kind == "classical":  # there statsmodels gives up
            statistic = expected.fvalue
            for key in groups.T if kind == "two-way" and p > 1 else ():
                alone = expected.model.fit(cov_type="cluster", cov_kwds={"groups": key})
                statistic = min(statistic, alone.fvalue)
            df = expected.df_model, getattr(expected, "df_resid_inference", expected.df_resid)
            close([fit.fvalue, fit.f_pvalue], [statistic, scipy.stats.f.sf(statistic, *df)])
        # For clusters statsmodels' predictions use other degrees of freedom than its `conf_int`.
        t = scipy.stats.t.ppf([0.1, 0.9], getattr(expected, "df_resid_inference", fit.df_resid))
        rows = expected.get_prediction(design[:9], weights=1)
        for interval, error in [("prediction", rows.se_obs), ("confidence", rows.se_mean)]:
            limits = rows.predicted_mean[:, None] + np.outer(error, t)
            close(fit.predict_interval(X[:9], level=0.8, kind=interval), limits)
    assert (fit.r2, fit.adj_r2, fit.aic, fit.bic, fit.sigma**2) == approx(
        (expected.rsquared, expected.rsquared_adj, expected.aic, expected.bic, expected.scale),
        rel=1e-9,
    )


@pytest.mark.parametrize("digits", range(7))
def test_standard_errors_have_eight_digits(digits):
    rng = np.random.default_rng(digits)
    for _ in range(6):
        X, y, weights, intercept = hard_problem(rng, 10.0**digits)
        fit = ols(X, y, weights=weights, intercept=intercept)
        np.testing.assert_allclose(
            fit.stderr, exact.solve(X, y, weights, intercept, errors=True).stderr, rtol=1e-8
        )


def test_robust_errors_of_nearly_dependent_columns(rng):
    a, b, y = rng.integers(-999, 999, (3, 500)).astype(float)
    plain = ols(np.column_stack([a, b]), y, cov_type="HC1")
    mixed = ols(np.column_stack([a, a + b / 2**20]), y, cov_type="HC1")
    assert (mixed.tvalues[2], mixed.fvalue) == approx((plain.tvalues[2], plain.fvalue), rel=1e-8)


@pytest.mark.parametrize(
    "options", [{}, {"cov_type": "HC3"}, {"cov_type": "HAC", "lags": 200}, {"cov_type": "cluster"}]
)
def test_absent_rows_several_targets_units_and_threads(rng, options, on_threads):
    n = 60_000
    X, Y, w, keys = (
        rng.standard_normal((n, 3)),
        rng.standard_normal((n, 2)),
        rng.integers(3, size=n),
        rng.integers(50, size=n) / 1,
    )
    Y[rng.random(n) < 0.1], w[keys == 7], w[20_000:21_000] = np.nan, 0, 0
    kept, clustered = ~np.isnan(Y[:, 1]) & (w > 0), options.get("cov_type") == "cluster"
    if clustered:
        keys[5], kept[5] = np.nan, False
    scaled = {
        "X": X * [1e-8, 1e170, 1e-100],
        "y": Y * 1e150,
        "weights": w * 1e-200,
        "missing": "drop",
    }
    fit, *others = on_threads(
        lambda: ols(**scaled, **options, clusters=keys if clustered else None)
    )
    assert all(np.array_equal(fit.stderr, other.stderr) for other in others)
    for t in range(2):
        expected = ols(
            X[kept],
            Y[kept, t],
            weights=w[kept],
            **options,
            clusters=keys[kept] if clustered else None,
        )
        close(
            [*fit.tvalues[t], *fit.pvalues[t], fit.fvalue[t]],
            [*expected.tvalues, *expected.pvalues, expected.fvalue],
        )


def test_more_lags_than_rows(rng):
    x, y = rng.standard_normal((2, 12))
    scores = np.column_stack([np.ones(12), x]) * ols(x, y).residuals(x, y)[:, None]
    kernel = 1 - abs(np.subtract.outer(range(12), range(12))) / 51
    bread = np.linalg.inv([[12, x.sum()], [x.sum(), x @ x]])
    close(ols(x, y, cov_type="HAC", lags=50).cov, bread @ scores.T @ kernel @ scores @ bread)


@pytest.mark.parametrize("cov_type", ["classical", "HC2"])
def test_what_cannot_be_estimated_is_nan(rng, cov_type):
    X, y = (
        np.column_stack([np.eye(3)[np.arange(30) % 3], rng.standard_normal(30)]),
        rng.standard_normal(30),
    )
    with pytest.warns(fastols.RankWarning):
        fit = ols(X, y, cov_type=cov_type)
    reduced = ols(X[:, 1:], y, cov_type=cov_type)
    np.testing.assert_allclose(fit.stderr, [np.nan] * 4 + [reduced.stderr[-1]])
    close([fit.fvalue, fit.aic, fit.df_resid], [reduced.fvalue, reduced.aic, 26])
    close(fit.predict_interval(X), reduced.predict_interval(X[:, 1:]))
    close(fit.influence(X, y), reduced.influence(X[:, 1:], y))
    assert np.isnan(fit.predict_interval([0, 0, 0, 1])).all()
    assert "Dependent columns (rank 4 of 5): x0, x1, x2" in fit.summary()
    with pytest.warns(fastols.RankWarning):
        assert list(np.isnan(ols(X[:, [0, 3, 3]], y).stderr)) == [False, False, True, True]
    with pytest.warns(fastols.RankWarning):
        wide = ols(rng.random((5, 60)), y[:5], cov_type=cov_type)
    for empty in (ols([1, 2], [3, 5], cov_type=cov_type), wide):
        assert np.isnan([*empty.stderr, *empty.pvalues, empty.sigma, empty.fvalue]).all()
        assert "nan" in empty.summary()


@pytest.mark.parametrize("weighted", [False, True])
def test_influence(rng, weighted):
    X, y, w = (
        rng.standard_normal((40, 3)),
        rng.standard_normal(40),
        rng.random(40) if weighted else None,
    )
    roots = np.sqrt(w) if weighted else np.ones(40)
    expected = sm.OLS(y * roots, sm.add_constant(X) * roots[:, None]).fit().get_influence()
    theirs = (
        expected.hat_matrix_diag,
        expected.resid_studentized_internal,
        expected.cooks_distance[0],
    )
    close(
        ols(X, y, weights=w).influence(X, y, weights=w),
        [*theirs, expected.resid_studentized_external],
    )


def test_leverage_takes_linear_memory(rng):
    X, y = rng.standard_normal((10**6, 3)), rng.standard_normal(10**6)
    ols(X[:99], y[:99], cov_type="HC3").influence(X[:99], y[:99])
    tracemalloc.start()
    leverage = ols(X, y, cov_type="HC3").influence(X, y).leverage
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (leverage.sum(), peak < 12 * y.nbytes) == (approx(4), True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cov_type": "HC4"}, "cov_type must be"),
        ({"cov_type": "cluster"}, "clusters and"),
        ({"clusters": [1, 1, 2]}, "clusters and"),
        ({"cov_type": "HC1", "lags": 1}, "lags and"),
        ({"cov_type": "HAC", "lags": -1}, "lags must be"),
        ({"cov_type": "HC1", "ridge": 1}, "ridge"),
        ({"cov_type": "cluster", "clusters": [1, 1, 1]}, "two different"),
        ({"cov_type": "cluster", "clusters": np.eye(3, 4)}, "two different"),
        ({"ridge": 1}, "ridge has no standard errors"),
    ],
)
def test_unsupported_combinations(options, message):
    with pytest.raises(ValueError, match=message):
        _ = ols([1, 2, 4], [1, 2, 3], **options).stderr


def test_summary_keeps_names_as_text(rng):
    name = "<b>[red]x$"
    frame = pl.DataFrame(
        {name: [1, 2, None, 4, 6], "z\x1b\n": [1, 0, 0, 1, 3], "y": [1, 2, 3, 5, 5]}
    )
    fit = ols([name, "z\x1b\n"], "y", data=frame, missing="drop", intercept=False)
    summary = fit.summary()
    for part in (
        name,
        r"z\x1b\n",
        "4 rows (1 dropped)",
        "uncentred",
        "cholesky",
        "condition number",
    ):
        assert part in str(summary)
        assert html.escape(part) in summary._repr_html_()
    assert "<b>" not in summary._repr_html_()
    assert fit.to_frame()["term"].to_list() == list(fit.terms)
    close(fit.to_frame("pandas")["stderr"], fit.stderr)
    several = ols([1, 2, 4], rng.random((3, 2)), ridge=1)
    assert (several.to_frame().shape, several.summary().count("no standard errors")) == ((4, 3), 2)
    assert len(repr(several)) < 80


@pytest.mark.parametrize("name", NIST)
def test_nist(reference_data, name):
    X, y, intercept, certified, header = read_nist(reference_data, name)
    fit = ols(X, y, intercept=intercept)
    quality = [
        float(re.search(rf"{word} +(\S*\d\S*)", header)[1])
        for word in ("Standard Deviation", "R-Squared")
    ]
    expected, found = (
        np.array([*certified[:, 1], *quality]),
        np.array([*fit.stderr, fit.sigma, fit.r2]),
    )
    np.testing.assert_allclose(
        found[expected != 0], expected[expected != 0], rtol=1e-6 if name == "Filip" else 1e-8
    )


def printed(values, decimals):
    return list(np.round(values, decimals))


def test_petersen(reference_data):
    data = pd.read_csv(reference_data / "PetersenCL.csv")
    assert printed(ols("x", "y", data=data).params, 4) == [0.0297, 1.0348]
    for cov_type, clusters, errors in [
        ("classical", None, [0.0284, 0.0286]),
        ("HC1", None, [0.0284, 0.0284]),
        ("cluster", "firm", [0.0670, 0.0506]),
        ("cluster", "year", [0.0234, 0.0334]),
        ("cluster", ["firm", "year"], [0.0651, 0.0536]),
    ]:
        assert (
            printed(ols("x", "y", data=data, cov_type=cov_type, clusters=clusters).stderr, 4)
            == errors
        )
    fama_macbeth = ols(None, fastols.grouped("x", "y", data=data, by="year").params)
    assert printed([*fama_macbeth.intercept, *fama_macbeth.stderr[:, 0]], 4) == [
        0.0313,
        1.0356,
        0.0234,
        0.0333,
    ]


def test_airquality(reference_data):
    data = pd.read_csv(reference_data / "airquality.csv")
    fit = ols(["Solar.R", "Wind", "Temp"], "Ozone", data=data, missing="drop")
    assert printed(fit.params, 5) == [-64.34208, 0.05982, -3.33359, 1.65209]
    assert printed(fit.stderr, 5) == [23.05472, 0.02319, 0.65441, 0.25353]
    assert (round(fit.sigma, 2), fit.df_resid, fit.n_dropped, round(fit.r2, 4)) == (
        21.18,
        107,
        42,
        0.6059,
    )


def test_grunfeld(reference_data):
    data = pd.read_csv(reference_data / "Grunfeld.csv")
    fit = ols(["value", "capital"], "inv", data=data)
    assert printed([*fit.params, *fit.stderr], 6) == [
        -42.714369,
        0.115562,
        0.230678,
        9.511676,
        0.005836,
        0.025476,
    ]
    assert round(fit.r2, 4) == 0.8124
    with pytest.warns(fastols.RankWarning):
        fit = ols(pd.get_dummies(data[["value", "capital", "firm"]], columns=["firm"]), data["inv"])
    assert printed([*fit.coef[:2], *fit.stderr[1:3]], 6) == [0.110124, 0.310065, 0.011857, 0.017355]
