"""Algorithm 15: likelihood moves, with the chains known."""

from typing import Any

from shoal.errors import ShoalError
from shoal.state.method import Context
from shoal.stream.methods.moves import Moves


class Known(Moves):
    """`P` and `Q` are 2 x 2 transition matrices, or the pairs (P01, P11) and (Q01, Q11).

    `mu` and `nu`, the densities of the first snapshot, default to the chains' steady ones.
    """

    def __init__(
        self,
        context: Context,
        *,
        P: Any = None,
        Q: Any = None,
        mu: float | None = None,
        nu: float | None = None,
        degree_corrected: bool = False,
    ) -> None:
        if P is None or Q is None:
            raise ShoalError("method 'known' needs P and Q; 'learned' estimates them")
        super().__init__(context, degree_corrected, P=P, Q=Q, mu=mu, nu=nu)
