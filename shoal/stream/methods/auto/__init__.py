"""The default method: two filters, refits of the history, and reviews of the recent past."""

from shoal.stream.methods.auto.method import Auto

__all__ = ["Auto"]
