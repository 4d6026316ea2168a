"""The tracking methods, one per file."""

from importlib import import_module
from inspect import signature
from typing import Any

from shoal.errors import ShoalError
from shoal.stream.methods.base import Context, Method

SETTINGS = ("k", "init", "forget_after", "seed", "memory", "directed", "bipartite", "lasting")
METHODS = {
    "auto": "auto:Auto",
    "known": "known:Known",
    "learned": "learned:Learned",
    "persistent": "persistent:Persistent",
    "rates": "rates:Rates",
    "semi-supervised": "semi_supervised:SemiSupervised",
}


def build(name: str, context: Context, options: dict[str, Any]) -> Method:
    """The named method, with its options checked."""
    if name not in METHODS:
        raise ShoalError(f"unknown method {name!r}; choose from {', '.join(METHODS)}")
    module, attribute = METHODS[name].split(":")
    method = getattr(import_module(f"{__name__}.{module}"), attribute)
    try:
        signature(method).bind(context, **options)
    except TypeError as error:
        known = [*SETTINGS, *list(signature(method).parameters)[1:]]
        raise ShoalError(f"method {name!r}: {error}; it takes {', '.join(known)}") from None
    return method(context, **options)
