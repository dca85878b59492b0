"""Time fastols beside every installed peer, check the answers, and write the documentation."""

import argparse
import json
import re
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path

from benchmarks.compare import machine, pages, plan, tables
from benchmarks.compare.race import US, attempt
from benchmarks.compare.timing import clock, others_cpu_seconds

ROOT = Path(__file__).parents[2]


def _parser():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.compare", description=__doc__)
    add = parser.add_argument
    add("--only", metavar="PATTERN", help="measure only the names that match this expression")
    add("--section", choices=plan.SECTIONS, nargs="+", help="measure only these sections' names")
    add("--list", action="store_true", help="print the names, and measure nothing")
    add("--quick", action="store_true", help="tiny sizes, to check that everything runs")
    add("--save", type=Path, metavar="FILE", help="save the results as JSON")
    add("--load", type=Path, metavar="FILE", help="start from saved results; rerun what is named")
    add("--write", action="store_true", help="rewrite the documentation's figures and charts")
    add("--root", type=Path, default=ROOT, help="the checkout to write to; default: this one")
    return parser


def _save(saved, path):
    if path:
        path.write_text(json.dumps(saved, indent=1) + "\n", encoding="utf-8")


def _measure(names, saved, path):
    """Add the measurements to `saved`. Return the names at which fastols failed or was wrong."""
    failed = []
    for name in names:
        measurement = partial(plan.MEASUREMENTS[name], quick=saved["quick"])
        before = others_cpu_seconds()
        seconds, (record, error) = clock(partial(attempt, measurement))
        # A busy machine flatters fastols: BLAS's threads spin while they wait for each other.
        noisy = others_cpu_seconds() - before > 0.1 + 0.1 * seconds
        saved["records"].pop(name, None)
        if record:
            saved["records"][name] = record
            if name in plan.RACES and not (mine := record["results"][US]).get("right"):
                error = mine.get("error", "the answer is wrong")
        if error:
            failed.append(name)
        remark = error or ("NOISY: other processes were running" if noisy else "")
        print(f"{name:<42}{seconds:6.1f} s  {remark}", file=sys.stderr, flush=True)
        _save(saved, path)  # after each, so that an interrupted run keeps what it has
    return failed


def _selected(options):
    names = [name for name in plan.MEASUREMENTS if re.search(options.only or "", name)]
    if options.section:
        return [name for name in names if any(name in plan.SECTIONS[s] for s in options.section)]
    if options.only or options.list:
        return names
    return [] if options.load else [name for name in names if name not in plan.ON_REQUEST]


def main(arguments=None):
    parser = _parser()
    options = parser.parse_args(arguments)
    try:
        names = _selected(options)
        loaded = options.load and json.loads(options.load.read_text(encoding="utf-8"))
    except (re.error, OSError, ValueError) as error:
        parser.error(str(error))
    if options.only and not names:
        parser.error(f"no name matches {options.only!r}; see --list")
    if options.list:
        print(*names, sep="\n")
        return 0
    quick = loaded["quick"] if loaded else options.quick
    if options.quick and not quick:
        parser.error("--quick results cannot join full ones")
    is_whole = loaded or not options.only or plan.whole_sections(names)
    if options.write and options.root == ROOT and (quick or not is_whole):
        parser.error("--write needs a full run, made now or given by --load, or a whole --section")

    saved = loaded or {"quick": quick, "machine": machine.describe(quick), "records": {}}
    failed = _measure(names, saved, options.save)
    _save(saved, options.save)
    for name, text in pages.render(saved).items():
        if name != "headline":
            print(f"## {name}\n\n{text}\n")
    for table in (tables.peers, tables.targets):
        with suppress(KeyError):
            print(f"## {table.__name__}\n\n{table(saved)}\n")
    if options.write:
        pages.write(saved, options.root)
    if failed:
        print(f"fastols failed at: {'; '.join(failed)}", file=sys.stderr)
    return int(bool(failed))


if __name__ == "__main__":
    machine.restart_fairly()
    sys.exit(main())
