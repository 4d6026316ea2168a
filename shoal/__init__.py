"""Track communities in a stream of edges, with lasting ids and no tuning."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from shoal.api.detect import detect
    from shoal.api.fit import fit
    from shoal.api.plan import plan
    from shoal.api.track import track
    from shoal.errors import ShoalError
    from shoal.state.partition import Partition
    from shoal.stream.tracker import Tracker
    from shoal.stream.update import Event, Update

__all__ = [
    "Event",
    "Partition",
    "ShoalError",
    "Tracker",
    "Update",
    "detect",
    "fit",
    "plan",
    "track",
]

# Names load on first use, so that `shoal --help` does not wait for numba.
_HOMES = {
    "Event": "stream.update",
    "Partition": "state.partition",
    "ShoalError": "errors",
    "Tracker": "stream.tracker",
    "Update": "stream.update",
    "detect": "api.detect",
    "fit": "api.fit",
    "plan": "api.plan",
    "track": "api.track",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'shoal' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"shoal.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
