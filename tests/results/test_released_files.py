"""Files that fastols 0.1.0 saved, each beside the results that it reported. Never remake them."""

import json
from pathlib import Path

import numpy as np
import pytest

import fastols

FOLDER = Path(__file__).parent / "fixtures" / "version-1"
NAMES = sorted(path.name.split(".")[0] for path in FOLDER.glob("*.reported.json"))


def assert_same(found, reported, label):
    expected = np.array(reported, dtype=object).astype(float)
    np.testing.assert_allclose(found, expected, rtol=1e-11, err_msg=label)
    assert np.shape(found) == expected.shape


@pytest.mark.parametrize("saved_again", [False, True])
@pytest.mark.parametrize("name", NAMES)
def test_the_same_results(tmp_path, name, saved_again):
    fit = fastols.load(FOLDER / f"{name}.json")
    if saved_again:
        fit.save(tmp_path / "fit.json")
        fit = fastols.load(tmp_path / "fit.json")
    reported = json.loads((FOLDER / f"{name}.reported.json").read_text())
    rows = np.array(reported["rows"])
    for attribute, value in reported["attributes"].items():
        assert_same(getattr(fit, attribute), value, attribute)
    assert_same(fit.predict(rows), reported["predictions"], "predictions")
    for kind, limits in reported["intervals"].items():
        assert_same(fit.predict_interval(rows, kind=kind), limits, kind)


def test_every_cov_type_has_a_file():
    found = {fastols.load(FOLDER / f"{name}.json").cov_type for name in NAMES}
    assert found == {"classical", "HC0", "HC1", "HC2", "HC3", "cluster", "HAC"}
