import pytest

import machines


@pytest.fixture
def diff(gpuvet, tmp_path):
    """The differences as (topic, part, field, before, after). The exit status must agree."""

    def run(before, after, differ=True):
        paths = tmp_path / "a.json", tmp_path / "b.json"
        for path, machine in zip(paths, (before, after), strict=True):
            gpuvet("snapshot", path, machine)
        rows = gpuvet("diff --json", *paths, status=int(differ)).json
        return [
            tuple(row[key] for key in ("topic", "part", "field", "before", "after")) for row in rows
        ]

    return run


@pytest.mark.parametrize("build", machines.ALL.values())
def test_load_and_heat_are_no_difference(diff, build):
    later = build()
    later.make_busy(0)
    later.gpus[0] |= {"Temperature/0": 70, "CurrPcieLinkGeneration": 1, "ClockInfo/1": 1500}
    later.add_process(0, 4242, 2**30)
    later.uptime += 5000
    assert diff(build(), later, differ=False) == []


@pytest.mark.parametrize(
    ("key", "value", "topic", "field", "after"),
    [
        ("VbiosVersion", "96.00.01", "firmware", "vbios_version", "96.00.01"),
        ("PersistenceMode", 0, "settings", "persistence_mode", False),
        ("RemappedRows", [3, 0, 0, 0, 0, 0], "errors", "remapped_rows.correctable", 3),
        ("Serial", "1650000000001", "replaced", "serial", "1650000000001"),
    ],
)
def test_one_change_is_one_row(diff, key, value, topic, field, after):
    later = machines.hgx_h100()
    later.gpus[3][key] = value
    [row] = diff(machines.hgx_h100(), later)
    assert (*row[:3], row[4]) == (topic, "GPU 3", field, after)


def test_between_hosts_serials_are_no_difference(diff):
    assert diff(machines.gb200_tray(tray=1), machines.gb200_tray(tray=2), differ=False) == []


def test_a_link_that_went_down(diff):
    later = machines.hgx_h100()
    later.set_link(2, 7, "inactive")
    later.set_link(3, 7, "sleep")
    assert diff(machines.hgx_h100(), later) == [
        ("wiring", "GPU 2 link 7", "nvlink.state", "active", "inactive")
    ]


def test_a_gpu_that_is_gone_does_not_shift_the_others(diff):
    later = machines.hgx_h100()
    later.gpus.append(later.gpus.pop(2))
    later.take_from_driver()
    rows = diff(machines.hgx_h100(), later)
    assert [row for row in rows if row[1].startswith("GPU")] == [
        ("hardware", "GPU 2", None, "present", "absent")
    ]


def test_a_new_xid(diff):
    later = machines.hgx_h100()
    later.log_xid(1, 48, "pid=1, name=a, An uncorrectable double bit error")
    [row] = diff(machines.hgx_h100(), later)
    assert (row[0], " 48 " in row[1], row[3:]) == ("errors", True, ("absent", "present"))


def test_people_see_one_row_for_a_change_on_every_gpu(gpuvet, tmp_path):
    later = machines.hgx_h100()
    for gpu in later.gpus:
        gpu["VbiosVersion"] = "96.00.01"
    gpuvet("snapshot", tmp_path / "a.json", machines.hgx_h100())
    result = gpuvet(
        "diff", tmp_path / "a.json", "-", stdin=gpuvet("snapshot", later).out.encode(), status=1
    )
    assert (result.out.count("96.00.01"), result.lines[-1][:13]) == (1, "8 differences")


def test_bad_usage(gpuvet, tmp_path):
    assert "two files" in gpuvet("diff one", status=2).err
    assert "No such file" in gpuvet("diff", tmp_path / "a", tmp_path / "b", status=2).err
