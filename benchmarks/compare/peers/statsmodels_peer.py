"""statsmodels, on a design matrix."""

from benchmarks.compare.cases import Way

# RollingOLS loops over the rows in Python; a longer series would only take up time.
_MOST_ROLLING_ROWS = 50_000


def _fitter(data, method, **options):
    from statsmodels.regression.linear_model import OLS, WLS

    case, make_design = data.case, data.design_maker()

    def fit():
        X, y, weights = data.complete(make_design())
        # Naming the constant spares it a search for one.
        known = {"hasconst": case.intercept}
        model = OLS(y, X, **known) if weights is None else WLS(y, X, weights, **known)
        return model.fit(method=method, **options)

    return fit


def _fit(data):
    case = data.case
    if not (case.ridge or case.targets):
        # "qr" is the more accurate, and on large data several times the slower.
        for method in ("qr", "pinv") if case.n * case.p < 10**5 else ("pinv",):
            yield Way(method, _fitter(data, method), lambda fit: data.from_design(fit.params))


def _errors(data):
    case, options = data.case, None
    if case.cov_type == "cluster":
        options = {"groups": data.keys}
    if case.cov_type == "HAC":
        options = {"maxlags": case.size}
    cov_type = case.cov_type.replace("classical", "nonrobust")
    fit = _fitter(data, "pinv", cov_type=cov_type, cov_kwds=options)
    yield Way("pinv", lambda: fit().bse)


def _rolling(data):
    from statsmodels.regression.rolling import RollingOLS

    case = data.case
    if case.n <= _MOST_ROLLING_ROWS and case.series == 1 and case.size:
        make_design = data.design_maker()

        def fit():
            return RollingOLS(data.y, make_design(), case.size).fit(params_only=True).params

        yield Way("RollingOLS", fit, data.pick)


STATSMODELS = {"simple": _fit, "ols": _fit, "errors": _errors, "rolling": _rolling}
