"""polars-ds and polars-ols, on a Polars frame. Both put the intercept last."""

import numpy as np

from benchmarks.compare.cases import Way, stack


def _intercept_first(data, values):
    values = list(values.values() if isinstance(values, dict) else values)
    return np.roll(np.array(values, float), 1) if data.case.intercept else np.array([0, *values])


def _select(data, label, expression, unpack=lambda cell: cell):
    """A way that evaluates `expression` to one cell of parameters."""
    make, drops = data.frame_maker("polars"), data.case.missing
    return Way(
        label,
        lambda: (make().drop_nans() if drops else make()).select(expression),
        lambda result: _intercept_first(data, unpack(result.to_series().to_list()[0])),
    )


def _selecting(data, expression):
    make = data.frame_maker("polars")
    return lambda: make().select(expression)


def _checked_cells(data, column):
    return [_intercept_first(data, cell) for cell in column.gather(data.checked).to_list()]


def _by_group(data, label, expression):
    make = data.frame_maker("polars")
    return Way(
        label,
        lambda: make().group_by("key").agg(expression.alias("params")),
        lambda result: _checked_cells(data, result.sort("key")["params"]),
    )


def _by_window(data, label, expression, unpack=lambda column: column):
    expression = expression.over("key") if data.case.series > 1 else expression
    return Way(
        label,
        _selecting(data, expression),
        lambda result: _checked_cells(data, unpack(result.to_series())),
    )


def _ds_fit(data):
    import polars_ds
    from polars_ds.linear_models import LR

    case = data.case
    # Every solver here, "qr" too, is given X'X. Weights exclude a ridge and several targets.
    if case.stable or (case.weighted and (case.ridge or case.targets)):
        return
    options = {"add_bias": case.intercept, "weights": "weight" if case.weighted else None}
    if case.task == "simple":
        yield _select(data, "simple_lin_reg", polars_ds.simple_lin_reg("x0", "y0", **options))
    # By default it returns null once a determinant is small, as on any wide or correlated data.
    options |= {"l2_reg": case.ridge, "singular_x_tol": 0.0}
    if len(data.target_names) > 1:
        fit = polars_ds.lin_reg(*data.names, target=data.target_names, **options)
        yield _select(data, "lin_reg", fit, lambda cell: list(cell.values())[-1])
        return
    for solver in ("qr", "svd" if case.kind == "one-hot" else "cholesky"):
        fit = polars_ds.lin_reg(*data.names, target="y0", solver=solver, **options)
        yield _select(data, f"lin_reg, {solver}", fit)
    if not case.weighted:
        model = LR(has_bias=case.intercept, lambda_=case.ridge)
        for label, make in data.matrix_makers():
            yield Way(
                f"LR, {label}",
                lambda make=make: model.fit(*data.complete(make())[:2]),
                lambda model: stack(model.bias(), model.coeffs()),
            )


def _ds_errors(data):
    import polars_ds

    kind = data.case.cov_type.lower().replace("classical", "se")
    if kind not in ("cluster", "hac"):
        report = polars_ds.lin_reg_report(*data.names, target="y0", add_bias=True, std_err=kind)
        yield Way(
            "lin_reg_report",
            _selecting(data, report),
            lambda result: _intercept_first(data, result.to_series().struct[2]),
        )


def _by_time(data, label, expression):
    """A fit of each window afresh."""
    make = data.frame_maker("polars")
    return Way(
        label,
        lambda: make().rolling("time", period=data.case.duration).agg(expression.alias("params")),
        lambda result: _checked_cells(data, result["params"]),
    )


def _ds_rolling(data):
    import polars_ds

    if window := data.case.size:
        fits = polars_ds.rolling_lin_reg(
            *data.names, target="y0", add_bias=True, window_size=window
        )
        yield _by_window(data, "rolling_lin_reg", fits, lambda column: column.struct["coeffs"])


def _ds_grouped(data):
    import polars_ds

    for solver in ("qr", "cholesky"):
        fit = polars_ds.lin_reg(
            *data.names, target="y0", add_bias=True, solver=solver, singular_x_tol=0.0
        )
        yield _by_group(data, f"lin_reg, {solver}", fit)


def _least_squares():
    import polars
    import polars_ols  # noqa: F401  (registers the namespace)

    return polars.col("y0").least_squares


def _ols_expression(data, method):
    return _least_squares().least_squares(
        *data.names,
        add_intercept=data.case.intercept,
        sample_weights="weight" if data.case.weighted else None,
        mode="coefficients",
        solve_method=method,
    )


def _ols_fit(data):
    case = data.case
    if case.targets or case.ridge:  # its ridge penalises the intercept
        return
    stable = "svd" if case.kind == "one-hot" or case.p >= case.n else "qr"
    for method in (stable,) if case.stable else (stable, "chol"):
        yield _select(data, method, _ols_expression(data, method))


def _ols_errors(data):
    if data.case.cov_type == "classical":
        report = _least_squares().ols(*data.names, add_intercept=True, mode="statistics")
        yield _select(data, "statistics", report, lambda cell: cell["standard_errors"])


def _ols_rolling(data):
    case = data.case
    options = {"add_intercept": True, "mode": "coefficients"}
    if case.duration:
        yield _by_time(data, "rolling().agg()", _ols_expression(data, "chol"))
        return
    if case.half_life:
        # Its default prior would act as a ridge on the early rows.
        prior = {"initial_state_covariance": 1e6}
        fits = _least_squares().rls(*data.names, half_life=case.half_life, **prior, **options)
        yield _by_window(data, "rls", fits)
        return
    # Woodbury updates are meant for over 10 columns, and on fewer take tens of times as long.
    for use_woodbury in (False, True) if case.p > 10 else (False,):
        fits = _least_squares().rolling_ols(
            *data.names, window_size=case.size, use_woodbury=use_woodbury, **options
        )
        yield _by_window(data, f"rolling_ols, {use_woodbury=}", fits)


def _ols_grouped(data):
    for method in ("qr", "chol"):
        yield _by_group(data, method, _ols_expression(data, method))


POLARS_DS = {
    "simple": _ds_fit,
    "ols": _ds_fit,
    "errors": _ds_errors,
    "rolling": _ds_rolling,
    "grouped": _ds_grouped,
}
POLARS_OLS = {
    "simple": _ols_fit,
    "ols": _ols_fit,
    "errors": _ols_errors,
    "rolling": _ols_rolling,
    "grouped": _ols_grouped,
}
