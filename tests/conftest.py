import os
from pathlib import Path

import pytest
from hypothesis import settings

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
settings.register_profile("plausi", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("plausi")


@pytest.fixture(scope="session")
def real():
    """The folder that holds the real `data/` and `models/`."""
    if not os.environ.get("PLAUSI_DATA"):
        pytest.skip("needs real data: set PLAUSI_DATA")
    return Path(os.environ["PLAUSI_DATA"]).resolve()
