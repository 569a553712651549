"""Small simulated machines, each wired in a way that trips up topology discovery."""

import uuid

from . import adapters, cards, nvlink, sysfs
from .builders import FABRIC_STATES, PASS_THROUGH, hgx_b300
from .machine import Machine
from .sysfs import Kind, Sysfs
from .tree import UNREADABLE, Link

VMBUS = "sys/devices/LNXSYSTM:00/LNXSYBUS:00/ACPI0004:00/VMBUS:00"
LOOPBACK = 772

AMD_ROOT_PORT = Kind(0x060400, 0x1022, 0x1483, "pcieport")
POWER9_ROOT_PORT = Kind(0x060400, 0x1014, 0x04C1)
QEMU_ROOT_PORT = Kind(0x060400, 0x1B36, 0x000C, "pcieport")
QEMU_UPSTREAM = Kind(0x060400, 0x104C, 0x8232, "pcieport")
QEMU_DOWNSTREAM = Kind(0x060400, 0x104C, 0x8233, "pcieport")
WSL_ADAPTER = Kind(0x030200, 0x1414, 0x008E, "dxgkrnl")
CONNECTX6 = Kind(0x020700, 0x15B3, 0x101B, "mlx5_core", 0x15B3, 0x0007)
CONNECTX_VF = Kind(0x020000, 0x15B3, 0x101E, "mlx5_core", 0x15B3, 0x0016)
CASSINI = Kind(0x020000, 0x17DB, 0x0501, "cxi_core")
INTEL_X710 = Kind(0x020000, 0x8086, 0x1572, "i40e")


def _vmbus_folder(name):
    return f"{VMBUS}/{uuid.uuid5(uuid.NAMESPACE_URL, name)}"


def _add_synthetic_nic(machine, speed):
    """Hyper-V's own adapter has a `device` link, but not to a PCI function."""
    machine.sysfs.add_other(_vmbus_folder("eth0")).add_net("eth0", speed)


def azure_hyperv():
    """Simulated: 2 A100 and a NIC, each alone in a PCI domain under VMBUS. One has 32 bits."""
    machine = Machine("azure-hyperv", Sysfs(["0-23", "24-47"]))
    machine.virtual = True
    machine.use_amd_cpu()
    for numa_node, bus_id in enumerate(["0001:00:00.0", "3f8cfdd:00:00.0"]):
        card = cards.a100_pcie() | {"VirtualizationMode": PASS_THROUGH}
        machine.add_gpu(card, bus_id, numa_node=numa_node, root_folder=_vmbus_folder(bus_id))
    nvlink.connect_directly(machine.gpus, nvlink.NVLINK3, 12, {})
    kind, folder = CONNECTX6._replace(device=0x101C), _vmbus_folder("mlx5_ib0")
    nic = machine.sysfs.add("0101:00:00.0", kind, numa_node=0, generation=4, root_folder=folder)
    adapters.add_infiniband(nic, "mlx5_ib0", "ib0", adapters.guid(0), 200)
    _add_synthetic_nic(machine, 40000)
    return machine


def wsl():
    """Simulated: WSL 2, where only NVML knows of the GPU and sysfs shows Microsoft's stand-in."""
    machine = Machine("wsl", Sysfs(["0-15"]))
    machine.virtual = True
    gpu = machine.add_gpu(cards.rtx4080(), "0000:01:00.0")
    machine.sysfs.devices.remove(gpu.device)
    gpu["MinorNumber"] = None
    folder = _vmbus_folder("dxg")
    machine.sysfs.add("7a3c:00:00.0", WSL_ADAPTER, generation=None, root_folder=folder)
    _add_synthetic_nic(machine, 10000)
    absent = ["proc/driver/nvidia", "sys/module/nvidia", "dev/nvidiactl", "dev/nvidia0"]
    machine.files |= dict.fromkeys(absent) | {
        "dev/dxg": "",
        "proc/sys/kernel/osrelease": "5.15.167.4-microsoft-standard-WSL2\n",
    }
    return machine


def kvm_flat():
    """Simulated: 4 H100 in a guest that sees neither their real PCI tree nor their NVSwitches."""
    machine = Machine("kvm-flat", Sysfs(["0-31"]))
    machine.virtual = True

    def add_port(bus_id, kind, parent=None):
        return machine.sysfs.add(bus_id, kind, parent, generation=1, width=1, mirrors_gpu=False)

    for slot, bus in (2, 0x01), (3, 0x05):
        root_port = add_port(f"0000:00:{slot:02x}.0", QEMU_ROOT_PORT)
        upstream = add_port(f"0000:{bus:02x}:00.0", QEMU_UPSTREAM, root_port)
        for n in (0, 1):
            port = add_port(f"0000:{bus + 1:02x}:{n:02x}.0", QEMU_DOWNSTREAM, upstream)
            card = cards.h100() | {"VirtualizationMode": PASS_THROUGH}
            machine.add_gpu(card, f"0000:{bus + 2 + n:02x}:00.0", port)
    for index, gpu in enumerate(machine.gpus):
        hidden = [nvlink.Peer(nvlink.UNKNOWN, f"0000:{0xC1 + n % 4:x}:00.0", n) for n in range(18)]
        nvlink.connect(gpu, nvlink.NVLINK4, hidden)
        machine.set_fabric(index, FABRIC_STATES["completed"])
    nic = machine.sysfs.add("0000:00:05.0", sysfs.VIRTIO_NET, generation=None)
    nic.add_net("eth0", speed=-1, below="virtio0")
    return machine


def _power9_numa():
    nodes = {0: "0-63", 8: "64-127"} | dict.fromkeys(range(252, 256), "")

    def distance(a, b):
        return 10 if a == b else 40 if nodes[a] and nodes[b] else 80

    return Sysfs(nodes, [[distance(a, b) for b in nodes] for a in nodes])


def power9():
    """Simulated: 4 V100, each with 3 NVLinks to a peer and 3 to the CPU, and a node of memory."""
    machine = Machine("power9", _power9_numa())
    machine.use_power_cpu("POWER9")
    for domain, numa_node in ("0004", 0), ("0035", 8):
        root_port = machine.sysfs.add(
            f"{domain}:00:00.0", POWER9_ROOT_PORT, numa_node=numa_node, generation=3
        )
        for n, port in enumerate(machine.sysfs.add_switch(root_port, 1, 2, sysfs.PLX_SWITCH)):
            machine.add_gpu(cards.v100(), f"{domain}:{3 + n:02x}:00.0", port)
    nvlink.connect_as_on_power(machine, nvlink.NVLINK2, 3)
    for index, gpu in enumerate(machine.gpus):
        status = f"Node:      {255 - index}\nStatus:    online\n"
        machine.files[f"proc/driver/nvidia/gpus/{gpu.bus_id}/numa_status"] = status
    return machine


def amd_pcie():
    """Simulated: 4 A10G on two EPYC sockets of two nodes each. GPUs 0 and 1 share a root complex.

    GPU 2 is on the first socket's other node, GPU 3 on the second socket, and node 2 has none.
    """
    nodes = range(4)
    distances = [[10 if a == b else 12 if a // 2 == b // 2 else 32 for b in nodes] for a in nodes]
    node_cpus = ["0-15,64-79", "16-31,80-95", "32-47,96-111", "48-63,112-127"]
    machine = Machine("amd-pcie", Sysfs(node_cpus, distances))
    machine.use_amd_cpu()
    slots = ("00:01.1", 0x01, 0), ("00:03.1", 0x02, 0), ("40:01.1", 0x41, 1), ("c0:01.1", 0xC1, 3)
    for address, bus, numa_node in slots:
        port = machine.sysfs.add(
            f"0000:{address}", AMD_ROOT_PORT, numa_node=numa_node, generation=4
        )
        machine.add_gpu(cards.a10g(), f"0000:{bus:02x}:00.0", port)
    nvlink.leave_unconnected(machine.gpus)
    return machine


def h100_pcie_pair():
    """Simulated: 2 bridged H100 cards, which by design use 12 of their 18 links."""
    machine = Machine("h100-pcie", Sysfs(["0-31"]))
    identity = {"Name": "NVIDIA H100 PCIe", "PciInfo": [None, 0x233110DE, 0x162610DE, 0x0302]}
    for bus in 0x17, 0x65:
        port = _root_port(machine.sysfs, bus - 1)
        machine.add_gpu(cards.h100() | identity, f"0000:{bus:02x}:00.0", port)
    for gpu, other in zip(machine.gpus, reversed(machine.gpus), strict=True):
        peers = [nvlink.Peer(nvlink.GPU, other.bus_id, n) if n % 6 < 4 else None for n in range(18)]
        nvlink.connect(gpu, nvlink.NVLINK4, peers)
    return machine


def hgx_with_switch_management():
    """Simulated: an HGX B300 with the ConnectX-7 that manages its NVSwitches, mlx5_8 to 11."""
    machine = hgx_b300()
    _add_switch_management(machine.sysfs, 0x51, first=8)
    return machine


def every_nic():
    """Simulated: an H100 on each of two sockets, and every kind of network adapter."""
    machine = Machine("every-nic", Sysfs(["0-15", "16-31"]))
    tree = machine.sysfs
    near_first = tree.add_switch(_root_port(tree, 0x10), 0x11, 2)
    near_second = tree.add_switch(_root_port(tree, 0x90), 0x91, 2)
    machine.add_gpu(cards.h100(), "0000:13:00.0", near_first[0])
    machine.add_gpu(cards.h100(), "0000:93:00.0", near_second[0])
    _add_dual_port(tree, 0x14, near_first[1])
    _add_roce_with_virtual_function(tree, 0x94, near_second[1])
    _add_socket_direct(tree, 0x21, 0xA1)
    adapters.add_efa(_add_card(tree, 0x31, sysfs.EFA, width=8)[0], "rdmap49s0")
    adapters.add_slingshot(_add_card(tree, 0xB1, CASSINI)[0], 0)
    plugged, unplugged = _add_card(tree, 0x41, INTEL_X710, functions=2, generation=3, width=8)
    plugged.add_net("eno1", 10000)
    adapters.add_unplugged(unplugged, "eno2")
    _add_switch_management(tree, 0x51)
    _add_software_devices(tree.virtual)
    return machine


def _root_port(tree, bus, **link):
    return tree.add(f"0000:{bus:02x}:01.0", sysfs.ROOT_PORT, numa_node=bus // 0x80, **link)


def _add_card(tree, bus, kind, port=None, functions=1, generation=4, width=16):
    """Returns its functions. Without a `port` it gets a root complex of its own."""
    port = port or _root_port(tree, bus - 1)
    port.max_generation, port.max_width = port.generation, port.width
    port.generation, port.width = generation, width
    return [tree.add(f"0000:{bus:02x}:00.{n}", kind, port, width=width) for n in range(functions)]


def _add_dual_port(tree, bus, port):
    """Two cables, though both functions give the same system image GUID and call their port 1."""
    for n, function in enumerate(_add_card(tree, bus, CONNECTX6, port, functions=2)):
        adapters.add_infiniband(function, f"mlx5_{n}", f"ib{n}", adapters.guid(0), 200)


def _add_socket_direct(tree, *buses):
    """One cable, reached from each socket over half of the lanes."""
    for n, bus in enumerate(buses, 2):
        (half,) = _add_card(tree, bus, CONNECTX6, width=8)
        adapters.add_infiniband(half, f"mlx5_{n}", f"ib{n}", adapters.guid(1), 200)


def _add_roce_with_virtual_function(tree, bus, port):
    (physical,) = _add_card(tree, bus, sysfs.CONNECTX6_DX, port)
    adapters.add_roce(physical, "mlx5_4", "ens4np0", adapters.guid(2), 100)
    # A virtual function has the card's link capabilities, but no link status of its own.
    link = {"generation": 0, "width": 0, "max_generation": 4, "max_width": 16}
    virtual = tree.add(f"0000:{bus:02x}:00.2", CONNECTX_VF, port, **link)
    adapters.add_roce(virtual, "mlx5_5", "ens4v0", adapters.guid(2), 100)
    physical.extra_files |= {"sriov_numvfs": 1, "virtfn0": Link(f"../{virtual.bus_id}")}
    virtual.extra_files["physfn"] = Link(f"../{physical.bus_id}")


def _add_switch_management(tree, bus, first=6):
    """The ConnectX-7 through which an HGX B200 manages its NVSwitches; it leads to no network.

    Only its vital product data says so, and not on every function.
    """
    functions = _add_card(tree, bus, sysfs.CONNECTX7, functions=4, generation=3, width=2)
    for n, function in enumerate(functions):
        function.add_infiniband(f"mlx5_{first + n}", adapters.guid(3), adapters.RATES[100])
        marker = {"VA": "MLX:MN=MLNX:SMDL=SW_MNG"} if n < 2 else {}
        function.extra_files["vpd"] = adapters.vital_product_data("Simulated ConnectX-7", **marker)


def _add_software_devices(virtual):
    virtual.add_net("lo", UNREADABLE).update(operstate="unknown", type=LOOPBACK)
    virtual.add_net("docker0", 10000)["bridge/stp_state"] = 0
    virtual.add_net("veth1a2b3c4", 10000)["master"] = Link("../docker0")
    virtual.add_net("bond0", 10000)["bonding/slaves"] = "eno1 eno2"
    soft_roce = virtual.add_infiniband("rxe0", adapters.guid(4), "10 Gb/sec (1X QDR)", "Ethernet")
    soft_roce.update(fw_ver=None, parent="bond0")
