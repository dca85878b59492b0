import html

import maketables
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import fastols
from fastols import iv, ols


@pytest.fixture
def frame(rng):
    frame = pd.DataFrame(rng.standard_normal((600, 3)), columns=["x", "log_y", "z"])
    return frame.assign(g=rng.choice(["0a", "<b>R&D", r"\input{5%}"], 600), k=np.arange(600) % 50)


def test_fits_side_by_side(frame):
    clustered = ols("log_y ~ x * g", data=frame, cov_type="cluster", clusters="k")
    fits = [clustered, ols("log_y + z ~ x", data=frame), ols("z ~ x", data=frame, ridge=1)]
    table = maketables.ETable(fits, model_stats=["N", "r2", "se_type", "n_clusters", "aic"])
    assert table.df.shape[1] == 4
    latex = fastols.to_latex(table)
    page = table.make("html")
    for part in (f"{clustered['x'].estimate:.3f}", f"({clustered['x'].stderr:.3f})", "50 clusters"):
        assert part in page
        assert part in latex
    assert html.escape("g=<b>R&D") in page
    for part in (r"log\_y", r"\textless{}b\textgreater{}R\&D", r"\textbackslash{}input\{5\%\}"):
        assert part in latex
    assert r"\input" not in latex


def test_many_levels_are_folded(frame):
    fit = ols("z ~ C(k) + x", data=frame)
    for part in ("Formula: z ~ C(k) + x", "... 46 more of C(k)", "full=True"):
        assert part in fit.summary()
        assert part in fit.summary()._repr_html_()
    assert len(fit.summary().splitlines()) < 20
    assert all(term in fit.summary(full=True) for term in fit.terms)


def test_dependent_terms_are_not_identified(rng):
    X = rng.standard_normal((300, 105))
    X[:, 1:30] = X[:, :1]
    with pytest.warns(fastols.RankWarning):
        summary = ols(X, rng.standard_normal(300)).summary()
    assert summary.count("not identified") == 30
    assert "x9 and 20 more" in summary
    assert "... 66 more terms" in summary


def assert_says(summary, *parts):
    for part in parts:
        assert part in summary
        assert html.escape(part) in summary._repr_html_()


def test_absorbed_effects_in_a_summary(frame):
    frame["<i>\x1b"] = frame["g"]
    frame.loc[0, "k"] = -1
    summary = ols("x", "z", data=frame, absorb=["k", "<i>\x1b"]).summary()
    full = smf.ols("z ~ x + C(k) + g", frame[1:]).fit()
    within = 1 - full.ssr / smf.ols("z ~ C(k) + g", frame[1:]).fit().ssr
    assert_says(
        summary,
        r"Absorbed: k (50 levels), <i>\x1b (3 levels); 1 singleton left out",
        f"R-squared {full.rsquared:.4f}, adjusted {full.rsquared_adj:.4f}, within {within:.4f}",
        f"AIC {full.aic:.6g}",
    )
    assert "<i>" not in summary._repr_html_()


def test_a_summary_with_no_terms(frame):
    summary = ols("z ~ 1 | k", data=frame).summary()
    assert_says(summary, "no terms", f"R-squared {smf.ols('z ~ C(k)', frame).fit().rsquared:.4f}")
    assert "nan" not in summary


def test_instruments_in_a_summary(frame):
    frame["strong"] = frame["x"] + frame["k"]
    weak = iv("log_y ~ [x ~ z + k]", data=frame)
    first = smf.ols("x ~ z + k", frame).fit().fvalue
    sargan = 600 * smf.ols("r ~ z + k", frame.assign(r=weak.residuals(frame))).fit().rsquared
    assert_says(
        weak.summary(),
        "Two-stage least squares of log_y",
        "Instruments: z, k",
        f"First-stage F: x {first:.4g}",
        "weak for x (F under 10)",
        f"Sargan {sargan:.4g}",
    )
    assert "AIC" not in weak.summary()
    strong = iv("log_y ~ [strong ~ k]", data=frame).summary()
    assert "weak" not in strong
    assert "Exactly identified" in strong


def test_only_a_repaired_target_has_the_remark():
    """The first target's scores cancel by row and by column. The second's follow the rows."""
    rows = np.repeat([0, 0, 1, 1], 2)
    columns = np.repeat([0, 1, 0, 1], 2)
    y = np.column_stack([(rows == columns) + 0.1 * rows, rows])
    summary = ols(None, y, cov_type="cluster", clusters=[rows, columns]).summary()
    assert ["negative eigenvalues" in part for part in summary.split("\n\n")] == [True, False]


def test_three_ways_of_clustering_are_listed(frame):
    keys = [frame["k"], frame["g"], np.arange(600) % 7]
    fit = ols(frame["x"], frame["z"], cov_type="cluster", clusters=keys)
    assert_says(fit.summary(), "cluster (50, 3 and 7 clusters)")


def test_effects_and_instruments_side_by_side(frame):
    frame["R&D+tax"] = frame["g"]
    fits = [
        ols("z ~ x | k + `R&D+tax`", data=frame),
        ols("z ~ 1 | k", data=frame),
        iv("z ~ [x ~ log_y]", data=frame),
        ols(frame["x"], frame["z"], absorb=frame["k"].rename(0)),
    ]
    table = maketables.ETable(fits, model_stats=["r2_within", "ll", "fstat_1st"])
    marks = ["".join(row) for row in table.df.loc["fe"].to_numpy()]
    assert marks == ["---x", "x---", "xx--"]
    assert r"R\&D+tax & x & - & - & -" in fastols.to_latex(table)
    full = smf.ols("z ~ x + C(k) + g", frame).fit()
    within = 1 - full.ssr / smf.ols("z ~ C(k) + g", frame).fit().ssr
    found = [fits[0].__maketables_stat__(key) for key in ("ll", "df_model", "r2_within")]
    assert found == pytest.approx([full.llf, full.df_model, within])
    assert fits[2].__maketables_stat__("ll") is None
    first = smf.ols("x ~ log_y", frame).fit().fvalue
    assert fits[2].__maketables_stat__("fstat_1st") == pytest.approx(first)
