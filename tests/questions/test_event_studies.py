import matplotlib
import numpy as np
import pandas as pd
import pyfixest
import pytest
from numpy.testing import assert_allclose

import fastols
from fastols import ols, plot

STUDY = "y ~ i(since, treated, ref=-1) | state + year"


@pytest.fixture(autouse=True)
def _figures():
    matplotlib.use("agg")
    yield
    matplotlib.pyplot.close("all")


def panel(rng, years=14):
    frame = pd.MultiIndex.from_product([range(30), range(years)], names=["state", "year"])
    frame = frame.to_frame(index=False).sample(frac=1, random_state=0)
    frame = frame.assign(since=frame.year - 11, treated=frame.state % 2)
    frame["x"] = rng.normal(size=len(frame))
    return frame.assign(y=(frame.since >= 0) * frame.treated + rng.normal(size=len(frame)))


@pytest.mark.parametrize(
    "terms", ["i(since, treated, ref=-1) | state + year", "i(year, ref=3) | state", "i(year, x)"]
)
def test_like_pyfixest(rng, terms):
    frame = panel(rng)
    peer = pyfixest.feols(f"y ~ {terms}", frame, "hetero")
    fit = ols(f"y ~ {terms}", data=frame, cov_type="HC1")
    assert_allclose([fit.params, fit.stderr], [peer.coef(), peer.se()], rtol=1e-7)


@pytest.mark.parametrize(
    ("times", "ref", "first"),
    [
        (lambda since: since, -1, "since[-11]:treated"),
        (lambda since: since / 2, -0.5, "since[-5.5]:treated"),
        (lambda since: since.astype("Int64"), -1, "since[-11]:treated"),
        (
            lambda since: pd.Timestamp("2020-01-12") + pd.to_timedelta(since, "D"),
            "'2020-01-11'",
            "since[2020-01-01 00:00:00]:treated",
        ),
    ],
)
def test_terms_are_in_the_order_of_time(rng, times, ref, first):
    frame = panel(rng)
    expected = ols(STUDY, data=frame)
    gappy = pd.concat([frame, frame[:2]], ignore_index=True)
    gappy["since"] = times(gappy.since).mask(gappy.index >= len(frame))
    fit = ols(STUDY.replace("-1", str(ref)), data=gappy, missing="drop")
    assert fit.terms[0] == first
    assert_allclose(fit.params, expected.params, rtol=1e-9)
    assert_allclose(fit.test_term("since").statistic, expected.fvalue)


def test_a_reference_that_no_row_has(rng):
    with pytest.raises(ValueError, match="no fitted row has the base -99"):
        ols(STUDY.replace("-1", "[-1, -99]"), data=panel(rng))


def test_a_summary_shows_every_term_of_i(rng):
    frame = panel(rng, years=130)
    fit = ols("y ~ i(since, treated, ref=-1) + C(state) + C(year)", data=frame)
    assert all(term in fit.summary() for term in fit.terms if term.startswith("since"))
    assert "more of C(year)" in fit.summary()


def drawn(ax, number=0):
    points, _, (bars,) = ax.containers[number]
    return points.get_xydata(), np.array(bars.get_segments())


def test_the_plot_of_an_event_study(rng):
    frame = panel(rng)
    frame["since"] = frame.since.where(frame.treated == 1, -1000)
    fit = ols("y ~ i(since, ref=[-1, -1000]) + x | state + year", data=frame)
    ax = plot.coefficients(fit, terms="since", level=0.9)
    points, bars = drawn(ax)
    assert [label.get_text() for label in ax.get_xticklabels()] == list(map(str, range(-11, 3)))
    assert points.tolist() == np.c_[np.delete(np.arange(14), 10), fit.params[:-1]].tolist()
    assert_allclose(bars[..., 1], fit.conf_int(level=0.9)[:-1])
    assert [[10, 0]] in [line.get_xydata().tolist() for line in ax.lines]


def test_the_plot_of_several_fits(rng):
    frame = panel(rng).rename(columns={"x": "$x^$"})
    fits = {"_all $^$": ols("y ~ `$x^$` + treated", data=frame)}
    fits["ridge"] = ols("y ~ treated", data=frame, ridge=1)
    ax = plot.coefficients(fits)
    ax.figure.canvas.draw()
    assert [label.get_text() for label in ax.get_yticklabels()] == ["$x^$", "treated"]
    assert [text.get_text().strip() for text in ax.get_legend().texts] == list(fits)
    assert_allclose(drawn(ax)[1][..., 0], fits["_all $^$"].conf_int()[1:])
    assert len(plot.coefficients(list(fits.values()), terms="$x^$").get_yticks()) == 1
    with pytest.raises(ValueError, match="no term named 'z'"):
        plot.coefficients(fits, terms="z")
    with pytest.raises(TypeError, match="expected a Fit"):
        plot.coefficients(fastols.simple([1, 2], [1, 2]))
