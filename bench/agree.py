"""Checks on a real GPU that gpuvet says what nvidia-smi says. Usage: agree.py BUILD_FOLDER

It compares once while the GPU is idle and once under a PyTorch load. nvidia-smi runs before and
after gpuvet. A field that moves must lie near the range of those two readings; every other
field must match to the byte.
"""

import re
import subprocess
import sys
import time
from pathlib import Path

# For each kind of moving field, how far outside nvidia-smi's two readings ours may lie.
SLACK = {
    r"utilization\.": 5,
    r"temperature\.": 2,
    r"(module\.)?power\.draw": 25,
    r"clocks\.current\.": 60,
    r"clocks_event_reasons_counters\.": 0,
    r"fan\.speed": 2,
}
NOT_COVERED = ("vgpu_", "power_smoothing.")
APP_FIELDS = "gpu_name,gpu_bus_id,gpu_serial,gpu_uuid,pid,process_name,name,used_gpu_memory"
LOAD = """
import torch
a = torch.randn(8192, 8192, device="cuda", dtype=torch.bfloat16)
while True:
    for _ in range(50):
        a @ a
    torch.cuda.synchronize()
    print(flush=True)
"""
CALLS = [
    "-L",
    "--query-gpu=name",
    "--query-gpu=name,,index, --format=noheader",
    "--query-gpu memory.total --format nounits,csv",
    "--query-gpu= --format=csv",
    "--query-gpu=Name --format=csv",
    "--query-gpu=bad,name --format=csv",
    "--query-gpu=name --format=json",
    "--query-gpu=name --query-compute-apps=pid --format=csv",
    "--query-gpu=index --format=csv -l 0",
    f"--query-compute-apps={APP_FIELDS} --format=csv",
    f"--query-compute-apps={APP_FIELDS} --format=csv,noheader,nounits",
    "--query-compute-apps=index --format=csv",
]

Result = tuple[int, str]


def run(program: list[str], arguments: str) -> Result:
    done = subprocess.run(program + arguments.split(), capture_output=True, text=True, check=False)
    return done.returncode, done.stdout


def smi_fields() -> list[str]:
    """Every field and alias in nvidia-smi's own help."""
    text = run(["nvidia-smi"], "--help-query-gpu")[1]
    lines = re.findall(r'^"[\w.]+"(?: or "[\w.]+")*$', text, re.MULTILINE)
    names = [name for line in lines for name in re.findall(r'"([\w.]+)"', line)]
    return [name for name in names if not name.startswith(NOT_COVERED)]


def number(text: str) -> float | None:
    if match := re.fullmatch(r"(\d+(?:\.\d+)?)(?: \S+)?", text):
        return float(match[1])
    if re.fullmatch(r"\d{4}/\d\d/\d\d \d\d:\d\d:\d\d\.\d{3}", text):
        return time.mktime(time.strptime(text[:-4], "%Y/%m/%d %H:%M:%S")) + float(text[-4:])
    return None


def agrees(heading: str, before: str, ours: str, after: str) -> bool:
    if ours in (before, after):
        return True
    slacks = [slack for pattern, slack in SLACK.items() if re.match(pattern, heading)]
    first, value, last = number(before), number(ours), number(after)
    if (not slacks and heading != "timestamp") or first is None or value is None or last is None:
        return False
    same_shape = re.sub(r"\d+", "0", ours) == re.sub(r"\d+", "0", before)
    slack = max(slacks, default=0)
    return same_shape and min(first, last) - slack <= value <= max(first, last) + slack


def compare_fields(gpuvet: list[str], style: str) -> list[str]:
    arguments = f"--query-gpu={','.join(smi_fields())} --format={style}"
    results = [run(program, arguments) for program in (["nvidia-smi"], gpuvet, ["nvidia-smi"])]
    before, ours, after = ([row.split(", ") for row in out.splitlines()] for _, out in results)
    if ours[:1] != before[:1] or len(ours) != len(before):
        return [f"the tables differ in shape: {results[1]}"]
    problems = []
    for rows in zip(before[1:], ours[1:], after[1:], strict=True):
        for heading, first, value, last in zip(before[0], *rows, strict=True):
            if not agrees(heading, first, value, last):
                problems.append(f"{heading}: nvidia-smi {first!r} then {last!r}, gpuvet {value!r}")
    print(f"  {len(before[0])} fields and aliases as {style}")
    return problems


def compare_calls(gpuvet: list[str]) -> list[str]:
    identity = run(["nvidia-smi"], "--query-gpu=uuid,serial,pci.bus_id --format=csv,noheader")[1]
    uuid, serial, bus_id = identity.splitlines()[0].split(", ")
    selectors = ["0", "00", "0,99", "99", "x", uuid, uuid[:12], serial, bus_id, bus_id[9:].lower()]
    calls = CALLS + [f"--query-gpu=index --format=csv -i {each}" for each in selectors]
    print(f"  {len(calls)} other calls, with their exit codes")
    results = ((call, run(["nvidia-smi"], call), run(gpuvet, call)) for call in calls)
    return [f"{call}: nvidia-smi {a!r}, gpuvet {b!r}" for call, a, b in results if a != b]


def compare(gpuvet: list[str], state: str) -> list[str]:
    print(state)
    problems = compare_fields(gpuvet, "csv") + compare_fields(gpuvet, "csv,nounits")
    problems += compare_calls(gpuvet)
    for problem in problems:
        print("  DIFFERS", problem)
    return problems


def main() -> None:
    gpuvet = [str(Path(sys.argv[1]) / "gpuvet"), "smi"]
    problems = compare(gpuvet, "Idle:")
    with subprocess.Popen([sys.executable, "-c", LOAD], stdout=subprocess.PIPE) as load:
        try:
            if not load.stdout or not load.stdout.readline():
                sys.exit("The load needs PyTorch with CUDA.")
            time.sleep(5)
            problems += compare(gpuvet, "Under load:")
        finally:
            load.kill()
    print(f"{len(problems)} differences")
    sys.exit(1 if problems else 0)


if __name__ == "__main__":
    main()
