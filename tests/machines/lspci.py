"""Machines from `lspci -vvv`. The PCI tree and its links are real; the rest is simulated."""

import re
from pathlib import Path

from . import adapters, sysfs
from .captured_devices import MELLANOX, add_function, add_nvlinks
from .machine import Machine
from .sysfs import Kind, Sysfs

# lspci prints names in place of the numbers that it knows.
CLASSES = {
    "SATA controller": 0x010601,
    "Serial Attached SCSI controller": 0x010700,
    "Non-Volatile memory controller": 0x010802,
    "Ethernet controller": 0x020000,
    "Infiniband controller": 0x020700,
    "VGA compatible controller": 0x030000,
    "3D controller": 0x030200,
    "RAM memory": 0x050000,
    "Memory controller": 0x058000,
    "Host bridge": 0x060000,
    "ISA bridge": 0x060100,
    "PCI bridge": 0x060400,
    "Bridge": 0x068000,
    "Communication controller": 0x078000,
    "Generic system peripheral [0807]": 0x080700,
    "System peripheral": 0x088000,
    "USB controller": 0x0C0330,
    "SMBus": 0x0C0500,
    "Serial bus controller": 0x0C8000,
    "Performance counters": 0x110100,
}
VENDORS = {
    "Broadcom / LSI": 0x1000,
    "Broadcom Inc.": 0x14E4,
    "Dell": 0x1028,
    "Intel": 0x8086,
    "Matrox": 0x102B,
    "Mellanox": 0x15B3,
    "Micron": 0x1344,
    "NVIDIA": 0x10DE,
    "PLDA": 0x1556,
    "PMC-Sierra": 0x11F8,
}
DEVICES = {
    "BCM5720": 0x165F,
    "ConnectX-6 Dx": 0x101D,
    "ConnectX-7": 0x1021,
    "G200eW3": 0x0536,
    "PCI Express Bridge": 0xBE00,
    "PEX890xx": 0xC030,
    "Sentinel Rock": 0x0B60,
    "Switch management endpoint": 0x00B2,
}
DRIVERS = {0x101D: "mlx5_core", 0x1021: "mlx5_core", 0x165F: "tg3", 0x22A3: "nvidia-nvswitch"}
GENERATIONS = {speed: generation for generation, speed in sysfs.GIGATRANSFERS.items()}


def from_lspci(path):
    """For a machine with two NUMA nodes and one PCI domain. Its CPU lists are invented."""
    machine = Machine(Path(path).stem, Sysfs(["0-55,112-167", "56-111,168-223"]))
    bridges_by_bus = {}
    for entry in re.split(r"\n(?=[0-9a-f]{2}:[0-9a-f]{2}\.\d )", Path(path).read_text("latin-1")):
        address = entry.split()[0]
        parent = bridges_by_bus.get(address[:2])
        device = add_function(machine, f"0000:{address}", _kind(entry), parent, **_details(entry))
        if bus := _find(r"Bus: primary=\w+, secondary=(\w+)", entry):
            bridges_by_bus[bus] = device
    _add_adapters(machine.sysfs.devices)
    add_nvlinks(machine)
    return machine


def _find(pattern, text, default=""):
    match = re.search(pattern, text)
    return match[1] if match else default


def _number(names, text):
    return next((number for name, number in names.items() if name in text), 0)


def _kind(entry):
    """A subsystem's device id is 0 where lspci gave a name, as that is only the chip's."""
    class_name, name = re.match(r"\S+ (.*?): (.*)", entry).groups()
    subsystem = _find(r"Subsystem: (.*)", entry)
    device, subsystem_device = (
        int(_find(r"Device ([0-9a-f]{4})", text, "0"), 16) for text in (name, subsystem)
    )
    device = device or _number(DEVICES, name)
    driver = "pcieport" if class_name == "PCI bridge" else DRIVERS.get(device, "")
    vendor, subsystem_vendor = _number(VENDORS, name), _number(VENDORS, subsystem)
    return Kind(CLASSES[class_name], vendor, device, driver, subsystem_vendor, subsystem_device)


def _details(entry):
    details = {"numa_node": int(_find(r"NUMA node: (\d+)", entry, "-1"))}
    for prefix, register in ("", "LnkSta"), ("max_", "LnkCap"):
        link = re.search(rf"{register}:.*Speed ([\d.]+)GT/s.*Width x(\d+)", entry)
        details[f"{prefix}generation"] = GENERATIONS[float(link[1])] if link else None
        details[f"{prefix}width"] = int(link[2]) if link else 0
    return details


def _add_adapters(devices):
    nics = [device for device in devices if device.kind.pci_class >> 16 == 0x02]
    for number, nic in enumerate(nic for nic in nics if nic.kind.vendor == MELLANOX):
        add = adapters.add_infiniband if nic.kind.pci_class == 0x020700 else adapters.add_roce
        gigabits = 400 if nic.kind.device == sysfs.CONNECTX7.device else 100
        # The functions of one card share a system image GUID.
        add(nic, f"mlx5_{number}", _net_name(nic), adapters.guid(_bus(nic)), gigabits)
    for nic in nics:
        if not nic.adapters:
            nic.add_net(_net_name(nic), 1000)


def _bus(device):
    return int(device.bus_id.split(":")[1], 16)


def _net_name(device):
    return f"enp{_bus(device)}s0f{device.bus_id[-1]}"
