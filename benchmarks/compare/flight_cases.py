"""Work on a table like a real one: skewed, with text, and optionally gaps or a harder column.

A "study" answers with the standard errors of the first numbers, and "scoring" with the mean
squared error of a fit on its rows.
"""

import numpy as np
import pandas as pd

import fastols
from benchmarks.compare.cases import Data, Way
from benchmarks.data import flights

NUMBERS = ["distance", "air_time", "hour"]
CATEGORICALS = {3: "origin", 12: "month", 16: "carrier", 104: "dest"}  # by their levels
# kind: the terms that it adds to the formula
KINDS = {
    "plain": [],
    "timestamp": ["departure"],
    "two units": ["kilometres"],
    "squares": ["I(air_time ** 2)", "I(hour ** 2)"],
}
COVARIANCES = ("classical", "HC1", "HC3", "cluster", "jackknife")


def _with_hard_columns(frame, case):
    rng = np.random.default_rng([case.seed, 10])
    frame["departure"] = 1.7e9 + rng.uniform(0, 3e7, case.n)
    frame["kilometres"] = (frame["distance"] * 1.609344).round(1)
    frame["key"] = "K" + pd.Series(rng.permutation(case.n) % max(case.size, 1)).astype("str")
    if case.missing:
        frame.loc[3::17, "air_time"] = np.nan
    return frame


class FlightData(Data):
    """`X` and `y` are the complete rows, with dummies. There are `size` clusters."""

    def __init__(self, case):
        self.table = _with_hard_columns(flights(case.n, case.seed), case)
        texts = [CATEGORICALS[count] for count in case.levels]
        numbers = NUMBERS + KINDS[case.kind]
        self.formula = "delay ~ " + " + ".join(numbers + texts)
        rows = self.table.dropna()
        columns = [rows.eval(term.removeprefix("I")) for term in numbers]
        dummies = [pd.get_dummies(rows[name], drop_first=True) for name in texts]
        super().__init__(case, (np.column_stack(columns + dummies), rows["delay"].to_numpy()))
        self.design = np.column_stack([np.ones(len(rows)), self.X])
        self.keys = rows["key"].factorize()[0]
        self.given = self.table
        if case.container != "pandas":
            import polars

            frame = polars.from_pandas(self.table)
            self.given = {"polars": frame, "lazy": frame.lazy(), "arrow": frame.to_arrow()}[
                case.container
            ]

    def as_pandas(self):
        """The peers take only pandas, so they convert on the clock."""
        frame = self.given.collect() if self.case.container == "lazy" else self.given
        return frame if frame is self.table else frame.to_pandas()


def study(data):
    options = {"cov_type": data.case.cov_type, "missing": "drop"}
    if data.case.size:
        options["clusters"] = "key"
    return Way("ols", lambda: fastols.ols(data.formula, data=data.given, **options).stderr[1:4])


def scoring(data):
    fit = fastols.ols(data.formula, data=data.table)
    return Way("evaluate", lambda: fit.evaluate(data.given).mse)


def _statsmodels_study(data):
    from statsmodels.formula.api import ols

    def fit():
        frame = data.as_pandas().dropna()
        options = {"groups": frame["key"].factorize()[0]} if data.case.size else None
        cov_type = data.case.cov_type.replace("classical", "nonrobust")
        return ols(data.formula, frame).fit(cov_type=cov_type, cov_kwds=options).bse[NUMBERS]

    if data.case.cov_type != "jackknife":
        yield Way("a formula", fit)


def _pyfixest_study(data):
    import pyfixest

    names = {"classical": "iid", "cluster": {"CRV1": "key"}, "jackknife": {"CRV3": "key"}}
    options = {"vcov": names.get(data.case.cov_type, data.case.cov_type), "copy_data": False}
    factor = 1.0
    if data.case.cov_type in ("HC3", "jackknife"):
        options["ssc"] = pyfixest.ssc(k_adj=False, G_adj=False)
        factor = np.sqrt(1 - 1 / data.case.size) if data.case.size else 1.0

    def fit():
        frame = data.as_pandas().dropna()
        return factor * pyfixest.feols(data.formula, frame, **options).se()[NUMBERS]

    yield Way("feols", fit)


def _scikit_learn_scoring(data):
    from sklearn.compose import make_column_transformer
    from sklearn.linear_model import Ridge
    from sklearn.metrics import mean_squared_error
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder

    texts = [CATEGORICALS[count] for count in data.case.levels]
    columns = make_column_transformer(
        (OneHotEncoder(drop="first"), texts), ("passthrough", NUMBERS)
    )
    model = make_pipeline(columns, Ridge(0, solver="lsqr", tol=1e-14))
    model.fit(data.table, data.y)

    def score(frame):
        return mean_squared_error(frame["delay"], model.predict(frame))

    is_taken = data.case.container in ("pandas", "polars")
    yield Way("a pipeline", lambda: score(data.given if is_taken else data.as_pandas()))


OURS = {"study": study, "scoring": scoring}
STATSMODELS = {"study": _statsmodels_study}
PYFIXEST = {"study": _pyfixest_study}
SCIKIT_LEARN = {"scoring": _scikit_learn_scoring}
