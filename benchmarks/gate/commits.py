"""Finding the two commits to compare, in a clone that may lack one of them."""

import subprocess

from . import BrokenRun


def git(*arguments: str) -> str | None:
    """The command's output, or None if it failed."""
    done = subprocess.run(["git", *arguments], capture_output=True, text=True)
    return None if done.returncode else done.stdout.strip()


def _fork_point(name: str) -> str | None:
    return git("merge-base", "--end-of-options", name, "HEAD")


def find_base(name: str) -> str:
    """The commit where HEAD left `name`, so that later work on that branch does not count."""
    base = _fork_point(name)
    if not base and git("rev-parse", "--is-shallow-repository") == "true":
        git("fetch", "--unshallow", "origin")
        base = _fork_point(name)
    if not base and git("fetch", "--", "origin", name.removeprefix("origin/")) is not None:
        base = _fork_point("FETCH_HEAD")
    if not base:
        raise BrokenRun(
            f"found no commit {name!r} that shares history with HEAD, here or in origin"
        )
    if base == git("rev-parse", "HEAD"):
        raise BrokenRun(f"HEAD has no commits beyond {name!r}: commit first, or name an older base")
    return base
