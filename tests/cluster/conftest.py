from contextlib import ExitStack

import pytest

from scripts.cluster import Dask
from tests.support import IMPORTABLE


@pytest.fixture
def cluster(tmp_path):
    """Starts a scheduler with so many workers."""
    with ExitStack() as stack:

        def start(workers, environment=(), **settings):
            made = Dask(tmp_path, environment=IMPORTABLE | dict(environment), **settings)
            stack.enter_context(made)
            for _ in range(workers):
                made.add_worker()
            return made

        yield start
