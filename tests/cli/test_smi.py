"""nvidia-smi's flags, bytes and exit codes. Expected lines are what nvidia-smi 580 prints."""

import csv
import re
import signal
import subprocess

import pytest

import machines

FABRIC = (
    "fabric.state,fabric.status,fabric.cliqueId,fabric.health.summary,fabric.health.bandwidth,"
    "fabric.health.route_unhealthy,fabric.health.incorrect_configuration"
)


@pytest.fixture
def values(gpuvet):
    return lambda machine, fields: gpuvet(
        f"smi --query-gpu={fields} --format=csv,noheader -i 0", machine
    ).out.removesuffix("\n")


def test_every_field_as_the_h100_prints_it(gpuvet, corpus):
    with open(corpus / "smi-text/h100-580-query-fields.tsv") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    rows = [row for row in rows if not row["field"].startswith(("vgpu", "power_sm", "timestamp"))]
    flag = "--query-gpu=" + ",".join(row["field"] for row in rows)
    header, line = gpuvet("smi --format=csv", flag, machines.h100_vm()).lines
    assert header.split(", ") == [row["header"] for row in rows]
    assert line.split(", ") == [row["value"] for row in rows]
    bare = gpuvet("smi --format=csv,noheader,nounits", flag, machines.h100_vm()).lines[0]
    assert bare.split(", ") == [re.sub(r" (%|W|MiB|MHz|us)$", "", row["value"]) for row in rows]


def test_every_alias_in_the_help_of_nvidia_smi(gpuvet, corpus):
    capture = next(corpus.glob("smi-text/capture-*h100-mig*")).read_text()
    section = capture.split("--help-query-gpu\n#")[1].split("help-query-compute-apps")[0]
    names, aliases = zip(*re.findall(r'^"(\S+)" or "(\S+)"$', section, re.MULTILINE), strict=True)
    assert len(names) > 30
    by_name, by_alias = (
        gpuvet("smi --format=csv --query-gpu=" + ",".join(each), machines.h100_vm()).out
        for each in (names, aliases)
    )
    assert by_alias == by_name


def test_list(gpuvet):
    machine = machines.mig()
    gpu = machine.gpus[0]
    assert gpuvet("smi -L", machine).lines[:2] == [
        f"GPU 0: NVIDIA H100 80GB HBM3 (UUID: {gpu['UUID']})",
        f"  MIG 3g.40gb     Device  0: (UUID: {gpu['mig/0']['UUID']})",
    ]


def test_rounding_and_padding(values):
    machine = machines.gb200_tray()
    machine.gpus[0] |= {"MemoryInfo": [2**30, 1, 2**20, 2**20 + 1], "PowerUsage": 70_015}
    fields = "memory.reserved,memory.free,memory.used,power.draw,pci.bus_id"
    assert values(machine, fields) == "1 MiB, 1 MiB, 2 MiB, 70.01 W, 00000008:01:00.0"
    assert re.fullmatch(r"\d{4}/\d\d/\d\d \d\d:\d\d:\d\d\.\d{3}", values(machine, "timestamp"))


@pytest.mark.parametrize(
    ("raw", "expected"),
    [
        ((2, 0, 7, bytes(16), 0x1AA, 1), "In Progress, N/A, N/A, N/A, N/A, N/A, N/A"),
        (
            (3, 23, 7, bytes(16), 0x1155, 2),
            "Completed, Insufficient Resources, 7, Unhealthy, Degraded, True, None",
        ),
        (
            (3, 0, 7, bytes(16), 0x33FF, 4),
            "Completed, Success, 7, N/A, N/A, N/A, Incorrect Chassis Serial Number",
        ),
    ],
)
def test_fabric(values, raw, expected):
    machine = machines.gb200_tray()
    machine.set_fabric(0, *raw)
    assert values(machine, FABRIC) == expected


@pytest.mark.parametrize(
    ("code", "text"),
    [(3, "N/A"), (4, "Insufficient Permissions"), (15, "GPU is lost"), (16, "GPU requires reset")],
)
def test_failed_calls(values, code, text):
    machine = machines.h100_vm()
    machine.gpus[0] |= {"UtilizationRates": {"error": code}, "GpuFabricInfo": {"error": code}}
    assert values(machine, "utilization.gpu,fabric.state") == f"[{text}], [{text}]"


def test_compute_apps(gpuvet):
    machine = machines.a100_pcie()
    machine.add_process(1, 10, 2**30, argv=["./gpu_burn", "60"])
    machine.add_process(1, 11, 2**20, kind="graphics")
    machine.add_process(2, 12, None, visible=False)
    assert gpuvet("smi --query-compute-apps=pid,name,used_memory --format=csv", machine).lines == [
        "pid, process_name, used_gpu_memory [MiB]",
        "10, ./gpu_burn, 1024 MiB",
        "12, [Not Found], [N/A]",
    ]


@pytest.mark.parametrize(
    ("flags", "status", "out"),
    [
        ("--query-gpu index --format csv --id=1", 0, "index\n1\n"),
        ("--query-gpu=index,,count, --format=noheader -i 1,9", 0, "1, 4\n"),
        ("--query-gpu=index -i 9", 6, "No devices were found\n"),
        ("--query-gpu=index -i GPU-", 6, "No devices were found\n"),
        ("--query-gpu=Name", 2, 'Field "Name" is not a valid field to query.\n\n'),
        ("--query-gpu=nvlink.up", 2, 'Field "nvlink.up" is not a valid field to query.\n\n'),
        ("--query-gpu=name --format=json", 2, "Format modifier is not recognized.\n"),
        ("--query-gpu=name --query-compute-apps=pid", 2, "Only one --query-*"),
        ("--query-gpu=name -l 0", 2, "Provided [-l(ms) | --loop(-ms)=] value is incorrect."),
        ("-L -i 0", 2, "ERROR: Option -i is not valid for this command."),
        ("--bogus", 255, "ERROR: Option --bogus is not recognized."),
    ],
)
def test_flags(gpuvet, flags, status, out):
    assert gpuvet(machines.a100_pcie(), "smi", flags, status=status).out.startswith(out)


def test_a_field_that_we_lack_is_named(gpuvet):
    field = "power_smoothing.window_multiplier"
    result = gpuvet(f"smi --demo --query-gpu=name,{field}", status=2)
    assert field in result.out
    assert "gpuvet does not read it" in result.err


def test_failures_to_start(gpuvet):
    machine = machines.h100_vm()
    machine.kernel_version = "570.1"
    assert gpuvet("smi -L", machine, status=18).lines == [
        "Failed to initialize NVML: Driver/library version mismatch",
        "NVML library version: 580.178",
    ]
    machine.kernel_version = None
    for code, status in [(9, 9), (4, 4), (999, 255)]:
        machine.system["Init"] = {"error": code}
        assert gpuvet("smi --query-gpu=pstate", machine, status=status).out


def test_a_gpu_without_a_handle(gpuvet):
    machine = machines.a100_pcie()
    machine.gpus[1]["Handle"] = {"error": 15}
    machine.files[f"{machine.gpus[1].device.path}/config"] = b"\xff" * 64
    result = gpuvet("smi --query-gpu=index --format=csv,noheader", machine)
    assert result.lines == ["0", "2", "3"]
    assert f"device handle for GPU1: {machine.gpus[1].bus_id}: GPU is lost" in result.err
    assert "GPU 3: " in gpuvet("smi -L", machine, status=15).out


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_a_loop_prints_one_header_and_ends_cleanly(command, ending):
    line, environment = command("smi --query-gpu=pstate --format=csv -lms 10", machines.h100_vm())
    with subprocess.Popen(line, env=environment, stdout=subprocess.PIPE, text=True) as loop:
        assert [loop.stdout.readline() for _ in range(4)] == ["pstate\n"] + ["P0\n"] * 3
        loop.send_signal(ending)
        assert set(loop.stdout.readlines()) <= {"P0\n"}
        assert loop.wait() == 0
