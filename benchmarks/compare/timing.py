"""Clocks and memory gauges that treat every contestant alike."""

import ctypes
import re
import statistics
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil


@dataclass(frozen=True)
class Pace:
    """Each contestant gets up to `rounds` bursts of calls, while its `budget` of seconds lasts."""

    rounds: int
    burst: float
    budget: float
    pause: float  # the longest wait for another contestant's threads to fall asleep


FULL = Pace(rounds=5, burst=0.04, budget=0.4, pause=0.5)
BRISK = Pace(rounds=2, burst=0.01, budget=0.1, pause=0.5)
QUICK = Pace(rounds=1, burst=0, budget=1e-9, pause=0)


def settle(pace):
    """Wait until this process is idle: BLAS and OpenMP workers spin for a while after a call."""
    deadline, nap = time.perf_counter() + pace.pause, 0.012
    while time.perf_counter() < deadline:
        before = time.process_time()
        time.sleep(nap)
        if time.process_time() - before < nap / 4:
            return


def clock(call):
    """The seconds that one call takes, and its result."""
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def burst(call, pace):
    """The times of calls in a row, for the length of one burst."""
    end, times = time.perf_counter() + pace.burst, [clock(call)[0]]
    while time.perf_counter() < end:
        times.append(clock(call)[0])
    return times


def interleave(calls, pace):
    """The median seconds of each warm call. They take turns, so that a slow spell hits them all."""
    times = {name: [] for name in calls}
    for _ in range(pace.rounds):
        for name, call in calls.items():
            if sum(times[name]) < pace.budget:
                settle(pace)
                times[name] += burst(call, pace)
    return {name: statistics.median(each) for name, each in times.items()}


def others_cpu_seconds():
    """A running total of the CPU time that other processes, and a virtual machine's host, take."""
    system = psutil.cpu_times()
    busy = sum(getattr(system, kind, 0) for kind in ("user", "nice", "system", "steal"))
    return busy - sum(psutil.Process().cpu_times()[:4])  # our own and our children's


def peak_bytes():
    """This process's peak resident memory, since the last `gauge` began. Linux only."""
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def gauge(call):
    """The seconds, the result and the growth of peak resident memory (Linux only) of one call."""
    with suppress(OSError, AttributeError, TypeError):
        ctypes.CDLL(None).malloc_trim(0)  # or memory that was freed earlier is reused unseen
    try:
        Path("/proc/self/clear_refs").write_text("5")  # restart the peak from the present size
    except OSError:
        return *clock(call), None
    before = peak_bytes()
    return *clock(call), max(peak_bytes() - before, 0)
