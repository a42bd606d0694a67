"""Carries connections from the sandbox's loopback to the same ports on the host's."""

import contextlib
import os
import socket
import threading
from collections.abc import Callable


class Relay:
    """A process that stays on the host's network.

    Create it before entering the sandbox's network.
    """

    def __init__(self) -> None:
        self._channel, theirs = socket.socketpair()
        if os.fork() == 0:
            try:
                self._channel.close()
                os.closerange(0, 3)
                while descriptors := socket.recv_fds(theirs, 1, 1)[1]:  # until the sandbox ends
                    _in_thread(_accept, socket.socket(fileno=descriptors[0]))
            finally:
                os._exit(0)
        theirs.close()

    def forward(self, ports: list[int]) -> None:
        """Listen on the sandbox's loopback, and pass the listening sockets to the relay process."""
        both = socket.has_dualstack_ipv6()
        family = socket.AF_INET6 if both else socket.AF_INET
        for port in ports:
            with socket.create_server(("", port), family=family, dualstack_ipv6=both) as server:
                socket.send_fds(self._channel, [b"."], [server.fileno()])
        self._channel.detach()  # stays open for as long as this process lives


def _accept(server: socket.socket) -> None:
    while True:
        _in_thread(_carry, server.accept()[0])


def _carry(inner: socket.socket) -> None:
    address = ("localhost", inner.getsockname()[1])
    with inner, contextlib.suppress(OSError), socket.create_connection(address) as outer:
        replies = _in_thread(_copy, outer, inner)
        _copy(inner, outer)
        replies.join()


def _copy(source: socket.socket, target: socket.socket) -> None:
    with contextlib.suppress(OSError):
        target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(1 << 16):
            target.sendall(data)
    with contextlib.suppress(OSError):
        target.shutdown(socket.SHUT_WR)


def _in_thread(work: Callable[..., None], *sockets: socket.socket) -> threading.Thread:
    thread = threading.Thread(target=work, args=sockets, daemon=True)
    thread.start()
    return thread
