"""The peers on absorbed effects and instruments. An answer is the estimates above their errors."""

from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks.compare.cases import Way
from benchmarks.compare.containers import as_matrix

# On the other designs a solver with no preconditioner, or a diagonal one, needs many iterations.
_WELL_CONNECTED = ("one factor", "two factors", "random", "skewed", "two large", "three large")
_PYFIXEST_MOST_ROWS = 2 * 10**6
_PYFIXEST_COVARIANCES = {"classical": "iid", "HC1": "HC1", "cluster": {"CRV1": "f0"}}
_LEAN = {"lean": True, "copy_data": False, "store_data": False}


def _warmed(ways):
    """Run on a few rows first. Loading a library is then off the clock, at little cost."""

    def warmed(data):
        few = type(data)(replace(data.case, n=min(data.case.n, 1000 + 20 * data.case.p)))
        for way in ways(few):
            way.call()
        return ways(data)

    return warmed


def _within(data):
    """It takes the effects out of every column in one batch, and gives no standard errors."""
    import within

    def inputs():
        columns = np.empty((data.case.n, data.case.p + 1), order="F")
        columns[:, :-1] = as_matrix(data.given)
        columns[:, -1] = data.y
        return np.array(data.factors, np.uint32).T, columns

    make_inputs = data.maker(inputs)

    def fit(**options):
        demeaned = within.solve_batch(*make_inputs(), **options).demeaned
        gram = demeaned.T @ demeaned
        return np.linalg.solve(gram[:-1, :-1], gram[:-1, -1])

    yield Way("default", fit)
    design, kinds = data.case.kind, within.PreconditionerConfig
    if design in _WELL_CONNECTED:
        yield Way("diagonal", partial(fit, preconditioner=kinds.Diagonal()))
    if design not in _WELL_CONNECTED or design == "skewed":  # where it halves the iterations
        yield Way("additive", partial(fit, preconditioner=kinds.Additive()))


def _feols(formula, data, make_frame, **options):
    import pyfixest

    vcov = _PYFIXEST_COVARIANCES[data.case.cov_type]
    result = pyfixest.feols(formula, make_frame(), vcov=vcov, **_LEAN, **options)
    return result.coef(), result.se()


def _pyfixest_effects(data):
    import pyfixest

    if data.case.n > _PYFIXEST_MOST_ROWS:
        return
    formula = f"y0 ~ {' + '.join(data.names)} | {' + '.join(data.factor_names)}"
    fit = partial(_feols, formula, data, data.frame_maker("pandas"))
    if data.case.kind in _WELL_CONNECTED:
        demeaners = {
            "alternating projections": pyfixest.MapDemeaner(),
            "diagonal LSMR": pyfixest.LsmrDemeaner(preconditioner="diagonal"),
        }
    else:
        demeaners = {"additive LSMR": pyfixest.LsmrDemeaner()}
    for label, demeaner in demeaners.items():
        yield Way(f"lean, {label}", partial(fit, demeaner=demeaner))


def _pyfixest_iv(data):
    *exogenous, endogenous = data.names
    instruments = [name for name in data.table if name.startswith("z")]
    formula = f"y ~ {' + '.join(['1', *exogenous])} | {endogenous} ~ {' + '.join(instruments)}"
    terms = ["Intercept", *data.names]
    fit = partial(_feols, formula, data, lambda: data.table)
    yield Way("lean", fit, lambda both: [each[terms] for each in both])


def _linearmodels(data):
    from linearmodels.iv import IV2SLS

    cov_type = {"classical": "unadjusted", "HC1": "robust"}[data.case.cov_type]
    arrays = data.y, data.design[:, :-1], data.design[:, -1], data.instruments

    def fit():
        result = IV2SLS(*arrays).fit(cov_type=cov_type, debiased=True)
        return result.params, result.std_errors

    yield Way("IV2SLS on arrays", fit)


WITHIN = {"effects": _warmed(_within)}
PYFIXEST = {"effects": _warmed(_pyfixest_effects), "iv": _warmed(_pyfixest_iv)}
LINEARMODELS = {"iv": _warmed(_linearmodels)}
