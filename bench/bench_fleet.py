"""Measures `gpuvet fleet` on simulated snapshots. Usage: bench_fleet.py BUILD_FOLDER [COUNT]"""

import json
import os
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from bench import show_within


def write_snapshots(gpuvet: Path, folder: Path, numbers: range) -> None:
    """Each has its own name, UUIDs and readings, and one in 200 has a fault."""
    file = folder / "0.json"
    subprocess.run([gpuvet, "snapshot", "--demo", file], check=True)
    pieces = re.split(r'("host.name": "|"GPU-|"temperature.gpu": )[\w]+', file.read_text())
    for number in (0, *numbers):
        rng = random.Random(number)
        text = pieces[0]
        for key, rest in zip(pieces[1::2], pieces[2::2], strict=True):
            new = {'"h': f"n{number}", '"G': rng.randbytes(4).hex(), '"t': rng.randint(30, 70)}
            text += f"{key}{new[key[:2]]}{rest}"
        if rng.randrange(200) == 0:
            text = text.replace(
                '"remapped_rows.failure": false', '"remapped_rows.failure": true', 1
            )
        (folder / f"{number}.json").write_text(text)
    os.sync()


def run_fleet(gpuvet: Path, folder: Path, count: int) -> tuple[float, float]:
    """Milliseconds, and the peak in MiB. The peak counts this process too, so it errs upward."""
    start = time.perf_counter()
    child = subprocess.Popen([gpuvet, "fleet", "--json", folder], stdout=subprocess.PIPE)
    assert child.stdout
    output = child.stdout.read()
    usage = os.wait4(child.pid, 0)[2]
    milliseconds = (time.perf_counter() - start) * 1000
    assert sum(node["gpus"] for node in json.loads(output)["nodes"]) == 8 * count
    return milliseconds, usage.ru_maxrss / 1024


def main() -> None:
    build = Path(sys.argv[1])
    count = int(sys.argv[2]) if len(sys.argv) > 2 else 4096
    gpuvet = build / "gpuvet"
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_snapshots(gpuvet, folder, range(1, count))
        runs, parses = [], []
        for _ in range(3):
            runs.append(run_fleet(gpuvet, folder, count))
            parses.append(float(subprocess.check_output([build / "bench/parse", folder])))
        ours = statistics.median(run[0] for run in runs)
        show_within(
            f"fleet, {count} nodes", ours, "json-c alone", statistics.median(parses), "ms", 1
        )
        print(f"Peak memory: {runs[0][1]:.0f} MiB (limit 200)", flush=True)
        write_snapshots(gpuvet, folder, range(count, 10 * count))
        larger, memory = run_fleet(gpuvet, folder, 10 * count)
        show_within(f"fleet, {10 * count} nodes", larger, "a tenth of them", ours, "ms", 12)
        print(f"Peak memory: {memory:.0f} MiB")


if __name__ == "__main__":
    main()
