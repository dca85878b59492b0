"""Fits with absorbed effects, instruments or a repaired covariance survive a file and a copy."""

import copy
import enum
import json
import pickle
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from functools import reduce
from operator import getitem
from pathlib import Path
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import fastols
from fastols import iv, ols

REPORTED = (
    "params nobs n_dropped n_singletons rank df_resid rss sigma r2 r2_within adj_r2 "
    "scaled_condition"
)
INFERENCE = " stderr tvalues pvalues cov df_test fvalue f_pvalue aic bic"


@pytest.fixture
def panel(rng):
    """Two halves that share no firm and no year, with a singleton and a gap."""
    frame = pd.DataFrame(rng.standard_normal((200, 5)), columns=["y", "v", "x", "z", "q"])
    half = np.arange(200) // 100
    frame["firm"] = [f"f{k}" for k in rng.integers(6, size=200) + 6 * half]
    frame["year"] = rng.integers(3, size=200) + 3 * half
    frame["g"] = rng.choice(list("abc"), 200)
    frame["p"] = frame["z"] + frame["q"] + frame["v"]
    frame["w"] = rng.random(200)
    frame["steady"] = frame["year"] * 0.1
    frame.loc[0, "firm"] = "alone"
    frame.loc[1, ["y", "v"]] = np.nan
    return frame


def saved_and_loaded(fit, folder):
    fit.save(folder / "fit.json")
    json.loads((folder / "fit.json").read_text(), parse_constant=pytest.fail)
    return fastols.load(folder / "fit.json")


CLUSTERS = {"cov_type": "cluster", "clusters": ["firm", "year", "g"]}


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + g | firm", {"cov_type": "HC3"}),
        ("y ~ 0 + x + g | firm", {}),
        ("y ~ x + g | firm", {"intercept": False}),
        ("y + v ~ x + z + q | firm + year", CLUSTERS),
        ("y ~ x + steady | firm + year + g:year", {"weights": "w"}),
        ("y ~ 1 | firm + C(year)", {}),
        ("y ~ 1 | firm", CLUSTERS),
        ("y ~ steady | year", {"cov_type": "HC1"}),
        ("y ~ x | firm + I(year > 1)", {"ridge": 1.0}),
        ("y + v ~ x + z + q + w", CLUSTERS),
        ("y ~ g + [p ~ z + q]", {}),
        ("y ~ 0 + g + [p ~ z]", {"cov_type": "HC1"}),
        ("y + v ~ g + [p ~ z + q] | firm + year", CLUSTERS),
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore::fastols.RankWarning")
def test_the_same_bits_come_back(panel, tmp_path, formula, options):
    fit = (iv if "[" in formula else ols)(formula, data=panel, missing="drop", **options)
    rows = panel.assign(year=np.roll(panel["year"], 30))
    names = REPORTED + INFERENCE * ("ridge" not in options)
    names += " first_stage_f" * ("[" in formula)
    summary = fit.summary()
    copies = pickle.loads(pickle.dumps(fit)), copy.copy(fit), copy.deepcopy(fit)
    for other in (saved_and_loaded(fit, tmp_path), *copies):
        for name in names.split():
            assert_array_equal(getattr(other, name), getattr(fit, name), err_msg=name)
        assert_array_equal(other.predict(rows), fit.predict(rows))
        assert_array_equal(other.residuals(rows), fit.residuals(rows))
        assert other.summary() == summary
        assert list(other.effects) == list(fit.effects)
        for name, frame in fit.effects.items():
            pd.testing.assert_frame_equal(other.effects[name], frame, check_exact=True)
    last = fit.to_list()[-1]
    assert saved_and_loaded(last, tmp_path).summary() == last.summary()


class Colour(enum.Enum):
    RED = 1
    GREEN = 2
    BLUE = 3


STEPS = [10, 9, 100]
PARIS = ZoneInfo("Europe/Paris")
KEYS = {
    "int8": np.array(STEPS, np.int8),
    "uint64": np.array([2**64 - 1, 2**64 - 2, 0], np.uint64),
    "huge": [2**80 + 1, 2**80, -5],
    "float32": np.array([0.1, -np.inf, 3], np.float32),
    "floats": [0.1, np.inf, 1e-320],
    "bool": np.array([True, False, True]),
    "text": ["nan", "größe\0", ""],
    "bytes": [b"\xff", b"", b"a"],
    "days": np.array(STEPS, "M8[D]"),
    "nanoseconds": np.array(STEPS, "M8[ns]"),
    "durations": np.array(STEPS, "m8[ns]"),
    "dates": [date(2020, 1, 1) + timedelta(k) for k in STEPS],
    "times": [time(1, microsecond=k) for k in STEPS],
    "timedeltas": [timedelta(-k, 1, 1) for k in STEPS],
    "aware": [datetime(2020, 1, 1, 0, 0, 0, k, PARIS) for k in STEPS],
    "aware in pandas": pd.Series(
        pd.to_datetime(["2020-10-25 00:30", "2020-10-25 01:30", "2020-10-25 01:30"], utc=True)
        + pd.to_timedelta([0, 0, 1])
    ).dt.tz_convert(PARIS),
    "aware in polars": pl.Series([datetime(2020, 1, 1, 0, 0, 0, k, UTC) for k in STEPS]),
    "decimals": pa.array([Decimal(k) / 8 for k in STEPS]),
    "uuids": [UUID(int=k) for k in STEPS],
    "periods": pd.Series(pd.period_range("2020Q1", periods=3, freq="Q")),
    "intervals": pd.Series(pd.cut(STEPS, [0, 9, 10, 100])),
    "tuples": pd.Series([("a", k) for k in STEPS]),
    "mixed": [1, "2", 2.5],
    "mixed dates": ["never", date(2020, 1, 1), datetime(2020, 1, 1, 1)],
    "mixed scalars": [np.int64(1), "a", np.float32(0.5)],
    "mixed times": ["never", pd.Timedelta(5), np.datetime64(3, "ns")],
}
FOREIGN = {"enum": list(Colour), "pairs": pd.Series([(0.5, k) for k in STEPS])}


def repeated(keys, which):
    if isinstance(keys, list):
        return [keys[k] for k in which]
    if isinstance(keys, pd.Series):
        return keys.take(which).reset_index(drop=True)
    return keys.take(which) if isinstance(keys, pa.Array) else keys[which]


@pytest.mark.parametrize("kind", KEYS | FOREIGN)
def test_keys_of_every_type(rng, tmp_path, kind):
    keys = repeated((KEYS | FOREIGN)[kind], rng.integers(3, size=60))
    absorb = [rng.integers(2, size=60), keys, (keys, rng.integers(2, size=60))]
    x, y = rng.standard_normal((2, 60))
    fit = ols(x, y, absorb=absorb)
    loaded = saved_and_loaded(saved_and_loaded(fit, tmp_path), tmp_path)
    assert np.isfinite(fit.predict(x, absorb=absorb)).all()
    assert_array_equal(loaded.predict(x, absorb=absorb), fit.predict(x, absorb=absorb))
    for name, frame in fit.effects.items():
        other = loaded.effects[name]
        assert_array_equal(other["effect"], frame["effect"])
        assert list(map(str, other.iloc[:, 0])) == list(map(str, frame.iloc[:, 0]))
        if kind in KEYS:
            pd.testing.assert_frame_equal(other, frame, check_exact=True)


# y is 2 x, plus 10 for firm b and 1 for year 2, and x has the instrument z. Firm c and years 3
# and 4 are not connected with the others.
FIXTURE = Path(__file__).parent / "fixtures" / "fit-v2-effects.json"


def test_a_saved_fit_with_effects_still_opens():
    fit = fastols.load(FIXTURE)
    rows = {"x": [1, 0, 0, 0], "firm": ["b", "a", "c", "new"], "year": [1, 2, 1, 1]}
    assert fit.predict(rows) == pytest.approx([12, 1, np.nan, np.nan], nan_ok=True)
    assert fit.df_resid == fit.nobs - 6
    assert fit.overidentification.df == 0


FIRM = ["absorbed", "factors", 0]
YEARS = ["absorbed", "factors", 1, "columns", 0]


@pytest.mark.parametrize(
    ("path", "value"),
    [
        (["absorbed"], []),
        (["absorbed", "factors"], []),
        (["absorbed", "origins"], [0]),
        (["absorbed", "pairs"], []),
        (["absorbed", "pairs", 0], 1),
        (["absorbed", "pairs", 0, "components"], 3),
        (["absorbed", "pairs", 0, "first"], [0, 1]),
        (["absorbed", "pairs", 0, "first"], None),
        (["absorbed", "pairs", 0, "second"], [7, 7, 9, 9]),
        (["absorbed", "n_singletons"], -1),
        (["absorbed", "rank"], 0),
        (["absorbed", "rank"], 99),
        ([*FIRM, "effects"], [[0, 1]]),
        ([*FIRM, "columns"], []),
        ([*FIRM, "columns", 0, "keys"], ["a", "b"]),
        *(
            ([*FIRM, "columns", 0, "keys", 0], key)
            for key in (
                None,
                [],
                ["eval", "1"],
                ["decimal", "x"],
                ["decimal", "sNaN"],
                ["float", "nan"],
                ["uuid", 5],
                ["numpy", "O", 5],
                ["datetime", "2020-01-01T00:00+00:00", "../no/zone"],
                ["pandas.Timestamp", None, "s", None],
                ["pandas.Timestamp", "2020", "x", None],
            )
        ),
        ([*YEARS, "dtype"], "V8"),
        ([*YEARS, "dtype"], "int3"),
        ([*YEARS, "keys", 0], 2**70),
        ([*YEARS, "keys", 0], 1.5),
        (YEARS, {"name": "I(open(1))", "is_column": False, "dtype": "int8", "keys": [1, 2, 3, 4]}),
        (["instruments", "first_stage_f"], [1, 2]),
        (["instruments", "names"], None),
        (["instruments", "sargan"], []),
        (["robust", "repaired"], [True, True]),
    ],
    ids=str,
)
def test_damage(tmp_path, path, value):
    fields = json.loads(FIXTURE.read_text())
    reduce(getitem, path[:-1], fields)[path[-1]] = value
    (tmp_path / "fit.json").write_text(json.dumps(fields))
    with pytest.raises(ValueError, match="damaged fastols fit"):
        fastols.load(tmp_path / "fit.json")
