import io
import json
import os
import pickle
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastols
from fastols import Accumulator, ols
from tests.conftest import ROOT
from tests.service.tables import EVERY_KIND, flights, pieces, with_gaps

FORMULA = "delay ~ distance * origin + np.log(hour) + carrier"


def assert_same_fit(found, expected, rows):
    assert found.terms == expected.terms
    assert (found.nobs, found.n_dropped) == (expected.nobs, expected.n_dropped)
    largest = np.abs(expected.params).max()
    assert_allclose(found.params, expected.params, rtol=0, atol=1e-12 * largest)
    names = ["r2", "rss"] + ["stderr", "aic"] * (expected._schema.penalty is None)
    for name in names:
        assert_allclose(getattr(found, name), getattr(expected, name), rtol=1e-9, err_msg=name)
    new = rows.assign(carrier="new")
    assert_allclose(*(fit.predict(new, unseen="average") for fit in (found, expected)), rtol=1e-10)


def saved(total):
    total.save(file := io.StringIO())
    return file.getvalue()


@pytest.mark.parametrize("share", [1, 0.99])
def test_a_year_of_days_with_a_save_and_a_load_between_them(rng, tmp_path, share):
    path = tmp_path / "state.json"
    Accumulator().save(path)
    days = []
    for day in range(365):
        carriers = "MN" + "Z" * (day > 50) + "A" * (day >= 200) + "P" * (100 < day < 110)
        days.append(with_gaps(flights(rng, 20, carriers)).assign(w=share ** (364 - day)))
        total = fastols.load(path).fade(share)
        total.update(FORMULA, data=days[-1], missing="drop").save(path)
    frame = pd.concat(days)
    options = {"missing": "drop", "weights": None if share == 1 else "w"}
    for ridge in (0.0, 3.0):
        expected = ols(FORMULA, data=frame, ridge=ridge, **options)
        assert_same_fit(fastols.load(path).solve(ridge), expected, days[0])


@pytest.mark.parametrize("kind", EVERY_KIND)
def test_update_takes_what_ols_takes(rng, kind):
    days = [flights(rng, 90, carriers) for carriers in ("BC", "ABD")]
    for columns in ([FORMULA], [["hour", "carrier"], "delay"], [["hour", "distance"], "delay"]):
        total = Accumulator()
        for day in days:
            total.update(*columns, data=EVERY_KIND[kind](day), weights="w")
        assert_same_fit(total.solve(), ols(*columns, data=pd.concat(days), weights="w"), days[0])


@pytest.mark.parametrize(
    "formula",
    [
        "delay ~ 0 + carrier + hour",
        "delay ~ carrier / hour",
        "delay ~ carrier:origin",
        'delay ~ C(carrier, Treatment("A")):hour + origin',
        "delay + w ~ .",
        "delay ~ 1",
    ],
)
def test_sums_and_pickles(rng, formula):
    days = [flights(rng, 200, carriers) for carriers in ("CD", "B", "ABCD")]
    parts = [pickle.loads(pickle.dumps(Accumulator().update(formula, data=day))) for day in days]
    assert_same_fit(sum(parts).solve(), ols(formula, data=pd.concat(days)), days[0])


def test_the_order_of_a_categorical_dtype_is_kept(rng):
    frame = flights(rng, 200).astype({"carrier": pd.CategoricalDtype(list("DQBCA"))})
    total = Accumulator()
    for _, day in frame.groupby("carrier", observed=True):
        total = fastols.load(io.StringIO(saved(total.update(FORMULA, data=day))))
    assert_same_fit(total.solve(), ols(FORMULA, data=frame), frame)


@pytest.mark.parametrize("share", [0.3, 1e-3])
def test_fading_arrays_for_long(rng, share):
    X = rng.normal(size=(600, 8, 2))
    y = X.sum(axis=2) + rng.normal(size=(600, 8))
    total = Accumulator()
    for day in range(600):
        total.fade(share).update(X[day], y[day])
    weights = np.repeat(share ** np.arange(599, -1, -1.0), 8)
    expected = ols(X.reshape(-1, 2), y.ravel(), weights=weights)
    assert_allclose(total.solve().params, expected.params, rtol=1e-11)
    assert_allclose(total.solve().rss, expected.rss, rtol=1e-11)


def test_a_failed_update_changes_nothing(rng):
    frame = flights(rng, 100)
    total = Accumulator().update(FORMULA, data=frame)
    before = saved(total)
    new = flights(rng, 100, "XY")

    def broken():
        yield new
        raise OSError("the connection was lost")

    for arguments, cause in [
        ({"data": broken()}, "connection"),
        ({"data": pieces(new.assign(delay=new.delay.mask(new.index == 90)))}, "row 90"),
        ({"data": new.assign(carrier=1.5)}, "carrier"),
        ({"data": new.assign(distance="far")}, "distance"),
        ({"data": new, "X": "delay ~ distance"}, "different columns"),
        ({"data": new, "X": "delay ~ distance | carrier"}, "no formula with"),
    ]:
        with pytest.raises((OSError, TypeError, ValueError), match=cause):
            total.update(**{"X": FORMULA} | arguments)
        assert saved(total) == before
    for share in (0, -1, 1.5, np.nan, "half", True):
        with pytest.raises(ValueError, match="share must be"):
            total.fade(share)


def test_a_full_disk_leaves_the_old_file(rng, tmp_path, monkeypatch):
    path = tmp_path / "state.json"
    total = Accumulator().update(FORMULA, data=flights(rng, 100))
    total.save(path)
    before = path.read_bytes()

    def fail(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match="No space"):
        total.fade(0.5).save(path)
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (before, [path])


@pytest.mark.skipif(sys.platform == "win32", reason="it limits the size of files")
def test_a_process_that_is_killed_while_it_writes_leaves_the_old_file(rng, tmp_path):
    path = tmp_path / "state.json"
    Accumulator().update(FORMULA, data=flights(rng, 100)).save(path)
    before = path.read_bytes()
    code = f"""if True:
        import io, resource, signal, fastols
        total = fastols.load({str(path)!r}).fade(0.5)
        total.save(io.StringIO())  # compiles, which writes files too
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, ({len(before) // 2},) * 2)
        total.save({str(path)!r})
    """
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=False)
    assert done.returncode == -signal.SIGXFSZ
    assert path.read_bytes() == before
    assert [draft.stat().st_size for draft in tmp_path.glob(".*.tmp")] == [len(before) // 2]


def test_a_damaged_accumulator_raises(rng):
    fields = json.loads(saved(Accumulator().update(FORMULA, data=flights(rng, 100))))
    for name in fields["triangle"]:
        for value in ("text", [], [[1.0]]):
            damaged = fields | {"triangle": fields["triangle"] | {name: value}}
            with pytest.raises(ValueError, match="damaged fastols accumulator"):
                fastols.load(io.StringIO(json.dumps(damaged)))


@pytest.mark.parametrize("mode", ["", "b"])
def test_open_files(rng, tmp_path, mode):
    fit = ols(FORMULA, data=flights(rng, 100).replace({"A": "Å"}))
    with open(tmp_path / "fit.json", "w" + mode) as file:
        fit.save(file)
    with open(tmp_path / "fit.json", "r" + mode) as file:
        assert fastols.load(file).summary() == fit.summary()


@pytest.mark.parametrize("formula", [FORMULA, "delay + w ~ distance | carrier"])
def test_a_file_without_inference_predicts_the_same_bits(rng, formula):
    frame = flights(rng, 200)
    fit = ols(formula, data=frame, cov_type="cluster", clusters="hour")
    fit.save(file := io.BytesIO(), inference=False)
    small = fastols.load(io.BytesIO(file.getvalue()))
    new = flights(rng, 20, "AQ")
    assert_array_equal(*(each.predict(new, unseen="average") for each in (small, fit)))
    assert small.evaluate(frame) == fit.evaluate(frame)
    assert "distance" in small.summary()
    assert_array_equal(small.to_frame()["estimate"], fit.to_frame()["estimate"])
    for ask in (lambda: small.stderr, lambda: small.test_term("distance")):
        with pytest.raises(ValueError, match="saved with inference=False"):
            ask()


def test_a_file_without_inference_grows_with_the_terms(rng):
    sizes = []
    for width in (20, 200):
        X = rng.normal(size=(500, width // 2))
        with pytest.warns(fastols.RankWarning):
            fit = ols(np.hstack([X, X]), rng.normal(size=500), cov_type="HC1")
        fit.save(file := io.BytesIO(), inference=False)
        sizes.append(file.tell())
    assert sizes[1] < 10 * sizes[0]


@pytest.mark.parametrize(("gone", "days"), [("A", 40), ("C", 150), ("D", 150)])
def test_a_level_that_has_faded_away_is_left_out_until_it_returns(rng, gone, days):
    total = Accumulator().update(FORMULA, data=flights(rng, 60))
    later = [flights(rng, 30, "ABCD".replace(gone, "")) for _ in range(days)]
    for frame in later:
        total.fade(0.5).update(FORMULA, data=frame)
    weighted = [frame.assign(w=0.5**age) for age, frame in enumerate(later[::-1])]
    expected = ols(FORMULA, data=pd.concat(weighted), weights="w")
    assert total.solve().terms == expected.terms
    assert_allclose(total.solve().params, expected.params, rtol=0, atol=1e-9)
    with pytest.raises(ValueError, match="no fitted row had"):
        total.solve().predict(flights(rng, 4))
    back = flights(rng, 60).assign(w=1.0)
    expected = ols(FORMULA, data=pd.concat([*weighted, back]), weights="w")
    assert_allclose(total.update(FORMULA, data=back).solve().params, expected.params, atol=1e-9)


def test_a_fade_that_would_leave_no_weight_raises_and_changes_nothing(rng):
    total = Accumulator().update(FORMULA, data=flights(rng, 60)).fade(1e-150)
    before = saved(total)
    with pytest.raises(ValueError, match="no row a weight"):
        total.fade(1e-100)
    assert saved(total) == before
