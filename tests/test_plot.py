import io

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats

import fastols
from fastols import plot


@pytest.fixture(autouse=True)
def headless():
    plt.switch_backend("agg")
    yield
    plt.close("all")


def points(rng, n=50, p=1):
    X = rng.standard_normal((n, p))
    return X, X.sum(axis=1) + rng.standard_normal(n)


def drawn(ax):
    return np.asarray(ax.collections[0].get_offsets()).T


def test_one_feature_gives_the_points_the_line_and_the_bands(rng):
    X, y = points(rng)
    ax = plot.fit(fastols.ols(X, y), X, y, level=0.9)
    assert_allclose(drawn(ax), [X[:, 0], y])
    grid, line = ax.lines[0].get_data()
    expected = sm.OLS(y, sm.add_constant(X)).fit().get_prediction(sm.add_constant(grid))
    assert_allclose(line, expected.predicted_mean)
    for band, observed in zip(ax.collections[1:], (True, False), strict=True):
        heights = np.unique(band.get_paths()[0].vertices[:, 1])
        assert_allclose(heights, np.sort(expected.conf_int(observed, 0.1), axis=None))


def test_several_features_give_predicted_against_actual(rng):
    X, y = points(rng, p=3)
    model, (_, given) = fastols.LinearRegression().fit(X, y), plt.subplots()
    assert plot.fit(model, X, y, ax=given) is given
    assert_allclose(drawn(given), [y, model.predict(X)])


def test_diagnostics_draw_what_statsmodels_computes(rng):
    X, y = points(rng, p=3)
    residuals, quantiles, leverages = plot.diagnostics(fastols.ols(X, y), X, y)
    expected = sm.OLS(y, sm.add_constant(X)).fit()
    assert_allclose(drawn(residuals), [expected.fittedvalues, expected.resid])
    normal = stats.norm.ppf((np.arange(50) + 0.5) / 50)
    assert_allclose(drawn(quantiles), [normal, np.sort(expected.resid)])
    influence = expected.get_influence()
    assert_allclose(drawn(leverages)[0], influence.hat_matrix_diag)
    ringed = {int(text.get_text()) for text in leverages.texts}
    assert ringed == set(np.argsort(influence.cooks_distance[0])[-3:])


def test_leverages_of_a_weighted_fit_need_its_weights(rng):
    (X, y), weights = points(rng), rng.random(50)
    fit = fastols.ols(X, y, weights=weights)
    assert len(plot.diagnostics(fit, X, y)) == 2
    Q, _ = np.linalg.qr(sm.add_constant(X) * np.sqrt(weights)[:, None])
    assert_allclose(drawn(plot.diagnostics(fit, X, y, weights=weights)[2])[0], (Q**2).sum(axis=1))


def test_fits_without_standard_errors_leave_those_parts_out(rng):
    X, y = points(rng)
    positive = fastols.LinearRegression(positive=True).fit(X, y)
    for fit in (fastols.ols(X, y, ridge=1.0), fastols.gradient_descent(X, y), positive):
        assert len(plot.fit(fit, X, y).collections) == 1
        assert len(plot.diagnostics(fit, X, y)) == 2


def test_a_chosen_target_is_drawn_as_if_fitted_alone(rng):
    X, y = points(rng)
    both = np.column_stack([X[:, 0] ** 2, y])
    together, alone = fastols.ols(X, both), fastols.ols(X, y)
    bands = plot.fit(together, X, both, target=1), plot.fit(alone, X, y)
    assert_allclose(*(ax.collections[1].get_paths()[0].vertices for ax in bands))
    panels = plot.diagnostics(together, X, both, target=1), plot.diagnostics(alone, X, y)
    for first, second in zip(*panels, strict=True):
        assert_allclose(drawn(first), drawn(second))


def test_many_points_become_a_density_that_keeps_every_row(rng):
    X, y = points(rng, n=50_000)
    y[7] = 100
    fit = fastols.ols(X, y)
    counts = plot.fit(fit, X, y).collections[0].get_array()
    assert counts.sum() == 50_000
    assert counts[-10:].sum() == 1
    quantiles = drawn(plot.diagnostics(fit, X, y)[1])[1]
    assert len(quantiles) < 5000
    assert_allclose(quantiles[-10:], np.sort(fit.residuals(X, y))[-10:])


def test_dropped_rows_are_not_drawn(rng):
    X, y = points(rng)
    X[0], y[1] = np.nan, np.nan
    fit = fastols.ols(X, y, missing="drop")
    for ax in (plot.fit(fit, X, y), *plot.diagnostics(fit, X, y)):
        assert drawn(ax).shape == (2, 48)


@pytest.mark.parametrize("name", ["<b>[red]x$", "$a$", r"$\nonsense$"])
def test_names_appear_as_typed(rng, name):
    X, y = points(rng)
    frame, target = pd.DataFrame(X, columns=[name]), pd.Series(y, name=name + "!")
    ax, picture = plot.fit(fastols.ols(frame, target), frame, target), io.StringIO()
    with plt.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(picture, format="svg")
    escaped = name.replace("<", "&lt;").replace(">", "&gt;")
    assert f">{escaped}</text>" in picture.getvalue()
    assert f">{escaped}!</text>" in picture.getvalue()


def test_bad_arguments_are_named(rng):
    X, y = points(rng)
    fit = fastols.ols(X, y)
    with pytest.raises(TypeError, match="not Line"):
        plot.fit(fastols.simple(X[:, 0], y), X, y)
    with pytest.raises(ValueError, match="level"):
        plot.fit(fit, X, y, level=95)
    with pytest.raises(ValueError, match="target"):
        plot.diagnostics(fit, X, y, target=1)
    with pytest.raises(ValueError, match="axes"):
        plot.diagnostics(fit, X, y, axes=plt.gca())


def test_a_name_in_place_of_a_column_gets_advice_that_works():
    frame = pd.DataFrame({"x": [1, 2, 4, 5], "y": [1, 3, 2, 7]})
    fit = fastols.ols("x", "y", data=frame)
    for draw in (plot.fit, plot.diagnostics):
        with pytest.raises(TypeError, match=r"as in frame\['y'\]$"):
            draw(fit, frame, "y")
    for y in (frame["y"], frame):
        assert_allclose(drawn(plot.fit(fit, frame, y)), frame.T)


def test_a_formula_in_one_column_is_a_curve(rng):
    frame = pd.DataFrame({"x": rng.random(300) - 0.1, "y": rng.random(300)})
    fit = fastols.ols("y ~ np.log(x)", data=frame, missing="drop")
    ax = plot.fit(fit, frame)
    assert_allclose(drawn(ax), frame[frame["x"] > 0].T)
    grid, line = ax.lines[0].get_data()
    assert_allclose(line, fit.intercept + fit.coef * np.log(grid))


def test_raw_rows_with_a_category_are_labelled_by_their_index(rng):
    labels = [f"$row {i}$" for i in range(40)]
    frame = pd.DataFrame({"g": ["c"] + ["a", "b", "b"] * 13, "y": rng.random(40)}, index=labels)
    frame["w"] = frame["g"] != "c"
    frame.loc["$row 7$", "y"] = 50
    fit = fastols.ols("y ~ g", data=frame, weights="w")
    assert drawn(plot.fit(fit, frame)).shape == (2, 39)
    texts = plot.diagnostics(fit, frame)[2].texts
    assert "$row 7$" in [text.get_text() for text in texts]
    assert not any(text.get_parse_math() for text in texts)


@pytest.mark.parametrize("in_frame", [False, True])
@pytest.mark.parametrize("factors", [1, 2])
def test_absorbed_effects(rng, in_frame, factors):
    keys = pd.DataFrame(rng.integers(4, size=(50, factors))).add_prefix("k")
    keys.iloc[-1, 0] = 9  # a singleton, which is not drawn
    X, y = points(rng)
    dummies = pd.get_dummies(keys[:-1].astype(str), drop_first=True, dtype=float)
    expected = sm.OLS(y[:-1], sm.add_constant(np.hstack([X[:-1], dummies]))).fit()
    if in_frame:
        rows = {"X": keys.assign(x=X[:, 0], y=y)}
        fit = fastols.ols(f"y ~ x | {' + '.join(keys)}", data=rows["X"])
    else:
        rows = {"X": X, "y": y, "absorb": keys.to_numpy()}
        fit = fastols.ols(**rows)
    assert_allclose(plot.fit(fit, **rows).collections[0].get_offsets()[:, 1], expected.fittedvalues)
    axes = plot.diagnostics(fit, **rows)
    assert_allclose(axes[0].collections[0].get_offsets()[:, 1], expected.resid)
    assert len(axes) == (3 if factors == 1 else 2)
    if factors == 1:
        leverage = expected.get_influence().hat_matrix_diag
        assert_allclose(axes[2].collections[0].get_offsets()[:, 0], leverage)


def test_effects_alone(rng):
    data = pd.DataFrame({"y": rng.standard_normal(40), "firm": np.arange(40) % 4})
    fit = fastols.ols("y ~ 1 | firm", data=data)
    means = data.groupby("firm")["y"].transform("mean")
    assert_allclose(plot.fit(fit, data).collections[0].get_offsets()[:, 1], means)
    assert_allclose(plot.diagnostics(fit, data)[2].collections[0].get_offsets()[:, 0], 0.1)


def test_instruments(rng):
    z, u = rng.standard_normal((2, 50))
    data = pd.DataFrame({"z": z, "x": z + u, "y": 2 * z + 3 * u})
    fit = fastols.iv("y ~ [x ~ z]", data=data)
    slope = data["y"].cov(data["z"]) / data["x"].cov(data["z"])
    grid, line = plot.fit(fit, data).lines[0].get_data()
    assert_allclose(line, data["y"].mean() + slope * (grid - data["x"].mean()))
    assert len(plot.diagnostics(fit, data)) == 2


@pytest.mark.parametrize("has_weights", [True, False])
def test_the_band_of_a_weighted_fit_is_for_a_row_of_the_mean_weight(rng, has_weights):
    rows = {"x": rng.random(200), "y": rng.normal(6, 0.5, 200), "w": rng.uniform(2e5, 4e5, 200)}
    fit = fastols.ols("y ~ x", data=rows, weights="w")
    ax = fastols.plot.fit(fit, rows if has_weights else {"x": rows["x"], "y": rows["y"]})
    band = next(each for each in ax.collections if "prediction band" in each.get_label())
    heights = band.get_paths()[0].vertices[:, 1]
    ends = {"x": [rows["x"].min(), rows["x"].max()]}
    limits = fit.predict_interval(ends, weights=rows["w"].mean())
    assert (heights.min(), heights.max()) == pytest.approx((limits.min(), limits.max()))
    assert np.ptp(heights) < 3
