import os
from pathlib import Path

import pytest
from hypothesis import settings

os.environ.setdefault("MPLBACKEND", "Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data_folder():
    """The folder of outside data sets, which are not part of the project."""
    if not os.environ.get("CONVEXREG_DATA"):
        pytest.skip("needs the outside data sets: set CONVEXREG_DATA to their folder")
    return Path(os.environ["CONVEXREG_DATA"])
