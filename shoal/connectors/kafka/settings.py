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


class Fields(Section, frozen=True):
    """The names of the fields of JSON messages, and of the columns of Arrow batches."""

    time: str = "time"
    source: str = "source"
    target: str = "target"
    edges: str = "edges"
    time_unit: Literal["s", "ms", "us"] = "s"

    def __post_init__(self) -> None:
        if len({self.time, self.source, self.target, self.edges}) < 4:
            raise ValueError("time, source, target and edges need different names")


class Limits(Section, frozen=True):
    id_bytes: Count = 1_024
    batch_edges: Count = 1_000_000
    batch_bytes: Count = 256 << 20
    future: Duration = "1d"
    graphs: Count = 10_000
    open_windows: Count = 1_000
    waiting_edges: Count = 20_000_000
    window_edges: Count = 100_000_000

    def check_batch(self, edges: int) -> None:
        if edges > self.batch_edges:
            raise Malformed(f"it has {edges} edges, over limits.batch_edges ({self.batch_edges})")

    def check_ids(self, lengths: np.ndarray, name: str) -> None:
        if lengths.min(initial=1) < 1:
            raise Malformed(f"`{name}` is empty")
        if (longest := lengths.max(initial=0)) > self.id_bytes:
            raise Malformed(f"`{name}` has {longest} bytes, over limits.id_bytes ({self.id_bytes})")
