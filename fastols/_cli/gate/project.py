"""The project that is measured: its asv configuration, its clone, and the gate's folder in it."""

from pathlib import Path
from typing import NamedTuple

from fastols._cli.gate.commits import git
from fastols._cli.gate.verdicts import BrokenRun
from fastols._errors import require_extra

_USUAL_PLACES = "asv.conf.json*", "*/asv.conf.json*"


def _only_config() -> Path:
    for pattern in _USUAL_PLACES:
        found = [path for path in Path().glob(pattern) if path.suffix in (".json", ".jsonc")]
        if len(found) > 1:
            raise BrokenRun(f"choose one of {', '.join(map(str, sorted(found)))} with --config")
        if found:
            return found[0]
    raise BrokenRun("found no asv.conf.json here. Run the gate beside it, or pass --config FILE")


class Project(NamedTuple):
    config: Path
    clone: Path
    benchmarks: Path

    @classmethod
    def load(cls, config: Path | None) -> "Project":
        asv_config = require_extra("asv.config")
        config = (config or _only_config()).resolve()
        try:
            settings = asv_config.Config.load(str(config))
        except (require_extra("asv.util").UserError, ValueError) as error:
            raise BrokenRun(f"asv cannot read {config}: {str(error).rstrip('.')}") from None
        named = config.parent / settings.repo  # a URL stands for the clone that holds the suite
        clone = git(named if named.is_dir() else config.parent, "rev-parse", "--show-toplevel")
        if not clone:
            raise BrokenRun(f"{config.parent} is not in a git clone")
        return cls(config, Path(clone), config.parent / settings.benchmark_dir)

    @property
    def folder(self) -> Path:
        """Where the gate keeps all that it writes."""
        return self.config.parent / ".asv" / "gate"

    @property
    def log(self) -> Path:
        return self.config.parent / ".asv" / "gate.log"

    def make_folder(self) -> None:
        is_new = not self.folder.parent.exists()
        self.folder.mkdir(parents=True, exist_ok=True)
        if is_new:
            (self.folder.parent / ".gitignore").write_text("/.gitignore\n/gate\n/gate.log\n")
        self.log.write_text("")

    def listed_cases(self) -> list[str]:
        """The prefixes in the suite's `gate.txt`. Without any, the empty one selects every case."""
        path = self.benchmarks / "gate.txt"
        lines = path.read_text(encoding="utf-8").splitlines() if path.exists() else []
        return [line for line in map(str.strip, lines) if line and line[0] != "#"] or [""]
