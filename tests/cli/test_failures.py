"""A driver that will not start, and GPUs that are lost or hang."""

import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

import machines

# Far above the timeouts that the tests set, and far below the limit for starting the driver.
PROMPTLY = 15


def test_no_driver(gpuvet, tmp_path):
    result = gpuvet("--sysroot", tmp_path, "--nvml-library", tmp_path / "absent.so", status=3)
    assert "no NVIDIA driver found" in result.err
    assert "gpuvet --demo" in result.err
    assert not result.out


def test_a_kernel_driver_without_its_library(gpuvet, install):
    node = install(machines.h100_vm())
    Path(node.library).unlink()
    assert "580.178.04 is loaded, but its NVML library" in gpuvet("list", node, status=3).err


def test_a_library_without_its_kernel_driver(gpuvet):
    machine = machines.h100_vm()
    machine.system["Init"] = {"error": 9}
    machine.files |= {"proc/driver": None, "sys/module": None, "dev": None}
    assert "modprobe nvidia" in gpuvet(machine, status=3).err


@pytest.mark.parametrize("words", ["", "list"])
def test_a_mismatch_gives_both_versions(gpuvet, words):
    machine = machines.hgx_h100(driver="580.178.04")
    machine.kernel_version = "580.95.05"
    result = gpuvet(words, machine, status=3)
    assert "the kernel driver is 580.95.05, but the library is 580.178.04" in result.err


@pytest.mark.parametrize(("code", "files"), [(999, {"dev": None}), (17, {}), (999, {})])
def test_a_container_that_lost_its_devices(gpuvet, code, files):
    machine = machines.h100_vm()
    machine.system["Init"] = {"error": code}
    machine.files |= files
    result = gpuvet(machine, status=3)
    assert "container" in result.err
    assert "recreate" in result.err


def test_the_stub_is_named_and_its_banner_kept_out(gpuvet):
    machine = machines.h100_vm()
    machine.system["stub"] = True
    result = gpuvet("list --json", machine, status=3)
    assert "stub library" in result.err
    assert not result.out


def test_no_gpus(gpuvet):
    machine = machines.h100_vm()
    machine.system["Count"] = 0
    assert "lists no GPU" in gpuvet(machine, status=3).err


@pytest.mark.parametrize(
    ("key", "answer", "reason"),
    [
        ("Handle", {"error": 15}, "gpu_lost"),
        ("Handle", {"error": 999}, "driver_error"),
        ("Handle", {"error": 4}, "no_permission"),
        ("Handle", {"hang": True}, "timed_out"),
        ("*", {"error": 15}, "gpu_lost"),
        ("*", {"error": 999}, "driver_error"),
        ("*", {"hang": True}, "timed_out"),
        ("Temperature/0", {"hang": True}, "timed_out"),
    ],
)
def test_one_bad_gpu_hides_no_other(gpuvet, install, key, answer, reason):
    machine = machines.hgx_h100()
    machine.gpus[2][key] = answer
    node = install(machine)
    began = time.monotonic()
    result = gpuvet("query --json --timeout 1 -o index,pci.bus_id,temperature.gpu,nvlink.up", node)
    assert time.monotonic() - began < PROMPTLY
    assert result.column("nvlink.up") == [18, 18, None, 18, 18, 18, 18, 18]
    assert result.json[2]["errors"] == {"temperature.gpu": reason, "nvlink.up": reason}
    assert result.column("pci.bus_id") == [gpu.bus_id for gpu in machine.gpus]
    assert result.err.startswith(f"gpuvet: GPU 2 at {machine.gpus[2].bus_id} ")


def test_a_hung_gpu_keeps_its_name_and_its_row(gpuvet):
    machine = machines.hgx_h100()
    machine.gpus[2]["UtilizationRates"] = {"hang": True}
    out = gpuvet("--timeout 1", machine).out
    assert "8 × NVIDIA H100" in out
    assert "\n  2  timed out" in out


def test_when_no_gpu_answers_we_cannot_tell(gpuvet):
    machine = machines.h100_vm()
    machine.gpus[0]["*"] = {"error": 15}
    result = gpuvet("ps", machine, status=3)
    assert "is lost" in result.err
    assert "No processes" not in result.out


def test_asking_whether_a_gpu_is_reachable_asks_the_gpu(gpuvet):
    machine = machines.h100_vm()
    machine.gpus[0]["ComputeMode"] = {"sequence": [0, {"error": 15}]}
    words = "query -o name,reachable --format csv --no-header --loop 0.01 -c 2"
    assert [row.split(",")[1] for row in gpuvet(words, machine, status=3).lines] == ["true", ""]


def test_a_lost_gpu_named_by_its_uuid_is_no_usage_error(gpuvet):
    machine = machines.a100_pcie()
    machine.gpus[1]["Handle"] = {"error": 15}
    assert "may be GPU 1" in gpuvet("query -i", machine.gpus[1]["UUID"], machine, status=3).err


def test_smi_does_not_let_a_hung_gpu_pass_for_idle(gpuvet):
    machine = machines.a100_pcie()
    machine.gpus[1]["ComputeRunningProcesses"] = {"hang": True}
    words = "smi --timeout 0.5 --query-compute-apps=pid"
    assert "GPU 1 timed out" in gpuvet(words, machine, status=255).err


def test_time_spent_suspended_is_not_a_hang(command, install):
    machine = machines.h100_vm()
    machine.gpus[0]["PowerUsage"] = {"hang": True}
    node = install(machine)
    line, environment = command("query -o power.draw --format csv --timeout 2", node)
    with subprocess.Popen(
        line, env=environment, stdout=subprocess.PIPE, start_new_session=True
    ) as job:
        while (0, "PowerUsage") not in node.calls():
            time.sleep(0.01)
        os.killpg(job.pid, signal.SIGSTOP)
        time.sleep(2.5)
        os.killpg(job.pid, signal.SIGCONT)
        time.sleep(0.1)
        machine.gpus[0]["PowerUsage"] = 1000
        node.update()
        assert job.stdout.read() == b"power.draw\n1\n"


def test_starting_has_its_own_longer_limit(gpuvet):
    machine = machines.a100_pcie()
    machine.system["Init"] = {"delay": 1.2, "value": True}
    for turn, gpu in enumerate(machine.gpus, 1):
        gpu["Handle"] = {"delay": 0.8 * turn, "value": True}
    assert all(gpuvet("query -o power.draw --json --timeout 0.5", machine).column("power.draw"))

    machine.system["Init"] = {"hang": True}
    assert "did not start within 0.3 s" in gpuvet("--start-timeout 0.3", machine, status=3).err


def test_a_loop_starts_nothing_behind_a_stuck_call_and_recovers(command, install):
    machine = machines.a100_pcie()
    machine.gpus[1]["PowerUsage"] = {"hang": True}
    node = install(machine)
    serial = machine.gpus[1]["Serial"]
    words = "query -i 0,1 -o serial,power.draw --format csv --no-header --loop 0.02 --timeout 0.5"
    line, environment = command(words, node)
    with subprocess.Popen(line, env=environment, stdout=subprocess.PIPE, text=True) as loop:
        rows = [loop.stdout.readline() for _ in range(10)]
        assert rows[1::2] == [f"{serial},\n"] * 5
        assert node.calls().count((1, "PowerUsage")) == 1
        machine.gpus[1]["PowerUsage"] = 51_000
        node.update()
        assert any(loop.stdout.readline() == f"{serial},51\n" for _ in range(2000))
        loop.send_signal(signal.SIGINT)
        loop.stdout.read()
        assert loop.wait() == 0


def start_with_child(command, machine, words):
    line, environment = command(words, machine)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    process = subprocess.Popen(line, env=environment, text=True, **pipes)
    process.stdout.readline()
    for stat in Path("/proc").glob("[0-9]*/stat"):
        try:
            if stat.read_text().rsplit(")", 1)[1].split()[1] == str(process.pid):
                return process, int(stat.parent.name)
        except OSError:
            continue
    raise AssertionError("no child")


def test_the_child_holds_none_of_our_streams_and_ends_with_us(command):
    process, child = start_with_child(command, machines.h100_vm(), "query --loop 0.05")
    with process:
        streams = {os.readlink(f"/proc/{child}/fd/{number}") for number in range(3)}
        process.terminate()
        process.communicate()
    assert streams == {"/dev/null"}
    assert process.returncode == 0
    assert not Path(f"/proc/{child}").exists()


@pytest.mark.parametrize(("sent", "word"), [(signal.SIGKILL, "crashed"), (signal.SIGSTOP, "hung")])
def test_a_child_that_dies_or_freezes_is_reported(command, sent, word):
    words = "query --loop 0.05 --timeout 0.3 --start-timeout 1"
    process, child = start_with_child(command, machines.h100_vm(), words)
    with process:
        os.kill(child, sent)
        assert f"the NVIDIA driver {word}" in process.communicate(timeout=PROMPTLY)[1]
    assert process.returncode == 3
