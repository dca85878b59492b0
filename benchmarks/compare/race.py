"""Run one case: find each contestant's best way, check its answer, and time them in turns."""

import statistics
import warnings
from dataclasses import asdict, dataclass

import numpy as np

from benchmarks.compare import choosing, flight_cases, ours, references
from benchmarks.compare.cases import Data, TableData, Way
from benchmarks.compare.effect_cases import InstrumentData, PanelData
from benchmarks.compare.machine import installed
from benchmarks.compare.peers import PEERS
from benchmarks.compare.timing import burst, gauge, interleave, settle
from benchmarks.compare.window_cases import WindowData

US = "fastols"
# A call that takes longer is timed once: next to it, warming up is nothing.
_SLOW_SECONDS = 0.6
# On more columns, the others make a p x p matrix and take minutes.
_MOST_SQUARE_COLUMNS = 5000
_FIT_WIDE_DATA = ("scikit-learn", "lstsq", "raw BLAS")
_DATA = {
    "categories": TableData,
    "formula": TableData,
    "effects": PanelData,
    "iv": InstrumentData,
    "rolling": WindowData,
    **dict.fromkeys(choosing.OURS, choosing.ChoosingData),
    **dict.fromkeys(flight_cases.OURS, flight_cases.FlightData),
}


@dataclass
class _Trial:
    way: Way
    answer: np.ndarray
    seconds: float
    memory: int | None
    digits: float = 0.0


def attempt(action):
    """The result and None, or None and what went wrong. Rust's panics are no `Exception`."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return action(), None
    except (KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:
        return None, f"{type(error).__name__}: {error}".splitlines()[0][:120]


def contestants(data):
    """Each installed contestant that knows the task, with a function that lists its ways."""
    task = data.case.task
    yield US, lambda: [ours.TASKS[data.case.task](data)]
    task = "descent" if data.case.interface == "descent" else task
    for name, (distribution, tasks) in PEERS.items():
        is_ruled_out = data.case.p > _MOST_SQUARE_COLUMNS and name not in _FIT_WIDE_DATA
        if task in tasks and installed(distribution) and not is_ruled_out:
            yield name, lambda ways=tasks[task]: list(ways(data))


def _try(way, pace, compiles):
    if compiles:
        way.call()
    settle(pace)
    seconds, result, memory = gauge(way.call)
    answer = np.array(way.read(result), float)
    if seconds < _SLOW_SECONDS:
        seconds = statistics.median(burst(way.call, pace))
    return _Trial(way, answer, seconds, memory)


def _try_all(data, pace):
    """The trials of every contestant's ways, and the errors of those that had none to show."""
    trials, errors = {}, {}
    for name, list_ways in contestants(data):
        ways, error = attempt(list_ways)
        for way in ways or ():
            trial, error = attempt(lambda way=way, name=name: _try(way, pace, name == US))
            if trial:
                trials.setdefault(name, []).append(trial)
        if error and name not in trials:
            errors[name] = error
    return trials, errors


def race(case, pace):
    """The record of a case: for each contestant an error, or its way, time, memory and digits."""
    data = _DATA.get(case.task, Data)(case)
    needed = choosing.RIGHT_DIGITS if case.task in choosing.BY_OPTIMALITY else case.right_digits
    trials, errors = _try_all(data, pace)
    digits_of = references.judge(data, {name: each[0].answer for name, each in trials.items()})
    best = {}
    for name, each in trials.items():
        for trial in each:
            trial.digits = attempt(lambda trial=trial: digits_of(trial.answer))[0] or 0.0
        best[name] = min(each, key=lambda trial: (trial.digits < needed, trial.seconds))
    # A slow peer gets more turns only if it may be the fastest.
    fastest = min((t.seconds for n, t in best.items() if n != US and t.digits >= needed), default=0)
    limit = max(pace.budget, min(1.5 * fastest, 3 * _SLOW_SECONDS))
    calls = {n: t.way.call for n, t in best.items() if n == US or t.seconds <= limit}
    with warnings.catch_warnings(action="ignore"):
        medians = interleave(calls, pace)
    results = {name: {"error": error} for name, error in errors.items()}
    for name, trial in best.items():
        results[name] = {
            "way": trial.way.label,
            "seconds": medians.get(name, trial.seconds),
            "memory": trial.memory,
            "digits": trial.digits,
            "right": trial.digits >= needed,
        }
    return {"case": asdict(case), "results": results}


def fastest_peer(record):
    """The name of the fastest peer with a right answer, or None."""
    right = [name for name, r in record["results"].items() if name != US and r.get("right")]
    return min(right, key=lambda name: record["results"][name]["seconds"], default=None)


def speedup(record, peer):
    """A peer's time over ours, or None if it has no time or our answer is not right."""
    mine, theirs = record["results"][US], record["results"].get(peer, {})
    return (
        theirs["seconds"] / mine["seconds"] if mine.get("right") and "seconds" in theirs else None
    )
