"""The `sandbox:` setting: what a project's commands may reach beyond the default."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass

from anchor_tui.engine.text import did_you_mean

OFF = "off"
MECHANISMS = ("namespaces", "landlock")  # that a setting can ask for
_KEYS = ("read", "write", "env", "connect", "network", "memory", "mechanism")
_LOOPBACK_PORT = re.compile(r"(?:(?:localhost|127\.0\.0\.1|\[::1\]):)?([0-9]{1,5})")
_SIZE = re.compile(r"([0-9]{1,9}(?:\.[0-9]+)?) ?(?:([MGT])(i?)B?)?", re.I)


@dataclass(frozen=True, slots=True)
class SandboxSettings:
    """A path may start with `~`. A relative one is in the project's checkout."""

    mechanism: str = ""  # or `off`; empty for the first that works
    read: tuple[str, ...] = ()
    write: tuple[str, ...] = ()
    env: tuple[str, ...] = ()
    ports: tuple[int, ...] = ()
    sockets: tuple[str, ...] = ()
    network: bool = False
    memory: int | None = None  # bytes

    def requests(self, project_root: str) -> Iterator[str]:
        """A line for each thing that this allows, for the user to consent to."""
        if self.mechanism == OFF:
            yield "Run this project's commands with no sandbox"
            return
        if self.mechanism == "landlock":
            yield "Use Landlock, even where namespaces would stop more"
        for verb, paths in (("read", self.read), ("write", self.write), ("use", self.sockets)):
            # Resolved, since a link in the project can lead anywhere.
            real = (os.path.realpath(full_path(project_root, path)) for path in paths)
            yield from (f"Let commands {verb} {p if p.isprintable() else ascii(p)}" for p in real)
        yield from (f"Give commands ${name}" for name in self.env)
        yield from (f"Let commands connect to port {port} on this host" for port in self.ports)
        if self.network:
            yield "Let checks use the network"
        if self.memory:
            yield f"Let a command use {self.memory / 1e9:g} GB of memory"


def full_path(project_root: str, path: str) -> str:
    return os.path.normpath(os.path.join(project_root, os.path.expanduser(path)))


def read_sandbox(given: object) -> SandboxSettings:
    """Raises ValueError."""
    if isinstance(given, bool | str) and str(given).lower() in ("false", OFF, "true", "on"):
        return SandboxSettings(OFF if str(given).lower() in ("false", OFF) else "")
    if not isinstance(given, dict):
        raise ValueError(f"`sandbox` must be `off`, or hold any of {', '.join(_KEYS)}")
    for key in map(str, given):
        if key not in _KEYS:
            hint = did_you_mean(key.lower(), _KEYS)
            raise ValueError(f"`sandbox` has no key `{key}`{hint}; use {', '.join(_KEYS)}")
    mechanism = str(given.get("mechanism") or "").lower()
    if mechanism not in ("", *MECHANISMS) or given.get("mechanism") is False:
        raise ValueError(f"`sandbox.mechanism` must be {' or '.join(MECHANISMS)}")
    if not isinstance(network := given.get("network") or False, bool):
        raise ValueError("`sandbox.network` must be true or false")
    env = tuple(name.removeprefix("$") for name in _words(given, "env"))
    if not all(name.isascii() and name.isidentifier() for name in env):
        raise ValueError("`sandbox.env` lists the names of variables, not their values")
    servers = _words(given, "connect")
    return SandboxSettings(
        mechanism=mechanism,
        read=_paths(given, "read"),
        write=_paths(given, "write"),
        env=env,
        ports=tuple(dict.fromkeys(_port(server) for server in servers if not _is_path(server))),
        sockets=tuple(filter(_is_path, servers)),
        network=network,
        memory=None if given.get("memory") is None else _bytes(str(given["memory"])),
    )


def _items(given: dict[str, object], key: str) -> list[str]:
    value = given.get(key)
    items = value if isinstance(value, list) else [] if value is None else [value]
    if not all(type(item) in (str, int) and str(item).strip() for item in items):
        raise ValueError(f'`sandbox.{key}` must be a list, such as [a, b]; write a bare ~ as "~"')
    return [str(item).strip() for item in items]


def _words(given: dict[str, object], key: str) -> list[str]:
    return [word for item in _items(given, key) for word in item.replace(",", " ").split()]


def _paths(given: dict[str, object], key: str) -> tuple[str, ...]:
    paths = [re.sub(r"^\$(?:HOME|\{HOME\})(?=/|$)", "~", path) for path in _items(given, key)]
    if any(re.search(r"[$*\0]|, ", path) for path in paths):
        raise ValueError(
            f"`sandbox.{key}` must be a list of paths, such as [data, ~/models],"
            " without variables or patterns"
        )
    return tuple(paths)


def _is_path(server: str) -> bool:
    return "/" in server and "://" not in server


def _port(server: str) -> int:
    if not (found := _LOOPBACK_PORT.fullmatch(server)) or not 0 < int(found[1]) < 1 << 16:
        raise ValueError(
            "`sandbox.connect` lists ports on this host, such as 5432, and the paths of sockets;"
            " for another host, use `network: true`"
        )
    return int(found[1])


def _bytes(size: str) -> int:
    if not (found := _SIZE.fullmatch(size.strip())) or not float(found[1]):
        raise ValueError("`sandbox.memory` must be a number of GB, or a size such as 500 MB")
    power = "MGT".index((found[2] or "G").upper()) + 2
    return int(float(found[1]) * (1024 if found[3] else 1000) ** power)
