"""A script that runs `asv continuous` with some settings replaced, and its own machine file.

asv's command line can do neither: it rewrites the machine file in the user's home, and a changed
copy of the configuration would move the folder that the project's paths start from.
"""

import json
import sys
from pathlib import Path


def main(config: str, replaced: str, *arguments: str) -> None:
    from asv import commands
    from asv.commands.continuous import Continuous
    from asv.config import Config
    from asv.console import log
    from asv.machine import Machine, MachineCollection
    from asv.plugin_manager import plugin_manager

    settings = Config.load(config)
    vars(settings).update(json.loads(replaced))
    for plugin in settings.plugins:
        plugin_manager.import_plugin(plugin)
    machine_file = Path(settings.results_dir).with_name("machine.json")
    MachineCollection.get_machine_file_path = staticmethod(lambda: str(machine_file))
    MachineCollection.save(Machine.get_unique_machine_name(), Machine.get_defaults())

    parser, _ = commands.make_argparser()
    log.enable(False)
    try:
        Continuous.run_from_conf_args(settings, parser.parse_args(["continuous", *arguments]))
    finally:
        log.flush()


if __name__ == "__main__":
    main(*sys.argv[1:])
