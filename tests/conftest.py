import gc
import os
from pathlib import Path

import pytest

from tests.support import require


def pytest_collection_finish():
    gc.freeze()  # Else every full collection walks through all that has been imported.


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets, which are not ours to ship: SHOAL_DATA, or ../shared/data."""
    folder = Path(os.environ.get("SHOAL_DATA", Path(__file__).parents[2] / "shared" / "data"))
    require(folder.is_dir(), f"the public data sets are not in {folder}")
    return folder
