import polars as pl
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LassoCV
from sklearn.metrics import root_mean_squared_error
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

flights = pl.read_parquet("rows.parquet")
past, future = flights.filter(pl.col("day") < 330), flights.filter(pl.col("day") >= 330)
# Dense dummies let LassoCV use a Gram matrix, which is far quicker than its sparse solver.
columns = make_column_transformer(
    (StandardScaler(), ["distance", "air_time", "hour"]),
    (OneHotEncoder(sparse_output=False), ["origin", "month", "carrier", "dest"]),
)
best = make_pipeline(columns, LassoCV()).fit(past, past["delay"])
answer = root_mean_squared_error(future["delay"], best.predict(future))
print(answer)
