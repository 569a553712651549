"""Snapshots, and what the library makes of them."""

import functools
import itertools
import json
import os
from collections.abc import Iterator
from ctypes import byref, c_char_p, c_double, c_size_t, c_void_p, string_at
from typing import NamedTuple

from . import _library as c
from ._parts import Part, make_part, scopes

SAVE_INDENTED, SAVE_SECRETS = 1, 2
VERTEX_GPU, VERTEX_PORT = 0, 1
VIEW_WIRES, VIEW_NCCL = 0, 1
MAX_INPUT_SIZE = 64 << 20
ALL_SEATS = c_size_t(-1)


class Finding(NamedTuple):
    check: str
    severity: str
    action: str
    parts: list[Part]
    evidence: str
    advice: str


class Report(NamedTuple):
    verdict: str  # "pass", "warn", "unknown" or "fail".
    findings: list[Finding]
    not_checked: dict[str, str]  # Why, by check.


class Path(NamedTuple):
    """From a GPU to another or to a port. Bandwidths are GB/s each way."""

    source: Part
    target: Part
    label: str
    bandwidth: float
    nccl_type: str
    nccl_bandwidth: float


class Seat(NamedTuple):
    device: Part  # A GPU or a MIG instance.
    ports: list[Part]
    cpus: str | None
    memory_node: int | None


class Placement(NamedTuple):
    seats: list[Seat]
    cpus: str | None
    notes: list[str]
    passed_over: list[tuple[Part, str]]


def with_reasons(name: str, owner: c.Owned) -> Iterator[tuple[c_void_p, str]]:
    for at in itertools.count():
        reason = c_char_p()
        if not (item := c.pointer(name, owner, at, byref(reason))):
            return
        yield item, (reason.value or b"").decode()


class Snapshot:
    """All that was read of a node at one moment. It never changes."""

    def __init__(self, handle: c.Owned) -> None:
        self._handle = handle

    def __reduce__(self) -> tuple[object, ...]:
        return loads, (self.to_json(),)

    @functools.cached_property
    def node(self) -> Part:
        return make_part(
            json.loads(c.take_text("snapshot_save", self._handle, SAVE_SECRETS))["node"]
        )

    @property
    def gpus(self) -> list[Part]:
        return self.node.parts("gpu")

    @functools.cached_property
    def _parts(self) -> dict[int | None, Part]:
        """By the address of the library's own."""
        found = {}
        pending = [(c.pointer("snapshot_node", self._handle), self.node)]
        while pending:
            address, part = pending.pop()
            found[address.value] = part
            for scope, children in part._children.items():
                pending += zip(
                    c.items("part_child", address, scopes()[scope]), children, strict=True
                )
        return found

    def gpu(self, selector: int | str) -> Part:
        """By index, bus id, serial number, UUID or its start, or "cuda:N"."""
        found = c_void_p()
        c.attempt("snapshot_find_gpu", self._handle, str(selector), byref(found))
        return self._parts[found.value]

    def to_json(self) -> str:
        """What `gpuvet snapshot` writes."""
        return c.take_text("snapshot_save", self._handle, SAVE_INDENTED) + "\n"

    def anonymized(self) -> "Snapshot":
        copy = c.new("snapshot")
        c.attempt("snapshot_copy", copy, self._handle)
        c.call("snapshot_anonymize", None, copy)
        return Snapshot(copy)

    def _finding(self, finding: c_void_p) -> Finding:
        return Finding(
            c.text("rule_id", c.pointer("finding_rule", finding)),
            c.text("verdict_name", c.number("finding_severity", finding)),
            c.text("action_name", c.number("finding_action", finding)),
            [self._parts[part.value] for part in c.items("finding_part", finding)],
            c.text("finding_evidence", finding),
            c.text("finding_advice", finding),
        )

    def check(self, since: "Snapshot | None" = None, **expectations: c.Setting) -> Report:
        """The keywords are the options of `gpuvet check`, such as expect_gpus=8 or ignore=[...]."""
        policy, report = c.configured("policy", expectations), c.Owned("report")
        if since:
            c.call("policy_set_baseline", None, policy, since._handle)
        c.attempt("check", self._handle, policy, report.out)
        return Report(
            c.text("verdict_name", c.number("report_verdict", report)),
            [self._finding(finding) for finding in c.items("report_finding", report)],
            {
                c.text("rule_id", rule): why
                for rule, why in with_reasons("report_not_checked", report)
            },
        )

    def _path(self, *ends: c_void_p) -> Path:
        source, target = (self._parts[c.pointer("vertex_part", end).value] for end in ends)
        wires, nccl = (
            (c.text("path_label", *ends, view), c.call("path_bandwidth", c_double, *ends, view))
            for view in (VIEW_WIRES, VIEW_NCCL)
        )
        return Path(source, target, *wires, *nccl)

    def paths(self) -> list[Path]:
        topology = c.new("topology", self._handle)
        gpus, ports = (
            list(c.items("topology_vertex", topology, kind)) for kind in (VERTEX_GPU, VERTEX_PORT)
        )
        return [self._path(gpu, end) for gpu in gpus for end in gpus + ports if end is not gpu]

    def nccl_xml(self) -> str:
        """For NCCL_TOPO_FILE."""
        return c.take_text("topology_to_nccl_xml", c.new("topology", self._handle))

    def _seat(self, placement: c.Owned, seat: int, device: c_void_p) -> Seat:
        ports = [self._parts[port.value] for port in c.items("placement_port", placement, seat)]
        node = c.number("placement_memory_node", placement, seat)
        return Seat(
            self._parts[device.value],
            ports,
            c.text("placement_cpus", placement, seat) or None,
            node if node >= 0 else None,
        )

    def place(self, gpus: int = 1, **wishes: c.Setting) -> Placement:
        """The keywords are the options of `gpuvet place`, such as min_memory="40GiB"."""
        placement = c.Owned("placement")
        c.attempt(
            "place",
            self._handle,
            c.configured("job", {"gpus": gpus, **wishes}),
            None,
            placement.out,
        )
        devices = enumerate(c.items("placement_device", placement))
        passed_over = with_reasons("placement_passed_over", placement)
        return Placement(
            [self._seat(placement, seat, device) for seat, device in devices],
            c.text("placement_cpus", placement, ALL_SEATS) or None,
            [string_at(note).decode() for note in c.items("placement_note", placement)],
            [(self._parts[device.value], why) for device, why in passed_over],
        )


def loads(contents: str | bytes) -> Snapshot:
    """From a saved snapshot, NCCL's topology XML, or what `nvidia-smi -q -x` prints."""
    data = contents.encode() if isinstance(contents, str) else bytes(contents)
    handle = c.new("snapshot")
    c.attempt("snapshot_load", handle, data, len(data))
    return Snapshot(handle)


def load(path: str | os.PathLike[str]) -> Snapshot:
    with open(path, "rb") as file:
        return loads(file.read(MAX_INPUT_SIZE + 1))


def demo(machine: str | None = None) -> Snapshot:
    """A simulated node, as with --demo."""
    handle = c.new("snapshot")
    c.attempt("snapshot_demo", handle, machine)
    return Snapshot(handle)
