"""Finding the two commits to compare, without changing a clone that lacks one of them."""

import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

from fastols._cli.gate.verdicts import BrokenRun


class Commits(NamedTuple):
    repository: Path  # that has both
    base: str
    head: str


def git(folder: Path, *arguments: str) -> str | None:
    """The command's output, or None if it failed."""
    command = ["git", "-C", str(folder), "--no-optional-locks", *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    return None if done.returncode else done.stdout.strip()


def has_uncommitted_changes(clone: Path) -> bool:
    return bool(git(clone, "status", "--porcelain", "--untracked-files=no"))


def copy_from_base(commits: Commits, folder: Path, target: Path) -> bool:
    """Copy a folder of the repository as the base has it. False if it has none, or HEAD's."""
    repository, base, head = commits
    trees = [git(repository, "rev-parse", f"{each}:{folder.as_posix()}") for each in (base, head)]
    if not trees[0] or trees[0] == trees[1]:
        return False
    archive = target.with_name("base.zip")
    target.mkdir(parents=True)
    git(repository, "archive", "--output", str(archive), trees[0])
    shutil.unpack_archive(archive, target)
    return True


def _fork_point(repository: Path, name: str) -> str | None:
    return git(repository, "merge-base", "--end-of-options", name, "HEAD")


def _fetch_fork_point(clone: Path, copy: Path, name: str) -> str | None:
    """Copy the clone, and fetch what it lacks into that copy, with the clone's own settings."""
    git(clone, "clone", "--mirror", ".", str(copy))
    git(copy, "config", "--remove-section", "remote.origin")
    settings = git(clone, "rev-parse", "--path-format=absolute", "--git-path", "config")
    fetch = "-c", f"include.path={settings}", "fetch"
    if git(copy, "rev-parse", "--is-shallow-repository") == "true":
        git(copy, *fetch, "--unshallow", "origin")
    if base := _fork_point(copy, name):
        return base
    is_fetched = git(copy, *fetch, "--", "origin", name.removeprefix("origin/")) is not None
    return _fork_point(copy, "FETCH_HEAD") if is_fetched else None


def find_commits(clone: Path, name: str, scratch: Path) -> Commits:
    """HEAD, and the commit where it left `name`, so that later work on that does not count."""
    head = git(clone, "rev-parse", "--verify", "HEAD")
    if not head:
        raise BrokenRun("the clone has no commits")
    repository = clone
    base = _fork_point(clone, name)
    if not base and git(clone, "remote", "get-url", "origin"):
        repository = scratch / "repository"
        base = _fetch_fork_point(clone, repository, name)
    if not base:
        raise BrokenRun(
            f"found no commit {name!r} that shares history with HEAD, here or in origin. "
            "Name the base, as in: fastols gate HEAD~1"
        )
    if base == head:
        raise BrokenRun(f"HEAD has no commits beyond {name!r}: commit first, or name an older base")
    return Commits(repository, base, head)
