"""Prints all of the library that a compiled program relies on. Usage: abi.py LIBRARY"""

import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

HEADER = Path(__file__).parents[1] / "include/gpuvet.h"


def without_names(declaration: str) -> str:
    return re.sub(r"(?<=[\w*])( |(?<=\*))\w+(?=[,)])", "", declaration)


def functions(code: str, library: str) -> Iterator[str]:
    exported = subprocess.check_output(["nm", "-D", "--defined-only", library], text=True)
    for name, version in sorted(re.findall(r" [^A] (\w+)@@(\S+)", exported)):
        [declaration] = re.findall(rf"[\w *]+\b{name}\([^)]*\)", code)
        yield f"{version} {without_names(declaration.strip())}"


def types(code: str) -> Iterator[str]:
    for kind, name, body in re.findall(r"(enum|struct|union) (\w+) \{(.*?)\}", code):
        pieces = body.split("," if kind == "enum" else ";")
        for position, member in enumerate(piece.strip() for piece in pieces if piece.strip()):
            yield f"{name}: {member}" if kind == "enum" else f"{name}[{position}]: {member}"


def main() -> None:
    text = re.sub(r"/\*.*?\*/", "", HEADER.read_text(), flags=re.DOTALL)
    code = " ".join(re.sub(r"^#.*", ";", text, flags=re.MULTILINE).split())
    constants = re.findall(r"^#define \w+ .+", text, re.MULTILINE)
    print(*functions(code, sys.argv[1]), *types(code), *constants, sep="\n")


if __name__ == "__main__":
    main()
