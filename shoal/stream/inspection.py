"""A tracker's state, put in a user's terms."""

from typing import Any

import numpy as np

from shoal.algorithms.records import row_of
from shoal.stream.methods.base import Context, Method


def explain(context: Context, method: Method, slot: int, top: int) -> dict[str, Any]:
    """A node's community, the runners-up, and the neighbours that weigh most. Costs its row."""
    nodes, pairs, membership = context.nodes, context.pairs, context.membership
    others, row = row_of(pairs.records, pairs.rows, slot)
    weights = method.pair_weights(slot, others, row)
    heaviest = np.lexsort((others, -np.abs(weights)))[:top]
    here = np.array([slot], np.int32)
    ids = membership.ids
    return {
        "node": nodes.ids(here).tolist()[0],
        "community": int(membership.community_ids(here)[0]),
        "confidence": float(membership.confidence[slot]),
        **method.details(slot),
        "runners_up": [
            {"community": int(ids[number]), "probability": float(probability)}
            for number, probability in sorted(method.candidates(slot), key=lambda c: -c[1])
            if number != membership.labels[slot] and number < len(ids) and ids[number] >= 0
        ][:top],
        "neighbours": [
            {"node": node, "community": community, "weight": weight}
            for node, community, weight in zip(
                nodes.ids(others[heaviest]).tolist(),
                membership.community_ids(others[heaviest]).tolist(),
                weights[heaviest].tolist(),
                strict=True,
            )
        ],
    }


def communities(context: Context, method: Method) -> list[dict[str, Any]]:
    """Each community's id, size, density and age, largest first."""
    membership = context.membership
    sizes, densities = membership.sizes, method.densities()
    return [
        {
            "id": int(membership.ids[number]),
            "size": int(sizes[number]),
            "density": float(densities[number]),
            "age": membership.t - int(membership.born[number]),
        }
        for number in np.lexsort((membership.ids, -sizes))
        if sizes[number]
    ]
