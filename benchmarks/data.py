"""Seeded data for every benchmark."""

import numpy as np

KINDS = ("independent", "correlated", "one-hot", "near-perfect")
TABLES = ("pandas categorical", "pandas text", "pandas objects", "Polars text")
LEVELS = (12, 50, 200)
ROWS_A_DAY = 4
# Labels have 8, 10 and 16 bytes: short and long text are stored and compared in different ways.
_CATEGORICALS = ("team", "region", "product_line")


def points(n, seed=0):
    """The tutorial's race: x uniform on [0, 1), y = 2x + 3 + standard normal noise."""
    rng = np.random.default_rng(seed)
    x = rng.random(n)
    return x, 2 * x + 3 + rng.standard_normal(n)


def regression(n, p, kind="independent", targets=None, seed=0):
    """C-ordered float64 X, and y as a vector or with `targets` columns.

    "correlated" columns share one factor (correlation 0.9999). "one-hot" makes half of them a full
    set of dummies, which is dependent beside an intercept. "near-perfect" has noise of 1e-8.
    """
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p))
    if kind == "correlated":
        X *= 0.01
        X += rng.standard_normal((n, 1))
    elif kind == "one-hot" and (levels := p // 2):
        X[:, :levels] = rng.integers(levels, size=(n, 1)) == np.arange(levels)
    shape = () if targets is None else (targets,)
    noise = rng.standard_normal((n, *shape)) * (1e-8 if kind == "near-perfect" else 1.0)
    return X, X @ rng.standard_normal((p, *shape)) + 3 + noise


def few_that_matter(n, p, seed=0):
    """X and y, where columns are correlated with their neighbours and a fifth of them matter."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p))
    X[:, 1:] += 0.6 * X[:, :-1]
    coef = rng.standard_normal(p) * (rng.permutation(p) < max(p // 5, 3))
    return X, X @ coef + 3 * rng.standard_normal(n)


def irregular_times(n, seed=0):
    """Rising times in whole seconds, with random gaps and `ROWS_A_DAY` on average."""
    gaps = np.random.default_rng([seed, 6]).exponential(86_400 / ROWS_A_DAY, n)
    return np.datetime64("1970-01-01", "us") + gaps.cumsum().astype("timedelta64[s]")


def with_categories(n, p, levels, seed=0):
    """X and y as in `regression`, and the codes of categorical variables, whose levels shift y.

    `levels` has the number of levels of each. They are equal in size and in random order.
    """
    X, y = regression(n, p, seed=seed)
    rng = np.random.default_rng([seed, 5])
    codes = {}
    for name, count in zip(_CATEGORICALS, levels, strict=False):
        codes[name] = rng.permutation(n) % count
        y += rng.standard_normal(count)[codes[name]]
    return X, y, codes


def labels(name, codes):
    """The text of each level, in the order of the codes, which is also the sorted one."""
    return [f"{name}_{code:03}" for code in range(codes.max() + 1)]


def formula(X, codes):
    """The formula that fits every column of `table`."""
    return "y ~ " + " + ".join([*(f"x{j}" for j in range(X.shape[1])), *codes])


def table(X, y, codes, kind="pandas categorical"):
    """What `with_categories` gives as a frame, whose `kind` is one of `TABLES`."""
    import pandas as pd

    columns = {f"x{j}": column for j, column in enumerate(np.ascontiguousarray(X.T))}
    for name, each in codes.items():
        columns[name] = pd.Categorical.from_codes(each, labels(name, each))
    frame = pd.DataFrame({**columns, "y": y})
    if kind == "pandas categorical":
        return frame
    frame = frame.astype(dict.fromkeys(codes, object if kind == "pandas objects" else "str"))
    if kind == "Polars text":
        import polars

        return polars.from_pandas(frame)
    return frame


def instrumented(n, p, instruments, strength=1.0, seed=0):
    """X, the instruments Z and y. X's last column shares y's noise, and moves with Z."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p))
    Z = rng.standard_normal((n, instruments))
    noise = rng.standard_normal(n)
    X[:, -1] += strength * Z.sum(axis=1) + X[:, :-1].sum(axis=1) / p + noise / 2
    return X, Z, X @ rng.standard_normal(p) + 3 + noise


def iv_columns(X, Z, y):
    """What `instrumented` gives, by name."""
    regressors = {f"x{j}": column for j, column in enumerate(np.ascontiguousarray(X.T))}
    instruments = {f"z{j}": column for j, column in enumerate(np.ascontiguousarray(Z.T))}
    return {**regressors, **instruments, "y": y}


def iv_formula(X, Z):
    """The formula that fits `iv_columns`."""
    *exogenous, endogenous = (f"x{j}" for j in range(X.shape[1]))
    instruments = " + ".join(f"z{j}" for j in range(Z.shape[1]))
    return "y ~ " + " + ".join([*exogenous, f"[{endogenous} ~ {instruments}]"])


FLIGHTS = "delay ~ distance + air_time + hour + origin + month + carrier + dest"


def flights(n, seed=0):
    """A pandas frame like a real table of flights: skewed, with text, and nearly dependent.

    Its categoricals have 3, 12, 16 and 104 levels of unequal sizes. The destination nearly decides
    the distance, so `FLIGHTS` has a condition number of several hundred. `plane` has 4,000 keys.
    """
    import pandas as pd

    world = np.random.default_rng(7)  # the same for every seed
    rng = np.random.default_rng([seed, 8])
    sizes = {"origin": 3, "month": 12, "carrier": 16, "dest": 104, "plane": 4000}
    codes = {}
    delay = rng.standard_t(5, n) * 20
    for name, count in sizes.items():
        odds = world.lognormal(0, 1 if count > 12 else 0.1, count)
        codes[name] = rng.choice(count, n, p=odds / odds.sum())
        delay += world.normal(0, 4, count)[codes[name]]
    miles = world.lognormal(6.7, 0.7, sizes["dest"])[:, None] + world.normal(0, 4, (104, 3))
    distance = miles[codes["dest"], codes["origin"]].round()
    air_time = (18 + distance / 8 + rng.normal(0, 12, n)).round()
    hour = rng.integers(5, 24, n)
    delay += hour + 0.5 * air_time - 0.06 * distance
    texts = {
        name: pd.array([f"{name[0].upper()}{code:04}" for code in range(sizes[name])], "str")[each]
        for name, each in codes.items()
    }
    numbers = {"delay": delay.round(), "distance": distance, "air_time": air_time, "hour": hour}
    return pd.DataFrame(numbers | texts)


def in_states(n, p, states=40, years=25, seed=0):
    """A pandas frame of y and x0, x1 and so on, whose rows lie in unequal states and in years."""
    import pandas as pd

    rng = np.random.default_rng([seed, 9])
    odds = rng.lognormal(size=states)
    state = rng.choice(states, n, p=odds / odds.sum())
    year = rng.integers(years, size=n)
    X = rng.standard_normal((p, n)) + rng.standard_normal((p, states))[:, state]
    shocks = rng.standard_normal(states)[state] + rng.standard_normal(years)[year]
    y = X[1:].sum(axis=0) + shocks + rng.standard_normal(n)
    columns = {f"x{j}": column for j, column in enumerate(X)}
    return pd.DataFrame({"y": y, **columns, "state": state, "year": year})


def states_formula(p, effects=""):
    return "y ~ " + " + ".join(f"x{j}" for j in range(p)) + (effects and f" | {effects}")
