"""How input records are laid out, and the limits on them. Both are parts of the configuration."""

from typing import Annotated, Literal

import msgspec
import numpy as np

Count = Annotated[int, msgspec.Meta(ge=1)]
Duration = str | float


class Section(msgspec.Struct, forbid_unknown_fields=True, frozen=True, kw_only=True):
    """A part of the configuration, which refuses a key that it does not know."""


class Malformed(Exception):
    """A record is not edges. The message is the reason that its dead letter gives."""


Field = str | Annotated[tuple[str, ...], msgspec.Meta(min_length=1)]
"""A name, a path such as `call.caller.id`, or several of which the first that is there counts."""

Format = Literal["auto", "debezium", "avro", "protobuf"]

ROLES = ("time", "source", "target", "edges", "weight", "op")


class Fields(Section, frozen=True):
    """The fields of messages, and the columns of Arrow batches. None leaves one out."""

    time: Field | None = "time"
    source: Field = "source"
    target: Field = "target"
    edges: Field | None = "edges"
    weight: Field | None = "weight"
    op: Field | None = "op"
    time_unit: Literal["s", "ms", "us", "ns"] = "s"

    def __post_init__(self) -> None:
        names = [name for role in ROLES for name in self.names(role)]
        if len(set(names)) < len(names):
            raise ValueError(f"{', '.join(ROLES)} need different names")

    def names(self, role: str) -> tuple[str, ...]:
        """Where a role is looked for. A default gives way to another role that takes its name."""
        given = getattr(self, role)
        if given == role and role in ("weight", "op"):
            others = (self.names(other) for other in ROLES[:4])
            return () if any(role in names for names in others) else (role,)
        return () if given is None else (given,) if isinstance(given, str) else given

    def requires(self, role: str) -> bool:
        """A weight under another name must be there, so that a mistyped one shows."""
        optional = role in ("edges", "op") or (role == "weight" and role in self.names(role))
        return bool(self.names(role)) and not optional

    def shown(self, role: str) -> str:
        return " or ".join(f"`{name}`" for name in self.names(role))


class SchemaRegistry(Section, frozen=True):
    url: str
    username: str | None = None
    password: str = ""
    token: str | None = None
    ssl_cafile: str | None = None


class Limits(Section, frozen=True):
    id_bytes: Count = 1_024
    batch_edges: Count = 1_000_000
    batch_bytes: Count = 256 << 20
    future: Duration = "1d"
    graphs: Count = 10_000
    open_windows: Count = 1_000
    waiting_edges: Count = 20_000_000
    window_edges: Count = 100_000_000
    window_bytes: Count = 8 << 30

    def check_batch(self, edges: int) -> None:
        if edges > self.batch_edges:
            raise Malformed(f"it has {edges} edges, over limits.batch_edges ({self.batch_edges})")

    def check_bytes(self, size: int) -> None:
        if size > self.batch_bytes:
            raise Malformed(f"it unpacks to {size} bytes, over limits.batch_bytes")

    def check_ids(self, lengths: np.ndarray, name: str) -> None:
        if lengths.min(initial=1) < 1:
            raise Malformed(f"{name} is empty")
        if (longest := lengths.max(initial=0)) > self.id_bytes:
            raise Malformed(f"{name} has {longest} bytes, over limits.id_bytes ({self.id_bytes})")
