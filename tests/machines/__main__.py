"""Installs a machine and prints the arguments that point gpuvet at it."""

import argparse
import shlex

from . import ALL

parser = argparse.ArgumentParser(prog="python3 -m machines", description=__doc__)
parser.add_argument("name", choices=ALL)
parser.add_argument("folder", help="where to install")
parser.add_argument("fake_dir", help="the folder that holds the built fake libraries")
parser.add_argument("--timed", action="store_true", help="take as long as an H100, and log no call")
arguments = parser.parse_args()
machine = ALL[arguments.name]()
machine.h100_costs, machine.log_calls = arguments.timed, not arguments.timed
print(shlex.join(machine.install(arguments.folder, arguments.fake_dir).args))
