"""Watches the memory of `gpuvet serve` on the simulated driver. Usage: soak.py BUILD [SAMPLES]"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from bench import memory_of
from bench_serve import OUR_PORT, running, scrape_for

# Rates are left out, since each sample of them waits 0.1 s.
FIELDS = "*,checks"


def main() -> None:
    build = Path(sys.argv[1]).absolute()
    goal = int(sys.argv[2]) if len(sys.argv) > 2 else 100_000
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1] / "tests")}
    with tempfile.TemporaryDirectory() as folder:
        install = [sys.executable, "-m", "machines", "h100_vm", folder, f"{build}/tests/tests/fake"]
        node = subprocess.check_output(install, env=environment, text=True).split()
        log = Path(folder, "lib/calls.log")
        serve = [str(build / "gpuvet"), "serve", f"--listen={OUR_PORT}", "--interval=0.0001"]
        with running([*serve, f"--fields={FIELDS}", *node]) as pid:
            samples = shown = 0
            while samples < goal:
                scrape_for(OUR_PORT, 0.05, "Accept-Encoding: gzip\r\n")
                time.sleep(0.5)
                calls = log.rename(log.with_name("counted.log")).read_bytes()
                samples += calls.count(b" PowerUsage\n")
                if samples >= shown:
                    print(f"{samples:8} samples {memory_of(pid)['Pss']:8.2f} MiB", flush=True)
                    shown += goal // 10


if __name__ == "__main__":
    main()
