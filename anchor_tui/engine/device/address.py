"""The address of the machine that serves a model."""

import ipaddress
import re
import socket
from dataclasses import dataclass
from urllib.parse import urlsplit

from anchor_tui.engine.errors import AnchorError

ADDRESS_EXAMPLES = "192.168.1.20, gpu-box or gpu-box:8000"
_NAME = r"\w[\w-]{0,62}(\.[\w-]{1,63})*"

Ip = ipaddress.IPv4Address | ipaddress.IPv6Address


@dataclass(frozen=True)
class Address:
    """Where requests go. `ip` is what `host` stands for here, if that is known."""

    host: str
    ip: Ip | None
    port: int | None = None

    @property
    def is_loopback(self) -> bool:
        return bool(self.ip and self.ip.is_loopback)

    @property
    def listen(self) -> str:
        """Return the one address to bind to.

        On the machine itself, its own name often stands for a loopback address.
        """
        return str(self.ip or self.host)

    @property
    def key_variable(self) -> str:
        """Name a variable for this machine alone, so that no other server's key is sent to it."""
        return f"ANCHOR_{re.sub(r'[^A-Z0-9]+', '_', self.host.upper()).strip('_')}_KEY"


LOOPBACK = Address("127.0.0.1", ipaddress.ip_address("127.0.0.1"))


def with_port(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def typed_address(typed: str) -> Address:
    """Read a name or an IP address, with or without a port. A name is looked up, which blocks."""
    text = re.sub(r"^http://|/(v1/?)?$", "", typed.strip().lower())
    host, port = text, None
    try:
        if not _ip(text):
            parts = urlsplit(f"//{text}")
            host, port = parts.hostname or "", parts.port
            if parts.netloc != text or "@" in text or port == 0:
                raise ValueError
        is_name = re.fullmatch(_NAME, host, re.ASCII) and not re.fullmatch(r"[\d.]+", host)
        if "%" in host or not (is_name or _ip(host)):
            raise ValueError
        ip = _ip(host) or _look_up(host)
    except ValueError:
        # The text is not quoted, since it may hold a password.
        raise AnchorError(f"that is not a machine's address, such as {ADDRESS_EXAMPLES}") from None
    if ip and (ip.is_unspecified or ip.is_multicast):
        raise AnchorError(f"{host} is no single machine; give the address that reaches it")
    return Address(host, ip, port)


def _ip(text: str) -> Ip | None:
    try:
        ip = ipaddress.ip_address(text)
    except ValueError:
        return None
    return getattr(ip, "ipv4_mapped", None) or ip


def _look_up(name: str) -> Ip | None:
    try:
        return _ip(socket.gethostbyname(name))
    except OSError:
        return None
