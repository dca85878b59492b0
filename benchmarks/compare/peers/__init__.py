"""The peers. Each offers its ways to do a task, in its own best layout, and races with its fastest.

A peer maps a task to a generator of `Way`s, its default first. It yields nothing for a case that
it cannot do, and imports its library only when asked.
"""

from benchmarks.compare import choosing, flight_cases
from benchmarks.compare.peers import (
    beta_peers,
    effect_peers,
    numpy_peers,
    polars_peers,
    sklearn_peers,
    statsmodels_peer,
    table_peers,
)

# name: (distribution, tasks)
PEERS = {
    "scikit-learn": (
        "scikit-learn",
        sklearn_peers.SCIKIT_LEARN
        | table_peers.SCIKIT_LEARN
        | choosing.SCIKIT_LEARN
        | flight_cases.SCIKIT_LEARN,
    ),
    "intelex": ("scikit-learn-intelex", sklearn_peers.INTELEX),
    "polars-ds": ("polars-ds", polars_peers.POLARS_DS),
    "polars-ols": ("polars-ols", polars_peers.POLARS_OLS),
    "Polars": ("polars", beta_peers.POLARS),
    "pandas": ("pandas", beta_peers.PANDAS),
    "statsmodels": (
        "statsmodels",
        statsmodels_peer.STATSMODELS | table_peers.STATSMODELS | flight_cases.STATSMODELS,
    ),
    "lstsq": ("numpy", numpy_peers.LSTSQ),
    "raw BLAS": ("scipy", numpy_peers.RAW_BLAS),
    "NumPy": ("numpy", numpy_peers.EXPRESSIONS),
    "tabmat": ("tabmat", table_peers.TABMAT),
    "tabmat from the frame": ("tabmat", table_peers.TABMAT_FROM_FRAME),
    "pyfixest": ("pyfixest", table_peers.PYFIXEST | effect_peers.PYFIXEST | flight_cases.PYFIXEST),
    "within": ("within-py", effect_peers.WITHIN),
    "linearmodels": ("linearmodels", effect_peers.LINEARMODELS),
    "abess": ("abess", choosing.ABESS),
}
