"""Processes, and text that comes from outside."""

import csv
import os

import machines
from machines import Link

MIB = 2**20


def test_user_command_and_type(gpuvet):
    machine = machines.desktop()
    machine.add_process(0, 10, 3 * MIB, argv=["/usr/bin/python3", "train.py", "--lr", "1"])
    machine.add_process(
        0, 10, 3 * MIB, argv=["/usr/bin/python3", "train.py", "--lr", "1"], kind="graphics"
    )
    machine.add_process(0, 11, None, argv=["Xorg"], uid=777, kind="graphics")
    both, graphics = gpuvet("ps --json", machine).json
    assert (both["gpu"], both["pid"], both["used_memory"]) == (0, 10, 3 * MIB)
    assert (both["user"], both["type"]) == ("trainer", "compute+graphics")
    assert both["command"] == "/usr/bin/python3 train.py --lr 1"
    assert (graphics["used_memory"], graphics["user"], graphics["uid"]) == (None, None, 777)
    assert gpuvet("ps", machine).lines[2].split() == ["0", "11", "777", "G", "n/a", "Xorg"]


def test_seven_hundred(gpuvet, install):
    machine = machines.h100_vm(driver="535.54.03")
    for pid in range(1000, 1700):
        machine.add_process(0, pid, pid * 1024, visible=pid % 10 == 0)
    node = install(machine)
    assert gpuvet("ps --json", node).column("pid") == list(range(1000, 1700))
    overview = gpuvet(node)
    assert len(overview.lines) < 30
    assert "largest of 700 processes" in overview.out


def test_a_list_that_grows_between_calls(gpuvet):
    machine = machines.h100_vm()
    lists = [[[pid, MIB, 2**32 - 1, 2**32 - 1] for pid in range(n)] for n in (100, 300)]
    machine.gpus[0]["ComputeRunningProcesses"] = {"sequence": lists}
    assert len(gpuvet("ps --json", machine).json) == 300


def test_in_a_container_a_pid_that_merely_exists_is_not_trusted(gpuvet):
    machine = machines.h100_vm()
    machine.add_process(0, 7, MIB, argv=["bash"])
    machine.add_process(0, 8, MIB, argv=["trainer"])
    machine.add_process(0, 90210, MIB, visible=False)
    machine.files |= {"proc/self/ns/pid": Link("pid:[4026532999]"), "proc/7/maps": ""}
    result = gpuvet("ps --json", machine)
    assert result.column("pid") == [7, 8, 90210]
    assert result.column("command") == [None, "trainer", None]


def test_mig_processes_without_privilege(gpuvet):
    machine = machines.mig(privileged=False)
    machine.add_process(0, 50, MIB, mig=3)
    [row] = gpuvet("ps --json", machine).json
    assert (row["pid"], row["gpu_instance"]) == (50, machine.gpus[0]["mig/3"]["GpuInstanceId"])


def test_a_list_that_cannot_be_read_is_not_an_empty_one(gpuvet):
    machine = machines.h100_vm()
    machine.gpus[0]["ComputeRunningProcesses"] = {"error": 4}
    assert "unknown (no_permission)" in gpuvet("ps", machine, status=3).err
    assert "No processes" not in gpuvet(machine).out


def test_a_user_lookup_that_hangs_costs_only_the_name(gpuvet, install):
    machine = machines.h100_vm()
    machine.add_process(0, 10, MIB)
    machine.files["etc/passwd"] = None
    node = install(machine)
    os.makedirs(f"{node.root}/etc", exist_ok=True)
    os.mkfifo(f"{node.root}/etc/passwd")
    result = gpuvet("ps --json --timeout 0.5", node)
    [row] = result.json
    assert (row["uid"], row["command"]) == (1000, "python3 train.py")
    assert row["errors"]["user"] == "timed_out"
    assert not result.err


def test_hostile_names_stay_text(gpuvet, install):
    machine = machines.h100_vm()
    machine.gpus[0]["Name"] = b'\xf8\x95 "x\\"\x1b[2J\xc2\x9b'.decode(errors="surrogateescape")
    machine.hostname = "node\x1b]0;title\x07"
    machine.add_process(0, 10, MIB, argv=['=cmd("a,b")\u202e', "\x1b[31m", "训练\nnext"])
    node = install(machine)
    for words in ["", "list", "ps", "ps --json", "snapshot", "smi -L", "ps --format csv"]:
        assert gpuvet(words, node).out.replace("\n", "").replace("\t", "").isprintable(), words
    assert gpuvet("query -o name --json", node).column("name") == ['?? "x\\"?[2J??']
    [row] = csv.DictReader(gpuvet("ps --format csv", node).lines)
    assert row["command"] == '\'=cmd("a,b")??? ?[31m 训练 next'
