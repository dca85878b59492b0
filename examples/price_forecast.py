"""Forecast a share's closing price five trading days ahead. Writes price_forecast.png.

    python price_forecast.py [prices.csv]

The file needs the columns date, open, high, low and close; its other numeric columns are features
too. Without one, this uses the Google prices that come with matplotlib.
"""

import argparse

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib import cbook, dates
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fastols

HORIZON = 5


def read_prices(path=None):
    if path is None:
        prices = pd.DataFrame(cbook.get_sample_data("goog.npz")["price_data"])
        prices = prices.drop(columns="adj_close")
    else:
        prices = pd.read_csv(path).rename(columns=str.lower)
    if absent := {"date", "open", "high", "low", "close"} - set(prices):
        raise SystemExit(f"{path} lacks the columns {', '.join(sorted(absent))}")
    prices = prices.set_index(pd.to_datetime(prices.pop("date"))).sort_index()
    changes = ["price_change", "p_change"]
    return prices.drop(columns=changes, errors="ignore").select_dtypes("number").dropna()


def evaluate(model, X, y, training_rows):
    """R² on the later rows: of the model, and of guessing that the price stays the same."""
    model.fit(X[:training_rows], y[:training_rows])
    X_test, y_test = X[training_rows:], y[training_rows:]
    return model.score(X_test, y_test), fastols.metrics.r2_score(y_test, X_test["close"])


def draw(prices, forecast):
    _, ax = plt.subplots(figsize=(10, 4.5), layout="constrained")
    colours = ["C2" if rose else "C3" for rose in prices["close"] >= prices["open"]]
    days, tick = prices.index, pd.Timedelta(hours=10)
    ax.vlines(days, prices["low"], prices["high"], colours)
    ax.hlines(prices["open"], days - tick, days, colours)
    ax.hlines(prices["close"], days, days + tick, colours)
    ax.plot(forecast, "o--", markersize=4, label="forecast close")
    ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(ax.xaxis.get_major_locator()))
    ax.set(title="Open, high, low and close", ylabel="price")
    ax.legend()


def main(path=None):
    prices = read_prices(path)
    if len(prices) < 50:
        raise SystemExit(f"{path} has {len(prices)} complete rows, and this needs 50")
    # The last rows have no label yet: they are the ones to forecast from.
    X, unlabelled = prices[:-HORIZON], prices[-HORIZON:]
    y = prices["close"].shift(-HORIZON)[:-HORIZON]
    model = make_pipeline(StandardScaler(), fastols.LinearRegression())
    fitted, unchanged = evaluate(model, X, y, training_rows=int(0.9 * len(prices)) + 1)
    print(f"test R² of the model: {fitted:.10f}")
    print(f"test R² of 'the price stays the same': {unchanged:.10f}")

    days = pd.bdate_range(prices.index[-1] + pd.offsets.BDay(), periods=HORIZON)
    forecast = pd.Series(model.fit(X, y).predict(unlabelled), days)
    print(forecast.round(2).to_string())
    draw(prices[-60:], forecast)
    plt.savefig("price_forecast.png")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Forecast a closing price five days ahead.")
    parser.add_argument("path", nargs="?", help="a CSV file of daily prices")
    main(parser.parse_args().path)
