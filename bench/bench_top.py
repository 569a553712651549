"""Measures `gpuvet top` beside nvtop and nvitop. Usage: bench_top.py BUILD_FOLDER [SECONDS]"""

import contextlib
import os
import pty
import select
import shutil
import statistics
import subprocess
import sys
import termios
import time
from collections.abc import Iterator
from pathlib import Path

from bench import show
from bench_serve import cpu_ms


@contextlib.contextmanager
def in_terminal(command: list[str]) -> Iterator[tuple[int, int]]:
    """The pid, and our end of its terminal of 120 by 40."""
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (40, 120))
    environment = os.environ | {"TERM": "xterm-256color", "LANG": "C.UTF-8"}
    process = subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=environment)
    try:
        yield process.pid, ours
    finally:
        process.kill()
        process.wait()
        os.close(ours)
        os.close(theirs)


def drain(terminal: int, seconds: float) -> None:
    end = time.monotonic() + seconds
    while (left := end - time.monotonic()) > 0:
        if select.select([terminal], [], [], left)[0]:
            os.read(terminal, 1 << 16)


def cpu_of(command: list[str], seconds: float) -> float:
    with in_terminal(command) as (pid, terminal):
        drain(terminal, 2.5)
        before = cpu_ms(pid)
        drain(terminal, seconds)
        return (cpu_ms(pid) - before) / seconds


def first_frame_ms(command: list[str]) -> float:
    """Until a memory reading is on the screen."""
    time.sleep(0.2)
    start = time.perf_counter()
    with in_terminal(command) as (_, terminal):
        seen = b""
        while b"GiB" not in seen:
            seen += os.read(terminal, 1 << 16)
        return (time.perf_counter() - start) * 1000


def main() -> None:
    top = [str(Path(sys.argv[1], "gpuvet")), "top"]
    seconds = float(sys.argv[2]) if len(sys.argv) > 2 else 30  # One round of the checks.
    first = statistics.median(first_frame_ms(top) for _ in range(11))
    print(f"First frame: {first:.1f} ms (limit 50)")
    ours = cpu_of(top, seconds)
    print(f"gpuvet top: {ours:.2f} ms/s")
    for peer in ["nvtop", "--delay", "10"], ["nvitop", "--monitor", "--interval", "1"]:
        if shutil.which(peer[0]):
            theirs = cpu_of(peer, seconds)
            show("CPU", ours, peer[0], theirs, "ms/s", f"{ours / theirs:.2f}x")


if __name__ == "__main__":
    main()
