"""Calls to the shards, from the coordinator or from one of them.

Each shard is a *site* on a worker, which holds objects by name. The objects of one name, one at
each site, are a *group*.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from shoal.cluster.parcels import Parcel
from shoal.errors import Interrupted, ShoalError

MOST_SHARDS = 1024


class Lost(Interrupted):
    """A shard is gone, or its state is not known, so the others are of no use."""


class Broken(ShoalError):
    """A site's work failed in a way that trying again would repeat, such as for lack of memory."""


class Call(NamedTuple):
    group: str | None
    """None stands for the site itself."""
    work: Callable[..., Any]
    given: Sequence[Any]


class Usage(NamedTuple):
    """What a site holds, and has spent so far."""

    state_bytes: int = 0
    cpu_seconds: float = 0.0
    """Of its worker's whole process."""
    sent_bytes: int = 0


class Line(Protocol):
    """The way to one site."""

    address: str

    def send(self, parcel: Parcel) -> Callable[[], Parcel]:
        """Start some calls, and return a function that waits for their answer or raises `Lost`."""


class Crew:
    """All the sites. A site's own crew calls it directly, while the others work."""

    def __init__(self, lines: Sequence[Line], home: Site | None = None) -> None:
        self.lines, self.count, self._home = lines, len(lines), home
        self.usage = [Usage()] * self.count
        self.sent_bytes = 0
        self.failure: str | None = None
        """Why the sites can be used no more."""
        self.release: Callable[[], None] = lambda: None
        self._posted: list[list[Call]] = [[] for _ in lines]

    def start(self, name: str, make: Callable[..., Any], *given: Any) -> Group:
        """Have each site hold `make(site, *given)`, in place of what it had under this name."""
        Group(self, None).each(Site.hold, name, make, given)
        return Group(self, name)

    def check(self) -> None:
        if self.failure:
            raise Lost(self.failure)

    def close(self) -> None:
        self.failure = self.failure or "the tracker's shards have been closed"
        self.release()

    def post(self, calls: Mapping[int, Call]) -> None:
        """Have these made just before whatever is asked next."""
        self.check()
        for index, call in calls.items():
            self._posted[index].append(call)

    def ask(self, calls: Mapping[int, Call]) -> list[Any]:
        """Make a call at some sites, side by side. A site's `ShoalError` is raised once all have
        answered. Any other failure is final."""
        self.check()
        results: dict[int, Any] = {}
        try:
            waits = {}
            for index in range(self.count):
                batch = self._posted[index] + ([calls[index]] if index in calls else [])
                if batch and not (self._home and index == self._home.index):
                    parcel, self._posted[index] = Parcel(batch), []
                    waits[index] = self.lines[index].send(parcel)
                    self.sent_bytes += parcel.nbytes
            if self._home and (own := calls.get(self._home.index)):
                results[self._home.index] = self._home.perform([own])
            for index, wait in waits.items():
                results[index], self.usage[index] = wait().open()
                if isinstance(results[index], Lost | Broken):
                    raise results[index]
        except BaseException as error:
            self.failure = str(error) or "a call to the shards was interrupted"
            raise
        for index in sorted(results):
            if isinstance(results[index], ShoalError):
                raise results[index]
        return [results[index] for index in calls]


class Group(NamedTuple):
    """Each `work` gets a site's object, and then its other arguments."""

    crew: Crew
    name: str | None

    def post(self, work: Callable[..., Any], *given: Any) -> None:
        self.post_to(work, dict.fromkeys(range(self.crew.count), given))

    def post_to(self, work: Callable[..., Any], given: Mapping[int, Sequence[Any]]) -> None:
        self.crew.post({index: Call(self.name, work, own) for index, own in given.items()})

    def each[T](self, work: Callable[..., T], *given: Any) -> list[T]:
        return self.ask(work, dict.fromkeys(range(self.crew.count), given))

    def ask[T](self, work: Callable[..., T], given: Mapping[int, Sequence[Any]]) -> list[T]:
        """Ask some sites, each with its own arguments."""
        return self.crew.ask({index: Call(self.name, work, own) for index, own in given.items()})


class Site:
    """What one shard holds. Its `crew` leads to the others."""

    def __init__(self, index: int) -> None:
        self.index = index
        self.crew = Crew([], self)
        self.held: dict[str, Any] = {}

    def hold(self, name: str, make: Callable[..., Any], given: Sequence[Any]) -> None:
        self.held[name] = make(self, *given)

    def perform(self, calls: Sequence[Call]) -> Any:
        """The last call's result, or the first `ShoalError`."""
        result = None
        try:
            for name, work, given in calls:
                result = work(self if name is None else self.held[name], *given)
        except ShoalError as error:
            return error
        return result

    @property
    def nbytes(self) -> int:
        return sum(getattr(each, "nbytes", 0) for each in list(self.held.values()))

    def close(self) -> None:
        held, self.held = self.held, {}
        for each in reversed(held.values()):
            if hasattr(each, "close"):
                each.close()
