"""Commands that ask `gpuvet serve`. Both run in mount namespaces that make the machine the host."""

import os
import shutil
import signal
import socket
import subprocess
import threading

import pytest

import machines
from conftest import ENVIRONMENT, IS_ROOT, PROGRAM, UNSHARE, Result, needs_mounts
from serving import wait_for

pytest_plugins = ["serving"]

SMI = "smi --query-gpu=index,uuid,temperature.gpu,memory.used --format=csv"
needs_root = pytest.mark.skipif(not IS_ROOT, reason="changing the user takes root")


pytestmark = needs_mounts


def as_user(uid):
    return ["setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups"]


class Host:
    def __init__(self, machine, install):
        self.machine = machine
        self.node = node = install(machine)
        self.folder = node.root / "run/gpuvet"
        self.folder.mkdir(parents=True)
        node.root.parents[1].chmod(0o755)
        self.program = shutil.copy(PROGRAM, node.root.parent)
        for library in PROGRAM.parent.glob("src/libgpuvet.so.?"):
            shutil.copy(library, node.library.parent)
        versioned = node.library.rename(node.library.with_name(f"libnvidia-ml.so.{machine.driver}"))
        node.library.symlink_to(versioned)
        self.log = node.library.with_name("calls.log")
        self.log.touch()
        for path in [self.log, *node.root.glob("dev/nvidia*")]:
            path.chmod(0o666)
        (node.root / "dev/null").touch()
        mounts = [("/dev/null", "$0/dev/null"), ("$0/dev", "/dev"), ("$0/run", "/run")]
        mounts.append(("$0/proc/driver", "/proc/driver"))
        script = "".join(f"mount -n --rbind {source} {target} && " for source, target in mounts)
        self.enter = [*UNSHARE, "sh", "-c", script + 'exec "$@"', node.root]

    def start(self, serve, uid=None):
        prefix = [*self.enter, *(as_user(uid) if uid else []), "sh", "-c", 'shift; exec "$0" "$@"']
        server = serve("--interval 1000", prefix=[*prefix, self.program], env=self.node.env)
        wait_for((self.folder / "query").exists)
        return server

    def run(self, words, prefix=()):
        """Sets `was_direct` by whether the driver was started."""
        self.log.write_text("")
        line = [*self.enter, *prefix, self.program, *words.split()]
        environment = ENVIRONMENT | self.node.env
        result = Result(subprocess.run(line, env=environment, capture_output=True, timeout=60))
        result.was_direct = (None, "Init") in self.node.calls()
        return result


@pytest.fixture
def host(install):
    machine = machines.a100_pcie()
    machine.add_process(1, os.getpid(), 2**20)
    return Host(machine, install)


def test_the_answers_are_those_of_a_direct_reading(host, serve):
    host.start(serve)
    uuid = host.machine.gpus[2]["UUID"]
    for words in [
        *["", "list", "ps --json", "nvlink", "check --json", "topo", SMI, f"{SMI} -i {uuid}"],
        *["query -i 3,1 --json -o index,p2p.peers,host.name", "query -i cuda:1 -o uuid"],
    ]:
        asked, direct = host.run(words), host.run(f"--direct {words}")
        assert (asked.status, asked.out, asked.err) == (direct.status, direct.out, direct.err)
        assert (asked.was_direct, direct.was_direct) == (False, True), words


def test_the_reading_is_fresh(host, serve):
    host.start(serve)
    host.machine.gpus[0]["Temperature/0"] = 83
    host.node.update()
    result = host.run("query --json -o temperature.gpu")
    assert (result.json[0]["temperature.gpu"], result.was_direct) == (83, False)


def test_what_only_a_direct_reading_can_answer(host, serve):
    assert host.run(SMI).was_direct
    host.start(serve)
    for words in [f"--sysroot {host.node.root}", f"--nvml-library {host.node.library}"]:
        assert host.run(f"{words} {SMI}").was_direct
    assert host.run("query -o activity.sm").was_direct
    assert host.run("query -i 9").status == 2
    assert host.run(SMI, prefix=["unshare", "--pid", "--fork"]).was_direct


@pytest.mark.parametrize("path", ["dev/nvidia2", "dev/nvidiactl"])
def test_a_device_that_the_caller_lacks(host, serve, path):
    host.start(serve)
    (host.node.root / path).unlink()
    assert host.run(SMI).was_direct


def test_a_gpu_that_the_server_lacks(host, serve):
    host.start(serve)
    (host.node.root / "proc/driver/nvidia/gpus/0000:ff:00.0").mkdir()
    (host.node.root / "dev/nvidia4").touch()
    assert host.run(SMI).was_direct


def test_a_library_that_the_caller_would_load_is_of_another_release(host, serve):
    host.start(serve)
    library = host.node.library
    upgraded = shutil.copy(library, library.with_name("libnvidia-ml.so.590.1"))
    library.unlink()
    library.symlink_to(upgraded)
    assert host.run(SMI).was_direct


@pytest.mark.parametrize(
    "change",
    [
        {"MigMode": [1, 1], "mig/0": machines.mig().gpus[0]["mig/0"]},
        {"*": {"error": 15}},
        {"MemoryInfo": {"error": 4}},
    ],
)
def test_mig_and_failures_are_read_directly(host, serve, change):
    host.start(serve)
    host.machine.gpus[1] |= change
    host.node.update()
    assert host.run(SMI).was_direct


def test_mig_without_instances_is_read_directly(host, serve):
    host.machine.gpus[1]["MigMode"] = [1, 1]
    host.node.update()
    host.start(serve)
    assert host.run(SMI).was_direct
    assert not host.run(f"{SMI} -i 0").was_direct


def test_a_server_that_is_slow_released_or_killed(host, serve):
    server = host.start(serve)
    expected = host.run(SMI).out
    os.kill(server.samplers()[0], signal.SIGSTOP)
    results = [host.run(SMI)]
    assert host.run("serve release").status == 0
    results.append(host.run(SMI))
    host.run("serve resume")
    wait_for(lambda: not host.run(SMI).was_direct)
    server.process.kill()
    server.process.wait()
    results.append(host.run(SMI))
    assert [(result.out, result.was_direct) for result in results] == [(expected, True)] * 3


def exchange(host, line):
    with socket.socket(socket.AF_UNIX) as client:
        client.connect(str(host.folder / "query"))
        client.sendall(line.encode())
        return client.makefile().read()


def test_the_server_refuses_other_releases_and_gives_only_the_drivers_side(host, serve):
    host.start(serve)
    greeting = f"{host.run('--version').out.strip()} {os.readlink('/proc/self/ns/pid')}"
    answer = exchange(host, f"{greeting} *;\n")
    assert '"process.pid"' in answer
    assert not any(word in answer for word in ("process.name", "process.uid", "event.count"))
    for line in [
        "gpuvet 0.0.0 pid:[1] name;\n",
        f"{greeting} what;\n",
        f"{greeting} name;x\n",
        "\n",
        "",
    ]:
        assert exchange(host, line) == ""
    assert not host.run(SMI).was_direct


def test_an_answer_that_is_garbage(host):
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(host.folder / "query"))
        listener.listen()
        thread = threading.Thread(target=lambda: listener.accept()[0].sendall(b'{"format":\n'))
        thread.start()
        result = host.run(SMI)
        thread.join()
    assert (result.status, result.was_direct) == (0, True)


@needs_root
def test_whose_server_is_trusted(host, serve):
    os.chown(host.folder, 1500, 1500)
    host.start(serve, uid=1500)
    assert not host.run(SMI, prefix=as_user(1600)).was_direct
    assert "another user's" in host.run("serve release", prefix=as_user(1600)).err
    os.chown(host.folder, 1700, 1700)
    assert host.run(SMI, prefix=as_user(1600)).was_direct
    assert not host.run(SMI, prefix=as_user(1500)).was_direct


@needs_root
def test_a_user_sees_no_more_through_roots_server(host, serve):
    (host.node.root / "dev/kmsg").chmod(0o600)
    host.start(serve)
    result = host.run("query --json -o event.count", prefix=as_user(1600))
    assert (result.json[0]["errors"], result.was_direct) == (
        {"event.count": "no_permission"},
        False,
    )
    (host.node.root / "dev/nvidia1").chmod(0o600)
    assert host.run(SMI, prefix=as_user(1600)).was_direct
