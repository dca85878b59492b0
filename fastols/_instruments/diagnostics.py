"""What a fit by instruments says about them: their strength, and whether they agree."""

from typing import Any, NamedTuple

import numpy as np

from fastols._covariance.covariance import Covariance
from fastols._inference.hypotheses import linear_test
from fastols._inference.restrictions import Restrictions
from fastols._inference.wald import smallest_statistic
from fastols._json_fields import (
    Fields,
    bad_field,
    checked_count,
    read_array,
    read_field,
    read_names,
    read_optional_array,
)
from fastols._wording import counted, listed, p_value_text

_WEAK_F = 10  # the rule of thumb of Staiger and Stock (1997)


class ChiSquareTest(NamedTuple):
    """The result of a χ² test. With k targets, `statistic` and `pvalue` are (k,)."""

    statistic: Any
    pvalue: Any
    df: int


class Instruments(NamedTuple):
    """What a fit keeps about its instruments, and how a summary and a saved file give that."""

    names: tuple[str, ...]  # of the columns that were used
    first_stage_f: np.ndarray  # for each endogenous column; they are the last of the terms
    conditional_f: np.ndarray | None  # likewise; files before version 3 lack it
    sargan: np.ndarray  # for each target
    spare: int  # instruments beyond the endogenous columns: Sargan's degrees of freedom
    is_first_repaired: bool  # whether a first stage's covariance had negative eigenvalues

    def overidentification(self) -> ChiSquareTest:
        from scipy.special import chdtrc

        return ChiSquareTest(self.sargan, chdtrc(self.spare, self.sargan), self.spare)

    def of_target(self, t: int) -> "Instruments":
        return self._replace(sargan=self.sargan[t : t + 1])

    def subtitle(self, full: bool) -> str:
        """The line above a summary's table."""
        return f"Instruments: {listed(self.names, full)}"

    def notes(self, terms: tuple[str, ...], is_bounded: bool, full: bool) -> list[str]:
        """The lines below the table of a fit of one target, which has these `terms`.

        `is_bounded` says that no F exceeds those under each cluster key alone.
        """
        names = terms[-len(self.first_stage_f) :]
        kinds = {"First-stage": self.first_stage_f}
        if len(names) > 1 and self.conditional_f is not None:
            kinds["Conditional"] = self.conditional_f
        lines = []
        for kind, values in kinds.items():
            strengths = list(zip(names, values, strict=True))
            lines.append(f"{kind} F: {listed([f'{name} {f:.4g}' for name, f in strengths], full)}")
        if weak := [name for name, f in strengths if f < _WEAK_F]:  # by the last kind
            remedy = ". See anderson_rubin" * (len(names) == 1)
            lines.append(
                f"The instruments are weak for {listed(weak, full)} (F under {_WEAK_F}), so "
                f"estimates and intervals may mislead{remedy}"
            )
        if np.isnan(self.first_stage_f).any():
            lines.append(
                "A first-stage F is NaN where its covariance is singular, as with too few clusters"
            )
        if self.is_first_repaired and not is_bounded:
            lines.append(
                "The first stage's covariance had negative eigenvalues, now 0, so its F may be far "
                "too large. Judge the instruments with one cluster key too"
            )
        (statistic,), (pvalue,), df = self.overidentification()
        if not df:
            return [*lines, "Exactly identified, so there is no Sargan test"]
        test = f"Sargan {statistic:.4g} (p {p_value_text(pvalue)})"
        return [*lines, f"{test} on {counted(df, 'degree')} of freedom"]


def first_stage_f(first: Covariance, tested: list[int]) -> np.ndarray:
    """For each endogenous column, the F that these terms are all 0."""
    targets, terms = first.regression.slopes.shape
    if not tested:
        return np.full(targets, np.nan)
    zeros = Restrictions(np.eye(terms)[tested], np.zeros((len(tested), targets)))
    # No t is reported for an instrument, so even a lone one is judged under each cluster key too.
    statistic = smallest_statistic(lambda each: linear_test(each, zeros).statistic, first)
    # Residuals of nothing but rounding have no robust covariance, and the instruments are perfect.
    is_perfect = np.sqrt(first.regression.solution.rss) <= first.bread.rounding.of_coordinates
    if is_perfect.any():
        classical = linear_test(Covariance(first.regression, None), zeros).statistic
        statistic[is_perfect] = classical[is_perfect]
    return np.asarray(statistic)


def sargan(nobs: int, explained: np.ndarray, rss: np.ndarray, spare: int) -> np.ndarray:
    """n times the R² of the residuals on the instruments."""
    return np.asarray(nobs * explained / np.where((rss > 0) & (spare > 0), rss, np.nan))


def instruments_document(instruments: Instruments) -> Fields:
    return {
        "names": list(instruments.names),
        "first_stage_f": instruments.first_stage_f,
        "conditional_f": instruments.conditional_f,
        "sargan": instruments.sargan,
        "sargan_df": instruments.spare,
        "first_stage_repaired": instruments.is_first_repaired,
    }


def read_instruments(fields: Fields, targets: int, terms: int) -> Instruments:
    first_stage_f = read_array(fields, "first_stage_f", -1)
    if not 0 < len(first_stage_f) < terms:
        raise bad_field("first_stage_f", fields["first_stage_f"])
    if (names := read_names(fields, "names", None)) is None:
        raise bad_field("names", None)
    of_one = first_stage_f if len(first_stage_f) == 1 else None
    conditional_f = read_optional_array(
        {"conditional_f": None} | fields, "conditional_f", len(first_stage_f)
    )
    return Instruments(
        names=names,
        first_stage_f=first_stage_f,
        conditional_f=of_one if conditional_f is None else conditional_f,
        sargan=read_array(fields, "sargan", targets),
        spare=checked_count("sargan_df", fields["sargan_df"], most=len(names)),
        is_first_repaired=read_field(fields, "first_stage_repaired", bool),
    )
