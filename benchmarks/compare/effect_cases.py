"""The data of the cases with absorbed effects, and of those with instruments."""

from functools import cached_property

from benchmarks.compare.cases import Data
from benchmarks.compare.containers import FRAMES, frame_of
from benchmarks.data import instrumented, iv_columns, iv_formula
from benchmarks.panels import panel

# These are connected and have no singletons, so every library counts their effects alike.
WITH_ERRORS = ("one factor", "two factors")


class PanelData(Data):
    """The case's `kind` is the panel's design. Clusters are the levels of the first factor."""

    def __init__(self, case):
        self.factors, X, y = panel(case.kind, case.n, case.p, case.shuffled, case.seed)
        super().__init__(case, (X, y))
        self.has_errors = case.kind in WITH_ERRORS
        self.factor_names = [f"f{j}" for j in range(len(self.factors))]

    @cached_property
    def other_columns(self):
        return super().other_columns | dict(zip(self.factor_names, self.factors, strict=True))


class InstrumentData(Data):
    """The last of the p regressors is endogenous, and has `size` instruments."""

    def __init__(self, case):
        X, self.instruments, y = instrumented(case.n, case.p, case.size, seed=case.seed)
        super().__init__(case, (X, y))
        self.formula = iv_formula(X, self.instruments)
        self.named = iv_columns(X, self.instruments, y)

    @cached_property
    def table(self):
        return frame_of("pandas", self.named)

    @cached_property
    def contained_table(self):
        library = self.case.container
        return frame_of(library, self.named) if library in FRAMES else self.table
