"""The chosen fits predict, save and print like any others."""

import pickle

import matplotlib
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastols
from fastols import cross_validate
from tests.selection.problems import flats, numbers

SEARCHES = [None, "ridge", "lasso", "forward", "backward", "subsets"]


@pytest.mark.parametrize("search", SEARCHES)
@pytest.mark.parametrize("kind", ["formula", "text", "numbers", "array"])
def test_fits_are_saved_whole(rng, tmp_path, search, kind):
    frame = flats(rng, 120)
    X = {"text": frame[["x", "g", "z"]], "numbers": frame[["z", "x", "v"]]}.get(kind, frame)
    X = frame[["z", "x", "v"]].to_numpy() if kind == "array" else X
    rows = {"X": "y ~ x * g + z", "data": X} if kind == "formula" else {"X": X, "y": frame.y}
    cv = cross_validate(**rows, search=search)
    assert repr(pickle.loads(pickle.dumps(cv))) == repr(cv)
    for fit in (cv[0], cv[len(cv) // 2], cv.best):
        fit.save(tmp_path / "fit.json")
        loaded = fastols.load(tmp_path / "fit.json")
        assert_array_equal(loaded.predict(X), fit.predict(X))
        assert_allclose(fit.score(X, frame.y), fit.r2, atol=1e-12)
        assert loaded.summary() == fit.summary()
        assert ("ignore that choice" in fit.summary()) == (search in SEARCHES[3:])
        assert ("no standard errors" in fit.summary()) == (search in SEARCHES[1:3])


def test_a_penalised_fit_names_its_method(rng):
    cv = cross_validate(*numbers(rng, 50, 3), search="lasso", l1_ratio=0.5)
    with pytest.raises(ValueError, match="by an elastic net has no standard errors"):
        cv.best.conf_int()


@pytest.mark.parametrize("has_names", [True, False])
def test_chosen_columns_are_picked_from_any_new_rows(rng, has_names):
    X, y = numbers(rng, 80, 5)
    y += 9 * (X[:, 1] - X[:, 4])
    frame = pd.DataFrame(X, columns=list("abcde"))
    fit = cross_validate(frame if has_names else X, y, search="forward")[2]
    expected = fastols.ols(X[:, [1, 4]], y).predict(X[:, [1, 4]])
    for rows in (X, X.tolist(), frame, pl.from_pandas(frame), sparse.coo_matrix(X), X[:, [1, 4]]):
        assert_allclose(fit.predict(rows), expected)
    for row in (X[3], frame.iloc[3], frame.iloc[3].to_dict()):
        assert_allclose(fit.predict(row), expected[3:4])
    if has_names:
        assert_allclose(fit.predict(frame[["e", "b"]]), expected)
    with pytest.raises(ValueError, match="has 4 columns"):
        fit.predict(X[:, 1:])


@pytest.mark.parametrize("search", ["lasso", "forward"])
def test_the_simplest_is_within_one_standard_error(rng, search):
    cv = cross_validate(*numbers(rng, 60, 12), search=search)
    frame = cv.to_frame()
    assert list(frame) == ["formula", "alpha", "n_terms", "mse", "mse_stderr", "r2"]
    assert cv.best_index == frame.mse.idxmin()
    limit = frame.mse.min() + frame.mse_stderr[cv.best_index]
    assert cv.simplest_index == frame.index[frame.mse <= limit][0]
    assert_array_equal(cv.simplest.params, cv[cv.simplest_index - len(cv)].params)
    marked = {line.split()[0]: line for line in repr(cv).splitlines()}
    assert "best" in marked[str(cv.best_index)]
    assert "simplest" in marked[str(cv.simplest_index)]


def test_names_stay_text(rng):
    matplotlib.use("agg")
    name = "<b>$\\a$ \x1b"
    frame = flats(rng, 60).rename(columns={"x": name})
    cv = cross_validate([f"y ~ `{name}`", "y ~ z"], data=pl.from_pandas(frame))
    assert "<b>" not in cv._repr_html_()
    assert "\x1b" not in repr(cv)
    assert cv.to_frame()["alpha"].null_count() == 2
    assert fastols.ols(cv.to_frame()["formula"][0], data=frame).terms == cv[0].terms
    fastols.plot.validation(cv).figure.canvas.draw()


@pytest.mark.parametrize(("search", "axis"), [("lasso", "alpha"), ("subsets", "n_terms")])
def test_the_plot_shows_the_scores(rng, search, axis):
    matplotlib.use("agg")
    cv = cross_validate(*numbers(rng, 60, 6), search=search)
    ax = fastols.plot.validation(cv)
    points = cv.to_frame()[[axis, "mse"]].to_numpy()
    assert_array_equal(ax.lines[0].get_xydata(), points)
    marks = [each.get_offsets()[0] for each in ax.collections[-2:]]
    assert_array_equal(marks, points[[cv.best_index, cv.simplest_index]])


def test_the_progress_bar_counts_fits(rng, capsys):
    cross_validate(*numbers(rng, 60, 3), progress=True)
    assert "6 fits" in capsys.readouterr().err


def test_ctrl_c_stops_every_thread(python):
    printed = python("""
        import threading
        import numpy as np
        import fastols
        from fastols import _threads
        from fastols._selection import subsets

        searching = set()

        def never_finish(tree):
            searching.add(threading.current_thread())
            if threading.current_thread() is threading.main_thread() and len(searching) > 1:
                raise KeyboardInterrupt

        subsets._search = never_finish
        fastols.set_num_threads(2)
        X = np.random.default_rng(0).normal(size=(200, 31))
        try:
            fastols.cross_validate(X[:, 1:], X[:, 0], search="subsets")
        except KeyboardInterrupt:
            is_free = threading.Event()
            _threads.offer(is_free.set, 1)
            print(is_free.wait(60))
    """)
    assert printed == "True"


def test_a_model_of_one_chosen_column_is_drawn_as_a_line(rng):
    matplotlib.use("agg")
    for width in (6, 100):
        X = rng.normal(size=(300, width))
        y = 2 * X[:, 3] + rng.normal(size=300)
        fit = cross_validate(X, y, search="forward")[1]
        for given in (X, X[:, 3]):
            x, line = fastols.plot.fit(fit, given, y).lines[0].get_data()
            assert_allclose(line, fit.intercept + fit.coef[0] * x, atol=1e-12)
    matplotlib.pyplot.close("all")


def test_a_candidate_is_picked_by_its_number(rng):
    with pytest.raises(TypeError, match="picked by its number, not 'best'"):
        cross_validate(*numbers(rng, 20, 2))["best"]
