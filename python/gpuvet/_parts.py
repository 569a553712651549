"""Fields, and the parts of a node that have values for them."""

from __future__ import annotations

import functools
from ctypes import c_void_p
from types import MappingProxyType, SimpleNamespace

from . import _library as c

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any


class Field(SimpleNamespace):
    name: str
    scope: str
    type: str
    unit: str
    help: str


def describe_field(field: c_void_p) -> Field:
    kinds = {
        kind: c.text(f"{kind}_name", c.number(f"field_{kind}", field))
        for kind in ("scope", "type", "unit")
    }
    return Field(name=c.text("field_name", field), **kinds, help=c.text("field_help", field))


def fields() -> list[Field]:
    return [describe_field(field) for field in c.items("field_at")]


@functools.lru_cache(maxsize=1024)
def field_named(name: str) -> Field:
    """By its name or alias."""
    if not isinstance(name, str) or not (field := c.pointer("field_find", c.encode(name))):
        raise KeyError(name)
    return describe_field(field)


class Part(dict[str, "Any"]):
    """The node or one thing in it, as a dict of the fields that have a value.

    Asking for another field gives that of a part above, or else None; `reason()` says why.
    """

    scope = "gpu"
    parent: Part | None = None
    _errors: Mapping[str, str] = MappingProxyType({})
    _children: Mapping[str, list[Part]] = MappingProxyType({})

    def _owner(self, field: Field) -> Part:
        part: Part | None = self
        while part is not None and part.scope != field.scope:
            part = part.parent
        if part is None:
            raise KeyError(f"{field.name} is a field of a {field.scope}, not of a {self.scope}")
        return part

    def __missing__(self, name: str) -> Any:
        field = field_named(name)
        return self._owner(field).get(field.name)

    def reason(self, name: str) -> str | None:
        """Such as "unsupported" or "gpu_lost"; None if there is a value."""
        field = field_named(name)
        owner = self._owner(field)
        return None if field.name in owner else owner._errors.get(field.name, "not_collected")

    def parts(self, scope: str) -> list[Part]:
        """Those of a scope that are in this one, such as "nvlink", "mig", "process" or "port"."""
        if scope not in scopes():
            raise c.NotFoundError(f"there is no scope {scope!r}; there are {', '.join(scopes())}")
        return self._children.get(scope, [])


@functools.cache
def scopes() -> dict[str, int]:
    found: dict[str, int] = {}
    while name := c.text("scope_name", len(found)):
        found[name] = len(found)
    return found


def make_part(saved: dict[str, Any], scope: str = "node", parent: Part | None = None) -> Part:
    """From its object in a snapshot's JSON. A part's first key is a field of its own scope."""
    part = Part((key, value) for key, value in saved.items() if not isinstance(value, dict | list))
    part.scope, part.parent = scope, parent
    part._errors = saved.get("errors", {})
    lists = {
        field_named(next(iter(each[0]))).scope: each
        for each in saved.values()
        if isinstance(each, list)
    }
    part._children = {
        inner: [make_part(child, inner, part) for child in each] for inner, each in lists.items()
    }
    return part
