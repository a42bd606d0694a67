"""A GGUF file's header. The weights are never read, so a file's size costs nothing."""

import math
import mmap
import os
import re
import struct
from typing import Any, NamedTuple

from anchor_tui.engine.errors import UnreadableFile

_SCALARS = dict(zip((0, 1, 2, 3, 4, 5, 6, 7, 10, 11, 12), "BbHhIif?Qqd", strict=True))
_STRING, _ARRAY = 8, 9
_MAX_ITEMS = 1 << 22  # in all of a file's arrays
_MAX_FIELDS = 1 << 12
_MAX_TENSORS = 1 << 16
_MAX_KEPT = 1024  # items of an array, or bytes of a string
# Tensor type: the weights in a block, and its bytes.
_BLOCKS = {
    0: (1, 4), 1: (1, 2), 2: (32, 18), 3: (32, 20), 6: (32, 22), 7: (32, 24), 8: (32, 34),
    10: (256, 84), 11: (256, 110), 12: (256, 144), 13: (256, 176), 14: (256, 210),
    16: (256, 66), 17: (256, 74), 18: (256, 98), 19: (256, 50), 20: (32, 18), 21: (256, 110),
    22: (256, 82), 23: (256, 136), 29: (256, 56), 30: (1, 2), 39: (32, 17), 40: (64, 36),
}  # fmt: skip
_CUT_SHORT = "the file is cut short; finish its download, or fetch it again"


class Header(NamedTuple):
    """`path` is the first part's. An array of strings, or a long one, stands as its length."""

    path: str
    fields: dict[str, Any]
    tensors: dict[str, int]  # how many weights each has
    weight_bytes: int


def read_header(path: str) -> Header:
    """Any part of a split file stands for all of them."""
    paths = [path]
    if split := re.fullmatch(r"(.*)-\d{5}-of-(?!0+\.)(\d{5})\.gguf", path):
        stem, count = split.groups()
        paths = [f"{stem}-{n:05}-of-{count}.gguf" for n in range(1, int(count) + 1)]
    if missing := next((part for part in paths if not os.path.isfile(part)), None):
        raise UnreadableFile(missing, "this part of the model is missing; download it too")
    parts = [_read_part(part) for part in paths]
    if parts[0].fields.get("split.count", 0) not in (0, len(parts)):
        raise UnreadableFile(
            path, "one part of a split model; keep names like -00001-of-00003.gguf"
        )
    tensors = {name: count for part in parts for name, count in part.tensors.items()}
    return parts[0]._replace(tensors=tensors, weight_bytes=sum(p.weight_bytes for p in parts))


def _read_part(path: str) -> Header:
    with open(path, "rb") as file:
        magic = file.read(4)
        if magic != b"GGUF":
            cause = "not a GGUF file; give a .gguf or a config.json"
            if magic == b"vers":
                cause = "a Git LFS pointer, not the weights; run `git lfs pull`"
            raise UnreadableFile(path, _CUT_SHORT if b"GGUF".startswith(magic) else cause)
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            try:
                return _Reader(data, path).header()
            except (struct.error, OverflowError):
                raise UnreadableFile(path, _CUT_SHORT) from None
            except (KeyError, TypeError, ValueError, ZeroDivisionError):
                raise UnreadableFile(path, "the GGUF header is damaged; fetch it again") from None


class _Reader:
    def __init__(self, data: mmap.mmap, path: str) -> None:
        self._data, self._path, self._at = data, path, 4
        self._items = 0

    def header(self) -> Header:
        path = self._path
        version, tensor_count, field_count = self._take("IQQ")
        if version not in (2, 3):
            raise UnreadableFile(path, "only little-endian GGUF versions 2 and 3 can be read")
        self._limit(tensor_count, _MAX_TENSORS, "tensors")
        self._limit(field_count, _MAX_FIELDS, "fields")
        fields: dict[str, Any] = {
            self._string(): self._value(*self._take("I")) for _ in range(field_count)
        }
        tensors, end = {}, 0
        for _ in range(tensor_count):
            name = self._string()
            rank = self._limit(self._take("I")[0], 4, "dimensions")
            tensors[name] = math.prod(self._take(f"{rank}Q"))
            kind, offset = self._take("IQ")
            weights, size = _BLOCKS.get(kind, (1, 0))
            end = max(end, offset + tensors[name] // weights * size)
        start = self._at + -self._at % fields.get("general.alignment", 32)
        if tensors and start + end > len(self._data):
            sizes = f"{len(self._data):,} of {start + end:,} bytes"
            raise UnreadableFile(path, _CUT_SHORT.replace(";", f" ({sizes});"))
        return Header(path, fields, tensors, max(len(self._data) - start, 0))

    def _take(self, layout: str) -> tuple[Any, ...]:
        values = struct.unpack_from(f"<{layout}", self._data, self._at)
        self._at += struct.calcsize(f"<{layout}")
        return values

    def _limit(self, count: int, limit: int, noun: str) -> int:
        if count > limit:
            cause = f"more than the limit of {limit:,} {noun}, so probably damaged; fetch it again"
            raise UnreadableFile(self._path, cause)
        return count

    def _string(self) -> str:
        length = self._take("Q")[0]
        start, self._at = self._at, self._at + length
        return self._data[start : start + min(length, _MAX_KEPT)].decode(errors="replace")

    def _value(self, kind: int) -> object:
        if kind == _STRING:
            return self._string()
        if kind != _ARRAY:
            return self._take(_SCALARS[kind])[0]
        kind, count = self._take("IQ")
        self._items = self._limit(self._items + count, _MAX_ITEMS, "array items")
        if kind == _STRING:
            # The vocabulary and its merges: up to a million strings.
            length_at, data, at = struct.Struct("<Q").unpack_from, self._data, self._at
            for _ in range(count):
                at += 8 + length_at(data, at)[0]
            self._at = at
        elif count <= _MAX_KEPT:
            return self._take(f"{count}{_SCALARS[kind]}")
        else:
            self._at += count * struct.calcsize(f"<{_SCALARS[kind]}")
        return count
