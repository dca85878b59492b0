"""Polars and pandas, which give one feature's slope as a moving covariance over a variance."""

from functools import partial

from benchmarks.compare.cases import Way, frame_of


def _polars(data):
    import polars as pl

    case = data.case
    if case.p > 1:
        return
    x = pl.col("x0")
    y = pl.col("y0")
    if case.half_life:
        mean = partial(pl.Expr.ewm_mean, half_life=case.half_life)
        covariance = mean(x * y) - mean(x) * mean(y)
        beta = covariance / x.ewm_var(half_life=case.half_life, bias=True)
        label = "ewm_mean / ewm_var"
    else:
        beta = pl.rolling_cov(x, y, window_size=case.size) / x.rolling_var(case.size)
        label = "rolling_cov / rolling_var"
    beta = beta.over("key") if case.series > 1 else beta
    for mode, call in [
        ("eager", partial(data.polars.select, beta)),
        ("lazy", data.polars.lazy().select(beta).collect),
    ]:
        yield Way(f"{label}, {mode}", call, lambda result: data.pick(result.to_series()))


def _pandas(data):
    case = data.case
    if case.p > 1 or case.series > 1:
        return
    frame = frame_of("pandas", data.columns(data.X))
    x = frame["x0"]
    moving = x.ewm(halflife=case.half_life) if case.half_life else x.rolling(case.size)
    label = "ewm" if case.half_life else "rolling"
    yield Way(f"{label}, cov / var", lambda: moving.cov(frame["y0"]) / moving.var(), data.pick)


POLARS = {"rolling": _polars}
PANDAS = {"rolling": _pandas}
