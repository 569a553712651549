"""Times each command through each interface. Usage: bench_all.py BUILD_FOLDER [MACHINE...]"""

import os
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from bench import race
from bench_serve import OUR_PORT, cpu_ms, running, scrape_for

PROJECT = Path(__file__).parents[1]
READINGS = "index,name,utilization.gpu,memory.used,temperature.gpu,power.draw"

# The command, the fields that C asks for, and the same in Python.
JOBS = [
    ("list", "name,uuid", "node.read(fields).gpus"),
    ("query", READINGS, "node.read(fields).gpus"),
    ("ps", "process.pid,process.user,process.command", "node.read(fields).gpus"),
    (
        "nvlink",
        "nvlink.state,nvlink.speed,nvlink.remote.*,nvlink.errors.*",
        "node.read(fields).gpus",
    ),
    ("fabric", "fabric.*", "node.read(fields).gpus"),
    ("topo", "", "node.paths()"),
    ("check", "checks", "node.check()"),
    ("place", "", "node.place()"),
    ("snapshot", "*", "node.read().to_json()"),
]
ONLY_COMMANDS = [
    "", f"smi --query-gpu={READINGS} --format=csv", "labels", "top --frame 120x50", "run true",
]  # fmt: skip
IN_PYTHON = """
import sys, time, timeit
began = time.perf_counter()
import gpuvet
fields, node = sys.argv[1], gpuvet.Node(*sys.argv[2:])
def job(): {}
job()
print((time.perf_counter() - began) * 1000, timeit.timeit(job, number=20) * 50)
"""


def first_and_later(command: list[str]) -> list[float]:
    runs = [map(float, subprocess.check_output(command).split()) for _ in range(3)]
    return [statistics.median(column) for column in zip(*runs, strict=True)]


def show_row(name: str, times: list[float]) -> None:
    print(f"  {name.split()[0] if name else '(none)':<12}", *(f"{each:9.2f}" for each in times))


def measure(build: Path, options: list[str]) -> None:
    """`options` are those that choose a simulated machine."""
    gpuvet, paths = [str(build / "gpuvet"), *options], options[:0:-2]
    print(f"  {'ms':<12}", *(f"{n:>9}" for n in ["command", "C", "again", "Python", "again"]))
    for name, fields, python in JOBS:
        in_c = first_and_later([str(build / "bench/jobs"), name, fields, *paths])
        in_python = first_and_later(
            [sys.executable, "-c", IN_PYTHON.format(python), fields, *paths]
        )
        show_row(name, [*race([[*gpuvet, name]], 11), *in_c, *in_python])
    for words in ONLY_COMMANDS:
        show_row(words, race([[*gpuvet, *words.split()]], 11))
    with tempfile.NamedTemporaryFile() as saved:
        subprocess.run([*gpuvet, "snapshot", saved.name], check=True)
        show_row("diff", race([[gpuvet[0], "diff", saved.name, saved.name]], 11))
        show_row("fleet", race([[gpuvet[0], "fleet", saved.name]], 11))
    with running([*gpuvet, "serve", "--listen", str(OUR_PORT), "--interval", "0.2"]) as pid:
        show_row("HTTP", [1000 / scrape_for(OUR_PORT, 0.5)])
        show_row("HTTP,gzip", [1000 / scrape_for(OUR_PORT, 0.5, "Accept-Encoding: gzip\r\n")])
        before = cpu_ms(pid)
        time.sleep(2)
        show_row("sample,CPU", [(cpu_ms(pid) - before) / 10])


def main() -> None:
    build = Path(sys.argv[1])
    os.environ["PYTHONPATH"] = f"{PROJECT / 'python'}:{PROJECT / 'tests'}"
    os.environ["LD_LIBRARY_PATH"] = f"{build / 'src'}:{os.environ.get('LD_LIBRARY_PATH', '')}"
    for machine in sys.argv[2:] or ["h100_vm", "hgx_h100", "nvswitch16"]:
        with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
            install = [
                "-m",
                "machines",
                machine,
                folder,
                str(build / "tests/tests/fake"),
                "--timed",
            ]
            print(f"{machine}, simulated, with the H100's costs")
            measure(
                build, shlex.split(subprocess.check_output([sys.executable, *install], text=True))
            )
    if shutil.which("nvidia-smi"):
        print("This machine")
        measure(build, [])


if __name__ == "__main__":
    main()
