"""A machine installed in a folder."""

import json
import os
import shutil
import time
from pathlib import Path

from .tree import encode, write_tree

NVML = "libnvidia-ml.so.1"
CUDA = "libcuda.so.1"


class Node:
    def __init__(self, machine, folder, fake_dir):
        self.machine = machine
        self.root = Path(folder).absolute() / "root"
        self.library = self.root.parent / "lib" / NVML
        self.args = ["--nvml-library", str(self.library), "--sysroot", str(self.root)]
        # libcuda is found by name only.
        self.env = {"LD_LIBRARY_PATH": str(self.library.parent)}
        self._log = self.library.with_name("calls.log")
        self._installed_at = time.monotonic()
        self._files = {}
        self._clear_earlier_install()
        self.copy_libraries(Path(fake_dir))
        self.update()

    def update(self):
        """Shows the machine's changes to running programs. Symbols stay as they were installed."""
        files = self.machine.sysroot()
        write_tree(self.root, files, self._files)
        self._files = files
        self.describe(self.machine.description())

    def describe(self, description):
        """Changes only what the driver answers."""
        description = description | {"installed_at": self._installed_at}
        draft = self.library.with_name("machine.json.new")
        draft.write_bytes(encode(json.dumps(description, ensure_ascii=False)))
        # The library watches this time, and the kernel's own stamps are too coarse.
        os.utime(draft, ns=(time.time_ns(),) * 2)
        draft.replace(self.library.with_name("machine.json"))

    def calls(self):
        """The calls so far as (GPU index or None, key). A batch is followed by its entries."""
        lines = self._log.read_text().splitlines() if self._log.exists() else []
        return [(None if gpu == "-1" else int(gpu), key) for gpu, key in map(str.split, lines)]

    def clear_calls(self):
        self._log.unlink(missing_ok=True)

    def _clear_earlier_install(self):
        if self.library.with_name("machine.json").exists():
            shutil.rmtree(self.library.parent)
            shutil.rmtree(self.root)

    def copy_libraries(self, fake_dir, lacking=()):
        """Copies, not links: the loader would take two links for one library."""
        code = (fake_dir / NVML).read_bytes()
        for symbol in self.machine.missing_symbols() | set(lacking):
            # Names can share a tail in the string table, but none is the tail of another.
            name = symbol.encode() + b"\0"
            if not symbol.startswith("nvml") or name not in code:
                raise ValueError(f"the fake driver has no {symbol} to remove")
            code = code.replace(name, b"x" + name[1:])
        self.library.parent.mkdir(parents=True, exist_ok=True)
        self.library.write_bytes(code)
        shutil.copyfile(fake_dir / CUDA, self.library.with_name(CUDA))
