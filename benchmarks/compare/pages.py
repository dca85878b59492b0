"""Put results into the documentation, between `<!-- name -->` and `<!-- /name -->`."""

from contextlib import suppress

from benchmarks.compare import charts, plan, tables

PAGES = {
    "docs/performance.md": tables.SECTIONS,
    "docs/accuracy.md": {"nist": tables.nist_digits},
    "README.md": {"headline": tables.headline},
}
# section: the chart that goes above it, and its text alternative
_PICTURES = {
    "methods": ("methods", "Speedup of each method over the Python loop"),
    "checks": ("scaling", "Time against columns and against rows"),
    "descent": ("descent", "Time of ols and gradient_descent against columns"),
}


def _is_some_sections(saved):
    """If so, the page's machine and charts belong to other measurements, and stay."""
    return set(saved["records"]) <= set().union(*plan.SECTIONS.values())


def render(saved):
    """The Markdown of every section whose measurements are in `saved`, by name."""
    texts = {}
    for sections in PAGES.values():
        for name, section in sections.items():
            with suppress(KeyError):
                texts[name] = section(saved)
    if _is_some_sections(saved):
        return {name: text for name, text in texts.items() if name in plan.SECTIONS}
    return texts


def fill(page, name, text):
    """`page` with `text` between the markers of `name`."""
    before, opening, rest = page.partition(f"<!-- {name} -->")
    _, closing, after = rest.partition(f"<!-- /{name} -->")
    if not closing:
        raise ValueError(f"the markers <!-- {name} --> and <!-- /{name} --> are missing")
    return f"{before}{opening}\n\n{text}\n\n{closing}{after}"


def write(saved, root):
    """Rewrite the charts and sections under `root`. Those with no measurements stay as they are."""
    texts, drawn = render(saved), set()
    for name, chart in () if _is_some_sections(saved) else charts.CHARTS.items():
        with suppress(KeyError):
            charts.save(chart, saved["records"], root / "docs" / "images" / f"{name}.svg")
            drawn.add(name)
    for name, (chart, alternative) in _PICTURES.items():
        if name in texts and chart in drawn:
            texts[name] = f"![{alternative}](images/{chart}.svg)\n\n{texts[name]}"
    for file, sections in PAGES.items():
        page = (root / file).read_text(encoding="utf-8")
        for name in sections:
            if name in texts:
                page = fill(page, name, texts[name])
            else:
                print(f"{file}: '{name}' was not measured, and stays as it is")
        (root / file).write_text(page, encoding="utf-8")
