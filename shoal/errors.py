"""The one exception that users are meant to see."""


class ShoalError(ValueError):
    """A bad call, input or setting. The message names the cause; commands print it alone."""
