"""Installs a machine and prints the arguments that point gpuvet at it."""

import argparse
import shlex

from . import ALL

parser = argparse.ArgumentParser(prog="python3 -m machines", description=__doc__)
parser.add_argument("name", choices=ALL)
parser.add_argument("folder", help="where to install")
parser.add_argument("fake_dir", help="the folder that holds the built fake libraries")
arguments = parser.parse_args()
print(shlex.join(ALL[arguments.name]().install(arguments.folder, arguments.fake_dir).args))
