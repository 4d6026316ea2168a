"""From the settings `shards` and `scheduler` to a crew. Dask is needed only if there is one."""

from importlib.util import find_spec
from typing import Any

from shoal.cluster.crew import MOST_SHARDS, Crew
from shoal.errors import ShoalError, whole


def is_sharded(shards: Any, scheduler: Any, method: Any = "auto") -> bool:
    """Whether these settings put a graph on workers. Refuses those that cannot work."""
    if scheduler is not None and not (isinstance(scheduler, str) and scheduler):
        raise ShoalError(
            f"scheduler must be an address like tcp://127.0.0.1:8786, not {scheduler!r}"
        )
    if whole("shards", shards, 1, MOST_SHARDS) == 1 and scheduler is None:
        return False
    if method != "auto":
        raise ShoalError(f'only the method "auto" runs on shards, not {method!r}')
    if not find_spec("distributed"):
        raise ShoalError("shards need Dask: install shoal with its extra, as shoal[cluster]")
    return True


def crew_for(shards: int | Crew, scheduler: str | None, method: Any = "auto") -> Crew | None:
    """A new crew, unless `shards` is one already. None stands for this process alone."""
    if isinstance(shards, Crew):
        return shards
    if not is_sharded(shards, scheduler, method):
        return None
    from shoal.cluster.session import connect

    return connect(int(shards), scheduler)
