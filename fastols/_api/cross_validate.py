"""Choosing a model by its errors on rows that it was not fitted to."""

from dataclasses import replace
from typing import Any

from fastols._core.checks import checked_model
from fastols._formula.formulas import parse_formula
from fastols._inputs.request import Request
from fastols._inputs.streams.opening import batches_of
from fastols._progress import progress_bar
from fastols._results.cross_validation import CrossValidation
from fastols._selection.fold_rules import FoldRule, TimeFolds, checked_fold_rule
from fastols._selection.fold_summaries import FoldSummaries, summarise_batches, summarise_table
from fastols._selection.model_terms import models_in
from fastols._selection.scoring import score_candidates
from fastols._selection.searches import checked_search, search_for


def cross_validate(
    X: Any,
    y: Any = None,
    *,
    data: Any = None,
    search: str | None = None,
    alphas: Any = None,
    l1_ratio: float | None = None,
    folds: Any = 5,
    groups: Any = None,
    on: Any = None,
    seed: int = 0,
    weights: Any = None,
    intercept: bool = True,
    missing: str = "raise",
    progress: bool | None = None,
) -> CrossValidation:
    """Score candidate models on each fold of the rows, after fitting them to the others.

    The rows are read once, so a stream will do. Other arguments are those of `ols`.

    Parameters
    ----------
    X, y : as in `ols`, with one target
        With no `y`, `X` is a formula, or a list of formulas to compare.
    search : {None, "ridge", "lasso", "forward", "backward", "subsets"}
        None scores the models as they are. "ridge" and "lasso" give a candidate for each alpha,
        and the others one for each number of terms.
    alphas : int or values, default 100
        The strengths of the penalty on the standardised columns, or how many to try.
    l1_ratio : float, default 1
        Below 1, the lasso is an elastic net.
    folds : int or keys
        How many folds to deal the rows to, at random from `seed`; or each row's fold.
    groups : keys, optional
        The rows of one key stay in one fold.
    on : times, optional
        Time is cut into `folds + 1` blocks, and each is scored on a fit of the earlier ones.
        `folds` may list the cuts, and on a stream it must.

    Examples
    --------
    >>> rows = {"x": [1, 2, 3, 4, 5, 6], "z": [1, 0, 0, 1, 1, 0], "y": [2, 5, 5, 9, 9, 13]}
    >>> cross_validate("y ~ x + z", data=rows, search="forward", folds=6).best.terms
    ('intercept', 'x')
    """
    options = checked_search(search, alphas, l1_ratio)
    rule = checked_fold_rule(folds, groups, on, seed)
    intercept = checked_model(intercept).intercept
    request = Request(X, y, data, weights, rule.keys, missing, intercept, rule.label)
    request = _with_formulas(replace(request, coding="every part"), search)
    with progress_bar(progress):
        schema, splits, dropped = _summarise(request, rule, options.is_penalised)
        whole = splits.whole()
        schema = schema._replace(
            intercept=intercept, drops=missing == "drop", weights_name=request.weights_name
        )
        chooser = search_for(options, models_in(schema, whole.moments.terms - 1), whole)
        scores = score_candidates(chooser, whole, splits.each)
    return CrossValidation(chooser, scores, search, whole.moments.nobs, dropped, len(splits.each))


def _with_formulas(request: Request, search: str | None) -> Request:
    """The request with any list of formulas as its X and its `other_formulas`."""
    X = request.X
    if request.y is not None or not isinstance(X, str | list | tuple):
        return request
    texts = [X] if isinstance(X, str) else list(X)
    if not texts or not all(isinstance(text, str) for text in texts):
        raise TypeError("y is missing. Pass it, or a formula or a list of formulas with data=")
    if search is not None and len(texts) > 1:
        raise ValueError(f"search={search!r} takes one formula, not {len(texts)}")
    formulas = list(map(parse_formula, texts))
    if any(formula.absorbed or formula.endogenous for formula in formulas):
        raise ValueError(
            "cross_validate takes no absorbed effects or instruments. For dummies, use C()"
        )
    if len({formula.targets for formula in formulas}) > 1:
        raise ValueError("the formulas must have the same target, or their errors do not compare")
    return replace(request, X=texts[0], other_formulas=tuple(texts[1:]))


def _summarise(request: Request, rule: FoldRule, for_penalty: bool) -> FoldSummaries:
    if (batches := batches_of(request)) is None:
        return summarise_table(*request.read(), rule, for_penalty)
    if isinstance(rule, TimeFolds) and isinstance(rule.cuts, int):
        raise ValueError(
            "a stream's times are not known until it is read, so with on, folds must list the "
            "times at which to cut it"
        )
    return summarise_batches(batches, rule, for_penalty)
