"""Files that past versions saved, each beside the results that it reported. Never remake them."""

import json
from pathlib import Path

import numpy as np
import pytest

import fastols

VERSION_1 = Path(__file__).parent / "fixtures" / "version-1"
VERSION_2 = Path(__file__).parent / "fixtures" / "version-2"


def names_in(folder):
    return sorted(path.name.split(".")[0] for path in folder.glob("*.reported.json"))


def assert_same(found, reported, label):
    expected = np.array(reported, dtype=object).astype(float)
    np.testing.assert_allclose(found, expected, rtol=1e-11, err_msg=label)
    assert np.shape(found) == expected.shape


@pytest.fixture(params=["as released", "saved again"])
def open_released(request, tmp_path):
    """Gives a file's fit, whose attributes it has checked, and all that was reported of it."""

    def open_file(folder, name):
        fit = fastols.load(folder / f"{name}.json")
        if request.param == "saved again":
            fit.save(tmp_path / "fit.json")
            fit = fastols.load(tmp_path / "fit.json")
        reported = json.loads((folder / f"{name}.reported.json").read_text())
        for attribute, value in reported["attributes"].items():
            assert_same(getattr(fit, attribute), value, attribute)
        return fit, reported

    return open_file


@pytest.mark.parametrize("name", names_in(VERSION_1))
def test_version_1_gives_the_same_results(open_released, name):
    fit, reported = open_released(VERSION_1, name)
    rows = np.array(reported["rows"])
    assert_same(fit.predict(rows), reported["predictions"], "predictions")
    for kind, limits in reported["intervals"].items():
        assert_same(fit.predict_interval(rows, kind=kind), limits, kind)


@pytest.mark.parametrize("name", names_in(VERSION_2))
def test_version_2_gives_the_same_results(open_released, name):
    fit, reported = open_released(VERSION_2, name)
    rows = json.loads((VERSION_2 / "rows.json").read_text())
    assert list(fit.terms) == reported["terms"]
    assert_same(fit.predict(rows), reported["predictions"], "predictions")
    assert_same(fit.residuals(rows), reported["residuals"], "residuals")
    for hypothesis, results in reported["tests"].items():
        for found, result in zip(fit.test(hypothesis), results, strict=True):
            assert_same(found, result, hypothesis)
    assert list(fit.effects) == list(reported["effects"])
    for factor, effects in reported["effects"].items():
        assert_same(fit.effects[factor].filter(like="effect"), effects, factor)


def test_every_cov_type_has_a_file():
    found = {fastols.load(VERSION_1 / f"{name}.json").cov_type for name in names_in(VERSION_1)}
    assert found == {"classical", "HC0", "HC1", "HC2", "HC3", "cluster", "HAC"}
