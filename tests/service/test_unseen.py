import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastols
from fastols import grouped, ols
from tests.service.tables import flights, pieces, with_gaps


def averaged(fit, fitted, rows, names):
    """The mean prediction over the fitted levels of these columns, by their weights."""
    if not names:
        return fit.predict(rows)
    name, *others = names
    shares = fitted.groupby(name).w.sum() / fitted.w.sum()
    return sum(
        share * averaged(fit, fitted, rows.assign(**{name: level}), others)
        for level, share in shares.items()
    )


@pytest.mark.parametrize(
    "formula",
    [
        "delay ~ distance + carrier + origin",
        "delay ~ 0 + carrier + origin:distance",
        "delay ~ carrier * origin * hour",
        'delay ~ C(carrier, Treatment("C")):distance + origin',
        "delay ~ distance + origin | carrier",
        "delay ~ distance | carrier + origin",
    ],
)
@pytest.mark.parametrize("way", ["frame", "stream", "ridge", "unweighted"])
def test_a_new_level_gets_the_weighted_mean_of_the_others(rng, tmp_path, formula, way):
    frame = with_gaps(flights(rng, 900))
    frame["w"] = 1.0 if way == "unweighted" else frame.w * (1 + (frame.carrier == "B"))
    options = {"ridge": 2.0} if way == "ridge" and "|" not in formula else {}
    options |= {} if way == "unweighted" else {"weights": "w"}
    fit = ols(formula, data=pieces(frame) if way == "stream" else frame, missing="drop", **options)
    fit.save(tmp_path / "fit.json")
    fitted = frame[~np.isnan(fit.residuals(frame))]
    rows = flights(rng, 20)
    for names in ([], ["carrier"], ["origin"], ["carrier", "origin"]):
        new = rows.assign(**dict.fromkeys(names, "new"))
        found = fit.predict(new, unseen="average")
        assert_allclose(found, averaged(fit, fitted, rows, names), rtol=1e-10)
        loaded = fastols.load(tmp_path / "fit.json")
        assert_array_equal(loaded.predict(new, unseen="average"), found)


@pytest.mark.parametrize("formula", ["delay ~ distance + carrier", "delay ~ distance | carrier"])
@pytest.mark.parametrize("missing", ["raise", "drop"])
def test_raise_and_nan_hold_whatever_the_fit_does_by_default(rng, formula, missing):
    fit = ols(formula, data=flights(rng, 100), missing=missing)
    rows = {"distance": 500, "carrier": ["A", "Q"]}
    assert_array_equal(np.isnan(fit.predict(rows, unseen="nan")), [False, True])
    with pytest.raises(ValueError, match=r"level 'Q'.* row 1"):
        fit.predict(rows, unseen="raise")
    gap = {"distance": 500, "carrier": [None]}
    if missing == "drop":
        assert np.isnan(fit.predict(gap, unseen="average")).all()
    else:
        with pytest.raises(ValueError, match="row 0"):
            fit.predict(gap, unseen="average")


def test_effects_are_averaged_within_the_component_of_the_known_level(rng):
    frame = flights(rng, 400)
    frame["origin"] += np.where(frame.carrier < "C", "1", "2")
    frame["delay"] += 100 * (frame.carrier < "C")
    fit = ols("delay ~ distance | carrier + origin", data=frame, weights="w")
    own = frame[frame.carrier >= "C"]
    found = fit.predict(own.assign(carrier="Q"), unseen="average")
    assert_allclose(found, averaged(fit, own, own, ["carrier"]), rtol=1e-10)


@pytest.mark.parametrize("formula", ["delay ~ carrier", "delay ~ distance | carrier"])
def test_an_older_file_says_that_it_lacks_the_weights(rng, tmp_path, formula):
    path = tmp_path / "fit.json"
    ols(formula, data=flights(rng, 100)).save(path)
    fields = json.loads(path.read_text()) | {"version": 2}
    for each in (
        fields["absorbed"]["factors"] if "|" in formula else fields["encoding"]["variables"]
    ):
        del each["weights"]
    path.write_text(json.dumps(fields))
    with pytest.raises(ValueError, match="saved before format version 3"):
        fastols.load(path).predict({"distance": 1, "carrier": "Q"}, unseen="average")


def test_groups(rng):
    fits = grouped("delay ~ origin", data=flights(rng, 400), by="carrier")
    rows = {"origin": ["x", "new", "x"], "carrier": ["A", "A", "Q"]}
    assert_array_equal(np.isnan(fits.predict(rows, unseen="nan")), [False, True, True])
    with pytest.raises(ValueError, match="key with no fit"):
        fits.predict(rows | {"origin": "x"}, unseen="raise")
    with pytest.raises(ValueError, match="'raise' or 'nan'"):
        fits.predict(rows, unseen="average")


@pytest.mark.parametrize(
    "formula",
    ["delay ~ distance + hour", "delay ~ distance * carrier", "delay ~ distance | carrier"],
)
def test_a_dict_may_mix_single_values_with_a_grid(rng, formula):
    fit = ols(formula, data=flights(rng, 100))
    grid = np.linspace(100, 900, 5)
    full = {"distance": grid, "hour": [7] * 5, "carrier": ["B"] * 5}
    mixed = {"carrier": "B", "hour": np.int64(7), "distance": grid}
    assert_array_equal(fit.predict(mixed), fit.predict(full))
