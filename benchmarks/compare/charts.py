"""Saved results as charts. Each function draws on a figure, or raises KeyError for lack of data."""

from benchmarks.compare import plan
from benchmarks.compare.race import US, fastest_peer, speedup
from benchmarks.compare.verdicts import duration, races, times

_OURS, _OTHER, _LOSS = "#0b6fb8", "#9aa5b1", "#c8442f"
_STYLE = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 10,
    "legend.frameon": False,
    "svg.hashsalt": "fastols",  # the same results give the same file
}


def _bars(axes, labels, values, notes, colours):
    """Bars from 1 on a logarithmic axis, so that a loss points left."""
    axes.barh(labels, [value - 1 for value in values], left=1, height=0.65, color=colours)
    for y, (value, note) in enumerate(zip(values, notes, strict=True)):
        axes.annotate(note, (max(value, 1), y), (4, 0), textcoords="offset points", va="center")
    low, high = min(1, *values), max(2, *values)
    axes.set(
        xscale="log", xlim=(low * 0.9, high * (high / low) ** 0.55), ylim=(len(labels) - 0.5, -0.5)
    )
    axes.axvline(1, color="black", linewidth=0.8)
    ticks = (0.01, 0.1, 0.5, 1, 2, 5, 10, 20, 50, 100) if high < 200 else (0.1, 1, 10, 100, 1000)
    ticks = [tick for tick in ticks if low * 0.9 <= tick <= high * 1.5]
    axes.set_xticks(ticks, [f"{tick:g}x" for tick in ticks])
    axes.minorticks_off()
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)


def headline(figure, records):
    rows = []
    for name, row, record in races(records, plan.RACES):
        if row.headline and (ratio := speedup(record, peer := fastest_peer(record))):
            mine, theirs = (duration(record["results"][who]["seconds"]) for who in (US, peer))
            note = f"{times(ratio)}   {mine}; {peer} {theirs}"
            rows.append((name, ratio, note, _OURS if ratio >= 1 else _LOSS))
    if not rows:
        raise KeyError("no race has a ratio")
    figure.set_size_inches(9, 0.9 + 0.3 * len(rows))
    axes = figure.subplots()
    _bars(axes, *zip(*rows, strict=True))
    axes.set_title("Speedup of fastols over the fastest peer with a right answer", loc="left")


def methods(figure, records):
    seconds = {name: result["seconds"] for name, result in records["methods"]["results"].items()}
    ratios = [seconds["loop"] / value for value in seconds.values()]
    notes = [f"{times(seconds['loop'] / value)}   {duration(value)}" for value in seconds.values()]
    notes[1] += f"  (published: {plan.PUBLISHED_LOOP_RATIO}x)"
    figure.set_size_inches(8, 2.3)
    axes = figure.subplots()
    _bars(axes, list(seconds), ratios, notes, [_OTHER, _OTHER, _OURS, _OURS])
    axes.set_title(f"Speedup over the Python loop, {records['methods']['n']:,} points", loc="left")


def _line(axes, curve, axis, key="seconds", **style):
    milliseconds = [1e3 * point[key] for point in curve]
    axes.plot([point[axis] for point in curve], milliseconds, marker=".", **style)
    axes.set(xlabel={"p": "columns", "n": "rows"}[axis], ylabel="ms")
    axes.grid(True, alpha=0.25)


def scaling(figure, records):
    widths, lengths = records["widths"], records["lengths"]
    figure.set_size_inches(9, 3.3)
    left, right = figure.subplots(1, 2)
    _line(left, widths, "p", color=_OURS)
    left.set(title=f"ols on {widths[0]['n']:,} rows", ylim=(0, None))
    _line(right, lengths, "n", color=_OURS)
    right.set(title=f"ols on {lengths[0]['p']} columns", xscale="log", yscale="log")


def descent(figure, records):
    curve = records["descent"]
    figure.set_size_inches(6, 3.3)
    axes = figure.subplots()
    _line(axes, curve, "p", "ols", color=_OURS, label="ols")
    _line(axes, curve, "p", "descent", color=_LOSS, label="gradient_descent")
    axes.set(title=f"{curve[0]['n']:,} rows of independent columns", xscale="log", yscale="log")
    axes.legend()


CHARTS = {chart.__name__: chart for chart in (headline, methods, scaling, descent)}


def save(chart, records, path):
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    with rc_context(_STYLE):
        figure = Figure(layout="constrained")
        chart(figure, records)
        path.parent.mkdir(parents=True, exist_ok=True)
        figure.savefig(path, metadata={"Date": None}, bbox_inches="tight")
