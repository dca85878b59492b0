"""Each search's scores equal those of a loop that refits every fold from its rows."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose, assert_array_equal

from fastols import cross_validate, ols
from tests.selection import naive
from tests.selection.problems import assert_scores, flats, numbers, scores_of

OF_TERMS = ["forward", "backward", "subsets"]
PENALTIES = {
    "lasso": {"search": "lasso"},
    "elastic net": {"search": "lasso", "l1_ratio": 0.4},
    "ridge": {"search": "ridge"},
}
EVERY_SEARCH = [{}, *PENALTIES.values(), *({"search": search} for search in OF_TERMS)]


def l1_ratio_of(options):
    return options.get("l1_ratio", float(options["search"] == "lasso"))


def blocks_of(frame):
    g, h = (pd.get_dummies(frame[name]).to_numpy(float) for name in "gh")
    x, z = frame[["x"]].to_numpy(), frame[["z"]].to_numpy()
    return [x, g, z, h, x * g, np.einsum("ni,nj->nij", h, g).reshape(len(frame), -1)]


FORMULA = "y ~ x + g + z + h + x:g + g:h"
PARTS = {4: [0, 1], 5: [1, 3]}


def predicting_by(search, blocks, y, w, parts=None, intercept=True):
    def predict(train, test):
        found = naive.choices(
            search, [b[train] for b in blocks], y[train], w[train], parts, intercept
        )
        for chosen in found[not intercept :]:
            X = np.column_stack([np.empty((len(y), 0)), *(blocks[t] for t in chosen)])
            constant, coef = naive.least_squares(X[train], y[train], w[train], intercept)
            yield constant + X[test] @ coef

    return lambda *split: np.array(list(predict(*split)))


@pytest.mark.parametrize("rows", [90, 4000])
def test_several_formulas(rng, rows):
    frame = flats(rng, rows)
    formulas = ["y ~ 1", "y ~ x", "y ~ 0 + g + h", "y ~ g:h", "y ~ x * g + I(z**2)", "y ~ g:x - 1"]
    formulas.append('y ~ C(g, Treatment("c")) * v')

    def predict(train, test):
        fits = (smf.wls(each, frame[train], weights=frame.w[train]).fit() for each in formulas)
        return np.array([fit.predict(frame[test]) for fit in fits])

    cv = cross_validate(formulas, data=frame, folds="fold", weights="w")
    splits = naive.leaving_out(frame.fold.to_numpy())
    assert_scores(cv, naive.scores(predict, frame.y.to_numpy(), frame.w.to_numpy(), splits))
    assert cv.to_frame().formula.tolist() == formulas
    for fit, formula in zip(cv, formulas, strict=True):
        expected = ols(formula, data=frame, weights="w")
        assert fit.terms == expected.terms
        assert_allclose([fit.params, fit.stderr], [expected.params, expected.stderr], atol=1e-12)
        assert_allclose(fit.r2, expected.r2, atol=1e-12)
        assert_allclose(fit.predict(frame), expected.predict(frame), atol=1e-12)


@pytest.mark.parametrize("search", OF_TERMS)
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("seed", range(3))
def test_choosing_columns(search, intercept, seed):
    rng = np.random.default_rng(seed)
    X, y = numbers(rng, 60, 8)
    w = rng.uniform(0.5, 2, 60)
    folds = np.arange(60) % 3
    blocks = np.hsplit(X, 8)
    cv = cross_validate(X, y, search=search, folds=folds, weights=w, intercept=intercept)
    predict = predicting_by(search, blocks, y, w, intercept=intercept)
    assert_scores(cv, naive.scores(predict, y, w, naive.leaving_out(folds)))
    found = naive.choices(search, blocks, y, w, intercept=intercept)[not intercept :]
    for fit, chosen in zip(cv, found, strict=True):
        assert fit.terms[intercept:] == tuple(f"x{j}" for j in chosen)
        constant, coef = naive.least_squares(X[:, chosen], y, w, intercept)
        assert_allclose(fit.predict(X), constant + X[:, chosen] @ coef, atol=1e-11)


@pytest.mark.parametrize("search", OF_TERMS)
@pytest.mark.parametrize("seed", range(3))
def test_levels_move_together_and_products_need_their_parts(search, seed):
    frame = flats(np.random.default_rng(seed), 240)
    y, w = frame.y.to_numpy(), frame.w.to_numpy()
    cv = cross_validate(FORMULA, data=frame, search=search, folds="fold", weights="w")
    predict = predicting_by(search, blocks_of(frame), y, w, PARTS)
    assert_scores(cv, naive.scores(predict, y, w, naive.leaving_out(frame.fold.to_numpy())))
    terms = FORMULA[4:].split(" + ")
    found = naive.choices(search, blocks_of(frame), y, w, PARTS)
    texts = [f"y ~ {' + '.join(terms[t] for t in chosen) or 1}" for chosen in found]
    assert cv.to_frame().formula.tolist() == texts
    for fit, text in zip(cv, texts, strict=True):
        assert_allclose(fit.params, ols(text, data=frame, weights="w").params, atol=1e-12)


@pytest.mark.parametrize("seed", range(6))
def test_subsets_equal_brute_force_where_steps_go_wrong(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(30, 3)) @ rng.normal(size=(3, 11)) + 0.3 * rng.normal(size=(30, 11))
    X[:, 7] = X[:, 2] - X[:, 5]
    y = rng.normal(size=30)
    w = np.ones(30)
    blocks = np.hsplit(X, 11)
    cv = cross_validate(X, y, search="subsets")
    found = [
        [int(name[1:]) for name in text[4:].split(" + ")] for text in cv.to_frame().formula[1:]
    ]
    expected = naive.choices("subsets", blocks, y, w)[1:]
    assert_allclose(*([naive.rss_of(blocks, c, y, w) for c in each] for each in (found, expected)))


@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("shape", [(70, 9), (40, 75)])
def test_penalties_on_numbers(rng, penalty, intercept, shape):
    X, y = numbers(rng, *shape)
    w = rng.uniform(0.5, 2, len(y))
    folds = np.arange(len(y)) % 3
    options = PENALTIES[penalty]
    l1_ratio = l1_ratio_of(options)
    alphas = [2.0, 0.5, 0.1]

    def predict(train, test):
        rows = X[train], y[train], w[train]
        fits = (naive.penalised(*rows, alpha, l1_ratio, True, intercept) for alpha in alphas)
        return np.array([constant + X[test] @ coef for constant, coef in fits])

    cv = cross_validate(X, y, alphas=alphas, folds=folds, weights=w, intercept=intercept, **options)
    assert_scores(cv, naive.scores(predict, y, w, naive.leaving_out(folds)), 1e-8)
    scales = naive.spreads(X, w, intercept)
    cv = cross_validate(X, y, weights=w, intercept=intercept, **options)
    for fit, alpha in zip(cv, cv.to_frame().alpha, strict=True):
        constant = fit.intercept if intercept else None
        assert naive.optimality_gap(X, y, w, constant, fit.coef, alpha, l1_ratio, scales) < 1e-11
        assert_allclose(fit.rss, w @ fit.residuals(X, y) ** 2, rtol=1e-8)


@pytest.mark.parametrize("options", [PENALTIES["elastic net"], PENALTIES["ridge"]])
def test_dummies_are_not_scaled_and_every_level_has_one(rng, options):
    frame = flats(rng, 150)
    y, w = frame.y.to_numpy(), frame.w.to_numpy()
    X = np.column_stack(blocks_of(frame))
    is_numeric = np.repeat([True, False, True, False, True, False], [1, 4, 1, 2, 4, 8])

    def predict(train, test):
        rows = X[train], y[train], w[train]
        constant, coef = naive.penalised(*rows, 0.05, l1_ratio_of(options), is_numeric)
        return (constant + X[test] @ coef)[None]

    cv = cross_validate(FORMULA, data=frame, alphas=[0.05], folds="fold", weights="w", **options)
    assert_scores(cv, naive.scores(predict, y, w, naive.leaving_out(frame.fold.to_numpy())), 1e-8)
    assert_allclose(cv.best.predict(frame), predict(slice(None), slice(None))[0], atol=1e-9)
    assert "g[a]" in cv.best.terms


@pytest.mark.parametrize("options", PENALTIES.values())
def test_alpha_zero_gives_ols(rng, options):
    frame = flats(rng, 90)
    cv = cross_validate(FORMULA, data=frame, alphas=[0, 1], **options)
    assert_allclose(cv[-1].params, ols(FORMULA, data=frame).params, atol=1e-12)
    assert_allclose(scores_of(cv)[:, -1:], scores_of(cross_validate(FORMULA, data=frame)))
    assert len(cross_validate(FORMULA, data=frame, alphas=0.0, **options)) == 1


def test_a_lasso_starts_with_no_term_and_its_zeros_are_exact(rng):
    cv = cross_validate(*numbers(rng, 200, 9), search="lasso", alphas=30)
    counts = [np.count_nonzero(fit.coef) for fit in cv]
    assert cv.to_frame().n_terms.tolist() == counts
    assert counts[0] == 0 < counts[1]


@pytest.mark.parametrize("options", EVERY_SEARCH)
@pytest.mark.parametrize(("unit", "offset"), [(1e7, 0), (1, 2.0**30), (1e-150, 0), (1e200, 0)])
def test_units_and_offsets_change_nothing(rng, options, unit, offset):
    X, y = numbers(rng, 80, 5)
    X = (X * 1024).round() / 1024
    moved = X * [unit, 1, 1, unit, 1] + offset
    assert_scores(cross_validate(moved, y, **options), scores_of(cross_validate(X, y, **options)))


@pytest.mark.parametrize("options", EVERY_SEARCH[:3] + EVERY_SEARCH[4:])
def test_whole_weights_equal_repeated_rows(rng, options):
    X, y = numbers(rng, 60, 5)
    counts = rng.integers(4, size=60)
    folds = np.arange(60) % 4
    rows = np.repeat(np.arange(60), counts)
    weighted = cross_validate(X, y, weights=counts, folds=folds, **options)
    repeated = cross_validate(X[rows], y[rows], folds=folds[rows], **options)
    assert_scores(weighted, scores_of(repeated))
    assert_allclose(weighted.best.params, repeated.best.params, atol=1e-11)


@pytest.mark.filterwarnings("ignore::fastols.RankWarning")
@pytest.mark.parametrize("options", EVERY_SEARCH)
def test_repeated_and_constant_columns_and_a_constant_target(rng, options):
    X, y = numbers(rng, 60, 3)
    awkward = np.column_stack([X, np.full(60, 0.1), X[:, 0], -X[:, 1]])
    cv = cross_validate(awkward, y, **options)
    assert np.isfinite(scores_of(cv)).all()
    if "search" not in options or options["search"] in OF_TERMS:
        assert_allclose(scores_of(cv)[:, -1], scores_of(cross_validate(X, y))[:, 0])
    constant = cross_validate(awkward, np.full(60, 0.1), **options)
    assert_array_equal(constant.to_frame().mse, 0)
    assert_array_equal(constant.best.predict(awkward), 0.1)


@pytest.mark.parametrize("search", ["forward", "lasso"])
def test_pure_noise_predicts_nothing(search):
    found = []
    for rng in map(np.random.default_rng, range(10)):
        cv = cross_validate(rng.normal(size=(50, 40)), rng.normal(size=50), search=search)
        found.append(cv.to_frame().r2)
    assert np.mean(found, axis=0).max() < 0.02


def test_forward_selection_among_more_columns_than_rows(rng):
    X, y = numbers(rng, 24, 60)
    y += 9 * X[:, 17]
    folds = np.arange(24) % 4
    w = np.ones(24)
    cv = cross_validate(X, y, search="forward", folds=folds)
    predict = predicting_by("forward", np.hsplit(X, 60), y, w)
    splits = naive.leaving_out(folds)
    assert_scores(cv, naive.scores(lambda *split: predict(*split)[:13], y, w, splits), 1e-8)
    assert cv[1].terms == ("intercept", "x17")


@pytest.mark.parametrize("rows", [60, 6000])
@pytest.mark.parametrize("search", [None, *OF_TERMS])
def test_a_near_perfect_fit_keeps_its_small_error(rng, rows, search):
    X = rng.integers(-50, 50, size=(rows, 4)).astype(float)
    noise = rng.integers(-99, 99, rows) * 2.0**-32
    folds = rng.permutation(rows) % 3
    cv = cross_validate(X, X @ [3, -2, 1, 5] + noise, folds=folds, search=search)
    of_noise = cross_validate(X, noise, folds=folds)
    assert_allclose(scores_of(cv)[0, -1], scores_of(of_noise)[0, 0], rtol=1e-4)


@pytest.mark.parametrize("rows", [60, 6000])
def test_an_outlier_spoils_only_the_fits_that_have_it(rng, rows):
    X, y = numbers(rng, rows, 3)
    X[1, 0] = 1e12
    folds = np.arange(rows) % 3

    def predict(train, test):
        scales = np.abs(X[train]).max(axis=0)
        constant, coef = naive.least_squares(X[train] / scales, y[train], np.ones(train.sum()))
        return (constant + X[test] / scales @ coef)[None]

    expected = naive.scores(predict, y, np.ones(rows), naive.leaving_out(folds))
    assert_scores(cross_validate(X, y, folds=folds), expected)


@pytest.mark.parametrize("rare", ["!first", "zebra"])
@pytest.mark.parametrize("formula", ["y ~ x + g", "y ~ x * g", "y ~ 0 + g:x + h"])
def test_a_level_that_one_fold_has_alone_gets_the_average(rng, rare, formula):
    frame = flats(rng, 90)
    frame.loc[[0, 3, 6], "g"] = rare

    def predict(train, test):
        fitted = frame[train]
        fit = smf.wls(formula, fitted, weights=fitted.w).fit()
        shares = fitted.groupby("g").w.sum() / fitted.w.sum()
        held = frame[test]
        is_seen = held.g.isin(shares.index)
        each = (s * fit.predict(held.assign(g=held.g.where(is_seen, g))) for g, s in shares.items())
        return sum(each).to_numpy()[None]

    splits = naive.leaving_out(frame.fold.to_numpy())
    expected = naive.scores(predict, frame.y.to_numpy(), frame.w.to_numpy(), splits)
    assert_scores(cross_validate(formula, data=frame, folds="fold", weights="w"), expected)


def test_all_candidates_have_the_same_rows(rng):
    frame = flats(rng, 90)
    frame.loc[:4, "x"] = np.nan
    frame.loc[3:8, "g"] = None
    formulas = ["y ~ x", "y ~ g", "y ~ z"]
    cv = cross_validate(formulas, data=frame, missing="drop")
    assert (cv.nobs, cv.n_dropped) == (cv[2].nobs, cv[2].n_dropped) == (81, 9)
    assert_scores(cv, scores_of(cross_validate(formulas, data=frame[9:])))


@pytest.mark.parametrize("options", EVERY_SEARCH)
def test_the_same_bits_on_any_threads(rng, on_threads, options):
    X, y = numbers(rng, 9000, 30 if options.get("search") == "subsets" else 210)

    def run():
        cv = cross_validate(X, y, **options)
        return np.append(scores_of(cv), cv.best.params)

    first, *others = on_threads(run)
    assert_array_equal(others, [first, first])


@pytest.mark.parametrize("search", ["forward", "backward", "subsets"])
def test_a_term_with_a_column_for_each_row_is_refused(rng, search):
    frame = flats(rng, 60).assign(u=[f"id{i}" for i in range(60)])
    with pytest.raises(ValueError, match="y ~ u has a column for each of the 60 rows"):
        cross_validate("y ~ x + u + z", data=frame, search=search)


@pytest.mark.parametrize(("rows", "cause"), [(20, "all 30 columns"), (35, "predicted from 28")])
def test_subsets_of_more_terms_than_rows_are_refused(rng, rows, cause):
    with pytest.raises(ValueError, match=cause):
        cross_validate(*numbers(rng, rows, 30), search="subsets")
