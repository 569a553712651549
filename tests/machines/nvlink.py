"""The raw answers for a GPU's NVLinks."""

from typing import NamedTuple

from .cards import INVALID_ARGUMENT, fields
from .machine import nvml_bus_id
from .sysfs import POWER_NPU

GPU, POWER_CPU, SWITCH, UNKNOWN = 0, 1, 2, 0xFF
P2P_OVER_NVLINK, P2P_NOT_SUPPORTED = 2, 5
NO_ADDRESS = "FFFFFFFF:FF:FF.0"
PERFECT_BER = 0xFFF  # 15e-255


class Generation(NamedTuple):
    version: int  # NVML's enum, not the number in the name.
    megabytes_per_second: int
    counter_fields: tuple = ()
    counter_calls: tuple = ()
    ber_fields: tuple = ()


NVLINK1 = Generation(1, 20000, (), (0, 1, 2, 3))
NVLINK2 = Generation(2, 25781, (138, 139), (0, 1, 2, 3))
NVLINK3 = Generation(5, 25000, (138, 139), (0, 1, 2, 3, 4))
NVLINK4 = Generation(6, 26562, (138, 139, 161, 162, 163), (0, 1, 2, 4))
NVLINK5 = Generation(
    7, 53125, (138, 139, *range(201, 205), *range(206, 216), 219, 221), (), (220, 222)
)
NVLINK6 = NVLINK5._replace(version=8)


class Peer(NamedTuple):
    kind: int
    bus_id: str
    link: int


def connect(gpu, generation, peers):
    """Gives the GPU a link for each peer. None is a link that is down."""
    calls = ["NvLinkState", "NvLinkVersion", "NvLinkRemoteDeviceType", "NvLinkRemotePciInfo"]
    # Past the last link these refuse the index, but the capability call still says yes.
    gpu |= {call: {"error": INVALID_ARGUMENT} for call in calls} | {"NvLinkCapability": 1}
    gpu |= fields([165], {"error": INVALID_ARGUMENT}) | {"field/91": len(peers)}
    if any(peers):
        gpu["field/90"] = generation.megabytes_per_second
    for link, peer in enumerate(peers):
        gpu[f"NvLinkState/{link}"] = gpu[f"field/165/{link}"] = int(peer is not None)
        gpu[f"NvLinkVersion/{link}"] = generation.version if peer else 0
        if peer:
            gpu |= _working_link(link, generation, peer)


def _working_link(link, generation, peer):
    return {
        f"NvLinkRemoteDeviceType/{link}": peer.kind,
        f"NvLinkRemotePciInfo/{link}": [nvml_bus_id(peer.bus_id)],
        f"field/146/{link}": peer.link,
        f"field/164/{link}": generation.megabytes_per_second,
        **{f"field/{number}/{link}": 0 for number in generation.counter_fields},
        **{f"field/{number}/{link}": PERFECT_BER for number in generation.ber_fields},
        **{f"NvLinkErrorCounter/{link}/{counter}": 0 for counter in generation.counter_calls},
    }


def connect_to_switches(gpus, generation, links_by_switch):
    """`links_by_switch` holds pairs: a switch's bus id, and how many links each GPU has to it."""
    for index, gpu in enumerate(gpus):
        peers = [
            Peer(SWITCH, bus_id, index * count + port)
            for bus_id, count in links_by_switch
            for port in range(count)
        ]
        connect(gpu, generation, peers)


def connect_directly(gpus, generation, link_count, links_by_pair, other_peers=None):
    """`links_by_pair` maps two GPU indices to the links between them. Spare links are down.

    `other_peers` holds, for each GPU, the peers that its first links lead to.
    """
    peers = [list(own) for own in other_peers or [()] * len(gpus)]
    for (a, b), count in links_by_pair.items():
        for _ in range(count):
            link_a, link_b = len(peers[a]), len(peers[b])
            peers[a].append(Peer(GPU, gpus[b].bus_id, link_b))
            peers[b].append(Peer(GPU, gpus[a].bus_id, link_a))
    for gpu, own in zip(gpus, peers, strict=True):
        connect(gpu, generation, own + [None] * (link_count - len(own)))
        for index, other in enumerate(gpus):
            if all(peer.bus_id != other.bus_id for peer in own):
                gpu[f"P2PStatus/{index}/{P2P_OVER_NVLINK}"] = P2P_NOT_SUPPORTED


def leave_unconnected(gpus):
    """For cards that have no NVLink at all."""
    for gpu in gpus:
        for index in range(len(gpus)):
            gpu[f"P2PStatus/{index}/{P2P_OVER_NVLINK}"] = P2P_NOT_SUPPORTED


def connect_as_on_power(machine, generation, count):
    """Each socket has two GPUs, with `count` links to each other and as many to the CPU.

    The firmware shows the CPU's end of each link as a PCI function, in a domain for each socket.
    """
    cpu_ends = []
    for index, gpu in enumerate(machine.gpus):
        socket, slot = divmod(index, 2)
        bus_ids = [f"{6 + socket:04x}:00:{slot:02x}.{link}" for link in range(count)]
        for bus_id in bus_ids:
            machine.sysfs.add(bus_id, POWER_NPU, numa_node=gpu.device.numa_node, generation=None)
        cpu_ends.append([Peer(POWER_CPU, bus_id, link) for link, bus_id in enumerate(bus_ids)])
    pairs = {(index, index + 1): count for index in range(0, len(machine.gpus), 2)}
    connect_directly(machine.gpus, generation, 2 * count, pairs, cpu_ends)
