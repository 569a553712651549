"""Compares `gpuvet serve` with `nvidia-smi dmon` under load. Usage: agree_serve.py BUILD_FOLDER"""

import re
import statistics
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

from bench_serve import OUR_PORT, running

LOAD = """
import torch
a = torch.randn(8192, 8192, device="cuda", dtype=torch.bfloat16)
host = [torch.empty(size << 20, dtype=torch.uint8).pin_memory() for size in (16, 8)]
device = [each.cuda() for each in host]
print(flush=True)
while True:
    a @ a
    device[0].copy_(host[0], non_blocking=True)
    host[1].copy_(device[1], non_blocking=True)
    torch.cuda.synchronize()
"""
SAMPLES = 8
TOLERANCE = 0.05

# By dmon's number for it: our metric, and what turns that into dmon's percent or MiB/s.
METRICS = {
    5: ("gpuvet_activity_tensor_ratio", 100),
    20: ("gpuvet_activity_pcie_tx_bytes_per_second", 2**-20),
    21: ("gpuvet_activity_pcie_rx_bytes_per_second", 2**-20),
}


def scrape() -> list[float]:
    time.sleep(1)
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    page = direct.open(f"http://127.0.0.1:{OUR_PORT}/metrics").read().decode()
    return [
        float(re.findall(rf'^{name}{{gpu="0".* (\S+)$', page, re.MULTILINE)[0]) * scale
        for name, scale in METRICS.values()
    ]


def main() -> None:
    serve = [str(Path(sys.argv[1], "gpuvet")), "serve", f"--listen={OUR_PORT}", "--interval=1"]
    dmon = ["nvidia-smi", "dmon", "-i", "0", "-s", "p", "-c", str(SAMPLES)]
    dmon += ["--gpm-metrics", ",".join(map(str, METRICS))]
    with subprocess.Popen([sys.executable, "-c", LOAD], stdout=subprocess.PIPE) as load:
        assert load.stdout and load.stdout.readline(), "the load needs PyTorch"
        with running(serve), subprocess.Popen(dmon, stdout=subprocess.PIPE, text=True) as peer:
            ours = [scrape() for _ in range(SAMPLES)]
            rows = [line.split()[-len(METRICS) :] for line in peer.communicate()[0].splitlines()]
        load.terminate()
    theirs = [list(map(float, row)) for row in rows if row[0][0].isdigit()]
    differs = False
    for column, (name, _) in enumerate(METRICS.values()):
        own, other = (statistics.median(row[column] for row in rows) for rows in (ours, theirs))
        differs |= not own or abs(own - other) > TOLERANCE * other
        print(f"{name:<44}{own:10.1f}   dmon {other:10.1f}")
    sys.exit(differs)


if __name__ == "__main__":
    main()
