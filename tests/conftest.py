import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def data_dir():
    """The folder of real data sets; tests that need it skip without it."""
    folder = os.environ.get("COREXQ_DATA")
    if not folder:
        pytest.skip("COREXQ_DATA is not set")
    return Path(folder)
