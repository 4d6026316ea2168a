"""Algorithm 16: likelihood moves, with the chains estimated under the current labels."""

from shoal.state.method import Context
from shoal.stream.methods.moves import Moves


class Learned(Moves):
    """With `degree_corrected`, a node's rate of onsets has a factor of its own (theta)."""

    def __init__(self, context: Context, *, degree_corrected: bool = True) -> None:
        super().__init__(context, degree_corrected)
