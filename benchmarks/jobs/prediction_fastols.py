import polars as pl

import fastols

flights = pl.read_parquet("rows.parquet")
past, future = flights.filter(pl.col("day") < 330), flights.filter(pl.col("day") >= 330)
formula = "delay ~ distance + air_time + hour + origin + month + carrier + dest"
best = fastols.cross_validate(formula, data=past, search="lasso").best
answer = best.evaluate(future).rmse
print(answer)
