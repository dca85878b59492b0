"""The result of a linear fit: its intervals and influence on rows, and the ways out."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastols._core.tables.arrays import Source
from fastols._core.tables.table import Table, as_doubles
from fastols._effects.effect_results import within_design
from fastols._inference import influence, intervals
from fastols._inputs.counts import counted_weights
from fastols._inputs.frames.new_frames import make_frame
from fastols._inputs.frames.table_shapes import as_columns, from_records
from fastols._inputs.keys.keys import key_names
from fastols._inputs.new_rows import weights_of
from fastols._public import public
from fastols._results import single_target
from fastols._results.fit_inference import FitInference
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

    def _counts_in(self, X: Any) -> str | None:
        name = self._schema.counts_name
        return name if name in key_names(X) else None

    def _fitted_weights(self, X: Any, weights: Any, counts: Any) -> Source | None:
        """The weights and counts of the fitted rows X. By default, their named columns."""
        weights = self._weights_in(X) if weights is None else weights
        counts = self._counts_in(X) if counts is None else counts
        if self._schema.weighted and weights is None:
            raise ValueError("this fit has weights: pass them as weights=")
        if self._schema.is_counted and counts is None:
            raise ValueError("this fit has counts: pass them as counts=")
        return self._counted_weights(X, weights, counts)

    def _counted_weights(self, X: Any, weights: Any, counts: Any) -> Source | None:
        if (counted := weights_of(X, counts)) is None:
            return weights_of(X, weights)
        return counted_weights(weights_of(X, weights), counted, self._schema.drops)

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
        columns = list(column) if isinstance(column, list | tuple) else [column]
        counted = self._counted_weights(data, weights, self._counts_in(data))
        return margins_frame(self, data, columns, by, counted)

    def anova(self, backend: str | None = None) -> Any:
        """`test_term` for each term, as a frame of term, sum_sq, df, statistic and pvalue.

        This is the Type II analysis of variance. `sum_sq` is NaN with robust errors or instruments.
        """
        return anova_frame(self, backend)

    def to_list(self) -> list["Fit"]:
        """A fit for each target. This is how maketables gives each a column."""
        if self._schema.one_target:
            return [self]
        targets = len(self._solution.rss)
        return [
            Fit(
                single_target.solution_of_target(self._solution, t),
                single_target.schema_of_target(self._schema, t, targets),
                self._robust and single_target.robust_of_target(self._robust, t),
                _effects=self._effects and self._effects.of_target(t),
                _instruments=self._instruments and self._instruments.of_target(t),
            )
            for t in range(targets)
        ]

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
        return FitParts(
            self._solution, self._schema, self._robust, self._effects, self._instruments
        )

    @classmethod
    def _of_parts(cls, parts: FitParts) -> "Fit":
        solution, schema, robust, effects, instruments = parts
        return cls(solution, schema, robust, _effects=effects, _instruments=instruments)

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
