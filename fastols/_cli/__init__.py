"""The command line: `fastols bench`, `fastols warmup` and `fastols info`."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from fastols import __version__
from fastols._cli import bench, info, warmup


def _count(text: str) -> int:
    """A positive whole number, also written as 1e6 or 1_000_000."""
    try:
        number = float(text)
    except ValueError:
        number = 0.0
    if number < 1 or not number.is_integer():
        raise argparse.ArgumentTypeError(f"must be a positive whole number, not {text!r}")
    return int(number)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="fastols", description="Fast and exact least squares.")
    parser.add_argument("--version", action="version", version=f"fastols {__version__}")
    commands = parser.add_subparsers(title="commands", required=True, metavar="COMMAND")

    race = commands.add_parser("bench", help="race a Python loop, NumPy and the compiled kernels")
    race.add_argument("--rows", type=_count, default=1_000_000, help="default: 1e6")
    race.add_argument("--features", type=_count, default=10, help="columns for ols; default: 10")
    race.add_argument("--json", action="store_true", dest="as_json", help="print JSON, not tables")
    race.add_argument("--plot", type=Path, metavar="FILE", help="also draw time against size")
    race.set_defaults(run=bench.run)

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
