import html

import maketables
import numpy as np
import pandas as pd
import pytest

import fastols
from fastols import ols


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
