"""What is in an NVIDIA GPU node, how it is wired, and whether it is fit for a job.

Importing this loads nothing; the first call loads libgpuvet, and the first reading the driver.
"""

from ._library import DriverError, Error, InputError, NotFoundError, UncertainError, UnmetError
from ._node import Node, Poller, available, check, place, read
from ._parts import Field, Part, fields
from ._snapshot import Finding, Path, Placement, Report, Seat, Snapshot, demo, load, loads

__all__ = [
    "DriverError",
    "Error",
    "Field",
    "Finding",
    "InputError",
    "Node",
    "NotFoundError",
    "Part",
    "Path",
    "Placement",
    "Poller",
    "Report",
    "Seat",
    "Snapshot",
    "UncertainError",
    "UnmetError",
    "available",
    "check",
    "demo",
    "fields",
    "load",
    "loads",
    "place",
    "read",
]
