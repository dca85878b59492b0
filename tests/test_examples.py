"""The examples run, and the tutorial's published figures come out."""

import re
import runpy
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from mlxtend.data import boston_housing_data
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression
from sklearn.metrics import r2_score
from sklearn.model_selection import train_test_split
from statsmodels.datasets import grunfeld
from statsmodels.formula.api import ols

import fastols

EXAMPLES = Path(__file__).parent.parent / "examples"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run an example as a script, check that it drew its picture, and return what it printed."""

    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
        assert plt.imread(f"{name}.png").std() > 0
        return capsys.readouterr().out

    plt.switch_backend("agg")
    monkeypatch.chdir(tmp_path)
    yield run
    plt.close("all")


@pytest.fixture(scope="module")
def boston():
    X, y = boston_housing_data()
    return X[y < 50], y[y < 50]


def test_five_points(run):
    assert run("five_points") == "slope 0.8, intercept 0.4\nat x = 6 the line gives 5.2\n"


def test_housing(run, boston):
    printed = run("housing")
    for figure in ("24.1566", "4.9149", "3.5431", "0.8009", "0.6027", "0.6243", "0.7353"):
        assert figure in printed
    X_train, X_test, y_train, y_test = train_test_split(*boston, random_state=666)
    names = "crim zn indus chas nox rm age dis rad tax ptratio b lstat"
    chosen = re.findall(r"subset, (.*): test R² (.*)", printed)
    assert len(chosen) == 2
    for features, score in chosen:
        places = list(map(names.split().index, features.split(", ")))
        model = LinearRegression().fit(X_train[:, places], y_train)
        assert f"{model.score(X_test[:, places], y_test):.4f}" == score


def test_investment(run):
    firms = grunfeld.load_pandas().data
    earlier, later = firms[firms["year"] < 1950], firms[firms["year"] >= 1950]
    oracle = ols("np.log(invest) ~ np.log(value) + np.log(capital) + firm", earlier).fit()
    r2 = r2_score(np.log(later["invest"]), oracle.predict(later))
    new = pd.DataFrame({"firm": ["IBM"], "value": [1000], "capital": [250]})
    (forecast,) = oracle.predict(new)
    printed = run("investment")
    assert "firm[T.IBM]" in printed
    assert [line.split()[-1] for line in printed.splitlines()[-2:]] == [
        f"{r2:.4f}",
        f"{forecast:.4f}",
    ]


def test_forecast_covers_the_business_days_after_the_last_price(run):
    days = [line.split()[0] for line in run("price_forecast").splitlines()[2:7]]
    assert days == ["2008-10-15", "2008-10-16", "2008-10-17", "2008-10-20", "2008-10-21"]


def test_forecast_starts_from_the_unlabelled_rows(run):
    days = pd.bdate_range("2020-01-01", periods=100)
    prices = pd.DataFrame(dict.fromkeys(["Open", "High", "Low", "Close"], range(100)), days)
    prices[::-1].to_csv("prices.csv", index_label="Date")
    lines = run("price_forecast", "prices.csv").splitlines()[2:7]
    assert [float(line.split()[1]) for line in lines] == [100, 101, 102, 103, 104]


def test_published_stock_r2(run, reference_data):
    first = run("price_forecast", reference_data / "000001.csv").splitlines()[0]
    assert first.endswith(f"{0.04930040648385525:.10f}")
    example = runpy.run_path(str(EXAMPLES / "price_forecast.py"))
    prices = example["read_prices"](reference_data / "000001.csv")
    X, y = prices[:-5], prices["close"].shift(-5)[:-5]
    r2, _ = example["evaluate"](fastols.LinearRegression(), X, y, training_rows=550)
    assert_allclose(r2, 0.04930040648385525, rtol=1e-10)


def test_published_boston_rooms(boston):
    X, y = boston
    x_train, x_test, y_train, y_test = train_test_split(X[:, 5], y, test_size=0.2, random_state=666)
    scores = fastols.metrics.evaluate(y_test, fastols.simple(x_train, y_train).predict(x_test))
    published = [24.156602134387438, 4.914936635846635, 3.5430974409463873]
    assert_allclose([scores.mse, scores.rmse, scores.mae], published, rtol=1e-10)


def test_published_boston_all_features(boston):
    X_train, X_test, y_train, y_test = train_test_split(*boston, random_state=666)
    model = fastols.LinearRegression().fit(X_train, y_train)
    published = (
        "-1.15625837e-01 3.13179564e-02 -4.35662825e-02 -9.73281610e-02 -1.09500653e+01 "
        "3.49898935e+00 -1.41780625e-02 -1.06249020e+00 2.46031503e-01 -1.23291876e-02 "
        "-8.79440522e-01 8.31653623e-03 -3.98593455e-01"
    )
    assert [f"{value:.8e}" for value in model.coef_] == published.split()
    assert_allclose(model.intercept_, 32.59756158869959, rtol=1e-10)
    assert_allclose(model.score(X_test, y_test), 0.8009390227581041, rtol=1e-10)
    assert_allclose(fastols.gradient_descent(X_train, y_train).coef, model.coef_, rtol=1e-7)
