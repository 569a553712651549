"""Simulated machines of random shape. A seed always gives the same one."""

import random
from itertools import count
from typing import NamedTuple

from . import adapters, cards, nvlink, sysfs
from .builders import FABRIC_STATES
from .machine import Machine
from .sysfs import Kind, Sysfs

# At this depth, even a chain of switches for each device fits in one domain's 256 buses.
MOST_NESTED_SWITCHES = 3

BROADCOM_GEN4 = Kind(0x060400, 0x1000, 0xC010, "pcieport", 0x1000, 0xA096)
BROADCOM_GEN5_PARENT = sysfs.BROADCOM_SWITCH._replace(subsystem_device=0x0072)
SWITCHES = [sysfs.PLX_SWITCH, sysfs.BROADCOM_SWITCH, BROADCOM_GEN4, BROADCOM_GEN5_PARENT]
# Under each of these, NCCL takes the other for a part of the same switch.
BROADCOM_CHILDREN = {BROADCOM_GEN4: BROADCOM_GEN4, BROADCOM_GEN5_PARENT: sysfs.BROADCOM_SWITCH}
NICS = {
    "infiniband": sysfs.CONNECTX7,
    "roce": sysfs.CONNECTX6_DX,
    "efa": sysfs.EFA,
    "ethernet": Kind(0x020000, 0x8086, 0x1592, "ice"),
}


class Model(NamedTuple):
    card: object
    generation: nvlink.Generation
    switch: Kind
    links_per_switch: list

    @property
    def links(self):
        return sum(self.links_per_switch)


MODELS = [
    Model(cards.v100, nvlink.NVLINK2, sysfs.NVSWITCH1, [1] * 6),
    Model(cards.a100_sxm, nvlink.NVLINK3, sysfs.NVSWITCH2, [2] * 6),
    Model(cards.h100, nvlink.NVLINK4, sysfs.NVSWITCH3, [4, 5, 5, 4]),
]


def random_machine(seed):
    """Has 1-16 GPUs of one model, indexed in bus order, 1-4 NUMA nodes and 0-8 adapters."""
    rng = random.Random(seed)
    machine = Machine(f"random-{seed}", Sysfs(_node_cpus(rng)))
    if rng.random() < 0.3:
        machine.use_amd_cpu()
    else:
        machine.cpu_model = rng.choice([79, 85, 106, 143, 207])
    model = rng.choice(MODELS)
    endpoints = ["gpu"] * rng.randint(1, 16) + rng.choices(list(NICS), k=rng.randint(0, 8))
    rng.shuffle(endpoints)
    _PciTree(rng, machine, model.card).add_root_complexes(endpoints)
    rng.choice([_no_nvlink, _bridged_pairs, _mesh, _switches])(rng, machine, model)
    return machine


def _node_cpus(rng):
    nodes, cores = rng.randint(1, 4), rng.choice([4, 12, 28])
    threads = rng.choice([[0], [0, nodes * cores]])
    return [
        ",".join(f"{first + thread}-{first + thread + cores - 1}" for thread in threads)
        if nodes > 1
        else f"0-{cores * len(threads) - 1}"
        for first in range(0, nodes * cores, cores)
    ]


class _PciTree:
    """Numbers buses depth first, as firmware does."""

    def __init__(self, rng, machine, card):
        self.rng = rng
        self.machine = machine
        self.card = card
        self.domain = rng.choice([0, 0, 0, 0x18])
        self.buses = count()
        self.nic_numbers = count()

    def add_root_complexes(self, endpoints):
        groups = self._split(endpoints, most=6)
        nodes = sorted(self.rng.choices(list(self.machine.sysfs.node_cpus), k=len(groups)))
        for numa_node, group in zip(nodes, groups, strict=True):
            for port, below in self._add_ports(group, sysfs.ROOT_PORT, None, numa_node, most=2):
                self._fill(port, below, depth=0)

    def _split(self, items, most):
        parts = self.rng.randint(1, min(most, len(items)))
        cuts = sorted(self.rng.sample(range(1, len(items)), parts - 1))
        return [items[a:b] for a, b in zip([0, *cuts], [*cuts, len(items)], strict=True)]

    def _bus_id(self, bus, slot=0):
        return f"{self.domain:04x}:{bus:02x}:{slot:02x}.0"

    def _add_ports(self, endpoints, kind, parent, numa_node, most):
        """Yields each new port with its share of the endpoints. A `most` of None gives one each."""
        bus = next(self.buses)
        groups = self._split(endpoints, most) if most else [[endpoint] for endpoint in endpoints]
        for slot, group in enumerate(groups):
            link = {"generation": self.rng.randint(3, 5), "width": self.rng.choice([4, 8, 16, 16])}
            bus_id = self._bus_id(bus, slot)
            yield self.machine.sysfs.add(bus_id, kind, parent, numa_node=numa_node, **link), group

    def _fill(self, port, endpoints, depth):
        bus_id = self._bus_id(next(self.buses))
        if len(endpoints) > 1 or (depth < MOST_NESTED_SWITCHES and self.rng.random() < 0.15):
            self._add_switch(bus_id, port, endpoints, depth + 1)
        elif endpoints == ["gpu"]:
            self._add_gpu(bus_id, port)
        else:
            self._add_nic(bus_id, port, endpoints[0])

    def _add_switch(self, bus_id, port, endpoints, depth):
        kind = self.rng.choice(SWITCHES)
        if port.kind in BROADCOM_CHILDREN and self.rng.random() < 0.7:
            kind = BROADCOM_CHILDREN[port.kind]
        upstream = self.machine.sysfs.add(bus_id, kind, port, width=port.width)
        most = 5 if depth < MOST_NESTED_SWITCHES else None
        for downstream, below in self._add_ports(endpoints, kind, upstream, port.numa_node, most):
            self._fill(downstream, below, depth)

    def _add_gpu(self, bus_id, port):
        """The link runs as fast as card and slot allow, so no GPU is degraded."""
        card = self.card()
        generation = min(port.generation, card["GpuMaxPcieLinkGeneration"])
        card["CurrPcieLinkGeneration"] = card["MaxPcieLinkGeneration"] = generation
        card["CurrPcieLinkWidth"] = card["MaxPcieLinkWidth"] = port.width
        self.machine.add_gpu(card, bus_id, port)

    def _add_nic(self, bus_id, port, kind):
        nic = self.machine.sysfs.add(bus_id, NICS[kind], port, width=port.width)
        n, gigabits = next(self.nic_numbers), self.rng.choice(list(adapters.RATES))
        if kind == "infiniband":
            adapters.add_infiniband(nic, f"mlx5_{n}", f"ib{n}", adapters.guid(n), gigabits)
        elif kind == "roce":
            adapters.add_roce(nic, f"mlx5_{n}", f"eth{n}", adapters.guid(n), gigabits)
        elif kind == "efa":
            adapters.add_efa(nic, f"efa_{n}")
        else:
            nic.add_net(f"eth{n}", self.rng.choice([10000, 25000, 100000]))


def _no_nvlink(rng, machine, model):
    nvlink.leave_unconnected(machine.gpus)


def _bridged_pairs(rng, machine, model):
    links = rng.choice([model.links // 3, model.links])
    pairs = {(index - 1, index): links for index in range(1, len(machine.gpus), 2)}
    nvlink.connect_directly(machine.gpus, model.generation, model.links, pairs)


def _mesh(rng, machine, model):
    spare = [model.links] * len(machine.gpus)
    candidates = [(a, b) for b in range(len(spare)) for a in range(b)]
    rng.shuffle(candidates)
    pairs = {}
    for a, b in candidates:
        pairs[a, b] = min(rng.randint(0, model.links // 3), spare[a], spare[b])
        spare[a] -= pairs[a, b]
        spare[b] -= pairs[a, b]
    nvlink.connect_directly(machine.gpus, model.generation, model.links, pairs)


def _switches(rng, machine, model):
    """Half of the time the switches are not on the PCI bus."""
    bus_ids = [nvlink.NO_ADDRESS] * len(model.links_per_switch)
    machine.hidden_nvswitches = True
    if rng.random() < 0.5:
        bus_ids = [f"0000:f0:{slot:02x}.0" for slot in range(len(bus_ids))]
        for bus_id in bus_ids:
            machine.sysfs.add(bus_id, model.switch, numa_node=0, generation=3, width=2)
    links_by_switch = list(zip(bus_ids, model.links_per_switch, strict=True))
    nvlink.connect_to_switches(machine.gpus, model.generation, links_by_switch)
    if model.generation == nvlink.NVLINK4:
        for gpu in range(len(machine.gpus)):
            machine.set_fabric(gpu, FABRIC_STATES["completed"])
