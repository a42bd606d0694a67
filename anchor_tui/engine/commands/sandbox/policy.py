"""What one command may reach. Whatever is not listed is hidden."""

import os

HIDDEN, READ, WRITE = range(3)
PORT_CLASH, REFUSED_PORT = "port-clash", "refused-port"


def report(kind: str, port: int) -> None:
    """Send a report from the reaper's process to the runner."""
    os.write(2, f"{kind} {port}\n".encode())


class Policy:
    def __init__(self, mechanism: str) -> None:
        self.mechanism = mechanism
        # By real path; for any file, the nearest entry above it applies.
        self.paths: dict[str, int] = {}
        self.links: dict[str, str] = {}  # the symbolic links that lead to those paths
        self.temp = ""  # holds the command's `tmp` and `home`, and is deleted after it
        self.network = False
        self.ports: list[int] = []  # ports of servers outside the sandbox, on loopback
        self.sockets: list[str] = []  # the real paths of unix sockets outside it
        self.memory = 0  # bytes

    def access_to(self, real_path: str) -> int:
        while real_path not in self.paths:
            if real_path == (real_path := os.path.dirname(real_path)):
                return HIDDEN
        return self.paths[real_path]

    def allow(self, path: str, access: int = READ) -> None:
        """Give at least this access to a path, if it exists."""
        if os.path.exists(path) and self.access_to(real := self._follow(path)) < access:
            self.paths[real] = access

    def limit(self, path: str, access: int = HIDDEN) -> None:
        """Give a path at most this access, unless exactly this path is allowed.

        A hidden path stays hidden when a folder above it is allowed later.
        """
        real = os.path.realpath(path)
        if os.path.exists(real) and (access == HIDDEN or self.access_to(real) > access):
            self.paths.setdefault(real, access)

    def _follow(self, path: str) -> str:
        """Resolve a path that exists, and note each link on the way."""
        real, left = "/", path.split("/")
        while left:
            step = os.path.normpath(os.path.join(real, left.pop(0)))
            if os.path.islink(step):
                target = self.links[step] = os.readlink(step)
                left[:0] = target.split("/")
                real = "/" if target.startswith("/") else real
            else:
                real = step
        return real
