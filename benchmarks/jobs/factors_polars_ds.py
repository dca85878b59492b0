import polars as pl
import polars_ds

factors = ["market", "size", "value"]
returns = pl.read_parquet("rows.parquet")
betas = polars_ds.rolling_lin_reg(*factors, target="ret", add_bias=True, window_size=252)
known = returns.select("date", "ret", known=betas.struct["coeffs"].shift().over("stock"))
panel = known.drop_nulls().with_columns(pl.col("known").list.to_struct(fields=factors))
fit = polars_ds.lin_reg(*factors, target="ret", add_bias=True, solver="cholesky")
by_date = panel.unnest("known").group_by("date").agg(premia=fit)
premia = by_date.select(pl.col("premia").list.to_struct(fields=factors)).unnest("premia")
answer = (premia.mean() / premia.std() * len(premia) ** 0.5).row(0)
print(dict(zip(factors, answer, strict=True)))
