"""Measures `gpuvet serve` beside nvitop-exporter. Usage: bench_serve.py BUILD_FOLDER [SECONDS]"""

import contextlib
import re
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from bench import TEN_FIELDS, family, memory_of, race, show, show_faster

# What nvitop-exporter reads from each GPU. It also exports the host's CPUs, disks and network.
SAME_FIELDS = (
    "utilization.gpu,utilization.memory,utilization.encoder,utilization.decoder,memory.*,"
    "clocks.current.*,power.draw,enforced.power.limit,temperature.gpu,fan.speed,"
    "activity.pcie_*,nvlink.*_bytes,process.count,tenant.used_memory"
)
OUR_PORT, THEIR_PORT = 19400, 19401


def scrape_for(port: int, seconds: float, headers: str = "") -> float:
    """Scrapes a second, one after another. A connection is kept if the server keeps it."""
    request = f"GET /metrics HTTP/1.1\r\nHost: localhost\r\n{headers}\r\n".encode()
    client = None
    count, began = 0, time.perf_counter()
    while time.perf_counter() - began < seconds:
        client = client or socket.create_connection(("127.0.0.1", port))
        client.sendall(request)
        answer = client.recv(1 << 20)
        while b"\r\n\r\n" not in answer:
            answer += client.recv(1 << 20)
        head, _, body = answer.partition(b"\r\n\r\n")
        size = re.search(rb"Content-Length: (\d+)", head)
        while (not size or len(body) < int(size[1])) and (more := client.recv(1 << 20)):
            body += more
        if head.split()[1] != b"200" or not body:
            sys.exit(f"a scrape of port {port} failed")
        if head.startswith(b"HTTP/1.0") or b"Connection: close" in head:
            client.close()
            client = None
        count += 1
    return count / (time.perf_counter() - began)


def cpu_ms(pid: int) -> float:
    """Of a process and its children, with their threads that have ended."""
    return sum(time.clock_gettime(~member << 3 | 2) for member in family(pid)) * 1000


@contextlib.contextmanager
def running(command: list[str]) -> Iterator[int]:
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        time.sleep(3)
        if process.poll() is not None:
            sys.exit(f"{command[0]} did not start")
        try:
            yield process.pid
        finally:
            process.terminate()


def cost_of(command: list[str], port: int, seconds: float) -> list[float]:
    """Each runs alone, so that no page or driver reading is shared with the other."""
    with running(command) as pid:
        before = cpu_ms(pid)
        time.sleep(seconds)
        cpu = (cpu_ms(pid) - before) / seconds
        kinds = ["", "Connection: close\r\n", "Accept-Encoding: gzip\r\n"]
        rates = [scrape_for(port, 1, headers) for headers in kinds]
        return [cpu, memory_of(pid)["Pss"], *rates]


def main() -> None:
    gpuvet = str(Path(sys.argv[1], "gpuvet"))
    seconds = float(sys.argv[2]) if len(sys.argv) > 2 else 20
    smi, peer = shutil.which("nvidia-smi"), shutil.which("nvitop-exporter")
    if not smi or not peer:
        sys.exit("The benchmark needs an NVIDIA GPU, nvidia-smi and nvitop-exporter.")
    serve = [gpuvet, "serve", "--listen", str(OUR_PORT)]
    with running(serve):
        pairs = {
            "smi": (["smi", *TEN_FIELDS], TEN_FIELDS, 12),
            "list": (["list"], ["-L"], 10),
            "check": (["check"], ["-q"], 4),
            "(no command)": ([], [], 3.5),
        }
        for name, (our_words, their_words, target) in pairs.items():
            ours, theirs = race([[gpuvet, *our_words], [smi, *their_words]], 100)
            show_faster(f"{name}, served", ours, "nvidia-smi", theirs, target)

    peers = cost_of([peer, "--port", str(THEIR_PORT), "--interval", "1"], THEIR_PORT, seconds)
    for name, words in ("same", ["--fields", SAME_FIELDS]), ("default", []):
        own = cost_of([*serve, "--interval", "1", *words], OUR_PORT, seconds)
        rows = ["CPU", "PSS", "scrapes", "reconnecting", "gzip"], ["ms/s", "MiB", "/s", "/s", "/s"]
        for what, unit, ours, theirs in zip(*rows, own, peers, strict=True):
            show(f"{what}, {name}", ours, "nvitop-exporter", theirs, unit, f"{ours / theirs:.2f}x")


if __name__ == "__main__":
    main()
