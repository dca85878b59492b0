"""The result of a linear fit: its intervals and influence on rows, and the ways out."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from fastols._core.tables.arrays import Source
from fastols._core.tables.table import Table, as_doubles
from fastols._effects.effect_results import within_design
from fastols._inference import influence, intervals
from fastols._inference.bootstrap import BootstrapTest
from fastols._inference.hypothesis_text import read_hypothesis
from fastols._inputs.frames.names import column_names
from fastols._inputs.frames.new_frames import make_frame
from fastols._inputs.frames.sources import refuse_lazy_frame
from fastols._inputs.frames.table_shapes import as_columns, from_records
from fastols._inputs.keys.keys import key_names
from fastols._inputs.new_rows import weights_of
from fastols._public import public
from fastols._results import single_target
from fastols._results.fit_inference import FitInference
from fastols._results.given_rows import GivenRows, anderson_rubin, bootstrap_test
from fastols._results.questions import anova_frame, margins_frame
from fastols._results.report.side_by_side import MaketablesPlugin
from fastols._results.report.summary import Report, summarise
from fastols._results.storage import files
from fastols._results.storage.fit_format import FitParts
from fastols._solvers.routes import design_of


@public
@dataclass(frozen=True, eq=False, repr=False)
class Fit(FitInference, MaketablesPlugin):
    """A fitted linear model. It is frozen and picklable, and keeps no reference to the rows.

    With a `y` of k columns, estimates gain a first axis of length k. Inference is computed on first
    use. It is NaN for what cannot be estimated, and raises after a ridge or gradient descent.
    """

    _first_stage: FitParts | None = field(default=None, kw_only=True)

    def _new_weights(self, X: Any, features: Table, weights: Any) -> np.ndarray:
        if isinstance(weights, int | float | np.number):
            weights = np.full(features.rows, weights)
        source = weights_of(as_columns(X), weights)
        assert source is not None
        table = Table(features.X, None, source, features.drops)
        if table.rows:
            design_of(table).survey()  # raises for a bad weight
        return as_doubles(source)

    def predict_interval(
        self, X: Any, *, level: float = 0.95, kind: str = "prediction", weights: Any = None
    ) -> np.ndarray:
        """Lower and upper limits, (n, 2) or (n, k, 2).

        They hold a new observation for "prediction", and the mean for "confidence". A new
        observation has the variance `sigma ** 2 / weights`. Those are one number, one for each row
        or the name of a column of X. By default they are the column that the fit named as its
        weights, if X has it, and otherwise 1.
        """
        if kind not in ("prediction", "confidence"):
            raise ValueError(f"kind must be 'prediction' or 'confidence', not {kind!r}")
        if self._effects:
            raise ValueError(
                "absorbed effects have no standard errors, so their predictions have no intervals. "
                "To get them, move the factors to the terms, with C()"
            )
        X = from_records(X)
        features = self._features(X)
        if weights is None and kind == "prediction":
            weights = self._weights_in(X)
        weights = 1.0 if weights is None else self._new_weights(X, features, weights)
        design = design_of(features)
        of_new_rows = weights if kind == "prediction" else None
        half = self._per_row(intervals.half_widths(design, self._covariance, level, of_new_rows))
        centre = self._per_row(self._apply(features))
        return np.stack([centre - half, centre + half], axis=-1)

    def _weights_in(self, X: Any) -> str | None:
        """The name of the fitted weights, if the frame X has them."""
        name = self._schema.weights_name
        return name if name in key_names(X) else None

    def _fitted_weights(self, X: Any, weights: Any, counts: Any) -> Source | None:
        """The weights and counts of the fitted rows X. By default, their named columns."""
        if column_names(X) is None:
            refuse_lazy_frame(X, "the data")
        weights = self._weights_in(X) if weights is None else weights
        counts = self._counts_in(X) if counts is None else counts
        if self._schema.weighted and weights is None:
            raise ValueError("this fit has weights: pass them as weights=")
        if self._schema.is_counted and counts is None:
            raise ValueError("this fit has counts: pass them as counts=")
        return self._counted_weights(X, weights, counts)

    @property
    def _has_influence(self) -> bool:
        has_one_factor = self._effects is None or len(self._effects.factors) == 1
        return has_one_factor and self._instruments is None

    def influence(
        self, X: Any, y: Any = None, *, weights: Any = None, counts: Any = None, absorb: Any = None
    ) -> influence.Influence:
        """The leverage, studentised residuals and Cook's distance of the fitted rows.

        With counts, they are those of one of the equal rows.
        """
        if not self._has_influence:
            cause = "instruments" if self._instruments else "more than one absorbed factor"
            raise ValueError(f"influence needs each row's leverage, which is unknown with {cause}")
        X = from_records(X)
        table = self._observed(X, y, self._fitted_weights(X, weights, counts), absorb)
        self._require_errors()
        design = within_design(table, self.nobs) if self._effects else design_of(table)
        if table.weights and table.rows:
            design.survey()
        leverage, *others = influence.influence(design, self._regression)
        return influence.Influence(leverage, *map(self._per_row, others))

    def to_frame(self, backend: str | None = None) -> Any:
        """A row for each term, with 95% limits, in "pandas", "polars" or "pyarrow".

        The default is the library that the input came in, else pandas.
        """
        columns = self._table_columns(self.terms, self._coefficient_table())
        return make_frame(columns, backend, self._schema.backend)

    def margins(self, data: Any, column: Any, *, by: Any = None, weights: Any = None) -> Any:
        """The mean effect of a column on the predictions for these rows, through all its terms.

        It is the derivative for a number, and each level against the base for a category.

        Parameters
        ----------
        data : the frame to average over. Its counts are used if it has the fit's column of them.
        column : str or list of str
        by : str or list of str, optional
            Columns of `data`. Each of their groups gets its own mean.
        weights : values or the name of a column, optional

        Returns
        -------
        A frame with the columns of `to_frame`, and those of `by`.
        """
        data = from_records(data)
        if self._schema.is_counted and self._schema.counts_name is None and weights is None:
            raise ValueError(
                "this fit's counts have no name to find them by. Pass them as weights="
            )
        columns = list(column) if isinstance(column, list | tuple) else [column]
        counted = self._counted_weights(data, weights, self._counts_in(data))
        return margins_frame(self, data, columns, by, counted)

    def anova(self, backend: str | None = None) -> Any:
        """`test_term` for each term, as a frame of term, sum_sq, df, statistic and pvalue.

        This is the Type II analysis of variance. `sum_sq` is NaN with robust errors or instruments.
        """
        return anova_frame(self, backend)

    def bootstrap_test(
        self,
        hypothesis: Any,
        data: Any,
        y: Any = None,
        *,
        draws: int = 9999,
        seed: int = 0,
        level: float = 0.95,
        clusters: Any = None,
        weights: Any = None,
        counts: Any = None,
        absorb: Any = None,
    ) -> BootstrapTest:
        """The wild cluster bootstrap of one restriction, such as "treated = 0", for few clusters.

        `data` holds the fitted rows: a frame, in which `y` and the last four arguments are found
        by their fitted names, or X.

        Returns
        -------
        A record of `statistic`, which is t under clustered errors, its two-sided `pvalue`, and the
        `lower` and `upper` limit of the values that the test does not reject at this `level`.
        """
        self._require_errors()
        if self._instruments:
            raise ValueError("a fit by instruments has no bootstrap. Use anderson_rubin, or test")
        given = read_hypothesis(hypothesis, None, self._names, np.atleast_2d(self.params).shape)
        data = from_records(data)
        table = self._observed(data, y, self._fitted_weights(data, weights, counts), absorb)
        rows = GivenRows(self, data, table, {"clusters": clusters})
        test = bootstrap_test(rows, self._on_all_terms(given), draws, seed, level)
        return BootstrapTest(*map(self._per_target, test))

    @cached_property
    def first_stages(self) -> tuple["Fit", ...]:
        """For each endogenous column, its fit on the exogenous terms and the instruments."""
        self._require_instruments()
        self._require_errors()
        if self._first_stage is None:
            raise ValueError("this fit was saved by fastols 0.2, with no first stages. Fit again")
        return tuple(
            map(self._of_parts, single_target.first_stages(self._first_stage, self._schema))
        )

    def anderson_rubin(
        self,
        data: Any,
        *,
        level: float = 0.95,
        clusters: Any = None,
        on: Any = None,
        unit: Any = None,
        weights: Any = None,
        counts: Any = None,
        absorb: Any = None,
    ) -> list[tuple[float, float]]:
        """The confidence set of the one endogenous term, however weak the instruments are.

        `data` holds the fitted rows. The arguments after `level` are found in it by their fitted
        names.

        Returns
        -------
        A list of (lower, upper). Weak instruments may give two rays or the whole line, whose open
        ends are infinite. It is empty if the instruments disagree at every value.
        """
        first, *others = self.first_stages
        if others:
            raise ValueError(
                f"anderson_rubin takes one endogenous column, not {1 + len(others)}. With several, "
                "judge the instruments by conditional_f"
            )
        if len(self._solution.rss) > 1:
            raise ValueError("anderson_rubin takes one target. Call it on each fit of to_list()")
        data = from_records(data)
        table = self._observed(data, None, self._fitted_weights(data, weights, counts), absorb)
        rows = GivenRows(self, data, table, {"clusters": clusters, "on": on, "unit": unit})
        return anderson_rubin(
            rows, first, first._table(data, None, table.weights, absorb, None), level
        )

    def to_list(self) -> list["Fit"]:
        """A fit for each target. This is how maketables gives each a column."""
        if self._schema.one_target:
            return [self]
        targets = range(len(self._solution.rss))
        return [self._of_parts(single_target.parts_of_target(self._parts, t)) for t in targets]

    def summary(self, *, full: bool = False) -> Report:
        """The regression table: text that also shows as HTML in a notebook.

        A long table is folded, mainly by leaving out levels, unless it is to be `full`.
        """
        return summarise(self, full)

    def save(self, path: files.File, *, inference: bool = True) -> None:
        """Write the fit as JSON, for `fastols.load`, to a path or an open file.

        On failure an existing file at the path stays whole. Without `inference`, the file grows
        with the number of terms and not its square, and the loaded fit has no standard errors.
        """
        files.write(path, self._parts if inference else self._parts.without_inference())

    @property
    def _parts(self) -> FitParts:
        optional = self._robust, self._effects, self._instruments, self._first_stage
        return FitParts(self._solution, self._schema, *optional)

    @classmethod
    def _of_parts(cls, parts: FitParts) -> "Fit":
        return cls(
            parts.solution,
            parts.schema,
            parts.robust,
            _effects=parts.effects,
            _instruments=parts.instruments,
            _first_stage=parts.first_stage,
        )

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the saved format, so that later versions can load it."""
        return files.document_of(self._parts)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(vars(self._of_parts(files.read_document(state, "the pickle"))))

    def __copy__(self) -> "Fit":
        return self._of_parts(self._parts)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Fit":
        return self.__copy__()  # its parts never change

    def __repr__(self) -> str:
        quality = f"r2={self.r2:.4f}" if self._schema.one_target else f"targets={len(self.r2)}"
        return f"Fit(nobs={self.nobs}, features={self._width}, {quality}, solver={self.solver!r})"
