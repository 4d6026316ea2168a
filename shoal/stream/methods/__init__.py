"""The tracking methods, one per file."""

from inspect import signature
from typing import Any

from shoal.auto.method import Auto
from shoal.errors import ShoalError
from shoal.state.method import Context, Method
from shoal.stream.methods.known import Known
from shoal.stream.methods.learned import Learned
from shoal.stream.methods.persistent import Persistent
from shoal.stream.methods.rates import Rates
from shoal.stream.methods.semi_supervised import SemiSupervised

SETTINGS = "k, init, forget_after, seed, memory, directed, bipartite, lasting, shards, scheduler"
METHODS: dict[str, type[Method]] = {
    "auto": Auto,
    "known": Known,
    "learned": Learned,
    "persistent": Persistent,
    "rates": Rates,
    "semi-supervised": SemiSupervised,
}


def build(name: str, context: Context, options: dict[str, Any]) -> Method:
    """The named method, with its options checked."""
    if name not in METHODS:
        raise ShoalError(f"unknown method {name!r}; choose from {', '.join(METHODS)}")
    method = METHODS[name]
    try:
        signature(method).bind(context, **options)
    except TypeError as error:
        known = [SETTINGS, *list(signature(method).parameters)[1:]]
        raise ShoalError(f"method {name!r}: {error}; it takes {', '.join(known)}") from None
    return method(context, **options)
