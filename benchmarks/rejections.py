"""How often each 5% test rejects a true null, in seeded simulations of three hard cases."""

import argparse
from functools import partial
from pathlib import Path

import numpy as np

import fastols
from benchmarks.compare.pages import fill

LEVEL = 0.05
_DRAWS = 999


def _rejects(formula, data, fit=fastols.ols, **errors):
    return fit(formula, data=data, **errors)["x"].p < LEVEL


def unequal_clusters(rng, count):
    """2,000 rows. The largest cluster has 20 times the smallest's, and shares x and its shocks."""
    sizes = np.geomspace(1, 20, count)
    cluster = np.repeat(np.arange(count), np.ceil(2000 * sizes / sizes.sum()).astype(int))
    x, y = rng.normal(size=(2, count))[:, cluster] + rng.normal(size=(2, len(cluster)))
    data = {"x": x, "y": y, "g": cluster}
    fit = fastols.ols("y ~ x", data=data, cov_type="cluster", clusters="g")
    boot = fit.bootstrap_test("x = 0", data, draws=_DRAWS, seed=int(rng.integers(2**32)))
    return {
        '`"HC1"`': _rejects("y ~ x", data, cov_type="HC1"),
        '`"cluster"`': fit["x"].p < LEVEL,
        '`"jackknife"`': _rejects("y ~ x", data, cov_type="jackknife", clusters="g"),
        "`bootstrap_test`": boot.pvalue < LEVEL,
    }


def common_shocks(rng, times):
    """50 firms. Half the variance of x and of y is common to a time, and persists by 0.5."""
    common = rng.normal(size=(times, 2))
    for t in range(1, times):
        common[t] = 0.5 * common[t - 1] + np.sqrt(0.75) * common[t]
    firm, time = np.indices((50, times)).reshape(2, -1)
    x, y = common[time].T + rng.normal(size=(2, len(time)))
    rejects = partial(_rejects, "y ~ x | firm", {"x": x, "y": y, "firm": firm, "time": time})
    by_time = {"cov_type": "HAC", "lags": 4, "on": "time"}
    return {
        '`"cluster"` by firm': rejects(cov_type="cluster", clusters="firm"),
        "Panel Newey-West, 4 lags": rejects(**by_time, unit="firm"),
        '`"cluster"` by time': rejects(cov_type="cluster", clusters="time"),
        "Driscoll-Kraay, 4 lags": rejects(**by_time),
    }


def weak_instruments(rng, strength):
    """500 rows and 3 instruments, whose F is about `strength`. The errors correlate by 0.9."""
    rows = 500
    a, b, c, shared, own = rng.normal(size=(5, rows))
    x = np.sqrt((strength - 1) / rows) * (a + b + c) + shared
    data = {"x": x, "y": 0.9 * shared + np.sqrt(0.19) * own, "a": a, "b": b, "c": c}
    fit = fastols.iv("y ~ [x ~ a + b + c]", data=data, cov_type="HC1")
    accepts = any(lower <= 0 <= upper for lower, upper in fit.anderson_rubin(data))
    return {'t of `iv`, with `"HC1"`': fit["x"].p < LEVEL, "`anderson_rubin`": not accepts}


# The heading of each table: its simulation, and the settings of its columns.
DESIGNS = {
    "Unequal clusters": (unequal_clusters, (10, 20, 50, 100)),
    "Times, with common shocks": (common_shocks, (20, 50, 200)),
    "Mean F of the instruments": (weak_instruments, (1.5, 3, 10, 50)),
}


def rates(simulate, setting, samples, seed):
    """The share of the samples in which each test rejects."""
    rng = np.random.default_rng(seed)
    verdicts = [simulate(rng, setting) for _ in range(samples)]
    return {test: np.mean([each[test] for each in verdicts]) for test in verdicts[0]}


def _table(heading, samples, seed):
    simulate, settings = DESIGNS[heading]
    columns = [rates(simulate, setting, samples, seed) for setting in settings]
    rows = [[heading, *map(str, settings)], ["---"] * (1 + len(settings))]
    rows += [[test, *(f"{column[test]:.1%}" for column in columns)] for test in columns[0]]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def main(arguments=None):
    parser = argparse.ArgumentParser(prog="python -m benchmarks.rejections", description=__doc__)
    parser.add_argument("--samples", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--write", type=Path, metavar="PAGE", help="put the tables in this page")
    options = parser.parse_args(arguments)
    text = "\n\n".join(_table(heading, options.samples, options.seed) for heading in DESIGNS)
    print(text)
    if page := options.write:
        page.write_text(fill(page.read_text("utf-8"), "rejections", text), "utf-8")


if __name__ == "__main__":
    main()
