"""Race fastols on random cases that nothing was tuned to, and print its worst ratios."""

import argparse
import itertools
import sys
import time
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from benchmarks.compare import flight_cases
from benchmarks.compare.cases import METRICS, Case
from benchmarks.compare.containers import FRAMES
from benchmarks.compare.effect_cases import WITH_ERRORS
from benchmarks.compare.machine import installed, restart_fairly
from benchmarks.compare.race import US, attempt, fastest_peer, race, speedup
from benchmarks.compare.timing import BRISK, FULL
from benchmarks.compare.verdicts import duration, megabytes, times
from benchmarks.data import KINDS
from benchmarks.panels import DESIGNS, YEARS

# How often each task is drawn.
TASKS = {
    "ols": 10,
    "errors": 2,
    "stream": 2,
    "rolling": 2,
    "grouped": 2,
    "predict": 2,
    "neighbors": 2,
    "effects": 2,
    "iv": 1,
    "categories": 1,
    "formula": 1,
    "simple": 1,
    "metric": 1,
    "ridge_search": 1,
    "neighbor_search": 0.5,
    "lasso_search": 1,
    "lasso": 1,
    "folds": 1,
    "forward": 0.5,
    "study": 3,
    "scoring": 0.5,
}
_CONTAINERS = {"C": 4, "F": 2, "strided": 1, **dict.fromkeys(FRAMES, 1)}
_DTYPES = {"float64": 6, "float32": 2, "int64": 1, "int8": 1}
_COVARIANCES = ("classical", "HC0", "HC1", "HC2", "HC3", "cluster", "HAC")
# Copies of the data at once: every layout, a peer's own, and the reference's wider floats.
_COPIES = 12
# About the operations a second of the slowest peer.
_SLOWEST_RATE = 3e9
_NOTICEABLE = 1e-3  # seconds; a case is judged if it takes fastols or the fastest peer this long


def _pick(rng, odds):
    odds = odds if isinstance(odds, dict) else dict.fromkeys(odds, 1)
    shares = np.array(list(odds.values()))
    return list(odds)[rng.choice(len(odds), p=shares / shares.sum())]


def _between(rng, low, high):
    """A whole number, uniform in its logarithm."""
    return round(low * (max(low, high) / low) ** rng.random())


def _draw_fit(rng, case):
    containers = _CONTAINERS | {"sparse": 0.5}
    if installed("dask") and case.n * case.p > 1e7:
        containers["dask"] = 2
    case = replace(case, kind=_pick(rng, KINDS), container=_pick(rng, containers))
    if rng.random() < 0.1:  # p near n, or above it
        case = replace(case, n=max(10, round(case.p * _pick(rng, (0.1, 0.5, 1, 1.1, 2)))))
    if case.container == "dask":
        return case
    interface = _pick(rng, {"function": 7, "estimator": 2, "descent": 0.5})
    if interface == "descent":
        return replace(case, interface=interface, kind="independent", n=max(case.n, 3 * case.p))
    case = replace(
        case,
        interface=interface,
        targets=_between(rng, 2, 200) if rng.random() < 0.15 else None,
        weighted=rng.random() < 0.2,
        ridge=float(rng.random() < 0.1),
    )
    if interface == "estimator":
        return case
    missing = rng.random() < 0.15 and case.dtype.startswith("float")
    return replace(case, missing=missing, solver=_pick(rng, {"auto": 8, "qr": 1, "svd": 1}))


def _draw_effects(rng, case):
    design = _pick(rng, list(DESIGNS))
    cov_type = _pick(rng, ("classical", "cluster")) if design in WITH_ERRORS else "classical"
    n = max(case.n, 200 + 20 * case.p) // YEARS * YEARS
    shuffled = rng.random() < 0.5
    return replace(case, n=n, kind=design, cov_type=cov_type, shuffled=shuffled, dtype="float64")


def _draw_iv(rng, case):
    instruments = _between(rng, 1, 50)
    return replace(
        case,
        n=max(case.n, 10 * (case.p + instruments)),
        size=instruments,
        kind="independent",
        dtype="float64",
        container=_pick(rng, FRAMES),
        cov_type=_pick(rng, ("classical", "HC1")),
    )


def _draw_windows(rng, case):
    n, p = case.n, case.p
    match _pick(rng, {"rows": 2, "series": 1, "half-life": 1, "time": p <= 100}):
        case "series":
            series = _between(rng, 2, n // (2 * p + 2))
            return replace(case, series=series, size=_between(rng, 2 * p + 2, n // series))
        case "half-life":
            return replace(case, half_life=float(_between(rng, p + 2, n)))
        case "time":
            return replace(case, duration=_pick(rng, ("90d", "3mo")))
    return replace(case, size=_between(rng, 2 * p + 2, n))


def _draw_flights(rng, case):
    levels = tuple(count for count in flight_cases.CATEGORICALS if rng.random() < 0.6)
    container = _pick(rng, {"pandas": 3, "polars": 2, "lazy": 1, "arrow": 1})
    n = max(case.n, 200 + 100 * sum(levels))
    case = Case(case.task, n, 3, "plain", container=container, levels=levels, seed=case.seed)
    if case.task == "scoring":
        return case
    cov_type = _pick(rng, flight_cases.COVARIANCES)
    return replace(
        case,
        kind=_pick(rng, list(flight_cases.KINDS)),
        missing=rng.random() < 0.3,
        cov_type=cov_type,
        size=_between(rng, 10, n // 20) if cov_type in ("cluster", "jackknife") else 0,
    )


def _draw_options(rng, case):
    n, p = case.n, case.p
    if case.task in ("metric", "predict") and case.dtype.startswith("int"):
        case = replace(case, dtype="float64")  # their data are always floats
    match case.task:
        case "simple":
            return replace(case, p=1, container="C")
        case "metric":
            targets, metric = _pick(rng, {None: 4, min(p, 200): 1}), _pick(rng, METRICS)
            options = {"targets": targets, "metric": metric, "weighted": rng.random() < 0.3}
            return replace(case, p=1, container="C", **options)
        case "errors":
            cov_type = _pick(rng, _COVARIANCES)
            sizes = {"cluster": _between(rng, 3, n // 2), "HAC": _between(rng, 1, min(n // 2, 50))}
            return replace(case, cov_type=cov_type, size=sizes.get(cov_type, 0))
        case "stream":
            return replace(case, size=_between(rng, 2, min(n // (p + 2), 1000)))
        case "rolling":
            return _draw_windows(rng, case)
        case "grouped":
            return replace(case, size=_between(rng, 1, min(n // (2 * p + 2), 10**5)))
        case "predict":
            interface = _pick(rng, ("function", "estimator"))
            return replace(case, n=5 * p + 10, size=_between(rng, 1, n), interface=interface)
        case "categories" | "formula":
            levels = [_between(rng, 2, min(n // 20, 1000)) for _ in range(rng.integers(1, 4))]
            n = max(n, 5 * (p + sum(levels)))
            return replace(case, n=n, levels=tuple(levels), dtype="float64", container="C")
        case "effects":
            return _draw_effects(rng, case)
        case "iv":
            return _draw_iv(rng, case)
        case "study" | "scoring":
            return _draw_flights(rng, case)
        case "neighbors":  # floats, for whole numbers tie
            return replace(case, size=_between(rng, 1, 10**5), dtype="float64")
        case "neighbor_search":
            return replace(case, n=max(n, 30), dtype="float64")
        case "lasso_search" | "lasso" | "folds" | "forward":
            return replace(case, n=max(n, 50), p=max(p, 5), dtype="float64", kind="independent")
    return case


def _operations(case):
    """Roughly what the slowest peer has to do; a value in memory counts as 50."""
    n, p, k = case.n, case.p, case.targets or 1
    terms = p + sum(case.levels)
    extra = {
        "rolling": n * (p**3 + 3000) + bool(case.duration) * n * 10**5,
        "grouped": case.size * 10**5,
        "errors": n * p * p * (case.size if case.cov_type == "HAC" else 2),
        "neighbors": n * case.size * (p + 10) / 10,
        "neighbor_search": n * n * p * 200,
        "ridge_search": n * p * 400,
        "lasso_search": n * p * 500 + p * p * 10**4,
        "folds": n * p * (p + 50) * 10,
        "forward": p * p * (n * p + 10**4),
        "predict": case.size * p * 50,
        "effects": n * (p + 1) * 2000 + p * 10**6,
        "iv": n * (p + case.size + 10) ** 2 * 20 + p * 10**6,
        "study": n * (5000 + 5 * terms**2) + (case.cov_type == "jackknife") * case.size * n * terms,
        "scoring": n * (5000 + terms**2),
        "categories": n * 1000 + terms**3,
        "formula": n * terms**2 + p * 10**6,
    }
    return n * p * (min(n, p) + k) + 50 * n * (p + k) + extra.get(case.task, 0)


def _values(case):
    rows = case.size if case.task == "predict" else case.n
    dummies = sum(case.levels) if case.task != "categories" else 0  # which the peers store
    others = {"effects": 3, "iv": case.size}.get(case.task, 0)  # keys or instruments
    return rows * (case.p + dummies + others + (case.targets or 1))


def draw(seed, index, gigabytes, call_seconds):
    """Case number `index` of a seed: the first draw of its task that fits both budgets."""
    rng = np.random.default_rng([seed, index])
    task = _pick(rng, TASKS)
    for _ in range(10_000):
        p = _between(rng, 1, 3000) if rng.random() < 0.8 else 2 ** int(rng.integers(12))
        inputs = {"dtype": _pick(rng, _DTYPES), "container": _pick(rng, _CONTAINERS)}
        case = Case(task, _between(rng, 10, 10**8), p, seed=int(rng.integers(2**31)), **inputs)
        if task == "ols":
            case = _draw_fit(rng, case)
        else:
            kind = _pick(rng, {"independent": 3, "correlated": case.dtype == "float64"})
            case = _draw_options(rng, replace(case, n=max(case.n, 5 * p + 10), kind=kind))
        fits_memory = 8 * _COPIES * max(_values(case), case.p**2) <= 1e9 * gigabytes
        if fits_memory and _operations(case) <= _SLOWEST_RATE * call_seconds:
            return replace(case, same_input=True)
    raise ValueError(f"no {task} case fits the budgets; raise --gigabytes or --call-seconds")


def _outcome(case, pace):
    """The ratio to the fastest right peer (0 if fastols failed), a line on it, and the record."""
    record, error = attempt(lambda: race(case, pace))
    if error:
        return np.inf, f"not raced: {error}", {"results": {}}
    mine, peer = record["results"][US], fastest_peer(record)
    if not mine.get("right"):
        return 0, "FAILED " + (mine.get("error") or f"with {mine['digits']:.1f} digits"), record
    if peer is None:
        return np.inf, f"{duration(mine['seconds'])}; no peer is right", record
    ratio, theirs = speedup(record, peer), duration(record["results"][peer]["seconds"])
    return ratio, f"{times(ratio)}: {duration(mine['seconds'])}; {peer} {theirs}", record


def _rerun(case):
    ratio, line, record = _outcome(case, FULL)
    print(f"{case!r}\n{line}")
    for name, result in record["results"].items():
        detail = result.get("error") or (
            f"{duration(result['seconds']):>9} {megabytes(result['memory']):>9} "
            f"{result['digits']:5.1f} digits  {result['way']}"
        )
        print(f"  {name:<14}{detail}")
    return int(ratio == 0)


class _Judged(NamedTuple):
    ratio: float
    index: int
    case: Case
    line: str


def _is_judged(record):
    """Whether fastols failed, or has a right peer and one of the two takes a noticeable time."""
    results = record["results"]
    if US in results and not results[US].get("right"):
        return True
    peer = fastest_peer(record)
    return bool(peer) and max(results[US]["seconds"], results[peer]["seconds"]) >= _NOTICEABLE


def _summary(ratios):
    if not ratios:
        return "No case took a millisecond."
    wins = sum(ratio >= 1 for ratio in ratios)
    routs = sum(ratio < 0.5 for ratio in ratios)
    return (
        f"Of the {len(ratios)} cases that take 1 ms or more, fastols is no slower than any right "
        f"peer in {wins} and under half as fast in {routs}. Median: {times(np.median(ratios))}."
    )


def _parser():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sweep", description=__doc__)
    add = parser.add_argument
    add("--seed", type=int, default=0)
    add("--seconds", type=float, default=60, help="start no case after this long; default: 60")
    add("--gigabytes", type=float, default=4, help="the most memory for a case; default: 4")
    add("--call-seconds", type=float, default=1, help="rough limit on a peer's call; default: 1")
    add("--threads", type=int, help="confine every contestant to this many CPUs (Linux)")
    add("--avx2", action="store_true", help="keep fastols, NumPy, OpenBLAS and MKL from AVX-512")
    add("--cases", type=int, help="race this many cases, however long that takes")
    add("--task", choices=TASKS, action="append", help="race only this task; may be repeated")
    add("--worst", type=int, default=10, help="how many cases to list; default: 10")
    add("--case", type=int, help="rerun this case of the same seed and budgets, in detail")
    return parser


def main(arguments=None):
    options = _parser().parse_args(arguments)
    budgets = options.gigabytes, options.call_seconds
    if options.case is not None:
        return _rerun(draw(options.seed, options.case, *budgets))
    deadline = time.monotonic() + options.seconds
    cases = ((index, draw(options.seed, index, *budgets)) for index in itertools.count())
    wanted = (each for each in cases if each[1].task in (options.task or TASKS))
    judged = []
    for index, case in itertools.islice(wanted, options.cases):
        print(f"{index:4} {case}", end="  ", flush=True)  # first, in case a contestant crashes
        ratio, line, record = _outcome(case, BRISK)
        if _is_judged(record) and 0 < ratio < 1.25:  # so few calls are too noisy to call a loss
            ratio, line, record = _outcome(case, FULL)
        print(line)
        if _is_judged(record):
            judged.append(_Judged(ratio, index, case, line))
        if not options.cases and time.monotonic() > deadline:
            break
    judged.sort()
    print("\nThe worst cases, as the fastest right peer's time over ours:")
    for each in judged[: options.worst]:
        print(f"{each.index:4} {each.line:<46} {each.case}")
    print("To rerun one, add --case NUMBER to this command.")
    print(_summary([each.ratio for each in judged]))
    return int(any(each.ratio == 0 for each in judged))


if __name__ == "__main__":
    chosen = _parser().parse_args()
    restart_fairly(chosen.threads, chosen.avx2)
    sys.exit(main())
