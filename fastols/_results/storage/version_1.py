"""Files of format version 1, which are read by restating them in version 2."""

from fastols._core.solving.solution import Solution
from fastols._covariance.cov_types import COV_TYPES
from fastols._json_fields import Fields, read_array, read_choice, read_field, read_terms
from fastols._results.storage import fit_format

# Version 2's name for each array, which in version 1 ran over the weights, features and targets.
_BY_COLUMN = {
    "scales": "scales",
    "origins": "shifts",
    "means": "offsets",
    "sums_of_squares": "squares",
}


def _kept(old: Fields, *names: str) -> Fields:
    return {name: old[name] for name in names}


def _sample(old: Fields, targets: int, terms: int) -> Fields:
    arrays = {new: read_array(old, name, terms + targets) for new, name in _BY_COLUMN.items()}
    return {
        "nobs": old["nobs"],
        "n_dropped": old["dropped"],
        "weights": {
            "scale": arrays["scales"][0],
            "sum": arrays["sums_of_squares"][0],
            "sum_of_logs": old["log_weights"],
        },
        "features": {name: array[1:terms] for name, array in arrays.items()},
        "targets": {name: array[terms:] for name, array in arrays.items()},
    }


def _regression(old: Fields, targets: int, terms: int) -> Fields:
    slopes = read_array(old, "slopes", targets, terms)
    intercept = [0] if read_field(old, "confounded", bool) else []
    return {
        **_kept(old, "solver", "losses", "rank", "rss"),
        "has_intercept": read_field(old, "shifted", bool),
        "constant_term": read_field(old, "anchor", int) or None,
        "spans_constant": False,  # until `_was_centred` has the solution
        "value_at_origin": slopes[:, 0],
        "slopes": slopes[:, 1:],
        "dependent_terms": intercept + read_terms(old, "dependent", terms),
        "null_space": old["null"],
    }


def _qr(old: Fields, targets: int, terms: int) -> Fields:
    basis = read_terms(old, "basis", terms)
    size = len(basis)
    fitted = slice(0 if old["shifted"] else 1, None)
    return {
        "basis": basis[fitted],
        "r_inverse": read_array(old, "inverse", size, size)[fitted, fitted],
        "effects": read_array(old, "effects", targets, size)[:, fitted],
    }


def _robust(old: Fields) -> Fields:
    robust = read_field(old, "robust", dict)
    return {
        **_kept(robust, "lags", "meat"),
        "cov_type": old["cov_type"],
        "n_clusters": robust["groups"],
        "meat_of": "effects",
        "variances": None,
        "covariance": None,
    }


def _as_version_2(old: Fields) -> Fields:
    targets, terms = fit_format.read_params(old).shape
    is_classical = read_choice(old, "cov_type", COV_TYPES) == "classical"
    return {
        **_kept(old, "feature_names", "target_names", "params"),
        "weights_name": None,
        "call": {
            **_kept(old, "intercept", "ridge", "weighted", "one_target", "backend"),
            "missing": "drop" if read_field(old, "drops", bool) else "raise",
        },
        "encoding": None,
        "sample": _sample(old, targets, terms),
        "regression": _regression(old, targets, terms),
        "qr": None if old["inverse"] is None else _qr(old, targets, terms),
        "robust": None if is_classical else _robust(old),
    }


def _was_centred(solution: Solution) -> bool:
    """Whether that version took R² about the mean: if the terms seemed to add up to a constant."""
    basis = solution.basis[1:]
    if solution.has_intercept or not len(basis):
        return solution.has_intercept
    weight = solution.moments.weight
    means = solution.moments.offsets[basis]
    squares = solution.moments.squares[basis]
    if (squares <= 1e-31 * weight * means**2).any():
        return True
    inverse = solution.inverse[1:, 1:]
    coordinates = weight * means @ inverse
    cancelled = (inverse @ coordinates) ** 2 @ squares
    return bool(abs(weight - coordinates @ coordinates) < 1e-8 * min(cancelled, weight))


def read_old_fit(old: Fields) -> fit_format.FitParts:
    parts = fit_format.read_fit(_as_version_2(old))
    parts.solution.is_centred = _was_centred(parts.solution)
    return parts
