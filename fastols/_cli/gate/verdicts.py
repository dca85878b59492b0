"""Deciding what the measurements mean."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntEnum, StrEnum

from fastols._wording import counted

CONFIRMATIONS = 2
_ERROR_FACTOR = 10.0  # one digit: rounding errors are far less steady than times


class BrokenRun(Exception):
    """The gate could not measure, which says nothing about the change's speed."""


class Outcome(IntEnum):
    """The gate's exit codes."""

    PASSED = 0
    REGRESSED = 1
    BROKEN = 2


class Verdict(StrEnum):
    """What became of one case, the gravest first."""

    FAILED = "FAILED"
    VANISHED = "VANISHED"
    WORSE = "WORSE"
    BETTER = "better"
    SAME = "same"
    NEW = "new"
    FIXED = "failed on base"
    SKIPPED = "skipped"


@dataclass(frozen=True)
class Comparison:
    """One case's value on each commit. As in asv, None is failed and NaN is skipped."""

    name: str
    unit: str
    base: float | None
    head: float | None
    environment: str = ""  # its name, if the suite runs in several

    @property
    def ratio(self) -> float:
        """Head over base, or NaN without both. Above 1 means growth, whatever the signs."""
        if self.base is None or self.head is None:
            return math.nan
        if self.base == 0:
            return 1.0 if self.head == 0 else self.head * math.inf
        if self.base < 0:
            return self.base / self.head if self.head < 0 else math.inf
        return self.head / self.base

    @property
    def is_compared(self) -> bool:
        return not math.isnan(self.ratio)

    def verdict(self, factor: float) -> Verdict:
        if self.head is None:
            return Verdict.FAILED
        if math.isnan(self.head):
            ran_before = self.base is not None and not math.isnan(self.base)
            return Verdict.VANISHED if ran_before else Verdict.SKIPPED
        if self.base is None:
            return Verdict.FIXED
        if math.isnan(self.base):
            return Verdict.NEW
        limit = _ERROR_FACTOR if self.unit == "relative error" else factor
        if self.ratio > limit:
            return Verdict.WORSE
        return Verdict.BETTER if self.ratio < 1 / limit else Verdict.SAME


Measure = Callable[[Sequence[str], bool], list[Comparison]]


def _is_suspect(case: Comparison, factor: float) -> bool:
    """Whether its time may be worse or better.

    Suspicion of a slowdown starts halfway to `factor`, because noise on the base can hide a part.
    """
    return case.unit == "seconds" and (case.ratio > math.sqrt(factor) or case.ratio < 1 / factor)


def confirmed(measure: Measure, prefixes: Sequence[str], factor: float) -> list[Comparison]:
    """Measure the cases, then measure the suspects again, several times as often."""
    found = measure(prefixes, False)
    for _ in range(CONFIRMATIONS):
        if suspects := {case.name for case in found if _is_suspect(case, factor)}:
            found = measure(sorted(suspects), True)
    return [case for case in found if case.name.startswith(tuple(prefixes))]


def investigate(measure: Measure, prefixes: Sequence[str], factor: float) -> list[Comparison]:
    """`confirmed`, where each prefix must select a case."""
    found = confirmed(measure, prefixes, factor)
    for prefix in prefixes:
        if not any(case.name.startswith(prefix) for case in found):
            raise BrokenRun(f"no benchmark's name starts with {prefix!r}")
    return found


def with_earlier_suite(
    cases: Sequence[Comparison], measure: Measure, factor: float
) -> list[Comparison]:
    """Compare the cases that fail on the base as the base's own suite has them.

    One import of a new name makes a whole file of HEAD's suite fail there, old cases included.
    """
    failing = {case.name for case in cases if case.verdict(factor) is Verdict.FIXED}
    earlier = confirmed(measure, sorted(failing), factor)
    compared = {(each.name, each.environment): each for each in earlier if each.is_compared}
    return [
        compared.get((case.name, case.environment), case) if case.name in failing else case
        for case in cases
    ]


def conclude(cases: Sequence[Comparison], factor: float) -> tuple[Outcome, str]:
    """The exit code, and a sentence that explains it."""
    verdicts = [case.verdict(factor) for case in cases]
    compared = sum(case.is_compared for case in cases)
    if broken := verdicts.count(Verdict.FAILED) + verdicts.count(Verdict.VANISHED):
        return Outcome.BROKEN, f"Broken run: {broken} of {len(cases)} cases did not run on HEAD."
    if not compared and Verdict.NEW not in verdicts:
        return Outcome.BROKEN, "Broken run: no case ran on both commits."
    among = counted(compared, "compared case") + "."
    if unmeasured := verdicts.count(Verdict.FIXED):
        among += f" {unmeasured} more failed on the base."
    if worse := verdicts.count(Verdict.WORSE):
        return Outcome.REGRESSED, f"Regression in {worse} of {among}"
    return Outcome.PASSED, f"No regression in {among}"
