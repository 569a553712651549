"""Checks on a real node that NCCL sees what gpuvet sees. Usage: agree_nccl.py BUILD_FOLDER

NCCL starts on GPU 0 twice, by itself and with our exported file. Each time the paths in its own
dump, to the NICs that it uses and to the GPU's CPU, must be those of our graph.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

JOB = """
import sys, torch, torch.distributed as dist
dist.init_process_group("nccl", init_method="file://" + sys.argv[1], rank=0, world_size=1)
total = torch.ones(4, device="cuda")
dist.all_reduce(total)
assert total.sum().item() == 4
print("NCCL", *torch.cuda.nccl.version())
dist.destroy_process_group()
"""
KEYS = ["nccl_type", "nccl_bandwidth", "rerouted_type", "rerouted_bandwidth", "gpudirect"]


def rows(gpuvet: str, *words: str) -> list[dict[str, object]]:
    output = subprocess.check_output([gpuvet, "topo", *words, "--json"], stderr=subprocess.DEVNULL)
    parsed: list[dict[str, object]] = json.loads(output)
    return parsed


def view(gpuvet: str, *source: str) -> dict[object, list[object]]:
    """What we say of GPU 0, by the other end of each path."""
    seen = {row["to"]: [row[key] for key in KEYS] for row in rows(gpuvet, "paths", *source)}
    for link in rows(gpuvet, "tree", *source):
        if link["kind"] == "pcie":
            seen[f"{link['from']} > {link['to']}"] = [link["nccl_bandwidth"]]
    return seen


def compare(gpuvet: str, folder: Path, settings: dict[str, str]) -> int:
    dump = folder / f"dump{len(settings)}.xml"
    environment = os.environ | settings | {"NCCL_TOPO_DUMP_FILE": str(dump)}
    subprocess.run([sys.executable, "-c", JOB, f"{dump}.store"], env=environment, check=True)
    print(dump.read_text())
    ours, theirs = view(gpuvet, "-i", "cuda:0"), view(gpuvet, "--from", str(dump))
    # With no other interface up NCCL falls back on loopback, which is no way out of the node.
    theirs.pop("lo", None)
    differences = [name for name in theirs if ours.get(name) != theirs[name]]
    for name in theirs:
        print("DIFFERS" if name in differences else "agrees ", name, theirs[name], ours.get(name))
    return len(differences) if theirs else 1


def main() -> None:
    gpuvet = str(Path(sys.argv[1]) / "gpuvet")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        exported = folder / "exported.xml"
        subprocess.run([gpuvet, "topo", "export", exported], check=True)
        print(exported.read_text())
        differences = compare(gpuvet, folder, {})
        differences += compare(gpuvet, folder, {"NCCL_TOPO_FILE": str(exported)})
    print(f"{differences} differences")
    sys.exit(1 if differences else 0)


if __name__ == "__main__":
    main()
