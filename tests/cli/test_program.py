"""Usage, the demo, and how the output looks."""

import json
import os
import pty
import re
import subprocess
import termios

import pytest

import machines

DEMOS = ["hgx-h100", "gb200", "dgx2", "desktop"]


def commands(gpuvet):
    listing = gpuvet("--help").out.split("Commands:\n")[1].split("\n\n")[0]
    return [line.split()[0] for line in listing.splitlines()[1:]]


def test_help_has_examples_and_fits_the_screen(gpuvet):
    for name in ["", *commands(gpuvet)]:
        result = gpuvet(name, "--help")
        assert "Examples:\n  gpuvet" in result.out
        assert max(map(len, result.lines)) <= 80, name
    assert re.fullmatch(r"gpuvet \d+\.\d+\.\d+\n", gpuvet("--version").out)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("lst", "no command 'lst'"),
        ("--bogus", "no option '--bogus'"),
        ("-L", "after 'gpuvet smi'"),
        ("--demo gb200", "write --demo=gb200"),
        ("--demo=h200", "there are hgx-h100, gb200"),
        ("list extra", "unexpected argument 'extra'"),
        ("list --anonymize", "does not apply to 'gpuvet list'"),
        ("--demo --from x", "do not go together"),
        ("--timeout", "needs a value: SECONDS"),
        ("--timeout 0", "above 0"),
        ("--timeout nan", "above 0"),
        ("--format xml", "use table, json or csv"),
        ("--from /no/such/file", "cannot open /no/such/file"),
        ("--sysroot /no/such/folder", "cannot use /no/such/folder"),
        ("query -o memory.usd", "did you mean 'memory.used'"),
        ("query -o nvlink.state,process.pid", "different parts"),
        ("query --count 2", "needs --loop"),
        ("fields nothing-like-it", "no field mentions"),
    ],
)
def test_bad_usage(gpuvet, words, message):
    result = gpuvet(words, status=2)
    assert message in result.err
    assert not result.out


def test_field_names_are_forgiving(gpuvet):
    [row] = gpuvet("query --demo=desktop --json -o", b"Index, CLOCKS.SM", "-o gpu_name").json
    assert list(row)[:3] == ["index", "clocks.current.sm", "name"]


def test_a_lone_star_is_all_that_a_gpu_has(gpuvet):
    [row] = gpuvet("query --demo=desktop --json -o *").json
    assert {"driver_version", "fan.speed"} <= row.keys()
    assert not {"activity.sm", "process.pid"} & row.keys()


def test_a_json_loop_is_a_line_for_each_pass(gpuvet):
    lines = gpuvet("query --demo -o index --json --loop 0.01 -c 3").lines
    assert [len(json.loads(line)) for line in lines] == [8, 8, 8]


@pytest.mark.parametrize("demo", DEMOS)
def test_the_demo_says_that_it_is_simulated(gpuvet, demo):
    source = f"--demo={demo}"
    for name in ["", "list", "query", "ps", "nvlink", "fabric"]:
        assert gpuvet(name, source).out.startswith("Simulated:")
        assert all(gpuvet(name, source, "--json").column("simulated"))
        assert gpuvet(name, source, "--format csv").lines[0].endswith(",simulated")
    assert "simulated" in gpuvet("smi -L", source).err
    saved = gpuvet("snapshot --anonymize", source).out.encode()
    assert gpuvet("--from -", stdin=saved).out.startswith("Simulated:")


@pytest.mark.parametrize("name", machines.ALL)
def test_the_overview_fits_80_columns(gpuvet, name):
    machine = machines.ALL[name]()
    machine.add_process(0, 4194303, 2**33, argv=["python3", "x" * 200])
    for language in ["C.UTF-8", "C"]:
        result = gpuvet(machine, env={"LANG": language})
        assert max(map(len, result.lines)) <= 80
        assert len(result.lines) <= len(machine.gpus) + 14
        assert not [line for line in result.lines if line != line.rstrip()]
    assert result.out.isascii()


def test_the_overview(gpuvet):
    machine = machines.a100_pcie()
    machine.hostname = "node7"
    for gpu in machine.gpus:
        gpu |= {"UtilizationRates": [0, 0], "Temperature/0": 30, "PowerUsage": 50_000}
    machine.gpus[1] |= {"UtilizationRates": [50, 9], "CurrentClocksEventReasons": 0x88}
    machine.gpus[2] |= {"Name": "Another"}
    machine.gpus[3]["Handle"] = {"error": 15}
    machine.add_process(1, 4242, 40 * 2**30)
    assert gpuvet(machine).lines[:-1] == [
        "Node    node7, driver 580.178.04, CUDA 13.0",
        "GPUs    GPU 0-1: NVIDIA A100 80GB PCIe",
        "        GPU 2: Another",
        "Clocks  GPU 1: slowed by the power brake",
        "",
        "GPU  Load             Memory                     Temp       Power  NVLink",
        "  0  ··········   0%  ··········   0.0 / 80 GiB  30°C  50 / 300 W   12/12",
        "  1  ■■■■■·····  50%  ■■■■■·····  40.0 / 80 GiB  30°C  50 / 300 W   12/12",
        "  2  ··········   0%  ··········   0.0 / 80 GiB  30°C  50 / 300 W   12/12",
        "  3  lost             lost                       lost        lost    lost",
        "",
        "GPU   PID  User     Type     Memory  Command",
        "  1  4242  trainer  C     40960 MiB  python3 train.py",
        "",
        "fail    GPU 3: A GPU has fallen off the bus",
        "fail    GPU 1: The power brake is on",
    ]


def on_terminal(command, *words, **env):
    line, environment = command(*words)
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 60))
    subprocess.run(line, env=environment | {"TERM": "xterm"} | env, stdout=terminal, check=True)
    os.close(terminal)
    with open(screen, "rb", buffering=0) as file:
        return file.read(65536).decode()


def test_colour_only_on_a_terminal_that_wants_it(gpuvet, command):
    assert "\033[" in on_terminal(command, "ps --demo", NO_COLOR="")
    assert "\033[" not in on_terminal(command, "ps --demo", NO_COLOR="1")
    assert "\033[" not in gpuvet("ps --demo", env={"TERM": "xterm"}).out


def test_wide_characters_are_cut_to_the_terminal(command):
    machine = machines.h100_vm()
    machine.add_process(0, 10, 2**20, argv=["训" * 80])
    row = on_terminal(command, "ps", machine, NO_COLOR="1").splitlines()[1]
    assert len(row) + row.count("训") in (59, 60)
    assert row.endswith("训…")


def test_output_that_cannot_be_written_is_an_error(command):
    line, environment = command("query --demo --loop 0.01")
    with open("/dev/full", "w") as full:
        done = subprocess.run(line, env=environment, stdout=full, stderr=subprocess.PIPE)
    assert (done.returncode, b"cannot write the output" in done.stderr) == (2, True)
