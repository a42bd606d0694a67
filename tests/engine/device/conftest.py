from urllib.parse import urlsplit

import pytest

from anchor_tui.engine.device import serve
from tests.engine.device.weights import install_server
from tests.support.server import closed_url


@pytest.fixture
def port(own_home, tmp_path, monkeypatch):
    """A free port, and a llama-server on PATH. What a test started is stopped after it."""
    install_server(tmp_path, monkeypatch)
    yield urlsplit(closed_url()).port
    for server in serve.running_servers():
        serve.stop_server(server)
