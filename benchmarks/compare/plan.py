"""Everything that the comparison measures, and the project's target for each."""

from dataclasses import dataclass, field, replace
from functools import partial

from benchmarks import parquet
from benchmarks.compare import nist, pairs, service, studies, whole_jobs, window_studies
from benchmarks.compare.cases import METRICS, Case
from benchmarks.compare.race import race
from benchmarks.compare.timing import FULL, QUICK
from benchmarks.data import LEVELS
from benchmarks.panels import OTHER_SHAPES, WORKER_FIRM_YEAR

FASTEST = "the fastest peer"
SKLEARN = "scikit-learn"
MILLION = 10**6

PUBLISHED_LOOP_RATIO = 60
LOOP_TARGET = 1000
INPUT_TARGET = 1.3
TEXT_TARGET = 2.5
WINDOW_TARGET = 1.5  # the time of a window by time, or of a long one, over that of the plain one
MEMORY_TARGET = 32e6
STEP_TARGET = 2  # a cliff: time grows this much faster than the data between neighbouring sizes
START_UP_TARGET = 0.7
COMPILE_TARGET = 8
PARQUET_TARGET = 3e9


@dataclass(frozen=True)
class Row:
    """A case, and how many times faster than `against` fastols aims to be at it."""

    case: Case
    target: float | None  # None for a race of microseconds
    against: str = FASTEST
    headline: bool = field(default=False, kw_only=True)
    memory_share: float | None = field(default=None, kw_only=True)  # ours over theirs, at most


ROWS = {
    "simple 1e6": Row(Case("simple", MILLION), 3, headline=True),
    "ols 500 x 13": Row(Case("ols", 500, 13), None),
    "ols 1e6 x 10": Row(Case("ols", MILLION, 10), 4, headline=True),
    "ols 1e6 x 50": Row(Case("ols", MILLION, 50), 4, headline=True),
    "ols 2e5 x 200": Row(Case("ols", 200_000, 200), 3),
    "ols 2e4 x 1000": Row(Case("ols", 20_000, 1000), 2, headline=True),
    "QR 1e6 x 10": Row(Case("ols", MILLION, 10, solver="qr"), 15, SKLEARN),
    "QR 1e6 x 50": Row(Case("ols", MILLION, 50, solver="qr"), 12, SKLEARN),
    "QR 2e5 x 200": Row(Case("ols", 200_000, 200, solver="qr"), 5, SKLEARN),
    "correlated 1e6 x 50": Row(Case("ols", MILLION, 50, "correlated"), 8, SKLEARN),
    "one-hot 1e6 x 50": Row(Case("ols", MILLION, 50, "one-hot"), 8, SKLEARN),
    **{f"{name} 1e6": Row(Case("metric", MILLION, metric=name), 10, SKLEARN) for name in METRICS},
    "predict 1e6 x 10": Row(Case("predict", 1000, 10, size=MILLION), 1),
    "predict one row of 10": Row(Case("predict", 1000, 10, size=1), None),
    "classical errors 1e6 x 10": Row(Case("errors", MILLION, 10), 8),
    "HC1 errors 1e6 x 10": Row(Case("errors", MILLION, 10, cov_type="HC1"), 6, headline=True),
    "errors by 1e4 clusters, 1e6 x 10": Row(
        Case("errors", MILLION, 10, cov_type="cluster", size=10_000), 20
    ),
    "Accumulator, 20 batches, 1e6 x 10": Row(Case("stream", MILLION, 10, size=20), 4),
    "stream of 20 frames, 1e6 x 10": Row(
        Case("stream", MILLION, 10, container="polars", size=20), 4
    ),
    "grouped 1e6 x 5, 1e4 groups": Row(Case("grouped", MILLION, 5, size=10_000), 4, headline=True),
    "RidgeCV 1e6 x 10, 20 alphas": Row(Case("ridge_search", MILLION, 10), 15),
    "kNN 1e5 x 13, 5000 queries": Row(Case("neighbors", 100_000, 13, size=5000), 2),
    "kNN 5e4 x 50, 5000 queries": Row(Case("neighbors", 50_000, 50, size=5000), 2),
    "kNN 1e5 x 3, 2e4 queries": Row(Case("neighbors", 100_000, 3, size=20_000), 1.5, SKLEARN),
    "kNN grid of 60, 5 folds, 367 x 13": Row(Case("neighbor_search", 367, 13), 30),
    "kNN grid of 60, 5 folds, 3000 x 13": Row(Case("neighbor_search", 3000, 13), 30),
}

EDGE_ROWS = {
    "Accumulator, batches of 32 x 8": Row(Case("stream", 32_000, 8, size=1000), 1),
    "Accumulator, batches of 1000 x 8": Row(Case("stream", 100_000, 8, size=100), 1),
    "ols 2e4 x 50, 1000 targets": Row(Case("ols", 20_000, 50, targets=1000), 1.5),
    "ols 5000 x 10, 2e4 targets": Row(Case("ols", 5000, 10, targets=20_000), 1),
    **{
        f"predict {size:,} x {p}, {label}": Row(
            Case("predict", 1000, p, size=size, same_input=True, **layout), 1
        )
        for size, p in ((MILLION, 10), (100_000, 100))
        for label, layout in {
            "Fortran": {"container": "F"},
            "float32": {"dtype": "float32"},
        }.items()
    },
    "ols 1e4 x 2000": Row(Case("ols", 10_000, 2000), 1.3, "raw BLAS"),
    "ols 200 x 2e4": Row(Case("ols", 200, 20_000), 1, "raw BLAS"),
    "ridge 260 x 15,000": Row(Case("ols", 260, 15_000, ridge=1.0), 1),
    "ols 3800 x 370": Row(Case("ols", 3800, 370), 2),
    "ols 9e5 x 13": Row(Case("ols", 900_000, 13), 4),
    "ols 7e5 x 43": Row(Case("ols", 700_000, 43), 4),
    "ols 1.5e5 x 170": Row(Case("ols", 150_000, 170), 3),
}

CATEGORIES = "table of 1e6 x 5 and 3 categoricals"
TEXT = "table of text"
TABLE_ROWS = {
    CATEGORIES: Row(Case("categories", MILLION, 5, levels=LEVELS), 4, "tabmat", headline=True),
    "table of 1000 x 5 and 1 categorical": Row(Case("formula", 1000, 5, levels=LEVELS[:1]), 10),
}

WINDOW_ROWS = {
    "rolling beta 1e6, window 60": Row(Case("rolling", MILLION, size=60), 1, "Polars"),
    "rolling beta 1e6, window 60, 1000 series": Row(
        Case("rolling", MILLION, size=60, series=1000), 1
    ),
    "rolling 1e6 x 3, window 252": Row(
        Case("rolling", MILLION, 3, size=252), 10, "polars-ols", headline=True
    ),
    "rolling 1e6 x 10, window 252": Row(Case("rolling", MILLION, 10, size=252), 10, "polars-ols"),
    "rolling 1e5 x 30, window 252": Row(Case("rolling", 100_000, 30, size=252), 3),
    "rolling 1e4 x 128, window 500": Row(Case("rolling", 10_000, 128, size=500), 1),
    "rolling beta 1e6, half-life 60": Row(Case("rolling", MILLION, half_life=60), 1, "pandas"),
    "rolling 1e6 x 3, half-life 60": Row(
        Case("rolling", MILLION, 3, half_life=60), 6, "polars-ols"
    ),
}
WINDOW_STUDIES = {
    "windows by time": window_studies.by_time,
    "windows by length": window_studies.by_length,
}


def _beside_within(design, n=MILLION, shuffled=False, target=3, memory_share=None):
    name = f"effects 1e{len(str(n)) - 1}, {design}" + (", shuffled" if shuffled else "")
    case = Case("effects", n, 2, design, shuffled=shuffled)
    headline = name == "effects 1e6, movers 5%"
    return name, Row(case, target, "within", memory_share=memory_share, headline=headline)


EFFECT_ROWS = {
    "effects 1e6, one factor": Row(Case("effects", MILLION, 2, "one factor"), 18, "pyfixest"),
    "effects 1e6, two factors, clustered": Row(
        Case("effects", MILLION, 2, "two factors", cov_type="cluster"), 18, "pyfixest"
    ),
    **dict(_beside_within(d, target=4 if d == "random" else 3) for d in WORKER_FIRM_YEAR),
    "iv 1e6 x 5, HC1": Row(Case("iv", MILLION, 5, cov_type="HC1", size=2), 50, headline=True),
}
_HARDER = {"three large": 2.5, "three large, nearly nested": 2}
SHAPE_ROWS = {
    **dict(_beside_within(design, shuffled=True) for design in WORKER_FIRM_YEAR),
    **dict(_beside_within(each, target=_HARDER.get(each, 3)) for each in OTHER_SHAPES),
}
LARGE_ROWS = dict(
    _beside_within(design, 10 * MILLION, shuffled, memory_share=0.5)
    for shuffled in (False, True)
    for design in WORKER_FIRM_YEAR
)
PARQUET = {
    "Parquet 1e8, in worker order": parquet.Study(),
    "Parquet 1e8, shuffled": parquet.Study(shuffled=True),
    "Parquet 1e8, 100 years": parquet.Study(years=100),
}
CHOOSING_ROWS = {
    "LassoCV 1e6 x 50": Row(Case("lasso_search", MILLION, 50), 100, SKLEARN, headline=True),
    "LassoCV 5e4 x 500": Row(Case("lasso_search", 50_000, 500), 7, SKLEARN),
    "LassoCV 442 x 10": Row(Case("lasso_search", 442, 10), 5, SKLEARN),
    "LassoCV 500 x 5000": Row(Case("lasso_search", 500, 5000), 10, SKLEARN),
    "LassoCV 3000 x 1000": Row(Case("lasso_search", 3000, 1000), 3, SKLEARN),
    "Lasso 1e6 x 50": Row(Case("lasso", MILLION, 50), 10, SKLEARN),
    "Lasso 8000 x 3000": Row(Case("lasso", 8000, 3000), 1, SKLEARN),
    "10 folds of 1e6 x 50": Row(Case("folds", MILLION, 50), 50, SKLEARN),
    "forward selection 1e5 x 30": Row(Case("forward", 100_000, 30), 300),
}
SERVICE = "scoring Parquet"
RACES = ROWS | EDGE_ROWS | TABLE_ROWS | WINDOW_ROWS | EFFECT_ROWS | CHOOSING_ROWS
RACES |= SHAPE_ROWS | LARGE_ROWS

# The sections that can be published without the rest, and the names of their measurements.
SECTIONS = {
    **{name: {*section} for name, section in pairs.SECTIONS.items()},
    "jobs": {*whole_jobs.JOBS},
    "edges": {*EDGE_ROWS},
    "categories": {*TABLE_ROWS, TEXT},
    "windows": {*WINDOW_ROWS, *WINDOW_STUDIES},
    "effects": {*EFFECT_ROWS},
    "choosing": {*CHOOSING_ROWS, *pairs.SECTIONS["choosing"]},
    "service": {SERVICE},
    "shapes": {*SHAPE_ROWS},
    "large": {*LARGE_ROWS},
    "parquet": {*PARQUET},
}
# These take minutes, so they run only when asked for.
ON_REQUEST = {*SHAPE_ROWS, *LARGE_ROWS, *PARQUET, SERVICE}


def whole_sections(names):
    """The `SECTIONS` that `names` make up, or none if any name is left over."""
    whole = {section: each for section, each in SECTIONS.items() if each <= set(names)}
    return list(whole) if set().union(*whole.values()) == set(names) else []


def _run(case, quick):
    if quick:
        rows = 60 if case.task == "neighbor_search" else min(case.n, 1000)
        size = min(case.size, 60 if case.task == "rolling" else 20)
        case = replace(case, n=rows, p=min(case.p, 20), size=size, series=min(case.series, 4))
        case = replace(case, targets=case.targets and min(case.targets, 20))
    return race(case, QUICK if quick else FULL)


def _from_parquet(study, quick):
    return parquet.measure(replace(study, rows=10_000) if quick else study)


# name: a function of `quick` that returns a record for JSON
MEASUREMENTS = {
    **{name: partial(_run, row.case) for name, row in RACES.items()},
    **{name: partial(_from_parquet, study) for name, study in PARQUET.items()},
    **WINDOW_STUDIES,
    **{name: job.measure for name, job in whole_jobs.JOBS.items()},
    **{name: pair.measure for name, pair in pairs.PAIRS.items()},
    SERVICE: service.from_parquet,
    TEXT: studies.text,
    "methods": studies.methods,
    "inputs 10": partial(studies.inputs, 10),
    "inputs 50": partial(studies.inputs, 50),
    "widths": studies.widths,
    "lengths": studies.lengths,
    "descent": studies.descent,
    "stream memory": studies.stream_memory,
    "Dask memory": studies.dask_memory,
    "start-up": studies.start_up,
    "NIST": lambda quick: nist.measure(),
}
