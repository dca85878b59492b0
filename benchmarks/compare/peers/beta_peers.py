"""Polars and pandas, which give one feature's slope as a moving covariance over a variance."""

from functools import partial

from benchmarks.compare.cases import Way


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
    elif case.duration:
        mean = partial(pl.Expr.rolling_mean_by, by="time", window_size=case.duration)
        beta = (mean(x * y) - mean(x) * mean(y)) / x.rolling_var_by("time", case.duration, ddof=0)
        label = "rolling_mean_by / rolling_var_by"
    else:
        beta = pl.rolling_cov(x, y, window_size=case.size) / x.rolling_var(case.size)
        label = "rolling_cov / rolling_var"
    beta = beta.over("key") if case.series > 1 else beta
    make = data.frame_maker("polars")
    for mode, call in [
        ("eager", lambda: make().select(beta)),
        ("lazy", lambda: make().lazy().select(beta).collect()),
    ]:
        yield Way(f"{label}, {mode}", call, lambda result: data.pick(result.to_series()))


def _pandas(data):
    case = data.case
    if case.p > 1 or case.series > 1 or case.duration:
        return
    make = data.frame_maker("pandas")

    def beta():
        frame = make()
        x = frame["x0"]
        moving = x.ewm(halflife=case.half_life) if case.half_life else x.rolling(case.size)
        return moving.cov(frame["y0"]) / moving.var()

    yield Way(f"{'ewm' if case.half_life else 'rolling'}, cov / var", beta, data.pick)


POLARS = {"rolling": _polars}
PANDAS = {"rolling": _pandas}
