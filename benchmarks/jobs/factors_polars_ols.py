import polars as pl
import polars_ols  # noqa: F401  (it adds `least_squares` to Polars' expressions)

factors = ["market", "size", "value"]
options = {"add_intercept": True, "mode": "coefficients"}
returns = pl.read_parquet("rows.parquet")
fit = pl.col("ret").least_squares
betas = fit.rolling_ols(*factors, window_size=252, min_periods=252, **options)
known = returns.select("date", "ret", known=betas.shift().over("stock"))
panel = known.unnest("known").drop_nulls()
by_date = panel.group_by("date").agg(premia=fit.ols(*factors, solve_method="chol", **options))
premia = by_date.unnest("premia").select(factors)
answer = (premia.mean() / premia.std() * len(premia) ** 0.5).row(0)
print(dict(zip(factors, answer, strict=True)))
