"""The command line: `fastols bench`, `gate`, `warmup` and `info`."""

import argparse
import math
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path

from fastols import __version__
from fastols._cli import bench, info, warmup
from fastols._cli.gate import command as gate


def _count(text: str) -> int:
    """A positive whole number, also written as 1e6 or 1_000_000."""
    try:
        number = float(text)
    except ValueError:
        number = 0.0
    if number < 1 or not number.is_integer():
        raise argparse.ArgumentTypeError(f"must be a positive whole number, not {text!r}")
    return int(number)


def _factor(text: str) -> float:
    try:
        number = float(text)
    except ValueError:
        number = 0.0
    if not 1 < number < math.inf:
        raise argparse.ArgumentTypeError(f"must be a finite number above 1, not {text!r}")
    return number


def _add_bench(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--rows", type=_count, help="default: 1e6, or the baseline's")
    add("--features", type=_count, help="columns for ols; default: 10, or the baseline's")
    add("--json", action="store_true", dest="as_json", help="print JSON, not tables")
    add("--plot", type=Path, metavar="FILE", help="also draw time against size")
    add("--baseline", type=Path, metavar="FILE", help="exit with 1 if slower than this JSON")
    add("--factor", type=_factor, default=1.5, help="the ratio that fails; default: 1.5")
    parser.set_defaults(run=bench.run)


def _add_gate(parser: argparse.ArgumentParser) -> None:
    parser.description = (
        "Run a project's asv suite on HEAD and on a base commit. Exits with 0 for no regression, "
        "1 for a regression, and 2 for a run that could not tell."
    )
    add = parser.add_argument
    add("base", nargs="?", default="origin/main", help="a branch or commit; default: origin/main")
    add("--factor", type=_factor, default=1.25, help="the ratio that fails; default: 1.25")
    add("--only", action="append", metavar="PREFIX", help="run the cases whose names start so")
    add("--threads", type=_count, default=1, help="raise it only on an otherwise idle machine")
    add("--config", type=Path, metavar="FILE", help="asv's; default: asv.conf.json")
    add("--summary", type=Path, metavar="FILE", help="also append the report to this file")
    parser.set_defaults(run=gate.run)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="fastols", description="Fast and exact least squares.")
    parser.add_argument("--version", action="version", version=f"fastols {__version__}")
    commands = parser.add_subparsers(title="commands", required=True, metavar="COMMAND")
    _add_bench(commands.add_parser("bench", help="race a loop, NumPy, scikit-learn and fastols"))
    _add_gate(commands.add_parser("gate", help="fail if a commit slows a project's asv suite"))

    fill = commands.add_parser("warmup", help="compile the kernels into the disk cache")
    fill.set_defaults(run=warmup.run)

    show = commands.add_parser("info", help="show versions, vector width, threads and the cache")
    show.set_defaults(run=info.run)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status."""
    options = vars(_parser().parse_args(arguments))
    try:
        return int(options.pop("run")(**options))
    except (ImportError, MemoryError, OSError, ValueError) as error:
        print(f"fastols: error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    except Exception:  # Python's own exit code would read as a regression
        traceback.print_exc()
        return 2
