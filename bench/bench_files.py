"""Measures the commands that read files. Usage: bench_files.py BUILD_FOLDER NCCL_DUMP"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from bench import race, show_within


def rack(gpuvet: str, hosts: int) -> str:
    """NCCL XML for so many simulated GB200 trays, of 4 GPUs and 4 NICs, on one NVLink fabric."""
    tray = subprocess.check_output([gpuvet, "topo", "export", "--demo=gb200"], text=True)
    cpus = "".join(tray.splitlines(keepends=True)[1:-1])
    body = "".join(cpus.replace("<cpu ", f'<cpu host_hash="{n + 1}" ') for n in range(hosts))
    return f'<system version="1">\n{body}</system>\n'


def peak_mib(command: list[str]) -> float:
    """Started from a shell, because a child of this process would be charged with its size."""
    script = '"$@" >/dev/null & p=$!; while grep VmHWM /proc/$p/status 2>/dev/null; do :; done'
    lines = subprocess.run(["sh", "-c", script, "-", *command], capture_output=True, check=False)
    return max(map(int, lines.stdout.split()[1::3]), default=0) / 1024


def measure_growth(gpuvet: str, folder: Path) -> None:
    for hosts in (18, 180):
        file = folder / f"{hosts}.xml"
        file.write_text(rack(gpuvet, hosts))
        command = [gpuvet, "topo", "paths", "--json", "--from", str(file)]
        [milliseconds] = race([command], 5)
        pairs = 4 * hosts * (8 * hosts - 1)
        print(
            f"topo paths, {4 * hosts} GPUs: {pairs} pairs in {milliseconds:.1f} ms, "
            f"{milliseconds * 1000 / pairs:.2f} us each; {peak_mib(command):.1f} MiB"
        )


def main() -> None:
    if len(sys.argv) != 3 or not os.path.isfile(sys.argv[2]):
        sys.exit("Give the path of an NCCL topology dump.")
    build, dump = Path(sys.argv[1]), sys.argv[2]
    gpuvet = str(build / "gpuvet")
    for style in ("table", "json"):
        command = [gpuvet, "topo", "paths", "--format", style, "--from", dump]
        ours, empty = race([command, [str(build / "bench/empty")]], 1000)
        show_within(f"topo paths, {style}", ours, "an empty process", empty, "ms", 2)
    in_process = float(
        subprocess.check_output([build / "bench/paths"], input=Path(dump).read_bytes())
    )
    print(f"Load and all paths, in process: {in_process:.0f} us (limit 400)")
    with tempfile.TemporaryDirectory() as folder:
        measure_growth(gpuvet, Path(folder))


if __name__ == "__main__":
    main()
