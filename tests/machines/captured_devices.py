"""Turns the PCI functions in a capture into a machine's devices, simulating what it leaves out."""

from . import cards, nvlink, sysfs
from .builders import FABRIC_STATES

NVIDIA, MELLANOX = 0x10DE, 0x15B3
GPUS_PER_BOARD = 8
H100, A100, V100, P100, A10G = 0x2330, 0x20B0, 0x1DB8, 0x15F9, 0x2237
CARDS = {
    H100: cards.h100,
    A100: cards.a100_sxm,
    V100: cards.v100_sxm3,
    P100: cards.p100,
    A10G: cards.a10g,
}
# The links' generation, the switch, and how many links each GPU has to each switch on its board.
BOARDS = {
    H100: (nvlink.NVLINK4, sysfs.NVSWITCH3, [4, 5, 5, 4]),
    A100: (nvlink.NVLINK3, sysfs.NVSWITCH2, [2] * 6),
    V100: (nvlink.NVLINK2, sysfs.NVSWITCH1, [1] * 6),
}


def add_function(machine, bus_id, kind, parent, **details):
    """Returns the Device. GPUs take their indices from the order in which they are added."""
    if kind.vendor != NVIDIA or kind.pci_class >> 16 != 0x03:
        return machine.sysfs.add(bus_id, kind, parent, **details)
    link = details["generation"], details["width"]
    if parent:
        parent.mirrors_gpu = (parent.generation, parent.width) == link
    card = CARDS[kind.device]()
    card["CurrPcieLinkGeneration"], card["CurrPcieLinkWidth"] = link
    card["PciInfo"][2] = kind.subsystem_device << 16 | kind.subsystem_vendor
    return machine.add_gpu(card, bus_id, parent, **details).device


def add_nvlinks(machine):
    """Wires the GPUs as their model is wired in the captured machines."""
    model = machine.gpus[0].device.kind.device
    if model in BOARDS:
        _connect_boards(machine, *BOARDS[model])
    elif model == P100:
        nvlink.connect_as_on_power(machine, nvlink.NVLINK1, 2)
    else:
        nvlink.leave_unconnected(machine.gpus)
    if model == H100:
        for gpu in range(len(machine.gpus)):
            machine.set_fabric(gpu, FABRIC_STATES["completed"])


def _connect_boards(machine, generation, switch_kind, counts):
    devices = machine.sysfs.devices
    switches = [device.bus_id for device in devices if device.kind[:3] == switch_kind[:3]]
    switches = switches or _add_missing_switches(machine, switch_kind, len(counts))
    for board, first in enumerate(range(0, len(machine.gpus), GPUS_PER_BOARD)):
        links_by_switch = list(zip(switches[board * len(counts) :], counts, strict=False))
        gpus = machine.gpus[first : first + GPUS_PER_BOARD]
        nvlink.connect_to_switches(gpus, generation, links_by_switch)


def _add_missing_switches(machine, kind, count):
    """The AWS captures leave NVSwitches out, so these addresses are invented."""
    bus_ids = [f"0000:f0:{slot:02x}.0" for slot in range(count)]
    for bus_id in bus_ids:
        machine.sysfs.add(bus_id, kind, generation=3, width=2)
    return bus_ids
