import polars as pl

import fastols

factors = ["market", "size", "value"]
returns = pl.read_parquet("rows.parquet")
betas = fastols.rolling(factors, "ret", data=returns, by="stock", window=252).to_frame()
known = betas.select(pl.col(factors).shift().over(returns["stock"]))
panel = returns.select("date", "ret").hstack(known).drop_nulls()
premia = fastols.grouped(factors, "ret", data=panel, by="date").to_frame().select(factors)
answer = (premia.mean() / premia.std() * len(premia) ** 0.5).row(0)
print(dict(zip(factors, answer, strict=True)))
