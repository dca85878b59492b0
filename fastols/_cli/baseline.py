"""Comparing the races of `fastols bench` with those of an earlier run."""

import json
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from fastols._api.simple import SIMPLE_METHODS
from fastols._cli import info
from fastols._cli.races import Lap
from fastols._core.checks import SOLVERS
from fastols._wording import counted

RACES = "simple", "ols"
_CONFIRMATIONS = 2
_COMPILED = {*SOLVERS, *(method for method in SIMPLE_METHODS if method.startswith("jit"))}


class Change(NamedTuple):
    """One runner's median times in the two runs."""

    race: str
    name: str
    threads: int | None
    before: float
    now: float
    limit: float  # the ratio that counts as a change

    @property
    def verdict(self) -> str:
        if self.now > self.limit * self.before:
            return "slower"
        return "faster" if self.before > self.limit * self.now else "same"

    @property
    def label(self) -> str:
        return f"{self.race}, {self.name} on {counted(self.threads or 0, 'thread')}"

    def is_too_noisy(self, factor: float) -> bool:
        """Whether noise could hide twice the slowdown that was asked about."""
        return self.name in _COMPILED and self.verdict == "same" and self.limit > 2 * factor

    @property
    def fails(self) -> bool:
        """The other runners time Python and other libraries, and only show how the machine did."""
        return self.verdict == "slower" and self.name in _COMPILED


class _Earlier(NamedTuple):
    seconds: float
    noise: float

    @property
    def is_sound(self) -> bool:
        return 0 < self.seconds < math.inf and 0 <= self.noise < math.inf


class Baseline(NamedTuple):
    rows: int
    features: int
    laps: dict[tuple[str, str, int | None], _Earlier]  # by race, name and threads
    facts: dict[str, Any]  # the machine and the versions

    @classmethod
    def read(cls, path: Path) -> "Baseline":
        try:
            report = json.loads(path.read_bytes())
            laps = {
                (race, lap["name"], lap["threads"]): _Earlier(lap["seconds"], lap.get("noise", 0))
                for race in RACES
                for lap in report[race]
            }
            if not all(lap.is_sound for lap in laps.values()):
                raise ValueError
            facts = report.get("machine", {}) | report.get("versions", {})
            return cls(int(report["rows"]), int(report["features"]), laps, facts)
        except (ValueError, KeyError, TypeError):
            raise ValueError(f"{path} is not the output of fastols bench --json") from None

    def require_comparable(self, rows: int, features: int) -> None:
        if (rows, features) != (self.rows, self.features):
            raise ValueError(
                f"the baseline has {self.rows:,} rows and {self.features} features. "
                "Leave out --rows and --features to use those"
            )
        threads = info.machine()["threads"]
        if ("ols", "auto", threads) not in self.laps:
            raise ValueError(
                f"the baseline has no times on the {threads} threads that this run would use. "
                "Set NUMBA_NUM_THREADS as it was then, or make a new baseline"
            )

    def differences(self) -> list[str]:
        """How this machine and these versions differ from the baseline's."""
        return [
            f"{name}: {self.facts[name]} then, {value} now"
            for name, value in (info.machine() | info.versions()).items()
            if self.facts.get(name, value) != value
        ]

    def _changes(self, race: str, laps: list[Lap], factor: float) -> list[Change]:
        changes = []
        for lap in laps:
            if old := self.laps.get((race, lap.name, lap.threads)):
                limit = factor + old.noise + lap.noise
                changes.append(Change(race, lap.name, lap.threads, old.seconds, lap.seconds, limit))
        return changes

    def changes(
        self, race: str, laps: list[Lap], again: Callable[[], list[Lap]], factor: float
    ) -> list[Change]:
        """Compare a race's laps. If one fails the race is run `again`, and the best time counts."""
        for _ in range(_CONFIRMATIONS):
            if any(change.fails for change in self._changes(race, laps, factor)):
                pairs = zip(laps, again(), strict=True)
                laps = [min(pair, key=lambda lap: lap.seconds) for pair in pairs]
        return self._changes(race, laps, factor)
