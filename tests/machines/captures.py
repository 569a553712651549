"""Machines, sysroots and expected answers from captures of real machines in the corpus."""

import re
import tarfile
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from . import cards, nvlink
from .hwloc import from_hwloc
from .lspci import from_lspci
from .machine import Machine
from .sysfs import Sysfs

__all__ = ["Matrix", "from_hwloc", "from_lspci", "on_captured_root", "read_matrix", "unpack"]


class Matrix(NamedTuple):
    labels: dict  # ("GPU0", "NIC3"): "PIX", with "X" on the diagonal.
    cpu_affinity: dict  # "GPU0": "0-47,96-143"
    numa_affinity: dict  # "GPU0": "0-1"
    nics: dict  # "NIC3": "mlx5_3"


def read_matrix(path):
    """Parses the output of `nvidia-smi topo -m`."""
    text = re.sub(r"\x1b?\[\d+m", "", Path(path).read_text())
    header, *rows = (line.split() for line in text.splitlines())
    columns = list(takewhile(lambda word: word != "CPU", header))
    # Older releases head an adapter's column with its own name, and have no legend.
    named = [column for column in columns if not re.fullmatch(r"(GPU|NIC)\d+", column)]
    nics = {f"NIC{number}": name for number, name in enumerate(named)}
    names = [column for column in columns if column not in named] + list(nics)
    matrix = Matrix({}, {}, {}, nics | dict(re.findall(r"(NIC\d+): (\S+)", text)))
    for name, (_, *cells) in zip(names, rows[: len(names)], strict=True):
        matrix.labels.update({(name, other): cells[n] for n, other in enumerate(names)})
        affinities = matrix.cpu_affinity, matrix.numa_affinity
        for affinity, cell in zip(affinities, cells[len(names) :], strict=False):
            affinity[name] = cell
    return matrix


def unpack(archive, folder):
    """Returns the sysroot. Members that lead outside the folder are refused."""
    with tarfile.open(archive) as tar:
        (top,) = {part for name in tar.getnames() for part in Path(name).parts[:1]}
        # One archive holds only a class's folder, where the others hold a whole root.
        only_class = top == "infiniband"
        root = Path(folder).absolute() / ("infiniband-only" if only_class else top)
        tar.extractall(root / "sys/class" if only_class else root.parent, filter="data")
    return root


def on_captured_root(root, bus_ids):
    """Simulated GPUs without NVLink, to use with `root` in place of the machine's own sysroot.

    They are V100s if the capture is of a POWER machine, and otherwise H100s.
    """
    cpuinfo = Path(root) / "proc/cpuinfo"
    card = cards.v100 if cpuinfo.exists() and "POWER" in cpuinfo.read_text() else cards.h100
    machine = Machine(Path(root).name, Sysfs(["0"]))
    for bus_id in bus_ids:
        machine.add_gpu(card(), bus_id)
    nvlink.leave_unconnected(machine.gpus)
    return machine
