"""The peers on tables with categories. An answer is the estimates above their standard errors."""

from functools import partial
from itertools import product

import numpy as np
from scipy import linalg

from benchmarks.compare.cases import Way, estimates


def _warmed(way):
    """A first call that imports or compiles would pass for a slow one, which is timed once."""
    way.call()
    return way


def _tabmat_from_columns(data, frame, drop_first, order):
    import tabmat

    numbers = np.asarray(frame[["intercept", *data.names]], order=order)
    blocks = [tabmat.CategoricalMatrix(frame[name], drop_first=drop_first) for name in data.codes]
    return tabmat.SplitMatrix([tabmat.DenseMatrix(numbers), *blocks])


def _tabmat_fit(matrix, kept, y, weights):
    """The normal equations on the `kept` columns. The errors need no second pass over the rows."""
    gram = matrix.sandwich(weights)[np.ix_(kept, kept)]
    moments = matrix.transpose_matvec(y)[kept]
    inverse = linalg.cho_solve(linalg.cho_factor(gram), np.eye(len(kept)))
    params = inverse @ moments
    variance = (y @ y - params @ moments) / (len(y) - len(kept))
    return params, np.sqrt(variance * np.diag(inverse))


def _tabmat(data, builds):
    """With `builds`, making its matrix from the frame is on the clock."""
    import tabmat

    if data.case.same_input and not builds:
        return
    frame = data.table.drop(columns="y")
    frame.insert(0, "intercept", 1.0)
    weights = np.ones(data.case.n)
    # It has other kernels for a block that keeps its base, which can leave the sandwich afterwards.
    edges = np.cumsum([1 + data.case.p, *data.case.levels])
    columns = {True: np.arange(len(data.terms)), False: np.delete(np.arange(edges[-1]), edges[:-1])}
    for drop_first, kept in columns.items():
        fit = partial(_tabmat_fit, kept=kept, y=data.y, weights=weights)
        by_blocks = partial(_tabmat_from_columns, data, frame, drop_first)
        makers = {
            "from_df": partial(tabmat.from_df, frame, drop_first=drop_first),
            "C order": partial(by_blocks, "C"),
            "Fortran order": partial(by_blocks, "F"),
        }
        for label, make in makers.items():
            call = (lambda fit=fit, make=make: fit(make())) if builds else partial(fit, make())
            yield _warmed(Way(f"{label}, drop_first={drop_first}", call))


def _scikit_learn(data):
    """It gives no standard errors."""
    from sklearn.linear_model import LinearRegression, Ridge

    make_features = data.maker(lambda: data.one_hot()[:, 1:])

    def iterate(**options):
        return LinearRegression(**options).fit(make_features(), data.y)

    def solve(make):
        return Ridge(0, fit_intercept=False, solver="cholesky").fit(make(), data.y)

    yield Way("LinearRegression", iterate, estimates)
    yield Way("LinearRegression, tol=1e-10", partial(iterate, tol=1e-10), estimates)
    for layout in ("csr", "csc"):
        make = data.maker(lambda layout=layout: data.one_hot().asformat(layout))
        yield Way(f"Ridge(0), cholesky, {layout}", partial(solve, make), lambda model: model.coef_)


def _in_our_order(data, answer):
    terms = ["Intercept", *data.terms[1:]]
    return [series[terms] for series in answer]


def _statsmodels(data):
    from statsmodels import formula
    from statsmodels.formula.api import ols

    def fit(engine, method):
        usual = formula.options.formula_engine
        formula.options.formula_engine = engine
        try:
            result = ols(data.formula, data.table).fit(method=method)
        finally:
            formula.options.formula_engine = usual
        return result.params, result.bse

    for engine, method in product(("patsy", "formulaic"), ("pinv", "qr")):
        call = partial(fit, engine, method)
        yield _warmed(Way(f"{engine}, {method}", call, partial(_in_our_order, data)))


def _pyfixest(data):
    import pyfixest

    def fit(**options):
        result = pyfixest.feols(data.formula, data.table, vcov="iid", **options)
        return result.coef(), result.se()

    lean = partial(fit, copy_data=False, store_data=False, lean=True)
    for label, call in {"feols": fit, "feols, lean": lean}.items():
        yield _warmed(Way(label, call, partial(_in_our_order, data)))


TABMAT = {"categories": partial(_tabmat, builds=False)}
TABMAT_FROM_FRAME = {"categories": partial(_tabmat, builds=True)}
SCIKIT_LEARN = {"categories": _scikit_learn}
STATSMODELS = {"formula": _statsmodels}
PYFIXEST = {"formula": _pyfixest}
