import pytest

from tests.support.sandbox import LINUX_MECHANISMS


@pytest.fixture(params=LINUX_MECHANISMS)
def mechanism(request, monkeypatch):
    monkeypatch.setenv("ANCHOR_TUI_SANDBOX", request.param)
    return request.param
