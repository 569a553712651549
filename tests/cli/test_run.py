"""`gpuvet run`, on machines whose CPUs are those that the tests really have."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import machines
from conftest import PROGRAM
from machines import cpus

ALLOWED = sorted(os.sched_getaffinity(0))
needs_two_cpus = pytest.mark.skipif(len(ALLOWED) < 2, reason="binding shows only with two CPUs")
REPORT = b"import json, os; print(json.dumps({'cpus': [*os.sched_getaffinity(0)], **os.environ}))"
SHOW = [os.fsencode(sys.executable), b"-c", REPORT]
WAIT = [b"sh", b"-c", b'echo "$CUDA_VISIBLE_DEVICES"; read line']


@pytest.fixture
def node(install):
    """Four GPUs, of which the last two have the last of our CPUs."""
    machine = machines.a100_pcie()
    machine.sysfs.node_cpus |= {0: cpus.format_list(ALLOWED[:-1]), 1: str(ALLOWED[-1])}
    return install(machine)


@pytest.fixture
def start(command):
    """Starts a run whose command prints its GPUs and waits."""
    processes = []

    def run(*words, wait=WAIT, prefix=(), program=PROGRAM):
        line, environment = command("run", *words, "--", *wait)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        processes.append(subprocess.Popen([*prefix, program, *line[1:]], env=environment, **pipes))
        return processes[-1]

    yield run
    for process in processes:
        process.communicate("\n")


@needs_two_cpus
def test_the_command_gets_its_gpus_and_cpus(gpuvet, node):
    seen = gpuvet("run -n 2 -i 2,3", node, "--", *SHOW).json
    assert seen["CUDA_VISIBLE_DEVICES"] == ",".join(gpu["UUID"] for gpu in node.machine.gpus[2:])
    assert (seen["cpus"], seen["GPUVET_MEMORY_NODE"]) == ([ALLOWED[-1]], "1")
    assert not any(name.startswith("NCCL_") and name not in os.environ for name in seen)
    assert gpuvet("run --indexes -i 3", node, *SHOW).json["CUDA_VISIBLE_DEVICES"] == "3"


@pytest.mark.skipif(not Path("/proc/self/numa_maps").exists(), reason="the kernel has no NUMA")
def test_the_memory_node_is_preferred(gpuvet):
    assert "prefer:0" in gpuvet("run", machines.h100_vm(), "head -1 /proc/self/numa_maps").out


def test_signals_status_and_children_are_the_commands_own(gpuvet, node):
    gpuvet("run", node, b"sh", b"-c", b"exit 42", status=42)
    gpuvet("run", node, b"sh", b"-c", b"kill -USR1 $$", status=-signal.SIGUSR1)
    masks = ["grep", "^Sig[BI]", "/proc/self/status"]
    assert gpuvet("run", node, " ".join(masks)).out == subprocess.check_output(masks, text=True)
    childless = gpuvet("run", node, *SHOW[:2], b"import os; os.wait()", status=1)
    assert "ChildProcessError" in childless.err
    assert "no-such" in gpuvet("run", node, "no-such-command", status=127).err
    assert "give a command" in gpuvet("run", node, status=2).err


def test_a_request_that_cannot_be_met_starts_nothing(gpuvet, node, tmp_path):
    assert "needs 5 GPUs" in gpuvet("run -n 5", node, "touch", tmp_path / "ran", status=1).err
    assert not (tmp_path / "ran").exists()


def test_eight_racing_runs_get_eight_gpus_and_a_killed_one_frees_its_own(gpuvet, install, start):
    machine = machines.hgx_h100()
    machine.log_calls = False
    node = install(machine)
    lingering = [b"sh", b"-c", b'sleep 3 >/dev/null & echo "$CUDA_VISIBLE_DEVICES"; read line']
    runs = [start(node, wait=lingering) for _ in range(8)]
    uuids = [run.stdout.readline().strip() for run in runs]
    assert sorted(uuids) == sorted(gpu["UUID"] for gpu in machine.gpus)
    assert f"process {runs[3].pid}" in gpuvet("run --allow-busy", node, "true", status=1).err
    gpuvet("place", node, status=1)
    runs[3].kill()
    runs[3].wait()
    assert start(node).stdout.readline().strip() == uuids[3]


def test_racing_runs_of_several_gpus_all_fit(node, start):
    runs = [start(node, "-n 2") for _ in range(2)]
    assert len({uuid for run in runs for uuid in run.stdout.readline().strip().split(",")}) == 4


@pytest.mark.skipif(os.geteuid() != 0, reason="changing the user takes root")
def test_runs_of_different_users(install, start):
    machine = machines.a100_pcie()
    machine.log_calls = False
    node = install(machine)
    node.root.parents[1].chmod(0o755)
    (node.root / "run/lock").mkdir(parents=True)
    (node.root / "run/lock").chmod(0o1777)
    program = shutil.copy(PROGRAM, node.root.parent)
    for library in PROGRAM.parent.glob("src/libgpuvet.so.?"):
        shutil.copy(library, node.library.parent)
    users = [["setpriv", f"--reuid={1500 + n}", "--regid=1500", "--clear-groups"] for n in range(4)]
    runs = [start(node, prefix=user, program=program) for user in users]
    assert len({run.stdout.readline() for run in runs} - {""}) == 4


def test_runs_inside_a_run_share_out_its_gpus(command, node, start):
    inner = (
        " ".join(map(str, command("run", node)[0]))
        + """ sh -c 'echo $CUDA_VISIBLE_DEVICES; sleep 1'"""
    )
    outer = start(node, "-n 2 -i 2,3", wait=[b"sh", b"-c", f"{inner} & {inner}; wait".encode()])
    assert set(outer.stdout.read().split()) == {gpu["UUID"] for gpu in node.machine.gpus[2:]}


@needs_two_cpus
@pytest.mark.parametrize("variable", ["LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "SLURM_LOCALID"])
def test_a_rank_is_bound_to_its_gpu_and_still_sees_its_peers(gpuvet, node, variable):
    env = {"SLURM_LOCALID": "0", "CUDA_VISIBLE_DEVICES": "3,0"}
    first, second = (
        gpuvet("run --per-rank", node, *SHOW, env=env | {variable: rank}).json for rank in "01"
    )
    assert (first["cpus"], sorted(second["cpus"])) == ([ALLOWED[-1]], ALLOWED[:-1])
    assert (second["CUDA_VISIBLE_DEVICES"], second["GPUVET_CUDA_DEVICE"]) == ("3,0", "1")


@needs_two_cpus
def test_ranks_that_share_a_gpu_share_out_its_cpus(gpuvet, install):
    machine = machines.h100_vm()
    machine.sysfs.node_cpus[0] = cpus.format_list(ALLOWED)
    node = install(machine)
    envs = [{"LOCAL_RANK": rank, "LOCAL_WORLD_SIZE": "2"} for rank in "01"]
    shares = [gpuvet("run --per-rank", node, *SHOW, env=env).json["cpus"] for env in envs]
    assert sorted(shares[0] + shares[1]) == ALLOWED


@needs_two_cpus
def test_cpus_that_the_launcher_gave_a_rank_are_not_divided_again(command, node):
    line, environment = command(
        "run --per-rank --verbose --cpus", f"{ALLOWED[0]},900-907", node, *SHOW
    )
    node.machine.sysfs.node_cpus[0] = f"{ALLOWED[0]},900-907"
    node.update()

    def cpus_under(*prefix):
        wrapper = ["sh", "-c", '"$@"; exit', "-"]
        output = subprocess.check_output(
            [*prefix, *wrapper, *line], env=environment | {"LOCAL_RANK": "0"}
        )
        return json.loads(output)["GPUVET_CPUS"]

    assert cpus_under() == f"{ALLOWED[0]},900-902"
    assert cpus_under("taskset", "-c", str(ALLOWED[0])) == f"{ALLOWED[0]},900-907"


def test_per_rank_needs_a_rank(gpuvet, node):
    assert "torchrun" in gpuvet("run --per-rank", node, "true", status=2).err
    assert (
        "no rank" in gpuvet("run --per-rank", node, "true", env={"LOCAL_RANK": "-1"}, status=2).err
    )


@pytest.mark.parametrize(
    ("env", "share"),
    [
        ({}, "904-907"),
        ({"SLURM_NODEID": "3"}, "908-915"),
        ({"SLURM_GPUS_PER_TASK": "1"}, "900-915"),
        ({"LOCAL_RANK": "0", "MPI_LOCALRANKID": "3", "MPI_LOCALNRANKS": "4"}, "912-915"),
    ],
)
def test_ranks_under_srun(gpuvet, env, share):
    machine = machines.h100_vm()
    machine.sysfs.node_cpus[0] = "900-915"
    step = {"SLURM_LOCALID": "1", "SLURM_NODEID": "2", "SLURM_STEP_TASKS_PER_NODE": "1,4(x2),2"}
    words = "run --per-rank --cpus 900-915", machine, "true"
    assert f"CPUs {share}:" in gpuvet(*words, env=step | env, status=1).err
