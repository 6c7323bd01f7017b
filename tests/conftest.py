import os
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
import toy as toy_task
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


@pytest.fixture(scope="session")
def toy():
    return toy_task


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def plausi(capsys):
    """Runs a command in this process."""
    from plausi.cli._main import main

    def run(*arguments):
        capsys.readouterr()
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
        return Outcome(status, *capsys.readouterr())

    return run


@pytest.fixture
def switching():
    """Makes threads take turns as often as Python allows."""
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield
    sys.setswitchinterval(usual)
