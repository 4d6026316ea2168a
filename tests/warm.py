"""What the fork server does once for all daemons: the imports, and loading the kernels."""

from itertools import islice

import shoal.cli.run
from scripts.rig import simulated

tracker = shoal.Tracker()
for edges in islice(simulated(nodes=60, k=3), 20):
    tracker.update(edges)
