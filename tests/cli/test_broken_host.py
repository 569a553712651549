"""Each file of sysfs and procfs in turn is missing, empty, unreadable and garbage."""

import contextlib
import re
from collections import defaultdict
from itertools import product

import pytest

from breaking import SICK, THOROUGH, Patient, share_of

DAMAGES = {
    "missing": lambda path: None,
    "empty": lambda path: path.write_bytes(b""),
    "unreadable": lambda path: path.mkdir(),
    "garbage": lambda path: path.write_bytes(b"\xff\x1b[2J %s -1 x: \x80\n" * 500),
}


# Any content of these is a reading: free text, a name that is looked for, or a list of entries.
ANYTHING_GOES = {"hostname", "osrelease", "fw_ver", "comm", "kmsg", "config"}
# A device of no known NUMA node gets one of its own, and a port of no known state may be used.
# Cards are numbered as they are found.
DERIVED = ["numa.count", "port.role", "card.id"]


@contextlib.contextmanager
def damaged(paths, damage):
    contents = {path: path.read_bytes() for path in paths}
    for path in paths:
        path.unlink()
        DAMAGES[damage](path)
    yield
    for path, content in contents.items():
        path.rmdir() if path.is_dir() else None
        path.write_bytes(content)


def files_by_name(node):
    groups = defaultdict(list)
    for path in node.machine.sysroot():
        if (node.root / path).is_file() and not (node.root / path).is_symlink():
            groups[re.sub(r"\d+", "", path.split("/")[-1])].append(node.root / path)
    return groups


def problems_with(patient, file, paths, damage):
    with damaged(paths, damage):
        complaints = list(patient.complaints(False, damage == "missing", DERIVED))
    is_a_reading = file in ANYTHING_GOES and damage in ("empty", "garbage")
    if is_a_reading or (file in ("channel", "comm") and damage == "missing"):
        return []
    return [f"{paths[0]} is {damage}: {complaint}" for complaint in complaints]


@pytest.mark.parametrize("name", SICK)
def test_each_file_is_damaged(install, name):
    """Those of one name together, so that no sibling can cover for them."""
    patient = Patient(name, install)
    groups = files_by_name(patient.node)
    problems = []
    for damage, file in share_of(product(DAMAGES, groups), patient):
        problems += problems_with(patient, file, groups[file], damage)
    assert not problems, "\n".join(problems)


@pytest.mark.skipif(not THOROUGH, reason="'./dev break' runs it")
def test_each_file_is_damaged_alone(install):
    patient = Patient("tray", install)
    problems = []
    for file, paths in files_by_name(patient.node).items():
        for path, damage in product(paths, DAMAGES):
            problems += problems_with(patient, file, [path], damage)
    assert not problems, "\n".join(problems)
