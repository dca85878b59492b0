"""A case is one choice from each table. A seed draws the choices, and then the data."""

from dataclasses import dataclass, fields, replace

from tests.differential.categories import CATEGORIES
from tests.differential.containers import CONTAINERS, FRAMES, SPARSE
from tests.differential.data import FEATURES, RESPONSES, WEIGHTS
from tests.differential.effects import EFFECTS, WITH_LEVERAGE
from tests.differential.entries import ENTRIES, RIDGES
from tests.differential.problems import generator
from tests.differential.sizes import ONLY_CATEGORIES, ONLY_SPARSE, SIZES

# The first of each is the plainest.
CHOICES = {
    "entry": list(ENTRIES),
    "categories": list(CATEGORIES),
    "declared": [False, True],  # whether levels have a categorical type, or are text
    "by_level": [False, True],  # whether even a small table takes the passes that follow levels
    "effects": list(EFFECTS),
    "size": list(SIZES),
    "features": list(FEATURES),
    "response": list(RESPONSES),
    "container": list(CONTAINERS),
    "weights": list(WEIGHTS),
    "intercept": [True, False],
    "constants": [0, 1, 2],
    "missing": ["raise", "drop"],
    "targets": [1, 2, 5],
    "ridge": list(RIDGES),
    "cov": ["classical", "HC0", "HC1", "HC2", "HC3", "cluster", "two-way", "HAC"],
    "solver": ["auto", "cholesky", "qr", "svd"],
}
# How often the plainest is taken without a draw; else hard choices would hide each other.
_PLAIN_SHARE = {
    "entry": 0.2,
    "size": 0.1,
    "features": 0,
    "container": 0,
    "cov": 0.2,
    "declared": 0,
    "by_level": 0,
}


@dataclass(frozen=True)
class Case:
    seed: int
    entry: str = "ols"
    categories: str = "none"
    declared: bool = False
    by_level: bool = False
    effects: str = "none"
    size: str = "small"
    features: str = "plain"
    response: str = "noisy"
    container: str = "array"
    weights: str = "none"
    intercept: bool = True
    constants: int = 0
    missing: str = "raise"
    targets: int = 1
    ridge: str = "none"
    cov: str = "classical"
    solver: str = "auto"

    def __repr__(self):
        chosen = [f for f in fields(self)[1:] if getattr(self, f.name) != f.default]
        arguments = [f"{f.name}={getattr(self, f.name)!r}" for f in chosen]
        return f"Case({', '.join([str(self.seed), *arguments])})"


def _suits_categories(case, name, choice):
    """Whether a choice goes with the case's categorical terms, or with its lack of them."""
    if name == "categories":
        return choice == "none" or ENTRIES[case.entry].formulas
    if case.categories == "none":
        return not choice if name in ("declared", "by_level") else choice not in ONLY_CATEGORIES
    if name == "size":
        return SIZES[choice].is_stack
    if name == "container":
        return choice in FRAMES or case.entry == "dask frame"
    return choice != "many levels"  # which would make the fractions slow


def _suits_effects(case, name, choice):
    if name == "effects":
        return choice == "none" or ENTRIES[case.entry].absorbs
    if name == "cov" and choice in ("HC2", "HC3"):
        return case.effects in WITH_LEVERAGE
    if name == "size" and case.effects != "none":
        return SIZES[choice].is_stack
    return case.effects == "none" or choice != "many levels"


def _allowed(case, name):
    """The choices for `name` that go with those before it in `CHOICES`."""
    return [
        choice
        for choice in _possible(case, name)
        if _suits_categories(case, name, choice) and _suits_effects(case, name, choice)
    ]


def _possible(case, name):
    size = SIZES[case.size]
    # These two are past what float64 can tell apart, and get a RankWarning. In blocks, a column of
    # times is a dummy to 12 digits; and no shift equals the time in a row of weight 1e40.
    if name == "features" and size.wide and size.columns:
        return [features for features in FEATURES if "times" not in features]
    if name == "weights" and "times" in case.features:
        return [weights for weights in WEIGHTS if weights != "one heavy"]
    if name == "container" and case.size in ONLY_SPARSE:
        return list(SPARSE)
    if name == "solver" and case.size in ONLY_SPARSE:
        return ["auto"]
    # A ridge has no errors, and the oracle has no robust ones for blocks or without spare rows.
    if name == "cov" and (case.ridge != "none" or not size.is_stack):
        return ["classical"]
    return ENTRIES[case.entry].only.get(name, CHOICES[name])


def draw(seed, entry=None):
    case = Case(seed)
    for name in CHOICES:
        rng = generator(case, f"choice of {name}")
        allowed = [entry] if entry and name == "entry" else _allowed(case, name)
        plain = rng.random() < _PLAIN_SHARE.get(name, 0.5)
        case = replace(case, **{name: allowed[0 if plain else rng.integers(len(allowed))]})
    return case


def simplest(case, still_fails):
    """The case with every choice that does not matter made plain."""
    for name in reversed(CHOICES):
        plainer = replace(case, **{name: _allowed(case, name)[0]})
        valid = all(getattr(plainer, other) in _allowed(plainer, other) for other in CHOICES)
        if plainer != case and valid and still_fails(plainer):
            case = plainer
    return case
