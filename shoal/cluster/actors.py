"""A site as one of Dask's actors, which others reach without the scheduler."""

import asyncio
import logging
import pickle
import weakref
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from time import process_time
from typing import Any

from shoal.algorithms.scratch import pool
from shoal.algorithms.threads import thread_count
from shoal.cluster.crew import Broken, Crew, Lost, Site, Usage
from shoal.cluster.parcels import Parcel

log = logging.getLogger(__name__)

# An answer may take any time. After every so many seconds of it, the worker must show life.
PULSE = 1.0
# The seconds after which a worker that shows none is lost.
PATIENCE = 30.0


class Agent:
    """Its methods are coroutines, since Dask runs an actor's others one at a time, and a site
    must serve the other sites while it waits for them."""

    def __init__(self, index: int) -> None:
        self._site, self._sent = Site(index), 0
        self._threads = ThreadPoolExecutor(thread_count() + 1, f"shoal-shard-{index}")
        self._started, self._scratch = process_time(), pool()
        weakref.finalize(self, self._threads.submit, self._site.close).atexit = False

    async def meet(self, actors: bytes, addresses: list[str], seconds: float) -> None:
        """Learn of all the sites. An actor belongs to the worker that unpickles it."""
        peers = zip(pickle.loads(actors), addresses, strict=True)
        self._site.crew = Crew([ActorLine(*peer, seconds) for peer in peers], self._site)

    async def pulse(self) -> None:
        """Answer at once, whatever the site is doing."""

    async def call(self, parcel: Parcel) -> Parcel:
        return await asyncio.wrap_future(self._threads.submit(self._answer, parcel))

    def _answer(self, parcel: Parcel) -> Parcel:
        site = self._site
        try:
            result = site.perform(parcel.open())
        except Exception as error:
            log.exception("shard %d failed", site.index)
            result = Broken(f"shard {site.index} failed with {error!r}: see its worker's log")
        usage = Usage(
            site.nbytes, process_time() - self._started, self._sent + site.crew.sent_bytes
        )
        answer = Parcel((result, usage))
        self._sent += answer.nbytes
        return answer


class ActorLine:
    """The way to an `Agent`, which is lost if it is silent for so many `seconds`."""

    def __init__(self, actor: Any, address: str, seconds: float) -> None:
        self.address, self._actor, self._seconds = address, actor, seconds

    def send(self, parcel: Parcel) -> Callable[[], Parcel]:
        return self.start("call", parcel)

    def start(self, method: str, *given: Any) -> Callable[[], Any]:
        try:
            return partial(self._wait, getattr(self._actor, method)(*given))
        except RuntimeError as error:  # The scheduler has said that the worker is gone.
            raise self._lost("is gone") from error

    def _wait(self, answer: Any) -> Any:
        try:
            while True:
                try:
                    return answer.result(PULSE)
                except TimeoutError:
                    self._actor.pulse().result(self._seconds)
        except TimeoutError:
            raise self._lost(f"has not answered for {self._seconds:g} s") from None
        except (OSError, RuntimeError, KeyError) as error:  # The last if it has no such actor.
            raise self._lost("is gone") from error

    def _lost(self, how: str) -> Lost:
        return Lost(f"the worker at {self.address} {how}, and a shard is lost with it")
