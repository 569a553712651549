"""Fleets of simulated nodes. A test file loads this with `pytest_plugins = ["fleets"]`."""

import json
import subprocess
import tempfile
import time
import uuid

import pytest

import machines
from conftest import BUILD, ENVIRONMENT, PROGRAM

RACKS = [f"{number:08x}-3b42-4d68-9f07-a2c4e6081b35" for number in range(1, 9)]
ZERO = str(uuid.UUID(int=0))


class Fleet:
    """Copies of one snapshot, which is quicker than a driver for each. Tests edit `nodes`."""

    def __init__(self, originals, folder):
        self.originals = originals
        self.folder = folder
        self.nodes = {}
        folder.mkdir()

    def add(self, name, kind="hgx_h100"):
        node = self.nodes[name] = json.loads(self.originals[kind])["node"]
        node |= {"host.name": name, "timestamp": time.time()}
        for gpu in node["gpus"]:
            gpu["uuid"] = f"GPU-{uuid.uuid5(uuid.NAMESPACE_URL, name + gpu['uuid'])}"
        return node

    def add_hgx(self, count):
        return [self.add(f"n{number:02}") for number in range(1, count + 1)]

    def add_rack(self, rack, trays):
        for tray in trays:
            self.add(f"r{rack}t{tray:02}", "gb200_tray")["imex.running"] = True
            place = {"platform.tray_index": tray, "platform.chassis_serial_number": f"18{rack}"}
            self.set(f"r{rack}t{tray:02}", place | {"fabric.clusterUuid": RACKS[rack]})

    def set(self, name, values):
        for gpu in self.nodes[name]["gpus"]:
            gpu |= values

    def text(self, name, indent=None):
        document = {"format": "gpuvet-snapshot", "version": 1, "node": self.nodes[name]}
        return json.dumps(document, indent=indent) + "\n"

    def save(self):
        for number, name in enumerate(self.nodes):
            (self.folder / f"{number}.json").write_text(self.text(name))
        return self.folder


@pytest.fixture(scope="session")
def originals():
    texts = {}
    for kind in "hgx_h100", "gb200_tray", "desktop":
        with tempfile.TemporaryDirectory() as folder:
            node = machines.ALL[kind]().install(folder, BUILD / "tests/fake")
            line = [PROGRAM, "snapshot", *node.args]
            texts[kind] = subprocess.check_output(line, env=ENVIRONMENT | node.env)
    return texts


@pytest.fixture
def fleet(originals, tmp_path):
    return Fleet(originals, tmp_path / "fleet")


def verdicts(result):
    return {node["name"]: node["verdict"] for node in result.json["nodes"]}


def outliers(result):
    keys = "node", "field", "value", "usual"
    return [tuple(outlier[key] for key in keys) for outlier in result.json["outliers"]]
