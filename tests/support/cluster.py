"""A real Ray cluster on loopback. Each node has a home folder and an environment of its own."""

import contextlib
import json
import os
import secrets
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil

from tests.support.sandbox import MECHANISM

# What `ray start` does, except that it joins no node on 127.0.0.1, and that its head's API server
# asks the cloud providers' metadata services where it is.
_NODE = """
import json, sys
from ray._private.node import Node
from ray._private.parameter import RayParams

Node.start_api_server = lambda *_, **__: None
given = json.loads(sys.argv[1])
print(Node(RayParams(**given), head="gcs_address" not in given).gcs_address, flush=True)
sys.stdin.read()
"""
_QUICK_TO_MISS_A_NODE = {
    "health_check_initial_delay_ms": 0,
    "health_check_period_ms": 200,
    "health_check_timeout_ms": 2000,
    "health_check_failure_threshold": 3,
}


class RayCluster:
    """Give `up` the variables in `env`."""

    def __init__(self):
        # Ray's sockets need a short path.
        self._folder = tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True)
        self.folder = Path(self._folder.name)
        self.env = {
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(16),
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # listens on loopback only
            "ANCHOR_TUI_SANDBOX": MECHANISM,
            "RAY_USAGE_STATS_ENABLED": "0",
        }
        self._nodes = {}

    def __enter__(self):
        head = {"temp_dir": f"{self.folder}/r", "_system_config": _QUICK_TO_MISS_A_NODE}
        self.address = self._start("head", {}, num_cpus=0, no_monitor=True, **head)
        return self

    def __exit__(self, *_):
        for name in reversed(list(self._nodes)):
            self.kill(name)
        self._folder.cleanup()

    def add(self, name, cpus, gpus=0, **env):
        self._start(name, env, num_cpus=cpus, num_gpus=gpus, gcs_address=self.address)

    def processes(self, name):
        first = psutil.Process(self._nodes[name].pid)
        return [first, *first.children(recursive=True)]

    def kill(self, name):
        for process in self.processes(name):
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        self._nodes.pop(name).communicate()

    def _start(self, name, env, **given):
        home = self.folder / name
        home.mkdir()
        given |= {"node_name": name, "object_store_memory": 10**8, "include_log_monitor": False}
        given |= {"min_worker_port": 0, "max_worker_port": 0, "dashboard_agent_listen_port": 0}
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("XDG_", "ANCHOR_"))}
        with open(home / "log", "w") as log:
            self._nodes[name] = subprocess.Popen(
                [sys.executable, "-c", _NODE, json.dumps(given)],
                cwd=home,
                env={**inherited, **self.env, "HOME": str(home), **env},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
        address = self._nodes[name].stdout.readline().strip()
        assert address, (home / "log").read_text()
        return address
