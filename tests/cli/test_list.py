"""Listing GPUs, with and without NVML, and choosing among them."""

import subprocess
from pathlib import Path

import pytest

import machines
from conftest import UNSHARE, needs_mounts


def started_nvml(node):
    return (None, "Init") in node.calls()


@pytest.mark.parametrize("name", sorted(machines.ALL.keys() - {"mig"}))
def test_procfs_gives_what_nvml_gives(gpuvet, install, name):
    machine = machines.ALL[name]()
    quick = install(machine)
    machine.files["proc/driver/nvidia/gpus"] = None
    slow = install(machine)
    assert gpuvet("list --json", quick).json == gpuvet("list --json", slow).json
    assert started_nvml(slow)
    assert not started_nvml(quick)


def install_with_versioned_name(install, version):
    machine = machines.h100_vm(driver=version)
    machine.kernel_version = "580.178.04"
    node = install(machine)
    node.library.symlink_to(node.library.rename(node.library.with_suffix(f".{version}")))
    return node


@pytest.mark.parametrize(("library", "status"), [("580.178.04", 0), ("590.48.01", 3)])
def test_a_versioned_file_name_spares_loading_the_library(gpuvet, install, library, status):
    node = install_with_versioned_name(install, library)
    gpuvet("list", node, status=status)
    gpuvet("list --sysroot", Path(node.root), env=node.env, status=status)
    assert bool(node.calls()) == bool(status)


@needs_mounts
@pytest.mark.parametrize(
    ("versions", "status"),
    [(["580.178.04"], 0), (["590.48.01"], 3), (["590.48.01", "580.178.04"], 3)],
)
def test_so_do_the_names_in_the_loaders_cache(command, install, tmp_path, versions, status):
    nodes = [install_with_versioned_name(install, version) for version in versions]
    folders = [node.library.parent for node in nodes]
    script = """mount -t tmpfs none /var/cache && /sbin/ldconfig -XC "$0" -f /dev/null $FOLDERS &&
        mount --bind "$0" /etc/ld.so.cache && exec "$@" """
    line, environment = command("list --sysroot", nodes[0].root)
    environment |= {"FOLDERS": " ".join(map(str, folders))}
    done = subprocess.run(
        [*UNSHARE, "sh", "-c", script, tmp_path / "cache", *line],
        env=environment, capture_output=True, text=True, timeout=60,
    )  # fmt: skip
    assert done.returncode == status, done.stderr
    assert bool(nodes[0].calls()) == bool(status)


def information(machine, old, new):
    path = f"proc/driver/nvidia/gpus/{machine.gpus[1].bus_id}/information"
    text = machine.sysroot()[path]
    assert old in text
    return {path: text.replace(old, new)}


DOUBTS = {
    "a device that cannot be opened": lambda m: {"dev/nvidia1": None},
    "hidden capabilities": lambda m: {"proc/driver/nvidia/capabilities": None},
    "off the bus": lambda m: {f"{m.gpus[1].device.path}/config": b"\xff" * 64},
    "no sysfs, as under WSL": lambda m: {"sys": None},
    "no UUID yet": lambda m: information(m, m.gpus[1]["UUID"], "GPU-????????-????"),
    "no name": lambda m: information(m, m.gpus[1]["Name"], "Unknown"),
    "excluded": lambda m: information(m, "\t No", "\t Yes"),
    "minors out of order": lambda m: information(m, "Minor: \t 1", "Minor: \t 0"),
}


@pytest.mark.parametrize("doubt", DOUBTS)
def test_any_doubt_goes_to_nvml(gpuvet, install, doubt):
    machine = machines.a100_pcie()
    machine.files |= DOUBTS[doubt](machine)
    node = install(machine)
    assert gpuvet("list --json", node).column("uuid") == [gpu["UUID"] for gpu in machine.gpus]
    assert started_nvml(node)


def test_mig_instances_are_listed(gpuvet):
    machine = machines.mig()
    out = gpuvet("list", machine).out
    assert f"1g.10gb  {machine.gpus[0]['mig/3']['UUID']}" in out


def test_every_way_to_name_a_gpu(gpuvet, install):
    machine = machines.gb200_tray()
    gpu = machine.gpus[2]
    node = install(machine)
    uuid = gpu["UUID"]
    names = ["2", uuid, uuid[:12], uuid[4:].upper(), gpu["Serial"], "0018:01:00.0", "cuda:2"]
    for name in [*names, "00000018:01:00.0", "2,2"]:
        assert gpuvet("list --json -i", name, node).column("index") == [2], name
    assert gpuvet(f"list --json -i 3,{uuid} -i 0", node).column("index") == [3, 2, 0]
    for name in ["4", "GPU-ffffffff", "01:00.0", "cuda:4", "x", "-1", ","]:
        assert not gpuvet("list", f"--gpu={name}", node, status=2).out


def test_an_ambiguous_prefix_is_refused(gpuvet):
    assert "matches 8 GPUs" in gpuvet("list --demo -i GPU-de30", status=2).err


def test_cuda_visible_devices(gpuvet, install):
    machine = machines.hgx_h100()
    node = install(machine)

    def find(ordinal, visible, status=0):
        env = {"CUDA_VISIBLE_DEVICES": visible}
        return gpuvet(f"list --json -i cuda:{ordinal}", node, env=env, status=status)

    assert find(1, "6,4").column("index") == [4]
    assert find(1, f"0,{machine.gpus[5]['UUID'][:12]}").column("index") == [5]
    for ordinal, visible in [(2, "6,4"), (2, "0,-1,3"), (1, "9,1"), (0, "")]:
        assert "CUDA has no device" in find(ordinal, visible, status=2).err


def test_cuda_is_asked_when_the_gpus_differ(gpuvet, install, tmp_path):
    machine = machines.a100_pcie()
    machine.gpus[3]["Name"] = "NVIDIA H100 PCIe"
    machine.system["cuda_order"] = [3, 0, 1, 2]
    node = install(machine)
    assert gpuvet("list --json -i cuda:0", node).column("index") == [3]
    by_bus = {"CUDA_DEVICE_ORDER": "PCI_BUS_ID"}
    assert gpuvet("list --json -i cuda:0", node, env=by_bus).column("index") == [0]

    gpuvet("snapshot", tmp_path / "saved", node)
    assert "only CUDA can tell" in gpuvet("list -i cuda:0 --from", tmp_path / "saved", status=3).err
