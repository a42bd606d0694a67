import contextlib

import pytest

from tests.runs.rig import Rig
from tests.support.sandbox import LINUX_MECHANISMS


@pytest.fixture
def rig(box):
    with contextlib.ExitStack() as cleanup:
        yield Rig(box, cleanup)


@pytest.fixture(params=LINUX_MECHANISMS)
def mechanism(request, monkeypatch):
    monkeypatch.setenv("ANCHOR_TUI_SANDBOX", request.param)
    return request.param
