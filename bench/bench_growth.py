"""Measures how time grows with made-up inputs, under a cap of 1 GiB. Usage: ... BUILD_FOLDER"""

import json
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

Node = dict[str, Any]
PATIENCE = 5  # Seconds.
ON_A_FILE = [
    "", "check --since @", "list", "ps", "nvlink", "query -o *", "topo tree", "topo summary",
    "topo export --format svg", "place -n 1 --allow-busy", "top --frame 120x50",
    "snapshot --anonymize", "diff @ @", "fleet @",
]  # fmt: skip


def bus_id(number: int) -> str:
    return f"{0x100 + number // 256:04x}:{number % 256:02x}:00.0"


def add_processes(node: Node, count: int) -> None:
    process = {"process.used_memory": 2**20, "process.name": "python3", "process.type": "compute"}
    node["gpus"][0]["processes"] = [{"process.pid": 100 + n} | process for n in range(count)]


def add_events(node: Node, count: int) -> None:
    xid = {"event.kind": "xid", "event.code": 119, "event.action": "reset"}
    node["events"] = [{"event.id": n, "event.bus_id": bus_id(n)} | xid for n in range(count)]


def add_cards(node: Node, count: int) -> None:
    node["cards"] = [
        {"card.id": n, "card.bus_id": bus_id(n), "card.driver": "", "card.device": n}
        for n in range(count)
    ]


def add_hop(node: Node, like: int) -> int:
    number = len(node["hops"])
    node["hops"].append(node["hops"][like] | {"hop.id": number, "hop.bus_id": bus_id(number)})
    return number


def add_ports(node: Node, count: int) -> None:
    first = node["ports"][0]
    for n in range(len(node["ports"]), count):
        own = {"port.id": n, "port.name": f"mlx5_{n}", "port.guid": hex(n)}
        node["ports"].append(first | own | {"port.hop": add_hop(node, first["port.hop"])})


def add_gpus(node: Node, count: int) -> None:
    first = node["gpus"][0] | {"nvlinks": node["gpus"][0]["nvlinks"][:1]}
    for n in range(len(node["gpus"]), count):
        hop = add_hop(node, first["pci.hop"])
        own = {"index": n, "uuid": f"GPU-{n:08x}", "pci.hop": hop, "pci.bus_id": bus_id(hop)}
        node["gpus"].append(first | own)


def add_links(node: Node, count: int) -> None:
    gpu = node["gpus"][0]
    gpu["nvlinks"] = [gpu["nvlinks"][0] | {"nvlink.link": n} for n in range(count)]


# With many more than a real node has, ten times that, and the most that a snapshot may hold.
GROWERS: list[tuple[Callable[[Node, int], None], list[int]]] = [
    (add_processes, [700, 7000, 65_000]),
    (add_events, [100, 1000, 4096]),
    (add_cards, [100, 1000, 4096]),
    (add_ports, [40, 400, 4000]),
    (add_gpus, [40, 400, 4000]),
    (add_links, [72, 720, 4096]),
]


def cap_memory() -> None:
    resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))


def measure(gpuvet: str, words: str, file: Path) -> str:
    line = [gpuvet, *(str(file) if word == "@" else word for word in words.split())]
    line += [] if line[1:2] in (["diff"], ["fleet"]) else ["--from", str(file)]
    began = time.perf_counter()
    try:
        done = subprocess.run(
            line, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, preexec_fn=cap_memory,
            timeout=PATIENCE, check=False,
        )  # fmt: skip
    except subprocess.TimeoutExpired:
        return f"over {PATIENCE} s"
    mark = " (refused)" if done.returncode == 2 else " (no memory)" * (b"out of mem" in done.stderr)
    return (
        f"{(time.perf_counter() - began) * 1000:.0f} ms{mark}" if done.returncode >= 0 else "died"
    )


def main() -> None:
    gpuvet = str(Path(sys.argv[1]) / "gpuvet")
    demo = subprocess.check_output([gpuvet, "snapshot", "--demo"])
    with tempfile.TemporaryDirectory() as folder:
        for grow, counts in GROWERS:
            files = [Path(folder, f"{count}.json") for count in counts]
            for count, file in zip(counts, files, strict=True):
                snapshot = json.loads(demo)
                grow(snapshot["node"], count)
                file.write_text(json.dumps(snapshot))
            print(f"{grow.__name__.removeprefix('add_'):<28}", *(f"{n:<20}" for n in counts))
            for words in ON_A_FILE:
                print(f"  {words:<26}", *(f"{measure(gpuvet, words, f):<20}" for f in files))


if __name__ == "__main__":
    main()
