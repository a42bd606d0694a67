import contextlib
import gc
import os
import signal

import pytest
from hypothesis import settings

from tests.support.desk import Desk
from tests.support.forked import start_fork_server
from tests.support.projects import ScratchProject
from tests.support.rig import Rig
from tests.support.sandbox import MECHANISM
from tests.support.shop import Shop

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=80)
settings.load_profile("seeded")
# Under nohup, the commands that tests hang up on would inherit its deafness.
signal.signal(signal.SIGHUP, signal.SIG_DFL)


def pytest_collection_finish():
    # Start it now: under a Textual app, standard error has no descriptor to pass on.
    start_fork_server()
    # Collecting garbage would walk every module and test, again and again.
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(autouse=True)
def own_home(tmp_path_factory, monkeypatch):
    """No test sees the user's settings, keys, cache or git configuration."""
    for name in list(os.environ):
        if name.startswith(("XDG_", "GIT_", "ANCHOR_", "OPENAI_")) or name == "NO_COLOR":
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
    monkeypatch.setenv("ANCHOR_TUI_SANDBOX", MECHANISM)
    monkeypatch.setenv("USER", "tester")
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")


@pytest.fixture
def unconfined(monkeypatch):
    """For commands that report their process ids, or do what the sandbox would refuse."""
    monkeypatch.setenv("ANCHOR_TUI_SANDBOX", "off")


@pytest.fixture
def box(tmp_path):
    return ScratchProject(tmp_path / "myapp")


@pytest.fixture
def rig(box):
    with contextlib.ExitStack() as cleanup:
        yield Rig(box, cleanup)


@pytest.fixture
def desk(box):
    with contextlib.ExitStack() as cleanup:
        yield Desk(box, cleanup)


@pytest.fixture
def shop(box):
    with contextlib.ExitStack() as cleanup:
        yield Shop(box, cleanup)
