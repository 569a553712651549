"""NVLink, C2C and the fabric."""

from collections import Counter

import pytest

import machines

CLUSTER = bytes(range(16))


@pytest.mark.parametrize(
    ("builder", "links", "version", "far_end"),
    [
        (machines.hgx_h100, 8 * 18, "4.0", "switch"),
        (machines.hgx_b300, 8 * 18, "5.0", "switch"),
        (machines.v100_cube_mesh, 8 * 6, "2.0", "gpu"),
        (machines.links36, 36, None, "switch"),
    ],
)
def test_the_count_comes_from_the_device(gpuvet, builder, links, version, far_end):
    rows = gpuvet("nvlink --json", builder()).json
    assert Counter((row["state"], row["remote.type"], row["peer_traffic"]) for row in rows) == {
        ("active", far_end, True): links
    }
    assert version in (None, rows[-1]["version"])


def test_states(gpuvet, query):
    machine = machines.hgx_b300()
    for link, state in enumerate(["inactive", "sleep", 3, 9]):
        machine.set_link(0, link, state)
    rows = gpuvet("nvlink -i 0 --json", machine).json
    assert [row["state"] for row in rows[:5]] == ["inactive", "sleep", "active", 9, "active"]
    assert [row["peer_traffic"] for row in rows[:3]] == [False, True, False]
    assert rows[0]["errors"]["speed"] == "not_applicable"
    assert rows[4]["errors"]["remote.bus_id"] == "unsupported"  # FFFFFFFF:FF:FF.0
    assert query(machine, "nvlink.up")[0]["nvlink.up"] is None
    overview = gpuvet(machine).out
    assert "16?/18" in overview
    assert "GPU 0: 1 of its active links cannot carry peer traffic" in overview


def test_links_are_found_when_the_driver_will_not_count_them(query):
    machine = machines.hgx_h100()
    machine.gpus[0]["field/91"] = {"error": 3}
    assert query(machine, "nvlink.up")[0]["nvlink.up"] == 18


@pytest.mark.parametrize("code", [2, 3, 999])
def test_a_link_that_refuses_is_unknown_not_down(gpuvet, query, code):
    machine = machines.hgx_h100()
    machine.gpus[0] |= {"field/165/4": {"error": code}, "NvLinkState/4": {"error": code}}
    row = gpuvet("nvlink -i 0 --link 4 --json", machine).json[0]
    assert (row["state"], row["speed"], row["peer_traffic"]) == (None, None, None)
    assert "unknown" in gpuvet("nvlink -i 0 --link 4", machine).lines[1]
    assert [row["nvlink.up"] for row in query(machine, "nvlink.up")[:2]] == [None, 18]
    assert "17?/18" in gpuvet(machine).out


def test_a_link_that_the_device_lacks_is_an_error(gpuvet):
    result = gpuvet("nvlink --link 18", machines.gb200_tray(), status=2)
    assert "GPU 0 has no NVLink 18; it has 0 to 17" in result.err
    assert gpuvet("nvlink --link 35 --json", machines.links36()).column("link") == [35]
    assert "reports none" in gpuvet("nvlink --link 0", machines.h100_vm(), status=2).err


def test_cards_with_and_without_bridges(gpuvet):
    assert set(gpuvet("nvlink --json", machines.a100_pcie(bridged=False)).column("state")) == {
        "inactive"
    }
    machine = machines.a100_pcie(bridged=True)
    far_ends = gpuvet("nvlink -i 0 --json", machine).column("remote.bus_id")
    assert far_ends == [machine.gpus[1].bus_id] * 12


def test_no_links_is_no_error_but_an_unknown_count_is(gpuvet):
    machine = machines.h100_vm()
    assert gpuvet("nvlink --json", machine).json == []
    machine.gpus[0]["field/91"] = {"error": 999}
    result = gpuvet("nvlink", machine, status=3)
    assert "unknown (driver_error)" in result.err
    assert not result.out


def test_error_counters_of_each_generation(gpuvet):
    old = machines.v100_cube_mesh(driver="470.256.02")
    old.gpus[0] |= {"NvLinkErrorCounter/2/0": 5, "NvLinkErrorCounter/2/3": 6}
    row = gpuvet("nvlink -i 0 --link 2 --json", old).json[0]
    assert (row["errors.replay"], row["errors.crc_data"], row["errors.symbol"]) == (5, 6, None)
    assert row["speed"] == 25_781_000_000
    assert "replay 5, crc_data 6" in gpuvet("nvlink -i 0", old).out

    hopper = machines.hgx_h100()
    hopper.gpus[0]["field/162/17"] = 7
    assert gpuvet("nvlink -i 0 --json", hopper).column("errors.recovery") == [0] * 17 + [7]

    new = machines.hgx_b300()
    new.gpus[0] |= {"field/221/1": 8, "field/215/1": 9, "field/220/1": 3 << 8 | 12}
    clean, row = gpuvet("nvlink -i 0 --json", new).json[:2]
    assert (row["errors.symbol"], row["errors.recovery"], row["errors.replay"]) == (8, 9, None)
    assert (row["ber.effective"], clean["ber.effective"]) == (3e-12, 0)
    assert "bit error rate 3e-12" in gpuvet("nvlink -i 0", new).out


def test_throughput(gpuvet):
    machine = machines.hgx_h100()
    machine.gpus[0] |= {"field/138/1": {"value": 0, "per_second": 10**6}, "field/139/1": 3}
    row = gpuvet("nvlink -i 0 --link 1 --rates --json", machine).json[0]
    assert (row["rx_bytes"], row["rx_rate"]) == (3072, 0)
    assert 0.1 < row["tx_rate"] / (1024 * 10**6) < 10


def test_c2c_links(gpuvet):
    machine = machines.gb200_tray()
    machine.gpus[0] |= {"field/171/1": 0, "field/232/0": 4}
    rows = gpuvet("nvlink --c2c -i 0 --json", machine).json
    assert [(row["link"], row["state"]) for row in rows[:2]] == [(0, "active"), (1, "inactive")]
    assert rows[0]["errors.replay"] == 4


def fabric(gpuvet, driver="580.178.04", **raw):
    """GPU 0's fabric fields that have a value, by the last word of their names."""
    machine = machines.gb200_tray(driver=driver)
    machine.set_fabric(0, **{"state": 3} | raw)
    row = gpuvet("fabric -i 0 --json", machine).json[0]
    return {key.split(".")[-1]: v for key, v in row.items() if v is not None and "." in key}


def test_mask_0x180(gpuvet):
    assert fabric(gpuvet, mask=0x180, summary=1, clique=7, cluster=CLUSTER) == {
        "state": "completed",
        "status": "success",
        "clusterUuid": "00010203-0405-0607-0809-0a0b0c0d0e0f",
        "cliqueId": 7,
        "summary": "healthy",
        "access_timeout_recovery": False,
        "incorrect_configuration": "none",
        "mask": 0x180,
    }


@pytest.mark.parametrize(
    ("mask", "item", "value"),
    [
        (0x1, "bandwidth", "degraded"),
        (0xAA, "bandwidth", "full"),
        (0x4, "route_recovery_in_progress", True),
        (0x10, "route_unhealthy", True),
        (0xAA, "route_unhealthy", False),
        (0x30, "route_unhealthy", 3),
        (0x40, "access_timeout_recovery", True),
        (0x600, "incorrect_configuration", "incompatible_firmware"),
        (0x700, "incorrect_configuration", "invalid_location"),
        (0x800, "incorrect_configuration", "gpu_state_invalid"),
        (0xE00, "incorrect_configuration", 14),
        (0x1000, "partition_assigned", True),
        (0x2000, "partition_assigned", False),
        (0x8000, "manager", "disconnected"),
        (0x80000, "access_capacity", "limited"),
    ],
)
def test_each_health_item(gpuvet, mask, item, value):
    found = fabric(gpuvet, mask=mask)[item]
    assert (found, type(found)) == (value, type(value))


def test_status_only_once_completed(gpuvet):
    assert fabric(gpuvet, state=2) == {"state": "in_progress", "mask": 0}
    assert fabric(gpuvet, state=0, mask=0xAA) == {}
    assert fabric(gpuvet, state=7)["state"] == 7
    assert fabric(gpuvet, status=23)["status"] == "insufficient_resources"
    assert "Fabric  In Progress" in gpuvet(machines.hgx_b300(fabric="in_progress")).out


@pytest.mark.parametrize(
    ("driver", "known"),
    [
        ("580.178.04", {"cliqueId", "bandwidth", "summary"}),
        ("550.127.08", {"cliqueId", "bandwidth"}),
        ("535.104.05", {"cliqueId"}),
        ("470.256.02", set()),
    ],
)
def test_fabric_steps_down(gpuvet, driver, known):
    found = fabric(gpuvet, driver, clique=5, mask=0x2, summary=1)
    assert found.keys() & {"cliqueId", "bandwidth", "summary"} == known


def test_the_table_folds_gpus_that_agree(gpuvet):
    machine = machines.hgx_b300()
    machine.set_fabric(2, state=3, status=999, mask=0x10)
    headings = [line for line in gpuvet("fabric", machine).lines if line.startswith("GPU")]
    assert headings == ["GPU 0, 1", "GPU 2", "GPU 3, 4, 5, 6, 7"]
    assert "GPU 2: Completed, status Unknown Error, route unhealthy True" in gpuvet(machine).out
