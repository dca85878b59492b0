"""Estimates and their intervals, by name or along the levels of an event study."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from fastols._formula.terms import Term, Variable, multiplier_of
from fastols._inference.term_names import find_term, formula_terms
from fastols._inputs.keys.levels import in_order
from fastols._results.fit import Fit
from fastols._wording import printable, shortened
from fastols.plot._canvas import AS_TYPED, as_fit, axes_or_new, name_axes

_MOST_TICKS = 16
_MOST_NAMES = 200  # more could not be read


class _Series(NamedTuple):
    """What is drawn of one fit."""

    fit: Fit
    places: dict[Any, int]  # in the fit's terms, by their names or levels
    event: Variable | None = None  # the i() whose levels those are


def _named_fits(fits: Any) -> list[tuple[str, Fit]]:
    """A fit for each target, under its key in a dict, or else its target's name or a number."""
    if isinstance(fits, Mapping):
        given = [(str(name), as_fit(fit).to_list()) for name, fit in fits.items()]
        return [
            (name if len(each) == 1 else f"{name}: {_target(fit)}", fit)
            for name, each in given
            for fit in each
        ]
    listed = fits if isinstance(fits, list | tuple) else [fits]
    single = [fit for each in listed for fit in as_fit(each).to_list()]
    names = list(map(_target, single))
    if len(set(names)) < len(names):
        names = [f"({number})" for number in range(1, len(names) + 1)]
    return list(zip(names, single, strict=True))


def _target(fit: Fit) -> str:
    return fit._schema.targets(1)[0]


def _found_terms(fits: list[Fit], names: Iterable[str]) -> list[list[Term | int]]:
    """What each fit has of the named terms. One that no fit has raises."""
    found: list[list[Term | int]] = [[] for _ in fits]
    for name in names:
        errors = []
        for fit, own in zip(fits, found, strict=True):
            try:
                own.append(find_term(name, fit._schema, fit._names))
            except ValueError as error:
                errors.append(error)
        if len(errors) == len(fits):
            raise errors[0]
    return found


def _all_terms(fit: Fit) -> list[Term | int]:
    return list(formula_terms(fit._schema) or range(fit._schema.intercept, len(fit.terms)))


def _by_name(fit: Fit, terms: list[Term | int]) -> _Series:
    columns = formula_terms(fit._schema)
    names = fit.terms
    places = (j for term in terms for j in ([term] if isinstance(term, int) else columns[term]))
    return _Series(fit, {names[j]: j for j in places})


def _by_level(fit: Fit, terms: list[Term | int]) -> _Series | None:
    """The series along its levels, if the terms are a single i() with a column for each."""
    encoding = fit._schema.encoding
    if encoding is None or len(terms) != 1 or isinstance(term := terms[0], int):
        return None
    event = term[0]
    if event.expression.label is None or term[1:] not in ((), (multiplier_of(event),)):
        return None
    columns = {j: encoding.columns[j] for j in encoding.columns_by_term()[term]}
    places = {column.levels[0]: fit._schema.intercept + j for j, column in columns.items()}
    is_whole = all(column.interaction.variables == term for column in columns.values())
    return _Series(fit, places, event) if is_whole and len(places) == len(columns) > 0 else None


def _levels_shown(series: _Series) -> dict[Any, str]:
    """The levels with their labels. A spare reference at an end marks untreated rows: it goes."""
    assert series.event is not None
    assert series.fit._schema.encoding is not None
    labels = series.fit._schema.encoding.labels_of(series.event)
    keys = list(labels)
    estimated = [place for place, key in enumerate(keys) if key in series.places]
    inner = keys[estimated[0] : estimated[-1] + 1]
    return {key: labels[key] for key in (inner if len(inner) > len(estimated) else keys)}


def _draw(
    ax: Any, named: dict[str, _Series], keys: list[Any], level: float | None, upright: bool
) -> None:
    """A point and an interval for each key that a series has. The series lie side by side."""
    positions = {key: place for place, key in enumerate(keys)}
    gap = min(0.6 / len(named), 0.18)
    handles = []
    for number, (fit, places, event) in enumerate(named.values()):
        shift = gap * (number - (len(named) - 1) / 2)
        at = np.array([positions[key] for key in places]) + shift
        columns = list(places.values())
        estimates = fit._coefficient_table()["estimate"][0, columns]
        halves = None
        if fit._has_errors and level is not None:
            halves = np.diff(fit.conf_int(level=level))[columns, 0] / 2
        style = {"color": f"C{number % 10}", "marker": "osD^v"[number % 5], "linestyle": "none"}
        if upright:
            handles.append(ax.errorbar(at, estimates, yerr=halves, markersize=5, **style))
        else:
            handles.append(ax.errorbar(estimates, at, xerr=halves, markersize=5, **style))
        if event is not None:
            bases = _levels_shown(_Series(fit, places, event)).keys() - places.keys()
            at = np.array(sorted(positions[key] for key in bases)) + shift
            ax.plot(at, 0 * at, markersize=5, markerfacecolor="white", zorder=3, **style)
    (ax.axhline if upright else ax.axvline)(0, color="0.6", linewidth=0.8, zorder=1)
    if len(named) > 1:
        labels = [f" {name}" for name in named]  # matplotlib hides one that starts with _
        beside = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}
        for text in ax.legend(handles, labels, fontsize="small", **beside).texts:
            text.set(**AS_TYPED)


def _event_study(ax: Any, named: dict[str, _Series], level: float | None, measure: str) -> Any:
    each = list(map(_levels_shown, named.values()))
    labels = {key: label for own in each for key, label in own.items()}
    keys = list(labels) if len(labels) == len(each[0]) else in_order(labels)
    ax = axes_or_new(ax)
    _draw(ax, named, keys, level, upright=True)
    ticks = range(0, len(keys), -(-len(keys) // _MOST_TICKS))
    texts = [shortened(labels[keys[tick]], 20) for tick in ticks]
    slant = {"rotation": 45, "ha": "right"} if sum(map(len, texts)) > 50 else {}
    ax.set_xticks(ticks, texts, **slant, **AS_TYPED)
    event = next(iter(named.values())).event
    assert event is not None
    name_axes(ax, printable(str(event.expression.label)), measure)
    return ax


def _named_terms(ax: Any, named: dict[str, _Series], level: float | None, measure: str) -> Any:
    names = list(dict.fromkeys(name for series in named.values() for name in series.places))
    if not 0 < len(names) <= _MOST_NAMES:
        raise ValueError(f"there are {len(names):,} terms: name 1 to {_MOST_NAMES} in terms=")
    height = 1.2 + len(names) * max(0.3, 0.15 * len(named))
    ax = axes_or_new(ax, figsize=(6.4, max(height, 2.4)))
    _draw(ax, named, names, level, upright=False)
    ax.set_yticks(range(len(names)), [shortened(name, 40) for name in names], **AS_TYPED)
    ax.set_ylim(len(names) - 0.5, -0.5)
    name_axes(ax, measure, "")
    return ax


def coefficients(
    fits: Any, *, terms: Any = None, level: float | None = 0.95, ax: Any = None
) -> Any:
    """Draw the estimates and their intervals, of one fit or of several side by side.

    One `i()` term alone is drawn as an event study: its levels in order, and its reference at 0.

    Parameters
    ----------
    fits : a Fit, a list of them, or a dict whose keys go in the legend
    terms : str or list of str, optional
        Terms of the formula, or names in `Fit.terms`. "year" finds `i(year, treated)`. By default,
        all but the intercept.
    level : float or None
        That of the intervals, or None for none. A fit without standard errors has none.
    ax : matplotlib Axes, optional
        By default, those of a new figure.

    Returns
    -------
    matplotlib Axes
    """
    if not (pairs := _named_fits(fits)):
        raise ValueError("there is no fit to draw")
    names = [printable(name) for name, _ in pairs]
    single = [fit for _, fit in pairs]
    if terms is None:
        found = list(map(_all_terms, single))
    else:
        found = _found_terms(single, [terms] if isinstance(terms, str) else terms)
    measure = "estimate"
    if level is not None and any(fit._has_errors for fit in single):
        measure += f" and {100 * level:g}% interval"
    events = [series for series in map(_by_level, single, found) if series]
    if len(events) == len(single):
        return _event_study(ax, dict(zip(names, events, strict=True)), level, measure)
    by_name = map(_by_name, single, found)
    return _named_terms(ax, dict(zip(names, by_name, strict=True)), level, measure)
