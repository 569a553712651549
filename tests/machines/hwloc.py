"""Machines from hwloc's XML. The PCI tree and NUMA nodes are real; the rest is simulated."""

import math
import re
from pathlib import Path
from xml.etree import ElementTree

from . import adapters, cpus, sysfs
from .captured_devices import A100, H100, add_function, add_nvlinks
from .machine import Machine
from .sysfs import Kind, Sysfs
from .tree import UNREADABLE

AMAZON = 0x1D0F
DRIVERS = {0xEC20: "ena", 0xEFA0: "efa", 0xEFA1: "efa", 0x1AC2: "nvidia-nvswitch"}
PCI_BRIDGE = 0x0604
# The numbers for a net and an RDMA device changed with version 3 of the format.
NET_TYPES, RDMA_TYPES = {"2", "16"}, {"3", "48"}


def from_hwloc(path):
    root = ElementTree.parse(path).getroot()
    top = root.find("object")
    machine = Machine(Path(path).name.split(".")[0], Sysfs(_node_cpus(top), _distances(root)))
    _add_children(machine, top, parent=None, numa_node=-1)
    machine.virtual = any(device.kind.vendor == AMAZON for device in machine.sysfs.devices)
    _set_cpu(machine, {info.get("name"): info.get("value") for info in root.iter("info")})
    add_nvlinks(machine)
    return machine


def _node_cpus(top):
    """Brings second threads back online where they were off, as they are on by default."""
    online, present = (len(cpus.parse_mask(top.get(key))) for key in ("cpuset", "complete_cpuset"))
    offsets = (0, online) if present == 2 * online else (0,)
    return {
        int(node.get("os_index")): cpus.format_list(
            cpu + offset for cpu in cpus.parse_mask(node.get("cpuset")) for offset in offsets
        )
        for node in top.iterfind(".//object[@type='NUMANode']")
    }


def _distances(root):
    matrix = root.find("distances2[@type='NUMANode']")
    if matrix is None:
        return None
    size = int(matrix.get("nbobjs"))
    values = [int(word) for part in matrix.iter("u64values") for word in part.text.split()]
    return [values[first : first + size] for first in range(0, len(values), size)]


def _set_cpu(machine, infos):
    """The AWS captures name no CPU, so the GPU stands for the instance type."""
    gpu_model = machine.gpus[0].device.kind.device
    if infos.get("Architecture") == "ppc64le":
        machine.use_power_cpu(infos["CPUModel"].split(",")[0])
    elif "CPUModelNumber" in infos:
        machine.cpu_model, machine.cpu_name = int(infos["CPUModelNumber"]), infos["CPUModel"]
    elif gpu_model == A100:
        machine.cpu_model = 85
    else:
        machine.use_amd_cpu(*((25, 1) if gpu_model == H100 else (23, 49)))


def _add_children(machine, element, parent, numa_node):
    """hwloc lists PCI devices in bus order. A host bridge has no address, and is only a folder."""
    if "nodeset" in element.attrib:
        nodes = cpus.parse_mask(element.get("nodeset"))
        numa_node = min(nodes) if len(nodes) == 1 else -1
    if bus_id := element.get("pci_busid"):
        link = _link(float(element.get("pci_link_speed", 0)))
        parent = add_function(machine, bus_id, _kind(element), parent, numa_node=numa_node, **link)
    elif element.get("type") == "OSDev" and parent:
        _add_adapter(parent, element.get("name"), element.get("osdev_type"))
    for child in element.iterfind("object"):
        _add_children(machine, child, parent, numa_node)


def _kind(element):
    numbers = re.findall(r"\b[0-9a-f]{4}\b", element.get("pci_type"))
    pci_class, vendor, device, *subsystem = (int(number, 16) for number in numbers)
    if not vendor and element.get("subtype") == "NVSwitch":  # The DGX-2 has one without ids.
        return sysfs.NVSWITCH1
    driver = "pcieport" if pci_class == PCI_BRIDGE else DRIVERS.get(device, "")
    return Kind(pci_class << 8, vendor, device, driver, *subsystem)


def _link(gigabytes_per_second):
    """hwloc keeps only the product of speed and width. This takes the widest link that fits."""
    for width in (16, 8, 4, 2, 1):
        for generation, gigatransfers in sysfs.GIGATRANSFERS.items():
            payload = 8 / 10 if generation < 3 else 128 / 130
            rate = gigatransfers * payload * width / 8
            if math.isclose(rate, gigabytes_per_second, rel_tol=0.001):
                return {"generation": generation, "width": width}
    return {"generation": None, "width": 0}


def _add_adapter(device, name, os_type):
    if os_type in RDMA_TYPES and device.kind.driver == "efa":
        adapters.add_efa(device, name)
    elif os_type in RDMA_TYPES:
        device.add_infiniband(name, adapters.guid(int(re.sub(r"\W", "", device.bus_id), 16)))
    elif os_type in NET_TYPES:
        # hwloc records no speeds, and the driver of Amazon's adapter gives none.
        speed = UNREADABLE if device.kind.driver == "ena" else 10000
        device.add_net(name, speed, infiniband=name.startswith("ib"))
