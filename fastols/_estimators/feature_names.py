"""scikit-learn's record of an estimator's features, with its slow checks only where needed."""

from typing import Any

import numpy as np
from sklearn.utils.validation import validate_data

from fastols._inputs.frames.names import backend_of, column_names, is_a


def plain_names(X: Any) -> list[Any] | None:
    """A frame's names if they are distinct strings, which scikit-learn takes as they are."""
    names = column_names(X) if backend_of(X) else None
    are_plain = names and set(map(type, names)) == {str} and len(set(names)) == len(names)
    return names if are_plain else None


def check_names(estimator: Any, X: Any, width: int, reset: bool) -> None:
    """Record, or compare, the number and the names of the features."""
    known = getattr(estimator, "feature_names_in_", None)
    if type(X) is np.ndarray and known is None:
        if reset:
            estimator.n_features_in_ = width
        if width == estimator.n_features_in_:
            return
    elif (names := plain_names(X)) is not None:
        if reset:
            estimator.n_features_in_ = width
            estimator.feature_names_in_ = np.array(names, object)
        if reset or (known is not None and list(known) == names):
            return
    if is_a(X, "pyarrow", "RecordBatch"):  # whose names scikit-learn would not see
        import pyarrow

        X = pyarrow.table(X)
    validate_data(estimator, X, reset=reset, skip_check_array=True)
