"""Messages over a socket between two of the user's own processes."""

import asyncio
import os
import pickle
import socket
from typing import Any

ChannelMessage = tuple[Any, ...]  # a name, followed by its arguments


class Channel:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer

    @classmethod
    async def open(cls, path: str) -> "Channel":
        # Check the peer's user: messages are unpickled, and any user can reuse a freed socket name
        # in the temporary folder.
        if os.stat(path).st_uid != os.getuid():
            raise PermissionError(f"{path} belongs to another user")
        return cls(*await asyncio.open_unix_connection(path))

    def send(self, *message: object) -> None:
        self.send_packed(pickle.dumps(message))

    def send_packed(self, packed: bytes) -> None:
        if not self._writer.is_closing():
            self._writer.write(len(packed).to_bytes(8) + packed)

    async def receive(self) -> ChannelMessage | None:
        """Return the next message, or None once the other end has closed."""
        packed = await self.receive_packed()
        return None if packed is None else tuple(pickle.loads(packed))

    async def receive_packed(self) -> bytes | None:
        try:
            return await self._reader.readexactly(int.from_bytes(await self._reader.readexactly(8)))
        except (asyncio.IncompleteReadError, ConnectionError):
            return None

    def close(self) -> None:
        self._writer.close()


def is_listening(path: str) -> bool:
    with socket.socket(socket.AF_UNIX) as caller:
        return caller.connect_ex(path) == 0
