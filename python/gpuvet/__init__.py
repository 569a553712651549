"""What is in an NVIDIA GPU node, how it is wired, and whether it is fit for a job.

Importing this loads nothing; the first call loads libgpuvet, and the first reading the driver.
"""

from ._library import DriverError, Error, InputError, NotFoundError, UncertainError, UnmetError
from ._node import Node, Poller, available, check, place, read
from ._parts import Field, Part, fields
from ._snapshot import Snapshot, demo, load, loads

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._analyses import Finding, Path, Placement, Report, Seat
else:

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module 'gpuvet' has no attribute {name!r}")
        from . import _analyses

        return getattr(_analyses, name)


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
