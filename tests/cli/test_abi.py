"""Compares our declarations of NVML with NVIDIA's headers, by compiling static assertions."""

import functools
import os
import re
import subprocess
from pathlib import Path

import pytest

SOURCES = Path(__file__).resolve().parents[2] / "src" / "nvml"
ABI = (SOURCES / "abi.h").read_text()
FUNCTIONS = (SOURCES / "functions.def").read_text()
FOLDERS = [folder for folder in os.environ.get("GPUVET_NVML_HEADERS", "").split(":") if folder]

THEIR_HEADER = "#define NVML_NO_UNVERSIONED_FUNC_DEFS\n#include <nvml.h>\n"

COMPARISONS = """
#include <cstddef>
#include <type_traits>

// Handles point to incomplete types, which count as size 0.
template <class T, class = void> constexpr size_t size_of = 0;
template <class T> constexpr size_t size_of<T, std::void_t<decltype(sizeof(T))>> = sizeof(T);

template <class Ours, class Theirs> constexpr bool alike =
    size_of<Ours> == size_of<Theirs> && std::is_pointer_v<Ours> == std::is_pointer_v<Theirs>;
template <class Ours, class Theirs> constexpr bool alike<Ours *, Theirs *> = alike<Ours, Theirs>;
template <class Theirs> constexpr bool alike<nv_gpm_query *, Theirs *> =
    sizeof(nv_gpm_query) >= sizeof(Theirs);

template <class Ours, class Theirs> constexpr bool same_call = false;
template <class R, class... Ours, class S, class... Theirs>
constexpr bool same_call<R(Ours...), S(Theirs...)> = [] {
    if constexpr (sizeof...(Ours) == sizeof...(Theirs))
        return alike<R, S> && (alike<Ours, Theirs> && ...);
    return false;
}();
"""


def run_compiler(folder, source, *options):
    command = [os.environ.get("CXX", "c++"), "-std=c++17", "-w", "-I", folder, *options]
    return subprocess.run(
        [*command, "-x", "c++", "-"],
        input=source,
        capture_output=True,
        text=True,
        check=False,
        env=os.environ | {"LC_ALL": "C"},
    )


def member_names(body):
    """Of a struct's body. A struct inside it counts as one member."""
    body = re.sub(r"/\*.*?\*/|\{[^{}]*\}|\[[^]]*\]", "", body, flags=re.DOTALL)
    return re.findall(r"(\w+)\s*[;,]", body)


class Header:
    def __init__(self, folder):
        result = run_compiler(folder, THEIR_HEADER, "-E", "-P", "-dD")
        assert result.returncode == 0, result.stderr
        self.names = set(re.findall(r"\w+", result.stdout))
        code = re.sub(r"^#.*", "", result.stdout, flags=re.MULTILINE)
        structs = re.findall(r"typedef struct[\w\s]*\{((?:[^{}]|\{[^{}]*\})*)\}\s*(\w+);", code)
        self.structs = {name: member_names(body) for body, name in structs}
        # Told by a neighbouring id, so that the ids under test do not vouch for themselves.
        self.has_r575_ids = bool(re.search(r"_PWR_SMOOTHING_ENABLED\s+256\b", result.stdout))


read_header = functools.cache(Header)


def our_constants(abi):
    """Pairs of our name and theirs."""
    for name, comment in re.findall(r"\b(NV_\w+) =[^,]*,(?: */\* (\w+) \*/)?", abi):
        yield name, comment or "NVML_" + name.removeprefix("NV_").removesuffix("_R575")


def our_structs(abi):
    """Our name, their name and our members, once for each type that the comment names."""
    for comment, name, body in re.findall(r"([^\n]*)\nstruct (\w+) \{([^}]*)\}", abi):
        for theirs in re.findall(r"nvml\w+_t", comment) or ["no type in the comment"]:
            yield name, theirs, member_names(body)


# Each of these yields (item, condition), with no condition if the header lacks the item.


def constant_checks(header, abi):
    for ours, theirs in our_constants(abi):
        moved = ours.endswith("_R575") or f"{ours}_R575" in abi
        applies = not moved or ours.endswith("_R575") == header.has_r575_ids
        found = applies and theirs in header.names
        yield ours, f"(long long){ours} == (long long){theirs}" if found else None


def struct_checks(header, abi):
    for ours, theirs, members in our_structs(abi):
        item = f"{ours} as {theirs}"
        if theirs not in header.structs:
            yield item, None
            continue
        may_be_larger = ours == "nv_gpm_query"
        yield item, f"sizeof({ours}) {'>=' if may_be_larger else '=='} sizeof({theirs})"
        yield item, f"{len(members)} == {len(header.structs[theirs])}"
        for mine, other in zip(members, header.structs[theirs], strict=False):
            fits = ">=" if may_be_larger and mine == members[-1] else "=="
            yield f"{item}: {mine}", f"offsetof({ours}, {mine}) == offsetof({theirs}, {other})"
            yield f"{item}: {mine}", f"sizeof({ours}::{mine}) {fits} sizeof({theirs}::{other})"


def function_checks(header, abi, functions):
    # An older header declares a call with the older version of its struct.
    known = {ours for ours, theirs, _ in our_structs(abi) if theirs in header.structs}
    for name, parameters in re.findall(r"^FUNCTION\((\w+),([^)]*)\)", functions, re.MULTILINE):
        structs = set(re.findall(r"struct (\w+)", parameters))
        found = f"nvml{name}" in header.names and structs <= known
        condition = f"same_call<nv_return({' '.join(parameters.split())}), decltype(nvml{name})>"
        yield name, condition if found else None


def checks(folder, abi=ABI, functions=FUNCTIONS):
    header = read_header(folder)
    yield from constant_checks(header, abi)
    yield from struct_checks(header, abi)
    yield from function_checks(header, abi, functions)


def mismatches(folder, abi=ABI, functions=FUNCTIONS):
    assertions = "".join(
        f'static_assert({condition}, "<<{item}>>");\n'
        for item, condition in checks(folder, abi, functions)
        if condition
    )
    result = run_compiler(folder, THEIR_HEADER + abi + COMPARISONS + assertions, "-fsyntax-only")
    failed = set(re.findall(r"error: static.assert.*<<(.*)>>", result.stderr))
    assert failed or result.returncode == 0, result.stderr
    return failed


def test_headers_are_given():
    assert FOLDERS, "set GPUVET_NVML_HEADERS to folders that hold nvml.h, separated by colons"


@pytest.mark.parametrize("folder", FOLDERS)
def test_declarations_match(folder):
    assert mismatches(folder) == set()


def test_every_item_is_in_some_header():
    results = [check for folder in FOLDERS for check in checks(folder)]
    assert {item for item, _ in results} == {item for item, condition in results if condition}


def test_no_declaration_escapes_the_parser():
    code = re.sub(r"/\*.*?\*/", "", ABI + FUNCTIONS, flags=re.DOTALL)
    enums = "".join(re.findall(r"enum[\w\s]*\{([^}]*)\}", code))
    assert set(re.findall(r"\b[A-Z]\w+", enums)) == {ours for ours, _ in our_constants(ABI)}
    assert set(re.findall(r"struct (\w+)\s*\{", code)) == {ours for ours, _, _ in our_structs(ABI)}
    for folder in FOLDERS:
        found = list(function_checks(read_header(folder), ABI, FUNCTIONS))
        assert len(found) == code.count("FUNCTION(")


@pytest.mark.parametrize(
    ("right", "wrong", "item"),
    [
        ("GPU_IS_LOST = 15", "GPU_IS_LOST = 16", "NV_ERROR_GPU_IS_LOST"),
        ("SW_THERM_SLOWDOWN_R575 = 251", "SW_THERM_SLOWDOWN_R575 = 269", "SLOWDOWN_R575"),
        ("unsigned pid;", "uint64_t pid;", "nv_process as nvmlProcessInfo_v2_t: pid"),
        ("unsigned none;", "", "nv_spare_rows"),
        ("NV_GPM_METRIC_ROOM 1024", "NV_GPM_METRIC_ROOM 8", "nv_gpm_query"),
        ("FanSpeed, nv_device, unsigned *", "FanSpeed, nv_device, uint64_t *", "FanSpeed"),
        ("FanSpeed, nv_device, unsigned *", "FanSpeed, nv_device, uint64_t", "FanSpeed"),
        ("FanSpeed, nv_device,", "FanSpeed, nv_device, unsigned,", "FanSpeed"),
    ],
)
def test_a_wrong_declaration_is_caught(right, wrong, item):
    abi, functions = ABI.replace(right, wrong), FUNCTIONS.replace(right, wrong)
    assert any(item in failed for f in FOLDERS for failed in mismatches(f, abi, functions))
